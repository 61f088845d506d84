"""A parameter of any number type gives the answer of the plain Python number, and stays as it was given."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastlr
from estimators import MODELS, line
from hard_inputs import base_problem

X, y = base_problem()
REALS = {"alpha": 0.375, "l1_ratio": 0.375, "tol": 2.0**-13, "eps": 2.0**-7, "eta0": 2.0**-5, "power_t": 0.375}
COUNTS = {"max_iter": 127, "cv": 3, "alphas": 5, "n_jobs": -1, "average": 127, "random_state": 3}
each_type = pytest.mark.parametrize(
    ("real", "count"),
    [
        (np.float16, np.int8),
        (np.float32, np.int16),
        (np.longdouble, np.int64),
        (Fraction, int),
        (Decimal, int),
        (np.array, np.array),
    ],
)


def converted(real, count):
    return {name: real(value) for name, value in REALS.items()} | {name: count(n) for name, n in COUNTS.items()}


@each_type
@pytest.mark.filterwarnings("ignore::fastlr.ConvergenceWarning")
@pytest.mark.parametrize("name", MODELS)
def test_estimators(name, real, count):
    kind = getattr(fastlr, name)
    for method in {"fit", "partial_fit"} & set(dir(kind)):
        lines = []
        for values in (converted(real, count), REALS | COUNTS):
            given = {key: values[key] for key in values.keys() & kind().get_params().keys()}
            model = getattr(kind(**given), method)(X, y)
            assert all(getattr(model, key) is value for key, value in given.items())
            lines.append(line(model))
        assert_array_equal(*lines, strict=True)


@each_type
def test_functions(real, count):
    def results(real, count):
        path = fastlr.enet_path(X, y, l1_ratio=real(0.375), alphas=count(5), eps=real(0.125))
        listed = fastlr.lasso_path(X, y, alphas=[real(0.375)], penalty_factor=[real(0.375)] * 3)
        rolling = fastlr.fit_rolling(X, y, count(127), halflife=real(3.0), alpha=real(0.375))
        return *path, *listed, rolling.coef

    for given, plain in zip(results(real, count), results(float, int), strict=True):
        assert_array_equal(given, plain, strict=True)


@pytest.mark.parametrize(
    "make",
    [
        fastlr.Ridge,
        fastlr.Lasso,
        lambda huge: fastlr.Ridge(huge, positive=True),
        lambda huge: fastlr.RidgeCV([huge]),
        lambda huge: fastlr.LassoCV(alphas=[huge], max_iter=10**20),
        lambda huge: fastlr.SGDRegressor(alpha=huge, random_state=10**20, average=10**20, tol=None, max_iter=2),
    ],
)
def test_integers_beyond_64_bits(make):
    assert_array_equal(line(make(10**20).fit(X, y)), line(make(1e20).fit(X, y)))


@pytest.mark.parametrize(("entry", "fault"), [(-1, "== -1, must be >= 0"), (np.nan, "finite"), ("1", "not str")])
def test_the_entry_that_spoils_a_grid_is_named(entry, fault):
    with pytest.raises(ValueError, match=rf"alphas\[1\] .*{fault}"):
        fastlr.LassoCV(alphas=[1.0, entry]).fit(X, y)
