"""The ridge fits that Newton's method on the norms is made of: in float64, and in double-double for the exact route."""

import numpy as np

from fastlr._core import routes
from fastlr._core.data import EPSILON, Floats, Indices
from fastlr._core.linalg import inverse, multiply
from fastlr._core.precision import INVERTIBLE
from fastlr._kernels import CancellationToken, GramSolver, Penalty, exact_inverse
from fastlr._solvers.lasso.blocks.newton import Newton
from fastlr._solvers.lasso.blocks.problem import BlockProblem, Blocks
from fastlr._solvers.lasso.exact import ExactFit, exact_table
from fastlr._solvers.lasso.problem import Mask

_MOST_ITERATIONS = 1000


def _holding(bounds: Floats | None, is_free: Mask) -> Floats:
    """Bounds that also fix the other columns at rest."""
    bounds = np.array([[-np.inf], [np.inf]]) if bounds is None else bounds
    return np.ascontiguousarray(np.where(is_free, bounds, np.clip(0.0, bounds[0], bounds[1])))


class Float64Ridge:
    unit = EPSILON

    def __init__(self, problem: BlockProblem, blocks: Blocks, gram: Floats, token: CancellationToken) -> None:
        self.gram, self.bounds, self.token = gram, blocks.bounds, token
        self.xy = problem.xy[blocks.entries].reshape(-1, len(gram))
        self.varies = problem.design.varies[blocks.columns]

    def solve(self, l2: Floats, is_free: Mask, start: Floats) -> tuple[Floats, Floats, float] | None:
        coef = np.zeros(self.xy.shape)
        if self.bounds is not None:
            solver, bounds = GramSolver(self.token), _holding(self.bounds, is_free)
            solver.load(self.gram, self.xy[0], Penalty(np.zeros(len(l2)), l2, bounds), np.clip(start[0], *bounds))
            coef = solver.follow(np.ones(1), _MOST_ITERATIONS, 0.0)[0]
            is_free = (bounds[0] < coef[0]) & (coef[0] < bounds[1])
        if len(places := np.flatnonzero(is_free)):
            if not self._invert(l2, places):
                return None
            for _ in range(2 * (self.bounds is None)):  # An inverse leaves a residual that one more pass removes.
                lack = self.xy - multiply(coef, self.gram) - l2 * coef
                coef[:, places] += multiply(lack[:, places], self.inverted)
        gradient = self.xy - multiply(coef, self.gram)
        return coef, gradient, max(1 - float((coef * (self.xy + gradient)).sum()), 0.0)

    def inverse(self, l2: Floats, places: Indices) -> tuple[Floats, Floats]:
        return self.inverted, 1 - l2[places] * self.inverted.diagonal()

    def _invert(self, l2: Floats, places: Indices) -> bool:
        scale = 1 / np.sqrt(1 + l2[places])
        scales = np.outer(scale, scale)
        matrix = self.gram.take(places, axis=0).take(places, axis=1) * scales
        np.fill_diagonal(matrix, 1.0)
        try:
            inverted = inverse(matrix)
        except np.linalg.LinAlgError:
            return False
        self.inverted = inverted * scales
        return bool(0 < inverted.diagonal().min() <= inverted.diagonal().max() <= INVERTIBLE)


class ExactRidge:
    """The blocks' columns are at `places` in the table. `pivot` is the smallest of the last fit."""

    unit = 1e-29

    def __init__(self, problem: BlockProblem, wanted: Indices, token: CancellationToken) -> None:
        columns, self.table = exact_table(problem, np.sort(problem.select(problem.blocks_of(wanted)).columns))
        self.problem, self.blocks, self.token = problem, problem.select(problem.blocks_of(columns)), token
        self.places, self.pivot = np.searchsorted(columns, self.blocks.columns), 1.0
        self.norms = self.table.norms()[self.places]
        self.varies = self.norms > 0

    def solve(self, l2: Floats, is_free: Mask, start: Floats) -> tuple[Floats, Floats, float]:
        (coef, gradient), rss, self.pivot = np.zeros((2, *start.shape)), 0.0, 1.0
        in_table, bounds = np.argsort(self.places), _holding(self.blocks.bounds, is_free)
        for k, (target, share) in enumerate(zip(self.problem.targets, self.problem.shares, strict=True)):
            if share > 0:
                fit = ExactFit(self.table, target, start[k, in_table] / share, bounds[:, in_table], self.token)
                own, slopes, own_rss, pivot, _ = fit.solve(np.zeros(len(l2)), l2[in_table], _MOST_ITERATIONS)
                coef[k], gradient[k] = share * own[self.places], share * slopes[self.places]
                rss, self.pivot = rss + share * share * own_rss, min(self.pivot, pivot)
        return coef, gradient, rss

    def inverse(self, l2: Floats, places: Indices) -> tuple[Floats, Floats]:
        norms = self.norms[places]
        inverted, explained = exact_inverse(self.table.cells, self.places[places], l2[places] * norms**2, self.token)
        return inverted * np.outer(norms, norms), explained


class ExactBlocks:
    """The exact route's subset of the coefficients: whole blocks, which include the `wanted` ones."""

    route: str = routes.EXACT_BLOCK_NEWTON

    def __init__(self, problem: BlockProblem, wanted: Indices, start: Floats, token: CancellationToken) -> None:
        self.ridge = ExactRidge(problem, wanted if len(wanted) else np.zeros(1, np.intp), token)
        self.columns, self.options = self.ridge.blocks.entries, problem.options
        self.coef = start[self.columns]

    def solve(self, alpha: float) -> tuple[Floats, Floats, float, float, int]:
        newton = Newton(self.ridge, self.ridge.blocks, alpha, self.ridge.token)
        point, steps = newton.minimise(self.coef, self.options.tol / 2, self.options.max_iter)
        assert point
        self.coef = point.coef.ravel()
        return self.coef, point.gradient.ravel(), point.rss, self.ridge.pivot, steps
