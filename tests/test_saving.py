"""Saved models open whole and exact, or not at all."""

import copy
import json
import os
import pickle
import pickletools
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.exceptions
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.model_selection import KFold

import fastlr
from estimators import MODELS
from fastlr._models.saving.files import checksum
from fastlr._models.saving.state import VERSION
from hard_inputs import base_problem

FIXTURES = Path(__file__).parent / "saved"
NAMES = [*MODELS, "StandardScaler", "Moments"]
X, y = base_problem(40)
X = pd.DataFrame(X, columns=["a", '<b> "é"\n', "type"])
Y = np.outer(y, np.arange(16.0)) + X.to_numpy()[:, [0, 1] * 8]
# The classes, parameters and attributes that came with version 3.
SINCE_3 = {
    "MultiTaskLasso": lambda: fastlr.MultiTaskLasso(0.1).fit(X, Y[:, :2]),
    "MultiTaskElasticNet": lambda: fastlr.MultiTaskElasticNet(0.1).fit(X, Y[:, :2]),
    "MultiTaskLassoCV": lambda: fastlr.MultiTaskLassoCV(alphas=3).fit(X, Y[:, :2]),
    "MultiTaskElasticNetCV": lambda: fastlr.MultiTaskElasticNetCV(alphas=3).fit(X, Y[:, :2]),
    "penalties": lambda: fastlr.Lasso(0.1, upper_bounds={"type": 0.5}, feature_groups=[0, 0, None]).fit(X, y),
    "per-target": lambda: fastlr.RidgeCV(3, alpha_per_target=True).fit(X, Y),
    "compact": lambda: fastlr.Ridge([1.0, 9.0], solver="svd").fit(X, Y[:, :2]).compact(),
}
each_class = pytest.mark.parametrize("name", [*NAMES, *SINCE_3])


def fitted(name):
    if name in SINCE_3:
        return SINCE_3[name]()
    if name == "Moments":
        return fastlr.Moments.from_data(X, y)
    return MODELS.get(name, fastlr.StandardScaler)().fit(X, y)


def outputs(value):
    if isinstance(value, fastlr.Moments):
        value = fastlr.Ridge().fit_moments(value)
    return value.transform(X) if hasattr(value, "transform") else value.predict(X)


def assert_same(a, b):
    assert type(a) is type(b) or (isinstance(a, float) and isinstance(b, float))
    if hasattr(a, "__reduce__") and type(a).__module__.startswith("fastlr"):
        assert_same(a.__reduce__()[1][0], b.__reduce__()[1][0])
    elif isinstance(a, dict):
        assert a.keys() == b.keys()
        for key in a:
            assert_same(a[key], b[key])
    elif isinstance(a, list):
        for one, other in zip(a, b, strict=True):
            assert_same(one, other)
    else:
        assert_array_equal(a, b, strict=True)


@each_class
def test_files_pickles_and_copies_are_exact(name, tmp_path):
    original = fitted(name)
    original.save(tmp_path / "model.json")
    for twin in (fastlr.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(original)), copy.deepcopy(original)):
        assert_same(twin, original)
        assert_array_equal(outputs(twin), outputs(original))


@pytest.mark.parametrize("shape", [(30, 3), (10, 5000), (200, 70)])
@pytest.mark.parametrize("name", ["LinearRegression", "Lasso", "RidgeCV"])
def test_several_targets_and_large_arrays(name, shape, tmp_path):
    X, y = base_problem(*shape)
    model = MODELS[name]().fit(X, np.column_stack([y, -y]))
    model.save(tmp_path / "model.json")
    assert_same(fastlr.load(tmp_path / "model.json"), model)


def private_names(data):
    """Those in a pickle, but for those that NumPy and pandas put there."""
    words = {word for _, word, _ in pickletools.genops(data) if isinstance(word, str)}
    private = {word for word in words if word.startswith(("fastlr._", "_")) and not word.endswith("__")}
    return private - {"_reconstruct", "_frombuffer", "_new_Index"}


@each_class
def test_pickles_name_only_public_things_and_hold_no_rows(name):
    data = pickle.dumps(fitted(name))
    assert private_names(data) == set()
    assert X.to_numpy()[7, 1].tobytes() not in data


