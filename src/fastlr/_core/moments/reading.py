"""Rows become a MomentTable, by the cheapest route that is accurate enough.

`accurate_moments` guarantees that the sum of squares of every combination of the features and a target has a
small *relative* error. Sums of such tables keep that property, so a stream, a fold or a partition can choose
its route alone, while its rows are in hand.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core import routes
from fastlr._core.data import EPSILON, MANY_TARGETS, Dataset, Floats, Indices, ldexp, shift_columns
from fastlr._core.memory import refuse_huge_square
from fastlr._core.moments.factor import TableFactor
from fastlr._core.moments.summation import Pass, is_tiny, sparse_row_cost, sum_piece, sum_rows, sum_sparse_rows
from fastlr._core.moments.table import MomentTable
from fastlr._core.moments.targets import sum_exactly, sum_many_targets
from fastlr._core.parallel import FLOP_COST, LONGEST_TASK, run_tasks, worthwhile_jobs
from fastlr._core.precision import CLOSEST_FIT, FAR, FAR_FOR_PRODUCTS, INVERTIBLE, WELL_CONDITIONED
from fastlr._kernels import Matrix, is_in_range, rebuild_columns, residual_products, residuals_vanish, translate_means

RowSet = range | Indices | None

_REPAIR_OVERHEAD = 1e5  # cycles
_SPARSE_OVERHEAD = 3e5
_SUMS = routes.EXACT_SUMS, routes.FLOAT64_SUMS, routes.REPAIRED_SUMS, routes.SPARSE_FLOAT64_SUMS, routes.SPARSE_SUMS
# The two planes of a table, its sums or a penalised copy, and a factor.
TABLE_COPIES = 5


def fast_moments(data: Dataset, n_jobs: int | None, rows: RowSet = None) -> MomentTable:
    """One float64 pass. Each cross-product is good to about 1e-16 of the two columns' spreads."""
    return _Reader(data, rows, n_jobs).fast(0.0)[0]


def accurate_moments(data: Dataset, n_jobs: int | None, rows: RowSet = None) -> MomentTable:
    """Moments that can be merged, stored and solved at any conditioning."""
    return _Reader(data, rows, n_jobs).accurate()[0]


def exact_moments(data: Dataset, n_jobs: int | None) -> MomentTable:
    """One pass in double-double, over dense X."""
    return _Reader(data, None, n_jobs).dense(exact=True)


def factored_moments(data: Dataset, n_jobs: int | None) -> tuple[MomentTable, TableFactor | None]:
    """`accurate_moments`, with the factor that checking them left, if any."""
    return _Reader(data, None, n_jobs).accurate()


def secure_features(table: MomentTable, data: Dataset, n_jobs: int | None) -> None:
    """Makes the features' own part of `fast_moments` as accurate as that of `accurate_moments`, in place."""
    if table.route == routes.FLOAT64_SUMS:
        factor = TableFactor(table.of_targets(slice(1)), n_jobs, 1 / INVERTIBLE)
        if factor.condition >= INVERTIBLE or table.squares[factor.aside].any():
            table.take_features(accurate_moments(data.of_targets(slice(1)), n_jobs))


def moments_of_parts(data: Dataset, parts: Sequence[RowSet], n_jobs: int | None) -> list[MomentTable]:
    """`accurate_moments` of each part of the rows."""
    if data.X.is_sparse:
        data = data.by_rows(n_jobs)
    # Sharing out whole parts has less overhead, but only short ones let Ctrl-C through.
    cost = data.n_rows * (data.n_features + 16) * (data.n_features + 15 + data.n_targets) / 6
    if cost > LONGEST_TASK * len(parts):
        return [accurate_moments(data, n_jobs, part) for part in parts]
    return run_tasks(lambda part: accurate_moments(data, 1, part), parts, worthwhile_jobs(cost, n_jobs))


