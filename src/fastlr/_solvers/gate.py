"""The gate for answers that come from rows, and the plain, slow solver that takes those it turns down.

Answers from a table meet the same verdicts inside the kernel that finds them.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fastlr._core import routes
from fastlr._core.data import EPSILON, Floats
from fastlr._core.linalg import multiply, singular_decomposition, squared_lengths
from fastlr._core.memory import usable_memory
from fastlr._core.precision import LARGEST_LOSS, WORTH_LAST_RESORT, damping_of
from fastlr._kernels import accepts, is_marginal
from fastlr._solvers.ridge_problem import RidgeProblem


@dataclass(slots=True, eq=False)
class Answer:
    """A problem's u, with a column for each target, and the least objective that the route found for each."""

    u: Floats
    least: Floats
    rank: int | None
    route: str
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


def judge(problem: RidgeProblem, y: Floats, u: Floats, damping: Floats | float, least: Floats) -> Verdict:
    """Of each column of u, as a fit of y's only column or of the matching one, against the `least` objective."""
    residuals, total = y - problem.A.times(u), np.broadcast_to(squared_lengths(y), u.shape[1])
    pull, noise, rss = problem.pull(damping), problem.noise, squared_lengths(residuals)
    with np.errstate(all="ignore"):
        cost = rss + squared_lengths(pull * u) + squared_lengths(problem.spacing[:, None] * u)
        slope = np.abs(problem.A.transposed_times(residuals) - pull * (pull * u))
        # A column that counts as dependent may still lean on the residual by as much as its noise.
        slope = np.maximum(slope - noise[:, None] * np.sqrt(rss), 0.0) / np.hypot(1.0, pull)
        gain = np.square(slope[problem.size > 0]).max(axis=0, initial=0.0)
        passed = map(accepts, cost, gain, least, total, np.einsum("j,jk->k", noise, np.abs(u)))
        marginal = map(is_marginal, squared_lengths(u), squared_lengths(problem.noise_at(None)[:, None] * u), total)
    return Verdict(cost, np.fromiter(passed, bool), np.fromiter(marginal, bool))


def gated(problem: RidgeProblem, answer: Answer, damping: float) -> Answer:
    """The answer, with the last resort's solution for each target that needs it, if that fits in memory."""
    verdict = judge(problem, problem.targets, answer.u, damping, answer.least)
    verdict.passed &= routes.DAMPED_SVD not in routes.forced
    # The decomposition holds about five dense copies of X.
    if verdict.is_final.all() or 40 * problem.n_rows * len(problem.size) > usable_memory():
        return replace(answer, passed=bool(verdict.passed.all()))
    u, least = _damped(problem, damping)
    cost = judge(problem, problem.targets, u, damping, least).cost
    stands = verdict.passed & (verdict.cost <= cost + WORTH_LAST_RESORT)
    route = answer.route if stands.all() else routes.DAMPED_SVD
    passed = bool((verdict.passed | (cost <= least + LARGEST_LOSS)).all())
    return Answer(np.where(stands, answer.u, u), answer.least, answer.rank, route, passed)


def _damped(problem: RidgeProblem, damping: float) -> tuple[Floats, Floats]:
    """Adds each column's noise to its penalty, which holds back what float64 cannot evaluate.

    Returns u and the minimum, from a singular value decomposition of the columns in units of that penalty.
    """
    scale = (problem.size > 0) / np.hypot(problem.pull(damping)[:, 0], damping_of(problem.noise_at(None)))
    left, lengths, right = singular_decomposition(problem.A.to_array(scale))
    lengths[lengths < 2 * EPSILON * lengths[0]] = 0.0  # the rounding of the decomposition itself
    parts, left_out = multiply(left.T, problem.targets), 1 / (lengths**2 + 1)
    u = scale[:, None] * multiply(right.T, parts * (lengths * left_out)[:, None])
    return u, squared_lengths(problem.targets - multiply(left, parts)) + left_out @ np.square(parts)
