"""Paths and cross-validation for the lasso family."""

import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_diabetes
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit

from fastlr import ConvergenceWarning, ElasticNet, ElasticNetCV, Lasso, LassoCV, enet_path, lasso_path
from lasso_oracle import correlated, model_gap, relative_gap, scattered

pytestmark = pytest.mark.kernels

PROBLEMS = {
    "tall": lambda: correlated(400, 150, 0.98),
    "wide": lambda: correlated(50, 1500),
    "sparse": lambda: scattered(200, 700, 4000),
}


@pytest.fixture(params=PROBLEMS, scope="module")
def problem(request):
    return PROBLEMS[request.param]()


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
@pytest.mark.parametrize("positive", [False, True])
def test_every_point_of_a_path_is_certified(problem, l1_ratio, positive):
    X, y = problem
    alphas, coefs, gaps = enet_path(X, y, l1_ratio=l1_ratio, positive=positive)
    assert coefs.shape == (X.shape[1], 100)
    assert not coefs[:, 0].any()
    assert coefs[:, 1].any()
    assert gaps.max() <= 1e-10 * np.mean(y**2)
    for alpha, coef in zip(alphas, coefs.T, strict=True):
        assert relative_gap(X, y, coef, None, alpha * l1_ratio, alpha * (1 - l1_ratio), None, positive) <= 1e-10


def test_paths_match_scikit_learn():
    X, y = correlated(60, 9)
    theirs = linear_model.lasso_path(X, y, tol=1e-14, max_iter=100_000)
    for ours, expected in zip(lasso_path(X, y), theirs, strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-9)


def test_a_given_grid_may_be_unsorted_and_repeat_and_end_at_zero(problem):
    X, y = problem
    alphas, coefs, _ = lasso_path(X, y, alphas=[0.01, 0, 1e6, 0.01, 0.1])
    np.testing.assert_array_equal(alphas, [1e6, 0.1, 0.01, 0.01, 0])
    for alpha, coef in zip(alphas, coefs.T, strict=True):
        assert relative_gap(X, y, coef, None, alpha) <= 1e-9


def test_the_grid_starts_where_the_first_penalised_column_enters(problem):
    X, y = problem
    factor = np.append(np.zeros(4), np.linspace(1, 2, X.shape[1] - 4))
    top = lasso_path(X, y, alphas=1, penalty_factor=factor)[0][0]
    coefs = lasso_path(X, y, alphas=[top * (1 + 1e-7), top * (1 - 1e-6)], penalty_factor=factor)[1]
    assert np.count_nonzero(coefs[4:], axis=0).tolist() == [0, 1]


def test_paths_of_several_targets(problem):
    X, y = problem
    alphas, coefs, gaps = lasso_path(X, np.column_stack([y, -2 * y[::-1]]), alphas=5, eps=0.1)
    assert gaps.shape == (2, 5)
    np.testing.assert_allclose(coefs[1], lasso_path(X, -2 * y[::-1], alphas=alphas)[1], atol=1e-8)


def test_unfinished_paths_warn(problem):
    with pytest.warns(ConvergenceWarning, match="duality gap of"):
        lasso_path(*problem, alphas=3, max_iter=1)
    with pytest.warns(ConvergenceWarning, match="duality gap of"):
        LassoCV(alphas=3, max_iter=1).fit(*problem)


@pytest.mark.parametrize("name", ["california", "prostate", "diabetes"])
def test_lasso_cv_matches_scikit_learn(name, request):
    X, y = load_diabetes(return_X_y=True) if name == "diabetes" else request.getfixturevalue(name)[:2]
    grid = np.logspace(-4, 1, 50)
    with warnings.catch_warnings(action="ignore"):  # On raw California, their gap stalls at its rounding.
        theirs = linear_model.LassoCV(alphas=grid, cv=5, tol=1e-13, max_iter=20_000).fit(X, y)
    ours = LassoCV(alphas=grid, cv=5, max_iter=10_000).fit(X, y)
    assert ours.alpha_ == theirs.alpha_
    np.testing.assert_allclose(ours.mse_path_, theirs.mse_path_, rtol=1e-6)


