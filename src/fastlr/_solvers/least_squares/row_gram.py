"""Least squares and ridge with more columns than rows, on the n×n side.

The coefficients are Xᵀa for the solution a of (XXᵀ + αI)a = y, which gives the minimum norm when α is 0.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fastlr._core.data import EPSILON, Dataset, Floats
from fastlr._core.design import Design, make_design
from fastlr._core.linalg import Factor, factorise, multiply, plus_diagonal
from fastlr._core.memory import refuse_huge_square
from fastlr._kernels import is_signal
from fastlr._solvers.gate import Answer, gated, squared_lengths
from fastlr._solvers.least_squares.graded_basis import Staircase, build_staircase, row_gram
from fastlr._solvers.solution import Solution, gate_warning

# A solve loses the digits of the condition. Beyond the first limit it is refined, and beyond the second
# the plain Gram matrix is given up.
_UNREFINED_CONDITION = 1e5
_PLAIN_CONDITION = 1e8
_MOST_REFINEMENTS = 8


@dataclass(slots=True, eq=False)
class RowSystem:
    """XXᵀ = Q·S·gram·S·Qᵀ with S = diag(scale), where Q is the basis of `stairs`, or the identity without them.

    `factor` is that of `gram` plus the penalty for which the system was built.
    """

    design: Design
    scale: Floats
    factor: Factor
    stairs: Staircase | None = None

    @property
    def rank(self) -> int:
        return len(self.scale) - (self.design.fit_intercept and self.stairs is None)

    def project(self, rows: Floats) -> Floats:
        """S⁻¹Qᵀ·rows."""
        return (multiply(self.stairs.basis.T, rows) if self.stairs else rows) / self.scale[:, None]

    def least(self, y: Floats, dual: Floats, damping: Floats | float) -> Floats:
        """The minimum of the objective, α·yᵀ(XXᵀ + αI)⁻¹y, from solutions of the scaled system."""
        if self.stairs is None:
            return (y * (damping / self.scale[0]) * (damping * dual)).sum(axis=0)
        parts = multiply(self.stairs.basis.T, y)
        unreached = squared_lengths(y - multiply(self.stairs.basis, parts))
        return unreached + (parts * (damping / self.scale[:, None]) * (damping * dual)).sum(axis=0)

    def coefficients(self, dual: Floats) -> Floats:
        """The design's u for solutions of the scaled system, one per column."""
        design, stairs = self.design, self.stairs
        gain = design.gain[:, None]
        if stairs is None:
            return design.matrix.transposed_times(dual) * (gain / self.scale[0]) * gain
        total = np.zeros((len(gain), dual.shape[1]))
        # Level by level, so that a large column never meets the large solutions of the levels beyond it.
        for start, stop in pairwise([0, *np.flatnonzero(np.diff(self.scale)) + 1, len(self.scale)]):
            reach = np.where(stairs.depth[:, None] > start, gain, 0.0) / self.scale[start]
            rows = multiply(stairs.basis[:, start:stop], dual[start:stop])
            total += design.matrix.transposed_times(rows) * reach * gain
        return total


def solve_wide(data: Dataset, *, alpha: float, standardize: bool, fit_intercept: bool, n_jobs: int | None) -> Solution:
    """Ridge, or minimum-norm least squares and its `rank_` if alpha is 0. The threads are those of BLAS."""
    refuse_huge_square(data.X.n_rows, copies=4)
    return solve_design(make_design(data, standardize=standardize, fit_intercept=fit_intercept, n_jobs=n_jobs), alpha)


def solve_design(design: Design, alpha: float) -> Solution:
    answer = fit_design(design, alpha)
    solution = design.solution(answer.u)
    solution.warning = gate_warning(answer.passed)
    if alpha == 0:
        solution.attributes["rank_"] = answer.rank
    return solution


def fit_design(design: Design, alpha: float) -> Answer:
    damping = design.damping(alpha)
    system = row_system(design, damping)
    answer, coarse = _solve(design, system, damping), design.at_input_precision()
    is_float64 = alpha or np.array_equal(design.noise, design.input_noise)
    if (
        is_float64
        or system is None
        or (system.stairs is None and _stands_clear(system.factor, coarse, system.scale[0]))
    ):
        return gated(design, answer, damping)
    clear = _solve(coarse, row_system(coarse, 0.0), 0.0)
    return gated(design, answer, 0.0) if _has_signal_beyond(design, clear, answer) else gated(coarse, clear, 0.0)


