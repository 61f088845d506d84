"""Least squares and ridge on sparse X by conjugate gradients, which need no square matrix at all."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastlr._core.data import EPSILON, Dataset, Floats
from fastlr._core.design import Design, make_design
from fastlr._core.parallel import run_tasks
from fastlr._kernels import ConjugateGradients, Matrix, sparse_sandwich
from fastlr._solvers.gate import judge, squared_lengths
from fastlr._solvers.least_squares.collinear_block import CollinearBlock, collinear_block
from fastlr._solvers.solution import Solution, gate_warning

# The error allowed in the standardised coefficients, relative to their size.
_TOLERANCE = 1e-9
MOST_ITERATIONS = 20_000
# A gradient that stops falling counts as rounding up to this many times that of y, however large u has grown.
_STALL = 100
# A random vector keeps more than this in the columns that take part in a dependency, and less in the others.
_IN_DEPENDENCY = 1e-6
_ENTRIES_PER_THREAD = 100_000
# What an iteration costs per stored entry, in the floating-point operations of a dense factorisation.
_ENTRY_COST = 60


def solve_iterative(
    data: Dataset, *, alpha: float, standardize: bool, fit_intercept: bool, n_jobs: int | None
) -> Solution:
    """Iterates until the error is certified or rounding takes over. If alpha is 0, `rank_` is None."""
    design = make_design(data, standardize=standardize, fit_intercept=fit_intercept, n_jobs=n_jobs)
    return solve_sparse_design(design, alpha, n_jobs)


def solve_sparse_design(design: Design, alpha: float, n_jobs: int | None) -> Solution:
    u, passed = SparseProblem(design, n_jobs).solve(alpha, MOST_ITERATIONS)
    solution = design.solution(u)
    solution.warning = gate_warning(passed)
    if alpha == 0:
        solution.attributes["rank_"] = None
    return solution


def try_iterative(
    data: Dataset, *, alpha: float, standardize: bool, fit_intercept: bool, n_jobs: int | None
) -> Solution | None:
    """A certified ridge fit, or None unless that takes well under the time of a factorisation."""
    X = data.X
    iteration_cost = _ENTRY_COST * (X.blocks[0].nnz + 2 * X.n_columns + X.n_rows + 5_000) * data.n_targets
    side = min(X.n_rows, X.n_columns)
    budget = min(side**2 * (side // 3 + 1_000) // iteration_cost, MOST_ITERATIONS)
    if budget < 50:
        return None
    problem = SparseProblem(
        make_design(data, standardize=standardize, fit_intercept=fit_intercept, n_jobs=n_jobs), n_jobs
    )
    if not problem.can_certify(alpha):
        return None
    u, converged = problem.solve(alpha, budget)
    return problem.design.solution(u) if converged else None


@dataclass(slots=True, eq=False)
class Penalised:
    """`metric` is the inverse diagonal of the normal equations. Scaled by it, no eigenvalue is below `curvature`."""

    penalty: Floats
    metric: Floats
    curvature: float

    def norm(self, gradient: Floats) -> float:
        return float(np.sqrt(np.einsum("j,j,j", gradient, gradient, self.metric)))


class SparseProblem:
    """A design, ready to be solved for any penalty."""

    def __init__(self, design: Design, n_jobs: int | None) -> None:
        rows = design.matrix.values.tocsr()
        self.design = replace(design, matrix=replace(design.matrix, values=rows))
        self.n_jobs = n_jobs
        self.rows = Matrix([rows])
        # Each piece has a vector of its own to add up. The data alone fixes them, so threads change no bit.
        wanted = min(rows.nnz // _ENTRIES_PER_THREAD, max(2, rows.nnz // (16 * rows.shape[1])), 16)
        pieces = 1 << max(wanted.bit_length() - 1, 0)
        cuts = np.searchsorted(rows.indptr, np.arange(pieces) * (rows.nnz // pieces))
        self.edges = np.append(cuts, design.n_rows).astype(np.intp)

    def can_certify(self, alpha: float) -> bool:
        return self.penalised(alpha).curvature * _TOLERANCE > 4 * EPSILON

    @cached_property
    def collinear(self) -> CollinearBlock | None:
        return collinear_block(self.design, self.n_jobs)

    def solve(self, alpha: float, budget: int) -> tuple[Floats, bool]:
        """The design's u, and whether every target converged within `budget` iterations and passed the gate."""
        design, damping = self.design, self.design.damping(alpha)
        block = None if self.can_certify(alpha) else self.collinear
        problem = self
        if block:
            changed, combinations = block.replaced_in(design, damping)
            problem = SparseProblem(changed, self.n_jobs)
        u, least, converged = problem.descend(alpha, budget)
        u = block.restore(u, combinations) if block else u
        return u, converged and bool(judge(design, design.targets, u, damping, least).passed.all())

    def descend(self, alpha: float, budget: int) -> tuple[Floats, Floats, bool]:
        """u, its objective, and whether it converged."""
        design, system = self.design, self.penalised(alpha)
        u = np.zeros((design.targets.shape[1], len(design.gain)))
        converged = [self.improve(system, y, row, budget) for y, row in zip(design.targets.T, u, strict=True)]
        least = squared_lengths(design.targets - design.matrix.times(u.T)) + np.square(u) @ system.penalty
        if all(converged) and not self.can_certify(alpha) and len(self._preconditioners(system)) == 1:
            self._shorten(u, budget // 8)
        return u.T, least, all(converged)

    def _shorten(self, solutions: Floats, budget: int) -> None:
        """Gives each row the least norm for its fitted values, in place, if that is found within the budget.

        Iteration from zero finds the least norm in the units of its preconditioner. So the part of the fit that
        rests on dependent columns, which a random vector reveals, is solved again in the user's units.
        """
        design, system = self.design, self.penalised(0.0)
        probe = np.random.default_rng(0).standard_normal(len(design.gain)) * np.sqrt(system.metric)
        found = np.zeros_like(probe)
        if not self.improve(system, design.matrix.times(probe[:, None])[:, 0], found, budget):
            return
        is_dependent = np.abs(probe - found) * design.norm > _IN_DEPENDENCY
        if not is_dependent.any():
            return
        system.metric *= is_dependent
        preconditioner = np.square(design.gain * is_dependent / design.gain[is_dependent].max())
        for u in solutions:
            fitted, shortest = design.matrix.times((u * is_dependent)[:, None])[:, 0], np.zeros_like(u)
            if self.improve(system, fitted, shortest, budget, preconditioner=preconditioner):
                u[is_dependent] = shortest[is_dependent]

    def penalised(self, alpha: float) -> Penalised:
        design = self.design
        live = design.gain > 0
        with np.errstate(over="ignore"):
            penalty = np.minimum((design.damping(alpha) / np.where(live, design.gain, 1.0)) ** 2, 1e250)
        metric = np.divide(1.0, design.norm**2 + penalty, out=np.zeros_like(penalty), where=live)
        return Penalised(penalty, metric, float((penalty * metric).min(where=live, initial=1.0)))

    def _gradient(self, system: Penalised, y: Floats, u: Floats) -> Floats:
        matrix = self.design.matrix
        residual = y[:, None] - matrix.times(u[:, None]) if u.any() else y[:, None]
        return matrix.transposed_times(residual)[:, 0] - system.penalty * u

    def improve(
        self,
        system: Penalised,
        y: Floats,
        u: Floats,
        budget: int,
        tolerance: float = _TOLERANCE,
        preconditioner: Floats | None = None,
    ) -> bool:
        """Iterates on u in place, and tells whether it converged."""
        gradient = self._gradient(system, y, np.zeros_like(u))
        rounding = 2 * EPSILON * system.norm(self.design.norm) * np.sqrt(np.square(y).sum())
        goal = max(tolerance * system.curvature * system.norm(gradient), rounding)
        floor = max(goal, _STALL * rounding)
        if u.any():
            gradient = self._gradient(system, y, u)
        error = system.norm(gradient)
        preconditioners = self._preconditioners(system) if preconditioner is None else [preconditioner]
        while error > goal and budget > 0:
            trial, limit = u.copy(), max(budget // 8, 1) if len(preconditioners) > 1 else budget
            steps, settled = self._iterate(system, preconditioners[0], trial, gradient.copy(), goal / 2, floor, limit)
            budget -= max(steps, 1)
            # The gradient that the iteration carries drifts, so only one formed from the rows counts.
            fresh, previous = self._gradient(system, y, trial), error
            if (gradient + fresh) @ (trial - u) > 0:  # twice the fall in the objective
                u[:], gradient, error = trial, fresh, system.norm(fresh)
            if not settled:
                preconditioners = preconditioners[-1:]
            elif error > previous / 2:
                break
        return error <= floor

    def _preconditioners(self, system: Penalised) -> list[Floats]:
        """To be tried in turn. Scaling every column to length 1 makes units irrelevant.

        But with more columns than rows it scatters the many eigenvalues that equal alpha, so there the
        penalty's own units go first, unless some column dwarfs the rows.
        """
        design = self.design
        size = design.size / design.size.max(initial=1e-300)
        if np.count_nonzero(size) <= design.n_rows or np.square(size).sum() / design.n_rows < 1e-3:
            return [system.metric]
        return [np.where(size > 0, design.gain / design.gain[size > 0].max(), 0.0) ** 2, system.metric]

    def _iterate(
        self,
        system: Penalised,
        preconditioner: Floats,
        u: Floats,
        gradient: Floats,
        goal: float,
        floor: float,
        limit: int,
    ) -> tuple[int, bool]:
        """Improves u in place. Returns the number of steps and whether they reached the goal, or stalled near it.

        Steps that go on chasing rounding would carry u away along null directions.
        """
        matrix = self.design.matrix
        iteration = ConjugateGradients(u, gradient, preconditioner, system.penalty, system.metric)
        weights, edges, products = matrix.row_scale**2, self.edges.tolist(), np.empty((len(self.edges) - 1, len(u)))

        def multiply(k: int) -> None:
            sparse_sandwich(self.rows, weights, matrix.offset, iteration.direction, products[k], *edges[k : k + 2])

        pieces, lowest, best, last = range(len(self.edges) - 1), floor, None, limit
        for step in range(1, limit + 1):
            run_tasks(multiply, pieces, self.n_jobs)
            error = iteration.advance(products)
            if error <= goal:
                return step, True
            if error < lowest:
                lowest, best, last = error, u.copy(), step + step // 2 + 20
            if step >= last:
                break
        if best is not None:
            u[:] = best
        return step, best is not None