def test_elastic_net_cv_matches_scikit_learn_on_standardised_columns(rng):
    X, y = correlated(120, 8)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    theirs = linear_model.ElasticNetCV(l1_ratio=[0.5, 0.9, 1], tol=1e-13, max_iter=100_000).fit(X, y)
    ours = ElasticNetCV(l1_ratio=[0.5, 0.9, 1]).fit(X, y)
    for name in ["alphas_", "mse_path_", "alpha_", "l1_ratio_", "coef_", "intercept_"]:
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize(
    "cv",
    [
        KFold(3, shuffle=True, random_state=0),
        GroupKFold(3),
        TimeSeriesSplit(3),
        ShuffleSplit(3, random_state=0),
    ],
    ids=lambda cv: type(cv).__name__,
)
@pytest.mark.parametrize("options", [{"standardize": True}, {"fit_intercept": False, "positive": True}], ids=str)
def test_fold_errors_are_those_of_refits(problem, cv, options, rng):
    X, y = problem
    weights = rng.integers(0, 4, len(y))
    groups = np.arange(len(y)) % 7 if isinstance(cv, GroupKFold) else None
    model = ElasticNetCV(alphas=3, eps=0.05, cv=cv, **options).fit(X, y, weights, groups=groups)
    for fold, (train, test) in enumerate(cv.split(X, y, groups)):
        for alpha, error in zip(model.alphas_, model.mse_path_[:, fold], strict=True):
            refit = ElasticNet(alpha, **options).fit(X[train], y[train], weights[train])
            expected = np.average((y[test] - refit.predict(X[test])) ** 2, weights=weights[test])
            assert error == pytest.approx(expected, rel=1e-7)
    assert model_gap(model, X, y, weights) <= 1e-10


def test_the_one_standard_error_rule_and_the_kept_path(problem):
    X, y = problem
    model = LassoCV(alphas=30, eps=0.01, rule="1se").fit(X, y)
    mean = model.mse_path_.mean(axis=1)
    limit = mean.min() + model.mse_path_[mean.argmin()].std(ddof=1) / np.sqrt(5)
    assert model.alpha_ == model.alphas_[mean <= limit].max()
    refit = Lasso(model.alphas_[9]).fit(X, y)
    np.testing.assert_allclose(model.coef_path_[:, 9], refit.coef_, atol=1e-8)
    assert model.intercept_path_[9] == pytest.approx(refit.intercept_)


def test_same_bits_for_any_thread_count(problem):
    one, three = (LassoCV(alphas=20, eps=0.01, n_jobs=n_jobs).fit(*problem) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one.mse_path_, three.mse_path_)
    np.testing.assert_array_equal(one.coef_path_, three.coef_path_)


def test_riboflavin(riboflavin):
    assert model_gap(LassoCV().fit(*riboflavin), *riboflavin) <= 1e-10


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"alphas": []}, "alphas must be"),
        ({"alphas": [1, -1]}, "alphas must be"),
        ({"eps": 0}, "eps must be"),
        ({"cv": 11}, "more folds than there are rows"),
        ({"l1_ratio": [0.5, 2]}, "l1_ratio must be"),
        ({"l1_ratio": 0}, "automatic grid has no start"),
    ],
)
def test_bad_parameters_are_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        ElasticNetCV(**parameters).fit(*correlated(10, 3))


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("shape", [(3000, 20), (150, 700), (20_000, 600)])
def test_the_first_alpha_of_a_grid_gives_exact_zeros(form, shape):
    rng = np.random.default_rng(0)
    X = form(rng.standard_normal(shape) * (rng.random(shape) < 0.05))
    targets = X[:, :1] @ np.ones((1, 8)) + rng.standard_normal((shape[0], 8))
    for y in targets.T:
        assert not enet_path(X, y, l1_ratio=1.0, alphas=1)[1].any()
