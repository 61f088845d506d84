"""Ordinary least squares and ridge regression."""

from typing import ClassVar

from fastlr._core.data import Dataset
from fastlr._core.moments.table import MomentTable
from fastlr._inputs.parameters import Flag, NonNegative
from fastlr._models.attributes import SCALAR, fitted
from fastlr._models.inference import InferenceMixin
from fastlr._models.protocol import with_parameters
from fastlr._models.streaming import MomentModel
from fastlr._solvers.lasso.non_negative import solve_non_negative
from fastlr._solvers.least_squares.fit import solve_least_squares
from fastlr._solvers.solution import Solution


@with_parameters(kw_only=True)
class LinearRegression(InferenceMixin, MomentModel):
    """Ordinary least squares: minimises ‖y − Xw − b‖², with the least ‖w‖ if that leaves a choice.

    The answer does not depend on the columns' units or offsets, and keeps its digits when they are nearly
    collinear.

    Parameters
    ----------
    positive : bool, default=False
        Keep the coefficients at or above zero.
    fit_intercept : bool, default=True
    n_jobs : int, default=None
        Threads. None and -1 mean every core that the process may use.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int or None
        The number of independent columns, not counting the intercept. Columns that are dependent up to
        their own rounding count as dependent, unless what sets them apart explains y.
        None for very large sparse X and with `positive`.
    moments_ : Moments
        The summary of the rows seen, unless X was wide or very large and sparse.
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

    rank_: int | None = fitted(int, SCALAR, or_none=True, exported=True)

    _keeps_one_column: ClassVar[bool] = True

    def _solve(self, source: Dataset | MomentTable, names: list[str] | None) -> Solution:
        if self.positive:
            solution = solve_non_negative(
                source, alpha=0.0, standardize=False, fit_intercept=self.fit_intercept, n_jobs=self.n_jobs
            )
            solution.attributes["rank_"] = None
            return solution
        return solve_least_squares(source, 0.0, False, self.fit_intercept, self.n_jobs)


@with_parameters()
class Ridge(MomentModel):
    """Least squares with an L2 penalty: minimises ‖y − Xw − b‖² + alpha·‖w‖².

    Parameters
    ----------
    alpha : float, default=1.0
    positive : bool, default=False
        Keep the coefficients at or above zero.
    standardize : bool, default=False
        Penalise the coefficients as if every column had unit variance. `coef_` stays in the units of X.
    fit_intercept : bool, default=True
        The intercept is never penalised.
    n_jobs : int, default=None
        Threads. None and -1 mean every core that the process may use.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    moments_ : Moments
        The summary of the rows seen, unless X was wide or very large and sparse.
    solver_ : str
        The route that the fit took; for information, and its values may change.

    Examples
    --------
    >>> from fastlr import Ridge
    >>> Ridge(alpha=2.0).fit([[-1], [0], [1]], [1, 3, 5]).coef_
    array([1.])
    """

    alpha: NonNegative = 1.0
    positive: Flag = False
    standardize: Flag = False

    def _solve(self, source: Dataset | MomentTable, names: list[str] | None) -> Solution:
        solve = solve_non_negative if self.positive else solve_least_squares
        solution = solve(
            source,
            alpha=self.alpha,
            standardize=self.standardize,
            fit_intercept=self.fit_intercept,
            n_jobs=self.n_jobs,
        )
        solution.attributes.clear()
        return solution
