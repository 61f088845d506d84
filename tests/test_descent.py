import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import textbook
from estimators import DESCENT_MODELS, line
from fastlr import ConvergenceWarning, DivergenceError, ElasticNet, GDRegressor, LinearRegression, SGDRegressor
from hard_inputs import DEPENDENT, FULL_RANK, base_problem
from lasso_oracle import scattered

pytestmark = pytest.mark.kernels

SOLVERS = ["samples", "moments"]
FORMS = st.sampled_from([np.asarray, np.asfortranarray, pd.DataFrame, sparse.csr_array, lambda X: X.astype(np.float32)])
each_model = pytest.mark.parametrize("make", DESCENT_MODELS.values(), ids=DESCENT_MODELS)


def drawn(n, p):
    rng = np.random.default_rng(n)
    X = (rng.standard_normal((n, p)) * (rng.random((n, p)) < min(0.8, 6 / p))).astype(np.float32).astype(float)
    return X, 1 + X.sum(axis=1) + rng.standard_normal(n)


@pytest.mark.parametrize("solver", SOLVERS)
def test_full_batch_takes_the_pure_python_steps(solver):
    X, y = base_problem(50)
    model = GDRegressor(learning_rate=0.002, max_iter=40, tol=None, solver=solver).fit(X, y)
    assert_allclose(line(model), np.append(*textbook.python_gradient_descent(X, y, 0.001, 40)), rtol=1e-12)


@given(st.integers(1, 300) | st.integers(9000, 9100), st.integers(1, 70), FORMS, st.sampled_from(SOLVERS))
def test_full_batch_takes_the_numpy_steps(n, p, form, solver):
    X, y = drawn(n, p)
    coef, intercept, losses = textbook.numpy_gradient_descent(X, y, 0.01, 25)
    model = GDRegressor(learning_rate=0.01, max_iter=25, tol=None, solver=solver).fit(form(X), y)
    assert_allclose(line(model), np.append(coef, intercept), atol=1e-12)
    assert_allclose(model.loss_history_, losses, rtol=1e-10)
    assert model.n_iter_ == 25


@given(
    st.integers(1, 40),
    st.sampled_from([1, 3, 8, 9, 17, 100]),
    FORMS,
    st.sampled_from([0.0, 0.25, 0.5]),
    st.sampled_from([None, "l1", "l2", "elasticnet"]),
)
def test_stochastic_takes_the_pure_python_steps(n, p, form, power, penalty):
    X, y = drawn(n, p)
    share = {None: 0, "l1": 1, "l2": 0, "elasticnet": 0.3}[penalty]
    alpha = 0.02 if penalty else 0.0
    expected = textbook.python_sgd(X, y, 0.01, 3, power, alpha * share, alpha * (1 - share))
    schedule = {"learning_rate": "invscaling" if power else "constant", "power_t": power, "max_iter": 3, "tol": None}
    model = SGDRegressor(penalty=penalty, alpha=0.02, l1_ratio=0.3, shuffle=False, **schedule).fit(form(X), y)
    assert_allclose(line(model), np.append(*expected), atol=1e-12)


@each_model
def test_raw_california(make, california):
    assert abs(make().fit(*california).score(*california) - 0.637) < 0.002


UNITS = {name: change for name, change in FULL_RANK.items() if not re.search("collinear|powers|sorted|outlier", name)}
UNITS |= DEPENDENT | {"mean 50": lambda X: 50 + 15 * X, "sd 0.01": lambda X: 0.01 * X}


@each_model
@pytest.mark.parametrize("kind", UNITS)
def test_units_and_offsets_do_not_matter(make, kind):
    X, y = base_problem()
    X = UNITS[kind](X)
    assert make().fit(X, y).score(X, y) > LinearRegression().fit(X, y).score(X, y) - 1e-3


@each_model
@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_units_of_y_do_not_matter(make, unit):
    X, y = base_problem()
    assert_allclose(line(make().fit(X, y * unit)) / unit, line(make().fit(X, y)), rtol=1e-6)


