"""Dense columns seen at unit norm, without a copy of X."""

import numpy as np

from fastlr._core.columns import column_statistics
from fastlr._core.data import Features, Floats, Indices
from fastlr._core.precision import is_constant
from fastlr._kernels import CancellationToken, Matrix, Penalty, ResidualSolver, copy_columns
from fastlr._solvers.lasso.arithmetic import combinations, dots, in_pieces


class UnitColumns:
    """Unit column j is (x_j - mean_j)·root_weights/scale_j, or has no mean taken off unless `centre`.

    `std` and `scale` are zero for what is only the rounding of a constant, and so is `inverse_scale`.
    """

    def __init__(self, X: Features, shares: Floats, centre: bool, n_jobs: int | None) -> None:
        self.root_weights, self.n_jobs = np.sqrt(shares), n_jobs
        statistics = column_statistics(X, None if (shares == shares[0]).all() else shares, n_jobs)
        self.mean, self.mean_low, std = statistics.mean, statistics.mean_low, statistics.deviation
        self.is_finite = bool(np.isfinite(std).all())
        self.std = np.where(is_constant(self.mean, std), 0.0, std)
        scale = self.std if centre else np.hypot(self.mean, self.std)
        self.scale = np.where(scale < 1e-300, 0.0, scale)
        self.inverse_scale = np.divide(1.0, self.scale, out=np.zeros(X.n_columns), where=self.scale > 0)


class DenseColumns(UnitColumns):
    def __init__(self, X: Features, shares: Floats, centre: bool, n_jobs: int | None) -> None:
        super().__init__(X, shares, centre, n_jobs)
        self.matrix = X.matrix()
        self.transposed = Matrix([X.blocks[0].T]) if X.is_row_major and X.n_columns >= 16 else None
        self.transform = np.zeros((3, X.n_columns))
        self.transform[2] = self.inverse_scale
        if centre:
            self.transform[0], self.transform[1] = self.mean, self.mean_low

    def copy(self, columns: Indices, out: Floats | None = None, places: Indices | None = None) -> Floats:
        """Unit columns as the rows of a new array, or as out[places]."""
        lines = np.empty((len(columns), self.matrix.n_rows)) if out is None else out
        rows = np.arange(len(columns)) if places is None else places
        in_pieces(
            lambda first, last: copy_columns(
                self.matrix, columns[first:last], self.transform, self.root_weights, lines, rows[first:last]
            ),
            len(columns),
            len(columns) * self.matrix.n_rows * (16 if self.transposed else 1),
            self.n_jobs,
        )
        return lines

    def products(self, vectors: Floats) -> Floats:
        """Of every unit column with vectors that are centred as the columns are."""
        weighted = vectors * self.root_weights
        if self.transposed:
            products = combinations(weighted, self.transposed, self.n_jobs, self.transform[0])
        else:
            products = dots(weighted, self.matrix, self.n_jobs, self.transform[0])
        products *= self.transform[2]
        return products

    def fitted_values(self, rows: Indices, columns: Indices, coefs: Floats) -> Floats:
        """The unweighted combinations of unit columns at any rows, those of weight 0 included."""
        used = np.flatnonzero(coefs.any(axis=0))
        lines = self._read(columns[used], self.transform, rows)
        return combinations(coefs.take(used, axis=1), Matrix([lines.T]), 1)

    def as_stored(self, columns: Indices) -> Features:
        identity = np.zeros_like(self.transform)
        identity[2] = 1.0
        lines = self._read(columns, identity, np.arange(self.matrix.n_rows))
        return Features([lines.T], self.matrix.n_rows, len(columns))

    def _read(self, columns: Indices, transform: Floats, rows: Indices) -> Floats:
        lines = np.empty((len(columns), len(rows)))
        copy_columns(self.matrix, columns, transform, np.ones(len(rows)), lines, np.arange(len(columns)), rows)
        return lines

    def block(self) -> "DenseBlock":
        return DenseBlock(self)


class DenseBlock:
    """A contiguous copy of some unit columns."""

    entry_cost = 0.125  # beside that of a sparse entry

    def __init__(self, source: DenseColumns) -> None:
        self.source = source
        self.lines = self.storage = np.empty((0, source.matrix.n_rows))

    @property
    def entries(self) -> int:
        return self.lines.size

    def suits_gram(self) -> bool:
        """Past about twice as many columns as rows, the columns are smaller than their Gram matrix."""
        return len(self.lines) <= 2 * self.lines.shape[1] + 256

    def assign(self, columns: Indices, changed: Indices) -> None:
        if len(columns) > len(self.storage):
            self.storage = np.empty((min(2 * len(columns), len(self.source.mean)), self.lines.shape[1]))
            self.storage[: len(self.lines)] = self.lines
        self.lines = self.storage[: len(columns)]
        self.source.copy(columns[changed], self.lines, changed)

    def gram_rows(self, places: Indices) -> Floats:
        return dots(self.lines[places], Matrix([self.lines.T]), self.source.n_jobs)

    def combine(self, coefs: Floats) -> Floats:
        return combinations(coefs, Matrix([self.lines.T]), self.source.n_jobs)

    def descent(self, target: Floats, penalty: Penalty, token: CancellationToken) -> ResidualSolver:
        count, n_rows = self.lines.shape
        starts, means = np.arange(count + 1) * n_rows, np.zeros(count)
        return ResidualSolver(self.lines.ravel(), None, starts, means, self.source.root_weights, target, penalty, token)
