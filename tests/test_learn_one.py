"""Row by row and with decay, the answer is that of one weighted fit."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import reference_data
from estimators import MOMENT_MODELS, line
from fastlr import LinearRegression, Moments, Ridge, SGDRegressor, StandardScaler, load
from hard_inputs import DEPENDENT, FULL_RANK, base_problem
from oracle import exact_fit, standardised_error

each_model = pytest.mark.parametrize("make", MOMENT_MODELS.values(), ids=MOMENT_MODELS)
kernels = pytest.mark.kernels


def learnt(model, X, y, decay=1.0):
    for x, target in zip(X, y, strict=True):
        model.learn_one(x, target, decay=decay)
    return model


def decayed(n, decay):
    return decay ** np.arange(n)[::-1]


@kernels
@pytest.mark.parametrize(("alpha", "decay"), [(0.0, 1.0), (0.0, 0.97), (1.0, 0.97)])
@pytest.mark.parametrize("kind", FULL_RANK | DEPENDENT)
def test_hard_inputs_are_exact(kind, alpha, decay):
    X, y = base_problem(80)
    X, weights = (FULL_RANK | DEPENDENT)[kind](X), decayed(80, decay)
    coef, _, rank = exact_fit(X, y, weights, alpha=alpha)
    model = learnt(Ridge(alpha) if alpha else LinearRegression(), X, y, decay)
    assert standardised_error(model.coef_, coef, X, y, weights) < 1e-8
    assert alpha or model.rank_ == rank


@pytest.mark.parametrize("name", reference_data.NIST_SETS)
def test_nist(name):
    X, y, fit_intercept, *_ = reference_data.nist(name)
    model = LinearRegression(fit_intercept=fit_intercept)
    assert_allclose(line(learnt(clone(model), X, y)), line(model.fit(X, y)), rtol=1e-11)


@kernels
@given(
    st.sampled_from([1, 6, 7, 8, 17]),
    st.sampled_from([0.0, 0.01, 30.0]),
    st.sampled_from([1.0, 0.99, 0.8]),
    st.booleans(),
    st.booleans(),
)
def test_every_step_is_one_fit(p, alpha, decay, fit_intercept, standardize):
    rng = np.random.default_rng(p)
    X = rng.standard_t(2, (120, p)) * rng.lognormal(size=p) + 3
    X[:40, 0] = 0.0
    y = X @ rng.normal(size=p) + rng.normal(size=120)
    model = Ridge(alpha, fit_intercept=fit_intercept, standardize=standardize)
    twin = clone(model)
    for n in range(1, 121):
        model.learn_one(X[n - 1], y[n - 1], decay=decay)
        assert_allclose(line(model), line(twin.fit(X[:n], y[:n], decayed(n, decay))), rtol=1e-9, atol=1e-10)
    assert (model.solver_ == "table/updated-inverse") == bool(alpha or not standardize)


def with_dummies(rng, n, *counts):
    """Every level has a column. The last of each factor comes late."""
    late = np.arange(n) > n // 2
    blocks = [np.eye(count)[rng.integers(count - 1 + late)] for count in counts]
    return np.column_stack([rng.normal(3, size=(n, 2)), *blocks])


DEPENDENT_STREAMS = {
    "dummies": lambda rng, n: with_dummies(rng, n, 3, 7),
    "float32 dummies": lambda rng, n: with_dummies(rng, n, 3, 7).astype(np.float32),
    "dummies in other units": lambda rng, n: with_dummies(rng, n, 4) * [1, 1, 1e-3, 0.3, 7, 1e3],
    "low rank": lambda rng, n: rng.normal(size=(n, 3)) @ rng.integers(1, 5, (3, 11)),
    "a sum that parts": lambda rng, n: (
        rng.normal(size=(n, 3)) @ [[1, 0, 1], [0, 1, 1], [0, 0, 0]] + np.outer(np.arange(n) == n - 40, [0, 0, 1e-2])
    ),
}


@kernels
@pytest.mark.parametrize("kind", DEPENDENT_STREAMS)
@pytest.mark.parametrize(("decay", "fit_intercept"), [(1.0, True), (0.97, True), (0.97, False)])
def test_dependent_columns_keep_the_least_norm_on_the_quick_route(kind, decay, fit_intercept, rng):
    X = DEPENDENT_STREAMS[kind](rng, 300)
    y = X @ (1 / X.std(axis=0)) + rng.normal(size=300)
    model, n_quick = LinearRegression(fit_intercept=fit_intercept), 0
    twin = clone(model)
    for n in range(1, 301):
        model.learn_one(X[n - 1], y[n - 1], decay=decay)
        twin.fit(X[:n], y[:n], decayed(n, decay))
        assert_allclose(line(model), line(twin), rtol=1e-8, atol=1e-9, err_msg=f"after {n} rows")
        assert model.rank_ == twin.rank_
        n_quick += model.solver_ == "table/updated-inverse"
    assert n_quick > 250


@kernels
@pytest.mark.parametrize("stuck_at", [0.0, 0.3])
@pytest.mark.parametrize("make", [LinearRegression, Ridge])
def test_an_outlier_and_a_column_that_stops_varying_leave_no_trace(make, stuck_at):
    X, y = base_problem(24_000, 4)
    X[500, 0], y[900], X[1000:23_000, 1] = 1e12, -1e15, stuck_at
    model, start = make(), 0
    for stop in 501, 1100, 1500, 6000, 12_000, 20_000, 23_000, 23_001, 24_000:
        learnt(model, X[start:stop], y[start:stop], 0.95)
        whole = make().fit(X[:stop], y[:stop], decayed(stop, 0.95))
        assert_allclose(line(model), line(whole), rtol=1e-7, atol=1e-9, err_msg=f"after {stop} rows")
        start = stop
    assert_allclose(model.coef_[[0, 2]], [1, 3], atol=0.2)


@each_model
@pytest.mark.parametrize("decay", [0.7, 1e-20, 1e-300])
@pytest.mark.parametrize("scale", [1.0, 1e-200])
def test_chunks_decay_without_underflow(make, decay, scale):
    X, y = base_problem(600)
    X[:, 0] *= scale
    X[60:, 2] = 0.0
    model = make()
    for rows in np.split(np.arange(600), 30):
        model.partial_fit(X[rows], y[rows], decay=decay)
    whole = make().fit(X, y, np.repeat(decayed(30, decay), 20))
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), whole.predict(X), rtol=1e-9)


@each_model
@pytest.mark.parametrize("targets", [1, 2])
@given(st.lists(st.sampled_from(["row", "row", "list", "series", "chunk", "pickle", "copy", "moments"]), max_size=12))
def test_it_mixes_with_everything_else(make, targets, steps):
    X, y = base_problem(60)
    y = y if targets == 1 else np.column_stack([y, y**2])
    frame, weights = pd.DataFrame(X, columns=list("abc")), np.ones(20)
    model = make().fit(frame[:20], y[:20])
    for step in steps:
        n, earlier, before = len(weights), model.moments_, model.coef_
        kept = earlier.weight, before.copy()
        if step == "chunk":
            model.partial_fit(X[n : n + 2], y[n : n + 2], decay=0.5)
            weights = np.append(weights * 0.5, [1, 1])
        elif step in ("row", "list", "series"):
            model.learn_one({"row": X[n], "list": X[n].tolist(), "series": frame.iloc[n]}[step], y[n], decay=0.9)
            weights = np.append(weights * 0.9, 1)
        elif step == "moments":
            model = clone(model).fit_moments(model.moments_)
        else:
            model = pickle.loads(pickle.dumps(model)) if step == "pickle" else copy.copy(model)
        assert earlier.weight == kept[0]
        assert_array_equal(before, kept[1])
    n = len(weights)
    assert_allclose(line(model), line(make().fit(X[:n], y[:n], weights)), atol=1e-10)
    assert (model.moments_.n_rows, list(model.feature_names_in_)) == (n, list("abc"))


def test_summary_files_and_refits(tmp_path):
    X, y = base_problem()
    model, whole = learnt(LinearRegression(), X, y, 0.99), LinearRegression().fit(X, y, decayed(200, 0.99))
    model.save(tmp_path / "model.json")
    for twin in model, load(tmp_path / "model.json"):
        assert str(twin.summary()) == str(whole.summary())
    assert not hasattr(model.compact(), "moments_")
    assert not hasattr(clone(model), "moments_")
    assert_array_equal(model.to_sklearn().coef_, model.coef_)
    assert model.fit(X[:9], y[:9]).learn_one(X[9], y[9]).moments_.n_rows == 10


def test_a_change_of_parameters_or_moments_holds_from_the_next_row():
    X, y = base_problem()
    y = y - 4 * X[:, 0]
    model = learnt(Ridge(), X[:100], y[:100])
    for n, change in enumerate([{"alpha": 50}, {"fit_intercept": False}, {"positive": True}, {"positive": False}], 100):
        model.set_params(**change).learn_one(X[n], y[n])
        assert_allclose(line(model), line(clone(model).fit(X[: n + 1], y[: n + 1])), atol=1e-12)
    model.moments_ = Moments.from_data(X[:9], y[:9])
    assert model.learn_one(X[9], y[9]).moments_.n_rows == 10
    with pytest.raises(ValueError, match="alpha must be"):
        model.set_params(alpha=-1).learn_one(X[0], y[0])


def test_the_quick_route_misses_no_parameter_and_no_override():
    class Positive(Ridge):
        def __init__(self, alpha=1.0):
            super().__init__(alpha, positive=True)

    class Doubled(Ridge):
        def partial_fit(self, X, y, **options):
            return super().partial_fit(X, 2 * y, **options)

    X, y = base_problem(30)
    y = y - 4 * X[:, 0]
    assert_allclose(line(learnt(Positive(), X, y)), line(Ridge(positive=True).fit(X, y)))
    assert_allclose(line(learnt(Doubled(), X, y)), line(Ridge().fit(X, 2 * y)))
    for change in {"lower_bounds": 0.0}, {"upper_bounds": {1: 0.5}}, {"standardize": True}:
        model = learnt(learnt(Ridge(), X[:9], y[:9]).set_params(**change), X[9:], y[9:])
        assert_allclose(line(model), line(Ridge(**change).fit(X, y)))
    model = learnt(Ridge(np.array(1.0)), X[:9], y[:9])
    model.alpha[...] = 50
    assert_allclose(line(learnt(model, X[9:], y[9:])), line(Ridge(50).fit(X, y)))


def test_rows_of_a_frame_take_the_quick_route_if_their_labels_match():
    X, y = base_problem(30)
    frame = pd.DataFrame(X, columns=list("abc"))
    for rows in [row for _, row in frame.iterrows()], frame.itertuples(index=False):
        model = learnt(Ridge(), rows, y)
        assert_allclose(line(model), line(Ridge().fit(X, y)))
        assert model.solver_ == "table/updated-inverse"
    model = Ridge().fit(frame, y).learn_one(frame.iloc[0], y[0])
    with pytest.raises(ValueError, match="same order"):
        model.learn_one(frame.iloc[0, ::-1], y[0])
    with pytest.raises(ValueError, match="column 'a'"):
        model.learn_one(frame.iloc[0] * np.nan, y[0])


def test_learn_one_and_predict_one_take_the_same_rows():
    X, y = base_problem(30)
    whole = Ridge().fit(X, y)
    for row in sparse.coo_array(X[0]), np.rec.fromarrays(X.T)[0]:
        model = Ridge().fit(X[1:], y[1:]).learn_one(row, y[0])
        assert model.predict_one(row) == pytest.approx(whole.predict_one(X[0]))


@pytest.mark.parametrize("make", [*MOMENT_MODELS.values(), SGDRegressor])
@pytest.mark.parametrize("begin", [learnt, lambda model, X, y: model.fit(X, y)])
def test_a_bad_row_leaves_the_model_as_it_was(make, begin):
    X, y = base_problem()
    model = begin(make(), X, y)
    before = pickle.dumps(model)
    for x, target, decay, cause in [
        (X[0] * np.nan, 1.0, 0.5, "X has a missing value"),
        (np.ma.masked_greater(X[0], -9), 1.0, 0.5, "mask|missing"),
        ([1, 2, "many"], 1.0, 0.5, "text|number"),
        (X[0], np.inf, 0.5, "y has an infinite value"),
        (X[0], None, 0.5, "requires y"),
        (X[0], [1.0, 2.0], 0.5, "2 targets|2 columns"),
        (X[0, :2], 1.0, 0.5, "X has 2 features"),
        ({"a": 1, "b": 2, "c": 3}, 1.0, 0.5, "got dict. List its values"),
        (X[:1], 1.0, 0.5, "one row as a 1-D sequence"),
        *((X[0], 1.0, decay, "decay must be") for decay in (0, -1.0, 1.5, np.nan, "0.5", None, True)),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.learn_one(x, target, decay=decay)
        assert pickle.dumps(model) == before


def test_rows_of_any_dtype_keep_their_rounding(rng):
    celsius = rng.normal(15, 8, 300)
    X, y = np.column_stack([celsius, celsius * 1.8 + 32]).astype(np.float32), celsius + rng.normal(size=300)
    assert learnt(LinearRegression(), X, y).rank_ == 1
    X, y = np.asfortranarray(rng.integers(9, size=(50, 3))), rng.integers(9, size=50)
    assert_allclose(line(learnt(Ridge(), X, y)), line(Ridge().fit(X, y)), atol=1e-13)


def test_a_wide_start_keeps_its_rows_and_their_weights():
    X, y = base_problem(90, 70)
    model = Ridge()
    for start, stop in (0, 30), (30, 90):
        learnt(model, X[start:stop], y[start:stop], 0.95)
        assert_allclose(line(model), line(Ridge().fit(X[:stop], y[:stop], decayed(stop, 0.95))), atol=1e-10)


@pytest.mark.parametrize("make", [LinearRegression, Ridge])
@pytest.mark.parametrize("decay", [0.9, 1e-100])
def test_factors_decay_and_a_level_may_fade(make, decay, tmp_path):
    X, y = base_problem(300)
    frame = pd.DataFrame({"x": X[:, 0], "a": np.arange(300) % 3, "b": np.where(np.arange(300) < 9, 7, X[:, 1] > 0)})
    model = make(categorical_features=["a", "b"])
    for rows in np.split(np.arange(299), range(30, 290, 30)):
        model.partial_fit(frame.iloc[rows], y[rows], decay=decay)
    model.save(tmp_path / "model.json")
    model = load(tmp_path / "model.json").learn_one(list(frame.astype(object).iloc[-1]), y[-1])
    whole = clone(model).fit(frame, y, np.repeat(decayed(10, decay), 30))
    assert list(model.terms_) == list(whole.terms_)
    assert_allclose(line(model), line(whole), atol=1e-10)


@each_model
@pytest.mark.parametrize("lasting", [0, 1])
def test_a_factor_may_be_left_with_one_level(make, lasting):
    X, y = base_problem(400)
    X[:, 2] = np.where(np.arange(400) < 10, 1 - lasting, lasting)
    model = make(categorical_features=[2])
    for stop in range(20, 401, 20):
        model.partial_fit(X[stop - 20 : stop], y[stop - 20 : stop], decay=3e-21)
        whole = clone(model).fit(X[:stop], y[:stop], np.repeat(decayed(stop // 20, 3e-21), 20))
        assert_allclose(copy.copy(model).predict(X[10:]), whole.predict(X[10:]), atol=1e-9)


@pytest.mark.parametrize("factor", [0.3, 7, np.float32(0.5), 1e-300, 1e300])
def test_moments_times_a_factor(factor):
    X, y = base_problem()
    moments = Moments.from_data(X, y)
    expected = LinearRegression().fit(X, y, float(factor))
    for scaled in moments * factor, factor * moments:
        assert (scaled.n_rows, scaled.weight) == (200, pytest.approx(200 * float(factor), rel=1e-14, abs=0))
        assert str(LinearRegression().fit_moments(scaled).summary()) == str(expected.summary())
    assert_allclose(line(Ridge().fit_moments(moments * factor * (1 / float(factor)))), line(Ridge().fit(X, y)))


def test_moments_refuse_a_bad_factor():
    moments = Moments.from_data(*base_problem())
    for factor in 0, -1, np.nan, np.inf, 1e308:
        with pytest.raises(ValueError, match=r"above 0|too large"):
            moments * factor
    with pytest.raises(TypeError):
        moments * moments


def test_the_scaler_forgets_too():
    X, y = base_problem()
    scaler, whole = learnt(StandardScaler(), X, y, 0.9), StandardScaler().fit(X, sample_weight=decayed(200, 0.9))
    assert_allclose(scaler.transform(X), whole.transform(X), atol=1e-12)


def test_descent_with_decay_follows_a_change():
    X, y = base_problem(1500)
    y[1000:] -= 4 * X[1000:, 0]
    assert_allclose(learnt(SGDRegressor(average=True), X, y, 0.97).coef_, [-3, 2, 3], atol=0.2)


def test_threads_lose_no_row():
    X, y = base_problem(400)
    model = Ridge()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda k: learnt(model, X, y) if k % 2 else model.partial_fit(X, y), range(80)))
    assert_allclose(line(model), line(Ridge().fit(X, y, 80)), rtol=1e-12)
