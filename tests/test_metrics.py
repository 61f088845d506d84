from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import fastlr
from fastlr import mean_squared_error, r2_score, root_mean_squared_error

pytestmark = pytest.mark.kernels

METRICS = ["r2_score", "mean_squared_error", "root_mean_squared_error"]


def sample(shape):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=shape)
    return truth, truth + rng.normal(size=shape) / 3, rng.integers(0, 4, len(truth))


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("shape", "multioutput"),
    [
        (7, "uniform_average"),
        (200_001, "raw_values"),
        ((50, 9), "uniform_average"),
        ((50, 2), "raw_values"),
        ((50, 2), [1, 3]),
    ],
)
def test_agrees_with_scikit_learn(name, weighted, shape, multioutput):
    truth, predicted, weights = sample(shape)
    options = {"sample_weight": weights if weighted else None, "multioutput": multioutput}
    ours, theirs = (getattr(module, name)(truth, predicted, **options) for module in (fastlr, metrics))
    assert type(ours) is type(theirs)
    assert_allclose(ours, theirs, rtol=1e-12)


def test_variance_weighted_r2():
    truth, predicted, _ = sample((50, 2))
    pair = truth * [1, 5], predicted * [1, 4]
    expected = metrics.r2_score(*pair, multioutput="variance_weighted")
    assert r2_score(*pair, multioutput="variance_weighted") == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize("unit", [1e-300, 1e-160, 1e160, 1e300])
@pytest.mark.parametrize("weight_unit", [1e-300, 1.0, 1e300])
def test_units_do_not_matter(unit, weight_unit):
    truth, predicted, weights = sample(50)
    for metric, factor in ((r2_score, 1), (root_mean_squared_error, unit)):
        expected = metric(truth, predicted, sample_weight=weights) * factor
        assert_allclose(metric(truth * unit, predicted * unit, sample_weight=weights * weight_unit), expected, 1e-13)


@pytest.mark.parametrize(("offset", "dtype"), [(1e15, np.float64), (2015, np.float32), (100, np.uint8)])
def test_r2_is_exact_at_an_offset_in_any_dtype(offset, dtype):
    truth, predicted = ((values * 9 + offset).astype(dtype) for values in sample(300)[:2])
    a, b = ([Fraction(v) for v in values.tolist()] for values in (truth, predicted))
    mean = sum(a) / len(a)
    exact = 1 - sum((u - v) ** 2 for u, v in zip(a, b, strict=True)) / sum((u - mean) ** 2 for u in a)
    assert r2_score(truth, predicted) == pytest.approx(float(exact), rel=1e-14)


def test_constant_target():
    truth = [0.1] * 7
    assert r2_score(truth, truth) == 1.0
    assert r2_score(truth, [0.2] * 7) == 0.0
    assert r2_score([9, *truth], [0.2] * 8, sample_weight=[0] + [1] * 7) == 0.0
    assert np.isnan(r2_score(truth, truth, force_finite=False))
    assert r2_score(truth, [0.2] * 7, force_finite=False) == -np.inf


def test_one_row_has_no_r2():
    with pytest.warns(UserWarning, match="fewer than two rows"):
        assert np.isnan(r2_score([1], [1]))


def test_a_column_is_not_broadcast_against_a_vector():
    assert mean_squared_error(pd.DataFrame({"y": [1, 2]}), pd.Series([1, 4])) == 2.0


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize(
    ("truth", "predicted", "options", "match"),
    [
        ([1, np.nan], [1, 2], {}, "y_true has a missing value .* row 1"),
        ([1, 2], [np.inf, 2], {}, "y_pred has an infinite value .* row 0"),
        ([1, 2], [1], {}, "y_pred has 1 rows"),
        ([[1, 2], [3, 4]], [1, 2], {}, "2 targets"),
        ([], [], {}, "no rows"),
        ([1, 2], [1, 2], {"sample_weight": [1, -1]}, "negative"),
        ([1, 2], [1, 2], {"multioutput": "mean"}, "multioutput must be"),
    ],
)
def test_refusals(name, truth, predicted, options, match):
    with pytest.raises(ValueError, match=match):
        getattr(fastlr, name)(truth, predicted, **options)
