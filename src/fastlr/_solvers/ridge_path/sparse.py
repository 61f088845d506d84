"""Ridge for many penalties on sparse X that is too large to decompose."""

from collections.abc import Iterator

import numpy as np

from fastlr._core.data import Floats, Indices
from fastlr._core.design import FloatColumns
from fastlr._core.precision import SPARSE_PATH_ERROR
from fastlr._solvers.least_squares.fit import as_solution
from fastlr._solvers.least_squares.iterative import SparseSolver
from fastlr._solvers.least_squares.row_gram import RowSystem
from fastlr._solvers.plan import MOST_ITERATIONS
from fastlr._solvers.ridge_path.bands import Band
from fastlr._solvers.ridge_path.wide import RowRidge, Steps
from fastlr._solvers.solution import Solution

_MOST_DIRECTIONS = 32


class SparseRidge(RowRidge):
    """Iterates where `RowRidge` decomposes."""

    def fit(self, alpha: float) -> Solution:
        answer = SparseSolver(self.problem, self.options.n_jobs).solve(alpha, MOST_ITERATIONS)
        return as_solution(self.problem, answer, alpha)

    def fits_from_bands(self, alphas: Floats, which: Indices) -> Iterator[tuple[Indices, Solution]]:
        return iter(())

    def decompose(self, alphas: Floats) -> list[tuple[RowSystem, Band]]:
        return []

    def _shortest(self) -> float:
        """The shortest column stands in for the smallest singular value."""
        return float(self.problem.size[self.problem.size > 0].min())

    def _steps(self, alphas: Floats) -> Steps:
        solver = SparseSolver(self.problem, self.options.n_jobs)
        if solver.collinear:  # the columns to iterate on then depend on the penalty
            for position, alpha in enumerate(alphas.tolist()):
                answer = solver.solve(alpha, MOST_ITERATIONS)
                self.converged &= answer.passed
                yield from ((np.array([position]), target, u[:, None]) for target, u in enumerate(answer.u.T))
            return
        for target, y in enumerate(self.problem.targets.T):
            span = _Span(solver.problem.A, y)
            for position in np.argsort(-alphas):
                system = solver.equations(float(alphas[position]))
                start = span.best(system.penalty)
                u = start.copy()
                self.converged &= solver.improve(system, y, u, MOST_ITERATIONS, SPARSE_PATH_ERROR)
                span.extend(start, u)
                yield position[None], target, u[:, None]


class _Span:
    """The span of the solutions so far. It soon holds the next one too, which then takes no iterations."""

    def __init__(self, A: FloatColumns, y: Floats) -> None:
        self.A, self.y, self.count = A, y, 0
        self.directions = np.empty((_MOST_DIRECTIONS, len(A.offset)))
        self.fitted = np.empty((_MOST_DIRECTIONS, len(y)))

    def best(self, penalty: Floats) -> Floats:
        directions, fitted = self.directions[: self.count], self.fitted[: self.count]
        system = fitted @ fitted.T + (directions * penalty) @ directions.T
        return np.linalg.lstsq(system, fitted @ self.y, rcond=None)[0] @ directions

    def extend(self, start: Floats, u: Floats) -> None:
        if np.array_equal(start, u):
            return
        self.count %= _MOST_DIRECTIONS
        known = self.directions[: self.count]
        for _ in range(2):
            u = u - (known @ u) @ known
        if (length := np.sqrt(u @ u)) > 0:
            self.directions[self.count] = u / length
            self.fitted[self.count] = self.A.times(u[:, None] / length)[:, 0]
            self.count += 1
