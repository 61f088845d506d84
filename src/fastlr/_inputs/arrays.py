"""Array-likes become NumPy arrays that the kernels can read, with no copy where they already can."""

import datetime
import sys
from collections.abc import Iterator, Mapping, Set
from decimal import Decimal
from numbers import Complex, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import EPSILON
from fastlr._inputs.refusals import column_error, missing_data_error, text_error
from fastlr._inputs.tensors import is_tensor, on_host
from fastlr._kernels import table_of

# The relative spacing of float16, float32 and everything else, by NumPy's type code.
_ROUNDING = {"e": 2.0**-10, "f": 2.0**-23}

_READABLE = frozenset("df?bBhHiIlLqQ")
_REFUSED_KINDS = {"c": "complex", "M": "date", "m": "duration"}
_REFUSED_TYPES = (
    ((datetime.date, datetime.time, np.datetime64), "date"),
    ((datetime.timedelta, np.timedelta64), "duration"),
    (Complex, "complex"),
)


def rounding_of(dtype: np.dtype[Any]) -> float:
    return _ROUNDING.get(dtype.char, EPSILON)


def is_readable(array: NDArray[Any]) -> bool:
    dtype = array.dtype
    return dtype.char in _READABLE and dtype.isnative and array.flags.aligned


def as_array(values: Any, argument: str) -> NDArray[Any]:
    """A plain array of any dtype and shape. Masked cells become NaN."""
    if isinstance(values, np.ndarray):
        masked = sys.modules.get("numpy.ma")
        if masked and masked.is_masked(values):
            return np.where(masked.getmaskarray(values), np.nan, numeric(np.asarray(values), argument))
        return np.asarray(values)
    if type(values) is list and (table := table_of(values)) is not None:
        return table
    if is_tensor(values):
        return on_host(values)
    if values is None or isinstance(values, str | bytes | Mapping | Set | Iterator):
        raise missing_data_error(argument, values)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"The rows of {argument} must all be sequences of one length: {error}") from None
    # One string in a list turns every number into a string, which would hide where it is.
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" else array


def numeric(array: NDArray[Any], argument: str, column: Any = None, library: str = "numpy") -> NDArray[Any]:
    """The array itself if the kernels can read it, else a copy that they can. Missing values become NaN."""
    if is_readable(array):
        return array
    dtype = array.dtype
    if dtype.char in _READABLE:
        return array.astype(dtype.newbyteorder("="))
    if dtype.char == "e" or dtype.name == "bfloat16":
        return array.astype(np.float32)
    if dtype.kind == "f":
        with np.errstate(over="ignore", under="ignore"):
            return array.astype(np.float64)
    if dtype.kind in "OUST":
        return _from_objects(array.astype(object, copy=False), argument, column, library)
    raise column_error(argument, _REFUSED_KINDS.get(dtype.kind, "other"), dtype, column)


def _from_objects(array: NDArray[Any], argument: str, column: Any, library: str) -> NDArray[np.float64]:
    types = set(map(type, array.flat))
    refused = {kind for kind in types if not (_is_number(kind) or _is_missing(kind))}
    if refused:
        rows = np.atleast_1d(array)
        cells = (
            (at[0], at[1] if at[1:] else column, cell) for at, cell in np.ndenumerate(rows) if type(cell) in refused
        )
        if all(issubclass(kind, str | bytes) for kind in refused):
            raise text_error(argument, cells, library)
        raise _cell_error(argument, *next(cell for cell in cells if not isinstance(cell[2], str | bytes)))
    if missing := set(filter(_is_missing, types)):
        array = np.where(np.vectorize(lambda cell: type(cell) in missing)(array), np.nan, array)
    try:
        return array.astype(np.float64)
    except OverflowError:
        raise ValueError(f"{argument} has a number that is too large for float64. Rescale it.") from None


def _is_number(kind: type) -> bool:
    return issubclass(kind, Real | Decimal | np.bool_) and kind is not np.timedelta64


def _is_missing(kind: type) -> bool:
    return kind.__name__ in ("NoneType", "NAType", "MaskedConstant")


def _cell_error(argument: str, row: int, column: Any, cell: object) -> Exception:
    kind = next((kind for types, kind in _REFUSED_TYPES if isinstance(cell, types)), "other")
    return column_error(argument, kind, f"{cell!r:.40} in row {row}", column)
