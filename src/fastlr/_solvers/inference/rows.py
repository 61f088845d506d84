"""The rows that a model was fitted on, read again for their coordinates, residuals and influence."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np

from fastlr._core.data import Dataset, Floats, Indices, refuse_non_finite_targets
from fastlr._core.levels.rows import Codes
from fastlr._core.moments.reading import accurate_moments
from fastlr._core.precision import LEAST_SLACK, RESIDUAL_ROUNDING
from fastlr._kernels import deletion_measures
from fastlr._solvers.inference.basis import HIGH_LEVERAGE, Basis, Projector
from fastlr._solvers.inference.classical import Regression
from fastlr._solvers.least_squares.normal_equations import solve_normal_equations


@dataclass(slots=True, eq=False)
class WithinData(Dataset):
    """y is what absorbed effects leave of `given_y`. X is as given: a `Projector` takes the `levels` from it."""

    levels: list[tuple[Codes, Floats]] = field(default_factory=list)
    given_y: Floats | None = None

    def refuse_non_finite(self) -> None:
        """Demeaning spreads a bad value to other rows, which must not get the blame."""
        self.X.refuse_non_finite()
        refuse_non_finite_targets(self.y if self.given_y is None else self.given_y, "y")


class FittedRows:
    """The rows of positive weight, in the order of `index` (None for all rows in their own order).

    With `lengths_only`, a row's coordinates are replaced by one number, the sum of their squares.
    """

    def __init__(self, fit: Regression, data: Dataset, *, lengths_only: bool = False) -> None:
        basis = fit.basis
        self.fit, self.data, self.summed = fit, data, basis.size if lengths_only else None
        self.to_stored, (self.lowest, self.highest) = fit.units.inverse, allowed_norms(fit)
        self.y = data.y if data.y.ndim == 1 else data.y[:, fit.column - data.X.n_columns]
        self.index = None if data.weights is None or data.weights.all() else np.flatnonzero(data.weights)
        self.count = data.X.n_rows if self.index is None else len(self.index)
        if self.count != fit.n_rows:
            raise other_data_error(f"it had {fit.n_rows:,} rows of positive weight, not {self.count:,}")
        coef, directions = fit.parameters[1:], np.empty((len(basis.axes), basis.size + 1))
        directions[:, :-1], directions[:-1, -1] = basis.axes, coef
        directions[-1, -1] = basis.mean_rest[fit.column] - basis.mean_rest[: len(coef)].dot(coef)
        levels = data.levels if isinstance(data, WithinData) else ()
        self.project = Projector(basis, data.X, directions, levels)

    def taken(self, positions: Indices | None) -> "FittedRows":
        """Those at these positions, in this order. None takes all."""
        if positions is None:
            return self
        rows = copy(self)
        rows.index, rows.count = positions if self.index is None else self.index[positions], len(positions)
        return rows

    def positions(self, block: slice) -> slice | Indices:
        return block if self.index is None else self.index[block]

    def read(self, block: slice) -> tuple[Floats, Floats]:
        """Coordinates (a column per row) and residuals, both times the root of the row's weight."""
        fit, rows = self.fit, self.positions(block)
        with np.errstate(invalid="ignore", over="ignore"):
            products = self.project(block, self.index, self.summed or 0)
            y = self.to_stored.target(np.asarray(self.y[rows], dtype=np.float64))
            np.subtract(y - fit.basis.mean[fit.column], products[-1], out=products[-1])
            if self.data.weights is not None or fit.units.weights:
                weights = fit.basis.stored_weights(1.0 if self.data.weights is None else self.data.weights[rows])
                products[0] *= weights
                products[1:] *= np.sqrt(weights)
        if not (sizes := np.abs(products[-1]))[sizes.argmax()] <= 2 * self.highest:
            self.data.refuse_non_finite()
            raise other_data_error("its residuals were smaller")
        return products[1:-1] if self.summed is None else products[0], products[-1]

    def __iter__(self) -> Iterator[tuple[slice, Floats, Floats]]:
        """Reads every block, and at the end makes sure that these were the model's own rows."""
        rss = 0.0
        for block in self.project.blocks(self.count):
            coordinates, residuals = self.read(block)
            rss += np.einsum("i,i", residuals, residuals)
            yield block, coordinates, residuals
        if not self.lowest <= np.sqrt(rss) <= self.highest:
            raise other_data_error("its residuals were different")


