"""A working set's own compact copy of some unit columns."""

import numpy as np

from fastlr._core.data import Floats, Indices
from fastlr._core.design import FloatColumns, StoredColumns, combinations, dots
from fastlr._kernels import CancellationToken, Matrix, Penalty, ResidualSolver, scale_sparse_columns

_ALWAYS_GRAM = 64


class DensePack:
    """The columns are the rows of `lines`."""

    entry_cost = 0.125  # beside that of a sparse entry

    def __init__(self, source: StoredColumns) -> None:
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
            self.storage = np.empty((min(2 * len(columns), self.source.matrix.n_columns), self.lines.shape[1]))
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


class SparsePack:
    """Column j is unit[:, j] − means[j]·root_weights."""

    entry_cost = 1.0

    def __init__(self, source: FloatColumns) -> None:
        self.source = source

    @property
    def entries(self) -> int:
        return int(self.unit.nnz)

    def suits_gram(self) -> bool:
        return len(self.means) <= _ALWAYS_GRAM

    def assign(self, columns: Indices, changed: Indices) -> None:
        source, factors = self.source, self.source.factors[columns]
        self.unit = unit = source.values[:, columns]
        unit.data = scale_sparse_columns(unit.data, unit.indices, unit.indptr, source.root_weights, factors)
        self.means = source.offset[columns] * factors

    def gram_rows(self, places: Indices) -> Floats:
        rows: Floats = (self.unit[:, places].T @ self.unit).toarray(order="C")
        rows -= np.outer(self.means[places], self.means)
        return rows

    def combine(self, coefs: Floats) -> Floats:
        offsets = np.einsum("aj,j->a", coefs, self.means)
        return np.subtract((self.unit @ coefs.T).T, np.outer(offsets, self.source.root_weights), order="C")

    def descent(self, target: Floats, penalty: Penalty, token: CancellationToken) -> ResidualSolver:
        rows, starts = self.unit.indices.astype(np.intp), self.unit.indptr.astype(np.intp)
        return ResidualSolver(
            self.unit.data, rows, starts, self.means, self.source.root_weights, target, penalty, token
        )
