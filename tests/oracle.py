"""Least squares in exact rational arithmetic, on the floats as they are stored."""

from fractions import Fraction

import numpy as np


def _integers(values):
    """Whole numbers and a denominator, which multiply far faster than fractions."""
    ratios = [float(value).as_integer_ratio() for value in values]
    denominator = max(d for _, d in ratios)
    return np.array([n * (denominator // d) for n, d in ratios], dtype=object), denominator


def exact_moments(X, y, weights=None, fit_intercept=True):
    """The total weight, and the means and centred cross-products of [X, y], as Fractions."""
    columns = [_integers(column) for column in [*np.asarray(X).T, y]]
    w, w_denominator = _integers(np.ones(len(y)) if weights is None else weights)
    total = Fraction(w.sum(), w_denominator)
    mean = [Fraction(w @ a, w_denominator * d) / total * fit_intercept for a, d in columns]
    cross = np.empty((len(columns), len(columns)), dtype=object)
    for i, (a, a_denominator) in enumerate(columns):
        weighted = w * a
        for j, (b, b_denominator) in enumerate(columns[: i + 1]):
            raw = Fraction(weighted @ b, w_denominator * a_denominator * b_denominator)
            cross[i, j] = cross[j, i] = raw - total * mean[i] * mean[j]
    return total, np.array(mean, dtype=object), cross


def exact_solve(matrix, right):
    """A solution of a consistent, positive semi-definite system, zero where there is a choice, and the rank."""
    size = len(matrix)
    rows = np.column_stack([matrix, right])
    basic = []
    for i in range(size):
        if rows[i, i] != 0:
            basic.append(i)
            rows[i] = rows[i] / rows[i, i]
            for k in range(size):
                if k != i and rows[k, i] != 0:
                    rows[k] = rows[k] - rows[k, i] * rows[i]
    return rows[:, size:].reshape(np.shape(right)), len(basic)


def exact_fit(X, y, weights=None, *, alpha=0.0, fit_intercept=True):
    """(coef, intercept, rank) of the minimum-norm minimiser of RSS + Σ alpha·coef², rounded to float64."""
    _, mean, cross = exact_moments(X, y, weights, fit_intercept)
    gram, products = cross[:-1, :-1], cross[:-1, -1]
    for j, penalty in enumerate(np.broadcast_to(alpha, len(gram))):
        gram[j, j] += Fraction(float(penalty))
    coef, rank = exact_solve(gram, products)
    if rank < len(gram):  # the minimum-norm solution lies in the range of the Gram matrix
        coef = gram @ exact_solve(gram @ gram, products)[0]
    return coef.astype(float), float(mean[-1] - mean[:-1] @ coef), rank


def _spread(values, weights, centre):
    values = np.asarray(values, dtype=np.longdouble)
    if centre:
        values = values - np.average(values, axis=0, weights=weights)
    return np.sqrt(np.average(values**2, axis=0, weights=weights))


def standardised_error(coef, expected, X, y, weights=None, fit_intercept=True):
    """The largest error in units of y's spread per spread of its column; relative if the coefficients are large."""
    y_spread = _spread(y, weights, fit_intercept) or 1.0
    scale = _spread(X, weights, fit_intercept) / y_spread
    return float(np.abs((coef - expected) * scale).max() / max(1.0, np.abs(expected * scale).max()))
