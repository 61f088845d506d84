"""A fit per group or per window. A sample of the fits is checked against separate ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import fastlr
from suite.problems import named_columns
from suite.reference import relative_error, with_ones
from suite.workload import OURS, Cost, Entries, Entry, Workload, contender

_CHECKED_FITS = 200


def _texts(codes: np.ndarray) -> np.ndarray:
    """They sort as the codes do."""
    count = int(codes.max()) + 1
    return np.array([f"store-{code:0{len(str(count))}}" for code in range(count)])[codes]


# How a user might hold the labels. With all but the first, the groups' rows are shuffled.
LABELS: dict[str, Callable[[np.ndarray], Any]] = {
    "consecutive": np.asarray,
    "integers": np.asarray,
    "NumPy text": _texts,
    "pandas text": lambda codes: pd.Series(_texts(codes)),
    "Polars text": lambda codes: pl.Series(_texts(codes)),
    "Arrow text": lambda codes: pa.array(_texts(codes)),
    "pandas categorical": lambda codes: pd.Series(_texts(codes), dtype="category"),
    "Polars categorical": lambda codes: pl.Series(_texts(codes), dtype=pl.Categorical),
}


def _lines(fits: Any) -> np.ndarray:
    return np.column_stack([fits.intercept, fits.coef])


def _lines_of_frame(frame: pl.DataFrame) -> np.ndarray:
    return np.roll(frame["coefficients"].struct.unnest().to_numpy(), 1, axis=1)


@dataclass
class ManyFits(Workload):
    """An answer has a row per fit, with the intercept first. Each fit has `size` rows."""

    size: int = 50

    def rows_of_fits(self) -> dict[int, Any]:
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

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame(named_columns(self.data.values) | {"y": self.data.y})

    def polars_input(self, method: str, **options: Any) -> tuple[pl.DataFrame, pl.Expr]:
        import polars_ols  # noqa: F401 (it adds the least_squares namespace)

        frame, fit = self.frame(), getattr(pl.col("y").least_squares, method)
        return frame, fit(*frame.columns[:-1], add_intercept=True, mode="coefficients", **options)


@dataclass
class Grouped(ManyFits):
    """Groups of equal size, which is what batched NumPy needs. The last may be short. `labels` is a key of LABELS."""

    labels: str = "consecutive"

    @cached_property
    def codes(self) -> np.ndarray:
        codes = np.arange(self.problem.rows) // self.size
        return codes if self.labels == "consecutive" else np.random.default_rng(0).permutation(codes)

    @cached_property
    def groups(self) -> Any:
        return LABELS[self.labels](self.codes)

    @property
    def full_groups(self) -> int:
        return self.problem.rows // self.size

    def rows_of_fits(self) -> dict[int, Any]:
        order = np.argsort(self.codes, kind="stable")
        return {g: order[g * self.size : (g + 1) * self.size] for g in self.sample(0, self.full_groups)}

    def tiny(self) -> Self:
        return replace(super().tiny(), size=min(self.size, 100))

    def by_label(self, frame: pl.DataFrame, fit: pl.Expr, read: Callable[[pl.DataFrame], np.ndarray]) -> Entry:
        frame = frame.with_columns(label=pl.Series(self.groups))
        return Entry(lambda: frame.group_by("label").agg(fit), lambda fits: read(fits.sort("label")))

    @contender(OURS)
    def ours(self) -> Entries:
        data, groups = self.data, self.groups
        yield Entry(lambda: fastlr.fit_grouped(data.X, data.y, groups), _lines)

    @contender("polars-ols")
    def polars_ols(self) -> Entries:
        yield self.by_label(*self.polars_input("ols", solve_method="chol"), _lines_of_frame)

    @contender("polars-ds")
    def polars_ds(self) -> Entries:
        import polars_ds

        frame = self.frame()
        fit = polars_ds.lin_reg(*frame.columns[:-1], target="y", add_bias=True).alias("line")
        yield self.by_label(frame, fit, lambda fits: np.roll(fits["line"].to_list(), 1, axis=1))

    @contender("NumPy")
    def numpy(self) -> Entries:
        count, shape = self.full_groups * self.size, (self.full_groups, self.size, -1)

        def batched() -> np.ndarray:
            rows = slice(count) if self.labels == "consecutive" else np.argsort(self.groups)[:count]
            design = with_ones(np.asarray(self.data.X)[rows]).reshape(shape)
            flipped = design.transpose(0, 2, 1)
            return np.linalg.solve(flipped @ design, flipped @ self.data.y[rows].reshape(shape))

        if isinstance(self.groups, np.ndarray):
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


@dataclass
class RollingPanel(ManyFits):
    """Windows within groups, on rows that come day by day. fastlr's answer has the standard errors after the line."""

    n_groups: int = 2000

    @cached_property
    def labels(self) -> np.ndarray:
        return np.arange(self.problem.rows) % self.n_groups

    def rows_of_fits(self) -> dict[int, Any]:
        reach = (self.size - 1) * self.n_groups
        return {t: slice(t - reach, t + 1, self.n_groups) for t in self.sample(reach, self.problem.rows)}

    def error(self, answer: np.ndarray) -> float:
        terms = self.problem.columns + 1
        worst = [super().error(answer[:, :terms])]
        for fit, rows in self.rows_of_fits().items() if answer.shape[1] > terms else ():
            design = with_ones(self.data.values[rows])
            variance = np.linalg.lstsq(design, self.data.y[rows], rcond=None)[1] / (self.size - terms)
            expected = np.sqrt(variance * np.linalg.inv(design.T @ design).diagonal())
            worst.append(relative_error(answer[fit, terms:], expected))
        return np.max(worst)

    def tiny(self) -> Self:
        return replace(super().tiny(), size=min(self.size, 30), n_groups=min(self.n_groups, 4))

    @contender(OURS)
    def ours(self) -> Entries:
        data, labels = self.data, self.labels
        days = np.datetime64("2020-01-01") + np.arange(self.problem.rows) // self.n_groups
        yield Entry(
            lambda: fastlr.fit_rolling(data.X, data.y, self.size, groups=labels, times=days),
            lambda fits: np.column_stack([_lines(fits), fits.intercept_std_err, fits.std_err]),
        )

    @contender("polars-ols")
    def polars_ols(self) -> Entries:
        frame, fit = self.polars_input("rolling_ols", window_size=self.size)
        frame = frame.with_columns(label=self.labels)
        yield Entry(lambda: frame.select(fit.over("label")), _lines_of_frame)
