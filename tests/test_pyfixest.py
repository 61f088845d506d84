"""Comparisons with pyfixest, in one file because it is slow to import."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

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
