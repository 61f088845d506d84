"""Compact copies, skops files and notebooks: the ways in which a fitted estimator leaves the session."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import fastlr
from estimators import CV_MODELS, MODELS

rng = np.random.default_rng(0)
X = rng.exponential(size=(400, 60))
y = X[:, :3].sum(axis=1) + rng.normal(size=400)
HOSTILE = "<script>$a$"
FRAME = pd.DataFrame({HOSTILE: X[:, 0], "b": X[:, 1], "city": pd.Categorical(rng.choice(["<i>", "Oslo"], 400))})
PANEL = FRAME.assign(firm=rng.integers(40, size=400), person=rng.integers(90, size=400))
each_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


def through_skops(model):
    dumped = skops.io.dumps(model)
    names = skops.io.get_untrusted_types(data=dumped)
    assert all(getattr(fastlr, name.removeprefix("fastlr.")) for name in names)
    return skops.io.loads(dumped, trusted=names)


def copies(model, folder):
    model.save(folder / "model.json")
    return model, pickle.loads(pickle.dumps(model)), fastlr.load(folder / "model.json"), through_skops(model)


@each_model
@pytest.mark.parametrize("rows", [X, FRAME], ids=["array", "factors"])
def test_a_compact_copy_predicts_the_same(make, rows, tmp_path):
    model = make().fit(rows, y)
    before = pickle.dumps(model)
    for twin in copies(model.compact(), tmp_path):
        assert twin.is_compact_
        assert_array_equal(twin.predict(rows), model.predict(rows))
        assert_array_equal(twin.terms_, model.terms_)
        assert len(pickle.dumps(twin)) < model.coef_.nbytes + 1600
    assert_allclose(twin.to_sklearn().predict(rows), model.predict(rows))
    model.compact().coef_[:] = 0
    assert pickle.dumps(model) == before
    assert not twin.fit(rows, y).is_compact_


def test_absorbed_effects_stay(tmp_path):
    model = fastlr.LinearRegression(absorb=["firm", "person"]).fit(PANEL, np.column_stack([y, X[:, 5]]))
    for twin in copies(model.compact(), tmp_path):
        assert_array_equal(twin.predict(PANEL), model.predict(PANEL))
        assert_array_equal(twin.effects_["firm"]["effect[1]"], model.effects_["firm"]["effect[1]"])
    for refused in (twin.summary, lambda: fastlr.diagnose(twin, PANEL, np.column_stack([y, y]), target=0)):
        with pytest.raises(ValueError, match="compact"):
            refused()
    assert str(through_skops(model).summary(target=1)) == str(model.summary(target=1))


@pytest.mark.parametrize("cv", [KFold(3), list(KFold(3).split(X))], ids=["splitter", "list"])
def test_large_parameters_go(cv):
    model = fastlr.LassoCV(alphas=[0.1, 1.0], cv=cv, precompute=X.T @ X, random_state=np.random.RandomState(0))
    twin = model.fit(X, y).compact()
    assert len(pickle.dumps(twin)) < model.coef_.nbytes + 1600
    assert (twin.alphas, twin.alpha_) == ([0.1, 1.0], model.alpha_)
    with pytest.raises(ValueError, match=r"cv must be.*not saved"):
        twin.fit(X, y)


def test_a_compact_scaler(tmp_path):
    scaler = fastlr.StandardScaler().set_output(transform="pandas").fit(X)
    for twin in copies(scaler.compact(), tmp_path):
        assert twin.transform(X).equals(scaler.transform(X))
        assert_array_equal(twin.inverse_transform(X), scaler.inverse_transform(X))
    assert_array_equal(twin.to_sklearn().transform(X), scaler.to_sklearn().transform(X))


def test_what_a_compact_copy_cannot_do():
    with pytest.raises(fastlr.NotFittedError):
        fastlr.Ridge().compact()
    for make in (*MODELS.values(), fastlr.StandardScaler):
        if hasattr(twin := make().fit(X, y).compact(), "partial_fit"):
            with pytest.raises(ValueError, match="compact"):
                twin.partial_fit(X, y)
    line, search = (make().fit(X, y).compact() for make in (fastlr.LinearRegression, CV_MODELS["LassoCV"]))
    for refused in (
        line.summary,
        lambda: line.predict_interval(X),
        lambda: fastlr.influence(line, X, y),
        lambda: fastlr.plot_path(search),
        lambda: fastlr.plot_cv(search),
    ):
        with pytest.raises(ValueError, match="compact"):
            refused()
    with pytest.raises(AttributeError, match=r"mse_path_.*compact"):
        _ = search.mse_path_
    assert len(fastlr.diagnose(line, X, y).residuals) == len(X)


@each_model
def test_skops_keeps_the_whole_fit(make):
    assert through_skops(make()).get_params() == make().get_params()
    model = make().fit(FRAME, y)
    twin = through_skops(make_pipeline(model))[0]
    assert vars(twin).keys() == vars(model).keys()
    if hasattr(model, "partial_fit"):
        model, twin = model.partial_fit(FRAME[:99], y[:99]), twin.partial_fit(FRAME[:99], y[:99])
    assert_array_equal(twin.predict(FRAME), model.predict(FRAME))


@pytest.mark.parametrize("make", [*MODELS.values(), fastlr.StandardScaler], ids=[*MODELS, "StandardScaler"])
def test_a_notebook_shows_names_as_text(make):
    assert "not fitted" in make()._repr_html_()
    model = make() if make is fastlr.StandardScaler else make(categorical_features=["city"])
    model.fit(FRAME.iloc[:, :2] if make is fastlr.StandardScaler else FRAME, y)
    for html in (model._repr_html_(), model.compact()._repr_html_()):
        assert "&lt;script&gt;$a$" in html
        assert "<script>" not in html
        assert "<i>" not in html
    with sklearn.config_context(display="text"):
        assert model._repr_html_() is None


def test_a_notebook_shows_the_first_targets_and_escapes_parameters():
    model = fastlr.Lasso(penalty_factor={HOSTILE: 2.0, "b": 1.0}).fit(FRAME.iloc[:, :2], X)
    html = model._repr_html_()
    assert "coef[5]" in html
    assert "6 of 60 targets" in html
    assert "<script>" not in html
