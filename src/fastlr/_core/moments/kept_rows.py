"""Rows stand in for their table of moments while they are smaller than it, and quicker to solve."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastlr._core.data import Dataset
from fastlr._core.memory import refuse_huge_square
from fastlr._core.moments.reading import TABLE_COPIES
from fastlr._core.precision import SAFE_SIZE


def copy_of(data: Dataset) -> Dataset:
    """The rows of positive weight, checked for NaN and infinity, in float64 memory of their own."""
    refuse_huge_square(data.n_features, TABLE_COPIES)
    data.refuse_non_finite()
    data = data.weighty().by_rows().as_floats()
    weights = None if data.weights is None else data.weights.astype(np.float64)
    copied = data.X.blocks[0].copy() if data.X.is_sparse else np.array(data.X.blocks[0], order="K")
    return Dataset(replace(data.X, blocks=[copied]), data.targets().copy(), weights)


def reweighted(data: Dataset, factor: float) -> Dataset | None:
    """A copy's rows with their weights times `factor`, unless those would come near the ends of float64's range."""
    weights = np.ones(data.X.n_rows) if data.weights is None else data.weights
    is_safe = float(weights.min()) * factor > 1 / SAFE_SIZE and float(weights.max()) * factor < SAFE_SIZE
    return Dataset(data.X, data.y, weights * factor) if is_safe else None


def stacked(first: Dataset, second: Dataset) -> Dataset:
    """Of two copies. It is sparse if either is."""
    parts, is_sparse = (first, second), first.X.is_sparse or second.X.is_sparse
    values: Any
    if is_sparse:
        from scipy import sparse

        values = sparse.vstack([sparse.csr_array(part.X.blocks[0]) for part in parts], format="csr")
    else:
        values = np.vstack([part.X.blocks[0] for part in parts])
    rounding = np.maximum(first.X.column_rounding(), second.X.column_rounding())
    X = replace(first.X, blocks=[values], n_rows=values.shape[0], is_sparse=is_sparse, rounding=rounding)
    weights = np.concatenate([np.ones(part.X.n_rows) if part.weights is None else part.weights for part in parts])
    return Dataset(X, np.vstack([first.y, second.y]), weights)
