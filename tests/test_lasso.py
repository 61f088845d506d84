"""Lasso and ElasticNet on every route, judged by a gap computed here."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse
from sklearn import linear_model

from fastlr import ConvergenceWarning, ElasticNet, Lasso, LinearRegression, Moments, Ridge
from fastlr._kernels import CancellationToken, Penalty, ResidualSolver
from lasso_oracle import alpha_max, correlated, model_gap, scattered
from textbook import python_lasso

pytestmark = pytest.mark.kernels

ROUTES = {
    "tall": lambda: correlated(300, 40),
    "square": lambda: correlated(150, 150),
    "wide": lambda: correlated(61, 1203),
    "wide in Fortran order": lambda: (np.asfortranarray(correlated(61, 1203)[0]), correlated(61, 1203)[1]),
    "sparse and tall": lambda: scattered(500, 60, 3000),
    "sparse and wide": lambda: scattered(400, 1500, 9000),
}
OPTIONS = [
    {},
    {"fit_intercept": False},
    {"positive": True},
    {"standardize": True},
    {"standardize": True, "fit_intercept": False, "positive": True},
]


@pytest.fixture(params=ROUTES, scope="module")
def problem(request):
    return ROUTES[request.param]()


@pytest.mark.parametrize("sweeps", [1, 2, 5])
def test_coordinate_descent_takes_the_textbook_steps(sweeps):
    X, y = correlated(40, 11)
    X *= np.arange(1, 12)
    scale = X.std(axis=0)
    columns, target = (X - X.mean(axis=0)) / scale / 40**0.5, (y - y.mean()) / 40**0.5
    penalty, zeros = Penalty(1 / scale, np.zeros(11), None), np.zeros(11)
    solver = ResidualSolver(
        columns.ravel("F"), None, 40 * np.arange(12), zeros, np.ones(40), target, penalty, CancellationToken()
    )
    coefs, _ = solver.follow(np.array([0.8]), zeros, 0.0, sweeps)
    np.testing.assert_allclose(coefs[0] / scale, python_lasso(X, y, 0.8, sweeps)[0], atol=1e-13)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
@pytest.mark.parametrize("weighted", [False, True])
def test_every_option_is_certified_on_every_route(problem, options, l1_ratio, weighted, rng):
    X, y = problem
    weights = rng.integers(0, 4, len(y)) if weighted else None
    factor = np.append([0, 0], rng.uniform(0.5, 2, X.shape[1] - 2)) if weighted else None
    model = ElasticNet(alpha_max(X, y) / 30, l1_ratio=l1_ratio, penalty_factor=factor, **options)
    model.fit(X, y, weights)
    assert model_gap(model, X, y, weights) <= 1e-10
    assert 0 <= model.dual_gap_ <= 1e-10 * np.mean(y**2)


@given(
    n=st.integers(2, 90),
    p=st.integers(1, 140),
    correlation=st.sampled_from([0.0, 0.9, 0.999]),
    share=st.sampled_from([0.9, 0.1, 1e-2, 1e-4]),
    l1_ratio=st.sampled_from([1.0, 1.0, 0.9, 0.05]),
    form=st.sampled_from([np.array, np.asfortranarray, np.float32, np.round, np.int8, sparse.csc_array]),
    options=st.sampled_from(OPTIONS),
)
def test_any_shape_and_form_is_certified(n, p, correlation, share, l1_ratio, form, options):
    X, y = correlated(n, p, correlation, seed=n * p)
    X = form(3 * X)
    exact = X.astype(np.float64)
    model = ElasticNet(share * alpha_max(exact, y) or 1.0, l1_ratio=l1_ratio, **options).fit(X, y)
    assert model_gap(model, exact, y) <= 1e-10


def test_agrees_with_scikit_learn(problem):
    X, y = problem
    alpha = alpha_max(X, y) / 5
    if sparse.issparse(X):
        X = X.toarray()
    theirs = linear_model.ElasticNet(alpha, tol=1e-14, max_iter=100_000).fit(X, y)
    ours = ElasticNet(alpha).fit(problem[0], y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-8)


def test_weights_are_repeated_rows(problem, rng):
    X, y = problem
    weights = rng.integers(0, 3, len(y))
    rows = np.repeat(np.arange(len(y)), weights)
    model = ElasticNet(alpha_max(X, y) / 10, standardize=True)
    np.testing.assert_allclose(model.fit(X, y, weights).coef_, model.fit(X[rows], y[rows]).coef_, atol=1e-8)


def test_several_targets_are_separate_fits(problem, rng):
    X, y = problem
    Y = np.column_stack([y, np.full(len(y), 0.1), 3 * rng.permutation(y)])
    model = Lasso(alpha_max(X, y) / 5).fit(X, Y)
    assert model.n_iter_.shape == model.dual_gap_.shape == (3,)
    for k in range(3):
        alone = Lasso(model.alpha).fit(X, Y[:, k])
        np.testing.assert_allclose(model.coef_[k], alone.coef_, atol=1e-8)
        assert model.intercept_[k] == pytest.approx(alone.intercept_)


def test_warm_start_saves_work_and_changes_nothing(problem):
    X, y = problem
    model = Lasso(alpha_max(X, y) / 50, warm_start=True).fit(X, y)
    cold = model.n_iter_
    assert model.fit(X, y).n_iter_ < cold
    for changed in [X, X * 1e3, X[:, :-1]]:
        assert model_gap(model.set_params(alpha=alpha_max(changed, y) / 9).fit(changed, y), changed, y) <= 1e-10


def test_same_bits_for_any_thread_count():
    for X, y in [correlated(200, 8000), scattered(3000, 9000, 150_000)]:
        one, three = (Lasso(alpha_max(X, y) / 20, n_jobs=n_jobs).fit(X, y).coef_ for n_jobs in (1, 3))
        np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_a_support_of_over_ten_thousand_columns(form):
    X, y = scattered(30_000, 40_000, 300_000)
    model = Lasso(alpha_max(X, y) / 100).fit(X.asformat(form), y)
    assert np.count_nonzero(model.coef_) > 10_000
    assert model_gap(model, X, y) <= 1e-10


def test_wide_fits_form_no_square_matrix_and_no_copy():
    X, y = correlated(100, 30_000)
    tracemalloc.start()
    Lasso(alpha_max(X, y) / 20).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


@pytest.mark.parametrize("share", [0.1, 1e-2, 1e-3])
def test_real_data_is_certified(riboflavin, we8there, share):
    for X, y in [riboflavin, we8there]:
        assert model_gap(Lasso(share * alpha_max(X, y)).fit(X, y), X, y) <= 1e-10


def test_running_out_of_iterations_warns_with_the_true_gap(problem):
    X, y = problem
    with pytest.warns(ConvergenceWarning, match="duality gap of .* max_iter=1\\."):
        model = Lasso(alpha_max(X, y) / 100, max_iter=1).fit(X, y)
    assert model.n_iter_ == 1
    assert model.dual_gap_ / y.var() == pytest.approx(model_gap(model, X, y), rel=1e-6)


@pytest.mark.parametrize("tol", [0.0, 1e-3])
def test_other_tolerances(problem, tol):
    X, y = problem
    assert model_gap(Lasso(alpha_max(X, y) / 50, tol=tol).fit(X, y), X, y) <= max(tol, 1e-11)


def test_no_l1_part_is_ridge_and_no_penalty_is_least_squares():
    X, y = correlated(80, 9)
    ridge = Ridge(0.5 * 80).fit(X, y).coef_
    for factor in [None, np.ones(9)]:
        np.testing.assert_allclose(ElasticNet(0.5, l1_ratio=0, penalty_factor=factor).fit(X, y).coef_, ridge)
    for model in [Lasso(0.0), Lasso(penalty_factor=np.zeros(9))]:
        np.testing.assert_allclose(model.fit(X, y).coef_, LinearRegression().fit(X, y).coef_)


@pytest.mark.parametrize("alpha", [0.0, 7.0])
def test_positive_least_squares_matches_nnls(problem, alpha):
    X, y = problem
    if sparse.issparse(X) and X.shape[1] > len(y):  # SciPy's dense solver would take seconds on all of it.
        X, y = scattered(120, 500, 3000)
    model = (Ridge(alpha, positive=True) if alpha else LinearRegression(positive=True)).fit(X, y)
    dense = X.toarray() if sparse.issparse(X) else X
    stacked = np.vstack([dense - dense.mean(axis=0), np.sqrt(alpha) * np.eye(X.shape[1] if alpha else 0, X.shape[1])])
    target = np.append(y - y.mean(), np.zeros(len(stacked) - len(y)))
    expected = optimize.nnls(stacked, target, maxiter=100_000)[0]
    assert model.coef_.min() >= 0
    np.testing.assert_allclose(stacked @ model.coef_, stacked @ expected, atol=1e-7)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"alpha": -1}, "alpha must be"),
        ({"l1_ratio": 1.5}, "l1_ratio must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"penalty_factor": [1, -1, 1]}, "penalty_factor must be"),
        ({"penalty_factor": [1, np.nan, 1]}, "penalty_factor must be"),
        ({"penalty_factor": [1, 1]}, "2 values, but X has 3 columns"),
    ],
)
def test_bad_parameters_are_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        ElasticNet(**parameters).fit(*correlated(10, 3))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_cells_are_named(problem, value):
    X, y = problem
    spoilt = X.tolil() if sparse.issparse(X) else X.copy()
    spoilt[7, 5] = value
    with pytest.raises(ValueError, match="row 7, column 5"):
        Lasso().fit(spoilt, y)
    with pytest.raises(ValueError, match=r"y has .* row 3"):
        Lasso().fit(X, np.where(np.arange(len(y)) == 3, value, y))


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_nearly_square_fit_that_formed_no_table_can_go_on(order):
    rng = np.random.default_rng(0)
    X = np.array(rng.normal(size=(900, 700)), order=order)
    y = X[:, :5].sum(axis=1) + rng.normal(size=900)
    expected = Lasso(0.1).fit_moments(Moments.from_data(X, y))
    first = np.array(X[:800], order=order)
    model = Lasso(0.1).fit(first, y[:800])
    assert "active-set" not in model.solver_
    first[:] = 0
    np.testing.assert_allclose(model.partial_fit(X[800:], y[800:]).coef_, expected.coef_, atol=1e-9)
