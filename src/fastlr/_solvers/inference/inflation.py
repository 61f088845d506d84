"""Variance inflation factors: the diagonal of the inverse correlation matrix."""

import numpy as np

from fastlr._core.data import EPSILON, Dataset, Floats, Indices
from fastlr._core.levels.coding import refuse_identifiers
from fastlr._core.levels.moments import LevelMoments
from fastlr._core.linalg import singular_decomposition, squared_lengths
from fastlr._core.moments.reading import accurate_moments
from fastlr._core.moments.table import MomentTable
from fastlr._solvers.least_squares.elimination import invert
from fastlr._solvers.plan import LARGEST_SPARSE_SQUARE, has_table
from fastlr._solvers.ridge_problem import RidgeOptions, RidgeProblem


def inflation_factors(data: Dataset, n_jobs: int | None) -> Floats:
    X = data.X
    if X.is_sparse and X.n_columns > LARGEST_SPARSE_SQUARE:
        raise ValueError(
            f"vif needs a dense {X.n_columns:,} × {X.n_columns:,} matrix, and the limit for sparse X is "
            f"{LARGEST_SPARSE_SQUARE:,} columns. Pass only the columns of interest."
        )
    if X.is_sparse or has_table(X):
        return inflation_from_moments(accurate_moments(data, n_jobs), n_jobs)
    return _inflation_of_wide(data)


def inflation_from_moments(table: MomentTable, n_jobs: int | None) -> Floats:
    inverse = invert(table, True, n_jobs)
    factors = squared_lengths(inverse.root * table.norms()[: table.n_features])
    return np.where(inverse.identified, np.maximum(factors, 1.0), np.inf)


def generalised_inflation(moments: LevelMoments, n_jobs: int | None) -> tuple[Floats, Indices]:
    """The logarithm of Fox and Monette's GVIF for each column of X, and the number of its terms.

    det R₁₁·det R₂₂ / det R is det R₁₁·det (R⁻¹)₁₁, so one inverse serves all the columns.
    """
    coding, is_seen = moments.coding, moments.counts > 0
    assert coding
    refuse_identifiers(coding, is_seen, moments.n_rows, "vif")
    terms, logs = coding.terms(is_seen, coding.levels), np.full(coding.n_columns, np.inf)
    owners = coding.columns_of(terms)
    if len(terms):
        table = moments.table(terms)
        inverse, norms = invert(table, True, n_jobs), table.norms()
        for column in np.unique(owners):
            own = np.flatnonzero(owners == column)
            if inverse.identified[own].all():
                triangle = np.asarray(np.linalg.qr(inverse.root[:, own] * norms[own], mode="r"))
                correlations = table.gram[np.ix_(own, own)] / norms[own] / norms[own, None]
                logs[column] = 2 * np.log(np.abs(triangle.diagonal())).sum() + np.linalg.slogdet(correlations)[1]
    return np.maximum(logs, 0.0), np.bincount(owners, minlength=coding.n_columns)


def _inflation_of_wide(data: Dataset) -> Floats:
    """A column is in no dependency exactly if its unit vector lies in the row space of the centred X."""
    problem = RidgeProblem.of(
        data, RidgeOptions(standardize=False, fit_intercept=True, n_jobs=None)
    ).at_input_precision()
    vectors, singular, _ = singular_decomposition(problem.A.to_array(np.sign(problem.size)).T)
    is_kept = singular > np.linalg.norm(problem.noise[problem.size > 0])
    rows = vectors.T[is_kept]
    is_free = squared_lengths(rows) > 1 - 1024 * EPSILON
    return np.where(is_free, np.maximum(squared_lengths(rows / singular[is_kept, None]), 1.0), np.inf)
