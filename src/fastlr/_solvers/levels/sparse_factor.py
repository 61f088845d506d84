"""The incomplete Cholesky factor of the inner levels' equations, which takes over where iteration is slow."""

from typing import Any

import numpy as np

from fastlr._core.data import Floats
from fastlr._core.levels.pairs import Pairs
from fastlr._core.parallel import LONGEST_TASK, cut_by_cost, run_tasks
from fastlr._kernels import IncompleteCholesky, schur_rows

# Entries in a column. Up to this many levels the factor keeps them all.
_ALWAYS_COMPLETE = 512
_MOST_ENTRIES = 96


def _entries(n_levels: int) -> int:
    return n_levels if n_levels <= _ALWAYS_COMPLETE else _MOST_ENTRIES


def factor_cost(pairs: Pairs) -> float:
    partners = np.diff(pairs.starts).astype(np.float64)
    return float(2 * np.einsum("l,l", partners, partners) + pairs.first * _entries(pairs.first) ** 2 / 2 + 5e6)


class SparseFactor:
    """Of lower + lowerᵀ + diag(whole) − crossedᵀ·diag(inverse)·crossed."""

    def __init__(
        self, crossed: Any, lower: Any, inverse: Floats, whole: Floats, spans: list[range], n_jobs: int | None
    ) -> None:
        from scipy import sparse
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        size, most, by_columns = len(whole), _entries(len(whole)), crossed.tocsc()
        whole, scale = np.where(whole > 0, whole, 1.0), np.ascontiguousarray(inverse[:, 0])
        pieces = cut_by_cost(by_columns.indptr * (2.0 + 2 * crossed.nnz / crossed.shape[0]) + np.arange(size + 1))
        sizes = whole**-0.5
        parts = run_tasks(lambda at: schur_rows(crossed, by_columns, lower, scale, sizes, most, *at), pieces, n_jobs)
        counts, columns, values, diagonal = map(np.concatenate, zip(*parts, strict=True))
        schur = sparse.csr_array((values, columns, np.append(0, counts.cumsum())), shape=(size, size))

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
