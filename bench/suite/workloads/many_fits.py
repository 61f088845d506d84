"""A fit per group or per window. A sample of the fits is checked against separate ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

import fastlr
from suite.problems import named_columns
from suite.reference import relative_error, with_ones
from suite.workload import OURS, Cost, Entries, Entry, Workload, contender

_CHECKED_FITS = 200


def _lines(fits: Any) -> np.ndarray:
    return np.column_stack([fits.intercept, fits.coef])


def _lines_of_frame(frame: pl.DataFrame) -> np.ndarray:
    return np.roll(frame["coefficients"].struct.unnest().to_numpy(), 1, axis=1)


@dataclass
class ManyFits(Workload):
    """An answer has a row per fit, with the intercept first. Each fit has `size` rows."""

    size: int = 50

    def rows_of_fits(self) -> dict[int, slice]:
        raise NotImplementedError

    def sample(self, start: int, stop: int) -> list[int]:
        return np.linspace(start, stop - 1, _CHECKED_FITS, dtype=int).tolist()

    def error(self, answer: np.ndarray) -> float:
        X, y = self.data.values, self.data.y
        return np.max(
            [
                relative_error(answer[fit], np.linalg.lstsq(with_ones(X[rows]), y[rows], rcond=None)[0])
                for fit, rows in self.rows_of_fits().items()
            ]
        )

    def cost(self) -> Cost:
        return Cost(flops=self.gram_flops())

    def polars_input(self, method: str, **options: Any) -> tuple[pl.DataFrame, pl.Expr]:
        import polars_ols  # noqa: F401 (it adds the least_squares namespace)

        columns = named_columns(self.data.values)
        fit = getattr(pl.col("y").least_squares, method)
        expression = fit(*columns, add_intercept=True, mode="coefficients", **options)
        return pl.DataFrame(columns | {"y": self.data.y}), expression


@dataclass
class Grouped(ManyFits):
    """Consecutive groups of equal size, which is what batched NumPy needs. The last may be short."""

    @cached_property
    def labels(self) -> np.ndarray:
        return np.arange(self.problem.rows) // self.size

    @property
    def full_groups(self) -> int:
        return self.problem.rows // self.size

    def rows_of_fits(self) -> dict[int, slice]:
        return {g: slice(g * self.size, (g + 1) * self.size) for g in self.sample(0, self.full_groups)}

    @contender(OURS)
    def ours(self) -> Entries:
        data = self.data
        yield Entry(lambda: fastlr.fit_grouped(data.X, data.y, self.labels), _lines)

    @contender("polars-ols")
    def polars_ols(self) -> Entries:
        frame, fit = self.polars_input("ols", solve_method="chol")
        frame = frame.with_columns(label=self.labels)
        yield Entry(lambda: frame.group_by("label").agg(fit), lambda fits: _lines_of_frame(fits.sort("label")))

    @contender("NumPy")
    def numpy(self) -> Entries:
        rows, shape = self.full_groups * self.size, (self.full_groups, self.size, -1)

        def batched() -> np.ndarray:
            design = with_ones(np.asarray(self.data.X)[:rows]).reshape(shape)
            flipped = design.transpose(0, 2, 1)
            return np.linalg.solve(flipped @ design, flipped @ self.data.y[:rows].reshape(shape))

        yield Entry(batched)


@dataclass
class Rolling(ManyFits):
    def rows_of_fits(self) -> dict[int, slice]:
        return {t: slice(t + 1 - self.size, t + 1) for t in self.sample(self.size - 1, self.problem.rows)}

    @contender(OURS)
    def ours(self) -> Entries:
        data = self.data
        yield Entry(lambda: fastlr.fit_rolling(data.X, data.y, self.size), _lines)

    @contender("polars-ols")
    def polars_ols(self) -> Entries:
        frame, fit = self.polars_input("rolling_ols", window_size=self.size)
        yield Entry(lambda: frame.select(fit), _lines_of_frame)
