"""The one place that starts threads. Kernels release the GIL, so Python threads run them in parallel.

No work depends on getting a thread: at shutdown, or at the system's limit, the caller does it all.
"""

import atexit
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, wait
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

# Below this many floating-point operations a library call returns soon enough for Ctrl-C.
_PROMPT_FLOPS = 2e9
# The operations that take as long as writing one number to fresh memory, or to a scattered place.
CELL_FLOPS = 100
_LONG_CALL = "fastlr-call"


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for. None and -1 mean all usable cores, -2 all but one, and so on."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:
        cores = min(cores, int(limit))
    return max(1, cores + 1 + int(n_jobs or -1))


def cut_evenly(span: range, wanted: int, needed: int) -> list[tuple[int, int]]:
    """Nearly equal pieces: the power of two at or below `wanted`, which threads share evenly, or `needed` if more."""
    n = len(span)
    count = max(1, min(n, max(1 << max(wanted.bit_length() - 1, 0), needed)))
    return list(pairwise(span.start + n * piece // count for piece in range(count + 1)))


@cache
def _pool() -> Executor:
    from concurrent.futures import ThreadPoolExecutor  # Even the import fails once shutdown has begun.

    return ThreadPoolExecutor(max_workers=max(os.cpu_count() or 1, 4), thread_name_prefix="fastlr")


if hasattr(os, "register_at_fork"):
    # A child process inherits the pool but none of its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def run_tasks(work: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: int | None) -> list[Result]:
    """``[work(task) for task in tasks]``, on threads.

    Ctrl-C and errors take effect between tasks, so keep each below a tenth of a second or so. The caller
    works too and never waits for a thread that has not started, which makes nested and concurrent calls safe.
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


def start(work: Callable[[Task], None], task: Task) -> None:
    """Offers work to a thread, and does not wait for it. It may start late, or never."""
    pool = None
    try:
        pool = _pool()
        pool.submit(work, task)
    except RuntimeError:
        if pool is not None:  # Its queue would keep the work, and the user's data with it.
            _pool.cache_clear()
            pool.shutdown(wait=False, cancel_futures=True)


def interruptible(call: Callable[[], Result], flops: float) -> Result:
    """Runs one long call that releases the GIL so that Ctrl-C need not wait for it.

    After an interrupt the call goes on in the background until it or the process ends, and its result is dropped.
    """
    if flops < _PROMPT_FLOPS or threading.current_thread() is not threading.main_thread() or sys.is_finalizing():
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
