"""Single fits and paths, from data or from moments."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from fastlr._core.data import Dataset, Features, Floats, Indices
from fastlr._core.moments.reading import accurate_moments, fast_moments
from fastlr._core.moments.table import MomentTable
from fastlr._core.parallel import run_tasks
from fastlr._kernels import CancellationToken
from fastlr._solvers.lasso.driver import follow_path
from fastlr._solvers.lasso.grid import alpha_grid
from fastlr._solvers.lasso.problem import Design, Problem, Settings
from fastlr._solvers.lasso.table_route import TableDesign
from fastlr._solvers.lasso.working_set import ColumnDesign
from fastlr._solvers.least_squares.fit import uses_moments
from fastlr._solvers.solution import Solution

Task = TypeVar("Task")
Result = TypeVar("Result")

# Beyond these, most of a table is about columns that never enter, and working sets are faster.
_LARGEST_DENSE_TABLE = 2048
_LARGEST_SPARSE_TABLE = 512
_LEAST_THREADED = 1e5  # the size of a path's design below which threads would only queue for the GIL
_PATH_COST = 8  # in single fits


@dataclass(slots=True, eq=False)
class Path:
    """One target's solutions in the user's units, a row per alpha. `relative_gaps` are shares of var(y)."""

    coef: Floats
    intercept: Floats
    gaps: Floats
    relative_gaps: Floats
    iterations: Indices


def uses_table(X: Features) -> bool:
    if X.is_sparse:
        return uses_moments(X) and X.n_columns <= _LARGEST_SPARSE_TABLE
    # A copy of a working set could outgrow the table if the rows are many.
    return uses_moments(X) and (X.n_columns <= _LARGEST_DENSE_TABLE or X.n_rows > 4 * X.n_columns)


def column_design(data: Dataset, settings: Settings) -> ColumnDesign:
    return ColumnDesign(data, settings.fit_intercept, settings.n_jobs)


def solve_elastic_net(
    source: Dataset | MomentTable, alpha: float, settings: Settings, start: Floats | None = None
) -> Solution:
    """Fits every target, from the rows of `start` if given. The attributes are `n_iter_` and `dual_gap_`."""
    table = source if isinstance(source, MomentTable) else None
    design: Design
    if isinstance(source, Dataset) and not uses_table(source.X):
        design = column_design(source, settings)
    else:
        table = source if isinstance(source, MomentTable) else accurate_moments(source, settings.n_jobs)
        design = TableDesign(table, settings.fit_intercept)

    def solve(target: int, token: CancellationToken) -> Path:
        problem = Problem(design, target, settings)
        unit_start = None if start is None else problem.to_unit(start[target])
        return solve_path(problem, np.array([alpha], dtype=np.float64), token, unit_start)

    paths = run_cancellably(solve, range(source.n_targets), design.size / _PATH_COST, settings.n_jobs)
    iterations = np.concatenate([path.iterations for path in paths])
    gaps = np.concatenate([path.gaps for path in paths])
    return Solution(
        np.concatenate([path.coef for path in paths]),
        np.concatenate([path.intercept for path in paths]),
        fit_attributes(iterations, gaps),
        convergence_warning((path.relative_gaps for path in paths), settings),
        table,
    )


def fit_attributes(iterations: Indices, gaps: Floats) -> dict[str, Any]:
    """Numbers for one target and arrays for several, as in scikit-learn."""
    if len(gaps) == 1:
        return {"n_iter_": int(iterations[0]), "dual_gap_": float(gaps[0])}
    return {"n_iter_": iterations, "dual_gap_": gaps}


def solve_paths(
    data: Dataset, alphas: Any, eps: float | None, settings: Settings
) -> tuple[Floats, list[Path], Floats | None]:
    """The grid, each target's path over it, and what the columns were standardised by, if they were."""
    design: Design
    if uses_table(data.X):
        table = fast_moments(data, settings.n_jobs)
        design = TableDesign(table, settings.fit_intercept, lambda: accurate_moments(data, settings.n_jobs))
    else:
        design = column_design(data, settings)
    problems = [Problem(design, target, settings) for target in range(data.n_targets)]
    grid = alpha_grid(problems, alphas, eps)
    paths = run_cancellably(
        lambda problem, token: solve_path(problem, grid, token), problems, design.size, settings.n_jobs
    )
    return grid, paths, problems[0].x_std


def solve_path(problem: Problem, alphas: Floats, token: CancellationToken, start: Floats | None = None) -> Path:
    coef, iterations = np.zeros((len(alphas), len(problem.xy))), np.empty(len(alphas), np.intp)
    intercept, gaps = np.empty((2, len(alphas)))
    for stretch in follow_path(problem, alphas, token, start):
        at = stretch.positions
        coef[at, stretch.columns], intercept[at] = problem.to_user(stretch.columns, stretch.coefs)
        gaps[at], iterations[at] = stretch.gaps, stretch.iterations
    with np.errstate(over="ignore"):
        return Path(coef, intercept, gaps * problem.y_scale * problem.y_scale, gaps, iterations)


def run_cancellably(
    work: Callable[[Task, CancellationToken], Result], tasks: Sequence[Task], size: float, n_jobs: int | None
) -> list[Result]:
    """Runs solves side by side. If one fails or is interrupted, the others stop too."""
    token = CancellationToken()
    try:
        return run_tasks(lambda task: work(task, token), tasks, n_jobs if size >= _LEAST_THREADED else 1)
    finally:
        token.cancelled = True


def convergence_warning(relative_gaps: Iterable[Floats], settings: Settings) -> str | None:
    worst = np.max([gaps.max() for gaps in relative_gaps])
    if worst <= settings.tol:
        return None
    return (
        f"Coordinate descent stopped at a duality gap of {worst:.2g} × var(y), above tol={settings.tol:g}, "
        f"with max_iter={settings.max_iter}. Raise max_iter, or accept a larger tol."
    )
