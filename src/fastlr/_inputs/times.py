"""Times and durations from any library become whole numbers of ticks, and rows are put in the order of their times."""

import datetime
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import Indices
from fastlr._inputs.groups import group_rows
from fastlr._inputs.names import only_column
from fastlr._inputs.parameters import Rule, is_integer, is_number
from fastlr._kernels import order_by_code

# In attoseconds, NumPy's finest unit, so that every conversion is exact.
_UNITS = {unit: 1000**power for power, unit in enumerate(["as", "fs", "ps", "ns", "us", "ms", "s"])}
_UNITS |= {unit: seconds * _UNITS["s"] for unit, seconds in {"m": 60, "h": 3600, "D": 86_400, "W": 604_800}.items()}
_SPELLINGS = {
    "W": "W w week weeks",
    "D": "D d day days",
    "h": "h H hr hour hours",
    "m": "m min minute minutes",
    "s": "s S sec second seconds",
    "ms": "ms millisecond milliseconds",
    "us": "us µs microsecond microseconds",
    "ns": "ns nanosecond nanoseconds",
}
_TERM = r"\s*(\d+(?:\.\d+)?)\s*([^\W\d]+)\s*"


@dataclass(frozen=True, slots=True)
class Duration:
    attoseconds: int


@dataclass(frozen=True, slots=True, eq=False)
class Times:
    """int64 counts of a `tick`, in attoseconds. Plain numbers have none, and only order the rows."""

    values: NDArray[Any]
    tick: int | None


def _attoseconds(value: Any) -> int:
    """0 for anything that is not a fixed length of time."""
    if isinstance(value, str):
        text = value if re.match(r"\s*\d", value) else f"1{value}"
        units = {name: _UNITS[unit] for unit, names in _SPELLINGS.items() for name in names.split()}
        terms = re.findall(_TERM, text)
        if re.sub(_TERM, "", text) or not all(name in units for _, name in terms):
            return 0
        return sum(int(Decimal(number) * units[name]) for number, name in terms)
    if hasattr(value, "to_timedelta64"):  # pandas keeps nanoseconds
        value = value.to_timedelta64()
    if isinstance(value, np.timedelta64):
        unit, count = np.datetime_data(value.dtype)
        return int(value.astype(np.int64)) * count * _UNITS.get(unit, 0)
    if isinstance(value, datetime.timedelta):
        return value // datetime.timedelta(microseconds=1) * _UNITS["us"]
    try:
        return int(value.nanos) * _UNITS["ns"]  # an offset of pandas
    except (AttributeError, ValueError):
        return 0


DURATION = Rule(
    lambda v: _attoseconds(v) > 0,
    'a positive timedelta or a duration such as "30D" or "1h30min" (months and years have no fixed length)',
    lambda v: Duration(_attoseconds(v)),
)


def read_times(times: Any, n_rows: int) -> Times:
    values = _as_array(only_column(times))
    if values.shape != (n_rows,):
        raise ValueError(f"times must have one value for each of the {n_rows} rows; got shape {values.shape}.")
    if values.dtype.kind == "O":
        values = _from_objects(values.tolist())
    if values.dtype.kind not in "iufmM":
        raise _kind_error(values[0])
    _refuse_missing((values != values) | np.ma.getmask(times))
    if values.dtype.kind in "iuf":
        return Times(values, None)
    if values.dtype.kind == "M" and np.datetime_data(values.dtype)[0] in ("Y", "M"):
        values = values.astype("M8[D]")
    unit, count = np.datetime_data(values.dtype)
    ticks = np.require(values, values.dtype.newbyteorder("="), ["C", "A"]).view(np.int64)
    return Times(ticks, count * _UNITS[unit] if unit in _UNITS else None)


def in_time_order(times: NDArray[Any], bounds: Indices, order: Indices | None) -> tuple[Indices | None, NDArray[Any]]:
    """Sorts each group's rows, order[bounds[g]:bounds[g + 1]], and returns all rows and their times. Ties stay put."""
    times = times if order is None else times.take(order)
    goes_back = times[1:] < times[:-1]
    goes_back[bounds[1:-1] - 1] = False
    if not goes_back.any():
        return order, times
    positions = group_rows(times, len(times)).order
    assert positions is not None
    if (n_groups := len(bounds) - 1) > 1:
        groups = np.repeat(np.arange(n_groups), np.diff(bounds))
        positions = positions.take(order_by_code(groups.take(positions), bounds))
    return positions if order is None else order.take(positions), times.take(positions)


def _as_array(times: Any) -> NDArray[Any]:
    """Times with a zone are in UTC, as Polars and Arrow hand them over."""
    if type(times).__module__.startswith("pandas"):
        stored = getattr(times, "array", times)
        if type(stored).__name__ == "PeriodArray":
            stored = stored.to_timestamp()
        if hasattr(getattr(stored, "dtype", None), "pyarrow_dtype"):
            return np.asarray(stored.__arrow_array__())
        return np.asarray(stored.tz_convert(None) if getattr(stored, "tz", None) else stored)
    return np.asarray(times)


def _from_objects(values: list[Any]) -> NDArray[Any]:
    _refuse_missing(np.array([value is None or type(value).__name__ == "NAType" or value != value for value in values]))
    for kinds, method, scalar in (
        (datetime.date | np.datetime64, "to_datetime64", _naive),
        (datetime.timedelta | np.timedelta64, "to_timedelta64", np.timedelta64),
    ):
        if all(isinstance(value, kinds) for value in values):
            if len({getattr(value, "tzinfo", None) is None for value in values}) > 1:
                raise ValueError("times has values with a time zone and values without one. Give all a zone, or none.")
            return np.array([getattr(value, method)() if hasattr(value, method) else scalar(value) for value in values])
    if all(is_number(value) or isinstance(value, Decimal) for value in values):
        return np.array([value if is_integer(value) else float(value) for value in values])
    raise _kind_error(next((value for value in values if type(value) is not type(values[0])), values[0]))


def _naive(time: Any) -> np.datetime64:
    return np.datetime64(time.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(time, "tzinfo", None) else time)


def _refuse_missing(is_missing: NDArray[np.bool_]) -> None:
    if is_missing.any():
        raise ValueError(f"times has a missing value in row {is_missing.argmax()}. Date such rows, or drop them.")


def _kind_error(value: Any) -> TypeError:
    return TypeError(
        f"times must be all dates and times, all timedeltas or all numbers; got {value!r:.60}. "
        "Parse text first, as with pandas.to_datetime."
    )
