"""Folds, and the choice of a penalty from their errors."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import Floats, Indices

Rows = range | Indices


@dataclass(frozen=True, slots=True, eq=False)
class Fold:
    """The rows to fit on and the rows to score on. A row that is listed twice counts twice.

    `train` is None for all the `n_rows` outside `test`, so that many folds need no index array each.
    """

    train: Rows | None
    test: Rows
    n_rows: int

    @classmethod
    def of(cls, train: Rows, test: Rows, n_rows: int) -> "Fold":
        if len(train) + len(test) != n_rows:
            return cls(train, test, n_rows)
        is_listed = np.zeros(n_rows, bool)
        is_listed[as_key(train)] = is_listed[as_key(test)] = True
        return cls(None if is_listed.all() else train, test, n_rows)

    def train_index(self) -> Indices:
        return np.delete(np.arange(self.n_rows), as_key(self.test)) if self.train is None else as_index(self.train)

    def test_index(self) -> Indices:
        return as_index(self.test)


def as_index(rows: Rows) -> Indices:
    return np.arange(rows.start, rows.stop, dtype=np.intp) if isinstance(rows, range) else rows


def as_key(rows: Rows) -> slice | Indices:
    """What selects the rows from an array, without a copy if they are contiguous."""
    return slice(rows.start, rows.stop) if isinstance(rows, range) else rows


def as_range_if_contiguous(index: Indices) -> Rows:
    if len(index) and index[-1] - index[0] == len(index) - 1 and (index[1:] > index[:-1]).all():
        return range(int(index[0]), int(index[-1]) + 1)
    return index


def contiguous_folds(n_rows: int, count: int) -> list[Fold]:
    """Unshuffled k-fold. The first folds take the spare rows, as in scikit-learn's KFold."""
    size, spare = divmod(n_rows, count)
    edges = [k * size + min(k, spare) for k in range(count + 1)]
    return [Fold(None, range(start, stop), n_rows) for start, stop in pairwise(edges)]


def weighty_folds(folds: list[Fold], weights: NDArray[Any]) -> list[Fold]:
    """Those with rows of positive weight on both sides. The others say nothing."""
    total = np.count_nonzero(weights)
    kept = [
        fold
        for fold in folds
        if (tested := np.count_nonzero(weights[as_key(fold.test)]))
        and (tested < total if fold.train is None else weights[as_key(fold.train)].any())
    ]
    if not kept:
        raise no_usable_fold_error()
    return kept


def no_usable_fold_error() -> ValueError:
    return ValueError(
        "No fold of cv has rows of positive weight in both its training and its test set. "
        "Use a shuffled splitter, or drop the rows of weight 0."
    )


def mean_and_standard_error(losses: Floats) -> tuple[Floats, Floats]:
    """Over the last axis, which holds the folds. A single fold has a standard error of zero."""
    count = losses.shape[-1]
    # The squares of the deviations would overflow or underflow for y in extreme units.
    unit = np.abs(losses).max(axis=-1, keepdims=True)
    unit[unit == 0] = 1.0
    with np.errstate(invalid="ignore"):
        spread = (losses / unit).std(axis=-1) * unit[..., 0]
    return losses.mean(axis=-1), spread / np.sqrt(max(count - 1, 1))


def choose_alpha(alphas: Floats, mean_loss: Floats, standard_error: Floats, rule: str) -> int:
    return int(choose_alphas(alphas, mean_loss[:, None], standard_error[:, None], rule)[0])


def choose_alphas(alphas: Floats, mean_loss: Floats, standard_error: Floats, rule: str) -> Indices:
    """The position of the chosen penalty, for each column of losses.

    "min" takes the lowest loss, and the first of equals as scikit-learn does. "1se" takes the strongest
    penalty whose loss is within one standard error of that.
    """
    best: Indices = np.where(np.isnan(mean_loss), np.inf, mean_loss).argmin(axis=0)
    if rule == "min":
        return best
    at_best = best, np.arange(len(best))
    close = mean_loss <= mean_loss[at_best] + standard_error[at_best]
    close[at_best] = True
    return np.asarray(np.where(close, alphas[:, None], -np.inf).argmax(axis=0))
