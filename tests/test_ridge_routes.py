"""Least squares and ridge where X is too wide, or too large and sparse, for a table of moments."""

import tracemalloc
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import tables
from dual_oracle import exact_wide_fit
from fastlr import LinearRegression, Ridge
from hard_inputs import DEPENDENT, FULL_RANK, base_problem
from lasso_oracle import scattered
from oracle import standardised_error

pytestmark = pytest.mark.kernels

HARD = FULL_RANK | DEPENDENT


@pytest.mark.parametrize("alpha", [0.0, 0.5])
@pytest.mark.parametrize("kind", HARD)
def test_wide_hard_inputs_are_exact(kind, alpha):
    X, y = base_problem(6, 66)
    X = HARD[kind](X)
    coef, _, rank = exact_wide_fit(X, y, alpha=alpha)
    model = (Ridge(alpha) if alpha else LinearRegression()).fit(X, y)
    assert standardised_error(model.coef_, coef.astype(float), X, y) < 1e-8
    assert getattr(model, "rank_", None) == (None if alpha else rank)


@given(
    st.integers(2, 8),
    st.sampled_from([0.0, 1e-6, 3.0]),
    st.sampled_from([np.asarray, np.asfortranarray, pd.DataFrame, sparse.csr_array, sparse.csc_matrix]),
    st.fixed_dictionaries({"fit_intercept": st.booleans(), "standardize": st.booleans()}),
    st.booleans(),
)
def test_wide_options_and_forms(n, alpha, form, options, weighted):
    rng = np.random.default_rng(n)
    X, y = rng.integers(-20, 99, (n, 70)) * (rng.random((n, 70)) < 0.4), rng.integers(99, size=n) * 1.0
    weights = np.append([1, 2], rng.integers(3, size=n - 2)) if weighted else None
    options["standardize"] &= alpha > 0
    coef, intercept, _ = exact_wide_fit(X, y, weights, alpha=alpha, **options)
    model = Ridge(alpha, **options).fit(form(X), y, weights)
    assert_allclose(model.coef_, coef.astype(float), atol=1e-10)
    assert_allclose(model.intercept_, float(intercept), atol=1e-8)


@given(
    st.sampled_from([(2, 65), (9, 127), (33, 300), (55, 55), (270, 700)]),
    st.sampled_from([np.asarray, np.asfortranarray, pd.DataFrame, lambda X: np.repeat(X, 2, axis=1)[:, ::2]]),
    st.sampled_from([np.float64, np.float32, np.int32]),
    st.sampled_from([(0.0, True, False), (0.0, False, False), (2.0, True, False), (2.0, True, True)]),
    st.booleans(),
    st.integers(1, 3),
)
def test_few_rows_are_fitted_in_place(shape, form, dtype, settings, weighted, n_targets):
    rng, (alpha, fit_intercept, standardize) = np.random.default_rng(sum(shape)), settings
    X = (rng.poisson(9.0, shape) + 1000 * fit_intercept * (np.arange(shape[1]) % 3 == 0)).astype(dtype)
    X[:, 5] = 7
    Y, weights = rng.exponential(size=(len(X), n_targets)), rng.uniform(0.5, 2, len(X)) if weighted else np.ones(len(X))
    with mock.patch("fastlr._solvers.least_squares.fit.RidgeProblem", None):
        model = Ridge(alpha, fit_intercept=fit_intercept, standardize=standardize)
        model.fit(form(X), Y, weights if weighted else None)
    x_mean, y_mean = (np.average(part, 0, weights) * fit_intercept for part in (X.astype(float), Y))
    centred, roots = np.where(np.ptp(X, axis=0) >= fit_intercept, X - x_mean, 0.0), np.sqrt(weights)[:, None]
    scale = np.sqrt(np.average(centred**2, 0, weights)) if standardize else np.ones(shape[1])
    scale[scale == 0] = 1.0
    left, lengths, right = np.linalg.svd(centred * roots / scale, full_matrices=False)
    gains = np.where(lengths > 1e-9 * lengths[0], lengths / (lengths**2 + alpha + 1e-300), 0.0)
    coef = ((Y - y_mean) * roots).T @ left * gains @ right / scale
    assert model.solver_ == "row-gram"
    assert_allclose(np.atleast_2d(model.coef_), coef, atol=1e-10 * np.abs(coef).max())
    assert_allclose(model.predict(X).reshape(Y.shape), (X - x_mean) @ coef.T + y_mean, atol=1e-8)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("scale", [1e-200, 1e-60, 1e60, 1e200])
def test_one_wide_column_in_extreme_units(scale, standardize):
    X, y = base_problem(6, 66)
    X *= (units := np.where(np.arange(66) == 3, scale, 1.0))
    coef = exact_wide_fit(X, y, alpha=0.5, standardize=standardize)[0].astype(float)
    found = Ridge(0.5, standardize=standardize).fit(X, y).coef_
    assert standardised_error(found * units, coef * units, X / units, y) < 1e-8


