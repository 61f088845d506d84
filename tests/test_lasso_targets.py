"""Many targets, and long paths on sparse and factor columns, judged by a gap computed here."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastlr import ConvergenceWarning, ElasticNet, Lasso, LassoCV, enet_path, lasso_path
from fastlr._core import routes
from fastlr._kernels import pack_columns
from fastlr._solvers.lasso import column_route, level_route, targets
from lasso_oracle import alpha_max, correlated, relative_gap, scattered

pytestmark = pytest.mark.kernels


def one_hot(n, sizes, seed=0):
    """Two numeric columns, one far from zero, and factors with skewed levels."""
    rng = np.random.default_rng(seed)
    codes = [(size * rng.random(n) ** 2).astype(int) for size in sizes]
    blocks = [sparse.csr_array((np.ones(n), own, np.arange(n + 1))) for own in codes]
    X = sparse.hstack([sparse.csr_array(rng.standard_normal((n, 2)) + np.array([0, 300])), *blocks], format="csr")
    return X, X @ rng.standard_normal(X.shape[1]) + rng.standard_normal(n)


def with_targets(X, count, seed=0):
    """In units that differ a hundredfold, with offsets, heavy tails and one constant."""
    rng = np.random.default_rng(seed)
    Y = X @ (rng.standard_normal((X.shape[1], count)) * (rng.random((X.shape[1], count)) < 0.1))
    Y = (Y + rng.standard_t(3, Y.shape)) * 10 ** rng.uniform(-1, 1, count) + rng.uniform(-5, 5, count)
    Y[:, count // 2] = 0.25
    return Y


def largest_gap(model, X, Y, weights=None):
    l1, l2 = model.alpha * model.l1_ratio, model.alpha * (1 - model.l1_ratio)
    intercepts = model.intercept_ if model.fit_intercept else [None] * Y.shape[1]
    fits = zip(Y.T, model.coef_, intercepts, strict=True)
    return max(relative_gap(X, *fit, l1, l2, weights, model.positive) for fit in fits if np.ptp(fit[0]))


def path_gap(X, y, alphas, coefs, ratio=1.0, weights=None):
    steps = zip(alphas, coefs.T, strict=True)
    return max(relative_gap(X, y, coef, None, ratio * alpha, (1 - ratio) * alpha, weights) for alpha, coef in steps)


@pytest.fixture
def calls(monkeypatch):
    """calls(owner, name) is a list that gains an entry with each call of that function."""

    def watch(owner, name):
        seen, function = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: seen.append(True) or function(*arguments))
        return seen

    return watch


DESIGNS = {
    "tall": lambda: correlated(200, 30)[0],
    "wide": lambda: correlated(40, 130)[0],
    "sparse": lambda: scattered(900, 600, 6000)[0],
    "one-hot": lambda: one_hot(3000, (30, 520))[0],
}


@pytest.mark.parametrize("options", [{"l1_ratio": 1.0}, {"l1_ratio": 0.4, "fit_intercept": False, "positive": True}])
@pytest.mark.parametrize("design", DESIGNS)
def test_targets_are_certified_without_the_driver(design, options, calls, rng):
    X, by_driver = DESIGNS[design](), calls(targets, "follow_path")
    Y, weights = with_targets(X, 24), rng.integers(0, 4, X.shape[0])
    model = ElasticNet(0.1, **options).fit(X, Y, weights)
    assert largest_gap(model, X, Y, weights) <= 1e-10
    assert model.solver_.endswith(routes.ACTIVE_SET)
    assert len(by_driver) <= 1
    assert model.n_iter_.shape == model.dual_gap_.shape == (24,)


@settings(max_examples=40)
@given(
    n=st.integers(3, 60),
    p=st.integers(1, 110),
    correlation=st.sampled_from([0.0, 0.999]),
    share=st.sampled_from([0.5, 1e-2, 1e-4]),
    l1_ratio=st.sampled_from([1.0, 0.5]),
    form=st.sampled_from([np.array, np.float32, np.round, sparse.csr_array]),
)
def test_targets_of_any_shape_are_certified(n, p, correlation, share, l1_ratio, form):
    X = form(3 * correlated(n, p, correlation, seed=n * p)[0])
    exact = X.astype(np.float64)
    Y = with_targets(exact, 7)
    model = ElasticNet(share * alpha_max(exact, Y[:, 0]) or 1.0, l1_ratio=l1_ratio).fit(X, Y)
    assert largest_gap(model, exact, Y) <= 1e-10


@pytest.mark.parametrize("bounds", [(-0.1, 0.3), (0.01, 0.3)])
@pytest.mark.parametrize("design", ["tall", "wide"])
def test_each_target_keeps_exactly_to_the_bounds(design, bounds):
    X = DESIGNS[design]() * 7
    Y, model = with_targets(X, 9), Lasso(0.5, lower_bounds=bounds[0], upper_bounds=bounds[1])
    together = model.fit(X, Y).coef_
    with routes.forcing(routes.WORKING_SET):
        alone = np.array([model.fit(X, y).coef_ for y in Y.T])
    assert_allclose(together, alone, atol=1e-8)
    for bound in bounds:
        assert (together == bound).any()
        assert_array_equal(together == bound, alone == bound)


@pytest.mark.parametrize("design", ["tall", "wide"])
def test_paths_share_the_grid_of_the_target_that_starts_highest(design):
    X = DESIGNS[design]() * np.geomspace(0.1, 10, DESIGNS[design]().shape[1])
    Y = with_targets(X, 6)
    alphas, coefs, gaps = enet_path(X, Y, alphas=12, eps=1e-2)
    assert alphas[0] == pytest.approx(2 * np.abs(X.T @ Y).max() / len(Y))
    assert (coefs.shape, gaps.shape) == ((6, X.shape[1], 12), (6, 12))
    assert max(path_gap(X, y, alphas, own, 0.5) for y, own in zip(Y.T, coefs, strict=True)) <= 1e-10


def test_a_path_that_outgrows_float64_is_finished_by_the_driver(calls, rng):
    X, by_driver = correlated(80, 6)[0], calls(targets, "follow_path")
    X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    Y = np.column_stack([1e5 * (X[:, 1] - X[:, 0]) + X[:, 3], X[:, 4]]) + 1e-2 * rng.standard_normal((80, 2))
    alphas = np.geomspace(0.5, 1e-9, 10)
    together = lasso_path(X, Y, alphas=alphas)[1]
    assert by_driver
    assert np.abs(together).max() > 1e4
    for y, own in zip(Y.T, together, strict=True):
        assert_allclose(own, lasso_path(X, y, alphas=alphas)[1], rtol=1e-6, atol=1e-9)


def test_targets_start_warm_and_warn_when_stopped():
    X = DESIGNS["wide"]()
    Y, model = with_targets(X, 10), ElasticNet(0.05, warm_start=True)
    cold = model.fit(X, Y).n_iter_.sum()
    assert model.fit(X, Y).n_iter_.sum() < cold / 2
    assert largest_gap(model.fit(X, Y[:, ::-1]), X, Y[:, ::-1]) <= 1e-10
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        assert Lasso(0.05, max_iter=1).fit(X, Y).n_iter_.max() == 1


def test_threads_change_no_bit_of_many_targets():
    X = DESIGNS["wide"]()
    Y = with_targets(X, 400)
    assert_array_equal(*(Lasso(1.0, n_jobs=n_jobs).fit(X, Y).coef_ for n_jobs in (1, 3)))


def test_a_long_elastic_net_path_on_an_ageing_factor(rng):
    X = correlated(900, 420, 0.8)[0]
    y = X @ rng.standard_normal(420) + rng.standard_normal(900)
    alphas, coefs, _ = enet_path(X, y, alphas=np.geomspace(0.05, 1e-3, 40))
    assert np.count_nonzero(coefs[:, 0]) > 350
    assert path_gap(X, y, alphas, coefs, 0.5) <= 1e-10


@pytest.mark.parametrize("ratio", [1.0, 0.5])
def test_sparse_paths_descend_in_lanes(ratio, calls, rng):
    (X, y), lanes = scattered(9000, 2200, 30_000), calls(column_route, "LaneDescent")
    weights = rng.integers(0, 4, len(y))
    paths = [enet_path(X, y, l1_ratio=ratio, alphas=45, sample_weight=weights, n_jobs=n_jobs) for n_jobs in (1, 3)]
    assert lanes
    assert path_gap(X, y, *paths[0][:2], ratio, weights) <= 1e-10
    assert_array_equal(paths[0][1], paths[1][1])


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_descent_on_the_moments_of_factors(fit_intercept, calls, rng):
    (X, y), descents = one_hot(4000, (12, 40, 600)), calls(level_route, "ResidualSolver")
    weights = rng.uniform(0.5, 2, len(y))
    with routes.forcing(routes.LEVEL_SUMS, routes.COORDINATE_DESCENT):
        model = Lasso(1e-3, fit_intercept=fit_intercept).fit(X, y, weights)
    assert descents
    assert relative_gap(X, y, model.coef_, model.intercept_ if fit_intercept else None, 1e-3, 0.0, weights) <= 1e-10


def test_many_large_factors_are_fitted_from_their_rows(calls, rng):
    codes = rng.integers(300, size=(1500, 14))
    y = rng.standard_normal(1500)
    on_moments, on_rows = calls(level_route, "ResidualSolver"), calls(column_route, "pack_columns")
    X = sparse.csr_array((np.ones(codes.size), (codes + 300 * np.arange(14)).ravel(), 14 * np.arange(1501)))
    alpha = alpha_max(X, y) / 10
    with routes.forcing(routes.LEVEL_SUMS, routes.COORDINATE_DESCENT):
        model = Lasso(alpha).fit(X, y)
    assert on_rows
    assert not on_moments
    assert relative_gap(X, y, model.coef_, model.intercept_, alpha) <= 1e-10
    as_factors = Lasso(alpha, categorical_features=list(range(14))).fit(codes, y)
    assert_allclose(as_factors.predict(codes), model.predict(X), atol=1e-6)


@pytest.mark.parametrize("problem", [one_hot(3000, (30, 560)), scattered(9000, 2200, 30_000)], ids=["levels", "lanes"])
def test_cross_validation_scores_what_separate_fits_predict(problem, rng):
    X, y = problem
    rows, weights = rng.permutation(len(y)), rng.integers(0, 3, len(y)).astype(float)
    train, test = np.append(rows[500:], rows[500:700]), rows[:500]
    search = LassoCV(alphas=alpha_max(X, y) * np.geomspace(0.1, 1e-3, 20), cv=[(train, test), (test, train)])
    search.fit(X, y, weights)
    for position in (0, 19):
        model = Lasso(search.alphas_[position]).fit(X[train], y[train], weights[train])
        error = np.average((y[test] - model.predict(X[test])) ** 2, weights=weights[test])
        assert search.mse_path_[position, 0] == pytest.approx(error, rel=1e-4)
    assert relative_gap(X, y, search.coef_, search.intercept_, search.alpha_, 0.0, weights) <= 1e-10


def test_a_sparse_gram_matrix_keeps_its_digits_over_many_equal_entries():
    n = 300_000
    X = sparse.csc_array(np.column_stack([np.ones(n), np.arange(n) % 3 == 0]))
    unit = pack_columns(X.data, X.indices, X.indptr, np.arange(2), np.full(n, n**-0.5), np.ones(2))
    gram = np.empty((2, 2))
    unit.gram_rows(unit.transposed(), np.zeros(2), np.arange(2), gram, 0, 2)
    assert_allclose(gram, [[1, 1 / 3], [1 / 3, 1 / 3]], rtol=2e-14)
