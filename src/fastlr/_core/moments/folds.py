"""Training and held-out moments for every fold, as a rule from one pass over the rows.

Rows that all folds treat alike form a part. Every table is a sum of parts, of which few exist at a time.
Nothing is subtracted, so an outlier leaves no trace in the folds that exclude it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from operator import add

import numpy as np

from fastlr._core.data import Dataset, Indices
from fastlr._core.folds import (
    Fold,
    Rows,
    as_index,
    as_key,
    as_range_if_contiguous,
    no_usable_fold_error,
)
from fastlr._core.moments.reading import moments_of_parts
from fastlr._core.moments.table import MomentTable

# Tables of parts with this many rows per column take a few percent of the memory of X.
_ROWS_PER_COLUMN = 100
# To spare a second pass, they may take half of it.
_FEWEST_ROWS_PER_COLUMN = 4
_FEWEST_PARTS = 12
_MOST_PARTS = 256

Pairs = Iterator[tuple[MomentTable, MomentTable]]
Reader = Callable[[Sequence[Rows]], list[MomentTable]]


@dataclass(slots=True, eq=False)
class FoldMoments:
    """Iterating gives (training table, held-out table) for each fold in order, formed as they are needed.

    `parts` cover every row once.
    """

    parts: Sequence[MomentTable]
    pairs: Callable[[], Pairs]

    @classmethod
    def of_partition(cls, tables: Sequence[MomentTable]) -> "FoldMoments":
        """Each table is held out in turn, unless it has no weight or all of it."""
        weighty = [table for table in tables if table.weight > 0]
        if len(weighty) < 2:
            raise no_usable_fold_error()
        return cls(tables, partial(_hold_out_each, weighty, []))

    def total(self) -> MomentTable:
        """The table of all rows, whether or not a fold uses them."""
        return reduce(add, self.parts)

    def __iter__(self) -> Pairs:
        return self.pairs()


def fold_moments(data: Dataset, folds: Sequence[Fold], n_jobs: int | None) -> FoldMoments:
    return read_folds(partial(moments_of_parts, data.by_rows(), n_jobs=n_jobs), data.n_rows, data.n_features, folds)


def read_folds(read: Reader, n_rows: int, n_columns: int, folds: Sequence[Fold]) -> FoldMoments:
    """One pass, unless the folds are so many, or overlap so irregularly, that their parts would fill the memory."""
    most = min(max(n_rows // (_FEWEST_ROWS_PER_COLUMN * n_columns), _FEWEST_PARTS), _MOST_PARTS)
    if (untested := _untested_rows(folds, n_rows)) is not None:
        tests, base = [fold.test for fold in folds], read([untested]) if len(untested) else []
        tables = read(_joined(tests, most))
        return FoldMoments(tables + base, partial(_hold_out_within, tests, tables, base, read))

    partitions = partial(_partitions, folds, n_rows, n_rows // (_ROWS_PER_COLUMN * n_columns), most)
    first = next(partitions())
    parts = read(first.rows())

    def pairs() -> Pairs:
        yield from first.pairs(parts)
        for later in partitions(len(first.train)):
            yield from later.pairs(read(later.rows()))

    return FoldMoments(parts, pairs)


def _untested_rows(folds: Sequence[Fold], n_rows: int) -> Rows | None:
    """None unless the folds hold out separate rows, and each trains on all its others."""
    if any(fold.train is not None for fold in folds):
        return None
    is_tested = np.zeros(n_rows, bool)
    for fold in folds:
        is_tested[as_key(fold.test)] = True
    is_separate = np.count_nonzero(is_tested) == sum(len(fold.test) for fold in folds)
    return np.flatnonzero(np.logical_not(is_tested, out=is_tested)) if is_separate else None


def _groups(tests: list[Rows], count: int) -> list[list[Rows]]:
    return [tests[start:stop] for start, stop in pairwise(len(tests) * k // count for k in range(count + 1))]


def _joined(tests: list[Rows], count: int) -> list[Rows]:
    """The rows of each of at most `count` groups of test sets."""
    if len(tests) <= count:
        return tests
    return [as_range_if_contiguous(np.concatenate(list(map(as_index, group)))) for group in _groups(tests, count)]


def _hold_out_within(tests: list[Rows], tables: list[MomentTable], base: list[MomentTable], read: Reader) -> Pairs:
    """`tables` are those of groups of the test sets. A group of several is read again, in smaller parts."""
    for group, (rest, own) in zip(_groups(tests, len(tables)), _hold_out_each(tables, base), strict=True):
        if len(group) == 1:
            yield rest, own
        else:
            yield from _hold_out_within(group, read(_joined(group, len(tables))), [rest], read)


def _hold_out_each(tables: list[MomentTable], base: list[MomentTable]) -> Pairs:
    """Each table, after the sum of `base` and the others. Halving makes that k·log k merges instead of k²."""
    if len(tables) == 1:
        yield reduce(add, base), tables[0]
        return
    middle = (len(tables) + 1) // 2
    for own, other in ((tables[:middle], tables[middle:]), (tables[middle:], tables[:middle])):
        yield from _hold_out_each(own, [reduce(add, base + other)])


@dataclass(slots=True, eq=False)
class _Partition:
    """The part of each row, and how often each (fold, part) is trained on and held out."""

    labels: Indices
    train: Indices
    test: Indices

    @classmethod
    def whole(cls, n_rows: int) -> "_Partition":
        return cls(np.zeros(n_rows, np.intp), np.zeros((0, 1), np.intp), np.zeros((0, 1), np.intp))

    def split_by(self, fold: Fold) -> "_Partition":
        n_rows = len(self.labels)
        train = np.bincount(fold.train_index(), minlength=n_rows)
        test = np.bincount(as_index(fold.test), minlength=n_rows)
        labels = _renumber(_renumber(self.labels * (train.max() + 1) + train) * (test.max() + 1) + test)
        member = np.empty(labels.max() + 1, np.intp)
        member[labels] = np.arange(n_rows)
        parent = self.labels[member]
        return _Partition(
            labels,
            np.vstack([self.train[:, parent], train[member]]),
            np.vstack([self.test[:, parent], test[member]]),
        )

    def rows(self) -> list[Rows]:
        # NumPy sorts short integers in linear time.
        order = np.argsort(self.labels.astype(np.min_scalar_type(self.train.shape[1])), kind="stable")
        ends = np.cumsum(np.bincount(self.labels))
        return [as_range_if_contiguous(index) for index in np.split(order, ends[:-1])]

    def pairs(self, parts: list[MomentTable]) -> Pairs:
        return zip(_sums(parts, self.train), _sums(parts, self.test), strict=True)


def _renumber(codes: Indices) -> Indices:
    """Equal codes get equal labels, counted from 0."""
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


def _partitions(folds: Sequence[Fold], n_rows: int, cheap: int, most: int, start: int = 0) -> Iterator[_Partition]:
    """Partitions that serve consecutive folds from `start` on, each for as many as its number of parts allows."""
    current = _Partition.whole(n_rows)
    for fold in folds[start:]:
        finer = current.split_by(fold)
        n_folds, n_parts = finer.train.shape
        if n_folds > 1 and n_parts > min(max(cheap, 2 * n_folds + 2), most):
            yield current
            finer = _Partition.whole(n_rows).split_by(fold)
        current = finer
    if len(current.train):
        yield current


def _sums(parts: list[MomentTable], counts: Indices, base: MomentTable | None = None) -> Iterator[MomentTable]:
    """For each row of `counts`, `base` plus every part that many times.

    What several folds share is added once, so k folds cost k·log k merges instead of k².
    """
    shared = counts.min(axis=0)
    for part in np.flatnonzero(shared).tolist():
        term = _multiple(parts[part], int(shared[part]))
        base = term if base is None else base + term
    if len(counts) > 1:
        for half in np.array_split(counts - shared, 2):
            yield from _sums(parts, half, base)
    elif base is not None:
        yield base


def _multiple(table: MomentTable, times: int) -> MomentTable:
    if times == 1:
        return table
    doubled = _multiple(table + table, times // 2)
    return doubled + table if times % 2 else doubled
