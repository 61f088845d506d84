"""Covariances, Wald tests, clusters in several ways and frequency weights."""

import pickle
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

from fastlr import LinearRegression

N = 300
_rng = np.random.default_rng(0)
X = _rng.normal(1, 2, (N, 3))
y = X @ [0.1, 0.0, -0.1] + _rng.normal(size=N) * (1 + np.abs(X[:, 0]))
COUNTS = _rng.integers(0, 5, N)
WAYS = _rng.integers(0, [60, 45, 20], (N, 3))
OPTIONS = {kind: {} for kind in ("classical", "HC0", "HC1", "HC2", "HC3")}
OPTIONS |= {"cluster": {"groups": WAYS[:, 0]}, "HAC": {"lags": 3}}


def summarise(X, y, cov_type="classical", w=None, fit_intercept=True, **options):
    model = LinearRegression(fit_intercept=fit_intercept).fit(X, y, w)
    return model.summary(X, y, cov_type=cov_type, sample_weight=w, **OPTIONS[cov_type] | options)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("cov_type", OPTIONS)
def test_cov_and_wald_match_statsmodels(cov_type, fit_intercept):
    ours = pickle.loads(pickle.dumps(summarise(X, y, cov_type, COUNTS + 0.5, fit_intercept)))
    keywords = {"maxlags" if key == "lags" else key: value for key, value in OPTIONS[cov_type].items()}
    model = sm.WLS(y, sm.add_constant(X) if fit_intercept else X, COUNTS + 0.5)
    theirs = model.fit(cov_type=cov_type.replace("classical", "nonrobust"), cov_kwds=keywords or None, use_t=True)
    assert_allclose(ours.cov, theirs.cov_params(), rtol=1e-9)
    unit = np.eye(3 + fit_intercept)
    R = np.random.default_rng(1).normal(size=(2, len(unit)))
    for test, restriction in (
        (ours.wald("x2"), unit[-1:]),
        (ours.wald(["x2", "x0"], [0.1, 0.2]), (unit[[-1, -3]], [0.1, 0.2])),
        (ours.wald(R, 0.1), (R, [0.1, 0.1])),
        (ours.wald(R[0]), R[:1]),
        (ours.wald([*R, R[0] / 3 - R[1], 0 * R[0]], [0.3, 0.1, 0, 0]), (R, [0.3, 0.1])),
    ):
        expected = theirs.f_test(restriction)
        assert_allclose([test.f, test.p], [expected.fvalue, expected.pvalue], rtol=1e-8)
        assert test.df == (expected.df_num, expected.df_denom)


@pytest.mark.parametrize("cov_type", ["classical", "HC1", "cluster"])
@pytest.mark.parametrize(
    "change", [np.diag([1e-12, 1, 1e12]), np.diag([1e-200, 1, 1e200]), [[1, 1, 0], [0, 1e-8, 0], [0, 0, 1]]]
)
def test_wald_does_not_depend_on_how_the_columns_are_written(change, cov_type):
    summary, expected = summarise(X @ change, y, cov_type), summarise(X, y, cov_type)
    assert_allclose(summary.wald(["x0", "x1"]).f, expected.wald(["x0", "x1"]).f, rtol=1e-5)
    assert_allclose(summary.wald([[0, 1, 1, 0], [0, 1, -1, 0]]).f, expected.wald(["x0", "x1"]).f, rtol=1e-5)


def test_cov_is_in_the_units_of_the_data():
    scales = np.array([1, 1e150, 1e160, 1e170])
    expected = summarise(X, y, "HC1").cov * np.outer(1e150 / scales, 1e150 / scales)
    assert_allclose(summarise(X * scales[1:], y * 1e150, "HC1").cov, expected, rtol=1e-9)


