"""Folds, and the choice of a penalty from their errors."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fastlr._solvers.dataset import Floats, Indices

Rows = range | Indices


@dataclass(frozen=True, slots=True, eq=False)
class Fold:
    """The rows to fit on and the rows to score on. A row that is listed twice counts twice.

    `train` is in pieces so that the rows on both sides of a contiguous fold need no index array.
    """

    train: tuple[Rows, ...]
    test: Rows

    def train_index(self) -> Indices:
        return np.concatenate([as_index(rows) for rows in self.train])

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
    return [
        Fold(tuple(rows for rows in (range(start), range(stop, n_rows)) if rows), range(start, stop))
        for start, stop in pairwise(edges)
    ]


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
    """The position of the chosen penalty.

    "min" takes the lowest loss, and the first of equals as scikit-learn does. "1se" takes the strongest
    penalty whose loss is within one standard error of that.
    """
    best = int(np.argmin(np.where(np.isnan(mean_loss), np.inf, mean_loss)))
    if rule == "min":
        return best
    close = mean_loss <= mean_loss[best] + standard_error[best]
    close[best] = True
    return int(np.argmax(np.where(close, alphas, -np.inf)))
