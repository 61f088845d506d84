"""Least squares and ridge on sparse X by conjugate gradients, which need no square matrix at all."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastlr._core import routes
from fastlr._core.compressed import ENTRY_COST, converted, cut_lines
from fastlr._core.cores import spinning_thread_count
from fastlr._core.data import EPSILON, Floats
from fastlr._core.linalg import inner, reciprocal, squared_lengths
from fastlr._core.parallel import start
from fastlr._core.precision import FIT_ERROR
from fastlr._kernels import SANDWICH_VECTORS, ConjugateGradients, Gradient, SharedGradient, SparseSandwich
from fastlr._solvers.gate import Answer, judge
from fastlr._solvers.least_squares.collinear_block import CollinearBlock, collinear_block
from fastlr._solvers.least_squares.dependent_block import count_dependent_rows, resolve_dependent
from fastlr._solvers.ridge_problem import RidgeProblem

Outcome = TypeVar("Outcome")
# An iteration yields each direction, and is sent AᵀA times it, as one row. So several can share each pass.
Iteration = Generator[Floats, Floats, Outcome]

_TOLERANCE = 10 * FIT_ERROR
# A gradient that stops falling counts as rounding up to this many times that of y, however large u has grown.
_STALL = 100
# A random vector keeps more than this in the columns that take part in a dependency, and less in the others.
_IN_DEPENDENCY = 1e-6
# Beyond this share of a column, its dtype's rounding could decide the rank, and that takes a table.
_CLEAR_OF_ROUNDING = 1e-5
# The norm of the coefficients for a random unit target, if the longest column has length 1. It bounds the condition.
_MODEST = 300


@dataclass(eq=False)
class Equations:
    """(AᵀA + diag(penalty))·u = Aᵀy. `metric` is the inverse diagonal, and `preconditioners` are tried in turn."""

    penalty: Floats
    metric: Floats
    preconditioners: list[Floats]

    @cached_property
    def curvature(self) -> float:
        """Scaled by the metric, no eigenvalue is below this."""
        return float(np.where(self.metric > 0, self.penalty * self.metric, 1.0).min(initial=1.0))

    def norm(self, gradient: Floats) -> float:
        return float(np.sqrt(np.einsum("j,j,j", gradient, gradient, self.metric)))


class SparseSolver:
    """Solves one problem for any penalty. One that `gives_up` does so as soon as its budget looks too small."""

    def __init__(self, problem: RidgeProblem, n_jobs: int | None, gives_up: bool = False) -> None:
        A = replace(problem.A, values=converted(problem.A.values, "csr", n_jobs))
        self.problem, self.n_jobs, self.gives_up = replace(problem, A=A), n_jobs, gives_up
        self._latest: tuple[float, Equations] | None = None

    def can_certify(self, alpha: float) -> bool:
        return self.equations(alpha).curvature * _TOLERANCE > 4 * EPSILON

    @cached_property
    def collinear(self) -> CollinearBlock | None:
        return collinear_block(self.problem, self.n_jobs)

    def solve(self, alpha: float, budget: int) -> Answer:
        """It has passed if every target converged within `budget` iterations, and the gate agrees."""
        problem = self.problem
        if self.can_certify(alpha) or not (block := self.collinear):
            u, converged = self.descend(alpha, budget)
            least = self._objective(u, alpha)
        else:
            changed, combinations = block.replaced_in(problem, problem.damping(alpha))
            solver = SparseSolver(changed, self.n_jobs)
            u, converged = solver.descend(alpha, budget)
            u, least = block.restore(u, combinations), solver._objective(u, alpha)
        return self._judged(u, least, alpha, converged)

    def solve_like_a_table(self, alpha: float, budget: int, standardize: bool) -> Answer | None:
        """For a penalty too weak to certify the answer. None unless it is as good as a table's, rank included.

        A random vector is fitted from its own fitted values. That recovers it, to many digits, only in the columns
        that are clearly independent.
        """
        problem, is_live = self.problem, self.problem.size > 0
        if not self._is_clear_of_rounding():
            return None
        u, converged, missed = self._solve_targets(alpha, budget, budget)
        if not converged or missed is None:
            return None
        least, nullity = self._objective(u.T, alpha), resolve_dependent(problem, u, missed, standardize, self.n_jobs)
        if nullity is None or (nullity and alpha):
            return None
        return replace(self._judged(u.T, least, alpha, True), rank=int(is_live.sum()) - nullity)

    def solve_like_a_row_gram(self, budget: int) -> Answer | None:
        """For wide X without a penalty. Iteration in the user's units gives the least norm.

        A random target is fitted too. None unless that takes modest coefficients, and is exact in all but a few rows.
        """
        problem, roots, size = self.problem, self.problem.A.root_weights, self.problem.size
        if not (size.any() and self._is_clear_of_rounding()):
            return None
        size, probe = size / size.max(), np.random.default_rng(0).standard_normal(problem.n_rows)
        probe -= roots * (inner(roots, probe) / inner(roots, roots) * problem.X.centred)
        probe /= np.sqrt(inner(probe, probe))
        system = Equations(np.zeros(len(size)), np.sign(size), [np.square(size)])
        u = np.zeros((1 + problem.targets.shape[1], len(size)))
        fits = [self._improve(system, y, row, budget) for y, row in zip([probe, *problem.targets.T], u, strict=True)]
        if not all(self._run(fits)):
            return None
        missed, coef = probe - problem.A.times(u[0, :, None])[:, 0], u[0] * reciprocal(size)
        if not inner(coef, coef) <= _MODEST**2 or (nullity := count_dependent_rows(problem, missed)) is None:
            return None
        answer = self._judged(u[1:].T, self._objective(u[1:].T, 0.0), 0.0, True)
        return replace(answer, rank=problem.n_rows - problem.X.centred - nullity)

    def _is_clear_of_rounding(self) -> bool:
        noise = self.problem.noise_at(self.problem.X.X.column_rounding())
        return bool(noise.max(where=self.problem.size > 0, initial=0.0) <= _CLEAR_OF_ROUNDING)

    def solve_with_probe(self, budget: int) -> tuple[Answer, Floats | None]:
        """Some best fit without a penalty, and what such a fit misses of a random vector."""
        u, converged, missed = self._solve_targets(0.0, budget, budget)
        return self._judged(u.T, self._objective(u.T, 0.0), 0.0, converged), missed

    def descend(self, alpha: float, budget: int) -> tuple[Floats, bool]:
        """u, and whether it converged."""
        problem, live = self.problem, np.flatnonzero(self.problem.size)
        if 0 < 4 * len(live) < len(problem.size) > problem.A.values.nnz / 16:  # as with hashed features
            compact = replace(problem, A=problem.A.take(live), size=problem.size[live])
            u = np.zeros((len(problem.size), problem.targets.shape[1]))
            u[live], converged = SparseSolver(compact, self.n_jobs, self.gives_up).descend(alpha, budget)
            return u, converged
        is_open = not self.can_certify(alpha) and len(self.equations(alpha).preconditioners) == 1
        u, converged, missed = self._solve_targets(alpha, budget, budget // 8 if is_open else 0)
        if converged and missed is not None:
            self._shorten(u, np.abs(missed) > _IN_DEPENDENCY, budget)
        return u.T, converged

    def _solve_targets(self, alpha: float, budget: int, probe_budget: int) -> tuple[Floats, bool, Floats | None]:
        """A row of u for each target; whether all converged; and what a fit misses of a random vector, if it ends."""
        problem, system, size = self.problem, self.equations(alpha), self.problem.size
        u = np.zeros((problem.targets.shape[1], len(size)))
        fits = [self._improve(system, y, row, budget) for y, row in zip(problem.targets.T, u, strict=True)]
        if not probe_budget:
            return u, all(self._run(fits)), None
        probe, found = np.random.default_rng(0).standard_normal(len(size)) * (size > 0), np.zeros(len(size))
        fit = self._improve(self.equations(0.0), problem.A.times(probe[:, None])[:, 0], found, probe_budget)
        has_ended, *converged = self._run([fit, *fits])
        return u, all(converged), probe - found if has_ended else None

    def _objective(self, u: Floats, alpha: float) -> Floats:
        residuals = self.problem.targets - self.problem.A.times(u)
        return squared_lengths(residuals) + np.einsum("j,jk,jk->k", self.equations(alpha).penalty, u, u)

    def _judged(self, u: Floats, least: Floats, alpha: float, converged: bool) -> Answer:
        problem = self.problem
        passed = converged and bool(judge(problem, problem.targets, u, problem.damping(alpha), least).passed.all())
        return Answer(u, least, None, routes.CONJUGATE_GRADIENTS, passed)

    def _shorten(self, solutions: Floats, is_dependent: NDArray[np.bool_], budget: int) -> None:
        """Gives each row the least norm for its fitted values, in place, if that is found within the budget.

        Iteration from zero finds the least norm in the units of its preconditioner. So the part of the fit that
        rests on dependent columns is solved again in the user's units.
        """
        if not is_dependent.any():
            return
        size, shortest = self.problem.size * is_dependent, np.zeros_like(solutions)
        system = Equations(np.zeros(len(size)), np.sign(size), [np.square(size / size.max())])
        fitted = self.problem.A.times((solutions * is_dependent).T).T
        fits = [self._improve(system, y, row, budget) for y, row in zip(fitted, shortest, strict=True)]
        np.copyto(solutions, shortest, where=np.outer(self._run(fits), is_dependent))

    def equations(self, alpha: float) -> Equations:
        if not (self._latest and self._latest[0] == alpha):
            self._latest = alpha, self._equations(alpha)
        return self._latest[1]

    def _equations(self, alpha: float) -> Equations:
        """Columns of length 1 make units irrelevant. But with more columns than rows they scatter the many
        eigenvalues that equal alpha, so there the penalty's own units go first, unless some column dwarfs the rows.

        A penalty that is not far below a row's square bounds that scatter. The columns that are longer than a row,
        such as common words, are then scaled down to it.
        """
        problem, unit = self.problem, self.problem.size.max(initial=1e-300)
        penalty, squares = problem.pull(problem.damping(alpha))[:, 0] ** 2, np.square(problem.size / unit)
        metric, row_square = (problem.size > 0) / (1 + penalty), squares.sum() / problem.n_rows
        if np.count_nonzero(problem.size) <= problem.n_rows or row_square < 1e-3:
            return Equations(penalty, metric, [metric])
        if (weakest := np.where(metric > 0, penalty, np.inf).min()) > row_square / 20:
            return Equations(penalty, metric, [squares / (weakest + np.maximum(squares, row_square))])
        return Equations(penalty, metric, [squares, metric])

    def improve(self, system: Equations, y: Floats, u: Floats, budget: int, tolerance: float = _TOLERANCE) -> bool:
        """Iterates on u in place, and tells whether it converged."""
        return self._run([self._improve(system, y, u, budget, tolerance)])[0]

    def _run(self, fits: list[Iteration[bool]]) -> list[bool]:
        """Takes the iterations to their ends, a few side by side."""
        width, outcomes = min(len(fits), SANDWICH_VECTORS), {}
        multiply, directions = self._sandwich(width), np.zeros((width, len(self.problem.size)))
        for first in range(0, len(fits), width):
            replies: Iterable[tuple[Iteration[bool], Any]] = [(fit, None) for fit in fits[first : first + width]]
            while True:
                running: list[Iteration[bool]] = []
                for fit, reply in replies:
                    try:
                        directions[len(running)] = fit.send(reply)
                        running.append(fit)
                    except StopIteration as end:
                        outcomes[fit] = end.value
                if not running:
                    break
                replies = zip(running, multiply(directions.ravel()).reshape(width, 1, -1), strict=False)
        return [outcomes[fit] for fit in fits]

    def _sandwich(self, width: int) -> Gradient:
        A = self.problem.A
        # Helpers that spin between steps need no waking, so they repay shorter pieces than usual.
        weights, pieces = A.root_weights**2, cut_lines(A.values, 8 * ENTRY_COST, 2 * len(A.offset))
        parts: list[Gradient] = [SparseSandwich(A.values, weights, A.offset, A.factors, width, *cut) for cut in pieces]
        return SharedGradient(parts, 2 * A.values.nnz / len(parts), spinning_thread_count(self.n_jobs), start)

    def _improve(
        self, system: Equations, y: Floats, u: Floats, budget: int, tolerance: float = _TOLERANCE
    ) -> Iteration[bool]:
        gradient = self.problem.A.transposed_times(y[:, None])[:, 0]
        rounding = 2 * EPSILON * np.sqrt(system.metric.sum() * np.square(y).sum())
        goal = max(tolerance * system.curvature * system.norm(gradient), rounding)
        floor, preconditioners = max(goal, _STALL * rounding), system.preconditioners
        if u.any():
            gradient = self._gradient(system, y, u)
        error = system.norm(gradient)
        while error > goal and budget > 0:
            has_another = len(preconditioners) > 1 and not self.gives_up
            trial, limit = u.copy(), max(budget // 8, 1) if has_another else budget
            goals = goal / 2, floor
            steps, settled = yield from self._iterate(system, preconditioners[0], trial, gradient.copy(), goals, limit)
            budget -= steps
            # The gradient that the iteration carries drifts, so only one formed from the rows counts.
            fresh, previous = self._gradient(system, y, trial), error
            if inner(gradient + fresh, trial - u) > 0:  # twice the fall in the objective
                u[:], gradient, error = trial, fresh, system.norm(fresh)
            if not settled:
                preconditioners = preconditioners[-1:]
            elif error > previous / 2:
                break
        return error <= floor

    def _gradient(self, system: Equations, y: Floats, u: Floats) -> Floats:
        A = self.problem.A
        return A.transposed_times(y[:, None] - A.times(u[:, None]))[:, 0] - system.penalty * u

    def _iterate(
        self,
        system: Equations,
        preconditioner: Floats,
        u: Floats,
        gradient: Floats,
        goals: tuple[float, float],
        limit: int,
    ) -> Iteration[tuple[int, bool]]:
        """Improves u in place. Returns the steps taken, and whether they reached the first goal or stalled below the
        second. Steps that went on chasing rounding would carry u away along null directions.
        """
        (goal, lowest), best, last, first = goals, None, limit, system.norm(gradient)
        iteration = ConjugateGradients(u, gradient, preconditioner, system.penalty, system.metric)
        for step in range(1, limit + 1):
            error = iteration.advance((yield iteration.direction))
            if error == 0 and best is not None:  # The iteration has broken down.
                break
            if error <= goal:
                return step, True
            if error < lowest:
                lowest, best, last = error, u.copy(), step + step // 2 + 20
            if step >= last:
                break
            if self.gives_up and best is None and 4 * step > limit and error > first * (goal / first) ** (step / limit):
                return limit, False
        if best is not None:
            u[:] = best
        return step, best is not None
