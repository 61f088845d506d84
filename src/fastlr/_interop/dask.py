"""Dask arrays and frames: each partition is summarised where it lives, and only summaries travel."""

from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import dask.array
import numpy as np

from fastlr._core.columns import ColumnStatistics
from fastlr._core.data import Dataset, Floats
from fastlr._core.moments.reading import moments_of_parts
from fastlr._core.moments.table import MomentTable
from fastlr._core.prediction import error_statistics, predict, r2_from
from fastlr._inputs.data import all_zero_weights_error, as_features, as_targets, check_two_dimensions, labels_of
from fastlr._inputs.names import check_added_targets, check_columns, column_names
from fastlr._interop.partitions import summarise


@dataclass(eq=False)
class NamedTable:
    """What a partition hands back: its table of moments, the labels of its columns, and whether y was 1-D."""

    table: MomentTable
    names: list[str] | None
    flat_target: bool

    def __add__(self, other: "NamedTable") -> "NamedTable":
        """Dask does not make sure that partitions have the same columns."""
        check_columns(other.table.n_features, other.names, self.table.n_features, self.names, "Moments")
        check_added_targets(other.table.n_targets, self.table.n_targets)
        return NamedTable(self.table + other.table, self.names or other.names, self.flat_target and other.flat_target)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The kernels need aligned copies of arrays that have come in a network buffer."""
        vars(self).update(deepcopy(state))


def dask_columns(X: Any) -> tuple[int, list[str] | None]:
    """The number of columns and their names, without computing anything."""
    is_array = isinstance(X, dask.array.Array)
    check_two_dimensions(X, X.shape if is_array else (np.nan,) * X.ndim)
    return (X.shape[1], None) if is_array else (len(X.columns), column_names(X.columns.tolist()))


def dask_table(X: Any, sample_weight: Any) -> NamedTable:
    """The table of all rows, with one target that is zero."""
    dask_columns(X)
    return summarise(_tables_of, X, None, sample_weight, 1)[0]


def dask_fold_tables(X: Any, y: Any, sample_weight: Any, n_folds: int) -> list[NamedTable]:
    """The table of each contiguous fold, from one pass."""
    dask_columns(X)
    return summarise(_tables_of, X, _required(y), sample_weight, n_folds)


def dask_predict(X: Any, coef: Floats, intercept: Any) -> Any:
    """Lazy. It holds the coefficients, so a later fit does not change it.

    A frame gives a series or a frame on its own index: an array would lose track of the rows of a shuffled frame.
    """
    coef, intercept = np.array(coef), np.array(intercept)
    if not isinstance(X, dask.array.Array):
        work = partial(_predict_partition, coef=coef, intercept=intercept)
        return X.map_partitions(work, meta=work(X._meta))
    work, meta = partial(_predict_block, coef=coef, intercept=intercept), np.empty((0, *np.shape(coef)[:-1]))
    rows = X.rechunk({1: -1})
    if meta.ndim == 1:
        return rows.map_blocks(work, drop_axis=1, meta=meta)
    return rows.map_blocks(work, chunks=(rows.chunks[0], meta.shape[1:]), meta=meta)


def dask_r2(X: Any, y: Any, sample_weight: Any, coef: Floats, intercept: Any) -> float:
    errors_of = partial(_errors_of, coef=coef, intercept=intercept)
    (statistics,) = summarise(errors_of, X, _required(y), sample_weight, 1)
    if not statistics.weight[0] > 0:
        raise all_zero_weights_error()
    return r2_from(statistics)


def _required(y: Any) -> Any:
    """Refuses None, which to `summarise` means a target of zeros."""
    return as_targets(y) if y is None else y


def _predict_block(block: Any, coef: Floats, intercept: Any) -> Floats:
    """The coefficients are copied, here and for errors, since they may reach a worker unaligned."""
    if not block.shape[0]:
        return np.empty((0, *coef.shape[:-1]))
    return predict(as_features(block), np.array(coef), intercept, 1)


def _predict_partition(frame: Any, coef: Floats, intercept: Any) -> Any:
    import pandas

    return (pandas.Series if coef.ndim == 1 else pandas.DataFrame)(_predict_block(frame, coef, intercept), frame.index)


def _tables_of(data: Dataset, parts: list[range]) -> list[NamedTable]:
    return [NamedTable(table, labels_of(data.X), data.y.ndim == 1) for table in moments_of_parts(data, parts, 1)]


def _errors_of(data: Dataset, parts: list[range], coef: Floats, intercept: Any) -> list[ColumnStatistics]:
    return [error_statistics(data, np.array(coef), intercept, 1)]
