"""Least squares and ridge. The error is relative to a reference solution."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastlr
import textbook
from suite import reference
from suite.workload import OURS, Cost, Entries, Entry, Workload, contender

Line = tuple[Any, Any]
BARE, READING = "bare NumPy", "reading the data"

_LARGEST_SQUARE = 5000  # columns beyond which a peer that forms XᵀX takes minutes


def line_of(model: Any) -> Line:
    return model.coef_, model.intercept_


def fitting(model: Any, X: Any, y: Any, weights: Any = None, read: Any = line_of) -> Entry:
    options = {} if weights is None else {"sample_weight": weights}
    return Entry(lambda: model.fit(X, y, **options), read)


def normal_equations(X: Any, y: Any, weights: Any, alpha: float) -> Line:
    """As a NumPy user in a hurry writes them: no copy of X unless there are weights, and no checks."""
    X = X if sparse.issparse(X) else np.asarray(X)
    X = X if X.dtype.kind == "f" else X.astype(np.float64)
    weighted = X if weights is None else sparse.diags(weights) @ X
    weights = np.ones(len(y), X.dtype) if weights is None else weights
    total = weights.sum(dtype=np.float64)
    x_mean, y_mean = weights @ X / total, weights @ y / total
    gram = np.asarray(weighted.T @ X - total * np.outer(x_mean, x_mean))
    gram.flat[:: len(gram) + 1] += alpha
    coef = np.linalg.solve(gram, weighted.T @ y - total * np.multiply.outer(x_mean, y_mean))
    return coef.T, y_mean - x_mean @ coef


@dataclass
class LinearFit(Workload):
    """What the answer should be, for a workload whose result is the least-squares or ridge line."""

    alpha: float = 0.0

    def model(self, library: Any = fastlr, **options: Any) -> Any:
        return library.Ridge(self.alpha, **options) if self.alpha else library.LinearRegression(**options)

    def entry(self, model: Any, read: Any = line_of) -> Entry:
        return fitting(model, self.data.X, self.data.y, self.data.weights, read)

    @cached_property
    def expected(self) -> Line:
        return reference.ridge(self.data.values, self.data.y, self.data.weights, self.alpha)

    def error(self, answer: Line) -> float:
        return line_error(answer, self.expected)

    def cost(self) -> Cost:
        rows, columns, targets = self.problem.rows, self.problem.columns, self.problem.targets
        return Cost(flops=self.gram_flops() + 2 * rows * columns * (targets - 1) * self.problem.density)


def line_error(found: Line, expected: Line) -> float:
    return reference.relative_error(np.append(*found), np.append(*expected))


@dataclass
class Fit(LinearFit):
    @contender(OURS)
    def ours(self) -> Entries:
        yield self.entry(self.model())

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        yield self.entry(self.model(linear_model))
        for tol in (1e-8, 1e-15):
            yield self.entry(self.model(linear_model, tol=tol))

    @contender("scikit-learn Ridge(0)")
    def unpenalised_ridge(self) -> Entries:
        if not self.alpha:
            yield self.entry(linear_model.Ridge(0.0))

    @contender("intelex")
    def intelex(self) -> Entries:
        import sklearnex.linear_model

        if self.problem.columns <= _LARGEST_SQUARE:
            yield self.entry(self.model(sklearnex.linear_model))

    @contender("NumPy")
    def numpy(self) -> Entries:
        data = self.data
        if self.problem.columns <= min(self.problem.rows, _LARGEST_SQUARE):
            yield Entry(lambda: normal_equations(data.X, data.y, data.weights, self.alpha))


@dataclass
class TextbookFit(Fit):
    @contender("explicit inverse")
    def explicit_inverse(self) -> Entries:
        X, y = self.data.X, self.data.y
        yield Entry(lambda: textbook.normal_equation(X, y))


@dataclass
class BareFit(LinearFit):
    """Against a formula that neither checks its input nor fits an intercept."""

    @contender(OURS)
    def ours(self) -> Entries:
        yield self.entry(self.model())

    @contender(BARE)
    def bare(self) -> Entries:
        X, y = self.data.X, self.data.y
        yield Entry(lambda: np.linalg.solve(X.T @ X, X.T @ y), lambda coef: (coef, None))

    def error(self, answer: Line) -> float:
        """The formula's answer is right if its residuals are orthogonal to X."""
        if answer[1] is not None:
            return super().error(answer)
        X, y = self.data.values, self.data.y
        return reference.relative_error((X @ answer[0]) @ X, y @ X)


@dataclass
class NarrowFit(LinearFit):
    """Against a sum of squares of as many bytes as X, y and the weights hold."""

    @contender(OURS)
    def ours(self) -> Entries:
        yield self.entry(self.model())

    @contender(READING)
    def reading(self) -> Entries:
        ones = np.ones(self.data.nbytes // 8 + self.problem.rows * (1 + self.problem.weighted))
        yield Entry(lambda: ones.dot(ones), lambda total: total / len(ones))

    def error(self, answer: Line | float) -> float:
        return super().error(answer) if isinstance(answer, tuple) else abs(answer - 1)


@dataclass
class StandardizedFit(LinearFit):
    @contender(OURS)
    def ours(self) -> Entries:
        yield self.entry(self.model(standardize=True))

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        def in_units_of_x(pipeline: Any) -> Line:
            coef = pipeline[1].coef_ / pipeline[0].scale_
            return coef, pipeline[1].intercept_ - coef @ pipeline[0].mean_

        yield self.entry(make_pipeline(StandardScaler(), self.model(linear_model)), in_units_of_x)

    @cached_property
    def expected(self) -> Line:
        spread = self.data.values.std(axis=0)
        coef, intercept = reference.ridge(self.data.values / spread, self.data.y, None, self.alpha)
        return coef / spread, intercept


@dataclass
class CollinearFit(Fit):
    """For the "collinear" problem, whose second column is nearly its first."""

    @cached_property
    def expected(self) -> Line:
        # The difference of two close numbers is exact, and gives an equivalent, well-conditioned problem.
        X, scale = self.data.values.copy(), 2.0**23
        X[:, 1] = (X[:, 1] - X[:, 0]) * scale
        coef, intercept = reference.ridge(X, self.data.y, self.data.weights, 0.0)
        coef[:, 1] *= scale
        coef[:, 0] -= coef[:, 1]
        return coef, intercept

    def tolerance(self, name: str) -> float:
        """The target names scikit-learn's default fit as the rival, right or wrong."""
        return np.inf if name == "scikit-learn" else super().tolerance(name)


@dataclass
class RidgeCV(LinearFit):
    """The error is that of the final fit, at whichever α was chosen."""

    cv: int | None = None

    def search(self, library: Any) -> Entry:
        model = library.RidgeCV(alphas=np.logspace(-4, 4, 50), cv=self.cv)
        return self.entry(model, read=lambda fitted: fitted)

    @contender(OURS)
    def ours(self) -> Entries:
        yield self.search(fastlr)

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        yield self.search(linear_model)

    def error(self, answer: Any) -> float:
        expected = reference.ridge(self.data.values, self.data.y, self.data.weights, answer.alpha_)
        return line_error(line_of(answer), expected)
