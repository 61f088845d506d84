"""The float64 Cholesky factor of a table's cross-products, with its condition estimate."""

from functools import partial

import numpy as np

from fastlr._core.data import MANY_TARGETS, Floats, Indices
from fastlr._core.linalg import refine
from fastlr._core.moments.table import MomentTable
from fastlr._core.parallel import CELL_COST, FLOP_COST, run_pieces, run_steps, run_tasks, worthwhile_jobs
from fastlr._core.precision import SMALLEST_PIVOT
from fastlr._core.prediction import products as row_products
from fastlr._kernels import GROUP_COLUMNS, CholeskyFactor, cholesky_solve, estimate_inverse_diagonal, normal_residuals

_MANY_VECTORS = 6  # from which solving them side by side is faster


class TableFactor(CholeskyFactor):
    """Factors the features that float64 can handle, scaled to a unit diagonal, and sets the others `aside`.

    `condition` is the norm of the inverse over the kept features: roughly the largest variance inflation.
    `closest_fit` is the least share of its terms that a target's RSS keeps after cancellation.
    """

    __slots__ = ("_target_coef", "moments", "n_jobs")

    def __init__(self, table: MomentTable, n_jobs: int | None, smallest_pivot: float = SMALLEST_PIVOT) -> None:
        # The kernel assesses targets one by one, so `closeness` takes over where they are many.
        cells = table.cells if table.n_targets < MANY_TARGETS else table.of_targets(slice(1)).cells
        self._target_coef: Floats | None = None
        super().__init__(cells, smallest_pivot)
        self.moments, self.n_jobs = table, n_jobs
        cost = FLOP_COST * table.n_features**3 / 3 + CELL_COST * table.n_features**2
        run_steps(self, cost, worthwhile_jobs(cost, n_jobs))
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

    def solve_many(self, products: Floats) -> Floats:
        """`solve`, for a well-conditioned factor. For very many rows, one product with the inverse is faster."""
        count, p = products.shape
        return self.solve(products) if count < 2 * p else row_products(products, self.solve(np.eye(p)), self.n_jobs)

    @property
    def target_coef(self) -> Floats:
        """Each target's coefficients on the kept features, unrefined."""
        if self._target_coef is None:
            self._target_coef = self.solve_many(self.moments.cross.T)
        return self._target_coef

    def closeness(self) -> Floats:
        """Each target's own `closest_fit`. Where they are many, that attribute knows only the first."""
        table, p = self.moments, len(self.pivots)
        coef, totals = self.target_coef, table.squares[p:]
        leftover = totals - np.einsum("kj,jk->k", coef, table.cross)
        terms = totals + np.einsum("kj,kj,j->k", coef, coef, table.squares[:p])
        return np.divide(leftover, terms, out=np.ones(len(coef)), where=totals > 0)

    def regress(self, columns: Indices) -> Floats:
        """For each of the table's columns, its coefficients on the kept features."""
        return self.solve(self.moments.products_with(columns))

    def partial_out(self, columns: Indices) -> tuple[Floats, Floats]:
        """`regress` in double-double, and the products of those residuals with every feature. Each has two planes."""
        table, p = self.moments, len(self.pivots)
        coef, residuals = np.zeros((2, 2, len(columns), p))
        norms, correction = np.sqrt(table.squares), self.regress(columns)

        def correct() -> Floats:
            update = partial(normal_residuals, table.cells, columns, coef, correction, residuals)
            run_pieces(update, len(columns), p * p, self.n_jobs)
            correction[:] = self.solve(residuals[0])
            return np.abs(correction * norms[:p]).max(axis=1)

        # Later elimination divides by what little is left of the features set aside, so those need every digit.
        refine(correct, norms[columns] * (1e-30 if self.aside else 1e-20))
        return coef, residuals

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
        n_jobs = worthwhile_jobs(FLOP_COST * count * len(self.pivots) ** 2, self.n_jobs)
        run_tasks(partial(self.substitute, columns, inverts), range(0, count, GROUP_COLUMNS), n_jobs)
