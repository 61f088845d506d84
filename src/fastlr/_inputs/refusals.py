"""Errors for data that is not numbers. Some of the wording is what scikit-learn's checks look for."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

_KINDS = {
    "date": ("dates or times", "Encode them as numbers, such as the days or seconds since a start date."),
    "duration": ("durations", "Encode them as numbers, such as seconds."),
    "complex": ("complex numbers", "Complex data not supported: encode the two parts as separate columns."),
}
# By library: how to parse a column that is all numbers, how to parse one that is not, and how to make dummies.
_ADVICE = {
    "numpy": ("numpy.asarray({data}, dtype=float)", None, None),
    "pandas": (
        "{column}.astype(float)",
        "pandas.to_numeric({column}, errors='coerce')",
        "pandas.get_dummies({data})",
    ),
    "polars": ("{column}.cast(float)", "{column}.cast(float, strict=False)", "{data}.to_dummies({label})"),
    "pyarrow": ("{column}.cast('float64')", None, None),
}


def text_error(argument: str, cells: Iterator[tuple[int, Any, Any]], library: str) -> Exception:
    """From the row, column and value of each text cell. It shows the first that spells no number, if one does not."""
    first, culprit = next(cells), None
    for cell in chain([first], cells):
        if not _spells_number(cell[2]) and (culprit is None or cell[2]):
            culprit = cell
            if cell[2]:  # A blank is shown only for want of a worse cell.
                break
    row, column, text = culprit or first
    parse, coerce, _ = _advice(argument, column, library)
    cause = f"{_subject(argument, column)} holds text ({text!r:.40} in row {row})."
    if culprit is None:
        cause, otherwise = f"{cause} It spells numbers, so convert it with {parse}.", ""
    else:
        mend = f"{coerce} turns such cells into missing values" if coerce else f"mend such cells and use {parse}"
        cause += f" If it should hold numbers, {mend}."
        otherwise = f" Otherwise {_encoding(argument, column, library)}"
    return _labels_error(cause + otherwise, cause)


def _labels_error(message: str, cause: str) -> ValueError:
    """The readers do not know whether their caller takes factors. One that does asks `factor_advice`."""
    error = ValueError(message)
    vars(error)["cause"] = cause
    return error


def factor_advice(error: ValueError) -> str | None:
    """The message for a caller that takes factors, if the error is about text or categories."""
    cause = vars(error).get("cause")
    return cause and f"{cause} If it holds labels, give it a category dtype or list it in categorical_features."


def _spells_number(text: str | bytes) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _subject(argument: str, column: Any) -> str:
    return argument if column is None else f"Column {column!r} of {argument}"


def _advice(argument: str, column: Any, library: str) -> list[str | None]:
    label = "" if column is None else repr(column)
    selected = f"{argument}[{label}]" if label else argument
    return [code and code.format(data=argument, column=selected, label=label) for code in _ADVICE[library]]


def _encoding(argument: str, column: Any, library: str) -> str:
    dummies = _advice(argument, column, library)[2]
    return f"drop it, or encode it as numbers with {f'{dummies} or ' if dummies else ''}scikit-learn's OneHotEncoder."


def column_error(argument: str, kind: str, detail: object, column: Any, library: str = "numpy") -> Exception:
    """`kind` is "categorical", a key of `_KINDS`, or anything else for values that have no usual encoding."""
    subject = _subject(argument, column)
    if kind == "categorical":
        cause = f"{subject} holds categories ({detail}), not numbers"
        return _labels_error(f"{cause}, so {_encoding(argument, column, library)}", f"{cause}.")
    if kind in _KINDS:
        what, way_out = _KINDS[kind]
        return ValueError(f"{subject} holds {what} ({detail}). {way_out}")
    return TypeError(
        f"{subject} holds values that are not numbers ({detail}). "
        "Each cell of the argument must be neither a string nor a container, but one real number."
    )


def missing_data_error(argument: str, value: object) -> Exception:
    return TypeError(
        f"{argument} must be an array, a list, a data frame or a sparse matrix; got {type(value).__name__}."
    )


def not_a_row_error(x: object, shape: tuple[int, ...], method: str) -> Exception:
    """`method` is the one for many rows."""
    found = f"shape {shape}. For 2-D X, use {method}" if shape else f"{type(x).__name__}. List its values in X's order"
    return ValueError(f"x must be one row as a 1-D sequence; got {found}.")


def lazy_error(argument: str, value: object) -> Exception:
    kind = type(value)
    if kind.__module__.startswith("dask"):
        return TypeError(
            f"{argument} is a Dask collection, but this call needs it in memory. Call {argument}.compute() "
            "first, or pass X as a Dask collection to an estimator that fits from moments."
        )
    return TypeError(f"{argument} is a lazy {kind.__name__}. Collect it into a data frame first.")
