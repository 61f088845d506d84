"""Bad input gets an error that names the cause and the place, and the model stays as it was."""

import datetime
import io
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
import scipy.sparse as sp

from fastlr import LinearRegression, NotFittedError, Ridge, StandardScaler, fit_grouped, fit_rolling

X = np.random.default_rng(0).normal(size=(4, 2))
y = np.array([1.0, 2.0, 4.0, 3.0])
DAYS = [datetime.date(2020, 1, day) for day in range(1, 5)]
SPANS = [datetime.timedelta(day) for day in range(4)]
WORDS = ["w", "x", "y", "z"]
GAP = [1, 2, None, 4]
FLAG_GAP = [True, False, None, True]


def assert_refused(error, match, X=X, y=y, weights=None):
    model = LinearRegression().fit([[0], [1]], [1, 3])
    before = dict(vars(model))
    for call in (model.fit, LinearRegression().partial_fit):
        with pytest.raises(error, match=match):
            call(X, y, weights)
    assert vars(model).keys() == before.keys()
    assert all(getattr(model, name) is value for name, value in before.items())


def frame_with(column):
    build = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}
    return build[type(column).__module__.partition(".")[0]]({"good": X[:, 0], "bad": column})


def with_cell(value, dtype=object):
    values = X.astype(dtype)
    values[2, 1] = value
    return values


@pytest.mark.parametrize(
    "column",
    [
        *(pd.Series(GAP, dtype=dtype) for dtype in ("f8", "O", "Int64", "Float32", "int64[pyarrow]", "Sparse[float]")),
        *(pd.Series(FLAG_GAP, dtype=dtype) for dtype in ("boolean", "bool[pyarrow]")),
        pd.Series([1, 2, pd.NA, 4]),
        *(kind(values) for kind in (pl.Series, pa.array) for values in (GAP, FLAG_GAP, [1.5, 2.5, None, 0.5])),
        pa.chunked_array([GAP[:2], GAP[2:]]),
    ],
)
def test_missing_values_in_frames_and_series(column):
    assert_refused(ValueError, "X has a missing value .* in row 2, column 'bad'", frame_with(column))
    assert_refused(ValueError, "y has a missing value .* in row 2", y=column)
    assert_refused(ValueError, "sample_weight has a missing value .* in row 2", weights=column)


@pytest.mark.parametrize(
    ("values", "what"),
    [
        (with_cell(np.nan, float), "a missing"),
        (with_cell(None), "a missing"),
        (with_cell(None).tolist(), "a missing"),
        (np.ma.masked_equal(with_cell(7, int), 7), "a missing"),
        (sp.csc_array(with_cell(np.nan, float)), "a missing"),
        (with_cell(-np.inf, np.float16), "an infinite"),
        (sp.coo_array(with_cell(np.inf, float)), "an infinite"),
    ],
)
def test_missing_and_infinite_cells(values, what):
    assert_refused(ValueError, f"X has {what} value .* in row 2, column 1", values)
    with pytest.raises(ValueError, match=f"X has {what} value .* in row 2, column 1"):
        LinearRegression().fit(X, y).predict(values)


@pytest.mark.parametrize(
    ("column", "what"),
    [
        *((kind(WORDS), r"text \('w' in row 0\).*hold numbers") for kind in (pd.Series, pl.Series, pa.array)),
        *((kind(DAYS), "dates.*Encode") for kind in (pd.Series, pl.Series, pa.array)),
        *((kind(SPANS), "durations.*Encode") for kind in (pd.Series, pl.Series, pa.array)),
        (pd.Series(["1", "2", "3", "4"], dtype=object), "text.*astype"),
        (pd.Series(pd.to_datetime(DAYS)), "dates"),
        (pd.Series(pd.to_datetime(DAYS, utc=True)), "dates"),
        (pd.Series(y + 1j), "complex"),
    ],
)
def test_columns_that_are_not_numbers(column, what):
    assert_refused(ValueError, f"Column 'bad' of X holds {what}", frame_with(column))
    assert_refused(ValueError, f"^y holds {what}", y=column)


@pytest.mark.parametrize(
    "column", [pd.Series(y, dtype="category"), pl.Series(WORDS, dtype=pl.Categorical), pa.array(y).dictionary_encode()]
)
def test_a_target_is_never_a_factor(column):
    assert_refused(ValueError, "^y holds categories.*OneHotEncoder", y=column)


