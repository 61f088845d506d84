"""The errors of every fold from one decomposition of XXᵀ, with no refit.

With H = (XXᵀ + αI)⁻¹, leaving out the rows T gives them the errors H[T, T]⁻¹·(Hy)[T].
"""

from dataclasses import replace

import numpy as np

from fastlr._core.columns import power_of_two
from fastlr._core.data import Dataset, Floats
from fastlr._core.folds import Fold
from fastlr._core.linalg import multiply, solve_each
from fastlr._core.precision import FORMED_IN_FLOAT64, LEAST_SLACK
from fastlr._solvers.least_squares.row_gram import plain_system
from fastlr._solvers.ridge_path.scores import HeldOut, Tally, variance_of
from fastlr._solvers.ridge_path.wide import RowRidge, in_rows

_CELLS_AT_ONCE = 1 << 16


def count_folds_left_out(ridge: RowRidge, data: Dataset, folds: list[Fold], tally: Tally) -> bool:
    """For folds that train on all the rows that they do not test. False, and nothing counted, if float64 fails."""
    problem, alphas, shares = ridge.problem, tally.alphas, ridge.problem.A.root_weights**2
    weights = np.ones(data.n_rows) if data.weights is None else data.weights.astype(np.float64)
    y, tests = data.targets(), [fold.test_index() for fold in folds]
    if not weights.all():  # The problem has only the rows of positive weight.
        kept = weights > 0
        y, weights, tests = y[kept], weights[kept], [(np.cumsum(kept) - 1)[test[kept[test]]] for test in tests]
    tested = [shares[test].sum() for test in tests]
    if not alphas.all() or min(tested) < LEAST_SLACK / len(shares) or 1 - max(tested) < LEAST_SLACK:
        return False
    system = plain_system(problem, problem.damping(alphas.min()), decomposes=True)
    # H is singular along the intercept, and only the weight of the training rows keeps H[T, T] from being so.
    if system is None or system.factor.condition > 2 * (1 - max(tested)) * FORMED_IN_FLOAT64:
        return False

    bands = [replace(band, basis=in_rows(system, band.basis)) for system, band in ridge.decompose(alphas)]
    width = max(4 * problem.n_rows, 256, _CELLS_AT_ONCE // (len(folds) * len(alphas)))
    for chosen in (slice(start, start + width) for start in range(0, data.n_targets, width)):
        unit = power_of_two(problem.y.scale[chosen])
        errors = np.empty((len(folds), len(alphas), len(unit)))
        for band in bands:
            parts = multiply(band.basis.T, problem.targets[:, chosen]) * (problem.y.scale[chosen] / unit)
            for own, test, share in zip(errors, tests, tested, strict=True):
                own[band.positions] = _squared_errors(band.basis[test], band.filters, parts) / share
        held_out = [
            HeldOut(own, weights[test].sum(), len(test), variance_of(y[test, chosen] / unit, shares[test] / share))
            for own, test, share in zip(errors, tests, tested, strict=True)
        ]
        tally.add_folds(held_out, (problem.y.std[chosen] / unit) ** 2, unit)
    return True


def _squared_errors(rows: Floats, filters: Floats, parts: Floats) -> Floats:
    """Their sums as (penalties, targets), where H[T] = rows·diag(filter)·basisᵀ and `parts` is basisᵀ·y."""
    (n_tested, rank), n_targets = rows.shape, parts.shape[1]
    sums, step = (
        np.empty((filters.shape[1], n_targets)),
        max(4 * _CELLS_AT_ONCE // (n_tested * max(rank, n_targets)), 1),
    )
    for start in range(0, len(sums), step):
        filtered = np.multiply(rows, filters.T[start : start + step, None], order="C")
        blocks, own = _times(filtered, rows.T), sums[start : start + step]
        if n_targets <= rank:
            errors = solve_each(blocks, _times(filtered, parts))
        else:
            errors = _times(solve_each(blocks, filtered), parts)
        np.einsum("aik,aik->ak", errors, errors, out=own)
    return sums


def _times(stack: Floats, right: Floats) -> Floats:
    """stack @ right, as one product."""
    return multiply(stack.reshape(-1, len(right)), right).reshape(*stack.shape[:2], -1)
