"""Least squares and ridge on sparse X by conjugate gradients, which need no square matrix at all."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastlr._core import routes
from fastlr._core.data import EPSILON, Floats
from fastlr._core.linalg import squared_lengths
from fastlr._core.parallel import CELL_COST, cut_by_cost, run_tasks
from fastlr._core.precision import FIT_ERROR
from fastlr._kernels import ConjugateGradients, Matrix, sparse_sandwich
from fastlr._solvers.gate import Answer, judge
from fastlr._solvers.least_squares.collinear_block import CollinearBlock, collinear_block
from fastlr._solvers.ridge_problem import RidgeProblem

_TOLERANCE = 10 * FIT_ERROR
# A gradient that stops falling counts as rounding up to this many times that of y, however large u has grown.
_STALL = 100
# A random vector keeps more than this in the columns that take part in a dependency, and less in the others.
_IN_DEPENDENCY = 1e-6


@dataclass(slots=True, eq=False)
class Equations:
    """(AᵀA + diag(penalty))·u = Aᵀy. `metric` is the inverse diagonal, and `preconditioners` are tried in turn."""

    penalty: Floats
    metric: Floats
    preconditioners: list[Floats]

    @property
    def curvature(self) -> float:
        """Scaled by the metric, no eigenvalue is below this."""
        return float((self.penalty * self.metric).min(where=self.metric > 0, initial=1.0))

    def norm(self, gradient: Floats) -> float:
        return float(np.sqrt(np.einsum("j,j,j", gradient, gradient, self.metric)))


class SparseSolver:
    """Solves one problem for any penalty."""

    def __init__(self, problem: RidgeProblem, n_jobs: int | None) -> None:
        A = replace(problem.A, values=problem.A.values.tocsr()).scaled()
        self.problem, self.n_jobs, self.rows = replace(problem, A=A), n_jobs, Matrix([A.values])
        # Each piece has a vector of its own to add up.
        pieces = cut_by_cost(A.values.indptr * (CELL_COST / 2), fewest=8 * CELL_COST * len(problem.size))
        self.edges = np.array([0, *(stop for _, stop in pieces)], np.intp)

    def can_certify(self, alpha: float) -> bool:
        return self.equations(alpha).curvature * _TOLERANCE > 4 * EPSILON

    @cached_property
    def collinear(self) -> CollinearBlock | None:
        return collinear_block(self.problem, self.n_jobs)

    def solve(self, alpha: float, budget: int) -> Answer:
        """It has passed if every target converged within `budget` iterations, and the gate agrees."""
        problem, damping = self.problem, self.problem.damping(alpha)
        if self.can_certify(alpha) or not (block := self.collinear):
            u, least, converged = self.descend(alpha, budget)
        else:
            changed, combinations = block.replaced_in(problem, damping)
            u, least, converged = SparseSolver(changed, self.n_jobs).descend(alpha, budget)
            u = block.restore(u, combinations)
        passed = converged and bool(judge(problem, problem.targets, u, damping, least).passed.all())
        return Answer(u, least, None, routes.CONJUGATE_GRADIENTS, passed)

    def descend(self, alpha: float, budget: int) -> tuple[Floats, Floats, bool]:
        """u, its objective, and whether it converged."""
        targets, system = self.problem.targets, self.equations(alpha)
        u = np.zeros((targets.shape[1], len(system.metric)))
        converged = [self.improve(system, y, row, budget) for y, row in zip(targets.T, u, strict=True)]
        least = squared_lengths(targets - self.problem.A.times(u.T)) + np.square(u) @ system.penalty
        if all(converged) and not self.can_certify(alpha) and len(system.preconditioners) == 1:
            self._shorten(u, budget // 8)
        return u.T, least, all(converged)

    def _shorten(self, solutions: Floats, budget: int) -> None:
        """Gives each row the least norm for its fitted values, in place, if that is found within the budget.

        Iteration from zero finds the least norm in the units of its preconditioner. So the part of the fit that
        rests on dependent columns, which a random vector reveals, is solved again in the user's units.
        """
        A, size, system = self.problem.A, self.problem.size, self.equations(0.0)
        probe, found = np.random.default_rng(0).standard_normal(len(size)) * (size > 0), np.zeros(len(size))
        converged = self.improve(system, A.times(probe[:, None])[:, 0], found, budget)
        is_dependent = np.abs(probe - found) > _IN_DEPENDENCY
        if not (converged and is_dependent.any()):
            return
        size = size * is_dependent
        system = Equations(system.penalty, np.sign(size), [np.square(size / size.max())])
        for u in solutions:
            shortest = np.zeros_like(u)
            if self.improve(system, A.times((u * is_dependent)[:, None])[:, 0], shortest, budget):
                u[is_dependent] = shortest[is_dependent]

    def equations(self, alpha: float) -> Equations:
        """Columns of length 1 make units irrelevant. But with more columns than rows they scatter the many
        eigenvalues that equal alpha, so there the penalty's own units go first, unless some column dwarfs the rows.
        """
        problem = self.problem
        penalty, size = problem.pull(problem.damping(alpha))[:, 0] ** 2, problem.size / problem.size.max(initial=1e-300)
        metric = (size > 0) / (1 + penalty)
        is_wide = np.count_nonzero(size) > problem.n_rows and size @ size >= 1e-3 * problem.n_rows
        return Equations(penalty, metric, [size**2, metric] if is_wide else [metric])

    def improve(self, system: Equations, y: Floats, u: Floats, budget: int, tolerance: float = _TOLERANCE) -> bool:
        """Iterates on u in place, and tells whether it converged."""
        gradient = self._gradient(system, y, np.zeros_like(u))
        rounding = 2 * EPSILON * np.sqrt(system.metric.sum() * np.square(y).sum())
        goal = max(tolerance * system.curvature * system.norm(gradient), rounding)
        floor, preconditioners = max(goal, _STALL * rounding), system.preconditioners
        if u.any():
            gradient = self._gradient(system, y, u)
        error = system.norm(gradient)
        while error > goal and budget > 0:
            trial, limit = u.copy(), max(budget // 8, 1) if len(preconditioners) > 1 else budget
            steps, settled = self._iterate(system, preconditioners[0], trial, gradient.copy(), (goal / 2, floor), limit)
            budget -= steps
            # The gradient that the iteration carries drifts, so only one formed from the rows counts.
            fresh, previous = self._gradient(system, y, trial), error
            if (gradient + fresh) @ (trial - u) > 0:  # twice the fall in the objective
                u[:], gradient, error = trial, fresh, system.norm(fresh)
            if not settled:
                preconditioners = preconditioners[-1:]
            elif error > previous / 2:
                break
        return error <= floor

    def _gradient(self, system: Equations, y: Floats, u: Floats) -> Floats:
        A = self.problem.A
        residual = y[:, None] - A.times(u[:, None]) if u.any() else y[:, None]
        return A.transposed_times(residual)[:, 0] - system.penalty * u

    def _iterate(
        self,
        system: Equations,
        preconditioner: Floats,
        u: Floats,
        gradient: Floats,
        goals: tuple[float, float],
        limit: int,
    ) -> tuple[int, bool]:
        """Improves u in place. Returns the steps taken, and whether they reached the first goal or stalled below the
        second. Steps that went on chasing rounding would carry u away along null directions.
        """
        A, (goal, lowest), best, last = self.problem.A, goals, None, limit
        iteration = ConjugateGradients(u, gradient, preconditioner, system.penalty, system.metric)
        weights, edges, products = A.root_weights**2, self.edges, np.empty((len(self.edges) - 1, len(u)))

        def multiply(k: int) -> None:
            sparse_sandwich(self.rows, weights, A.offset, iteration.direction, products[k], edges[k], edges[k + 1])

        for step in range(1, limit + 1):
            run_tasks(multiply, range(len(products)), self.n_jobs)
            error = iteration.advance(products)
            if error == 0 and best is not None:  # The iteration has broken down.
                break
            if error <= goal:
                return step, True
            if error < lowest:
                lowest, best, last = error, u.copy(), step + step // 2 + 20
            if step >= last:
                break
        if best is not None:
            u[:] = best
        return step, best is not None
