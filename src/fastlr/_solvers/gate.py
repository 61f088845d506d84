"""The gate for answers that come from rows, and the plain, slow solver that takes those it turns down.

Answers from a table meet the same verdicts inside the kernel that finds them.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fastlr._core import routes
from fastlr._core.data import Floats
from fastlr._core.linalg import squared_lengths
from fastlr._core.precision import LARGEST_LOSS, WORTH_LAST_RESORT
from fastlr._kernels import accepts, is_marginal
from fastlr._solvers.ridge_problem import RidgeProblem
from fastlr._solvers.spectrum import Spectrum, can_decompose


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


def gated(problem: RidgeProblem, answer: Answer, damping: float, spectrum: Spectrum | None = None) -> Answer:
    """The answer, with the last resort's solution for each target that needs it, if that fits in memory."""
    verdict = judge(problem, problem.targets, answer.u, damping, answer.least)
    verdict.passed &= routes.DAMPED_SVD not in routes.forced
    if verdict.is_final.all() or not can_decompose(problem):
        return replace(answer, passed=bool(verdict.passed.all()))
    u, least = (spectrum or Spectrum.of(problem, damping)).damped(problem.targets)
    cost = judge(problem, problem.targets, u, damping, least).cost
    stands = verdict.passed & (verdict.cost <= cost + WORTH_LAST_RESORT)
    route = answer.route if stands.all() else routes.DAMPED_SVD
    passed = bool((verdict.passed | (cost <= least + LARGEST_LOSS)).all())
    return Answer(np.where(stands, answer.u, u), answer.least, answer.rank, route, passed)
