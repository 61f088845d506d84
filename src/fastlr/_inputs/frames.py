"""Frames become lists of arrays that share their memory.

pandas, Polars and Arrow are read through their own methods, which take a tenth of the time per column that
Narwhals does. Narwhals brings every other kind of frame to Arrow.
"""

import sys
from collections.abc import Callable, Hashable, Iterable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import EPSILON, Features
from fastlr._inputs.arrays import numeric, rounding_of
from fastlr._inputs.names import column_names
from fastlr._inputs.refusals import column_error, lazy_error, text_error
from fastlr._inputs.sparse import sparse_features

Label = Hashable

# Below this many rows, to copy a column costs less than to ask the library for a view of it.
_PANDAS_SHORT_ROWS = 8192
_POLARS_SHORT_ROWS = 2048
# Up to this many cells, to copy a frame costs less than to cut off a row and ask whether that is a view.
_SMALL_CELLS = 1 << 12

_POLARS_KINDS = {"Categorical": "categorical", "Enum": "categorical"}
_POLARS_KINDS |= {"Date": "date", "Datetime": "date", "Time": "date", "Duration": "duration"}
_POLARS_PLAIN = {"Boolean", "Float16", "Float32", "Float64"}
_POLARS_PLAIN |= {f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)}


def frame_features(frame: Any, argument: str) -> Features | None:
    """The columns of a frame, or None for anything that is not one."""
    reader = _reader(frame.__class__, "frame")
    return reader(frame, argument) if reader else None


def frame_columns(frame: Any, argument: str) -> tuple[list[Any], list[str]] | None:
    """The columns of a frame as its library holds them, and their names; or None for anything that is not one."""
    reader = _reader(frame.__class__, "frame")
    if reader is _other_frame:
        native = _known_frame(frame, argument)
        return None if native is None else frame_columns(native, argument)
    if reader is _pandas_frame:
        return [series for _, series in frame.items()], column_names(frame.columns.tolist())
    if reader is _polars_frame:
        return frame.get_columns(), frame.columns
    if reader is _arrow_table:
        table = _without_index(frame)
        return table.columns, table.schema.names
    return reader and reader(frame, argument)


def series_values(series: Any, argument: str, label: Label = None) -> NDArray[Any] | None:
    """The values of a series, or None for anything that is not one."""
    reader = _reader(series.__class__, "series")
    return reader(series, argument, label) if reader else None


def from_columns(columns: list[NDArray[Any]], n_rows: int, names: list[str] | None, argument: str) -> Features:
    blocks = [numeric(column, argument, names[j] if names else j) for j, column in enumerate(columns)]
    features = Features(blocks, n_rows, len(blocks), names)
    if any(block is not column for block, column in zip(blocks, columns, strict=True)):
        features.rounding = _rounding(column.dtype for column in columns)
    return features


def _rounding(dtypes: Iterable[np.dtype[Any]]) -> NDArray[np.float64]:
    return np.array([rounding_of(dtype) for dtype in dtypes])


def _pandas_frame(frame: Any, argument: str) -> Features:
    names = column_names(frame.columns.tolist())
    features = _pandas_columns(frame, names or None, argument)
    features.is_numbered = not names
    return features


def _pandas_columns(frame: Any, names: list[str] | None, argument: str) -> Features:
    n_rows, n_columns = frame.shape
    if n_columns > 1 and (block := _pandas_single_block(frame, n_rows * n_columns)) is not None:
        return Features([block], n_rows, n_columns, names)
    dtypes = frame.dtypes.tolist()
    distinct = set(dtypes)
    # A few sparse columns among many dense ones take less memory as dense columns.
    if any(map(_is_pandas_sparse, distinct)) and 3 * sum(map(_is_pandas_sparse, dtypes)) >= n_columns:
        return _pandas_sparse(frame, names, argument)
    if n_rows < _PANDAS_SHORT_ROWS and all(isinstance(d, np.dtype) and d.char in "dfe?bBhHiIlLqQ" for d in distinct):
        hides_rounding = any(rounding_of(dtype) != EPSILON for dtype in distinct)
        rounding = _rounding(dtypes) if hides_rounding else None
        block = numeric(frame.to_numpy(dtype=np.float64), argument)
        return Features([block], n_rows, n_columns, names, rounding=rounding)
    columns = [_pandas_series(series, argument, label) for label, series in frame.items()]
    return from_columns(columns, n_rows, names, argument)


