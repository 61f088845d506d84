"""X with categorical columns becomes numeric columns and the codes of its factors."""

import reprlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from fastlr._core.data import Dataset, Features
from fastlr._core.levels.coding import Coding
from fastlr._core.levels.rows import MixedData, MixedFeatures
from fastlr._inputs.arrays import as_array
from fastlr._inputs.data import as_dataset, as_features, check_two_dimensions, refuse_empty
from fastlr._inputs.frames import frame_columns, from_columns, series_values
from fastlr._inputs.levels import is_categorical, read_levels
from fastlr._inputs.parameters import NONE, Rule, is_integer
from fastlr._inputs.refusals import factor_advice, not_a_row_error
from fastlr._inputs.sparse import is_sparse

# Columns that are factors whatever their dtype, by the name of the argument that lists them.
Listed = dict[str, Any]


def _is_selection(value: Any) -> bool:
    items = [value] if isinstance(value, str) or is_integer(value) else value
    if not (isinstance(items, list | tuple | range) or np.ndim(items) == 1):
        return False
    return all(isinstance(item, str | bool | np.bool_) or is_integer(item) for item in items)


SELECTION = NONE | Rule(
    _is_selection,
    "a list of column names or positions",
    lambda v: [v] if isinstance(v, str) or is_integer(v) else list(v) or None,
)
Selection = Annotated[Any, SELECTION]


def read_data(
    X: Any, y: Any, sample_weight: Any, listed: Listed | None, allow_all_zero: bool = False
) -> Dataset | MixedData:
    """`as_dataset`, for X that may have factors."""
    features = read_features(X, listed)
    if isinstance(features, Features):
        return as_dataset(X, y, sample_weight, allow_all_zero, features)
    data = as_dataset(X, y, sample_weight, allow_all_zero, features.numeric)
    return MixedData(features, data.y, data.weights)


def read_features(X: Any, listed: Listed | None) -> Features | MixedFeatures:
    """`as_features`, for X that may have factors."""
    if not listed:
        try:
            return as_features(X)  # To look for categorical dtypes first would slow every small frame.
        except ValueError as error:
            if not factor_advice(error):
                raise
    try:
        return Columns.of(X).read(listed)
    except ValueError as error:
        if advice := factor_advice(error):
            raise ValueError(advice) from None
        raise


def as_table_row(x: Any) -> Any:
    """One row of numbers and labels, as a table."""
    if isinstance(x, np.void):
        return np.array([x])
    if np.ndim(row := np.array(x, dtype=object)) != 1:
        raise not_a_row_error(x, row.shape, "predict")
    return x.to_frame().T if hasattr(x, "iloc") else row[None]


def positions_of(selection: Iterable[Any], n_columns: int, names: list[str] | None, argument: str) -> list[int]:
    """Of the columns that a checked selection names, numbers or masks, in its order and without repeats."""
    items = list(selection)
    if all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != n_columns:
            raise ValueError(f"{argument} has {len(items)} flags, but X has {n_columns} columns. Give one per column.")
        return np.flatnonzero(items).tolist()
    positions = []
    for item in items:
        if not isinstance(item, str):
            if not -n_columns <= item < n_columns:
                raise ValueError(f"{argument} has the position {item}, but X has {n_columns} columns.")
            positions.append(int(item) % n_columns)
        elif not names:
            raise ValueError(f"{argument} names {item!r}, but the columns of X have no names. Give its position.")
        elif names.count(item) != 1:
            cause = "has several such columns" if item in names else f"has only {reprlib.repr(list(names))}"
            raise ValueError(f"{argument} names {item!r}, but X {cause}.")
        else:
            positions.append(names.index(item))
    return list(dict.fromkeys(positions))


@dataclass(slots=True, eq=False)
class Columns:
    """X's columns as its library gives them, not yet checked."""

    X: Any
    values: list[Any]
    names: list[str] | None

    @classmethod
    def of(cls, X: Any) -> "Columns":
        if (found := frame_columns(X, "X")) is not None:
            return cls(X, *found)
        if is_sparse(X):
            raise TypeError("Sparse X cannot have categorical or absorbed columns. Pass a data frame or an array.")
        array = as_array(X, "X")
        if (fields := array.dtype.names) and array.ndim == 1:
            return cls(X, [array[name] for name in fields], list(fields))
        check_two_dimensions(X, array.shape)
        return cls(X, list(array.T), None)

    def read(self, listed: Listed | None) -> Features | MixedFeatures:
        chosen = {j for j, column in enumerate(self.values) if is_categorical(column)}
        for argument, selection in (listed or {}).items():
            chosen.update(positions_of(selection, len(self.values), self.names, argument))
        return self.mixed(chosen) if chosen else as_features(self.X)

    def mixed(self, factors: Iterable[int], only_used: bool = False) -> MixedFeatures:
        """`only_used` spares a few rows the cost of a long list of categories."""
        n_rows, labels = len(self.values[0]), self.names or range(len(self.values))
        refuse_empty((n_rows, len(self.values)))
        read = {j: read_levels(self.values[j], f"Column {labels[j]!r} of X", only_used) for j in sorted(factors)}
        coding = Coding(len(self.values), {j: levels for j, (levels, _) in read.items()}, self.names)
        others = [j for j in range(len(self.values)) if j not in read]
        columns = [series_values(self.values[j], "X", labels[j]) for j in others]
        arrays = [self.values[j] if column is None else column for j, column in zip(others, columns, strict=True)]
        numeric = from_columns(arrays or [np.broadcast_to(0.0, n_rows)], n_rows, [labels[j] for j in others], "X")  # type: ignore[misc]
        return MixedFeatures(numeric, [read[j][1] for j in coding.spans], list(map(len, coding.spans.values())), coding)
