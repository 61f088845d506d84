"""Settles the dependent columns or rows of a sparse matrix that was otherwise solved by iteration."""

from dataclasses import replace

import numpy as np

from fastlr._core.data import EPSILON, Dataset, Features, Floats, Indices
from fastlr._core.linalg import inner, triangular_root
from fastlr._core.moments.reading import factored_moments
from fastlr._core.precision import FIT_ERROR
from fastlr._solvers.least_squares.elimination import invert
from fastlr._solvers.least_squares.normal_equations import solve_normal_equations
from fastlr._solvers.ridge_problem import RidgeProblem

# Iteration that recovers a random vector this closely is as accurate on the targets.
_RECOVERED = 10 * FIT_ERROR
_MOST_COLUMNS = 2_048
_DISTINCT = 1e-6  # of the largest value
_NULL = 1e-13
_MOST_ROW_CELLS = 1 << 20
_INDEPENDENT = 1e-4  # of the largest singular value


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
        return None if standardize else _resolve_dummies(problem, solutions, missed, columns)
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


def _resolve_dummies(problem: RidgeProblem, solutions: Floats, missed: Floats, columns: Indices) -> int | None:
    """The same without a table, if the only dependencies are sets of columns with a constant sum, as dummies have.

    What was missed is a random null vector, and so has one value on each set, in the user's units.
    """
    scale = problem.X.scale[columns]
    sets = _equal_sets(missed[columns] / scale)
    sizes, null = np.bincount(sets), np.zeros(len(missed))

    def along_sets(u: Floats) -> Floats:
        return (np.bincount(sets, u[columns] / scale) / sizes)[sets] * scale

    # Every set must be null by itself, so a combination that has nothing to do with the probe is too.
    null[columns] = np.random.default_rng(1).uniform(1, 2, len(sizes))[sets] * scale / scale.max()
    fitted = problem.A.times(null[:, None])[:, 0]
    if inner(fitted, fitted) > (_NULL * null[columns].min()) ** 2 * len(columns):
        return None
    if np.abs(missed[columns] - along_sets(missed)).max() > _RECOVERED:
        return None
    for u in solutions:
        u[columns] -= along_sets(u)
    return len(sizes)


def null_directions(problem: RidgeProblem, missed: Floats, n_jobs: int | None) -> Floats | None:
    """A column for each dependency of X of zeros and ones, in the user's units. None if they are in doubt.

    Columns on which a random null vector has one value have one value in every null vector. So they are added up, and
    a table of those few sums has the same dependencies.
    """
    X, n_rows = problem.A.values, problem.n_rows
    columns, constants = np.flatnonzero(np.abs(missed) > _RECOVERED), np.flatnonzero(problem.size == 0)
    null = np.zeros((len(missed), 0))
    if len(columns):
        scale = problem.X.scale[columns]
        sets = _equal_sets(values := missed[columns] / scale)
        if (n_sets := int(sets.max()) + 1) > _MOST_COLUMNS:
            return None
        members = type(X)((np.ones(len(columns)), (columns, sets)), shape=(len(missed), n_sets))
        sums = Features([(X @ members).sorted_indices()], n_rows, n_sets, is_sparse=True)
        table, _ = factored_moments(Dataset(sums, np.zeros(n_rows), None), n_jobs)
        vectors = invert(table, problem.X.centred, n_jobs).null_vectors.T
        means = np.bincount(sets, values) / np.bincount(sets)
        spanned = (vectors * np.linalg.lstsq(vectors, means, rcond=None)[0]).sum(axis=1)[sets]
        if (np.abs(values - spanned) * scale).max() > _RECOVERED:
            return None
        null = members @ vectors
    units = np.zeros((len(missed), len(constants)))
    units[constants, np.arange(len(constants))] = 1.0
    return np.hstack([null, units])


def count_dependent_rows(problem: RidgeProblem, missed: Floats) -> int | None:
    """The dependencies among the rows, given what a fit `missed` of a random unit target.

    None if too many rows take part, or if they are only nearly dependent.
    """
    rows = np.flatnonzero(np.abs(missed) > FIT_ERROR)
    if not len(rows):
        return 0
    X = problem.A.values[rows]
    columns = np.unique(X.indices[X.data != 0])
    if len(rows) * max(len(rows), len(columns)) > _MOST_ROW_CELLS or 4 * len(rows) > problem.n_rows:
        return None
    block = np.hstack([X[:, columns].toarray(), np.ones((len(rows), int(problem.X.centred)))])
    block /= np.abs(block).max(axis=0)
    vectors, values, _ = np.linalg.svd(triangular_root(block.T).T)
    top = values.max(initial=0.0)
    rank = int(np.count_nonzero(values > _INDEPENDENT * top))
    # What was missed must be null to these rows alone.
    null = missed[rows] * problem.A.root_weights[rows]
    is_null = np.abs(null @ vectors[:, :rank]).max(initial=0.0) <= _DISTINCT * np.abs(null).max()
    return len(rows) - rank if is_null and (values[rank:] <= 8 * EPSILON * top).all() else None


def _equal_sets(values: Floats) -> Indices:
    order, sets = values.argsort(), np.zeros(len(values), np.intp)
    sets[order[1:]] = np.cumsum(np.diff(values[order]) > _DISTINCT * np.abs(values).max())
    return sets
