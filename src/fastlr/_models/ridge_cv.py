"""Ridge regression that chooses its own penalty."""

from dataclasses import KW_ONLY
from typing import Self

from fastlr._core.data import Dataset, Floats
from fastlr._core.folds import Fold
from fastlr._core.levels.coding import refuse_identifiers
from fastlr._core.levels.rows import MixedData
from fastlr._core.moments.folds import FoldMoments
from fastlr._inputs.folds import Alphas, ChoiceRule, OptionalSplits
from fastlr._inputs.parameters import Flag
from fastlr._models.attributes import SCALAR, fitted
from fastlr._models.cross_validated import CrossValidatedModel
from fastlr._models.keywords import RidgeCVKeywords
from fastlr._models.protocol import with_parameters
from fastlr._solvers.ridge_path.search import RidgeSearch
from fastlr._solvers.ridge_problem import RidgeOptions
from fastlr._solvers.solution import Solution


@with_parameters()
class RidgeCV(CrossValidatedModel, RidgeCVKeywords):
    """Ridge regression with the penalty chosen by exact leave-one-out, or by any other cross-validation.

    Parameters
    ----------
    alphas : int or array, default 100
        The penalties to try, used as given. A count spreads that many, evenly in the logarithm, over the
        spectrum of X, whatever the columns' units. Leave-one-out needs them above 0.
    cv : None, int, splitter or iterable of (train, test), default None
        None takes the lowest leave-one-out mean squared error. Anything else takes the best mean R² over the
        folds. A count means contiguous, unshuffled folds.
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
    alpha_ : float
        The chosen penalty, which all targets share.
    alphas_ : array of shape (n_alphas,)
    best_score_ : float
        At `alpha_`: the mean R² over the folds, or minus the leave-one-out mean squared error.
    mse_path_ : array of shape (n_alphas, n_folds)
        Held-out mean squared errors, averaged over the targets. Leave-one-out has one column: the weighted
        mean over all rows.
    coef_path_ : array of shape (n_features, n_alphas) or (n_targets, n_features, n_alphas)
        The fit on all rows at each alpha.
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

    alphas: Alphas = 100
    _: KW_ONLY
    cv: OptionalSplits = None
    rule: ChoiceRule = "min"
    standardize: Flag = False

    alphas_: Floats = fitted(float, ("n_alphas",))
    mse_path_: Floats = fitted(float, ("n_alphas", "n_folds"))
    best_score_: float = fitted(float, SCALAR, exported=True)

    def _solve(self, data: Dataset, names: list[str] | None) -> Solution:
        return self._search().by_rows(data)

    def _solve_mixed(self, data: MixedData) -> Solution:
        """Leave-one-out decomposes a dense matrix."""
        assert data.X.coding
        refuse_identifiers(data.X.coding, data.X.level_weights(data.weights) > 0, data.X.n_rows, "Leave-one-out")
        return super()._solve_mixed(data)

    def _solve_cv(self, data: Dataset, names: list[str] | None, folds: list[Fold]) -> Solution:
        return self._search().by_folds(data, folds)

    def _solve_folds(self, moments: FoldMoments, names: list[str] | None) -> Solution:
        return self._search().by_moments(moments)

    def _adopt(
        self, solution: Solution, names: list[str] | None, flat_target: bool, targets: list[str] | None = None
    ) -> Self:
        if len(solution.coef) == 1:
            solution.attributes |= {name: solution.attributes[name][0] for name in ("coef_path_", "intercept_path_")}
        return super()._adopt(solution, names, flat_target, targets)

    def _search(self) -> RidgeSearch:
        return RidgeSearch(self.alphas, self.rule, RidgeOptions(self.standardize, self.fit_intercept, self.n_jobs))
