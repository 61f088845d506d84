"""Exact leave-one-out errors with more rows than columns: one pass for the moments and one for the errors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from fastlr._core.data import MANY_TARGETS, Dataset, Floats, Indices
from fastlr._core.linalg import factorise, inverse, multiply, triangular_root
from fastlr._core.moments.reading import accurate_moments
from fastlr._core.moments.table import MomentTable
from fastlr._core.parallel import FLOP_COST, InOrder, cut, run_tasks
from fastlr._core.precision import FORMED_IN_FLOAT64, LEAST_SLACK
from fastlr._core.prediction import products
from fastlr._kernels import LeaveOneOut, Matrix
from fastlr._solvers.ridge_path.bands import Band
from fastlr._solvers.ridge_path.scores import row_sums
from fastlr._solvers.ridge_path.tall import TableRidge

_CHUNK_ROWS = 1 << 16


@dataclass(eq=False)
class _Coordinates:
    """A band in the user's units, as the leave-one-out kernel takes it. Targets are divided by a unit."""

    shift: Floats
    offset: Floats
    basis: Floats
    filters: Floats
    fits: Floats
    target_shift: Floats
    target_scale: Floats
    target_offset: Floats


def leave_one_out_tall(
    data: Dataset, ridge: TableRidge, alphas: Floats, unit: Floats, apart: bool, errors: Floats | None
) -> Floats | None:
    """The `row_sums` of the errors over `unit`, which also go to `errors` as (penalties, rows, targets).

    None if so many rows have a leverage near 1 that the n×n side suits the data better.
    """
    data, sums = data.by_rows(), np.zeros((4, len(alphas), len(unit)))
    for band in ridge.bands(alphas):
        is_whole = np.array_equal(band.positions, np.arange(len(alphas)))
        found = errors if errors is None or is_whole else np.zeros((len(band.positions), *errors.shape[1:]))
        sums[:, band.positions], pivotal = _ordinary_rows(data, ridge, band, unit, apart, found)
        if 2 * len(pivotal) > ridge.table.n_rows:
            return None
        if len(pivotal):
            shares = (np.ones(len(pivotal)) if data.weights is None else data.weights[pivotal]) / np.float64(
                ridge.table.weight
            )
            for k, own in _pivotal_rows(data, ridge, pivotal, alphas[band.positions], unit):
                sums[:, band.positions[k]] += row_sums(shares, own[:, None], apart)[:, 0]
                if found is not None:
                    found[k, pivotal] = own
        if errors is not None and not is_whole:
            errors[band.positions] = found
    return sums


def _coordinates(ridge: TableRidge, band: Band, unit: Floats, is_sparse: bool) -> _Coordinates:
    system, p = ridge.system, ridge.system.n_features
    units, root_weight, (shift, rest) = system.units, np.sqrt(system.stored.weight), system.centring(is_sparse)
    basis = units.per_feature(band.basis.T * root_weight).T
    fitted = units.target(products(system.cross.T, band.basis.T / root_weight, ridge.options.n_jobs))
    fitted /= unit[:, None]
    return _Coordinates(
        shift=shift[:p],
        offset=-np.einsum("j,jr->r", rest[:p], basis),
        basis=basis,
        filters=band.filters,
        fits=fitted,
        target_shift=shift[p:],
        target_scale=np.ones(system.n_targets) / unit,
        target_offset=rest[p:] / unit,
    )


def _ordinary_rows(
    data: Dataset, ridge: TableRidge, band: Band, unit: Floats, apart: bool, errors: Floats | None
) -> tuple[Floats, Indices]:
    """The sums over the rows for which the closed form is accurate, and the other rows."""
    kernel = LeaveOneOut(
        data.X.matrix(),
        Matrix([data.y]),
        None if data.weights is None else Matrix([data.weights]),
        total_weight=ridge.table.weight,
        base=float(ridge.options.fit_intercept),
        least_slack=LEAST_SLACK,
        apart=apart,
        errors=errors,
        **vars(_coordinates(ridge, band, unit, data.X.is_sparse)),
    )
    n, p = data.X.n_rows, data.X.n_columns
    row_flops = 2 * (p + 16) * (p + (1 + data.n_targets) * len(band.positions))
    sums, pivotal = np.zeros((4, len(band.positions), len(unit))), []

    def add(_: int, found: tuple[Floats, Indices]) -> None:
        sums[:] += found[0]
        pivotal.append(found[1])

    queue, pieces = InOrder(add), cut(range(n), FLOP_COST * row_flops, multiple=48)
    run_tasks(lambda k: queue.put(k, kernel.sums(*pieces[k])), range(len(pieces)), ridge.options.n_jobs)
    return sums, np.concatenate(pivotal)


def _pivotal_rows(
    data: Dataset, ridge: TableRidge, rows: Indices, alphas: Floats, unit: Floats
) -> Iterator[tuple[int, Floats]]:
    """By penalty, the errors of rows that all but decide their own fitted values: outliers, or one-row categories.

    A fit on the other rows leaves these with residuals r whose covariance is some K. Leaving out row i alone
    then gives it the error (K⁻¹r)ᵢ/(K⁻¹)ᵢᵢ, in which nothing cancels.
    """
    rest = TableRidge(_moments_without(data, rows, ridge.options.n_jobs), ridge.options, scaled_by=ridge.table)
    X, Y = data.X.matrix().to_array(0, len(rows), rows), Matrix([data.y]).to_array(0, len(rows), rows)
    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows].astype(np.float64)
    common = np.column_stack(
        [
            np.diag(np.sqrt(rest.table.weight / weights)),
            np.full(len(rows), float(ridge.options.fit_intercept)),
        ]
    )
    mean, mean_rest = rest.system.mean_parts[:, : X.shape[1]]
    path = rest.path(alphas)[0] if data.n_targets < MANY_TARGETS else None
    for band in rest.bands(alphas):
        frame = _coordinates(rest, band, unit, is_sparse=False)
        points = multiply(X - frame.shift, frame.basis) + frame.offset
        targets = (Y - frame.target_shift) * frame.target_scale - frame.target_offset
        for k, position in enumerate(band.positions.tolist()):
            coef = rest.table.units.coef(rest.stored_coef(alphas[position])) if path is None else path[:, position]
            residuals = targets - ((X - mean) - mean_rest) @ (coef.T / unit)
            yield (
                position,
                _errors_given_the_others(np.hstack([points * np.sqrt(band.filters[:, k]), common]), residuals),
            )


def _errors_given_the_others(root: Floats, residuals: Floats) -> Floats:
    """(K⁻¹r)ᵢ/(K⁻¹)ᵢᵢ for K = root·rootᵀ."""
    scale = np.abs(root).max(axis=1, keepdims=True)
    root = root / scale
    factor = factorise(multiply(root, root.T))
    half = inverse(factor.upper if factor and factor.condition < FORMED_IN_FLOAT64 / 10 else triangular_root(root.T))
    return scale * (half @ (half.T @ (residuals / scale))) / np.square(half).sum(axis=1, keepdims=True)


def _moments_without(data: Dataset, rows: Indices, n_jobs: int | None) -> MomentTable:
    n = data.X.n_rows
    chunks = (np.arange(start, min(start + _CHUNK_ROWS, n)) for start in range(0, n, _CHUNK_ROWS))
    kept = (chunk[~np.isin(chunk, rows)] for chunk in chunks)
    return reduce(add, (accurate_moments(data, n_jobs, chunk) for chunk in kept if len(chunk)))
