"""Ridge for many penalties from tables of moments."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastlr._kernels.table import with_penalty
from fastlr._solvers.dataset import Floats, Indices
from fastlr._solvers.moments.folds import FoldMoments
from fastlr._solvers.moments.normal_equations import invert, solve_normal_equations, stored_penalty
from fastlr._solvers.moments.table import MomentTable
from fastlr._solvers.ridge_cv.bands import Band, bands
from fastlr._solvers.ridge_cv.scores import HeldOut, Path
from fastlr._solvers.solution import Solution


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
        return Solution(fit.coef, fit.intercept)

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
        p, powers, mean = self.table.n_features, self.table.powers(), self.system.mean
        coef = np.empty((self.table.n_targets, len(alphas), p))
        for band in self.bands(alphas):
            for target, products in enumerate(self.products.T):
                coef[target, band.positions] = np.ldexp(band.solve(products).T, powers[p + target] - powers[:p])
        if not alphas.all():
            coef[:, alphas == 0] = self.fit(0.0).coef[:, None]
        return coef, mean[p:, None] - coef @ mean[:p]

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
        system = MomentTable(with_penalty(self.system.cells, penalty), self.table.rounding, self.table.n_rows)
        return invert(system, True, self.settings.n_jobs).root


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
