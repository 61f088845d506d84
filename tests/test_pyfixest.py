"""Comparisons with pyfixest, in one file because it is slow to import."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tables
from fastlr import LinearRegression

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    pyfixest = pytest.importorskip("pyfixest")

pytestmark = pytest.mark.filterwarnings("ignore:::pyfixest", "ignore:::formulaic")


def panel(n, firms, years, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"firm": rng.integers(firms, size=n), "year": rng.integers(years, size=n)})
    frame[["a", "b", "y"]] = rng.normal(size=(n, 3))
    return frame.assign(w=rng.integers(1, 5, n))


def two_ways(frame, weights=None):
    X, y, w = frame[["a", "b"]], frame["y"], weights and frame["w"]
    model = LinearRegression().fit(X, y, w)
    options = {"groups": frame[["firm", "year"]], "weights": weights or "precision"}
    ours = model.summary(X, y, cov_type="cluster", sample_weight=w, **options)
    weighting = {"weights": "w", "weights_type": "fweights" if weights == "frequency" else "aweights"}
    return ours, pyfixest.feols("y ~ a + b", frame, vcov={"CRV1": "firm + year"}, **(weighting if weights else {}))


@pytest.mark.parametrize("weights", [None, "precision", "frequency"])
def test_two_way_clusters(weights):
    ours, theirs = two_ways(panel(600, 40, 15), weights)
    assert_allclose(ours.cov, theirs._vcov, rtol=1e-9)
    columns = [ours.table[name] for name in ("coef", "std_err", "t", "p", "ci_low", "ci_high")]
    assert_allclose(np.column_stack(columns), theirs.tidy(), rtol=1e-8)
    test, expected = ours.wald(np.eye(3)), theirs.wald_test()
    assert_allclose([test.f, test.p], [expected["statistic"], expected["pvalue"]], rtol=1e-8)


def test_a_negative_variance_is_not_repaired():
    ours, theirs = two_ways(panel(60, 3, 3, seed=2))
    is_negative = theirs._vcov.diagonal() < 0
    assert 0 < is_negative.sum() < 3
    assert_allclose(ours.table["std_err"], theirs.se(), rtol=1e-9)
    assert "variance is not positive" in ours.table.notes[0]
    assert np.isnan(ours.cov[is_negative]).all()
    assert np.isnan(ours.wald(np.eye(3)).f)


def absorbed_panel(kind):
    X, y = tables.panel(1500, "simple" if kind == "disconnected" else kind, 2, rows_per_firm=50)
    if kind == "disconnected":
        X["firm"] += 100 * (X["person"] % 3)
    # Row 0 is alone in its person, which then leaves row 1 alone in its firm.
    X.loc[0, "person"], X.loc[[0, 1], "firm"] = 999, 999
    return X.assign(y=y, w=1 + np.arange(1500) % 3 / 2, region=X["firm"] // 3, batch=np.arange(1500) % 23)


@pytest.mark.parametrize("errors", ["iid", "HC1", "batch", "firm", "region", "person + firm"])
@pytest.mark.parametrize(("kind", "weights"), [("simple", None), ("difficult", "w"), ("disconnected", None)])
def test_absorbed_effects(kind, weights, errors):
    frame, absorb = absorbed_panel(kind), ["person", "year", "firm"]
    X, y, w = frame[["x0", "x1", *absorb]], frame["y"], weights and frame["w"]
    options, vcov = {"cov_type": errors.replace("iid", "classical")}, errors
    if errors not in ("iid", "HC1"):
        options, vcov = {"cov_type": "cluster", "groups": frame[errors.split(" + ")]}, {"CRV1": errors}
    ours = LinearRegression(absorb=absorb).fit(X, y, w).summary(X, y, sample_weight=w, **options)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theirs = pyfixest.feols("y ~ x0 + x1 | person + year + firm", frame, vcov=vcov, weights=weights)
    assert ours.n_obs == theirs._N == 1498
    assert ours.wald("x0").df[1] == theirs._df_t
    columns = [ours.table[name] for name in ("coef", "std_err", "ci_low")]
    assert_allclose(np.column_stack(columns), theirs.tidy()[["Estimate", "Std. Error", "2.5%"]], rtol=1e-5)
    assert_allclose([ours.r2, ours.adj_r2, ours.within_r2], [theirs._r2, theirs._adj_r2, theirs._r2_within], rtol=1e-6)
