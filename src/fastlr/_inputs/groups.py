"""A column of labels of any type becomes numbers, and rows are put in the order of their groups."""

import sys
from collections.abc import Iterator, Mapping, Set, Sized
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import Indices
from fastlr._core.grouping import Grouping
from fastlr._core.parallel import interruptible
from fastlr._inputs.names import only_column
from fastlr._kernels import code_starts, number_items, number_texts, order_by_code, renumber, sorted_starts

# Labels, and each row's position among them.
Coded = tuple[NDArray[Any], Indices]

# Work on Python objects holds the GIL, so it goes in steps of this many labels, between which Ctrl-C is heard.
_STEP = 1 << 16
# To sort or hash one label takes about as long as this many floating-point operations.
_LABEL_COST = 125
# With more distinct numbers, a hash table leaves the cache, and sorting is quicker.
_MOST_HASHED = 1 << 16
# With fewer rows, hashing takes less time than the calls that count whole numbers.
_FEWEST_COUNTED = 2000
_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_ARROW_TEXT = ("string", "large_string", "string_view")


def group_rows(groups: Any, n_rows: int) -> Grouping:
    keys, labels = _as_keys(groups, n_rows)
    if (starts := _sorted_starts(keys)) is not None:
        return Grouping(keys[starts[:-1]] if labels is None else labels, starts)
    labels, codes = _number(keys, labels)
    return Grouping(labels, code_starts(codes, len(labels)), codes)


def label_codes(groups: Any, n_rows: int, subject: str = "groups") -> Coded:
    """The sorted labels, and the position of each row's label among them."""
    return _number(*_as_keys(groups, n_rows, subject))


def _sorted_starts(keys: NDArray[Any]) -> Indices | None:
    if keys.dtype == np.int64:
        return sorted_starts(keys)
    if (keys[1:] < keys[:-1]).any():
        return None
    return np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [len(keys)]])


def _number(keys: NDArray[Any], labels: NDArray[Any] | None) -> Coded:
    if labels is not None:
        return labels, keys
    kind, count = keys.dtype.kind, len(keys)
    if kind in "iu" and count >= _FEWEST_COUNTED and int(keys.max()) - int(lowest := keys.min()) < 4 * count:
        codes = np.subtract(keys, lowest, dtype=np.intp, casting="unsafe")
        is_used = np.bincount(codes) > 0
        labels = np.flatnonzero(is_used).astype(keys.dtype) + lowest
        return labels, codes if is_used.all() else (np.cumsum(is_used) - 1)[codes]
    # Equal numbers may differ in their bytes, as 0.0 and -0.0 do.
    if found := number_items(keys, _MOST_HASHED):
        codes, firsts = found
        distinct = keys[firsts]
        labels = np.sort(distinct) if kind in "iumM" else np.unique(distinct)
        renumber(codes, labels.searchsorted(distinct))
        return labels, codes
    return interruptible(lambda: np.unique(keys, return_inverse=True), _LABEL_COST * count)


def _as_keys(groups: Any, n_rows: int, subject: str = "groups") -> tuple[NDArray[Any], NDArray[Any] | None]:
    """Numbers that sort as the labels do: the labels themselves, or positions in the labels that come with them."""
    if type(groups) is np.ndarray:
        values = groups
    else:
        groups = only_column(groups)
        if found := _from_library(groups, n_rows, subject):
            return _sorted(*found, subject)
        values = _as_array(groups)
    _check_shape(values.shape, n_rows)
    if values is not groups and np.ma.isMaskedArray(groups):
        refuse_missing(np.ma.getmaskarray(groups), subject)
    kind = values.dtype.kind
    if kind in "biufmM":
        if kind in "fmM":
            refuse_missing(values != values, subject)
        return values if values.flags.aligned else values.copy(), None
    if kind in "US":
        codes, firsts = number_items(values)
        return _sorted(values[firsts], codes, subject)
    first_rows: dict[Any, int] = {}
    rows = iter(range(n_rows))
    parts = [np.fromiter(map(first_rows.setdefault, part.tolist(), rows), np.intp) for part in _steps(values)]
    firsts, codes = _number(np.concatenate(parts), None)
    return _sorted(*_without_gaps(_gather(values, firsts), codes, subject), subject)


def _from_library(column: Any, n_rows: int, subject: str) -> Coded | None:
    """Text and categories of pandas, Polars and Arrow, without a Python object for each row. Labels are unsorted."""
    library = type(column).__module__.partition(".")[0]
    if hasattr(type(column), "factorize"):
        return _from_pandas(column, n_rows, subject)
    if library == "polars" and type(getattr(column, "dtype", None)).__name__ in ("String", "Categorical", "Enum"):
        _check_shape(column.shape, n_rows)
        if column.null_count():
            refuse_missing(column.is_null().to_numpy(), subject)
        if type(column.dtype).__name__ == "String":
            return number_texts(column)
        codes, firsts = number_items(column.to_physical().to_numpy())
        return column.gather(firsts).cast(str).to_numpy(), codes
    if library == "pyarrow" and hasattr(column, "null_count"):
        return _from_arrow(column, n_rows, subject)
    return None


