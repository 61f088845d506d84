"""Chooses the route of a least-squares or ridge fit."""

from fastlr._solvers.cholesky import Cholesky
from fastlr._solvers.dataset import Dataset, Features
from fastlr._solvers.moment_pass import factored_moments
from fastlr._solvers.moment_table import MomentTable
from fastlr._solvers.normal_equations import solve_normal_equations
from fastlr._solvers.solution import Solution

# Up to this many columns a table is too small to count, even if the rows are fewer.
_ALWAYS_MOMENTS = 64
LARGEST_SPARSE_TABLE = 4_096


def uses_moments(X: Features) -> bool:
    """Whether X is tall enough, and if sparse narrow enough, for a table of moments."""
    if X.n_columns <= _ALWAYS_MOMENTS:
        return True
    return X.n_columns <= X.n_rows and not (X.is_sparse and X.n_columns > LARGEST_SPARSE_TABLE)


def solve_least_squares(
    source: Dataset | MomentTable,
    alpha: float,
    standardize: bool,
    fit_intercept: bool,
    n_jobs: int | None,
) -> Solution:
    """Minimises RSS + alpha·‖coef‖². The attributes hold `rank_` if alpha is 0."""
    factor: Cholesky | None = None
    if isinstance(source, MomentTable):
        table = source
    elif uses_moments(source.X):
        table, factor = factored_moments(source, n_jobs)
    else:
        raise NotImplementedError
    fit = solve_normal_equations(
        table, fit_intercept, alpha or None, standardize=standardize, n_jobs=n_jobs, factor=factor
    )
    return Solution(fit.coef, fit.intercept, {} if alpha else {"rank_": fit.rank}, None, table)
