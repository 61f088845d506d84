"""Gradient descent, full-batch and stochastic."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from sklearn import linear_model

import fastlr
import textbook
from suite.workload import OURS, Cost, Entries, Entry, contender
from suite.workloads.least_squares import Line, LinearFit


@dataclass
class FullBatch(LinearFit):
    """A fixed number of textbook steps. The error is relative to the same steps in NumPy."""

    epochs: int = 1000
    solver: str = "auto"
    rate: float = 0.01

    def textbook_steps(self) -> Line:
        return textbook.numpy_gradient_descent(self.data.values, self.data.y, self.rate, self.epochs)[:2]

    expected = cached_property(textbook_steps)

    def cost(self) -> Cost:
        per_sample = Cost(self.epochs, 4 * self.epochs * self.data.values.size)
        return per_sample if self.solver == "samples" else Cost(1, min(self.gram_flops(), per_sample.flops))

    @contender(OURS)
    def ours(self) -> Entries:
        options = {"learning_rate": self.rate, "max_iter": self.epochs, "solver": self.solver}
        yield self.entry(fastlr.GDRegressor(tol=None, **options))

    @contender("NumPy")
    def numpy(self) -> Entries:
        yield Entry(self.textbook_steps)


@dataclass
class TextbookFullBatch(FullBatch):
    """The pure-Python loop's rate is 0.001, with 2/n in the gradient."""

    rate: float = 0.002

    @contender("pure Python")
    def pure_python(self) -> Entries:
        data = self.data
        yield Entry(partial(textbook.python_gradient_descent, data.X, data.y, self.rate / 2, self.epochs))


@dataclass
class Stochastic(LinearFit):
    """Five shuffled epochs. The error is the squared error beyond the least, as a share of y's variance."""

    def squared_error(self, line: Line) -> float:
        residual = self.data.y - self.data.values @ np.ravel(line[0]) - line[1]
        return np.average(residual**2, weights=self.data.weights)

    def error(self, answer: Line) -> float:
        return (self.squared_error(answer) - self.squared_error(self.expected)) / self.data.y.var()

    def tolerance(self, name: str) -> float:
        return 0.05

    def cost(self) -> Cost:
        return Cost(5, 5 * 4 * self.data.values.size)

    @contender(OURS)
    def ours(self) -> Entries:
        yield self.entry(fastlr.SGDRegressor(max_iter=5, tol=None, random_state=0))

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        for eta0 in (1e-2, 1e-3, 1e-4):
            model = linear_model.SGDRegressor(penalty=None, eta0=eta0, max_iter=5, tol=None, random_state=0)
            yield self.entry(model)


@dataclass
class TextbookStochastic(Stochastic):
    @contender("pure Python")
    def pure_python(self) -> Entries:
        yield Entry(partial(textbook.python_sgd, self.data.X, self.data.y, epochs=5, power_t=0.25))


@dataclass
class AnyStochastic(Stochastic):
    """At some shapes five epochs cannot come close, so any answer counts that beats predicting the mean."""

    def tolerance(self, name: str) -> float:
        return 1.0
