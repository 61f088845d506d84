"""What stored moments must look like, since the kernels trust their shapes."""

from typing import Any

import numpy as np

from fastlr._inputs.parameters import FLAG, is_integer
from fastlr._models.saving.state import State, check_keys


def check_moments(fields: State) -> None:
    required = {"cells", "rounding", "exponents", "n_rows", "feature_names", "flat_target"}
    check_keys(fields, required, "Its moments", optional={"feature_labels", "target_labels"})
    cells, names, exponents = fields["cells"], fields["feature_names"], fields["exponents"]
    _require(_is_array(cells, np.float64) and cells.ndim == 3, "Its cells must be a 3-D array of float64.")
    planes, height, width = cells.shape
    n_features, n_targets = height - 2, width - height + 1
    _require(planes == 2 and min(n_features, n_targets) > 0, f"Its cells cannot have the shape {cells.shape}.")
    _require(np.isfinite(cells).all(), "Its cells are not all finite.")
    weight = cells[0, -2, -1]
    _require(weight >= 0 and cells[0, -1, :-1].min() >= 0, "It has a negative weight or sum of squares.")
    n_rows = fields["n_rows"]
    _require(is_integer(n_rows) and n_rows >= 0 and (n_rows > 0) == (weight > 0), "Its n_rows is not valid.")
    FLAG.check("flat_target", fields["flat_target"])
    _require(n_targets == 1 or not fields["flat_target"], "It has several targets, yet says that y was 1-D.")
    rounding = fields["rounding"]
    is_valid = _is_array(rounding, np.float64, n_features) and rounding.min() > 0 and rounding.max() < 1
    _require(is_valid, "Its rounding must hold one small number per feature.")
    is_valid = exponents is None or (_is_array(exponents, np.int64, width) and abs(exponents * 1.0).max() < 4096)
    _require(is_valid, "Its exponents must hold one binary exponent per column.")
    _require(names is None or _are_strings(names, n_features), "Its feature_names must hold one string per feature.")
    for key, count in (("feature_labels", n_features), ("target_labels", n_targets)):
        is_valid = key not in fields or _are_strings(fields[key], count) or _are_strings(fields[key], 0)
        _require(is_valid, f"Its {key} must hold one string per column, or none.")


def _is_array(value: Any, dtype: type, length: int | None = None) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == dtype and (length is None or value.shape == (length,))


def _are_strings(values: Any, length: int) -> bool:
    return _is_array(values, object, length) and all(isinstance(value, str) for value in values)


def _require(condition: Any, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)
