"""Data that comes a chunk at a time."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn import linear_model, preprocessing

import fastlr
from suite.workload import OURS, Cost, Entries, Entry, Formula, Workload, contender
from suite.workloads.descent import AnyStochastic
from suite.workloads.least_squares import Fit, LinearFit, line_of

IN_MEMORY = "fits in memory"


@dataclass
class Chunked(Workload):
    """The data goes by `passes` times."""

    chunk: int = 100_000
    passes: int = 1

    def streaming(self, make: Any, read: Any = line_of) -> Entry:
        X, y = self.data.X, self.data.y
        chunks = [(X[at : at + self.chunk], y[at : at + self.chunk]) for at in range(0, len(y), self.chunk)]

        def stream() -> Any:
            model = make()
            for chunk in chunks * self.passes:
                model.partial_fit(*chunk)
            return model

        return Entry(stream, read)


@dataclass
class Stream(Chunked, LinearFit):
    """Further passes leave the least-squares line as it is."""

    def cost(self) -> Cost:
        return Cost(self.passes, self.passes * self.gram_flops())

    @contender(OURS)
    def ours(self) -> Entries:
        yield self.streaming(self.model)

    @contender("intelex")
    def intelex(self) -> Entries:
        from sklearnex.linear_model import IncrementalLinearRegression

        if not self.problem.is_sparse:
            yield self.streaming(IncrementalLinearRegression)

    @contender(IN_MEMORY)
    def in_memory(self) -> Entries:
        fit = self.entry(self.model()).call
        yield Entry(lambda: [fit() for _ in range(self.passes)][-1], line_of)


@dataclass
class StochasticStream(Chunked, AnyStochastic):
    """The passes are fixed, so scikit-learn can choose only its rate."""

    def ours_after(self, epochs: int) -> Entry:
        return self.streaming(partial(fastlr.SGDRegressor, random_state=0))

    @contender(OURS)
    def ours(self) -> Entries:
        yield self.ours_after(self.passes)

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        for schedule in self.schedules():
            yield self.streaming(partial(linear_model.SGDRegressor, **schedule))


def _mean_and_variance(scaler: Any) -> tuple[np.ndarray, np.ndarray]:
    return scaler.mean_, scaler.var_


@dataclass
class ScaleStream(Chunked, Formula):
    def formula(self) -> tuple[np.ndarray, np.ndarray]:
        return self.data.values.mean(axis=0), self.data.values.var(axis=0)

    @contender(OURS)
    def ours(self) -> Entries:
        yield self.streaming(fastlr.StandardScaler, _mean_and_variance)

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        yield self.streaming(preprocessing.StandardScaler, _mean_and_variance)


@dataclass
class FromMoments(Fit):
    """The rows are summarised, and ridge is solved from the summary. The peers fit in one step."""

    alpha: float = 1.0

    @contender(OURS)
    def ours(self) -> Entries:
        data = self.data
        yield Entry(lambda: self.model().fit_moments(fastlr.Moments.from_data(data.X, data.y, data.weights)), line_of)
