"""What every route measures, and how that becomes a choice of penalty."""

from dataclasses import dataclass

import numpy as np

from fastlr._core.data import Floats
from fastlr._core.folds import mean_and_standard_error

# Coefficients (targets, penalties, features) and intercepts (targets, penalties).
Fits = tuple[Floats, Floats]


@dataclass(slots=True, eq=False)
class Scores:
    """For each penalty: a loss to minimise, its standard error, the score to report, and a row of `mse_path_`."""

    loss: Floats
    standard_error: Floats
    score: Floats
    mse_path: Floats


@dataclass(slots=True, eq=False)
class HeldOut:
    """A fold's mean squared errors (penalties, targets), and the weight, rows and variances of its targets.

    Targets are in units of their own, so that squares cannot overflow.
    """

    errors: Floats
    weight: float
    n_rows: int
    variance: Floats


def fold_scores(folds: list[HeldOut], total_variance: Floats, unit: Floats) -> Scores:
    """The mean R² over folds and targets, as scikit-learn scores a grid search."""
    errors = np.stack([fold.errors for fold in folds], axis=1)
    variance = np.stack([fold.variance for fold in folds])
    # R² means nothing on one row, nor if no fold's target varies. The variance of all rows then stands in.
    undefined = ~variance.any(axis=0) | any(fold.n_rows < 2 for fold in folds)
    variance[:, undefined] = total_variance[undefined]
    with np.errstate(over="ignore"):
        unexplained = np.divide(errors, variance, out=(errors > 0).astype(np.float64), where=variance > 0)
        loss, standard_error = mean_and_standard_error(unexplained.mean(axis=2))
        return Scores(loss, standard_error, 1 - loss, (errors * unit * unit).mean(axis=2))


def row_sums(shares: Floats, losses: Floats) -> Floats:
    """The sums that `row_scores` takes, for rows with these shares of the weight and losses (rows, penalties)."""
    weighted = losses * shares[:, None]
    with np.errstate(over="ignore"):
        squares = np.square(weighted).sum(axis=0)
    return np.stack([weighted.sum(axis=0), shares @ weighted, squares, np.full(len(squares), shares @ shares)])


def row_scores(sums: Floats, n_rows: int, n_targets: int, unit: float) -> Scores:
    """The leave-one-out MSE, from Σs·e, Σs²·e, Σs²·e² and Σs² over rows with shares s and squared errors e."""
    mean = sums[0]
    with np.errstate(over="ignore", invalid="ignore"):
        scatter = np.maximum(sums[2] - 2 * mean * sums[1] + mean**2 * sums[3], 0.0)
        mse = mean / n_targets * unit * unit
    return Scores(mean, np.sqrt(scatter * n_rows / (n_rows - 1)), -mse, mse[:, None])


def rows_as_folds_scores(folds: list[HeldOut], unit: Floats) -> Scores:
    """The leave-one-out MSE, from folds of one row each."""
    weights = np.array([fold.weight for fold in folds])
    losses = np.stack([fold.errors for fold in folds]) @ (unit / unit.max()) ** 2
    return row_scores(row_sums(weights / weights.sum(), losses), len(folds), len(unit), unit.max())