def _pandas_single_block(frame: Any, cells: int) -> NDArray[Any] | None:
    """The one array behind a frame, if it has one. pandas hands out views read-only, and copies writable."""
    if sys.modules["pandas"].__version__ < "3" and not _has_one_numpy_dtype(frame):
        return None  # pandas 2 warns or fails when it joins sparse or Arrow columns to others.
    sample = (frame if cells <= _SMALL_CELLS else frame.iloc[:1]).to_numpy()
    if sample.flags.writeable or sample.dtype not in (np.float64, np.float32, np.int64):
        return None
    block: NDArray[Any] = sample if cells <= _SMALL_CELLS else frame.to_numpy()
    return block if block.flags.aligned else None


def _has_one_numpy_dtype(frame: Any) -> bool:
    first, *others = set(frame.dtypes.tolist())
    return isinstance(first, np.dtype) and not others


def _pandas_sparse(frame: Any, names: list[str] | None, argument: str) -> Features:
    """One CSC matrix of the sparse columns and of any dense ones beside them."""
    import scipy.sparse

    values, rows, dtypes = [], [], []
    for label, series in frame.items():
        if _is_pandas_sparse(series.dtype):
            column, stored = series.array.sp_values, series.array.sp_index.to_int_index().indices
        else:
            column = _pandas_series(series, argument, label)
            stored = np.flatnonzero(numeric(column, argument, label))
            column = column[stored]
        values.append(numeric(column, argument, label))
        rows.append(stored)
        dtypes.append(column.dtype)
    parts = np.concatenate(values, dtype=np.float64), np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    features = sparse_features(scipy.sparse.csc_array(parts, shape=frame.shape), argument, names)
    features.rounding = _rounding(dtypes)
    return features


def _is_pandas_sparse(dtype: Any) -> bool:
    return (
        isinstance(dtype, sys.modules["pandas"].SparseDtype)
        and dtype.kind in "fiub"
        and dtype.fill_value is not sys.modules["pandas"].NA
        and dtype.fill_value == 0
    )


def _pandas_series(series: Any, argument: str, label: Label) -> NDArray[Any]:
    dtype, pandas = series.dtype, sys.modules["pandas"]
    if isinstance(dtype, np.dtype):
        values = np.asarray(series.values)
        return numeric(values, argument, label, "pandas") if dtype.kind == "O" else values
    if isinstance(dtype, pandas.StringDtype):
        if series.notna().any():
            raise _text_error(series, argument, label, "pandas")
        return np.full(len(series), np.nan)
    if isinstance(dtype, pandas.ArrowDtype):
        return _arrow_column(series.array.__arrow_array__(), argument, label, "pandas")
    if dtype.kind in "fiub":
        stored = np.dtype(getattr(dtype, "numpy_dtype", np.float64))
        if stored.kind == "f" or not series.hasnans:
            return np.asarray(series.array.to_numpy(dtype=stored, na_value=np.nan if stored.kind == "f" else 0))
        return np.asarray(series.array.to_numpy(dtype=np.float64, na_value=np.nan))
    kinds = {pandas.CategoricalDtype: "categorical", pandas.DatetimeTZDtype: "date", pandas.PeriodDtype: "date"}
    raise column_error(argument, kinds.get(type(dtype), "other"), dtype, label, "pandas")


def _text_error(cells: Iterable[Any], argument: str, label: Label, library: str) -> Exception:
    """For a column with some text. One with none, as a file's empty column is read, holds missing values."""
    texts = ((row, label, cell) for row, cell in enumerate(cells) if isinstance(cell, str | bytes))
    return text_error(argument, texts, library)


def _polars_frame(frame: Any, argument: str) -> Features:
    n_rows, n_columns = frame.shape
    names = frame.columns
    if n_columns and (block := _polars_single_block(frame)) is not None:
        return Features([block], n_rows, n_columns, names)
    if n_rows < _POLARS_SHORT_ROWS and set(map(type, frame.dtypes)) == {sys.modules["polars"].Float64}:
        return Features([numeric(frame.to_numpy(), argument)], n_rows, n_columns, names)
    columns = [_polars_series(series, argument, name) for series, name in zip(frame.get_columns(), names, strict=True)]
    return from_columns(columns, n_rows, names, argument)


def _polars_single_block(frame: Any) -> NDArray[Any] | None:
    """The one array behind a frame whose columns lie side by side, as they do if it was made from one."""
    if type(frame.to_series().dtype).__name__ not in ("Float64", "Float32"):
        return None
    try:
        block: NDArray[Any] = frame.to_numpy(allow_copy=False)
    except RuntimeError:
        return None
    return block if block.flags.aligned else None


