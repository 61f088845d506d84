"""Matrix products on our own threads. Folds run side by side, and BLAS's threads would fight with them."""

from collections.abc import Callable

import numpy as np

from fastlr._core.data import Floats
from fastlr._core.parallel import run_tasks
from fastlr._kernels import Matrix, dot_lines, sum_lines

_LEAST_TASK = 500_000  # cell reads that repay waking a thread
_MOST_TASK = 40_000_000  # and that keep Ctrl-C prompt
_USUAL_TASKS = 8


def in_pieces(work: Callable[[int, int], None], count: int, cost: float, n_jobs: int | None) -> None:
    """Calls work(first, last) over range(count). The pieces depend on the total cost, not on the threads."""
    pieces = max(min(cost // _LEAST_TASK, _USUAL_TASKS), cost // _MOST_TASK, 1)
    step = 16 * max(1, int(-(-count // (16 * pieces))))
    run_tasks(lambda first: work(first, min(first + step, count)), range(0, count, step), n_jobs)


def _cost(lines: Matrix, vectors: int) -> float:
    return lines.n_rows * lines.n_columns * (1 + vectors / 8)


def dots(vectors: Floats, lines: Matrix, n_jobs: int | None, shift: Floats | None = None) -> Floats:
    """vectors @ (lines - shift), with one shift per column."""
    out = np.empty((len(vectors), lines.n_columns))
    in_pieces(
        lambda first, last: dot_lines(lines, shift, vectors, out, first, last),
        lines.n_columns,
        _cost(lines, len(vectors)),
        n_jobs,
    )
    return out


def combinations(factors: Floats, lines: Matrix, n_jobs: int | None, shift: Floats | None = None) -> Floats:
    """factors @ (lines.T - shift), with one shift per row of `lines`."""
    out = np.empty((len(factors), lines.n_rows))
    in_pieces(
        lambda first, last: sum_lines(lines, shift, factors, out, first, last),
        lines.n_rows,
        _cost(lines, len(factors)),
        n_jobs,
    )
    return out


def row_dots(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->i", a, b)
