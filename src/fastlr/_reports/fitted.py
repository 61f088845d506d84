"""What the reports read from a fitted model, with the reason when a model cannot give it."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from fastlr._core.data import Dataset
from fastlr._core.moments.table import MomentTable
from fastlr._inputs.data import as_dataset, is_dask
from fastlr._inputs.parameters import Rule, is_integer, is_number
from fastlr._solvers.inference.basis import Basis
from fastlr._solvers.inference.classical import Regression
from fastlr._solvers.plan import LARGEST_SPARSE_SQUARE

LEVEL = Rule(lambda v: is_number(v) and 0 < v < 1, "a number between 0 and 1, such as 0.95")
PERFECT_FIT = "The fit is perfect: its residuals are rounding error"

# These are kept for as long as their fit lives, so that a second report or interval does not invert again.
_BASES: WeakKeyDictionary[MomentTable, Basis] = WeakKeyDictionary()
_REGRESSIONS: WeakKeyDictionary[MomentTable, dict[int, tuple[Any, Regression]]] = WeakKeyDictionary()


def column_labels(names: Any, count: int) -> list[str]:
    return [f"x{j}" for j in range(count)] if names is None else list(names)


def feature_labels(model: Any) -> list[str]:
    return column_labels(model._fitted_names() or None, model.n_features_in_)


def factor_terms(model: Any) -> dict[str, list[str]]:
    """The names of each factor's terms in a summary's table, by the factor's name."""
    return {}


def require_fitted(model: Any, caller: str) -> None:
    if isinstance(model, type) or not hasattr(model, "_check_fitted"):
        raise TypeError(f"{caller} needs a fitted fastlr estimator; got {type(model).__name__}.")
    model._check_fitted()


def obstacle_to_inference(model: Any) -> str | None:
    """Why a fitted model has no standard errors, if it has none."""
    if not hasattr(model, "summary"):
        return f"its formulas hold for LinearRegression, and this is a {type(model).__name__}"
    if model.positive:
        return "its formulas do not hold for coefficients that positive=True holds at 0. Fit without it"
    if not hasattr(model, "moments_"):
        return (
            "X had too few rows for its columns, or was sparse with more than "
            f"{LARGEST_SPARSE_SQUARE:,} columns, so the fit kept no cross-products. Fit on fewer columns"
        )
    return None


def basis_of(model: Any, caller: str) -> Basis:
    require_fitted(model, caller)
    if obstacle := obstacle_to_inference(model):
        raise ValueError(f"{caller} cannot run: {obstacle}.")
    table, settings = model.moments_.table, (bool(model.fit_intercept), model.n_jobs)
    basis = _BASES.get(table)
    if basis is None or (basis.fit_intercept, basis.n_jobs) != settings:
        basis = _BASES[table] = Basis(table, *settings)
    return basis


def regression_of(model: Any, basis: Basis, target: int | None) -> Regression:
    target = choose_target(target, basis.table.n_targets)
    coef, intercept = np.atleast_2d(model.coef_)[target], np.atleast_1d(model.intercept_)[target]
    line, known = (np.asarray(coef).tobytes(), intercept), _REGRESSIONS.setdefault(model.moments_.table, {})
    if target not in known or known[target][0] != line or known[target][1].basis is not basis:
        known[target] = line, Regression(basis, target, coef, intercept)
    return known[target][1]


def choose_target(target: Any, count: int) -> int:
    if target is None and count > 1:
        raise ValueError(f"The model has {count} targets. Choose one, from target=0 to target={count - 1}.")
    if target is not None and not (is_integer(target) and 0 <= target < count):
        raise ValueError(f"target must be an integer from 0 to {count - 1}; got {target!r}.")
    return int(target or 0)


def rows_in_memory(X: Any, y: Any, sample_weight: Any, caller: str) -> Dataset:
    if is_dask(X):
        raise TypeError(f"{caller} reads the rows in this process. Pass X.compute() and y.compute().")
    return as_dataset(X, y, sample_weight)


def training_data(model: Any, X: Any, y: Any, sample_weight: Any, caller: str) -> Dataset:
    data = rows_in_memory(X, y, sample_weight, caller)
    model._check_columns(data.X.n_columns, data.X.names)
    check_target_count(data, np.size(model.intercept_))
    return data


def check_target_count(data: Dataset, count: int) -> None:
    if data.n_targets != count:
        raise ValueError(f"y has {data.n_targets} targets, but the model has {count}. Pass y as it went to fit.")
