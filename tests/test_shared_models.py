"""One model, read by some threads while others change it. Without the GIL these tests race in earnest."""

import pickle
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlr
from estimators import line
from fastlr._core import parallel
from hard_inputs import base_problem


@pytest.fixture(autouse=True)
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def read_while(change, read, times, writers=1):
    done = threading.Event()

    def keep_changing():
        while not done.is_set():
            change()

    with ThreadPoolExecutor(writers) as pool:
        changing = [pool.submit(keep_changing) for _ in range(writers)]
        try:
            for _ in range(times):
                read()
        finally:
            done.set()
        for future in changing:
            future.result()


def swinging_stream():
    """Every row lies on a line through (1, 0), so every fit passes through that point too, with a new slope."""
    model, slopes = fastlr.LinearRegression().fit([[1.0], [2.0]], [0.0, 1.0]), cycle([5.0, -3.0, 11.0])
    rows = cycle([1.0, 2.0])

    def change():
        x = next(rows)
        model.learn_one([x], (x - 1) * next(slopes), decay=0.9)

    return model, change


@pytest.mark.parametrize(
    ("predict", "times"),
    [
        (lambda model: model.predict_one([1.0]), 30_000),
        (lambda model: model.predict(np.ones((1, 1)))[0], 10_000),
        (lambda model: model.predict([[1.0]])[0], 2000),
        (lambda model: model.compact().predict_one([1.0]), 500),
    ],
)
def test_predictions_come_from_one_fit(predict, times):
    model, change = swinging_stream()

    def read():
        assert abs(predict(model)) < 1e-9

    read_while(change, read, times)


def test_pickles_and_summaries_hold_the_moments_of_their_own_coefficients():
    model, change = swinging_stream()

    def read():
        twin = pickle.loads(pickle.dumps(model))
        assert_allclose(line(twin), line(fastlr.LinearRegression().fit_moments(twin.moments_)), atol=1e-9)
        assert abs(np.mean(model.predict_interval([[1.0]]))) < 1e-6 or twin.moments_.n_rows == 2

    change(), change()
    read_while(change, read, 40, writers=2)


@pytest.mark.parametrize("make", [fastlr.Ridge, fastlr.StandardScaler])
def test_a_refit_with_other_columns_is_seen_whole_or_not_at_all(make):
    narrow, wide = base_problem(40, 3), base_problem(40, 30)
    model, problems, rows = make().fit(*narrow), cycle([narrow, wide]), narrow[0].tolist()
    apply = model.predict if make is fastlr.Ridge else model.transform
    expected = apply(rows)

    def read():
        try:
            assert_allclose(apply(rows), expected)
        except ValueError as error:
            assert "X has 3 features" in str(error)  # noqa: PT017

    read_while(lambda: model.fit(*next(problems)), read, 500)


def test_reading_the_moments_loses_no_row():
    X, y = base_problem(20)
    model, added = fastlr.Ridge().fit(X, y), count(20)

    def learn():
        model.learn_one(X[0], y[0])
        next(added)
        assert model.moments_.n_rows > 20

    def add_chunk():
        model.partial_fit(X[:1], y[:1])
        next(added)

    read_while(learn, add_chunk, 200, writers=2)
    assert model.moments_.n_rows == next(added)
    assert_allclose(line(model), line(fastlr.Ridge().fit_moments(model.moments_)), rtol=1e-12)


def test_a_refit_frees_the_last_fit_at_once():
    X, y = base_problem()
    model = fastlr.Ridge().fit(X, y)
    for step in [lambda: model.partial_fit(X, y), lambda: model.learn_one(X[0], y[0])] * 2:
        earlier = weakref.ref(model.coef_)
        step()
        assert earlier() is None


def test_rows_do_not_reach_past_a_new_fit():
    X, y = base_problem()
    model, flip = fastlr.LinearRegression().fit(X, y), cycle([1.0, -1.0])

    def refit():
        twin = pickle.loads(pickle.dumps(model.fit(X, next(flip) * y)))
        assert_allclose(line(twin), line(fastlr.LinearRegression().fit_moments(twin.moments_)), atol=1e-9)

    read_while(lambda: model.learn_one(X[0], 0.0), refit, 200)


def test_lists_that_another_thread_changes_do_no_harm():
    model, row = fastlr.Ridge().fit(*base_problem(40, 30)), [1.0] * 30
    rows, expected = [row] * 50, model.predict_one(row)

    def change():
        row[:], rows[:] = np.ones(30).tolist(), [row] * 50

    def read():
        assert_allclose([model.predict_one(row), *model.predict(rows)], expected)

    read_while(change, read, 300)


def test_helper_threads_have_the_callers_error_state():
    both_at_work = threading.Barrier(2, timeout=60)

    def work(_):
        both_at_work.wait()
        return np.geterr()["under"]

    for state in "raise", "ignore":
        with np.errstate(under=state):
            states = parallel.run_tasks(work, range(2), 2)
        # NumPy 1 keeps the state by thread, and not in the context.
        assert states == [state] * 2 or np.__version__ < "2"
