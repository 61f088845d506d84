"""SciPy's sparse formats become one canonical CSR or CSC array.

SciPy's compiled routines trust the indices, so these are checked before any of those routines runs.
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import EPSILON, Features
from fastlr._core.parallel import CELL_COST, interruptible
from fastlr._inputs.arrays import numeric, rounding_of


def is_sparse(values: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(values))


def sparse_features(matrix: Any, argument: str, names: list[str] | None = None) -> Features:
    """Shares the user's arrays where they are canonical already, and never writes to them."""
    numeric(np.empty(0, matrix.dtype), argument)
    rounding = rounding_of(matrix.dtype)
    if matrix.format == "coo":
        _check_coordinates(matrix, argument)
    elif matrix.format == "bsr":
        height, width = matrix.blocksize
        _check_compressed(matrix, matrix.shape[0] // height, matrix.shape[1] // width, argument)
    if matrix.format not in ("csr", "csc"):
        matrix = interruptible(matrix.tocsr, CELL_COST * matrix.nnz)
    n_rows, n_columns = matrix.shape
    n_lines, line_length = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
    _check_compressed(matrix, n_lines, line_length, argument)
    spacing = None if rounding == EPSILON else np.full(n_columns, rounding)
    return Features([_canonical(matrix)], n_rows, n_columns, names, is_sparse=True, rounding=spacing)


def _canonical(matrix: Any) -> Any:
    """A new object, since SciPy caches on each whether it is canonical, and the user's flag may be stale."""
    import scipy.sparse

    build = scipy.sparse.csr_array if matrix.format == "csr" else scipy.sparse.csc_array
    count = matrix.indptr[-1]
    parts = (matrix.data[:count], matrix.indices[:count], matrix.indptr)
    result = build(tuple(np.require(part, requirements=("C", "A")) for part in parts), shape=matrix.shape)
    if not result.has_canonical_format:
        result = result.copy()
        interruptible(result.sum_duplicates, CELL_COST * result.nnz)
    with np.errstate(over="ignore", under="ignore"):
        result.data = result.data.astype(np.float64, copy=False)
    return result


def _check_coordinates(matrix: Any, argument: str) -> None:
    for indices, size in zip((matrix.row, matrix.col), matrix.shape, strict=True):
        if indices.shape != matrix.data.shape:
            raise _corrupt(argument, "its indices and its values differ in length")
        _check_range(indices, size, argument)


def _check_compressed(matrix: Any, n_lines: int, line_length: int, argument: str) -> None:
    starts = matrix.indptr
    if starts.shape != (n_lines + 1,) or starts.dtype.kind != "i":
        raise _corrupt(argument, f"its indptr must hold {n_lines + 1} integers")
    if starts[0] != 0 or starts[-1] > min(len(matrix.indices), len(matrix.data)) or (starts[1:] < starts[:-1]).any():
        raise _corrupt(argument, "its indptr is out of range: it must rise from 0 to the number of entries")
    _check_range(matrix.indices[: starts[-1]], line_length, argument)


def _check_range(indices: NDArray[Any], size: int, argument: str) -> None:
    if indices.dtype.kind != "i" or indices.ndim != 1:
        raise _corrupt(argument, "its indices must be a 1-D array of integers")
    # Read as unsigned, a negative index is a large one, so one pass finds both.
    unsigned = indices.view(indices.dtype.str.replace("i", "u"))
    if indices.size and int(unsigned.max()) >= min(size, np.iinfo(indices.dtype).max + 1):
        raise _corrupt(argument, f"the index {indices[unsigned.argmax()]} is out of range for {size} places")


def _corrupt(argument: str, cause: str) -> ValueError:
    return ValueError(f"{argument} is not a valid sparse matrix: {cause}. Rebuild it with valid indices.")
