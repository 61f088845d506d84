"""The arrays that many fits fill, and what both kinds of them share."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import Dataset, Features, Floats, Indices
from fastlr._core.moments.table import MomentTable
from fastlr._core.parallel import cut, run_tasks
from fastlr._core.prediction import error_statistics, predict, r2, r2_from
from fastlr._kernels import predict_with_fits
from fastlr._solvers.least_squares.fit import solve_least_squares
from fastlr._solvers.solution import Solution


@dataclass(frozen=True, slots=True)
class ManyOptions:
    alpha: float
    fit_intercept: bool
    n_jobs: int | None


class Fits:
    """A row for each fit. Those that are not `wanted` are NaN, and the others are `pending` until they are solved.

    `std_err` has the intercept's last, and exists only `with_errors`. `warning` is the text of a ConvergenceWarning.
    """

    def __init__(
        self, X: Features, options: ManyOptions, n_obs: Indices, wanted: NDArray[np.bool_], with_errors: bool
    ) -> None:
        count, p = len(n_obs), X.n_columns
        self.alpha, self.fit_intercept, self.rounding = options.alpha, options.fit_intercept, X.column_rounding()
        self.n_obs, self.pending = n_obs, wanted
        self.coef, self.intercept, self.r2 = np.empty((count, p)), np.empty(count), np.empty(count)
        self.std_err: Any = np.full((count, p + 1), np.nan) if with_errors else None
        self.rank: Any = np.full(count, p, np.int16 if p < 2**15 else np.intp)
        self.warning: str | None = None
        unwanted = np.flatnonzero(~wanted)
        self.coef[unwanted] = self.intercept[unwanted] = self.r2[unwanted] = np.nan
        self.rank[unwanted] = 0

    def solve_alone(self, number: int, source: Dataset | MomentTable, alpha: float, n_jobs: int | None) -> Solution:
        """Fills one row as `LinearRegression` or `Ridge` would, but for its standard errors."""
        fit = plain = solve_least_squares(source, 0.0, False, self.fit_intercept, n_jobs)
        if alpha:
            fit = solve_least_squares(plain.moments or source, alpha, False, self.fit_intercept, n_jobs)
        self.coef[number], self.intercept[number] = fit.coef[0], fit.intercept[0]
        # The iterative sparse solver finds no rank.
        self.rank[number] = -1 if plain.attributes["rank_"] is None else plain.attributes["rank_"]
        self.warning = self.warning or fit.warning
        if self.n_obs[number] < 2:
            self.r2[number] = np.nan
        elif isinstance(source, MomentTable):
            stored = source.stored
            error = stored.mean_squared_error(
                source.units.inverse.coef(fit.coef), stored.mean_parts * self.fit_intercept
            )
            self.r2[number] = r2(np.sqrt(error), stored.std[-1:])
        else:
            self.r2[number] = r2_from(
                error_statistics(source, predict(source.X, fit.coef, fit.intercept, n_jobs), n_jobs)
            )
        return fit


def without_missing(data: Dataset) -> Dataset:
    """Rows with a NaN in X or y get weight 0, and the NaN becomes 0 in a copy of the block that holds it."""
    incomplete = np.zeros(data.X.n_rows, bool)

    def filled(block: Any) -> Any:
        if not isinstance(block, np.ndarray):
            entries = np.flatnonzero(np.isnan(block.data))
            incomplete[np.searchsorted(block.indptr, entries, side="right") - 1] = True
            block = block.copy()
            block.data[entries] = 0.0
        elif (is_missing := np.isnan(block)).any():
            incomplete[np.nonzero(is_missing)[0]] = True
            block = np.where(is_missing, 0, block)
        return block

    X, y = replace(data.X, blocks=[filled(block) for block in data.X.row_blocks()]), filled(data.y)
    if not incomplete.any():
        return data
    weights = ~incomplete if data.weights is None else np.where(incomplete, 0, data.weights)
    if not weights.any():
        # Only NaN differs from itself, in dense and sparse blocks alike.
        gaps = np.hstack([(block != block).sum(axis=0) for block in (*data.X.blocks, data.y)])
        worst = int(gaps.argmax())
        column = "y" if worst == X.n_columns else f"Column {X.names[worst] if X.names else worst!r} of X"
        extent = "empty" if gaps[worst] == X.n_rows else f"missing in {gaps[worst]} of {X.n_rows} rows"
        raise ValueError(
            f'missing="skip" leaves no row to fit. {column} is {extent}. Drop or impute the columns with most gaps.'
        )
    return Dataset(X, y, weights)


def predict_each_row(X: Features, coef: Floats, intercept: Floats, fits: Indices | None, n_jobs: int | None) -> Floats:
    """Row i by fit `fits[i]`, or without `fits` by fit i − 1."""
    out, first = np.empty(X.n_rows), int(fits is None)
    out[0], fill = np.nan, partial(predict_with_fits, X.matrix(), coef, intercept, fits, out)
    run_tasks(lambda piece: fill(*piece), cut(range(first, X.n_rows), 4 + X.n_columns), n_jobs)
    return out
