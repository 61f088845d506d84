import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastlr import LinearRegression, Ridge
from hard_inputs import DEPENDENT, FULL_RANK, base_problem
from oracle import exact_fit, standardised_error
from reference_data import NIST_SETS, correct_digits, nist

pytestmark = pytest.mark.kernels
HARD = FULL_RANK | DEPENDENT


def assert_exact(model, X, y, weights=None, alpha=0.0, tolerance=1e-9, exact=None):
    coef, intercept, rank = exact or exact_fit(X, y, weights, alpha=alpha, fit_intercept=model.fit_intercept)
    assert standardised_error(model.coef_, coef, X, y, weights, model.fit_intercept) < tolerance
    assert model.intercept_ == pytest.approx(intercept, abs=tolerance * (y.std() + np.abs(X[0] * coef).sum()))
    assert getattr(model, "rank_", rank) == rank


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", HARD)
def test_hard_inputs_are_exact_on_every_route(kind, weighted, fit_intercept, rng):
    X, y = base_problem(p=14)
    X = HARD[kind](X)
    if kind == "both ends of the range":
        X = X[:, :5]  # more would only slow the oracle
    weights = rng.uniform(0, 3, len(y)) * (rng.random(len(y)) < 0.8) if weighted else None
    exact = exact_fit(X, y, weights, fit_intercept=fit_intercept)
    # Repeating the rows keeps the answer and moves the fit from the small route to the large ones.
    for copies in (1, 100):
        model = LinearRegression(fit_intercept=fit_intercept).fit(
            np.tile(X, (copies, 1)), np.tile(y, copies), None if weights is None else np.tile(weights, copies)
        )
        assert_exact(model, X, y, weights, exact=exact)


@pytest.mark.parametrize("extra", [60, 150, 530])
@pytest.mark.parametrize("kind", HARD)
def test_hard_columns_among_many(kind, extra, rng):
    """Each added column is +1 and -1 on two copies of the rows: orthogonal to all else, with a known coefficient."""
    X, y = base_problem()
    X = HARD[kind](X)
    coef, intercept, rank = exact_fit(X, y)
    signs = rng.choice([-1.0, 1.0], (4 * len(y), extra)).astype(X.dtype)
    order = rng.permutation(X.shape[1] + extra)
    wide = np.column_stack([np.tile(X, (8, 1)), np.vstack([signs, -signs])])[:, order]
    exact = np.append(coef, np.zeros(extra))[order], intercept, rank + extra
    assert_exact(LinearRegression().fit(wide, np.tile(y, 8)), wide, np.tile(y, 8), exact=exact)


@pytest.mark.parametrize("alpha", [1e-9, 1.0, 1e7])
@pytest.mark.parametrize("kind", sorted(set(HARD) - {"squares underflow", "both ends of the range"}))
def test_ridge_is_exact(kind, alpha):
    X, y = base_problem()
    X = HARD[kind](X)
    exact = exact_fit(X, y, alpha=alpha)
    assert_exact(Ridge(alpha).fit(X, y), X, y, exact=exact)
    assert_exact(Ridge(alpha * 128).fit(np.tile(X, (128, 1)), np.tile(y, 128)), X, y, exact=exact)


@pytest.mark.parametrize("scale", [1.0, 1e-200, 1e200])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_standardised_ridge_penalises_unit_variance_columns(scale, fit_intercept):
    X, y = base_problem()
    X = X * [1e4, 1, 1e-3] + [0, 3, 0]
    coef, _, _ = exact_fit(X, y, alpha=30 * X.var(axis=0), fit_intercept=fit_intercept)
    model = Ridge(30, standardize=True, fit_intercept=fit_intercept).fit(X * scale, y)
    assert_allclose(model.coef_ * scale, coef, rtol=1e-12)


