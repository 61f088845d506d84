"""The parameters of the lasso family become checked solver settings."""

from typing import Annotated, Any

import numpy as np

from fastlr._inputs.folds import is_grid
from fastlr._inputs.parameters import FRACTION, NONE, Rule, is_number
from fastlr._solvers.lasso.problem import Settings

PENALTY_FACTOR = NONE | Rule(is_grid, "a 1-D array with a finite number of at least 0 for each column")
EPS = Rule(lambda v: is_number(v) and 0 < v <= 1, "a number above 0 and at most 1") | NONE
_FRACTIONS = Rule(lambda v: is_grid(v) and np.max(v) <= 1, "a list of such numbers")

PenaltyFactor = Annotated[Any, PENALTY_FACTOR]
Eps = Annotated[float | None, EPS]
Ratios = Annotated[Any, FRACTION | _FRACTIONS]

_MOST_ITERATIONS = 2**62


def as_settings(parameters: Any, l1_ratio: float, n_columns: int) -> Settings:
    """From an object whose attributes have passed their rules."""
    factor = parameters.penalty_factor
    if factor is not None:
        factor = np.asarray(factor, dtype=np.float64)
        if len(factor) != n_columns:
            raise ValueError(
                f"penalty_factor has {len(factor)} values, but X has {n_columns} columns. Give one per column."
            )
    return Settings(
        l1_ratio=float(l1_ratio),
        fit_intercept=bool(parameters.fit_intercept),
        positive=bool(parameters.positive),
        standardize=bool(parameters.standardize),
        penalty_factor=factor,
        tol=float(parameters.tol),
        max_iter=min(int(parameters.max_iter), _MOST_ITERATIONS),
        n_jobs=parameters.n_jobs,
    )
