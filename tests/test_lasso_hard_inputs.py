"""Units, offsets, collinearity and degenerate data, against rational arithmetic where the answer is unique."""

import numpy as np
import pytest
from scipy import sparse

from fastlr import ElasticNet, ElasticNetCV, Lasso, LassoCV, LinearRegression, lasso_path
from hard_inputs import DEPENDENT, FULL_RANK, base_problem
from lasso_oracle import alpha_max, correlated, exact_lasso, model_gap
from oracle import standardised_error

pytestmark = pytest.mark.kernels

SHAPES = {"tall": (200, 3), "wide": (30, 70)}
FORMS = [np.asarray, sparse.csc_array]
any_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
any_form = pytest.mark.parametrize("form", FORMS)


@any_shape
@pytest.mark.parametrize("kind", FULL_RANK)
@pytest.mark.parametrize("weighted", [False, True])
def test_exact_in_any_units(kind, shape, weighted, rng):
    X, y = base_problem(*shape)
    X = FULL_RANK[kind](X)
    weights = rng.integers(0, 3, len(y)) if weighted else None
    alpha = 0.1 * np.median(np.ptp(X, axis=0)) / 5 if shape[1] > 3 else 1e-3 * np.ptp(X, axis=0).min()
    models = [Lasso(float(alpha)).fit(form(X), y, weights) for form in FORMS]
    expected = exact_lasso(X, y, float(alpha), models[0].coef_, weights)
    for model in models:
        assert standardised_error(model.coef_, expected, X, y, weights) < 1e-8


@pytest.mark.parametrize("kind", ["powers of the year", "nearly collinear", "very nearly collinear"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_exact_when_the_penalty_is_too_small_to_help(kind, fit_intercept):
    X, y = base_problem()
    X = FULL_RANK[kind](X)
    for model in [Lasso(1e-13), LinearRegression(positive=True)]:
        coef = model.set_params(fit_intercept=fit_intercept).fit(X, y).coef_
        expected = exact_lasso(X, y, getattr(model, "alpha", 0), coef, None, fit_intercept, model.positive)
        assert standardised_error(coef, expected, X, y, None, fit_intercept) < 1e-8
    coef = lasso_path(X, y, alphas=[1.0, 1e-13])[1][:, 1]
    assert standardised_error(coef, exact_lasso(X, y, 1e-13, coef, None, False), X, y, None, False) < 1e-8


def test_columns_that_correlate_at_0_999(rng):
    X = np.sqrt(0.999) * rng.standard_normal((200, 1)) + np.sqrt(0.001) * rng.standard_normal((200, 8))
    y = 5 + X[:, :3] @ [1, 2, 3] + 0.1 * rng.standard_normal(200)
    coef = Lasso(1e-3).fit(X, y).coef_
    assert standardised_error(coef, exact_lasso(X, y, 1e-3, coef), X, y) < 1e-8


@any_shape
@pytest.mark.parametrize("unit", [1e-5, 1e-200, 1e200])
def test_units_of_y(shape, unit):
    X, y = base_problem(*shape)
    expected = Lasso(0.05).fit(X, y).coef_
    np.testing.assert_allclose(Lasso(0.05 * unit).fit(X, y * unit).coef_ / unit, expected, atol=1e-10)
    assert LassoCV().fit(X, y * unit).alpha_ / unit == pytest.approx(LassoCV().fit(X, y).alpha_)


@any_shape
@any_form
@pytest.mark.parametrize("kind", [kind for kind in DEPENDENT if "units" not in kind])
def test_dependent_columns_are_optimal(kind, shape, form):
    X, y = base_problem(*shape)
    X = DEPENDENT[kind](X)
    unpenalised = np.append(np.ones(X.shape[1] - 5), np.zeros(5)) if X.shape[1] > 5 else np.zeros(X.shape[1])
    for model in [Lasso(1e-2), Lasso(1e-5), ElasticNet(1e-2), Lasso(1e-2, penalty_factor=unpenalised)]:
        assert model_gap(model.fit(form(X), y), X, y) <= 1e-10


@any_form
@pytest.mark.parametrize("n", [40, 400])
def test_every_column_many_times_over(n, form):
    X, y = correlated(n, 30)
    alpha = alpha_max(X, y) / 300
    copies = Lasso(alpha).fit(form(np.tile(X, 8)), y).coef_.reshape(8, 30)
    np.testing.assert_allclose(copies.sum(axis=0), Lasso(alpha).fit(X, y).coef_, atol=1e-8)


@any_form
@pytest.mark.parametrize("shape", [(50, 60), (100, 2000), (300, 301)])
def test_a_support_as_large_as_the_rows(shape, form):
    X, y = correlated(*shape)
    model = Lasso(alpha_max(X, y) * 1e-6).fit(form(X), y)
    assert shape[0] - 5 <= np.count_nonzero(model.coef_) < shape[0]
    assert model_gap(model, X, y) <= 1e-10


@any_shape
@any_form
def test_nothing_to_fit(shape, form):
    X, y = base_problem(*shape)
    flat = np.full(len(y), 0.1)
    cases = [(Lasso(alpha_max(X, y) * share), X, y) for share in (1, 1.01, 1e300)]
    cases += [(model, X, flat) for model in (Lasso(1e-3), Lasso(0.0, positive=True), LassoCV())]
    cases += [(model, np.full(shape, 0.3), y) for model in (Lasso(1e-30), LassoCV())]
    for model, features, target in [*cases, (Lasso(), X[:1], y[:1])]:
        model.fit(form(features), target)
        assert not model.coef_.any()
        assert model.intercept_ == pytest.approx(target.mean())


@any_shape
@any_form
def test_rows_of_weight_zero_are_absent_whatever_they_hold(shape, form):
    X, y = base_problem(*shape)
    expected = Lasso(0.05).fit(X[5:], y[5:]).coef_
    X[:5], y[:5] = 1e100, -1e100
    np.testing.assert_allclose(Lasso(0.05).fit(form(X), y, np.arange(len(y)) >= 5).coef_, expected, atol=1e-9)


@pytest.mark.parametrize("model", [LassoCV(), ElasticNetCV()], ids=["lasso", "elastic net"])
@pytest.mark.parametrize("shape", [(200, 3), (80, 120)])
@pytest.mark.parametrize(
    ("scales", "y_unit"), [([1e4, 1, 1], 1), ([1e-9, 1, 1e9], 1), ([1e-3] * 3, 1), ([1, 1, 1], 1e6)]
)
def test_default_grids_reach_the_best_alpha(model, shape, scales, y_unit):
    X, y = base_problem(*shape)
    X *= np.append(scales, np.full(shape[1] - 3, min(scales)))
    assert model.fit(X, y * y_unit).score(X, y * y_unit) > 0.99
