"""Dask arrays and frames: each partition is summarised where it lives, and only summaries travel."""

from functools import partial
from typing import Any

import dask
import dask.array
import numpy as np

from fastlr._inputs.data import all_zero_weights_error, as_features, check_two_dimensions
from fastlr._inputs.names import column_names
from fastlr._interop.moments import Moments
from fastlr._interop.partitions import summarise
from fastlr._solvers.columns import ColumnStatistics
from fastlr._solvers.dataset import Dataset, Floats
from fastlr._solvers.moments.reading import moments_of_parts
from fastlr._solvers.prediction import error_statistics, predict, r2_from


def dask_columns(X: Any) -> tuple[int, list[str] | None]:
    """The number of columns and their names, without computing anything."""
    check_two_dimensions(X.shape if hasattr(X, "chunks") else (np.nan,) * X.ndim)
    if hasattr(X, "chunks"):
        return X.shape[1], None
    return len(X.columns), column_names(X.columns.tolist())


def dask_moments(X: Any, y: Any = None, sample_weight: Any = None) -> Moments:
    """The moments of all rows. Without y they have one target, which is zero."""
    dask_columns(X)
    moments: Moments = summarise(_moments_of, X, y, sample_weight, 1)[0]
    return moments


def dask_fold_moments(X: Any, y: Any, sample_weight: Any, n_folds: int) -> list[Moments]:
    """The moments of each contiguous fold, from one pass."""
    dask_columns(X)
    return summarise(_moments_of, X, y, sample_weight, n_folds)


def dask_predict(X: Any, coef: Floats, intercept: Any) -> Any:
    """A lazy array. It holds the coefficients, so a later fit does not change it."""
    work = partial(_predict_block, coef=np.array(coef), intercept=np.array(intercept))
    meta = np.empty((0, *np.shape(coef)[:-1]))
    if not hasattr(X, "chunks"):
        lazy = [dask.delayed(work)(block) for block in X.to_delayed()]
        blocks = [dask.array.from_delayed(block, (np.nan, *meta.shape[1:]), meta=meta) for block in lazy]
        return dask.array.concatenate(blocks, allow_unknown_chunksizes=True)
    rows = X.rechunk({1: -1})
    if meta.ndim == 1:
        return rows.map_blocks(work, drop_axis=1, meta=meta)
    return rows.map_blocks(work, chunks=(rows.chunks[0], meta.shape[1:]), meta=meta)


def dask_r2(X: Any, y: Any, sample_weight: Any, coef: Floats, intercept: Any) -> float:
    (statistics,) = summarise(partial(_errors_of, coef=coef, intercept=intercept), X, y, sample_weight, 1)
    if not statistics.weight[0] > 0:
        raise all_zero_weights_error()
    return r2_from(statistics)


def _predict_block(block: Any, coef: Floats, intercept: Any) -> Floats:
    return predict(as_features(block), coef, intercept, 1) if block.shape[0] else np.empty((0, *coef.shape[:-1]))


def _moments_of(data: Dataset, parts: list[range]) -> list[Moments]:
    return [Moments(table, data.X.names, data.y.ndim == 1) for table in moments_of_parts(data, parts, 1)]


def _errors_of(data: Dataset, parts: list[range], coef: Floats, intercept: Any) -> list[ColumnStatistics]:
    return [error_statistics(data, coef, intercept, 1)]
