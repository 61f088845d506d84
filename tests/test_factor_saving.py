"""Models with factors and absorbed effects are saved exactly, and exported to scikit-learn."""

import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastlr
from estimators import MODELS
from fastlr import LinearRegression, Moments
from fastlr._models.saving.files import checksum
from fastlr._models.saving.state import VERSION
from hard_inputs import base_problem
from tables import frame
from test_saving import ARRAY, FIXTURES, assert_same, loaded_or_refused, places, private_names

X, y = frame(60, 2, (3, 4, 5))
X["f1"] = X.f1.cat.rename_categories([7, 3, 5, 1])
X["f2"] = X.f2.cat.rename_categories(pd.date_range("2020-01-01", periods=5))
WEIGHTS, Y = np.arange(60.0) % 7, np.column_stack([y, y**2])
NEW = X.assign(f0=X.f0.cat.rename_categories({"level 00001": "new"}), f1=X.f1.cat.rename_categories({7: 8}))
FITS = {name: lambda name=name: MODELS[name]().fit(X, y) for name in MODELS} | {
    "weights": lambda: fastlr.Ridge().fit(X, Y, WEIGHTS),
    "absorb": lambda: LinearRegression(absorb=["f1", "f2"]).fit(X, Y, WEIGHTS),
    "absorb-all": lambda: LinearRegression(absorb=list(range(5)), fit_intercept=False).fit(X, y),
    "Moments": lambda: Moments.from_data(X[:30], y[:30], WEIGHTS[:30]) + Moments.from_data(X[30:], y[30:]),
}
RELEASED = ["LinearRegression", "SGDRegressor", "weights", "absorb", "Moments"]


def predictions(value):
    return (fastlr.Ridge().fit_moments(value) if isinstance(value, Moments) else value).predict(NEW)


@pytest.mark.parametrize("name", FITS)
def test_round_trips_are_exact(name, tmp_path):
    original = FITS[name]()
    original.save(tmp_path / "model.json")
    data = pickle.dumps(original)
    assert private_names(data) == set()
    for twin in (fastlr.load(tmp_path / "model.json"), pickle.loads(data)):
        assert_same(twin, original)
        assert_array_equal(predictions(twin), predictions(original))


@pytest.mark.parametrize("name", ["LinearRegression", "SGDRegressor", "weights"])
def test_a_stream_resumes_exactly(name):
    original = FITS[name]()
    twin, targets = pickle.loads(pickle.dumps(original)), Y if name == "weights" else y
    assert_same(twin.partial_fit(NEW, targets), original.partial_fit(NEW, targets))


@pytest.mark.parametrize("kind", ["plain", "weights", "collinear", "sparse", "huge"])
@pytest.mark.parametrize("shape", [(50, 3), (5000, 20), (100_000, 6), (600, 150), (10, 30)])
def test_half_a_table_restores_the_whole(shape, kind):
    X, y = base_problem(*shape)
    X[:, 0] = X[:, 1] + 1e-9 * X[:, 0] if kind == "collinear" else X[:, 0] * (1e200 if kind == "huge" else 1)
    X, weights = sparse.csr_array(X * (X > 0.5)) if kind == "sparse" else X, abs(y) if kind == "weights" else None
    parts = [Moments.from_data(X, y, weights), Moments.from_data(X[::3] * 3, y[::3])]
    for moments in [*parts, sum(parts), getattr(LinearRegression().fit(X, y, weights), "moments_", parts[0])]:
        assert_array_equal(pickle.loads(pickle.dumps(moments)).table.cells, moments.table.cells)


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("version-*/factors")), ids=lambda folder: folder.parent.name)
@pytest.mark.parametrize("name", RELEASED)
def test_released_files_and_pickles_still_open(name, folder):
    from_file = fastlr.load(folder / f"{name}.json")
    assert_same(pickle.loads((folder / f"{name}.pickle").read_bytes()), from_file)
    assert_allclose(predictions(from_file), json.loads((folder / "outputs.json").read_text())[name], atol=1e-11)


@pytest.mark.parametrize("name", ["absorb", "Moments"])
def test_edits_with_a_mended_checksum_never_give_a_broken_model(name, tmp_path):
    FITS[name]().save(path := tmp_path / "model.json")
    document, shape = json.loads(path.read_text()), predictions(FITS[name]()).shape
    del document["sha256"]
    for parent, key in places(document.get("levels") or document["fitted"]["encoding_"]):
        original = parent[key]
        for edit in (None, -1, 7, 0.5, "x", [[1], 2], ARRAY):
            parent[key] = edit
            path.write_text(json.dumps(document | {"sha256": checksum(document)}))
            if (loaded := loaded_or_refused(path)) is not None:
                with warnings.catch_warnings(action="ignore", category=fastlr.ConvergenceWarning):
                    assert predictions(loaded).shape == shape
        parent[key] = original


@pytest.mark.parametrize("name", sorted(FITS.keys() - {"Moments"}))
def test_the_exported_pipeline_predicts_alike(name):
    model = FITS[name]()
    data = pickle.dumps(model.to_sklearn())
    assert b"fastlr" not in data
    assert_allclose(pickle.loads(data).predict(NEW), model.predict(NEW), atol=1e-10)


@pytest.mark.parametrize("targets", [y, y[:, None], Y])
@pytest.mark.parametrize("model", [LinearRegression(), fastlr.Lasso(0.01, fit_intercept=False)])
def test_a_model_of_arrays_exports(model, targets):
    array, new = (rows[["x0", "f1"]].to_numpy(float) for rows in (X, NEW))
    model.set_params(categorical_features=[1]).fit(array, targets)
    exported, expected = model.to_sklearn().predict(new), model.predict(new)
    assert (exported.shape, exported.dtype) == (expected.shape, expected.dtype)
    assert_allclose(exported, expected)


if __name__ == "__main__":
    # Run once for each new format version, after test_saving.py.
    folder = FIXTURES / f"version-{VERSION}" / "factors"
    folder.mkdir()
    for name in RELEASED:
        FITS[name]().save(folder / f"{name}.json")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(FITS[name](), protocol=4))
    outputs = {name: predictions(FITS[name]()).tolist() for name in RELEASED}
    (folder / "outputs.json").write_text(json.dumps(outputs) + "\n")
