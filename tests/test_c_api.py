"""The C API gives the estimators' answers, in the caller's memory, and refuses bad input with a status."""

import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import c_calls as c
import fastlr
import reference_data
from c_calls import API, Caller
from estimators import line
from hard_inputs import DEPENDENT, FULL_RANK, base_problem
from lasso_oracle import exact_lasso
from oracle import exact_fit, standardised_error

HARD = FULL_RANK | DEPENDENT
ROOT = Path(__file__).resolve().parents[1]
kernels = pytest.mark.kernels
LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda values: values[::-1].copy()[::-1],
    lambda values: np.repeat(values, 2, axis=-1)[..., ::2],
]


def estimator(alpha=0.0, l1_ratio=None, **others):
    return fastlr.Ridge(alpha, **others) if l1_ratio is None else fastlr.ElasticNet(alpha, l1_ratio=l1_ratio, **others)


@kernels
@pytest.mark.parametrize("n", [60, 700])
@pytest.mark.parametrize("kind", HARD)
def test_hard_inputs_are_exact(kind, n):
    X, y = base_problem(n)
    X = HARD[kind](X)
    coef, _, rank = exact_fit(X, y)
    whole, stream, other = (Caller(X.shape[1]) for _ in range(3))
    assert whole.fit(X, y) == c.OK
    for rows in np.array_split(np.arange(n - 9), 2):
        assert stream.add_rows(X[rows], y[rows]) == c.OK
    assert other.add_rows(X[-9:], y[-9:]) == stream.add_moments(other) == stream.solve() == c.OK
    for caller in whole, stream:
        assert standardised_error(caller.coef[0], coef, X, y) < 1e-8
        assert caller.model.contents.rank == rank
    assert whole.fit(X, y, alpha=1.0) == c.OK
    assert standardised_error(whole.coef[0], exact_fit(X, y, alpha=1.0)[0], X, y) < 1e-8


@kernels
@pytest.mark.parametrize("kind", FULL_RANK)
def test_the_lasso_is_exact_on_hard_inputs(kind):
    X, y = base_problem(60, 6)
    X = FULL_RANK[kind](X)
    alpha, caller = float(1e-3 * np.ptp(X, axis=0).min()), Caller(6)
    assert caller.fit(X, y, alpha=alpha, l1_ratio=1.0) == c.OK
    assert standardised_error(caller.coef[0], exact_lasso(X, y, alpha, caller.coef[0]), X, y) < 1e-8


@pytest.mark.parametrize("copies", [1, 2000])
@pytest.mark.parametrize("name", reference_data.NIST_SETS)
def test_nist(name, copies):
    X, y, fit_intercept, *_ = reference_data.nist(name)
    caller = Caller(X.shape[1])
    assert caller.fit(np.tile(X, (copies, 1)), np.tile(y, copies), fit_intercept=fit_intercept) == c.OK
    assert_allclose(caller.line, line(fastlr.LinearRegression(fit_intercept=fit_intercept).fit(X, y)), rtol=1e-11)


@kernels
@given(
    st.sampled_from([(40, 1, 1), (90, 7, 3), (500, 9, 1), (900, 33, 2), (70_000, 2, 1)]),
    st.sampled_from(LAYOUTS),
    st.sampled_from([np.float64, np.float32]),
    st.fixed_dictionaries(
        {
            "alpha": st.sampled_from([0.0, 0.05]),
            "l1_ratio": st.sampled_from([None, 0.0, 0.4, 1.0]),
            "fit_intercept": st.booleans(),
            "positive": st.booleans(),
        }
    ),
    st.sampled_from([None, 1.0, 1e-200]),
)
def test_every_option_and_layout_gives_the_estimators_answer(shape, layout, dtype, settings, weight):
    n, p, targets = shape
    rng = np.random.default_rng(n)
    X = layout(rng.exponential(size=(n, p)).astype(dtype))
    y = layout(X @ rng.normal(size=(p, targets)) + rng.standard_t(3, (n, targets)))
    weights = weight and layout(weight * (np.arange(n) % 3))
    caller, out, model = Caller(p, targets), np.empty((n, targets)), estimator(**settings).fit(X, y, weights)
    assert caller.fit(X, y, weights, **settings) == caller.predict(X, out) == c.OK
    assert_allclose(caller.coef, model.coef_.reshape(targets, p), atol=1e-9)
    assert_allclose(out, model.predict(X).reshape(n, targets), atol=1e-9)


