"""What the levels leave of the numeric columns and the targets, as a table that the usual solvers take.

With G for the columns' products, B for their sums by level and z for their effects, the table is G − Bᵀz − zᵀr, where r
is the residual of z. That last term leaves only the square of the error in z.
"""

import numpy as np

from fastlr._core.data import EPSILON, MANY_TARGETS, Floats
from fastlr._core.levels.moments import ONE, LevelMoments, exact_total, padded
from fastlr._core.linalg import reciprocal, squared_lengths
from fastlr._core.moments.factor import TableFactor
from fastlr._core.moments.table import MomentTable
from fastlr._core.parallel import run_pieces
from fastlr._core.precision import (
    CLOSEST_FIT,
    FINEST_LEVEL_ERROR,
    FIT_ERROR,
    LEVEL_ERROR,
    SPANNED,
    WELL_CONDITIONED,
    predict_rounding,
)
from fastlr._kernels import accepts, add_exactly, add_outer, level_products
from fastlr._solvers.least_squares.levels.equations import LevelEquations

# A table's noise level is 64 roundings of a column's spread, and 2 of its mean.
_SPREAD_AS_MEAN = 32.0


class Within:
    """`table` is to be solved with an intercept, which has no meaning: its means only carry each column's noise level.

    `inner` holds each column's effects on the inner levels, and last those of a column of ones. Units are stored.
    """

    def __init__(
        self, moments: LevelMoments, penalty: Floats, fit_intercept: bool, n_jobs: int | None, refines: bool = True
    ) -> None:
        self.moments, self.fit_intercept, self.n_jobs = moments, fit_intercept, n_jobs
        self.equations = equations = LevelEquations(moments, penalty, n_jobs)
        numeric, ones, n_inner, width = moments.numeric, moments.ones, equations.n_inner, moments.sums.shape[2]
        self.outer_sums, self.right = moments.sums[n_inner:], moments.sums[:n_inner].copy()
        self.reduced = self._products(self.outer_sums, self.outer_sums, equations.inverse)
        if n_inner:
            add_exactly(self.right, equations.eliminated(self.outer_sums, None, width), -1.0)
        self.squares = np.zeros(width)
        self.squares[: ones + 1] = np.append(numeric.squares, numeric.stored.weight)
        self.inner, residuals = np.zeros_like(self.right), self.right
        for error in (LEVEL_ERROR, FINEST_LEVEL_ERROR, FINEST_LEVEL_ERROR):
            residuals = equations.improve(self.right, self.inner, residuals, error**2 * self.squares)
            self._tabulate(residuals)
            self.is_accurate = (refines and not n_inner) or self._is_accurate(residuals[:, 0], error, penalty)
            if self.is_accurate or not refines:
                break

    def _is_accurate(self, residuals: Floats, error: float, penalty: Floats) -> bool:
        """The residuals that iteration carries may have drifted from these, which are the true ones."""
        if (self._gains(residuals) > (100 * error) ** 2 * self.squares).any():
            return False
        if error == FINEST_LEVEL_ERROR:
            return True
        # Along a dependency, a residual moves the effects by itself over the penalty.
        total = self.squares[self.moments.ones]
        weakest = penalty[self.moments.counts > 0].min() if len(residuals) else 0.0
        allowed = 100 * FIT_ERROR * min(weakest or total, total) * np.sqrt(self.squares / total)
        return bool((np.sqrt(squared_lengths(residuals)) <= allowed).all()) and self._is_clear()

    def _products(self, left: Floats, right: Floats, inverse: Floats | None) -> Floats:
        p, ones = self.moments.numeric.n_features, self.moments.ones
        cost = (p + 3) * (2 + left.shape[2])
        return exact_total(
            run_pieces(lambda *at: level_products(left, right, inverse, p, ones, *at), len(left), cost, self.n_jobs)
        )

    def _tabulate(self, residuals: Floats) -> None:
        numeric, ones = self.moments.numeric, self.moments.ones
        p, explained = numeric.n_features, self.reduced.copy()
        add_exactly(explained, self._products(self.right, self.inner, None), 1.0)
        add_exactly(explained, self._products(self.inner, residuals, None), 1.0)
        self.table = table = numeric.copy()
        products, means, squares = table.exact_parts()
        add_exactly(products, explained[:p, :, :ones], -1.0)
        add_exactly(squares[None], explained[p + 1 :, :, :ones], -1.0)

        # What the levels leave of the ones plays the part of the weight, unless they span them.
        left = -explained[p]
        add_exactly(left[None, :, ones : ones + 1], numeric.exact_weight[None, :, None], 1.0)
        weight, self.offsets = left[:, ones], np.zeros(ones)
        self.spans_ones = not weight[0] > SPANNED * self.squares[ones]
        if not self.spans_ones:
            self.offsets = left[0, :ones] / weight[0]
            _add_square(table, left[:, :ones], -weight)
            if not self.fit_intercept:
                add_outer(left[None, :, :ones], weight[None], means, ONE)
                _add_square(table, left[:, :ones], weight)
        means[0], means[1] = np.hypot(means[0], _SPREAD_AS_MEAN * np.sqrt(numeric.squares / self.squares[ones])), 0.0
        is_explained = squares[0] <= np.square(EPSILON * means[0]) * self.squares[ones]
        squares[:, is_explained], products[:, :, is_explained], products[is_explained[:p]] = 0.0, 0.0, 0.0
        products[np.arange(p), :, np.arange(p)] = squares[:, :p].T
        table.mirror()

    def _is_clear(self) -> bool:
        """Whether so little has cancelled that float64's digits are enough."""
        p, before = self.table.n_features, self.squares[: self.moments.ones]
        left = np.divide(self.table.squares, before, out=np.ones(len(before)), where=before > 0)
        factor = TableFactor(self.table, self.n_jobs)
        is_separate = not before[factor.aside].any() and max(factor.condition, 1) < WELL_CONDITIONED * left[:p].min()
        closest = factor.closest_fit if self.table.n_targets < MANY_TARGETS else factor.closeness().min()
        return bool(is_separate and min(closest, 1) * left.min() > CLOSEST_FIT)

    def _gains(self, residuals: Floats) -> Floats:
        return np.einsum("lj,lj,l->j", residuals, residuals, reciprocal(self.equations.diagonal[:, 0]))

    def with_ones(self, combinations: Floats) -> Floats:
        """Combinations of the numeric columns and the targets, less their best intercepts, over the sums' columns."""
        full, ones = np.zeros((len(self.squares), combinations.shape[1])), self.moments.ones
        full[:ones] = combinations
        full[ones] = (-self.offsets if self.fit_intercept else self.moments.numeric.stored.mean) @ combinations
        return full

    def intercepts(self, full: Floats) -> Floats:
        ones = self.moments.ones
        return (self.moments.numeric.stored.mean @ full[:ones] - full[ones]) * self.fit_intercept

    def effects(self, full: Floats, inner: Floats | None = None) -> Floats:
        """Of every level, on each combination from `with_ones`. Those of the inner levels may be given."""
        inner = _combine(self.inner, full) if inner is None else inner
        return np.vstack([inner, self.equations.outer_effects(_combine(self.outer_sums, full), inner)])

    def passes(self, full: Floats, effects: Floats, least: Floats) -> bool:
        """The gate, on what one more step on the levels would gain. `least` is the objective of each target."""
        n_inner, count, p = self.equations.n_inner, full.shape[1], self.moments.numeric.n_features
        if not n_inner:
            return bool(np.isfinite(effects).all())
        inner = np.zeros((n_inner, padded(count)))
        inner[:, :count] = effects[:n_inner]
        gains = self._gains(_combine(self.right, full) - self.equations.product(padded(count))(inner)[:, :count])
        numeric = self.moments.numeric
        totals = numeric.squares[p:] if self.fit_intercept else np.square(numeric.sizes()[p:])
        rounding = 16 * predict_rounding(numeric.sizes()) @ np.abs(full[: self.moments.ones])
        return self.equations.converged and all(map(accepts, least, gains, least, totals, rounding))


def _combine(values: Floats, full: Floats) -> Floats:
    return np.einsum("lj,jk->lk", values[:, 0], full, optimize=full.shape[1] > 2)


def _add_square(table: MomentTable, values: Floats, divisor: Floats) -> None:
    """Adds the outer product of `values` with themselves, over the divisor."""
    products, _, squares = table.exact_parts()
    add_outer(products, values.T[: len(products)], values, divisor)
    for j in range(values.shape[1]):
        add_outer(squares[None, :, j : j + 1], values.T[j : j + 1], values[:, j : j + 1], divisor)
