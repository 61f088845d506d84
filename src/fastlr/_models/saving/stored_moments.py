"""A table of moments as plain values, and back. The kernels trust what passes here."""

from typing import Any

import numpy as np

from fastlr._core.moments.table import MomentTable
from fastlr._inputs.parameters import is_integer
from fastlr._models.saving.state import State, check_keys

TABLE_KEYS = {"products", "means", "squares", "rounding", "exponents", "n_rows"}


def table_fields(table: MomentTable) -> State:
    """The cross-products are symmetric, so only those on and above the diagonal are kept."""
    products, means, squares = table.packed()
    fields = {"products": products, "means": means, "squares": squares}
    return fields | {"rounding": table.rounding, "exponents": table.exponents, "n_rows": int(table.n_rows)}


def table_from(fields: Any) -> MomentTable:
    check_keys(fields, TABLE_KEYS, "Its moments")
    rounding, exponents, n_rows = fields["rounding"], fields["exponents"], fields["n_rows"]
    is_valid = is_array(rounding, np.float64) and rounding.ndim == 1 and rounding.size
    require(
        is_valid and rounding.min() > 0 and rounding.max() < 1, "Its rounding must hold one small number per feature."
    )
    products, means, squares = parts = [fields[name] for name in ("products", "means", "squares")]
    require(
        all(is_array(part, np.float64) and part.ndim == 2 for part in parts), "Its cells must be arrays of float64."
    )
    p, width = len(rounding), means.shape[1]
    is_valid = means.shape == squares.shape == (2, width) and products.shape == (2, p * (width - 1) - p * (p - 1) // 2)
    require(is_valid and width > p + 1, "The shapes of its cells disagree with its rounding or with one another.")
    require(all(np.isfinite(part).all() for part in parts), "Its cells are not all finite.")
    require(means[0, -1] >= 0 and squares[0, :-1].min() >= 0, "It has a negative weight or sum of squares.")
    require(is_integer(n_rows) and n_rows >= 0 and (n_rows > 0) == (means[0, -1] > 0), "Its n_rows is not valid.")
    is_valid = exponents is None or (is_array(exponents, np.int64, width) and abs(exponents * 1.0).max() < 4096)
    require(is_valid, "Its exponents must hold one binary exponent per column.")
    return MomentTable.unpacked(products, means, squares, np.array(rounding), n_rows, exponents)


def without_square(fields: Any) -> Any:
    """Migrates the moments of format version 1, which held the whole table as `cells`."""
    require(isinstance(fields, dict) and "cells" in fields, "Its moments lack cells.")
    cells = fields["cells"]
    require(is_array(cells, np.float64) and cells.ndim == 3, "Its cells must be a 3-D array of float64.")
    require(len(cells) == 2 and 2 < cells.shape[1] <= cells.shape[2], f"Its cells cannot have the shape {cells.shape}.")
    parts = dict(zip(("products", "means", "squares"), MomentTable(cells, cells, 0).packed(), strict=True))
    return {name: value for name, value in fields.items() if name != "cells"} | parts


def is_array(value: Any, dtype: type, length: int | None = None) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == dtype and (length is None or value.shape == (length,))


def are_strings(values: Any, length: int) -> bool:
    return is_array(values, object, length) and all(isinstance(value, str) for value in values)


def require(condition: Any, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)
