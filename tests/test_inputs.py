"""Every accepted form of input gives the answer of a plain float64 array, in place where it can."""

import copy
import decimal
import fractions
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold

from fastlr import LassoCV, LinearRegression, StandardScaler, fit_grouped
from fastlr._inputs.data import as_dataset, as_features

pytestmark = pytest.mark.kernels

NAMES = ["a", "b", "c"]
# Frames are read one way when short and another when tall.
SHORT, TALL = 40, 9000


def problem(n_rows=SHORT):
    """Small integers, which every dtype holds exactly."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 5, (n_rows, 3)).astype(float)
    return X, X @ [1, 2, 3] + rng.integers(0, 4, n_rows), rng.integers(1, 4, n_rows).astype(float)


def cells(features):
    return features.matrix().to_array(0, features.n_rows)


def unaligned(values):
    shifted = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    shifted[...] = values
    return shifted


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def columns(X):
    return {name: X[:, j].copy() for j, name in enumerate(NAMES)}


def with_long_indices(matrix):
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def unsorted_with_duplicates(X):
    n_rows = len(X)
    values = np.hstack([X[:, ::-1] - 1, np.ones_like(X)]).ravel()
    return sp.csr_array((values, np.tile([2, 1, 0, 0, 1, 2], n_rows), np.arange(n_rows + 1) * 6))


def in_two_chunks(frame):
    return pl.concat([frame[:7], frame[7:]], rechunk=False)


DTYPES = ["f2", "f4", "g", "i1", "i2", "i4", "i8", "q", "u1", "u2", "u4", "u8", ">f8", ">f4", ">i4", "O"]
ARRAYS = {dtype: lambda v, dtype=dtype: v.astype(dtype) for dtype in DTYPES} | {
    "list": np.ndarray.tolist,
    "tuple": tuple,
    "fortran": np.asfortranarray,
    "strided": lambda v: np.repeat(v, 2, axis=-1)[..., ::2],
    "reversed": lambda v: np.flip(np.flip(v).copy()),
    "unaligned": unaligned,
    "read-only": read_only,
    "masked": lambda v: np.ma.array(v, mask=False),
    "decimals": np.vectorize(decimal.Decimal, otypes="O"),
    "fractions": np.vectorize(fractions.Fraction, otypes="O"),
}
FRAMES = {
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "pandas, block per column": lambda X: pd.DataFrame(columns(X), copy=False),
    "pandas, mixed": lambda X: pd.DataFrame(columns(X)).astype({"a": "i2", "b": "f2"}),
    "pandas, objects": lambda X: pd.DataFrame(columns(X), dtype=object),
    "pandas, nullable": lambda X: pd.DataFrame(columns(X)).astype({"a": "Int64", "b": "Float32", "c": "UInt8"}),
    "pandas, Arrow": lambda X: pd.DataFrame(columns(X)).astype({"a": "int32[pyarrow]", "b": "double[pyarrow]"}),
    "pandas, sparse": lambda X: pd.DataFrame(columns(X)).astype(pd.SparseDtype(float, 0)),
    "pandas, partly sparse": lambda X: pd.DataFrame(columns(X)).astype({"b": pd.SparseDtype(float, 1.0)}),
    "polars": lambda X: pl.DataFrame(columns(X)),
    "polars, mixed": lambda X: pl.DataFrame(columns(X)).cast({"a": pl.Int128, "b": pl.Decimal(9, 2), "c": pl.UInt8}),
    "polars, chunked": lambda X: in_two_chunks(pl.DataFrame(columns(X))),
    "table": lambda X: pa.table(columns(X)),
    "table, chunked": lambda X: pa.concat_tables([pa.table(columns(X[:7])), pa.table(columns(X[7:]))]),
    "table, mixed": lambda X: pa.table(columns(X)).cast(
        pa.schema({"a": pa.int8(), "b": pa.decimal128(9, 2), "c": pa.float32()})
    ),
    "record batch": lambda X: pa.record_batch(columns(X)),
    "structured": lambda X: np.rec.fromarrays([X[:, 0].astype("i1"), X[:, 1], X[:, 2]], names=NAMES),
}
SPARSE = {
    f"{name}_{flavour}": getattr(sp, f"{name}_{flavour}")
    for name in ("csr", "csc", "coo", "bsr", "lil", "dok", "dia")
    for flavour in ("array", "matrix")
} | {
    "long csr": lambda X: with_long_indices(sp.csr_array(X)),
    "long csc": lambda X: with_long_indices(sp.csc_matrix(X)),
    "float32": lambda X: sp.csr_array(X, dtype=np.float32),
    "int8": lambda X: sp.csc_array(X, dtype=np.int8),
    "unsorted with duplicates": unsorted_with_duplicates,
}
SERIES = {
    "pandas": pd.Series,
    "pandas, nullable": lambda v: pd.Series(v, dtype="Int32"),
    "pandas, Arrow": lambda v: pd.Series(v, dtype="double[pyarrow]"),
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow, chunked": lambda v: pa.chunked_array([v[:7], v[7:]]),
}


def assert_same_fit(given_X, X, y, weights):
    expected = LinearRegression().fit(X, y, weights)
    model = LinearRegression().fit(given_X, y, weights)
    assert_array_equal(cells(as_features(given_X)), X)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-12)
    assert_allclose(model.predict(given_X), X @ expected.coef_ + expected.intercept_, rtol=1e-12)
    return model


@pytest.mark.parametrize("convert", (ARRAYS | SPARSE).values(), ids=list(ARRAYS | SPARSE))
def test_arrays_and_sparse_matrices(convert):
    X, y, weights = problem()
    assert not hasattr(assert_same_fit(convert(X), X, y, weights), "feature_names_in_")


@pytest.mark.parametrize("n_rows", [SHORT, TALL])
@pytest.mark.parametrize("convert", FRAMES.values(), ids=list(FRAMES))
def test_frames_keep_their_names(convert, n_rows):
    X, y, weights = problem(n_rows)
    assert assert_same_fit(convert(X), X, y, weights).feature_names_in_.tolist() == NAMES


@pytest.mark.parametrize("convert", (ARRAYS | SERIES).values(), ids=[*ARRAYS, *SERIES])
def test_targets_and_weights(convert):
    X, y, weights = problem()
    model = LinearRegression().fit(X, convert(y), convert(weights))
    assert_allclose(model.coef_, LinearRegression().fit(X, y, weights).coef_, rtol=1e-13)
    assert model.predict_one(convert(X[0])) == pytest.approx(model.predict(X)[0], rel=1e-14)


@pytest.mark.parametrize("n_rows", [SHORT, TALL])
@pytest.mark.parametrize("convert", [*FRAMES.values()][:-1] + [sp.csr_array])  # noqa: RUF005
def test_several_targets_in_a_frame(convert, n_rows):
    X = problem(n_rows)[0]
    assert_array_equal(as_dataset(X, convert(X)).y, X)


@pytest.mark.parametrize("n_rows", [SHORT, TALL])
@pytest.mark.parametrize(
    "convert",
    [np.column_stack, lambda v: pd.DataFrame(v).T, pl.DataFrame, lambda v: pa.table(v, names=NAMES)],
)
def test_booleans(convert, n_rows):
    flags = problem(n_rows)[0] > 2
    assert_array_equal(cells(as_features(convert(list(flags.T.copy())))), flags)


def test_one_number_weights_every_row():
    X, y, _ = problem()
    assert_array_equal(as_dataset(X, y, 2.5).weights, np.full(len(y), 2.5))


def test_a_memory_map_is_read_in_place(tmp_path):
    X, y, weights = problem()
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert np.shares_memory(as_features(mapped).blocks[0], mapped)
    assert_same_fit(mapped, X, y, weights)


@pytest.mark.parametrize("form", ["f4", "i2", "fortran", "strided", "reversed", "read-only", "masked"])
def test_arrays_are_not_copied(form):
    X = ARRAYS[form](problem()[0])
    assert np.shares_memory(as_features(X).blocks[0], X)


@pytest.mark.parametrize(
    "form",
    [
        "pandas",
        "pandas, block per column",
        "pandas, nullable",
        "pandas, Arrow",
        "polars",
        "table",
        "record batch",
    ],
)
def test_tall_frames_are_not_copied(form):
    frame = FRAMES[form](problem(TALL)[0])
    for first, second in zip(as_features(frame).blocks, as_features(frame).blocks, strict=True):
        assert np.shares_memory(first, second)


def test_canonical_sparse_input_is_not_copied():
    X = sp.csr_array(problem()[0])
    block = as_features(X).blocks[0]
    assert np.shares_memory(block.data, X.data)
    assert np.shares_memory(block.indices, X.indices)


def test_sparse_input_is_neither_sorted_in_place_nor_believed_to_be_sorted():
    X, y, weights = problem()
    given_X = unsorted_with_duplicates(X)
    given_X.has_canonical_format = True
    before = copy.deepcopy(given_X)
    assert_same_fit(given_X, X, y, weights)
    for part in ("data", "indices", "indptr"):
        assert_array_equal(getattr(given_X, part), getattr(before, part))


@pytest.mark.parametrize("n_rows", [SHORT, TALL])
@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.astype(np.float16),
        lambda X: X.astype(">f4"),
        lambda X: sp.csr_array(X.astype(np.float32)),
        lambda X: pd.DataFrame(columns(X)).astype({"c": "f4"}),
        lambda X: pl.DataFrame(columns(X)).cast({"c": pl.Float32}),
    ],
)
def test_a_conversion_does_not_hide_the_rounding_that_decides_rank(convert, n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 3))
    X[:, 2] = X[:, 0] * 1.609344
    assert LinearRegression().fit(convert(X), X[:, 1]).rank_ == 2


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from(["f8", "f4", "i8", "u1", "Int16", "Float64", "int64[pyarrow]"]),
        min_size=1,
        max_size=6,
    )
)
def test_any_mixture_of_column_types(dtypes):
    X = np.random.default_rng(0).integers(0, 100, (9, len(dtypes)))
    frame = pd.DataFrame(X).astype(dict(enumerate(dtypes)))
    assert_array_equal(cells(as_features(frame)), X)


def test_other_frames_come_through_narwhals():
    import narwhals

    X, y, weights = problem()
    frame = narwhals.from_native(FRAMES["polars"](X))
    assert assert_same_fit(frame, X, y, weights).feature_names_in_.tolist() == NAMES


def test_a_small_fit_imports_no_optional_library():
    script = (
        "import sys, fastlr\n"
        "fastlr.LinearRegression().fit([[0], [1], [2]], [1, 2, 4]).predict([[3]])\n"
        "print(sorted({'sklearn', 'scipy', 'narwhals', 'pandas', 'dask', 'matplotlib'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_polars_frame_made_from_one_array_is_read_as_that_array(dtype):
    values = np.arange(60, dtype=dtype).reshape(6, 10).T
    frame = pl.DataFrame(dict(zip("abcdef", values.T, strict=True)))
    (block,) = as_features(frame).blocks
    assert np.shares_memory(block, values)
    assert_array_equal(block, values)
    for changed in (frame[:, ::-1], frame[3:], frame.with_columns(f=pl.col("f").cast(pl.Int128))):
        assert_array_equal(cells(as_features(changed)), np.array(changed.rows(), dtype=float))


@pytest.mark.parametrize("last", [4.5, -7, True, 2**70, np.float32(0.5), fractions.Fraction(1, 4)])
def test_nested_lists_take_any_kind_of_number(last):
    assert_array_equal(cells(as_features([[1.0, 2], (3, last)])), [[1, 2], [3, float(last)]])


@pytest.mark.parametrize("n_columns", [1, 3])
@pytest.mark.parametrize("n_rows", [SHORT, TALL])
def test_unaligned_frames(n_rows, n_columns):
    X, y, weights = problem(n_rows)
    X = X[:, :n_columns]
    assert_same_fit(pd.DataFrame(unaligned(X), copy=False), X, y, weights)


@pytest.mark.parametrize("dtype", [bool, float, "f4"])
def test_sparse_columns_stay_sparse_beside_dense_ones(dtype):
    X, y, weights = problem()
    raw = pd.DataFrame({"a": X[:, 0], "flag": X[:, 1] > 2, "count": pd.array(X[:, 1], "Int8"), "c": X[:, 2]})
    frame = pd.get_dummies(raw, columns=["c"], sparse=True, dtype=dtype)
    dense = frame.to_numpy(float)
    assert as_features(frame).is_sparse
    assert_same_fit(frame, dense, y, weights)
    assert_allclose(StandardScaler().fit_transform(frame), StandardScaler().fit_transform(dense))
    assert sp.issparse(StandardScaler(with_mean=False).fit_transform(frame))


@pytest.mark.parametrize("build", [pd.DataFrame, pl.DataFrame, pa.table])
def test_weights_and_groups_as_frames_of_one_column(build):
    X, y, weights = problem()
    groups = np.array(list("abcd"))[np.arange(SHORT) % 4]
    framed = {"sample_weight": build({"w": weights}), "groups": build({"g": groups})}
    for fit in (
        lambda **rest: fit_grouped(X, y, **rest).coef,
        lambda **rest: LassoCV(cv=GroupKFold(2)).fit(X, y, **rest).mse_path_,
    ):
        assert_array_equal(fit(**framed), fit(sample_weight=weights, groups=groups))


@pytest.mark.parametrize("convert", FRAMES.values(), ids=list(FRAMES))
def test_a_splitter_gets_the_values(convert):
    class ByValue:
        def split(self, X, y):
            is_low = (X.toarray() if sp.issparse(X) else X)[:, 1] < 2
            yield is_low, ~is_low

    X, y, _ = problem(TALL)
    assert_allclose(*(LassoCV(alphas=3, cv=ByValue()).fit(rows, y).mse_path_ for rows in (convert(X), X)))


def test_a_pandas_index_is_no_feature():
    import narwhals

    X, y, weights = problem()
    frame = pd.DataFrame(X, np.arange(SHORT) ** 2, NAMES)
    for form in (narwhals.from_native(frame), narwhals.from_native(frame.rename_axis("id")), pa.table(frame)):
        assert_same_fit(form, X, y, weights)
