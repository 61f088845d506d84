"""Ridge for many penalties from the rows, on the n×n side."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from fastlr._core.data import Dataset, Floats, Indices
from fastlr._core.linalg import inverse, multiply
from fastlr._solvers.gate import judge
from fastlr._solvers.least_squares.fit import as_solution
from fastlr._solvers.least_squares.row_gram import RowSystem, row_system, solve_by_row_gram
from fastlr._solvers.ridge_path.bands import Band, bands
from fastlr._solvers.ridge_path.scores import Fits, HeldOut, Scores, row_scores, row_sums
from fastlr._solvers.ridge_problem import RidgeOptions, RidgeProblem
from fastlr._solvers.solution import Solution

_PATH_CELLS = 1 << 22

# Positions in the grid, a target, and the problem's u with a column for each of those penalties.
Steps = Iterator[tuple[Indices, int, Floats]]


class RowRidge:
    def __init__(self, data: Dataset, options: RidgeOptions) -> None:
        self.problem, self.options, self.converged = RidgeProblem.of(data, options), options, True
        self._bands: list[tuple[RowSystem, Band]] = []

    @property
    def scale(self) -> Floats:
        """What standardising divides the columns by."""
        return np.where(self.problem.X.std > 0, self.problem.X.std, 1.0)

    def fit(self, alpha: float) -> Solution:
        return as_solution(self.problem, solve_by_row_gram(self.problem, alpha), alpha)

    def spectrum(self) -> tuple[float, float]:
        """A penalty too weak to matter, and a bound on the eigenvalues. Both are 0 if no column varies."""
        size, root_weight = self.problem.size, self.problem.root_weight
        if not size.any():
            return 0.0, 0.0
        with np.errstate(over="ignore"):
            return float(np.square(1e-2 * self._shortest() * root_weight)), float(np.square(size * root_weight).sum())

    def _shortest(self) -> float:
        """About the smallest singular value."""
        system = row_system(self.problem, 0.0)
        return 0.0 if system is None else float(system.factor.smallest**0.5 * system.scale.min())

    def path(self, alphas: Floats) -> Fits:
        n_targets = self.problem.targets.shape[1]
        coef, intercept = np.empty((n_targets, len(alphas), len(self.problem.size))), np.empty((n_targets, len(alphas)))
        for positions, target, u in self._steps(alphas):
            part = self.problem.solution(u, target)
            coef[target, positions], intercept[target, positions] = part.coef, part.intercept
        return coef, intercept

    def held_out(self, test: Dataset, alphas: Floats) -> HeldOut:
        assert test.weights is not None
        shares, X, y = test.weights / test.weights.sum(), self.problem.X, self.problem.y
        rows = X.as_floats(test.X.blocks[0], np.ones(test.n_rows))
        centred, errors = (test.y - y.centre[0]) - y.centre[1], np.empty((len(alphas), test.n_targets))
        for positions, target, u in self._steps(alphas):
            errors[positions, target] = shares @ (centred[:, target, None] - rows.times(u) * y.scale[target]) ** 2
        shifted = test.y - test.y[0]  # so that a constant target has a variance of exactly 0
        return HeldOut(errors, test.weights.sum(), test.n_rows, shares @ (shifted - shares @ shifted) ** 2)

    def _steps(self, alphas: Floats) -> Steps:
        """A penalty that no band covers, or whose solution fails the gate, is fitted by itself."""
        problem = self.problem
        is_solved = np.zeros((problem.targets.shape[1], len(alphas)), bool)
        step = max(1, _PATH_CELLS // len(problem.size))
        for system, band in self._decompose(alphas):
            for target, start in product(range(len(is_solved)), range(0, len(band.positions), step)):
                part = Band(band.positions[start : start + step], band.basis, band.filters[:, start : start + step])
                y, damping = problem.targets[:, target, None], np.sqrt(alphas[part.positions]) * problem.damping(1.0)
                u, least = system.solve(y, damping, part.solve)
                is_solved[target, part.positions] = judge(problem, y, u, damping, least).is_final
                yield part.positions, target, u
        for position in np.flatnonzero(~is_solved.all(axis=0)).tolist():
            for target, u in enumerate(solve_by_row_gram(problem, alphas[position]).u.T):
                yield np.array([position]), target, u[:, None]

    def leave_one_out(self, alphas: Floats) -> Scores:
        """With H = (XXᵀ + αI)⁻¹, leaving out row i gives it the error (Hy)ᵢ/Hᵢᵢ, in which nothing cancels."""
        problem = self.problem
        roots, unit = problem.A.root_weights, float(problem.y.scale.max()) or 1.0
        targets, losses = problem.targets * (problem.y.scale / unit), np.empty((problem.n_rows, len(alphas)))
        if not problem.size.any():
            slack = roots * (1 - roots**2 * problem.X.centred)
            losses[:] = np.square(targets / slack[:, None]).sum(axis=1, keepdims=True)
        for system, band in self._decompose(alphas):
            rows = Band(band.positions, _in_rows(system, band.basis), band.filters)
            diagonal = multiply(np.square(rows.basis), rows.filters) * roots[:, None]
            losses[:, band.positions] = sum(np.square(rows.solve(y) / diagonal) for y in targets.T)
        return row_scores(row_sums(roots**2, losses), problem.n_rows, targets.shape[1], unit)

    def _decompose(self, alphas: Floats) -> list[tuple[RowSystem, Band]]:
        """Worked out once, since every call has the same grid. Nothing if no column varies."""
        problem, systems = self.problem, []

        def whiten(alpha: float) -> tuple[Floats, Floats]:
            system = row_system(problem, problem.damping(alpha))
            assert system is not None
            systems.append(system)
            return inverse(system.factor.upper).T, problem.damping(alpha) / system.scale

        if problem.size.any() and not self._bands:
            self._bands = [(systems.pop(), band) for band in bands(alphas, whiten)]
        return self._bands


def _in_rows(system: RowSystem, basis: Floats) -> Floats:
    """Up to a factor, the same directions with an entry for each row, and no part along the intercept."""
    if system.graded:
        return multiply(system.graded.basis, basis * (system.scale.min() / system.scale)[:, None])
    ones = system.problem.A.root_weights
    return basis - np.outer(ones, ones @ basis) if system.problem.X.centred else basis
