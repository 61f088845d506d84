"""The folds of small data as one stack of arrays, since one at a time their steps in Python would outlast the work."""

import numpy as np

from fastlr._core.data import Dataset, Floats, Indices
from fastlr._core.folds import Fold, as_key
from fastlr._core.moments.table import MomentTable
from fastlr._core.precision import INVERTIBLE
from fastlr._solvers.least_squares.blocked import may_be_marginal
from fastlr._solvers.ridge_path.scores import HeldOut, variance_of


def stacked_folds(
    data: Dataset, table: MomentTable, folds: list[Fold], alphas: Floats, fit_intercept: bool
) -> list[HeldOut] | None:
    """For folds that train on all the rows that they do not test. `table` is that of all rows.

    None unless every fold is well conditioned in the user's units.
    """
    p, weights = data.n_features, np.ones(data.n_rows) if data.weights is None else data.weights.astype(np.float64)
    if table.exponents is not None or not weights.all():
        return None
    values = np.concatenate([data.X.matrix().to_array(0, data.n_rows), data.targets()], axis=1)
    trained, tested, counts = _weights_and_rows(folds, weights)
    shifted = _centred(values, trained) if fit_intercept else np.broadcast_to(values, (len(folds), *values.shape))
    products = (shifted[:, :, :p] * trained[:, :, None]).swapaxes(1, 2) @ shifted
    eigenvalues, vectors = np.linalg.eigh(products[:, :, :p])
    smallest = eigenvalues[:, 0] + alphas.min()
    if not (smallest > eigenvalues[:, -1] / INVERTIBLE).all():
        return None
    if may_be_marginal(1.0, table.noise() * (p / smallest.min()) ** 0.5):
        return None

    held = shifted[np.arange(len(folds))[:, None], tested]
    parts = vectors.swapaxes(1, 2) @ products[:, :, p:]
    filtered = parts[:, :, None] / (eigenvalues[:, :, None] + alphas)[..., None]
    errors = ((held[:, :, :p] @ vectors) @ filtered.reshape(len(folds), p, -1)).reshape(*tested.shape, len(alphas), -1)
    errors -= held[:, :, None, p:]
    shares = weights[tested] * (np.arange(tested.shape[1]) < counts[:, None])
    totals = shares.sum(axis=1)
    shares /= totals[:, None]
    with np.errstate(over="ignore", invalid="ignore"):
        means = shares[:, None] @ np.square(errors, out=errors).reshape(*tested.shape, -1)
    if not np.isfinite(means).all():
        return None
    variances = variance_of(values[tested, p:], shares)
    return list(map(HeldOut, means.reshape(len(folds), len(alphas), -1), totals, counts.tolist(), variances))


def _weights_and_rows(folds: list[Fold], weights: Floats) -> tuple[Floats, Indices, Indices]:
    """For each fold, every row's weight in training; its test rows, filled out with the last; and their number."""
    counts = [len(fold.test) for fold in folds]
    trained, tested = np.empty((len(folds), len(weights))), np.empty((len(folds), max(counts)), np.intp)
    trained[:] = weights
    for k, fold in enumerate(folds):
        trained[k, as_key(fold.test)] = 0.0
        tested[k, : counts[k]], tested[k, counts[k] :] = fold.test_index(), fold.test[-1]
    return trained, tested, np.array(counts)


def _centred(values: Floats, trained: Floats) -> Floats:
    """About each fold's own mean. A training row is subtracted first, so that an offset costs no digits."""
    shifted: Floats = values - values[trained.argmax(axis=1), None]
    shifted -= (trained / trained.sum(axis=1, keepdims=True))[:, None] @ shifted
    return shifted