@kernels
@pytest.mark.parametrize("degree", [14, 20, 30])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_spectrum_that_decays_through_rounding_is_fitted_as_well(degree, dtype):
    points = np.linspace(1, 3, 200)
    X, y = (points[:, None] ** np.arange(1, degree)).astype(dtype), np.sign(np.sin(9 * points))
    caller, out = Caller(X.shape[1]), np.empty(200)
    assert caller.fit(X, y) == caller.predict(X, out) == c.OK
    assert np.mean((y - out) ** 2) < np.mean((y - fastlr.Ridge(0.0).fit(X, y).predict(X)) ** 2) + 1e-3 * y.var()


@kernels
def test_float32_columns_whose_rounding_averages_out_are_truncated_as_by_the_estimators(rng):
    signals = rng.normal(size=(60, 2))
    X = (1e6 + signals @ rng.normal(size=(2, 8))).astype(np.float32)
    y = (signals @ [1, 2] + 0.1 * rng.normal(size=60))[:, None] * [1, -3]
    caller, model, stream = Caller(8, 2), fastlr.Ridge(0.0).fit(X, y), fastlr.LinearRegression()
    for x, target in zip(X, y[:, 0], strict=True):
        stream.learn_one(x, target)
    assert (model.solver_, stream.solver_) == ("exact-sums/truncated", "table/truncated")
    assert caller.fit(X, y) == c.OK
    assert_allclose(caller.line, line(model), rtol=1e-10)
    assert_allclose(stream.coef_, model.coef_[0], rtol=1e-10)


@kernels
@pytest.mark.parametrize("noise", [1.0, 1e-9])
@pytest.mark.parametrize("overlap", [0, 30, 1e4])
@pytest.mark.parametrize(("n", "p"), [(40, 17), (300, 24), (900, 140)])
def test_many_columns_keep_their_digits(n, p, overlap, noise, rng):
    X = rng.normal(size=(n, p)) + overlap * rng.normal(size=(n, 1)) + 100
    y = X @ rng.normal(size=(p, 2)) + noise * rng.normal(size=(n, 2))
    for alpha in 0.0, 0.1:
        caller, model = Caller(p, 2), fastlr.Ridge(alpha).fit(X, y)
        assert caller.fit(X, y, alpha=alpha) == c.OK
        assert_allclose(caller.coef, model.coef_, atol=1e-11)
        assert caller.model.contents.rank == (-1 if alpha else p)


