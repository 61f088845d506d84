"""What a deferred ridge path is computed from, as plain values, and back. The kernels trust what passes here."""

from typing import Any

import numpy as np

from fastlr._core.data import Dataset
from fastlr._core.moments.table import MomentTable
from fastlr._inputs.data import as_dataset
from fastlr._inputs.folds import is_grid
from fastlr._inputs.parameters import FLAG, JOBS
from fastlr._models.saving.state import State, check_keys
from fastlr._models.saving.stored_moments import is_array, require, table_fields, table_from
from fastlr._solvers.ridge_path.deferred import DeferredPath
from fastlr._solvers.ridge_problem import RidgeOptions

_SPARSE_PARTS = "data", "indices", "indptr"


def path_fields(path: DeferredPath) -> State:
    source, options = path.source, path.options
    fields: State = {
        "standardize": options.standardize,
        "fit_intercept": options.fit_intercept,
        "n_jobs": options.n_jobs,
    }
    if isinstance(source, MomentTable):
        return fields | {"table": table_fields(source)}
    X = source.X.blocks[0]
    values = {name: getattr(X, name) for name in _SPARSE_PARTS} if source.X.is_sparse else X
    return fields | {"rows": {"X": values, "y": source.y, "weights": source.weights}}


def path_from(fields: Any, alphas: Any, coef: Any) -> DeferredPath:
    kind = "table" if isinstance(fields, dict) and "table" in fields else "rows"
    check_keys(fields, {"standardize", "fit_intercept", "n_jobs", kind}, "The fields of its path_source_")
    require(is_array(alphas, np.float64) and is_grid(alphas) and np.ndim(coef) == 2, "Its path_source_ lacks a fit.")
    source = table_from(fields["table"]) if kind == "table" else _rows_from(fields["rows"], np.shape(coef)[1])
    is_alike = (source.n_targets, source.n_features) == np.shape(coef) and source.n_rows
    require(is_alike, "Its path_source_ does not match its coefficients.")
    standardize, fit_intercept = (FLAG.check(name, fields[name]) for name in ("standardize", "fit_intercept"))
    return DeferredPath(
        source, alphas, RidgeOptions(standardize, fit_intercept, JOBS.check("n_jobs", fields["n_jobs"]))
    )


def _rows_from(fields: Any, n_features: int) -> Dataset:
    check_keys(fields, {"X", "y", "weights"}, "The rows of its path_source_")
    X, y = fields["X"], fields["y"]
    require(is_array(y, np.float64) and y.ndim == 2, "The targets of its path_source_ must be a 2-D array of float64.")
    if isinstance(X, dict):
        from scipy import sparse

        check_keys(X, set(_SPARSE_PARTS), "The rows of its path_source_")
        parts: Any = tuple(np.asarray(X[name]) for name in _SPARSE_PARTS)
        X = sparse.csr_array(parts, shape=(len(y), n_features))
        X.check_format(full_check=True)
    return as_dataset(X, y, fields["weights"])
