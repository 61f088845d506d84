"""X, y and weights in any accepted form become a Dataset."""

import sys
from typing import Any

import numpy as np

from fastlr._solvers.dataset import Dataset, Features


def as_features(X: Any) -> Features:
    sparse = sys.modules.get("scipy.sparse")
    if sparse and sparse.issparse(X):
        X = (X if X.format == "csc" else X.tocsr()).astype(np.float64)
        X.sum_duplicates()
        return Features([X], *X.shape, is_sparse=True)
    X = np.asarray(X)
    return Features([X], *X.shape)


def as_dataset(X: Any, y: Any, sample_weight: Any = None, *, multi_target: bool = True) -> Dataset:
    return Dataset(as_features(X), np.asarray(y), None if sample_weight is None else np.asarray(sample_weight))


def as_row(x: Any) -> Features:
    return as_features(np.asarray(x)[None])
