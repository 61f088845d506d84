"""The finish in double-double arithmetic, for supports so nearly collinear that float64 loses their digits."""

import numpy as np

from fastlr._kernels.sweep import normal_residuals
from fastlr._solvers.dataset import Floats, Indices
from fastlr._solvers.moments.normal_equations import solve_normal_equations
from fastlr._solvers.moments.table import MomentTable

# A float64 finish leaves an error of about 1e-16 over the smallest pivot.
SMALLEST_SAFE_PIVOT = 1e-6
_ROUNDS_PER_COLUMN = 3


class Polisher:
    """Takes the same steps as the Gram kernel, one column at a time, on an accurate table."""

    def __init__(self, table: MomentTable, target: int, fit_intercept: bool, positive: bool) -> None:
        self.table = table if fit_intercept else table.about_origin()
        self.positive, self.target = positive, table.n_features + target
        norms = self.table.norms()
        self.x_norms, self.y_norm = norms[: table.n_features], norms[self.target]
        self.inverse_norms = np.divide(1.0, self.x_norms, out=np.zeros(table.n_features), where=self.x_norms > 0)

    def polish(self, start: Floats, l1: Floats, l2: Floats) -> Floats:
        """Unit coefficients in and out. Stops early at columns that even this precision finds dependent."""
        coef, signs = start.copy(), np.sign(start)
        has_kink = (l1 > 0) | self.positive
        for _ in range(_ROUNDS_PER_COLUMN * len(coef)):
            goal = self._solve(signs, l1, l2)
            if goal is None:
                break
            crossing = np.flatnonzero(has_kink & (goal * signs < 0))
            if len(crossing):
                reaches = coef[crossing] / (coef[crossing] - goal[crossing])
                if not reaches.min() > 0:
                    break
                blocking = crossing[reaches.argmin()]
                coef += reaches.min() * (goal - coef)
                coef[blocking] = signs[blocking] = 0.0
                continue
            coef, gradient = goal, self._gradient(goal)
            excess = np.where(signs == 0, (gradient if self.positive else np.abs(gradient)) - l1, 0.0)
            if excess.max() <= np.finfo(np.float64).eps * (1 + np.abs(coef).sum()):
                break
            signs[excess.argmax()] = np.sign(gradient[excess.argmax()])
        return coef

    def _solve(self, signs: Floats, l1: Floats, l2: Floats) -> Floats | None:
        """The minimiser over the signed columns, with the L1 penalty taken as linear."""
        support = np.flatnonzero(signs)
        coef = np.zeros(len(signs))
        if not len(support):
            return coef
        norms = self.x_norms[support]
        part = self._part(support, (l1 * signs)[support] * norms * self.y_norm)
        with np.errstate(invalid="ignore"):  # The altered table has no meaningful residual.
            fit = solve_normal_equations(part, True, l2[support] * norms**2)
        coef[support] = fit.coef[0] * norms / self.y_norm
        return coef if fit.rank == len(support) else None

    def _part(self, support: Indices, slopes: Floats) -> MomentTable:
        """The table of the support and the target, with `slopes` taken from their cross-products."""
        rows, columns = np.append(support, [-2, -1]), np.append(support, [self.target, -1])
        cells = np.ascontiguousarray(self.table.cells[:, rows[:, None], columns])
        high, low = cells[:, :-2, -2]
        difference = high - slopes
        taken = high - difference
        low += (high - (difference + taken)) + (taken - slopes)
        high[:] = difference
        return MomentTable(cells, self.table.rounding[support], self.table.n_rows)

    def _gradient(self, coef: Floats) -> Floats:
        fit, residuals = np.zeros((2, 2, 1, len(coef)))
        correction = coef[None] * self.y_norm * self.inverse_norms
        normal_residuals(self.table.cells, np.array([self.target]), fit, correction, residuals, 0, 1)
        gradient: Floats = residuals[0, 0] * self.inverse_norms / self.y_norm
        return gradient