@pytest.mark.parametrize("cov_type", ["classical", "HC1"])
def test_only_estimable_restrictions_are_tested(cov_type):
    dummies = WAYS[:, :1] % 3 == [0, 1, 2]
    full, reduced = (summarise(np.column_stack([X[:, 0], part]), y, cov_type) for part in (dummies, dummies[:, 1:]))
    assert_array_equal(~np.isnan(full.cov), np.diag([0, 1, 0, 0, 0]))
    assert np.isnan([full.wald("x1").f, full.wald(["x0", "intercept"]).p, full.wald(np.eye(5)).f]).all()
    assert_allclose(full.wald([[0, 0, -1, 1, 0], [0, 0, -1, 0, 1]]).f, reduced.wald(["x1", "x2"]).f)
    assert_allclose(full.wald([1, 0, 1, 0, 0]).f, reduced.wald("intercept").f)


def test_what_the_noise_cannot_show_is_not_tested():
    treated = summarise(np.column_stack([X, WAYS[:, 0] == 3]), y, "cluster", groups=WAYS[:, [2, 0]])
    assert np.isnan([treated.table["std_err"][4], treated.wald(["x0", "x3"]).f]).all()
    assert_allclose(treated.wald("x0").p, treated.table["p"][1])
    assert np.isnan(summarise(X, y, "cluster", groups=np.arange(N) % 3).wald(["x0", "x1", "x2"]).f)
    assert np.isnan(summarise(X, X[:, 0]).wald("x1").f)


def test_a_factor_stands_for_its_terms(monkeypatch):
    monkeypatch.setattr("fastlr._reports.summary.factor_terms", lambda model: {"city": ["x1", "x2"]})
    summary = pickle.loads(pickle.dumps(summarise(X, y)))
    assert summary.wald("city") == summary.wald(["x1", "x2"])
    assert_allclose(summary.wald(["x0", "city", "x1"]).f, summary.f)


@pytest.mark.parametrize(
    ("terms", "values", "message"),
    [
        ("age", 0, "no term 'age'. The terms are intercept, x0"),
        ([], 0, "empty"),
        ([1, 0, 0], 0, "each of the 4 terms"),
        ([0, 0, 0, 0], 0, "all zero"),
        ([0, np.nan, 0, 0], 0, "missing or infinite"),
        (["x0", 1], 0, "a list of names or a matrix"),
        ({"x0": 1}, 0, "keyed by name"),
        (pd.DataFrame(np.eye(4), columns=["x0", "x1", "x2", "intercept"]), 0, "in its order"),
        (["x0", "x1"], [1, 2, 3], "each of the 2 restrictions"),
        (["x0", "x0"], [1, 2], "contradict"),
    ],
)
def test_wald_names_what_is_wrong(terms, values, message):
    with pytest.raises((ValueError, TypeError), match=message):
        summarise(X, y).wald(terms, values)


def test_a_released_summary_asks_to_be_made_again():
    old = pickle.loads((Path(__file__).parent / "saved/version-1/Summary.pickle").read_bytes())
    for call in (lambda: old.cov, lambda: old.wald("x0")):
        with pytest.raises(ValueError, match=r"Call summary\(\) on the model again"):
            call()


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("n_ways", [1, 2, 3])
def test_clusters_follow_inclusion_and_exclusion(n_ways, is_sorted, monkeypatch):
    if is_sorted:
        monkeypatch.setattr("fastlr._solvers.inference.sandwich._SUM_CELLS", 0)
        monkeypatch.setattr("fastlr._solvers.inference.basis._BLOCK_CELLS", 0)
        monkeypatch.setattr("fastlr._solvers.inference.basis._FEWEST_BLOCK_ROWS", 7)
    groups, kept = np.where(COUNTS[:, None] > 0, WAYS[:, :n_ways], 99), COUNTS > 0
    fit = sm.WLS(y[kept], sm.add_constant(X[kept]), COUNTS[kept]).fit()
    pulls = pd.DataFrame(fit.model.wexog * fit.wresid[:, None] @ fit.normalized_cov_params)
    expected = np.zeros((4, 4))
    for size in range(1, n_ways + 1):
        for ways in combinations(groups[kept].T, size):
            sums = pulls.groupby(list(ways)).sum().to_numpy()
            expected += (-1) ** (size + 1) * sums.T @ sums
    fewest = min(len(set(way)) for way in groups[kept].T)
    summary = summarise(X, y, "cluster", COUNTS, groups=groups)
    assert_allclose(summary.cov, expected * fewest / (fewest - 1) * (fit.nobs - 1) / fit.df_resid, rtol=1e-9)
    assert summary.wald("x0").df == (1, fewest - 1)


