"""A fit with absorbed effects as a regression on what they leave, with its rows and parameters counted as in fixest."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import EPSILON, Features, Floats, Indices
from fastlr._core.levels.encoding import Absorbed, Encoding, add_level_effects
from fastlr._core.levels.moments import padded
from fastlr._core.levels.rows import Codes, MixedData
from fastlr._core.linalg import eigen, reciprocal
from fastlr._core.moments.table import MomentTable
from fastlr._core.parallel import LONGEST_TASK, run_tasks, worthwhile_jobs
from fastlr._kernels import add_level_sums
from fastlr._solvers.inference import sandwich
from fastlr._solvers.inference.classical import Effects, Errors, Regression
from fastlr._solvers.inference.clusters import Clusters, signed_intersections
from fastlr._solvers.inference.rows import WithinData, allowed_norms, other_data_error

# Plain float64 predictions and sums will do if their rounding is below this share of what the effects leave.
_PLAIN_ROUNDING = 1e-11
# A variance above this share of the largest is surely not the rounding of a zero.
_CLEAR = 1e-8


def with_effects(fit: Regression, encoding: Encoding, target: int) -> Regression:
    """`fit` is that of the within table. Rows that are alone in a level no longer count, and the levels do."""
    absorbed = encoding.absorbed
    assert isinstance(absorbed, Absorbed)
    spans = {column: encoding.coding.spans[column] for column in absorbed.columns}
    levels = {column: int(np.count_nonzero(absorbed.is_kept[at.start : at.stop])) for column, at in spans.items()}
    names = {column: encoding.coding.name(column) for column in levels}
    fit = copy(fit)
    fit.identified = np.append(True, fit.identified[1:])
    fit.log_weight = absorbed.log_weight - absorbed.n_kept * fit.units.weights * np.log(2)
    effects = Effects(names, levels, fit.n_rows - absorbed.n_kept, float(absorbed.total_norms[target]))
    _count(fit, effects)
    return fit


def _count(fit: Regression, effects: Effects) -> None:
    """Each factor repeats the constant once. As in fixest, further dependencies among them are not looked for."""
    basis, fit.effects = fit.basis, effects
    fit.n_rows = basis.table.n_rows - effects.n_singletons
    fit.n_obs = round(basis.total_weight) - effects.n_singletons if fit.has_frequencies else fit.n_rows
    fit.n_parameters = fit.n_cluster_parameters = basis.size + sum(count - 1 for count in effects.levels.values())


class AbsorbedRows:
    """The training rows of `fit`, in which singletons have weight 0. `encoding.terms` are the within table's features.

    No demeaned copy of X is made: each use takes the levels' effects from its own products or sums.
    """

    def __init__(self, fit: Regression, encoding: Encoding, data: MixedData) -> None:
        assert isinstance(encoding.absorbed, Absorbed)
        assert data.X.coding
        self.encoding, self.absorbed, self.n_jobs = encoding, encoding.absorbed, fit.basis.n_jobs
        X, found, self.fit = data.X, encoding.find(data.X), copy(fit)
        self.target = fit.column - len(encoding.terms)
        self.y = data.y if data.y.ndim == 1 else data.y[:, self.target]
        # The rows keep their own codes, so what goes by level is put in their order.
        columns = [column for column in encoding.coding.spans if column in self.absorbed.columns]
        codes = dict(zip(data.X.coding.spans, X.codes, strict=True))
        self.codes = {column: codes[column] for column in columns}
        self.places = {j: found[at.start : at.stop] for j, at in data.X.coding.spans.items() if j in self.codes}
        self.X = X.numeric if len(columns) == len(X.codes) else encoding.features(X)
        self.outer, self.weights = columns[-1], data.weights
        self.index = self._kept_rows()
        if self.index is not None:
            self.weights = np.zeros(X.n_rows)
            self.weights[self.index] = 1.0 if data.weights is None else data.weights[self.index]
        self.stored_weights = np.ones(X.n_rows)
        if self.weights is not None:
            self.stored_weights = np.ascontiguousarray(fit.basis.stored_weights(self.weights))
        self._plain_columns = _plain_columns(self.X, fit.basis.table)
        # Any row is near enough to the mean to take a large offset out. Dummies have none, and stay sparse.
        self.first = 0 if self.index is None else int(self.index[0])
        is_centred = (encoding.terms < encoding.coding.n_numeric) & (not self._plain_columns)
        self.centre = self.X.matrix().to_array(self.first, self.first + 1)[0]
        if not np.isfinite(self.centre).all():
            self.X.refuse_non_finite()
        self.centre *= is_centred

    def _kept_rows(self) -> Indices | None:
        """None for all."""
        is_used = np.ones(len(self.y), bool) if self.weights is None else self.weights > 0
        if (count := np.count_nonzero(is_used)) != (fitted := self.absorbed.within.n_rows):
            raise other_data_error(f"it had {fitted:,} rows of positive weight, not {count:,}")
        is_kept = is_used.copy()
        for column, places in self.places.items():
            if (places < 0).any() and (is_used & (places < 0)[self.codes[column]]).any():
                raise other_data_error(f"column {self.encoding.coding.name(column)!r} had other levels")
            if not (is_level_kept := self.absorbed.is_kept[places]).all():
                is_kept &= is_level_kept[self.codes[column]]
        if np.count_nonzero(is_kept) != self.absorbed.n_kept:
            raise other_data_error("its rows were in other levels")
        if self.fit.has_frequencies and self.weights is not None and count > self.absorbed.n_kept:
            self._keep_repeated(is_kept, np.flatnonzero(is_used & ~is_kept), self.weights)
        require_rows(self.fit)
        return None if is_kept.all() else np.flatnonzero(is_kept)

    def _keep_repeated(self, is_kept: NDArray[np.bool_], doubtful: Indices, weights: Floats) -> None:
        """A row that stands for several is not alone in its level."""
        totals = {j: np.bincount(codes, weights) for j, codes in self.codes.items()}
        n_singletons = len(doubtful)
        while (is_alone := np.any([totals[j][self.codes[j][doubtful]] == 1 for j in totals], axis=0)).any():
            for j, total in totals.items():
                np.subtract.at(total, self.codes[j][doubtful[is_alone]], 1)
            doubtful = doubtful[~is_alone]
        is_kept[doubtful] = True
        fit, norm = self.fit, 0.0
        assert fit.effects
        if is_kept.any():
            y, shares = fit.units.inverse.target(self.y[is_kept].astype(np.float64)), weights[is_kept]
            norm = float(np.sqrt(np.square(y - np.average(y, weights=shares)) @ fit.basis.stored_weights(shares)))
        levels = {j: int(np.count_nonzero(totals[j])) for j in fit.effects.levels}
        _count(fit, Effects(fit.effects.names, levels, n_singletons - len(doubtful), norm))

    @cached_property
    def _inner(self) -> dict[int, Floats]:
        """Each inner factor's effects on the terms and the targets."""
        effects, start = {}, 0
        for column in list(self.codes)[:-1]:
            span = self.encoding.coding.spans[column]
            effects[column] = self.absorbed.inner[start + np.maximum(self.places[column] - span.start, 0)]
            start += len(span)
        return effects

    @cached_property
    def _row_starts(self) -> NDArray[Any]:
        """Of a sparse matrix with an entry for each row."""
        return np.arange(len(self.y) + 1, dtype=np.int32 if len(self.y) < 2**31 - 1 else np.int64)

    @cached_property
    def _outer_shares(self) -> Floats:
        weights = None if self.weights is None else self.stored_weights
        return reciprocal(np.bincount(self.codes[self.outer], weights, len(self.places[self.outer])).astype(np.float64))

    @cached_property
    def _effects(self) -> dict[int, Floats]:
        """Each factor's effects on the terms about their centre, in stored units."""
        inner = {j: np.ascontiguousarray(own[:, : self.X.n_columns]) for j, own in self._inner.items()}
        sums = self._sums(self.codes[self.outer], len(self._outer_shares), self.stored_weights, inner)
        sums *= self._outer_shares[:, None]
        return inner | {self.outer: sums}

    def _sums(self, codes: Codes, count: int, factors: Floats, effects: dict[int, Floats]) -> Floats:
        """For each code, the sum over its rows of factor·(terms − centre − effects), in stored units."""
        from scipy.sparse import coo_array, csc_array

        def of_levels(column: int) -> Floats:
            pairs: Any = coo_array((factors, (codes, self.codes[column])), shape=(count, len(effects[column])))
            return np.reshape(pairs @ effects[column], (count, -1))

        n, columns = len(codes), self._plain_columns
        tasks: list[Callable[[], Floats]] = [partial(_sums_by_code, self.X, self.centre, codes, count, factors)]
        if columns:
            members: Any = csc_array((factors, codes, self._row_starts), shape=(count, n))
            tasks = [partial(members.dot, column) for column in columns]
        tasks = [partial(of_levels, column) for column in reversed(effects)] + tasks
        parts = run_tasks(lambda task: task(), tasks, worthwhile_jobs(n * (10 + self.X.n_columns), self.n_jobs))
        parts, own = parts[: len(effects)], parts[len(effects) :]
        total = np.ascontiguousarray(np.transpose(own)) if columns else own[0]
        total = self.fit.units.inverse.feature(total)
        for part in parts:
            total -= part
        return total

    def within(self) -> tuple[Regression, WithinData]:
        """The fit, and rows that read as what the effects leave."""
        fit, p = copy(self.fit), self.X.n_columns
        fit.basis = copy(fit.basis)
        fit.basis.mean = np.append(fit.units.inverse.feature(self.centre), np.zeros(fit.basis.table.n_targets))
        y = np.asarray(self.y, dtype=np.float64)
        with np.errstate(invalid="ignore"):
            left = fit.units.inverse.target(y - y[self.first])
            inner = [-own[:, p + self.target, None] for own in self._inner.values()]
            add_level_effects(left[:, None], inner, [self.codes[j] for j in self._inner], self.n_jobs)
            codes, shares = self.codes[self.outer], self._outer_shares
            left -= (np.bincount(codes, left * self.stored_weights, len(shares)) * shares)[codes]
        levels = [(self.codes[j], own) for j, own in self._effects.items()]
        return fit, WithinData(self.X, fit.units.target(left), self.weights, levels, y)

    def clustered_errors(self, codes: Sequence[Indices], predictions: Callable[[], Floats]) -> Errors:
        """An effect that lies within one cluster costs the small-sample factor no degree of freedom."""
        fit, ways = self.fit, sandwich.cluster_ways(codes, self.index)
        assert fit.effects
        for column, count in fit.effects.levels.items():
            own = self.codes[column] if self.index is None else self.codes[column][self.index]
            if any(count >= way.count and way.contains(own, len(self.places[column])) for way in ways):
                fit.n_cluster_parameters -= count - 1
        covariance = self._summed_covariance(ways, predictions)
        if covariance is None:
            return sandwich.clustered_errors(*self.within(), ways)
        return sandwich.corrected_errors(fit, covariance, ways, ())

    def _summed_covariance(self, ways: list[Clusters], predictions: Callable[[], Floats]) -> Floats | None:
        """From the clusters' sums of the terms, which spares every row its coordinates. None where that is in doubt."""
        fit, basis, n = self.fit, self.fit.basis, len(self.y)
        is_plain = EPSILON * fit.term_norms.sum() < _PLAIN_ROUNDING * fit.residual_norm
        if fit.is_perfect or not is_plain or self.absorbed.within.exponents is not None:
            return None
        if any(way.count < basis.size for way in ways):  # Their covariance is singular, and hides a lone direction.
            return None
        residuals = self.y - predictions().reshape(n, -1)[:, self.target]
        with np.errstate(invalid="ignore", over="ignore"):
            factors = residuals if self.weights is None else residuals * self.stored_weights
            norm, (lowest, highest) = np.sqrt(np.einsum("i,i", factors, residuals)), allowed_norms(fit)
        if not lowest <= norm <= highest:
            return None
        covariance = np.zeros((basis.size, basis.size))
        for sign, clusters in signed_intersections(ways):
            if not sandwich.holds_sums(clusters, basis.size):
                return None
            codes = np.zeros(n, np.int32)
            codes[slice(None) if self.index is None else self.index] = clusters.codes
            sums = self._sums(codes, clusters.count, factors, self._effects)
            scores = np.column_stack([sums, np.bincount(codes, factors, clusters.count)]) @ basis.axes
            term = scores.T @ scores
            if any(clusters is way for way in ways) and not _is_clear(term):
                return None
            covariance += sign * term
        return covariance