@pytest.mark.parametrize("copies", [1, 50])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_column_in_other_units_is_dependent_despite_rounding(dtype, copies):
    X, y = base_problem()
    celsius = 20 + X[:, 0]
    data = np.column_stack([celsius, X[:, 1] * 1e-12, X[:, 2] * 1e9, celsius * 1.8 + 32]).astype(dtype)
    coef, _, _ = exact_fit(data[:, :3], y)
    model = LinearRegression().fit(np.tile(data, (copies, 1)), np.tile(y, copies))
    assert model.rank_ == 3
    share = coef[0] / (1 + 1.8**2)
    assert_allclose(model.coef_, [share, coef[1], coef[2], 1.8 * share], rtol=1e4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("copies", [1, 300, 30_000])
@pytest.mark.parametrize("name", NIST_SETS)
def test_nist_within_one_digit_of_the_limit(name, copies):
    problem = nist(name)
    first = 0 if problem.fit_intercept else 1

    def digits(coef, intercept):
        return correct_digits(np.append(intercept, coef)[first:], problem.estimates)

    limit = digits(*exact_fit(problem.X, problem.y, fit_intercept=problem.fit_intercept)[:2])
    model = LinearRegression(fit_intercept=problem.fit_intercept)
    model.fit(np.tile(problem.X, (copies, 1)), np.tile(problem.y, copies))
    assert digits(model.coef_, model.intercept_) > limit - 1


def test_california(california):
    X, y = california
    assert LinearRegression().fit(X, y).score(X, y) == pytest.approx(0.637, abs=5e-4)
    X = X.assign(product=X["median_income"] * X["households"] * 1e4)
    assert LinearRegression().fit(X, y).score(X, y) == pytest.approx(0.641, abs=5e-4)


def test_prostate(prostate):
    X, y, train = prostate
    model = LinearRegression().fit(X[train], y[train])
    test_mse = np.mean((model.predict(X[~train]) - y[~train]) ** 2)
    assert_allclose([model.intercept_, model.coef_[0], test_mse], [2.464933, 0.679528, 0.521274], atol=1e-6)


def test_a_million_float32_rows(rng):
    X = rng.integers(2005, 2026, (1_000_000, 3)).astype(np.float32)
    model = LinearRegression().fit(X, X @ np.float32([1, 2, 3]) + 5)
    assert_allclose([*model.coef_, model.intercept_], [1, 2, 3, 5], rtol=1e-14)


@pytest.mark.parametrize("scale", [1e-310, 1e-200, 1e200])
def test_balanced_columns_whose_squares_leave_the_range(scale):
    x = np.arange(-8.0, 9.0)
    model = LinearRegression().fit(x[:, None] * scale, 3 * x * scale)
    assert model.coef_[0] == pytest.approx(3, rel=1e-12)


@pytest.mark.parametrize("scale", [1e-300, 1e-60, 1e60, 1e300])
def test_the_scale_of_the_weights_and_of_y_does_not_matter(scale, rng):
    X, y = base_problem(3000, 8)
    weights = rng.uniform(0.5, 2, len(y))
    expected = LinearRegression().fit(X, y, weights).coef_
    assert_allclose(LinearRegression().fit(X, y, weights * scale).coef_, expected, atol=1e-13)
    assert_allclose(LinearRegression().fit(X, y * scale, weights).coef_ / scale, expected, atol=1e-13)


@pytest.mark.parametrize("n", [200, 20_000])
def test_rows_of_no_weight_are_absent_however_wild(n):
    X, y = base_problem(n)
    weights = (np.arange(n) % 50 == 7).astype(float)
    X[:, 0] += 1e8
    X[weights == 0], y[weights == 0] = 1e300, -1e300
    assert_exact(LinearRegression().fit(X, y, weights), X[weights > 0], y[weights > 0])


@pytest.mark.parametrize("density", [0.3, 0.01])
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("model", [LinearRegression(), LinearRegression(fit_intercept=False), Ridge(3.0)])
def test_sparse_equals_dense(model, form, density, rng):
    X = rng.standard_normal((4000, 300)) * (rng.random((4000, 300)) < density) * np.logspace(0, 5, 300)
    X[:, :5] = rng.integers(5, size=(4000, 1)) == np.arange(5)
    X[:, 5], X[:, 6] = 0.1, 1.7e12 + np.arange(4000)
    Y = (X[:, 7:] / np.logspace(0, 5, 293)) @ rng.standard_normal((293, 2)) + rng.standard_normal((4000, 2))
    weights = rng.integers(0, 3, 4000) / 3
    expected = model.fit(X, Y, weights).coef_, getattr(model, "rank_", None)
    model.fit(form(X), Y, weights)
    assert_allclose(model.coef_ * X.std(axis=0), expected[0] * X.std(axis=0), atol=1e-10)
    assert getattr(model, "rank_", None) == expected[1]


shapes = st.tuples(st.integers(0, 2**32), st.sampled_from([3, 41, 257, 1031, 6007]), st.integers(1, 70))


def random_problem(seed, extra_rows, p):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 100, (p + extra_rows, p)).astype(float)
    return rng, X, X @ rng.standard_normal(p) + 30 * rng.standard_normal(len(X))