@each_model
@pytest.mark.parametrize("kind", ["nearly collinear", "powers of the year"])
def test_collinearity_that_stalls_descent_is_warned_of(make, kind):
    X, y = base_problem()
    with pytest.warns(ConvergenceWarning, match="LinearRegression"):
        make().fit(FULL_RANK[kind](X), y)


@each_model
@given(FORMS, st.booleans(), st.booleans())
def test_automatic_descent_reaches_least_squares(make, form, fit_intercept, weighted):
    X, y = drawn(400, 11)
    weights = np.arange(400) % 4 if weighted else None
    best = LinearRegression(fit_intercept=fit_intercept).fit(X, y, weights)
    assert_allclose(line(make(fit_intercept=fit_intercept).fit(form(X), y, weights)), line(best), atol=2e-3)


@pytest.mark.parametrize("shape", [(3000, 12), (4000, 400)])
def test_penalised_sgd_reaches_the_elastic_net(shape):
    X, y = scattered(*shape, 30_000) if shape[1] > 20 else drawn(*shape)
    model = SGDRegressor(penalty="elasticnet", alpha=0.01, l1_ratio=0.5, tol=1e-6, random_state=0).fit(X, y)
    assert_allclose(line(model), line(ElasticNet(0.01).fit(X, y)), atol=1e-3)


@pytest.mark.parametrize(
    "make",
    [
        lambda rate: GDRegressor(learning_rate=rate, tol=None, solver="samples"),
        lambda rate: GDRegressor(learning_rate=rate, tol=None, solver="moments"),
        lambda rate: SGDRegressor(learning_rate="constant", eta0=rate, tol=None, max_iter=20, random_state=0),
    ],
)
def test_divergence_names_a_rate_that_works(make):
    X, y = base_problem()
    X = 50 + 15 * X
    with pytest.raises(DivergenceError, match=r"=0\.01.* below") as error:
        make(0.01).fit(X, y)
    losses = make(float(re.search(r"below (\S+)", str(error.value))[1])).fit(X, y).loss_history_
    assert losses[-1] < losses[0]


@each_model
def test_running_out_of_epochs_warns(make):
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        make(max_iter=1).fit(*drawn(300, 9))


@each_model
@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_cells_are_named(make, fixed, value):
    X, y = base_problem()
    X[150, 1] = value
    model = make(tol=None, max_iter=2)
    if fixed:
        model.learning_rate = 0.01 if isinstance(model, GDRegressor) else "constant"
    with pytest.raises(ValueError, match="row 150, column 1"):
        model.fit(X, y)


def test_a_stream_of_fixed_steps_is_one_epoch():
    X, y = base_problem()
    options = {"learning_rate": "invscaling", "shuffle": False, "average": 50, "max_iter": 1, "tol": None}
    stream = SGDRegressor(**options)
    for rows in np.array_split(np.arange(200), 7):
        stream.partial_fit(X[rows], y[rows])
    assert_allclose(line(stream), line(SGDRegressor(**options).fit(X, y)), rtol=1e-12)


@pytest.mark.parametrize("chunk", [1, 100])
def test_an_automatic_stream_learns_in_raw_units(chunk):
    X, y = base_problem(1500)
    X, model = X * [1e4, 1, 1e-3] + 50, SGDRegressor(random_state=0)
    for start in range(0, len(y), chunk):
        model.partial_fit(X[start : start + chunk], y[start : start + chunk])
    assert model.score(X, y) > 0.99


def test_shuffling_follows_the_seed_and_not_the_threads():
    X, y = base_problem(300_001, 12)
    first, again, other = (
        line(SGDRegressor(max_iter=2, tol=None, random_state=seed, n_jobs=n_jobs).fit(X, y))
        for seed, n_jobs in [(0, 1), (0, 3), (1, 1)]
    )
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    assert_allclose(first, line(LinearRegression().fit(X, y)), atol=0.02)
