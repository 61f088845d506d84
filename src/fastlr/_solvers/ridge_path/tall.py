"""Ridge for many penalties from tables of moments."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastlr._core import routes
from fastlr._core.data import EPSILON, MANY_TARGETS, Floats, Indices
from fastlr._core.linalg import reciprocal, refine
from fastlr._core.moments.table import MomentTable
from fastlr._core.precision import FIT_ERROR, LARGEST_PENALTY, SCORED_ERROR
from fastlr._core.prediction import products
from fastlr._kernels import is_marginal
from fastlr._solvers import plan
from fastlr._solvers.least_squares.blocked import (
    may_be_marginal,
    passes_together,
    solve_table_in_blocks,
    table_solution,
)
from fastlr._solvers.least_squares.elimination import invert
from fastlr._solvers.least_squares.fit import solve_least_squares
from fastlr._solvers.least_squares.normal_equations import solve_normal_equations
from fastlr._solvers.ridge_path.bands import Band, bands, diagonalised
from fastlr._solvers.ridge_path.held_out import HeldOutTable
from fastlr._solvers.ridge_path.scores import Fits, HeldOut
from fastlr._solvers.ridge_problem import RidgeOptions
from fastlr._solvers.solution import Solution

_CELLS_AT_ONCE = 1 << 17  # of coefficients, which take several copies each


class TableRidge:
    """Bands are in the table's stored units. `scaled_by` is the table whose variances standardise the columns."""

    converged = True

    def __init__(
        self,
        table: MomentTable,
        options: RidgeOptions,
        scaled_by: MomentTable | None = None,
        known: tuple[Floats, list[Band]] | None = None,
    ) -> None:
        """`known` is a grid with its bands, from a table of the same features."""
        self.table, self.options, self.scaled_by, self._known = table, options, scaled_by or table, known
        self.system = table if options.fit_intercept else table.about_origin()
        self.n_features, self._has_many = table.n_features, table.n_targets >= MANY_TARGETS

    @property
    def scale(self) -> Floats:
        """What standardising divides the columns by."""
        std = self.scaled_by.std[: self.table.n_features]
        return np.where(std > 0, std, 1.0)

    def target_sizes(self) -> tuple[Floats, Floats]:
        """Each target's root mean square as the fit sees it, and its standard deviation."""
        return self.system.std[self.n_features :], self.table.std[self.n_features :]

    def of_targets(self, chosen: slice | Indices) -> "TableRidge":
        return TableRidge(self.table.of_targets(chosen), self.options, known=self._known)

    def has_bands(self, alphas: Floats) -> bool:
        return self._known is not None and self._known[0] is alphas

    def bands(self, alphas: Floats) -> list[Band]:
        """Worked out once for a grid."""
        if self._known is None or self._known[0] is not alphas:
            self._known = alphas, list(bands(alphas, lambda alpha: diagonalised(*self._whiten(alpha))))
        return self._known[1]

    def fit(self, alpha: float) -> Solution:
        options = self.options
        return solve_least_squares(self.table, alpha, options.standardize, options.fit_intercept, options.n_jobs)

    def spectrum(self) -> tuple[float, float]:
        """A penalty too weak to matter, and a bound on the eigenvalues. Both are 0 if no column varies."""
        p, root, squares = self.table.n_features, self._whiten(0.0)[0], self.system.norms() ** 2
        if not len(root):
            return 0.0, 0.0
        penalty = self._penalty(1.0)
        # The grid of many targets is laid out before they are read.
        unexplained = 1e-3
        if not self._has_many:
            unexplained = (1 - np.square(root @ self.system.cross).sum(axis=0) * reciprocal(squares[p:])).min()
        with np.errstate(over="ignore", divide="ignore"):
            smallest = 1 / (np.square(root).sum(axis=0) @ penalty)
            largest = np.divide(squares[:p], penalty, out=np.zeros(p), where=squares[:p] > 0).sum()
        # The best penalty is about the smallest eigenvalue times the unexplained share over the rows, or more.
        return float(smallest * 1e-6 * max(unexplained, 1e-6)), float(largest)

    def path(self, alphas: Floats) -> Fits:
        """A penalty that no band covers, or for which a band cannot vouch, is fitted by itself."""
        (p, n_targets), mean = self.table.shape, self.system.mean
        coef, is_solved = np.empty((n_targets, len(alphas), p)), np.zeros(len(alphas), bool)
        for band in () if self._has_many else self.bands(alphas):
            is_solved[band.positions] = True
            if n_targets > 1 and self._is_fine(band).all():
                for columns, solutions in band.applied(band.basis, self.system.cross):
                    coef[:, band.positions[columns]] = solutions.T
                continue
            for target in range(n_targets):
                coef[target, band.positions], is_accurate = self._solve_band(band, alphas[band.positions], target)
                is_solved[band.positions] &= is_accurate
        for position in np.flatnonzero(~is_solved):
            coef[:, position] = self.stored_coef(alphas[position])
        coef = self.table.units.coef(coef)
        return coef, mean[p:, None] - coef @ mean[:p]

    def stored_coef(self, alpha: float) -> Floats:
        table, options, penalty = self.table.stored, self.options, self._penalty(alpha) if alpha else None
        if plan.solves_in_blocks(*table.shape) and (
            solution := solve_table_in_blocks(table, options.fit_intercept, penalty, options.n_jobs)
        ):
            return solution.coef
        return solve_normal_equations(table, options.fit_intercept, penalty, n_jobs=options.n_jobs).coef

    def fits_from_bands(self, alphas: Floats, which: Indices) -> Iterator[tuple[Indices, Solution]]:
        """The fits of those targets for whose penalty a band can vouch. `which` has each one's position in the grid."""
        n_jobs = self.options.n_jobs
        for band in self.bands(alphas):
            columns, is_fine = band.columns_of(which, len(alphas)), self._is_fine(band)
            served, weakest = np.flatnonzero((columns >= 0) & is_fine[columns]), alphas[band.positions[0]]
            step = max(2 * self.n_features, _CELLS_AT_ONCE // self.n_features)
            for chosen in (served[start : start + step] for start in range(0, len(served), step)):
                ridge = self.of_targets(chosen)
                system = ridge.system.stored
                parts = products(system.cross.T, band.basis.T, n_jobs)
                parts *= band.filters.T[columns[chosen]]
                coef = products(parts, band.basis, n_jobs)
                if passes_together(system, coef, self._penalty(weakest), alphas[which[chosen]] / weakest):
                    yield chosen, table_solution(ridge.table, system, coef, routes.BANDS)

    def _is_fine(self, band: Band) -> NDArray[np.bool_]:
        """For each penalty, whether the band alone shows that it fits any target accurately."""
        condition, system = self._conditions(band), self.system
        noise = system.noise() * reciprocal(np.sqrt(system.squares[: self.n_features]))
        is_clear = not may_be_marginal(condition.max(), noise) or [not may_be_marginal(c, noise) for c in condition]
        return np.asarray(band.is_fine & (condition * EPSILON <= FIT_ERROR * self.n_features) & is_clear)

    def _conditions(self, band: Band) -> Floats:
        """For each penalty, the trace of the inverse in units of the columns' norms."""
        squares = self.system.squares[: self.n_features]
        return np.einsum("r,ra->a", np.einsum("j,jr,jr->r", squares, band.basis, band.basis), band.filters)

    def _solve_band(self, band: Band, alphas: Floats, target: int) -> tuple[Floats, NDArray[np.bool_]]:
        """A row for each penalty, and whether it is accurate.

        Where the penalty is all that holds a direction, it magnifies the rounding of float64. Those rows are
        refined against the table, in double-double.
        """
        system, p = self.system, self.table.n_features
        norms, total = np.sqrt(system.squares[:p]), system.squares[p + target]
        solutions = np.ascontiguousarray(band.solve(system.cross[:, target]).T)
        is_accurate = self._conditions(band) * EPSILON <= FIT_ERROR * p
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
        if self._has_many and self.table.exponents is None and test.exponents is None:
            errors = self._errors_of_many(HeldOutTable(self.system, test, self.options.n_jobs), alphas)
        else:
            coef, point = self.path(alphas)[0], self.system.mean_parts
            errors = np.transpose([test.mean_squared_error(own, point, target) for target, own in enumerate(coef)])
        return HeldOut(errors, test.weight, test.n_rows, test.std[test.n_features :] ** 2)

    def _errors_of_many(self, test: HeldOutTable, alphas: Floats) -> Floats:
        errors, is_scored = np.empty((len(alphas), self.table.n_targets)), np.zeros(len(alphas), bool)
        for band in self.bands(alphas):
            fine = band.part(np.flatnonzero(self._conditions(band) * EPSILON <= SCORED_ERROR))
            if len(fine.positions):
                errors[fine.positions], is_scored[fine.positions] = test.errors_along(fine)
        for position in np.flatnonzero(~is_scored):
            errors[position] = test.errors_of(self.stored_coef(alphas[position]))
        return errors

    def _penalty(self, alpha: float) -> Floats:
        """In the table's stored units."""
        if self.scaled_by is self.table or not self.options.standardize:
            return np.full(self.table.n_features, self.table.stored_penalty(alpha, self.options.standardize))
        units = self.table.units.inverse
        with np.errstate(over="ignore"):
            return np.minimum(units.weight(alpha * np.square(units.feature(self.scale))), LARGEST_PENALTY)

    def _whiten(self, alpha: float) -> tuple[Floats, Floats]:
        """On one thread, since those of BLAS take the decomposition that follows, which is many times the work."""
        penalty, system = self._penalty(alpha), self.system.of_targets(slice(1)) if self._has_many else self.system
        return invert(system.penalised(penalty).as_float64(), True, 1).root, np.sqrt(penalty)
