"""The one place that starts threads. Kernels release the GIL, so Python threads run them in parallel.

Every cost is in rough processor cycles. Where work is cut depends on its costs alone, and never on the threads, so
results have the same bits on any number of them. No work depends on getting a thread: at shutdown, or at the system's
limit, the caller does it all.
"""

import atexit
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, wait
from contextvars import copy_context
from functools import cache
from itertools import pairwise
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastlr._core.cores import spinning_thread_count, thread_count

Task = TypeVar("Task")
Result = TypeVar("Result")
Piece = tuple[int, int]

# A task should repay waking a thread, and be short enough to let Ctrl-C through on the slowest tier.
SHORTEST_TASK = 3e5
LONGEST_TASK = 4e7
FLOP_COST = 1 / 16
CELL_COST = 6  # writing one number to fresh memory, or to a scattered place
_MOST_PIECES = 32
_LONG_CALL = "fastlr-call"


def worthwhile_jobs(cost: float, n_jobs: int | None) -> int | None:
    """For work that comes in a few ready-made tasks, or that holds the GIL for much of its time."""
    return n_jobs if cost > 10 * SHORTEST_TASK else 1


def cut(span: range, cost: float, fewest: float = 1, multiple: int = 1) -> list[Piece]:
    """Nearly equal pieces of items that each have this cost: a power of two of them, unless that makes them too long.

    A piece repays its own set-up from `fewest` items on, and starts at a `multiple`.
    """
    n, total = len(span), len(span) * cost
    wanted = int(min(total / SHORTEST_TASK, n / fewest, _MOST_PIECES))
    # The second piece puts a whole thread to work, so it pays sooner than any further one.
    if wanted < 2 and total > 4 * SHORTEST_TASK and 5 * n > fewest:
        wanted = 2
    count = max(1 << max(wanted.bit_length() - 1, 0), int(total / LONGEST_TASK) + 1)
    if count == 1:
        return [(span.start, span.stop)]
    edges = dict.fromkeys(span.start + n * piece // count // multiple * multiple for piece in range(count))
    return list(pairwise([*edges, span.stop]))


def cut_by_cost(cumulative: NDArray[Any], fewest: float = 1) -> list[Piece]:
    """`cut` for items of unequal cost, given the sum of the costs before each and of all. `fewest` is a cost."""
    starts = np.searchsorted(cumulative, [start for start, _ in cut(range(int(cumulative[-1])), 1, fewest)])
    return list(pairwise(dict.fromkeys([*starts.tolist(), len(cumulative) - 1])))


def run_pieces(
    work: Callable[[int, int], Result], count: int, cost: float, n_jobs: int | None, fewest: int = 1, multiple: int = 1
) -> list[Result]:
    """work(start, stop) for each piece that `cut` makes of range(count)."""
    if count * cost < 2 * SHORTEST_TASK:
        return [work(0, count)]
    return run_tasks(lambda piece: work(*piece), cut(range(count), cost, fewest, multiple), n_jobs)


@cache
def _pool() -> Executor:
    from concurrent.futures import ThreadPoolExecutor  # Even the import fails once shutdown has begun.

    return ThreadPoolExecutor(max_workers=max(os.cpu_count() or 1, 4), thread_name_prefix="fastlr")


if hasattr(os, "register_at_fork"):
    # A child process inherits the pool but none of its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def run_tasks(work: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: int | None) -> list[Result]:
    """``[work(task) for task in tasks]``, on threads.

    Ctrl-C and errors take effect between tasks. The caller works too and never waits for a thread that has not
    started, which makes nested and concurrent calls safe.
    """
    threads = min(thread_count(n_jobs), len(tasks)) if len(tasks) > 1 else 1
    if threads == 1:
        return [work(task) for task in tasks]
    results: list[Any] = [None] * len(tasks)
    waiting = list(enumerate(tasks))[::-1]
    errors: list[BaseException] = []

    def drain() -> None:
        try:
            while True:
                try:
                    position, task = waiting.pop()
                except IndexError:
                    return
                results[position] = work(task)
        finally:
            waiting.clear()

    def assist(at_work: threading.Lock) -> None:
        with at_work:
            try:
                drain()
            except BaseException as error:
                errors.append(error)

    helpers = [threading.Lock() for _ in range(threads - 1)]
    for at_work in helpers:
        start(assist, at_work)
    drain()
    for at_work in helpers:
        with at_work:
            if errors:
                raise errors.pop()
    return results


class Steps(Protocol):
    """Work that threads draw step by step, inside a kernel."""

    n_steps: int

    def take_steps(self, count: int) -> None: ...


def run_steps(work: Steps, cost: float, n_jobs: int | None) -> None:
    """`cost` is that of all the steps."""
    if n_jobs == 1 and cost < LONGEST_TASK:
        work.take_steps(work.n_steps)
        return
    threads, each = spinning_thread_count(n_jobs), 1 + int(work.n_steps * LONGEST_TASK / (1 + cost))
    # The spare tasks keep every thread at work until the steps run out.
    run_tasks(work.take_steps, [each] * (work.n_steps // each + threads), threads)


class InOrder(Generic[Result]):
    """Passes results to `take(position, result)` in their order as they arrive in any, so that few exist at a time."""

    def __init__(self, take: Callable[[int, Result], None]) -> None:
        self._take, self._next, self._lock = take, 0, threading.Lock()
        self._early: dict[int, Result] = {}

    def put(self, position: int, result: Result) -> None:
        with self._lock:
            self._early[position] = result
            while self._next in self._early:
                self._take(self._next, self._early.pop(self._next))
                self._next += 1


def start(work: Callable[[Task], None], task: Task) -> None:
    """Offers work to a thread, and does not wait for it. It may start late, or never."""
    pool = None
    try:
        pool = _pool()
        # Free-threaded Python would leave a thread with the NumPy error state of whichever caller happened to start it.
        pool.submit(copy_context().run, work, task)
    except RuntimeError:
        if pool is not None:  # Its queue would keep the work, and the user's data with it.
            _pool.cache_clear()
            pool.shutdown(wait=False, cancel_futures=True)


def interruptible(call: Callable[[], Result], cost: float) -> Result:
    """Runs one long call that releases the GIL so that Ctrl-C need not wait for it.

    After an interrupt the call goes on in the background until it or the process ends, and its result is dropped.
    """
    if cost < LONGEST_TASK or threading.current_thread() is not threading.main_thread() or sys.is_finalizing():
        return call()
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, name=_LONG_CALL, daemon=True)
    try:
        thread.start()
    except RuntimeError:
        return call()
    # Windows delivers Ctrl-C only between timed waits.
    while not wait([outcome], timeout=0.1).done:
        pass
    thread.join()
    return outcome.result()


@atexit.register
def _abandon_long_calls() -> None:
    """OpenBLAS hangs or crashes if its destructor runs during a call.

    So once Python has shut down in full, glibc is told to end the process, with its status, ahead of the C
    libraries' destructors. Elsewhere the exit waits for the call.
    """
    for thread in threading.enumerate():
        if thread.name == _LONG_CALL:
            import ctypes

            if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "on_exit"):
                libc.on_exit(libc._exit, None)
            else:
                thread.join()
