"""Least squares or ridge restated for columns and targets of unit length, as the routes on rows take it."""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from fastlr._core.data import Dataset, Floats, Indices
from fastlr._core.design import FloatColumns, Operator, StoredColumns, operators_of
from fastlr._core.linalg import Eigensystem, reciprocal
from fastlr._core.precision import predict_rounding
from fastlr._kernels import noise_levels
from fastlr._solvers.solution import Solution


@dataclass(slots=True, eq=False)
class RidgeOptions:
    standardize: bool
    fit_intercept: bool
    n_jobs: int | None


@dataclass(slots=True, eq=False)
class RidgeProblem:
    """Minimise ‖targets − A·u‖² + damping(α)²·‖u/size‖², over the rows of positive weight.

    A's columns have length 1, and `size` is their length in the units that the penalty sees. It is zero for a column
    that is constant up to its `noise`: the rounding of float64, or once `is_coarse` that of the input's dtype.
    `eigensystem` is that of the rows' Gram matrix, once a search over penalties has paid for it.
    """

    X: Operator
    y: Operator
    A: FloatColumns
    size: Floats
    targets: Floats
    root_weight: float
    is_coarse: bool = False
    eigensystem: Eigensystem | None = None

    @classmethod
    def of(cls, data: Dataset, options: RidgeOptions) -> "RidgeProblem":
        data = data.weighty().as_floats()
        X, y = operators_of(data, options.fit_intercept, options.n_jobs)
        size = X.scale / np.where(X.std > 0, X.std, 1.0) if options.standardize else X.scale
        heaviest = 1.0 if data.weights is None else float(data.weights.max())
        targets = StoredColumns(y).copy(np.arange(data.n_targets)).T
        return cls(X, y, X.for_products(data.X.blocks[0]), size, targets, heaviest**0.5 / X.root_weights.max())

    @property
    def n_rows(self) -> int:
        return len(self.targets)

    @property
    def noise(self) -> Floats:
        return self.noise_at(self.X.X.column_rounding() if self.is_coarse else None)

    def noise_at(self, rounding: Floats | None) -> Floats:
        return noise_levels(self.X.centre[0] * self.X.inverse_scale, np.ones(len(self.size)), rounding)

    @property
    def spacing(self) -> Floats:
        """`predict` rounds each column's term by this much of its u."""
        return predict_rounding(np.hypot(self.X.centre[0] * self.X.inverse_scale, 1.0))

    def of_targets(self, chosen: slice | Indices) -> "RidgeProblem":
        y = copy(self.y)
        y.centre, y.scale, y.std = y.centre[:, chosen], y.scale[chosen], y.std[chosen]
        return replace(self, y=y, targets=self.targets[:, chosen])

    def at_input_precision(self) -> "RidgeProblem":
        coarse = replace(self, is_coarse=True, eigensystem=None)
        coarse.size = np.where(coarse.noise < 1, self.size, 0.0)
        return coarse

    def damping(self, alpha: float) -> float:
        """The square root of the penalty, which is comparable with `size`."""
        return float(np.sqrt(alpha) / self.root_weight)

    def pull(self, damping: Floats | float) -> Floats:
        """The root of the penalty on each u, with a column for each damping."""
        with np.errstate(over="ignore"):
            return np.minimum(reciprocal(self.size)[:, None] * damping, 1e125)

    def solution(self, u: Floats, target: int | slice | Indices = slice(None)) -> Solution:
        """The fit in the user's units, for u with a column for each target, or with many columns for one."""
        coef = np.multiply(u.T, self.X.inverse_scale, order="C")
        coef *= np.reshape(self.y.scale[target], (-1, 1))
        # BLAS would leave its threads spinning beside ours, for a product that takes no time.
        high, low = np.einsum("cj,kj->ck", self.X.centre, coef)
        y_high, y_low = self.y.centre[:, target]
        return Solution(coef, (y_high - high) + (y_low - low))
