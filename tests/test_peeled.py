"""Sparse X of zeros and ones with many rare columns: the least norm and the rank, against the SVD."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from fastlr import LinearRegression
from fastlr._core import routes


def skewed_dummies(rng, n_rows, n_factors, n_levels):
    shares = 1 / np.arange(1, n_levels + 1)
    codes = rng.choice(n_levels, (n_factors, n_rows), p=shares / shares.sum())
    return np.hstack([code[:, None] == np.arange(n_levels) for code in codes]).astype(float)


def assert_least_norm(model, X, y, weights):
    x_mean, y_mean = (np.average(values, 0, weights) * model.fit_intercept for values in (X, y))
    roots = np.sqrt(weights)[:, None]
    coef, _, rank, _ = np.linalg.lstsq((X - x_mean) * roots, (y - y_mean) * roots, rcond=1e-10)
    assert model.rank_ == rank
    assert_allclose(model.coef_, coef.T, atol=1e-8 * np.abs(coef).max())
    assert_allclose(model.predict(X), (X - x_mean) @ coef + y_mean, atol=1e-8 * np.abs(y).max())


@given(st.integers(0, 2**32), st.integers(1, 4), st.booleans(), st.booleans(), st.booleans())
def test_any_pattern(seed, n_factors, fit_intercept, iterates, is_ragged):
    rng = np.random.default_rng(seed)
    X = skewed_dummies(rng, 120, n_factors, 100 // n_factors)
    if is_ragged:
        X *= rng.random(X.shape) < 0.9
    X = np.column_stack([X, X[:, rng.integers(X.shape[1], size=3)], np.ones((120, seed % 2))])
    y, weights = rng.normal(5, 1, (120, 2)) * [1e3, 1], rng.integers(0, 9, 120) ** (seed % 3)
    with routes.forcing(routes.PEELED, *[routes.CONJUGATE_GRADIENTS] * iterates):
        model = LinearRegression(fit_intercept=fit_intercept).fit(sparse.csr_array(X), y, weights)
    assert routes.PEELED in model.solver_
    assert_least_norm(model, X, y, weights)


@pytest.mark.parametrize(
    ("form", "dtype"), [(sparse.csr_array, float), (sparse.csc_matrix, "f4"), (sparse.coo_array, bool)]
)
def test_taken_by_default(form, dtype):
    rng = np.random.default_rng(0)
    X, y = skewed_dummies(rng, 500, 3, 160), rng.normal(size=(500, 1))
    model = LinearRegression().fit(form(X.astype(dtype)), y)
    assert routes.PEELED in model.solver_
    assert_least_norm(model, X, y, np.ones(500))
    assert_allclose(LinearRegression().fit_moments(model.moments_).coef_, model.coef_, atol=1e-8)


def test_missing_target_in_a_peeled_row():
    X, y = skewed_dummies(np.random.default_rng(0), 500, 3, 160), np.ones(500)
    y[X[:, X.sum(axis=0) == 1].any(axis=1).argmax()] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        LinearRegression().fit(sparse.csr_array(X), y)
