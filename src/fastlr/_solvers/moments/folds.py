"""Training and held-out moments for every fold, from one pass over the rows.

Rows that all folds treat alike form a part. Each part is read once, and every table is a sum of parts.
Nothing is subtracted, so an outlier leaves no trace in the folds that exclude it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from fastlr._solvers.cross_validation import (
    Fold,
    Rows,
    as_index,
    as_range_if_contiguous,
    no_usable_fold_error,
)
from fastlr._solvers.dataset import Dataset, Indices
from fastlr._solvers.moments.reading import moments_of_parts
from fastlr._solvers.moments.table import MomentTable

# Tables of parts with this many rows per column take a few percent of the memory of X.
_ROWS_PER_COLUMN = 100
_MOST_PARTS = 256


@dataclass(slots=True, eq=False)
class _Batch:
    """Parts that cover every row once, and how often each (fold, part) is trained on and held out."""

    parts: list[MomentTable]
    train: Indices
    test: Indices


@dataclass(slots=True, eq=False)
class FoldMoments:
    """Iterating gives (training table, held-out table) for each fold in order, formed as they are needed."""

    batches: list[_Batch]

    @classmethod
    def of_partition(cls, tables: Sequence[MomentTable]) -> "FoldMoments":
        """Each table is held out in turn, unless it has no weight or all of it."""
        weighty = [k for k, table in enumerate(tables) if table.weight > 0]
        if len(weighty) < 2:
            raise no_usable_fold_error()
        test = np.eye(len(tables), dtype=np.intp)[weighty]
        return cls([_Batch(list(tables), 1 - test, test)])

    def total(self) -> MomentTable:
        """The table of all rows, whether or not a fold uses them."""
        return reduce(add, self.batches[0].parts)

    def __iter__(self) -> Iterator[tuple[MomentTable, MomentTable]]:
        for batch in self.batches:
            yield from zip(_sums(batch.parts, batch.train), _sums(batch.parts, batch.test), strict=True)


def fold_moments(data: Dataset, folds: Sequence[Fold], n_jobs: int | None) -> FoldMoments:
    """One pass, unless the folds overlap so irregularly that their parts would not fit in memory."""
    n_rows = data.X.n_rows
    if _is_contiguous_partition(folds, n_rows):
        return FoldMoments.of_partition(moments_of_parts(data, [fold.test for fold in folds], n_jobs))
    affordable = min(n_rows // (_ROWS_PER_COLUMN * data.X.n_columns), _MOST_PARTS)
    return FoldMoments(
        [
            _Batch(moments_of_parts(data, parts.rows(), n_jobs), parts.train, parts.test)
            for parts in _partitions(folds, n_rows, affordable)
        ]
    )


def _is_contiguous_partition(folds: Sequence[Fold], n_rows: int) -> bool:
    start = 0
    for fold in folds:
        if not all(isinstance(rows, range) for rows in (fold.test, *fold.train)):
            return False
        stop = start + len(fold.test)
        rest = tuple(rows for rows in (range(start), range(stop, n_rows)) if rows)
        if fold.test != range(start, stop) or fold.train != rest:
            return False
        start = stop
    return start == n_rows


@dataclass(slots=True, eq=False)
class _Partition:
    """The part of each row, and the counts of `_Batch` for the folds that have been added so far."""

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


def _renumber(codes: Indices) -> Indices:
    """Equal codes get equal labels, counted from 0."""
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


def _partitions(folds: Sequence[Fold], n_rows: int, affordable: int) -> Iterator[_Partition]:
    """Partitions that serve consecutive folds, each for as many as its number of parts allows."""
    current = _Partition.whole(n_rows)
    for fold in folds:
        finer = current.split_by(fold)
        n_folds, n_parts = finer.train.shape
        if n_folds > 1 and n_parts > max(affordable, 2 * n_folds + 2):
            yield current
            finer = _Partition.whole(n_rows).split_by(fold)
        current = finer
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
