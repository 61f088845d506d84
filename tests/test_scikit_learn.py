"""The estimators work wherever scikit-learn's own do."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import fastlr
from estimators import CV_MODELS, MODELS, line
from hard_inputs import base_problem

EVERY_CLASS = [getattr(fastlr, name)() for name in [*MODELS, "StandardScaler", "MultiTaskLasso", "MultiTaskElasticNet"]]
EVERY_CLASS += [fastlr.MultiTaskLassoCV(alphas=3), fastlr.MultiTaskElasticNetCV(alphas=3)]
each_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


def expected_failures(estimator):
    reason = "One step of weight k is not k steps."
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(checks, reason) if isinstance(estimator, fastlr.SGDRegressor) else {}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [*EVERY_CLASS, fastlr.RidgeCV(cv=3)], ids=repr)
def test_check_estimator(estimator):
    results = estimator_checks.check_estimator(
        estimator, expected_failed_checks=expected_failures(estimator), on_fail=None
    )
    assert len(results) > 40
    assert {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"} == {}


@pytest.mark.filterwarnings("ignore::fastlr.ConvergenceWarning")
@pytest.mark.parametrize("estimator", EVERY_CLASS, ids=repr)
def test_column_names_are_checked_as_scikit_learn_checks_them(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@each_model
def test_pipelines_and_searches(make):
    X, y = base_problem()
    pipeline = make_pipeline(fastlr.StandardScaler(), make())
    name = pipeline.steps[-1][0]
    search = GridSearchCV(pipeline, {f"{name}__fit_intercept": [False, True]}, cv=3).fit(pd.DataFrame(X), y)
    assert search.best_params_ == {f"{name}__fit_intercept": True}
    assert cross_val_score(search.best_estimator_, X, y).min() > 0.99
    assert name in pipeline._repr_html_().lower()
    with pytest.raises(NotFittedError, match="instance is not fitted"):
        clone(search.best_estimator_[-1]).predict(X)


def test_weights_are_routed(rng):
    X, y = base_problem()
    weights = rng.exponential(size=200)
    with sklearn.config_context(enable_metadata_routing=True):
        ours, theirs = (
            cross_val_score(
                library.Ridge(30.0).set_fit_request(sample_weight=True).set_score_request(sample_weight=False),
                X,
                y,
                params={"sample_weight": weights},
            )
            for library in (fastlr, linear_model)
        )
        with pytest.raises(ValueError, match="not explicitly set"):
            cross_val_score(fastlr.Ridge(), X, y, params={"sample_weight": weights})
    assert_allclose(ours, theirs, rtol=1e-12)


@pytest.mark.parametrize("make", CV_MODELS.values(), ids=CV_MODELS)
def test_groups_are_routed_to_an_inner_splitter(make):
    X, y = base_problem()
    groups, train = np.arange(200) % 9, np.arange(150)
    with sklearn.config_context(enable_metadata_routing=True):
        cv = [(train, np.arange(150, 200))]
        outcome = cross_validate(make(cv=GroupKFold(3)), X, y, cv=cv, params={"groups": groups}, return_estimator=True)
    direct = make(cv=GroupKFold(3)).fit(X[train], y[train], groups=groups[train])
    assert_allclose(line(outcome["estimator"][0]), line(direct))


@each_model
def test_export_to_scikit_learn_and_on_to_onnx(make):
    import onnxruntime
    import skl2onnx

    X, y = base_problem()
    model = make().fit(X, y)
    twin = model.to_sklearn()
    assert type(twin).__module__.startswith("sklearn.")
    assert_allclose(twin.predict(X), model.predict(X), atol=1e-13)
    session = onnxruntime.InferenceSession(skl2onnx.to_onnx(twin, X[:1]).SerializeToString())
    assert_allclose(session.run(None, {"X": X})[0].ravel(), model.predict(X), atol=1e-12)


def test_export_of_the_scaler():
    X = pd.DataFrame(base_problem()[0], columns=list("abc"))
    scaler = fastlr.StandardScaler().fit(X)
    assert_allclose(scaler.to_sklearn().transform(X), scaler.transform(X), atol=1e-14)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso", "ElasticNet", "RidgeCV"])
def test_a_target_of_one_column_gives_scikit_learns_shapes(name, fit_intercept, tmp_path):
    X, y = base_problem()
    ours, theirs = (getattr(library, name)(fit_intercept=fit_intercept) for library in (fastlr, linear_model))
    ours.fit(X, y[:, None]).save(tmp_path / "model.json")
    models = [theirs.fit(X, y[:, None]), ours, fastlr.load(tmp_path / "model.json"), ours.to_sklearn()]
    if hasattr(ours, "partial_fit"):
        models.append(clone(ours).partial_fit(X, y[:, None]))
    assert len({(m.coef_.shape, np.shape(m.intercept_), m.predict(X).shape) for m in models}) == 1
    assert_allclose(ours.predict(X).ravel(), clone(ours).fit(X, y).predict(X))


@pytest.mark.parametrize(
    ("alone", "in_full"),
    [
        ({"alpha": 1e-4}, {"alpha": 1e-4, "penalty": "l2"}),
        ({"eta0": 0.01}, {"eta0": 0.01, "learning_rate": "invscaling"}),
        ({"power_t": 0.4}, {"power_t": 0.4, "learning_rate": "invscaling"}),
    ],
)
def test_an_argument_of_sgd_counts_on_its_own(alone, in_full):
    X, y = base_problem()
    implied, stated, neither = (
        fastlr.SGDRegressor(random_state=0, max_iter=3, tol=None, **options).fit(X, y)
        for options in (alone, in_full, {})
    )
    assert line(implied).tolist() == line(stated).tolist() != line(neither).tolist()
    assert implied.to_sklearn().penalty == in_full.get("penalty")


def test_no_cv_means_five_folds_for_the_lasso():
    for make in (fastlr.LassoCV, fastlr.ElasticNetCV):
        assert make(alphas=3, cv=None).fit(*base_problem()).mse_path_.shape == (3, 5)
