"""Any split of the rows gives the answer of one fit."""

import copy
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import reference_data
from estimators import MOMENT_MODELS, line
from fastlr import LinearRegression, Moments, SGDRegressor, StandardScaler, load
from hard_inputs import DEPENDENT, FULL_RANK, base_problem
from oracle import exact_fit, standardised_error

HARD = FULL_RANK | DEPENDENT
each_model = pytest.mark.parametrize("make", MOMENT_MODELS.values(), ids=MOMENT_MODELS)


def streamed(model, X, y, chunk):
    for start in range(0, len(y), chunk):
        model.partial_fit(X[start : start + chunk], y[start : start + chunk])
    return model


@each_model
@given(
    st.sets(st.integers(1, 199), max_size=8),
    st.sampled_from([np.asarray, pd.DataFrame, sparse.csr_array]),
    st.booleans(),
    st.booleans(),
)
def test_any_split_is_one_fit(make, cuts, form, fit_intercept, two_targets):
    X, y = base_problem(200, 5)
    y, weights = np.column_stack([y, y**2]) if two_targets else y, np.arange(200) % 3
    parts = [(form(X[rows]), y[rows], weights[rows]) for rows in np.split(np.arange(200), sorted(cuts))]
    stream = make(fit_intercept=fit_intercept)
    for part in parts:
        stream.partial_fit(*part)
    merged = make(fit_intercept=fit_intercept).fit_moments(sum(Moments.from_data(*part) for part in parts[::-1]))
    whole = make(fit_intercept=fit_intercept).fit(X, y, weights)
    assert_allclose(line(stream), line(whole), atol=1e-11)
    assert_allclose(line(merged), line(whole), atol=1e-11)


@pytest.mark.kernels
@pytest.mark.parametrize(("n", "chunk"), [(200, 1), (200, 7), (30_000, 9000)])
@pytest.mark.parametrize("kind", HARD)
def test_hard_inputs_are_exact_in_any_chunks(kind, n, chunk):
    X, y = base_problem(n)
    X = HARD[kind](X)
    coef, _, rank = exact_fit(X, y)
    model = streamed(LinearRegression(), X, y, chunk)
    assert standardised_error(model.coef_, coef, X, y) < 1e-8
    assert model.rank_ == rank


@pytest.mark.parametrize("name", reference_data.NIST_SETS)
def test_nist_one_row_at_a_time(name):
    X, y, fit_intercept, *_ = reference_data.nist(name)
    whole = LinearRegression(fit_intercept=fit_intercept).fit(X, y)
    assert_allclose(line(streamed(LinearRegression(fit_intercept=fit_intercept), X, y, 1)), line(whole), rtol=1e-11)


def test_chunks_at_opposite_ends_of_the_range_merge():
    X, y = base_problem()
    X[:100] *= 1e-200
    X[100:] *= 1e200
    assert standardised_error(streamed(LinearRegression(), X, y, 50).coef_, exact_fit(X, y)[0], X, y) < 1e-12


@each_model
def test_a_bad_chunk_loses_nothing(make):
    X, y = base_problem()
    frame = pd.DataFrame(X, columns=list("abc"))
    model = make().partial_fit(frame[:100], y[:100])
    before = pickle.dumps(model)
    for *bad, cause in [
        (frame * np.nan, y, "X has a missing value"),
        (frame, y[1:], "y has 199 rows, but X has 200"),
        (X[:, :2], y, "X has 2 features, but .* is expecting 3"),
        (frame.iloc[:, ::-1], y, "c is where a was"),
        (frame, X, "y has 3 targets, but the rows before had 1"),
        (frame, y, -y, "sample_weight has a negative value"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.partial_fit(*bad)
        assert pickle.dumps(model) == before
    assert_allclose(line(model.partial_fit(frame[100:], y[100:])), line(make().fit(X, y)), atol=1e-12)


@each_model
def test_a_stream_resumes_from_a_file_and_from_fit(make, tmp_path):
    X, y = base_problem()
    model = make().fit(X[:90], y[:90])
    model.save(tmp_path / "stream.json")
    resumed = load(tmp_path / "stream.json").partial_fit(X[90:], y[90:])
    assert_array_equal(line(resumed), line(model.partial_fit(X[90:], y[90:])))
    assert_allclose(line(resumed), line(make().fit(X, y)), atol=1e-12)


def test_a_wide_fit_cannot_be_added_to_and_says_so():
    X, y = base_problem(10, 100)
    with pytest.raises(ValueError, match="kept no summary"):
        LinearRegression().fit(X, y).partial_fit(X, y)


def test_memory_does_not_grow_with_the_rows():
    X, y = base_problem(1000)
    model = LinearRegression().partial_fit(X, y)
    tracemalloc.start()
    for _ in range(1000):
        model.partial_fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.moments_.n_rows == 1_001_000
    assert peak < 200_000


def test_moments_describe_their_rows(rng):
    X, y = base_problem()
    weights = rng.integers(3, size=200)
    moments = Moments.from_data(X, y, weights)
    assert (moments.n_rows, moments.weight) == (np.count_nonzero(weights), weights.sum())
    X, y = np.repeat(X, weights, axis=0), np.repeat(y, weights)
    assert_allclose(
        [*moments.x_mean, *moments.x_std, moments.y_mean, moments.y_std], [*X.mean(0), *X.std(0), y.mean(), y.std()]
    )


@each_model
def test_a_stream_starts_on_coefficients_set_by_hand(make):
    X, y = base_problem()
    model = make()
    model.coef_, model.intercept_ = np.ones(3), 0.0
    model.partial_fit(X[:90], y[:90]).coef_ = np.zeros(3)
    assert_allclose(line(model.partial_fit(X[90:], y[90:])), line(make().fit(X, y)), atol=1e-12)


@pytest.mark.parametrize("learning_rate", ["auto", "constant"])
def test_descent_goes_on_from_coefficients_set_by_hand(learning_rate):
    X = base_problem()[0]
    model = SGDRegressor(learning_rate=learning_rate)
    model.coef_, model.intercept_ = [10, 20, 30], 5
    assert_allclose(line(model.partial_fit(X[:5], X[:5] @ [10, 20, 30] + 5)), [10, 20, 30, 5])


@pytest.mark.parametrize("make", [*MOMENT_MODELS.values(), SGDRegressor, StandardScaler])
def test_threads_that_share_a_model_lose_no_row(make):
    X, y = base_problem(5000)
    model = make()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: model.partial_fit(X, y), range(60)))
    for twin in (model, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert (twin.moments_.n_rows if hasattr(twin, "moments_") else twin.n_samples_seen_) == 300_000
