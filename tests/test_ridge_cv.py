from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model, model_selection
from sklearn.datasets import load_diabetes

from dual_oracle import exact_fold_errors, exact_leave_one_out
from fastlr import Ridge, RidgeCV
from fastlr._core import routes
from hard_inputs import DEPENDENT, FULL_RANK, base_problem
from lasso_oracle import scattered

ALPHAS = np.array([1e-3, 1.0, 300.0])
HARD = FULL_RANK | DEPENDENT | {"scales 1, 1, 1e9": lambda X: X * np.append(np.ones(X.shape[1] - 1), 1e9)}
OPTIONS = st.fixed_dictionaries({"fit_intercept": st.booleans(), "standardize": st.booleans()})
SHAPES = st.sampled_from([(12, 1), (53, 4), (130, 13), (20, 30), (15, 80)])
FORMS = st.sampled_from([np.asarray, np.asfortranarray, pd.DataFrame, sparse.csr_array, sparse.csc_array])
TOGETHER = ["", routes.FOLDS_LEFT_OUT, routes.STACKED_FOLDS]
FOLD_ROUTES = st.sampled_from(TOGETHER)


def scoring_folds_by(route):
    return mock.patch("fastlr._solvers.plan.folds_together", return_value=route)


def refit_errors(X, y, weights, splits, alphas=ALPHAS, **options):
    def error(alpha, train, test):
        model = Ridge(alpha, **options).fit(X[train], y[train], weights[train])
        return np.average((y[test] - model.predict(X[test])) ** 2, axis=0, weights=weights[test]).mean()

    return np.array([[error(alpha, *split) for split in splits] for alpha in alphas])


def drawn(shape, weighted, targets):
    rng = np.random.default_rng(0)
    X = (rng.standard_normal(shape) + 1) * (rng.random(shape) < 0.7)
    y = X[:, :1] + rng.standard_normal((len(X), targets))
    return X, y if targets > 1 else y[:, 0], rng.uniform(0.2, 3, len(X)) if weighted else np.ones(len(X))


def assert_path_is_the_fits(model, X, y, weights, **options):
    for k, alpha in enumerate(model.alphas_):
        fit = Ridge(alpha, **options).fit(X, y, weights)
        assert_allclose(model.coef_path_[..., k], fit.coef_, atol=1e-8)
        assert_allclose(model.intercept_path_[..., k], fit.intercept_, atol=1e-8)
    assert_allclose(model.coef_, Ridge(model.alpha_, **options).fit(X, y, weights).coef_, atol=1e-10)


@pytest.mark.parametrize("cv", [5, None])
@pytest.mark.parametrize("name", ["california", "prostate", "diabetes"])
def test_chooses_as_scikit_learn_does(name, cv, request):
    X, y = load_diabetes(return_X_y=True) if name == "diabetes" else request.getfixturevalue(name)[:2]
    X, grid = np.asarray(X), np.logspace(-4, 4, 50)
    ours, theirs = (kind(alphas=grid, cv=cv).fit(X, y) for kind in (RidgeCV, linear_model.RidgeCV))
    assert ours.alpha_ == theirs.alpha_
    assert_allclose(ours.best_score_, theirs.best_score_, rtol=1e-7)


@pytest.mark.kernels
@given(SHAPES, FORMS, OPTIONS, st.booleans(), st.integers(1, 2))
def test_leave_one_out_is_n_refits(shape, form, options, weighted, targets):
    X, y, weights = drawn(shape, weighted, targets)
    model = RidgeCV(ALPHAS, **options).fit(form(X), y, weights if weighted else None)
    errors = refit_errors(X, y, weights, list(model_selection.LeaveOneOut().split(X)), **options)
    assert_allclose(model.mse_path_[:, 0], np.average(errors, axis=1, weights=weights), rtol=1e-7)
    assert_path_is_the_fits(model, X, y, weights, **options)


SPLITTERS = [
    model_selection.KFold(3),
    model_selection.KFold(4, shuffle=True, random_state=0),
    model_selection.TimeSeriesSplit(3),
    model_selection.ShuffleSplit(5, test_size=0.3, random_state=0),
]


@pytest.mark.kernels
@given(SHAPES, FORMS, OPTIONS, st.booleans(), st.integers(1, 2), st.sampled_from(SPLITTERS), FOLD_ROUTES)
def test_fold_errors_are_those_of_refits(shape, form, options, weighted, targets, cv, route):
    X, y, weights = drawn(shape, weighted, targets)
    with scoring_folds_by(route):
        model = RidgeCV(ALPHAS, cv=cv, **options).fit(form(X), y, weights if weighted else None)
    assert_allclose(model.mse_path_, refit_errors(X, y, weights, list(cv.split(X)), **options), rtol=1e-7)
    assert_path_is_the_fits(model, X, y, weights, **options)


