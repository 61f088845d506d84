"""The float64 pass, the Cholesky factor and the one-call fit, at the edges of their blocks, tiles and layouts."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastlr
import oracle
from fastlr._core import routes
from fastlr._core.moments.factor import TableFactor
from fastlr._core.moments.reading import exact_moments, fast_moments
from fastlr._core.moments.table import MomentTable
from fastlr._inputs.data import as_dataset

pytestmark = pytest.mark.kernels

FORMS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "frame": lambda X: pd.DataFrame({f"x{j}": column.copy() for j, column in enumerate(X.T)}),
    "leading columns": lambda X: np.hstack([X, np.full_like(X, 99)])[:, : X.shape[1]],
    "every other column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed rows": lambda X: X[::-1].copy()[::-1],
}


def assert_moments(table, X, Y, weights):
    values = np.column_stack([X, Y]).astype(np.longdouble)
    w = np.ones(len(X)) if weights is None else weights
    mean = np.average(values, axis=0, weights=w)
    centred = values - mean
    cross, p = (centred.T * w) @ centred, X.shape[1]
    norms = np.sqrt(cross.diagonal()) + 1e-3
    assert table.n_rows == np.count_nonzero(w)
    assert table.weight == pytest.approx(w.sum(), rel=1e-14)
    assert table.log_weight == pytest.approx(np.log(w[w > 0]).sum(), rel=1e-12, abs=1e-10)
    np.testing.assert_allclose(table.mean, mean.astype(float), rtol=1e-14, atol=1e-12)
    np.testing.assert_array_equal(table.gram, table.gram.T)
    assert np.abs((np.hstack([table.gram, table.cross]) - cross[:p]) / np.outer(norms[:p], norms)).max() < 1e-13
    assert np.abs((table.squares - cross.diagonal()) / norms**2).max() < 1e-13


@settings(max_examples=250)
@given(
    n=st.sampled_from([1, 7, 16, 17, 159, 160, 161, 333, 768, 1601]),
    p=st.integers(1, 18),
    targets=st.sampled_from([1, 1, 2, 7]),
    form=st.sampled_from(list(FORMS)),
    dtype=st.sampled_from(["float64", "float64", "float32", "int32"]),
    is_weighted=st.booleans(),
    is_indexed=st.booleans(),
)
def test_sums_of_few_columns(n, p, targets, form, dtype, is_weighted, is_indexed):
    rng = np.random.default_rng([n, p])
    X = (rng.standard_t(3, (n, p)) * 10 + rng.integers(-1000, 1000, p)).astype(dtype)
    Y = rng.exponential(size=(n, targets)) + 50
    weights = rng.exponential(size=n) * (np.arange(n) % 5 != 1) if is_weighted else None
    rows = np.append(rng.integers(n, size=n // 2), 0) if is_indexed else np.arange(n)
    table = fast_moments(as_dataset(FORMS[form](X), Y, weights), 1, rows if is_indexed else None)
    assert_moments(table, X[rows], Y[rows], weights[rows] if is_weighted else None)


def test_lags_that_share_their_memory(rng):
    series = rng.normal(size=1003).cumsum()
    X, y = np.lib.stride_tricks.sliding_window_view(series[:-1], 3), series[3:]
    assert_moments(fast_moments(as_dataset(X, y), 1), X, y, None)


@pytest.mark.parametrize("n", [65_536, 65_537, 200_003])
def test_long_sums_are_merged_from_runs(rng, n):
    X, y = 1.7e9 + np.arange(n)[:, None] * 0.37, rng.normal(size=n)
    weights = rng.random(n) * (np.arange(n) > n // 2)
    for w in None, weights:
        assert_moments(fast_moments(as_dataset(X, y, w), 2), X, y, w)


@pytest.mark.parametrize("row", [0, 4_990, 5_002])
@pytest.mark.parametrize("order", "CF")
def test_a_missing_value_surfaces_under_a_weight_of_zero(rng, row, order):
    X, weights = np.array(rng.normal(size=(5_003, 6)), order=order), np.ones(5_003)
    X[row, 5], weights[row] = np.nan, 0.0
    with pytest.raises(ValueError, match=f"row {row}, column 5"):
        fastlr.LinearRegression().fit(X, X[:, 0], weights)


@pytest.mark.parametrize("row", [None, 0, 9_000, 20_002])
@pytest.mark.parametrize("weight", [None, 0.0, 2.0])
def test_one_row_breaks_a_dependency_among_dummies(rng, row, weight):
    X = np.column_stack([rng.normal(size=20_003), np.eye(3)[rng.integers(3, size=20_003)]])
    y, weights = rng.normal(size=20_003), None if weight is None else np.ones(20_003)
    if row is not None:
        X[row, 2] += 1e-7
        if weight is not None:
            weights[row] = weight
    model = fastlr.LinearRegression().fit(X, y, weights)
    assert model.rank_ == (3 if row is None or weight == 0 else 4)
    assert model.rank_ == 4 or model.solver_.startswith("repaired-sums")


def test_a_table_that_threads_fill(rng):
    X, Y = rng.normal(size=(300, 531)) + 5, rng.normal(size=(300, 2))
    table, centred = fast_moments(as_dataset(X, Y), 3), X - X.mean(axis=0)
    np.testing.assert_allclose(np.hstack([table.gram, table.cross]), centred.T @ np.hstack([centred, Y]), atol=1e-10)
    np.testing.assert_array_equal(table.gram, table.gram.T)
    np.testing.assert_array_equal(table.cells, fast_moments(as_dataset(X, Y), 1).cells)


@pytest.mark.parametrize("p", [1, 7, 8, 9, 95, 96, 97, 203, 700])
def test_the_factor_solves_and_sets_copies_aside(rng, p):
    X = rng.normal(size=(2 * p + 20, p)) * 10.0 ** rng.integers(-3, 4, p)
    copies = list(range(5, p, 45))
    X[:, copies] = X[:, [j // 2 for j in copies]]
    gram, kept = X.T @ X, np.delete(np.arange(p), copies)
    factor, coef = TableFactor(MomentTable.of_gram(gram), 3), np.zeros(p)
    coef[kept] = rng.normal(size=len(kept)) / X.std(axis=0)[kept]
    assert factor.aside == copies
    np.testing.assert_allclose(factor.solve((gram @ coef)[None])[0] * X.std(axis=0), coef * X.std(axis=0), atol=1e-10)
    np.testing.assert_array_equal(factor.upper, TableFactor(MomentTable.of_gram(gram), 1).upper)


@given(
    n=st.sampled_from([5, 40, 400]),
    p=st.integers(1, 11),
    alpha=st.sampled_from([0.0, 3.0]),
    fit_intercept=st.booleans(),
    is_weighted=st.booleans(),
    has_constant=st.booleans(),
)
def test_a_small_fit_is_the_usual_one(n, p, alpha, fit_intercept, is_weighted, has_constant):
    rng = np.random.default_rng([n, p])
    X = (rng.exponential(size=(n, p)) + 3) * 10.0 ** rng.integers(-2, 3, p)
    if has_constant:
        X[:, 0] = 1.0
    y, weights = X @ (1 / X.mean(axis=0)) + rng.normal(size=n), rng.integers(1, 4, n) if is_weighted else None
    model = fastlr.Ridge(alpha, fit_intercept=fit_intercept).fit(X, y, weights)
    expected = oracle.exact_fit(X, y, weights, alpha=alpha, fit_intercept=fit_intercept)[0]
    assert oracle.standardised_error(model.coef_, expected, X, y, weights, fit_intercept) < 1e-12
    with routes.forcing(routes.TABLE):
        usual = fastlr.Ridge(alpha, fit_intercept=fit_intercept).fit(X, y, weights)
    np.testing.assert_array_equal(model.moments_.source.cells, usual.moments_.source.cells)
    np.testing.assert_allclose(model.predict(X), usual.predict(X), rtol=0, atol=1e-13 * np.abs(y).max())


@pytest.mark.parametrize("kind", ["float32", "centred", "offset", "mixed"])
def test_exact_sums_whether_or_not_the_shift_rounds(rng, kind):
    X, y = rng.normal(size=(150, 19)), rng.normal(size=150)
    X = {"float32": X.astype(np.float32), "centred": X, "offset": X + 2.5, "mixed": X + 2.5 * (np.arange(19) == 9)}[
        kind
    ]
    found, expected = exact_moments(as_dataset(X, y), 1).exact_parts()[0], oracle.exact_moments(X, y)[2][:-1]
    exactly = np.vectorize(Fraction, otypes=[object])
    assert np.abs(exactly(found[:, 0]) + exactly(found[:, 1]) - expected).max() < 150 * 1e-28


@pytest.mark.parametrize("p", [12, 60])
def test_one_step_of_refinement_gives_the_last_digit(rng, p):
    """Whole numbers have exact sums, so all that is left is the error of the solve."""
    X = rng.integers(-9, 10, (1_000, p)).cumsum(axis=1).astype(float)
    y = X[:, 0] + rng.integers(-99, 100, 1_000)
    model = fastlr.LinearRegression().fit(X, y)
    with routes.forcing(routes.EXACT_SUMS, routes.ELIMINATION):
        exact = fastlr.LinearRegression().fit(X, y)
    assert model.solver_ == "float64-sums/cholesky"
    np.testing.assert_allclose(model.coef_, exact.coef_, rtol=3e-16)