@kernels
@pytest.mark.parametrize(("p", "targets"), [(1, 1), (1, 300), (6, 1), (7, 1), (17, 2), (31, 40), (64, 1), (130, 1)])
def test_the_work_space_is_enough_for_every_route(p, targets, rng):
    for n in (p // 2 + 1, 300 + 16 * p, 66_000)[: 3 if p * targets < 40 else 2]:
        X, y, weights = rng.normal(size=(n, p)), rng.normal(size=(n, targets)), rng.random(n)
        for change in 1.0, 1e200:
            X[:, 0] = X[:, -1] * change
            caller = Caller(p, targets)
            assert caller.fit(X, y, weights) == caller.add_rows(X, y, weights) == c.OK
            assert caller.solve(alpha=0.1, l1_ratio=0.5) == caller.solve(fit_intercept=False) == c.OK


def test_more_columns_than_rows_get_the_least_norm():
    X, y = base_problem(20, 90)
    caller = Caller(90)
    assert caller.fit(X, y) == c.OK
    assert_allclose(caller.line, line(fastlr.LinearRegression().fit(X, y)), atol=1e-12)


@pytest.mark.parametrize("decay", [0.9, 1e-40])
def test_decay_weights_the_earlier_rows(decay):
    X, y = base_problem()
    caller = Caller(3)
    for rows in np.split(np.arange(200), 20):
        assert caller.add_rows(X[rows], y[rows], decay=decay) == c.OK
    assert caller.solve(alpha=0.5) == c.OK
    assert_allclose(caller.line, line(fastlr.Ridge(0.5).fit(X, y, decay ** (np.arange(200)[::-1] // 10))), rtol=1e-12)


@kernels
@pytest.mark.parametrize("n", [20, 70_000])
def test_bad_input_returns_a_status_and_changes_nothing(n):
    X, y = base_problem(n)
    caller = Caller(3)
    caller.add_rows(X, y)
    moments, spoilt = caller.moments.copy(), np.where(np.arange(n) == n - 1, np.nan, 1.0)
    shifted = np.zeros(8 * n + 1, np.uint8)[1:].view(np.float64)
    for *rows, status in [
        (X * spoilt[:, None], y, None, c.NOT_FINITE),
        (X * spoilt[:, None], y, 1.0 * (np.arange(n) < 9), c.NOT_FINITE),
        (X, np.nan_to_num(spoilt, nan=np.inf), None, c.NOT_FINITE),
        (X, y, spoilt, c.BAD_WEIGHT),
        (X, y, -(y**2), c.BAD_WEIGHT),
        (X, y[1:], None, c.BAD_SHAPE),
        (X, y, y[1:] ** 2, c.BAD_SHAPE),
        (X[:, :2], y, None, c.BAD_SHAPE),
        (X, X, None, c.BAD_SHAPE),
        (X, shifted, None, c.BAD_ARGUMENT),
        (None, y, None, c.BAD_ARGUMENT),
        (X, None, None, c.BAD_ARGUMENT),
    ]:
        assert caller.fit(*rows) == caller.add_rows(*rows) == status
    for settings in {"alpha": -1.0}, {"alpha": np.nan}, {"alpha": np.inf}, {"l1_ratio": 1.5}:
        assert caller.fit(X, y, **settings) == caller.solve(**settings) == c.BAD_OPTION
    assert {caller.add_rows(X, y, decay=decay) for decay in (0.0, 1.5, np.nan)} == {c.BAD_OPTION}
    assert caller.fit(X[:0], y[:0]) == caller.fit(X, y, 0 * y) == Caller(3).solve() == c.NO_ROWS
    assert caller.fit(X * 1e-200, y * 1e200) == c.OVERFLOW
    assert caller.add_moments(Caller(2)) == Caller(0).fit(X[:, :0], y) == c.BAD_SHAPE
    assert caller.predict(X * spoilt[:, None], np.empty(n)) == c.NOT_FINITE
    caller.size -= 1
    assert {caller.fit(X, y), caller.add_rows(X, y), caller.solve(), caller.predict(X, y)} == {c.TOO_LITTLE_SPACE}
    assert API.clear_moments(moments.ctypes.data, len(moments) - 1, 3, 1) == c.TOO_LITTLE_SPACE
    assert_array_equal(caller.line, -7.0)
    assert_array_equal(caller.moments, moments)
    caller.moments[:] = 0
    assert caller.solve() == c.BAD_ARGUMENT


def test_sizes_out_of_range_are_zero_and_each_status_has_its_message():
    for sizes in (0, 1), (1, 0), (-1, 1), (40_000, 1), (2**62, 2**62):
        assert API.work_size(*sizes) == API.moments_size(*sizes) == 0
    assert len({API.message(status) for status in range(11)}) == 11


def test_threads_do_not_disturb_each_other():
    def fit(seed):
        caller = Caller(20)
        caller.fit(*base_problem(3000, 20, seed), alpha=0.01, l1_ratio=seed % 2)
        return caller.line

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(fit, range(24))), list(map(fit, range(24))))


needs_compiler = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs cc on Linux")


def build(source, folder, headers=None):
    includes = [f"-I{path}" for path in (headers or fastlr.get_include(), sysconfig.get_path("include"))]
    target = folder / (source.stem + sysconfig.get_config_var("EXT_SUFFIX"))
    subprocess.run(["cc", "-shared", "-fPIC", "-pthread", *includes, source, "-o", target], check=True)


def run(code, folder):
    return subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True, timeout=300)


@needs_compiler
def test_c_needs_no_gil(tmp_path):
    """A function that waited for the GIL would wait for ever."""
    build(ROOT / "tests" / "caller.c", tmp_path)
    assert run("import caller; print(caller.fails())", tmp_path).stdout == "False\n"


@needs_compiler
def test_a_module_built_for_another_version_cannot_be_imported(tmp_path):
    header = Path(fastlr.get_include(), "fastlr.h").read_text()
    (tmp_path / "fastlr.h").write_text(header.replace(f"VERSION {API.version}", "VERSION 99"))
    build(ROOT / "tests" / "caller.c", tmp_path, headers=tmp_path)
    assert "ImportError: This module was built for version 99" in run("import caller", tmp_path).stderr


@needs_compiler
def test_the_example_builds_from_get_include_alone(tmp_path):
    pytest.importorskip("Cython")
    folder = shutil.copytree(ROOT / "examples" / "extension", tmp_path / "extension")
    cython = [sys.executable, "-I", "-m", "cython", "-I", fastlr.get_include(), "window_fits.pyx"]
    subprocess.run(cython, cwd=folder, check=True)
    build(folder / "window_fits.c", folder)
    assert "are those of" in run("import check", folder).stdout
