"""Spreads one pass over the rows across threads."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.cores import spinning_thread_count, thread_count
from fastlr._core.data import Floats, Indices
from fastlr._core.parallel import (
    CELL_COST,
    InOrder,
    Piece,
    cut,
    interruptible,
    run_steps,
    run_tasks,
    worthwhile_jobs,
)
from fastlr._kernels import (
    ATTEMPTS,
    SLOTS,
    WIDEST_NARROW,
    Accumulator,
    Matrix,
    SharedSums,
    add_sparse_rows,
    carry_sparse_sums,
    centre_sparse_sums,
    merge_into,
    mirror_table,
)

_EXACT_COST = 6
_TINY = 40_000  # rows × columns², below which double-double costs less than checking float64
_FEWEST_ROWS = 2_500  # repay centring and merging a table
_LONGEST_RUN = 65_536  # bounds the rounding of a float64 sum
_CACHED_SPARSE_COLUMNS = 1_500  # Each further so many make a scattered cell of the table as dear again.
_WIDE = 512  # columns beyond which a table for each thread costs too much memory


@dataclass(slots=True, eq=False)
class Pass:
    """The rows to read: `data` is [X, ones, Y], and `span` holds row numbers or positions in `index`."""

    data: Matrix
    weights: Matrix | None
    n_features: int
    span: range
    index: Indices | None
    n_jobs: int | None

    def row_cost(self, exact: bool) -> float:
        return row_cost(self.n_features, self.data.n_columns, exact)

    def cut(self, row_cost: float) -> list[Piece]:
        return cut(self.span, row_cost, _FEWEST_ROWS)


def row_cost(n_features: int, n_columns: int, exact: bool) -> float:
    if not exact and n_columns <= WIDEST_NARROW + 1:
        return n_columns * (n_columns + 16) / 32
    products = (n_features + 8) * (2 * n_columns - n_features) / 32
    return 4 + n_columns + products * (_EXACT_COST if exact else 1)


def is_tiny(n_rows: int, n_columns: int) -> bool:
    return n_rows * n_columns * (n_columns + 4) < _TINY


# The cells of a table, the number of rows of positive weight, and whether any product underflowed.
Sums = tuple[Floats, int, bool]


def sum_rows(rows: Pass, exact: bool) -> Sums:
    columns, n = rows.data.n_columns, len(rows.span)
    if rows.n_features > _WIDE or (rows.n_features > _WIDE // 2 and 256 < n < 2 * _FEWEST_ROWS) or columns > 8 * _WIDE:
        return _sum_by_columns(rows, exact)
    pieces = rows.cut(rows.row_cost(exact))
    if len(pieces) == 1:
        return sum_piece(rows, exact, pieces[0])
    queue = InOrder((total := _Total()).add)
    run_tasks(lambda k: queue.put(k, sum_piece(rows, exact, pieces[k])), range(len(pieces)), rows.n_jobs)
    mirror_table(total.cells)  # The two halves of a merge round differently, and only one is saved.
    return total.cells, total.n_rows, total.underflowed


def sum_piece(rows: Pass, exact: bool, piece: tuple[int, int]) -> Sums:
    accumulator = Accumulator(rows.data, rows.weights, rows.n_features, exact, rows.index)
    return accumulator.summarise(*piece), accumulator.n_rows, accumulator.underflowed


class _Total:
    cells: Floats
    n_rows, underflowed = 0, False

    def add(self, position: int, sums: Sums) -> None:
        cells, n_rows, underflowed = sums
        if position:
            merge_into(self.cells, cells)
        else:
            self.cells = cells
        self.n_rows += n_rows
        self.underflowed |= underflowed


def _sum_by_columns(rows: Pass, exact: bool) -> Sums:
    accumulator = Accumulator(rows.data, rows.weights, rows.n_features, exact, rows.index, SLOTS)
    threads, cost = spinning_thread_count(rows.n_jobs), len(rows.span) * rows.row_cost(exact)
    for attempt in range(ATTEMPTS):
        accumulator.begin(rows.span.start, rows.span.stop, attempt > 0)
        shared = SharedSums(accumulator, rows.span.start, rows.span.stop, threads)
        run_steps(shared, cost, threads)
        cells, settled = accumulator.end()
        if settled:
            break
    bands = cut(range(rows.n_features), CELL_COST * rows.data.n_columns, multiple=32)
    run_tasks(lambda band: accumulator.fill(cells, *band), bands[::-1], threads)
    return cells, accumulator.n_rows, shared.underflowed


def sparse_row_cost(X: Any, n_targets: int, exact: bool) -> float:
    filled = X.nnz / X.shape[0]
    pair_cost = (6 if exact else 2) * (1 + min(X.shape[1] / _CACHED_SPARSE_COLUMNS, 3))
    return float(100 + 20 * n_targets + filled * (20 + pair_cost * filled / 2 + (4 if exact else 1) * n_targets))


def sum_sparse_rows(rows: Pass, exact: bool, row_cost: float, target_shift: NDArray[np.float64]) -> tuple[Floats, int]:
    """Sums over the non-zeros. Each thread reads every row and owns a band of the features."""
    p = rows.n_features
    # Pages that the system zeroes lazily would each fault twice: for the first read, and for the first write.
    cells = interruptible(lambda: np.full((2, p + 2, rows.data.n_columns), 0.0), CELL_COST * 2 * p * p)
    threads = thread_count(worthwhile_jobs(len(rows.span) * row_cost, rows.n_jobs))
    edges = [round(p * (1 - (1 - band / threads) ** 0.5)) for band in range(threads)]
    bands = list(pairwise([*edges, p + 1]))

    # Short sums round less, but to carry them takes a pass over the table.
    run = int(min(max(_FEWEST_ROWS, 20 * p * p / row_cost), _LONGEST_RUN))
    add_rows = partial(add_sparse_rows, cells, rows.data, rows.weights, target_shift, exact)

    def add(start: int, stop: int, band: Piece) -> int:
        n_rows = 0
        for first, last in pairwise([start, *range(start // run * run + run, stop, run), stop]):
            n_rows += add_rows(first, last, rows.index, *band)
            if not exact and (last % run == 0 or last == rows.span.stop):
                carry_sparse_sums(cells, *band)
        return n_rows

    n_rows = sum(run_tasks(partial(add, *piece), bands, threads)[0] for piece in cut(rows.span, row_cost, fewest=inf))
    interruptible(lambda: centre_sparse_sums(cells, target_shift), CELL_COST * cells.size)
    return cells, n_rows