def _has_signal_beyond(design: Design, clear: Answer, whole: Answer) -> bool:
    """Whether the directions that lie within the input's rounding must be kept."""
    n_faint, n_rest = whole.rank - clear.rank, design.n_rows - design.fit_intercept - whole.rank
    totals = squared_lengths(design.targets)
    return n_faint <= 0 or any(
        is_signal(total - left, clear.rank, max(left - rest, 0.0), n_faint, rest, n_rest, len(totals))
        for total, left, rest in zip(totals, clear.least, whole.least, strict=True)
    )


def _solve(design: Design, system: RowSystem | None, damping: float) -> Answer:
    y = design.targets
    if system is None:
        return Answer(np.zeros((len(design.gain), y.shape[1])), squared_lengths(y), 0)
    u, dual = refined(system, y, damping, system.factor.solve)
    return Answer(u, system.least(y, dual, damping), system.rank)


def row_system(design: Design, damping: float) -> RowSystem | None:
    """A system that is accurate for penalties from damping² up. None if no column varies."""
    if not design.size.any():
        return None
    return _plain_system(design, damping) or _staircase_system(design, damping)


def _plain_system(design: Design, damping: float) -> RowSystem | None:
    size = design.size
    unit = max(size.max(), damping)
    size, penalty = size / unit, (damping / unit) ** 2
    # The smallest eigenvalue is at most the mean of those that the largest column leaves.
    if (size @ size - size.max() ** 2) / max(design.n_rows - 2, 1) + penalty < 1 / _PLAIN_CONDITION:
        return None
    gram = row_gram(design, size)
    if design.fit_intercept:
        # Centring made this direction null. The targets have no part in it, so any eigenvalue will do.
        ones = design.matrix.row_scale / np.linalg.norm(design.matrix.row_scale)
        gram += np.outer(ones * (size @ size / design.n_rows), ones)
    factor = factorise(plus_diagonal(gram, penalty))
    if factor is None or factor.condition > _PLAIN_CONDITION or not _stands_clear(factor, design, unit):
        return None
    return RowSystem(design, np.full(design.n_rows, unit), factor)


def _stands_clear(factor: Factor, design: Design, unit: float) -> bool:
    return bool(factor.smallest >= 4 * np.linalg.norm(design.noise * (design.gain / unit)) ** 2)


def _staircase_system(design: Design, damping: float) -> RowSystem | None:
    refuse_huge_square(design.n_rows, copies=8)
    stairs = build_staircase(design, damping)
    if not len(stairs.scale):
        return None
    gram, penalty = stairs.gram(design), (damping / stairs.scale) ** 2
    # Rounding may leave the matrix indefinite. Refinement then works off the shift, and the gate has the last word.
    shifts = (0.0, *np.trace(gram) * np.logspace(-15, 0, 6))
    factor = next(filter(None, (factorise(plus_diagonal(gram, penalty + shift)) for shift in shifts)))
    return RowSystem(design, stairs.scale, factor, stairs)


def refined(
    system: RowSystem, y: Floats, damping: Floats | float, solve: Callable[[Floats], Floats]
) -> tuple[Floats, Floats]:
    """The design's u, and the solution of the scaled system that gives it. `solve` inverts that system roughly."""
    design = system.design
    dual = solve(system.project(y))
    u = system.coefficients(dual)
    if system.stairs is None and system.factor.condition < _UNREFINED_CONDITION:
        return u, dual
    penalty = (damping / system.scale[:, None]) ** 2
    previous = np.inf
    for _ in range(_MOST_REFINEMENTS):
        step = solve(system.project(y - design.matrix.times(u)) - penalty * dual)
        change = system.coefficients(step)
        dual += step
        u += change
        moved = np.abs(design.norm[:, None] * change).max()
        if moved > previous / 4 or moved <= 1e4 * EPSILON * np.abs(design.norm[:, None] * u).max():
            break
        previous = moved
    return u, dual
