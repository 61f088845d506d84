"""Leave-one-out on either side of X: the sums that choose a penalty, and each row's own error."""

from dataclasses import dataclass

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Dataset, Floats
from fastlr._core.folds import Rows, as_index, as_key
from fastlr._core.memory import refuse_huge_square
from fastlr._core.moments.reading import accurate_moments
from fastlr._core.prediction import predict
from fastlr._solvers import plan
from fastlr._solvers.ridge_path.bands import COPIES
from fastlr._solvers.ridge_path.per_target import Ridge, ridge_of
from fastlr._solvers.ridge_path.scores import Tally, row_sums
from fastlr._solvers.ridge_path.tall import TableRidge
from fastlr._solvers.ridge_path.tall_rows import leave_one_out_tall
from fastlr._solvers.ridge_path.wide import RowRidge
from fastlr._solvers.ridge_problem import RidgeOptions

# Targets times penalties at a time, where each pair has sums of its own.
_PAIRS_APART = 1 << 15


@dataclass(slots=True, eq=False)
class RowsLeftOut:
    """`rows` are those of positive weight. If it `refits`, each is left out of the columns' scales too."""

    data: Dataset
    rows: Rows
    ridge: Ridge
    refits: bool
    _on_rows: RowRidge | None = None

    @classmethod
    def of(cls, data: Dataset, rows: Rows, options: RidgeOptions, refits: bool) -> "RowsLeftOut":
        if plan.leave_one_out(data.X, len(rows)) == routes.TABLE:
            return cls(data, rows, TableRidge(accurate_moments(data, options.n_jobs), options), refits)
        ridge = RowRidge(data, options)
        return cls(data, rows, ridge, refits, ridge)

    def count(self, tally: Tally, errors: Floats | None = None) -> None:
        """Adds every target to the tally. `errors` gets each row's, as (penalties, rows, targets)."""
        n_targets, apart = self.data.n_targets, tally.keeps_apart
        step = max(_PAIRS_APART // len(tally.alphas), 256) if apart else n_targets
        size, deviation = self.ridge.target_sizes()
        for chosen in (slice(start, start + step) for start in range(0, n_targets, step)):
            unit = np.where(size[chosen] > 0, size[chosen], 1.0) if apart else np.array([size.max() or 1.0])
            own = None if errors is None else errors[:, :, chosen]
            sums = self._sums(tally, chosen if step < n_targets else None, unit, own)
            tally.add_rows(sums, len(self.rows), (deviation[chosen] / unit) ** 2, unit)
            if own is not None:
                own *= unit

    def fill_in_absent(self, alphas: Floats, errors: Floats) -> None:
        """A row of weight 0 is out of every fit already."""
        if len(absent := np.delete(np.arange(self.data.n_rows), as_key(self.rows))):
            errors[:, absent] = _errors_at(self.ridge, alphas, self.data.take(absent))

    def _sums(self, tally: Tally, chosen: slice | None, unit: Floats, errors: Floats | None) -> Floats:
        alphas, apart = tally.alphas, tally.keeps_apart
        data = self.data if chosen is None else self.data.of_targets(chosen)
        if self.refits:
            return self._refit(data, alphas, unit, apart, errors)
        if self._on_rows is None:
            assert isinstance(self.ridge, TableRidge)
            self.ridge.bands(alphas)
            ridge = self.ridge if chosen is None else self.ridge.of_targets(chosen)
            if (sums := leave_one_out_tall(data, ridge, alphas, unit, apart, errors)) is not None:
                return sums
            refuse_huge_square(len(self.rows), COPIES)
            self._on_rows = RowRidge(self.data, self.ridge.options)
        self._on_rows.decompose(alphas)
        on_rows = self._on_rows if chosen is None else self._on_rows.of_targets(chosen)
        sums = np.empty((4, len(alphas), len(unit)))
        for positions, found in on_rows.leave_one_out(alphas, unit):
            sums[:, positions] = row_sums(on_rows.problem.A.root_weights**2, found, apart, tally.rule == "min")
            if errors is not None:
                errors[positions[:, None], as_index(self.rows)] = found.swapaxes(0, 1)
        return sums

    def _refit(self, data: Dataset, alphas: Floats, unit: Floats, apart: bool, errors: Floats | None) -> Floats:
        data, found = data.by_rows().as_floats(), np.empty((len(alphas), len(self.rows), data.n_targets))
        rows = as_index(self.rows)
        for k, row in enumerate(rows.tolist()):
            others = ridge_of(data.take(np.delete(rows, k)), self.ridge.options)
            found[:, k] = _errors_at(others, alphas, data.take(slice(row, row + 1)))[:, 0] / unit
        if errors is not None:
            errors[:, rows] = found
        weights = np.ones(len(rows)) if data.weights is None else data.weights[rows] / np.float64(data.weights.max())
        return row_sums(weights / weights.sum(), found.swapaxes(0, 1), apart)


def _errors_at(ridge: Ridge, alphas: Floats, data: Dataset) -> Floats:
    """Of other rows, as (penalties, rows, targets)."""
    coef, intercept = ridge.path(alphas)
    fitted = predict(data.X, coef.reshape(-1, coef.shape[2]), intercept.ravel(), 1)
    return (data.targets()[:, :, None] - fitted.reshape(data.n_rows, *intercept.shape)).transpose(2, 0, 1)
