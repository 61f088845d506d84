"""Least squares and ridge with bounds on the coefficients: the elastic net without its L1 part."""

import numpy as np

from fastlr._core.data import Dataset, Floats
from fastlr._solvers.lasso.fit import solve_elastic_net
from fastlr._solvers.lasso.problem import LassoOptions
from fastlr._solvers.solution import Solution
from fastlr._solvers.sources import Source


def total_weight(source: Source) -> float:
    """The ratio of Ridge's alpha to the elastic net's."""
    if not isinstance(source, Dataset):
        return source.weight
    return float(source.X.n_rows if source.weights is None else source.weights.sum(dtype=np.float64))


def solve_bounded(
    source: Source, alpha: float, standardize: bool, fit_intercept: bool, n_jobs: int | None, bounds: Floats
) -> Solution:
    """Minimises RSS + alpha·‖coef‖² over bounds[0] ≤ coef ≤ bounds[1]."""
    options = LassoOptions(
        l1_ratio=0.0, fit_intercept=fit_intercept, bounds=bounds, standardize=standardize, n_jobs=n_jobs
    )
    solution = solve_elastic_net(source, alpha and alpha / total_weight(source), options)
    solution.attributes.clear()
    return solution
