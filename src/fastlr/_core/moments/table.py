"""The summary of some rows that every tall solver works from."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import EPSILON, Floats
from fastlr._core.parallel import CELL_FLOPS, interruptible
from fastlr._kernels import cells_about_origin, centred_norms, mean_squared_errors, merge_into, with_penalty


@dataclass(slots=True, eq=False)
class Scaled:
    """Moments in float64 and in units of each column's spread, which is about the origin without an intercept.

    For u = coef·x_scale/y_scale, the mean squared residual is y_scale²·(1 − 2·xy·u + uᵀ·gram·u). A constant
    feature has a zero row in `gram` and a scale of 1; a constant target has a scale of 0. `x_std` is always
    about the mean, as StandardScaler has it, and the means are zero without an intercept.
    """

    gram: Floats
    xy: Floats
    x_mean: Floats
    y_mean: Floats
    x_scale: Floats
    y_scale: Floats
    x_std: Floats


@dataclass(slots=True, weakref_slot=True, eq=False)
class MomentTable:
    """Total weight, means and centred cross-products of [X, Y], in double-double precision. Never modified.

    `cells` is laid out as _kernels/table.pxd says. `rounding` is the relative spacing of each feature's stored
    values, which decides rank, and `n_rows` counts the rows of positive weight. Data near the ends of float64's
    range is summarised after division by 2**exponents: one for each column, then one for the weights.
    """

    cells: Floats
    rounding: Floats
    n_rows: int
    exponents: NDArray[np.int64] | None = None

    @property
    def n_features(self) -> int:
        return self.cells.shape[1] - 2

    @property
    def n_targets(self) -> int:
        return self.cells.shape[2] - self.cells.shape[1] + 1

    @property
    def weight(self) -> float:
        return float(np.ldexp(self.cells[0, -2, -1], self.powers()[-1]))

    @property
    def log_weight(self) -> float:
        """The sum of the logarithms of the positive weights, which a likelihood needs."""
        return float(self.cells[0, -1, -1] + self.n_rows * self.powers()[-1] * np.log(2))

    @property
    def mean(self) -> Floats:
        """Of the features, then the targets."""
        return np.ldexp(self.cells[0, -2, :-1], self.powers()[:-1])

    @property
    def mean_parts(self) -> Floats:
        """`mean`, and in a second row what its rounding left out."""
        return np.ldexp(self.cells[:, -2, :-1], self.powers()[:-1])

    @property
    def std(self) -> Floats:
        """Of the features, then the targets; exactly 0 for a feature that is constant up to rounding."""
        return np.ldexp(self.norms() / np.sqrt(self.cells[0, -2, -1] or 1.0), self.powers()[:-1])

    @property
    def is_far_from_zero(self) -> NDArray[np.bool_]:
        """For each feature, whether it must be centred before it is multiplied."""
        return (np.abs(self.mean) > 100 * self.std)[: self.n_features]

    @property
    def has_small_offsets(self) -> bool:
        """Whether rows may be multiplied first and centred afterwards, which keeps sparse ones sparse."""
        return not self.is_far_from_zero.any()

    def powers(self) -> NDArray[np.int64]:
        return np.zeros(self.cells.shape[2], dtype=np.int64) if self.exponents is None else self.exponents

    def norms(self) -> Floats:
        """The columns' centred norms in the units of `cells`, with 0 for a constant feature."""
        return centred_norms(self.cells)

    def as_float64(self) -> "MomentTable":
        """The moments of the same values, had they come as float64. Penalised fits take them so."""
        return replace(self, rounding=np.full(self.n_features, EPSILON))

    def penalised(self, amounts: Floats | float) -> "MomentTable":
        """With `amounts`, in the units of `cells`, added to the features' sums of squares."""
        cells = interruptible(lambda: with_penalty(self.cells, amounts), CELL_FLOPS * self.cells.size)
        return MomentTable(cells, self.rounding, self.n_rows, self.exponents)

    def about_origin(self) -> "MomentTable":
        """The moments as a model without an intercept sees them."""
        cells = interruptible(lambda: cells_about_origin(self.cells), CELL_FLOPS * self.cells.size)
        return MomentTable(cells, self.rounding, self.n_rows, self.exponents)

    def scaled(self, fit_intercept: bool) -> Scaled:
        return interruptible(lambda: self._scaled(fit_intercept), CELL_FLOPS * self.cells.size)

    def _scaled(self, fit_intercept: bool) -> Scaled:
        p = self.n_features
        source = self if fit_intercept else self.about_origin()
        norms, mean, spread = source.norms(), source.mean, source.std
        inverse = np.divide(1.0, norms, out=np.zeros_like(norms), where=norms > 0)
        gram = np.multiply.outer(inverse[:p], inverse[:p])
        gram *= source.cells[0, :p, :p]
        np.fill_diagonal(gram, norms[:p] > 0)
        xy = np.ascontiguousarray(source.cells[0, :p, p:-1].T) * inverse[:p] * inverse[p:, None]
        std = spread if fit_intercept else self.std
        x_scale, x_std = (np.where(values[:p] > 0, values[:p], 1.0) for values in (spread, std))
        return Scaled(gram, xy, mean[:p], mean[p:], x_scale, spread[p:], x_std)

    def mean_squared_error(self, coef: Floats, point: Floats, target: int = 0) -> Floats:
        """Of one target over these rows, for each row of `coef`. The fits pass through some table's `mean_parts`."""
        p, powers = self.n_features, self.powers()
        power = powers[p + target]
        if self.exponents is not None:
            coef, point = np.ldexp(coef, powers[:p] - power), np.ldexp(point, -powers[:-1])
        errors = mean_squared_errors(self.cells, np.ascontiguousarray(coef), point, target)
        with np.errstate(over="ignore"):
            return np.ldexp(errors, 2 * power)

    def r2(self, coef: Floats, fit_intercept: bool) -> float:
        """Of the first target, for a fit that passes through the means, or else through the origin."""
        p, powers = self.n_features, self.powers()
        stored = replace(self, exponents=None)
        error = stored.mean_squared_error(
            np.ldexp(coef, powers[:p] - powers[p])[None], stored.mean_parts * fit_intercept
        )
        return float(1 - error[0] / stored.std[p] ** 2 if stored.std[p] else error[0] == 0)

    def __add__(self, other: "MomentTable") -> "MomentTable":
        return interruptible(lambda: self._plus(other), CELL_FLOPS * self.cells.size)

    def _plus(self, other: "MomentTable") -> "MomentTable":
        exponents = None
        if self.exponents is None and other.exponents is None:
            cells, added = self.cells.copy(), other.cells
        else:
            exponents = np.maximum(self._magnitudes(), other._magnitudes())
            exponents[exponents == _ABSENT] = 0
            cells, added = self._cells_in(exponents), other._cells_in(exponents)
        merge_into(cells, added)
        return MomentTable(cells, np.maximum(self.rounding, other.rounding), self.n_rows + other.n_rows, exponents)

    def _magnitudes(self) -> NDArray[np.int64]:
        """The binary exponent of a typical value of each column, and of the weight."""
        sizes = np.abs(self.cells[0, -2])
        sizes[:-1] += np.sqrt(self.cells[0, -1, :-1] / (sizes[-1] or 1.0))
        return np.where((sizes > 0) & (sizes[-1] > 0), np.frexp(sizes)[1] + self.powers(), _ABSENT)

    def _cells_in(self, exponents: NDArray[np.int64]) -> Floats:
        change = self.powers() - exponents
        powers = np.zeros(self.cells.shape[1:], dtype=np.int64)
        powers[:-2] = change[: self.n_features, None] + change + change[-1]
        powers[-2] = change
        powers[-1, :-1] = 2 * change[:-1] + change[-1]
        cells = np.ldexp(self.cells, powers)
        cells[0, -1, -1] += self.n_rows * change[-1] * np.log(2)
        return cells


_ABSENT = -(1 << 20)
