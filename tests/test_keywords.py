"""Every keyword of scikit-learn is taken, and those that only steer its solvers change nothing."""

import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, preprocessing
from sklearn.base import clone

import fastlr
from estimators import line, needs_scikit_learn_1_9
from fastlr._models.keywords import ignored_keywords
from hard_inputs import base_problem

X, y = base_problem()
STEERING = {
    "copy_X": False,
    "copy": False,
    "tol": 0.5,
    "max_iter": 1,
    "solver": "saga",
    "random_state": 3,
    "gcv_mode": "svd",
    "precompute": True,
    "selection": "random",
    "verbose": 2,
    "epsilon": 5.0,
    "Xy": X.T @ y,
    "check_input": False,
    "do_screening": False,
}
NAMES = ["LinearRegression", "Ridge", "RidgeCV", "Lasso", "ElasticNet", "LassoCV", "ElasticNetCV", "SGDRegressor"]
THEIRS = vars(linear_model) | vars(preprocessing)
each_path = pytest.mark.parametrize("path", [fastlr.lasso_path, fastlr.enet_path])


def steering(owner):
    return {name: STEERING[name] for name in ignored_keywords(owner)}


@pytest.mark.parametrize("name", [*NAMES, "StandardScaler"])
def test_solver_keywords_are_stored_and_have_no_effect(name, tmp_path):
    kind = getattr(fastlr, name)
    given, seed = steering(kind), {"random_state": 0} if name == "SGDRegressor" else {}
    model, plain = kind(**given, **seed).fit(X, y), kind(**seed).fit(X, y)
    assert given
    assert given.keys() <= inspect.signature(kind).parameters.keys()
    assert all(f"{key}={value!r}" in repr(model) and key not in repr(plain) for key, value in given.items())
    model.save(tmp_path / "model.json")
    twins = clone(model), pickle.loads(pickle.dumps(model)), fastlr.load(tmp_path / "model.json")
    for twin in (model, *twins, clone(plain).set_params(**given)):
        assert twin.get_params() == plain.get_params() | given
    assert_array_equal(*(m.transform(X) if name == "StandardScaler" else line(m) for m in (model, plain)))


def test_methods_take_them_too():
    assert_array_equal(line(fastlr.Lasso(0.1).fit(X, y, check_input=False)), line(fastlr.Lasso(0.1).fit(X, y)))
    scaler, given = fastlr.StandardScaler().fit(X), X.copy()
    assert np.allclose(scaler.inverse_transform(scaler.transform(given, copy=False), copy=False), X)
    assert_array_equal(given, X)


@each_path
def test_paths(path):
    assert_array_equal(path(X, y, alphas=4, **steering(path))[1], path(X, y, alphas=4)[1])
    assert len(path(X, y, n_alphas=7)[0]) == len(path(X, y, n_alphas=7, alphas=None)[0]) == 7
    assert len(path(X, y, n_alphas="deprecated", alphas="warn")[0]) == 100
    assert path(X, y, n_alphas=7, alphas=[0.5])[0].tolist() == [0.5]


def test_any_other_keyword_is_refused_by_name():
    with pytest.raises(TypeError, match=r"Ridge.*'selection'"):
        fastlr.Ridge(selection="random")
    with pytest.raises(TypeError, match=r"lasso_path.*'X_offset'"):
        fastlr.lasso_path(X, y, X_offset=np.ones(3))


def test_attributes_that_go_with_them():
    Y = np.column_stack([y, -y])
    assert fastlr.Ridge().fit(X, Y).n_iter_.tolist() == [1, 1]
    for target in (y, Y):
        model = fastlr.Lasso(1.5).fit(X, target)
        assert_array_equal(model.sparse_coef_.toarray(), np.atleast_2d(model.coef_))
        assert model.sparse_coef_.nnz == np.count_nonzero(model.coef_) < model.coef_.size
    assert not hasattr(fastlr.Ridge(), "n_iter_")
    assert not hasattr(fastlr.Lasso(), "sparse_coef_")


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet", "LassoCV", "ElasticNetCV"])
def test_the_path_of_an_estimator_is_scikit_learns(name):
    ours, theirs = (getattr(library, name)().path(X, y, alphas=[0.5], tol=1e-14) for library in (fastlr, linear_model))
    assert_allclose(ours[1], theirs[1], atol=1e-6)


@pytest.mark.filterwarnings("ignore::fastlr.ConvergenceWarning")
@pytest.mark.parametrize("name", [name for name in fastlr.__all__ if inspect.isclass(THEIRS.get(name))])
@needs_scikit_learn_1_9
def test_a_class_takes_scikit_learns_defaults_spelt_out(name):
    defaults, parameters = THEIRS[name]().get_params(), inspect.signature(THEIRS[name].fit).parameters.values()
    arguments = {p.name: p.default for p in parameters if p.default is not p.empty}
    arguments["y"] = np.column_stack([y, -y]) if "MultiTask" in name else y
    assert getattr(fastlr, name)(**defaults).fit(X, **arguments).get_params().items() >= defaults.items()
