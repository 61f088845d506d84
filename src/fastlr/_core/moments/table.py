"""The summary of some rows that every tall solver works from."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core import routes
from fastlr._core.data import EPSILON, Floats, Indices, ldexp
from fastlr._core.moments.units import Units
from fastlr._core.parallel import CELL_COST, interruptible
from fastlr._core.precision import FAR, LARGEST_PENALTY
from fastlr._kernels import (
    add_in_common_units,
    cells_about_origin,
    centred_norms,
    mean_squared_errors,
    mirror_table,
    noise_levels,
    normal_residuals,
    reweight_table,
    scaled_moments,
    with_penalty,
)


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
    """Total weight, means and centred cross-products of [X, Y], in double-double precision. Fixed once it is built.

    Only this class and the kernels know how `cells` is laid out. `rounding` is the relative spacing of each feature's
    values, which decides rank, and `n_rows` counts the rows of positive weight. Data near the ends of float64's
    range is summarised after division by 2**exponents: one for each column, then one for the weights. Parts
    that are said to be stored are in those units, and the others in the user's.
    """

    cells: Floats
    rounding: Floats
    n_rows: int
    exponents: NDArray[np.int64] | None = None
    route: str = routes.TABLE

    @classmethod
    def blank(cls, n_features: int, like: "MomentTable") -> "MomentTable":
        """For other features of the same rows, to be filled in through `exact_parts`."""
        cells = np.zeros((2, n_features + 2, n_features + like.n_targets + 1))
        cells[:, -2:, -1], exponents = like.cells[:, -2:, -1], None
        if like.exponents is not None:
            exponents = np.append(np.zeros(cells.shape[2] - 1, np.int64), like.exponents[-1])
        return cls(cells, np.full(n_features, EPSILON), like.n_rows, exponents)

    @classmethod
    def for_targets(cls, like: "MomentTable", n_targets: int) -> "MomentTable":
        """For other targets of the same rows, to be filled in through `target_parts` and `take_features`."""
        return cls(np.zeros((2, like.n_features + 2, like.n_features + n_targets + 1)), like.rounding, like.n_rows)

    @classmethod
    def of_gram(cls, gram: Floats) -> "MomentTable":
        """With these cross-products, means of zero and one target of zeros."""
        cells = np.zeros((2, len(gram) + 2, len(gram) + 2))
        cells[0, :-2, :-2], cells[0, -1, :-2], cells[0, -2, -1] = gram, gram.diagonal(), 1.0
        return cls(cells, np.full(len(gram), EPSILON), 1)

    @classmethod
    def of_sums(
        cls, products: Floats, y_squares: Floats, sums: Floats, weight: float, log_weight: float, rounding: Floats
    ) -> "MomentTable":
        """From weighted float64 sums over rows whose means are near zero. The caller sets `n_rows`."""
        p, means = len(products), sums / weight
        cells = np.zeros((2, p + 2, len(sums) + 1))
        cells[0, :-2, :-1] = products - np.outer(sums[:p], means)
        squares = np.append(cells[0, :p, :p].diagonal(), y_squares - sums[p:] * means[p:])
        cells[0, -2], cells[0, -1] = np.append(means, weight), np.append(np.maximum(squares, 0), log_weight)
        mirror_table(cells)
        return cls(cells, rounding, 0)

    @classmethod
    def unpacked(
        cls, products: Floats, means: Floats, squares: Floats, rounding: Floats, n_rows: int, exponents: Any
    ) -> "MomentTable":
        table = cls(np.zeros((2, len(rounding) + 2, means.shape[1])), rounding, n_rows, exponents)
        for plane, values in zip(table.cells, products, strict=True):
            plane[:-2, :-1][table._upper()] = values
        table.cells[:, -2], table.cells[:, -1] = means, squares
        table.mirror()
        return table

    def packed(self) -> tuple[Floats, Floats, Floats]:
        """The cross-products on and above the diagonal, the row of means and the row of squares."""
        products = np.array([plane[:-2, :-1][self._upper()] for plane in self.cells])
        return products, self.cells[:, -2].copy(), self.cells[:, -1].copy()

    def _upper(self) -> NDArray[np.bool_]:
        return ~np.tri(self.n_features, sum(self.shape), -1, dtype=bool)

    def copy(self) -> "MomentTable":
        return replace(self, cells=self.cells.copy())

    def exact_parts(self) -> tuple[Floats, Floats, Floats]:
        """Views of the stored cross-products of each feature, of the means and of the sums of squares.

        The last axis runs over the features and then the targets, and the one before over the two parts of a number.
        """
        return self.cells[:, :-2, :-1].swapaxes(0, 1), self.cells[:, -2, :-1], self.cells[:, -1, :-1]

    def target_parts(self) -> tuple[Floats, Floats, Floats]:
        """Views of `cross`, of the two parts of the targets' stored means, and of their `squares`."""
        targets = self.cells[:, :, self.n_features : -1]
        return targets[0, :-2], targets[:, -2], targets[0, -1]

    def take_features(self, other: "MomentTable") -> None:
        """Copies the features' moments and the weight from a table of the same rows, in the same units."""
        p = self.n_features
        self.cells[:, :, :p], self.cells[:, :, -1] = other.cells[:, :, :p], other.cells[:, :, -1]

    def take_targets(self, other: "MomentTable", places: slice | Indices) -> None:
        """The same for its targets, which get these places among ours."""
        self.cells[:, :, self.n_features : -1][:, :, places] = other.cells[:, :, other.n_features : -1]

    def of_targets(self, chosen: slice | Indices) -> "MomentTable":
        """A copy with only these targets."""
        p, targets = self.n_features, self.cells[:, :, self.n_features : -1]
        targets = targets[:, :, chosen] if isinstance(chosen, slice) else targets.take(chosen, axis=2)
        cells = np.empty((2, p + 2, p + targets.shape[2] + 1))
        cells[:, :, :p], cells[:, :, p:-1], cells[:, :, -1] = self.cells[:, :, :p], targets, self.cells[:, :, -1]
        exponents = self.exponents
        if exponents is not None:
            exponents = np.concatenate([exponents[:p], exponents[p:-1][chosen], exponents[-1:]])
        return replace(self, cells=cells, exponents=exponents)

    def mirror(self) -> None:
        """Makes the features' cross-products below the diagonal those above it."""
        mirror_table(self.cells)

    @property
    def exact_weight(self) -> Floats:
        return self.cells[:, -2, -1]

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of features and of targets."""
        _, height, width = self.cells.shape
        return height - 2, width - height + 1

    @property
    def n_features(self) -> int:
        return self.cells.shape[1] - 2

    @property
    def n_targets(self) -> int:
        return self.cells.shape[2] - self.cells.shape[1] + 1

    @property
    def units(self) -> Units:
        powers = self.powers()
        return Units(powers[: self.n_features], powers[self.n_features : -1], int(powers[-1]), self.exponents is None)

    @property
    def stored(self) -> "MomentTable":
        """The table of the data as it was divided."""
        return self if self.exponents is None else replace(self, exponents=None)

    @property
    def gram(self) -> Floats:
        """The features' stored cross-products, in float64."""
        return self.cells[0, :-2, : self.n_features]

    @property
    def cross(self) -> Floats:
        """The same of each feature with each target."""
        return self.cells[0, :-2, self.n_features : -1]

    @property
    def squares(self) -> Floats:
        """The stored sums of squares of the features, then the targets."""
        return self.cells[0, -1, :-1]

    @property
    def weight(self) -> float:
        return float(self._in_user_units(self.cells[0, -2])[-1])

    @property
    def log_weight(self) -> float:
        """The sum of the logarithms of the positive weights, which a likelihood needs."""
        return float(self.cells[0, -1, -1] + self.n_rows * self.powers()[-1] * np.log(2))

    @property
    def mean(self) -> Floats:
        """Of the features, then the targets."""
        return self._in_user_units(self.cells[0, -2])[:-1]

    @property
    def mean_parts(self) -> Floats:
        """`mean`, and in a second row what its rounding left out."""
        return self._in_user_units(self.cells[:, -2])[:, :-1].copy()

    @property
    def std(self) -> Floats:
        """Of the features, then the targets; exactly 0 for a feature that is constant up to rounding."""
        return self._deviations(self.norms())

    def _deviations(self, norms: Floats) -> Floats:
        std = norms / math.sqrt(self.cells[0, -2, -1] or 1.0)
        return std if self.exponents is None else ldexp(std, self.exponents[:-1])

    @property
    def is_far_from_zero(self) -> NDArray[np.bool_]:
        """For each feature, whether it must be centred before it is multiplied."""
        return (np.abs(self.mean) > FAR * self.std)[: self.n_features]

    def centring(self, is_sparse: bool) -> tuple[Floats, Floats]:
        """Two parts of `mean`: one to take from rows before they are multiplied, and one to allow for afterwards.

        The first is zero for the features of sparse rows, where that costs no digits, so that they stay sparse.
        """
        first, later = self.mean_parts
        if is_sparse and not self.is_far_from_zero.any():
            later[: self.n_features], first[: self.n_features] = first[: self.n_features], 0.0
        return first, later

    def products_with(self, columns: Indices) -> Floats:
        """A row for each of these columns, of its stored cross-products with the features."""
        return self.cells[0, :-2][:, columns].T

    def norms(self) -> Floats:
        """The columns' stored centred norms, with 0 for a constant feature."""
        return centred_norms(self.cells)

    def sizes(self) -> Floats:
        """The columns' stored norms about the origin."""
        return np.hypot(self.norms(), self.cells[0, -2, :-1] * math.sqrt(self.cells[0, -2, -1]))

    def noise(self, rounding: Floats | None = None) -> Floats:
        """How much of each feature's stored norm may be this rounding, or that of float64."""
        offsets = self.cells[0, -2, : self.n_features] * math.sqrt(self.cells[0, -2, -1])
        return noise_levels(offsets, np.sqrt(self.squares[: self.n_features]), rounding)

    def targets_divided_by(self, unit: Floats | float) -> "MomentTable":
        """`unit` holds powers of two."""
        exponents = self.powers().copy()
        exponents[self.n_features : -1] -= np.frexp(unit)[1] - 1
        return replace(self, exponents=exponents if exponents.any() else None)

    def stored_penalty(self, penalty: float | Floats, standardize: bool) -> float | Floats:
        """The amounts for `penalised`. `standardize` multiplies each by its feature's variance."""
        if not standardize and self.exponents is None and not isinstance(penalty, np.ndarray):
            return min(float(penalty), LARGEST_PENALTY)
        p, powers, amounts = self.n_features, self.powers(), np.asarray(penalty, dtype=np.float64)
        variance = self.norms()[:p] ** 2 / self.cells[0, -2, -1] if standardize else np.zeros(p)
        with np.errstate(over="ignore"):
            amounts = np.where(variance > 0, amounts * variance, ldexp(amounts, -2 * powers[:p]))
            return np.minimum(ldexp(amounts, -powers[-1]), LARGEST_PENALTY)

    def as_float64(self) -> "MomentTable":
        """The moments of the same values, had they come as float64. Penalised fits take them so."""
        return replace(self, rounding=np.full(self.n_features, EPSILON))

    def penalised(self, amounts: Floats | float) -> "MomentTable":
        """With stored `amounts` added to the features' sums of squares."""
        cells = interruptible(lambda: with_penalty(self.cells, amounts), CELL_COST * self.cells.size)
        return MomentTable(cells, self.rounding, self.n_rows, self.exponents)

    def about_origin(self) -> "MomentTable":
        """The moments as a model without an intercept sees them."""
        cells = interruptible(lambda: cells_about_origin(self.cells), CELL_COST * self.cells.size)
        return MomentTable(cells, self.rounding, self.n_rows, self.exponents)

    def scaled(self, fit_intercept: bool) -> Scaled:
        return interruptible(lambda: self._scaled(fit_intercept), CELL_COST * self.cells.size)

    def _scaled(self, fit_intercept: bool) -> Scaled:
        p, (gram, xy, norms) = self.n_features, scaled_moments(self.cells, fit_intercept)
        spread = self._deviations(norms)
        x_scale = np.where(spread[:p], spread[:p], 1.0)
        if fit_intercept:
            mean, x_std = self.mean, x_scale
        else:
            mean, std = np.zeros(len(norms)), self.std[:p]
            x_std = np.where(std, std, 1.0)
        return Scaled(gram, xy, mean[:p], mean[p:], x_scale, spread[p:], x_std)

    def mean_squared_error(self, coef: Floats, point: Floats, target: int = 0) -> Floats:
        """Of one target over these rows, for each row of `coef`. The fits pass through some table's `mean_parts`."""
        if self.exponents is None:
            return mean_squared_errors(self.cells, np.ascontiguousarray(coef), point, target)
        units = self.units.of_target(target)
        coef, point = np.ascontiguousarray(units.inverse.coef(coef)), ldexp(point, -self.exponents[:-1])
        return units.target(units.target(mean_squared_errors(self.cells, coef, point, target)))

    def squared_residuals(self, coef: Floats) -> Floats:
        """Of each target about the means, for its row of `coef`."""
        point = self.mean_parts
        return self.weight * np.hstack([self.mean_squared_error(row[None], point, k) for k, row in enumerate(coef)])

    def gradients(self, coef: Floats, target: int) -> Floats:
        """Xᵀ(y − X·w) for each row w of stored coefficients, as two planes whose sum has 31 digits."""
        start, result = np.zeros((2, 2, *coef.shape))
        columns = np.full(len(coef), self.n_features + target, np.intp)
        normal_residuals(self.cells, columns, start, coef, result, 0, len(coef))
        return result

    def __add__(self, other: "MomentTable") -> "MomentTable":
        return interruptible(lambda: self._plus(other), CELL_COST * self.cells.size)

    def _plus(self, other: "MomentTable") -> "MomentTable":
        cells, exponents = self.cells.copy(), self.powers().copy()
        added = other.cells if self.exponents is None and other.exponents is None else other.cells.copy()
        add_in_common_units(cells, exponents, self.n_rows, added, other.powers().copy(), other.n_rows)
        rounding, n_rows = np.maximum(self.rounding, other.rounding), self.n_rows + other.n_rows
        return MomentTable(cells, rounding, n_rows, exponents if np.count_nonzero(exponents) else None)

    def reweighted(self, factor: float) -> tuple["MomentTable", float]:
        """With every row's weight times `factor`. Also what the stored weights were multiplied by."""
        cells, exponents = self.cells.copy(), self.powers().copy()
        stored = reweight_table(cells, exponents, self.n_rows, factor)
        if np.frexp(cells[0, -2, -1])[1] + exponents[-1] > 1024 and factor > 1:
            raise ValueError(f"The total weight of these rows, times {factor}, is too large for float64.")
        return MomentTable(cells, self.rounding, self.n_rows, exponents if exponents.any() else None), stored

    def powers(self) -> NDArray[np.int64]:
        """`exponents`, or zeros."""
        return np.zeros(self.cells.shape[2], dtype=np.int64) if self.exponents is None else self.exponents

    def _in_user_units(self, means: Floats) -> Floats:
        return means.copy() if self.exponents is None else ldexp(means, self.exponents)
