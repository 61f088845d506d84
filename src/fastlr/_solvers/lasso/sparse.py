"""Sparse columns seen at unit norm. Centring is implicit, so they stay sparse."""

from typing import Any

import numpy as np
from scipy.sparse import csc_array

from fastlr._kernels.lasso_penalty import Penalty
from fastlr._kernels.lasso_residual import ResidualSolver
from fastlr._kernels.pulse import Pulse
from fastlr._kernels.unit_columns import scale_sparse_columns
from fastlr._solvers.dataset import Features, Floats, Indices
from fastlr._solvers.lasso.arithmetic import in_pieces
from fastlr._solvers.lasso.dense import unit_scale

_ALWAYS_GRAM = 64


class SparseColumns:
    """Unit column j is unit[:, j] - unit_mean[j]·root_weights."""

    def __init__(self, X: Features, root_weights: Floats, centre: bool, n_jobs: int | None) -> None:
        self.root_weights, self.n_jobs = root_weights, n_jobs
        self.stored = self.shifted = X.blocks[0].tocsc()
        self.rounding = np.full(X.n_columns, np.finfo(np.float64).eps) if X.rounding is None else X.rounding
        with np.errstate(all="ignore"):
            self.unit, (offset, std, norm) = self._scaled(self.stored, centre)
            self.mean = offset
            # Implicit centring cancels where the mean dwarfs the spread. Such a column is nearly full, so
            # storing it shifted costs little.
            if len(full := np.flatnonzero(std < 0.3 * norm)):
                shift = np.zeros(X.n_columns)
                shift[full] = offset[full]
                shifted = self.stored - _constant_columns(shift, X.n_rows)
                unit, (offset, std, _) = self._scaled(shifted, centre)
                self.mean = shift + offset
                if centre:
                    self.shifted, self.unit = shifted, unit
            self.std, self.scale = unit_scale(self.mean, std, self.rounding, centre)
            varies = self.scale > 0
            self.offset = offset if centre else np.zeros(X.n_columns)
            self.unit_mean = np.where(varies, self.offset / self.scale, 0.0)
        if std[~varies].any():
            self.unit.data[np.repeat(~varies, np.diff(self.unit.indptr))] = 0.0
        self.transposed = self.unit.T

    def _scaled(self, stored: Any, centre: bool) -> tuple[Any, Floats]:
        values, summary = np.empty(len(stored.data)), np.empty((3, stored.shape[1]))
        in_pieces(
            lambda first, last: scale_sparse_columns(
                stored.data,
                stored.indices,
                stored.indptr,
                self.root_weights,
                centre,
                values,
                summary,
                first,
                last,
            ),
            stored.shape[1],
            8 * len(values),
            self.n_jobs,
        )
        return csc_array((values, stored.indices, stored.indptr), shape=stored.shape), summary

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
        return Features([part], *part.shape, is_sparse=True, rounding=self.rounding[columns])

    def block(self) -> "SparseBlock":
        return SparseBlock(self)


def _constant_columns(values: Floats, n_rows: int) -> Any:
    return (csc_array(np.ones((n_rows, 1))) @ csc_array(values[None])).tocsc()


class SparseBlock:
    """A compact copy of some unit columns."""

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

    def descent(self, target: Floats, penalty: Penalty, pulse: Pulse) -> ResidualSolver:
        rows, starts = self.unit.indices.astype(np.intp), self.unit.indptr.astype(np.intp)
        return ResidualSolver(
            self.unit.data, rows, starts, self.means, self.source.root_weights, target, penalty, pulse
        )
