"""Using a fitted model, and scaling columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import linear_model, metrics, preprocessing

import fastlr
from suite.problems import DENSE_FORMS
from suite.workload import OURS, Cost, Entries, Entry, Formula, contender


def _as_matrix(X: Any) -> Any:
    return X if hasattr(X, "tocsr") else np.asarray(X)


@dataclass
class Predict(Formula):
    """The first `rows` rows, or all of them."""

    rows: int | None = None

    @cached_property
    def model(self) -> Any:
        return fastlr.Ridge().fit(self.data.X, self.data.y)

    @cached_property
    def twin(self) -> linear_model.Ridge:
        return self.model.to_sklearn()

    @cached_property
    def X(self) -> Any:
        return DENSE_FORMS[self.problem.form](self.data.values[: self.rows]) if self.rows else self.data.X

    def formula(self) -> np.ndarray:
        return self.data.values[: self.rows] @ self.model.coef_.T + self.model.intercept_

    def cost(self) -> Cost:
        return Cost(passes=0 if self.rows else 1)

    @contender(OURS)
    def ours(self) -> Entries:
        model, X = self.model, self.X
        yield Entry(lambda: model.predict(X))

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        model, X = self.twin, self.X
        yield Entry(lambda: model.predict(X))

    @contender("NumPy")
    def numpy(self) -> Entries:
        X, w, b = self.X, self.model.coef_.T, self.model.intercept_
        yield Entry((lambda: X @ w + b) if isinstance(X, np.ndarray) else lambda: _as_matrix(X) @ w + b)


@dataclass
class PredictOne(Predict):
    rows: int | None = 1

    @contender(OURS)
    def ours(self) -> Entries:
        model, x = self.model, self.data.values[0]
        yield Entry(lambda: model.predict_one(x))

    @contender("NumPy")
    def numpy(self) -> Entries:
        x, w, b = self.data.values[0], self.model.coef_, self.model.intercept_
        yield Entry(lambda: x @ w + b)


@dataclass
class Score(Predict):
    def formula(self) -> float:
        return metrics.r2_score(self.data.y, super().formula(), sample_weight=self.data.weights)

    def entry(self, model: Any) -> Entry:
        data = self.data
        return Entry(lambda: model.score(data.X, data.y, data.weights))

    @contender(OURS)
    def ours(self) -> Entries:
        yield self.entry(self.model)

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        yield self.entry(self.twin)

    @contender("NumPy")
    def numpy(self) -> Entries:
        yield from ()


@dataclass
class Metric(Formula):
    name: str = "r2_score"

    def entry(self, library: Any) -> Entry:
        metric, y, weights = getattr(library, self.name), self.data.y, self.data.weights
        predicted = np.round(y)
        return Entry(lambda: metric(y, predicted, sample_weight=weights))

    def formula(self) -> float:
        return self.entry(metrics).call()

    def error(self, answer: float) -> float:
        """An R² near 0 has no digits of its own to compare."""
        return abs(answer - self.expected) if self.name == "r2_score" else super().error(answer)

    def cost(self) -> Cost:
        return Cost(passes=2 * self.data.y.nbytes / self.data.nbytes)

    @contender(OURS)
    def ours(self) -> Entries:
        yield self.entry(fastlr)

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        yield self.entry(metrics)


@dataclass
class Scale(Formula):
    def formula(self) -> np.ndarray:
        return preprocessing.scale(self.data.values)

    def tolerance(self, name: str) -> float:
        """float32 stays float32."""
        return 1e-6 if self.problem.dtype == "float32" else super().tolerance(name)

    def cost(self) -> Cost:
        return Cost(passes=3)

    @contender(OURS)
    def ours(self) -> Entries:
        X = self.data.X
        yield Entry(lambda: fastlr.StandardScaler().fit_transform(X))

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        X = self.data.X
        yield Entry(lambda: preprocessing.StandardScaler().fit_transform(X))
