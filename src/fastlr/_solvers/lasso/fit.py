"""Single fits and paths, from data or from moments."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fastlr._core.data import Dataset, Floats, Indices
from fastlr._core.levels.moments import LevelMoments
from fastlr._core.memory import TooLargeError
from fastlr._core.moments.reading import accurate_moments, fast_moments
from fastlr._core.moments.table import MomentTable
from fastlr._core.parallel import run_tasks, worthwhile_jobs
from fastlr._kernels import CancellationToken
from fastlr._solvers.lasso.driver import follow_path
from fastlr._solvers.lasso.grid import alpha_grid
from fastlr._solvers.lasso.level_route import LevelDesign
from fastlr._solvers.lasso.problem import Design, LassoOptions, Problem
from fastlr._solvers.lasso.table_route import TableDesign
from fastlr._solvers.lasso.working_set import ColumnDesign
from fastlr._solvers.plan import lasso_has_table, levels_have_table
from fastlr._solvers.solution import Solution
from fastlr._solvers.sources import Source, keeping_rows, one_hot_moments

Task = TypeVar("Task")
Result = TypeVar("Result")

_PATH_COST = 8  # in single fits


@dataclass(slots=True, eq=False)
class LassoPath:
    """One target's solutions in the user's units, a row per alpha. `relative_gaps` are shares of var(y)."""

    coef: Floats
    intercept: Floats
    gaps: Floats
    relative_gaps: Floats
    iterations: Indices
    route: str  # of the last alpha


def solve_elastic_net(source: Source, alpha: float, options: LassoOptions, start: Floats | None = None) -> Solution:
    """Fits every target, from the rows of `start` if given. The attributes are `n_iter_` and `dual_gap_`."""
    if (
        isinstance(source, Dataset)
        and source.X.is_sparse
        and (moments := one_hot_moments(source, True, options.n_jobs))
    ):
        with suppress(TooLargeError):
            solution = solve_elastic_net(moments, alpha, options, start)
            return keeping_rows(solution, source) if lasso_has_table(source.X) else solution
    design = _design(source, options, accurate_moments)
    table = design.table if isinstance(design, TableDesign) else None

    def solve(target: int, token: CancellationToken) -> LassoPath:
        problem = Problem(design, target, options)
        unit_start = None if start is None else problem.to_unit(start[target])
        return solve_path(problem, np.array([alpha], dtype=np.float64), token, unit_start)

    paths = run_cancellably(solve, range(source.n_targets), design.cost / _PATH_COST, options.n_jobs)
    iterations = np.concatenate([path.iterations for path in paths])
    gaps = np.concatenate([path.gaps for path in paths])
    return Solution(
        np.concatenate([path.coef for path in paths]),
        np.concatenate([path.intercept for path in paths]),
        fit_attributes(iterations, gaps),
        convergence_warning((path.relative_gaps for path in paths), options),
        table,
        paths[0].route if table is None else f"{table.route}/{paths[0].route}",
    )


def _design(source: Source, options: LassoOptions, read: Callable[[Dataset, int | None], MomentTable]) -> Design:
    if isinstance(source, MomentTable):
        return TableDesign(source, options.fit_intercept)
    if isinstance(source, LevelMoments):
        if levels_have_table(source.n_features, source.numeric.n_features):
            return TableDesign(source.table(), options.fit_intercept)
        return LevelDesign(source, options.fit_intercept)
    if not lasso_has_table(source.X):
        return ColumnDesign(source, options.fit_intercept, options.n_jobs)
    again = None if read is accurate_moments else partial(accurate_moments, source, options.n_jobs)
    return TableDesign(read(source, options.n_jobs), options.fit_intercept, again)


def fit_attributes(iterations: Indices, gaps: Floats) -> dict[str, Any]:
    """Numbers for one target and arrays for several, as in scikit-learn."""
    if len(gaps) == 1:
        return {"n_iter_": int(iterations[0]), "dual_gap_": float(gaps[0])}
    return {"n_iter_": iterations, "dual_gap_": gaps}


def solve_paths(
    data: Source, alphas: Any, eps: float | None, options: LassoOptions
) -> tuple[Floats, list[LassoPath], Floats | None]:
    """The grid, each target's path over it, and what the columns were standardised by, if they were."""
    design = _design(data, options, fast_moments)
    problems = [Problem(design, target, options) for target in range(data.n_targets)]
    grid = alpha_grid(problems, alphas, eps)
    paths = run_cancellably(
        lambda problem, token: solve_path(problem, grid, token), problems, design.cost, options.n_jobs
    )
    return grid, paths, problems[0].x_std


def solve_path(problem: Problem, alphas: Floats, token: CancellationToken, start: Floats | None = None) -> LassoPath:
    coef, iterations = np.zeros((len(alphas), len(problem.xy))), np.empty(len(alphas), np.intp)
    intercept, gaps = np.empty((2, len(alphas)))
    for solved in follow_path(problem, alphas, token, start):
        at = solved.positions
        coef[at, solved.columns], intercept[at] = problem.to_user(solved.columns, solved.coefs)
        gaps[at], iterations[at] = solved.gaps, solved.iterations
    with np.errstate(over="ignore"):
        return LassoPath(coef, intercept, gaps * problem.y_scale * problem.y_scale, gaps, iterations, solved.route)


def run_cancellably(
    work: Callable[[Task, CancellationToken], Result], tasks: Sequence[Task], cost: float, n_jobs: int | None
) -> list[Result]:
    """Runs solves side by side. If one fails or is interrupted, the others stop too."""
    token = CancellationToken()
    try:
        return run_tasks(lambda task: work(task, token), tasks, worthwhile_jobs(cost, n_jobs))
    finally:
        token.cancel()


def convergence_warning(relative_gaps: Iterable[Floats], options: LassoOptions) -> str | None:
    worst = np.max([gaps.max() for gaps in relative_gaps])
    if worst <= options.tol:
        return None
    return (
        f"Coordinate descent stopped at a duality gap of {worst:.2g} × var(y), above tol={options.tol:g}, "
        f"with max_iter={options.max_iter}. Raise max_iter, or accept a larger tol."
    )
