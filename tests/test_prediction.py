import numpy as np
import pytest
from scipy import sparse

from fastlr._core.data import Features
from fastlr._core.prediction import predict
from fastlr._inputs.data import as_features
from fastlr._kernels import predict_row, predict_small

pytestmark = pytest.mark.kernels

FORMS = {
    "C": lambda X: as_features(X),
    "Fortran": lambda X: as_features(np.asfortranarray(X)),
    "float32": lambda X: as_features(X.astype(np.float32)),
    "strided": lambda X: as_features(np.repeat(X, 2, axis=1)[:, ::2]),
    "reversed": lambda X: as_features(X[::-1].copy()[::-1]),
    "columns": lambda X: Features([column.copy() for column in X.T], *X.shape),
    "CSR": lambda X: as_features(sparse.csr_array(X)),
    "CSC": lambda X: as_features(sparse.csc_array(X)),
}


def problem(n_rows, n_columns, n_targets=None):
    """Small integers, so that every order of summation gives the exact answer."""
    rng = np.random.default_rng(n_rows * n_columns)
    X = rng.integers(-3, 4, (n_rows, n_columns)).astype(float)
    if n_targets is None:
        return X, rng.integers(-9, 9, n_columns).astype(float), 0.5
    return X, rng.integers(-9, 9, (n_targets, n_columns)).astype(float), np.arange(n_targets) + 0.5


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_targets", [None, 1, 3, 20])
def test_every_form_gives_the_exact_product(form, n_targets):
    for shape in [(1, 1), (3, 2), (7, 8), (1030, 5), (2501, 37)]:
        X, coef, intercept = problem(*shape, n_targets)
        predicted = predict(FORMS[form](X), coef, intercept, None)
        np.testing.assert_array_equal(predicted, X @ coef.T + intercept, strict=True)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_targets", [None, 20])
@pytest.mark.parametrize(("value", "words"), [(np.nan, "NaN"), (-np.inf, "inf")])
def test_a_bad_cell_is_refused_even_under_a_zero_coefficient(form, n_targets, value, words):
    X, coef, intercept = problem(21, 11, n_targets)
    X[20, 9], coef[..., 9] = value, 0.0
    with pytest.raises(ValueError, match=f"{words}.*row 20, column 9"):
        predict(FORMS[form](X), coef, intercept, None)


def test_threads_and_entry_points_give_the_same_bits():
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(60_001, 21)), rng.normal(size=21)
    alone = predict(as_features(X), coef, 0.1, 1)
    np.testing.assert_array_equal(predict(as_features(X), coef, 0.1, 3), alone)
    np.testing.assert_array_equal(predict_small(X[:9], coef, 0.1), alone[:9])
    assert predict_row(X[5], coef, 0.1) == predict_row(X[5].tolist(), coef, 0.1) == alone[5]


@pytest.mark.parametrize("dtype", [float, np.float32, np.int8, np.int64])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("n_targets", [None, 2])
def test_small_arrays_take_the_short_path(dtype, order, n_targets):
    X, coef, intercept = problem(6, 11, n_targets)
    predicted = predict_small(X.astype(dtype, order=order), coef, intercept)
    np.testing.assert_array_equal(predicted, X @ coef.T + intercept, strict=True)


def test_one_row_takes_the_short_path():
    X, coef, intercept = problem(2, 11)
    x = X[0]
    for row in [x, x.astype(np.float32), np.asfortranarray(X)[0], list(x), tuple(map(int, x))]:
        assert predict_row(row, coef, intercept) == x @ coef + intercept


@pytest.mark.parametrize(
    "x",
    [
        np.ones(3),
        np.array([1.0, np.nan]),
        np.array([np.inf, 1.0]),
        np.ones(2, dtype=">f8"),
        np.ones(2, dtype=complex),
        np.ones(2, dtype=np.float16),
        np.ma.masked_array([1.0, 2.0], [False, True]),
        np.ones((2, 2)),
    ],
)
def test_unusual_arrays_are_left_to_the_general_path(x):
    coef = np.array([0.0, 0.0])
    assert predict_row(x, coef, 0.0) is None
    assert predict_small(x[None], coef, 0.0) is None


@pytest.mark.parametrize("x", [[1.0], [1.0, None], [1.0, "2"], [1, 10**400], "ab", None])
def test_unusual_sequences_are_left_to_the_general_path(x):
    assert predict_row(x, np.ones(2), 0.0) is None


@pytest.mark.parametrize(
    ("coef", "intercept"),
    [([1.0, 2.0], 0.0), (np.ones(2, int), 0.0), (np.ones(4)[::2], 0.0), (np.ones((3, 2)), np.ones(2))],
)
def test_unusual_models_are_left_to_the_general_path(coef, intercept):
    assert predict_row(np.ones(2), coef, intercept) is None
    assert predict_small(np.ones((1, 2)), coef, intercept) is None
