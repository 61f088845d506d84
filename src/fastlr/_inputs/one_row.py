"""The arguments of `learn_one`, as an array for its kernel or as a chunk for `partial_fit`."""

from contextlib import suppress
from typing import Any

import numpy as np

from fastlr._inputs.data import dense_values
from fastlr._inputs.factors import as_table_row
from fastlr._inputs.names import column_names
from fastlr._inputs.parameters import Rule, is_number
from fastlr._inputs.refusals import not_a_row_error
from fastlr._inputs.sparse import is_sparse
from fastlr._inputs.tensors import is_tensor, on_host

DECAY = Rule(lambda v: is_number(v) and 0 < v <= 1, "a number above 0 and at most 1", float)


def plain_row(x: Any, names: list[str] | None) -> Any:
    """An array for any list or tuple, and for a pandas Series with exactly these labels. Otherwise x itself."""
    if isinstance(x, list | tuple):
        with suppress(ValueError, TypeError):
            return np.asarray(x)
    if hasattr(x, "iloc") and x.ndim == 1:
        labels = column_names(x.index.tolist())
        if labels == names and type(labels) is type(names):
            return x.to_numpy()
    return x


def row_as_chunk(x: Any) -> Any:
    """It keeps the row's dtype, and the labels of a pandas Series."""
    if isinstance(x, np.void):
        return as_table_row(x)
    if is_sparse(x) or is_tensor(x):
        x = dense_values(x, "x")
    row = x if isinstance(x, np.ndarray) or hasattr(x, "iloc") else np.array(x, dtype=object)
    if row.ndim != 1:
        raise not_a_row_error(x, row.shape, "partial_fit")
    return row[None] if isinstance(row, np.ndarray) else row.to_frame().T.infer_objects().reset_index(drop=True)


def target_as_chunk(y: Any) -> Any:
    """A number, or a sequence with one for each target."""
    if is_tensor(y):
        y = on_host(y)
    if np.ndim(y) > 1:
        raise ValueError(f"y must be a number, or a 1-D sequence of targets; got shape {np.shape(y)}.")
    return None if y is None else row_as_chunk(y) if np.ndim(y) else np.atleast_1d(y)
