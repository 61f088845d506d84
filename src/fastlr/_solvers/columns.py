"""Each column's mean and variance, right at any offset and in any units, and scaling by them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.columns import dense_sums, shift_and_divide, sparse_sums
from fastlr._kernels.matrix import Matrix
from fastlr._solvers.dataset import Features, Floats
from fastlr._solvers.threads import run_tasks

_TASK_CELLS = 1 << 17
_FEWEST_TASK_ROWS = 128
# A pass is repeated from the mean if centring afterwards would cancel more of the squares than this.
_MOST_CANCELLATION = 64.0
# At worst: one to find the range, one to find the mean, one to find its last bit, and the final one.
_MOST_PASSES = 5
SAFE_RANGE = (2.0**-300, 2.0**300)


@dataclass(slots=True, eq=False)
class ColumnStatistics:
    """The mean is `mean` + `mean_low`, and the variance is `variance`·`unit`², which float64 may not hold."""

    weight: Floats
    mean: Floats
    mean_low: Floats
    variance: Floats
    unit: Floats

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


def column_statistics(features: Features, weights: NDArray[Any] | None, n_jobs: int | None) -> ColumnStatistics:
    """Ordinary data takes one pass. NaN is left out, and a column with an infinity gets an infinite variance."""
    weights, weight_unit = tame_weights(weights)
    shift, factors = _first_shift(features, weights), np.ones(features.n_columns)
    with np.errstate(all="ignore"):
        for passes in range(1, _MOST_PASSES + 1):
            weight, total, squares, peak = _sums(features, weights, shift, factors, n_jobs)
            offset = total / weight
            variance = np.maximum(squares / weight - offset * offset, 0.0)
            wild = (peak > SAFE_RANGE[1]) | ((peak > 0) & (peak < SAFE_RANGE[0]))
            cancels = offset * offset > _MOST_CANCELLATION * variance
            if passes == _MOST_PASSES or not (wild | cancels).any():
                break
            rescale = np.where(wild & (factors == 1), 1 / power_of_two(peak), 1.0)
            shift = np.where(wild, shift * rescale, shift + np.nan_to_num(offset))
            factors = factors * rescale
        variance[np.isinf(peak)] = np.inf
        mean, mean_low = _two_sum(shift, offset)
        return ColumnStatistics(weight * weight_unit, mean / factors, mean_low / factors, variance, 1 / factors)


def standardised(features: Features, shift: Floats, scale: Floats, dtype: type, n_jobs: int | None) -> NDArray[Any]:
    """(X − shift)/scale for dense X, in X's own memory order. NaN stays, and infinity is refused."""
    matrix = features.matrix()
    first = features.blocks[0]
    by_rows = first.ndim == 2 and abs(first.strides[1]) < abs(first.strides[0])
    out: NDArray[Any] = np.empty((features.n_rows, features.n_columns), dtype, order="C" if by_rows else "F")
    tasks = _row_ranges(features)
    if any(run_tasks(lambda rows: shift_and_divide(matrix, shift, scale, out, *rows), tasks, n_jobs)):
        refuse_infinity(features)
    return out


def refuse_infinity(features: Features) -> None:
    """Raises the error that names the first infinity, whatever NaN comes before it."""
    blocks = [block.copy() for block in features.blocks]
    for values in [blocks[0].data] if features.is_sparse else blocks:
        values[np.isnan(values)] = 0
    Features(blocks, features.n_rows, features.n_columns, features.names, features.is_sparse).refuse_non_finite()


def tame_weights(weights: NDArray[Any] | None) -> tuple[Floats | None, float]:
    """Weights as contiguous float64 of a size that is safe to multiply by, and their unit."""
    if weights is None:
        return None, 1.0
    weights = np.ascontiguousarray(weights, dtype=np.float64)
    largest = weights.max()
    if SAFE_RANGE[0] < largest < SAFE_RANGE[1]:
        return weights, 1.0
    unit = float(power_of_two(largest))
    return weights / unit, unit


def _first_shift(features: Features, weights: Floats | None) -> Floats:
    """The heaviest row: it lies near the mean of most columns, and exactly on that of a constant one."""
    if features.is_sparse:
        return np.zeros(features.n_columns)
    row = 0 if weights is None else int(weights.argmax())
    values = features.matrix().to_array(row, row + 1)[0]
    return np.where(np.isfinite(values), values, 0.0)


def _sums(features: Features, weights: Floats | None, shift: Floats, factors: Floats, n_jobs: int | None) -> Floats:
    if features.is_sparse:
        return _sparse_sums(features, weights, shift, factors)
    matrix = Matrix(features.blocks, factors if (factors != 1).any() else None)
    parts = run_tasks(lambda rows: dense_sums(matrix, weights, shift, *rows), _row_ranges(features), n_jobs)
    sums = parts[0]
    for part in parts[1:]:
        sums[:3] += part[:3]
        np.maximum(sums[3], part[3], out=sums[3])
    return sums


def _sparse_sums(features: Features, weights: Floats | None, shift: Floats, factors: Floats) -> Floats:
    X = features.blocks[0]
    sums = sparse_sums(X.data, X.indices, X.indptr, X.format == "csr", weights, shift, factors)
    count, total = (features.n_rows,) * 2 if weights is None else (np.count_nonzero(weights), weights.sum())
    # Going by the count keeps the rounding of the weights from giving zeros to a column that has none.
    zeros = np.where(sums[4] < count, np.maximum(total - sums[5], 0.0), 0.0)
    deviation = np.where(zeros > 0, -shift, 0.0)
    sums[:3] += [zeros, zeros * deviation, zeros * deviation**2]
    np.maximum(sums[3], np.abs(deviation), out=sums[3])
    return sums[:4]


def _row_ranges(features: Features) -> list[tuple[int, int]]:
    step = max(_FEWEST_TASK_ROWS, _TASK_CELLS // features.n_columns)
    return [(start, min(start + step, features.n_rows)) for start in range(0, features.n_rows, step)]


def _two_sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """a + b, and what its rounding lost."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def power_of_two(size: Floats) -> Floats:
    """A power of two near `size` whose reciprocal is a normal number too."""
    exponent = np.frexp(np.minimum(size, 2.0**1000))[1]
    return np.ldexp(1.0, np.maximum(exponent, -1000))
