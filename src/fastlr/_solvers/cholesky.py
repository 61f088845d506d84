"""The float64 Cholesky factor of a table's cross-products, with its condition estimate."""

from functools import partial

import numpy as np

from fastlr._kernels import cholesky, sweep
from fastlr._solvers.dataset import Floats
from fastlr._solvers.moment_table import MomentTable
from fastlr._solvers.threads import run_tasks

# A feature is set aside if the earlier ones explain all but this share of it,
_SMALLEST_PIVOT = 1e-4
# or if its rounding is more than this share of its spread.
_COARSEST = 1e-3
_BLOCK = 128
_THREADED_SIZE = 400


class Cholesky:
    """Factors the features that float64 can handle, scaled to a unit diagonal, and sets the others `aside`.

    `condition` is the norm of the inverse over those that were kept: roughly the largest variance inflation.
    """

    def __init__(self, table: MomentTable, n_jobs: int | None) -> None:
        p = table.n_features
        norms = np.sqrt(table.cells[0, -1, :p])
        noise = sweep.noise_levels(table.cells, table.rounding)
        self.inverse_norms = np.divide(1.0, norms, out=np.zeros(p), where=norms * _COARSEST > noise)
        self.factor = cholesky.scaled_copy(table.cells, self.inverse_norms)
        self.pivots = np.empty(p)
        for start in range(0, p, _BLOCK):
            self._eliminate(start, min(start + _BLOCK, p), n_jobs)
        self.aside = np.flatnonzero(self.pivots <= _SMALLEST_PIVOT)
        self.condition = cholesky.estimate_inverse_norm(self.factor, p)
        noise *= self.inverse_norms
        # Whether rounding in the data is too small to account for any combination of the kept features.
        self.is_full_rank = 4 * self.condition * (noise * noise).sum() < 1

    def _eliminate(self, start: int, stop: int, n_jobs: int | None) -> None:
        p = len(self.pivots)
        cholesky.factor_rows(self.factor, p, start, stop, _SMALLEST_PIVOT, self.pivots)
        if stop < p:
            buffer = np.empty((_BLOCK + 1) * len(self.factor))
            cholesky.pack_rows(self.factor, start, stop, buffer)
            run_tasks(
                partial(cholesky.eliminate, self.factor, p, start, stop, buffer),
                range(stop, p, cholesky.GROUP_COLUMNS)[::-1],
                n_jobs if p - stop > _THREADED_SIZE else 1,
            )

    def solve(self, products: Floats) -> Floats:
        """For each row of cross-products with the features, the coefficients; zero on those set aside."""
        coef = np.multiply(products, self.inverse_norms, order="C")
        step = max(1, 10**8 // self.factor.size)
        for start in range(0, len(coef), step):
            cholesky.solve(self.factor, coef[start : start + step])
        coef *= self.inverse_norms
        return coef

    def inverse_diagonal(self) -> Floats:
        """A rough estimate, in the table's units."""
        estimate = cholesky.estimate_inverse_diagonal(self.factor, len(self.pivots))
        return np.maximum(estimate, 1.0) * self.inverse_norms**2

    def inverse_root(self) -> Floats:
        """A matrix with a row for each kept feature, whose square MᵀM is the inverse."""
        from scipy.linalg.lapack import dtrtri

        kept = np.flatnonzero(self.pivots > _SMALLEST_PIVOT)
        root = np.zeros((len(kept), len(self.pivots)))
        if len(kept):
            root[:, kept] = dtrtri(np.triu(self.factor[np.ix_(kept, kept)]).T, lower=1, overwrite_c=1)[0]
        return root * self.inverse_norms
