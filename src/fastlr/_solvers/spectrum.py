"""The singular value decomposition of a problem's columns, each in units of its rounding plus its penalty."""

from dataclasses import dataclass

import numpy as np

from fastlr._core.data import EPSILON, Floats
from fastlr._core.linalg import factorise, multiply, refine, singular_decomposition, squared_lengths
from fastlr._core.memory import usable_memory
from fastlr._core.precision import FIT_ERROR, INVERTIBLE, damping_of
from fastlr._solvers.ridge_problem import RidgeProblem

# One cut serves columns whose noise, in those units, differs by up to this factor.
_EVEN_NOISE = 16.0
# u leaves out shorter directions, where a sharp cut is arbitrary. If y needs them, the gate turns to `damped`.
_CLEAR = 10.0


@dataclass(slots=True, eq=False)
class Spectrum:
    """A·diag(scale) = left·diag(lengths)·right."""

    scale: Floats
    left: Floats
    lengths: Floats
    right: Floats

    @classmethod
    def of(cls, problem: RidgeProblem, damping: float) -> "Spectrum":
        scale = _scale(problem, damping)
        left, lengths, right = singular_decomposition(problem.A.to_array(scale))
        lengths[lengths < 2 * EPSILON * lengths[0]] = 0.0  # the rounding of the decomposition itself
        return cls(scale, left, lengths, right)

    def damped(self, targets: Floats) -> tuple[Floats, Floats]:
        """u and the minimum. Each column's noise joins its penalty, which holds back what float64 cannot evaluate."""
        parts, left_out = multiply(self.left.T, targets), 1 / (self.lengths**2 + 1)
        u = self.scale[:, None] * multiply(self.right.T, parts * (self.lengths * left_out)[:, None])
        return u, squared_lengths(targets - multiply(self.left, parts)) + left_out @ np.square(parts)

    def least_norm(self, problem: RidgeProblem) -> tuple[Floats, Floats, int]:
        """u, the minimum and the rank, on the directions that stand out from the noise. It needs `has_even_columns`."""
        floor = np.linalg.norm(problem.noise * self.scale) / np.sqrt(problem.n_rows)
        rank = min(int(np.count_nonzero(self.lengths > floor)), problem.n_rows - problem.X.centred)
        n_clear = int(np.count_nonzero(self.lengths[:rank] > _CLEAR))
        y, left, lengths = problem.targets, self.left[:, :n_clear], self.lengths[:n_clear, None]
        u = np.zeros((len(self.scale), y.shape[1]))
        if n_clear:
            # The norm is the user's, of u/size. Any combination of these rows is the shortest one that gives its fit.
            metric = np.divide(problem.size, self.scale, out=np.zeros(len(u)), where=self.scale > 0)
            rows = self.right[:n_clear] * (metric := metric / metric.max())
            factor = factorise(multiply(rows, rows.T))
            assert factor

            def correct() -> Floats:
                parts = multiply(left.T, y - problem.A.times(u)) / lengths
                u[:] += (change := (metric * self.scale)[:, None] * multiply(rows.T, factor.solve(parts)))
                return np.abs(change).max(axis=0)

            refine(correct, FIT_ERROR / 100 * correct())
        left = self.left[:, :rank]
        return u, squared_lengths(y - multiply(left, multiply(left.T, y))), rank


def can_decompose(problem: RidgeProblem) -> bool:
    """It holds about five dense copies of X."""
    return 40 * problem.n_rows * len(problem.size) <= usable_memory()


def has_even_columns(problem: RidgeProblem) -> bool:
    """Whether the columns' units and noise are alike enough for one decomposition to give the least norm."""
    varies = problem.size > 0
    if not varies.any() or not np.array_equal(varies, problem.X.scale > 0):
        return False
    scale = _scale(problem, 0.0)[varies]
    metric, noise = problem.size[varies] / problem.size.max() / scale, problem.noise[varies] * scale
    return bool(metric.min() * INVERTIBLE**0.5 > metric.max() and noise.min() * _EVEN_NOISE > noise.max())


def _scale(problem: RidgeProblem, damping: float) -> Floats:
    return (problem.size > 0) / np.hypot(problem.pull(damping)[:, 0], damping_of(problem.noise_at(None)))
