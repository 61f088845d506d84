"""A dataset as a centred, weighted least-squares problem whose penalty is a plain sum of squares."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastlr._core.centred import CentredMatrix, scale_columns
from fastlr._core.columns import column_statistics, power_of_two
from fastlr._core.data import Dataset, Features, Floats, shift_columns
from fastlr._core.precision import is_constant, predict_rounding
from fastlr._kernels import noise_levels
from fastlr._solvers.solution import Solution

# Columns whose mean is more than this many standard deviations are shifted before anything multiplies them.
_LARGE_OFFSET = 4.0
# Sizes between this and its reciprocal leave room for products of two columns.
_SAFE_SIZE = 1e60


@dataclass(slots=True, eq=False)
class Design:
    """Minimise ‖targets − matrix·u‖² + α/weight_unit·‖u/gain‖², over the rows of positive weight.

    The matrix holds (X − shift)·factor. Its columns have lengths `norm`, of which `noise` may be rounding: that of
    float64, or for least squares that of the input's dtype. `predict` rounds a column's term by `spacing` times its u.
    Columns that are constant up to their noise have a gain of zero.
    """

    matrix: CentredMatrix
    shift: Floats
    factor: Floats
    gain: Floats
    norm: Floats
    float64_noise: Floats
    input_noise: Floats
    spacing: Floats
    targets: Floats
    target_mean: Floats
    target_unit: Floats
    weight_unit: float
    fit_intercept: bool
    is_coarse: bool = False

    @property
    def noise(self) -> Floats:
        return self.input_noise if self.is_coarse else self.float64_noise

    @property
    def n_rows(self) -> int:
        return len(self.targets)

    @property
    def size(self) -> Floats:
        """The columns' lengths in the units that the penalty sees."""
        return self.norm * self.gain

    @property
    def inverse_gain(self) -> Floats:
        return np.divide(1.0, self.gain, out=np.zeros_like(self.gain), where=self.gain > 0)

    def at_input_precision(self) -> "Design":
        return replace(self, is_coarse=True, gain=np.where(self.norm > self.input_noise, self.gain, 0.0))

    @property
    def scale(self) -> Floats:
        """What the penalty divides the columns of X by."""
        return 1 / np.where(self.gain > 0, self.gain * self.factor, 1.0)

    def damping(self, alpha: float) -> float:
        """The square root of the penalty, which is comparable with `size`."""
        return float(np.sqrt(alpha) / np.sqrt(self.weight_unit))

    def solution(self, u: Floats, target: int | slice = slice(None)) -> Solution:
        """The fit in the user's units, for u with a column for each target, or with many columns for one."""
        unit = self.target_unit[target]
        coef = np.multiply(u.T, self.factor, order="C")
        coef *= np.reshape(unit, (-1, 1))
        return Solution(coef, (self.target_mean[target] - coef @ self.shift) - self.matrix.offset @ u * unit)

    def rows_like_matrix(self, values: Any) -> CentredMatrix:
        """Other rows of X, shifted and scaled as the matrix is, and unweighted."""
        if (self.factor != 1).any():
            values = scale_columns(values, self.factor)
        shifted = shift_columns(values, self.shift * self.factor)
        return CentredMatrix(shifted, self.matrix.offset, np.ones(values.shape[0]))


def float_values(X: Features) -> Any:
    """X as one sparse matrix or one float64 array that BLAS can read, without a copy if it is that already."""
    first = X.blocks[0]
    if X.is_sparse:
        return first
    if len(X.blocks) == 1 and first.ndim == 2:
        return first if first.dtype == np.float64 and first.flags.forc else first.astype(np.float64)
    return np.concatenate([block.reshape(X.n_rows, -1).T for block in X.blocks], dtype=np.float64).T


def make_design(data: Dataset, *, standardize: bool, fit_intercept: bool, n_jobs: int | None) -> Design:
    values, y, weights, weight_unit = _weighty_rows(data)
    columns = Features([values], len(y), data.X.n_columns, is_sparse=data.X.is_sparse)
    found = column_statistics(columns, None if data.weights is None else weights, n_jobs)
    if not (np.isfinite(found.variance).all() and np.isfinite(y).all()):
        data.refuse_non_finite()
        raise ValueError("X has values too far apart for float64 to subtract. Rescale them first.")
    size = np.hypot(found.mean, found.deviation)
    is_extreme = (size > _SAFE_SIZE) | ((size > 0) & (size < 1 / _SAFE_SIZE))
    factor = np.ones(len(size))
    if is_extreme.any():
        factor[is_extreme] = 1 / power_of_two(size[is_extreme])
        values = scale_columns(values, factor)
    mean, std, size = found.mean * factor, found.deviation * factor, size * factor

    varies = ~is_constant(mean, std)
    gain = 1 / factor
    if standardize:
        gain[varies] = 1 / std[varies]
    shift = offset = np.zeros_like(mean)
    if fit_intercept:
        gain[~varies] = 0.0
        is_far = np.abs(mean) > _LARGE_OFFSET * std
        shift, offset = np.where(is_far, mean, 0.0), np.where(is_far, found.mean_low * factor, mean)
    else:
        gain[size == 0] = 0.0

    root_weight, row_scale = np.sqrt(weights.sum()), np.sqrt(weights)
    norm, offsets = (std if fit_intercept else size) * root_weight, mean * root_weight * fit_intercept
    targets, target_mean, target_unit = _centred_targets(y, weights, fit_intercept)
    return Design(
        matrix=CentredMatrix(shift_columns(values, shift), offset, row_scale),
        shift=shift / factor,
        factor=factor,
        gain=gain,
        norm=norm,
        float64_noise=noise_levels(offsets, norm),
        input_noise=noise_levels(offsets, norm, data.X.column_rounding()),
        spacing=predict_rounding(size * root_weight),
        targets=targets * row_scale[:, None],
        target_mean=target_mean,
        target_unit=target_unit,
        weight_unit=weight_unit,
        fit_intercept=fit_intercept,
    )


def _weighty_rows(data: Dataset) -> tuple[Any, Floats, Floats, float]:
    """X, y and weights of at most 1 for the rows of positive weight, and what the weights were divided by."""
    values, y = float_values(data.X), data.targets()
    if data.weights is None:
        return values, y, np.ones(len(y)), 1.0
    unit = float(data.weights.max())
    weights = data.weights.astype(np.float64) / unit
    if weights.all():
        return values, y, weights, unit
    data.refuse_non_finite()
    kept = np.flatnonzero(weights)
    return values[kept], y[kept], weights[kept], unit


def _centred_targets(y: Floats, weights: Floats, fit_intercept: bool) -> tuple[Floats, Floats, Floats]:
    """(y − mean)/unit, the mean, and the unit, a power of two."""
    unit = np.ldexp(0.5, np.frexp(np.abs(y).max(axis=0))[1])
    centred, mean = y / unit, np.zeros(y.shape[1])
    # The second round removes what the rounding of the first left.
    for _ in range(2 if fit_intercept else 0):
        step = np.einsum("i,ij->j", weights, centred) / weights.sum()
        centred -= step
        mean += step
    return centred, mean * unit, unit
