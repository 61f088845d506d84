"""Labelled rows, columns, targets and groups are matched or refused, and never mixed up."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GroupKFold

import fastlr
from estimators import MODELS, MOMENT_MODELS, line
from fastlr import Lasso, LassoCV, LinearRegression, Moments, StandardScaler, fit_grouped, fit_rolling
from hard_inputs import base_problem

VALUES, TARGET = base_problem(60)
X, y = pd.DataFrame(VALUES, columns=["a", "type", "c"]), pd.Series(TARGET)
WEIGHTS, GROUPS = pd.Series(1.0 + np.arange(60) % 3), pd.Series(np.arange(60) % 4)
ORDER = np.random.default_rng(0).permutation(60)

CALLS = {name: make().fit for name, make in MODELS.items()} | {
    "partial_fit": lambda *data: LinearRegression().partial_fit(*data),
    "SGD's partial_fit": lambda *data: fastlr.SGDRegressor().partial_fit(*data),
    "Moments": Moments.from_data,
    "score": LinearRegression().fit(X, y).score,
    "path": lambda X, y, weights: fastlr.lasso_path(X, y, sample_weight=weights),
    "grouped": lambda X, y, weights: fit_grouped(X, y, GROUPS, sample_weight=weights),
    "rolling": lambda X, y, weights: fit_rolling(X, y, 9, sample_weight=weights),
    "metric": lambda X, y, weights: fastlr.r2_score(X.a, y, sample_weight=weights),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_rows_in_another_order_are_refused(call):
    for data in ((X, y[ORDER], None), (X, y, WEIGHTS[ORDER]), (X, TARGET, WEIGHTS[ORDER].to_frame())):
        with pytest.raises(ValueError, match=r"another order.*\.loc\[.*\.to_numpy\(\)"):
            call(*data)


@pytest.mark.parametrize(
    "call",
    [
        lambda labels: fit_grouped(X, y, labels),
        lambda labels: fit_grouped(X, y, GROUPS).predict(X, labels),
        lambda labels: LassoCV(cv=GroupKFold(2)).fit(X, y, groups=labels),
        lambda labels: StandardScaler().fit(X, sample_weight=labels),
        lambda labels: StandardScaler().fit(X).partial_fit(X, sample_weight=labels),
        lambda labels: LinearRegression().fit(VALUES, y, labels),
    ],
)
def test_groups_and_weights_in_another_order_are_refused(call):
    with pytest.raises(ValueError, match="another order"):
        call(GROUPS[ORDER])


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"row {k}" for k in range(60)]),
        pd.date_range("2020", periods=60, tz="UTC"),
        pd.MultiIndex.from_product([range(6), list("abcdefghij")]),
        pd.Index([np.nan, *np.arange(59) // 2]),
        pd.CategoricalIndex(list("abc") * 20),
    ],
)
def test_any_kind_of_index(index):
    rows = X.set_axis(index)
    with pytest.raises(ValueError, match="another order"):
        LinearRegression().fit(rows, y.set_axis(index[ORDER]))
    for other in (index.copy(deep=True), y.index, index[np.minimum(ORDER, 58)]):
        assert_array_equal(line(LinearRegression().fit(rows, y.set_axis(other))), line(LinearRegression().fit(X, y)))
    assert fit_rolling(rows, TARGET, 9).to_pandas().index.equals(index)


COLUMNS = {
    "default": pd.RangeIndex(3),
    "reordered positions": pd.Index([1, 0, 2]),
    "years": pd.Index([2019, 2020, 2021]),
    "dates": pd.date_range("2020", periods=3),
    "tuples": pd.MultiIndex.from_tuples([("sales", "mean"), ("sales", "max"), ("cost", "max")]),
}


@pytest.mark.parametrize("columns", COLUMNS.values(), ids=COLUMNS)
def test_columns_with_labels_that_are_not_strings(columns, tmp_path):
    frame = pd.DataFrame(VALUES, columns=columns)
    model = LinearRegression().fit(frame, y)
    model.save(tmp_path / "model.json")
    loaded, moments = fastlr.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(Moments.from_data(frame, y)))
    for call in (
        loaded.predict,
        lambda rows: loaded.partial_fit(rows, y),
        lambda rows: model.predict_one(getattr(rows, "iloc", rows)[0]),
        lambda rows: moments + Moments.from_data(rows, y),
        lambda rows: fit_grouped(frame, y, GROUPS).predict(rows, GROUPS),
        lambda rows: fastlr.SGDRegressor().partial_fit(frame, y).partial_fit(rows, y),
        StandardScaler().fit(frame).transform,
    ):
        call(frame)
        call(VALUES)
        with pytest.raises(ValueError, match="same order"):
            call(frame.iloc[:, [1, 0, 2]])


def test_scikit_learn_does_not_take_whole_numbers_for_names():
    frame = pd.DataFrame(VALUES, columns=COLUMNS["years"])
    assert SelectFromModel(Lasso(0.01)).fit(frame, y).transform(frame).shape == (60, 3)
    assert len(make_column_transformer((StandardScaler(), [0, 2])).fit(frame).get_feature_names_out()) == 2


def test_default_labels_stand_for_an_array_beside_other_names():
    model = LinearRegression().fit(X, y)
    assert_array_equal(model.predict(pd.DataFrame(VALUES)), model.predict(X))
    assert_array_equal(LinearRegression().fit(pd.DataFrame(VALUES), y).predict(X), model.predict(X))


@pytest.mark.parametrize("build", [pd.DataFrame, pl.DataFrame, pa.table])
def test_named_targets(build, tmp_path):
    targets, swapped = build({"u": TARGET, "v": -TARGET}), build({"v": -TARGET, "u": TARGET})
    LinearRegression().fit(X, targets).save(tmp_path / "model.json")
    model = fastlr.load(tmp_path / "model.json").partial_fit(X, np.c_[TARGET, -TARGET])
    for call in (
        model.partial_fit,
        model.score,
        fastlr.RidgeCV().fit(X, targets).score,
        lambda X, y: Moments.from_data(X, targets) + Moments.from_data(X, y),
        lambda X, y: fastlr.mean_squared_error(targets, y),
    ):
        call(X, targets)
        with pytest.raises(ValueError, match=r"targets \['v', 'u'\], where \['u', 'v'\]"):
            call(X, swapped)
    assert fastlr.r2_score(targets, build({"p": TARGET, "q": TARGET}), multioutput={"v": 0, "u": 1}) == 1


@pytest.mark.parametrize("form", [dict, pd.Series])
@pytest.mark.parametrize("columns", [X.columns, *COLUMNS.values()], ids=["strings", *COLUMNS])
def test_penalty_factors_are_matched_by_name(form, columns, tmp_path):
    frame, listed = pd.DataFrame(VALUES, columns=columns), [0, 1, 9]
    labelled = form({columns[j]: listed[j] for j in (2, 0, 1)})
    make = MOMENT_MODELS["Lasso"]
    make(penalty_factor=labelled).save(tmp_path / "model.json")
    assert_allclose(
        line(fastlr.load(tmp_path / "model.json").fit(frame, y)), line(make(penalty_factor=listed).fit(frame, y))
    )
    for fit in (
        lambda factor: make(penalty_factor=factor).partial_fit(frame, y).coef_,
        lambda factor: LassoCV(alphas=4, penalty_factor=factor).fit(frame, y).coef_path_,
        lambda factor: fastlr.enet_path(frame, y, alphas=4, penalty_factor=factor)[1],
    ):
        assert_array_equal(fit(labelled), fit(listed))


def test_penalty_factors_that_match_no_column():
    with pytest.raises(ValueError, match=r"not on both sides once: \['b', 'type'\]"):
        Lasso(penalty_factor={"a": 1, "b": 1, "c": 0}).fit(X, y)
    with pytest.raises(ValueError, match="have no names"):
        Lasso(penalty_factor=pd.Series(1, X.columns)).fit(VALUES, y)
    assert_array_equal(Lasso(99, penalty_factor=pd.Series([1, 0, 1])).fit(X, y).coef_ != 0, [False, True, False])


GAPS = ["north", None, "south"] * 20


@pytest.mark.parametrize(
    "labels",
    [
        *(
            form(pa.array(GAPS).dictionary_encode(null_encoding=encoding))
            for encoding in ("mask", "encode")
            for form in (pa.array, lambda v: pa.chunked_array([v]), lambda v: pa.table({"g": v}))
        ),
        pl.Series(GAPS, dtype=pl.Categorical),
        np.fromiter([(1, label or float("nan")) for label in GAPS], object),
        pd.Series([(1, (label or np.nan,)) for label in GAPS]),
        pd.MultiIndex.from_arrays([[1] * 60, GAPS]),
    ],
)
def test_null_labels_are_missing(labels):
    for call in (fit_grouped, LassoCV(cv=GroupKFold(2)).fit):
        with pytest.raises(ValueError, match="missing label in row 1"):
            call(X, y, groups=labels)


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pl.Series, pa.array, lambda v: pd.Series(v, dtype=object)])
def test_labels_are_read_and_sorted_in_steps(form, monkeypatch):
    monkeypatch.setattr("fastlr._inputs.groups._STEP", 3)
    labels = [f"shop {k % 25}" for k in ORDER]
    distinct, codes = np.unique(labels, return_inverse=True)
    fits = fit_grouped(X, y, form(labels))
    assert fits.groups.tolist() == distinct.tolist()
    assert_array_equal(fits.coef, fit_grouped(X, y, codes).coef)
