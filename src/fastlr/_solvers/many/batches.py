"""Targets are fitted in batches, which share their rows and so the sums of X."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import Dataset, Features

# The first target's number, and the data with consecutive targets from that one on. Its weights may all be zero.
Batch = tuple[int, Dataset]

# A batch's sums must stay in the cache, and for groups they grow with the square of its columns.
_FEWEST_TARGETS = 8


def batches_of(data: Dataset, skips_missing: bool) -> list[Batch]:
    """With `skips_missing`, a row has weight 0 for a target if it has a NaN there or in X."""
    if data.X.is_sparse:
        data = data.by_rows()
    if data.y.ndim == 1 and not skips_missing:
        return [(0, data)]
    alike = _without_missing(data) if skips_missing else [(0, data)]
    size = max(_FEWEST_TARGETS, data.n_features)
    return [
        (first + start, part if part.n_targets <= size else replace(part, y=part.y[:, start : start + size]))
        for first, part in alike
        for start in range(0, part.n_targets, size)
    ]


def one_target(data: Dataset, target: int) -> Dataset:
    return data if data.y.ndim == 1 else replace(data, y=data.y[:, target])


def refuse_infinity(data: Dataset) -> None:
    Dataset(_filled_features(data.X)[0], _filled(data.y)[0]).refuse_non_finite()


def _filled(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """With 0 for NaN, in a copy if there is any; and where."""
    is_missing = np.isnan(values)
    return np.where(is_missing, 0, values) if is_missing.any() else values, is_missing


def _filled_features(X: Features) -> tuple[Features, NDArray[np.bool_]]:
    """The same for each block, and the rows."""
    incomplete, blocks = np.zeros(X.n_rows, bool), []
    for block in X.row_blocks():
        if X.is_sparse:
            values, is_missing = _filled(block.data)
            incomplete[np.searchsorted(block.indptr, np.flatnonzero(is_missing), side="right") - 1] = True
            blocks.append(type(block)((values, block.indices, block.indptr), shape=block.shape))
        else:
            values, is_missing = _filled(block)
            if values is not block:
                incomplete[np.nonzero(is_missing)[0]] = True
            blocks.append(values)
    return replace(X, blocks=blocks), incomplete


def _without_missing(data: Dataset) -> list[Batch]:
    """Neighbouring targets that lack the same rows stay together."""
    (X, incomplete), (y, gaps) = _filled_features(data.X), _filled(data.y)
    if y is data.y and not incomplete.any():
        return [(0, data)]
    gaps = np.asfortranarray(gaps.reshape(len(y), -1) | incomplete[:, None])
    is_left = ~gaps.all(axis=1)
    if not (is_left if data.weights is None else data.weights[is_left]).any():
        raise _no_rows_error(data)
    starts = [0, *(np.flatnonzero((gaps[:, 1:] != gaps[:, :-1]).any(axis=0)) + 1).tolist()]
    batches = []
    for first, last in zip(starts, [*starts[1:], data.n_targets], strict=True):
        weights = ~gaps[:, first] if data.weights is None else np.where(gaps[:, first], 0, data.weights)
        batches.append((first, Dataset(X, y if y.ndim == 1 else y[:, first:last], weights)))
    return batches


def _no_rows_error(data: Dataset) -> ValueError:
    X = data.X
    # Only NaN differs from itself, in dense and sparse blocks alike.
    gaps = np.hstack([(block != block).sum(axis=0) for block in (*X.blocks, data.y)])
    worst = int(gaps.argmax())
    column = "y" if worst >= X.n_columns else f"Column {X.names[worst] if X.names else worst!r} of X"
    extent = "empty" if gaps[worst] == X.n_rows else f"missing in {gaps[worst]} of {X.n_rows} rows"
    return ValueError(
        f'missing="skip" leaves no row to fit. {column} is {extent}. Drop or impute the columns with most gaps.'
    )
