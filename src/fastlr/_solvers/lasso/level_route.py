"""The route for factors with many levels: a working set whose Gram matrix comes from their sparse moments."""

from typing import Any

import numpy as np

from fastlr._core.data import Floats, Indices
from fastlr._core.levels.moments import LevelMoments
from fastlr._core.levels.pairs import lower_triangle
from fastlr._core.levels.rows import places_of
from fastlr._core.linalg import reciprocal
from fastlr._core.memory import TooLargeError, refuse_dense_levels
from fastlr._core.moments.table import MomentTable, Scaled
from fastlr._kernels import CancellationToken
from fastlr._solvers.lasso.problem import Problem
from fastlr._solvers.lasso.working_set import GramSet
from fastlr._solvers.plan import largest_level_support


class LevelDesign:
    """The Gram matrix of the terms at unit norm is `products` + Σ sign·v·vᵀ over its `corrections`."""

    def __init__(self, moments: LevelMoments, fit_intercept: bool) -> None:
        numeric, terms, p, ones = moments.numeric, moments.terms, moments.numeric.n_features, moments.ones
        self.moments, total, units = moments, numeric.stored.weight, numeric.units
        mean, std = moments.means_and_deviations()
        y_mean, y_std = numeric.mean[p:], numeric.std[p:]
        scale, y_scale = (std, y_std) if fit_intercept else (np.hypot(mean, std), np.hypot(y_mean, y_std))
        inverse, y_inverse = reciprocal(scale), reciprocal(y_scale)
        stored = np.append(units.feature(inverse[:p]), inverse[p:])[terms] / total**0.5

        sums, self.products = moments.sums[:, 0], _scaled_products(moments, stored)
        offsets = (mean * inverse)[terms]
        self.corrections = [(-1.0, offsets * (terms >= p))] + [(1.0, offsets)] * (not fit_intercept)

        xy = (
            np.vstack([numeric.cross, sums[:, p:ones]])[terms].T
            * stored
            * (units.target(y_inverse) / total**0.5)[:, None]
        )
        xy += 0.0 if fit_intercept else np.outer(y_mean * y_inverse, offsets)
        self.scales = Scaled(
            np.empty((0, 0)), np.ascontiguousarray(xy), mean[terms], y_mean, scale[terms], y_scale, std[terms]
        )
        self.varies, self.cost = scale[terms] > 0, 300.0 * self.products.nnz

    def subproblem(self, problem: Problem, columns: Indices, token: CancellationToken) -> "LevelSet":
        return LevelSet(self, problem, columns, token)

    def accurate_table(self, columns: Indices) -> tuple[Indices, MomentTable]:
        return columns, self.moments.table(self.moments.terms[columns])


def _scaled_products(moments: LevelMoments, scale: Floats) -> Any:
    """The terms' cross-products as a sparse matrix, with the numeric columns centred and the levels not."""
    from scipy import sparse

    p, sums, lower = moments.numeric.n_features, moments.sums[:, 0], lower_triangle(moments.pairs).tocoo()
    levels, beside = np.arange(p, moments.n_slots), np.vstack([np.tril(moments.numeric.gram), sums[:, :p]])
    rows = np.concatenate([np.arange(len(beside)).repeat(p), levels, lower.row + p])
    columns = np.concatenate([np.tile(np.arange(p), len(beside)), levels, lower.col + p])
    values = np.concatenate([beside.ravel(), sums[:, moments.ones], lower.data])
    places = places_of(moments.terms, moments.n_slots).astype(np.int32)
    rows, columns = places[rows], places[columns]
    is_kept = (rows >= 0) & (columns >= 0) & (values != 0)
    rows, columns = rows[is_kept], columns[is_kept]
    values, is_off = values[is_kept] * scale[rows] * scale[columns], rows != columns
    both = np.append(rows, columns[is_off]), np.append(columns, rows[is_off])
    matrix = sparse.coo_array((np.append(values, values[is_off]), both), shape=(len(scale),) * 2)
    matrix.has_canonical_format = True  # No cell stands twice, and nothing here needs them sorted.
    return matrix.tocsr()


class LevelSet(GramSet):
    def __init__(self, design: LevelDesign, problem: Problem, columns: Indices, token: CancellationToken) -> None:
        super().__init__(problem, columns, token)
        self.design = design

    def focus(self, alphas: Floats, coefs: Floats, gradients: Floats, ahead: Floats) -> tuple[Floats, int]:
        start, violators = super().focus(alphas, coefs, gradients, ahead)
        if violators > (limit := largest_level_support(self.design.moments)):
            raise TooLargeError(
                f"About {violators:,} levels would get a coefficient, and from moments alone the limit is "
                f"{limit:,.0f}. Pass the rows in memory to fit, or raise the L1 penalty."
            )
        return start, violators

    def gram_rows(self, places: Indices) -> Floats:
        refuse_dense_levels(len(self.columns), 8)
        chosen = self.columns[places]
        rows: Floats = self.design.products[chosen][:, self.columns].toarray(order="C")
        for sign, vector in self.design.corrections:
            rows += np.outer(sign * vector[chosen], vector[self.columns])
        return rows

    def evaluate(self, coefs: Floats) -> tuple[Floats, Floats]:
        xy, columns = self.problem.xy, self.columns
        gradients = np.subtract(xy, (self.design.products[columns].T @ coefs.T).T, order="C")
        for sign, vector in self.design.corrections:
            gradients -= np.outer(sign * np.einsum("aj,j->a", coefs, vector[columns]), vector)
        return gradients, np.maximum(1 - np.einsum("ij,ij->i", coefs, (xy + gradients)[:, columns]), 0.0)
