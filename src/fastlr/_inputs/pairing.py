"""Rows are paired by position. A pandas index can show that this would pair the wrong ones."""

import sys
from itertools import combinations
from typing import Any

import numpy as np

_SAMPLED_LABELS = 16


def row_index(values: Any) -> Any:
    """The pandas index of a frame or series, under Narwhals too, or None."""
    if values is None or type(values) is np.ndarray or (pandas := sys.modules.get("pandas")) is None:
        return None
    if isinstance(values, (pandas.DataFrame, pandas.Series)):
        return values.index
    return row_index(values.to_native()) if type(values).__module__.startswith("narwhals.") else None


def first_index(*arguments: Any) -> Any:
    """The pandas index of the first argument that has one, or None."""
    for values in arguments:
        if (index := row_index(values)) is not None:
            return index
    return None


def check_row_order(**arguments: Any) -> None:
    """Refuses any two arguments, as the user gave them, whose indexes hold the same labels in another order."""
    indexes = [(name, index) for name, values in arguments.items() if (index := row_index(values)) is not None]
    for (first, expected), (second, index) in combinations(indexes, 2):
        if _is_permutation(index, expected):
            raise ValueError(
                f"The index of {second} has the labels of {first}'s in another order, so their rows may not match. "
                f"Pass {second}.loc[{first}.index] to pair the rows by label, "
                f"or {second}.to_numpy() to pair them by position."
            )


def _is_permutation(index: Any, other: Any) -> bool:
    if index.equals(other) or len(index) != len(other) or index.nlevels != other.nlevels:
        return False
    # A few labels tell most unrelated indexes apart, for much less than hashing them all.
    sample = index[:: len(index) // _SAMPLED_LABELS + 1]
    if index.isin(sample).sum() != other.isin(sample).sum():
        return False
    codes, other_codes = np.split(index.append(other).factorize(use_na_sentinel=False)[0], 2)
    return not np.array_equal(codes, other_codes) and np.array_equal(np.bincount(codes), np.bincount(other_codes))
