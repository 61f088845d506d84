"""The path of many targets, which may be a hundred times the size of their fit, is computed only if it is asked for."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastlr._core.data import MANY_TARGETS, Dataset, Floats
from fastlr._core.moments.table import MomentTable
from fastlr._solvers.ridge_path.per_target import Ridge, ridge_of
from fastlr._solvers.ridge_path.scores import Fits
from fastlr._solvers.ridge_path.tall import TableRidge
from fastlr._solvers.ridge_problem import RidgeOptions


@dataclass(eq=False)
class DeferredPath:
    """`source` is the table of all rows, or where the fit formed none, a copy of them."""

    source: MomentTable | Dataset
    alphas: Floats
    options: RidgeOptions

    @cached_property
    def fits(self) -> Fits:
        return ridge_of(self.source, self.options).path(self.alphas)

    @property
    def is_computed(self) -> bool:
        return "fits" in vars(self)


def deferred_path(ridge: Ridge, data: Dataset | None, alphas: Floats) -> DeferredPath | None:
    """None if the targets are few, or if the rows that would have to be kept outweigh the path."""
    if isinstance(ridge, TableRidge):
        return DeferredPath(ridge.table, alphas, ridge.options) if ridge.table.n_targets >= MANY_TARGETS else None
    assert data is not None
    stored = 2 * data.X.blocks[0].nnz if data.X.is_sparse else data.n_rows * data.n_features
    if data.n_targets < MANY_TARGETS or stored + data.y.size >= len(alphas) * data.n_targets * data.n_features:
        return None
    data = data.by_rows().as_floats()
    weights = None if data.weights is None else data.weights.astype(np.float64)
    rows = Dataset(replace(data.X, blocks=[data.X.blocks[0].copy()]), np.array(data.y, np.float64), weights)
    return DeferredPath(rows, alphas, ridge.options)
