"""Ridge for many penalties from tables of moments."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import EPSILON, Floats, Indices
from fastlr._core.moments.folds import FoldMoments
from fastlr._core.moments.table import MomentTable
from fastlr._kernels import is_marginal, noise_levels, normal_residuals
from fastlr._solvers.least_squares.normal_equations import invert, solve_normal_equations, stored_penalty
from fastlr._solvers.ridge_path.bands import Band, bands
from fastlr._solvers.ridge_path.scores import HeldOut, Path
from fastlr._solvers.solution import Solution, gate_warning

# The error allowed in a path's standardised coefficients.
_PATH_ERROR = 1e-10
_MOST_REFINEMENTS = 4


@dataclass(slots=True, eq=False)
class Settings:
    standardize: bool
    fit_intercept: bool
    n_jobs: int | None


class TableRidge:
    """Bands and `products` are in the units of the table's cells.

    `scaled_by` is the table whose variances standardise the columns, if not this one.
    """

    def __init__(self, table: MomentTable, settings: Settings, scaled_by: MomentTable | None = None) -> None:
        self.table, self.settings, self.scaled_by = table, settings, scaled_by
        self.system = table if settings.fit_intercept else table.about_origin()
        self._bands: list[Band] = []
        self.products = self.system.cells[0, : table.n_features, table.n_features : -1]

    @property
    def scale(self) -> Floats:
        """What standardising divides the columns by."""
        std = self.table.std[: self.table.n_features]
        return np.where(std > 0, std, 1.0)

    def bands(self, alphas: Floats) -> list[Band]:
        """Worked out once, since every call has the same grid."""
        self._bands = self._bands or list(bands(alphas, self._whiten))
        return self._bands

    def fit(self, alpha: float) -> Solution:
        settings = self.settings
        fit = solve_normal_equations(
            self.table,
            settings.fit_intercept,
            alpha or None,
            standardize=settings.standardize,
            n_jobs=settings.n_jobs,
        )
        return Solution(fit.coef, fit.intercept, warning=gate_warning(fit.passed))

    def spectrum(self) -> tuple[float, float]:
        """A penalty too weak to matter, and a bound on the eigenvalues. Both are 0 if no column varies."""
        p = self.table.n_features
        root, squares = self._root(0.0), self.system.norms() ** 2
        if not len(root):
            return 0.0, 0.0
        penalty = self._penalty(1.0)
        explained = np.square(root @ self.products).sum(axis=0)
        unexplained = 1 - np.divide(explained, squares[p:], out=np.zeros_like(explained), where=squares[p:] > 0)
        with np.errstate(over="ignore", divide="ignore"):
            smallest = 1 / (np.square(root).sum(axis=0) @ penalty)
            largest = np.divide(squares[:p], penalty, out=np.zeros(p), where=squares[:p] > 0).sum()
        # The best penalty is about the smallest eigenvalue times the unexplained share over the rows, or more.
        return float(smallest * 1e-6 * max(unexplained.min(), 1e-6)), float(largest)

    def path(self, alphas: Floats) -> Path:
        """A penalty that no band covers, or for which a band cannot vouch, is fitted by itself."""
        p, powers, mean = self.table.n_features, self.table.powers(), self.system.mean
        coef = np.empty((self.table.n_targets, len(alphas), p))
        is_solved = np.zeros(len(alphas), bool)
        for band in self.bands(alphas):
            is_solved[band.positions] = True
            for target in range(len(coef)):
                solutions, is_accurate = self._solve_band(band, alphas[band.positions], p + target)
                coef[target, band.positions] = np.ldexp(solutions, powers[p + target] - powers[:p])
                is_solved[band.positions] &= is_accurate
        for position in np.flatnonzero(~is_solved):
            coef[:, position] = self._refit(alphas[position])
        return coef, mean[p:, None] - coef @ mean[:p]

    def _solve_band(self, band: Band, alphas: Floats, column: int) -> tuple[Floats, NDArray[np.bool_]]:
        """A row for each penalty, and whether it is accurate.

        Where the penalty is all that holds a direction, it magnifies the rounding of float64. Those rows are
        refined against the table, in double-double.
        """
        cells, p = self.system.cells, self.table.n_features
        norms, y_norm = np.sqrt(cells[0, -1, :p]), np.sqrt(cells[0, -1, column])
        solutions = np.ascontiguousarray(band.solve(cells[0, :p, column]).T)
        inverse_trace = np.square(band.basis * norms[:, None]).sum(axis=0) @ band.filters
        waiting = np.flatnonzero(~(inverse_trace * EPSILON <= _PATH_ERROR * p))
        penalties = np.reshape([self._penalty(alpha) for alpha in alphas[waiting]], (-1, p))
        for _ in range(_MOST_REFINEMENTS if len(waiting) else 0):
            count, current = len(waiting), solutions[waiting]
            fit, residuals = np.zeros((2, 2, count, p))
            normal_residuals(cells, np.full(count, column, np.intp), fit, current, residuals, 0, count)
            slopes = (residuals[0] - penalties * current) + residuals[1]
            steps = replace(band, filters=band.filters[:, waiting]).solve(slopes.T).T
            solutions[waiting] += steps
            size = np.maximum(np.abs(current * norms).max(axis=1), y_norm)
            is_moving = ~(np.abs(steps * norms).max(axis=1) <= _PATH_ERROR * size)
            waiting, penalties = waiting[is_moving], penalties[is_moving]
            if not len(waiting):
                break
        noise = noise_levels(cells[0, -2, :p] * cells[0, -2, -1] ** 0.5, norms)
        terms, blur = np.square(solutions * norms).sum(axis=1), np.square(solutions * noise).sum(axis=1)
        is_doubtful = terms > y_norm**2
        is_doubtful[is_doubtful] = [
            is_marginal(*pair, y_norm**2) for pair in zip(terms[is_doubtful], blur[is_doubtful], strict=True)
        ]
        is_doubtful[waiting] = True
        return solutions, ~is_doubtful

    def _refit(self, alpha: float) -> Floats:
        if self.scaled_by is None or not self.settings.standardize:
            return self.fit(alpha).coef
        deviations = self.scaled_by.std[: self.table.n_features]
        penalty = alpha * np.where(deviations > 0, deviations, 1.0) ** 2
        return solve_normal_equations(self.table, self.settings.fit_intercept, penalty).coef

    def held_out(self, test: MomentTable, alphas: Floats) -> HeldOut:
        coef, point = self.path(alphas)[0], self.system.mean_parts
        errors = [test.mean_squared_error(coef[target], point, target) for target in range(len(coef))]
        return HeldOut(np.transpose(errors), test.weight, test.n_rows, test.std[test.n_features :] ** 2)

    def _penalty(self, alpha: float) -> Floats:
        table, other = self.table, self.scaled_by
        if other is None or not self.settings.standardize:
            return np.full(table.n_features, stored_penalty(table, alpha, self.settings.standardize))
        change = other.powers() - table.powers()
        with np.errstate(over="ignore"):
            penalty = np.ldexp(stored_penalty(other, alpha, True), 2 * change[: table.n_features] + change[-1])
        return np.minimum(penalty, 1e250)

    def _whiten(self, alpha: float) -> tuple[Floats, Floats]:
        penalty = self._penalty(alpha)
        return self._root(penalty), np.sqrt(penalty)

    def _root(self, penalty: Floats | float) -> Floats:
        system = replace(self.system.penalised(penalty), exponents=None)
        return invert(system.as_float64(), True, self.settings.n_jobs).root


def target_powers(table: MomentTable) -> Indices:
    """The exponent of the power of two by which each target was divided before it was summarised."""
    return table.powers()[table.n_features : -1]


def held_out_errors(moments: FoldMoments, total: MomentTable, alphas: Floats, settings: Settings) -> list[HeldOut]:
    """With the targets in the units of the cells of `total`."""
    rescale = partial(_with_targets_divided, target_powers(total))
    return [TableRidge(rescale(train), settings).held_out(rescale(test), alphas) for train, test in moments]


def _with_targets_divided(powers: Indices, table: MomentTable) -> MomentTable:
    if not powers.any():
        return table
    exponents = table.powers().copy()
    exponents[table.n_features : -1] -= powers
    return replace(table, exponents=exponents)
