"""Checks a contender's answer, and then times it."""

import math
import os
import statistics
import time
import timeit
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from unittest import mock

from suite import machine
from suite.workload import OURS, Entry, Workload

# Given an entry, a number of rounds and the calls in each, returns the median seconds per call.
Stopwatch = Callable[[Entry, int, int], float]

_SHORTEST_ROUND = 2e-3
_SLOW_CALL = 1.5
_VERY_SLOW_CALL = 4.0  # Warming up makes no difference to it, so the call that was checked is the one timed.


@dataclass
class Result:
    """`status` is "timed", "unfinished", "wrong", "missing", or why the contender failed.

    An unfinished peer was stopped short of the answer, so its seconds are a lower bound.
    """

    name: str
    status: str
    seconds: float | None = None
    error: float | None = None


def plain_stopwatch(entry: Entry, rounds: int, calls: int) -> float:
    times = timeit.repeat(entry.call, entry.prepare or "pass", repeat=rounds, number=calls)
    return statistics.median(times) / calls


@contextmanager
def _process_restored() -> Iterator[None]:
    """adelie pins the thread that imports it, and Dask sets OMP_NUM_THREADS=1. Either would slow the next."""
    with mock.patch.dict(os.environ), ExitStack() as stack:
        if hasattr(os, "sched_getaffinity"):
            stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        yield


@dataclass(frozen=True)
class Referee:
    """Spends about `seconds` on each contender, after a `pause` that lets spinning worker threads sleep.

    A peer whose call takes longer than the `patience` is neither called again nor tried with more careful settings.
    """

    seconds: float
    pause: float
    stopwatch: Stopwatch = plain_stopwatch
    patience: float = math.inf

    def measure(self, workload: Workload, name: str) -> Result | None:
        """None if the contender cannot take this input. Only a peer may warn or fail."""
        with _process_restored():
            return self._measure(workload, name) if name == OURS else self._measure_peer(workload, name)

    def time_unchecked(self, workload: Workload) -> float:
        """fastlr's seconds, without the cost of a reference solution."""
        with _process_restored(), closing(workload.contenders()[OURS]()) as entries:
            entry = next(entries)
            return self._time(entry, plain_stopwatch(entry, 1, 1))

    def _measure_peer(self, workload: Workload, name: str) -> Result | None:
        try:
            with warnings.catch_warnings(action="ignore"):
                return self._measure(workload, name)
        except ModuleNotFoundError:
            return Result(name, "missing")
        except Exception as error:
            return Result(name, f"failed with {type(error).__name__}")

    def _measure(self, workload: Workload, name: str) -> Result | None:
        result = None
        with closing(workload.contenders()[name]()) as entries:
            for entry in entries:
                if entry.prepare:
                    entry.prepare()
                start = time.perf_counter()
                answer = entry.call()
                first = time.perf_counter() - start
                error = float(workload.error(entry.read(answer)))
                if error <= workload.tolerance(name):
                    return Result(name, "timed", self._time(entry, first), error)
                # A more careful setting would only be slower still.
                if first > min(_SLOW_CALL, self.patience) and name != OURS:
                    return Result(name, "unfinished", first, error)
                if name == OURS or not workload.peers_may_fall_short:
                    result = Result(name, "wrong", error=error)
                else:
                    result = Result(name, "unfinished", first, error)
        return result

    def _time(self, entry: Entry, first: float) -> float:
        if first > min(_VERY_SLOW_CALL, self.patience):
            return first
        time.sleep(self.pause)
        if first > _SLOW_CALL or not self.seconds:
            return self.stopwatch(entry, 1, 1)
        warm = plain_stopwatch(entry, 1 if first > _SHORTEST_ROUND else 5, 1)
        calls = 1 if entry.prepare else max(1, int(_SHORTEST_ROUND / warm))
        return self.stopwatch(entry, max(3, int(self.seconds / (warm * calls))), calls)


def limit(workload: Workload) -> float:
    """The seconds to read X, or to do the arithmetic at the measured peak, whichever is longer."""
    passes, flops = workload.cost()
    nbytes = workload.data.nbytes if passes else 0
    return max(passes * nbytes / machine.read_bandwidth(nbytes), flops / machine.peak_flops())


@dataclass
class Standing:
    """The results on one workload, by contender, and the machine's limit in seconds."""

    results: dict[str, Result]
    limit: float

    @property
    def ours(self) -> Result:
        return self.results[OURS]

    @property
    def peers(self) -> list[Result]:
        """Fastest first, and last those without a time."""
        peers = (result for result in self.results.values() if result.name != OURS)
        return sorted(peers, key=lambda result: result.seconds or math.inf)

    def rival(self, name: str | None = None) -> Result | None:
        """The peer of this name, or else the fastest, if it has a time."""
        return next((peer for peer in self.peers if peer.seconds and name in (None, peer.name)), None)

    def lead(self, name: str | None = None) -> float | None:
        rival = self.rival(name)
        return rival.seconds / self.ours.seconds if rival and self.ours.seconds else None

    @property
    def share_of_limit(self) -> float | None:
        return self.limit / self.ours.seconds if self.limit and self.ours.seconds else None
