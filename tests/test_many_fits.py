"""Groups and rolling windows give what separate fits give."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastlr import LinearRegression, Ridge, fit_grouped, fit_rolling
from hard_inputs import DEPENDENT, FULL_RANK, base_problem
from oracle import exact_fit, standardised_error

pytestmark = pytest.mark.kernels

HARD = FULL_RANK | DEPENDENT
FORMS = [np.asarray, np.asfortranarray, pd.DataFrame, sparse.csc_array, lambda X: X.astype(np.float32)]
OPTIONS = st.fixed_dictionaries({"alpha": st.sampled_from([0.0, 0.0, 2.5]), "fit_intercept": st.booleans()})


def problem(n, p, weighted):
    rng = np.random.default_rng(n + p)
    X = (rng.standard_normal((n, p)) + 2).astype(np.float32).astype(float)
    weights = np.append(1.0, rng.integers(0, 4, n - 1)) if weighted else None
    return X, X.sum(axis=1) + rng.standard_normal(n), weights


def assert_is_the_fit(fits, k, X, y, weights, alpha=0.0, fit_intercept=True):
    model = Ridge(alpha, fit_intercept=fit_intercept).fit(X, y, weights)
    assert_allclose(fits.coef[k], model.coef_, rtol=1e-8, atol=1e-9)
    assert_allclose(fits.intercept[k], model.intercept_, rtol=1e-8, atol=1e-9)
    assert fits.n_obs[k] == np.count_nonzero(weights)
    assert_allclose(fits.r2[k], model.score(X, y, weights) if fits.n_obs[k] > 1 else np.nan, rtol=1e-8, atol=1e-9)


@given(
    st.integers(1, 400),
    st.integers(1, 19),
    st.integers(1, 30),
    st.booleans(),
    st.booleans(),
    st.sampled_from(FORMS),
    OPTIONS,
)
def test_groups_equal_separate_fits(n, p, n_groups, is_sorted, weighted, form, options):
    X, y, weights = problem(n, p, weighted)
    labels = 3 * np.random.default_rng(0).integers(n_groups, size=n) - 7
    labels = np.sort(labels) if is_sorted else labels
    fits = fit_grouped(form(X), y, labels, sample_weight=weights, **options)
    assert_array_equal(fits.groups, np.unique(labels))
    for k, label in enumerate(fits.groups):
        rows = labels == label
        part = X[rows], y[rows], np.ones(rows.sum()) if weights is None else weights[rows]
        if not part[2].any():
            assert np.isnan(fits.coef[k]).all()
            continue
        assert_is_the_fit(fits, k, *part, **options)
        plain = LinearRegression(fit_intercept=options["fit_intercept"]).fit(*part)
        assert fits.rank[k] == plain.rank_
        errors = np.append(fits.intercept_std_err[k], fits.std_err[k])[1 - options["fit_intercept"] :]
        assert_allclose(errors, np.nan if options["alpha"] else plain.summary().table["std_err"], rtol=1e-8)


@pytest.mark.parametrize("kind", HARD)
def test_hard_groups_are_exact(kind):
    X, y = base_problem(360)
    X, labels = HARD[kind](X), np.arange(360) % 9
    fits = fit_grouped(X, y, labels)
    for k in range(9):
        part = X[labels == k], y[labels == k]
        coef, _, rank = exact_fit(*part)
        assert standardised_error(fits.coef[k], coef, *part) < 1e-8
        assert fits.rank[k] == rank
        errors = np.append(fits.intercept_std_err[k], fits.std_err[k])
        assert_allclose(errors, LinearRegression().fit(*part).summary().table["std_err"], rtol=1e-6)


def test_a_zero_column_in_one_group_spoils_no_other():
    X, y = base_problem()
    labels = np.arange(200) // 50
    before = fit_grouped(X, y, labels)
    X[labels == 2, 1] = 0
    after = fit_grouped(X, y, labels)
    assert after.rank.tolist() == [3, 3, 2, 3]
    assert after.coef[2, 1] == 0
    assert np.isnan(after.std_err).tolist() == [[False] * 3] * 2 + [[False, True, False], [False] * 3]
    assert_array_equal(after.coef[[0, 1, 3]], before.coef[[0, 1, 3]])


@pytest.mark.parametrize(("n", "p"), [(1_500_000, 2), (900, 100), (90, 100)])
@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_groups_too_large_for_a_batch(n, p, alpha):
    X, y, _ = problem(n, p, False)
    labels = np.arange(n) % 10 == 0
    fits = fit_grouped(X, y, labels, alpha=alpha)
    for k in (0, 1):
        assert_is_the_fit(fits, k, X[labels == k], y[labels == k], np.ones((labels == k).sum()), alpha)


NAMES = np.array(["b", "c", "a"])
LABELS = {
    "list": lambda codes: NAMES[codes].tolist(),
    "text": lambda codes: NAMES[codes],
    "tuples": lambda codes: [(name, 1) for name in NAMES[codes].tolist()],
    "pandas": lambda codes: pd.Series(NAMES[codes]),
    "categorical": lambda codes: pd.Series(pd.Categorical(NAMES[codes], categories=["z", "c", "b", "a"])),
    "polars": lambda codes: pl.Series(NAMES[codes]),
    "Polars categorical": lambda codes: pl.Series(NAMES[codes], dtype=pl.Categorical),
    "Polars enum": lambda codes: pl.Series(NAMES[codes], dtype=pl.Enum(["z", "c", "b", "a"])),
    "bytes": lambda codes: NAMES.astype("S")[codes],
    "signed zeros": lambda codes: np.array([0.0, 7.0, -1.0])[codes] * np.where(np.arange(200) == 3, -1, 1),
    "floats": lambda codes: np.array([0.5, 7.0, -1e300])[codes],
    "far apart": lambda codes: np.array([0, 2**63 - 1, -(2**63)])[codes],
    "int8": lambda codes: np.array([0, 127, -128], np.int8)[codes],
    "uint64": lambda codes: np.array([2**64 - 2, 2**64 - 1, 2**64 - 9], np.uint64)[codes],
    "dates": lambda codes: np.datetime64("2020-01-05") + np.array([0, 1, -1])[codes],
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_of_any_type(kind):
    X, y = base_problem()
    codes = np.arange(200) % 3
    labels = LABELS[kind](codes)
    fits, plain = fit_grouped(X, y, labels), fit_grouped(X, y, codes)
    assert list(fits.groups) == [labels[k] for k in (2, 0, 1)]
    assert_array_equal(fits.coef, plain.coef[[2, 0, 1]])
    assert_allclose(fits.predict(X, labels), (X * plain.coef[codes]).sum(axis=1) + plain.intercept[codes])
    assert len(fits.to_pandas()) == 3


def in_chunks(values):
    return pa.chunked_array([values[:0], pa.concat_arrays([values, values])[len(values) :][:7], values[7:]])


TEXT_FORMS = [
    pl.Series,
    lambda texts: pl.concat([pl.Series(texts[:7], dtype=str), pl.Series(texts)[7:]], rechunk=False),
    lambda texts: np.array(texts * 2).reshape(2, -1).T.copy()[:, 0],
    pd.Series,
    *(lambda texts, kind=kind: in_chunks(pa.array(texts, kind)) for kind in ("string", "large_string", "string_view")),
    lambda texts: pa.chunked_array([pa.array(part, "string").dictionary_encode() for part in (texts[:7], texts[7:])]),
    lambda texts: pa.DictionaryArray.from_arrays(np.arange(len(texts)) + 1, [None, *texts, "unused"]),
]


@pytest.mark.parametrize("form", TEXT_FORMS)
def test_texts_that_differ_in_any_one_place_are_told_apart(form):
    distinct = ["", "日本"] + ["a" * k + end + "a" * (n - k) for n in range(35) for k in range(n + 1) for end in "aé"]
    texts = np.random.default_rng(0).permutation(distinct * 2).tolist()
    labels, codes = np.unique(texts, return_inverse=True)
    fits = fit_grouped(np.ones((len(texts), 1)), codes, form(texts))
    assert fits.groups.tolist() == labels.tolist()
    assert_array_equal(fits.intercept, np.arange(len(labels)))


def test_too_many_distinct_numbers_to_hash(monkeypatch):
    monkeypatch.setattr("fastlr._inputs.groups._MOST_HASHED", 2)
    X, y = base_problem()
    assert_array_equal(fit_grouped(X, y, np.arange(200) % 3 / 2).coef, fit_grouped(X, y, np.arange(200) % 3).coef)


def test_results_as_frames():
    X, y = base_problem()
    frame = pd.DataFrame(X, columns=["a", "r2", "intercept"])
    fits = fit_grouped(frame, y, np.where(X[:, 0] > 0, "high", "low"))
    assert fits.to_pandas().loc["low", "coef_r2"] == fits.coef[1, 1]
    assert fits.to_pandas().columns.is_unique
    assert fit_rolling(frame, y, 20).to_pandas().shape == (200, 12)
    with pytest.raises(ValueError, match="same order"):
        fits.predict(frame.iloc[:, ::-1], ["low"] * 200)
    with pytest.raises(ValueError, match="label middle, which has no fit"):
        fits.predict(X[:2], ["low", "middle"])


def assert_windows_are_the_fits(fits, X, y, weights, window, ends, halflife=None, **options):
    weights = np.ones(len(y)) if weights is None else weights
    for end in ends:
        rows = np.arange(max(0, end + 1 - (window or len(y))), end + 1)
        decayed = weights[rows] * 0.5 ** ((end - rows) / (halflife or np.inf))
        if decayed.any():
            assert_is_the_fit(fits, end, X[rows], y[rows], decayed, **options)


@given(
    st.integers(1, 1500),
    st.integers(1, 11),
    st.none() | st.integers(1, 900),
    st.sampled_from([None, 3.0, 200.0]),
    st.booleans(),
    st.sampled_from(FORMS),
    OPTIONS,
)
def test_windows_equal_separate_fits(n, p, window, halflife, weighted, form, options):
    X, y, weights = problem(n, p, weighted)
    fits = fit_rolling(form(X), y, window, min_periods=1, halflife=halflife, sample_weight=weights, **options)
    ends = {0, n - 1, *np.random.default_rng(0).integers(n, size=25).tolist()}
    assert_windows_are_the_fits(fits, X, y, weights, window, ends, halflife, **options)
    assert_allclose(fits.forecast[1:], (X[1:] * fits.coef[:-1]).sum(axis=1) + fits.intercept[:-1], atol=1e-9)


@pytest.mark.parametrize("window", [None, 40, 700])
@pytest.mark.parametrize("halflife", [None, 25.0])
@pytest.mark.parametrize("kind", HARD)
def test_hard_windows_are_exact(kind, window, halflife):
    X, y = base_problem(1100)
    X = HARD[kind](X)
    fits = fit_rolling(X, y, window, halflife=halflife)
    for end in (699, 901, 1099):
        rows = np.arange(max(0, end + 1 - (window or 1100)), end + 1)
        part = X[rows], y[rows], 0.5 ** ((end - rows) / (halflife or np.inf))
        assert standardised_error(fits.coef[end], exact_fit(*part)[0], *part) < 1e-8


@pytest.mark.parametrize("window", [30, 700])
def test_an_outlier_is_forgotten_once_it_has_left(window):
    X, y = base_problem(2000)
    before = fit_rolling(X, y, window)
    X[400, 0] = 1e9
    after = fit_rolling(X, y, window)
    assert_allclose(after.coef[400 + window :], before.coef[400 + window :], rtol=1e-11)
    assert_windows_are_the_fits(after, X, y, None, window, range(max(400, window), 400 + window, 7))


def test_windows_too_wide_for_a_batch():
    X, y, weights = problem(330, 100, True)
    fits = fit_rolling(X, y, 300, halflife=90, alpha=0.5, sample_weight=weights)
    assert_windows_are_the_fits(fits, X, y, weights, 300, range(299, 330, 6), 90, alpha=0.5)


@pytest.mark.parametrize(
    ("window", "min_periods", "first"), [(30, None, 29), (30, 5, 4), (None, None, 3), (999, None, 200)]
)
def test_fits_are_nan_until_there_are_enough_rows(window, min_periods, first):
    fits = fit_rolling(*base_problem(), window, min_periods=min_periods)
    for values in (fits.coef[:, 0], fits.intercept, fits.r2, np.append(fits.forecast[1:], fits.r2[-1])):
        assert_array_equal(np.isnan(values), np.arange(200) < first)


@pytest.mark.parametrize("form", FORMS)
def test_skipped_rows_are_absent(form):
    X, y, _ = problem(300, 3, False)
    holes, holed_y, labels = X.copy(), y.copy(), np.arange(300) % 4
    holes[[0, 64, 65], [0, 1, 2]] = holed_y[100] = np.nan
    weights = np.isfinite(holes.sum(axis=1) + holed_y) * 1.0
    fits = fit_rolling(form(holes), holed_y, 32, missing="skip")
    assert_windows_are_the_fits(fits, X, y, weights, 32, range(31, 300, 5))
    assert np.isnan(fits.forecast[64])
    assert np.isfinite(fits.forecast[100])
    groups = fit_grouped(form(holes), holed_y, labels, missing="skip")
    assert_is_the_fit(groups, 0, X[::4], y[::4], weights[::4])


CALLS = {
    "groups": lambda X, y, **options: fit_grouped(X, y, np.arange(len(y)) // 20, **options),
    "windows": lambda X, y, **options: fit_rolling(X, y, 20, **options),
    "no full window": lambda X, y, **options: fit_rolling(X, y, 10**30, **options),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_refusals(call):
    X, y = base_problem()
    for options in ({"alpha": -1}, {"missing": "drop"}, {"n_jobs": 0}, {"fit_intercept": 2}):
        with pytest.raises(ValueError, match=next(iter(options))):
            call(X, y, **options)
    with pytest.raises(ValueError, match="y must be 1-D, or 2-D"):
        call(X, X[:, :, None])
    X[199, 2] = np.nan
    for weights in (None, np.arange(200) < 100):
        with pytest.raises(ValueError, match="row 199, column 2"):
            call(X, y, sample_weight=weights)
    y[7] = np.inf
    with pytest.raises(ValueError, match=r"infinite value .* row 7"):
        call(X, y, missing="skip")


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([1, 2], "each of the 3 rows"),
        (["a", None, "b"], "missing label in row 1"),
        ([1, 2, np.nan], "row 2"),
        (pd.Series(["a", "b", None]), "row 2"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        fit_grouped([[1], [2], [3]], [1, 2, 3], labels)


@pytest.mark.parametrize("options", [{"window": 0}, {"window": 2.5}, {"min_periods": 9}, {"halflife": 0}])
def test_bad_windows(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fit_rolling(*base_problem(), **{"window": 5} | options)


@pytest.mark.parametrize(
    "call", [*list(CALLS.values())[:2], lambda X, y, **options: fit_rolling(X, y, None, **options)]
)
def test_same_bits_on_any_number_of_threads(call):
    X, y = base_problem(300_000)
    assert_array_equal(call(X, y, n_jobs=1).coef, call(X, y, n_jobs=3).coef)
