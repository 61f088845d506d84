"""The parameters of the lasso family become checked solver settings."""

from typing import Annotated, Any

import numpy as np

from fastlr._core.data import Floats
from fastlr._core.levels.encoding import Encoding
from fastlr._core.levels.rows import table_terms
from fastlr._inputs.bounds import as_bounds
from fastlr._inputs.feature_groups import as_groups
from fastlr._inputs.folds import as_grid, is_grid
from fastlr._inputs.names import check_one_per_column, in_order_of, labelled_items
from fastlr._inputs.parameters import FRACTION, NONE, Owner, Rule, is_number, with_value
from fastlr._solvers.lasso.problem import LassoOptions

# The parameters that may hold a value for each column, by name.
BY_COLUMN = "penalty_factor", "lower_bounds", "upper_bounds", "feature_groups"


def _is_factor(value: Any) -> bool:
    items = labelled_items(value)
    return is_grid(value if items is None else [factor for _, factor in items])


PENALTY_FACTOR = NONE | Rule(_is_factor, "an array, dict or Series with a finite number of at least 0 for each column")
EPS = Rule(lambda v: is_number(v) and 0 < v <= 1, "a number above 0 and at most 1", float) | NONE
_FRACTIONS = Rule(lambda v: is_grid(v) and np.max(v) <= 1, "a list of such numbers", as_grid)

PenaltyFactor = Annotated[Any, PENALTY_FACTOR]
Eps = Annotated[float | None, EPS]
Ratios = Annotated[Any, FRACTION | _FRACTIONS]


def by_column(factor: Any, n_columns: int, names: list[str] | None) -> Floats:
    """A checked `penalty_factor` as an array in the order of these columns."""
    values = as_grid(in_order_of(factor, n_columns, names, "penalty_factor"))
    check_one_per_column(len(values), n_columns, names, "penalty_factor")
    return values


def for_terms(parameters: Owner, encoding: Encoding) -> Owner:
    """The parameters, in a copy if any that go by column have to be repeated for all the levels of a factor."""
    if all(getattr(parameters, name, None) is None for name in BY_COLUMN):
        return parameters
    coding = encoding.coding
    columns, by_term = coding.columns_of(table_terms(encoding.terms)), dict[str, Any]()
    if (factor := getattr(parameters, "penalty_factor", None)) is not None:
        by_term["penalty_factor"] = by_column(factor, coding.n_columns, coding.names)[columns]
    if (groups := getattr(parameters, "feature_groups", None)) is not None:
        by_term["feature_groups"] = as_groups(groups, coding.n_columns, coding.names)[columns]
    if hasattr(parameters, "positive"):
        bounds = as_bounds(parameters, coding.n_columns, coding.names)
        by_term["lower_bounds"], by_term["upper_bounds"] = (None, None) if bounds is None else bounds[:, columns]
    for name, value in by_term.items():
        parameters = with_value(parameters, name, value)
    return parameters


def as_lasso_options(parameters: Any, l1_ratio: float, n_columns: int, names: list[str] | None) -> LassoOptions:
    """From checked parameters."""
    factor = None if parameters.penalty_factor is None else by_column(parameters.penalty_factor, n_columns, names)
    groups = None if parameters.feature_groups is None else as_groups(parameters.feature_groups, n_columns, names)
    return LassoOptions(
        l1_ratio=l1_ratio,
        fit_intercept=parameters.fit_intercept,
        bounds=as_bounds(parameters, n_columns, names) if hasattr(parameters, "positive") else None,
        groups=groups if groups is not None and np.bincount(groups).max() > 1 else None,
        multi_task=parameters.multi_task,
        standardize=parameters.standardize,
        penalty_factor=factor,
        tol=parameters.tol,
        max_iter=parameters.max_iter,
        n_jobs=parameters.n_jobs,
    )
