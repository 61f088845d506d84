"""Ordinary inputs that are easy to get wrong. Each changes the columns after y has been made from them."""

import numpy as np


def base_problem(n=200, p=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    return X, 5 + X[:, :3] @ [1.0, 2.0, 3.0] + 0.1 * rng.standard_normal(n)


def _with_first(X, *columns):
    return np.column_stack([*columns, X[:, len(columns) :]])


def _years(X):
    year = np.clip(np.round(2007 + 8 * X[:, 0]), 1990, 2025)
    return _with_first(X, year, year**2, year**3)


FULL_RANK = {
    "plain": lambda X: X,
    "mixed units": lambda X: _with_first(X, X[:, 0] * 1e6, X[:, 1], X[:, 2] * 0.1),
    "tiny units": lambda X: X * 1e-12,
    "squares underflow": lambda X: X * 1e-200,
    "squares overflow": lambda X: X * 1e200,
    "both ends of the range": lambda X: _with_first(X, X[:, 0] * 1e300, X[:, 1] * 1e-290),
    "timestamps": lambda X: _with_first(X, 1.7e12 + np.round(1e4 * X[:, 0])),
    "sorted timestamps": lambda X: _with_first(X, 1.7e12 + np.arange(len(X))),
    "offset near the last digit": lambda X: _with_first(X, 1e15 + np.round(10 * X[:, 0])),
    "powers of the year": _years,
    "nearly collinear": lambda X: _with_first(X, X[:, 0], X[:, 0] + 1e-7 * X[:, 1]),
    "very nearly collinear": lambda X: _with_first(X, X[:, 0], X[:, 0] + 1e-10 * X[:, 1]),
    "fairly collinear": lambda X: _with_first(X, X[:, 0], X[:, 0] + 0.02 * X[:, 1]),
    "one outlier": lambda X: _with_first(X, np.append(1e9, X[1:, 0])),
    "float32 integers": lambda X: np.round(2015 + 4 * X).astype(np.float32),
}


def _dummies(X):
    return np.column_stack([X, np.digitize(X[:, 0], [-1, -0.3, 0.3, 1])[:, None] == np.arange(5)])


# Exactly dependent, so that rational arithmetic gives the rank and the minimum-norm answer.
DEPENDENT = {
    "every dummy": _dummies,
    "dummies in other units": lambda X: _dummies(X) * np.append([1e-12, 1e9], np.ones(X.shape[1] + 3)),
    "constant": lambda X: np.column_stack([np.full(len(X), 0.1), X]),
    "zero": lambda X: np.column_stack([X, np.zeros(len(X))]),
    "repeated": lambda X: np.column_stack([X, X[:, 1], X[:, 1]]),
    "other units": lambda X: np.column_stack([X, X[:, 0] * 2.0**40]),
    "sum": lambda X: np.column_stack([np.round(X * 64), np.round(X * 64)[:, :3].sum(axis=1)]),
}