def _polars_series(series: Any, argument: str, label: Label) -> NDArray[Any]:
    kind = type(series.dtype).__name__
    if kind in ("String", "Binary"):
        if series.null_count() < len(series):
            raise _text_error(series, argument, label, "polars")
        return np.full(len(series), np.nan)
    if kind not in _POLARS_PLAIN and not (series.dtype.is_numeric() or kind == "Null"):
        raise column_error(argument, _POLARS_KINDS.get(kind, "other"), series.dtype, label, "polars")
    if not kind.startswith("Float") and (kind not in _POLARS_PLAIN or series.null_count()):
        series = series.cast(sys.modules["polars"].Float64)
    return np.asarray(series.to_numpy())


def _without_index(table: Any) -> Any:
    """Arrow keeps a pandas frame's unnamed index in columns of its own."""
    kept = [j for j, name in enumerate(table.schema.names) if not name.startswith("__index_level_")]
    return table.select(kept) if len(kept) < table.num_columns else table


def _arrow_table(table: Any, argument: str) -> Features:
    table = _without_index(table)
    names = table.schema.names
    columns = [_arrow_column(column, argument, name) for column, name in zip(table.columns, names, strict=True)]
    return from_columns(columns, table.num_rows, names, argument)


def _arrow_column(column: Any, argument: str, label: Label, library: str = "pyarrow") -> NDArray[Any]:
    types, stored = sys.modules["pyarrow"].types, column.type
    if not (types.is_floating(stored) or types.is_integer(stored)):
        if str(stored).removeprefix("large_").startswith(("string", "binary")):
            if column.null_count < len(column):
                raise _text_error((cell.as_py() for cell in column), argument, label, library)
            return np.full(len(column), np.nan)
        if not (types.is_boolean(stored) or types.is_decimal(stored) or types.is_null(stored)):
            raise column_error(argument, _arrow_kind(types, stored), stored, label, library)
        if column.null_count or not types.is_boolean(stored):
            column = column.cast("float64", safe=False)
    return np.asarray(column.to_numpy(zero_copy_only=False))


def _arrow_kind(types: Any, stored: Any) -> str:
    if types.is_dictionary(stored):
        return "categorical"
    if types.is_temporal(stored):
        return "duration" if types.is_duration(stored) else "date"
    return "other"


def _other_frame(frame: Any, argument: str) -> Features | None:
    native = _known_frame(frame, argument)
    return None if native is None else frame_features(native, argument)


def _known_frame(frame: Any, argument: str) -> Any:
    import narwhals

    wrapped = narwhals.from_native(frame, pass_through=True)
    if isinstance(wrapped, narwhals.LazyFrame):
        raise lazy_error(argument, frame)
    if not isinstance(wrapped, narwhals.DataFrame):
        return None
    if (native := wrapped.to_native()) is not frame:
        return native
    # The way to Arrow adds the index of a pandas-like frame as columns, after the others.
    return wrapped.to_arrow().select(range(len(wrapped.columns)))


def _refuse_lazy(values: Any, argument: str, label: Label = None) -> None:
    raise lazy_error(argument, values)


_READERS: dict[tuple[str, str, str], Callable[..., Any]] = {
    ("frame", "pandas", "DataFrame"): _pandas_frame,
    ("series", "pandas", "Series"): _pandas_series,
    ("series", "pandas", "Index"): _pandas_series,
    ("frame", "polars", "DataFrame"): _polars_frame,
    ("frame", "polars", "LazyFrame"): _refuse_lazy,
    ("series", "polars", "Series"): _polars_series,
    ("frame", "pyarrow", "Table"): _arrow_table,
    ("frame", "pyarrow", "RecordBatch"): _arrow_table,
    ("series", "pyarrow", "Array"): _arrow_column,
    ("series", "pyarrow", "ChunkedArray"): _arrow_column,
    ("frame", "dask", "DaskMethodsMixin"): _refuse_lazy,
}


@cache
def _reader(kind: type, shape: str) -> Callable[..., Any] | None:
    """Goes by the names of classes, so that no library is imported to learn that it is not in use."""
    for base in kind.__mro__:
        if reader := _READERS.get((shape, base.__module__.partition(".")[0], base.__name__)):
            return reader
    return _other_frame if shape == "frame" and hasattr(kind, "columns") else None
