"""Scores of predictions, with scikit-learn's meanings, summed in float64 and right in any units."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.columns import column_statistics
from fastlr._core.data import Features, Floats, refuse_non_finite_targets
from fastlr._inputs.data import as_targets, as_weights, length_error
from fastlr._inputs.names import check_targets, in_order_of, target_names
from fastlr._inputs.pairing import check_row_order
from fastlr._kernels import Matrix, squared_errors

_LARGEST_SAFE = 2.0**450


def mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean of the squared errors.

    Parameters
    ----------
    y_true, y_pred : array of shape (n_rows,) or (n_rows, n_targets)
    sample_weight : array of shape (n_rows,), optional
    multioutput : "uniform_average", "raw_values" or array of shape (n_targets,)
        Average the targets' scores equally, return them all, or average them with these weights.

    Examples
    --------
    >>> from fastlr import mean_squared_error
    >>> mean_squared_error([1, 2, 3, 4], [1, 2, 3, 6])
    1.0
    """
    mean_square, unit = _mean_square(*_as_arrays(y_true, y_pred, sample_weight))
    with np.errstate(over="ignore", under="ignore"):
        return _average(mean_square * unit * unit, multioutput, y_true)


def root_mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The root of each target's mean squared error.

    Parameters
    ----------
    y_true, y_pred, sample_weight, multioutput
        As for `mean_squared_error`.

    Examples
    --------
    >>> from fastlr import root_mean_squared_error
    >>> root_mean_squared_error([1, 2, 3, 4], [1, 2, 3, 10])
    3.0
    """
    mean_square, unit = _mean_square(*_as_arrays(y_true, y_pred, sample_weight))
    return _average(np.sqrt(mean_square) * unit, multioutput, y_true)


def r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    force_finite: bool = True,
) -> Any:
    """The share of the variance of `y_true` that the predictions explain: 1 − MSE/variance.

    Parameters
    ----------
    y_true, y_pred : array of shape (n_rows,) or (n_rows, n_targets)
    sample_weight : array of shape (n_rows,), optional
    multioutput : "uniform_average", "variance_weighted", "raw_values" or array of shape (n_targets,)
        Average the targets' scores equally or by their variances, return them all, or use these weights.
    force_finite : bool, default True
        A constant target scores 1 if it is predicted exactly and 0 if not. When false, NaN and −inf.

    Examples
    --------
    >>> from fastlr import r2_score
    >>> r2_score([0, 0, 4, 4], [1, -1, 3, 5])
    0.75
    """
    truth, predicted, weights = _as_arrays(y_true, y_pred, sample_weight)
    mean_square, unit = _mean_square(truth, predicted, weights)
    if len(truth) < 2:
        warnings.warn("R² is not defined for fewer than two rows, so it is NaN.", UserWarning, stacklevel=2)
        return float("nan")
    spread = column_statistics(Features([truth], *truth.shape), weights, 1)
    with np.errstate(all="ignore"):
        scores = 1 - mean_square / spread.variance * (unit / spread.unit) ** 2
    if force_finite:
        scores = np.where(mean_square == 0, 1.0, np.where(spread.variance == 0, 0.0, scores))
    if isinstance(multioutput, str) and multioutput == "variance_weighted":
        deviations = spread.deviation
        multioutput = (deviations / deviations.max()) ** 2 if deviations.any() else "uniform_average"
    return _average(scores, multioutput, y_true)


def _mean_square(truth: NDArray[Any], predicted: NDArray[Any], weights: Any) -> tuple[Floats, Floats | float]:
    """Each target's mean squared error, in units of the square of the second result."""
    sums = squared_errors(Matrix([truth]), Matrix([predicted]), None if weights is None else Matrix([weights]))
    if sums.min() > 1 / _LARGEST_SAFE and sums.max() < _LARGEST_SAFE:
        return sums[:-1] / sums[-1], 1.0
    refuse_non_finite_targets(truth, "y_true")
    refuse_non_finite_targets(predicted, "y_pred")
    with np.errstate(all="ignore"):
        errors = np.subtract(truth, predicted, dtype=float)
        found = column_statistics(Features([errors], *errors.shape), weights, 1)
        size = np.hypot(found.mean, found.deviation)
        return np.where(size > 0, 1.0, size), np.where(size > 0, size, 1.0)


def _as_arrays(y_true: Any, y_pred: Any, sample_weight: Any) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any] | None]:
    truth, predicted = as_targets(y_true, "y_true"), as_targets(y_pred, "y_pred")
    n_rows = len(truth)
    if len(predicted) != n_rows:
        raise length_error("y_pred", len(predicted), "y_true", n_rows)
    if not n_rows:
        raise ValueError("y_true and y_pred have no rows. A score needs at least one.")
    truth, predicted = truth.reshape(n_rows, -1), predicted.reshape(n_rows, -1)
    if truth.shape != predicted.shape:
        raise ValueError(f"y_true has {truth.shape[1]} targets, but y_pred has {predicted.shape[1]}.")
    if type(y_pred) is not np.ndarray or sample_weight is not None:
        check_row_order(y_true=y_true, y_pred=y_pred, sample_weight=sample_weight)
        check_targets(target_names(y_pred), target_names(y_true), truth.shape[1], "y_pred", may_rename=True)
    return truth, predicted, None if sample_weight is None else as_weights(sample_weight, n_rows)


def _average(scores: Floats, multioutput: Any, y_true: Any) -> Any:
    if not isinstance(multioutput, str):
        weights = np.asarray(in_order_of(multioutput, len(scores), target_names(y_true), "multioutput"), dtype=float)
        if weights.shape == scores.shape and np.isfinite(weights).all() and weights.sum() > 0:
            return float(np.average(scores, weights=weights))
    elif multioutput == "raw_values":
        return scores
    elif multioutput == "uniform_average":
        return float(scores.sum()) / len(scores)
    raise ValueError(
        f"multioutput must be 'uniform_average', 'raw_values' or {len(scores)} weights, one per target; "
        f"got {multioutput!r}."
    )
