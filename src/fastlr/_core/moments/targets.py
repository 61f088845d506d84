"""The pass for many targets: the features' table first, and then XᵀY, which threads share by columns of Y."""

from dataclasses import replace
from functools import partial
from itertools import pairwise, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core import routes
from fastlr._core.data import Floats, Indices
from fastlr._core.moments.summation import Pass, Sums, sum_rows
from fastlr._core.moments.table import MomentTable
from fastlr._core.parallel import FLOP_COST, InOrder, Piece, cut, run_tasks
from fastlr._kernels import ATTEMPTS, Matrix, target_sums

# X is packed again for each group of targets, and a group's sums should stay near the cache.
_GROUP = 384
_FEWEST_CELLS = 1 << 17  # repay setting up a group
_FEWEST_ROWS = 4_096  # repay adding a group's sums to the table
_MOST_ROWS = 65_536  # bounds the rounding of a float64 sum
_SHIFT_SAMPLE = 16


def sum_many_targets(rows: Pass, features: list[Any], Y: NDArray[Any]) -> Sums:
    """As `sum_rows` in float64. `features` are the blocks of X."""
    head, n_rows, underflowed = sum_rows(replace(rows, data=Matrix([*features, None, None])), exact=False)
    first, p, count = MomentTable(head, np.zeros(0), n_rows), rows.n_features, Y.shape[1]
    table = MomentTable.for_targets(first, count)
    cross, means, squares = table.target_parts()
    X, x_mean, weight = Matrix([*features, None]), first.mean_parts, first.weight or 1.0
    pieces, groups = _cut(rows.span, p, count)
    shift, sums = _near_means(rows, Y), np.empty((2, count))

    def add(group: slice, position: int, part: Floats) -> None:
        if position:
            cross[:, group] += part[:p]
            sums[:, group] += part[p:]
        else:
            cross[:, group], sums[:, group] = part[:p], part[p:]

    def read(task: tuple[tuple[int, Piece], tuple[Piece, InOrder[Floats]]]) -> bool:
        (position, piece), ((left, right), total) = task
        targets = Matrix([Y[:, left:right]])
        part, is_tiny = target_sums(X, targets, rows.weights, x_mean, shift[left:right], *piece, rows.index)
        with np.errstate(all="ignore"):
            total.put(position, part)
        return is_tiny

    for _ in range(ATTEMPTS):
        totals = [(group, InOrder(partial(add, slice(*group)))) for group in groups]
        underflowed |= any(run_tasks(read, list(product(enumerate(pieces), totals)), rows.n_jobs))
        with np.errstate(all="ignore"):
            offset = sums[0] / weight
            means[0], squares[:] = shift + offset, np.maximum(sums[1] - offset * sums[0], 0.0)
            part = means[0] - shift
            means[1] = (shift - (means[0] - part)) + (offset - part)
            if not (sums[1] > 8 * squares).any():
                break
        shift = means[0].copy()
    table.take_features(first)
    return table.cells, n_rows, underflowed


def sum_exactly(table: MomentTable, rows: Pass, features: list[Any], Y: NDArray[Any], chosen: Indices) -> None:
    """Sums the features and the chosen targets again in double-double, in place. Shares keep the work space small."""
    for share in np.array_split(chosen, max(len(chosen) // max(2 * rows.n_features, _GROUP), 1)):
        is_run = share[-1] - share[0] == len(share) - 1
        data = Matrix([*features, None, Y[:, share[0] : share[-1] + 1] if is_run else Y[:, share]])
        part = replace(table, cells=sum_rows(replace(rows, data=data), exact=True)[0])
        table.take_targets(part, share)
    table.take_features(part)
    table.route = routes.EXACT_SUMS if len(chosen) == table.n_targets else routes.REPAIRED_SUMS


def _cut(span: range, n_features: int, n_targets: int) -> tuple[list[Piece], list[Piece]]:
    """Pieces of the rows, and groups of the targets."""
    n = len(span)
    n_groups = -(-n_targets // max(_GROUP, _FEWEST_CELLS // max(n, 1)))
    cell_cost = 1 + 2 * FLOP_COST * (n_features + 8)
    wanted = len(cut(span, n_features + cell_cost * n_targets / n_groups, _FEWEST_ROWS * n_groups))
    n_pieces = max(min(wanted, -(-n // _FEWEST_ROWS)), -(-n // _MOST_ROWS), 1)
    pieces = list(pairwise(span.start + n * k // n_pieces for k in range(n_pieces + 1)))
    if n_groups == n_pieces == 1:  # Few rows, so that only narrower groups can be shared.
        return pieces, cut(range(n_targets), cell_cost * n, fewest=96, multiple=24)
    n_groups += n_groups % 2 * (n_pieces == 1)
    return pieces, list(pairwise([*(n_targets * k // n_groups // 24 * 24 for k in range(n_groups)), n_targets]))


def _near_means(rows: Pass, Y: NDArray[Any]) -> Floats:
    """Each target's mean in a sample of rows, exact for a constant. If the rows are so many that an outlier in the
    sample could move it too far, the sample's nearest value.
    """
    chosen = np.array(rows.span[:: max(len(rows.span) // _SHIFT_SAMPLE, 1)][:_SHIFT_SAMPLE], np.intp)
    chosen = chosen if rows.index is None else rows.index[chosen]
    shares = np.ones(len(chosen)) if rows.weights is None else rows.weights.to_array(0, len(chosen), chosen)[:, 0]
    if not shares.any():
        return np.zeros(Y.shape[1])
    sample, shares = Y[chosen[shares > 0]].astype(np.float64, copy=False), shares[shares > 0]
    with np.errstate(all="ignore"):
        mean = sample[0] + np.einsum("i,ik->k", shares / shares.sum(), sample - sample[0])
        if len(rows.span) <= 16 * _SHIFT_SAMPLE:
            return np.asarray(mean)
        return sample[np.abs(sample - mean).argmin(axis=0), np.arange(Y.shape[1])]
