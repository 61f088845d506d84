"""A model with factors equals the same model on their dummies, however the rows reach it."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import fastlr
from estimators import CV_MODELS, MODELS, MOMENT_MODELS, line
from fastlr import LinearRegression, Moments, Ridge
from tables import dummies, frame, panel

X, y = frame(300)
FACTORS = ["f0", "f1", "f2"]
WEIGHTS = np.random.default_rng(1).uniform(0.5, 2, 300) * (X.f1.cat.codes > 0).to_numpy()
ALL = MODELS | {
    "positive": lambda **options: LinearRegression(positive=True, **options),
    "leave-one-out": lambda **options: fastlr.RidgeCV(alphas=8, **options),
    "SGDRegressor": lambda **options: fastlr.SGDRegressor(random_state=0, max_iter=20, tol=None, **options),
}
CASES = {
    "plain": (X, y, None, {}),
    "weights": (X, y, WEIGHTS, {}),
    "targets": (X, np.column_stack([y, y**2]), None, {}),
    "standardize": (X, y, WEIGHTS, {"standardize": True}),
    "no intercept": (X, y, None, {"fit_intercept": False}),
    "only factors": (X[FACTORS], y, None, {}),
    "one level": (X.assign(f0=pd.Categorical(["a"] * 300)), y, None, {}),
    "wide": (*frame(24, sizes=(9, 30, 40)), None, {}),
    "many numbers": (*frame(300, n_numeric=70, sizes=(4,)), None, {}),
}


def expanded(model, X, weights=None):
    """The dummies of the levels that have weight, less those that least squares leaves out."""
    factors = list(X.select_dtypes("category"))
    references = factors[not model.fit_intercept :] if isinstance(model, LinearRegression) else ()
    return dummies(X)[dummies(X if weights is None else X[weights > 0], references).columns]


def assert_same_fit(model, expected):
    assert_array_equal(model.terms_, expected.terms_)
    assert_allclose(line(model), line(expected), rtol=1e-6, atol=1e-7)


def applies(name, case):
    model = ALL[name]()
    return CASES[case][3].keys() <= model.get_params().keys() and (case != "targets" or model._multi_target)


@pytest.mark.parametrize(("name", "case"), [(name, case) for name in ALL for case in CASES if applies(name, case)])
def test_factors_equal_their_dummies(name, case):
    X, y, weights, options = CASES[case]
    model = ALL[name](**options).fit(X, y, weights)
    Z, rows = expanded(model, X, weights), slice(None) if weights is None else weights > 0
    # The automatic steps of SGD depend on whether X is sparse.
    expected = clone(model).fit(sparse.csr_array(Z) if name == "SGDRegressor" else Z, y, weights)
    assert (list(model.terms_), model.n_features_in_, list(model.feature_names_in_)) == (list(Z), X.shape[1], list(X))
    assert_allclose(model.predict(X[rows]), expected.predict(Z[rows]), atol=1e-6)
    if (name, case) not in {("Lasso", "wide"), ("LassoCV", "wide"), ("positive", "wide")}:  # These have many answers.
        assert_allclose(line(model), line(expected), atol=1e-6)


@pytest.mark.parametrize("name", ALL)
def test_a_lone_constant_factor_predicts_the_mean(name):
    constant = pd.DataFrame({"f": pd.Categorical(["a"] * 300)})
    assert_allclose(ALL[name]().fit(constant, y).predict(constant), y.mean(), rtol=1e-3)


@pytest.mark.parametrize("path", [fastlr.lasso_path, fastlr.enet_path])
def test_paths(path):
    listed = path(X.astype({"f1": str}), y, alphas=5, categorical_features=["f1"])
    for found, expected in zip(listed[:2], path(dummies(X), y, alphas=5)[:2], strict=True):
        assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("form", [lambda d: list(d.values()), lambda d: dict(sorted(d.items())), pd.Series])
@pytest.mark.parametrize("name", ["ElasticNet", "ElasticNetCV"])
def test_a_penalty_factor_covers_all_levels(name, form):
    factors = dict(zip(X, [0.5, 0, 2, 1, 0.1, 3], strict=True))
    model = MODELS[name](penalty_factor=form(factors)).fit(X, y)
    assert_same_fit(model, MODELS[name](penalty_factor=[factors[term[:2]] for term in dummies(X)]).fit(dummies(X), y))


def test_a_warm_start_survives_other_levels():
    model = fastlr.ElasticNet(0.01, warm_start=True)
    for rows in (X.f0.cat.codes != 0, X.f0.cat.codes != 1, X.f0.notna()):
        assert_same_fit(model.fit(X[rows], y[rows]), fastlr.ElasticNet(0.01).fit(X[rows], y[rows]))


@pytest.mark.parametrize("name", CV_MODELS)
def test_splitters_with_groups(name):
    fits = [MODELS[name](cv=GroupKFold(3)).fit(table, y, groups=X.f1) for table in (X, dummies(X))]
    assert_allclose(fits[0].mse_path_, fits[1].mse_path_, rtol=1e-5)


@pytest.mark.parametrize("name", ALL)
def test_a_refit_leaves_nothing_behind(name):
    model, numbers = ALL[name]().fit(X, y), X[["x0", "x1"]].to_numpy()
    fresh = clone(model).fit(numbers, y)
    assert vars(model.fit(numbers, y)).keys() == vars(fresh).keys()
    assert_same_fit(model, fresh)
    assert "categorical_features" in model.__doc__
    assert "terms_" in model.__doc__


def test_scikit_learn_tools():
    text = X.astype(dict.fromkeys(FACTORS, str))
    search = GridSearchCV(make_pipeline(Ridge(categorical_features=FACTORS)), {"ridge__alpha": [1.0, 1e4]}, cv=3)
    assert_allclose(search.fit(text, y).best_score_, cross_val_score(Ridge(), X, y, cv=3).mean())


def chunks(weights=None):
    """Each knows only its own levels, and the first lacks the first of them."""
    for rows in np.array_split(np.argsort(-X.f2.cat.codes.to_numpy()), 4):
        yield (
            X.iloc[rows].astype(dict.fromkeys(FACTORS, str)).astype(dict.fromkeys(FACTORS, "category")),
            y[rows],
            None if weights is None else weights[rows],
        )


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("name", MOMENT_MODELS)
def test_chunks_equal_one_fit(name, weights):
    first, *others = chunks(weights)
    model, expected = MODELS[name]().fit(*first), MODELS[name]().fit(X, y, weights)
    for chunk in others:
        model.partial_fit(*chunk)
    assert_same_fit(model, expected)
    assert_same_fit(MODELS[name]().fit_moments(sum(Moments.from_data(*chunk) for chunk in chunks(weights))), expected)


@pytest.mark.parametrize("options", [{}, {"eta0": 0.01, "average": True}])
def test_descent_makes_room_for_new_levels(options):
    model, expected = (MODELS["SGDRegressor"](**options) for _ in range(2))
    for part, targets, _ in chunks():
        model.partial_fit(part, targets)
        expected.partial_fit(sparse.csr_array(dummies(X).loc[part.index]), targets)
    assert list(model.terms_) == list(dummies(X))
    assert_allclose(line(model), line(expected), atol=1e-9)


@pytest.mark.parametrize("name", ["Ridge", "SGDRegressor"])
def test_a_refused_chunk_changes_nothing(name):
    model = ALL[name]().partial_fit(X[:100], y[:100])
    before = line(model), model.terms_
    for chunk, message in [
        (X.assign(f0="new", x0=X.x0.mask(X.index == 7)), "missing value .* in row 7, column 'x0'"),
        (X.assign(f0=1), "Text never matches a number"),
        (X.assign(x0=X.f0), "'x0' is categorical in some"),
        (X.drop(columns="f0"), "f0"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(chunk, y)
        assert_array_equal(line(model), before[0])
        assert_array_equal(model.terms_, before[1])


def test_a_stream_cannot_absorb():
    with pytest.raises(ValueError, match="cannot absorb"):
        LinearRegression(absorb=["f2"]).partial_fit(X, y)


@pytest.mark.parametrize("scale", [1, 1e200, 1e-200])
def test_moments_describe_the_terms(scale):
    weights, scaled = np.append(WEIGHTS[:150] * 1e3, np.ones(150)), X.assign(x0=X.x0 * scale)
    parts = [
        Moments.from_data(scaled.assign(f0=pd.Categorical(["unweighted"] * 300)), y, 0.0),
        Moments.from_data(scaled[:150], y[:150], weights[:150]),
        Moments.from_data(scaled[150:], y[150:]),
    ]
    total, expected = sum(parts), Moments.from_data(dummies(scaled), y, weights)
    assert (total.terms, total.n_rows, total.n_features) == (expected.terms, expected.n_rows, 6)
    assert_allclose([total.x_mean, total.x_std], [expected.x_mean, expected.x_std], rtol=1e-11)
    assert_same_fit(Ridge(standardize=True).fit_moments(total), Ridge(standardize=True).fit_moments(expected))
    with pytest.raises(ValueError, match="Every weight"):
        Ridge().fit_moments(parts[0])


@pytest.mark.parametrize("kind", ["known", "unknown", "listed"])
@pytest.mark.parametrize("name", ["LinearRegression", "ElasticNet", "RidgeCV", "ElasticNetCV", "absorb"])
def test_dask_equals_one_fit(name, kind):
    table = X.assign(y=y).sort_values("f2", ascending=False, ignore_index=True).assign(row=range(300))
    lazy = dd.from_pandas(table if kind == "known" else table.astype(dict.fromkeys(FACTORS, str)), npartitions=3)
    lazy = lazy.astype(dict.fromkeys(FACTORS, "category")) if kind == "unknown" else lazy
    table, lazy = (rows[(rows.row < 100) | (rows.row >= 200)] for rows in (table, lazy))
    model = LinearRegression(absorb=["f2"]) if name == "absorb" else MODELS[name]()
    expected = clone(model).fit(table[list(X)], table.y)
    model.set_params(categorical_features=FACTORS if kind == "listed" else None).fit(lazy[list(X)], lazy.y)
    assert_same_fit(model, expected)
    assert_allclose(model.predict(lazy[list(X)]).compute(), expected.predict(table[list(X)]), atol=1e-6)
    assert_allclose(model.score(lazy[list(X)], lazy.y), expected.score(table[list(X)], table.y))


def test_a_dask_array_absorbs():
    X, y = panel(400)
    lazy, model = da.from_array(X.to_numpy(), (150, 2)), LinearRegression(absorb=[1, 2])
    assert_allclose(model.fit(lazy, y).predict(lazy).compute(), clone(model).fit(X, y).predict(X))


@pytest.fixture(scope="module")
def identified():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(40_000)
    return pd.DataFrame({"x": x, "id": pd.Categorical(np.arange(40_000) % 36_000)}), x + rng.standard_normal(40_000)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso"])
def test_nearly_a_level_a_row_is_an_ordinary_fit(name, identified):
    assert_allclose(MODELS[name]().fit(*identified).coef_[0], 1, atol=0.1)


@pytest.mark.parametrize("model", [fastlr.RidgeCV(), fastlr.GDRegressor(solver="moments")])
def test_nearly_a_level_a_row_is_too_many_to_factor_densely(model, identified):
    with pytest.raises(ValueError, match="absorb"):
        model.fit(*identified)