def test_threads_change_no_bit_of_a_wide_fit():
    X, y = base_problem(40, 9000)
    one, two = (Ridge(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    assert np.array_equal(one.coef_, two.coef_)
    assert one.intercept_ == two.intercept_


def test_repeated_rows_lower_the_rank():
    X, y = base_problem(8, 70)
    X[5:] = X[:3]
    model = LinearRegression().fit(X, y)
    assert model.rank_ == 4
    assert_allclose(model.coef_, exact_wide_fit(X, y)[0].astype(float), atol=1e-12)


def test_several_wide_targets_are_separate_fits():
    X, y = base_problem(30, 100)
    Y = np.column_stack([y, 1e9 * y**2, np.ones(30)])
    for coef, target in zip(Ridge().fit(X, Y).coef_, Y.T, strict=True):
        assert_allclose(coef, Ridge().fit(X, target).coef_, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("alpha", [0.0, 1.0])
@pytest.mark.parametrize(
    ("shape", "most_bytes"),
    # X stores 2.4 MB. The last shape gets a table: six squares of its columns are a fifth of dense X.
    [((30_000, 5000), 15e6), ((5000, 30_000), 15e6), ((30_000, 1000), 6 * 8 * 1000**2)],
)
def test_large_sparse_fits_are_optimal_and_stay_sparse(shape, most_bytes, alpha, rng):
    X, y = scattered(*shape, 200_000)
    X = X @ sparse.diags_array(10 ** rng.uniform(0, 5 if shape[0] > shape[1] else 0.5, shape[1]))
    weights = rng.uniform(0.5, 2, len(y))
    tracemalloc.start()
    model = Ridge(alpha).fit(X, y, weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    pull = weights * (y - model.predict(X))
    assert abs(pull.sum()) < 1e-7
    assert np.abs((X.T @ pull - alpha * model.coef_) / (1 + sparse.linalg.norm(X, axis=0))).max() < 1e-7
    assert peak < most_bytes


def test_the_iterative_route_finds_the_rank_and_has_no_summary():
    X, y = scattered(30_000, 5000, 200_000)
    assert LinearRegression().fit(sparse.hstack([X, X[:, :1] + X[:, 1:2]]), y).rank_ == 5000
    model = LinearRegression().fit(X, y)
    assert model.rank_ == 5000
    with pytest.raises(ValueError, match="sparse with more than 4,096 columns"):
        model.summary()


def test_real_sparse_data_equals_dense(we8there):
    X, y = we8there
    assert_allclose(Ridge(3.0).fit(X, y).coef_, Ridge(3.0).fit(X.toarray(), y).coef_, atol=1e-8)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_smooth_wide_features_take_one_decomposition(rng, dtype, is_weighted):
    points, centres = rng.random((120, 1, 4)), rng.random((300, 4))
    X = (np.exp(-0.5 * np.square(points - centres).sum(axis=2)) * rng.uniform(1, 20, 300)).astype(dtype)
    y, weights = rng.normal(size=120), rng.uniform(1, 3, 120) if is_weighted else None
    model = LinearRegression().fit(X, y, weights)
    centred = X - X.astype(float).mean(axis=0)
    shortest = np.linalg.lstsq(centred, y - y.mean(), rcond=1e-13)[0]
    assert (model.solver_, model.rank_) == ("svd", 119)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-6)
    np.testing.assert_allclose(model.coef_, shortest, atol=1e-6 * np.abs(shortest).max())


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("rows", "columns", "targets"), [(10, 30, 1), (20, 200, 1), (300, 12, 1), (900, 70, 40)])
def test_a_standardised_fit_without_a_penalty_has_the_least_standardised_norm(form, rows, columns, targets):
    rng = np.random.default_rng(0)
    X, Y = rng.exponential(size=(rows, columns)) * 2.0 ** rng.integers(-8, 8, columns), rng.random((rows, targets))
    X[:, -1] = 64 * X[:, 0]
    expected = np.linalg.lstsq((X - X.mean(axis=0)) / X.std(axis=0), Y - Y.mean(axis=0), rcond=1e-10)[0].T
    for model in Ridge(0, standardize=True).fit(form(X), Y), Ridge(0, standardize=True).partial_fit(form(X), Y):
        assert_allclose(np.atleast_2d(model.coef_) * X.std(axis=0), expected, atol=1e-9)


@pytest.mark.parametrize("levels", [5, 700])
def test_so_has_one_on_factors(levels):
    X, y = tables.frame(5000, 2, (3, levels))
    dummies = tables.dummies(X).to_numpy()
    scaled = (dummies - dummies.mean(axis=0)) / dummies.std(axis=0)
    expected = np.linalg.pinv(scaled.T @ scaled, 1e-10, hermitian=True) @ (y @ scaled)
    assert_allclose(Ridge(0, standardize=True).fit(X, y).coef_ * dummies.std(axis=0), expected, atol=1e-8)
