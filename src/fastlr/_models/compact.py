"""What an estimator keeps when it only has to predict."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np

from fastlr._core.levels.encoding import Effects, Encoding
from fastlr._models.attributes import Attribute
from fastlr._models.saving.state import Unsaved


def compact_parameter(value: Any) -> Any:
    """Splitters, lists of folds, generators and Gram matrices may be of any size, and only `fit` reads them."""
    cells = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else [value]
    is_flat = isinstance(value, range | Unsaved) or getattr(value, "ndim", 2) <= 1
    if is_flat or all(cell is None or isinstance(cell, Number | str | np.generic) for cell in cells):
        return deepcopy(value)
    return Unsaved(type(value).__name__)


def compact_fit(attributes: Mapping[str, Attribute], values: dict[str, Any]) -> dict[str, Any]:
    """What a user's subclass has added stays, since its `predict` may need that."""
    kept = {name: value for name, value in values.items() if name not in attributes or attributes[name].is_kept}
    encoding: Encoding | None = kept.get("encoding_")
    if encoding and encoding.absorbed:
        kept["encoding_"] = replace(encoding, absorbed=Effects(encoding.absorbed.columns, encoding.absorbed.effects))
    return deepcopy(kept) | {"is_compact_": True}
