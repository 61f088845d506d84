"""Newton's method on the blocks' norms, for solutions that descent would take too long to reach.

Since ‖x‖ is the least of (‖x‖²/η + η)/2 over η, the solution is a ridge fit with the penalty l1²/η on each column,
where η is its block's norm. So the unknowns are one number a block, the kink becomes the bound η ≥ 0, and every trial
point is exact along whatever the columns leave ill-determined. With blocks of one, a step solves the lasso.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fastlr._core.data import EPSILON, Floats, Indices
from fastlr._kernels import CancellationToken, GramSolver, Penalty
from fastlr._solvers.lasso.blocks.problem import Blocks
from fastlr._solvers.lasso.problem import Mask

_MOST_STEPS = 200
_PATIENCE = 5  # steps that neither lower the objective nor halve the imbalance
_STEP_LENGTHS = 1.0, 1 / 3, 1 / 12, 1 / 100, 0.0
# A gap cannot tell a small block from one that should be zero, or from one that cancellation would let grow.
_BALANCED = 1e-9
_DAMPING = 1e-13
_LARGEST_RIDGE = 1e100  # beyond which a column stays at rest


class Ridge(Protocol):
    """Fits with an L2 penalty on each of the blocks' columns, within their bounds. Coefficients have a row a target."""

    unit: float  # of its rounding
    varies: Mask

    def solve(self, l2: Floats, is_free: Mask, start: Floats) -> tuple[Floats, Floats, float] | None:
        """The coefficients, the gradient and the RSS, with the other columns at rest. None if it lacks the digits."""

    def inverse(self, l2: Floats, places: Indices) -> tuple[Floats, Floats]:
        """M = (G + diag(l2))⁻¹ over some of the columns of the last fit, and the diagonal of G·M."""


@dataclass(slots=True, eq=False)
class Point:
    """The ridge fit for some `assumed` norms, and the `norms` that it has."""

    assumed: Floats
    ridge: Floats  # l1²/η
    is_free: Mask
    coef: Floats
    gradient: Floats
    rss: float
    norms: Floats
    objective: float

    @property
    def imbalance(self) -> float:
        active = self.norms > 0
        return float(np.abs(self.norms[active] / self.assumed[active] - 1).max(initial=0.0))


