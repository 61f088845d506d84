"""Ridge regression that chooses its own penalty."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np

from fastlr._core.data import MANY_TARGETS, Dataset, Floats
from fastlr._core.folds import Fold
from fastlr._core.levels.coding import refuse_identifiers
from fastlr._core.levels.rows import MixedData
from fastlr._core.moments.folds import FoldMoments
from fastlr._inputs.folds import ChoiceRule, OptionalSplits, RidgeAlphas
from fastlr._inputs.parameters import Flag
from fastlr._models.attributes import PER_TARGET, SCALAR, fitted
from fastlr._models.cross_validated import CrossValidatedModel
from fastlr._models.keywords import RidgeCVKeywords
from fastlr._models.protocol import with_parameters
from fastlr._models.saving.state import State
from fastlr._models.saving.stored_paths import path_fields, path_from
from fastlr._models.scoring import Scoring, UserScorer, needs_predictions
from fastlr._solvers.ridge_path.deferred import DeferredPath
from fastlr._solvers.ridge_path.scores import FROM_ERRORS
from fastlr._solvers.ridge_path.search import RidgeSearch
from fastlr._solvers.ridge_problem import RidgeOptions
from fastlr._solvers.solution import Solution

_PATHS = "coef_path_", "intercept_path_"


@with_parameters()
class RidgeCV(CrossValidatedModel, RidgeCVKeywords):
    """Ridge regression with the penalty chosen by exact leave-one-out, or by any other cross-validation.

    Parameters
    ----------
    alphas : int, float or array, default 100
        The penalties to try, used as given. An int of 2 or more spreads that many, evenly in the logarithm, over
        the spectrum of X, whatever the columns' units. A float is that one penalty. Leave-one-out needs them above 0.
    cv : None, int, splitter or iterable of (train, test), default None
        None takes the lowest leave-one-out mean squared error. Anything else takes the best mean R² over the
        folds. A count means contiguous, unshuffled folds.
    scoring : str or callable, optional
        The score to maximise instead. "r2", "neg_mean_squared_error" and "neg_root_mean_squared_error" cost nothing
        extra. Any other of scikit-learn's names, or a ``scorer(estimator, X, y)``, needs the rows, and gets X as
        numbers. Under leave-one-out it scores all the held-out predictions at once, as in scikit-learn.
    alpha_per_target : bool, default False
        Choose a penalty for each target, under any `cv`.
    store_cv_results : bool, default False
        Keep `cv_results_`. Only for leave-one-out.
    rule : "min" or "1se", default "min"
        "1se" takes the strongest penalty within one standard error of the best.
    standardize : bool, default False
        Penalise the columns as if scaled to unit variance, by each training fold alone. `coef_` stays in the
        units of X. Leave-one-out on large data scales by all rows, which moves its errors by about 1/n_rows.
    fit_intercept : bool, default True
        The intercept is never penalised.
    n_jobs : int, optional
        The number of threads. None and -1 mean every core.
    categorical_features : list of str or int, optional
        Columns to treat as factors, by name or position, besides those with a categorical dtype.

    Attributes
    ----------
    coef_ : array of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or array of shape (n_targets,)
    alpha_ : float or array of shape (n_targets,)
        The chosen penalty; with `alpha_per_target` and several targets, one for each.
    alphas_ : array of shape (n_alphas,)
    best_score_ : float or array of shape (n_targets,)
        At `alpha_`: the mean R² over the folds, or minus the leave-one-out mean squared error, or the `scoring`.
    cv_results_ : array of shape (n_rows, n_alphas) or (n_rows, n_targets, n_alphas)
        Only with `store_cv_results`: each row's squared error when it is left out, times its weight. With `scoring`,
        its prediction.
    mse_path_ : array of shape (n_alphas, n_folds)
        Held-out mean squared errors, averaged over the targets. Leave-one-out has one column: the weighted
        mean over all rows.
    coef_path_ : array of shape (n_features, n_alphas) or (n_targets, n_features, n_alphas)
        The fit on all rows at each alpha. From 16 targets on it is computed when it is first read, from the moments
        or, for wide or large sparse X, from a copy of the rows. Pickles, files and copies hold the moments instead of
        the path, but never the rows: they have the path of such a fit only if it was read before they were made.
    intercept_path_ : array of shape (n_alphas,) or (n_targets, n_alphas)
    scale_ : array of shape (n_features,)
        Only with `standardize`: the columns' standard deviations, and 1 for a constant column.
    terms_ : ndarray of str
        The name of each entry of `coef_`. Factors expand to their levels.
    solver_ : str
        The route that the fit took; for information, and its values may change.

    Examples
    --------
    >>> import numpy as np
    >>> from fastlr import RidgeCV
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(50, 20))
    >>> y = X[:, 0] + rng.normal(size=50)
    >>> model = RidgeCV(alphas=[0.1, 10.0, 1000.0], cv=5).fit(X, y)
    >>> model.alpha_, model.mse_path_.shape
    (10.0, (3, 5))
    """

    alphas: RidgeAlphas = 100
    _: KW_ONLY
    cv: OptionalSplits = None
    scoring: Scoring = None
    alpha_per_target: Flag = False
    store_cv_results: Flag = False
    rule: ChoiceRule = "min"
    standardize: Flag = False

    alphas_: Floats = fitted(float, ("n_alphas",))
    mse_path_: Floats = fitted(float, ("n_alphas", "n_folds"))
    alpha_: Any = fitted(float, SCALAR, PER_TARGET, exported=True)
    best_score_: Any = fitted(float, SCALAR, PER_TARGET, exported=True)
    cv_results_: Floats = fitted(
        float,
        ("n_rows", "n_alphas"),
        ("n_rows", "n_targets", "n_alphas"),
        ("n_rows", 1, "n_alphas"),
        optional=True,
        exported=True,
    )
    # Internal. It stands in for the next two where the targets are many.
    path_source_: DeferredPath = fitted(DeferredPath, SCALAR, optional=True)
    coef_path_: Floats = fitted(
        float, ("n_features", "n_alphas"), ("n_targets", "n_features", "n_alphas"), optional=True
    )
    intercept_path_: Floats = fitted(float, ("n_alphas",), ("n_targets", "n_alphas"), optional=True)

    def _solve(self, data: Dataset, names: list[str] | None) -> Solution:
        return self._search().by_rows(data)

    def _solve_mixed(self, data: MixedData) -> Solution:
        """Leave-one-out decomposes a dense matrix."""
        encoding = self._encode_rows(data)
        refuse_identifiers(encoding.coding, encoding.weights > 0, data.X.n_rows, "Leave-one-out")
        return self._solve_encoded(data, encoding)

    def _solve_cv(self, data: Dataset, names: list[str] | None, folds: list[Fold]) -> Solution:
        return self._search().by_folds(data, folds)

    def _solve_folds(self, moments: FoldMoments, names: list[str] | None) -> Solution:
        if self._scores_rows():
            raise ValueError(
                f"scoring={self.scoring!r} needs the rows, and a Dask collection is read only into moments. "
                f"Use one of {FROM_ERRORS}, or call X.compute() first."
            )
        return self._search().by_moments(moments)

    def _scores_rows(self) -> bool:
        return needs_predictions(self.scoring)

    def _adopt(
        self, solution: Solution, names: list[str] | None, flat_target: bool, targets: list[str] | None = None
    ) -> Self:
        if len(solution.coef) == 1:
            solution.attributes |= {name: solution.attributes[name][0] for name in _PATHS}
        return super()._adopt(solution, names, flat_target, targets)

    def _search(self) -> RidgeSearch:
        if self.store_cv_results and self.cv is not None:
            raise ValueError(
                "cv!=None and store_cv_results=True are incompatible: only leave-one-out has a result for each row. "
                "The errors of folds are in mse_path_."
            )
        scoring = UserScorer(self.scoring, self.alpha_per_target) if self._scores_rows() else self.scoring
        options = RidgeOptions(self.standardize, self.fit_intercept, self.n_jobs)
        return RidgeSearch(self.alphas, self.rule, options, self.alpha_per_target, scoring, self.store_cv_results)

    def _sections(self) -> State:
        sections = super()._sections()
        if later := sections["fitted"].pop("path_source_", None):
            if fields := path_fields(later):
                sections["fitted"]["path_source_"] = fields
            elif later.is_computed:
                sections["fitted"] |= {name: getattr(self, name) for name in _PATHS}
        return sections

    @classmethod
    def _from_sections(cls, sections: State) -> Self:
        if isinstance(values := sections.get("fitted"), dict) and "path_source_" in values:
            later = path_from(values["path_source_"], values.get("alphas_"), values.get("coef_"))
            sections = sections | {"fitted": values | {"path_source_": later}}
        return super()._from_sections(sections)

    def _check_complete(self) -> None:
        super()._check_complete()
        is_due = hasattr(self, "coef_") and not self.is_compact_ and np.size(self.intercept_) < MANY_TARGETS
        if is_due and (missing := [name for name in _PATHS if name not in vars(self)]):
            raise ValueError(f"Its fitted attributes lack {', '.join(missing)}.")


class _Deferred:
    """Computes a part of the path for a fit that holds none. A fit that holds one never comes here."""

    def __init__(self, name: str) -> None:
        self.name, self.absent = name, vars(RidgeCV)[name]

    def __get__(self, model: Any, owner: type) -> Any:
        if model is None or model.is_compact_ or "alphas_" not in vars(model):
            return self.absent.__get__(model, owner)
        if (later := vars(model).get("path_source_")) is None:
            raise AttributeError(
                f"This model was saved or copied without {self.name}, which for many targets on wide or sparse X is "
                "computed from the training rows. Read it once before saving, or fit again."
            )
        coef, intercept = later.fits
        return coef.transpose(0, 2, 1) if self.name == "coef_path_" else intercept


for _name in _PATHS:
    setattr(RidgeCV, _name, _Deferred(_name))
