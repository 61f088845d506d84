"""Ordinary least squares and ridge regression."""

from dataclasses import field, replace
from functools import partial
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import Floats
from fastlr._core.levels.coding import Coding
from fastlr._core.levels.encoding import Encoding
from fastlr._core.levels.moments import LevelMoments
from fastlr._core.levels.reading import level_moments
from fastlr._core.levels.rows import MixedData
from fastlr._inputs.bounds import LowerBounds, UpperBounds, as_bounds, refuse_bounds_on_absorbed
from fastlr._inputs.factors import SELECTION, Listed, Selection, positions_of
from fastlr._inputs.folds import PenaltyPerTarget
from fastlr._inputs.names import check_targets, labelled_items
from fastlr._inputs.parameters import Flag, with_value
from fastlr._inputs.penalty import for_terms
from fastlr._models.attributes import SCALAR, fitted
from fastlr._models.inference import InferenceMixin
from fastlr._models.keywords import LeastSquaresKeywords, RidgeKeywords
from fastlr._models.moments import Moments
from fastlr._models.protocol import with_parameters
from fastlr._models.streaming import MomentModel
from fastlr._reports.effects import effect_tables
from fastlr._reports.table import Table
from fastlr._solvers.lasso.bounded import solve_bounded
from fastlr._solvers.least_squares.fit import solve_least_squares
from fastlr._solvers.least_squares.levels.absorb import solve_absorbed
from fastlr._solvers.ridge_path.per_target import solve_in_groups, solve_per_target
from fastlr._solvers.ridge_problem import RidgeOptions
from fastlr._solvers.solution import Solution
from fastlr._solvers.sources import Source


@with_parameters(kw_only=True)
class LinearRegression(InferenceMixin, MomentModel, LeastSquaresKeywords):
    """Ordinary least squares: minimises ‖y − Xw − b‖², with the least ‖w‖ if that leaves a choice.

    The answer does not depend on the columns' units or offsets, and keeps its digits when they are nearly
    collinear.

    Parameters
    ----------
    positive : bool, default=False
        Keep the coefficients at or above zero.
    lower_bounds, upper_bounds : float, array of shape (n_features,), dict or pandas Series, default=None
        Limits on the coefficients, in the units of X: one for all, one for each column, or some by name.
    absorb : list of str or int, default=None
        Columns of X, by name or position, whose levels are fitted exactly but left out of `coef_`: fixed effects.
        They may have any dtype and any number of levels. A column that they explain gets a coefficient of 0.
    fit_intercept : bool, default=True
    n_jobs : int, default=None
        Threads. None and -1 mean every core that the process may use.
    categorical_features : list of str or int, default=None
        Columns to treat as factors, by name or position, besides those with a categorical dtype.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    effects_ : dict
        With `absorb`: for each such column, a `Table` of ``level`` and ``effect``, whose weighted mean is 0.
        Several targets have ``effect[0]``, or ``effect[name]``, and so on. Without an intercept, the first
        column's effects hold the constant.
    rank_ : int or None
        The number of independent columns, not counting the intercept. Columns that are dependent up to
        their own rounding count as dependent, unless what sets them apart explains y.
        None with `positive` or bounds. It may be None for very large X that is sparse or has many dependent levels.
    moments_ : Moments
        The summary of the rows seen, unless X was wide or very large and sparse.
    terms_ : ndarray of str
        The name of each entry of `coef_`. Factors expand to their levels.
    solver_ : str
        The route that the fit took; for information, and its values may change.

    Examples
    --------
    >>> from fastlr import LinearRegression
    >>> model = LinearRegression().fit([[0, 1], [1, 0], [2, 2], [3, 1]], [4, 3, 11, 10])
    >>> model.coef_, float(model.intercept_)
    (array([2., 3.]), 1.0)
    """

    positive: Flag = False
    lower_bounds: LowerBounds = None
    upper_bounds: UpperBounds = None
    absorb: Selection = None

    rank_: int | None = fitted(int, SCALAR, or_none=True, exported=True)

    _keeps_one_column: ClassVar[bool] = True
    _is_ridge: ClassVar[bool] = True

    def _solve(self, source: Source, names: list[str] | None) -> Solution:
        # Small fits would notice a call.
        is_free = not self.positive and self.lower_bounds is None and self.upper_bounds is None
        if not is_free and (bounds := as_bounds(self, source.n_features, names)) is not None:
            solution = solve_bounded(source, 0.0, False, self.fit_intercept, self.n_jobs, bounds)
            solution.attributes["rank_"] = None
            return solution
        return solve_least_squares(source, 0.0, False, self.fit_intercept, self.n_jobs)

    @property
    def effects_(self) -> dict[str | int, Table]:
        """For each absorbed column, a table of `level` and `effect`."""
        self._check_fitted()
        if not (self.encoding_ and self.encoding_.absorbed):
            raise AttributeError("effects_ needs a fit with absorb=.")
        return effect_tables(self.encoding_, list(getattr(self, "target_labels_", ())))

    def _listed(self) -> Listed | None:
        if not (self.absorb or self.categorical_features):
            return None
        return ({"absorb": self.absorb} if self.absorb else {}) | (super()._listed() or {})

    def _absorbed(self, coding: Coding) -> list[int]:
        return positions_of(self.absorb, coding.n_columns, coding.names, "absorb") if self.absorb else []

    def _encode(self, coding: Coding, weights: Floats) -> Encoding:
        """Leaves out each factor's first level, unless that is needed to stand for the constant."""
        absorbed = self._absorbed(coding)
        with_reference = sorted(coding.levels)[0 if self.fit_intercept or absorbed else 1 :]
        return Encoding(coding, weights, coding.terms(weights > 0, with_reference, absorbed))

    def _solve_mixed(self, data: MixedData) -> Solution:
        return (
            self._solve_levels(level_moments(data, self.n_jobs, exact=False))
            if self.absorb
            else super()._solve_mixed(data)
        )

    def _solve_levels(self, moments: LevelMoments, has_rows: bool = False) -> Solution:
        assert moments.coding
        if not (columns := self._absorbed(moments.coding)):
            return super()._solve_levels(moments, has_rows)
        refuse_bounds_on_absorbed(self, columns, moments.coding.names)
        encoding = self._encode(moments.coding, moments.level_weights())
        solve = partial(with_value(for_terms(self, encoding), "fit_intercept", True)._solve, names=None)
        solution, encoding.absorbed = solve_absorbed(
            replace(moments, terms=encoding.terms), columns, solve, self.fit_intercept, self.n_jobs
        )
        solution.encoding = encoding
        return solution

    def _seen_moments(self) -> Moments | None:
        if SELECTION.check("absorb", self.absorb) or (self.encoding_ and self.encoding_.absorbed):
            raise ValueError(
                "partial_fit cannot absorb effects. Add up Moments.from_data(X, y, categorical_features=...) of the "
                "chunks, and pass the total to fit_moments."
            )
        return super()._seen_moments()


