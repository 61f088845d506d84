"""A fold's errors for many targets, as quadratic forms in its moments. No coefficients are formed, and no row read."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import Floats
from fastlr._core.moments.table import MomentTable
from fastlr._core.parallel import FLOP_COST, run_pieces
from fastlr._core.precision import CLOSEST_SCORED
from fastlr._core.prediction import products
from fastlr._kernels import HeldOutForms, Matrix, target_residuals
from fastlr._solvers.ridge_path.bands import Band


class HeldOutTable:
    """Scores fits that pass through the means of `train`. Both tables are in the user's units."""

    def __init__(self, train: MomentTable, test: MomentTable, n_jobs: int | None) -> None:
        self.train, self.test, self.n_jobs = train, test, n_jobs
        offsets = (test.mean_parts - train.mean_parts).sum(axis=0)
        self.x_offset, self.y_offset = offsets[: test.n_features], offsets[test.n_features :]

    def errors_of(self, coef: Floats) -> Floats:
        """The mean squared error of each target, with its row of `coef`."""
        bias = self.y_offset - np.einsum("kj,j->k", coef, self.x_offset)
        return self._residuals(self.test, coef)[0] / self.test.weight + bias**2

    def errors_along(self, band: Band) -> tuple[Floats, NDArray[np.bool_]]:
        """The same as (penalties, targets), and whether each penalty's are accurate."""
        test, basis, cross = self.test, band.basis, self.train.cross.T
        form = products(products(basis.T, test.gram, self.n_jobs), basis.T, self.n_jobs)
        squares, totals = test.squares[: test.n_features], test.squares[test.n_features :]
        vectors = np.array([np.einsum("j,jr->r", self.x_offset, basis), np.einsum("j,jr,jr->r", squares, basis, basis)])
        evaluate = partial(self._evaluate, basis, form, vectors)
        errors, is_accurate = evaluate(band.filters, cross, test.cross.T, totals, self.y_offset)
        if len(close := np.flatnonzero(~is_accurate.all(axis=0))):
            # Where a fit is so close that the form cancels, measure from the residuals of the weakest penalty instead.
            weakest = band.filters[:, :1]
            coef = products(products(cross[close], (basis * weakest.T).T, self.n_jobs), basis, self.n_jobs)
            rss, gradients = self._residuals(test.of_targets(close), coef)
            bias = self.y_offset[close] - np.einsum("kj,j->k", coef, self.x_offset)
            again, is_mended = evaluate(band.filters - weakest, cross[close], gradients, rss, bias)
            errors[:, close] = np.where(is_accurate[:, close], errors[:, close], again)
            is_accurate[:, close] |= is_mended
        return errors, np.asarray(is_accurate.all(axis=1))

    def _evaluate(
        self,
        basis: Floats,
        form: Floats,
        vectors: Floats,
        filters: Floats,
        trained: Floats,
        tested: Floats,
        totals: Floats,
        offsets: Floats,
    ) -> tuple[Floats, NDArray[np.bool_]]:
        kernel = HeldOutForms(Matrix([trained]), Matrix([tested]), basis, form, filters.T, vectors)
        rss, bias, terms = out = np.empty((3, filters.shape[1], len(totals)))
        cost = FLOP_COST * (4 * basis.size + filters.size * (len(form) + 32))
        run_pieces(partial(kernel.fill, out), len(totals), cost, self.n_jobs, 48, 48)
        rss += totals
        rss += self.test.weight * (offsets - bias) ** 2
        return rss / self.test.weight, rss >= CLOSEST_SCORED * (totals + terms)

    def _residuals(self, table: MomentTable, coef: Floats) -> tuple[Floats, Floats]:
        rss, gradients = np.empty(len(coef)), np.empty(coef.shape)
        fill = partial(target_residuals, table.cells, np.ascontiguousarray(coef), rss, gradients)
        run_pieces(fill, len(coef), coef.shape[1] ** 2 + 100, self.n_jobs)
        return rss, gradients