@given(shapes, st.integers(1, 20))
def test_several_targets_agree_with_lapack(shape, targets):
    rng, X, y = random_problem(*shape)
    Y = y[:, None] * rng.standard_normal(targets) + rng.standard_normal((len(y), targets))
    model = LinearRegression().fit(X, Y)
    expected = np.linalg.lstsq(np.column_stack([X, np.ones(len(X))]), Y, rcond=None)[0]
    assert_allclose(np.vstack([model.coef_.T, model.intercept_]), expected, rtol=1e-8, atol=1e-8)


@given(shapes, st.sampled_from("?bBhHiIlLfd"), st.sampled_from(["C", "F", "strided", "reversed"]))
def test_dtype_and_layout_do_not_change_the_answer(shape, dtype, layout):
    _, X, y = random_problem(shape[0], shape[1] + 30, shape[2])
    X = (X > 50 if dtype == "?" else X).astype(dtype)
    expected = LinearRegression().fit(X.astype(float), y)
    views = {
        "C": X,
        "F": np.asfortranarray(X),
        "strided": X.repeat(2, axis=1)[:, ::2],
        "reversed": X[::-1].copy()[::-1],
    }
    assert_allclose(LinearRegression().fit(views[layout], y).coef_, expected.coef_, rtol=1e-11, atol=1e-11)


@given(shapes)
def test_rescaling_shifting_and_permuting(shape):
    rng, X, y = random_problem(*shape)
    rows, columns = rng.permutation(len(X)), rng.permutation(X.shape[1])
    scale, shift = 2.0 ** rng.integers(-60, 60, X.shape[1]), rng.integers(-(10**10), 10**10, X.shape[1])
    changed = LinearRegression().fit(((X + shift) * scale)[np.ix_(rows, columns)], y[rows])
    assert_allclose(changed.coef_ * scale[columns], LinearRegression().fit(X, y).coef_[columns], atol=1e-10)


@given(shapes, st.sampled_from([LinearRegression(), Ridge(1e3), Ridge(5.0, standardize=True)]))
def test_integer_weights_equal_repeated_rows(shape, model):
    rng, X, y = random_problem(shape[0], shape[1] + shape[2] + 5, shape[2])
    counts = rng.integers(0, 4, len(y))
    counts[0] = 1
    weighted = model.fit(X, y, counts).coef_
    assert_allclose(weighted, model.fit(X.repeat(counts, axis=0), y.repeat(counts)).coef_, atol=1e-10)


@pytest.mark.parametrize("kind", ["plain", "nearly collinear", "every dummy", "powers of the year"])
@pytest.mark.parametrize("shape", [(150_001, 7), (20_003, 70), (1_500, 600)])
def test_same_bits_on_any_number_of_threads(shape, kind):
    X, y = base_problem(*shape)
    X = HARD[kind](X)
    one, *others = (LinearRegression(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2, 5))
    for other in others:
        assert_array_equal(other.coef_, one.coef_)
        assert other.intercept_ == one.intercept_
