"""Many targets give what each would give alone, by way of the blocked routes."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastlr import LinearRegression, Moments, Ridge
from hard_inputs import DEPENDENT, FULL_RANK, base_problem
from oracle import exact_fit, standardised_error

pytestmark = pytest.mark.kernels

HARD = FULL_RANK | DEPENDENT
FORMS = [np.asarray, np.asfortranarray, pd.DataFrame, sparse.csr_array, lambda X: X.astype(np.float32)]
OPTIONS = st.fixed_dictionaries({"fit_intercept": st.booleans(), "standardize": st.booleans()})


def drawn(n, p, k, noise=1.0):
    """Whole numbers in X, and skewed targets at many offsets and scales, of which one is constant."""
    rng = np.random.default_rng(n + p + k)
    X = rng.poisson(3.0, (n, p)) * 1.0
    Y = X[:, :3] @ rng.standard_normal((min(p, 3), k)) + noise * rng.exponential(size=(n, k))
    Y = (Y + rng.choice([0, 1e3], k)) * 10.0 ** rng.integers(-3, 4, k)
    Y[:, k // 2] = 0.1
    return X, Y, rng.integers(4, size=n) * 1.0


def assert_same_fits(model, alone, X, Y, weights, tolerance=1e-9):
    """`alone(target)` makes the model for one target."""
    predictions = model.predict(X)
    for target in {0, 1, Y.shape[1] // 2, Y.shape[1] - 1}:
        single, scale = alone(target).fit(X, Y[:, target], weights), np.abs(Y[:, target]).max()
        assert_allclose(model.coef_[target], single.coef_, atol=tolerance * scale)
        assert_allclose(predictions[:, target], single.predict(X), atol=tolerance * scale)


@given(
    st.sampled_from([(300, 70, 17), (9000, 3, 900), (200, 30, 410), (40, 90, 2), (60, 130, 50), (30, 60, 40)]),
    st.sampled_from(FORMS),
    st.sampled_from(FORMS[:3]),
    st.sampled_from([0.0, 2.0]),
    OPTIONS,
    st.booleans(),
)
def test_many_targets_are_separate_fits(shape, form, target_form, alpha, options, weighted):
    X, Y, weights = drawn(*shape)
    X, weights = form(X), weights if weighted else None
    model = Ridge(alpha, **options).fit(X, target_form(Y), weights)
    assert_same_fits(model, lambda _: Ridge(alpha, **options), X, Y, weights)


@pytest.mark.parametrize("alpha", [0.0, 0.5])
@pytest.mark.parametrize("kind", HARD)
def test_hard_inputs_are_exact(kind, alpha):
    X, y = base_problem(60, 6)
    X, Y = HARD[kind](X), np.column_stack([y, np.random.default_rng(0).standard_normal((60, 599))])
    model = (Ridge(alpha) if alpha else LinearRegression()).fit(X, Y)
    coef = exact_fit(X, y, alpha=alpha)[0]
    assert standardised_error(model.coef_[0], coef, X, y) < 1e-8
    assert alpha or model.rank_ == LinearRegression().fit(X, y).rank_


@pytest.mark.parametrize("shape", [(400, 60, 200), (50, 200, 40)])
def test_dummies_and_offsets_stay_blocked(shape):
    X, Y, _ = drawn(*shape)
    X[:, -4:], X[:, 4], X[:, 5] = np.eye(4)[np.arange(len(X)) % 4], X[:, 4] + 1e6, 7.0
    model = LinearRegression().fit(X, Y)
    assert model.solver_.endswith("blocked-cholesky")
    assert_same_fits(model, lambda _: LinearRegression(), X, Y, None)


def test_a_close_fit_among_many_keeps_its_residual():
    X, Y, _ = drawn(500, 60, 40)
    Y[:, -1] = X[:, 0] + 1e-9 * np.sin(np.arange(500))
    together, alone = LinearRegression().fit(X, Y).summary(target=39), LinearRegression().fit(X, Y[:, -1]).summary()
    assert_allclose(together.table["std_err"], alone.table["std_err"], rtol=1e-6)


def test_a_ridge_fit_keeps_moments_that_least_squares_can_use():
    X, Y, _ = drawn(500, 60, 40)
    X[:, 1] = X[:, 0] + 2.0**-20 * X[:, 1]
    model = LinearRegression().fit_moments(Ridge().fit(X, Y).moments_)
    assert_allclose(model.predict(X), LinearRegression().fit(X, Y).predict(X), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("scale", [1.0, 1e200, 1e-200])
def test_streams_and_extreme_units(scale):
    X, Y, weights = drawn(900, 60, 40)
    weights[:300] = 0
    parts = (Moments.from_data(X[rows], scale * Y[rows], weights[rows]) for rows in np.split(np.arange(900), 3))
    assert_same_fits(Ridge().fit_moments(sum(parts)), lambda _: Ridge(), X, scale * Y, weights)


def test_threads_change_no_bit():
    X, Y, _ = drawn(20_000, 20, 400)
    assert_array_equal(Ridge(n_jobs=1).fit(X, Y).coef_, Ridge(n_jobs=3).fit(X, Y).coef_)


def test_a_missing_target_is_named():
    X, Y, _ = drawn(400, 60, 500)
    Y[17, 433] = np.nan
    with pytest.raises(ValueError, match="row 17, column 433"):
        Ridge().fit(X, Y)


@given(
    st.sampled_from([1, 15, 16, 61, 3000]),
    st.sampled_from([1, 2, 9, 70]),
    st.sampled_from([1, 3, 4, 9, 25, 33, 100]),
    st.sampled_from([*FORMS, lambda X: X > 2, lambda X: X.astype(np.int16), lambda X: X[::-1], lambda X: X[:, ::-1]]),
)
def test_predictions_are_the_product(n, p, k, form):
    rng, model = np.random.default_rng(0), Ridge()
    model.coef_, model.intercept_, X = rng.standard_normal((k, p)), rng.standard_normal(k), form(drawn(n, p, 1)[0])
    values = X.toarray() if sparse.issparse(X) else np.array(X, float)
    assert_allclose(model.predict(X), values @ model.coef_.T + model.intercept_, atol=1e-11)
    values[-1, -1] = np.inf
    with pytest.raises(ValueError, match="infinite"):
        model.predict(values)


@given(
    st.sampled_from([(200, 30, 3), (200, 30, 60), (40, 90, 2), (40, 90, 60)]),
    st.sampled_from(FORMS),
    st.sampled_from([2, 60]),
    OPTIONS,
    st.booleans(),
)
def test_a_penalty_for_each_target(shape, form, distinct, options, weighted):
    X, Y, weights = drawn(*shape)
    X, weights = form(X), weights if weighted else None
    alphas = np.resize(np.append(0.0, np.logspace(-3, 5, distinct - 1)), shape[2])
    model = Ridge(alphas, **options).fit(X, Y, weights)
    assert_same_fits(model, lambda target: Ridge(alphas[target], **options), X, Y, weights, 1e-8)


@pytest.mark.parametrize("levels", [0, 5, 600])
@pytest.mark.parametrize("positive", [False, True])
def test_a_penalty_for_each_target_with_factors_bounds_and_streams(positive, levels):
    X, Y, _ = drawn(1500, 3, 4)
    X, alphas = pd.DataFrame(X, columns=list("abc")), [3.0, 500.0, 3.0, 40.0]
    if levels:
        X["level"] = pd.Categorical(np.arange(1500) % levels)
    model = Ridge(alphas, positive=positive).fit(X[:700], Y[:700]).partial_fit(X[700:], Y[700:])
    assert_same_fits(
        model, lambda target: Ridge(alphas[target], positive=positive), X, Y, None, 1e-4 if positive else 1e-8
    )


def test_penalties_must_match_the_targets():
    with pytest.raises(ValueError, match="one for each column of y"):
        Ridge([1.0, 2.0]).fit(*drawn(20, 2, 3)[:2])


@pytest.mark.parametrize("k", [15, 16, 40, 200])
@pytest.mark.parametrize("p", [3, 17, 48, 60])
def test_counts_of_targets_on_either_side_of_the_blocked_route(p, k):
    X, Y, _ = drawn(3000, p, k)
    expected = np.linalg.lstsq(X - X.mean(axis=0), Y - Y.mean(axis=0), rcond=None)[0].T
    scale = Y.std(axis=0)[:, None] + 1e-3
    assert_allclose(LinearRegression().fit(X, Y).coef_ / scale, expected / scale, atol=1e-9)
