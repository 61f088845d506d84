"""The labels of columns and targets, and the checks that keep each with its own values."""

import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NAMES_SHOWN = 5


class Labels(list[str]):
    """Whole numbers, dates or tuples as text. scikit-learn does not count them as feature names.

    Empty for pandas' default labels, 0 to p − 1, which may mean no more than an array's positions.
    """


def column_names(labels: list[Any]) -> list[str]:
    kinds = set(map(type, labels))
    if kinds == {str}:
        return labels
    if any(issubclass(kind, str) for kind in kinds):
        return list(map(str, labels))
    is_default = kinds <= {int, np.int64} and labels == list(range(len(labels)))
    return Labels(() if is_default else map(str, labels))


def frame_labels(values: Any) -> list[Any] | None:
    """The column labels of any library's frame, or None for anything that is not one."""
    if not hasattr(type(values), "columns") or getattr(values, "ndim", 2) != 2:
        return None
    return list(values.column_names if hasattr(type(values), "column_names") else values.columns)


def target_names(y: Any) -> list[str] | None:
    """None for a single target, which cannot be taken for another."""
    labels = frame_labels(y)
    return column_names(labels) if labels and len(labels) > 1 else None


def only_column(values: Any) -> Any:
    """The column of a frame that has just one, and anything else as it is."""
    labels = frame_labels(values)
    return values[labels[0]] if labels and len(labels) == 1 else values


def name_array(names: Iterable[str]) -> NDArray[Any]:
    """Names in the form that scikit-learn keeps them in."""
    return np.array(list(names), dtype=object)


def check_columns(
    n_columns: int, names: list[str] | None, n_expected: int, expected: list[str] | None, owner: str
) -> None:
    """Names are compared where both sides have them. The wording is what scikit-learn's checks look for."""
    if names != expected and (differing := _differing(names, n_columns, expected, n_expected)):
        raise ValueError(_name_mismatch(*differing))
    if n_columns != n_expected:
        raise ValueError(f"X has {n_columns} features, but {owner} is expecting {n_expected} features as input.")


def check_targets(
    names: list[str] | None, expected: list[str] | None, count: int, argument: str, *, may_rename: bool = False
) -> None:
    """With `may_rename`, only a name that is in another place is refused."""
    if differing := _differing(names, count, expected, count):
        names, expected = differing
        if not may_rename or any(new != old and new in expected for new, old in zip(names, expected, strict=False)):
            raise ValueError(
                f"{argument} has the targets {reprlib.repr(names)}, where {reprlib.repr(expected)} are expected. "
                "Select those columns in that order, or pass an array to pair them by position."
            )


def check_added_targets(count: int, expected: int) -> None:
    if count != expected:
        raise ValueError(f"y has {count} targets, but the rows before had {expected}.")


def labelled_items(values: Any) -> list[tuple[str, Any]] | None:
    """The labels and values of a dict or a pandas Series. None for all else, and for a Series' default labels."""
    is_series = hasattr(values, "iloc") and values.ndim == 1 and column_names(values.index.tolist())
    return (
        [(str(label), value) for label, value in values.items()] if is_series or isinstance(values, Mapping) else None
    )


def in_order_of(values: Any, count: int, names: list[str] | None, argument: str) -> Any:
    """One value for each of `count` columns: matched by label if they have labels, and else as they are."""
    items, columns = labelled_items(values), list(names or _positions(count))
    if items is None and hasattr(values, "iloc") and set(columns) == set(_positions(len(values))):
        items = list(zip(_positions(len(values)), values, strict=True))
    if items is None:
        return values
    labels, by_label = [label for label, _ in items], dict(items)
    if labels == columns:
        return [value for _, value in items]
    if by_label.keys() == set(columns) and len(by_label) == len(items):
        return [by_label[name] for name in columns]
    unmatched = sorted(by_label.keys() ^ set(columns)) or [label for label in by_label if labels.count(label) > 1]
    cause = f"these are not on both sides once: {reprlib.repr(unmatched)}" if names else "the columns have no names"
    raise ValueError(
        f"{argument} is matched to the columns by its labels, but {cause}. "
        "Give one value for each column's name, or a list in the order of the columns."
    )


def spread_over(values: Any, count: int, names: list[str] | None, argument: str) -> Any:
    """As `in_order_of`, but labelled values may leave columns out, which get None."""
    if (items := labelled_items(values)) is None:
        return in_order_of(values, count, names, argument)
    columns, by_label = list(names or _positions(count)), dict(items)
    if [label for label, _ in items] == columns:
        return [value for _, value in items]
    if unknown := sorted(by_label.keys() - set(columns)):
        known = f"its columns are {reprlib.repr(columns)}" if names else f"use positions from 0 to {count - 1}"
        raise ValueError(f"{argument} names {reprlib.repr(unknown)}, which X does not have: {known}.")
    if len(by_label) < len(items):
        labels = [label for label, _ in items]
        raise ValueError(f"{argument} names column {max(labels, key=labels.count)!r} twice. Give it one value.")
    return [by_label.get(name) for name in columns]


def column_title(column: int, names: list[str] | None) -> str:
    return repr(names[column]) if names else str(column)


def check_one_per_column(length: int, count: int, names: list[str] | None, argument: str) -> None:
    if length != count:
        title = column_title(min(length, count - 1), names)
        place = f"column {title} has none" if length < count else f"the last is column {title}"
        raise ValueError(f"{argument} has {length} values, but X has {count} columns: {place}. Give one per column.")


def _positions(count: int) -> list[str]:
    return list(map(str, range(count)))


def _differing(
    names: list[str] | None, count: int, expected: list[str] | None, n_expected: int
) -> tuple[list[str], list[str]] | None:
    """Both lists, if they disagree. Default labels count only where the other side has some of them."""
    if names is None or expected is None or not (names or expected):
        return None
    new, old = list(names or _positions(count)), list(expected or _positions(n_expected))
    return (new, old) if new != old and ((names and expected) or set(new) & set(old)) else None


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
    return "\n".join([*lines, f"Select the fitted columns, in their order: {reprlib.repr(expected)}."])


def _listed(items: list[str]) -> list[str]:
    return [f"- {item}" for item in items[:_NAMES_SHOWN]] + ["- ..."] * (len(items) > _NAMES_SHOWN)
