"""Large factors, one-hot columns and absorbed effects, against exact arithmetic and the optimality conditions."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder

import fastlr
from fastlr._core import routes
from hard_inputs import DEPENDENT, FULL_RANK, base_problem
from oracle import exact_fit, standardised_error
from tables import dummies, frame, panel

pytestmark = pytest.mark.kernels

ON_LEVELS = [routes.LEVEL_ITERATION, routes.DENSE_SCHUR, routes.SPARSE_SCHUR]
EFFECTS = ["person", "year", "firm"]


def with_factors(X, **factors):
    return pd.DataFrame(X).add_prefix("x").assign(**{name: pd.Categorical(codes) for name, codes in factors.items()})


def level_means(X, residuals, columns, weights=None):
    """The largest mean residual of any level. At the least-squares fit every one is zero."""
    weights = np.ones(len(X)) if weights is None else weights
    codes = [pd.factorize(X[name])[0] for name in columns]
    return max(np.abs(np.bincount(c, weights * residuals) / np.bincount(c, weights)).max() for c in codes)


@pytest.mark.parametrize("route", [routes.LEVEL_SUMS, *ON_LEVELS])
@pytest.mark.parametrize("kind", FULL_RANK | DEPENDENT)
def test_hard_columns_beside_factors(route, kind, rng):
    X, y = base_problem(90)
    X = with_factors((FULL_RANK | DEPENDENT)[kind](X), a=rng.integers(3, size=90), b=rng.integers(5, size=90))
    D = dummies(X, drop_first="ab").to_numpy(float)
    expected, _, rank = exact_fit(D, y)
    with routes.forcing(route):
        model = fastlr.LinearRegression().fit(X, y)
        absorbed = fastlr.LinearRegression(absorb=["a", "b"]).fit(X, y)
    assert standardised_error(model.coef_, expected, D, y) < 1e-8
    assert model.rank_ == rank
    count = X.shape[1] - 2
    assert standardised_error(absorbed.coef_, expected[:count], D[:, :count], y) < 1e-8


def structures(rng, n=120):
    city, age, period = rng.integers(12, size=n), rng.integers(4, size=n), rng.integers(5, size=n)
    island = rng.integers(6, size=n)
    return {
        "crossed": {"a": city, "b": age},
        "nested": {"a": city, "b": city // 2, "c": age},
        "repeated": {"a": city, "b": 11 - city},
        "disconnected": {"a": 3 * island + age % 3, "b": 2 * island + period % 2},
        "age, period and cohort": {"a": age, "b": period, "c": period - age},
        "one level": {"a": 0 * city, "b": age},
        "one factor": {"a": city},
    }


@pytest.mark.parametrize("route", [routes.LEVEL_SUMS, *ON_LEVELS])
@pytest.mark.parametrize("structure", structures(np.random.default_rng(0)))
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("alpha", [0.0, 1e-13, 1e-6, 2.0])
def test_dependent_factors_get_the_exact_least_norm(route, structure, fit_intercept, alpha, rng):
    factors = structures(rng)[structure]
    by_level = np.round(rng.standard_normal(30) * 64)[factors["a"]] + 5
    X = with_factors(np.column_stack([rng.standard_normal(120), by_level]), **factors)
    y, weights = rng.standard_normal(120) + factors["a"], rng.integers(1, 4, 120) * 0.75
    D = dummies(X).to_numpy(float)
    coef, intercept, rank = exact_fit(D, y, weights, alpha=alpha, fit_intercept=fit_intercept)
    model = fastlr.Ridge(alpha) if alpha else fastlr.LinearRegression()
    with routes.forcing(route):
        model.set_params(fit_intercept=fit_intercept).fit(X if alpha else sparse.csr_array(D), y, weights)
    assert model.solver_.startswith(routes.LEVEL_SUMS)
    assert_allclose([*model.coef_, model.intercept_], [*coef, intercept], atol=1e-8)
    assert alpha or model.rank_ == rank


@given(
    seed=st.integers(0, 2**32),
    sizes=st.lists(st.integers(1, 25), min_size=1, max_size=4),
    n_rows=st.integers(3, 150),
    spread=st.sampled_from([None, 1, 6]),
    route=st.sampled_from(ON_LEVELS),
    n_absorbed=st.integers(1, 4),
)
def test_absorbing_gives_the_fit_on_dummies(seed, sizes, n_rows, spread, route, n_absorbed):
    X, y = frame(n_rows, 2, sizes, seed)
    rng, columns = np.random.default_rng(seed), [f"f{f}" for f in range(len(sizes))][:n_absorbed]
    y, weights = np.column_stack([y, rng.standard_normal(n_rows)]), spread and 10 ** rng.uniform(0, spread, n_rows)
    with routes.forcing(route):
        model = fastlr.LinearRegression(absorb=columns).fit(X, y, weights)
    D = dummies(X)
    assert_allclose(model.predict(X), fastlr.LinearRegression().fit(D, y, weights).predict(D), atol=1e-6)
    for name, table in model.effects_.items():
        effects = pd.Series(table["effect[0]"], table["level"])[X[name].astype(str)]
        assert abs(np.average(effects, weights=weights)) < 1e-9 * (1 + np.abs(effects).max())


@pytest.mark.parametrize(
    ("kind", "route"),
    [("simple", routes.LEVEL_ITERATION), ("difficult", routes.SPARSE_SCHUR), ("movers", routes.SPARSE_SCHUR)],
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_panels_meet_the_normal_equations_on_any_number_of_threads(kind, route, is_weighted, rng):
    X, y = panel(100_000, kind, 2, rows_per_firm=47)
    order, weights = rng.permutation(len(y)), rng.lognormal(size=len(y)) if is_weighted else None
    X, y = X.iloc[order], y[order]
    model, alone = (fastlr.LinearRegression(absorb=EFFECTS, n_jobs=k).fit(X, y, weights) for k in (4, 1))
    residuals = y - model.predict(X)
    assert model.solver_.endswith(route)
    assert level_means(X, residuals, EFFECTS, weights) < 1e-8
    assert np.abs(np.average(X[["x0", "x1"]].T * residuals, axis=1, weights=weights)).max() < 1e-11
    assert_array_equal(model.predict(X), alone.predict(X))


def test_a_factor_that_would_fill_in_still_converges(rng):
    """A dense core of firms with a long chain hanging from it."""
    core = rng.integers(3000, size=(12_000, 3))
    chain = 2999 + np.arange(3000)[:, None] + [0, 1, 1]
    firm = np.vstack([core, chain]).ravel()
    X = pd.DataFrame({"x": rng.standard_normal(len(firm)), "person": np.arange(len(firm)) // 3, "firm": firm})
    y = X.x.to_numpy() + firm % 7 + rng.standard_normal(len(firm))
    model = fastlr.LinearRegression(absorb=["person", "firm"]).fit(X, y)
    assert model.solver_.endswith(routes.SPARSE_SCHUR)
    assert level_means(X, y - model.predict(X), ["person", "firm"]) < 1e-8


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_columns_that_the_effects_explain_get_zero(dtype, rng):
    X, y = panel(20_000, "movers", rows_per_firm=50)
    plain = fastlr.LinearRegression(absorb=EFFECTS).fit(X, y)
    born, size = rng.uniform(1950, 1990, 2000)[X.person], rng.standard_normal(400)[X.firm]
    explained = {"born": born, "age": X.year - born, "stamp": 1.7e9 + 3.1e7 * X.year, "mix": 0.1 * size + 0.3 * X.year}
    X = X.assign(**{name: np.asarray(values, dtype) for name, values in explained.items()})
    model = fastlr.LinearRegression(absorb=EFFECTS).fit(X, y)
    assert_allclose(model.coef_, [plain.coef_[0], 0, 0, 0, 0], rtol=1e-11, atol=0)
    assert model.rank_ == 1


def test_a_column_that_the_effects_nearly_explain_keeps_its_coefficient(rng):
    X, _ = panel(20_000, "difficult", rows_per_firm=50)
    faint = rng.integers(-8, 9, len(X)) / 1024
    X["x0"] = 2.0**20 * (X.person % 97 + X.firm % 89) + faint
    y = 3 * faint + X.firm % 5 + 0.01 * rng.standard_normal(len(X))
    expected = fastlr.LinearRegression(absorb=EFFECTS).fit(X.assign(x0=faint), y).coef_
    assert_allclose(fastlr.LinearRegression(absorb=EFFECTS).fit(X, y).coef_, expected, rtol=1e-8)


@pytest.mark.parametrize("scale", [1e-170, 1e170])
@pytest.mark.parametrize("absorb", [None, ["f1"], ["f0", "f1"]])
def test_the_ends_of_the_range(scale, absorb, rng):
    X, y = frame(300, 2, (4, 9))
    weights = rng.uniform(1, 2, 300)
    with routes.forcing(routes.LEVEL_ITERATION):
        expected = fastlr.LinearRegression(absorb=absorb).fit(X, y, weights).predict(X)
        X["x0"] *= scale
        model = fastlr.LinearRegression(absorb=absorb).fit(X, y * scale, weights / scale)
    assert_allclose(model.predict(X) / scale, expected, atol=1e-9)


@pytest.mark.parametrize("standardize", [False, True])
def test_ridge_on_many_users_and_items_is_stationary_in_linear_memory(standardize):
    X, y = frame(200_000, 2, (5_000, 50_000))
    fastlr.Ridge().fit(*frame(5000, 1, (600, 700)))
    tracemalloc.start()
    model = fastlr.Ridge(3.0, standardize=standardize).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    residuals, coef = pd.Series(y - model.predict(X)), pd.Series(model.coef_, model.terms_)
    for name in "f0", "f1":
        sums = residuals.groupby(X[name], observed=True).agg(["sum", "count"])
        variance = sums["count"] / len(y) * (1 - sums["count"] / len(y)) if standardize else 1.0
        assert_allclose(sums["sum"], 3.0 * variance * coef[[f"{name}[{k}]" for k in sums.index]].to_numpy(), atol=1e-7)


@pytest.mark.parametrize("drop", [None, "first"])
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix])
def test_one_hot_columns_get_the_least_norm_at_any_size(drop, form):
    X, y = frame(40_000, 1, (30, 900, 6000))
    encoded = OneHotEncoder(drop=drop).fit(X[["f0", "f1", "f2"]])
    S = form(sparse.hstack([X[["x0"]].to_numpy(), encoded.transform(X[["f0", "f1", "f2"]])]))
    model = fastlr.LinearRegression().fit(S, y)
    assert model.solver_.startswith(routes.LEVEL_SUMS)
    assert np.abs(S.T @ (y - model.predict(S))).max() < 1e-6
    assert model.rank_ == S.shape[1] - (0 if drop else 3)
    if not drop:  # A constant can move between any block and the intercept, and only this choice is the shortest.
        blocks = np.split(model.coef_[1:], np.cumsum([len(levels) for levels in encoded.categories_])[:-1])
        assert_allclose([block.mean() for block in blocks], 0, atol=1e-10)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_lasso_on_many_levels_meets_its_optimality_conditions(fit_intercept, l1_ratio, rng):
    X, y = frame(20_000, 2, (6, 40, 1500))
    X["x0"] += 1e3
    weights, alpha = rng.uniform(0, 2, len(y)), 5e-4
    model = fastlr.ElasticNet(alpha, l1_ratio=l1_ratio, fit_intercept=fit_intercept).fit(X, y, weights)
    D = sparse.hstack([OneHotEncoder().fit_transform(X[[c]]) if c[0] == "f" else X[[c]].to_numpy() for c in X])
    slope = D.T @ (weights * (y - model.predict(X))) / weights.sum() - alpha * (1 - l1_ratio) * model.coef_
    used = model.coef_ != 0
    assert 50 < used.sum() < 1000
    assert_allclose(slope[used], alpha * l1_ratio * np.sign(model.coef_[used]), atol=1e-8)
    assert np.abs(slope[~used]).max() <= alpha * l1_ratio + 1e-8


def test_a_target_that_the_effects_explain_is_fitted_without_a_warning():
    X, _ = panel(301, n_numeric=2)
    y = np.sin(X.person.to_numpy())
    model = fastlr.LinearRegression(absorb="person").fit(X, y)
    assert not model.coef_.any()
    assert_allclose(model.predict(X), y, atol=1e-14)


def test_a_stream_finds_a_support_of_over_ten_thousand_levels():
    X, y = frame(60_000, 1, (200_000,))
    model = fastlr.Ridge(positive=True).partial_fit(X, y)
    residual, effects = y - model.predict(X), model.coef_[["[" in term for term in model.terms_]]
    pulls = np.bincount(np.unique(X.select_dtypes("category").iloc[:, 0].cat.codes, return_inverse=True)[1], residual)
    assert np.count_nonzero(effects) > 10_000
    assert_allclose(np.maximum(pulls, 0.0), effects, atol=1e-5)


def test_many_dependencies_get_the_least_norm_from_the_rows(rng):
    city = rng.integers(5000, size=30_000)
    X, y = with_factors(rng.standard_normal((len(city), 1)), city=city, state=city // 10), rng.standard_normal(30_000)
    S = sparse.hstack([X[["x0"]].to_numpy(), OneHotEncoder().fit_transform(X[["city", "state"]])], format="csr")
    model, encoded = fastlr.LinearRegression().fit(X, y), fastlr.LinearRegression().fit(S, y)
    assert model.solver_ == encoded.solver_ == routes.CONJUGATE_GRADIENTS
    assert level_means(X, y - model.predict(X), ["city"]) < 1e-8
    cities, states = np.split(encoded.coef_[1:], [-500])
    assert_allclose(np.bincount(np.unique(city) // 10, cities), states, atol=1e-7)
    assert model.partial_fit(X[:5], y[:5]).moments_.n_rows == 30_005


def test_an_answer_that_fails_the_gate_goes_on_to_the_dense_table(monkeypatch):
    X, y = frame(3000, 1, (20, 60))
    expected = fastlr.Ridge().fit(dummies(X), y).coef_
    monkeypatch.setattr("fastlr._solvers.plan.MOST_ITERATIONS", 1)
    with routes.forcing(routes.LEVEL_ITERATION):
        model = fastlr.Ridge().fit(X, y)
        with pytest.warns(fastlr.ConvergenceWarning):
            fastlr.LinearRegression(absorb=["f0", "f1"]).fit(X, y)
    assert model.solver_ == "level-sums/cholesky"
    assert_allclose(model.coef_, expected, atol=1e-10)
