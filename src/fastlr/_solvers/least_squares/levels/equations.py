"""The normal equations of the levels alone, for many right-hand sides at once.

The largest factor's block is diagonal, so it is eliminated exactly. That leaves S·z = b for the other, *inner* levels,
with S = A − CᵀD⁻¹C, which is never formed in full. Conjugate gradients solve that in float64, and double-double
residuals refine the result.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fastlr._core import routes
from fastlr._core.data import EPSILON, Floats
from fastlr._core.levels.moments import LevelMoments, exact_total
from fastlr._core.levels.pairs import lower_triangle
from fastlr._core.linalg import reciprocal
from fastlr._core.parallel import Piece, cut_by_cost, run_tasks
from fastlr._core.precision import LEVEL_ERROR
from fastlr._kernels import (
    add_exactly,
    aligned_zeros,
    eliminate_levels,
    exact_reciprocals,
    level_sandwich,
    subtract_symmetric,
)
from fastlr._solvers import plan
from fastlr._solvers.least_squares.levels.schur import DenseFactor, SparseFactor


class LevelEquations:
    """Arrays over levels are laid out as the moments' sums are. `penalty` has a stored value for each level."""

    def __init__(self, moments: LevelMoments, penalty: Floats, n_jobs: int | None) -> None:
        self.moments, self.n_jobs = moments, n_jobs
        self.pairs = moments.pairs[-1]
        self.n_inner = self.pairs.first
        diagonal = moments.weights
        if penalty.any():
            add_exactly((diagonal := diagonal.copy())[:, :, None], np.multiply.outer(penalty, [[1.0], [0.0]]), 1.0)
        self.diagonal, self.inverse = diagonal[: self.n_inner].copy(), exact_reciprocals(diagonal[self.n_inner :])
        self.factor: DenseFactor | SparseFactor | None = None
        self.converged = True

    @property
    def route(self) -> str:
        return self.factor.route if self.factor else routes.LEVEL_ITERATION

    @cached_property
    def crossed(self) -> Any:
        """C, in float64."""
        return self.pairs.matrix()

    @cached_property
    def lower(self) -> Any:
        """A below its diagonal, in float64."""
        return lower_triangle(self.moments.pairs[:-1])

    def pieces(self, cost: float) -> list[Piece]:
        """Of the largest factor's levels, for work with this cost for each pair. Each returns all the inner levels."""
        return cut_by_cost((self.pairs.starts + np.arange(len(self.pairs.starts))) * cost, 64 * cost * self.n_inner)

    def eliminated(self, sums: Floats | None, effects: Floats | None, width: int) -> Floats:
        """CᵀD⁻¹(sums + C·effects), in double-double."""
        pairs = tuple(self.pairs)
        pieces = self.pieces(4 + width)
        return exact_total(
            run_tasks(lambda at: eliminate_levels(pairs, self.inverse, sums, effects, *at), pieces, self.n_jobs)
        )

    def residuals(self, right: Floats, effects: Floats) -> Floats:
        """right − S·effects, in double-double."""
        result = self.eliminated(None, effects, effects.shape[2])
        for block in self.moments.pairs[:-1]:
            subtract_symmetric(tuple(block), block.first, self.diagonal, effects, result)
        add_exactly(result, right, 1.0)
        return result

    def product(self, width: int) -> Callable[[Floats], Floats]:
        """Multiplication by S in float64."""
        pairs, pieces = tuple(self.pairs), self.pieces(2 + width / 4)
        parts, diagonal = aligned_zeros((len(pieces), self.n_inner, width)), self.diagonal[:, :1]
        lower, upper = self.lower, self.lower.T

        def multiply(direction: Floats) -> Floats:
            def work(k: int) -> Floats | None:
                if k:
                    level_sandwich(pairs, self.inverse, direction, parts[k - 1], *pieces[k - 1])
                    return None
                return diagonal * direction + (lower @ direction + upper @ direction if lower.nnz else 0.0)

            own: Any = run_tasks(work, range(len(pieces) + 1), self.n_jobs if len(pieces) > 1 else 1)[0]
            return np.subtract(own, parts.sum(axis=0), out=own)

        return multiply

    def improve(self, right: Floats, effects: Floats, residuals: Floats, goal: Floats) -> Floats:
        """Takes `effects`, in place, to where each column's Σ residual²/diagonal is about its `goal`.

        Returns their new residuals.
        """
        if not self.n_inner or not (step := self._iterate(residuals[:, 0].copy(), goal)).any():
            return residuals
        add_exactly(effects, np.stack([step, np.zeros_like(step)], axis=1), 1.0)
        return self.residuals(right, effects)

    def _iterate(self, residuals: Floats, goal: Floats) -> Floats:
        """Preconditioned by the diagonal, until that proves slower than factoring S."""
        diagonal, width = self.diagonal[:, :1], residuals.shape[1]
        scale, multiply = reciprocal(diagonal), self.product(width)
        solution, direction, previous = np.zeros_like(residuals), np.zeros_like(residuals), np.full(width, np.inf)
        is_active, history = np.ones(width, bool), []
        best, lowest = solution.copy(), (first := _products(residuals, scale * residuals)).copy()
        step_cost = (len(self.pairs.columns) + 8 * self.n_inner) * (2 + width / 4) + 1e5
        for _ in range(plan.MOST_ITERATIONS):
            error = _products(residuals, change := scale * residuals)
            np.copyto(best, solution, where=error < lowest)
            lowest = np.minimum(lowest, error)
            # S is singular, so steps that chase the rounding of its products run off along its null directions.
            floor = np.maximum(goal, (LEVEL_ERROR / 10) ** 2 * _products(solution, diagonal * solution))
            is_active &= (error > floor) & ((lowest > EPSILON * first) | (error < 1e4 * lowest))
            if not is_active.any():
                return best
            energy = _products(residuals, change := self.factor.solve(residuals)) if self.factor else error
            history.append(float((error[is_active] / np.maximum(floor, 1e-300 * error)[is_active]).max()))
            if not self.factor and plan.factors_levels(history, self._factor_cost / step_cost):
                self.factor, previous = self._factorise(), np.full(width, np.inf)
                continue
            direction *= np.divide(energy, previous, out=np.zeros(width), where=is_active)
            direction += change
            curvature = _products(direction, change := multiply(direction))
            is_active &= curvature > 0
            length, previous = np.divide(energy, curvature, out=np.zeros(width), where=is_active), energy
            solution += length * direction
            residuals -= length * change
        self.converged = False
        return best

    @cached_property
    def _factor_cost(self) -> float:
        return min(DenseFactor.cost(self.pairs), SparseFactor.cost(self.pairs))

    def _factorise(self) -> DenseFactor | SparseFactor:
        whole, inverse = self.diagonal[:, 0], np.ascontiguousarray(self.inverse[:, 0])
        parts = self.crossed, self.lower, inverse, np.where(whole > 0, whole, 1.0)
        usual = routes.DENSE_SCHUR if DenseFactor.cost(self.pairs) == self._factor_cost else routes.SPARSE_SCHUR
        if routes.choose(usual, routes.DENSE_SCHUR, routes.SPARSE_SCHUR) == routes.DENSE_SCHUR:
            return DenseFactor(*parts, self.n_jobs)
        return SparseFactor(*parts, self.moments.spans[:-1], self.n_jobs)

    def outer_effects(self, sums: Floats, inner: Floats) -> Floats:
        """The largest factor's effects for these sums of its levels, given those of the inner levels. In float64."""
        return (sums - self.crossed @ inner if self.n_inner else sums) * self.inverse[:, :1]


def _products(a: Floats, b: Floats) -> Floats:
    return np.einsum("lj,lj->j", a, b)