def test_every_kind_of_frame_clusters_alike():
    expected = summarise(X, y, "cluster", groups=WAYS[:, :2])
    assert "(60 and 45 clusters)" in repr(expected)
    frame = pd.DataFrame({"firm": pd.Categorical(WAYS[:, 0].astype(str)), "year": WAYS[:, 1] << 56})
    arrow = pa.Table.from_pandas(frame, preserve_index=True)
    for groups in (frame, frame.set_axis(["a", "a"], axis=1), frame.to_numpy(), pl.from_pandas(frame), arrow):
        assert_allclose(summarise(X, y, "cluster", groups=groups).cov, expected.cov, rtol=1e-10)


def test_a_tuple_is_one_label():
    summary = summarise(X, y, "cluster", groups=list(map(tuple, WAYS[:, :2])))
    assert_allclose(summary.cov, summarise(X, y, "cluster", groups=WAYS[:, :2] @ [100, 1]).cov)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (pd.DataFrame({"a": WAYS[:, 0], "b": np.append(WAYS[1:, 1], np.nan)}), "column 'b'.* missing label in row 299"),
        (WAYS * [1, 0, 1], "Column 1 of groups has only one cluster"),
        (WAYS.T, "got 300 columns"),
        (WAYS[1:], "each of the 300 rows"),
    ],
)
def test_bad_ways_are_refused(groups, message):
    with pytest.raises(ValueError, match=message):
        summarise(X, y, "cluster", groups=groups)


@pytest.mark.parametrize("lone_count", [1, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", [*(kind for kind in OPTIONS if kind != "HAC"), "two ways"])
def test_frequencies_equal_repeated_rows(kind, fit_intercept, lone_count):
    wide, counts = np.column_stack([X, np.arange(N) == 0]), np.append(lone_count, COUNTS[1:])
    rows, cov_type = np.repeat(np.arange(N), counts), kind.replace("two ways", "cluster")
    groups = {"cluster": WAYS[:, 0], "two ways": WAYS[:, :2]}.get(kind)
    ours = summarise(wide, y, cov_type, counts, fit_intercept, groups=groups, weights="frequency")
    expected = summarise(
        wide[rows], y[rows], cov_type, None, fit_intercept, groups=groups if groups is None else groups[rows]
    )
    for name in ("cov", "r2", "adj_r2", "f", "f_p", "sigma", "aic", "bic", "df_resid", "n_obs"):
        assert_allclose(getattr(ours, name), getattr(expected, name), rtol=1e-8, err_msg=name)
    for name in ours.table.columns[1:]:
        assert_allclose(ours.table[name], expected.table[name], rtol=1e-8, err_msg=name)
    assert_allclose(ours.wald(["x0", "x1"]).p, expected.wald(["x0", "x1"]).p, rtol=1e-8)
    assert ours.table.notes == expected.table.notes


def test_the_title_names_the_weights():
    model = LinearRegression().fit(X, y, COUNTS)
    assert f"{COUNTS.sum()} rows, with frequency weights" in repr(model.summary(weights="frequency"))
    assert f"{np.count_nonzero(COUNTS)} rows, with precision weights" in repr(model.summary())
    assert "precision weights" in repr(summarise(X, y, w=np.resize([0.5, 1.5], N)))
    assert "weights" not in repr(summarise(X * 1e200, y))


@pytest.mark.parametrize(
    ("cov_type", "w", "weights", "message"),
    [
        ("HAC", COUNTS, "frequency", "'HAC' has no meaning with weights='frequency'"),
        ("classical", COUNTS * 1.0001, "frequency", "whole numbers.* sum to"),
        ("HC1", COUNTS + 1.5, "frequency", "whole numbers, but row 0"),
        ("classical", COUNTS, "counts", "weights must be"),
        ("classical", COUNTS, COUNTS, "weights must be"),
    ],
)
def test_meaningless_frequencies_are_refused(cov_type, w, weights, message):
    with pytest.raises(ValueError, match=message):
        summarise(X, y, cov_type, w, weights=weights)
