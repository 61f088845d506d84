"""Inputs on which a route's own estimate of its error fails, judged by the answer that the user gets."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.kernel_approximation import RBFSampler
from sklearn.model_selection import KFold, LeaveOneOut
from sklearn.preprocessing import OneHotEncoder

import fastlr
import rivals
from fastlr import ElasticNet, GDRegressor, Lasso, LassoCV, LinearRegression, Ridge, RidgeCV, StandardScaler
from lasso_oracle import exact_lasso, scattered
from oracle import exact_fit, standardised_error

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("first", range(0, 120, 20))
def test_no_rival_has_a_lower_objective(first):
    for seed in range(first, first + 20):
        assert max(rivals.losses(seed)[1].values()) <= rivals.LARGEST_LOSS, seed


@pytest.mark.parametrize("seed", [806, 1759, 2193, 2248, 2575, 10379, 10481, 10924, 12024, 15013, 15216, 15618])
def test_problems_at_the_very_limit_of_their_dtype(seed):
    assert max(rivals.losses(seed)[1].values()) <= rivals.LARGEST_LOSS


def curve(rng, n):
    x = rng.random((n, 1))
    return x, np.sin(6 * x[:, 0]) + 0.1 * rng.normal(size=n)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
@pytest.mark.parametrize("p", [20, 150])
def test_summary_reports_the_score_on_smooth_features(p, dtype, rng):
    x, y = curve(rng, 400)
    X = RBFSampler(n_components=p, random_state=0).fit_transform(x).astype(dtype)
    model = LinearRegression().fit(X, y)
    assert model.score(X, y) > 0.97
    assert model.summary().r2 == pytest.approx(model.score(X, y), abs=1e-4)


@pytest.mark.parametrize("kind", ["shared", "offsets"])
@pytest.mark.parametrize("call", ["fit", "partial_fit"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("size", [1e5, 1e7, 1e9])
def test_wide_lasso_on_columns_that_share_a_huge_part(size, form, call, kind, rng):
    X = rng.normal(size=(12, 70))
    y = X[:, :15].sum(axis=1) + 5 + rng.normal(size=12)
    X[:, :8] += size * (rng.normal(size=(12, 1)) if kind == "shared" else rng.uniform(0.5, 2, 8))
    intercept = kind == "shared"
    coef = getattr(Lasso(0.01, fit_intercept=intercept), call)(form(X), y).coef_
    assert standardised_error(coef, exact_lasso(X, y, 0.01, coef, None, intercept), X, y, None, intercept) < 1e-9


@pytest.mark.parametrize("weight", [1e6, 1e11, 1e18])
@pytest.mark.parametrize("p", [3, 80])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_non_negative_shares_that_a_heavy_row_makes_sum_to_one(form, p, weight, rng):
    shares = rng.dirichlet(np.full(p, 5.0))
    X = np.vstack([0.01 * rng.normal(size=(3 * p, p)), np.ones(p)])
    model = LinearRegression(positive=True, fit_intercept=False)
    assert_allclose(model.fit(form(X), X @ shares, np.append(np.ones(3 * p), weight)).coef_, shares, rtol=1e-9)


# Small floats


def quotes(rng, n, extra):
    """Bid and ask in float32, one or two steps of its spacing apart, and a y that is their spread."""
    bid = np.float32(50_000 + rng.normal(size=n).cumsum())
    ask = bid + np.float32(2**-8) * rng.integers(1, 3, n).astype(np.float32)
    X = np.column_stack([bid, ask, rng.normal(size=(n, extra))]).astype(np.float32)
    return X, ask.astype(float) - bid + 1e-4 * rng.normal(size=n)


@pytest.mark.parametrize("shape", [(300, 0), (300, 60), (30, 90)])
@pytest.mark.parametrize(
    "model", [LinearRegression(), Ridge(1e-6), Ridge(standardize=True), Lasso(1e-7), RidgeCV(5), LassoCV(alphas=5)]
)
def test_small_floats_that_really_vary_are_the_data(model, shape, rng):
    X, y = quotes(rng, *shape)
    expected = model.fit(X.astype(float), y).coef_
    assert_allclose(model.fit(X, y).coef_, expected, rtol=1e-6, atol=1e-12)


def test_the_rank_of_small_floats_is_decided_at_the_end_of_a_stream_and_in_each_group(rng):
    X, y = quotes(rng, 400, 1)
    model = LinearRegression()
    for rows in np.split(np.arange(400), 100):
        model.partial_fit(X[rows], y[rows])
    assert model.rank_ == 3
    y[200:] = X[200:, 0] + rng.normal(size=200)
    assert fastlr.fit_grouped(X, y, np.arange(400) // 200).rank.tolist() == [3, 2]
    assert fastlr.fit_rolling(X, y, 200).rank[[198, 199, 399]].tolist() == [0, 3, 2]


@pytest.mark.parametrize("shape", [(500, 100), (60, 200)])
def test_rounding_in_a_small_float_adds_no_rank(shape, rng):
    factors = rng.normal(size=(shape[0], 7)).astype(np.float32)
    X = factors @ rng.normal(size=(7, shape[1])).astype(np.float32)
    y = factors.sum(axis=1) + 0.3 * rng.normal(size=shape[0])
    model = LinearRegression().fit(X, y)
    assert model.rank_ == 7
    expected = np.linalg.lstsq(X - X.mean(axis=0, dtype=float), y - y.mean(), rcond=1e-4)[0]
    assert_allclose(model.coef_, expected, atol=1e-5)


def test_descent_does_not_take_a_real_spread_for_rounding(rng):
    X, y = quotes(rng, 2000, 0)
    assert GDRegressor().fit(X, y).score(X, y) > 0.99


# Constant up to rounding


@pytest.mark.parametrize("column", ["sums", "shares"])
@pytest.mark.parametrize("p", [2, 80])
def test_one_rule_for_a_column_that_is_constant_up_to_rounding(p, column, rng):
    X = rng.normal(size=(60, p))
    y = X[:, 1] + rng.normal(size=60)
    X[:, 0] = rng.choice([0.1 + 0.2, 0.3], 60) if column == "sums" else rng.dirichlet(np.ones(9), 60).sum(axis=1)
    assert np.ptp(X[:, 0]) > 0
    assert StandardScaler().fit(X).scale_[0] == 1
    assert StandardScaler().partial_fit(X[:30]).partial_fit(X[30:]).scale_[0] == 1
    descents = [GDRegressor(solver="samples"), GDRegressor(solver="moments"), fastlr.SGDRegressor(max_iter=5, tol=None)]
    for model in [LinearRegression(), Ridge(standardize=True), ElasticNet(1e-3, standardize=True), *descents]:
        assert abs(model.fit(X, y).coef_[0]) < 1e-12


# Sparse X


@pytest.mark.parametrize("offset", [1e9, 1e15])
@pytest.mark.parametrize("model", [LinearRegression(), Ridge(), Lasso(1e-3)])
def test_a_sparse_column_with_an_offset_is_as_dense(model, offset, rng):
    X, y = scattered(3000, 200, 6000)
    X, steps = X.toarray(), rng.integers(4, size=3000)
    X[:, 0], y = offset + steps, y + steps / 2
    expected = model.fit(X, y).coef_
    assert expected[0] == pytest.approx(0.5, abs=0.05)
    assert_allclose(model.fit(sparse.csr_array(X), y).coef_, expected, atol=1e-10)


def flights(rng, n=14_000):
    """Carrier, two airports and an aircraft that belongs to its carrier, all skewed; and a delay."""
    aircraft = np.append(np.arange(4200), (4200 * rng.random(n - 4200) ** 3).astype(int))
    levels = np.column_stack([aircraft % 9, *(60 * rng.random((2, n)) ** 3).astype(int), aircraft])
    X = sparse.csr_array(OneHotEncoder().fit_transform(levels))
    return X, 10 + X @ rng.normal(size=X.shape[1]) + rng.normal(size=n)


@pytest.mark.parametrize("alpha", [0.0, 1e-9])
def test_many_dummies_get_the_least_norm(alpha, rng):
    X, y = flights(rng)
    mean = X.mean(axis=0)
    centred = sparse.linalg.LinearOperator(X.shape, lambda w: X @ w - mean @ w, lambda r: X.T @ r - mean * r.sum())
    expected = sparse.linalg.lsqr(centred, y - y.mean(), atol=1e-14, btol=1e-14)[0]
    assert_allclose(Ridge(alpha).fit(X, y).coef_, expected, atol=1e-7)


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(1e-3), RidgeCV([1e-3], cv=2)])
def test_more_powers_of_a_year_beside_many_dummies_never_fit_worse(model, rng):
    dummies, y = flights(rng)
    year = rng.integers(1990, 2025, (len(y), 1)) * 1.0
    y += np.sin(year[:, 0] / 4)
    designs = [sparse.hstack([sparse.csr_array(year ** np.arange(1, k + 1)), dummies]).tocsr() for k in (2, 4, 6)]
    scores = [model.fit(X, y).score(X, y) for X in designs]
    assert scores == sorted(scores)
    if isinstance(model, LinearRegression):
        centred = sparse.hstack([sparse.csr_array(((year - 2007) / 17) ** np.arange(1, 5)), dummies]).tocsr()
        assert scores[1] == pytest.approx(model.fit(centred, y).score(centred, y), abs=1e-6)


def test_partial_fit_after_a_sparse_ridge_keeps_a_copy_of_the_rows():
    X, y = scattered(8000, 1200, 40_000)
    expected = Ridge().fit(sparse.vstack([X, X[:50]]), np.append(y, y[:50])).coef_
    spoilt = X.copy(), y.copy()
    model = Ridge().fit(*spoilt)
    spoilt[0].data[:] = spoilt[1][:] = 0
    for resumed in (pickle.loads(pickle.dumps(model)), model):
        assert_allclose(resumed.partial_fit(X[:50], y[:50]).coef_, expected, atol=1e-8)


def test_a_stream_that_begins_with_fewer_rows_than_columns(rng):
    X, y, weights = rng.normal(size=(120, 80)), rng.normal(size=120), rng.integers(3, size=120)
    model = LinearRegression()
    for stop in range(20, 140, 20):
        chunk = X[stop - 20 : stop].copy()
        model.partial_fit(
            sparse.csr_array(chunk) if stop == 40 else chunk, y[stop - 20 : stop], weights[stop - 20 : stop]
        )
        chunk[:] = 0
        assert_allclose(model.coef_, LinearRegression().fit(X[:stop], y[:stop], weights[:stop]).coef_, atol=1e-9)
    assert model.moments_.n_rows == np.count_nonzero(weights)


def test_a_group_that_fails_the_gate_warns(monkeypatch, rng):
    monkeypatch.setattr("fastlr._solvers.plan.MOST_ITERATIONS", 8)
    monkeypatch.setattr("fastlr._solvers.plan._LARGEST_RESCUE", 0)
    X, y = flights(rng)
    with pytest.warns(fastlr.ConvergenceWarning, match="In at least one group"):
        fastlr.fit_grouped(X, y, np.zeros(len(y)))


# The ends of RidgeCV's grid


@pytest.mark.parametrize("cv", [KFold(4), None], ids=["folds", "leave-one-out"])
@pytest.mark.parametrize("kind", ["mixed units", "duplicates", "lone rows"])
@pytest.mark.parametrize("shape", [(24, 24), (30, 12), (72, 66), (20, 70)])
def test_every_entry_of_a_ridge_path_is_a_refit(shape, kind, cv, rng):
    X = rng.normal(size=shape) * 10 ** rng.uniform(-2, 4, shape[1])
    y = X @ (1 / X.std(axis=0)) + rng.normal(size=shape[0])
    if kind == "duplicates":
        X[:, -4:] = X[:, :4]
    elif kind == "lone rows":
        X[:, -3:] = 1e3 * np.eye(shape[0], 3)
    model = RidgeCV(12, cv=cv).fit(X, y)
    splits = list((cv or LeaveOneOut()).split(X))
    for k, alpha in enumerate(model.alphas_):
        errors = [np.mean((Ridge(alpha).fit(X[a], y[a]).predict(X[b]) - y[b]) ** 2) for a, b in splits]
        assert_allclose(model.mse_path_[k], errors if cv else np.mean(errors), rtol=1e-6)
        assert standardised_error(model.coef_path_[:, k], Ridge(alpha).fit(X, y).coef_, X, y) < 1e-7
    if shape[1] == 12:
        assert standardised_error(model.coef_path_[:, 0], exact_fit(X, y, alpha=model.alphas_[0])[0], X, y) < 1e-8


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_the_size_guard_counts_what_the_route_needs():
    code = """
import resource, numpy, scipy.sparse, fastlr
X = scipy.sparse.random(8000, 4000, 1e-3, format="csr", random_state=0)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, resource.RLIM_INFINITY))
fastlr.RidgeCV().fit(X, numpy.arange(8000.0))"""
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "Error: This needs 1.9 GiB of memory for 4,000 × 4,000 matrices" in error.stderr
