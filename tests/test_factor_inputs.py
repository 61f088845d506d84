"""Factors are read from every library, and their levels match by label."""

import datetime as dt
import io
import pickle
import re
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import fastlr
from estimators import HAS_OLD_SCIKIT_LEARN, line
from fastlr import LinearRegression, Ridge

rng = np.random.default_rng(0)
CODES, x = rng.integers(3, size=60), rng.standard_normal(60)
y = x + CODES**2 + rng.standard_normal(60)
TEXT, DAYS = np.array(["a", "b", "c"])[CODES].tolist(), pd.date_range("2020-01-01", periods=3)
DUMMIES = np.column_stack([x, np.eye(3)[CODES]])
EXPECTED = Ridge().fit(DUMMIES, y)


def table(column):
    kind = (
        pl.DataFrame
        if isinstance(column, pl.Series)
        else pa.table
        if "pyarrow" in type(column).__module__
        else pd.DataFrame
    )
    return kind({"x": x, "f": column})


def categories(labels, **options):
    return pd.Categorical.from_codes(CODES, labels, **options)


def dictionary(labels):
    return pa.array(labels).dictionary_encode()


ARROW = pa.DictionaryArray.from_arrays(pa.array(CODES, pa.uint8()), ["a", "b", "c", None, "a"])
COLUMNS = {
    "text unused": pd.Categorical(TEXT, ["0", "a", "b", "bb", "c"]),
    "text object": pd.Series(TEXT, dtype=object),
    "text str": pd.Series(TEXT, dtype="string"),
    "text ArrowDtype": pd.Series(pd.arrays.ArrowExtensionArray(ARROW.cast(pa.dictionary(pa.int8(), pa.string())))),
    "text Enum": pl.Series(TEXT, dtype=pl.Enum(["a", "b", "z", "c"])),
    "text Categorical": pl.Series(TEXT, dtype=pl.Categorical),
    "text String": pl.Series(TEXT),
    "text dictionary": ARROW,
    "text chunks": pa.chunked_array([dictionary(sorted(TEXT))[:0], dictionary(TEXT[:7]), dictionary(TEXT[7:])]),
    "text Arrow": pa.array(TEXT),
    "text view": pa.array(TEXT, pa.string_view()),
    "number category": categories([0, 1, 2]),
    "number float": CODES * 1.0,
    "number nullable": pd.array(CODES, dtype="Int8"),
    "number unsigned": CODES.astype(np.uint64),
    "number object": CODES.astype(object),
    "number Polars": pl.Series(CODES),
    "number Arrow": pa.array(CODES),
    "date category": categories(DAYS),
    "date pandas": DAYS[CODES],
    "date object": DAYS.date[CODES],
    "date Polars": pl.Series(DAYS.date[CODES].tolist()),
    "date Arrow": pa.array(DAYS[CODES]),
    "zone category": categories(DAYS.tz_localize("Europe/Oslo")),
    "zone pandas": DAYS.tz_localize("Europe/Oslo")[CODES],
    "zone Polars": pl.Series(DAYS[CODES].to_numpy()).dt.replace_time_zone("Europe/Oslo"),
    "zone Arrow": pa.array(DAYS.tz_localize("Europe/Oslo")[CODES]),
    "duration category": categories([dt.timedelta(days) for days in range(3)]),
    "duration pandas": pd.to_timedelta(CODES, "D"),
    "ordered": categories(["low", "mid", "high"], ordered=True),
    "fraction": categories([0.1, 0.25, 1e30]),
    "far": CODES * 2**61,
    "interval": categories(pd.interval_range(0, 3)),
    "period": categories(DAYS.to_period()),
    "tuple": categories(pd.Index([(0, "a"), (0, "b"), (1, "a")], tupleize_cols=False)),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_any_column_of_labels(name):
    X = table(COLUMNS[name])
    model = Ridge(categorical_features="f").fit(X, y)
    order = np.argsort(model.terms_[1:]) + 1 if name == "text chunks" else [1, 2, 3]
    assert_allclose(line(model)[[0, *order, 4]], line(EXPECTED))
    if re.search("categor|Categor|Enum|dictionary|chunks|ArrowDtype", name):
        assert_allclose(line(Ridge().fit(X, y)), line(model))
    assert_allclose(model.predict(X[5:7]), EXPECTED.predict(DUMMIES[5:7]))
    for other, column in COLUMNS.items():
        if other.split()[0] == name.split()[0]:
            assert_allclose(model.predict(table(column)), EXPECTED.predict(DUMMIES), err_msg=other)


@pytest.mark.parametrize("name", [name for name in COLUMNS if not isinstance(table(COLUMNS[name]), pa.Table)])
def test_any_labels_export(name):
    X = table(COLUMNS[name])
    if HAS_OLD_SCIKIT_LEARN and isinstance(X, pl.DataFrame):
        pytest.skip("this ColumnTransformer mishandles Polars columns that are chosen by position")
    exported = Ridge(categorical_features="f").fit(X, y).to_sklearn()
    # The warning is NumPy's, whose wording and class changed in version 2.
    kind, text = (DeprecationWarning, "timezone aware") if np.__version__ < "2" else (UserWarning, "timezones")
    with pytest.warns(kind, match=text) if name == "zone category" else nullcontext():
        assert_allclose(exported.predict(X), EXPECTED.predict(DUMMIES))
    assert b"fastlr" not in pickle.dumps(exported)


def test_flags_as_levels():
    model = Ridge().fit(table(pd.Categorical(CODES > 0)), y)
    assert list(model.terms_) == ["x", "f[False]", "f[True]"]
    assert_allclose(model.predict(table(pl.Series(CODES > 0))), model.predict(table(CODES > 0)))


ROWS = [list(row) for row in zip(x.tolist(), TEXT, strict=True)]
RECORDS = np.array(list(map(tuple, ROWS)), dtype=[("x", float), ("f", "U1")])


@pytest.mark.parametrize(
    ("X", "listed"),
    [
        (np.column_stack([x, CODES]), [1]),
        (np.column_stack([x, CODES]).tolist(), np.array([False, True])),
        (np.array(ROWS, dtype=object), -1),
        (ROWS, [False, True]),
        (RECORDS, pd.Index(["f"])),
        (pd.DataFrame(ROWS), [1]),
    ],
)
def test_arrays_and_lists(X, listed):
    model = Ridge(categorical_features=listed).fit(X, y)
    assert_allclose(model.predict(X), EXPECTED.predict(DUMMIES))
    row = X.iloc[4] if hasattr(X, "iloc") else X[4]
    assert_allclose(model.predict_one(row), EXPECTED.predict_one(DUMMIES[4]))


def test_codes_are_never_multiplied_by_coefficients():
    """There are as many terms as columns, so the shapes alone would let the array through."""
    X = np.column_stack([x, 5.0 + 2 * (CODES > 0)])
    model, expected = LinearRegression(categorical_features=[1]).fit(X, y), LinearRegression().fit(X, y)
    assert_allclose(model.predict(X), expected.predict(X))
    assert_allclose(model.predict_one(X[0]), expected.predict_one(X[0]))


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_csv_files(read):
    X = read(io.BytesIO(table(TEXT).to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig")))
    with pytest.raises(ValueError, match=r"'f' of X holds text.*hold numbers.*categorical_features"):
        Ridge().fit(X, y)
    assert_allclose(line(Ridge(categorical_features=["f"]).fit(X, y)), line(EXPECTED))


def test_sliced_and_merged_frames():
    X = pd.DataFrame({"x": x, "key": CODES}).merge(pd.DataFrame({"key": [2, 1, 0], "f": pd.Categorical(list("cba"))}))
    assert_allclose(line(Ridge().fit(X[["x", "f"]][::-2], y[::-2])), line(Ridge().fit(DUMMIES[::-2], y[::-2])))


@pytest.mark.parametrize("model", [Ridge(), LinearRegression(), LinearRegression(absorb="f")])
def test_an_unseen_level_gets_the_mean_effect(model):
    weights = np.arange(60.0) * (CODES != 1)
    model.fit(table(pd.Categorical(TEXT)), y, weights)
    expected = np.average(model.predict(table(TEXT).assign(x=0.5)), weights=weights)
    assert_allclose([model.predict_one([0.5, "new"]), model.predict_one([0.5, "b"])], expected)


GAPS, NUMBER_GAPS = [*TEXT[:7], None, *TEXT[8:]], [*range(7), None, *range(52)]


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(GAPS),
        pd.Series(GAPS, dtype=object),
        pd.Series(GAPS, dtype="string"),
        pd.array(NUMBER_GAPS, dtype="Int64"),
        np.array(NUMBER_GAPS, dtype=float),
        pl.Series(GAPS, dtype=pl.Categorical),
        pl.Series(NUMBER_GAPS),
        pl.Series(np.array(NUMBER_GAPS, dtype=float)),
        dictionary(GAPS),
        pa.array(GAPS).dictionary_encode("encode"),
        pa.chunked_array([pa.array(GAPS[:9]).dictionary_encode("encode"), dictionary(GAPS[9:])]),
        pa.array(np.array(NUMBER_GAPS, dtype=float)).dictionary_encode(),
        pa.array(NUMBER_GAPS),
    ],
)
def test_nulls_are_missing_values(column):
    with pytest.raises(ValueError, match=r"'f' of X has a missing .* row 7"):
        Ridge(categorical_features="f").fit(table(column), y)


@pytest.mark.parametrize("column", [TEXT, pd.Categorical(TEXT)])
@pytest.mark.parametrize(
    "call",
    [
        lambda X: fastlr.StandardScaler().fit(X),
        lambda X: fastlr.fit_grouped(X, y, CODES),
        lambda X: fastlr.fit_rolling(X, y, 10),
        lambda X: Ridge().fit(DUMMIES, X.f),
        lambda X: Ridge().fit(table(CODES), y).predict(X),
    ],
)
def test_factors_are_not_advised_where_they_are_not_taken(call, column):
    with pytest.raises(ValueError, match=r"holds (text|categories)") as caught:
        call(table(column))
    assert type(caught.value) is ValueError
    assert "categorical_features" not in str(caught.value)


@pytest.mark.parametrize(
    ("listed", "message"),
    [(["g"], "has only"), ([2], "position 2"), ([True], "1 flags"), (0.5, "must be"), ([[0], 1], "must be")],
)
def test_bad_selections(listed, message):
    with pytest.raises(ValueError, match=message):
        Ridge(categorical_features=listed).fit(table(TEXT), y)
