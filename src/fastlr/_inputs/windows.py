"""`window`, `halflife`, `groups` and `times` become the rows and the decay of each rolling window."""

from typing import Any

import numpy as np

from fastlr._core.grouping import Grouping
from fastlr._inputs.label_columns import rows_by_key
from fastlr._inputs.times import Duration, Times, in_time_order, read_times
from fastlr._kernels import window_starts
from fastlr._solvers.many.windows import Windows

_FASTEST_DECAY = 1e4  # halvings in a row or a tick: this already leaves nothing


def as_windows(
    n_rows: int,
    window: int | Duration | None,
    halflife: float | Duration | None,
    groups: Any,
    times: Any,
    shortest: int,
    fewest: int,
) -> Windows:
    """From a checked `window` and `halflife`. `shortest` and `fewest` are as `Windows` has them."""
    grouping = Grouping(np.zeros(1), np.array([0, n_rows], np.intp)) if groups is None else rows_by_key(groups, n_rows)
    bounds, order = grouping.starts, grouping.order
    given, ticks = None if times is None else read_times(times, n_rows), None
    if given:
        order, ticks = in_time_order(given.values, bounds, order)
    if isinstance(window, Duration):
        # A row that is exactly a window older has left.
        reach = (window.attoseconds - 1) // _tick(given, "window")
        firsts = window_starts(bounds, ticks, min(reach, 2**64 - 1))
    else:
        firsts = window_starts(bounds, None, min(window or n_rows, n_rows) - 1)
    if isinstance(halflife, Duration):
        clock, rate = ticks, _tick(given, "halflife") / halflife.attoseconds
    else:
        clock, rate = None, 1 / halflife if halflife else 0.0
    return Windows(bounds, order, firsts, clock, min(rate, _FASTEST_DECAY), shortest, fewest)


def _tick(times: Times | None, argument: str) -> int:
    if times is None:
        raise ValueError(f"{argument} is a duration, so each row needs its time. Pass times=, or a number of rows.")
    if times.tick is None:
        raise ValueError(
            f"{argument} is a duration, but times has no fixed unit. Convert times to datetime64, or to timedelta64 "
            "in days or a finer unit."
        )
    return times.tick
