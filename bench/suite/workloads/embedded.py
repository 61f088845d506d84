"""Fits inside someone else's loop: one row at a time, and from compiled code."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import fastlr
from suite.workload import OURS, Cost, Entries, Entry, Formula, contender

RECURSIVE, NUMBA = "NumPy, recursive", "Numba"


def _line(X: np.ndarray, y: np.ndarray, weights: np.ndarray, alpha: float = 0.0) -> np.ndarray:
    """The coefficients and then the intercept."""
    design = np.column_stack([X, np.ones(len(X))])
    penalty = alpha * np.diag(np.arange(design.shape[1]) < X.shape[1])
    return np.linalg.solve(design.T * weights @ design + penalty, design.T * weights @ y)


@dataclass
class Online(Formula):
    """After a fit on the first half of the rows, each of the others is predicted and then learnt.

    Recursive least squares lets a penalty decay with the rows, so it runs without one; that costs it the same.
    """

    decay: float = 0.99
    alpha: float = 0.0

    @property
    def half(self) -> int:
        return len(self.data.y) // 2

    def weights(self, count: int) -> np.ndarray:
        return self.decay ** np.arange(count)[::-1]

    def formula(self) -> list[np.ndarray]:
        return [_line(self.data.values, self.data.y, self.weights(len(self.data.y)), a) for a in (0.0, self.alpha)]

    def error(self, answer: tuple[np.ndarray, bool]) -> float:
        line, expected = answer[0], self.expected[answer[1]]
        return np.abs(line - expected).max() / np.abs(expected).max()

    def cost(self) -> Cost:
        return Cost(passes=0)

    @contender(OURS)
    def ours(self) -> Entries:
        X, y, half, decay = self.data.values, self.data.y, self.half, self.decay
        model = fastlr.Ridge(self.alpha) if self.alpha else fastlr.LinearRegression()
        rows = list(zip(X[half:], y[half:], strict=True))

        def stream() -> Any:
            for x, target in rows:
                model.predict_one(x)
                model.learn_one(x, target, decay=decay)
            return np.append(model.coef_, model.intercept_), True

        def restart() -> None:
            model.fit(X[:half], y[:half], self.weights(half))

        yield Entry(stream, prepare=restart)

    @contender(RECURSIVE)
    def recursive(self) -> Entries:
        y, half, decay = self.data.y, self.half, self.decay
        X, weights = np.column_stack([self.data.values, np.ones(len(y))]), self.weights(half)
        start = np.linalg.inv(X[:half].T * weights @ X[:half]), _line(X[:half, :-1], y[:half], weights)
        rows = list(zip(X[half:], y[half:], strict=True))

        def stream() -> Any:
            inverse, coef = (start[0] + start[0].T) / 2, start[1].copy()
            for x, target in rows:
                error = target - x @ coef
                gain = inverse @ x
                scale = decay + x @ gain
                coef += gain * (error / scale)
                inverse -= np.outer(gain, gain) / scale
                inverse /= decay
            return coef, False

        yield Entry(stream)


@dataclass
class CompiledLoop(Formula):
    """A Numba function fits each block of `block` rows."""

    block: int = 100

    def blocks(self) -> tuple[np.ndarray, np.ndarray]:
        X, y = self.data.values, self.data.y
        count = len(y) // self.block
        return X[: count * self.block].reshape(count, self.block, -1), y[: count * self.block].reshape(count, -1)

    def formula(self) -> np.ndarray:
        return np.array([_line(X, y, np.ones(len(y))) for X, y in zip(*self.blocks(), strict=True)])

    def cost(self) -> Cost:
        return Cost(passes=0)

    @contender(OURS)
    def ours(self) -> Entries:
        from numba import njit

        from fastlr.jit import fit

        @njit
        def lines(X: np.ndarray, y: np.ndarray) -> np.ndarray:
            result = np.empty((len(X), X.shape[2] + 1))
            for k in range(len(X)):
                coef, result[k, -1] = fit(X[k], y[k])
                for j, value in enumerate(coef):
                    result[k, j] = value
            return result

        yield self.compiled(lines, *self.blocks())

    @contender(NUMBA)
    def lstsq(self) -> Entries:
        from numba import njit

        @njit
        def lines(X: np.ndarray, y: np.ndarray) -> np.ndarray:
            result = np.empty((len(X), X.shape[2]))
            for k in range(len(X)):
                for j, value in enumerate(np.linalg.lstsq(X[k], y[k])[0]):
                    result[k, j] = value
            return result

        X, y = self.blocks()
        yield self.compiled(lines, np.dstack([X, np.ones(y.shape)]), y)

    def compiled(self, function: Any, X: np.ndarray, y: np.ndarray) -> Entry:
        function(X, y)
        return Entry(lambda: function(X, y))
