"""Least squares on sparse X of zeros and ones, in which many columns have one entry or none.

Such a column fits its row exactly, whatever the others do. So that row adds one to the rank and is peeled off, which
may leave other columns with one entry. The core that remains has few dependencies, where the whole has hundreds.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core import routes
from fastlr._core.data import Dataset, Features, Floats, Indices
from fastlr._core.linalg import multiply, squared_lengths, triangular_root
from fastlr._core.moments.reading import factored_moments
from fastlr._solvers import plan
from fastlr._solvers.least_squares.dependent_block import null_directions
from fastlr._solvers.least_squares.elimination import invert
from fastlr._solvers.least_squares.iterative import SparseSolver
from fastlr._solvers.least_squares.normal_equations import solve_normal_equations
from fastlr._solvers.ridge_problem import RidgeOptions, RidgeProblem
from fastlr._solvers.solution import Solution

_MOST_ROUNDS = 16
# Peeled rows share few columns. If they need more steps than this, they are too ill-conditioned for this route.
_MOST_STEPS = 1_000
_SOLVED = 1e-14


def solve_peeled(data: Dataset, fit_intercept: bool, n_jobs: int | None) -> Solution | None:
    """None if X is of another kind, if peeling gains little, or if any step is in doubt."""
    values = data.X.blocks[0].data
    if not ((values[:64] == 1).all() and (values == 1).all()):
        return None
    data = data.weighty().by_rows(n_jobs)
    X = data.X.blocks[0].astype(np.float64, copy=False)
    in_core, counts, live = _peel(X)
    rows, peeled, columns = np.flatnonzero(in_core), np.flatnonzero(~in_core), np.flatnonzero(counts)
    if not plan.solves_core(data.X, len(rows), len(columns), len(peeled), len(live)):
        return None
    data.refuse_non_finite()
    y, weights = data.targets(), None if data.weights is None else data.weights[rows]
    inner = X[rows][:, columns]
    core = Dataset(Features([inner], len(rows), len(columns), is_sparse=True), y[rows], weights)
    if not (found := _solve_core(core, fit_intercept, n_jobs)):
        return None

    # Each column of these is a target's fit, or a direction in which the fits can move.
    (solution, null), n_targets = found, y.shape[1]
    coef, is_outer = np.zeros((len(live), n_targets + null.shape[1])), counts[live] == 0
    coef[~is_outer] = np.hstack([solution.coef.T, null])
    intercept = np.append(solution.intercept, -(inner[:1] @ null) * fit_intercept)
    outer = X[peeled][:, live]
    left = -(outer @ coef + intercept)
    left[:, :n_targets] += y[peeled]
    if (fitting := _shortest_exact_fit(outer[:, is_outer], left)) is None:
        return None
    coef[is_outer] = fitting
    mix, shortest = _shortest_mix(coef, n_targets), np.zeros((n_targets, data.n_features))
    shortest[:, live], intercept = multiply(coef, mix).T, intercept @ mix
    if not (np.isfinite(shortest).all() and np.isfinite(intercept).all()):
        return None
    rank = len(peeled) + len(columns) - null.shape[1]
    return Solution(shortest, intercept, {"rank_": rank}, route=f"{routes.PEELED}/{solution.route}")


def _peel(X: Any) -> tuple[NDArray[np.bool_], Floats, Indices]:
    """Which rows remain, each column's entries in those, and the columns that had any to begin with."""
    in_core, transposed = np.ones(X.shape[0], bool), X.T
    counts = transposed @ in_core
    live = np.flatnonzero(counts)
    for _ in range(_MOST_ROUNDS):
        if not (is_single := counts == 1).any():
            break
        in_core &= X @ is_single == 0
        counts = transposed @ in_core
    return in_core, counts, live


def _solve_core(core: Dataset, fit_intercept: bool, n_jobs: int | None) -> tuple[Solution, Floats] | None:
    """A best fit, and a column for each dependency."""
    if iterations := plan.core_iterations(core):
        problem = RidgeProblem.of(core, RidgeOptions(False, fit_intercept, n_jobs))
        answer, missed = SparseSolver(problem, n_jobs, gives_up=True).solve_with_probe(iterations)
        if answer.passed and missed is not None and (null := null_directions(problem, missed, n_jobs)) is not None:
            solution = problem.solution(answer.u)
            solution.route = answer.route
            return solution, null
    if not plan.has_table(core.X):
        return None
    table, factor = factored_moments(core, n_jobs)
    fit = solve_normal_equations(table, fit_intercept, None, False, n_jobs, factor)
    null = invert(table, fit_intercept, n_jobs).null_vectors.T
    if not fit.passed or table.exponents is not None or fit.rank + null.shape[1] != core.n_features:
        return None
    return Solution(fit.coef, fit.intercept, route=fit.route), null


def _shortest_exact_fit(X: Any, targets: Floats) -> Floats | None:
    """For independent rows: Xᵀa, with XXᵀa = targets solved by conjugate gradients."""
    gram, sizes = X @ X.T, np.maximum(np.abs(targets).max(axis=0, initial=0.0), 1e-300)
    scale, targets = 1 / gram.diagonal()[:, None], targets / sizes
    dual, direction, residuals = np.zeros_like(targets), np.zeros_like(targets), targets.copy()
    goal, previous = _SOLVED**2 * squared_lengths(targets), np.ones(len(sizes))
    for _ in range(_MOST_STEPS):
        energy = np.einsum("ik,ik->k", residuals, change := scale * residuals)
        if not (is_active := energy > goal).any():
            is_exact = squared_lengths(targets - gram @ dual) <= 1e4 * goal
            return X.T @ (dual * sizes) if is_exact.all() else None
        direction = change + direction * (energy / previous * is_active)
        curvature = np.einsum("ik,ik->k", direction, change := gram @ direction)
        length = np.divide(energy, curvature, out=np.zeros(len(sizes)), where=is_active)
        dual += length * direction
        residuals -= length * change
        previous = np.where(is_active, energy, 1.0)
    return None


def _shortest_mix(coef: Floats, n_targets: int) -> Floats:
    """How much of each column gives the least norm for each of the first ones, when the others are added to it."""
    if not (count := coef.shape[1] - n_targets):
        return np.eye(n_targets)
    sizes = np.maximum(np.abs(coef).max(axis=0), 1e-300)
    root = triangular_root(np.roll(coef / sizes, count, axis=1))
    steps = np.linalg.solve(root[:count, :count], root[:count, count:])
    return np.vstack([np.eye(n_targets), -steps * sizes[:n_targets] / sizes[n_targets:, None]])
