"""Refuses at once a fit whose square matrices would not fit in memory."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

LARGEST_SQUARE = 32_768
_ALWAYS_FITS = 1 << 26  # bytes
_FEWER_COLUMNS = "Use fewer columns, Ridge or Lasso on a sparse matrix, or SGDRegressor."
ABSORB = "Name the factors with many levels in LinearRegression(absorb=[...]), or fit them with Ridge or Lasso."


class TooLargeError(ValueError):
    def __reduce__(self) -> tuple[Any, ...]:
        return ValueError, self.args  # Pickles hold no private names.


def refuse_huge_square(size: int, copies: float, way_out: str = _FEWER_COLUMNS) -> None:
    """`copies` is how many float64 matrices of size × size the route holds at its peak."""
    needed = 8 * copies * size * size
    if size <= LARGEST_SQUARE and (needed < _ALWAYS_FITS or needed <= usable_memory()):
        return
    limit = f"{LARGEST_SQUARE:,} columns" if size > LARGEST_SQUARE else f"{usable_memory() / 2**30:,.1f} GiB"
    raise TooLargeError(
        f"This needs {needed / 2**30:,.1f} GiB of memory for {size:,} × {size:,} matrices, and the limit is {limit}. "
        + way_out
    )


def refuse_dense_levels(size: int, copies: float) -> None:
    refuse_huge_square(size, copies, ABSORB)


def usable_memory() -> float:
    """The least of the machine's memory, the container's, and what `ulimit -v` leaves; as far as they are known."""
    limits = [float("inf")]
    with suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    with suppress(ImportError, OSError):
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            limits.append(limit - int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize())
    return min(limits)
