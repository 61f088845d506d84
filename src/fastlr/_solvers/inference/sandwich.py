"""Standard errors that hold under unequal variances, clusters or autocorrelation.

A row's score is its coordinates times its residual. The covariance of the fit's coordinates is a sum of
outer products: of the scores themselves, of their sums over clusters, or of their sums over moving windows.

Where the fit passes through a row whatever its y, the residual is 0 and shows nothing of the noise. The same holds
for a direction that lies within one cluster. Terms that move along such directions get no error.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from fastlr._core.data import Dataset, Floats, Indices
from fastlr._core.linalg import eigen, multiply, squared_lengths
from fastlr._core.parallel import interruptible
from fastlr._solvers.inference.classical import Errors, Regression
from fastlr._solvers.inference.clusters import Clusters, signed_intersections
from fastlr._solvers.inference.covariance import LONE_SHARE, VANISHING
from fastlr._solvers.inference.rows import FittedRows, WithinData, leverages
from fastlr._solvers.inference.sparse_clusters import SparseScores

# The sums of all clusters are held at once if they take no more cells than this, or than two for each row.
_SUM_CELLS = 1 << 22


class _Scores:
    """Iterating gives the scores block by block, each divided by (1 − leverage)**power, and fills `leverage`.

    With `copies`, each row stands for that many independent ones. It then has the leverage of one, and a score whose
    square is the sum of theirs. With `order`, the rows of positive weight are read in that order.
    """

    def __init__(
        self,
        fit: Regression,
        data: Dataset,
        power: float = 0.0,
        copies: Floats | None = None,
        order: Indices | None = None,
    ) -> None:
        self.rows, self.power, self.copies = FittedRows(fit, data).taken(order), power, copies
        self.leverage = np.empty(self.rows.count)

    def __iter__(self) -> Iterator[tuple[slice, Floats]]:
        for block, coordinates, residuals in self.rows:
            if self.copies is not None:
                coordinates /= np.sqrt(self.copies[self.rows.positions(block)], dtype=np.float64)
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
        lone = np.flatnonzero(self.leverage == 1)
        rows = self.rows.taken(lone)
        return (rows.read(block)[0] for block in rows.project.blocks(len(lone)))


def heteroskedastic_errors(fit: Regression, data: Dataset, kind: str) -> Errors:
    """White's HC0, and MacKinnon and White's HC1 to HC3."""
    power = {"HC2": 0.5, "HC3": 1.0}.get(kind, 0.0)
    scores = _Scores(fit, data, power, data.weights if fit.has_frequencies else None)
    covariance = _outer_sum((columns for _, columns in scores), fit.basis.size)
    correction = fit.n_obs / max(fit.df_resid, 1) if kind == "HC1" else 1.0
    return _errors(fit, covariance * correction, fit.df_resid, scores.lone_rows())


def cluster_ways(codes: Sequence[Indices], index: Indices | None) -> list[Clusters]:
    """Each way of clustering the rows that count, which are those of `index`, or all."""
    ways = [Clusters.of(way if index is None else way[index]) for way in codes]
    for position, way in enumerate(ways):
        if way.count < 2:
            name = "groups" if len(ways) == 1 else f"Column {position} of groups"
            raise ValueError(f"{name} has only one cluster of positive weight. Clustered errors need at least two.")
    return ways


def clustered_errors(fit: Regression, data: Dataset, ways: Sequence[Clusters]) -> Errors:
    """Liang and Zeger's errors, and for several ways Cameron, Gelbach and Miller's."""
    rows, size = FittedRows(fit, data), fit.basis.size
    covariance, sparse = np.zeros((size, size)), None
    if data.X.is_sparse and size and not isinstance(data, WithinData):
        sparse = SparseScores(FittedRows(fit, data, lengths_only=True))
    for sign, clusters in signed_intersections(ways):
        if sparse:
            term, leverage = _outer_sum(sparse.sums(clusters), size), sparse.leverage
        else:
            term, leverage = _cluster_covariance(fit, data, clusters)
        covariance += sign * term
    # What lies within one intersection lies within one cluster of a way, so the ways show every lone direction.
    lone = (directions for way in ways for directions in _lone_clusters(rows, leverage, way, sparse))
    return corrected_errors(fit, covariance, ways, lone)


def corrected_errors(fit: Regression, covariance: Floats, ways: Sequence[Clusters], lone: Iterable[Floats]) -> Errors:
    """As in pyfixest, the way with the fewest clusters sets the small-sample factor and the degrees of freedom, and a
    covariance that is not positive semidefinite is left as it is.
    """
    counts = tuple(way.count for way in ways)
    fewest = min(counts)
    correction = fewest / (fewest - 1) * (fit.n_obs - 1) / max(fit.n_obs - fit.n_cluster_parameters, 1)
    errors = _errors(fit, covariance * correction, fewest - 1, lone)
    return errors if fit.is_perfect else replace(errors, n_clusters=counts)


def holds_sums(clusters: Clusters, size: int) -> bool:
    return clusters.count * size <= max(_SUM_CELLS, 2 * len(clusters.codes))


def _cluster_covariance(fit: Regression, data: Dataset, clusters: Clusters) -> tuple[Floats, Floats]:
    """The sum of the outer products of the clusters' scores, and each row's leverage, from one pass."""
    size, n = fit.basis.size, len(clusters.codes)
    blocks: Iterable[Floats]
    if clusters.count == n:
        scores = _Scores(fit, data)
        blocks = (columns for _, columns in scores)
    elif holds_sums(clusters, size):
        # To scatter the scores costs less than to sort the rows and gather them.
        scores, sums = _Scores(fit, data), np.zeros((size, clusters.count))
        for block, columns in scores:
            for total, values in zip(sums, columns, strict=True):
                np.add.at(total, clusters.codes[block], values)
        blocks = [sums]
    else:
        order, leverage = clusters.order(), np.empty(n)
        scores = _Scores(fit, data, order=order)
        covariance = _outer_sum(_sorted_sums(scores, clusters.starts), size)
        leverage[order] = scores.leverage
        return covariance, leverage
    return _outer_sum(blocks, size), scores.leverage


def _sorted_sums(scores: _Scores, starts: Indices) -> Iterator[Floats]:
    unfinished = np.zeros((scores.rows.fit.basis.size, 1))
    for block, columns in scores:
        first, last = np.searchsorted(starts, [block.start, block.stop])
        # The cluster that the last block left open goes in front, where it joins its remaining rows.
        cuts = np.append(0, starts[first:last] - block.start + 1)
        sums = np.add.reduceat(np.hstack([unfinished, columns]), cuts, axis=1)
        unfinished = sums[:, -1:]
        yield sums[:, :-1]
    yield unfinished


def _lone_clusters(
    rows: FittedRows, leverage: Floats, clusters: Clusters, sparse: SparseScores | None
) -> Iterator[Floats]:
    """Unit directions that one cluster alone informs: where its block of the hat matrix has an eigenvalue of 1."""
    size, full = rows.fit.basis.size, rows.fit.basis.full_leverage
    # The trace and the norm both bound the eigenvalues, and clear most clusters cheaply.
    suspects = np.flatnonzero(np.bincount(clusters.codes, leverage) > full)
    if not len(suspects):
        return
    order, starts = clusters.order(), clusters.starts
    rows = rows.taken(order)
    for cluster in suspects:
        start, count = int(starts[cluster]), int(clusters.sizes[cluster])
        if sparse and (found := sparse.lone_directions(order[start : start + count])) is not None:
            yield found
            continue
        blocks = (rows.read(slice(start + b.start, start + b.stop))[0] for b in rows.project.blocks(count))
        few = np.hstack(list(blocks)) if count < size else None
        square = _outer_sum(blocks, size) if few is None else few.T @ few
        if np.linalg.norm(square) > full:
            values, vectors = eigen(square)
            yield vectors[:, values > full] if few is None else few @ vectors[:, values > full]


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
    directions = np.hstack([np.empty((fit.basis.size, 0)), *lone_directions])
    lone = squared_lengths(multiply(fit.to_parameters, directions).T) > LONE_SHARE * fit.unit_errors**2

    def finish() -> Errors:
        variances = np.einsum("ij,ij->i", fit.to_parameters @ covariance, fit.to_parameters)
        variances[variances <= VANISHING * (fit.stored_sigma * fit.unit_errors) ** 2] = np.nan
        errors = fit.errors(np.sqrt(variances), np.nan if lone.any() else _wald_f(fit, covariance), df, lone)
        return replace(errors, middle=covariance, lone_directions=directions)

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
    factor, order, rank, _ = dpstrf(covariance, tol=VANISHING * largest)
    if rank < fit.df_model or covariance.diagonal().max() <= VANISHING * largest:
        return np.nan
    return float(np.square(solve_triangular(factor, effects[order - 1], trans="T")).sum() / fit.df_model)
