"""Clusters of sparse rows, whose sums are taken before the rows' coordinates, which are dense."""

from collections.abc import Iterator

import numpy as np

from fastlr._core.data import Floats, Indices, ldexp
from fastlr._core.linalg import eigen
from fastlr._solvers.inference.basis import sparse_rows
from fastlr._solvers.inference.clusters import Clusters
from fastlr._solvers.inference.rows import FittedRows, leverages

# A Gram matrix squares the condition of X, so it may only clear a cluster whose leverage is well below 1.
_CLEAR_LEVERAGE = 0.9
_WELL_CONDITIONED = 1 - 2e-9  # as a full leverage


class SparseScores:
    """`matrix` times `axes` is the weighted coordinates of the `rows`, which must be read for their lengths only."""

    def __init__(self, rows: FittedRows) -> None:
        from scipy import sparse

        self.basis = basis = rows.fit.basis
        self.leverage, self.residuals = np.empty((2, rows.count))
        for block, lengths, residuals in rows:
            self.leverage[block], self.residuals[block] = leverages(lengths, basis), residuals
        data, self.project = rows.data, rows.project
        X, offset = sparse_rows(basis, data.X, basis.axes)
        self.axes = np.vstack([basis.axes[:-1], offset])
        self.matrix = sparse.hstack([X, sparse.csr_array(np.ones((data.n_rows, 1)))], format="csr")
        self.matrix.data = ldexp(self.matrix.data, -np.append(basis.units.features, [0])[self.matrix.indices])
        roots = np.sqrt(basis.stored_weights(np.ones(data.n_rows) if data.weights is None else data.weights))
        self.matrix.data *= np.repeat(roots, np.diff(self.matrix.indptr))
        if rows.index is not None:
            self.matrix = self.matrix[rows.index]

    def sums(self, clusters: Clusters) -> Iterator[Floats]:
        """The clusters' scores, a column for each."""
        from scipy import sparse

        order = clusters.order()
        members = sparse.csr_array((self.residuals[order], order, clusters.starts), shape=(clusters.count, len(order)))
        sums = members @ self.matrix
        return ((sums[block] @ self.axes).T for block in self.project.blocks(clusters.count))

    def lone_directions(self, members: Indices) -> Floats | None:
        """Those that these rows alone inform, from the few columns that they touch. None if that settles nothing."""
        rows, full = self.matrix[members], self.basis.full_leverage
        touched = np.flatnonzero(np.bincount(rows.indices))
        rows, axes = rows[:, touched], self.axes[touched]
        if 4 * len(touched) <= self.basis.size:
            triangle = np.zeros((0, len(touched)))
            for block in self.project.blocks(len(members)):
                triangle = np.asarray(np.linalg.qr(np.vstack([triangle, rows[block].toarray()]), mode="r"))
            few = triangle @ axes
            values, vectors = eigen(few @ few.T)
            return np.asarray(few.T @ vectors[:, values > full])
        if len(members) > self.basis.size and full > _WELL_CONDITIONED:
            square = axes.T @ ((rows.T @ rows) @ axes)
            if np.linalg.norm(square) < _CLEAR_LEVERAGE or np.linalg.eigvalsh(square)[-1] < _CLEAR_LEVERAGE:
                return np.empty((self.basis.size, 0))
        return None
