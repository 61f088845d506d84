"""A penalty for each of many targets. Each answer is judged on a sample of the targets, against plain refits."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import linear_model

import fastlr
from suite import reference
from suite.workload import OURS, Cost, Entries, Entry, Workload, contender
from suite.workloads.least_squares import line_error

HIMALAYA = "himalaya"

_JUDGED = 8


@dataclass
class RidgePerTarget(Workload):
    """The error is that of the fits, or the share by which a chosen α misses the least held-out error."""

    cv: int | None = None
    n_alphas: int = 10

    @property
    def alphas(self) -> np.ndarray:
        return np.logspace(-2, 5, self.n_alphas)

    def entry(self, model: Any, read: Any = lambda fit: (fit.alpha_, fit.coef_, fit.intercept_)) -> Entry:
        X, Y = self.data.X, self.data.y
        return Entry(lambda: model.fit(X, Y), read)

    @contender(OURS)
    def ours(self) -> Entries:
        scoring = self.cv and "neg_mean_squared_error"  # himalaya's
        yield self.entry(fastlr.RidgeCV(self.alphas, cv=self.cv, scoring=scoring, alpha_per_target=True))

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        if self.cv is None:
            yield self.entry(linear_model.RidgeCV(self.alphas, alpha_per_target=True))

    @contender(HIMALAYA)
    def himalaya(self) -> Entries:
        from himalaya.ridge import RidgeCV

        if self.cv:
            model = RidgeCV(self.alphas, fit_intercept=True, cv=self.cv)
            yield self.entry(model, lambda fit: (fit.best_alphas_, fit.coef_.T, fit.intercept_))

    @cached_property
    def held_out(self) -> np.ndarray:
        """The mean squared errors, as (penalties, judged targets)."""
        X, Y = self.data.values, self.data.y[:, :_JUDGED]
        if self.cv is None:
            left, lengths, _ = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
            shrunk = [left * (lengths**2 / (lengths**2 + alpha)) for alpha in self.alphas]
            residuals = [Y - Y.mean(axis=0) - part @ (left.T @ Y) for part in shrunk]
            slacks = [1 - 1 / len(X) - (part * left).sum(axis=1, keepdims=True) for part in shrunk]
            return np.square(np.divide(residuals, slacks)).mean(axis=1)
        errors = np.zeros((self.n_alphas, Y.shape[1]))
        for test in np.array_split(np.arange(len(X)), self.cv):
            X_train, Y_train = np.delete(X, test, axis=0), np.delete(Y, test, axis=0)
            x_mean, y_mean = X_train.mean(axis=0), Y_train.mean(axis=0)
            gram, cross = (X_train - x_mean).T @ (X_train - x_mean), (X_train - x_mean).T @ Y_train
            for own, alpha in zip(errors, self.alphas, strict=True):
                coef = np.linalg.solve(gram + alpha * np.eye(len(gram)), cross)
                own += np.square(Y[test] - y_mean - (X[test] - x_mean) @ coef).mean(axis=0)
        return errors

    def error(self, answer: Any) -> float:
        errors = []
        for losses, y, alpha, *line in zip(self.held_out.T, self.data.y.T, *answer, strict=False):
            chosen = np.abs(np.log(self.alphas / alpha)).argmin()
            errors.append(line_error(line, reference.ridge(self.data.values, y, None, self.alphas[chosen])))
            errors.append(losses[chosen] / losses.min() - 1)
        return max(errors)

    def tolerance(self, name: str) -> float:
        """himalaya centres each fold by the means of all rows, so it may choose a neighbouring α."""
        return 1e-3 if name == HIMALAYA else super().tolerance(name)

    def cost(self) -> Cost:
        rows, columns, targets = self.problem.rows, self.problem.columns, self.problem.targets
        scoring = self.n_alphas * (self.cv * columns / 2 if self.cv else rows)
        return Cost(flops=self.gram_flops() + 2 * columns * targets * (rows + scoring))
