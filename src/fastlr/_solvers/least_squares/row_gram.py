"""Least squares and ridge with more columns than rows, on the n×n side.

The coefficients are Xᵀa for the solution a of (XXᵀ + αI)a = y, which gives the minimum norm when α is 0.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Floats, Indices
from fastlr._core.linalg import (
    Cholesky,
    Eigensystem,
    eigen,
    eigenvalues,
    factorise,
    inner,
    multiply,
    refine,
    squared_lengths,
)
from fastlr._core.memory import refuse_huge_square
from fastlr._core.precision import FIT_ERROR, FORMED_IN_FLOAT64, UNREFINED
from fastlr._kernels import is_signal
from fastlr._solvers import plan
from fastlr._solvers.gate import Answer, gated
from fastlr._solvers.least_squares.graded_basis import GradedBasis, build_graded_basis
from fastlr._solvers.least_squares.iterative import SparseSolver
from fastlr._solvers.ridge_problem import RidgeProblem
from fastlr._solvers.solution import Solution
from fastlr._solvers.spectrum import Spectrum, can_decompose, has_even_columns

# Shares of XXᵀ's largest eigenvalue that lie past the graded basis's second level, yet clear of the matrix's rounding.
_DEEP = 1e-13, 1e-9


@dataclass(slots=True, eq=False)
class RowSystem:
    """XXᵀ = Q·S·G·S·Qᵀ with S = diag(scale), where Q is the `graded` basis, or the identity without one.

    `factor` is that of G plus the penalty for which the system was built.
    """

    problem: RidgeProblem
    scale: Floats
    factor: Cholesky | Eigensystem
    graded: GradedBasis | None = None

    def project(self, rows: Floats) -> Floats:
        """S⁻¹Qᵀ·rows."""
        return (multiply(self.graded.basis.T, rows) if self.graded else rows) / self.scale[:, None]

    def solve(self, y: Floats, damping: Floats | float, invert: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
        """The problem's u, and the minimum of its objective. `invert` solves the scaled system roughly."""
        dual, shrink = invert(self.project(y)), damping / self.scale[:, None]
        u = self.coefficients(dual)

        def correct() -> Floats:
            step = invert(self.project(y - self.problem.A.times(u)) - shrink**2 * dual)
            dual[:] += step
            u[:] += (change := self.coefficients(step))
            return np.abs(change).max(axis=0)

        if self.graded or self.factor.condition > UNREFINED:
            refine(correct, FIT_ERROR / 100 * np.abs(u).max(axis=0))
        # The minimum is α·yᵀ(XXᵀ + αI)⁻¹y, plus the part of y that lies outside the basis.
        parts = multiply(self.graded.basis.T, y) if self.graded else y
        outside = squared_lengths(y - multiply(self.graded.basis, parts)) if self.graded else 0.0
        return u, outside + (parts * shrink * (damping * dual)).sum(axis=0)

    def coefficients(self, dual: Floats) -> Floats:
        A, size, graded = self.problem.A, self.problem.size[:, None], self.graded
        if graded is None:
            return A.transposed_times(dual) * (size / self.scale[0]) * size
        total = np.zeros((len(size), dual.shape[1]))
        # Level by level, so that a large column never meets the large solutions of the levels beyond it.
        for start, stop in pairwise([0, *np.flatnonzero(np.diff(self.scale)) + 1, len(self.scale)]):
            reach = np.where(graded.depth[:, None] > start, size, 0.0) / self.scale[start]
            total += A.transposed_times(multiply(graded.basis[:, start:stop], dual[start:stop])) * reach * size
        return total

    def solution(self, dual: Floats, target: slice | Indices = slice(None)) -> Solution | None:
        """The fits in the user's units, in one product with X, from solutions of a plain system that need no refining.

        `dual` is overwritten. None if anything overflows.
        """
        problem, A = self.problem, self.problem.A
        size, roots = problem.size / self.scale[0], A.root_weights
        if problem.X.centred:
            dual -= np.outer(roots, roots @ dual)
        factors = (A.factors * size) * (size * problem.X.inverse_scale)
        largest = factors.max()
        is_uniform = factors.min() >= largest * (1 - 1e-15) and 1e-100 < largest < 1e100
        dual *= roots[:, None]
        dual *= problem.y.scale[target] * (largest if is_uniform else 1.0)
        coef = np.ascontiguousarray(dual.T @ A.values if A.is_sparse else multiply(dual.T, A.values))
        if not is_uniform:
            coef *= factors
        y_high, y_low = problem.y.centre[:, target]
        intercept = (y_high - coef @ problem.X.centre[0]) + y_low
        return Solution(coef, intercept) if np.isfinite(intercept).all() else None


def solve_by_row_gram(problem: RidgeProblem, alpha: float) -> Answer:
    """The threads are those of BLAS."""
    damping = problem.damping(alpha)
    plain = plain_system(problem, damping)
    if problem.A.is_sparse and not (plain or alpha) and (budget := plan.iterations_before_graded_basis(problem.n_rows)):
        iterated = SparseSolver(problem, 1, gives_up=True).solve_like_a_row_gram(budget)
        if iterated and iterated.passed:
            return iterated
    spectrum = Spectrum.of(problem, 0.0) if not (plain or alpha) and _decays(problem) else None
    answer = _answer(problem, plain, damping) if plain else _careful_answer(problem, damping, spectrum)
    coarse = problem.at_input_precision()
    if alpha or not answer.rank or np.array_equal(problem.noise, coarse.noise):
        return gated(problem, answer, damping, spectrum)
    if plain and _stands_clear(plain.factor, problem.size * coarse.noise / plain.scale[0]):
        return gated(problem, answer, damping)
    plain = None if spectrum else plain_system(coarse, 0.0)
    clear = _answer(coarse, plain, 0.0) if plain else _careful_answer(coarse, 0.0, spectrum)
    if _has_signal_beyond(problem, clear, answer):
        return gated(problem, answer, 0.0, spectrum)
    return gated(coarse, clear, 0.0, spectrum if clear.route == routes.SVD else None)


