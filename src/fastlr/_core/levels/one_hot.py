"""Sparse X whose columns are mostly one-hot blocks, as an encoder makes them, becomes factors again."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import Dataset, Features, Indices
from fastlr._core.levels.rows import MixedData, MixedFeatures
from fastlr._core.parallel import CELL_COST, interruptible
from fastlr._kernels import find_one_hot, split_one_hot

_SAMPLE = 256
# As factors and dense columns, X may take up to this many cells for each stored entry.
_MOST_GROWTH = 2


def as_factors(data: Dataset) -> tuple[MixedData, Indices] | None:
    """The same rows, and each column's slot. Every factor has one more level, for rows that have none of its own."""
    X, (n_rows, n_columns) = data.X.blocks[0], data.X.blocks[0].shape
    if 4 * np.count_nonzero(X.data[:: X.nnz // _SAMPLE + 1] == 1) < min(X.nnz, _SAMPLE) / 4:
        return None
    X = data.X.row_blocks()[0]
    if _find(X, min(n_rows, _SAMPLE)) is None or (found := _find(X, n_rows)) is None:
        return None
    numeric, sizes = np.flatnonzero(found < 0), np.bincount(found[found >= 0]) + 1
    order, p = np.argsort(sizes, kind="stable"), max(len(numeric), 1)
    factors = np.where(found < 0, -1, np.argsort(order)[found]).astype(np.int32)
    sizes, slots = sizes[order], np.empty(n_columns, np.intp)
    slots[np.argsort(factors, kind="stable")] = np.arange(n_columns)
    slots += np.where(factors < 0, 0, factors + p - len(numeric))
    places = np.where(factors < 0, slots, slots - p - (np.cumsum(sizes) - sizes)[factors]).astype(np.int32)
    codes, values = np.repeat(sizes[:, None].astype(np.int32) - 1, n_rows, axis=1), np.zeros((n_rows, p))
    interruptible(lambda: split_one_hot(X.indptr, X.indices, X.data, factors, places, codes, values), CELL_COST * X.nnz)
    if not np.isfinite(values).all():
        data.refuse_non_finite()
    rounding = data.X.column_rounding()[numeric] if len(numeric) else None
    mixed = MixedFeatures(Features([values], n_rows, p, rounding=rounding), list(codes), sizes.tolist(), None)
    return MixedData(mixed, data.y, data.weights), slots


def _find(X: Any, n_rows: int) -> NDArray[np.int32] | None:
    entries = int(X.indptr[n_rows])
    found = interruptible(lambda: find_one_hot(X.indptr, X.indices, X.data, n_rows, X.shape[1]), CELL_COST * entries)
    n_factors = int(found.max()) + 1
    is_compact = (n_factors + np.count_nonzero(found < 0)) * n_rows <= _MOST_GROWTH * entries
    return found if is_compact and 0 < 2 * n_factors <= np.count_nonzero(found >= 0) else None
