"""What the reports read from a fitted model, with the reason when a model cannot give it."""

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from fastlr._core.data import Dataset
from fastlr._core.levels.coding import refuse_identifiers
from fastlr._core.levels.encoding import Absorbed, Encoding
from fastlr._core.levels.rows import MixedData, table_terms
from fastlr._core.moments.table import MomentTable
from fastlr._inputs.bounds import as_bounds
from fastlr._inputs.data import as_dataset, is_dask
from fastlr._inputs.factors import read_data
from fastlr._inputs.parameters import Rule, is_integer, is_number
from fastlr._solvers.inference.absorbed import with_effects
from fastlr._solvers.inference.basis import Basis
from fastlr._solvers.inference.classical import Regression
from fastlr._solvers.plan import LARGEST_SPARSE_SQUARE

LEVEL = Rule(lambda v: is_number(v) and 0 < v < 1, "a number between 0 and 1, such as 0.95")
PERFECT_FIT = "The fit is perfect: its residuals are rounding error"

# These are kept for as long as their fit lives, so that a second report or interval does not invert again.
_TABLES: WeakKeyDictionary[Encoding, MomentTable] = WeakKeyDictionary()
_BASES: WeakKeyDictionary[MomentTable, Basis] = WeakKeyDictionary()
_REGRESSIONS: WeakKeyDictionary[MomentTable, dict[int, tuple[Any, Regression]]] = WeakKeyDictionary()


def column_labels(names: Any, count: int) -> list[str]:
    return [f"x{j}" for j in range(count)] if names is None else list(names)


def feature_labels(model: Any) -> list[str]:
    """Of the coefficients."""
    return (
        list(model.terms_) if encoding_of(model) else column_labels(model._fitted_names() or None, model.n_features_in_)
    )


def encoding_of(model: Any) -> Encoding | None:
    return getattr(model, "encoding_", None)


def with_a_term(encoding: Encoding) -> Encoding:
    return replace(encoding, terms=table_terms(encoding.terms))


def factor_terms(model: Any) -> dict[str, list[str]]:
    """The names of each factor's terms in a summary's table, by the factor's name."""
    if not (encoding := encoding_of(model)):
        return {}
    coding, absorbed = encoding.coding, encoding.absorbed.columns if encoding.absorbed else []
    names, owners = model.terms_, coding.columns_of(encoding.terms)
    return {coding.name(j): names[owners == j].tolist() for j in sorted(coding.levels) if j not in absorbed}


def refuse_absorbed(model: Any, caller: str, way_out: str) -> None:
    if (encoding := encoding_of(model)) and encoding.absorbed:
        raise ValueError(
            f"{caller} needs the leverage of the absorbed effects, which a fit with absorb= does not compute. "
            f"{way_out}list those columns in categorical_features instead, if their levels are few enough."
        )


def require_fitted(model: Any, caller: str) -> None:
    if isinstance(model, type) or not hasattr(model, "_check_fitted"):
        raise TypeError(f"{caller} needs a fitted fastlr estimator; got {type(model).__name__}.")
    model._check_fitted()


def obstacle_to_inference(model: Any) -> str | None:
    """Why a fitted model has no standard errors, if it has none."""
    if not hasattr(model, "summary"):
        return f"its formulas hold for LinearRegression, and this is a {type(model).__name__}"
    if model.is_compact_:
        return "this is a compact() copy, which only predicts. Use the model that it came from"
    if model.positive:
        return "its formulas do not hold for coefficients that positive=True holds at 0. Fit without it"
    if as_bounds(model, model._n_fitted_columns(), model._fitted_names()) is not None:
        return "its formulas do not hold for coefficients within bounds. Fit without lower_bounds and upper_bounds"
    if (encoding := encoding_of(model)) and encoding.absorbed:
        return None
    if not hasattr(model, "moments_"):
        return (
            "X had too few rows for its columns, or was sparse with more than "
            f"{LARGEST_SPARSE_SQUARE:,} columns, so the fit kept no cross-products. Fit on fewer columns"
        )
    if encoding:
        try:
            refuse_identifiers(encoding.coding, encoding.weights > 0, model.moments_.n_rows, "it")
        except ValueError as error:
            return str(error).removesuffix(".")
    return None


