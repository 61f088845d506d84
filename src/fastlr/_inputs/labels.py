"""Group labels of any type become numbers, and rows are put in the order of their groups."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.groups import order_by_code
from fastlr._solvers.dataset import Indices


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


def label_codes(groups: Any, n_rows: int) -> tuple[NDArray[Any], Indices]:
    """The sorted labels, and the position of each row's label among them."""
    return _number(*_as_keys(groups, n_rows))


def _number(keys: NDArray[Any], labels: NDArray[Any] | None) -> tuple[NDArray[Any], Indices]:
    if labels is not None:
        return labels, keys
    if keys.dtype.kind in "iu" and int(keys.max()) - int(lowest := keys.min()) < 4 * len(keys):
        codes = np.subtract(keys, lowest, dtype=np.intp, casting="unsafe")
        is_used = np.bincount(codes) > 0
        labels = np.flatnonzero(is_used).astype(keys.dtype) + lowest
        return labels, codes if is_used.all() else (np.cumsum(is_used) - 1)[codes]
    return np.unique(keys, return_inverse=True)


def _as_keys(groups: Any, n_rows: int) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """Numbers that sort as the labels do: the labels themselves, or positions in the labels that come with them."""
    if hasattr(groups, "factorize") and groups.dtype.kind not in "biuf":
        codes, distinct = groups.factorize()
        _check_shape(codes, n_rows)
        _refuse_missing(codes < 0)
        return _sorted(codes, np.asarray(distinct))
    values = np.asarray(groups)
    if isinstance(groups, list | tuple) and values.dtype.kind not in "biuf":
        # NumPy would turn a NaN among strings into the label "nan", and tuples into rows.
        values = np.fromiter(groups, object)
    _check_shape(values, n_rows)
    if np.ma.isMaskedArray(groups):
        _refuse_missing(np.ma.getmaskarray(groups))
    if values.dtype.kind in "biufmM":
        if values.dtype.kind in "fmM":
            _refuse_missing(values != values)
        return values, None
    items = values.tolist()
    places = {label: place for place, label in enumerate(dict.fromkeys(items))}
    codes = np.fromiter(map(places.__getitem__, items), np.intp, n_rows)
    _refuse_missing(np.array([_is_missing(label) for label in places])[codes])
    return _sorted(codes, np.fromiter(places, object).astype(values.dtype))


def _sorted(codes: Indices, labels: NDArray[Any]) -> tuple[Indices, NDArray[Any]]:
    try:
        order = np.argsort(labels)
    except TypeError as error:
        raise TypeError(f"The labels in groups cannot be sorted ({error}). Give them all one type.") from None
    return np.argsort(order)[codes], labels[order]


def _check_shape(values: NDArray[Any], n_rows: int) -> None:
    if values.shape != (n_rows,):
        raise ValueError(f"groups must have one label for each of the {n_rows} rows; got shape {values.shape}.")


def _refuse_missing(is_missing: NDArray[np.bool_]) -> None:
    if is_missing.any():
        raise ValueError(f"groups has a missing label in row {is_missing.argmax()}. Label such rows, or drop them.")


def _is_missing(label: Any) -> bool:
    """NaN and NaT differ from themselves, and pandas's NA cannot say whether it does."""
    is_itself = label == label
    return label is None or not isinstance(is_itself, bool | np.bool_) or not is_itself
