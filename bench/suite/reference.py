"""Reference solutions and optimality measures, computed without fastlr."""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg, lsqr

from suite.problems import Data

_LARGEST_DENSE_COPY = 2e7
_MOST_PAIRED_LEVELS = 5000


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


def one_hot(codes: np.ndarray) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))


def ridge_from_gram(X: sparse.csr_matrix, y: np.ndarray, alpha: float) -> tuple[np.ndarray, float]:
    """For tall sparse X and a positive α: the normal equations, refined twice."""
    means = np.ravel(X.sum(axis=0)) / len(y)
    gram = (X.T @ X).toarray() - len(y) * np.outer(means, means)
    factor = linalg.cho_factor(gram + alpha * np.eye(len(gram)))
    coef = np.zeros(len(gram))
    for _ in range(3):
        residual = y - X @ coef
        coef += linalg.cho_solve(factor, (residual - residual.mean()) @ X - alpha * coef)
    return coef, np.mean(y - X @ coef)


def absorbed(
    X: np.ndarray, y: np.ndarray, effects: dict[str, np.ndarray], cluster: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients and standard errors, with fixest's default corrections. No row may be alone in its level."""
    within = _without_effects(np.column_stack([X, y]), *map(one_hot, effects.values()))
    X, y = within[:, :-1], within[:, -1]
    bread = np.linalg.inv(X.T @ X)
    coef = bread @ (X.T @ y)
    residual = y - X @ coef
    freedom = len(y) - len(coef) - 1 - sum(codes.max() for name, codes in effects.items() if name != cluster)
    if not cluster:
        return coef, np.sqrt(np.diag(bread) * (residual @ residual) / freedom)
    scores = one_hot(effects[cluster]).T @ (X * residual[:, None]) @ bread
    return coef, np.sqrt((scores**2).sum(axis=0) * (len(y) - 1) / freedom * len(scores) / (len(scores) - 1))


def _without_effects(columns: np.ndarray, first: sparse.csr_matrix, *others: sparse.csr_matrix) -> np.ndarray:
    """Subtracts the means of the first factor, and solves for the other factors by conjugate gradients."""
    shares = sparse.diags(1 / np.ravel(first.sum(axis=0)))

    def demean(values: np.ndarray) -> np.ndarray:
        return values - first @ (shares @ (first.T @ values))

    columns = demean(columns)
    if not others:
        return columns
    rest = sparse.hstack(others, "csr")
    if rest.shape[1] <= _MOST_PAIRED_LEVELS:
        pairs = first.T @ rest
        system = rest.T @ rest - pairs.T @ (shares @ pairs)
    else:
        system = LinearOperator([rest.shape[1]] * 2, lambda values: rest.T @ demean(rest @ values), dtype=float)
    scaling = sparse.diags(1 / np.ravel(rest.sum(axis=0)))
    for column in columns.T:
        solution, unfinished = cg(system, rest.T @ column, rtol=1e-10, M=scaling)
        if unfinished:
            raise RuntimeError("the reference solution did not converge")
        column -= demean(rest @ solution)
    return columns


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
