"""Lines up the partitions of X, y and the weights, summarises each in a task, and merges them in a tree."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask
import dask.array
import numpy as np

from fastlr._core.data import Dataset
from fastlr._core.folds import contiguous_folds
from fastlr._core.levels.rows import MixedData
from fastlr._inputs.data import as_targets, is_dask, length_error
from fastlr._inputs.factors import Listed, read_data
from fastlr._inputs.folds import check_fold_count
from fastlr._inputs.names import only_column
from fastlr._inputs.pairing import row_index
from fastlr._interop.shuffles import optimised_together, refuse_separate_shuffles

_MERGED_AT_ONCE = 8

# Gives a summary of each range of a partition's rows. Summaries add.
Summariser = Callable[[Dataset | MixedData, list[range]], list[Any]]
# Summaries by fold, or None if the partitions of X and y turned out to be cut differently.
Summaries = dict[int, Any] | None


@dataclass(slots=True, eq=False)
class _Blocks:
    """One argument's blocks of rows, lazy or in memory, and their lengths where those are known."""

    argument: str
    blocks: list[Any]
    lengths: list[int] | None


def summarise(
    summariser: Summariser, X: Any, y: Any, sample_weight: Any, listed: Listed | None, n_folds: int
) -> list[Any]:
    """One summary for each contiguous fold. The order of the merges depends only on the partitions."""
    scalar = sample_weight if np.isscalar(sample_weight) else None
    given = {"X": X, "y": y, "sample_weight": only_column(sample_weight) if scalar is None else None}
    lazy = {name: values for name, values in given.items() if is_dask(values)}
    frames = {name: values for name, values in lazy.items() if not isinstance(values, dask.array.Array)}
    if len(frames) < len(lazy):
        refuse_separate_shuffles(lazy)
    if frames:
        given |= optimised_together(frames)
    inputs = [_blocks(name, values) for name, values in given.items() if values is not None]
    summaries, work = None, partial(_summarise_partition, summariser, listed)
    if n_folds == 1 and all(i.lengths is None and len(i.blocks) == len(inputs[0].blocks) for i in inputs):
        # Columns of one frame line up, and to count them first would take a second pass.
        pieces = [{i.argument: i.blocks[k] for i in inputs} for k in range(len(inputs[0].blocks))]
        summaries = _reduce(work, pieces, [None] * len(pieces), scalar)
    if summaries is None:
        _count(inputs)
        summaries = _reduce(work, *_aligned(inputs, n_folds), scalar)
    if not summaries:
        raise ValueError("X has no rows: every partition is empty.")
    return [summaries[fold] for fold in range(n_folds)]


def _blocks(argument: str, values: Any) -> _Blocks:
    """Left unfused, so that X and y share the tasks that read their common source."""
    if not is_dask(values):
        array = as_targets(values, argument)
        return _Blocks(argument, [values if hasattr(values, "iloc") else array], [len(array)])
    if not isinstance(values, dask.array.Array):
        return _Blocks(argument, values.to_delayed(optimize_graph=False), None)
    if values.ndim not in (1, 2):
        raise ValueError(f"{argument} must be 1-D or 2-D; got shape {values.shape}.")
    rows = values.rechunk({1: -1}) if values.ndim == 2 else values
    lengths = None if np.isnan(rows.shape[0]) else list(rows.chunks[0])
    return _Blocks(argument, rows.to_delayed(optimize_graph=False).ravel().tolist(), lengths)


def _count(inputs: list[_Blocks]) -> None:
    unknown = [i for i in inputs if i.lengths is None]
    counts = dask.compute(*[[dask.delayed(_length)(block) for block in i.blocks] for i in unknown])
    for blocks, lengths in zip(unknown, counts, strict=True):
        blocks.lengths = list(lengths)


