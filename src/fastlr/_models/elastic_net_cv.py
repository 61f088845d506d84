"""The lasso and the elastic net with their penalty chosen by cross-validation."""

from typing import ClassVar

import numpy as np

from fastlr._core.data import Dataset, Floats
from fastlr._core.folds import Fold
from fastlr._core.moments.folds import FoldMoments
from fastlr._inputs.bounds import LowerBounds, UpperBounds
from fastlr._inputs.feature_groups import FeatureGroups
from fastlr._inputs.folds import Alphas, ChoiceRule, Splits
from fastlr._inputs.parameters import Count, Flag, NonNegative
from fastlr._inputs.penalty import Eps, PenaltyFactor, Ratios, as_lasso_options
from fastlr._models.attributes import SCALAR, fitted
from fastlr._models.cross_validated import CrossValidatedModel
from fastlr._models.keywords import LassoCVKeywords
from fastlr._models.paths import enet_path, lasso_path
from fastlr._models.protocol import with_parameters
from fastlr._solvers.lasso.selection import Search, select_on_data, select_on_moments
from fastlr._solvers.solution import Solution


@with_parameters(kw_only=True)
class PenalisedModelCV(CrossValidatedModel, LassoCVKeywords):
    """What the lasso family's searches share, for one target or for several together."""

    alphas: Alphas = 100
    eps: Eps = None
    cv: Splits = 5
    rule: ChoiceRule = "min"
    feature_groups: FeatureGroups = None
    standardize: Flag = False
    penalty_factor: PenaltyFactor = None
    tol: NonNegative = 1e-10
    max_iter: Count = 100_000

    alphas_: Floats = fitted(float, ("n_alphas",), ("n_ratios", "n_alphas"), exported=True)
    mse_path_: Floats = fitted(float, ("n_alphas", "n_folds"), ("n_ratios", "n_alphas", "n_folds"), exported=True)
    l1_ratio_: float = fitted(float, SCALAR, exported=True)
    n_iter_: int = fitted(int, SCALAR, exported=True)
    dual_gap_: float = fitted(float, SCALAR, exported=True)

    multi_task: ClassVar[bool] = False
    _is_lasso: ClassVar[bool] = True

    def _search(self) -> Search:
        return Search([1.0], self.alphas, self.eps, self.rule)

    def _solve_cv(self, data: Dataset, names: list[str] | None, folds: list[Fold]) -> Solution:
        return select_on_data(data, folds, self._search(), as_lasso_options(self, 1.0, data.n_features, names))

    def _solve_folds(self, moments: FoldMoments, names: list[str] | None) -> Solution:
        options = as_lasso_options(self, 1.0, moments.parts[0].n_features, names)
        return select_on_moments(moments, self._search(), options)


@with_parameters(kw_only=True)
class _LassoFamilyCV(PenalisedModelCV):
    positive: Flag = False
    lower_bounds: LowerBounds = None
    upper_bounds: UpperBounds = None

    _multi_target: ClassVar[bool] = False


@with_parameters(kw_only=True)
class LassoCV(_LassoFamilyCV):
    """`Lasso` at the alpha with the lowest mean squared error across the folds.

    Tall data is read once for all folds and alphas, and every point of every path is exact.

    Parameters
    ----------
    alphas : int or array, default=100
        The alphas to try, or how many to space evenly on a log scale from the least that gives all zeros.
    eps : float, default=None
        The smallest automatic alpha over the largest. None is 1e-3 for standardised columns, and reaches
        further down as far as the columns' scales differ.
    cv : int, splitter or iterable of (train, test) indices, default=5
        A count gives contiguous, unshuffled folds. None means 5.
    rule : {"min", "1se"}, default="min"
        "1se" takes the largest alpha whose error is within one standard error of the lowest.
    positive, lower_bounds, upper_bounds, feature_groups, standardize, penalty_factor
        As for `Lasso`. `standardize` scales by each training fold alone.
    tol, max_iter, fit_intercept, n_jobs, categorical_features
        As for `Lasso`.

    Attributes
    ----------
    alpha_ : float
    alphas_ : ndarray of shape (n_alphas,)
        In decreasing order.
    mse_path_ : ndarray of shape (n_alphas, n_folds)
    coef_path_ : ndarray of shape (n_features, n_alphas)
        The fit on all rows at each alpha.
    intercept_path_ : ndarray of shape (n_alphas,)
    scale_ : ndarray of shape (n_features,)
        Only with `standardize`: the columns' standard deviations, and 1 for a constant column.
    l1_ratio_ : float
        Always 1.
    coef_, intercept_, n_iter_, dual_gap_
        As for `Lasso`, at `alpha_`.
    terms_ : ndarray of str
        The name of each entry of `coef_`. Factors expand to their levels.
    solver_ : str
        The route that the fit took; for information, and its values may change.

    Examples
    --------
    >>> import numpy as np
    >>> from fastlr import LassoCV
    >>> X = np.random.default_rng(0).normal(size=(100, 4))
    >>> LassoCV().fit(X, 3 * X[:, 0] - X[:, 2]).coef_.round(1)
    array([ 3.,  0., -1.,  0.])
    """

    path = staticmethod(lasso_path)


@with_parameters(kw_only=True)
class ElasticNetCV(_LassoFamilyCV):
    """`ElasticNet` at the alpha and L1 ratio with the lowest mean squared error across the folds.

    Parameters
    ----------
    l1_ratio : float or list of floats, default=0.5
        With a list, the ratio with the lowest error wins, and `rule` then chooses among its alphas.
    alphas, eps, cv, rule, feature_groups, standardize
        As for `LassoCV`. With eps=None the grid also goes on until the L2 penalty hardly shrinks any column.
    positive, lower_bounds, upper_bounds, penalty_factor, tol, max_iter, fit_intercept, n_jobs, categorical_features
        As for `Lasso`.

    Attributes
    ----------
    l1_ratio_ : float
    alphas_ : ndarray of shape (n_alphas,), or (n_ratios, n_alphas) for automatic grids and several ratios
    mse_path_ : ndarray of shape (n_alphas, n_folds), or (n_ratios, n_alphas, n_folds) for several ratios
    alpha_, coef_path_, intercept_path_, scale_, coef_, intercept_, n_iter_, dual_gap_, terms_, solver_
        As for `LassoCV`, at `l1_ratio_`.

    Examples
    --------
    >>> import numpy as np
    >>> from fastlr import ElasticNetCV
    >>> X = np.random.default_rng(0).normal(size=(100, 4))
    >>> ElasticNetCV(l1_ratio=[0.5, 1.0]).fit(X, 3 * X[:, 0] - X[:, 2]).l1_ratio_
    1.0
    """

    l1_ratio: Ratios = 0.5

    path = staticmethod(enet_path)

    def _search(self) -> Search:
        return Search(np.atleast_1d(self.l1_ratio).tolist(), self.alphas, self.eps, self.rule)
