"""Group labels of any type become something that sorts and compares quickly."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_cluster_keys(groups: Any, n_rows: int) -> NDArray[Any]:
    """One number per row, equal exactly where the labels are equal."""
    # In a list, NumPy would turn a NaN among strings into the label "nan".
    labels = np.asarray(groups, dtype=object if isinstance(groups, list | tuple) else None)
    if labels.shape != (n_rows,):
        raise ValueError(f"groups must have one label for each of the {n_rows} rows; got shape {labels.shape}.")
    if labels.dtype.kind in "biufmM":
        keys, is_missing = labels, labels != labels
    else:
        codes: dict[Any, int] = {}
        keys = np.array([codes.setdefault(label, len(codes)) for label in labels.tolist()])
        is_missing = np.array([_is_missing(label) for label in codes])[keys]
    is_missing |= np.ma.getmask(groups) if np.ma.isMaskedArray(groups) else False
    if is_missing.any():
        raise ValueError(f"groups has a missing label in row {is_missing.argmax()}. Give every row a cluster.")
    return keys


def _is_missing(label: Any) -> bool:
    """NaN and NaT differ from themselves, and pandas's NA cannot say whether it does."""
    is_itself = label == label
    return label is None or not isinstance(is_itself, bool | np.bool_) or not is_itself
