"""Independent judges of a group-lasso or multi-task fit."""

from decimal import Decimal, localcontext

import numpy as np
from scipy import sparse

from oracle import exact_moments


def block_violation(model, X, y, weights=None):
    """The most by which any block misses its optimality condition, for columns and targets of unit spread."""
    X = X.toarray() if sparse.issparse(X) else np.asarray(X, dtype=float)
    w = np.full(len(X), 1 / len(X)) if weights is None else weights / weights.sum()
    p, y, coef = X.shape[1], np.reshape(y, (len(X), -1)), np.atleast_2d(model.coef_).T
    residual = y - X @ coef - model.intercept_
    std = np.sqrt(w @ (X - w @ X) ** 2)
    std[np.ptp(X, axis=0) == 0] = 1.0
    if model.fit_intercept:
        np.testing.assert_allclose(w @ residual, 0, atol=1e-11 * (1 + np.abs(y).max()))
        X, y = X - w @ X, y - w @ y

    alpha = model.alpha_ if hasattr(model, "alpha_") else model.alpha
    ratio = getattr(model, "l1_ratio_", getattr(model, "l1_ratio", 1.0))
    factor = np.ones(p) if model.penalty_factor is None else np.asarray(model.penalty_factor)
    unit = std if model.standardize else np.ones(p)
    labels = np.arange(p) if model.feature_groups is None else np.asarray(model.feature_groups)
    lower, upper = (
        np.broadcast_to(missing if (bound := getattr(model, name, None)) is None else bound, p)[:, None]
        for name, missing in (("lower_bounds", -np.inf), ("upper_bounds", np.inf))
    )
    assert ((lower <= coef) & (coef <= upper)).all()

    lack = X.T @ (w[:, None] * residual) - alpha * (1 - ratio) * (factor * unit**2)[:, None] * coef
    for label in np.unique(labels):
        own = labels == label
        l1 = alpha * ratio * np.sqrt(own.sum()) * (factor * unit)[:, None] * own[:, None]
        norm, inside = np.linalg.norm(l1 * coef), l1[:, 0] > 0
        lack -= l1 * l1 * coef / (norm or 1.0)
        lack[own[:, None] & np.where(lack > 0, coef == upper, coef == lower)] = 0.0
        if inside.any() and not norm:
            lack[inside] *= 1 - 1 / max(np.linalg.norm(lack[inside] / l1[inside]), 1.0)
    return np.abs(lack / std[:, None]).max() / (np.sqrt((w @ y**2).sum()) or 1.0)


def exact_blocks(X, y, alpha, groups, guess):
    """The solution, a row per target, by Newton's method in 80 digits from a guess whose zero blocks are right."""
    y, guess, groups, p = np.reshape(y, (len(X), -1)), np.atleast_2d(guess), np.asarray(groups), X.shape[1]
    with localcontext(prec=80):
        number = np.vectorize(lambda value: Decimal(value.numerator) / value.denominator, otypes=[object])
        moments = [exact_moments(X, target, None, True) for target in y.T]
        gram = number(moments[0][2][:p, :p] / moments[0][0])
        xy = np.concatenate([number(cross[:p, p] / total) for total, _, cross in moments])
        gram, labels = np.kron(np.eye(len(guess), dtype=int), gram), np.tile(groups, len(guess))
        blocks = [(labels == g, Decimal(alpha) * Decimal(int((groups == g).sum())).sqrt()) for g in np.unique(groups)]
        coef = np.array([Decimal(value) for value in guess.ravel()])
        active = np.isin(labels, labels[guess.ravel() != 0])
        for _ in range(8):
            lack, hessian = xy - gram @ coef, gram.copy()
            for own, l1 in blocks:
                if norm := (coef[own] @ coef[own]).sqrt():
                    unit = coef[own] / norm
                    lack[own] -= l1 * unit
                    others = [unit[:i] @ unit[:i] + unit[i + 1 :] @ unit[i + 1 :] for i in range(len(unit))]
                    curvature = -np.outer(unit, unit)
                    np.fill_diagonal(curvature, others)
                    hessian[np.ix_(own, own)] += l1 / norm * curvature
            coef[active] += _solve(hessian[np.ix_(active, active)], lack[active])
        for own, l1 in blocks:
            if not active[own].any():
                assert (lack[own] @ lack[own]).sqrt() <= l1, "a block that is zero should not be"
        for j in np.flatnonzero(active):
            assert lack[j] ** 2 <= Decimal("1e-50") * (gram[j, j] + blocks[0][1] ** 2), "no solution"
    return coef.astype(float).reshape(guess.shape)


def _solve(matrix, right):
    """Elimination, for a positive definite matrix."""
    rows = np.column_stack([matrix, right])
    for i in range(len(rows)):
        rows[i] = rows[i] / rows[i, i]
        for other in range(len(rows)):
            if other != i:
                rows[other] = rows[other] - rows[other, i] * rows[i]
    return rows[:, -1]
