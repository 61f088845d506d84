"""Scores of predictions."""

from typing import Any

import numpy as np


def mean_squared_error(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Any:
    errors = np.asarray(y_true, dtype=float) - np.asarray(y_pred, dtype=float)
    return float(np.average(errors**2, axis=0, weights=sample_weight).mean())


def root_mean_squared_error(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Any:
    return mean_squared_error(y_true, y_pred, sample_weight=sample_weight) ** 0.5


def r2_score(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Any:
    y = np.asarray(y_true, dtype=float)
    spread = np.average((y - np.average(y, axis=0, weights=sample_weight)) ** 2, axis=0, weights=sample_weight)
    return float(np.mean(1 - np.average((y - y_pred) ** 2, axis=0, weights=sample_weight) / spread))
