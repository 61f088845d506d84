"""Bounds on the coefficients, against SciPy's bounded least squares and the optimality conditions."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse
from sklearn.model_selection import KFold

import fastlr
from fastlr import ElasticNet, ElasticNetCV, Lasso, LassoCV, LinearRegression, Ridge
from fastlr._core import routes
from hard_inputs import DEPENDENT, FULL_RANK, base_problem
from lasso_oracle import correlated, scattered
from oracle import exact_moments, exact_solve, standardised_error

pytestmark = pytest.mark.kernels

ROUTES = [routes.ACTIVE_SET, routes.WORKING_SET, routes.COORDINATE_DESCENT, routes.EXACT_ACTIVE_SET]
# Around zero, on either side of it, touching it, fixed, one-sided and absent.
KINDS = np.array(
    [(-0.2, 0.3), (0.1, 0.5), (-0.6, -0.05), (0, np.inf), (-0.4, 0), (0.25, 0.25), (-np.inf, -0.1), (-np.inf, np.inf)]
)


def mixed_bounds(p, seed=0):
    lower, upper = KINDS[np.random.default_rng(seed).permutation(p) % len(KINDS)].T
    return {"lower_bounds": lower, "upper_bounds": upper}


def violation(X, y, model, l1=0.0, l2=0.0, weights=None):
    """The steepest descent that the bounds leave to any coefficient, for the objective RSS/2n + penalty."""
    w = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    coef, lower, upper = model.coef_, model.lower_bounds, model.upper_bounds
    assert (lower <= coef).all()
    assert (coef <= upper).all()
    residual = w * (y - model.predict(X))
    assert not model.fit_intercept or abs(residual.sum()) < 1e-12
    gradient = X.T @ residual - l2 * coef
    up, down = gradient - np.where(coef < 0, -l1, l1), np.where(coef > 0, l1, -l1) - gradient
    return max(up[coef < upper].max(initial=0.0), down[coef > lower].max(initial=0.0))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("alpha", [0.0, 30.0])
def test_equals_scipys_bounded_least_squares(route, alpha):
    X, y = correlated(120, 24, 0.9)
    bounds = mixed_bounds(24)
    bounds["upper_bounds"] += 1e-3 * (bounds["lower_bounds"] == bounds["upper_bounds"])  # SciPy fixes none.
    A, b = np.vstack([X - X.mean(axis=0), alpha**0.5 * np.eye(24)]), np.append(y - y.mean(), np.zeros(24))
    expected = optimize.lsq_linear(A, b, tuple(bounds.values()), "bvls", tol=1e-15).x
    with routes.forcing(route):
        model = (Ridge(alpha, **bounds) if alpha else LinearRegression(**bounds)).fit(X, y)
    np.testing.assert_allclose(model.coef_, expected, atol=1e-8)
    limits = np.array(list(bounds.values()))
    assert (model.coef_ == limits).sum() > 5
    np.testing.assert_array_equal(model.coef_ == limits, np.abs(expected - limits) < 1e-12)


@given(st.integers(0, 10**6), st.sampled_from(ROUTES), st.sampled_from([1.0, 0.6, 0.0]), st.booleans(), st.booleans())
def test_optimality(seed, route, ratio, fit_intercept, is_sparse):
    rng = np.random.default_rng(seed)
    n, p, alpha = rng.integers(5, 60), rng.integers(1, 40), 10 ** rng.uniform(-4, 0)
    X = rng.standard_t(4, (n, p)) * (rng.random((n, p)) < 0.6) + rng.standard_normal((n, 1)) * rng.integers(2)
    X[:, rng.integers(p)] = [X[:, 0], 0.0, 2.0][seed % 3]
    y, weights = X[:, 0] + rng.exponential(size=n), rng.uniform(0.1, 2, n)
    model = ElasticNet(alpha, l1_ratio=ratio, fit_intercept=fit_intercept, **mixed_bounds(p, seed))
    with routes.forcing(route):
        model.fit(sparse.csr_array(X) if is_sparse else X, y, weights)
    assert violation(X, y, model, alpha * ratio, alpha * (1 - ratio), weights) < 1e-7


@pytest.mark.parametrize("problem", [correlated(40, 300), scattered(300, 900, 4000)], ids=["wide", "sparse"])
@pytest.mark.parametrize("lower", [-0.05, 0.001])
def test_many_columns(problem, lower):
    X, y = problem
    model = Lasso(1e-3, lower_bounds=lower, upper_bounds=0.1).fit(X, y)
    assert violation(X, y, model, 1e-3) < 1e-9


@pytest.mark.parametrize("kind", FULL_RANK)
def test_hard_inputs_against_exact_arithmetic(kind):
    X, y = base_problem(60, 6)
    X = FULL_RANK[kind](X)
    free = LinearRegression().fit(X, y).coef_
    lower, upper = np.full((2, 6), [[-np.inf], [np.inf]])
    lower[[0, 3]], upper[[2, 4]] = (free - abs(free) * [2, 0, 0, -1, 0, 0])[[0, 3]], (free - abs(free) / 2)[[2, 4]]
    coef = LinearRegression(lower_bounds=lower, upper_bounds=upper).fit(X, y).coef_
    cross, is_held = exact_moments(X, y, None, True)[2], (coef == lower) | (coef == upper)
    exact, moving = np.array([Fraction(value) for value in coef * is_held]), np.flatnonzero(~is_held)
    exact[moving] = exact_solve(cross[np.ix_(moving, moving)], cross[moving, -1] - cross[moving, :-1] @ exact)[0]
    gradient = cross[:-1, -1] - cross[:-1, :-1] @ exact
    assert is_held.any()
    assert (gradient[coef == lower] <= 0).all()
    assert (gradient[coef == upper] >= 0).all()
    assert standardised_error(coef, exact.astype(float), X, y) < 1e-6


@pytest.mark.parametrize("kind", sorted(DEPENDENT.keys() - {"other units", "dummies in other units"}))
def test_dependent_columns(kind):
    X, y = base_problem(60, 6)
    X = DEPENDENT[kind](X)
    for seed in range(3):
        assert violation(X, y, LinearRegression(**mixed_bounds(X.shape[1], seed)).fit(X, y)) < 1e-9


@pytest.mark.parametrize("route", [routes.ACTIVE_SET, routes.WORKING_SET])
def test_the_rounding_of_a_converted_column_is_not_fitted(route):
    X, y = correlated(30, 5)
    X = np.column_stack([X, 1.8 * X[:, 0] + 32])
    free = {"alpha": 0.05, "penalty_factor": [0, 1, 1, 1, 1, 0]}
    for model in (
        LinearRegression(upper_bounds={1: 0}),
        Lasso(**free),
        Lasso(**free, feature_groups=[0, 1, 1, 2, 2, 3]),
    ):
        with routes.forcing(route):
            assert np.abs(model.fit(X, y).coef_).max() < 10


def test_a_constant_target_is_fitted_around_the_bounds():
    X, _ = correlated(50, 8)
    model = LinearRegression(**mixed_bounds(8)).fit(X, np.full(50, 3.0))
    assert violation(X, np.full(50, 3.0), model) < 1e-12


def test_a_path_begins_where_the_first_coefficient_leaves_its_rest():
    X, y = correlated(80, 16)
    bounds = mixed_bounds(16)
    alphas, coefs, _ = fastlr.enet_path(X, y, alphas=12, **bounds)
    rest = np.clip(0, *bounds.values())
    np.testing.assert_allclose(coefs[:, 0], rest, atol=1e-14)
    assert (ElasticNet(0.999 * alphas[0], fit_intercept=False, **bounds).fit(X, y).coef_ != rest).any()
    for alpha, coef in zip(alphas, coefs.T, strict=True):
        np.testing.assert_allclose(coef, ElasticNet(alpha, fit_intercept=False, **bounds).fit(X, y).coef_, atol=1e-9)


@pytest.mark.parametrize("route", [routes.ACTIVE_SET, routes.WORKING_SET])
def test_cross_validation_scores_the_bounded_fits(route):
    X, y = correlated(60, 8)
    X[20:, 0] = 1.0  # constant in one training fold
    bounds = {"lower_bounds": [0.2, 0, -1, -1, -1, -1, 0.1, -1], "upper_bounds": 0.5}
    with routes.forcing(route):
        search = LassoCV(alphas=[0.1, 0.01], cv=3, **bounds).fit(X, y)
    for fold, (train, test) in enumerate(KFold(3).split(X)):
        for alpha, error in zip(search.alphas_, search.mse_path_[:, fold], strict=True):
            residual = y[test] - Lasso(alpha, **bounds).fit(X[train], y[train]).predict(X[test])
            assert error == pytest.approx(np.mean(residual**2), rel=1e-9)


@pytest.fixture
def frame(rng):
    X = pd.DataFrame({"price": rng.normal(size=90), "city": pd.Categorical(rng.choice(list("abc"), 90))})
    X["area"] = rng.normal(size=90)
    return X, (X.price - X.area + X.city.cat.codes + 0.1 * rng.normal(size=90)).to_numpy()


@pytest.mark.parametrize("make", [Ridge, lambda **options: Lasso(0.01, **options), ElasticNetCV])
def test_bounds_go_by_name_and_cover_a_factor(frame, make, tmp_path):
    X, y = frame
    model = make(lower_bounds={"area": -0.5, "city": 0.1}, upper_bounds=np.array([0.4, None, None])).fit(X, y)
    dummies = np.column_stack([X.price, pd.get_dummies(X.city), X.area])
    twin = make(lower_bounds=[-np.inf, 0.1, 0.1, 0.1, -0.5], upper_bounds=[0.4, *[np.inf] * 4]).fit(dummies, y)
    np.testing.assert_allclose(model.coef_, twin.coef_, atol=1e-9)
    assert model.coef_[[0, 1, 4]].tolist() == [0.4, 0.1, -0.5]
    model.save(tmp_path / "model.json")
    np.testing.assert_array_equal(fastlr.load(tmp_path / "model.json").fit(X, y).coef_, model.coef_)
    np.testing.assert_allclose(model.to_sklearn().predict(X), model.predict(X))


def test_streams_targets_and_absorbed_effects(frame):
    X, y = frame
    options = {"upper_bounds": {"price": 0.4}}
    whole, stream = LinearRegression(**options).fit(X, y), LinearRegression(**options)
    for rows in (slice(0, 40), slice(40, 90)):
        stream.partial_fit(X[rows], y[rows])
    absorbed = LinearRegression(absorb=["city"], **options).fit(X, y)
    both = LinearRegression(**options).fit(X, np.column_stack([y, 100 * y]))
    assert whole.coef_[0] == absorbed.coef_[0] == both.coef_[0, 0] == both.coef_[1, 0] == 0.4
    for other in (stream.predict(X), absorbed.predict(X), both.predict(X)[:, 0]):
        np.testing.assert_allclose(other, whole.predict(X), atol=1e-10)
    with pytest.raises(ValueError, match="lower_bounds and upper_bounds"):
        whole.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lower_bounds": {"area": 2}, "upper_bounds": 1}, "column 'area' cross"),
        ({"positive": True, "upper_bounds": {"city": -1}}, "column 'city' cross: positive=True"),
        ({"lower_bounds": [0, 0]}, "column 'area' has none"),
        ({"upper_bounds": {"size": 1}}, r"names \['size'\]"),
        ({"lower_bounds": np.nan}, "lower_bounds must be"),
        ({"lower_bounds": np.inf}, "lower_bounds must be"),
        ({"upper_bounds": "1"}, "upper_bounds must be"),
        ({"upper_bounds": [[1, 1, 1]]}, "upper_bounds must be"),
        ({"lower_bounds": 1e200}, "units of coef_"),
    ],
)
def test_refusals(frame, options, message):
    for model in (LinearRegression(**options), Lasso(**options), LassoCV(**options)):
        with pytest.raises(ValueError, match=message):
            model.fit(*frame)


@pytest.mark.parametrize("bound", [10**30, [10**30, Decimal(10**30), Fraction(10**30)]])
def test_bounds_of_any_number_type(bound):
    assert LinearRegression(lower_bounds=bound).fit(*base_problem()).coef_.tolist() == [1e30] * 3


@pytest.mark.parametrize("bound", [-np.inf, {}, [None] * 3])
def test_bounds_that_bound_nothing_allow_inference(bound):
    X, y = base_problem()
    assert str(LinearRegression(lower_bounds=bound).fit(X, y).summary()) == str(LinearRegression().fit(X, y).summary())


def test_a_bound_that_names_an_absorbed_column_is_refused():
    X, y = base_problem()
    X = pd.DataFrame(X, columns=list("abc")).assign(firm=np.arange(len(y)) % 4)
    assert LinearRegression(absorb=["firm"], upper_bounds={"a": -9, "firm": None}).fit(X, y).coef_[0] == -9
    with pytest.raises(ValueError, match="upper_bounds bounds column 'firm', but absorbed"):
        LinearRegression(absorb=["firm"], upper_bounds={"firm": 0}).fit(X, y)


@pytest.mark.parametrize("shape", [(60, 5), (14, 40)])
@pytest.mark.parametrize("size", [1e-7, 1e-11])
@pytest.mark.parametrize("kind", ["ridge", "lasso", "groups"])
def test_bounds_that_dwarf_the_target_converge(kind, size, shape):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape) * 10 ** rng.uniform(-2, 2, shape[1]), rng.normal(size=shape[0])
    groups = np.arange(shape[1]) // 2 if kind == "groups" else None
    model = Ridge(0.1) if kind == "ridge" else Lasso(1e-3, feature_groups=groups, max_iter=1000)
    model.set_params(lower_bounds=np.resize([0.1, -np.inf, 0], shape[1]))
    expected = model.fit(X, 0 * y).predict(X)
    assert np.abs(model.fit(X, size * y).predict(X) - expected).max() < 1e-5


def test_an_exact_fit_of_wide_data_needs_no_further_proof():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 300)), rng.normal(size=30)
    model = fastlr.LinearRegression(lower_bounds=-0.02, upper_bounds=0.5).fit(X, y)
    assert model.solver_ == "working-set"
    assert -0.02 <= model.coef_.min() <= model.coef_.max() <= 0.5
    np.testing.assert_allclose(model.predict(X), y, atol=1e-11)
