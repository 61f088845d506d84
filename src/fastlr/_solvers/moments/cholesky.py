"""The float64 Cholesky factor of a table's cross-products, with its condition estimate."""

from functools import partial

import numpy as np

from fastlr._kernels import cholesky
from fastlr._solvers.dataset import Floats
from fastlr._solvers.moments.table import MomentTable
from fastlr._solvers.threads import CELL_FLOPS, interruptible, run_tasks

_BLOCK = 128
_THREADED_SIZE = 400
# Beyond this, float64 moments leave the coefficients fewer than 13 digits.
WELL_CONDITIONED = 1e3


class Cholesky(cholesky.Factor):
    """Factors the features that float64 can handle, scaled to a unit diagonal, and sets the others `aside`.

    `condition` is the norm of the inverse over the kept features: roughly the largest variance inflation.
    `closest_fit` is the least share of its terms that a target's RSS keeps after cancellation.
    """

    __slots__ = ()

    def __init__(self, table: MomentTable, n_jobs: int | None, smallest_pivot: float = 1e-4) -> None:
        interruptible(partial(super().__init__, table.cells, smallest_pivot), CELL_FLOPS * table.cells.size)
        p = table.n_features
        for start in range(0, p, _BLOCK):
            stop = min(start + _BLOCK, p)
            self.factor_rows(start, stop)
            if stop < p:
                groups = range(stop, p, cholesky.GROUP_COLUMNS)[::-1]
                run_tasks(partial(self.eliminate, start, stop), groups, n_jobs if p - stop > _THREADED_SIZE else 1)
        self.assess()

    def solve(self, products: Floats) -> Floats:
        """For each row of cross-products with the features, the coefficients; zero on those set aside."""
        coef = np.multiply(products, self.inverse_norms, order="C")
        step = max(1, 10**8 // self.upper.size)
        for start in range(0, len(coef), step):
            cholesky.solve(self.upper, coef[start : start + step])
        coef *= self.inverse_norms
        return coef

    def inverse_diagonal(self) -> Floats:
        """A rough estimate, in the table's units."""
        estimate = cholesky.estimate_inverse_diagonal(self.upper, len(self.pivots))
        return np.maximum(estimate, 1.0) * self.inverse_norms**2

    def inverse_root(self, n_jobs: int | None) -> Floats:
        """A matrix with a row for each kept feature, whose square MᵀM is the inverse."""
        p, inverse = len(self.pivots), np.zeros(self.upper.shape)
        groups = range(0, p, cholesky.GROUP_COLUMNS)
        run_tasks(partial(self.invert, inverse), groups, n_jobs if p > _THREADED_SIZE else 1)
        return (np.delete(inverse[:p, :p], self.aside, axis=0) if self.aside else inverse[:p, :p]) * self.inverse_norms
