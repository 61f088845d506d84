"""scikit-learn's options of SGDRegressor: its schedules, starts and ways to stop."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import ShuffleSplit

import fastlr
from estimators import line
from fastlr import LinearRegression, Ridge, SGDRegressor

RNG = np.random.default_rng(0)
X = RNG.uniform(-0.5, 0.5, (300, 4))
y = 1 + X @ [2, 0, -3, 0] + RNG.standard_t(5, 300) / 4
FRAME = pd.DataFrame({"x": X[:, 0], "city": pd.Categorical(np.array(["a", "b", "c"])[np.arange(300) % 3])})
IN_ORDER = {"shuffle": False, "tol": None, "max_iter": 3}
SCHEDULES = ["constant", "invscaling", "adaptive", "optimal"]


def test_every_default_of_scikit_learn_may_be_spelt_out():
    theirs = linear_model.SGDRegressor().get_params()
    assert theirs.keys() <= inspect.signature(SGDRegressor).parameters.keys()
    assert SGDRegressor(**theirs).fit(4 * X, y).score(4 * X, y) > 0.85
    assert SGDRegressor("squared_error", l1_ratio=None).fit(X, y).score(X, y) > 0.85


@given(st.sampled_from(SCHEDULES), st.sampled_from([None, "l2"]), st.sampled_from([False, True, 400]), st.booleans())
def test_the_steps_are_scikit_learns(schedule, penalty, average, has_start):
    options = {"learning_rate": schedule, "penalty": penalty, "alpha": 1.0, "average": average, **IN_ORDER}
    found = []
    for library in fastlr, linear_model:
        start = {"coef_init": np.arange(4.0), "intercept_init": 2.0} if has_start else {}
        model = library.SGDRegressor(**options).fit(X, y, **start)
        found.append([*line(model), model.t_, model.n_iter_])
    # scikit-learn's lazy average of the coefficients leaves out where they started.
    compared = slice(4, None) if average and (has_start or average is not True) else slice(None)
    assert_allclose(found[0][compared], found[1][compared], atol=1e-12)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_warm_start_is_a_start_from_the_last_fit(schedule):
    options = {"learning_rate": schedule, "alpha": 0.01, **IN_ORDER}
    model = SGDRegressor(warm_start=True, **options).fit(X, y)
    start, before = {"coef_init": model.coef_, "intercept_init": model.intercept_}, line(model)
    assert_array_equal(line(model.fit(X, y)), line(SGDRegressor(**options).fit(X, y, **start)))
    assert_array_equal(np.append(*start.values()), before)
    assert model.t_ == 901
    assert model.set_params(fit_intercept=False).fit(X, y).intercept_ == 0


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_automatic_descent_knows_a_start_at_the_optimum(form):
    raw = X * [1e4, 1, 1e-3, 5] + 50
    best, model = LinearRegression().fit(raw, y), SGDRegressor(warm_start=True, random_state=0)
    assert model.fit(form(raw), y, coef_init=best.coef_, intercept_init=best.intercept_).n_iter_ == 1
    assert model.fit(form(raw), y).n_iter_ == 1
    assert_allclose(line(model), line(best), rtol=1e-9)
    assert_allclose(model.fit(form(raw), -y).predict(raw), -best.predict(raw), atol=1e-2)


def test_a_warm_start_matches_levels_by_label():
    model = SGDRegressor(warm_start=True, learning_rate="constant", **IN_ORDER)
    later = (FRAME.city != "a").to_numpy()
    coef = model.fit(FRAME[later], y[later]).coef_
    assert_allclose(model.set_params(eta0=1e-300).fit(FRAME, y).coef_, np.insert(coef, 1, 0), atol=1e-250)
    with pytest.raises(ValueError, match="'city' is categorical in some"):
        model.fit(FRAME.assign(city=1.0), y)


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("seed", [lambda: 7, lambda: np.random.RandomState(7)])
def test_held_out_rows_are_scikit_learns_and_are_not_fitted(seed, form):
    train, _ = next(ShuffleSplit(test_size=0.4, random_state=7).split(X))
    options, rows = {"learning_rate": "invscaling", **IN_ORDER}, np.sort(train)
    model = SGDRegressor(early_stopping=True, validation_fraction=0.4, random_state=seed(), **options)
    assert_allclose(line(model.fit(form(X), y)), line(SGDRegressor(**options).fit(X[rows], y[rows])), rtol=1e-12)


@pytest.mark.parametrize("schedule", ["constant", "adaptive"])
@pytest.mark.parametrize("patience", [1, 3, 8])
def test_early_stopping_ends_where_scikit_learns_does(schedule, patience):
    options = {"learning_rate": schedule, "n_iter_no_change": patience, "tol": 1e-3, "penalty": None}
    ours, theirs = (
        library.SGDRegressor(early_stopping=True, shuffle=False, random_state=1, **options).fit(X, y)
        for library in (fastlr, linear_model)
    )
    assert ours.n_iter_ == theirs.n_iter_ > patience
    assert_allclose(line(ours), line(theirs), atol=1e-12)


def test_early_stopping_keeps_automatic_descent_from_fitting_noise(rng):
    wide, noise = rng.normal(size=(200, 170)), rng.normal(size=200)
    model = SGDRegressor(early_stopping=True, validation_fraction=0.3, n_iter_no_change=2, random_state=0)
    assert model.fit(wide, noise).n_iter_ < 10
    assert model.n_iter_ < model.set_params(n_iter_no_change=20).fit(wide, noise).n_iter_


def test_patience_is_counted_in_epochs():
    options = {"learning_rate": "constant", "eta0": 0.05, "shuffle": False}
    short, long = (SGDRegressor(n_iter_no_change=k, **options).fit(X, y).n_iter_ for k in (2, 9))
    assert long - short == 7


@pytest.mark.parametrize("options", [{"learning_rate": "adaptive", "eta0": 5.0}, {"learning_rate": "optimal"}])
def test_rates_that_fall_recover_from_a_start_that_is_too_high(options):
    best = Ridge(0.01 * len(y)).fit(8 * X, y)
    model = SGDRegressor(alpha=0.01, random_state=0, **options).fit(8 * X, y)
    assert model.score(8 * X, y) > best.score(8 * X, y) - (0.05 if "eta0" not in options else 1e-3)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"loss": "huber"}, {}, "loss must be 'squared_error'.*HuberRegressor.*'huber'"),
        ({"learning_rate": "pa1"}, {}, "learning_rate must be.*scikit-learn's SGDRegressor"),
        ({"learning_rate": "optimal", "alpha": 0}, {}, "alpha must be > 0"),
        ({"penalty": "elasticnet", "l1_ratio": None}, {}, "l1_ratio must be set"),
        ({"validation_fraction": 1}, {}, "validation_fraction must be"),
        ({"early_stopping": True, "validation_fraction": 0.999}, {}, "no row of positive weight to fit"),
        ({"early_stopping": True, "random_state": 0}, {"sample_weight": np.arange(300) == 0}, "to validate on"),
        ({}, {"coef_init": [1, 2]}, "coef_init does not match.*2 values, and needs 4"),
        ({}, {"coef_init": [1, 2, 3, np.nan]}, "coef_init has a missing"),
        ({}, {"intercept_init": [1, 2]}, "intercept_init does not match"),
    ],
)
def test_refusals(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        SGDRegressor(**options).fit(X, y, **arguments)


@pytest.mark.parametrize("schedule", ["auto", "constant"])
def test_a_missing_value_is_named_whether_or_not_it_is_held_out(schedule):
    for row in range(4):
        spoilt = X[:4].copy()
        spoilt[row, 2] = np.nan
        model = SGDRegressor(learning_rate=schedule, early_stopping=True, validation_fraction=0.5, random_state=0)
        with pytest.raises(ValueError, match=f"row {row}, column 2"):
            model.fit(spoilt, y[:4])


def test_a_stream_cannot_stop_early():
    with pytest.raises(ValueError, match="early_stopping should be False with partial_fit"):
        SGDRegressor(early_stopping=True).partial_fit(X, y)


@pytest.mark.parametrize("rows", [X, FRAME], ids=["numbers", "factors"])
def test_sparse_coefficients_predict_save_and_go_on(rows, tmp_path):
    model = SGDRegressor(penalty="l1", alpha=0.05, warm_start=True, random_state=0).fit(rows, y)
    coef, expected = model.coef_, model.predict(rows)
    assert model.sparsify().sparsify().coef_.nnz == np.count_nonzero(coef) < len(coef)
    model.save(tmp_path / "model.json")
    twins = pickle.loads(pickle.dumps(model)), fastlr.load(tmp_path / "model.json"), model.compact()
    for twin in (model, *twins, model.to_sklearn()):
        assert_allclose(twin.predict(rows), expected)
    assert model.predict_one(list(np.asarray(rows)[0])) == pytest.approx(expected[0])
    assert_array_equal(twins[0].densify().coef_, coef)
    assert model.partial_fit(rows, y).coef_.shape == model.sparsify().fit(rows, y).coef_.shape == coef.shape


def test_a_sparsified_model_is_shown_and_plotted():
    model = SGDRegressor(random_state=0).fit(X, y)
    html, coef = model._repr_html_(), model.coef_
    assert model.sparsify()._repr_html_() == html
    assert_array_equal(fastlr.plot_coef(model, Figure().subplots()).collections[0].get_offsets()[:, 0], coef)