@pytest.mark.parametrize(
    ("values", "error", "match"),
    [
        (X + 1j, ValueError, "X holds complex"),
        (sp.csr_array(X + 1j), ValueError, "X holds complex"),
        (X.astype(str), ValueError, "X holds text"),
        (np.zeros((4, 2), "M8[s]"), ValueError, "X holds dates"),
        (with_cell("1.5").tolist(), ValueError, r"Column 1 of X holds text \('1.5' in row 2\)"),
        (with_cell(1j), ValueError, "Column 1 of X holds complex"),
        (with_cell({}), TypeError, "Column 1 of X holds values that are not numbers"),
        (with_cell(10**400), ValueError, "too large for float64"),
        (frame_with(pl.Series([[1]] * 4)), TypeError, "Column 'bad' of X holds values that are not numbers"),
        (X[:, 0], ValueError, r"X.reshape\(-1, 1\)"),
        *((kind(y), ValueError, r"X.to_frame\(\)") for kind in (pd.Series, pl.Series)),
        *((kind(y), ValueError, r"asarray\(X\).reshape\(-1, 1\)") for kind in (list, pa.array)),
        (sp.coo_array(y), ValueError, r"X.reshape\(-1, 1\)"),
        (X[..., None], ValueError, "got 3D array"),
        (3.0, ValueError, "got 0D array"),
        ([[1, 2], [3]], ValueError, "rows of X must all be sequences of one length"),
        ([], ValueError, "no rows"),
        (X[:0], ValueError, "X has no rows"),
        (pd.DataFrame(X)[:0], ValueError, "X has no rows"),
        (X[:, :0], ValueError, "X has no columns"),
        (pd.DataFrame(index=range(4)), ValueError, "X has no columns"),
        (sp.csr_array((4, 0)), ValueError, "X has no columns"),
        (X[:3], ValueError, "y has 4 rows, but X has 3"),
        (None, TypeError, "X must be an array"),
        ("data.csv", TypeError, "X must be an array"),
        (iter(X), TypeError, "X must be an array"),
        (pl.DataFrame(X).lazy(), TypeError, "Collect it"),
    ],
)
def test_bad_features(values, error, match):
    assert_refused(error, match, values)


@pytest.mark.parametrize(
    ("values", "match"),
    [
        (None, "y is None"),
        (1.0, "y must be 1-D"),
        (X[:, :0], "y must be 1-D"),
        (X[..., None], "y must be 1-D"),
    ],
)
def test_bad_targets(values, match):
    assert_refused(ValueError, match, y=values)


@pytest.mark.parametrize(
    ("weights", "match"),
    [
        ([1.0, 1.0, -0.5, 1.0], r"a negative value \(-0.5\) in row 2"),
        ([1, -1, 1, 1], "a negative value .* in row 1"),
        ([1, 1, 1, np.inf], "an infinite value .* in row 3"),
        ([1, 1], "sample_weight has 2 rows"),
        (np.ones((4, 1)), "must be 1D"),
    ],
)
def test_bad_weights(weights, match):
    assert_refused(ValueError, match, weights=weights)


@pytest.mark.parametrize("weights", [np.zeros(4), -np.zeros(4), [False] * 4, 0])
def test_weights_that_are_all_zero(weights):
    with pytest.raises(ValueError, match="Every weight in sample_weight is zero"):
        LinearRegression().fit(X, y, weights)


@pytest.mark.parametrize("value", [-1, 99, 2**31 - 1])
@pytest.mark.parametrize(
    ("build", "part"),
    [(build, part) for build in (sp.csr_array, sp.csc_matrix, sp.bsr_array) for part in ("indices", "indptr")]
    + [(sp.coo_array, "row"), (sp.coo_matrix, "col")],
)
def test_sparse_indices_out_of_range(build, part, value):
    matrix = build(X)
    getattr(matrix, part)[-1] = value
    assert_refused(ValueError, "X is not a valid sparse matrix.*out of range", matrix)


@pytest.mark.parametrize("part", ["data", "indices", "indptr"])
def test_sparse_arrays_that_are_too_short(part):
    matrix = sp.csr_array(X)
    setattr(matrix, part, getattr(matrix, part)[:-1])
    assert_refused(ValueError, "X is not a valid sparse matrix", matrix)


@pytest.mark.parametrize(
    "parameters",
    [{"alpha": value} for value in (-1, np.nan, np.inf, "1", None, True, 10**400, np.ones((2, 2)))]
    + [{"n_jobs": 0}, {"n_jobs": 1.5}, {"fit_intercept": "no"}],
)
def test_bad_parameters(parameters):
    with pytest.raises(ValueError, match=f"{next(iter(parameters))} must be"):
        Ridge(**parameters).fit(X, y)