class _Reader:
    __slots__ = ("blocks", "dataset", "exponents", "has_many_targets", "rounding", "rows")

    def __init__(self, dataset: Dataset, rows: RowSet, n_jobs: int | None) -> None:
        X = dataset.X
        self.dataset = dataset
        self.blocks: list[Any] = [*(X.row_blocks(n_jobs) if X.is_sparse else X.blocks), None, dataset.y]
        self.exponents: NDArray[np.int64] | None = None
        if rows is None:
            span, index = range(X.n_rows), None
        elif isinstance(rows, range) and rows.step == 1:
            span, index = rows, None
        else:
            span, index = range(len(rows)), np.ascontiguousarray(rows, dtype=np.intp)
        data = Matrix(self.blocks)
        weights = None if dataset.weights is None else Matrix([dataset.weights])
        self.rows = Pass(data, weights, X.n_columns, span, index, n_jobs)
        self.has_many_targets = data.n_columns > X.n_columns + MANY_TARGETS
        self.rounding = data.leading_rounding(X.n_columns) if X.rounding is None else X.rounding

    def fast(self, checking: float) -> tuple[MomentTable, bool]:
        """The table, and whether it happens to be exact. Any other will cost so much for `checking`."""
        if self.dataset.X.is_sparse:
            n = len(self.rows.span)
            costs = {
                routes.SPARSE_SUMS: n * self._sparse_cost(exact=True),
                routes.SPARSE_FLOAT64_SUMS: n * self._sparse_cost(exact=False) + checking + _SPARSE_OVERHEAD,
                routes.FLOAT64_SUMS: n * self.rows.row_cost(exact=False) + checking,
            }
            if checking and self.has_many_targets:  # Their repair would sum the rows as dense ones.
                del costs[routes.SPARSE_FLOAT64_SUMS]
            route = routes.choose(min(costs, key=costs.__getitem__), *costs)
            if route == routes.SPARSE_FLOAT64_SUMS and (table := self._sparse(exact=False)):
                return table, False
            if route != routes.FLOAT64_SUMS and (table := self._sparse(exact=True)):
                return table, True
        return self.dense(exact=False), False

    def accurate(self) -> tuple[MomentTable, TableFactor | None]:
        rows = self.rows
        n = len(rows.span)
        begins_exact = is_tiny(n, rows.data.n_columns)
        if routes.forced:
            route = routes.choose("", *_SUMS)
            begins_exact = route == routes.EXACT_SUMS if route else begins_exact
        if begins_exact:
            cells, n_rows, underflowed = sum_piece(rows, True, (rows.span.start, rows.span.stop))
            if is_in_range(cells, underflowed):
                return MomentTable(cells, self.rounding, n_rows, None, routes.EXACT_SUMS), None
        if begins_exact or (n <= rows.n_features and not self.dataset.X.is_sparse):
            return self.dense(exact=True), None
        table, is_exact = self.fast(FLOP_COST * rows.n_features**3 / 3)
        if is_exact or not table.n_rows:
            return table, None
        if self.has_many_targets and self.exponents is None:
            return table, self._repair_many(table)
        factor = TableFactor(table, rows.n_jobs)
        if factor.condition < INVERTIBLE and not self.has_many_targets and self._repair(table, factor):
            return table, factor
        del table, factor
        is_cheaper = self.exponents is None and self._sparse_cost(exact=True) < rows.row_cost(exact=True)
        if is_cheaper and (exact := self._sparse(exact=True)):
            return exact, None
        return self.dense(exact=True), None

    def dense(self, exact: bool) -> MomentTable:
        refuse_huge_square(self.rows.n_features, TABLE_COPIES)
        if self.has_many_targets and not exact and self.exponents is None:
            cells, n_rows, underflowed = sum_many_targets(self.rows, self.blocks[:-2], self.dataset.y)
        else:
            cells, n_rows, underflowed = sum_rows(self.rows, exact)
        if self.exponents is None and not is_in_range(cells, underflowed):
            self.dataset.refuse_non_finite()
            self._rescale()
            cells, n_rows, _ = sum_rows(self.rows, exact)
            if not np.isfinite(cells).all():
                raise ValueError("Rows of weight 0 have values too large for float64 to set aside. Drop them.")
        return MomentTable(
            cells, self.rounding, n_rows, self.exponents, routes.EXACT_SUMS if exact else routes.FLOAT64_SUMS
        )

    def _sparse_cost(self, exact: bool) -> float:
        """Of a row."""
        return sparse_row_cost(self.blocks[0], self.dataset.n_targets, exact) if self.dataset.X.is_sparse else inf

    def _sparse(self, exact: bool) -> MomentTable | None:
        """None if the data needs rescaling, or if float64 sums cancel even when shifted."""
        refuse_huge_square(self.rows.n_features, TABLE_COPIES)
        X, targets, weights = self.blocks[0], self.dataset.targets(), self.dataset.weights
        if weights is not None and not (np.isfinite(X.data).all() and np.isfinite(targets).all()):
            return None
        if exact:
            target_shift = np.array(targets[0 if weights is None else int(weights.argmax())])
        else:
            sample = np.sort(targets[:: len(targets) // 64 + 1], axis=0)
            target_shift = sample[len(sample) // 2]
        add_up = partial(sum_sparse_rows, exact=exact, row_cost=self._sparse_cost(exact), target_shift=target_shift)
        cells, n_rows = add_up(self.rows)
        if not is_in_range(cells, True):
            tiny = any(((abs(values) < 1e-70) & (values != 0)).any() for values in (X.data, targets))
            if not is_in_range(cells, tiny):
                return None
        table = MomentTable(cells, self.rounding, n_rows, None, routes.SPARSE_FLOAT64_SUMS)
        if exact:  # Unshifted sums gather an error of their own, which rank must not mistake for information.
            table.route, table.rounding = routes.SPARSE_SUMS, np.maximum(self.rounding, EPSILON * (32 + n_rows**0.5))
        # Sums cancel where the mean dwarfs the spread. Such a column is nearly full, so it can be shifted.
        is_far = np.abs(table.mean) > (FAR if exact else FAR_FOR_PRODUCTS) * table.std
        shift = np.where(is_far, table.mean, 0.0)[: X.shape[1]]
        if shift.any():
            table.cells = add_up(replace(self.rows, data=Matrix([shift_columns(X, shift), *self.blocks[1:]])))[0]
            translate_means(table.cells, shift)
            table.rounding = np.where(shift != 0, self.rounding, table.rounding)
        offsets = np.abs(table.mean - np.append(shift, target_shift))
        return table if exact or (offsets <= FAR_FOR_PRODUCTS * table.std).all() else None

    def _rescale(self) -> None:
        """Divides each column, and the weights, by a power of two near its largest value."""
        rows, p = self.rows, self.rows.n_features
        largest, heaviest = np.zeros(rows.data.n_columns), 0.0
        step = max(1, 65_536 // rows.data.n_columns)
        for start in rows.span[::step]:
            piece = start, min(start + step, rows.span.stop), rows.index
            weights = np.ones(1) if rows.weights is None else rows.weights.to_array(*piece)
            values = np.where(weights > 0, np.abs(rows.data.to_array(*piece)), 0.0)
            largest, heaviest = np.maximum(largest, values.max(axis=0)), max(heaviest, weights.max())
        powers = np.clip(np.frexp(np.append(largest, heaviest))[1] - 1, -1020, 1020).astype(np.int64)
        factors = ldexp(1.0, -powers)
        rows.data = Matrix(self.blocks, factors[:-1])
        if rows.weights is not None:
            rows.weights = Matrix([self.dataset.weights], factors[-1:])
        self.exponents = np.delete(powers, p)

    def _repair(self, table: MomentTable, factor: TableFactor) -> bool:
        """Repairs, in place, the columns that need it. False if double-double throughout would cost less."""
        squares, aside = table.squares, factor.doubtful()
        if factor.closest_fit > CLOSEST_FIT and factor.condition < WELL_CONDITIONED:
            if not aside:
                return True
            # Exact dependencies, as among dummies, are settled without the targets.
            if factor.pivots[aside].max() < 1e-12 and self._rebuild(table, factor, aside, only_if_exact=True):
                return True
        targets = [column for column in range(table.n_features, len(squares)) if squares[column] > 0]
        return self._rebuild(table, factor, aside + targets, only_if_exact=False)

    def _repair_many(self, table: MomentTable) -> TableFactor | None:
        """Returns the factor if it still serves. Any repair of all the targets costs several times their sums, so
        they make do with the ten digits of a usable factor, and only those that are fitted closely are summed again.
        """
        factor, chosen = TableFactor(table, self.rows.n_jobs, 1 / INVERTIBLE), np.arange(table.n_targets)
        if factor.condition < INVERTIBLE:
            aside, close = factor.doubtful(), np.flatnonzero(~(factor.closeness() > CLOSEST_FIT))
            if not aside:
                chosen = close
            elif not len(close) and factor.pivots[aside].max() < 1e-12 and self._rebuild(table, factor, aside, True):
                return factor
        if not len(chosen):
            return factor
        sum_exactly(table, self.rows, self.blocks[:-2], self.dataset.y, chosen)
        return None

    def _rebuild(self, table: MomentTable, factor: TableFactor, chosen: list[int], only_if_exact: bool) -> bool:
        if not chosen:
            return True
        rows, columns = self.rows, np.array(chosen, dtype=np.intp)
        width = rows.data.n_columns
        row_cost = width + len(columns) * (2 + width / 8 if only_if_exact else 10 + 2 * width)
        exact_cost = min(rows.row_cost(exact=True), self._sparse_cost(exact=True))
        is_dearer = row_cost * len(rows.span) + _REPAIR_OVERHEAD > exact_cost * len(rows.span)
        if is_dearer and routes.REPAIRED_SUMS not in routes.forced:
            return False
        directions = residual_directions(table, factor, columns)
        kernel = residuals_vanish if only_if_exact else residual_products
        parts = run_tasks(
            lambda piece: kernel(rows.data, rows.weights, directions, *piece, rows.index),
            rows.cut(row_cost),
            rows.n_jobs,
        )
        if only_if_exact and not all(parts):
            return False
        products = np.zeros((1, 2, *directions.shape)) if only_if_exact else np.array(parts)
        rebuild_columns(table.cells, columns, directions, products)
        table.route = routes.REPAIRED_SUMS
        return True


def residual_directions(table: MomentTable, factor: TableFactor, columns: Indices) -> Floats:
    """For each column, the v that makes [X, 1, Y]·v its residual on the kept features.

    Any nearby v serves as well, so v is rounded to 36 bits: a dependency such as a + b − 1 then comes out
    exactly, and its residuals are zero.
    """
    p, mean = table.n_features, table.stored.mean
    powers = np.frexp(np.sqrt(table.squares / table.stored.weight))[1]
    quantum = ldexp(2.0**-36, powers[columns, None] - np.append(powers[:p], [0]))
    coef = np.rint(factor.regress(columns) / quantum[:, :p]) * quantum[:, :p]
    constant = mean[columns] - (coef * mean[:p]).sum(axis=1)
    directions = np.zeros((len(columns), (len(mean) + 8) // 8 * 8))
    directions[:, :p] = -coef
    directions[:, p] = -np.rint(constant / quantum[:, p]) * quantum[:, p]
    directions[np.arange(len(columns)), columns + (columns >= p)] = 1.0
    return directions