def require_rows(fit: Regression) -> None:
    if not fit.n_rows:
        raise ValueError(
            "Every row is alone in a level of an absorbed column, or is once the others are out, so the effects pass "
            "through them all. Absorb fewer columns."
        )


def _is_clear(covariance: Floats) -> bool:
    """A direction that one cluster alone informs has no variance. Nor has the constant, under nested effects."""
    largest = covariance.diagonal().max()
    part = covariance if covariance[0, 0] > _CLEAR * largest else covariance[1:, 1:]
    return len(covariance) == 1 or bool(len(part) and eigen(part.copy())[0][0] > _CLEAR * max(largest, 0.0))


def _plain_columns(X: Features, within: MomentTable) -> list[Floats]:
    """X's columns, if they can be summed in place, in float64 and without a centre. That takes half the time."""
    mean, std = within.mean[: X.n_columns], within.std[: X.n_columns]
    if X.is_sparse or (np.abs(mean) * EPSILON > _PLAIN_ROUNDING * std)[std > 0].any():
        return []
    columns = [column for block in X.blocks for column in block.reshape(X.n_rows, -1).T]
    return columns if all(column.dtype == np.float64 and column.flags.contiguous for column in columns) else []


def _sums_by_code(X: Features, centre: Floats, codes: Codes, count: int, factors: Floats) -> Floats:
    p, matrix = X.n_columns, X.matrix()
    sums, shift = np.zeros((count, 2, padded(p))), np.zeros((2, padded(p)))
    shift[0, :p], step = centre, int(4 * LONGEST_TASK / (10 + 3 * p)) + 1
    for start in range(0, X.n_rows, step):
        add_level_sums(sums, [codes], [0], matrix, factors, shift, True, start, min(start + step, X.n_rows))
    return np.ascontiguousarray(sums[:, 0, :p])