@pytest.mark.parametrize(
    ("name", "version"), [*product(NAMES, range(1, VERSION + 1)), *product(SINCE_3, range(3, VERSION + 1))]
)
def test_released_files_and_pickles_still_open(name, version):
    folder = FIXTURES / f"version-{version}"
    from_file = fastlr.load(folder / f"{name}.json")
    assert_same(pickle.loads((folder / f"{name}.pickle").read_bytes()), from_file)
    assert_allclose(outputs(from_file), json.loads((folder / "outputs.json").read_text())[name], atol=1e-13)


def released_pickle(name):
    return pickle.loads((FIXTURES / "version-1" / f"{name}.pickle").read_bytes())


# The data behind the released pickles of results.
ROWS, TARGETS = np.array([[1.0, 0], [2, 1], [3, 0], [4, 2], [5, 1], [6, 3]]), np.array([1.0, 3, 2, 5, 4, 8])
RESULTS = {
    "GroupedFit": lambda X: fastlr.fit_grouped(X, TARGETS, [0, 1] * 3),
    "RollingFit": lambda X: fastlr.fit_rolling(X, TARGETS, 4),
    "Summary": lambda X: fastlr.LinearRegression().fit(X, TARGETS).summary(),
    "Table": lambda X: fastlr.influence(fastlr.LinearRegression().fit(X, TARGETS), X, TARGETS),
    "Diagnostics": lambda X: fastlr.diagnose(fastlr.LinearRegression().fit(X, TARGETS), X, TARGETS),
}


def as_frame(result):
    return getattr(result, "table", result).to_pandas()


@pytest.mark.parametrize("name", RESULTS)
def test_released_pickles_of_results_open_whole(name):
    old, new = released_pickle(name), RESULTS[name](ROWS)
    assert type(old) is type(new)
    assert [attribute for attribute in vars(new) if not hasattr(old, attribute)] == []
    assert repr(pickle.loads(pickle.dumps(old))) == repr(old)
    expected = as_frame(new)
    if name == "RollingFit":
        expected = expected.assign(rank=-1, **dict.fromkeys(expected.filter(like="std_err"), np.nan))
    assert_frame_equal(as_frame(old).select_dtypes("number"), expected.select_dtypes("number"), atol=1e-6)


@pytest.mark.parametrize("columns", [None, [7, 3], ["a", "b"]])
@pytest.mark.parametrize("name", RESULTS)
def test_pickles_of_results_name_only_public_things(name, columns):
    result = RESULTS[name](pd.DataFrame(ROWS, columns=columns))
    twin = pickle.loads(data := pickle.dumps(result))
    assert private_names(data) == set()
    assert vars(twin).keys() == vars(result).keys()
    assert_frame_equal(as_frame(twin), as_frame(result), check_exact=True)


def test_a_released_pickle_of_a_loaded_model_opens():
    model = released_pickle("Unsaved")
    assert repr(model.cv).startswith("<not saved: KFold")
    assert_allclose(model.predict(ROWS), fastlr.Ridge(1.0).fit(ROWS, TARGETS).predict(ROWS))
    assert private_names(pickle.dumps(model)) == set()


def test_pickles_of_exceptions_keep_every_base_class():
    bases = [
        (fastlr.NotFittedError, sklearn.exceptions.NotFittedError),
        (ValueError, TypeError),
        (fastlr.DivergenceError,),
        (fastlr.ConvergenceWarning, sklearn.exceptions.ConvergenceWarning),
        (fastlr.DataConversionWarning, sklearn.exceptions.DataConversionWarning),
    ]
    for error, kinds in zip(released_pickle("errors"), bases, strict=True):
        twin = pickle.loads(data := pickle.dumps(error))
        assert all(isinstance(twin, kind) for kind in kinds)
        assert (private_names(data), twin.args) == (set(), error.args)


