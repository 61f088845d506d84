"""The moments that a deferred ridge path is computed from, as plain values, and back."""

from typing import Any

import numpy as np

from fastlr._core.moments.table import MomentTable
from fastlr._inputs.folds import is_grid
from fastlr._inputs.parameters import FLAG, JOBS
from fastlr._models.saving.state import State, check_keys
from fastlr._models.saving.stored_moments import is_array, require, table_fields, table_from
from fastlr._solvers.ridge_path.deferred import DeferredPath
from fastlr._solvers.ridge_problem import RidgeOptions


def path_fields(path: DeferredPath) -> State | None:
    """None for a path that needs the training rows, which are never saved."""
    if not isinstance(path.source, MomentTable):
        return None
    options = {name: getattr(path.options, name) for name in ("standardize", "fit_intercept", "n_jobs")}
    return options | {"table": table_fields(path.source)}


def path_from(fields: Any, alphas: Any, coef: Any) -> DeferredPath:
    check_keys(fields, {"standardize", "fit_intercept", "n_jobs", "table"}, "The fields of its path_source_")
    require(is_array(alphas, np.float64) and is_grid(alphas) and np.ndim(coef) == 2, "Its path_source_ lacks a fit.")
    table = table_from(fields["table"])
    is_alike = (table.n_targets, table.n_features) == np.shape(coef) and table.n_rows
    require(is_alike, "Its path_source_ does not match its coefficients.")
    standardize, fit_intercept = (FLAG.check(name, fields[name]) for name in ("standardize", "fit_intercept"))
    return DeferredPath(table, alphas, RidgeOptions(standardize, fit_intercept, JOBS.check("n_jobs", fields["n_jobs"])))
