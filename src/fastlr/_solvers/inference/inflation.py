"""Variance inflation factors: the diagonal of the inverse correlation matrix."""

from dataclasses import replace

import numpy as np

from fastlr._core.data import EPSILON, Dataset, Floats
from fastlr._core.moments.reading import accurate_moments
from fastlr._core.moments.table import MomentTable
from fastlr._core.parallel import interruptible
from fastlr._kernels import noise_levels
from fastlr._solvers.inference.basis import squared_lengths
from fastlr._solvers.least_squares.fit import LARGEST_SPARSE_TABLE, uses_moments
from fastlr._solvers.least_squares.normal_equations import invert


def inflation_factors(data: Dataset, n_jobs: int | None) -> Floats:
    X = data.X
    if X.is_sparse and X.n_columns > LARGEST_SPARSE_TABLE:
        raise ValueError(
            f"vif needs a dense {X.n_columns:,} × {X.n_columns:,} matrix, and the limit for sparse X is "
            f"{LARGEST_SPARSE_TABLE:,} columns. Pass only the columns of interest."
        )
    if X.is_sparse or uses_moments(X):
        return inflation_from_moments(accurate_moments(data, n_jobs), n_jobs)
    return interruptible(lambda: _inflation_of_wide(data), 8 * X.n_rows**2 * X.n_columns)


def inflation_from_moments(table: MomentTable, n_jobs: int | None) -> Floats:
    # The factors have no units, so the stored ones, in which nothing overflows, serve as they are.
    table = replace(table, exponents=None)
    inverse = invert(table, True, n_jobs)
    factors = squared_lengths(inverse.root * table.norms()[: table.n_features])
    return np.where(inverse.identified, np.maximum(factors, 1.0), np.inf)


def _inflation_of_wide(data: Dataset) -> Floats:
    """A column is in no dependency exactly if its unit vector lies in the row space of the centred X."""
    values = data.X.matrix().to_array(0, data.X.n_rows)
    if not np.isfinite(values).all():
        data.refuse_non_finite()
    weights = np.ones(len(values)) if data.weights is None else data.weights / np.float64(data.weights.max())
    values, weights = values[weights > 0], weights[weights > 0] / weights.sum()
    values = np.ldexp(values, -np.frexp(np.abs(values).max(axis=0))[1])
    mean = weights @ values
    for _ in range(2):  # The second round takes out the rounding of the first mean.
        values -= weights @ values
    values *= np.sqrt(weights)[:, None]
    norms = np.sqrt(squared_lengths(values))
    noise = noise_levels(mean, norms, data.X.column_rounding())
    scale = np.divide(1.0, norms, out=np.zeros_like(norms), where=norms > noise)
    vectors, singular, _ = np.linalg.svd((values * scale).T, full_matrices=False)
    is_kept = singular > np.linalg.norm(noise * scale)
    rows = vectors.T[is_kept]
    is_free = squared_lengths(rows) > 1 - 1024 * EPSILON
    return np.where(is_free, np.maximum(squared_lengths(rows / singular[is_kept, None]), 1.0), np.inf)
