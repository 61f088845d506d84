"""Ridge for many penalties from tables of moments."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import EPSILON, Floats
from fastlr._core.linalg import reciprocal, refine
from fastlr._core.moments.table import MomentTable
from fastlr._core.precision import FIT_ERROR, LARGEST_PENALTY
from fastlr._kernels import is_marginal
from fastlr._solvers.least_squares.elimination import invert
from fastlr._solvers.least_squares.fit import solve_least_squares
from fastlr._solvers.least_squares.normal_equations import solve_normal_equations
from fastlr._solvers.ridge_path.bands import Band, bands
from fastlr._solvers.ridge_path.scores import Fits, HeldOut
from fastlr._solvers.ridge_problem import RidgeOptions
from fastlr._solvers.solution import Solution


class TableRidge:
    """Bands are in the table's stored units. `scaled_by` is the table whose variances standardise the columns."""

    def __init__(self, table: MomentTable, options: RidgeOptions, scaled_by: MomentTable | None = None) -> None:
        self.table, self.options, self.scaled_by = table, options, scaled_by or table
        self.system = table if options.fit_intercept else table.about_origin()
        self._bands: list[Band] = []

    @property
    def scale(self) -> Floats:
        """What standardising divides the columns by."""
        std = self.scaled_by.std[: self.table.n_features]
        return np.where(std > 0, std, 1.0)

    def bands(self, alphas: Floats) -> list[Band]:
        """Worked out once, since every call has the same grid."""
        self._bands = self._bands or list(bands(alphas, self._whiten))
        return self._bands

    def fit(self, alpha: float) -> Solution:
        options = self.options
        return solve_least_squares(self.table, alpha, options.standardize, options.fit_intercept, options.n_jobs)

    def spectrum(self) -> tuple[float, float]:
        """A penalty too weak to matter, and a bound on the eigenvalues. Both are 0 if no column varies."""
        p, root, squares = self.table.n_features, self._whiten(0.0)[0], self.system.norms() ** 2
        if not len(root):
            return 0.0, 0.0
        penalty = self._penalty(1.0)
        unexplained = 1 - np.square(root @ self.system.cross).sum(axis=0) * reciprocal(squares[p:])
        with np.errstate(over="ignore", divide="ignore"):
            smallest = 1 / (np.square(root).sum(axis=0) @ penalty)
            largest = np.divide(squares[:p], penalty, out=np.zeros(p), where=squares[:p] > 0).sum()
        # The best penalty is about the smallest eigenvalue times the unexplained share over the rows, or more.
        return float(smallest * 1e-6 * max(unexplained.min(), 1e-6)), float(largest)

    def path(self, alphas: Floats) -> Fits:
        """A penalty that no band covers, or for which a band cannot vouch, is fitted by itself."""
        (p, n_targets), mean = self.table.shape, self.system.mean
        coef, is_solved = np.empty((n_targets, len(alphas), p)), np.zeros(len(alphas), bool)
        for band in self.bands(alphas):
            is_solved[band.positions] = True
            for target in range(n_targets):
                coef[target, band.positions], is_accurate = self._solve_band(band, alphas[band.positions], target)
                is_solved[band.positions] &= is_accurate
        for position in np.flatnonzero(~is_solved):
            penalty = self._penalty(alphas[position]) if alphas[position] else None
            coef[:, position] = solve_normal_equations(self.table.stored, self.options.fit_intercept, penalty).coef
        coef = self.table.units.coef(coef)
        return coef, mean[p:, None] - coef @ mean[:p]

    def _solve_band(self, band: Band, alphas: Floats, target: int) -> tuple[Floats, NDArray[np.bool_]]:
        """A row for each penalty, and whether it is accurate.

        Where the penalty is all that holds a direction, it magnifies the rounding of float64. Those rows are
        refined against the table, in double-double.
        """
        system, p = self.system, self.table.n_features
        norms, total = np.sqrt(system.squares[:p]), system.squares[p + target]
        solutions = np.ascontiguousarray(band.solve(system.cross[:, target]).T)
        is_accurate = np.square(band.basis * norms[:, None]).sum(axis=0) @ band.filters * EPSILON <= FIT_ERROR * p
        if len(rough := np.flatnonzero(~is_accurate)):
            penalties = np.array([self._penalty(alpha) for alpha in alphas[rough]])
            part = replace(band, filters=band.filters[:, rough])

            def correct() -> Floats:
                high, low = system.gradients(solutions[rough], target)
                solutions[rough] += (steps := part.solve(((high - penalties * solutions[rough]) + low).T).T)
                return np.abs(steps * norms).max(axis=1)

            is_accurate[rough] = refine(
                correct, FIT_ERROR * np.abs(solutions[rough] * norms).max(axis=1, initial=total**0.5)
            )
        terms, noise = np.square(solutions * norms).sum(axis=1), np.square(solutions * system.noise()).sum(axis=1)
        for row in np.flatnonzero(terms > total):
            is_accurate[row] &= not is_marginal(terms[row], noise[row], total)
        return solutions, is_accurate

    def held_out(self, test: MomentTable, alphas: Floats) -> HeldOut:
        coef, point = self.path(alphas)[0], self.system.mean_parts
        errors = [test.mean_squared_error(coef[target], point, target) for target in range(len(coef))]
        return HeldOut(np.transpose(errors), test.weight, test.n_rows, test.std[test.n_features :] ** 2)

    def _penalty(self, alpha: float) -> Floats:
        """In the table's stored units."""
        if self.scaled_by is self.table or not self.options.standardize:
            return np.full(self.table.n_features, self.table.stored_penalty(alpha, self.options.standardize))
        units = self.table.units.inverse
        with np.errstate(over="ignore"):
            return np.minimum(units.weight(alpha * np.square(units.feature(self.scale))), LARGEST_PENALTY)

    def _whiten(self, alpha: float) -> tuple[Floats, Floats]:
        penalty = self._penalty(alpha)
        return invert(self.system.penalised(penalty).as_float64(), True, self.options.n_jobs).root, np.sqrt(penalty)
