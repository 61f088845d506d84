"""One column of labels, from any library, becomes the levels of a factor and a code for each row."""

import datetime
import sys
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.levels.coding import MIDNIGHT, Levels
from fastlr._core.levels.rows import Codes
from fastlr._inputs.groups import label_codes, refuse_missing
from fastlr._kernels import codes_of


def _library(column: Any) -> str:
    return type(column).__module__.partition(".")[0]


def _arrow_backed(column: Any) -> Any:
    return column.array.__arrow_array__() if hasattr(getattr(column, "dtype", None), "pyarrow_dtype") else column


def is_categorical(column: Any) -> bool:
    column = _arrow_backed(column)
    if _library(column) == "pyarrow":
        return hasattr(column.type, "index_type")
    return type(column.dtype).__name__ in ("CategoricalDtype", "Categorical", "Enum")


def read_levels(column: Any, subject: str, only_used: bool) -> tuple[Levels, Codes]:
    """In the order of the column's categories, or else sorted."""
    labels, codes = _labels_and_codes(_arrow_backed(column), subject)
    if codes.view(f"u{codes.itemsize}").max() >= min(len(labels), np.iinfo(codes.dtype).max + 1):
        refuse_missing((codes < 0) | (codes >= len(labels)), subject)
    if only_used and len(labels) > len(codes):
        used, codes = np.unique(codes, return_inverse=True)
        labels = labels.take(used) if _library(labels) != "polars" else labels.gather(used)
    labels = np.asarray(labels)
    if labels.dtype.kind == "f" and np.isnan(labels).any():  # Arrow takes NaN for a label.
        refuse_missing(np.isnan(labels)[codes], subject)
    return _as_levels(labels, subject), np.ascontiguousarray(codes, np.int32)


def _labels_and_codes(column: Any, subject: str) -> tuple[Any, NDArray[Any]]:
    library = _library(column)
    if library == "polars":
        if column.null_count():
            refuse_missing(column.is_null().to_numpy(), subject)
        if type(column.dtype).__name__ == "Categorical":
            return _from_shared_categories(column)
        if type(column.dtype).__name__ == "String":
            column = column.cast(sys.modules["polars"].Enum(column.unique().sort()))
        if is_categorical(column):
            return column.dtype.categories, column.to_physical().to_numpy()
    elif library == "pyarrow":
        if is_categorical(column) or str(column.type).removeprefix("large_") == "string":
            return _from_dictionary(column)
        if column.null_count:
            refuse_missing(np.asarray(column.is_null()), subject)
    elif is_categorical(column):
        return column.array.categories, column.array.codes
    if getattr(getattr(column, "dtype", None), "kind", "i") in "iu" and not getattr(column, "hasnans", False):
        values = np.asarray(column)
        if np.can_cast(values.dtype, np.int64) and values.dtype.kind != "b":
            lowest, highest = int(values.min()), int(values.max())
            if highest - lowest < min(8 * len(values), 2**31 - 1):
                codes, occurs = codes_of(values.astype(np.int64, copy=False), lowest, highest - lowest + 1)
                return np.flatnonzero(occurs) + lowest, codes
    return label_codes(column, len(column), subject)


def _from_shared_categories(column: Any) -> tuple[Any, NDArray[Any]]:
    """A Polars Categorical numbers its labels in the order that the whole process met them, so they are sorted."""
    stored = column.to_physical().to_numpy()
    rows = np.full(int(stored.max()) + 1, -1)
    rows[stored] = np.arange(len(stored))
    used = np.flatnonzero(rows >= 0)
    labels = column.gather(rows[used]).cast(str)
    order, places = labels.arg_sort().to_numpy(), np.empty(len(rows), np.int32)
    places[used[order]] = np.arange(len(used))
    return labels.gather(order), places.take(stored)


def _from_dictionary(column: Any) -> tuple[Any, NDArray[Any]]:
    """An Arrow dictionary may hold a null, or one label twice, and each chunk has its own."""
    is_ordered, column = is_categorical(column), column.dictionary_encode()
    chunks = getattr(column, "chunks", [column])
    distinct = sys.modules["pyarrow"].concat_arrays([chunk.dictionary for chunk in chunks]).dictionary_encode()
    labels, places = distinct.dictionary, distinct.indices.fill_null(-1).to_numpy()
    if not is_ordered:
        order = np.argsort(np.asarray(labels))
        labels, places = labels.take(order), np.append(np.argsort(order), -1)[places].astype(np.int32)
    codes, ends = [], np.cumsum([len(chunk.dictionary) for chunk in chunks])
    for chunk, own in zip(chunks, np.split(places, ends[:-1]), strict=True):
        if chunk.null_count:
            codes.append(np.append(own, [-1])[chunk.indices.cast("int64").fill_null(-1).to_numpy()])
        else:
            indices = chunk.indices.to_numpy()
            codes.append(indices if np.array_equal(own, np.arange(len(own))) else own.take(indices))
    return labels, codes[0] if len(codes) == 1 else np.concatenate(codes, dtype=np.int32, casting="unsafe")


def _as_levels(labels: NDArray[Any], subject: str) -> Levels:
    """Numbers stay numbers, and text stays text. Anything else is known by its text."""
    kinds = set(map(type, labels.tolist())) if labels.dtype == object else {labels.dtype.type}
    if kinds <= {str, np.str_}:
        return Levels(labels.astype(object, copy=False))
    if kinds <= {bool, np.bool_}:
        return Levels(labels.astype(bool))
    if labels.dtype.kind != "m" and all(issubclass(kind, Real) for kind in kinds):
        if not all(issubclass(kind, Integral) for kind in kinds):
            return Levels(labels.astype(np.float64))
        if labels.min() >= -(2**63) and labels.max() < 2**63:
            return Levels(labels.astype(np.int64))
    if all(issubclass(kind, datetime.date) for kind in kinds):
        labels = np.array([_in_utc(label) for label in labels], "M8[us]")
    elif all(issubclass(kind, datetime.timedelta) for kind in kinds):
        labels = labels.astype("m8[us]")
    # At a finer unit, times would become plain integers.
    dtype = f"{labels.dtype.kind}8[us]" if labels.dtype.kind in "mM" else "O"
    texts = [str(label) for label in labels.astype(dtype).tolist()]
    texts = [text.removesuffix(MIDNIGHT) for text in texts] if dtype == "M8[us]" else texts
    if len(set(texts)) < len(texts):
        raise ValueError(f"{subject} has different labels that are written alike. Convert them to distinct text.")
    return Levels(np.array(texts, dtype=object), rendered_from=dtype)


def _in_utc(date: Any) -> Any:
    """Polars and Arrow hand over times with a zone in UTC, and all libraries must agree."""
    return date.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(date, "tzinfo", None) else date
