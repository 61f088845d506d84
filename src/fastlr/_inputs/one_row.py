"""The arguments of `learn_one`, as a chunk for `partial_fit`."""

from typing import Any

import numpy as np

from fastlr._inputs.factors import as_table_row
from fastlr._inputs.parameters import Rule, is_number

DECAY = Rule(lambda v: is_number(v) and 0 < v <= 1, "a number above 0 and at most 1", float)


def row_as_chunk(x: Any) -> Any:
    """It keeps the row's dtype, and the labels of a pandas Series."""
    if isinstance(x, np.void):
        return as_table_row(x)
    row = x if isinstance(x, np.ndarray) or hasattr(x, "iloc") else np.array(x, dtype=object)
    if row.ndim != 1:
        raise ValueError(f"x must be one row as a 1-D sequence; got shape {row.shape}. For 2-D X, use partial_fit.")
    return row[None] if isinstance(row, np.ndarray) else row.to_frame().T.infer_objects().reset_index(drop=True)


def target_as_chunk(y: Any) -> Any:
    """A number, or a sequence with one for each target."""
    if np.ndim(y) > 1:
        raise ValueError(f"y must be a number, or a 1-D sequence of targets; got shape {np.shape(y)}.")
    return None if y is None else row_as_chunk(y) if np.ndim(y) else np.atleast_1d(y)