def _table_of(model: Any) -> Any:
    """The moments of the terms."""
    if not (encoding := encoding_of(model)):
        return model.moments_.table
    if isinstance(encoding.absorbed, Absorbed):
        return encoding.absorbed.within
    if encoding not in _TABLES:
        _TABLES[encoding] = model.moments_.source.table(with_a_term(encoding).terms)
    return _TABLES[encoding]


def basis_of(model: Any, caller: str) -> Basis:
    require_fitted(model, caller)
    if obstacle := obstacle_to_inference(model):
        raise ValueError(f"{caller} cannot run: {obstacle}.")
    encoding = encoding_of(model)
    table, settings = _table_of(model), (bool(model.fit_intercept or (encoding and encoding.absorbed)), model.n_jobs)
    basis = _BASES.get(table)
    if basis is None or (basis.fit_intercept, basis.n_jobs) != settings:
        basis = _BASES[table] = Basis(table, *settings)
    return basis


def regression_of(model: Any, basis: Basis, target: int | None) -> Regression:
    target = choose_target(target, basis.table.n_targets)
    coef, intercept = np.asarray(model.coef_), float(np.asarray(model.intercept_).flat[target])
    coef = coef[target] if coef.ndim > 1 else coef
    encoding, coef = encoding_of(model), coef if len(coef) else np.zeros(1)
    if encoding and encoding.absorbed:
        intercept = basis.units.target(basis.best_fit.intercept)[target]
    line, known = (coef.tobytes(), intercept), _REGRESSIONS.setdefault(_table_of(model), {})
    last = known.get(target)
    if last is None or last[0] != line or last[1].basis is not basis:
        fit = Regression(basis, target, coef, intercept)
        last = known[target] = line, with_effects(fit, encoding, target) if encoding and encoding.absorbed else fit
    return last[1]


def choose_target(target: Any, count: int) -> int:
    if target is None and count > 1:
        raise ValueError(f"The model has {count} targets. Choose one, from target=0 to target={count - 1}.")
    if target is not None and not (is_integer(target) and 0 <= target < count):
        raise ValueError(f"target must be an integer from 0 to {count - 1}; got {target!r}.")
    return int(target or 0)


def rows_in_memory(model: Any, X: Any, y: Any, sample_weight: Any, caller: str) -> Dataset | MixedData:
    """The columns that were factors in the fit are read as such."""
    if is_dask(X):
        raise TypeError(f"{caller} reads the rows in this process. Pass X.compute() and y.compute().")
    if not encoding_of(model):
        return as_dataset(X, y, sample_weight) if hasattr(model, "_encoding") else read_data(X, y, sample_weight, None)
    features = model._columns(X)
    data = as_dataset(X, y, sample_weight, features=features.numeric)
    return MixedData(features, data.y, data.weights)


def training_data(model: Any, X: Any, y: Any, sample_weight: Any, caller: str) -> Dataset | MixedData:
    data = rows_in_memory(model, X, y, sample_weight, caller)
    if isinstance(data, Dataset):
        model._check_columns(data.X.n_columns, data.X.names)
    check_target_count(data, np.size(model.intercept_))
    return data


def as_terms(model: Any, data: Dataset | MixedData) -> Dataset:
    return data if isinstance(data, Dataset) else with_a_term(model.encoding_).dataset(data)


def check_target_count(data: Dataset | MixedData, count: int) -> None:
    if (given := 1 if data.y.ndim == 1 else data.y.shape[1]) != count:
        raise ValueError(f"y has {given} targets, but the model has {count}. Pass y as it went to fit.")
