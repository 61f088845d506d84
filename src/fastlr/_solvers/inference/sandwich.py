"""Standard errors that hold under unequal variances, clusters or autocorrelation.

A row's score is its coordinates times its residual. The covariance of the fit's coordinates is a sum of
outer products: of the scores themselves, of their sums over clusters, or of their sums over moving windows.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._solvers.dataset import Dataset, Floats
from fastlr._solvers.inference.basis import squared_lengths
from fastlr._solvers.inference.classical import Errors, Regression
from fastlr._solvers.inference.rows import FittedRows, leverages
from fastlr._solvers.threads import interruptible

# A variance below this share of the largest is the rounding of a zero.
_VANISHING = 1e-13


def heteroskedastic_errors(fit: Regression, data: Dataset, kind: str) -> Errors:
    """White's HC0, and MacKinnon and White's HC1 to HC3."""
    covariance = _outer_sum(_adjusted_scores(FittedRows(fit, data), kind), fit)
    correction = fit.n_rows / max(fit.df_resid, 1) if kind == "HC1" else 1.0
    return _errors(fit, covariance * correction, fit.df_resid)


def _adjusted_scores(rows: FittedRows, kind: str) -> Iterator[Floats]:
    for block, coordinates, residuals in rows:
        if kind in ("HC2", "HC3") and not rows.fit.is_perfect:
            free = 1 - leverages(squared_lengths(coordinates))
            if not free.all():
                row = np.arange(rows.data.X.n_rows)[rows.positions(block)][free.argmin()]
                raise ValueError(
                    f"{kind} divides by 1 − leverage, and row {row} has leverage 1: the fit passes through it "
                    'whatever its y, as for the only row of a category. Drop such rows, or use cov_type="HC1".'
                )
            residuals /= np.sqrt(free) if kind == "HC2" else free
        coordinates *= residuals
        yield coordinates


def clustered_errors(fit: Regression, data: Dataset, labels: NDArray[Any]) -> Errors:
    """Liang and Zeger's errors, with the usual small-sample factor and one degree of freedom per cluster."""
    rows = FittedRows(fit, data)
    labels = labels if rows.index is None else labels[rows.index]
    if (labels[1:] < labels[:-1]).any():
        order = np.argsort(labels, kind="stable")
        rows.index, labels = order if rows.index is None else rows.index[order], labels[order]
    is_first = np.append(True, labels[1:] != labels[:-1])
    count = int(is_first.sum())
    if count < 2:
        raise ValueError("groups has only one cluster of positive weight. Clustered errors need at least two.")
    correction = count / (count - 1) * (fit.n_rows - 1) / max(fit.df_resid, 1)
    return _errors(fit, _outer_sum(_cluster_sums(rows, is_first), fit) * correction, count - 1)


def _cluster_sums(rows: FittedRows, is_first: NDArray[np.bool_]) -> Iterator[Floats]:
    unfinished = np.zeros((rows.fit.basis.size, 1))
    for block, coordinates, residuals in rows:
        coordinates *= residuals
        # The cluster that the last block left open goes in front, where it joins its remaining rows.
        starts = np.flatnonzero(np.append(True, is_first[block]))
        sums = np.add.reduceat(np.hstack([unfinished, coordinates]), starts, axis=1)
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
    covariance = _outer_sum(_window_sums(FittedRows(fit, data), lags + 1), fit)
    return _errors(fit, covariance / (lags + 1), fit.df_resid)


def _window_sums(rows: FittedRows, width: int) -> Iterator[Floats]:
    size = rows.fit.basis.size

    def entering() -> Iterator[tuple[slice, Floats]]:
        for block, coordinates, residuals in rows:
            yield block, coordinates * residuals
        for block in rows.project.blocks(width - 1):
            start, stop = rows.count + block.start, rows.count + block.stop
            yield slice(start, stop), np.zeros((size, stop - start))

    total = np.zeros(size)
    for block, scores in entering():
        changes = scores.copy()
        changes[:, width:] -= scores[:, :-width]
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


def _outer_sum(blocks: Iterable[Floats], fit: Regression) -> Floats:
    total = np.zeros((fit.basis.size, fit.basis.size))
    for columns in blocks:
        total += columns @ columns.T
    return total


def _errors(fit: Regression, covariance: Floats, df: int) -> Errors:
    if fit.is_perfect:
        return fit.classical_errors()

    def finish() -> Errors:
        variances = np.einsum("ij,ij->i", fit.to_parameters @ covariance, fit.to_parameters)
        variances[variances <= _VANISHING * (fit.stored_sigma * fit.unit_errors) ** 2] = np.nan
        return fit.errors(np.sqrt(variances), _wald_f(fit, covariance), df)

    return interruptible(finish, 3 * covariance.size * len(fit.to_parameters))


def _wald_f(fit: Regression, covariance: Floats) -> float:
    """Tests the fit against a constant, or against zero if it has none. NaN if the covariance is singular."""
    from scipy.linalg import null_space, solve_triangular
    from scipy.linalg.lapack import dpstrf

    if fit.df_model == 0:
        return np.nan
    basis, p = fit.basis, fit.basis.table.n_features
    if basis.fit_intercept:
        effects, covariance = basis.inverse.root @ basis.table.cells[0, :p, fit.column], covariance[1:, 1:]
    elif fit.has_constant:
        others = null_space([basis.inverse.root @ basis.table.mean[:p]])
        effects = others.T @ basis.inverse.root @ basis.table.cells[0, :p, fit.column]
        covariance = others.T @ covariance @ others
    else:
        effects = basis.inverse.root @ basis.system.cells[0, :p, fit.column]
    largest = max(covariance.diagonal().max(), fit.stored_sigma**2)
    factor, order, rank, _ = dpstrf(covariance, tol=_VANISHING * largest)
    if rank < fit.df_model or covariance.diagonal().max() <= _VANISHING * largest:
        return np.nan
    return float(np.square(solve_triangular(factor, effects[order - 1], trans="T")).sum() / fit.df_model)
