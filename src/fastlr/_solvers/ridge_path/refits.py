"""Held-out errors where there is no table of moments: each fold is fitted from its own rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fastlr._core.data import Dataset, Floats, Indices
from fastlr._core.design import Design, float_values, make_design
from fastlr._core.folds import Fold, Rows, as_index
from fastlr._solvers.ridge_path.scores import HeldOut, Path
from fastlr._solvers.ridge_path.tall import Settings

# Positions in the grid, a target, and the design's u with a column for each of those penalties.
Steps = Iterator[tuple[Indices, int, Floats]]
Walk = Callable[[Design, Floats], Steps]


def whole_path(design: Design, steps: Steps, count: int) -> Path:
    coef = np.zeros((len(design.target_unit), count, len(design.gain)))
    intercept = np.repeat(design.target_mean[:, None], count, axis=1)
    for positions, target, u in steps:
        part = design.solution(u, target)
        coef[target, positions], intercept[target, positions] = part.coef, part.intercept
    return coef, intercept


def refit_errors(
    data: Dataset, folds: list[Fold], alphas: Floats, path: Walk, settings: Settings, unit: Floats
) -> list[HeldOut]:
    """With the targets divided by `unit`."""
    values = float_values(replace(data.X, blocks=data.X.row_blocks()))
    X = replace(data.X, blocks=[values], rounding=data.X.column_rounding())
    data = Dataset(X, data.targets() / unit, data.weights)
    return [
        _held_out(_subset(data, fold.train_index()), _subset(data, fold.test), alphas, path, settings) for fold in folds
    ]


def weighted_variance(y: Floats, weights: Floats | None) -> Floats:
    """Exactly 0 for a constant column."""
    y = y - y[0]
    return np.average((y - np.average(y, axis=0, weights=weights)) ** 2, axis=0, weights=weights)


def _subset(data: Dataset, rows: Rows) -> Dataset:
    """The rows of positive weight, with repeats turned into weight."""
    weights = np.bincount(as_index(rows), minlength=data.X.n_rows).astype(np.float64)
    if data.weights is not None:
        weights *= data.weights
    return replace(data, weights=weights).take(np.flatnonzero(weights))


def _held_out(train: Dataset, test: Dataset, alphas: Floats, path: Walk, settings: Settings) -> HeldOut:
    assert test.weights is not None
    design = make_design(
        train, standardize=settings.standardize, fit_intercept=settings.fit_intercept, n_jobs=settings.n_jobs
    )
    rows = design.rows_like_matrix(test.X.blocks[0])
    centred = test.y - design.target_mean
    shares = test.weights / test.weights.sum()
    # A path yields nothing where no column varies.
    errors = np.tile(shares @ centred**2, (len(alphas), 1))
    for positions, target, u in path(design, alphas):
        residuals = centred[:, target, None] - rows.times(u) * design.target_unit[target]
        errors[positions, target] = shares @ residuals**2
    return HeldOut(errors, test.weights.sum(), test.X.n_rows, weighted_variance(test.y, shares))
