"""Dask arrays and frames: each partition is summarised where it lives, and only summaries travel."""

from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import dask.array
import numpy as np

from fastlr._core.columns import ColumnStatistics
from fastlr._core.data import Dataset, Features, Floats
from fastlr._core.levels.coding import mixed_kinds_error
from fastlr._core.levels.encoding import Predictor
from fastlr._core.levels.moments import LevelMoments, added
from fastlr._core.levels.reading import level_moments_of_parts
from fastlr._core.levels.rows import MixedData, MixedFeatures
from fastlr._core.moments.reading import moments_of_parts
from fastlr._core.moments.table import MomentTable
from fastlr._core.prediction import error_statistics, r2_from
from fastlr._inputs.data import all_zero_weights_error, as_features, as_targets, check_two_dimensions, labels_of
from fastlr._inputs.factors import Columns, Listed
from fastlr._inputs.names import check_added_targets, check_columns, column_names
from fastlr._interop.partitions import summarise


@dataclass(eq=False)
class NamedTable:
    """What a partition hands back: its table of moments, the labels of its columns, and whether y was 1-D."""

    table: MomentTable | LevelMoments
    n_columns: int
    names: list[str] | None
    flat_target: bool

    def __add__(self, other: "NamedTable") -> "NamedTable":
        """Dask does not make sure that partitions have the same columns."""
        check_columns(other.n_columns, other.names, self.n_columns, self.names, "Moments")
        check_added_targets(other.table.n_targets, self.table.n_targets)
        a, b = self.table, other.table
        total = a + b if isinstance(a, MomentTable) and isinstance(b, MomentTable) else added(a, b)
        return NamedTable(total, self.n_columns, self.names or other.names, self.flat_target and other.flat_target)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The kernels need aligned copies of arrays that have come in a network buffer."""
        vars(self).update(deepcopy(state))


def dask_columns(X: Any) -> tuple[int, list[str] | None]:
    """The number of columns and their names, without computing anything."""
    is_array = isinstance(X, dask.array.Array)
    check_two_dimensions(X, X.shape if is_array else (np.nan,) * X.ndim)
    return (X.shape[1], None) if is_array else (len(X.columns), column_names(X.columns.tolist()))


def dask_table(X: Any, sample_weight: Any, listed: Listed | None = None) -> NamedTable:
    """The table of all rows, with one target that is zero."""
    dask_columns(X)
    return summarise(_tables_of, X, None, sample_weight, listed, 1)[0]


def dask_fold_tables(X: Any, y: Any, sample_weight: Any, listed: Listed | None, n_folds: int) -> list[NamedTable]:
    """The table of each contiguous fold, from one pass."""
    dask_columns(X)
    return summarise(_tables_of, X, _required(y), sample_weight, listed, n_folds)


def dask_predict(X: Any, predictor: Predictor) -> Any:
    """Lazy. It holds the coefficients, so a later fit does not change it.

    A frame gives a series or a frame on its own index: an array would lose track of the rows of a shuffled frame.
    """
    predictor = replace(predictor, coef=np.array(predictor.coef), intercept=np.array(predictor.intercept))
    if not isinstance(X, dask.array.Array):
        work = partial(_predict_partition, predictor=predictor)
        return X.map_partitions(work, meta=work(X._meta))
    work, meta = partial(_predict_block, predictor=predictor), np.empty((0, *predictor.coef.shape[:-1]))
    rows = X.rechunk({1: -1})
    if meta.ndim == 1:
        return rows.map_blocks(work, drop_axis=1, meta=meta)
    return rows.map_blocks(work, chunks=(rows.chunks[0], meta.shape[1:]), meta=meta)


def dask_r2(X: Any, y: Any, sample_weight: Any, predictor: Predictor) -> float:
    errors_of = partial(_errors_of, predictor=predictor)
    listed = {"The fit": list(predictor.encoding.coding.levels)} if predictor.encoding else None
    (statistics,) = summarise(errors_of, X, _required(y), sample_weight, listed, 1)
    if not statistics.weight[0] > 0:
        raise all_zero_weights_error()
    return r2_from(statistics)


def _required(y: Any) -> Any:
    """Refuses None, which to `summarise` means a target of zeros."""
    return as_targets(y) if y is None else y


def _predict_block(block: Any, predictor: Predictor) -> Floats:
    if not block.shape[0]:
        return np.empty((0, *predictor.coef.shape[:-1]))
    encoding = predictor.encoding
    return _predict(predictor, Columns.of(block).mixed(encoding.coding.levels) if encoding else as_features(block))


def _predict(predictor: Predictor, X: Features | MixedFeatures) -> Floats:
    """The coefficients are copied, since they may reach a worker unaligned."""
    if isinstance(X, MixedFeatures) and X.coding and not predictor.encoding:
        raise mixed_kinds_error(X.coding.name(min(X.coding.levels)))
    return replace(predictor, coef=np.array(predictor.coef))(X, 1)


def _predict_partition(frame: Any, predictor: Predictor) -> Any:
    import pandas

    values = _predict_block(frame, predictor)
    return (pandas.Series if values.ndim == 1 else pandas.DataFrame)(values, frame.index)


def _tables_of(data: Dataset | MixedData, parts: list[range]) -> list[NamedTable]:
    tables = moments_of_parts(data, parts, 1) if isinstance(data, Dataset) else level_moments_of_parts(data, parts, 1)
    return [NamedTable(table, data.X.n_columns, labels_of(data.X), data.y.ndim == 1) for table in tables]


def _errors_of(data: Dataset | MixedData, parts: list[range], predictor: Predictor) -> list[ColumnStatistics]:
    return [error_statistics(data if isinstance(data, Dataset) else data.numeric, _predict(predictor, data.X), 1)]
