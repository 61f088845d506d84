"""Column names, and the check that new data has the columns that a model was fitted on."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NAMES_SHOWN = 5


def column_names(labels: list[Any]) -> list[str] | None:
    """Labels count as names if any is a string. pandas' default labels, 0 to p − 1, do not."""
    kinds = set(map(type, labels))
    if kinds == {str}:
        return labels
    return list(map(str, labels)) if any(issubclass(kind, str) for kind in kinds) else None


def name_array(names: Iterable[str]) -> NDArray[Any]:
    """Names in the form that scikit-learn keeps them in."""
    return np.array(list(names), dtype=object)


def check_columns(
    n_columns: int, names: list[str] | None, n_expected: int, expected: Iterable[str] | None, owner: str
) -> None:
    """Names are compared where both sides have them. The wording is what scikit-learn's checks look for."""
    if names is not None and expected is not None and names != (fitted := list(expected)):
        raise ValueError(_name_mismatch(names, fitted))
    if n_columns != n_expected:
        raise ValueError(f"X has {n_columns} features, but {owner} is expecting {n_expected} features as input.")


def _name_mismatch(names: list[str], expected: list[str]) -> str:
    unseen, missing = sorted(set(names) - set(expected)), sorted(set(expected) - set(names))
    lines = ["The feature names should match those that were passed during fit."]
    if unseen:
        lines += ["Feature names unseen at fit time:", *_listed(unseen)]
    if missing:
        lines += ["Feature names seen at fit time, yet now missing:", *_listed(missing)]
    if not unseen and not missing:
        moved = [f"{new} is where {old} was" for new, old in zip(names, expected, strict=False) if new != old]
        lines += ["Feature names must be in the same order as they were in fit.", *_listed(moved)]
    return "\n".join([*lines, "Select the fitted columns, in their order: X[list(model.feature_names_in_)]."])


def _listed(items: list[str]) -> list[str]:
    return [f"- {item}" for item in items[:_NAMES_SHOWN]] + ["- ..."] * (len(items) > _NAMES_SHOWN)
