"""Variance inflation factors."""

from typing import Any

import numpy as np

from fastlr._core.data import Dataset
from fastlr._inputs.data import as_features, as_weights, is_dask
from fastlr._inputs.pairing import check_row_order
from fastlr._inputs.parameters import JOBS
from fastlr._reports.fitted import column_labels
from fastlr._reports.table import Table, list_names
from fastlr._solvers.inference.inflation import inflation_factors, inflation_from_moments

_HIGH = 10


def vif(X: Any, *, sample_weight: Any = None, n_jobs: int | None = None) -> Table:
    """The variance inflation factor of each column: 1/(1 − R²) of its regression on the others and an intercept.

    Parameters
    ----------
    X : array, frame, sparse matrix or Dask collection of shape (n_rows, n_features)
        Without a column of ones.
    sample_weight : array of shape (n_rows,), optional
    n_jobs : int, optional
        Threads. None and -1 mean every core that the process may use.

    Returns
    -------
    Table
        ``feature`` and ``vif``. The factor is infinite for exactly those columns that take part in a linear
        dependency, a constant column included.

    Examples
    --------
    >>> from fastlr import vif
    >>> vif([[1, 1, 2], [2, 0, 4], [3, 4, 6], [4, 3, 8]])["vif"]
    array([inf,  2., inf])
    """
    n_jobs = JOBS.check("n_jobs", n_jobs)
    if is_dask(X):
        from fastlr._interop.dask import dask_table

        total = dask_table(X, sample_weight)
        names, factors = total.names or None, inflation_from_moments(total.table, n_jobs)
    else:
        features = as_features(X)
        check_row_order(X=X, sample_weight=sample_weight)
        weights = None if sample_weight is None else as_weights(sample_weight, features.n_rows)
        data = Dataset(features, np.broadcast_to(0.0, features.n_rows), weights)
        names, factors = features.names, inflation_factors(data, n_jobs)
    labels = np.array(column_labels(names, len(factors)), dtype=object)
    return Table({"feature": labels, "vif": factors}, notes=_notes(labels, factors))


def _notes(labels: Any, factors: Any) -> list[str]:
    notes = ["A VIF is how many times the overlap with other columns multiplies a coefficient's variance."]
    is_dependent = np.isinf(factors)
    if is_dependent.any():
        notes.append(
            f"Infinite: {list_names(labels[is_dependent])}. Each is constant or a combination of other columns, "
            "so its own effect cannot be found. Drop the redundant ones."
        )
    if (is_high := (factors > _HIGH) & ~is_dependent).any():
        notes.append(
            f"Above {_HIGH}: {list_names(labels[is_high])}. Their coefficients are unstable, though predictions "
            "can be fine. Drop or combine columns, or use Ridge."
        )
    if factors.max() <= _HIGH:
        notes.append(f"None is above {_HIGH}, the usual mark of troublesome collinearity.")
    return notes
