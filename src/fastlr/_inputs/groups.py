"""Group labels of any type become numbers, and rows are put in the order of their groups."""

from collections.abc import Iterator, Mapping, Set, Sized
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import Indices
from fastlr._core.parallel import interruptible
from fastlr._inputs.names import frame_labels, only_column
from fastlr._kernels import order_by_code

# Work on Python objects holds the GIL, so it goes in steps of this many labels, between which Ctrl-C is heard.
_STEP = 1 << 16
# To sort or hash one label takes about as long as this many floating-point operations.
_LABEL_COST = 125
# Each set of ways takes a pass over the rows, so the time doubles with every way.
_MOST_WAYS = 8
_NUMBERS = (int, float, np.integer, np.floating, np.bool_)


def group_rows(groups: Any, n_rows: int) -> tuple[NDArray[Any], Indices, Indices | None]:
    """The sorted labels, where each one's rows start and the last one's end, and the order of the rows.

    The order is None if they are sorted already.
    """
    keys, labels = _as_keys(groups, n_rows)
    if not (keys[1:] < keys[:-1]).any():
        starts = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [n_rows]])
        return keys[starts[:-1]] if labels is None else labels[keys[starts[:-1]]], starts, None
    labels, codes = _number(keys, labels)
    starts = np.append(0, np.cumsum(np.bincount(codes)))
    return labels, starts, order_by_code(codes, starts)


def label_codes(groups: Any, n_rows: int, subject: str = "groups") -> tuple[NDArray[Any], Indices]:
    """The sorted labels, and the position of each row's label among them."""
    return _number(*_as_keys(groups, n_rows, subject))


def cluster_codes(groups: Any, n_rows: int) -> list[Indices]:
    """The rows' codes in each way of clustering: one for each column of a frame or 2-D array, and otherwise one."""
    columns = _label_columns(groups)
    if columns is None:
        return [label_codes(groups, n_rows)[1]]
    if not 1 <= len(columns) <= _MOST_WAYS:
        raise ValueError(
            f"groups must have a row for each of the {n_rows} rows, and a column for each of 1 to {_MOST_WAYS} ways "
            f"to cluster; got {len(columns):,} columns."
        )
    codes = []
    for name, column in columns:
        try:
            codes.append(label_codes(column, n_rows)[1])
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"In column {name!r}: {error}") from None
    return codes


def _label_columns(groups: Any) -> list[tuple[Any, Any]] | None:
    """The name and values of each column, or None for anything but a frame or a 2-D array."""
    names = frame_labels(groups)
    if names is None:
        return list(enumerate(np.asanyarray(groups).T)) if getattr(groups, "ndim", 1) == 2 else None
    if hasattr(type(groups), "iloc"):
        return [(name, groups.iloc[:, position]) for position, name in enumerate(names)]
    # Arrow keeps a pandas index as further columns.
    return [(name, groups[name]) for name in names if not str(name).startswith("__index_level_")]


def _number(keys: NDArray[Any], labels: NDArray[Any] | None) -> tuple[NDArray[Any], Indices]:
    if labels is not None:
        return labels, keys
    if keys.dtype.kind in "iu" and int(keys.max()) - int(lowest := keys.min()) < 4 * len(keys):
        codes = np.subtract(keys, lowest, dtype=np.intp, casting="unsafe")
        is_used = np.bincount(codes) > 0
        labels = np.flatnonzero(is_used).astype(keys.dtype) + lowest
        return labels, codes if is_used.all() else (np.cumsum(is_used) - 1)[codes]
    return interruptible(lambda: np.unique(keys, return_inverse=True), _LABEL_COST * len(keys))


