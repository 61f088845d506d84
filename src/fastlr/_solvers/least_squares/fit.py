"""Chooses the route of a least-squares or ridge fit."""

from typing import Any

from fastlr._core.data import Dataset, Features
from fastlr._core.moments.cholesky import Cholesky
from fastlr._core.moments.kept_rows import copy_of
from fastlr._core.moments.reading import factored_moments
from fastlr._core.moments.table import MomentTable
from fastlr._solvers.least_squares.iterative import solve_iterative, try_iterative
from fastlr._solvers.least_squares.normal_equations import solve_normal_equations
from fastlr._solvers.least_squares.row_gram import solve_wide
from fastlr._solvers.solution import Solution, gate_warning

# Up to this many columns a table is too small to count, even if the rows are fewer.
_ALWAYS_MOMENTS = 64
LARGEST_SPARSE_TABLE = 4_096
# Up to this size a factorisation takes over when the iterations on sparse X do not converge.
LARGEST_RESCUE = 10_000


def is_wide(n_rows: int, n_columns: int) -> bool:
    return n_columns > _ALWAYS_MOMENTS and n_columns > n_rows


def uses_moments(X: Features) -> bool:
    """Whether X is tall enough, and if sparse narrow enough, for a table of moments."""
    if X.n_columns <= _ALWAYS_MOMENTS:
        return True
    return X.n_columns <= X.n_rows and not (X.is_sparse and X.n_columns > LARGEST_SPARSE_TABLE)


def uses_row_gram(X: Features) -> bool:
    """Whether X is wide, and if sparse short enough, for the n×n side."""
    return not uses_moments(X) and not (X.is_sparse and X.n_rows > LARGEST_SPARSE_TABLE)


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
    elif solution := _solve_without_table(source, alpha, standardize, fit_intercept, n_jobs):
        return solution
    else:
        table, factor = factored_moments(source, n_jobs)
    fit = solve_normal_equations(
        table, fit_intercept, alpha or None, standardize=standardize, n_jobs=n_jobs, factor=factor
    )
    return Solution(fit.coef, fit.intercept, {} if alpha else {"rank_": fit.rank}, gate_warning(fit.passed), table)


def _solve_without_table(
    data: Dataset, alpha: float, standardize: bool, fit_intercept: bool, n_jobs: int | None
) -> Solution | None:
    """None where a table of moments serves best."""
    X = data.X
    if X.n_columns <= _ALWAYS_MOMENTS:
        return None
    options: dict[str, Any] = {
        "alpha": alpha,
        "standardize": standardize,
        "fit_intercept": fit_intercept,
        "n_jobs": n_jobs,
    }
    side = min(X.n_rows, X.n_columns)
    if X.is_sparse and side > LARGEST_SPARSE_TABLE:
        solution = solve_iterative(data, **options)
        if not solution.warning or side > LARGEST_RESCUE:
            return solution
    elif X.is_sparse and alpha > 0 and (certified := try_iterative(data, **options)):
        # The documented size keeps its moments, for `partial_fit`.
        certified.moments = copy_of(data) if uses_moments(X) else None
        return certified
    return solve_wide(data, **options) if X.n_columns > X.n_rows else None