@with_parameters()
class Ridge(MomentModel, RidgeKeywords):
    """Least squares with an L2 penalty: minimises ‖y − Xw − b‖² + alpha·‖w‖².

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
        An array has a penalty for each target, in the order of the columns of y.
    positive : bool, default=False
        Keep the coefficients at or above zero.
    lower_bounds, upper_bounds : float, array of shape (n_features,), dict or pandas Series, default=None
        Limits on the coefficients, in the units of X: one for all, one for each column, or some by name.
    standardize : bool, default=False
        Penalise the coefficients as if every column had unit variance. `coef_` stays in the units of X.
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
    moments_ : Moments
        The summary of the rows seen, unless X was wide or very large and sparse.
    terms_ : ndarray of str
        The name of each entry of `coef_`. Factors expand to their levels.
    solver_ : str
        The route that the fit took; for information, and its values may change.

    Examples
    --------
    >>> from fastlr import Ridge
    >>> Ridge(alpha=2.0).fit([[-1], [0], [1]], [1, 3, 5]).coef_
    array([1.])
    """

    alpha: PenaltyPerTarget = 1.0
    positive: Flag = False
    standardize: Flag = False
    lower_bounds: LowerBounds = field(default=None, kw_only=True)
    upper_bounds: UpperBounds = field(default=None, kw_only=True)

    _is_ridge: ClassVar[bool] = True

    @property
    def n_iter_(self) -> NDArray[np.intp]:
        """1 for each target. scikit-learn expects it of any estimator that takes `max_iter`."""
        self._check_fitted()
        return np.ones(len(np.atleast_2d(self.coef_)), np.intp)

    def _solve(self, source: Source, names: list[str] | None) -> Solution:
        bounds = as_bounds(self, source.n_features, names)
        solve = solve_least_squares if bounds is None else partial(solve_bounded, bounds=bounds)
        if type(self.alpha) is float:
            solution = solve(source, self.alpha, self.standardize, self.fit_intercept, self.n_jobs)
        else:
            flags = self.standardize, self.fit_intercept, self.n_jobs
            alphas, options = self._penalties(source.n_targets), RidgeOptions(*flags)
            if bounds is None:
                solution = solve_per_target(source, alphas, options)
            else:
                solution = solve_in_groups(source, alphas, lambda part, alpha: solve(part, alpha, *flags), options)
        solution.attributes.clear()
        return solution

    def _check_target_names(self, targets: list[str]) -> None:
        if items := labelled_items(self.alpha):
            check_targets([label for label, _ in items], targets, len(targets), "alpha", may_rename=True)

    def _penalties(self, n_targets: int) -> Floats:
        if len(self.alpha) not in (1, n_targets):
            raise ValueError(
                f"Number of targets and number of penalties do not correspond: {len(self.alpha)} != {n_targets}. "
                "Give alpha one number, or one for each column of y. To choose among penalties, use RidgeCV."
            )
        return np.broadcast_to(self.alpha, n_targets)
