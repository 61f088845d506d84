"""Exact answers for wide problems and for cross-validation, in rational arithmetic."""

from fractions import Fraction

import numpy as np

from oracle import exact_moments, exact_solve

_fractions = np.vectorize(lambda value: Fraction(float(value)), otypes=[object])


def exact_wide_fit(X, y, weights=None, *, alpha=0.0, fit_intercept=True, standardize=False):
    """(coef, intercept, rank) as Fractions, from the n×n side. The rank is that of X only if alpha is 0."""
    w = _fractions(np.ones(len(y)) if weights is None else weights)
    X, y, w = _fractions(X)[w > 0], _fractions(y)[w > 0], w[w > 0]
    x_mean, y_mean = w @ X / w.sum(), w @ y / w.sum()
    variance = w @ (X - x_mean) ** 2 / w.sum() if standardize else np.ones(X.shape[1], dtype=int)
    x_mean, y_mean = x_mean * fit_intercept, y_mean * fit_intercept
    spread = (X - x_mean) / np.where(variance == 0, 1, variance)
    kernel = spread @ (X - x_mean).T
    if alpha:
        dual, rank = exact_solve(kernel + np.diag(Fraction(alpha) / w), y - y_mean)
    else:
        dual, rank = exact_solve(kernel * w @ kernel, kernel * w @ (y - y_mean))
    coef = dual @ spread
    return coef, y_mean - x_mean @ coef, rank


def _exact_ridge(X, y, weights, alpha, fit_intercept, standardize):
    if X.shape[1] >= len(y):
        options = {"alpha": alpha, "fit_intercept": fit_intercept, "standardize": standardize}
        return exact_wide_fit(X, y, weights, **options)[:2]
    total, mean, cross = exact_moments(X, y, weights, fit_intercept)
    variance = exact_moments(X, y, weights)[2].diagonal()[:-1] / total if standardize else np.ones(X.shape[1], int)
    coef = exact_solve(
        cross[:-1, :-1] + np.diag(Fraction(alpha) * np.where(variance == 0, 1, variance)), cross[:-1, -1]
    )[0]
    return coef, mean[-1] - mean[:-1] @ coef


def exact_fold_errors(X, y, splits, alphas, weights=None, *, fit_intercept=True, standardize=False):
    """The weighted mean squared error on each test set, of shape (alphas, folds), from a refit for each."""
    weights = np.ones(len(y)) if weights is None else weights
    errors = np.empty((len(alphas), len(splits)))
    for k, (train, test) in enumerate(splits):
        for a, alpha in enumerate(alphas):
            coef, intercept = _exact_ridge(X[train], y[train], weights[train], alpha, fit_intercept, standardize)
            residuals = (_fractions(y[test]) - _fractions(X[test]) @ coef - intercept).astype(float)
            errors[a, k] = np.average(residuals**2, weights=weights[test])
    return errors


def exact_leave_one_out(X, y, alphas, weights=None, **options):
    """The weighted mean squared error for each alpha, from a refit without each row."""
    weights = np.ones(len(y)) if weights is None else weights
    rows = np.flatnonzero(weights)
    splits = [(rows[rows != row], [row]) for row in rows]
    return np.average(exact_fold_errors(X, y, splits, alphas, weights, **options), axis=1, weights=weights[rows])