def allowed_norms(fit: Regression) -> tuple[float, float]:
    """The range in which the residuals' norm lies if the rows are the fit's own."""
    slack = 1e-7 * fit.residual_norm + 4 * RESIDUAL_ROUNDING * sum(fit.term_norms.tolist())
    if len(fit.basis.inverse.null_vectors):
        # Columns that count as dependent may differ by their own rounding, which the residuals then carry.
        slack += (fit.basis.table.rounding * ~fit.identified[1:]) @ fit.term_norms[:-1]
    return fit.residual_norm - slack, fit.residual_norm + slack


def other_data_error(evidence: str) -> ValueError:
    return ValueError(
        f"This is not the data that the model was fitted on: {evidence}. Pass the same X and y as to fit, "
        "and the same sample_weight if there was one."
    )


def require_fitted_rows(fit: Regression, data: Dataset) -> None:
    """Refuses rows or weights other than those of the fit."""
    for _ in FittedRows(fit, data, lengths_only=True):
        pass


def leverages(lengths: Floats, basis: Basis) -> Floats:
    """From the squared lengths of rows' weighted coordinates, in place."""
    if lengths[lengths.argmax()] > HIGH_LEVERAGE:
        lengths[lengths > basis.full_leverage] = 1.0
    return lengths


def design_leverages(basis: Basis, data: Dataset) -> Floats:
    """The diagonal of the hat matrix of the rows that `basis` was made from."""
    if not basis.size:
        return np.zeros(data.X.n_rows)
    lengths = Projector(basis, data.X, basis.axes)(slice(0, data.X.n_rows), summed=basis.size)[0]
    return leverages(lengths * basis.stored_weights(1.0 if data.weights is None else data.weights), basis)


def measure_influence(fit: Regression, data: Dataset, n_jobs: int | None) -> tuple[Floats, Floats, Floats]:
    """Leverage, externally studentised residual and Cook's distance of every row."""
    rows = FittedRows(fit, data, lengths_only=True)
    norm, df = np.nan if fit.is_perfect else fit.residual_norm, fit.df_resid
    measures: list[Floats] = []
    dominant: list[int] = []
    for block, lengths, residuals in rows:
        h = leverages(lengths, fit.basis)
        *own, found = h, *deletion_measures(h, residuals, norm, df, fit.basis.size, LEAST_SLACK)
        dominant += [block.start + position for position in found]
        if len(h) == data.n_rows:
            measures = own
            continue
        measures = measures or [np.full(data.n_rows, absent) for absent in (0.0, np.nan, 0.0)]
        for measure, values in zip(measures, own, strict=True):
            measure[rows.positions(block)] = values
    leverage, studentized, cooks = measures
    for position in dominant:
        row = position if rows.index is None else int(rows.index[position])
        with np.errstate(divide="ignore"):
            studentized[row] *= np.sqrt(LEAST_SLACK) / _norm_left_without(row, rows, n_jobs)
    return leverage, studentized, cooks


def _norm_left_without(row: int, rows: FittedRows, n_jobs: int | None) -> np.float64:
    """The residual norm of a refit without the row, as a share of that with it."""
    fit, data = rows.fit, rows.data
    others = np.delete(np.arange(data.X.n_rows), row)
    table = accurate_moments(replace(data, y=rows.y), n_jobs, others)
    norm = solve_normal_equations(table, fit.basis.fit_intercept, n_jobs=n_jobs).residual_norm[0]
    return norm / (fit.sigma * np.sqrt(fit.df_resid))
