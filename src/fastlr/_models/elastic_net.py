"""The lasso and the elastic net."""

from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from fastlr._core.data import Floats
from fastlr._inputs.bounds import LowerBounds, UpperBounds
from fastlr._inputs.feature_groups import FeatureGroups
from fastlr._inputs.parameters import Count, Flag, Fraction, NonNegative
from fastlr._inputs.penalty import PenaltyFactor, as_lasso_options
from fastlr._interop.errors import not_fitted_error
from fastlr._interop.output import as_requested_sparse
from fastlr._models.attributes import PER_TARGET, SCALAR, fitted
from fastlr._models.keywords import LassoKeywords
from fastlr._models.paths import enet_path
from fastlr._models.protocol import with_parameters
from fastlr._models.streaming import MomentModel
from fastlr._solvers.lasso.bounded import total_weight
from fastlr._solvers.lasso.fit import fit_attributes, solve_elastic_net
from fastlr._solvers.least_squares.fit import solve_least_squares
from fastlr._solvers.solution import Solution
from fastlr._solvers.sources import Source


@with_parameters(kw_only=True)
class PenalisedModel(MomentModel, LassoKeywords):
    """What the lasso family shares, whether its targets are fitted one by one or together."""

    alpha: NonNegative = field(default=1.0, kw_only=False)
    feature_groups: FeatureGroups = None
    standardize: Flag = False
    penalty_factor: PenaltyFactor = None
    tol: NonNegative = 1e-10
    max_iter: Count = 100_000
    warm_start: Flag = False

    n_iter_: Any = fitted(int, SCALAR, PER_TARGET, exported=True)
    dual_gap_: Any = fitted(float, SCALAR, PER_TARGET, exported=True)

    multi_task: ClassVar[bool] = False

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` in CSR form, with a row per target."""
        if not hasattr(self, "coef_"):
            raise not_fitted_error(self)
        return as_requested_sparse(np.atleast_2d(self.coef_))

    def _solve_with(self, source: Source, names: list[str] | None, l1_ratio: float) -> Solution:
        options = as_lasso_options(self, l1_ratio, source.n_features, names)
        is_ridge = self.alpha == 0 or (l1_ratio == 0 and self.penalty_factor is None)
        if options.bounds is not None or not is_ridge:
            return solve_elastic_net(source, self.alpha, options, self._start((source.n_targets, source.n_features)))
        alpha = self.alpha and self.alpha * total_weight(source)
        solution = solve_least_squares(source, alpha, self.standardize, self.fit_intercept, self.n_jobs)
        solution.attributes = fit_attributes(np.ones(source.n_targets, np.intp), np.zeros(source.n_targets), options)
        return solution

    def _start(self, shape: tuple[int, int]) -> Floats | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        start = np.atleast_2d(self.coef_)
        return start if start.shape == shape else None


@with_parameters(kw_only=True)
class _LassoFamily(PenalisedModel):
    positive: Flag = False
    lower_bounds: LowerBounds = None
    upper_bounds: UpperBounds = None

    path = staticmethod(enet_path)  # For the lasso too, as in scikit-learn.


@with_parameters(kw_only=True)
class Lasso(_LassoFamily):
    """Least squares with an L1 penalty: minimises ‖y − Xw − b‖²/2n + alpha·‖w‖₁.

    The default answer is the exact one, certified by its duality gap, on tall, wide and sparse X.

    Parameters
    ----------
    alpha : float, default=1.0
    positive : bool, default=False
        Keep the coefficients at or above zero.
    lower_bounds, upper_bounds : float, array of shape (n_features,), dict or pandas Series, default=None
        Limits on the coefficients, in the units of X: one for all, one for each column, or some by name.
    feature_groups : list, array, dict or "factors", default=None
        A label for each column. Those that share one enter or leave together, under the penalty
        alpha·Σ √(size of g)·‖w_g‖₂. "factors" makes a group of each factor's levels.
    standardize : bool, default=False
        Penalise the coefficients as if every column had unit variance. `coef_` stays in the units of X.
    penalty_factor : array of shape (n_features,), dict or pandas Series, default=None
        A multiplier of alpha for each column, used as given. 0 leaves a column unpenalised. A dict or a Series is
        matched to the columns by name.
    tol : float, default=1e-10
        Stop when the duality gap is at most tol × var(y).
    max_iter : int, default=100_000
        The most cycles of coordinate descent. Running out warns with the gap reached.
    warm_start : bool, default=False
        Start from the previous fit, if it has the same shape.
    fit_intercept : bool, default=True
        The intercept is never penalised.
    n_jobs : int, default=None
        Threads. None and -1 mean every core that the process may use.
    categorical_features : list of str or int, default=None
        Columns to treat as factors, by name or position, besides those with a categorical dtype.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    n_iter_ : int or ndarray of shape (n_targets,)
    dual_gap_ : float or ndarray of shape (n_targets,)
        How far the objective can be above its minimum, beyond rounding.
    moments_ : Moments
        The summary of the rows seen, unless X was wide or had very many columns.
    terms_ : ndarray of str
        The name of each entry of `coef_`. Factors expand to their levels.
    solver_ : str
        The route that the fit took; for information, and its values may change.

    Examples
    --------
    >>> from fastlr import Lasso
    >>> Lasso(alpha=0.5).fit([[-1, 1], [-1, -1], [1, 1], [1, -1]], [-1.9, -2.1, 2.1, 1.9]).coef_
    array([1.5, 0. ])
    """

    def _solve(self, source: Source, names: list[str] | None) -> Solution:
        return self._solve_with(source, names, 1.0)


@with_parameters(kw_only=True)
class ElasticNet(_LassoFamily):
    """Least squares with both penalties: minimises ‖y − Xw − b‖²/2n + alpha·(ρ‖w‖₁ + (1 − ρ)‖w‖²/2).

    Parameters
    ----------
    alpha : float, default=1.0
    l1_ratio : float, default=0.5
        ρ: 1 is the lasso, and 0 is ridge regression.
    positive, lower_bounds, upper_bounds, feature_groups, standardize, penalty_factor
        As for `Lasso`. `penalty_factor` multiplies both penalties.
    tol, max_iter, warm_start, fit_intercept, n_jobs, categorical_features
        As for `Lasso`.

    Attributes
    ----------
    coef_, intercept_, n_iter_, dual_gap_, moments_, terms_, solver_
        As for `Lasso`.

    Examples
    --------
    >>> from fastlr import ElasticNet
    >>> ElasticNet(alpha=1.0).fit([[-1, 1], [-1, -1], [1, 1], [1, -1]], [-1.9, -2.1, 2.1, 1.9]).coef_
    array([1., 0.])
    """

    l1_ratio: Fraction = 0.5

    def _solve(self, source: Source, names: list[str] | None) -> Solution:
        return self._solve_with(source, names, self.l1_ratio)
