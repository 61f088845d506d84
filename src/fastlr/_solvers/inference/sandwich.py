"""Standard errors that hold under unequal variances, clusters or autocorrelation.

A row's score is its coordinates times its residual. The covariance of the fit's coordinates is a sum of
outer products: of the scores themselves, of their sums over clusters, or of their sums over moving windows.

Where the fit passes through a row whatever its y, the residual is 0 and shows nothing of the noise. The same holds
for a direction that lies within one cluster. Terms that move along such directions get no error.
"""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import Dataset, Floats, Indices
from fastlr._core.linalg import eigen, multiply, squared_lengths
from fastlr._core.parallel import interruptible
from fastlr._solvers.inference.classical import Errors, Regression
from fastlr._solvers.inference.rows import FittedRows, leverages

# A variance below this share of the largest is the rounding of a zero.
_VANISHING = 1e-13
# A term depends on a row or cluster that gives it more than this share of its classical variance.
_LONE_SHARE = 1e-7


class _Scores:
    """Iterating gives the scores block by block, each divided by (1 − leverage)**power, and fills `leverage`."""

    def __init__(self, fit: Regression, data: Dataset, power: float = 0.0) -> None:
        self.rows, self.power = FittedRows(fit, data), power
        self.leverage = np.empty(self.rows.count)

    def __iter__(self) -> Iterator[tuple[slice, Floats]]:
        for block, coordinates, residuals in self.rows:
            self.leverage[block] = leverage = leverages(squared_lengths(coordinates), self.rows.fit.basis)
            if self.power:
                free = np.subtract(1, leverage, out=leverage)
                free[free == 0] = 1.0
                free **= self.power
                residuals /= free
            coordinates *= residuals
            yield block, coordinates

    def lone_rows(self) -> Iterator[Floats]:
        """The coordinates of the rows of leverage 1."""
        rows, lone = copy(self.rows), np.flatnonzero(self.leverage == 1)
        rows.index = lone if rows.index is None else rows.index[lone]
        return (rows.read(block)[0] for block in rows.project.blocks(len(lone)))

    def lone_clusters(self, starts: Indices) -> Iterator[Floats]:
        """Unit directions that one cluster alone informs: where its block of the hat matrix has an eigenvalue of 1."""
        rows, stops = self.rows, np.append(starts[1:], self.rows.count)
        size, full = rows.fit.basis.size, rows.fit.basis.full_leverage
        # The trace and the norm both bound the eigenvalues, and clear most clusters cheaply.
        for cluster in np.flatnonzero(np.add.reduceat(self.leverage, starts) > full):
            start, count = int(starts[cluster]), int(stops[cluster] - starts[cluster])
            blocks = (rows.read(slice(start + b.start, start + b.stop))[0] for b in rows.project.blocks(count))
            few = np.hstack(list(blocks)) if count < size else None
            square = _outer_sum(blocks, size) if few is None else few.T @ few
            if np.linalg.norm(square) > full:
                values, vectors = eigen(square)
                yield vectors[:, values > full] if few is None else few @ vectors[:, values > full]


def heteroskedastic_errors(fit: Regression, data: Dataset, kind: str) -> Errors:
    """White's HC0, and MacKinnon and White's HC1 to HC3."""
    scores = _Scores(fit, data, {"HC2": 0.5, "HC3": 1.0}.get(kind, 0.0))
    covariance = _outer_sum((columns for _, columns in scores), fit.basis.size)
    correction = fit.n_rows / max(fit.df_resid, 1) if kind == "HC1" else 1.0
    return _errors(fit, covariance * correction, fit.df_resid, scores.lone_rows())


def clustered_errors(fit: Regression, data: Dataset, labels: NDArray[Any]) -> Errors:
    """Liang and Zeger's errors, with the usual small-sample factor and one degree of freedom per cluster."""
    scores = _Scores(fit, data)
    rows = scores.rows
    labels = labels if rows.index is None else labels[rows.index]
    if (labels[1:] < labels[:-1]).any():
        order = np.argsort(labels, kind="stable")
        rows.index, labels = order if rows.index is None else rows.index[order], labels[order]
    is_first = np.append(True, labels[1:] != labels[:-1])
    count = int(is_first.sum())
    if count < 2:
        raise ValueError("groups has only one cluster of positive weight. Clustered errors need at least two.")
    correction = count / (count - 1) * (fit.n_rows - 1) / max(fit.df_resid, 1)
    covariance = _outer_sum(_cluster_sums(scores, is_first), fit.basis.size)
    return _errors(fit, covariance * correction, count - 1, scores.lone_clusters(np.flatnonzero(is_first)))


