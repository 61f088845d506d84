"""The options of stochastic descent, and what it remembers from one call to the next."""

import math
from dataclasses import dataclass, field

import numpy as np

from fastlr._core.data import Floats, Indices
from fastlr._kernels import hypotenuses
from fastlr._solvers.descent.sample import Sample


@dataclass(slots=True, frozen=True)
class StochasticOptions:
    """Update t has the rate eta0/(1 + pace·(t − 1))^power, or an automatic one if `eta0` is None.

    An `adaptive` rate falls whenever progress stalls. A `guarded` one shortens the steps that would magnify an error.
    The penalty is l1·‖w‖₁ + l2·‖w‖²/2. The average starts after `average_from` updates; a `seed` of None keeps
    the rows in order.
    """

    eta0: float | None
    power: float
    pace: float
    adaptive: bool
    guarded: bool
    l1: float
    l2: float
    average_from: int | None
    seed: int | None
    fit_intercept: bool
    n_jobs: int | None


@dataclass(slots=True, eq=False)
class State:
    """Everything is in the user's units. `current` and `average` hold the coefficients, then the intercept.

    `mean` and `std` are those of [X, y] over the rows seen; only automatic rates keep them.
    """

    current: Floats
    average: Floats | None = None
    n_averaged: int = 0
    updates: int = 0
    n_rows: int = 0
    mean_weight: float = 0.0
    mean: Floats | None = None
    std: Floats | None = None
    losses: list[float] = field(default_factory=list)
    route: str = ""

    @property
    def answer(self) -> Floats:
        return self.current if self.average is None else self.average

    def observe(self, sample: Sample, with_spread: bool) -> float:
        """Counts the sample's rows among those seen, and returns their share of the weight."""
        rows = self.n_rows + sample.n_rows
        added = sample.n_rows / rows / sample.weight_scale
        self.n_rows, self.mean_weight = rows, self.mean_weight * (self.n_rows / rows) + added
        share = added / self.mean_weight
        if not with_spread:
            return share
        mean, std = sample.spread.mean, sample.spread.std
        if self.mean is not None and self.std is not None:
            gap = mean - self.mean
            within = hypotenuses(self.std * (1 - share) ** 0.5, std * share**0.5)
            mean, std = self.mean + share * gap, hypotenuses(within, gap * (share * (1 - share)) ** 0.5)
        self.mean, self.std = mean, std
        return share

    def forget(self, decay: float) -> None:
        """Rounding up lets the counts of a stream of single rows settle at 1/(1 − decay)."""
        counts = self.n_rows, self.updates, self.n_averaged
        self.n_rows, self.updates, self.n_averaged = (math.ceil(count * decay) for count in counts)

    def spread_out(self, places: Indices, n_columns: int) -> None:
        """Moves the columns to these places. Those in between were zero in all the rows so far."""
        for name in "current", "average", "mean", "std":
            if (values := getattr(self, name)) is not None:
                setattr(self, name, wider := np.zeros(n_columns + 1))
                wider[np.append(places, [-1])] = values

    def add_to_average(self, mean: Floats, count: int) -> None:
        self.n_averaged += count
        old = mean if self.average is None else self.average
        self.average = old + (mean - old) * (count / self.n_averaged)
