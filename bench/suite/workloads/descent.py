"""Gradient descent, full-batch and stochastic."""

import sys
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np
from sklearn import linear_model

import fastlr
import textbook
from suite import reference
from suite.workload import OURS, Cost, Entries, Entry, contender
from suite.workloads.least_squares import Line, LinearFit

EPOCHS = 5, 10, 20, 40, 80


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
class ConstantRate(Stochastic):
    """Both libraries take the same steps, but for their order."""

    def steps(self, library: Any) -> Entry:
        variance = 100 if self.problem.dtype.startswith("int") else 1
        schedule = {"learning_rate": "constant", "eta0": 0.1 / (variance * self.problem.columns)}
        return self.entry(library.SGDRegressor(penalty=None, max_iter=5, tol=None, random_state=0, **schedule))

    @contender(OURS)
    def ours(self) -> Entries:
        yield self.steps(fastlr)

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        yield self.steps(linear_model)


@dataclass
class PenalisedStochastic(LinearFit):
    """To within a thousandth of y's variance of the least objective, under scikit-learn's default penalty.

    Each library takes the fewest epochs that get there: fastlr at its automatic rate, and scikit-learn at the best of
    a few that were tuned for rows of length 1.
    """

    alpha: float = 1e-4

    @cached_property
    def expected(self) -> Line:
        return reference.ridge(self.data.values, self.data.y, None, self.alpha * self.problem.rows)

    def objective(self, line: Line) -> float:
        coef = np.ravel(line[0])
        return np.mean((self.data.y - self.data.values @ coef - line[1]) ** 2) + self.alpha * np.square(coef).sum()

    def error(self, answer: Line) -> float:
        return (self.objective(answer) - self.objective(self.expected)) / self.data.y.var()

    def tolerance(self, name: str) -> float:
        return 1e-3

    def cost(self) -> Cost:
        return Cost(5)

    @contender(OURS)
    def ours(self) -> Entries:
        for epochs in EPOCHS:
            yield self.entry(fastlr.SGDRegressor(alpha=self.alpha, max_iter=epochs, tol=None, random_state=0))

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        for epochs in EPOCHS:
            for schedule, eta0 in [("constant", 0.1), ("constant", 0.03), ("invscaling", 0.5)]:
                options = {"learning_rate": schedule, "eta0": eta0, "max_iter": epochs, "tol": None}
                yield self.entry(linear_model.SGDRegressor(alpha=self.alpha, random_state=0, **options))


@dataclass
class DefaultSchedule(PenalisedStochastic):
    """Five epochs of scikit-learn's default steps. They end far from the optimum, so half the way counts."""

    def steps(self, library: Any) -> Entry:
        return self.entry(library.SGDRegressor(alpha=self.alpha, eta0=0.01, max_iter=5, tol=None, random_state=0))

    def tolerance(self, name: str) -> float:
        return self.error((np.zeros(self.problem.columns), 0.0)) / 2

    @contender(OURS)
    def ours(self) -> Entries:
        yield self.steps(fastlr)

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        yield self.steps(linear_model)


@dataclass
class AnyStochastic(Stochastic):
    """To within twice the error that fastlr has after five epochs, or a thousandth of y's variance if that is more.

    Each library takes the fewest epochs that get there, and scikit-learn the best of a few rates.
    """

    peers_may_fall_short = True

    def ours_after(self, epochs: int) -> Entry:
        return self.entry(fastlr.SGDRegressor(max_iter=epochs, tol=None, random_state=0))

    @cached_property
    def reach(self) -> float:
        entry = self.ours_after(5)
        return max(2 * self.error(entry.read(entry.call())), 1e-3)

    def tolerance(self, name: str) -> float:
        """At some shapes five epochs cannot come close, but they must beat predicting the mean."""
        return min(self.reach, 1.0) if name == OURS else self.reach

    def cost(self) -> Cost:
        return Cost()

    def schedules(self) -> list[dict[str, Any]]:
        """scikit-learn's default rate, and some that suit the length of the rows."""
        values = self.data.values
        row_square = 1 + np.square(values.data if self.problem.is_sparse else values).sum() / self.problem.rows
        rates = [share / row_square for share in (1, 0.1, 0.01)] + [0.01] * bool(row_square < 1000)
        return [{"penalty": None, "eta0": eta0, "random_state": 0} for eta0 in rates]

    @contender(OURS)
    def ours(self) -> Entries:
        return (self.ours_after(epochs) for epochs in (1, 2, 3, 5))

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        for epochs, schedule in product((1, 2, 3, *EPOCHS), self.schedules()):
            yield self.entry(linear_model.SGDRegressor(max_iter=epochs, tol=None, **schedule))


@dataclass
class AnyConstantRate(ConstantRate):
    """The steps are the same, so any finite answer counts. On sparse X, scikit-learn's intercept lags far behind."""

    def tolerance(self, name: str) -> float:
        return sys.float_info.max
