"""The parameters of the lasso family become checked solver settings."""

from typing import Annotated, Any

import numpy as np

from fastlr._core.data import Floats
from fastlr._core.levels.encoding import Encoding
from fastlr._inputs.folds import as_grid, is_grid
from fastlr._inputs.names import in_order_of, labelled_items
from fastlr._inputs.parameters import FRACTION, NONE, Owner, Rule, is_number, with_value
from fastlr._solvers.lasso.problem import LassoOptions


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
    if len(values) != n_columns:
        raise ValueError(
            f"penalty_factor has {len(values)} values, but X has {n_columns} columns. Give one per column."
        )
    return values


def for_terms(parameters: Owner, encoding: Encoding) -> Owner:
    """The parameters, in a copy where each column's `penalty_factor` has to be repeated for all its levels."""
    if (factor := getattr(parameters, "penalty_factor", None)) is None:
        return parameters
    coding = encoding.coding
    by_term = by_column(factor, coding.n_columns, coding.names)[coding.columns_of(encoding.terms)]
    return with_value(parameters, "penalty_factor", by_term)


def as_lasso_options(parameters: Any, l1_ratio: float, n_columns: int, names: list[str] | None) -> LassoOptions:
    """From checked parameters."""
    factor = None if parameters.penalty_factor is None else by_column(parameters.penalty_factor, n_columns, names)
    return LassoOptions(
        l1_ratio=l1_ratio,
        fit_intercept=parameters.fit_intercept,
        positive=parameters.positive,
        standardize=parameters.standardize,
        penalty_factor=factor,
        tol=parameters.tol,
        max_iter=parameters.max_iter,
        n_jobs=parameters.n_jobs,
    )
