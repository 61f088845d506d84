"""Each column's mean and variance, right at any offset and in any units, and scaling by them."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.compressed import cut_lines
from fastlr._core.data import Features, Floats, ldexp
from fastlr._core.parallel import CELL_COST, Piece, interruptible, run_pieces, run_tasks
from fastlr._kernels import Matrix, centre_column_sums, dense_sums, shift_and_divide, sparse_sums

_READ_COST = 1.2  # of a cell
_FEWEST_ROWS = 256
_FEWEST_COLUMNS = 512
# At worst: one to find the range, one to find the mean, one to find its last bit, and the final one.
_MOST_PASSES = 5


@dataclass(slots=True, eq=False)
class ColumnStatistics:
    """The mean is `mean` + `mean_low`, and the variance is `variance`·`unit`², which float64 may not hold.

    `peak` bounds a row's distance from the mean, times the root of its weight over the largest weight.
    """

    weight: Floats
    mean: Floats
    mean_low: Floats
    variance: Floats
    unit: Floats
    peak: Floats | None = None

    @property
    def deviation(self) -> Floats:
        return np.sqrt(self.variance) * self.unit

    def __add__(self, other: "ColumnStatistics") -> "ColumnStatistics":
        """The statistics of both sets of rows. Where one has no weight, its NaN has no effect."""
        weight = self.weight + other.weight
        with np.errstate(all="ignore"):
            own, share = self.weight / weight, other.weight / weight
            step = (other.mean - self.mean) + (other.mean_low - self.mean_low)
            mean, mean_low = _two_sum(self.mean, self.mean_low + share * step)
            parts = np.array([self.deviation, other.deviation, np.abs(step)])
            unit = power_of_two(parts.max(axis=0))
            variance = (np.array([own, share, own * share]) * (parts / unit) ** 2).sum(axis=0)
        merged = np.array([weight, mean, mean_low, variance, unit])
        for alone, absent in ((self, other), (other, self)):
            fields = [alone.weight, alone.mean, alone.mean_low, alone.variance, alone.unit]
            merged = np.where(absent.weight > 0, merged, fields)
        return ColumnStatistics(*merged)


def column_statistics(
    features: Features, weights: NDArray[Any] | None, n_jobs: int | None, *, skips_nan: bool = False
) -> ColumnStatistics:
    """Ordinary data takes one pass. A column with an infinity, or a NaN that is not skipped, has no finite variance."""
    heaviest = 0 if weights is None else int(weights.argmax())
    # Dividing by a power of two keeps whole weights' sums exact.
    top = 1.0 if weights is None else float(weights[heaviest])
    weight_unit = 1.0 if weights is None else float(power_of_two(top))
    if features.is_sparse:
        shift = np.zeros(features.n_columns)
        scaled = None if weights is None else np.divide(weights, weight_unit, dtype=np.float64)
        add_up = partial(_sparse_sums, features.blocks[0], scaled, skips_nan, n_jobs)
    else:
        # The heaviest row lies near the mean of most columns, and exactly on that of a constant one.
        shift = features.matrix().to_array(heaviest, heaviest + 1)[0]
        shift[~np.isfinite(shift)] = 0.0
        weighting = None if weights is None else Matrix([weights], np.array([1 / weight_unit]))
        add_up = partial(_dense_sums, features, weighting, skips_nan, n_jobs)
    factors, fields = np.ones(features.n_columns), np.empty((6, features.n_columns))
    for _ in range(_MOST_PASSES):
        if centre_column_sums(add_up(shift, factors), shift, factors, fields):
            break
    if weights is not None:
        with np.errstate(over="ignore"):
            fields[0] *= weight_unit
            fields[5] *= np.sqrt(weight_unit / (top or 1.0))
    return ColumnStatistics(*fields)


def standardised(features: Features, shift: Floats, scale: Floats, dtype: type, n_jobs: int | None) -> NDArray[Any]:
    """(X − shift)/scale for dense X, in X's own memory order. NaN stays, and infinity is refused."""
    matrix = features.matrix()
    out: NDArray[Any] = np.empty(
        (features.n_rows, features.n_columns), dtype, order="C" if features.is_row_major else "F"
    )
    scale_rows = partial(shift_and_divide, matrix, shift, scale, out)
    if any(run_pieces(scale_rows, features.n_rows, _READ_COST * features.n_columns, n_jobs, _FEWEST_ROWS)):
        refuse_infinity(features)
    return out


def refuse_infinity(features: Features) -> None:
    """Raises the error that names the first infinity, whatever NaN comes before it."""
    blocks = [block.copy() for block in features.blocks]
    for values in [blocks[0].data] if features.is_sparse else blocks:
        values[np.isnan(values)] = 0
    Features(blocks, features.n_rows, features.n_columns, features.names, features.is_sparse).refuse_non_finite()


def _dense_sums(
    features: Features, weights: Matrix | None, skips_nan: bool, n_jobs: int | None, shift: Floats, factors: Floats
) -> Floats:
    matrix = Matrix(features.blocks, factors if (factors != 1).any() else None)
    add_up = partial(dense_sums, matrix, weights, shift, skips_nan)
    n, p = features.n_rows, features.n_columns
    if p > n:
        return np.hstack(run_pieces(partial(add_up, 0, n), p, _READ_COST * n, n_jobs, _FEWEST_COLUMNS))
    return _total(run_pieces(lambda start, stop: add_up(start, stop, 0, p), n, _READ_COST * p, n_jobs, _FEWEST_ROWS))


def _total(parts: list[Floats]) -> Floats:
    sums, *others = parts
    for part in others:
        with np.errstate(all="ignore"):
            sums[:3] += part[:3]
        np.maximum(sums[3], part[3], out=sums[3])
    return sums


def _sparse_sums(
    X: Any, weights: Floats | None, skips_nan: bool, n_jobs: int | None, shift: Floats, factors: Floats
) -> Floats:
    by_rows = X.format == "csr"

    def add_up(rows: Piece) -> Floats:
        start, stop = rows
        starts = X.indptr[start : stop + 1] if by_rows else X.indptr
        own = None if weights is None else weights[start:stop]
        count, total = (stop - start,) * 2 if own is None else (int(np.count_nonzero(own)), own.sum())
        return sparse_sums(X.data, X.indices, starts, by_rows, own, shift, factors, skips_nan, count, total)

    if by_rows:
        return _total(run_tasks(add_up, cut_lines(X, CELL_COST / 2, 2 * X.shape[1]), n_jobs))
    return interruptible(lambda: add_up((0, X.shape[0])), CELL_COST * X.nnz)


def _two_sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """a + b, and what its rounding lost."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def power_of_two(size: Floats | float) -> Floats:
    """A power of two near `size` whose reciprocal is a normal number too."""
    exponent = np.frexp(np.minimum(size, 2.0**1000))[1]
    return ldexp(1.0, np.maximum(exponent, -1000))