@pytest.mark.parametrize("build", [pd.DataFrame, pl.DataFrame, pa.table])
def test_predict_names_the_columns_that_differ(build):
    model = LinearRegression().fit(build({"a": X[:, 0], "b": X[:, 1]}), y)
    with pytest.raises(ValueError, match=r"(?s)same order.*b is where a was"):
        model.predict(build({"b": X[:, 1], "a": X[:, 0]}))
    with pytest.raises(ValueError, match=r"(?s)unseen at fit time:\n- c.*missing:\n- b"):
        model.predict(build({"a": X[:, 0], "c": X[:, 1]}))
    with pytest.raises(ValueError, match="same order"):
        model.predict_one(pd.Series({"b": 1.0, "a": 2.0}))


@pytest.mark.parametrize(
    ("row", "match"),
    [([1.0], "has 1 features"), (X[:1], "use predict"), ([1, np.nan], "missing"), ([1, "2"], "text")],
)
def test_predict_one_refuses(row, match):
    with pytest.raises(ValueError, match=match):
        LinearRegression().fit(X, y).predict_one(row)


def test_predict_one_needs_one_target():
    with pytest.raises(ValueError, match="has 2 targets"):
        LinearRegression().fit(X, X).predict_one(X[0])


@pytest.mark.parametrize(
    ("method", "arguments"),
    [("predict", [X]), ("predict_one", [X[0]]), ("score", [X, y]), ("to_sklearn", [])],
)
def test_use_before_fit(method, arguments):
    with pytest.raises(NotFittedError, match="Ridge instance is not fitted"):
        getattr(Ridge(), method)(*arguments)


READERS = {"pandas": pd.read_csv, "polars": pl.read_csv, "pyarrow": pyarrow.csv.read_csv}


@pytest.mark.parametrize("library", READERS)
@pytest.mark.parametrize(
    ("text", "match"),
    [
        ("a,b\n1,2\n3,\n5,#DIV/0!\n7,8\n", r"Column 'b' of X holds text \('#DIV/0!' in row 2\)"),
        ("a,b\n,\n3,\n5,\n7,\n", "column 'b', and in every other row: the column is empty. Drop that column"),
        ("a,b\n", "X has no rows.*only a header"),
    ],
)
def test_ordinary_csv_files(library, text, match):
    assert_refused(ValueError, match, READERS[library](io.BytesIO(text.encode())))


def test_an_empty_column_of_sparse_data():
    assert_refused(ValueError, "column 1.*is empty", sp.csr_array(with_cell(np.inf, float) * [1, np.nan]))


@pytest.mark.parametrize("kind", [pd.Series, pl.Series, pa.array, lambda cells: pd.Series(cells, dtype=object)])
@pytest.mark.parametrize("cells", [["1", "2.5", "3", "4"], ["1", "2.5", "?", "4"]])
def test_the_advice_for_text_runs(kind, cells):
    frame = frame_with(kind(cells))
    with pytest.raises(ValueError, match="holds text") as refusal:
        LinearRegression().fit(frame, y)
    parse, *dummies = re.findall(r"(?:pandas|X\S*)\.\w+\(.*?\)", str(refusal.value))
    scope = {"X": frame, "pandas": pd}
    if "mend" not in str(refusal.value):
        assert np.asarray(eval(parse, scope))[1] == 2.5
    for code in dummies:
        assert LinearRegression().fit(eval(code, scope), y).n_features_in_ == 5


@pytest.mark.parametrize(
    "fit",
    [lambda *data: fit_grouped(*data, WORDS, missing="skip"), lambda *data: fit_rolling(*data, 2, missing="skip")],
)
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ((frame_with(pl.Series([None] * 4, dtype=str)), y), "Column 'bad' of X is empty"),
        ((sp.csr_array(X * [1, np.nan]), y), "Column 1 of X is empty"),
        ((with_cell(np.nan, float), [None, None, 1, None]), "y is missing in 3 of 4 rows"),
    ],
)
def test_skipping_that_leaves_no_row(fit, data, cause):
    with pytest.raises(ValueError, match=f"leaves no row to fit. {cause}"):
        fit(*data)


def test_an_arrow_dictionary_with_unsigned_indices_in_pandas_is_named():
    codes = pa.DictionaryArray.from_arrays(pa.array([0, 1, 0, 1], pa.uint8()), ["a", "b"])
    with pytest.raises(ValueError, match="Column 'bad' of X holds categories"):
        StandardScaler().fit(pd.DataFrame({"good": X[:, 0], "bad": pd.arrays.ArrowExtensionArray(codes)}))
