"""One least-squares or ridge fit for each rolling window. _kernels/many/runs.pyx has the method."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from math import isqrt

import numpy as np
from numpy.typing import NDArray

from fastlr._core import routes
from fastlr._core.data import Dataset, Floats, Indices
from fastlr._core.moments.reading import accurate_moments
from fastlr._core.moments.table import MomentTable
from fastlr._core.parallel import cut_by_cost, run_pieces, run_tasks
from fastlr._kernels import RUNS_AT_ONCE, Accumulator, Matrix, Middles, Runs, WindowSolver
from fastlr._solvers import plan
from fastlr._solvers.many.batches import batches_of, one_target
from fastlr._solvers.many.fits import Fits, ManyOptions, predict_each_row

_CACHED_SUMS = 6000  # of a run, in each lane
_FORGOTTEN = 1000.0  # halvings after which a weight is beyond float64


@dataclass(frozen=True, slots=True, eq=False)
class Windows:
    """Position i is row order[i], or row i without an order. Group g has the positions bounds[g] to bounds[g + 1].

    The window that ends at position i starts at firsts[i]. Weights halve `rate` times for each tick of the `clock`,
    or without one for each position. A window is fitted if it has `shortest` rows, and `fewest` of positive weight.
    """

    bounds: Indices
    order: Indices | None
    firsts: Indices
    clock: NDArray[np.int64] | None
    rate: float
    shortest: int
    fewest: int

    def rows_at(self, positions: Indices) -> Indices:
        return positions if self.order is None else self.order[positions]

    def by_position(self, values: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return values if self.order is None else values[self.order]


def solve_windows(data: Dataset, windows: Windows, options: ManyOptions) -> tuple[Fits, Floats]:
    """The fits, and each row as predicted by the fit of the row before it in its group."""
    data = data.by_rows() if data.X.is_sparse else data
    fits, is_forecast = Fits(data.n_rows, data, options), True
    forecasts = fits.allocate(fits.intercept.shape)
    for first, batch in batches_of(data, options.skips_missing):
        counts = None
        if batch.weights is not None and not batch.weights.all():
            counts = np.zeros(data.n_rows + 1, np.intp)
            np.cumsum(windows.by_position(batch.weights > 0), out=counts[1:])
        if plan.many(data.n_features) != routes.LANES:
            Runs(windows, counts, data.n_rows).defer_all(fits, first, batch.n_targets)
        elif _solve_in_lanes(batch, first, windows, counts, fits, forecasts):
            continue
        fits.refuse_non_finite()
        for target in range(first, first + batch.n_targets):
            _solve_pending(one_target(batch, target - first), target, windows, fits)
        is_forecast = False
    if not is_forecast:
        forecasts = predict_each_row(data.X, fits.coef, fits.intercept, None, windows.order, fits.n_jobs)
    forecasts[windows.rows_at(windows.bounds[:-1])] = np.nan
    return fits, forecasts


def _solve_in_lanes(
    data: Dataset, first_target: int, windows: Windows, counts: Indices | None, fits: Fits, forecasts: Floats
) -> bool:
    """Whether the data is known to be finite, and every window is done."""
    p, targets = data.n_features, data.n_targets
    runs = Runs(windows, counts, max(32, 2 * p, 2 * _CACHED_SUMS // ((p + 3) * (p + 1 + 2 * targets))))
    decayed = data.weights
    if windows.rate:
        decayed = np.exp2(runs.halvings_in_runs())
        if data.weights is not None:
            with np.errstate(over="ignore", under="ignore"):
                decayed *= data.weights
    weights = None if decayed is None else Matrix([decayed])
    middles = _middles(data, weights, runs, fits.n_jobs) if len(runs.in_middles) else None
    X, count = fits.data.X.matrix(), len(runs.starts) - 1

    def solve(piece: tuple[int, int]) -> bool:
        solver = WindowSolver(fits.lane_solver(first_target, data), weights, runs, middles, X, forecasts)
        return solver.fit_runs(piece[0] * RUNS_AT_ONCE, min(piece[1] * RUNS_AT_ONCE, count))

    if count <= RUNS_AT_ONCE:
        return solve((0, 1))
    # Windows that need double-double cost far more than these do in float64.
    cost = 6 * (60 + p * p + p**3 / 16) * targets
    edges = np.append(runs.starts[:-1:RUNS_AT_ONCE], data.n_rows)
    return all(run_tasks(solve, cut_by_cost(edges * cost), fits.n_jobs))


def _middles(data: Dataset, weights: Matrix | None, runs: Runs, n_jobs: int | None) -> Middles:
    p, matrix = data.n_features, Matrix([*data.X.blocks, None, data.y])
    middles = Middles(runs, p, data.n_targets)
    cost = data.n_rows / (len(runs.starts) - 1) * (p + data.n_targets + 7) ** 2 / 4

    def summarise(first: int, last: int) -> None:
        middles.summarise(Accumulator(matrix, weights, p, True), first, last)

    run_pieces(summarise, len(runs.in_middles), cost, n_jobs)
    middles.add_up()
    return middles


def _solve_pending(data: Dataset, target: int, windows: Windows, fits: Fits) -> None:
    pending = np.flatnonzero(windows.by_position(fits.pending_for(target)))
    if not len(pending):
        return
    runs = Runs(windows, None, isqrt(int((pending + 1 - windows.firsts[pending]).max())))
    for ends in np.split(pending, np.flatnonzero(np.diff(runs.starts.searchsorted(pending, "right"))) + 1):
        _solve_one_by_one(data, target, windows, runs, ends, fits)


def _solve_one_by_one(data: Dataset, target: int, windows: Windows, runs: Runs, ends: Indices, fits: Fits) -> None:
    """By the ordinary solver, for windows that end in one run. Tables read the rows that they all hold once."""
    first = int(ends[0])
    oldest = bisect_left(range(first), -_FORGOTTEN, windows.firsts[first], key=lambda i: runs.halvings(first, i))
    starts = np.maximum(windows.firsts[ends], oldest).tolist()

    def weighted(positions: Indices) -> Dataset:
        part = data.take(windows.rows_at(positions))
        if windows.rate:
            # At most 1, so that no weight overflows.
            decay = np.exp2(runs.halvings_since(int(ends[-1]), positions))
            part.weights = decay if part.weights is None else decay * part.weights
        return part

    shared = None
    for start, end, row in zip(starts, ends.tolist(), windows.rows_at(ends).tolist(), strict=True):
        source: Dataset | MomentTable
        if plan.has_table(replace(data.X, n_rows=end + 1 - start)):
            shared = shared or accurate_moments(weighted(np.arange(starts[-1], first + 1)), fits.n_jobs)
            own = np.append(np.arange(start, starts[-1]), np.arange(first + 1, end + 1))
            source = shared + accurate_moments(weighted(own), fits.n_jobs) if len(own) else shared
            has_weight = source.n_rows > 0
        else:
            source = weighted(np.arange(start, end + 1))
            has_weight = source.weights is None or bool(source.weights.any())
        if has_weight:
            fits.solve_alone(fits.place(row, target), source, fits.alpha * 2.0 ** runs.halvings(int(ends[-1]), end))
        else:  # every weight has decayed to nothing
            fits.clear(fits.place(row, target))