def _as_keys(groups: Any, n_rows: int, subject: str = "groups") -> tuple[NDArray[Any], NDArray[Any] | None]:
    """Numbers that sort as the labels do: the labels themselves, or positions in the labels that come with them."""
    groups = only_column(groups)
    if hasattr(getattr(groups, "type", None), "index_type"):
        # On its way to NumPy, a null in an Arrow dictionary can become another label.
        groups = groups.cast(groups.type.value_type)
    is_pandas = hasattr(type(groups), "factorize") and groups.dtype.kind not in "biuf"
    if is_pandas and (groups.dtype != object or n_rows < 16 * _STEP):
        codes, distinct = interruptible(groups.factorize, _LABEL_COST * n_rows)
        _check_shape(codes, n_rows)
        refuse_missing(codes < 0, subject)
        return _sorted(codes, _as_array(distinct), subject)
    values = _as_array(groups)
    _check_shape(values, n_rows)
    if np.ma.isMaskedArray(groups):
        refuse_missing(np.ma.getmaskarray(groups), subject)
    if values.dtype.kind in "biufmM":
        if values.dtype.kind in "fmM":
            refuse_missing(values != values, subject)
        return values, None
    first_rows: dict[Any, int] = {}
    rows = iter(range(n_rows))
    found = [np.fromiter(map(first_rows.setdefault, part.tolist(), rows), np.intp) for part in _steps(values)]
    firsts, codes = _number(np.concatenate(found), None)
    return _sorted(codes, _gather(values, firsts), subject)


def _steps(values: Any) -> Iterator[Any]:
    by_position = getattr(values, "iloc", values)
    return (by_position[start : start + _STEP] for start in range(0, len(values), _STEP))


def _gather(values: NDArray[Any], positions: Indices) -> NDArray[Any]:
    return np.concatenate([values[part] for part in _steps(positions)])


def _as_array(groups: Any) -> NDArray[Any]:
    if isinstance(groups, Sized) and not isinstance(groups, np.ndarray | Mapping | Set) and len(groups) > _STEP:
        return np.concatenate([_as_array(part) for part in _steps(groups)])
    if isinstance(groups, list | tuple) and not all(issubclass(kind, _NUMBERS) for kind in set(map(type, groups))):
        # NumPy would turn a NaN among strings into the label "nan", and tuples into rows.
        return np.fromiter(groups, object)
    return np.asarray(groups)


def _sorted(codes: Indices, labels: NDArray[Any], subject: str) -> tuple[Indices, NDArray[Any]]:
    is_missing = np.fromiter((_is_missing(label) for part in _steps(labels) for label in part.tolist()), bool)
    if is_missing.any():
        refuse_missing(is_missing[codes], subject)
    try:
        order = _sorting_order(labels)
    except TypeError as error:
        raise TypeError(f"{subject} has labels that cannot be sorted ({error}). Give them all one type.") from None
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places[codes], _gather(labels, order)


def _sorting_order(labels: NDArray[Any]) -> Indices:
    """A sample sort of distinct labels: a few of them divide the rest into short runs, which are sorted in turn."""
    if len(labels) <= _STEP:
        return np.argsort(labels)
    pivots = np.sort(labels[np.random.default_rng(0).integers(len(labels), size=8 * len(labels) // _STEP)])
    runs = np.concatenate([np.searchsorted(pivots, part) for part in _steps(labels)])
    starts = np.append(0, np.cumsum(np.bincount(runs)))
    order = order_by_code(runs, starts)
    for start, stop in pairwise(starts):
        rows = order[start:stop]
        rows[:] = rows[np.argsort(labels[rows])]
    return order


def _check_shape(values: NDArray[Any], n_rows: int) -> None:
    if values.shape != (n_rows,):
        raise ValueError(f"groups must have one label for each of the {n_rows} rows; got shape {values.shape}.")


def refuse_missing(is_missing: NDArray[np.bool_], subject: str) -> None:
    if is_missing.any():
        raise ValueError(f"{subject} has a missing label in row {is_missing.argmax()}. Label such rows, or drop them.")


def _is_missing(label: Any) -> bool:
    """NaN and NaT differ from themselves, and pandas's NA cannot say whether it does."""
    if isinstance(label, tuple):
        return any(map(_is_missing, label))
    is_itself = label == label
    return label is None or not isinstance(is_itself, bool | np.bool_) or not is_itself
