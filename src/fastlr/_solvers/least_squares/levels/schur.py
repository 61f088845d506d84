"""Factors of the inner levels' equations, which take over where iteration is slow.

Both are of lower + lowerᵀ + diag(whole) − crossedᵀ·diag(inverse)·crossed, the Schur complement, and need not be exact.
"""

from typing import Any

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Floats
from fastlr._core.levels.pairs import Pairs
from fastlr._core.moments.factor import TableFactor
from fastlr._core.moments.summation import Pass, sum_rows
from fastlr._core.moments.table import MomentTable
from fastlr._core.parallel import CELL_COST, FLOP_COST, LONGEST_TASK, cut_by_cost, run_tasks
from fastlr._core.precision import NEGLIGIBLE_PENALTY
from fastlr._kernels import IncompleteCholesky, Matrix, schur_rows

_MOST_ENTRIES = 96  # in a column of the sparse factor


class DenseFactor:
    route = routes.DENSE_SCHUR

    @staticmethod
    def cost(pairs: Pairs) -> float:
        size, n_outer = pairs.first, len(pairs.starts)
        return size * (FLOP_COST * size * (n_outer + size) + n_outer + 4 * CELL_COST * size)

    def __init__(self, crossed: Any, lower: Any, inverse: Floats, whole: Floats, n_jobs: int | None) -> None:
        # Our own kernel, since BLAS would leave its threads spinning through the passes that follow.
        size, count = len(whole), len(inverse)
        rows = Pass(Matrix([crossed, None, np.zeros(count)]), Matrix([inverse]), size, range(count), None, n_jobs)
        cells, n_rows, _ = sum_rows(rows, exact=False)
        schur = (lower + lower.T).toarray() + np.diag(whole) - MomentTable(cells, whole, n_rows).about_origin().gram
        # A level that the others explain is set aside, and keeps its own weight as its pivot.
        is_kept = schur.diagonal() > NEGLIGIBLE_PENALTY * whole
        self.factor = TableFactor(MomentTable.of_gram(schur * np.outer(is_kept, is_kept)), n_jobs, NEGLIGIBLE_PENALTY)
        self.aside = np.zeros((len(whole), 1))
        self.aside[self.factor.aside, 0] = 1 / whole[self.factor.aside]

    def solve(self, right: Floats) -> Floats:
        return np.add(self.factor.solve(right.T).T, self.aside * right, order="C")


class SparseFactor:
    route = routes.SPARSE_SCHUR

    @staticmethod
    def cost(pairs: Pairs) -> float:
        partners = np.diff(pairs.starts).astype(np.float64)
        return float(2 * np.einsum("l,l", partners, partners) + pairs.first * _MOST_ENTRIES**2 / 2 + 5e6)

    def __init__(
        self, crossed: Any, lower: Any, inverse: Floats, whole: Floats, spans: list[range], n_jobs: int | None
    ) -> None:
        from scipy import sparse
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        size, most, by_columns = len(whole), _MOST_ENTRIES, crossed.tocsc()
        pieces = cut_by_cost(by_columns.indptr * (2.0 + 2 * crossed.nnz / crossed.shape[0]) + np.arange(size + 1))
        sizes = whole**-0.5
        parts = run_tasks(lambda at: schur_rows(crossed, by_columns, lower, inverse, sizes, most, *at), pieces, n_jobs)
        counts, columns, values, diagonal = map(np.concatenate, zip(*parts, strict=True))
        schur = sparse.csr_array((values, columns, np.append([0], counts.cumsum())), shape=(size, size))

        # A small factor's levels touch nearly all others, so they come last, and take no part in ordering the rest.
        blocks = {span.start: schur[span.start : span.stop, span.start : span.stop] for span in spans[::-1]}
        self.order = np.concatenate([start + reverse_cuthill_mckee(block) for start, block in blocks.items()])
        self.places = np.argsort(self.order).astype(np.int32)
        one, other = self.places.repeat(counts), self.places[columns]
        ordered = sparse.csc_array((values, (np.maximum(one, other), np.minimum(one, other))), shape=(size, size))
        self.factor = IncompleteCholesky(ordered, (whole + diagonal)[self.order], whole[self.order], most)
        step = int(LONGEST_TASK / most**2) + 1
        for start in range(0, size, step):
            self.factor.factorise(start, min(start + step, size))

    def solve(self, right: Floats) -> Floats:
        ordered = right.take(self.order, axis=0)
        self.factor.solve(ordered)
        return ordered.take(self.places, axis=0)