def _from_pandas(column: Any, n_rows: int, subject: str) -> Coded | None:
    if column.dtype.kind in "biuf" or (column.dtype == object and n_rows >= 16 * _STEP):
        return None
    if getattr(column.dtype, "storage", None) == "pyarrow":
        found = _from_arrow(getattr(column, "array", column).__arrow_array__(), n_rows, subject)
        if found:
            return found
    codes, distinct = interruptible(column.factorize, _LABEL_COST * n_rows)
    _check_shape(codes.shape, n_rows)
    refuse_missing(codes < 0, subject)
    return _without_gaps(_as_array(distinct), np.require(codes, np.intp, ["C", "W"]), subject)


def _from_arrow(column: Any, n_rows: int, subject: str) -> Coded | None:
    is_dictionary = hasattr(column.type, "index_type")
    if not (is_dictionary or str(column.type) in _ARROW_TEXT):
        return None
    _check_shape((len(column),), n_rows)
    if column.null_count:
        refuse_missing(np.asarray(column.is_null()), subject)
    chunks = getattr(column, "chunks", [column])
    if not is_dictionary:
        stream = sys.modules["pyarrow"].chunked_array(chunks)
        return number_texts(stream) if hasattr(stream, "__arrow_c_stream__") else None
    # Each chunk has its own dictionary, which may hold a null, a label twice, or one that no row has.
    found = [number_items(chunk.indices.to_numpy()) for chunk in chunks]
    used = [chunk.dictionary.take(chunk.indices.take(firsts)) for chunk, (_, firsts) in zip(chunks, found, strict=True)]
    offsets = np.cumsum([0, *map(len, used)])
    entries = np.concatenate([codes + offset for (codes, _), offset in zip(found, offsets, strict=False)])
    values = sys.modules["pyarrow"].concat_arrays(used)
    if values.null_count:
        refuse_missing(np.asarray(values.is_null())[entries], subject)
    distinct = values.dictionary_encode()
    codes = distinct.indices.to_numpy().astype(np.intp).take(entries)
    return _without_gaps(np.asarray(distinct.dictionary), codes, subject)


def _steps(values: Any) -> Iterator[Any]:
    by_position = getattr(values, "iloc", values)
    return (by_position[start : start + _STEP] for start in range(0, len(values), _STEP))


def _gather(values: NDArray[Any], positions: Indices) -> NDArray[Any]:
    if len(positions) <= _STEP:
        return values[positions]
    return np.concatenate([values[part] for part in _steps(positions)])


def _as_array(groups: Any) -> NDArray[Any]:
    if isinstance(groups, Sized) and not isinstance(groups, np.ndarray | Mapping | Set) and len(groups) > _STEP:
        return np.concatenate([_as_array(part) for part in _steps(groups)])
    if isinstance(groups, list | tuple) and not all(issubclass(kind, _NUMBERS) for kind in set(map(type, groups))):
        # NumPy would turn a NaN among strings into the label "nan", and tuples into rows.
        return np.fromiter(groups, object)
    return np.asarray(groups)


def _without_gaps(labels: NDArray[Any], codes: Indices, subject: str) -> Coded:
    is_missing = np.fromiter((_is_missing(label) for part in _steps(labels) for label in part.tolist()), bool)
    if is_missing.any():
        refuse_missing(is_missing[codes], subject)
    return labels, codes


def _sorted(labels: NDArray[Any], codes: Indices, subject: str) -> tuple[Indices, NDArray[Any]]:
    """Changes `codes` in place."""
    try:
        order = _sorting_order(labels)
    except TypeError as error:
        raise TypeError(f"{subject} has labels that cannot be sorted ({error}). Give them all one type.") from None
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    renumber(codes, places)
    return codes, _gather(labels, order)


def _sorting_order(labels: NDArray[Any]) -> Indices:
    """A sample sort of distinct labels: a few of them divide the rest into short runs, which are sorted in turn."""
    if len(labels) <= _STEP:
        if labels.dtype != object:
            return labels.argsort()
        # Python compares its own objects several times as fast as NumPy does.
        return np.array(sorted(range(len(labels)), key=labels.tolist().__getitem__), np.intp)
    pivots = np.sort(labels[np.random.default_rng(0).integers(len(labels), size=8 * len(labels) // _STEP)])
    runs = np.concatenate([np.searchsorted(pivots, part) for part in _steps(labels)])
    starts = code_starts(runs, len(pivots) + 1)
    order = order_by_code(runs, starts)
    for start, stop in pairwise(starts):
        rows = order[start:stop]
        rows[:] = rows[np.argsort(labels[rows])]
    return order


def _check_shape(shape: tuple[int, ...], n_rows: int) -> None:
    if shape != (n_rows,):
        raise ValueError(f"groups must have one label for each of the {n_rows} rows; got shape {shape}.")


def refuse_missing(is_missing: NDArray[np.bool_], subject: str) -> None:
    if is_missing.any():
        raise ValueError(f"{subject} has a missing label in row {is_missing.argmax()}. Label such rows, or drop them.")


def _is_missing(label: Any) -> bool:
    """NaN and NaT differ from themselves, and pandas's NA cannot say whether it does."""
    if isinstance(label, tuple):
        return any(map(_is_missing, label))
    is_itself = label == label
    return label is None or not isinstance(is_itself, bool | np.bool_) or not is_itself
