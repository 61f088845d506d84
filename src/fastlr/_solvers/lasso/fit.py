"""Single fits and paths, from data or from moments."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastlr._core.data import Dataset, Floats, Indices
from fastlr._core.levels.moments import LevelMoments
from fastlr._core.levels.reading import level_moments
from fastlr._core.levels.rows import MixedData
from fastlr._core.moments.reading import accurate_moments, fast_moments
from fastlr._core.moments.table import MomentTable
from fastlr._solvers.lasso.column_route import ColumnDesign
from fastlr._solvers.lasso.grid import alpha_grid
from fastlr._solvers.lasso.level_route import LevelDesign
from fastlr._solvers.lasso.problem import Design, LassoOptions, Scaling
from fastlr._solvers.lasso.table_route import TableDesign
from fastlr._solvers.lasso.targets import LassoPaths, solve_targets
from fastlr._solvers.plan import lasso_has_table, lasso_sums_levels, levels_have_table, one_lasso_skips_table
from fastlr._solvers.solution import Solution
from fastlr._solvers.sources import Source, keeping_rows, one_hot_factors


def solve_elastic_net(source: Source, alpha: float, options: LassoOptions, start: Floats | None = None) -> Solution:
    """Fits every target, from the rows of `start` if given. The attributes are `n_iter_` and `dual_gap_`."""
    # Without an L1 penalty most columns enter, and a table serves better.
    is_one_solve = alpha * options.l1_ratio > 0 and (source.n_targets == 1 or options.multi_task)
    design = design_of(source, options, accurate_moments, is_one_solve)
    table = design.table if isinstance(design, TableDesign) else None
    # Without an L1 part nothing ties a block together, and the solvers for single columns are the better ones.
    solved = replace(options, groups=None, multi_task=False) if options.has_blocks and not options.l1_ratio else options
    paths = solve_targets(Scaling(design, solved), np.array([alpha], dtype=np.float64), start)
    iterations, gaps = paths.iterations[:, 0], paths.gaps[:, 0]
    if options.multi_task and not solved.multi_task:
        iterations, gaps = iterations.max(keepdims=True), gaps.sum(keepdims=True)
    solution = Solution(
        paths.coef[:, 0],
        paths.intercept[:, 0],
        fit_attributes(iterations, gaps, options),
        convergence_warning([paths.relative_gaps], options),
        table,
        paths.route if table is None else f"{table.route}/{paths.route}",
    )
    if table is None and isinstance(source, Dataset) and lasso_has_table(source.X):
        return keeping_rows(solution, source)
    return solution


def design_of(
    source: Source,
    options: LassoOptions,
    read: Callable[[Dataset, int | None], MomentTable],
    is_one_solve: bool = False,
) -> Design:
    if isinstance(source, Dataset) and (found := summed_factors(source)):
        source = level_moments(found[0], options.n_jobs, found[1])
    if isinstance(source, MomentTable):
        return TableDesign(source, options.fit_intercept)
    if isinstance(source, LevelMoments):
        if levels_have_table(source.n_features, source.numeric.n_features):
            return TableDesign(source.table(), options.fit_intercept)
        return LevelDesign(source, options.fit_intercept)
    if not lasso_has_table(source.X) or (is_one_solve and one_lasso_skips_table(source.X)):
        return ColumnDesign(source, options.fit_intercept, options.n_jobs)
    again = None if read is accurate_moments else partial(accurate_moments, source, options.n_jobs)
    return TableDesign(read(source, options.n_jobs), options.fit_intercept, again)


def summed_factors(data: Dataset) -> tuple[MixedData, Indices] | None:
    """One-hot X as factors, with each column's slot, where their moments are the quicker way."""
    found = one_hot_factors(data) if data.X.is_sparse else None
    return found if found and lasso_sums_levels(found[0].X) else None


def fit_attributes(iterations: Indices, gaps: Floats, options: LassoOptions) -> dict[str, Any]:
    """Numbers for one problem and arrays for several, as in scikit-learn."""
    if len(gaps) == 1 or options.multi_task:
        return {"n_iter_": int(iterations[0]), "dual_gap_": float(gaps[0])}
    return {"n_iter_": iterations, "dual_gap_": gaps}


def solve_paths(
    data: Source, alphas: Any, eps: float | None, options: LassoOptions, start: Floats | None = None
) -> tuple[Floats, LassoPaths, Floats | None]:
    """The grid, each target's path over it, and what the columns were standardised by, if they were."""
    scaling = Scaling(design_of(data, options, fast_moments), options)
    grid = alpha_grid(scaling, alphas, eps)
    return grid, solve_targets(scaling, grid, start), scaling.x_std


def convergence_warning(relative_gaps: Iterable[Floats], options: LassoOptions) -> str | None:
    failed = [worst for gaps in relative_gaps if not (worst := gaps.max()) <= options.tol]
    if not failed:
        return None
    return (
        f"Coordinate descent stopped at a duality gap of {np.max(failed):.2g} × var(y), above tol={options.tol:g}, "
        f"with max_iter={options.max_iter}. Raise max_iter, or accept a larger tol."
    )
