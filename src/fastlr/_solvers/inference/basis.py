"""Coordinates in which the columns of a fit, the intercept included, are orthonormal.

In them the hat matrix is U·Uᵀ and the classical covariance is σ²·I, so inference needs no further inverse and
loses only as many digits as X's condition, not its square. All values are in the table's stored units, which
differ from the user's by powers of two and keep squares within float64's range.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastlr._core.data import EPSILON, Features, Floats, Indices, shift_columns
from fastlr._core.levels.rows import Codes
from fastlr._core.moments.table import MomentTable
from fastlr._core.parallel import FLOP_COST, run_pieces
from fastlr._kernels import Matrix, Projection
from fastlr._solvers.least_squares.elimination import invert
from fastlr._solvers.least_squares.normal_equations import NormalFit, solve_normal_equations

_BLOCK_CELLS = 1 << 18
_FEWEST_BLOCK_ROWS = 256
_LEVERAGE_ROUNDING = 1e-9
HIGH_LEVERAGE = 0.999


class Basis:
    """A row x has the coordinates [x − mean, 1]·axes. The mean is zero if there is no intercept."""

    def __init__(self, table: MomentTable, fit_intercept: bool, n_jobs: int | None) -> None:
        # A copy, since reports keep a basis for as long as its table lives.
        self.table, self.units = replace(table, exponents=None), table.units
        self.fit_intercept, self.n_jobs = fit_intercept, n_jobs
        self.inverse = invert(self.table, fit_intercept, n_jobs)
        self.system = self.table if fit_intercept else self.table.about_origin()
        # A timestamp's mean needs both its float64 parts to centre the column to its own precision.
        self.mean, self.mean_rest = self.system.mean_parts
        self.axes = self.centred(self.inverse.root.T)
        if fit_intercept:
            constant = np.append(np.zeros(table.n_features), self.table.weight**-0.5)
            self.axes = np.column_stack([constant, self.axes])

    @property
    def size(self) -> int:
        """The number of independent parameters."""
        return self.axes.shape[1]

    @cached_property
    def total_weight(self) -> float:
        """In the user's units."""
        return float(self.units.weight(np.asarray(self.table.weight)))

    @cached_property
    def is_weighted(self) -> bool:
        """Only weights that are all 1 have both an arithmetic and a geometric mean of 1."""
        log_mean = self.table.log_weight / self.table.n_rows + self.units.weights * np.log(2)
        return self.total_weight != self.table.n_rows or bool(abs(log_mean) > 1e-12)

    @cached_property
    def best_fit(self) -> NormalFit:
        return solve_normal_equations(self.table, self.fit_intercept, n_jobs=self.n_jobs)

    @cached_property
    def has_constant(self) -> bool:
        """Whether there is an intercept, or the columns hold one of their own, such as a full set of dummies."""
        return self.fit_intercept or solve_normal_equations(self.table, True, n_jobs=self.n_jobs).rank < self.size

    @cached_property
    def full_leverage(self) -> float:
        """Above this, a leverage cannot be told from 1. Its rounding grows with the condition of X."""
        condition = np.abs(self.inverse.root * self.system.norms()[: self.table.n_features]).max(initial=0)
        return max(1 - max(16 * EPSILON * float(condition), _LEVERAGE_ROUNDING), HIGH_LEVERAGE)

    def centred(self, directions: Floats) -> Floats:
        """Columns over the features, with the row added that takes out the rest of the mean."""
        return np.concatenate([directions, -self.mean_rest[None, : len(directions)] @ directions])

    def to_parameters(self) -> Floats:
        """The matrix that takes coordinates to the intercept and the coefficients."""
        slopes = self.axes[:-1]
        return np.vstack([self.axes[-1] - self.mean[: len(slopes)] @ slopes, slopes])

    def null_vectors(self) -> Floats:
        """Rows that can be added to the intercept and the coefficients without changing the fit."""
        slopes = self.inverse.null_vectors
        intercepts = np.zeros(len(slopes))
        if not self.inverse.intercept_identified:
            # As in `invert`, a constant column leaves the intercept what it would be without it.
            intercepts = -slopes @ (self.mean * (self.system.norms() > 0))[: self.table.n_features]
        return np.column_stack([intercepts, slopes])

    def stored_weights(self, weights: Floats | float) -> Floats:
        return self.units.inverse.weight(np.asarray(weights, dtype=np.float64))


def sparse_rows(basis: Basis, X: Features, directions: Floats) -> tuple[Any, Floats]:
    """X with only the columns far from zero centred, and the offset that stands for the others' means and the 1."""
    mean, is_far = basis.mean[: X.n_columns], basis.system.is_far_from_zero
    rows = shift_columns(X.row_blocks()[0], basis.units.feature(mean * is_far))
    return rows, directions[-1] - (mean * ~is_far) @ directions[:-1]


class Projector:
    """Multiplies rows [x − mean, 1] by a matrix.

    `levels` holds factors' codes, each with its levels' stored effects on x, which are then taken from the rows.
    """

    def __init__(
        self, basis: Basis, X: Features, directions: Floats, levels: Sequence[tuple[Codes, Floats]] = ()
    ) -> None:
        p, self.n_jobs = X.n_columns, basis.n_jobs
        self.n_rows, self.rank = X.n_rows, directions.shape[1]
        self.step = max(_FEWEST_BLOCK_ROWS, _BLOCK_CELLS // max(directions.shape))
        self.row_cost = FLOP_COST / 2 * (p + 16) * (self.rank + 16)
        self.levels = [(codes, effects @ directions[:p]) for codes, effects in levels]
        slopes = basis.units.per_feature(directions[:p].T).T
        if X.is_sparse:
            rows, offset = sparse_rows(basis, X, directions)
            self.projection = Projection(Matrix([rows]), np.zeros(p), offset, slopes)
        else:
            self.projection = Projection(X.matrix(), basis.units.feature(basis.mean[:p]), directions[p], slopes)

    def blocks(self, count: int | None = None) -> Iterator[slice]:
        count = self.n_rows if count is None else count
        return (slice(start, min(start + self.step, count)) for start in range(0, count, self.step))

    def __call__(self, block: slice, index: Indices | None = None, summed: int = 0) -> Floats:
        """The products for the rows `block`, or `index[block]`, with one column for each row.

        Ahead of them comes the sum of the squares of the first `summed`, which are then left out.
        """
        in_kernel = 0 if self.levels else summed
        out = np.empty((1 + self.rank - in_kernel, block.stop - block.start))

        def fill(first: int, last: int) -> None:
            self.projection.fill(out, first, last, in_kernel, block.start + first, index)

        run_pieces(fill, out.shape[1], self.row_cost, self.n_jobs, multiple=48)
        if not self.levels:
            return out
        rows = block if index is None else index[block]
        out[1:] -= np.transpose(sum(effects.take(codes[rows], axis=0) for codes, effects in self.levels))
        out[summed] = np.square(out[1 : 1 + summed]).sum(axis=0)
        return out[summed:]
