"""Variance inflation factors."""

from typing import Any

import numpy as np

from fastlr._core.data import Dataset
from fastlr._core.levels.moments import LevelMoments
from fastlr._core.levels.reading import level_moments
from fastlr._core.levels.rows import MixedData, MixedFeatures
from fastlr._inputs.data import all_zero_weights_error, as_weights, is_dask, labels_of
from fastlr._inputs.factors import SELECTION, Listed, read_features
from fastlr._inputs.pairing import check_row_order
from fastlr._inputs.parameters import JOBS
from fastlr._reports.fitted import column_labels
from fastlr._reports.table import Table, list_names
from fastlr._solvers.inference.inflation import generalised_inflation, inflation_factors, inflation_from_moments
from fastlr._solvers.sources import Source

_HIGH = 10


def vif(X: Any, *, sample_weight: Any = None, categorical_features: Any = None, n_jobs: int | None = None) -> Table:
    """The variance inflation factor of each column: 1/(1 − R²) of its regression on the others and an intercept.

    A factor has one row, with the generalised VIF of Fox and Monette, which does not depend on the reference level.
    It grows with the number of levels, so judge it by ``vif_per_term``, which is on the scale of an ordinary VIF. The
    square root of that is the GVIF^(1/(2·Df)) of R's car package.

    Parameters
    ----------
    X : array, frame, sparse matrix or Dask collection of shape (n_rows, n_features), or Moments
        Without a column of ones.
    sample_weight : array of shape (n_rows,), optional
    categorical_features : list of str or int, optional
        Columns to treat as factors, by name or position, besides those with a categorical dtype.
    n_jobs : int, optional
        Threads. None and -1 mean every core that the process may use.

    Returns
    -------
    Table
        ``feature`` and ``vif``. The factor is infinite for exactly those columns that take part in a linear
        dependency, a constant column included. If X has factors, also ``df``, the number of a column's terms, and
        ``vif_per_term``, which is vif^(1/df).

    Examples
    --------
    >>> from fastlr import vif
    >>> vif([[1, 1, 2], [2, 0, 4], [3, 4, 6], [4, 3, 8]])["vif"]
    array([inf,  2., inf])
    """
    n_jobs = JOBS.check("n_jobs", n_jobs)
    selection = SELECTION.check("categorical_features", categorical_features)
    source, names = _read(X, sample_weight, selection and {"categorical_features": selection}, n_jobs)
    if not source.n_rows:
        raise all_zero_weights_error()
    if isinstance(source, LevelMoments):
        return _with_factors(source, names, n_jobs)
    factors = (
        inflation_factors(source, n_jobs) if isinstance(source, Dataset) else inflation_from_moments(source, n_jobs)
    )
    labels = np.array(column_labels(names or None, len(factors)), dtype=object)
    return Table({"feature": labels, "vif": factors}, notes=_notes(labels, factors))


def _read(X: Any, sample_weight: Any, listed: Listed | None, n_jobs: int | None) -> tuple[Source, list[str] | None]:
    if isinstance(getattr(X, "source", None), Source):
        if listed or sample_weight is not None:
            raise ValueError("Moments have their weights and factors already. Pass those to Moments.from_data.")
        return X.source, X.names
    if is_dask(X):
        from fastlr._interop.dask import dask_table

        total = dask_table(X, sample_weight, listed)
        return total.table, total.names
    features = read_features(X, listed)
    check_row_order(X=X, sample_weight=sample_weight)
    weights = None if sample_weight is None else as_weights(sample_weight, features.n_rows)
    y = np.ndarray(features.n_rows, buffer=bytes(8), strides=(0,))  # zeros, sooner than by np.broadcast_to
    if isinstance(features, MixedFeatures):
        return level_moments(MixedData(features, y, weights), n_jobs), labels_of(features)
    return Dataset(features, y, weights), features.names


def _with_factors(moments: LevelMoments, names: list[str] | None, n_jobs: int | None) -> Table:
    logs, df = generalised_inflation(moments, n_jobs)
    labels = np.array(column_labels(names or None, len(df)), dtype=object)
    with np.errstate(over="ignore"):
        factors, per_term = np.exp(logs), np.exp(logs / np.maximum(df, 1))
    notes = _notes(labels, per_term)
    notes.insert(
        1,
        "A factor has the generalised VIF of all its terms together, which grows with their number, df. So the marks "
        "here go by vif_per_term, its df-th root.",
    )
    return Table({"feature": labels, "vif": factors, "df": df, "vif_per_term": per_term}, notes=notes)


def _notes(labels: Any, factors: Any) -> list[str]:
    notes = ["A VIF is how many times the overlap with other columns multiplies a coefficient's variance."]
    if factors.max() <= _HIGH:
        return [*notes, f"None is above {_HIGH}, the usual mark of troublesome collinearity."]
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
    return notes
