"""Several columns of labels: each a way to cluster, or together the key of a group."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import Indices
from fastlr._core.grouping import Grouping
from fastlr._inputs.groups import Coded, group_rows, label_codes
from fastlr._inputs.names import frame_labels
from fastlr._inputs.pairing import check_row_order

# The name and the values of each column.
Columns = list[tuple[Any, Any]]

# Each set of ways takes a pass over the rows, so the time doubles with every way.
_MOST_WAYS = 8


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
    return [codes for _, codes in _code_each(columns, n_rows)]


def rows_by_key(groups: Any, n_rows: int) -> Grouping:
    """`group_rows`, where several columns make a tuple of labels for each group."""
    if (columns := _key_columns(groups)) is None:
        return group_rows(groups, n_rows)
    keys, codes = _combined(columns, n_rows)
    return replace(group_rows(codes, n_rows), labels=keys)


def key_codes(groups: Any, n_rows: int) -> Coded:
    """`label_codes`, where several columns make a tuple of labels for each group."""
    columns = _key_columns(groups)
    return label_codes(groups, n_rows) if columns is None else _combined(columns, n_rows)


def key_names(groups: Any) -> list[str] | None:
    """The names of several label columns, or their positions. None for one column."""
    columns = _key_columns(groups) or []
    return [str(name) for name, _ in columns] if len(columns) > 1 else None


def check_key_order(groups: Any, **others: Any) -> None:
    """`check_row_order`, for `groups` that may be a list of columns."""
    if isinstance(groups, list | tuple) and groups and _is_column(groups[0]):
        others |= {f"groups[{position}]": column for position, column in enumerate(groups)}
    check_row_order(**others, groups=groups)


def _is_column(values: Any) -> bool:
    return hasattr(values, "__array__") and hasattr(values, "__len__") and not isinstance(values, np.generic)


def _key_columns(groups: Any) -> Columns | None:
    """None for anything that is to be read as one column."""
    if type(groups) is np.ndarray and groups.ndim == 1:
        return None
    if not isinstance(groups, list | tuple):
        return _label_columns(groups) or None
    if not (groups and _is_column(groups[0])):
        return None
    return [(getattr(column, "name", None) or position, column) for position, column in enumerate(groups)]


def _label_columns(groups: Any) -> Columns | None:
    """None for anything but a frame or a 2-D array."""
    names = frame_labels(groups)
    if names is None:
        return list(enumerate(np.asanyarray(groups).T)) if getattr(groups, "ndim", 1) == 2 else None
    if hasattr(type(groups), "iloc"):
        return [(name, groups.iloc[:, position]) for position, name in enumerate(names)]
    # Arrow keeps a pandas index as further columns.
    return [(name, groups[name]) for name in names if not str(name).startswith("__index_level_")]


def _code_each(columns: Columns, n_rows: int) -> list[Coded]:
    coded = []
    for name, column in columns:
        try:
            coded.append(label_codes(column, n_rows))
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"In column {name!r}: {error}") from None
    return coded


def _combined(columns: Columns, n_rows: int) -> Coded:
    """The combinations that occur, sorted by the first column, then by the second, and so on."""
    (labels, codes), *others = _code_each(columns, n_rows)
    if not others:
        return labels, codes
    parts = [labels]
    for labels, own in others:
        pairs, codes = label_codes(codes * len(labels) + own, n_rows)
        parts = [*(part[pairs // len(labels)] for part in parts), labels[pairs % len(labels)]]
    return np.fromiter(zip(*map(_as_objects, parts), strict=True), object), codes


def _as_objects(labels: NDArray[Any]) -> list[Any]:
    """Times of any unit become equal objects. `tolist` alone would give integers for nanoseconds."""
    if labels.dtype.kind not in "mM":
        return list(labels.tolist())
    coarse = labels.astype(f"{labels.dtype.kind}8[us]")
    return [
        plain if is_exact else label
        for label, plain, is_exact in zip(labels, coarse.tolist(), coarse == labels, strict=True)
    ]
