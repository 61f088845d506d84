"""Paths for any number of targets: in one kernel where they share a Gram matrix, and otherwise each by the driver."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Floats, Indices
from fastlr._core.parallel import Piece, cut, run_tasks, worthwhile_jobs
from fastlr._core.precision import INVERTIBLE
from fastlr._kernels import CancellationToken, TargetSolver
from fastlr._solvers.lasso.blocks.problem import leaders, problem_of
from fastlr._solvers.lasso.driver import follow_path
from fastlr._solvers.lasso.problem import Problem, Scaling

Task = TypeVar("Task")
Result = TypeVar("Result")

_PATH_COST = 8  # in single fits


@dataclass(slots=True, eq=False)
class LassoPaths:
    """Solutions in the user's units, by target and then by alpha. `relative_gaps` are shares of var(y).

    Targets that are fitted together share their gaps, their iterations and their scale.
    """

    coef: Floats
    intercept: Floats
    relative_gaps: Floats
    iterations: Indices
    y_scales: Floats
    route: str = routes.ACTIVE_SET  # of the first target's last alpha

    @classmethod
    def blank(cls, scaling: Scaling, n_alphas: int) -> "LassoPaths":
        scales = scaling.design.scales
        n_targets, n_features = scales.xy.shape
        shape = n_targets, n_alphas
        coef = np.zeros((n_targets, n_alphas, n_features))
        y_scales = np.full(n_targets, np.hypot.reduce(scales.y_scale)) if scaling.options.multi_task else scales.y_scale
        return cls(coef, np.zeros(shape), np.empty(shape), np.empty(shape, np.intp), y_scales[:, None])

    @property
    def gaps(self) -> Floats:
        with np.errstate(over="ignore"):
            return self.relative_gaps * self.y_scales * self.y_scales


def solve_targets(scaling: Scaling, alphas: Floats, start: Floats | None = None) -> LassoPaths:
    """Every target's path, from its row of `start` if given."""
    design, options = scaling.design, scaling.options
    paths = LassoPaths.blank(scaling, len(alphas))
    n_targets = len(paths.coef)
    is_plain = not options.has_blocks
    if is_plain:
        design.share_gram(n_targets, len(alphas))
    starts = None if start is None else scaling.to_unit(start, paths.y_scales)
    # The driver certifies a whole path in one product, which for a lone target saves more than its Python costs.
    if (
        is_plain
        and design.scales.gram.size
        and (n_targets > 1 or len(alphas) == 1)
        and routes.EXACT_ACTIVE_SET not in routes.forced
    ):
        unfinished = _solve_on_gram(scaling, alphas, starts, paths)
    else:
        unfinished = [(target, 0) for target in leaders(scaling)]

    def finish(task: tuple[int, int], token: CancellationToken) -> None:
        target, first = task
        problem = problem_of(design, target, options)
        unit_start = None if starts is None else starts[problem.targets].ravel()
        if first:
            unit_start = scaling.to_unit(paths.coef[target, first - 1], paths.y_scales[target])
        unit_start = None if unit_start is None else problem.within_bounds(unit_start)
        fill_path(paths, problem, alphas, token, first, unit_start)

    if unfinished:
        cost = design.cost * len(unfinished) / (_PATH_COST if len(alphas) == 1 else 1)
        run_cancellably(finish, unfinished, cost, options.n_jobs)
    return paths


def fill_path(
    paths: LassoPaths,
    problem: Problem,
    alphas: Floats,
    token: CancellationToken,
    first: int = 0,
    start: Floats | None = None,
) -> LassoPaths:
    """Writes one problem's solutions from alphas[first] on."""
    own = slice(problem.targets.start, problem.targets.stop)
    for solved in follow_path(problem, alphas[first:], token, start):
        at = slice(first + solved.positions.start, first + solved.positions.stop)
        columns, coefs = problem.by_target(solved.columns, solved.coefs)
        paths.coef[own, at, columns], paths.intercept[own, at] = problem.to_user(own, columns, coefs)
        paths.relative_gaps[own, at], paths.iterations[own, at] = solved.gaps, solved.iterations
    if problem.target == 0:
        paths.route = solved.route
    return paths


def _solve_on_gram(scaling: Scaling, alphas: Floats, starts: Floats | None, paths: LassoPaths) -> list[tuple[int, int]]:
    """Returns each target that float64 could not finish, and the position of the alpha at which it stopped."""
    design, options = scaling.design, scaling.options
    scales, limits = design.scales, (options.tol, options.max_iter, 1 / INVERTIBLE)

    def solve(piece: Piece, token: CancellationToken) -> list[tuple[int, int]]:
        solver = TargetSolver(scales.gram, scales.xy, scales.y_scale, scaling.penalty, design.varies, *limits, token)
        unfinished = solver.solve_targets(alphas, starts, paths.coef, paths.relative_gaps, paths.iterations, *piece)
        own = slice(*piece)
        paths.intercept[own] = scaling.convert(slice(None), paths.coef[own], paths.coef[own], scales.y_mean[own, None])
        return unfinished

    n_targets, p = scales.xy.shape
    if n_targets == 1:
        return solve((0, 1), CancellationToken())
    cost = (3 + len(alphas)) * (500 + p * (20 + p / 8))
    parts = run_cancellably(solve, cut(range(n_targets), cost), n_targets * cost, options.n_jobs)
    return [task for part in parts for task in part]


def run_cancellably(
    work: Callable[[Task, CancellationToken], Result], tasks: Sequence[Task], cost: float, n_jobs: int | None
) -> list[Result]:
    """Runs solves side by side. If one fails or is interrupted, the others stop too."""
    token = CancellationToken()
    try:
        return run_tasks(lambda task: work(task, token), tasks, worthwhile_jobs(cost, n_jobs))
    finally:
        token.cancel()
