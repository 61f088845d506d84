"""Sparse X at the sizes where its own products, sums and iterations take over from the dense ones."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from estimators import line
from fastlr import LinearRegression, Ridge, SGDRegressor, StandardScaler
from fastlr._core import routes
from fastlr._core.compressed import column_counts, converted, sparse_product
from fastlr._core.data import Features
from fastlr._kernels import SANDWICH_VECTORS
from fastlr._solvers import plan
from lasso_oracle import scattered
from oracle import exact_fit, standardised_error

pytestmark = pytest.mark.kernels


def with_indices(X, dtype):
    X.indices, X.indptr = X.indices.astype(dtype), X.indptr.astype(dtype)
    return X


def documents(n, p, length):
    """Rows of length 1, whose k-th commonest word has a share of 1/k."""
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, p + 1)
    cells = np.repeat(np.arange(n), length), rng.choice(p, n * length, p=shares / shares.sum())
    X = sparse.csr_array((np.ones(n * length), cells), shape=(n, p))
    X = sparse.csr_array(X.multiply(1 / np.sqrt(X.multiply(X).sum(axis=1))[:, None]))
    return X, 3 + X @ rng.normal(size=p) + rng.normal(size=n) / 2


def slope(model, X, y, weights=None):
    """The objective's gradient, from `predict`, as a share of that at zero."""
    weights = np.ones(len(y)) if weights is None else weights
    residuals = (y - model.predict(X)).T * weights
    gradient = (X.T @ residuals.T).T - getattr(model, "alpha", 0.0) * model.coef_
    return max(np.abs(gradient).max(), np.abs(residuals.sum(axis=-1)).max()) / np.abs(X.T @ (y.T * weights).T).max()


@pytest.mark.parametrize(("layout", "other"), [("csr", "csc"), ("csc", "csr")])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_products_and_transposes_are_scipys(layout, other, dtype, rng):
    X = scattered(2500, 3000, 600_000)[0]
    X = sparse.vstack([sparse.csr_array((3, 3000)), X, sparse.csr_array((200, 3000))])
    X = with_indices(sparse.csr_array(X).asformat(layout), dtype)
    found, expected = converted(X, other, 3), X.asformat(other)
    for part in "data", "indices", "indptr":
        assert_array_equal(getattr(found, part), getattr(expected, part))
    for transposes, matrix in [(False, X), (True, X.T)]:
        vector = rng.normal(size=matrix.shape[1])
        assert_allclose(sparse_product(X, vector, transposes, 3), matrix @ vector, atol=1e-11)
        assert_array_equal(sparse_product(X, vector, transposes, 3), sparse_product(X, vector, transposes, 1))
    assert_array_equal(column_counts(X.tocsr()), np.diff(X.tocsc().indptr))


@pytest.mark.parametrize("weighted", [False, True])
def test_column_statistics_add_up_over_pieces_of_rows(weighted, rng):
    X = scattered(20_000, 40, 700_000)[0].toarray()
    X[:, 3] += 1e9
    weights = rng.integers(3, size=len(X)) if weighted else None
    found, expected = (StandardScaler(with_mean=False).fit(form, None, weights) for form in (sparse.csr_array(X), X))
    assert_allclose([found.mean_, found.scale_], [expected.mean_, expected.scale_], rtol=1e-11)


@given(
    st.integers(1, 12),
    st.sampled_from(["plain", "offset", "constant", "copy", "near copy", "perfect fit", "far y", "tenths"]),
    st.booleans(),
)
def test_float64_sums_of_entries_are_exact_or_make_way(p, kind, weighted):
    rng = np.random.default_rng(p)
    X = rng.standard_normal((80, p + 2)) * (rng.random((80, p + 2)) < 0.6)
    X[:, 0] = {"offset": X[:, 0] + 1e6, "constant": 0.1, "copy": X[:, 1], "tenths": (X[:, 0] > 0) / 10}.get(
        kind, X[:, 1] + 1e-7 * X[:, 0] if kind == "near copy" else X[:, 0]
    )
    y = X[:, 1:].sum(axis=1) + (kind != "perfect fit") * rng.standard_normal(80) + 1e9 * (kind == "far y")
    counts = rng.integers(3, size=80) if weighted else np.ones(80, int)
    with routes.forcing(routes.SPARSE_FLOAT64_SUMS):
        model = LinearRegression().fit(sparse.csr_array(X), y, counts if weighted else None)
    X, y = np.repeat(X, counts, axis=0), np.repeat(y, counts)
    assert standardised_error(model.coef_, exact_fit(X, y)[0], X, y) < (1e-8 if kind == "near copy" else 1e-11)
    assert kind not in ("plain", "tenths") or routes.SPARSE_FLOAT64_SUMS in model.solver_


