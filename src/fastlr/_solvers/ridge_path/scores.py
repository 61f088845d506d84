"""What every route measures, and how that becomes a choice of penalty."""

from dataclasses import dataclass

import numpy as np

from fastlr._core.data import Floats, Indices
from fastlr._core.folds import choose_alphas, mean_and_standard_error

# Coefficients (targets, penalties, features) and intercepts (targets, penalties).
Fits = tuple[Floats, Floats]

# The scores that follow from each target's mean squared error, under scikit-learn's names.
R2, MSE, RMSE = FROM_ERRORS = "r2", "neg_mean_squared_error", "neg_root_mean_squared_error"


@dataclass(slots=True, eq=False)
class HeldOut:
    """A fold's mean squared errors (penalties, targets), and the weight, rows and variances of its targets.

    Targets are in units of their own, so that squares cannot overflow.
    """

    errors: Floats
    weight: float
    n_rows: int
    variance: Floats


@dataclass(slots=True, eq=False)
class Choice:
    """The position of the chosen penalty and its score: for each target, or once for all."""

    best: Indices
    score: Floats
    mse_path: Floats


class Tally:
    """Takes the errors of the targets, some at a time and in order, and keeps only what the choice needs."""

    def __init__(self, alphas: Floats, rule: str, scoring: str, per_target: bool, n_targets: int) -> None:
        self.alphas, self.rule, self.scoring = alphas, rule, scoring
        self.per_target, self.n_targets = per_target, n_targets
        self._chosen: list[tuple[Indices, Floats]] = []
        self._mse: Floats = np.zeros((len(alphas), 1))
        self._losses: Floats = np.zeros((len(alphas), 1, 1))
        self._unit = 0.0

    @property
    def keeps_apart(self) -> bool:
        """Whether `add_rows` needs the sums of each target."""
        return self.per_target or self.scoring != MSE

    def add_folds(self, folds: list[HeldOut], total_variance: Floats, unit: Floats) -> None:
        """The score is the mean over the folds, as scikit-learn scores a grid search."""
        errors = np.stack([fold.errors for fold in folds], axis=1)
        variance = np.stack([fold.variance for fold in folds])
        # R² means nothing on one row, nor if no fold's target varies. The variance of all rows then stands in.
        np.copyto(variance, total_variance, where=~variance.any(axis=0) | any(fold.n_rows < 2 for fold in folds))
        self._add(errors, variance, unit)

    def add_rows(self, sums: Floats, n_rows: int, variance: Floats, unit: Floats) -> None:
        """From the `row_sums` of leave-one-out errors: each target's, or for the shared MSE those of all together."""
        mean = sums[0]
        if self.scoring != MSE:
            self._add(mean[:, None], variance[None], unit)
            return
        with np.errstate(over="ignore", invalid="ignore"):
            standard_error = mean
            if self.rule == "1se":
                scatter = np.maximum(sums[2] - 2 * mean * sums[1] + mean**2 * sums[3], 0.0)
                standard_error = np.sqrt(scatter * n_rows / (n_rows - 1))
            mse = mean * (unit / (1 if self.per_target else self.n_targets)) * unit
            self._mse += mse.sum(axis=1, keepdims=True) / (self.n_targets if self.per_target else 1)
        best = choose_alphas(self.alphas, mean, standard_error, self.rule)
        self._chosen.append((best, -mse[best, np.arange(len(best))]))

    def add_folds_of_one_row(self, folds: list[HeldOut], total_variance: Floats, unit: Floats) -> None:
        """Leave-one-out by refits, for all the targets."""
        weights, errors = np.array([fold.weight for fold in folds]), np.sqrt([fold.errors for fold in folds])
        if not self.keeps_apart:
            errors, unit = errors * (unit / unit.max()), unit.max(keepdims=True)
        self.add_rows(row_sums(weights / weights.sum(), errors, self.keeps_apart), len(folds), total_variance, unit)

    def replace_scores(self, scores: Floats) -> None:
        """By those of a scorer, as (penalties, folds, targets or 1)."""
        if np.isnan(scores).any(axis=1).all():
            raise ValueError("scoring gave NaN at every alpha, so none can be chosen. Use another scoring or cv.")
        best, loss = self._choose(-scores)
        self._chosen = [(best, -loss)]

    def choice(self) -> Choice:
        best, score = zip(*(self._chosen or [self._scored(self._losses, self._unit)]), strict=True)
        return Choice(np.concatenate(best), np.concatenate(score), self._mse)

    def _add(self, errors: Floats, variance: Floats, unit: Floats) -> None:
        """`errors` are (penalties, folds, targets)."""
        self._unit = self._unit or float(unit.max())
        with np.errstate(over="ignore"):
            top = unit.max()
            self._mse = self._mse + np.einsum("afk,k->af", errors, (unit / top) ** 2 / self.n_targets) * top * top
            if self.scoring == R2:
                losses = np.divide(errors, variance, out=(errors > 0).astype(np.float64), where=variance > 0)
            else:
                losses = errors if self.per_target else errors * (unit / self._unit) ** 2
                losses = np.sqrt(losses) if self.scoring == RMSE else losses
            if self.per_target:
                self._chosen.append(self._scored(losses, unit))
            else:
                self._losses = self._losses + losses.sum(axis=2, keepdims=True) / self.n_targets

    def _scored(self, losses: Floats, unit: Floats | float) -> tuple[Indices, Floats]:
        with np.errstate(over="ignore"):
            best, loss = self._choose(losses)
            return best, 1 - loss if self.scoring == R2 else -loss * unit * (unit if self.scoring == MSE else 1.0)

    def _choose(self, losses: Floats) -> tuple[Indices, Floats]:
        if self.rule == "min":
            loss = standard_error = losses.mean(axis=1)
        else:
            loss, standard_error = mean_and_standard_error(losses.swapaxes(1, 2))
        best = choose_alphas(self.alphas, loss, standard_error, self.rule)
        return best, loss[best, np.arange(len(best))]


def variance_of(y: Floats, shares: Floats) -> Floats:
    """Of each column, over rows with these shares of the weight; or of each of a stack of both."""
    shifted = y - y[..., :1, :]  # so that a constant target has a variance of exactly 0
    shifted -= shares[..., None, :] @ shifted
    return np.asarray((shares[..., None, :] @ np.square(shifted, out=shifted))[..., 0, :])


def row_sums(shares: Floats, errors: Floats, apart: bool, only_first: bool = False) -> Floats:
    """Σs·e, Σs²·e, Σs²·e² and Σs² over rows with shares s of the weight, as (4, penalties, targets or 1).

    `errors` are (rows, penalties, targets), and e is their square: each target's if `apart`, and else their sum.
    Only a standard error needs any sum but the first.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        losses = np.square(errors) if apart else np.einsum("iak,iak->ia", errors, errors)
        losses, sums = losses.reshape(len(shares), -1), np.full((4, losses[0].size), shares @ shares)
        sums[0] = shares @ losses
        if not only_first:
            losses *= shares[:, None]
            sums[1], sums[2] = shares @ losses, np.einsum("ij,ij->j", losses, losses)
    return sums.reshape(4, errors.shape[1], -1)
