"""`feature_groups` becomes the number of each column's group."""

from typing import Annotated, Any

import numpy as np

from fastlr._core.data import Indices
from fastlr._inputs.names import check_one_per_column, labelled_items, spread_over
from fastlr._inputs.parameters import NONE, Rule, is_number, one_of


def _labels(values: Any) -> list[Any]:
    return list(values) if isinstance(values, list | tuple) else list(np.asarray(values).tolist())


def _are_labels(value: Any) -> bool:
    if type(value) is np.ndarray and value.dtype.kind in "iuU":
        return value.ndim == 1
    items = labelled_items(value)
    if items is None and not (isinstance(value, list | tuple | range) or np.ndim(value) == 1):
        return False
    labels = _labels(value) if items is None else [label for _, label in items]
    return all(label is None or isinstance(label, str | bool) or is_number(label) for label in labels)


FeatureGroups = Annotated[
    Any,
    NONE | one_of("factors") | Rule(_are_labels, "a list, array or dict with one label, text or a number, by column"),
]


def as_groups(value: Any, n_columns: int, names: list[str] | None) -> Indices:
    """From a checked value other than None. A column without a label is a group by itself."""
    if isinstance(value, str):
        return np.arange(n_columns)
    labels = _labels(spread_over(value, n_columns, names, "feature_groups"))
    check_one_per_column(len(labels), n_columns, names, "feature_groups")
    firsts: dict[Any, int] = {}
    return np.array([j if label is None else firsts.setdefault(label, j) for j, label in enumerate(labels)], np.intp)
