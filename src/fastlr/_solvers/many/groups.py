"""One least-squares or ridge fit for each group of rows."""

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Dataset, Indices
from fastlr._core.parallel import LONGEST_TASK, SHORTEST_TASK, cut_by_cost, run_tasks
from fastlr._kernels import Matrix, fit_groups
from fastlr._solvers import plan
from fastlr._solvers.many.batches import batches_of, one_target
from fastlr._solvers.many.fits import Fits, ManyOptions


def solve_groups(data: Dataset, starts: Indices, order: Indices | None, options: ManyOptions) -> Fits:
    """Group g has the rows order[starts[g]:starts[g + 1]], or those positions themselves without an order."""
    fits = Fits(len(starts) - 1, data, options)
    in_lanes = plan.many(fits.n_features) == routes.LANES
    for first, batch in batches_of(data, options.skips_missing):
        if in_lanes and _solve_in_lanes(batch, first, starts, order, fits):
            continue
        fits.refuse_non_finite()
        for target in range(first, first + batch.n_targets):
            for group in np.flatnonzero(fits.pending_for(target)).tolist() if in_lanes else range(len(starts) - 1):
                rows = slice(starts[group], starts[group + 1])
                own = one_target(batch, target - first).take(rows if order is None else order[rows])
                _solve_alone(own, fits.place(group, target), fits)
    return fits


def _solve_in_lanes(data: Dataset, first_target: int, starts: Indices, order: Indices | None, fits: Fits) -> bool:
    """Whether every group got a fit."""
    p, count = fits.n_features, len(starts) - 1
    columns = p + data.n_targets - 1
    row_cost, fit_cost = 8 + columns + columns * columns / 32, 200 + p * p * columns / 8
    # A longer group is worth threads of its own.
    longest = int((LONGEST_TASK / 4 - fit_cost) / row_cost)
    weights = None if data.weights is None else Matrix([data.weights])

    def solve(piece: tuple[int, int]) -> bool:
        return fit_groups(fits.lane_solver(first_target, data), weights, order, starts, longest, *piece)

    if data.X.n_rows * row_cost + count * fit_cost < 2 * SHORTEST_TASK:
        return solve((0, count))
    sizes = np.diff(starts)
    costs = np.where(sizes <= longest, sizes * row_cost, 0.0) + fit_cost
    return all(run_tasks(solve, cut_by_cost(np.append(0, np.cumsum(costs))), fits.n_jobs))


def _solve_alone(data: Dataset, at: tuple[int, ...], fits: Fits) -> None:
    fits.n_obs[at] = data.n_rows if data.weights is None else np.count_nonzero(data.weights)
    if fits.n_obs[at]:
        fits.solve_alone(at, data, fits.alpha)
    else:
        fits.clear(at)