def _cluster_sums(scores: _Scores, is_first: NDArray[np.bool_]) -> Iterator[Floats]:
    unfinished = np.zeros((scores.rows.fit.basis.size, 1))
    for block, columns in scores:
        # The cluster that the last block left open goes in front, where it joins its remaining rows.
        starts = np.flatnonzero(np.append(True, is_first[block]))
        sums = np.add.reduceat(np.hstack([unfinished, columns]), starts, axis=1)
        unfinished = sums[:, -1:]
        yield sums[:, :-1]
    yield unfinished


def autocorrelated_errors(fit: Regression, data: Dataset, lags: int) -> Errors:
    """Newey and West's errors.

    Rows k apart share lags + 1 − k windows of lags + 1 rows, which is Bartlett's weight. So sums over moving
    windows give the estimate at a cost that does not grow with the lags.
    """
    if lags >= fit.n_rows:
        raise ValueError(f"lags must be less than the {fit.n_rows:,} rows of the fit; got {lags}.")
    scores = _Scores(fit, data)
    covariance = _outer_sum(_window_sums(scores, lags + 1), fit.basis.size)
    return _errors(fit, covariance / (lags + 1), fit.df_resid, scores.lone_rows())


def _window_sums(scores: _Scores, width: int) -> Iterator[Floats]:
    rows, size = scores.rows, scores.rows.fit.basis.size

    def entering() -> Iterator[tuple[slice, Floats]]:
        yield from scores
        for block in rows.project.blocks(width - 1):
            start, stop = rows.count + block.start, rows.count + block.stop
            yield slice(start, stop), np.zeros((size, stop - start))

    total = np.zeros(size)
    for block, columns in entering():
        changes = columns.copy()
        changes[:, width:] -= columns[:, :-width]
        # Rows of earlier blocks are read again as they leave, so that long lags need no more memory.
        leaving = slice(max(block.start - width, 0), min(block.start, block.stop - width))
        if leaving.stop > leaving.start:
            coordinates, residuals = rows.read(leaving)
            offset = width - block.start
            changes[:, leaving.start + offset : leaving.stop + offset] -= coordinates * residuals
        changes[:, 0] += total
        sums = np.cumsum(changes, axis=1, out=changes)
        total = sums[:, -1]
        yield sums


def _outer_sum(blocks: Iterable[Floats], size: int) -> Floats:
    total = np.zeros((size, size))
    for columns in blocks:
        total += columns @ columns.T
    return total


def _errors(fit: Regression, covariance: Floats, df: int, lone_directions: Iterable[Floats]) -> Errors:
    if fit.is_perfect:
        return fit.classical_errors()
    unseen = np.zeros(len(fit.to_parameters))
    for directions in lone_directions:
        unseen += squared_lengths(multiply(fit.to_parameters, directions).T)
    lone = unseen > _LONE_SHARE * fit.unit_errors**2

    def finish() -> Errors:
        variances = np.einsum("ij,ij->i", fit.to_parameters @ covariance, fit.to_parameters)
        variances[variances <= _VANISHING * (fit.stored_sigma * fit.unit_errors) ** 2] = np.nan
        return fit.errors(np.sqrt(variances), np.nan if lone.any() else _wald_f(fit, covariance), df, lone)

    return interruptible(finish, covariance.size * len(fit.to_parameters) / 5)


def _wald_f(fit: Regression, covariance: Floats) -> float:
    """Tests the fit against a constant, or against zero if it has none. NaN if the covariance is singular."""
    from scipy.linalg import null_space, solve_triangular
    from scipy.linalg.lapack import dpstrf

    if fit.df_model == 0:
        return np.nan
    basis, p = fit.basis, fit.basis.table.n_features
    if basis.fit_intercept:
        effects, covariance = basis.inverse.root @ basis.table.cross[:, fit.column - p], covariance[1:, 1:]
    elif fit.has_constant:
        others = null_space([basis.inverse.root @ basis.table.mean[:p]])
        effects = others.T @ basis.inverse.root @ basis.table.cross[:, fit.column - p]
        covariance = others.T @ covariance @ others
    else:
        effects = basis.inverse.root @ basis.system.cross[:, fit.column - p]
    largest = max(covariance.diagonal().max(), fit.stored_sigma**2)
    factor, order, rank, _ = dpstrf(covariance, tol=_VANISHING * largest)
    if rank < fit.df_model or covariance.diagonal().max() <= _VANISHING * largest:
        return np.nan
    return float(np.square(solve_triangular(factor, effects[order - 1], trans="T")).sum() / fit.df_model)
