"""The public summary of a set of rows."""

from dataclasses import dataclass
from typing import Any


@dataclass(slots=True, eq=False)
class Moments:
    table: Any
    feature_names: list[str] | None
    flat_target: bool
