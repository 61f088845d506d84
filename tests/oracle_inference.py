"""Standard errors and influence of a full-rank fit with an intercept, in rational arithmetic."""

from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from oracle import exact_solve


class Inference(NamedTuple):
    classical: np.ndarray
    white: np.ndarray
    vif: np.ndarray
    leverage: np.ndarray
    studentized: np.ndarray


def _fractions(values):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(values, dtype=np.float64))


def _roots(fractions):
    """Through Decimal, whose range holds the squares of extreme values."""
    return np.array([float((Decimal(f.numerator) / Decimal(f.denominator)).sqrt()) for f in fractions])


def exact_inference(X, y):
    design, y = _fractions(np.column_stack([np.ones(len(y)), X])), _fractions(y)
    n, k = design.shape
    gram = design.T @ design
    inverse = np.array([exact_solve(gram, unit)[0] for unit in _fractions(np.eye(k))])
    pulls = design @ inverse
    residuals = y - design @ (y @ pulls)
    rss, leverage = residuals @ residuals, (pulls * design).sum(axis=1)
    deleted = residuals**2 / (1 - leverage)
    return Inference(
        classical=_roots(inverse.diagonal() * rss / (n - k)),
        white=_roots(residuals**2 @ pulls**2),
        vif=(inverse.diagonal() * (gram.diagonal() - gram[0] ** 2 / n))[1:].astype(float),
        leverage=leverage.astype(float),
        studentized=np.sign(residuals).astype(float) * _roots(deleted * (n - k - 1) / (rss - deleted)),
    )
