"""The gate for answers that come from rows, and the plain, slow solver that takes those it turns down."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import EPSILON, Floats
from fastlr._core.design import Design
from fastlr._core.linalg import multiply, singular_decomposition
from fastlr._core.memory import usable_memory
from fastlr._core.precision import WORTH_DAMPING
from fastlr._kernels import accepts, is_marginal

# The share of y's variation by which the last resort may miss its minimum, at the very limit of float64.
_LARGEST_LOSS = 1e-3


@dataclass(slots=True, eq=False)
class Answer:
    """A design's u, with a column for each target, and the least objective that the route found for each."""

    u: Floats
    least: Floats
    rank: int
    passed: bool = False


@dataclass(slots=True, eq=False)
class Verdict:
    """For each solution. `cost` is its objective as `predict` would find it."""

    cost: Floats
    passed: NDArray[np.bool_]
    is_marginal: NDArray[np.bool_]

    @property
    def is_final(self) -> NDArray[np.bool_]:
        return self.passed & ~self.is_marginal


def judge(design: Design, y: Floats, u: Floats, damping: Floats | float, least: Floats) -> Verdict:
    """Of each column of u, as a fit of y's only column or of the matching one, against the `least` objective."""
    residuals, total = y - design.matrix.times(u), np.broadcast_to(squared_lengths(y), u.shape[1])
    with np.errstate(all="ignore"):
        pull, rss = design.inverse_gain[:, None] * damping, squared_lengths(residuals)
        terms, noise, rounding = (
            squared_lengths(v[:, None] * u) for v in (design.norm, design.float64_noise, design.spacing)
        )
        cost = rss + squared_lengths(pull * u) + rounding
        slope = np.abs(design.matrix.transposed_times(residuals) - pull * (pull * u))
        # A column that counts as dependent may still lean on the residual by as much as its noise.
        slope = np.maximum(slope - design.noise[:, None] * np.sqrt(rss), 0.0) / np.hypot(design.norm[:, None], pull)
        gain = np.square(slope[design.gain > 0]).max(axis=0, initial=0.0)
        passed = np.fromiter(map(accepts, cost, gain, least, total, np.abs(u).T @ design.noise), bool)
    return Verdict(cost, passed, np.fromiter(map(is_marginal, terms, noise, total), bool))


def gated(design: Design, answer: Answer, damping: float) -> Answer:
    """The answer, with the last resort's solution for each target that needs it, if that fits in memory."""
    verdict = judge(design, design.targets, answer.u, damping, answer.least)
    # The decomposition holds about five dense copies of X.
    if verdict.is_final.all() or 40 * design.n_rows * len(design.gain) > usable_memory():
        return replace(answer, passed=bool(verdict.passed.all()))
    u, least = _damped(design, damping)
    other = judge(design, design.targets, u, damping, least)
    is_better = ~(verdict.cost - other.cost <= WORTH_DAMPING * verdict.passed * squared_lengths(design.targets))
    passed = verdict.passed | (other.cost <= least + _LARGEST_LOSS * squared_lengths(design.targets))
    return replace(answer, u=np.where(is_better, u, answer.u), passed=bool(passed.all()))


def _damped(design: Design, damping: float) -> tuple[Floats, Floats]:
    """Adds each column's noise to its penalty, which holds back what float64 cannot evaluate. Returns u and the
    minimum, from a singular value decomposition of the columns in units of that penalty.
    """
    unit = np.hypot(damping * design.inverse_gain, design.float64_noise)
    scale = np.divide(1.0, unit, out=np.zeros_like(unit), where=design.gain > 0)
    left, lengths, right = singular_decomposition(design.matrix.to_array(scale))
    lengths[lengths < 2 * EPSILON * lengths[0]] = 0.0  # the rounding of the decomposition itself
    parts, left_out = multiply(left.T, design.targets), 1 / (lengths**2 + 1)
    u = scale[:, None] * multiply(right.T, parts * (lengths * left_out)[:, None])
    return u, squared_lengths(design.targets - multiply(left, parts)) + left_out @ np.square(parts)


def squared_lengths(columns: Floats) -> Floats:
    return np.einsum("ij,ij->j", columns, columns)
