"""When stochastic descent stops for want of progress, on its own rows or on some that are held out."""

from dataclasses import dataclass
from math import inf

import numpy as np

from fastlr._core.data import Dataset, Floats
from fastlr._core.prediction import error_statistics, predict


@dataclass(slots=True, frozen=True)
class Stopping:
    """A `tol` of None runs `max_iter` epochs. With `held_out` rows, progress is measured on those."""

    max_iter: int
    tol: float | None
    patience: int = 1
    held_out: Dataset | None = None


class Progress:
    """Counts the epochs in a row that improve on the best loss by less than `tol` of y's variance."""

    def __init__(self, stopping: Stopping, y_std: float, n_jobs: int | None) -> None:
        self.stopping, self.y_std, self.n_jobs = stopping, y_std, n_jobs
        self.best, self.stale = inf, 0

    def has_stalled(self, loss: float, answer: Floats) -> bool:
        """Given the objective on the rows that descent takes, which is half a mean square."""
        tol, held_out = self.stopping.tol, self.stopping.held_out
        if tol is None:
            return False
        spread = self.y_std
        if held_out:
            found = error_statistics(held_out, predict(held_out.X, answer[:-1], answer[-1], self.n_jobs), self.n_jobs)
            spread = float(found.deviation[0]) or spread
            share = float(np.square(np.hypot(found.deviation[1], found.mean[1]) / (spread or 1.0)))
        else:
            share = 2 * loss / (spread or 1.0) / (spread or 1.0)
        self.stale = 0 if share < self.best - tol else self.stale + 1
        self.best = min(self.best, share)
        return self.stale >= self.stopping.patience

    def start_counting_again(self) -> None:
        self.stale = 0