def _aligned(inputs: list[_Blocks], n_folds: int) -> tuple[list[dict[str, Any]], list[Any]]:
    """The pieces of every argument for each partition of X, and the rows of that partition in each fold."""
    X, *others = inputs
    edges = {i.argument: [0, *accumulate(i.lengths or ())] for i in inputs}
    n_rows = edges["X"][-1]
    for other in others:
        if edges[other.argument][-1] != n_rows:
            raise length_error(other.argument, edges[other.argument][-1], "X", n_rows)
    folds: list[Any] = [range(n_rows)]
    if n_folds > 1:
        check_fold_count(n_folds, n_rows)
        folds = [fold.test for fold in contiguous_folds(n_rows, n_folds)]
    pieces, fold_rows = [], []
    for block, (start, stop) in zip(X.blocks, pairwise(edges["X"]), strict=True):
        pieces.append({"X": block} | {i.argument: _cut(i, edges[i.argument], start, stop) for i in others})
        overlaps = (range(max(rows.start, start) - start, min(rows.stop, stop) - start) for rows in folds)
        fold_rows.append({fold: rows for fold, rows in enumerate(overlaps) if rows})
    return pieces, fold_rows


def _cut(source: _Blocks, edges: list[int], start: int, stop: int) -> Any:
    """Rows start to stop. Each block is sliced in a task of its own, so that only the slice travels."""
    slices = []
    while start < stop:
        k = bisect_right(edges, start) - 1
        block, end = source.blocks[k], min(stop, edges[k + 1])
        rows = slice(start - edges[k], end - edges[k])
        if not is_dask(block):
            return _slice(block, rows)
        is_whole = end - start == edges[k + 1] - edges[k]
        slices.append(block if is_whole else dask.delayed(_slice)(block, rows))
        start = end
    if not slices:
        return np.empty(0)
    return slices[0] if len(slices) == 1 else dask.delayed(_join)(slices, source.argument)


def _reduce(
    work: Callable[..., Summaries], pieces: list[dict[str, Any]], fold_rows: list[Any], scalar: Any
) -> Summaries:
    summarise_one, merge = dask.delayed(work), dask.delayed(_merge)
    level = [
        summarise_one(number, rows, **({"y": None, "sample_weight": scalar} | piece))
        for number, (piece, rows) in enumerate(zip(pieces, fold_rows, strict=True))
    ]
    while len(level) > 1:
        level = [merge(*level[k : k + _MERGED_AT_ONCE]) for k in range(0, len(level), _MERGED_AT_ONCE)]
    summaries: Summaries = level[0].compute()
    return summaries


def _summarise_partition(
    summariser: Summariser,
    listed: Listed | None,
    number: int,
    fold_rows: dict[int, range] | None,
    X: Any,
    y: Any,
    sample_weight: Any,
) -> Summaries:
    n_rows = _length(X)
    if any(np.ndim(values) and _length(values) != n_rows for values in (y, sample_weight)):
        return None
    if not n_rows:
        return {}
    indexes = {"X": row_index(X), "y": row_index(y), "sample_weight": row_index(sample_weight)}
    known = [(name, index) for name, index in indexes.items() if index is not None]
    for (first, expected), (second, index) in pairwise(known):
        if not index.equals(expected):
            if fold_rows is None:  # The partitions have not been counted, and may only be cut differently.
                return None
            raise ValueError(
                f"The index of {second} differs from that of {first} in partition {number}, so their rows may not "
                f"match. Take both from one Dask frame, or pass {second}.values to pair the rows by position."
            )
    fold_rows = fold_rows or {0: range(n_rows)}
    try:
        data = read_data(X, np.zeros(n_rows) if y is None else y, sample_weight, listed, allow_all_zero=True)
        return dict(zip(fold_rows, summariser(data, list(fold_rows.values())), strict=True))
    except ValueError as error:
        raise ValueError(f"In partition {number} of X, counting rows from its start: {error}") from None


def _merge(*parts: Summaries) -> Summaries:
    merged: dict[int, Any] = {}
    for part in parts:
        if part is None:
            return None
        merged |= {fold: merged[fold] + summary if fold in merged else summary for fold, summary in part.items()}
    return merged


def _length(block: Any) -> int:
    return int(block.shape[0])


def _slice(block: Any, rows: slice) -> Any:
    return getattr(block, "iloc", block)[rows]


def _join(blocks: list[Any], argument: str) -> Any:
    if row_index(blocks[0]) is None:
        return np.concatenate([as_targets(block, argument) for block in blocks])
    import pandas

    return pandas.concat(blocks)
