"""Products and transposes of SciPy's CSR and CSC matrices, on our own threads."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.parallel import CELL_COST, Piece, cut, cut_by_cost, interruptible, run_tasks
from fastlr._kernels import count_entries, multiply_sparse_lines, transpose_band

# Of one stored entry, in one product.
ENTRY_COST = 1.7
# A piece that has a vector of its own to set up and add needs this many entries for each of its cells.
_ENTRIES_PER_CELL = 32
_CACHED_ENTRIES = 1 << 19


def cut_lines(X: Any, entry_cost: float, n_cells: int) -> list[Piece]:
    """Pieces of the rows of CSR X, or of the columns of CSC X, each of which will need `n_cells` of its own."""
    fewest = max(1.0, entry_cost * _ENTRIES_PER_CELL * n_cells)
    if len(cut(range(int(X.nnz * entry_cost)), 1, fewest)) == 1:
        return [(0, len(X.indptr) - 1)]
    return cut_by_cost(X.indptr * entry_cost, fewest)


def sparse_product(X: Any, vector: NDArray[np.float64], transposes: bool, n_jobs: int | None) -> NDArray[np.float64]:
    """X @ vector, or Xᵀ @ vector."""
    multiply = partial(multiply_sparse_lines, X.data, X.indices, X.indptr, np.ascontiguousarray(vector))
    size = X.shape[transposes]
    if (X.format == "csr") != transposes:
        out = np.empty(size)
        run_tasks(lambda piece: multiply(out, False, *piece), cut_lines(X, ENTRY_COST, 0), n_jobs)
        return out
    pieces = cut_lines(X, ENTRY_COST, size)
    parts = np.zeros((len(pieces), size))
    run_tasks(lambda k: multiply(parts[k], True, *pieces[k]), range(len(pieces)), n_jobs)
    return parts.sum(axis=0) if len(parts) > 1 else parts[0]


def column_counts(X: Any) -> NDArray[np.intp]:
    """How many entries each column of CSR X stores."""
    return interruptible(lambda: count_entries(X.indices, X.shape[1]), ENTRY_COST * X.nnz)


def converted(X: Any, layout: str, n_jobs: int | None) -> Any:
    """Canonical X in the `layout` "csr" or "csc"."""
    if X.format == layout:
        return X
    from scipy import sparse

    n_old, n_new = len(X.indptr) - 1, X.shape[layout == "csc"]
    # Each band searches every old line, so it must find enough entries in each.
    bands = cut(range(n_new), CELL_COST * X.nnz / n_new, _ENTRIES_PER_CELL * n_old * n_new / max(X.nnz, 1))
    if X.nnz < _CACHED_ENTRIES or len(bands) == 1 or 2 * X.nnz < _ENTRIES_PER_CELL * n_old * len(bands):
        return interruptible(partial(X.asformat, layout), CELL_COST * X.nnz)
    new = np.empty(X.nnz), np.empty(X.nnz, X.indices.dtype), np.full(n_new + 1, X.nnz, X.indices.dtype)
    run_tasks(lambda band: transpose_band(X.data, X.indices, X.indptr, *new, *band), bands, n_jobs)
    return (sparse.csr_array if layout == "csr" else sparse.csc_array)(new, shape=X.shape)
