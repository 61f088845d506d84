"""How many threads this process may use: its affinity, its container's quota, and the limits that users set."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import threadpoolctl

from fastlr._kernels import TIER


def _requested_limit() -> float:
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return (int(first) if first.isdecimal() else 0) or math.inf


class ThreadLimit(threadpoolctl.LibController):
    """Lets `threadpoolctl` read and set the limit, as it does that of BLAS."""

    user_api = internal_api = "fastlr"
    filename_prefixes = (f"vector_{TIER}",)
    check_symbols = (f"PyInit_vector_{TIER}",)

    # Read once, as OpenMP does: a Dask cluster sets the variable for its workers, and leaves it set in its client.
    limit = _requested_limit()

    def get_num_threads(self) -> int:
        return thread_count(None)

    def set_num_threads(self, num_threads: int) -> None:
        ThreadLimit.limit = num_threads if num_threads < usable_cores() else math.inf

    def get_version(self) -> None:
        return None


threadpoolctl.register(ThreadLimit)


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for. None and -1 mean all usable cores, -2 all but one, and so on."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    return max(1, math.ceil(min(usable_cores(), ThreadLimit.limit)) + 1 + int(n_jobs or -1))


def spinning_thread_count(n_jobs: int | None) -> int:
    """For threads that poll for each other. Each needs a whole core, or it burns the time of the one it awaits."""
    return max(1, min(thread_count(n_jobs), int(usable_cores())))


def usable_cores() -> float:
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, cpu_quota())


@cache
def cpu_quota(root: str = "/") -> float:
    """The cores' worth of time that Linux's control groups allow: the least of this group's and those above it."""
    groups, quotas = Path(root, "sys/fs/cgroup"), [math.inf]
    with suppress(OSError, ValueError):
        for line in Path(root, "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            # Version 2 names no controller. A container may see only the top of the path that it is told.
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            own = Path(name.lstrip("/"))
            quotas += [_quota_in(groups / controllers / group, files) for group in (own, *own.parents)]
    return min(quotas)


def _quota_in(folder: Path, files: tuple[str, ...]) -> float:
    try:
        quota, period = " ".join((folder / name).read_text() for name in files).split()
    except (OSError, ValueError):
        return math.inf
    return int(quota) / int(period) if quota.isdecimal() else math.inf