@pytest.mark.parametrize("name", [*MODELS, "StandardScaler"])
def test_a_fit_sets_only_declared_attributes_and_names_its_route(name):
    model = fitted(name)
    assert {attribute for attribute in vars(model) if attribute.endswith("_")} <= model._attributes.keys()
    assert type(model.solver_) is str
    on_the_class = {"encoding_", "is_compact_"}
    assert not any(hasattr(type(model)(), attribute) for attribute in model._attributes.keys() - on_the_class)


def test_a_splitter_is_described_and_not_saved(tmp_path):
    model = fastlr.LassoCV(cv=KFold(3)).fit(X, y)
    model.save(tmp_path / "model.json")
    loaded = fastlr.load(tmp_path / "model.json")
    assert_array_equal(loaded.predict(X), model.predict(X))
    with pytest.raises(ValueError, match="not saved: KFold"):
        loaded.fit(X, y)


@pytest.mark.parametrize("failure", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file(failure, tmp_path, monkeypatch):
    def fail(_):
        raise failure

    path = tmp_path / "model.json"
    fitted("Ridge").save(path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        fitted("Lasso").save(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("saved") / "model.json"


def released(name, version=1):
    return (FIXTURES / f"version-{version}" / f"{name}.json").read_bytes()


def test_other_line_endings_are_harmless(scratch):
    scratch.write_bytes(b"\xef\xbb\xbf" + released("Ridge").replace(b"\n", b"\r\n"))
    assert fastlr.load(scratch).alpha == 2.0


def test_a_newer_file_asks_for_an_upgrade(scratch):
    scratch.write_text(json.dumps(json.loads(released("Ridge")) | {"version": 99}))
    with pytest.raises(ValueError, match="Upgrade fastlr"):
        fastlr.load(scratch)


@settings(max_examples=300)
@given(st.sampled_from(NAMES), st.floats(0, 0.99), st.none() | st.integers(0, 255))
def test_damaged_bytes_are_refused_or_harmless(scratch, name, place, byte):
    data = released(name)
    at = int(place * len(data))
    scratch.write_bytes(data[:at] + (b"" if byte is None else bytes([byte]) + data[at + 1 :]))
    if (loaded := loaded_or_refused(scratch)) is not None:
        assert_same(loaded, fastlr.load(FIXTURES / "version-1" / f"{name}.json"))


def loaded_or_refused(path):
    try:
        return fastlr.load(path)
    except ValueError as error:
        message = str(error)
    assert message.startswith("Cannot load")
    return None


def places(node):
    for key, child in list(node.items() if isinstance(node, dict) else enumerate(node[:2])):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


ARRAY = {"type": "array", "dtype": "float64", "shape": [2], "values": [1.0, 2.0]}


@pytest.mark.parametrize(("name", "version"), [("Moments", 1), *((name, VERSION) for name in NAMES)])
def test_edits_with_a_mended_checksum_never_give_a_broken_model(name, version, scratch):
    document = json.loads(released(name, version))
    del document["sha256"]
    for parent, key in places(document):
        original = parent[key]
        for edit in (None, -1, 7, 0.5, "x", [], [[1], 2], {}, ARRAY):
            parent[key] = edit
            scratch.write_text(json.dumps(document | {"sha256": checksum(document)}))
            if (loaded := loaded_or_refused(scratch)) is not None and (key, edit) != ("fitted", {}):
                with warnings.catch_warnings(action="ignore", category=fastlr.ConvergenceWarning):
                    # Moments that no rows could have given may fail the gate.
                    model = fastlr.Ridge().fit_moments(loaded) if name == "Moments" else loaded
                assert model.n_features_in_ == 3
                if name != "StandardScaler":
                    assert (model.coef_.shape, model.predict(X.to_numpy()).shape) == ((3,), (40,))
        parent[key] = original


if __name__ == "__main__":
    # Run once for each new format version. Released fixtures are never rewritten.
    folder = FIXTURES / f"version-{VERSION}"
    folder.mkdir(parents=True)
    names = [*NAMES, *SINCE_3]
    for name in names:
        fitted(name).save(folder / f"{name}.json")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(fitted(name), protocol=4))
    (folder / "outputs.json").write_text(json.dumps({name: outputs(fitted(name)).tolist() for name in names}) + "\n")
