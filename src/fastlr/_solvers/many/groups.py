"""One least-squares or ridge fit for each group of rows."""

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Dataset
from fastlr._core.grouping import Grouping
from fastlr._core.parallel import LONGEST_TASK, SHORTEST_TASK, cut_by_cost, run_tasks
from fastlr._kernels import Matrix, SweptSums, fit_groups
from fastlr._solvers import plan
from fastlr._solvers.many.batches import batches_of, one_target
from fastlr._solvers.many.fits import Fits, ManyOptions

_LONGEST_SUM = 1 << 16  # rows that float64 adds up one by one


def solve_groups(data: Dataset, grouping: Grouping, options: ManyOptions) -> Fits:
    count = len(grouping.labels)
    fits = Fits(count, data, options)
    in_lanes = plan.many(fits.n_features) == routes.LANES
    for first, batch in batches_of(data, options.skips_missing):
        if in_lanes and _solve_in_lanes(batch, first, grouping, fits):
            continue
        fits.refuse_non_finite()
        for target in range(first, first + batch.n_targets):
            for group in np.flatnonzero(fits.pending_for(target)).tolist() if in_lanes else range(count):
                own = one_target(batch, target - first).take(grouping.rows_of(group))
                _solve_alone(own, fits.place(group, target), fits)
    return fits


def _solve_in_lanes(data: Dataset, first_target: int, grouping: Grouping, fits: Fits) -> bool:
    """Whether every group got a fit."""
    n_rows, p, count = data.X.n_rows, fits.n_features, len(grouping.labels)
    columns = p + data.n_targets - 1
    row_cost, fit_cost = 8 + columns + columns * columns / 32, 200 + p * p * columns / 8
    # A longer group is worth threads of its own.
    longest = int((LONGEST_TASK / 4 - fit_cost) / row_cost)
    weights, swept = None if data.weights is None else Matrix([data.weights]), None
    if grouping.codes is not None and plan.sweeps_groups(data, count):
        swept = _sweep(data, weights, grouping, fits.n_jobs)
    order = None if swept else grouping.order

    def solve(piece: tuple[int, int]) -> bool:
        return fit_groups(fits.lane_solver(first_target, data), weights, grouping, order, swept, longest, *piece)

    if n_rows * row_cost + count * fit_cost < 2 * SHORTEST_TASK:
        return solve((0, count))
    # Even after a sweep, a group that needs double-double is read again.
    sizes = np.diff(grouping.starts)
    costs = np.where(sizes <= longest, sizes * row_cost, 0.0) + fit_cost
    return all(run_tasks(solve, cut_by_cost(np.append(0, np.cumsum(costs))), fits.n_jobs))


def _sweep(data: Dataset, weights: Matrix | None, grouping: Grouping, n_jobs: int | None) -> SweptSums:
    """Each piece needs sums for all groups, so there are few."""
    n, count = data.n_rows, data.n_rows // _LONGEST_SUM + 2
    swept = SweptSums(Matrix([*data.X.blocks, data.y, None]), weights, grouping, count)
    run_tasks(lambda piece: swept.sweep(piece, n * piece // count, n * (piece + 1) // count), range(count), n_jobs)
    return swept


def _solve_alone(data: Dataset, at: tuple[int, ...], fits: Fits) -> None:
    fits.n_obs[at] = data.n_rows if data.weights is None else np.count_nonzero(data.weights)
    if fits.n_obs[at]:
        fits.solve_alone(at, data, fits.alpha)
    else:
        fits.clear(at)
