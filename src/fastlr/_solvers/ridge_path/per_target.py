"""Ridge with a penalty for each target."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Dataset, Floats, Indices
from fastlr._core.levels.moments import LevelMoments
from fastlr._core.memory import refuse_huge_square
from fastlr._core.moments.reading import accurate_moments
from fastlr._core.moments.table import MomentTable
from fastlr._solvers import plan
from fastlr._solvers.least_squares.fit import solve_least_squares
from fastlr._solvers.ridge_path.bands import COPIES
from fastlr._solvers.ridge_path.sparse import SparseRidge
from fastlr._solvers.ridge_path.tall import TableRidge
from fastlr._solvers.ridge_path.wide import RowRidge
from fastlr._solvers.ridge_problem import RidgeOptions
from fastlr._solvers.solution import Solution
from fastlr._solvers.sources import Source, keeping_rows

Ridge = TableRidge | RowRidge

# Up to this many penalties, a factor for each costs less than one eigendecomposition.
_FEW_PENALTIES = 8


def ridge_of(source: Dataset | MomentTable, options: RidgeOptions) -> Ridge:
    """What fits these rows at any penalty."""
    if isinstance(source, MomentTable):
        return TableRidge(source, options)
    iterations, direct = plan.least_squares(source, is_penalised=False)
    if not iterations and direct == routes.TABLE:
        return TableRidge(accurate_moments(source, options.n_jobs), options)
    if iterations:
        return SparseRidge(source, options)
    refuse_huge_square(source.n_rows, COPIES)
    return RowRidge(source, options)


def solve_per_target(source: Source, alphas: Floats, options: RidgeOptions) -> Solution:
    """As `solve_least_squares`, with an alpha for each target."""
    if isinstance(source, LevelMoments) and plan.levels_have_table(source.n_features, source.numeric.n_features):
        source = source.table()
    if isinstance(source, LevelMoments) or (isinstance(source, Dataset) and plan.least_squares(source, False)[0]):
        flags = options.standardize, options.fit_intercept, options.n_jobs
        return solve_in_groups(source, alphas, lambda part, alpha: solve_least_squares(part, alpha, *flags), options)
    ridge = ridge_of(source, options)
    solution = fit_each(ridge, *np.unique(alphas, return_inverse=True))
    solution.moments = ridge.table if isinstance(ridge, TableRidge) else None
    return solution


def solve_in_groups(
    source: Source, alphas: Floats, solve: Callable[[Source, float], Solution], options: RidgeOptions
) -> Solution:
    """The targets that share a penalty are fitted together, by any solver."""
    if isinstance(source, Dataset) and plan.has_table(source.X) and not source.X.is_sparse:
        source = accurate_moments(source, options.n_jobs)
    if isinstance(source, Dataset):
        source.refuse_non_finite()  # A group would count the targets from its own start.
    grid, which = np.unique(alphas, return_inverse=True)
    solution = Solution(np.empty((len(which), source.n_features)), np.empty(len(which)))
    _fill(solution, grid, which, lambda chosen, alpha: solve(source.of_targets(chosen), alpha))
    if isinstance(source, Dataset):
        return keeping_rows(solution, source)
    return replace(solution, moments=source)


def fit_each(ridge: Ridge, alphas: Floats, which: Indices) -> Solution:
    """Fits each target at the penalty whose position in `alphas` is given by `which`, which may have one for all."""
    n_distinct = np.count_nonzero(np.bincount(which))
    if n_distinct == 1:
        return ridge.fit(float(alphas[which[0]]))
    solution = Solution(np.empty((len(which), ridge.n_features)), np.empty(len(which)))
    if n_distinct > _FEW_PENALTIES or ridge.has_bands(alphas) or routes.BANDS in routes.forced:
        which = which.copy()
        for chosen, part in ridge.fits_from_bands(alphas, which):
            solution.coef[chosen], solution.intercept[chosen], which[chosen] = part.coef, part.intercept, -1
            solution.route = part.route
    _fill(solution, alphas, which, lambda chosen, alpha: ridge.of_targets(chosen).fit(alpha))
    return solution


def _fill(solution: Solution, alphas: Floats, which: Indices, fit: Callable[[Indices, float], Solution]) -> None:
    """Targets at position −1 are done."""
    for position in np.unique(which[which >= 0]).tolist():
        chosen = np.flatnonzero(which == position)
        part = fit(chosen, float(alphas[position]))
        solution.coef[chosen], solution.intercept[chosen] = part.coef, part.intercept
        solution.route, solution.warning = part.route, solution.warning or part.warning
