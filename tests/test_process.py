"""Threads, forks, signals and memory."""

import _thread
import gc
import multiprocessing
import os
import pickle
import platform
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold, LeaveOneOut, PredefinedSplit, TimeSeriesSplit

import fastlr
from estimators import CV_MODELS, MODELS, line
from fastlr._core import parallel
from fastlr._core.cores import thread_count
from fastlr._kernels import TIER, TIERS
from hard_inputs import base_problem
from lasso_oracle import scattered

each_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
X, y = base_problem(120_000, 20)


@each_model
def test_concurrent_fits_on_any_number_of_threads_give_the_same_bits(make):
    alone = make(n_jobs=1).fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        for model in pool.map(lambda n_jobs: make(n_jobs=n_jobs).fit(X, y), [1, 2, 5, None]):
            assert_array_equal(line(model), line(alone))
        for predictions in pool.map(alone.predict, [X] * 4):
            assert_array_equal(predictions, alone.predict(X))


@pytest.mark.kernels
@pytest.mark.parametrize(("n", "p", "targets"), [(4_001, 530, 1), (700, 290, 120), (300, 520, 2), (900, 7, 4_100)])
def test_threads_that_share_one_set_of_sums_give_the_same_bits(n, p, targets):
    rng = np.random.default_rng(0)
    X, Y, weights = rng.normal(3, size=(n, p)), rng.normal(size=(n, targets)), rng.uniform(0.5, 2, n)
    alone, *shared = (
        fastlr.Ridge(n_jobs=n_jobs).partial_fit(X, Y, sample_weight=weights).coef_ for n_jobs in (1, 2, 5, 32)
    )
    centred = X - np.average(X, axis=0, weights=weights)
    weighted = centred.T * weights
    assert_allclose(
        alone.reshape(targets, p).T, np.linalg.solve(weighted @ centred + np.eye(p), weighted @ Y), atol=1e-9
    )
    for coef in shared:
        assert_array_equal(coef, alone)


@pytest.mark.kernels
def test_threads_that_share_many_short_epochs_lose_no_part():
    def losses(n_jobs):
        options = {"learning_rate": 1e-3, "max_iter": 300, "tol": None, "solver": "samples", "n_jobs": n_jobs}
        return fastlr.GDRegressor(**options).fit(X[:8000], y[:8000]).loss_history_

    with ThreadPoolExecutor(4) as pool:
        for history in pool.map(losses, [2, 3, 8, None]):
            assert_array_equal(history, losses(1))


@each_model
def test_a_failed_fit_leaves_the_model_and_the_input_as_they_were(make):
    rows, targets = base_problem()
    model = make().fit(rows, targets)
    before = pickle.dumps(model)
    assert_array_equal(np.column_stack([rows, targets]), np.column_stack(base_problem()))
    targets[5] = np.nan
    with pytest.raises(ValueError, match="y has a missing value"):
        model.fit(rows[:, :2], targets)
    assert pickle.dumps(model) == before


def threaded_fit(_=None):
    return line(fastlr.LinearRegression(n_jobs=2).fit(X, y))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_fits_after_fork():
    expected = threaded_fit()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert_array_equal(pool.map_async(threaded_fit, range(2)).get(timeout=120), [expected] * 2)


