"""fastlr.jit, inside Numba's compiled functions."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlr
from estimators import line
from hard_inputs import DEPENDENT, FULL_RANK, base_problem
from oracle import exact_fit, standardised_error

numba = pytest.importorskip("numba")


@pytest.mark.parametrize("kind", FULL_RANK | DEPENDENT)
def test_hard_inputs_are_exact(kind):
    X, y = base_problem(60)
    X = (FULL_RANK | DEPENDENT)[kind](X)
    assert standardised_error(fastlr.jit.fit(X, y)[0], exact_fit(X, y)[0], X, y) < 1e-8


def test_windows_in_a_parallel_loop_where_bad_ones_give_nan():
    @numba.njit(nogil=True, parallel=True)
    def lines(X, y):
        result = np.empty((100, 4))
        for i in numba.prange(100):
            coef, result[i, 3] = fastlr.jit.fit(X[i : i + 50, ::-1], y[i : i + 50], alpha=2)
            for j in range(3):
                result[i, j] = coef[j]
        return result

    X, y = base_problem()
    expected = [line(fastlr.Ridge(2).fit(X[i : i + 50, ::-1], y[i : i + 50])) for i in range(100)]
    assert_allclose(lines(X, y), expected, rtol=1e-12)
    X[9, 0], expected[:10] = np.nan, np.full((10, 4), np.nan)
    assert_allclose(lines(X, y), expected, rtol=1e-12)


def test_integers_and_several_targets_without_an_intercept(rng):
    X, y = rng.integers(9, size=(50, 3)), rng.normal(size=(50, 2)).astype(np.float32)
    coef, intercept = fastlr.jit.fit(X, y, 1.0, False)
    assert_allclose(coef, fastlr.Ridge(fit_intercept=False).fit(X, y).coef_, rtol=1e-12)
    assert intercept.tolist() == [0, 0]


def test_bad_input_raises():
    X, y = base_problem()
    for *arguments, cause in [
        (X * np.nan, y, 0.0, "missing or infinite"),
        (X, y[1:], 0.0, "sizes disagree"),
        (X[:, :0].copy(), y, 0.0, "sizes disagree"),
        (X[:0], y[:0], 0.0, "no rows"),
        (X, y, -1.0, "alpha must be"),
        (X, y, None, "alpha must be"),
        (np.ma.masked_greater(X, 2), y, 0.0, "missing or infinite"),
        (X + 0j, y, 0.0, "complex"),
        (y, y, 0.0, "takes a 2-D array X"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fastlr.jit.fit(*arguments)
    with pytest.raises(numba.TypingError, match="takes a 2-D array X"):
        fastlr.jit.fit_or_raise(y, y)


@pytest.mark.parametrize("dtype", ["f2", ">f8", object])
def test_from_python_it_takes_dtypes_that_numba_does_not(dtype):
    X, y = (values.astype(dtype) for values in base_problem())
    assert_allclose(np.append(*fastlr.jit.fit(X, y, 1)), line(fastlr.Ridge().fit(X, y)), rtol=1e-12)


def test_no_address_is_cached(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    @numba.njit(cache=True)
    def intercept(X, y):
        return fastlr.jit.fit(X, y)[1]

    with pytest.warns(numba.NumbaWarning, match="Cannot cache"):
        assert intercept(*base_problem()) == pytest.approx(5, abs=0.1)
    assert not list(tmp_path.rglob("*.nbc"))


def test_numba_is_imported_only_on_request():
    code = "import sys, fastlr; assert 'numba' not in sys.modules; sys.modules['numba'] = None; fastlr.jit"
    assert (
        "pip install 'fastlr[numba]'"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
