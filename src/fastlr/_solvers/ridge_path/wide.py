"""Ridge for many penalties from the rows, on the n×n side."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fastlr._core import routes
from fastlr._core.data import Dataset, Floats, Indices
from fastlr._core.linalg import Eigensystem, inverse, multiply
from fastlr._solvers.gate import judge
from fastlr._solvers.least_squares.blocked import suits_every_target
from fastlr._solvers.least_squares.fit import solve_wide
from fastlr._solvers.least_squares.row_gram import RowSystem, row_system, solve_by_row_gram
from fastlr._solvers.ridge_path.bands import Band, bands, diagonalised
from fastlr._solvers.ridge_path.scores import Fits, HeldOut, variance_of
from fastlr._solvers.ridge_problem import RidgeOptions, RidgeProblem
from fastlr._solvers.solution import Solution

_PATH_CELLS = 1 << 22
_BY_BANDS = f"{routes.ROW_GRAM}/{routes.BANDS}"

# Positions in the grid, a target for all or for each, and the problem's u with a column for each of those fits.
Steps = Iterator[tuple[Indices, int | Indices, Floats]]


class RowRidge:
    def __init__(self, data: Dataset, options: RidgeOptions) -> None:
        self.problem, self.options, self.converged = RidgeProblem.of(data, options), options, True
        self.n_features = data.n_features
        self._known: tuple[Floats, list[tuple[RowSystem, Band]]] | None = None

    @property
    def scale(self) -> Floats:
        """What standardising divides the columns by."""
        return np.where(self.problem.X.std > 0, self.problem.X.std, 1.0)

    def target_sizes(self) -> tuple[Floats, Floats]:
        """Each target's root mean square as the fit sees it, and its standard deviation."""
        return self.problem.y.scale, self.problem.y.std

    def of_targets(self, chosen: slice | Indices) -> Self:
        part = copy(self)
        part.problem = self.problem.of_targets(chosen)
        return part

    def fit(self, alpha: float) -> Solution:
        return solve_wide(self.problem, alpha)

    def fits_from_bands(self, alphas: Floats, which: Indices) -> Iterator[tuple[Indices, Solution]]:
        """The fits of those targets that pass the gate. `which` has the position of each one's penalty in the grid."""
        for system, band in self.decompose(alphas):
            columns = band.columns_of(which, len(alphas))
            chosen, step = np.flatnonzero((columns >= 0) & band.is_fine[columns]), self._step
            if len(chosen) and suits_every_target(system, self.problem.noise):
                dual = band.part(columns[chosen]).solve(self.problem.targets[:, chosen])
                if solution := system.solution(dual, chosen):
                    yield chosen, replace(solution, route=_BY_BANDS)
                    continue
            for targets in (chosen[start : start + step] for start in range(0, len(chosen), step)):
                u, passed = self._solve(system, band.part(columns[targets]), alphas, targets)
                solution = self.problem.solution(u if passed.all() else u[:, passed], targets[passed])
                yield targets[passed], replace(solution, route=_BY_BANDS)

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
        for system, band in self.decompose(alphas):
            if len(band.positions) == len(alphas) and suits_every_target(system, self.problem.noise):
                parts = multiply(band.basis.T, self.problem.targets)[:, :, None]
                filtered = parts * band.filters[:, None, np.argsort(band.positions)]
                dual = multiply(band.basis, filtered.reshape(len(parts), -1))
                if fits := system.solution(dual, np.arange(n_targets).repeat(len(alphas))):
                    return fits.coef.reshape(n_targets, len(alphas), -1), fits.intercept.reshape(n_targets, -1)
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
        bands = self.decompose(alphas) if 1 < test.n_targets > self.problem.n_rows / len(alphas) else []
        if sum(len(band.positions) for system, band in bands if not system.graded) == len(alphas):
            # With more fits than rows, it is the basis that is carried to the held-out rows, and not each fit.
            for system, band in bands:
                left = rows.times(system.coefficients(band.basis))
                for columns, fitted in band.applied(left, system.project(self.problem.targets) * y.scale):
                    fitted -= centred[:, None]
                    errors[band.positions[columns]] = np.tensordot(shares, np.square(fitted, out=fitted), 1)
        else:
            for positions, target, u in self._steps(alphas):
                truth = centred[:, target].reshape(len(centred), -1)
                errors[positions, target] = shares @ (truth - rows.times(u) * y.scale[target]) ** 2
        return HeldOut(errors, test.weights.sum(), test.n_rows, variance_of(test.y, shares))

    @property
    def _step(self) -> int:
        return max(1, _PATH_CELLS // self.n_features)

    def _steps(self, alphas: Floats) -> Steps:
        """A penalty that no band covers, or whose solution fails the gate, is fitted by itself."""
        n_targets = self.problem.targets.shape[1]
        is_solved = np.zeros((n_targets, len(alphas)), bool)
        for system, band in self.decompose(alphas):
            count = n_targets * len(band.positions)
            for start in range(0, count, self._step):
                targets, columns = np.divmod(np.arange(start, min(start + self._step, count)), len(band.positions))
                part, target = band.part(columns), int(targets[0]) if targets[0] == targets[-1] else targets
                u, is_solved[target, part.positions] = self._solve(system, part, alphas, target)
                yield part.positions, target, u
        for position in np.flatnonzero(~is_solved.all(axis=0)).tolist():
            yield (
                np.full(n_targets, position),
                np.arange(n_targets),
                solve_by_row_gram(self.problem, alphas[position]).u,
            )

    def _solve(
        self, system: RowSystem, band: Band, alphas: Floats, target: int | Indices
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """u for each of the band's penalties, and whether it passes the gate."""
        problem = self.problem
        y = problem.targets[:, target].reshape(problem.n_rows, -1)
        damping = np.sqrt(alphas[band.positions]) * problem.damping(1.0)
        u, least = system.solve(y, damping, band.solve)
        if problem.targets.shape[1] > 1 and suits_every_target(system, problem.noise):
            return u, np.ones(u.shape[1], bool)
        return u, judge(problem, y, u, damping, least).is_final

    def leave_one_out(self, alphas: Floats, unit: Floats) -> Iterator[tuple[Indices, Floats]]:
        """Positions in the grid, and the errors there over `unit`, as (rows, penalties, targets).

        With H = (XXᵀ + αI)⁻¹, leaving out row i gives it the error (Hy)ᵢ/Hᵢᵢ, in which nothing cancels.
        """
        problem = self.problem
        roots, targets = problem.A.root_weights, problem.targets * (problem.y.scale / unit)
        if not problem.size.any():
            errors = targets / (roots * (1 - roots**2 * problem.X.centred))[:, None]
            yield from ((np.array([position]), errors[:, None]) for position in range(len(alphas)))
        for system, band in self.decompose(alphas):
            rows = Band(band.positions, in_rows(system, band.basis), band.filters)
            diagonal = multiply(np.square(rows.basis), rows.filters) * roots[:, None]
            for columns, errors in rows.applied(rows.basis, targets):
                errors /= diagonal[:, columns, None]
                yield band.positions[columns], errors

    def has_bands(self, alphas: Floats) -> bool:
        return self._known is not None and self._known[0] is alphas

    def decompose(self, alphas: Floats) -> list[tuple[RowSystem, Band]]:
        """Worked out once for a grid. Nothing if no column varies."""
        problem, systems = self.problem, []

        def diagonalise(alpha: float) -> tuple[Floats, Floats]:
            system = row_system(problem, problem.damping(alpha), decomposes=True)
            assert system is not None
            systems.append(system)
            factor, damping = system.factor, problem.damping(alpha) / system.scale
            if not isinstance(factor, Eigensystem):
                return diagonalised(inverse(factor.upper).T, damping)
            # The penalty is the same on every row, so the matrix has the eigenvectors of M itself.
            return damping[0] ** 2 / factor.values[::-1], factor.vectors[:, ::-1] / np.sqrt(factor.values[::-1])

        if self._known is None or self._known[0] is not alphas:
            found = bands(alphas, diagonalise) if problem.size.any() else ()
            self._known = alphas, [(systems.pop(), band) for band in found]
        return self._known[1]


def in_rows(system: RowSystem, basis: Floats) -> Floats:
    """Up to a factor, the same directions with an entry for each row, and no part along the intercept."""
    if system.graded:
        return multiply(system.graded.basis, basis * (system.scale.min() / system.scale)[:, None])
    ones = system.problem.A.root_weights
    return basis - np.outer(ones, ones @ basis) if system.problem.X.centred else basis