def test_joblib_workers_share_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    counts = joblib.Parallel(n_jobs=2)(joblib.delayed(thread_count)(None) for _ in range(2))
    assert max(counts) <= max(1, joblib.cpu_count() // 2)


def endless(rows, columns):
    """A huge X that takes no memory: each row is the one before, moved along by a cell."""
    cells = np.random.default_rng(0).standard_normal(rows + columns)
    return np.lib.stride_tricks.sliding_window_view(cells, columns)[:rows], cells[:rows] ** 2


LONG_FITS = {
    "narrow moments": (fastlr.LinearRegression, lambda: endless(8_000_000, 300)),
    "wide moments": (fastlr.Ridge, lambda: endless(300_000, 2000)),
    "folds": (lambda: fastlr.RidgeCV(cv=5), lambda: endless(8_000_000, 300)),
    "full batch": (
        lambda: fastlr.GDRegressor(learning_rate=1e-3, tol=None, max_iter=10**8, solver="samples"),
        lambda: endless(2000, 9),
    ),
    "one long epoch": (
        lambda: fastlr.GDRegressor(learning_rate=1e-4, tol=None, solver="samples"),
        lambda: endless(8_000_000, 3000),
    ),
    "descent on moments": (
        lambda: fastlr.GDRegressor(learning_rate=1e-3, tol=None, max_iter=10**9),
        lambda: endless(2000, 90),
    ),
    "stochastic": (lambda: fastlr.SGDRegressor(tol=None, max_iter=10**6), lambda: endless(200_000, 50)),
    "lasso": (lambda: fastlr.Lasso(1e-9, tol=0), lambda: scattered(20_000, 30_000, 200_000)),
    "lasso folds": (lambda: fastlr.LassoCV(alphas=[1e-9], tol=0, n_jobs=2), lambda: scattered(20_000, 30_000, 200_000)),
}


def seconds_to_obey_ctrl_c(call):
    sent, obeyed = [], threading.Event()

    def press():
        """Again and again, because Python drops an interrupt that lands in a finaliser."""
        while not obeyed.wait(2 if sent else 0.3):
            sent.append(time.monotonic())
            _thread.interrupt_main()

    # A process that a script starts in the background ignores the signal.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=press).start()
        with pytest.raises(KeyboardInterrupt):
            call()
        return time.monotonic() - sent[0]
    finally:
        obeyed.set()
        signal.signal(signal.SIGINT, earlier)


def is_idle():
    before = time.process_time()
    time.sleep(0.2)
    return time.process_time() - before < 0.1


def assert_obeys_ctrl_c(call):
    """A busy machine can delay any one attempt."""
    assert any(seconds_to_obey_ctrl_c(call) < 0.5 for _ in range(3))
    assert any(is_idle() for _ in range(25)), "a worker thread went on"


@pytest.mark.parametrize(("make", "draw"), LONG_FITS.values(), ids=LONG_FITS)
def test_ctrl_c_is_prompt_and_spares_the_earlier_fit(make, draw):
    model, data = make(), draw()
    model.coef_, model.intercept_ = np.ones(2), 0.0
    assert_obeys_ctrl_c(lambda: model.fit(*data))
    assert model.predict_one([1.0, 2.0]) == 3.0


@pytest.mark.parametrize("make", [fastlr.Ridge, fastlr.Lasso])
def test_ctrl_c_stops_a_sparse_stream_with_a_large_table(make):
    model, chunk = make(), scattered(20_000, 7000, 100_000)
    assert_obeys_ctrl_c(lambda: [model.partial_fit(*chunk) for _ in range(100)])


def test_ctrl_c_stops_rolling_and_grouped_fits():
    data = endless(400_000, 90)
    assert_obeys_ctrl_c(lambda: fastlr.fit_rolling(*data, 180))
    assert_obeys_ctrl_c(lambda: fastlr.fit_grouped(*data, np.arange(400_000) // 20))


def test_no_leak_over_100_000_small_fits():
    rows, targets = base_problem(30)
    gc.collect()
    before, references = sys.getallocatedblocks(), sys.getrefcount(rows)
    for _ in range(100_000):
        fastlr.LinearRegression().fit(rows, targets).predict(rows)
    gc.collect()
    assert sys.getallocatedblocks() - before < 1000
    assert sys.getrefcount(rows) == references


@each_model
def test_no_estimator_keeps_memory(make):
    rows, targets = base_problem(30)
    kept = []
    tracemalloc.start()
    for _ in range(3):  # The first round fills NumPy's caches.
        for _ in range(40):
            make().fit(rows, targets)
        gc.collect()
        kept.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    # The count takes in every thread of the process. A leak grows in each round, and a stray allocation in one.
    assert np.diff(kept).min() < 4000


def peak_memory(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@each_model
@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f4", "F")])
def test_a_tall_fit_allocates_under_five_percent_of_x(make, dtype, order):
    rows, targets = base_problem(600_000, 20)
    rows = np.asarray(rows, dtype, order)
    assert peak_memory(lambda: make(n_jobs=2).fit(rows, targets)) < 0.05 * rows.nbytes


@pytest.mark.parametrize(
    ("make", "cv"),
    [
        *((make, 600) for make in CV_MODELS.values()),
        (fastlr.RidgeCV, LeaveOneOut()),
        (fastlr.RidgeCV, TimeSeriesSplit(550)),
    ],
)
def test_a_fold_for_each_row_needs_little_memory(make, cv):
    rows, targets = base_problem(600, 20)
    # A table for each fold would take 4.6 MB, and a number for each pair of folds 2.9 MB.
    assert peak_memory(lambda: make(cv=cv, n_jobs=1).set_params(alphas=[0.1]).fit(rows, targets)) < 2e6


@pytest.mark.parametrize(
    "cv",
    [
        KFold(170),
        KFold(30, shuffle=True, random_state=0),
        PredefinedSplit(np.arange(170) % 20 - 1),
        TimeSeriesSplit(40),
    ],
)
def test_folds_that_are_read_in_several_passes_equal_refits(cv):
    rows, targets = base_problem(170, 4)
    weights = np.arange(170) % 7.0
    expected = []
    for train, test in cv.split(rows):
        if weights[test].any():
            fit = fastlr.Ridge(3.0).fit(rows[train], targets[train], weights[train])
            expected.append(np.average((fit.predict(rows[test]) - targets[test]) ** 2, weights=weights[test]))
    model = fastlr.RidgeCV([3.0], cv=cv).fit(rows, targets, weights)
    assert_allclose(model.mse_path_[0], expected, rtol=1e-8)
    assert_allclose(model.coef_, fastlr.Ridge(3.0).fit(rows, targets, weights).coef_)


@pytest.mark.parametrize(
    "model",
    [
        fastlr.GDRegressor(tol=None),
        fastlr.GDRegressor(learning_rate=0.1),
        fastlr.SGDRegressor(random_state=0),
        fastlr.SGDRegressor(learning_rate="invscaling", random_state=0),
    ],
)
def test_a_huge_max_iter_reserves_no_history(model):
    assert peak_memory(lambda: model.set_params(max_iter=10**9).fit(X[:200, :3], y[:200])) < 5e6
    assert len(model.loss_history_) == model.n_iter_


@pytest.mark.parametrize("shape", [(50_000, 40_000), (40_000, 50_000)])
@pytest.mark.parametrize("make", [fastlr.LinearRegression, fastlr.Ridge, fastlr.RidgeCV])
def test_a_huge_square_is_refused_at_once(make, shape):
    with pytest.raises(ValueError, match=r"40,000 × 40,000 .* 32,768"):
        make().fit(*endless(*shape))


@pytest.mark.skipif(not os.environ.get("FASTLR_HUGE"), reason="needs 5 GB; set FASTLR_HUGE=1")
@pytest.mark.parametrize("order", "CF")
def test_more_than_two_billion_elements(order):
    block = np.random.default_rng(0).integers(-99, 99, (10_000, 32), dtype=np.int8)
    rows = np.empty((10_000 * 6800, 32), np.int8, order)
    for start in range(0, len(rows), len(block)):
        rows[start : start + len(block)] = block
    rows[-10_000:, -1] = 0
    targets = 2.0 * rows[:, 0] - rows[:, -1] + 3
    model = fastlr.LinearRegression().fit(rows, targets)
    assert rows.size > 2**31
    assert_allclose(line(model), [2, *[0] * 30, -1, 3], atol=1e-11)
    assert_allclose(model.predict(rows)[-20_000:], targets[-20_000:], atol=1e-9)


@pytest.mark.parametrize("tier", TIERS[: TIERS.index(TIER) + 1])
def test_the_environment_selects_a_tier(tier):
    command = [sys.executable, "-c", "import fastlr; fastlr.show_config()"]
    shown = subprocess.run(command, env=os.environ | {"FASTLR_SIMD": tier}, capture_output=True, text=True, check=True)
    assert f"instruction set: {tier}" in shown.stdout


def run(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=100)


THREADED_FITS = """
def fits():
    import numpy as np, fastlr
    X = np.random.default_rng(0).normal(size=(60_000, 20))
    wide = X.reshape(1000, 1200)
    for model, rows in [
        (fastlr.LinearRegression(), X),
        (fastlr.LassoCV(alphas=[1e-6]), X),
        (fastlr.GDRegressor(solver="samples"), X),
        (fastlr.RidgeCV(alphas=[1e-6]), wide),
    ]:
        print(model.set_params(n_jobs=2).fit(rows, rows[:, 0]).score(rows, rows[:, 0]) > 0.999)
"""
WITHOUT_THREADS = {
    "in atexit": "import atexit, fastlr; atexit.register(fits)",
    "imported in atexit": "import atexit, threading; atexit.register(fits)",
    "after the main thread": "from threading import *; Thread(target=lambda: (main_thread().join(), fits())).start()",
    "at the system's limit": "import threading; threading.stack_size(2**60); fits()",
}


@pytest.mark.parametrize("call", WITHOUT_THREADS.values(), ids=WITHOUT_THREADS)
def test_fits_work_alone(call):
    done = run(THREADED_FITS + call)
    assert (done.stdout.split(), done.stderr) == (["True"] * 4, "")


def test_work_that_no_thread_took_does_not_keep_the_data(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    parallel._pool.cache_clear()
    monkeypatch.setattr(threading.Thread, "start", refuse)
    rows = X.copy()
    fastlr.LinearRegression(n_jobs=2).fit(rows, y)
    left = weakref.ref(rows)
    del rows
    assert left() is None


def test_an_error_on_a_helper_thread_reaches_the_caller():
    both_at_work = threading.Barrier(2, timeout=60)

    def work(_):
        both_at_work.wait()
        if threading.current_thread() is not threading.main_thread():
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        parallel.run_tasks(work, range(2), 2)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="elsewhere the exit waits for the call")
def test_the_process_ends_in_good_order_while_an_interrupted_call_goes_on():
    code = """
import _thread, atexit, signal, sys
atexit.register(print, "handlers ran")
import numpy as np
from fastlr._core.parallel import interruptible
signal.signal(signal.SIGINT, signal.default_int_handler)
square = np.ones((1500, 1500))

def endless():
    square @ square
    _thread.interrupt_main()
    while True:
        square @ square

try:
    interruptible(endless, 1e20)
except KeyboardInterrupt:
    sys.exit(3)"""
    done = run(code)
    assert (done.returncode, done.stdout, done.stderr) == (3, "handlers ran\n", "")
