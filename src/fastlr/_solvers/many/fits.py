"""The arrays that many fits fill, and what both kinds of them share."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import Dataset, Features, Floats, Indices
from fastlr._core.moments.table import MomentTable
from fastlr._core.parallel import cut, run_tasks
from fastlr._core.prediction import error_statistics, predict, r2, r2_from
from fastlr._kernels import LaneSolver, Matrix, predict_with_fits
from fastlr._solvers.inference.basis import Basis
from fastlr._solvers.inference.classical import Regression
from fastlr._solvers.least_squares.fit import solve_least_squares
from fastlr._solvers.many.batches import refuse_infinity

_HUGE_PAGE = 1 << 21  # bytes


@dataclass(slots=True)
class ManyOptions:
    alpha: float
    fit_intercept: bool
    skips_missing: bool
    n_jobs: int | None


class Fits:
    """A row for each fit, with an axis of targets if y has one. Kernels fill it, and mark what they leave `pending`.

    `warning` is the text of a ConvergenceWarning.
    """

    def __init__(self, count: int, data: Dataset, options: ManyOptions) -> None:
        self.data, self.n_features, self.n_targets = data, data.X.n_columns, data.n_targets
        self.alpha, self.fit_intercept, self.n_jobs = options.alpha, options.fit_intercept, options.n_jobs
        shape = (count, *data.y.shape[1:])
        self.allocate: Any = on_huge_pages if 8 * count * self.n_targets > _HUGE_PAGE else np.empty
        empty, wide = self.allocate, (*shape, self.n_features)
        self.coef, self.std_err = empty(wide), empty(wide)
        self.intercept, self.intercept_std_err, self.r2 = empty(shape), empty(shape), empty(shape)
        self.n_obs, self.rank, self.pending = empty(shape, np.intp), empty(shape, np.int32), np.zeros(shape, bool)
        self.warning: str | None = None
        self._skips_missing, self._is_finite = options.skips_missing, False

    def lane_solver(self, first_target: int, batch: Dataset) -> LaneSolver:
        return LaneSolver(self, first_target, Matrix([*batch.X.blocks, batch.y, None]), batch.X.rounding)

    def refuse_non_finite(self) -> None:
        """On the data as it was given, so that the error names a target by its own number."""
        if not self._is_finite:
            (refuse_infinity if self._skips_missing else Dataset.refuse_non_finite)(self.data)
            self._is_finite = True

    def place(self, fit: int, target: int) -> tuple[int, ...]:
        return (fit, target)[: self.pending.ndim]

    def pending_for(self, target: int) -> NDArray[np.bool_]:
        return self.pending.reshape(-1, self.n_targets)[:, target]

    def solve_alone(self, at: tuple[int, ...], source: Dataset | MomentTable, alpha: float) -> None:
        """Fills one place, whose `n_obs` is known, as `LinearRegression` or `Ridge` would."""
        n_jobs = self.n_jobs
        fit = plain = solve_least_squares(source, 0.0, False, self.fit_intercept, n_jobs)
        if alpha:
            fit = solve_least_squares(plain.moments or source, alpha, False, self.fit_intercept, n_jobs)
        self.clear(at)
        self.coef[at], self.intercept[at] = fit.coef[0], fit.intercept[0]
        # The iterative sparse solver finds no rank.
        self.rank[at] = -1 if plain.attributes["rank_"] is None else plain.attributes["rank_"]
        self.warning = self.warning or fit.warning
        if self.n_obs[at] < 2:
            return
        if isinstance(source, MomentTable):
            stored = source.stored
            error = stored.mean_squared_error(
                source.units.inverse.coef(fit.coef), stored.mean_parts * self.fit_intercept
            )
            self.r2[at] = r2(np.sqrt(error), stored.std[-1:])
        else:
            self.r2[at] = r2_from(error_statistics(source, predict(source.X, fit.coef, fit.intercept, n_jobs), n_jobs))
        if isinstance(fit.moments, MomentTable) and not alpha:
            regression = Regression(Basis(fit.moments, self.fit_intercept, n_jobs), 0, fit.coef[0], fit.intercept[0])
            regression.n_obs = int(self.n_obs[at])  # with the rows whose weights have decayed to nothing
            errors = regression.classical_errors().std_err
            self.std_err[at], self.intercept_std_err[at] = errors[1:], errors[0] if self.fit_intercept else np.nan

    def clear(self, at: tuple[int, ...]) -> None:
        self.coef[at] = self.std_err[at] = self.intercept[at] = self.intercept_std_err[at] = self.r2[at] = np.nan
        self.rank[at] = 0


def predict_each_row(
    X: Features, coef: Floats, intercept: Floats, fits: Indices | None, order: Indices | None, n_jobs: int | None
) -> Floats:
    """Row i by fit `fits[i]`. Without `fits`, each row but the first by the fit of the row before it in `order`."""
    out, count = np.empty((X.n_rows, *intercept.shape[1:])), len(coef)
    arrays = coef.reshape(count, -1, X.n_columns), intercept.reshape(count, -1), fits, order, out.reshape(X.n_rows, -1)
    fill, cost = partial(predict_with_fits, X.matrix(), *arrays), (4 + X.n_columns) * intercept[0].size
    run_tasks(lambda piece: fill(*piece), cut(range(int(fits is None), X.n_rows), cost), n_jobs)
    return out


def on_huge_pages(shape: tuple[int, ...], dtype: Any = np.float64) -> NDArray[Any]:
    """np.empty, for an array that is aligned with huge pages. Ragged ends would take hundreds of page faults."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 2 * _HUGE_PAGE, np.uint8)
    start = -memory.ctypes.data % _HUGE_PAGE
    return memory[start : start + size].view(dtype).reshape(shape)
