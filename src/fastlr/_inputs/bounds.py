"""`positive`, `lower_bounds` and `upper_bounds` become one checked pair of bounds for each column."""

from typing import Annotated, Any

import numpy as np

from fastlr._core.data import Floats
from fastlr._inputs.names import check_one_per_column, column_title, labelled_items, spread_over
from fastlr._inputs.parameters import NONE, Rule, as_plain

_NO_BOUND = {"lower_bounds": -np.inf, "upper_bounds": np.inf}


def _as_numbers(values: Any, missing: float) -> Floats:
    """None stands for no bound."""
    array = np.asarray(values)
    if array.dtype.kind == "O":
        cells = [missing if value is None else as_plain(value) for value in array.flat]
        array = np.array([float(cell) if type(cell) is int else cell for cell in cells]).reshape(array.shape)
    if array.dtype.kind not in "fiu":
        raise TypeError
    return array.astype(np.float64)


def _rule(missing: float) -> Rule:
    def accepts(value: Any) -> bool:
        items = labelled_items(value)
        try:
            numbers = _as_numbers(value if items is None else [bound for _, bound in items], missing)
        except (TypeError, ValueError, OverflowError):
            return False
        return numbers.ndim <= 1 and bool((np.isfinite(numbers) | (numbers == missing)).all())

    return NONE | Rule(accepts, f"a number, an array or a dict of them by column, with {missing} for no bound")


LowerBounds = Annotated[Any, _rule(-np.inf)]
UpperBounds = Annotated[Any, _rule(np.inf)]


def as_bounds(parameters: Any, n_columns: int, names: list[str] | None) -> Floats | None:
    """The lower bounds and the upper ones, from checked parameters. None if they bound nothing."""
    if not parameters.positive and parameters.lower_bounds is None and parameters.upper_bounds is None:
        return None
    bounds = np.empty((2, n_columns))
    for row, (argument, missing) in zip(bounds, _NO_BOUND.items(), strict=True):
        values = _as_numbers(spread_over(getattr(parameters, argument), n_columns, names, argument), missing)
        if values.ndim:
            check_one_per_column(len(values), n_columns, names, argument)
        row[:] = values + 0.0  # A bound of -0.0 would give coefficients of -0.0.
    lower, upper = bounds
    if parameters.positive:
        np.maximum(lower, 0.0, out=lower)
    if len(crossed := np.flatnonzero(lower > upper)):
        j = crossed[0]
        below = "positive=True keeps it at 0 or above" if parameters.positive and not lower[j] else None
        raise ValueError(
            f"The bounds of column {column_title(j, names)} cross: {below or f'its lower bound is {lower[j]}'}, and "
            f"its upper bound is {upper[j]}. Give no column a lower bound above its upper one."
        )
    return bounds if np.isfinite(bounds).any() else None


def refuse_bounds_on_absorbed(parameters: Any, columns: list[int], names: list[str] | None) -> None:
    """A number or an array passes over them, as `positive` does, but a bound by name can only mean their effects."""
    for argument, missing in _NO_BOUND.items():
        bounds = dict(labelled_items(getattr(parameters, argument)) or ())
        for j in columns:
            if bounds.get(names[j] if names else str(j)) not in (None, missing):
                raise ValueError(
                    f"{argument} bounds column {column_title(j, names)}, but absorbed effects cannot be bounded. "
                    "Leave that bound out, or list the column in categorical_features instead of absorb."
                )