def test_long_float64_sums_keep_their_digits_on_any_threads():
    X, y = scattered(150_000, 150, 900_000)
    X.data[:] = 0.1
    one, three = (LinearRegression(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    with routes.forcing(routes.SPARSE_SUMS):
        exact = LinearRegression().fit(X, y)
    assert one.solver_.startswith(routes.SPARSE_FLOAT64_SUMS)
    assert_array_equal(line(one), line(three))
    assert_allclose(line(one), line(exact), atol=1e-12 * np.abs(exact.coef_).max(), rtol=0)


def tall(kind):
    X, y = scattered(6000, 900, 40_000)
    first, second = X[:, [0]], X[:, [1]]
    added = {
        "independent": [],
        "empty and constant": [0 * first, np.full((6000, 1), 3.0)],
        "copies": [first, 1e3 * second],
        "sum": [first + second],
        "near copy": [first + 1e-7 * scattered(6000, 1, 50, seed=1)[0]],
        "float32 copy": [first * 0.3],
    }[kind]
    X = sparse.hstack([X, *map(sparse.csr_array, added)], format="csr")
    return X.astype(np.float32) if "float32" in kind else X, y


@pytest.mark.parametrize("kind", ["independent", "empty and constant", "copies", "sum", "near copy", "float32 copy"])
def test_tall_least_squares_by_iteration_is_the_tables(kind):
    X, y = tall(kind)
    weights = np.arange(len(y)) % 5
    model = LinearRegression().fit(X, y, weights)
    with routes.forcing(routes.TABLE):
        expected = LinearRegression().fit(X, y, weights)
    assert (model.solver_ == routes.CONJUGATE_GRADIENTS) == (kind not in ("near copy", "float32 copy"))
    assert model.rank_ == expected.rank_ == 900 + (kind == "near copy")
    assert_allclose(line(model), line(expected), atol=1e-10)


def test_a_fit_by_iteration_still_has_its_summary_and_its_stream():
    X, y = tall("independent")
    model = pickle.loads(pickle.dumps(LinearRegression().fit(X[:5900], y[:5900])))
    assert model.solver_ == routes.CONJUGATE_GRADIENTS
    with routes.forcing(routes.TABLE):
        first, whole = LinearRegression().fit(X[:5900], y[:5900]), LinearRegression().fit(X, y)
    assert_allclose(model.summary().cov, first.summary().cov, atol=1e-12)
    assert_allclose(line(model.partial_fit(X[5900:], y[5900:])), line(whole), atol=1e-10)


@pytest.mark.parametrize("alpha", [1.0, 1e-3])
@pytest.mark.parametrize("shape", [(300, 3000), (300, 200_000), (3000, 300)])
def test_ridge_on_documents_is_optimal_for_each_target(shape, alpha, rng):
    X, y = documents(*shape, 30)
    Y, weights = np.column_stack([y, 0 * y, rng.normal(size=(len(y), 3))]), rng.uniform(0.5, 2, len(y))
    with routes.forcing(routes.CONJUGATE_GRADIENTS):
        together, alone = Ridge(alpha).fit(X, Y, weights), Ridge(alpha).fit(with_indices(X, np.int64), y, weights)
    assert together.solver_ == alone.solver_ == routes.CONJUGATE_GRADIENTS
    assert slope(together, X, Y, weights) < 1e-10
    assert_allclose(together.coef_[0], alone.coef_, atol=1e-9)


def test_iteration_has_the_same_bits_on_any_threads():
    X, y = documents(6000, 5000, 60)
    one, three = (Ridge(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    assert_array_equal(line(one), line(three))
    assert slope(one, X, y) < 1e-10


def test_sgd_on_documents_reaches_the_ridge():
    X, y = documents(2000, 20_000, 30)
    model = SGDRegressor(alpha=1e-3, tol=1e-6, random_state=0).fit(X, y)
    assert_allclose(model.predict(X), Ridge(2.0).fit(X, y).predict(X), atol=1e-3)


@pytest.mark.parametrize("n_full", [0, 3, 40])
def test_columns_that_are_not_centred_do_not_slow_sgd(n_full, rng):
    X, y = scattered(4000, 400, 100_000)
    full = rng.normal(3, 1, (4000, n_full))
    X, y = sparse.hstack([abs(X), sparse.csr_array(full)], format="csr"), y + full.sum(axis=1)
    model = SGDRegressor(random_state=0).fit(X, y)
    assert model.solver_ == routes.SPARSE_STEPS
    assert model.n_iter_ < 25
    assert_allclose(model.predict(X), LinearRegression().fit(X, y).predict(X), atol=2e-3 * y.std())


@given(st.sampled_from([None, "l1", "l2", "elasticnet"]), st.sampled_from([0.01, 4.0]), st.sampled_from([0, 1, 70]))
def test_lazy_steps_are_the_dense_ones(penalty, alpha, average):
    X, y = scattered(120, 40, 500)
    alpha = min(alpha, 0.01) if penalty in ("l1", "elasticnet") else alpha
    options = {"learning_rate": "constant", "eta0": 0.05, "max_iter": 3, "tol": None, "random_state": 0}
    lines = []
    for route in routes.SPARSE_STEPS, routes.DENSE_STEPS:
        with routes.forcing(route):
            model = SGDRegressor(penalty=penalty, alpha=alpha, average=average, **options)
            lines.append(line(model.fit(with_indices(X, np.int64 if average else np.int32), y)))
    # Between its entries, a coefficient that an L1 penalty draws in is averaged as if it fell evenly.
    assert_allclose(*lines, atol=1e-4 if average and penalty in ("l1", "elasticnet") else 1e-10)


@pytest.mark.parametrize("alpha", [0.0, 1.0])
@pytest.mark.parametrize("form", ["one-hot", "listed"])
def test_many_factors_with_few_rows_are_fitted_from_the_rows(alpha, form):
    """Their levels have far more pairs than the rows have entries."""
    rng = np.random.default_rng(0)
    codes, y = rng.permuted(np.tile(np.arange(400)[:, None] % 30, 30), axis=0), rng.normal(size=400)
    dummies = np.eye(30)[codes].reshape(400, -1)
    X, options = (
        (sparse.csr_array(dummies), {}) if form == "one-hot" else (codes, {"categorical_features": [*range(30)]})
    )
    model = (Ridge(alpha, **options) if alpha else LinearRegression(**options)).fit(X, y)
    centred = dummies - dummies.mean(axis=0)
    gram = centred @ centred.T
    expected = gram @ np.linalg.solve(gram + alpha * np.eye(400) + 1, y - y.mean()) + y.mean()
    assert "level" not in model.solver_
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-7)


@pytest.mark.kernels
@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_array])
def test_wide_ridge_with_empty_thin_and_crowded_columns(index, layout):
    rng = np.random.default_rng(1)
    values, y = rng.normal(size=(37, 200)) * (rng.random((37, 200)) < np.linspace(0, 1, 200) ** 3), rng.normal(size=37)
    X = layout(values)
    X.indices, X.indptr = X.indices.astype(index), X.indptr.astype(index)
    model = Ridge(0.5, fit_intercept=False).fit(X, y)
    assert model.solver_ == "row-gram"
    expected = values.T @ np.linalg.solve(values @ values.T + 0.5 * np.eye(37), y)
    np.testing.assert_allclose(model.coef_, expected, atol=1e-12)


@pytest.mark.parametrize("extra", ["none", "duplicate", "nearly"])
def test_iteration_finds_the_rank_and_least_norm_of_whole_sets_of_dummies(extra):
    """A further dependency, or a set that only nearly adds up, is left to a table."""
    rng = np.random.default_rng(2)
    values = np.hstack([np.eye(25)[rng.integers(25, size=(4000, 40))].reshape(4000, -1), rng.normal(size=(4000, 2))])
    values[:, -1] = values[:, 0] if extra == "duplicate" else values[:, -1]
    values[:, 0] *= 1 + 1e-4 * rng.normal(size=4000) * (extra == "nearly")
    # With the probe they must fit in one pass, or the planner finds a table cheaper.
    y = rng.normal(size=(4000, min(2, SANDWICH_VECTORS - 1)))
    model = LinearRegression().fit(sparse.csr_array(values), y)
    assert (model.solver_ == "conjugate-gradients") == (extra == "none")
    assert model.rank_ == {"none": 962, "duplicate": 961, "nearly": 963}[extra]
    assert np.abs(values.T @ (y - model.predict(values))).max() < 1e-7
    assert_allclose(model.coef_[:, 25:1000].reshape(-1, 39, 25).sum(axis=2), 0, atol=1e-9)


@pytest.mark.parametrize(
    ("options", "unit"),
    [
        ({}, 1.0),
        ({}, 1e-170),
        ({"average": 30}, 1e150),
        ({"alpha": 0.01, "penalty": "elasticnet"}, 1.0),
        ({"fit_intercept": False}, 1.0),
        ({"eta0": 1e-4}, 1.0),
        ({"eta0": 0.1, "alpha": 0.5}, 0.01),
    ],
)
def test_short_chunks_step_as_if_on_every_column(options, unit, monkeypatch):
    X, y = documents(200, 30_000, 12)
    X, weights = sparse.hstack([X, 50 + y[:, None]], "csr") * unit, np.arange(200) % 4

    def streamed():
        model = SGDRegressor(random_state=0, **options)
        for start in range(0, 200, 20):
            rows = slice(start, start + 20)
            model.partial_fit(X[rows], y[rows], weights[rows], decay=0.9)
        return model

    assert plan.skips_absent_columns(Features([X[:20]], 20, 30_001, is_sparse=True), "eta0" not in options)
    quick = streamed()
    monkeypatch.setattr(plan, "skips_absent_columns", lambda *_: False)
    whole = streamed()
    for name in "coef_", "intercept_", "loss_history_", "column_means_", "column_stds_", "t_", "n_averaged_":
        if (expected := getattr(whole, name)) is not None:
            assert_allclose(getattr(quick, name), expected, rtol=1e-8, err_msg=name)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("gap", [1.0, 1e-5, 0.0])
@pytest.mark.parametrize("n_empty", [0, 3])
def test_wide_iteration_only_where_the_rank_is_clear(n_empty, gap, fit_intercept, monkeypatch):
    monkeypatch.setattr(plan, "_affordable_iterations", lambda *_: 500)
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, (100, 900)) * (rng.random((100, 900)) < 0.03) * rng.uniform(1, 4, 900)
    X[0], X[2 : 2 + n_empty] = X[1] + gap * X[0], 0.0
    y, weights = rng.normal(3, 1, (100, 2)), rng.uniform(0.5, 2, 100)
    model = LinearRegression(fit_intercept=fit_intercept).fit(sparse.csr_array(X), y, weights)
    X, y = ((v - np.average(v, 0, weights) * fit_intercept) * np.sqrt(weights)[:, None] for v in (X, y))
    coef, _, rank, _ = np.linalg.lstsq(X, y, rcond=1e-11)
    assert (model.solver_ == routes.CONJUGATE_GRADIENTS) == (gap in (0, 1))
    assert model.rank_ == rank
    assert_allclose(model.coef_, coef.T, atol=1e-8 * np.abs(coef).max())


def test_repeated_documents_are_iterated_on_when_the_row_gram_is_singular():
    X, y = documents(400, 2_000, 30)
    X = X[np.arange(400) % 390]
    model = LinearRegression().fit(X, y)
    coef, _, rank, _ = np.linalg.lstsq(X.toarray() - X.mean(axis=0), y - y.mean(), rcond=1e-11)
    assert (model.solver_, model.rank_) == (routes.CONJUGATE_GRADIENTS, rank)
    assert_allclose(model.coef_, coef, atol=1e-8 * np.abs(coef).max())
