from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing

from fastlr import StandardScaler

pytestmark = pytest.mark.kernels


def sample(n_rows=300, n_columns=3):
    rng = np.random.default_rng(0)
    return rng.normal(3, 2, (n_rows, n_columns)), rng.integers(0, 4, n_rows).astype(float)


def exact_mean_and_deviation(column):
    values = [Fraction(v) for v in column.tolist()]
    mean = sum(values) / len(values)
    return float(mean), float(sum((v - mean) ** 2 for v in values) / len(values)) ** 0.5


def assert_same_statistics(ours, theirs, rtol=1e-12):
    for name in ("mean_", "var_", "scale_", "n_samples_seen_"):
        expected = getattr(theirs, name)
        if expected is None:
            assert getattr(ours, name) is None
        else:
            assert_allclose(getattr(ours, name), expected, rtol=rtol)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.sampled_from([(5, 1), (131, 3), (300, 8), (257, 19), (40, 300), (50_000, 9)]),
    st.sampled_from([np.asarray, np.asfortranarray, pd.DataFrame, lambda X: X[::-1, ::-1]]),
    *[st.booleans()] * 4,
)
def test_agrees_with_scikit_learn(shape, convert, weighted, missing, with_mean, with_std):
    X, weights = sample(*shape)
    if missing:
        X[0, 0] = np.nan
    X, weights = convert(X), weights if weighted else None
    options = {"with_mean": with_mean, "with_std": with_std}
    ours = StandardScaler(**options).fit(X, sample_weight=weights)
    theirs = preprocessing.StandardScaler(**options).fit(X, sample_weight=weights)
    if with_mean or with_std:  # With neither, theirs counts the rows without their weights.
        assert_same_statistics(ours, theirs)
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-12)
    assert_allclose(ours.inverse_transform(ours.transform(X)), X, atol=1e-12)


@pytest.mark.parametrize("build", [sp.csr_matrix, sp.csc_array])
@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_is_as_dense_and_stays_sparse(build, weighted):
    X, weights = sample(n_columns=4)
    X[X < 3] = 0
    X[:, 1], X[:, 2], X[5, 3] = 1.7e12 + np.arange(len(X)), 0.1, np.nan
    weights = weights / 7 if weighted else None
    dense, sparse = (StandardScaler(with_mean=False).fit(v, sample_weight=weights) for v in (X, build(X)))
    assert_same_statistics(sparse, dense)
    scaled = sparse.transform(build(X))
    assert type(scaled) is build
    assert_allclose(scaled.toarray(), dense.transform(X), rtol=1e-12)
    assert_allclose(sparse.inverse_transform(scaled).toarray(), X, rtol=1e-15)


@pytest.mark.parametrize("chunk", [1, 7, 300])
def test_offsets_lose_no_digits_in_any_split(chunk):
    X = sample()[0]
    X[:, 0] = 1.7e18 + 256 * np.sort(np.round(X[:, 0] * 1000))
    X[0, 1] = 1e9
    scaler = StandardScaler()
    for start in range(0, len(X), chunk):
        scaler.partial_fit(X[start : start + chunk])
    means, deviations = zip(*map(exact_mean_and_deviation, X.T), strict=True)
    assert_allclose(scaler.mean_, means, rtol=1e-14)
    assert_allclose(scaler.scale_, deviations, rtol=1e-13)
    assert scaler.n_samples_seen_ == len(X)


@pytest.mark.parametrize("unit", [1e-300, 1e-160, 1e160, 1e300])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_units_do_not_matter(unit, convert):
    X = sample(n_columns=9)[0]
    scaler = StandardScaler(with_mean=False).fit(convert(X[:99] * unit)).partial_fit(convert(X[99:] * unit))
    assert_allclose(scaler.scale_, X.std(axis=0) * unit, rtol=1e-13)
    assert_allclose(scaler.mean_, X.mean(axis=0) * unit, rtol=1e-13)


@pytest.mark.parametrize("n_columns", [2, 9])
def test_float32_is_computed_in_float64_and_rounded_once(n_columns):
    X = np.random.default_rng(0).integers(2005, 2026, (100_000, n_columns)).astype(np.float32)
    scaled, wide = StandardScaler().fit_transform(X), X.astype(np.float64)
    assert scaled.dtype == np.float32
    assert_allclose(scaled, (wide - wide.mean(axis=0)) / wide.std(axis=0), rtol=1e-7)


def test_a_constant_column_becomes_zero():
    X = np.tile([0.1, 1.7e18, 0.0], (1000, 1))
    X[0] = 5
    scaler = StandardScaler().fit(X, sample_weight=np.arange(1000) / 7).partial_fit(X[1:])
    assert_array_equal(scaler.scale_, 1.0)
    assert_array_equal(scaler.transform(X[1:]), 0.0)


def test_chunks_without_values_or_weight_change_nothing():
    X = sample()[0]
    scaler = StandardScaler().fit(X[:1] * np.nan).partial_fit(X).partial_fit(X, sample_weight=0)
    assert_same_statistics(scaler.partial_fit(X * np.nan), StandardScaler().fit(X))


def test_the_same_bits_on_any_number_of_threads():
    X = sample(60_000, 9)[0]
    assert_array_equal(*(StandardScaler(n_jobs=n_jobs).fit_transform(X) for n_jobs in (1, 3)))


def test_frames_out():
    frame = pd.DataFrame(sample(4)[0], columns=["a", "b", "c"], index=[9, 8, 7, 6])
    expected = preprocessing.StandardScaler().set_output(transform="pandas").fit_transform(frame)
    pd.testing.assert_frame_equal(StandardScaler().set_output(transform="pandas").fit_transform(frame), expected)
    with sklearn.config_context(transform_output="polars"):
        scaled = StandardScaler().fit_transform(frame)
    assert isinstance(scaled, pl.DataFrame)
    assert scaled.columns == ["a", "b", "c"]


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, sp.csc_array])
@pytest.mark.parametrize("method", ["fit", "partial_fit", "transform"])
def test_infinity_is_refused(convert, method):
    X = sample(n_columns=9)[0]
    scaler = StandardScaler(with_mean=False).fit(X)
    before = scaler.mean_
    X[0, 0], X[4, 2] = np.nan, -np.inf
    with pytest.raises(ValueError, match=r"infinite value .* row 4, column 2"):
        getattr(scaler, method)(convert(X))
    assert scaler.mean_ is before


def test_sparse_input_is_not_centred():
    with pytest.raises(ValueError, match="with_mean=False"):
        StandardScaler().fit(sp.eye_array(3))
