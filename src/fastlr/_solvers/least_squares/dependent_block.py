"""Settles on a small table the few dependent columns of a sparse matrix that was otherwise solved by iteration."""

from dataclasses import replace

import numpy as np

from fastlr._core.data import Dataset, Floats
from fastlr._core.moments.reading import factored_moments
from fastlr._core.precision import FIT_ERROR
from fastlr._solvers.least_squares.normal_equations import solve_normal_equations
from fastlr._solvers.ridge_problem import RidgeProblem

# Iteration that recovers a random vector this closely is as accurate on the targets.
_RECOVERED = 10 * FIT_ERROR
_MOST_COLUMNS = 2_048


def resolve_dependent(
    problem: RidgeProblem, solutions: Floats, missed: Floats, standardize: bool, n_jobs: int | None
) -> int | None:
    """The number of dependencies, given what iteration `missed` of a random u. Each solution gets the least norm.

    None if too many columns take part, or if they are only nearly dependent.
    """
    columns = np.flatnonzero(np.abs(missed) > _RECOVERED)
    if not len(columns):
        return 0
    if len(columns) > min(len(missed) / 2, _MOST_COLUMNS):
        return None
    A, u = problem.A, np.vstack([solutions[:, columns], missed[columns]])
    fitted = replace(A.take(columns), root_weights=np.ones(problem.n_rows)).times(u.T)
    data = Dataset(problem.X.X.select(columns), fitted, A.root_weights**2)
    table, factor = factored_moments(data, n_jobs)
    fit = solve_normal_equations(table, problem.X.centred, None, standardize, n_jobs, factor)
    u = fit.coef * problem.X.scale[columns]
    # What was missed must be null to the table too, which then needs no coefficients to fit it.
    if not (fit.passed and fit.rank < len(columns) and np.abs(u[-1]).max() <= _RECOVERED):
        return None
    solutions[:, columns] = u[:-1]
    return len(columns) - fit.rank
