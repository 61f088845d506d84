"""Sparse columns seen at unit norm. Centring is implicit, so they stay sparse."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from fastlr._core.data import Features, Floats, Indices, shift_columns
from fastlr._kernels import CancellationToken, Penalty, ResidualSolver, scale_sparse_columns
from fastlr._solvers.lasso.dense import UnitColumns

_ALWAYS_GRAM = 64
_LARGE_OFFSET = 3.0


class SparseColumns(UnitColumns):
    """Unit column j is unit[:, j] - unit_mean[j]·root_weights."""

    def __init__(self, X: Features, shares: Floats, centre: bool, n_jobs: int | None) -> None:
        self.stored = self.shifted = X.blocks[0].tocsc()
        super().__init__(replace(X, blocks=[self.stored]), shares, centre, n_jobs)
        self.offset = self.mean * centre
        # Implicit centring cancels where the mean dwarfs the spread.
        if (is_full := np.abs(self.offset) > _LARGE_OFFSET * self.std).any():
            self.shifted = shift_columns(self.stored, self.mean * is_full)
            self.offset = np.where(is_full, self.mean_low, self.mean)
        self.unit_mean = self.offset * self.inverse_scale
        values, rows, starts = self.shifted.data, self.shifted.indices, self.shifted.indptr
        values = scale_sparse_columns(values, rows, starts, self.root_weights, self.inverse_scale)
        self.unit: Any = csc_array((values, rows, starts), shape=self.stored.shape)
        self.transposed = self.unit.T

    def products(self, vectors: Floats) -> Floats:
        """Of every unit column with vectors that are centred as the columns are."""
        return np.ascontiguousarray((self.transposed @ vectors.T).T)

    def fitted_values(self, rows: Indices, columns: Indices, coefs: Floats) -> Floats:
        """The unweighted combinations of unit columns at any rows, those of weight 0 included."""
        used = np.flatnonzero(coefs.any(axis=0))
        columns = columns[used]
        coefs = coefs[:, used] / self.scale[columns]
        fitted: Floats = (self.shifted[:, columns] @ coefs.T)[rows].T
        return fitted - np.einsum("aj,j->a", coefs, self.offset[columns])[:, None]

    def as_stored(self, columns: Indices) -> Features:
        part = self.stored[:, columns]
        return Features([part], part.shape[0], len(columns), is_sparse=True)

    def block(self) -> "SparseBlock":
        return SparseBlock(self)


class SparseBlock:
    """A compact copy of some unit columns."""

    entry_cost = 1.0

    def __init__(self, source: SparseColumns) -> None:
        self.source = source

    @property
    def entries(self) -> int:
        return int(self.unit.nnz)

    def suits_gram(self) -> bool:
        return len(self.means) <= _ALWAYS_GRAM

    def assign(self, columns: Indices, changed: Indices) -> None:
        self.unit, self.means = self.source.unit[:, columns], self.source.unit_mean[columns]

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
