"""One least-squares or ridge fit for each rolling window. _kernels/rolling.pyx has the method."""

from dataclasses import dataclass, replace
from math import isqrt

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Dataset, Floats, Indices
from fastlr._core.moments.reading import accurate_moments
from fastlr._core.moments.table import MomentTable
from fastlr._core.parallel import run_pieces
from fastlr._kernels import RUNS_AT_ONCE, Accumulator, LaneSolver, Matrix, Windows, sum_middles, summarise_runs
from fastlr._solvers import plan
from fastlr._solvers.many.fits import Fits, ManyOptions

_CACHED_SUMS = 6000  # of a run, in each lane
_MOST_HALVINGS = 8  # within a run
_FORGOTTEN = 1000  # halvings after which a weight is beyond float64


@dataclass(frozen=True, slots=True)
class Window:
    """`size` is at most the number of rows. Weights halve every 1/`rate` rows.

    A window is fitted if it ends at row `first` or later and holds `fewest` rows of positive weight.
    """

    size: int
    rate: float
    first: int
    fewest: int

    def run_length(self, wanted: int) -> int:
        return max(1, int(min(wanted, self.size, _MOST_HALVINGS / self.rate if self.rate else wanted)))


def solve_windows(data: Dataset, window: Window, options: ManyOptions) -> Fits:
    data = data.by_rows()
    n_obs = np.arange(1, data.X.n_rows + 1) if data.weights is None else np.cumsum(data.weights > 0, dtype=np.intp)
    n_obs[window.size :] = window.size if data.weights is None else n_obs[window.size :] - n_obs[: -window.size]
    wanted = n_obs >= window.fewest
    wanted[: window.first] = False
    fits = Fits(data.X, options, n_obs, wanted, with_errors=False)
    if not (plan.many(data.n_features) == routes.LANES and _solve_in_lanes(data, window, fits, options.n_jobs)):
        data.refuse_non_finite()
    pending, length = np.flatnonzero(fits.pending), window.run_length(isqrt(window.size))
    if len(pending):
        for ends in np.split(pending, np.flatnonzero(np.diff(pending // length)) + 1):
            _solve_one_by_one(data, window, ends, fits, options)
    return fits


def _solve_in_lanes(data: Dataset, window: Window, fits: Fits, n_jobs: int | None) -> bool:
    """Whether the data is known to be finite."""
    n, p = data.X.n_rows, data.X.n_columns
    length = window.run_length(max(32, 2 * p, 2 * _CACHED_SUMS // (p + 3) ** 2))
    n_runs = -(-n // length)
    shared = n_runs if window.size == n else window.size // length - 1
    middles, underflowed = _middles(data, window, length, shared, n_jobs) if shared and n_runs > 1 else (None, False)
    matrix, weights = Matrix([*data.X.blocks, data.y, None]), None if data.weights is None else Matrix([data.weights])
    reach = window.size - 1
    front = max(0, reach - shared * length)

    def solve(first: int, last: int) -> bool:
        work = Windows(
            LaneSolver(fits),
            matrix,
            weights,
            middles,
            underflowed,
            length=length,
            reach=reach,
            front=front,
            rate=window.rate,
        )
        return work.fit_runs(first, last)

    # Windows that need double-double cost far more than these do in float64.
    return all(run_pieces(solve, n_runs, 6 * length * (60 + p * p + p**3 / 16), n_jobs, RUNS_AT_ONCE, RUNS_AT_ONCE))


def _middles(data: Dataset, window: Window, length: int, shared: int, n_jobs: int | None) -> tuple[Floats, bool]:
    """For each run, the table of the `shared` runs before it; and whether anything underflowed."""
    n, p, weights = data.X.n_rows, data.X.n_columns, data.weights
    if window.rate:
        decay = np.resize(np.exp2(np.arange(-length, 0) * window.rate), n)
        weights = decay if weights is None else decay * weights
    matrix, weighting = Matrix([*data.X.blocks, None, data.y]), None if weights is None else Matrix([weights])
    tables = np.zeros(((n - 1) // length, 2 * (p + 2) ** 2))

    def summarise(first: int, last: int) -> bool:
        return summarise_runs(Accumulator(matrix, weighting, p, True), tables, length, first, last)

    underflowed = any(run_pieces(summarise, len(tables), length * (p + 8) ** 2 / 4, n_jobs))
    return sum_middles(tables, p, shared, 2.0 ** (-length * window.rate)), underflowed


def _solve_one_by_one(data: Dataset, window: Window, ends: Indices, fits: Fits, options: ManyOptions) -> None:
    """By the ordinary solver, for a few windows close together. Tables read the rows that they all hold once."""
    first, last = int(ends[0]), int(ends[-1])
    size = min(window.size, last - first + 1 + int(_FORGOTTEN / window.rate)) if window.rate else window.size

    def weighted(rows: Indices) -> Dataset:
        part = data.take(rows)
        if window.rate:
            part.weights = np.exp2((rows - first) * window.rate) * (1.0 if part.weights is None else part.weights)
        return part

    shared_start, shared = max(0, last + 1 - size), None
    for end in ends.tolist():
        start, alpha = max(0, end + 1 - size), options.alpha * 2.0 ** ((end - first) * window.rate)
        source: Dataset | MomentTable
        if plan.has_table(replace(data.X, n_rows=end + 1 - start)):
            shared = shared or accurate_moments(weighted(np.arange(shared_start, first + 1)), options.n_jobs)
            own = np.append(np.arange(start, shared_start), np.arange(first + 1, end + 1))
            source = shared + accurate_moments(weighted(own), options.n_jobs) if len(own) else shared
            has_weight = source.n_rows > 0
        else:
            source = weighted(np.arange(start, end + 1))
            has_weight = source.weights is None or bool(source.weights.any())
        if has_weight:
            fits.solve_alone(end, source, alpha, options.n_jobs)
        else:  # every weight has decayed to nothing
            fits.coef[end] = fits.intercept[end] = fits.r2[end] = np.nan
            fits.rank[end] = 0
