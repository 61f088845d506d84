"""Errors for data that is not numbers. Some of the wording is what scikit-learn's checks look for."""

_ENCODE = "Drop it, or encode it as numbers with pandas.get_dummies or scikit-learn's OneHotEncoder."
_KINDS = {
    "text": ("text", f"If it spells numbers, convert it with astype(float). {_ENCODE}"),
    "categorical": ("categories", _ENCODE),
    "date": ("dates or times", "Encode them as numbers, such as the days or seconds since a start date."),
    "duration": ("durations", "Encode them as numbers, such as seconds."),
    "complex": ("complex numbers", "Complex data not supported: encode the two parts as separate columns."),
}


def column_error(argument: str, kind: str, detail: object, column: str | int | None) -> Exception:
    """`kind` is a key of `_KINDS`, or anything else for values that have no usual encoding."""
    subject = argument if column is None else f"Column {column!r} of {argument}"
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


def lazy_error(argument: str, value: object) -> Exception:
    kind = type(value)
    if kind.__module__.startswith("dask"):
        return TypeError(
            f"{argument} is a Dask collection, but this call needs it in memory. Call {argument}.compute() "
            "first, or pass X as a Dask collection to an estimator that fits from moments."
        )
    return TypeError(f"{argument} is a lazy {kind.__name__}. Collect it into a data frame first.")
