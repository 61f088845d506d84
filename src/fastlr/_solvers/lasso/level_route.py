"""The route for factors with many levels: a working set on the sparse Gram matrix that their moments give."""

import numpy as np

from fastlr._core.data import Floats, Indices
from fastlr._core.levels.moments import LevelMoments
from fastlr._core.levels.rows import places_of
from fastlr._core.linalg import reciprocal
from fastlr._core.memory import TooLargeError, refuse_dense_levels
from fastlr._core.moments.table import MomentTable, Scaled
from fastlr._kernels import CancellationToken, Penalty, ResidualSolver, pack_columns, pack_symmetric
from fastlr._solvers import plan
from fastlr._solvers.lasso.problem import Problem, Stored
from fastlr._solvers.lasso.working_set import WorkingSet

_ALWAYS_GRAM = 640


class LevelDesign:
    """The Gram matrix of the terms at unit norm is `products` − means·meansᵀ."""

    def __init__(self, moments: LevelMoments, fit_intercept: bool) -> None:
        numeric, terms, p, ones = moments.numeric, moments.terms, moments.numeric.n_features, moments.ones
        self.moments, total, units = moments, numeric.stored.weight, numeric.units
        mean, std = moments.means_and_deviations()
        y_mean, y_std = numeric.mean[p:], numeric.std[p:]
        scale, y_scale = (std, y_std) if fit_intercept else (np.hypot(mean, std), np.hypot(y_mean, y_std))
        inverse, y_inverse = reciprocal(scale), reciprocal(y_scale)
        stored = np.append(units.feature(inverse[:p]), inverse[p:])[terms] / total**0.5

        sums, offsets = moments.sums[:, 0], (mean * inverse)[terms]
        places = places_of(terms, moments.n_slots)
        self.products = pack_symmetric(_triangles(moments, fit_intercept), places, stored)
        self.means = offsets * (terms >= p) * fit_intercept

        xy = (
            np.vstack([numeric.cross, sums[:, p:ones]])[terms].T
            * stored
            * (units.target(y_inverse) / total**0.5)[:, None]
        )
        xy += 0.0 if fit_intercept else np.outer(y_mean * y_inverse, offsets)
        self.scales = Scaled(
            np.empty((0, 0)), np.ascontiguousarray(xy), mean[terms], y_mean, scale[terms], y_scale, std[terms]
        )
        self.varies, self.cost = scale[terms] > 0, 300.0 * self.products.entries

    def share_gram(self, n_targets: int, n_alphas: int) -> None:
        p = len(self.varies)
        if not self.scales.gram.size and plan.levels_share_gram(p, self.products.entries, n_targets, n_alphas):
            self.scales.gram = self.products.dense_columns(self.means, np.arange(p))

    def subproblem(self, problem: Problem, columns: Indices, token: CancellationToken) -> WorkingSet:
        return WorkingSet(LevelPack(self, problem.xy), problem, columns, token)

    def columns(self) -> "LevelPack":
        return LevelPack(self, np.zeros(len(self.varies)))

    def accurate_table(self, columns: Indices) -> tuple[Indices, MomentTable]:
        return columns, self.moments.table(self.moments.terms[columns])


def _triangles(moments: LevelMoments, fit_intercept: bool) -> list[tuple[Indices, Indices, Floats]]:
    """The slots' stored cross-products, on and below the diagonal. Only numeric columns are ever centred in them."""
    numeric, sums = moments.numeric.stored, moments.sums[:, 0]
    p, weights = numeric.n_features, sums[:, moments.ones]
    levels, beside = np.arange(p, moments.n_slots), np.vstack([numeric.gram, sums[:, :p]])
    if not fit_intercept:
        beside += np.outer(np.append(numeric.mean[:p] * numeric.weight, weights), numeric.mean[:p])
    beside[:p] = np.tril(beside[:p])
    return [
        (np.arange(len(beside)).repeat(p), np.tile(np.arange(p), len(beside)), beside.ravel()),
        (levels, levels, weights),
        *((pairs.rows + p, np.add(pairs.columns, p, dtype=np.intp), pairs.totals[:, 0]) for pairs in moments.pairs),
    ]


class LevelPack:
    """`block` is the working set's own rows and columns of the design's products."""

    def __init__(self, design: LevelDesign, xy: Floats) -> None:
        self.design, self.xy = design, xy

    @property
    def epoch_cost(self) -> float:
        return self.block.entries / 2

    @property
    def gram_cost(self) -> float:
        return self.block.entries

    def suits_gram(self) -> bool:
        return len(self.columns) <= _ALWAYS_GRAM

    def assign(self, columns: Indices, changed: Indices) -> None:
        places = places_of(columns, len(self.xy))
        is_held = (places >= 0).astype(np.float64)
        self.columns, self.means = columns, self.design.means[columns]
        self.block = pack_columns(*self.design.products.arrays, columns, is_held, is_held, places)

    def gram_rows(self, places: Indices) -> Floats:
        refuse_dense_levels(len(self.columns), 8)
        return self.block.dense_columns(self.means, places)

    def evaluate(self, coefs: Floats) -> tuple[Floats, Floats]:
        gradients = self.xy + np.outer(np.einsum("aj,j->a", coefs, self.means), self.design.means)
        self.design.products.subtract_from(gradients, coefs, self.columns)
        return gradients, np.maximum(1 - np.einsum("ij,ij->i", coefs, (self.xy + gradients)[:, self.columns]), 0.0)

    def stored(self) -> Stored:
        return *self.block.arrays, self.means, None

    def descent(self, penalty: Penalty, token: CancellationToken) -> ResidualSolver:
        if not plan.descends_on_levels(self.design.moments, self.epoch_cost):
            raise TooLargeError("These levels have too many pairs. Fit them from their rows.")
        return ResidualSolver(*self.stored(), self.xy[self.columns], penalty, token)
