"""Coordinates in which the columns of a fit, the intercept included, are orthonormal.

In them the hat matrix is U·Uᵀ and the classical covariance is σ²·I, so inference needs no further inverse and
loses only as many digits as X's condition, not its square. All values are in the table's stored units, which
differ from the user's by powers of two and keep squares within float64's range.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastlr._kernels.matrix import Matrix
from fastlr._solvers.dataset import Features, Floats, Indices
from fastlr._solvers.moments.normal_equations import invert
from fastlr._solvers.moments.table import MomentTable

_BLOCK_CELLS = 1 << 16
_FEWEST_BLOCK_ROWS = 256


class Basis:
    """A row x has the coordinates [x − mean, 1]·axes. The mean is zero if there is no intercept."""

    def __init__(self, table: MomentTable, fit_intercept: bool, n_jobs: int | None) -> None:
        self.powers = table.powers()
        self.table = replace(table, exponents=None)
        self.fit_intercept = fit_intercept
        self.inverse = invert(self.table, fit_intercept, n_jobs)
        self.system = self.table if fit_intercept else self.table.about_origin()
        # A timestamp's mean needs both its float64 parts to centre the column to its own precision.
        self.mean, self.mean_rest = self.system.cells[:, -2, :-1]
        self.axes = self.centred(self.inverse.root.T)
        if fit_intercept:
            constant = np.append(np.zeros(table.n_features), self.table.weight**-0.5)
            self.axes = np.column_stack([constant, self.axes])

    @property
    def size(self) -> int:
        """The number of independent parameters."""
        return self.axes.shape[1]

    def centred(self, directions: Floats) -> Floats:
        """Columns over the features, with the row added that takes out the rest of the mean."""
        return np.vstack([directions, -self.mean_rest[: len(directions)] @ directions])

    def to_parameters(self) -> Floats:
        """The matrix that takes coordinates to the intercept and the coefficients."""
        slopes = self.axes[:-1]
        return np.vstack([self.axes[-1] - self.mean[: len(slopes)] @ slopes, slopes])

    def stored_weights(self, weights: Floats | float) -> Floats:
        return np.ldexp(np.asarray(weights, dtype=np.float64), -self.powers[-1])


class Projector:
    """Multiplies rows [x − mean, 1] by a matrix, one block of rows at a time."""

    def __init__(self, basis: Basis, X: Features, directions: Floats) -> None:
        p = X.n_columns
        self.n_rows = X.n_rows
        self.step = max(_FEWEST_BLOCK_ROWS, _BLOCK_CELLS // max(directions.shape))
        factors, shift, blocks = np.ldexp(1.0, -basis.powers[:p]), basis.mean[:p], X.row_blocks()
        self.sparse = None
        if X.is_sparse:
            # Only a column that is mostly filled can be far enough from zero to need centring first.
            is_far = np.abs(shift) > basis.system.std[:p]
            near = np.where(is_far[:, None], 0.0, directions[:p])
            self.sparse = blocks[0], near * factors[:, None]
            directions = np.vstack([directions[:p][is_far], directions[p] - shift @ near])
            factors, shift, blocks = factors[is_far], shift[is_far], [blocks[0][:, is_far]]
        self.matrix = Matrix([*blocks, None], np.append(factors, 1.0) if basis.powers.any() else None)
        self.shift = np.append(shift, 0.0)
        self.directions = directions

    def blocks(self, count: int | None = None) -> Iterator[slice]:
        count = self.n_rows if count is None else count
        return (slice(start, min(start + self.step, count)) for start in range(0, count, self.step))

    def __call__(self, block: slice, index: Indices | None = None) -> Floats:
        """The products for the rows `block`, or `index[block]`, with one column for each row."""
        values = self.matrix.to_array(block.start, block.stop, index)
        values -= self.shift
        products = self.directions.T @ values.T
        if self.sparse is not None:
            rows, directions = self.sparse
            products += (rows[block if index is None else index[block]] @ directions).T
        return products


def squared_lengths(columns: Floats) -> Floats:
    return np.einsum("ij,ij->j", columns, columns)