class Newton:
    def __init__(self, ridge: Ridge, blocks: Blocks, alpha: float, token: CancellationToken) -> None:
        self.ridge, self.blocks, self.alpha, self.token = ridge, blocks, alpha, token
        self.l1, self.l2 = blocks.penalty.strengths(alpha)
        self.least = self._norms(
            np.zeros((1, len(self.l1))) if blocks.bounds is None else np.clip([[0.0]], *blocks.bounds)
        )

    def minimise(self, start: Floats, goal: float, max_iter: int) -> tuple[Point | None, int]:
        """The solution, or the best that was found, and the steps taken. None if the ridge fits lack the digits."""
        start = start.reshape(-1, len(self.l1))
        point, steps, idle = self._fit(self._norms(start), start), 1, 0
        lowest = least_imbalance = np.inf
        while point and steps < min(max_iter, _MOST_STEPS) and idle < _PATIENCE:
            margin = 4 * self.ridge.unit * (1 + np.abs(point.coef).sum())
            entering = self.blocks.penalty.entry_norms(self.alpha, point.gradient.ravel(), margin) * (point.norms == 0)
            if not entering.any() and point.imbalance <= _BALANCED and self._gap(point) <= goal:
                break
            if entering.any():  # The mean of steps that each descend descends too.
                point = self._fit(point.norms + entering / np.count_nonzero(entering), point.coef)
            point, steps = point and self._step(point), steps + 1
            if point and point.objective < lowest - self._noise(point):
                idle, lowest, least_imbalance = 0, point.objective, point.imbalance
            elif point:
                idle = 0 if point.imbalance < least_imbalance / 2 else idle + 1
                least_imbalance = min(least_imbalance, point.imbalance)
        return point, steps

    def _norms(self, coef: Floats) -> Floats:
        return np.sqrt(self.blocks.sums(np.square(self.l1 * coef).sum(axis=0)))

    def _noise(self, point: Point) -> float:
        return float(8 * EPSILON * (1 + point.objective) + 8 * self.ridge.unit * np.abs(point.coef).sum() ** 2)

    def _gap(self, point: Point) -> float:
        coefs, gradients = point.coef.reshape(1, -1), point.gradient.reshape(1, -1)
        alphas, rss = np.array([[self.alpha], [point.rss]])
        return float(self.blocks.penalty.gaps(alphas, np.arange(coefs.size), coefs, gradients, rss)[0])

    def _fit(self, assumed: Floats, start: Floats) -> Point | None:
        with np.errstate(all="ignore"):
            ridge = np.where(self.l1 > 0, self.l1 * self.l1 / assumed[self.blocks.owners], 0.0)
        is_free = (ridge < _LARGEST_RIDGE) & self.ridge.varies
        ridge[~is_free] = 0.0
        if not (found := self.ridge.solve(ridge + self.l2, is_free, start)):
            return None
        coef, gradient, rss = found
        norms = self._norms(coef)
        objective = rss / 2 + norms.sum() + (self.l2 * coef * coef).sum() / 2
        return Point(assumed, ridge, is_free, coef, gradient, rss, norms, objective)

    def _step(self, point: Point) -> Point | None:
        """The norms that the fit has are themselves no worse than those that it assumed, so some length descends."""
        target, trial = self._target(point), None
        for length in _STEP_LENGTHS:
            trial = self._fit(length * target + (1 - length) * point.norms, point.coef)
            if trial and trial.objective <= point.objective + self._noise(point):
                break
        return trial

    def _target(self, point: Point) -> Floats:
        """Minimises δᵀHδ/2 − (norms/η − 1)·δ over η + δ ≥ the least norms, by the lasso's own active-set solver."""
        target, active = self.least.copy(), np.flatnonzero((point.norms > 0) & (point.assumed > 0))
        if not len(active):
            return point.norms
        assumed, hessian = point.assumed[active], self._hessian(point, active)
        roots = np.sqrt(np.maximum(hessian.diagonal(), 0.0) + 8 * self.ridge.unit)
        hessian /= np.outer(roots, roots)
        np.fill_diagonal(hessian, 1 + _DAMPING)
        scales = np.sqrt(assumed) / roots
        slopes = (point.norms[active] / assumed - 1) * scales
        size = np.abs(slopes).max() or 1.0
        lower, zeros = np.minimum(self.least[active] - assumed, 0.0) / scales / size, np.zeros(len(active))
        solver = GramSolver(self.token)
        solver.load(hessian, slopes / size, Penalty(zeros, zeros, np.array([lower, zeros + np.inf])), zeros)
        step = solver.follow(np.ones(1), 100, 0.0)[0][0]
        target[active] = np.maximum(np.where(step > lower, assumed + step * size * scales, 0.0), self.least[active])
        return target

    def _hessian(self, point: Point, active: Indices) -> Floats:
        """H[g, h]·√(η[g]·η[h]) = Σ N[i, j]·(v[i]·v[j]) over the two blocks' columns.

        Here v is a block's direction, and N = I − √ridge·M·√ridge. M is zero for a column that is held.
        """
        blocks, coef = self.blocks, point.coef
        is_moving = point.is_free
        if blocks.bounds is not None:
            is_moving = is_moving & (blocks.bounds[0] < coef[0]) & (coef[0] < blocks.bounds[1])
        directions = self.l1 * coef / np.where(point.norms > 0, point.norms, np.inf)[blocks.owners]
        lengths, places = np.square(directions).sum(axis=0), np.flatnonzero(is_moving)
        hessian = np.zeros((len(blocks.numbers),) * 2)
        if len(places):
            inverse, explained = self.ridge.inverse(point.ridge + self.l2, places)
            lengths[places] *= explained + self.l2[places] * inverse.diagonal()
            scaled = directions[:, places] * np.sqrt(point.ridge[places])
            products = inverse * np.einsum("ki,kj->ij", scaled, scaled)
            np.fill_diagonal(products, 0.0)
            owners, firsts = np.unique(blocks.owners[places], return_index=True)
            hessian[np.ix_(owners, owners)] = -np.add.reduceat(np.add.reduceat(products, firsts, axis=1), firsts)
        hessian.flat[:: len(hessian) + 1] += blocks.sums(lengths)
        hessian = hessian[np.ix_(active, active)]
        return np.ascontiguousarray(hessian + hessian.T) / 2
