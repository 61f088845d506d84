"""RidgeCV with many targets, a penalty for each, and scikit-learn's scoring."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model, metrics, model_selection

import fastlr
from fastlr import Ridge, RidgeCV
from hard_inputs import DEPENDENT, FULL_RANK, base_problem

ALPHAS = np.array([30.0, 1e-3, 1.0, 1e3])
SHUFFLED = model_selection.ShuffleSplit(3, test_size=0.3, random_state=0)
HARD = FULL_RANK | DEPENDENT


def drawn(n, p, k):
    """The targets range from pure noise to nearly none, so they want different penalties."""
    rng = np.random.default_rng(n + p + k)
    X = rng.poisson(1.0, (n, p)) * 1.0
    Y = X @ rng.standard_normal((p, k)) * rng.choice([0, 0.1, 1, 30], k) + rng.exponential(size=(n, k))
    return X, Y * 10.0 ** rng.integers(-2, 3, k), rng.uniform(0.2, 3, n) * (np.arange(n) != 4)


@pytest.mark.kernels
@pytest.mark.parametrize("cv", [None, 3, SHUFFLED], ids=["rows", "folds", "splitter"])
@pytest.mark.parametrize(
    ("shape", "form", "options"),
    [
        ((100, 9, 3), np.asarray, {"rule": "1se"}),
        ((131, 13, 50), sparse.csr_array, {"fit_intercept": False}),
        ((110, 5, 600), pd.DataFrame, {"standardize": True, "rule": "1se"}),
        ((25, 5, 20), np.asarray, {"standardize": True}),
        ((40, 30, 20), np.asfortranarray, {}),
        ((30, 80, 600), np.asarray, {}),
        ((30, 80, 4), sparse.csc_array, {"rule": "1se"}),
    ],
)
def test_each_target_chooses_as_it_would_alone(shape, form, options, cv, monkeypatch):
    if shape[2] == 600:
        monkeypatch.setattr("fastlr._solvers.plan.can_refit_each_row", lambda *_: False)
        monkeypatch.setattr("fastlr._solvers.plan._SHARE_CELLS", 0)
    X, Y, weights = drawn(*shape)
    model = RidgeCV(ALPHAS, cv=cv, alpha_per_target=True, **options).fit(form(X), Y, weights)
    for target in [0, 1, shape[2] // 2, shape[2] - 1]:
        alone, scale = RidgeCV(ALPHAS, cv=cv, **options).fit(X, Y[:, target], weights), Y[:, target].std()
        assert model.alpha_[target] == alone.alpha_
        assert_allclose(model.best_score_[target], alone.best_score_, rtol=1e-7)
        assert_allclose(model.predict(form(X))[:, target], alone.predict(X), atol=1e-8 * scale)
        assert_allclose(model.coef_path_[target], alone.coef_path_, atol=1e-7 * scale)
        assert_allclose(model.intercept_path_[target], alone.intercept_path_, atol=1e-7 * scale)


@pytest.mark.kernels
@pytest.mark.parametrize("cv", [None, 2])
@pytest.mark.parametrize("kind", [*HARD, "no noise", "outlier"])
def test_hard_inputs_have_the_errors_of_one_target(kind, cv, monkeypatch):
    monkeypatch.setattr("fastlr._solvers.plan.folds_together", lambda *_: "")
    monkeypatch.setattr("fastlr._solvers.plan._SHARE_CELLS", 0)
    X, y = base_problem(60, 4)
    X, y = HARD.get(kind, np.array)(X), X @ np.arange(4.0) if kind == "no noise" else y
    if kind == "outlier":
        X[7, 1] = 1e6
    many = RidgeCV([1e-5, 1.0], cv=cv).fit(X, np.tile(y[:, None], 520))
    assert_allclose(many.mse_path_, RidgeCV([1e-5, 1.0], cv=cv).fit(X, y).mse_path_, rtol=1e-5)


@pytest.mark.parametrize("shape", [(50, 6, 1), (50, 6, 20), (20, 70, 3)])
@pytest.mark.parametrize("per_target", [False, True])
@pytest.mark.parametrize("scoring", [None, "r2", "neg_root_mean_squared_error", "neg_mean_absolute_error"])
def test_leave_one_out_scores_as_scikit_learn_does(scoring, per_target, shape):
    X, Y, weights = drawn(*shape)
    Y, weights = Y.squeeze(), weights + 0.1
    options = {"scoring": scoring, "alpha_per_target": per_target and Y.ndim > 1}
    theirs = linear_model.RidgeCV(ALPHAS, store_cv_results=True, **options).fit(X, Y, weights)
    for stores in (False, True):
        ours = RidgeCV(ALPHAS, store_cv_results=stores, **options).fit(X, Y, weights)
        assert_array_equal(ours.alpha_, theirs.alpha_)
        assert_allclose(ours.best_score_ * (1 if scoring else weights.mean()), theirs.best_score_, rtol=1e-6)
    assert_allclose(ours.cv_results_, theirs.cv_results_, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("standardize", [False, True])
def test_stored_predictions_are_those_of_refits(standardize):
    X, Y, weights = drawn(20, 4, 2)
    X[:, 3] = 1e4 * (np.arange(20) == 9)
    model = RidgeCV(ALPHAS, scoring="r2", store_cv_results=True, standardize=standardize).fit(X, Y, weights)
    for row in (0, 4, 9):
        refit = Ridge(ALPHAS[2], standardize=standardize).fit(X, Y, weights * (np.arange(20) != row))
        assert_allclose(model.cv_results_[row, :, 2], refit.predict(X)[row], rtol=1e-7)


def largest_error(model, X, y):
    return -np.abs(y - model.predict(X)).max()


@pytest.mark.parametrize("shape", [(50, 6, 3), (20, 70, 3)])
@pytest.mark.parametrize(
    "scoring",
    [
        "neg_mean_squared_error",
        "neg_root_mean_squared_error",
        "explained_variance",
        largest_error,
        metrics.make_scorer(metrics.median_absolute_error, greater_is_better=False),
    ],
)
def test_folds_score_as_scikit_learn_does(scoring, shape):
    X, Y, _ = drawn(*shape)
    ours, theirs = (kind(ALPHAS, cv=3, scoring=scoring).fit(X, Y) for kind in (RidgeCV, linear_model.RidgeCV))
    assert ours.alpha_ == theirs.alpha_
    assert_allclose(ours.best_score_, theirs.best_score_, rtol=1e-7)
    each = RidgeCV(ALPHAS, cv=3, scoring=scoring, alpha_per_target=True).fit(X, Y)
    assert_allclose(each.best_score_[2], RidgeCV(ALPHAS, cv=3, scoring=scoring).fit(X, Y[:, 2]).best_score_)


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize("cv", [None, 3])
def test_factors_are_their_dummies(cv, scoring):
    X, Y, _ = drawn(90, 3, 17)
    frame = pd.DataFrame(X, columns=list("abc")).astype({"c": "category"})
    model = RidgeCV(ALPHAS[:2], cv=cv, scoring=scoring, alpha_per_target=True)
    assert_allclose(model.fit(frame, Y).coef_path_, model.fit(pd.get_dummies(frame), Y).coef_path_, atol=1e-7)
    assert_allclose(model.fit(frame, Y).best_score_, model.fit(pd.get_dummies(frame), Y).best_score_)


def test_dask_chooses_for_each_target():
    import dask.array

    X, Y, _ = drawn(200, 5, 30)
    lazy, model = (dask.array.from_array(part, (70, -1)) for part in (X, Y)), RidgeCV(cv=4, alpha_per_target=True)
    assert_allclose(model.fit(*lazy).coef_, model.fit(X, Y).coef_, atol=1e-7)


@pytest.mark.parametrize(
    ("shape", "form"), [((60, 8, 40), np.array), ((9, 70, 40), np.array), ((9, 70, 40), sparse.csr_array)]
)
def test_the_path_of_many_targets_is_computed_when_read(shape, form, tmp_path):
    X, Y, weights = drawn(*shape)
    model = RidgeCV(alpha_per_target=True).fit(X := form(X), Y, weights)
    expected = Ridge(model.alphas_[60]).fit(X, Y, weights).coef_
    X *= 0
    assert_allclose(model.set_params(fit_intercept=False).coef_path_[:, :, 60], expected, atol=1e-7)
    assert (len(pickle.dumps(model)) < model.coef_path_.nbytes / 10) == (shape[0] > shape[1])
    model.save(tmp_path / "model.json")
    for twin in (pickle.loads(pickle.dumps(model)), fastlr.load(tmp_path / "model.json")):
        assert_allclose(twin.coef_path_, model.coef_path_, atol=1e-7)
        assert_array_equal(twin.alpha_, model.alpha_)
    assert not hasattr(model.compact(), "coef_path_")


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_wide_fit_saves_neither_its_rows_nor_an_unread_path(form, tmp_path):
    X, Y = np.split(np.random.default_rng(0).exponential(size=(9, 110)), [70], axis=1)
    model = RidgeCV().fit(form(X), Y)
    data = pickle.dumps(model)
    assert X[3, 5].tobytes() not in data
    assert Y[3, 5].tobytes() not in data
    assert len(data) < 2 * model.coef_.nbytes
    model.save(tmp_path / "model.json")
    for twin in (pickle.loads(data), fastlr.load(tmp_path / "model.json")):
        assert_array_equal(twin.predict(X), model.predict(X))
        with pytest.raises(AttributeError, match="Read it once before saving"):
            fastlr.plot_path(twin, target=0)


@pytest.mark.parametrize(("cv", "rule"), [(None, "min"), (3, "min"), (3, "1se")])
def test_a_score_of_nan_never_wins(cv, rule):
    def correlation(model, X, y):
        predictions = model.predict(X)
        return np.corrcoef(predictions, y)[0, 1] if y.std() and predictions.std() > y.std() / 4 else np.nan

    X, y = base_problem()
    model = RidgeCV([1e30, 0.1, 1e20], cv=cv, rule=rule, scoring=correlation, alpha_per_target=True)
    model.fit(X, np.column_stack([y, 0 * y]))
    assert model.alpha_[0] == 0.1
    assert np.isnan(model.best_score_).tolist() == [False, True]
    with pytest.raises(ValueError, match="NaN at every alpha"):
        model.fit(X, 0 * y)


@pytest.mark.parametrize("cv", [None, 3])
def test_a_scorer_may_call_score(cv):
    X, Y, _ = drawn(30, 4, 2)
    model = RidgeCV(ALPHAS, cv=cv, scoring=lambda model, X, y: model.score(X, y)).fit(X, Y)
    assert_allclose(model.best_score_, RidgeCV(ALPHAS, cv=cv, scoring="r2").fit(X, Y).best_score_)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_penalties_labelled_in_another_order_are_refused(method):
    X, Y, _ = drawn(30, 4, 2)
    fit, Y = getattr(Ridge(pd.Series({"u": 1.0, "v": 1e3})), method), pd.DataFrame(Y, columns=["u", "v"])
    with pytest.raises(ValueError, match="alpha has the targets"):
        fit(X, Y[["v", "u"]])
    assert_allclose(fit(X, Y).coef_, Ridge([1.0, 1e3]).fit(X, Y).coef_)


@pytest.mark.parametrize("cv", [None, 5])
def test_memory_does_not_grow_with_the_penalties(cv):
    X, Y, _ = drawn(400, 100, 4000)
    tracemalloc.start()
    model = RidgeCV(50, cv=cv, alpha_per_target=True, n_jobs=2).fit(X, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * model.coef_.nbytes


def test_a_float_is_one_penalty():
    X, y = base_problem()
    assert RidgeCV(10.0).fit(X, y).alphas_.tolist() == [10.0]
    assert len(RidgeCV(10).fit(X, y).alphas_) == 10


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"alphas": 1}, "one penalty as a float"),
        ({"store_cv_results": True, "cv": 3}, "incompatible"),
        ({"scoring": "best"}, "get_scorer_names"),
        ({"scoring": "r2", "rule": "1se"}, "standard error"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        RidgeCV(**parameters).fit(*base_problem())
