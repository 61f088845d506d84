"""`RidgeCV(scoring=...)` for scores that need the predictions themselves: scikit-learn's by name, or any callable."""

import inspect
from typing import Annotated, Any

import numpy as np

from fastlr._core.data import Dataset, Floats
from fastlr._inputs.parameters import InvalidParameterError, Rule
from fastlr._models.least_squares import Ridge
from fastlr._reports.metrics import r2_score
from fastlr._solvers.ridge_path.scores import FROM_ERRORS
from fastlr._solvers.solution import Solution

Scoring = Annotated[
    Any, Rule(lambda v: v is None or isinstance(v, str) or callable(v), "None, a scorer's name or a callable")
]


def needs_predictions(scoring: Any) -> bool:
    return not (scoring is None or (isinstance(scoring, str) and scoring in FROM_ERRORS))


class _Predicted:
    """Stands for a model whose predictions are at hand, and are passed in place of X."""

    def predict(self, predictions: Floats) -> Floats:
        return predictions

    def score(self, predictions: Floats, y: Floats, sample_weight: Floats | None = None) -> float:
        return float(r2_score(y, predictions, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        from fastlr._interop.scikit_learn import regressor_tags

        return regressor_tags(multi_target=True)


class UserScorer:
    """Calls ``scorer(estimator, X, y)``, with the weights if it takes them."""

    def __init__(self, scoring: Any, per_target: bool) -> None:
        self.scorer, self.per_target = _named(scoring) if isinstance(scoring, str) else scoring, per_target
        # The signature of a scikit-learn scorer takes weights even where its metric does not.
        called = getattr(self.scorer, "_score_func", self.scorer)
        parameters = inspect.signature(called).parameters.values()
        self.takes_weights = any(p.name == "sample_weight" or p.kind == p.VAR_KEYWORD for p in parameters)

    def of_fit(self, fit: Solution, alpha: float, test: Dataset) -> Floats:
        X = test.as_floats().X.blocks[0]

        def model(chosen: int | slice) -> Ridge:
            ridge = Ridge(alpha)
            ridge.coef_, ridge.intercept_, ridge.n_features_in_ = fit.coef[chosen], fit.intercept[chosen], X.shape[1]
            return ridge

        return np.array([self._call(model(chosen), X, test, chosen) for chosen in self._groups(test)])

    def of_predictions(self, predictions: Floats, test: Dataset) -> Floats:
        return np.array([self._call(_Predicted(), predictions[:, at], test, at) for at in self._groups(test)])

    def _groups(self, test: Dataset) -> range | list[slice]:
        return range(test.n_targets) if self.per_target or test.y.ndim == 1 else [slice(None)]

    def _call(self, model: Any, X: Any, test: Dataset, chosen: int | slice) -> float:
        weights = {"sample_weight": test.weights} if self.takes_weights and test.weights is not None else {}
        return float(self.scorer(model, X, test.y.reshape(test.n_rows, -1)[:, chosen], **weights))


def _named(name: str) -> Any:
    try:
        from sklearn.metrics import get_scorer, get_scorer_names
    except ImportError:
        raise ImportError(f"scoring={name!r} needs scikit-learn. Install it, or use one of {FROM_ERRORS}.") from None
    if name not in get_scorer_names():
        raise InvalidParameterError(
            f"scoring must be None, a callable or one of sklearn.metrics.get_scorer_names(); got {name!r}."
        )
    return get_scorer(name)
