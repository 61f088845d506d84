"""Ridge for many penalties on sparse X that is too large to decompose."""

import numpy as np

from fastlr._core.data import Floats
from fastlr._core.design import Design
from fastlr._solvers.least_squares.iterative import MOST_ITERATIONS, SparseProblem
from fastlr._solvers.ridge_path.refits import Steps

# These fits are only scored or drawn. The chosen one is made again, in full.
_TOLERANCE = 1e-6
_MOST_DIRECTIONS = 32


def sparse_spectrum(design: Design) -> tuple[float, float]:
    """As `wide_spectrum`, with the shortest column standing in for the smallest eigenvalue."""
    size = design.size[design.size > 0]
    if not len(size):
        return 0.0, 0.0
    with np.errstate(over="ignore"):
        return float(1e-4 * size.min() ** 2 * design.weight_unit), float(size @ size * design.weight_unit)


class SparsePath:
    """Iterating gives what `wide_path` does. Afterwards, `converged` tells whether every fit did."""

    def __init__(self, n_jobs: int | None) -> None:
        self.n_jobs, self.converged = n_jobs, True

    def __call__(self, design: Design, alphas: Floats) -> Steps:
        problem = SparseProblem(design, self.n_jobs)
        if problem.collinear:  # the columns to iterate on then depend on the penalty
            for position, alpha in enumerate(alphas.tolist()):
                solutions, passed = problem.solve(alpha, MOST_ITERATIONS)
                self.converged &= passed
                yield from ((np.array([position]), target, u[:, None]) for target, u in enumerate(solutions.T))
            return
        for target, y in enumerate(design.targets.T):
            span = _Span(problem.design, y)
            for position in np.argsort(-alphas):
                system = problem.penalised(float(alphas[position]))
                start = span.best(system.penalty)
                u = start.copy()
                self.converged &= problem.improve(system, y, u, MOST_ITERATIONS, _TOLERANCE)
                span.extend(start, u)
                yield position[None], target, u[:, None]


class _Span:
    """The span of the solutions so far. It soon holds the next one too, which then takes no iterations."""

    def __init__(self, design: Design, y: Floats) -> None:
        self.design, self.y, self.count = design, y, 0
        self.directions = np.empty((_MOST_DIRECTIONS, len(design.gain)))
        self.fitted = np.empty((_MOST_DIRECTIONS, design.n_rows))

    def best(self, penalty: Floats) -> Floats:
        directions, fitted = self.directions[: self.count], self.fitted[: self.count]
        system = fitted @ fitted.T + (directions * penalty) @ directions.T
        return np.linalg.lstsq(system, fitted @ self.y, rcond=None)[0] @ directions

    def extend(self, start: Floats, u: Floats) -> None:
        if np.array_equal(start, u):
            return
        self.count %= _MOST_DIRECTIONS
        known, squares = self.directions[: self.count], self.design.norm**2
        for _ in range(2):
            u = u - (known @ (u * squares)) @ known
        if (length := np.sqrt(u @ (u * squares))) > 0:
            self.directions[self.count] = u / length
            self.fitted[self.count] = self.design.matrix.times(u[:, None] / length)[:, 0]
            self.count += 1