@pytest.mark.kernels
@pytest.mark.parametrize("shape", [(20, 3), (5, 66)])
@pytest.mark.parametrize("kind", HARD)
def test_hard_inputs_match_exact_refits(kind, shape):
    X, y = base_problem(*shape)
    X, alphas = HARD[kind](X), ALPHAS[:2]
    assert_allclose(RidgeCV(alphas).fit(X, y).mse_path_[:, 0], exact_leave_one_out(X, y, alphas), rtol=1e-6)
    splits = list(model_selection.KFold(2).split(X))
    expected = exact_fold_errors(X, y, splits, alphas)
    for route in TOGETHER:
        with scoring_folds_by(route):
            assert_allclose(RidgeCV(alphas, cv=2).fit(X, y).mse_path_, expected, rtol=1e-6)


@pytest.mark.parametrize("route", TOGETHER[1:])
@pytest.mark.parametrize("shape", [(31, 6), (31, 29), (31, 70)])
@pytest.mark.parametrize(
    "trouble", ["none", "zero weights", "heavy fold", "light fold", "outlier", "no noise", "huge y"]
)
def test_folds_scored_together_are_those_scored_alone(route, shape, trouble):
    X, Y, weights = drawn(shape, True, 40)
    weights[:8] *= {"zero weights": np.arange(8) % 2, "heavy fold": 1e12, "light fold": 1e-20}.get(trouble, 1)
    X[3, 1] += 1e9 * (trouble == "outlier")
    Y = {"no noise": X[:, :1] * np.arange(40), "huge y": Y * 1e150}.get(trouble, Y)
    models = []
    for own in "", route:
        with scoring_folds_by(own):
            models.append(RidgeCV(ALPHAS, cv=4, alpha_per_target=True).fit(X, Y, weights))
    for name in "mse_path_", "best_score_", "alpha_":
        assert_allclose(getattr(models[1], name), getattr(models[0], name), rtol=1e-7)


@pytest.mark.parametrize("cv", [None, 5])
@pytest.mark.parametrize("scales", [1e-3, 1e-12, 1e9, [1e4, 1, 1], [1, 1e-6, 1e6]])
def test_the_default_grid_suits_any_units(scales, cv):
    X, y = base_problem()
    assert RidgeCV(cv=cv).fit(X * scales, y).score(X * scales, y) > 0.99


@pytest.mark.parametrize("shape", [(60, 30), (40, 300)])
def test_the_default_grid_holds_the_best_alpha(shape, rng):
    X = rng.standard_normal(shape)
    y = X @ rng.standard_normal(shape[1]) + 3 * rng.standard_normal(len(X))
    assert_allclose(RidgeCV().fit(X, y).best_score_, RidgeCV(np.logspace(-9, 9, 500)).fit(X, y).best_score_, rtol=5e-3)


@pytest.mark.parametrize("cv", [None, 5])
def test_one_standard_error_takes_a_stronger_penalty(cv):
    X, y = load_diabetes(return_X_y=True)
    best, cautious = (RidgeCV(cv=cv, rule=rule).fit(X, y) for rule in ("min", "1se"))
    assert cautious.alpha_ > best.alpha_
    assert_allclose(cautious.best_score_, best.best_score_, rtol=0.1)


def test_large_sparse_folds():
    X, y = scattered(9000, 5000, 60_000)
    model = RidgeCV([1.0, 30.0], cv=2).fit(X, y)
    splits = list(model_selection.KFold(2).split(X))
    assert_allclose(model.mse_path_, refit_errors(X, y, np.ones(len(y)), splits, [1.0, 30.0]), rtol=1e-5)


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("shape", [(30, 3), (10, 70)])
def test_nothing_to_fit(shape, cv):
    X, y = base_problem(*shape)
    for data in ((X, np.full(len(y), 2.0)), (np.ones(shape), y)):
        model = RidgeCV(cv=cv).fit(*data)
        assert not model.coef_.any()
        assert_allclose(model.intercept_, data[1].mean())


def test_groups_reach_the_splitter():
    X, y = base_problem()
    groups, cv = np.arange(200) % 7, model_selection.GroupKFold(3)
    errors = refit_errors(X, y, np.ones(200), list(cv.split(X, y, groups)))
    assert_allclose(RidgeCV(ALPHAS, cv=cv).fit(X, y, groups=groups).mse_path_, errors)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"alphas": []}, "alphas"),
        ({"alphas": [-1.0]}, "alphas"),
        ({"alphas": [0.0, 1.0]}, "above 0"),
        ({"cv": 201}, "more folds"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        RidgeCV(**parameters).fit(*base_problem())
