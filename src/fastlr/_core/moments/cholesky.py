"""The float64 Cholesky factor of a table's cross-products, with its condition estimate."""

from functools import partial

import numpy as np

from fastlr._core.data import Floats
from fastlr._core.moments.table import MomentTable
from fastlr._core.parallel import CELL_FLOPS, interruptible, run_tasks
from fastlr._kernels import GROUP_COLUMNS, CholeskyFactor, cholesky_solve, estimate_inverse_diagonal

_BLOCK = 128
_THREADED_SIZE = 400
_MANY_VECTORS = 6  # from which solving them side by side is faster
# Beyond this, float64 moments leave the coefficients fewer than 13 digits.
WELL_CONDITIONED = 1e3


class Cholesky(CholeskyFactor):
    """Factors the features that float64 can handle, scaled to a unit diagonal, and sets the others `aside`.

    `condition` is the norm of the inverse over the kept features: roughly the largest variance inflation.
    `closest_fit` is the least share of its terms that a target's RSS keeps after cancellation.
    """

    __slots__ = ("n_jobs",)

    def __init__(self, table: MomentTable, n_jobs: int | None, smallest_pivot: float = 1e-4) -> None:
        interruptible(partial(super().__init__, table.cells, smallest_pivot), CELL_FLOPS * table.cells.size)
        self.n_jobs, p = n_jobs, table.n_features
        for start in range(0, p, _BLOCK):
            stop = min(start + _BLOCK, p)
            self.factor_rows(start, stop)
            if stop < p:
                groups = range(stop, p, GROUP_COLUMNS)[::-1]
                run_tasks(partial(self.eliminate, start, stop), groups, n_jobs if p - stop > _THREADED_SIZE else 1)
        self.assess()

    def solve(self, products: Floats) -> Floats:
        """For each row of cross-products with the features, the coefficients; zero on those set aside."""
        count, p = products.shape
        if count < _MANY_VECTORS:
            coef = np.multiply(products, self.inverse_norms, order="C")
            cholesky_solve(self.upper, coef)
        else:
            columns = np.zeros((len(self.upper), -(-count // 8) * 8))
            np.multiply(products.T, self.inverse_norms[:, None], out=columns[:p, :count])
            self._substitute(columns, count, inverts=False)
            coef = np.ascontiguousarray(columns[:p, :count].T)
        coef *= self.inverse_norms
        return coef

    def inverse_diagonal(self) -> Floats:
        """A rough estimate, in the table's units."""
        estimate = estimate_inverse_diagonal(self.upper, len(self.pivots))
        return np.maximum(estimate, 1.0) * self.inverse_norms**2

    def inverse_root(self) -> Floats:
        """A matrix with a row for each kept feature, whose square MᵀM is the inverse."""
        p, inverse = len(self.pivots), np.zeros(self.upper.shape)
        self._substitute(inverse, p, inverts=True)
        return (np.delete(inverse[:p, :p], self.aside, axis=0) if self.aside else inverse[:p, :p]) * self.inverse_norms

    def _substitute(self, columns: Floats, count: int, inverts: bool) -> None:
        n_jobs = self.n_jobs if count * len(self.pivots) ** 2 > _THREADED_SIZE**3 else 1
        run_tasks(partial(self.substitute, columns, inverts), range(0, count, GROUP_COLUMNS), n_jobs)
