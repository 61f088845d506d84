"""Reference solutions and optimality measures, computed without fastlr."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, lsqr

from suite.problems import Data

_LARGEST_DENSE_COPY = 2e7


def relative_error(found: Any, expected: Any) -> float:
    found, expected = np.ravel(found), np.ravel(expected)
    return np.abs(found - expected).max() / (np.abs(expected).max() or 1)


def with_ones(X: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(X)), X])


def ridge(X: Any, y: np.ndarray, weights: np.ndarray | None, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """The minimum-norm coefficients, a row per target, and the intercepts. X must be well conditioned."""
    weights = np.ones(len(y)) if weights is None else weights
    Y = y.reshape(len(y), -1)
    x_mean, y_mean = weights @ X / weights.sum(), weights @ Y / weights.sum()
    root = np.sqrt(weights)
    targets = (Y - y_mean) * root[:, None]
    if sparse.issparse(X) and np.prod(X.shape) > _LARGEST_DENSE_COPY:
        centred = LinearOperator(
            X.shape,
            matvec=lambda coef: root * (X @ coef - x_mean @ coef),
            rmatvec=lambda residual: (root * residual) @ X - x_mean * (root @ residual),
        )
        settings = {"damp": np.sqrt(alpha), "atol": 1e-15, "btol": 1e-15, "iter_lim": 100_000}
        coef = np.array([lsqr(centred, target, **settings)[0] for target in targets.T])
    else:
        centred = (X.toarray() if sparse.issparse(X) else X) - x_mean
        centred *= root[:, None]
        coef = _solve_dense(centred, targets, alpha).T
    return coef, y_mean - coef @ x_mean


def _solve_dense(X: np.ndarray, Y: np.ndarray, alpha: float) -> np.ndarray:
    """Normal equations on the smaller side, refined once."""
    tall = X.shape[0] > X.shape[1]
    gram = X.T @ X if tall else X @ X.T
    inverse = np.linalg.pinv(gram + alpha * np.eye(len(gram)), 1e-13, hermitian=True)
    solution = np.zeros((len(gram), Y.shape[1]))
    for _ in range(2):
        residual = X.T @ (Y - X @ solution) if tall else Y - X @ (X.T @ solution)
        solution += inverse @ (residual - alpha * solution)
    return solution if tall else X.T @ solution


def _shares(data: Data) -> np.ndarray:
    weights = np.ones(len(data.y)) if data.weights is None else data.weights
    return weights / weights.sum()


def largest_alpha(data: Data, centre: bool) -> float:
    """The smallest α at which the lasso's coefficients are all zero."""
    shares = _shares(data)
    return np.abs(((data.y - centre * (shares @ data.y)).T * shares) @ data.values).max()


def duality_gap(
    data: Data, alphas: Any, coef: np.ndarray, intercept: Any, *, centre: bool, l1_ratio: float = 1.0
) -> float:
    """The largest gap of some elastic-net fits, a column of `coef` each, as a share of y's mean square."""
    shares = _shares(data)
    y = data.y.reshape(len(shares), -1)
    l1, l2 = np.multiply(alphas, l1_ratio), np.multiply(alphas, 1 - l1_ratio)
    residual = y - data.values @ coef - intercept
    ridge_term = l2 * (coef**2).sum(axis=0)
    primal = (shares @ residual**2 + ridge_term) / 2 + l1 * np.abs(coef).sum(axis=0)
    # The dual point is the residual, centred if there is an intercept, and shrunk until it is feasible.
    residual, y = residual - centre * (shares @ residual), y - centre * (shares @ y)
    gradient = data.values.T @ (shares[:, None] * residual) - l2 * coef
    shrink = l1 / np.maximum(l1, np.abs(gradient).max(axis=0))
    dual = shrink * (shares @ (residual * y)) - shrink**2 * (shares @ residual**2 + ridge_term) / 2
    return np.abs((primal - dual) / (shares @ y**2)).max()
