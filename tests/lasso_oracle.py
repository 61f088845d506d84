"""Independent judges of a lasso or elastic-net fit, and problems to judge them on."""

from fractions import Fraction

import numpy as np
from scipy import sparse

from oracle import exact_moments, exact_solve


def correlated(n, p, correlation=0.6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    return X, _target(X, rng, min(p, 10))


def scattered(n, p, entries, seed=0):
    rng = np.random.default_rng(seed)
    cells = rng.integers(n, size=entries), rng.integers(p, size=entries)
    X = sparse.csr_array((rng.standard_normal(entries) + 0.5, cells), shape=(n, p))
    return X, _target(X, rng, p // 20)


def _target(X, rng, count):
    coef = np.zeros(X.shape[1])
    coef[rng.choice(len(coef), count, replace=False)] = rng.standard_normal(count)
    signal = X @ coef
    return 2 + signal + signal.std() / np.sqrt(3) * rng.standard_normal(len(signal))


def alpha_max(X, y):
    return np.abs(X.T @ (y - y.mean())).max() / len(y)


def relative_gap(X, y, coef, intercept, l1, l2=0.0, weights=None, positive=False):
    """Primal minus dual objective, over var(y). `intercept` is None for a fit without one.

    `l1` and `l2` may be given per column. Where `l1` is 0, the result covers the optimality condition instead.
    """
    w = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    residual = y - X @ coef - (intercept or 0.0)
    primal = w @ residual**2 / 2 + np.sum(l1 * np.abs(coef) + l2 * coef**2 / 2)
    if intercept is not None:
        y, residual = y - w @ y, residual - w @ residual
    gradient = X.T @ (w * residual) - l2 * coef
    pull = gradient if positive else np.abs(gradient)
    l1, ridge = np.broadcast_to(l1, len(coef)), np.sum(l2 * coef**2)
    shrink = 1 / np.max(pull[l1 > 0] / l1[l1 > 0], initial=1.0)
    dual = shrink * (w * residual) @ y - shrink**2 * (w @ residual**2 + ridge) / 2
    imbalance = np.where(coef == 0, pull, np.abs(gradient))[l1 == 0].max(initial=0.0)
    assert not positive or coef.min() >= 0
    return max(primal - dual, imbalance) / (w @ y**2)


def model_gap(model, X, y, weights=None):
    alpha = getattr(model, "alpha_", None) or model.alpha
    ratio = getattr(model, "l1_ratio_", getattr(model, "l1_ratio", 1.0))
    factor = 1.0 if model.penalty_factor is None else np.asarray(model.penalty_factor)
    unit = 1.0
    if model.standardize:
        dense = X.toarray() if sparse.issparse(X) else X
        unit = np.sqrt(np.average((dense - np.average(dense, 0, weights)) ** 2, 0, weights))
        unit[unit < 1e-14] = 1.0
    l1, l2 = alpha * ratio * factor * unit, alpha * (1 - ratio) * factor * unit**2
    intercept = model.intercept_ if model.fit_intercept else None
    return relative_gap(X, y, model.coef_, intercept, l1, l2, weights, model.positive)


def exact_lasso(X, y, alpha, guess, weights=None, fit_intercept=True, positive=False):
    """The solution in rational arithmetic, given its signs. Fails unless the signs are the optimal ones."""
    total, _, cross = exact_moments(X, y, weights, fit_intercept)
    support, penalty = np.flatnonzero(guess), total * Fraction(alpha)
    signs = np.sign(guess[support]).astype(int).astype(object)
    solution, _ = exact_solve(cross[np.ix_(support, support)], cross[support, -1] - penalty * signs)
    assert (solution * signs > 0).all()
    gradient = cross[:-1, -1] - cross[:-1, support] @ solution
    assert ((gradient if positive else abs(gradient)) <= penalty).all()
    coef = np.zeros(len(guess))
    coef[support] = solution
    return coef