def _decays(problem: RidgeProblem) -> bool:
    """Whether the graded basis would take so many levels that one decomposition is faster, as on smooth features."""
    if routes.GRADED_BASIS in routes.forced or problem.A.is_sparse:
        return False
    if not (has_even_columns(problem) and can_decompose(problem)):
        return False
    values = eigenvalues(problem.A.row_gram(problem.size / problem.size.max()))
    in_deep_levels = (values > _DEEP[0] * values[-1]) & (values < _DEEP[1] * values[-1])
    return bool(in_deep_levels.sum() > 2) or routes.SVD in routes.forced


def _careful_answer(problem: RidgeProblem, damping: float, spectrum: Spectrum | None) -> Answer:
    if spectrum and has_even_columns(problem):
        return Answer(*spectrum.least_norm(problem), routes.SVD)
    return _answer(problem, _graded_system(problem, damping) if problem.size.any() else None, damping)


def _has_signal_beyond(problem: RidgeProblem, clear: Answer, whole: Answer) -> bool:
    """Whether the directions that lie within the input's rounding must be kept."""
    n_clear, rank, totals = clear.rank or 0, whole.rank or 0, squared_lengths(problem.targets)
    n_rest = problem.n_rows - problem.X.centred - rank
    return rank <= n_clear or any(
        is_signal(total - left, n_clear, max(left - rest, 0.0), rank - n_clear, rest, n_rest, len(totals))
        for total, left, rest in zip(totals, clear.least, whole.least, strict=True)
    )


def _answer(problem: RidgeProblem, system: RowSystem | None, damping: float) -> Answer:
    y = problem.targets
    if system is None:
        return Answer(np.zeros((len(problem.size), y.shape[1])), squared_lengths(y), 0, routes.ROW_GRAM)
    u, least = system.solve(y, damping, system.factor.solve)
    if system.graded:
        return Answer(u, least, len(system.scale), routes.GRADED_BASIS)
    return Answer(u, least, problem.n_rows - problem.X.centred, routes.ROW_GRAM)


def row_system(problem: RidgeProblem, damping: float, decomposes: bool = False) -> RowSystem | None:
    """A system that is accurate for penalties from damping² up. None if no column varies."""
    if not problem.size.any():
        return None
    return plain_system(problem, damping, decomposes) or _graded_system(problem, damping)


def plain_system(problem: RidgeProblem, damping: float, decomposes: bool = False) -> RowSystem | None:
    """None unless float64 is enough for XXᵀ. If it `decomposes` that, later penalties need no factor of their own."""
    longest = problem.size.max()
    if not longest or not routes.forced.isdisjoint([routes.GRADED_BASIS, routes.SVD]):
        return None
    unit = max(longest, damping)
    size, penalty = problem.size / unit, (damping / unit) ** 2
    # The smallest eigenvalue is at most the mean of those that the largest column leaves.
    rest = 0.0 if problem.n_rows > len(size) + 1 else inner(size, size) - (longest / unit) ** 2
    if rest / max(problem.n_rows - 2, 1) + penalty < 1 / FORMED_IN_FLOAT64:
        return None
    if decomposes and not problem.eigensystem:
        problem.eigensystem = Eigensystem(*eigen(_plain_gram(problem, problem.size / longest)))
    factor: Cholesky | Eigensystem | None
    if known := problem.eigensystem:
        factor = Eigensystem(known.values * (longest / unit) ** 2 + penalty, known.vectors)
    else:
        factor = factorise(_plain_gram(problem, size), penalty)
    if factor is None or not _stands_clear(factor, size * problem.noise) or factor.condition > FORMED_IN_FLOAT64:
        return None
    return RowSystem(problem, np.full(problem.n_rows, unit), factor)


def _plain_gram(problem: RidgeProblem, size: Floats) -> Floats:
    gram, roots = problem.A.row_gram(size), problem.A.root_weights
    if problem.X.centred:
        # Centring made this direction null. The targets have no part in it, so any eigenvalue will do.
        gram += (roots * (inner(size, size) / problem.n_rows))[:, None] * roots
    return gram


def _stands_clear(factor: Cholesky | Eigensystem, noise: Floats) -> bool:
    return factor.smallest > 4 * inner(noise, noise)


def _graded_system(problem: RidgeProblem, damping: float) -> RowSystem | None:
    refuse_huge_square(problem.n_rows, copies=8)
    graded = build_graded_basis(problem, damping)
    if not len(graded.scale):
        return None
    gram, penalty = graded.gram(problem), (damping / graded.scale) ** 2
    # Rounding may leave the matrix indefinite. Refinement then works off the shift, and the gate has the last word.
    shifts = (0.0, *np.trace(gram) * np.logspace(-15, 0, 6))
    return RowSystem(problem, graded.scale, next(filter(None, (factorise(gram, penalty + s) for s in shifts))), graded)
