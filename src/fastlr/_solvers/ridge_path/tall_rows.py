"""Exact leave-one-out errors with more rows than columns: one pass for the moments and one for the errors."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from fastlr._core.data import Dataset, Floats, Indices
from fastlr._core.linalg import factorise, inverse, multiply
from fastlr._core.moments.reading import accurate_moments
from fastlr._core.moments.table import MomentTable
from fastlr._core.parallel import interruptible, run_tasks
from fastlr._kernels import LeaveOneOut, Matrix
from fastlr._solvers.ridge_path.bands import Band
from fastlr._solvers.ridge_path.scores import Scores, row_scores, row_sums
from fastlr._solvers.ridge_path.tall import TableRidge

# Dividing by 1 − leverage loses as many digits as it has leading zeros.
_LEAST_SLACK = 1e-4
_TASK_FLOPS = 1e8
_SHORTEST_TASK_FLOPS = 1e7
_CHUNK_ROWS = 1 << 16


@dataclass(eq=False)
class _Coordinates:
    """A band in the user's units, as the leave-one-out kernel takes it. Targets are divided by a unit."""

    shift: Floats
    offset: Floats
    basis: Floats
    filters: Floats
    gains: Floats
    target_shift: Floats
    target_scale: Floats
    target_offset: Floats


def leave_one_out_tall(data: Dataset, ridge: TableRidge, alphas: Floats) -> Scores | None:
    """None if so many rows have a leverage near 1 that the n×n side suits the data better."""
    table = ridge.table
    data = data.by_rows()
    unit = float(ridge.system.std[table.n_features :].max()) or 1.0
    sums = np.zeros((4, len(alphas)))
    for band in ridge.bands(alphas):
        sums[:, band.positions], pivotal = _ordinary_rows(data, ridge, band, unit)
        if 2 * len(pivotal) > table.n_rows:
            return None
        if len(pivotal):
            sums[:, band.positions] += _pivotal_rows(data, ridge, pivotal, alphas[band.positions], unit)
    return row_scores(sums, table.n_rows, table.n_targets, unit)


def _coordinates(ridge: TableRidge, band: Band, unit: float, is_sparse: bool) -> _Coordinates:
    system, p = ridge.system, ridge.system.n_features
    powers = system.powers()[:-1]
    root_weight = np.sqrt(system.cells[0, -2, -1])
    basis = np.ldexp(band.basis * root_weight, -powers[:p, None])
    # The low part of a mean matters where the mean dwarfs the spread.
    shift, rest = system.mean_parts
    if is_sparse and system.has_small_offsets:
        rest[:p], shift[:p] = shift[:p], 0.0
    fitted = np.ldexp(multiply(ridge.products.T, band.basis) / root_weight, powers[p:, None]) / unit
    return _Coordinates(
        shift=shift[:p],
        offset=-(rest[:p] @ basis),
        basis=basis,
        filters=band.filters,
        gains=fitted[:, :, None] * band.filters,
        target_shift=shift[p:],
        target_scale=np.full(system.n_targets, 1 / unit),
        target_offset=rest[p:] / unit,
    )


def _ordinary_rows(data: Dataset, ridge: TableRidge, band: Band, unit: float) -> tuple[Floats, Indices]:
    """The sums over the rows for which the closed form is accurate, and the other rows."""
    kernel = LeaveOneOut(
        data.X.matrix(),
        Matrix([data.y]),
        None if data.weights is None else Matrix([data.weights]),
        total_weight=ridge.table.weight,
        base=float(ridge.settings.fit_intercept),
        least_slack=_LEAST_SLACK,
        **vars(_coordinates(ridge, band, unit, data.X.is_sparse)),
    )
    n, p = data.X.n_rows, data.X.n_columns
    row_flops = 2 * (p + 16) * (p + (1 + data.n_targets) * len(band.positions))
    task_flops = np.clip(n * row_flops / 8, _SHORTEST_TASK_FLOPS, _TASK_FLOPS)
    step = 48 * (1 + int(task_flops / row_flops / 48))
    total, pivotal = np.zeros((4, len(band.positions))), []
    # In rounds, so that the results that wait to be added up take little memory.
    for first in range(0, n, 64 * step):
        starts = range(first, min(first + 64 * step, n), step)
        for sums, rows in run_tasks(lambda i: kernel.sums(i, min(i + step, n)), starts, ridge.settings.n_jobs):
            total += sums
            pivotal.append(rows)
    return total, np.concatenate(pivotal)


def _pivotal_rows(data: Dataset, ridge: TableRidge, rows: Indices, alphas: Floats, unit: float) -> Floats:
    """The sums over rows that all but decide their own fitted values, such as outliers and one-row categories.

    A fit on the other rows leaves these with residuals r whose covariance is some K. Leaving out row i alone
    then gives it the error (K⁻¹r)ᵢ/(K⁻¹)ᵢᵢ, in which nothing cancels.
    """
    rest = TableRidge(_moments_without(data, rows, ridge.settings.n_jobs), ridge.settings, scaled_by=ridge.table)
    X, Y = data.X.matrix().to_array(0, len(rows), rows), Matrix([data.y]).to_array(0, len(rows), rows)
    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows].astype(np.float64)
    common = np.column_stack(
        [
            np.diag(np.sqrt(rest.table.weight / weights)),
            np.full(len(rows), float(ridge.settings.fit_intercept)),
        ]
    )
    losses = np.empty((len(rows), len(alphas)))
    coef, (mean, mean_rest) = rest.path(alphas)[0] / unit, rest.system.mean_parts[:, : X.shape[1]]
    for band in rest.bands(alphas):
        frame = _coordinates(rest, band, unit, is_sparse=False)
        points = multiply(X - frame.shift, frame.basis) + frame.offset
        targets = (Y - frame.target_shift) * frame.target_scale - frame.target_offset
        for k, position in enumerate(band.positions):
            residuals = targets - ((X - mean) - mean_rest) @ coef[:, position].T
            errors = _errors_given_the_others(np.hstack([points * np.sqrt(band.filters[:, k]), common]), residuals)
            losses[:, position] = np.square(errors).sum(axis=1)
    return row_sums(weights / ridge.table.weight, losses)


def _errors_given_the_others(root: Floats, residuals: Floats) -> Floats:
    """(K⁻¹r)ᵢ/(K⁻¹)ᵢᵢ for K = root·rootᵀ."""
    scale = np.abs(root).max(axis=1, keepdims=True)
    root = root / scale
    factor = factorise(multiply(root, root.T))
    if factor and factor.condition < 1e7:
        upper = factor.upper
    else:
        upper = np.asarray(interruptible(lambda: np.linalg.qr(root.T, mode="r"), 8 * len(root) * root.size))
    half = inverse(upper)
    return scale * (half @ (half.T @ (residuals / scale))) / np.square(half).sum(axis=1, keepdims=True)


def _moments_without(data: Dataset, rows: Indices, n_jobs: int | None) -> MomentTable:
    n = data.X.n_rows
    chunks = (np.arange(start, min(start + _CHUNK_ROWS, n)) for start in range(0, n, _CHUNK_ROWS))
    kept = (chunk[~np.isin(chunk, rows)] for chunk in chunks)
    return reduce(add, (accurate_moments(data, n_jobs, chunk) for chunk in kept if len(chunk)))
