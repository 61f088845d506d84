"""The summary of rows that have factors. It grows with the levels and their observed pairs, never with their square."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Floats, Indices, ldexp
from fastlr._core.levels.coding import Coding, level_spans, mixed_kinds_error
from fastlr._core.levels.pairs import Pairs, regrouped
from fastlr._core.levels.rows import places_of, table_terms
from fastlr._core.memory import refuse_dense_levels
from fastlr._core.moments.reading import TABLE_COPIES
from fastlr._core.moments.table import MomentTable
from fastlr._core.precision import FADED
from fastlr._kernels import QUAD, add_exactly, add_outer

ONE = np.array([1.0, 0.0])  # in double-double


def padded(width: int) -> int:
    return -(-width // QUAD) * QUAD


@dataclass(slots=True, eq=False)
class LevelMoments:
    """All in double-double and in the stored units of `numeric`, the table of the numeric columns and the targets.

    `sums` has a row for each level, as _kernels/levels/arrays.pyx lays it out: the weighted sums of those columns about
    their means, and then the level's weight. `counts` are the levels' rows. `terms` are the slots that a solver sees as
    its features. Moments that were summed in float64 come with a way to `read_exactly`. If the caller `has_rows`
    to go back to, a solver raises TooLargeError for work that is quicker on those.
    """

    numeric: MomentTable
    sums: Floats
    counts: Floats
    pairs: list[Pairs]
    terms: Indices
    coding: Coding | None
    read_exactly: Callable[[], "LevelMoments"] | None = None
    has_rows: bool = False

    @property
    def n_rows(self) -> int:
        return self.numeric.n_rows

    @property
    def n_features(self) -> int:
        return len(self.terms)

    @property
    def n_targets(self) -> int:
        return self.numeric.n_targets

    @property
    def weight(self) -> float:
        return self.numeric.weight

    @property
    def n_slots(self) -> int:
        return self.numeric.n_features + len(self.sums)

    @property
    def spans(self) -> list[range]:
        return [range(block.first, block.first + len(block.starts) - 1) for block in self.pairs]

    @property
    def ones(self) -> int:
        """The column of `sums` that holds the weights."""
        return sum(self.numeric.shape)

    @property
    def weights(self) -> Floats:
        """Of each level, in two parts."""
        return self.sums[:, :, self.ones]

    def level_weights(self) -> Floats:
        """In float64."""
        return self.counts if self.pairs[0].totals.shape[1] == 1 else self.weights[:, 0].copy()

    def means_and_deviations(self) -> tuple[Floats, Floats]:
        """Of every slot, in the user's units."""
        p, total, weights = self.numeric.n_features, self.numeric.stored.weight or 1.0, self.weights[:, 0]
        others = np.concatenate(
            [weights[span.start : span.stop].sum() - weights[span.start : span.stop] for span in self.spans]
        )
        deviations = np.sqrt(weights / total) * np.sqrt(others / total)
        return np.append(self.numeric.mean[:p], weights / total), np.append(self.numeric.std[:p], deviations)

    def table(self, terms: Indices | None = None) -> MomentTable:
        """The dense table of the terms, as a pass over their dummies would give it."""
        terms, numeric = self.terms if terms is None else terms, self.numeric
        refuse_dense_levels(len(terms), TABLE_COPIES)
        p, n_terms = numeric.n_features, len(terms)
        columns = np.append(terms, self.n_slots + np.arange(self.n_targets))
        in_table = np.flatnonzero((columns < p) | (columns >= self.n_slots))
        own = np.where(columns < p, columns, columns - len(self.sums))[in_table]
        levels = np.flatnonzero(terms >= p)
        table = MomentTable.blank(n_terms, numeric)
        products, means, squares = table.exact_parts()
        own_products, own_means, own_squares = numeric.exact_parts()

        products[levels] = block = self._products(terms[levels] - p, terms)
        features = in_table[own < p]
        products[features[:, None], :, levels] = block[:, :, features].transpose(2, 0, 1)
        products[features[:, None], :, in_table] = own_products[own[own < p][:, None], :, own]
        means[:, in_table], squares[:, in_table] = own_means[:, own], own_squares[:, own]
        means[:, levels], squares[:, levels] = self._shares(terms[levels] - p), products[levels, :, levels].T
        table.rounding[features] = numeric.rounding[own[own < p]]
        if table.exponents is not None and numeric.exponents is not None:
            table.exponents[in_table] = numeric.exponents[own]
        table.mirror()
        table.route = routes.LEVEL_SUMS
        return table

    def _shares(self, levels: Indices) -> Floats:
        shares = np.zeros((len(levels), 2, 1))
        if self.n_rows:
            add_outer(shares, self.weights[levels], ONE[:, None], self.numeric.exact_weight)
        return shares[:, :, 0].T

    def _products(self, levels: Indices, terms: Indices, width: int = 0) -> Floats:
        """The centred cross-products of some levels with the terms and then the targets, laid out as `sums` is."""
        p, n_terms, n_levels = self.numeric.n_features, len(terms), len(self.sums)
        block, sums = np.zeros((len(levels), 2, max(width, n_terms + self.n_targets))), self.sums[levels]
        row_of, column_of = places_of(levels, n_levels), places_of(terms, self.n_slots)[p:]
        for pairs in self.pairs[1:]:
            one, other, totals = pairs.rows, pairs.columns, pairs.totals[:, :2]
            for rows, columns in (row_of[one], column_of[other]), (row_of[other], column_of[one]):
                chosen = np.flatnonzero((rows >= 0) & (columns >= 0))
                block[rows[chosen], : totals.shape[1], columns[chosen]] = totals[chosen]
        both = np.flatnonzero(column_of[levels] >= 0)
        block[both, :, column_of[levels[both]]] = self.weights[levels[both]]
        shares = np.zeros((2, block.shape[2]))
        shares[:, np.flatnonzero(terms >= p)] = self._shares(terms[terms >= p] - p)
        add_outer(block, self.weights[levels], shares, -ONE)
        block[:, :, np.flatnonzero(terms < p)] = sums[:, :, terms[terms < p]]
        block[:, :, n_terms : n_terms + self.n_targets] = sums[:, :, p : self.ones]
        # A factor's only level is a constant, and not the rounding of one.
        for only in np.flatnonzero(self.counts == self.n_rows):
            block[levels == only], block[:, :, np.flatnonzero(terms == p + only)] = 0.0, 0.0
        return block

    def absorbing(self, factors: Collection[int]) -> "LevelMoments":
        """With only these factors, given by their places in `spans`. All the terms become numeric columns."""
        if len(factors) == len(self.pairs):
            return self
        terms, spans = table_terms(self.terms), [self.spans[f] for f in sorted(factors)]
        levels, ones = np.concatenate([np.arange(span.start, span.stop) for span in spans]), len(terms) + self.n_targets
        refuse_dense_levels(int((len(levels) * ones) ** 0.5), 8)
        sums = self._products(levels, terms, padded(ones + 1))
        sums[:, :, ones] = self.weights[levels]
        one, other, totals = self._listed(places_of(levels, len(self.sums)), 0, False)
        kept = (one >= 0) & (other >= 0)
        pairs = regrouped(one[kept], other[kept], totals[kept], level_spans(list(map(len, spans))))
        return LevelMoments(self.table(terms), sums, self.counts[levels], pairs, np.arange(len(self.terms)), None)

    def _listed(self, places: Indices, power: int, is_weighted: bool) -> tuple[Indices, Indices, Floats]:
        """Every pair, with its levels numbered anew."""
        return (
            places[np.concatenate([block.rows for block in self.pairs])],
            places[np.concatenate([block.columns for block in self.pairs])],
            np.concatenate([block.weighted(power) if is_weighted else block.totals for block in self.pairs]),
        )

    def reweighted(self, factor: float) -> "LevelMoments":
        """With every row's weight times `factor`. A level or a pair whose weight has faded counts as absent."""
        numeric, factor = self.numeric.reweighted(factor)
        sums = _times(self.sums, factor)
        sums[sums[:, 0, self.ones] < FADED] = 0.0
        sums[:, :, np.flatnonzero(numeric.squares == 0)] = 0.0
        one, other, totals = self._listed(np.arange(len(sums)), 0, True)
        totals[:, :2] = _times(totals[:, :2, None], factor)[:, :, 0]
        kept = totals[:, 0] >= FADED
        pairs = regrouped(one[kept], other[kept], totals[kept], self.spans)
        return LevelMoments(numeric, sums, self.counts, pairs, self.terms, self.coding)

    def of_targets(self, chosen: Indices) -> "LevelMoments":
        """A copy with only these targets."""
        p = self.numeric.n_features
        columns = np.concatenate([np.arange(p), p + chosen, [self.ones]])
        sums = np.zeros((len(self.sums), 2, padded(len(columns))))
        sums[:, :, : len(columns)] = self.sums[:, :, columns]
        return replace(self, numeric=self.numeric.of_targets(chosen), sums=sums, read_exactly=None)

    def recoded(self, coding: Coding) -> "LevelMoments":
        """With the levels of a coding that has all of these."""
        return _combined([self], self.numeric, coding)


def added(first: object, second: object) -> LevelMoments:
    """The moments of the rows of both, of which one at least has factors. Levels match by label."""
    if not (isinstance(first, LevelMoments) and first.coding and isinstance(second, LevelMoments) and second.coding):
        coding: Any = getattr(first, "coding", None) or getattr(second, "coding", None)
        raise mixed_kinds_error(coding.name(min(coding.levels)))
    merged = first.coding.merged(second.coding)  # It refuses other factors, whose tables would not add.
    return _combined([first, second], first.numeric + second.numeric, merged)


def _combined(parts: list[LevelMoments], total: MomentTable, coding: Coding) -> LevelMoments:
    sums, counts, listed = np.zeros((coding.n_levels, *parts[0].sums.shape[1:])), np.zeros(coding.n_levels), []
    is_weighted = total.exponents is not None or any(part.pairs[0].totals.shape[1] > 1 for part in parts)
    for part in parts:
        assert part.coding
        places, change, ones = coding.find(part.coding), part.numeric.powers() - total.powers(), part.ones
        own = np.zeros_like(sums)
        own[places] = part.sums
        if change.any():
            own[:, :, : ones + 1] = ldexp(own[:, :, : ones + 1], np.append(change[:-1], [0]) + change[-1])
        shift = ldexp(part.numeric.exact_parts()[1], change[:-1])[None]
        add_exactly(shift, total.exact_parts()[1][None], -1.0)
        add_outer(own[:, :, :ones], own[:, :, ones], shift[0], ONE)
        add_exactly(sums, own, 1.0)
        counts[places] += part.counts
        listed.append(part._listed(places, int(change[-1]), is_weighted))
    one, other, totals = map(np.concatenate, zip(*listed, strict=True))
    pairs = regrouped(one, other, totals, list(coding.spans.values()))
    return LevelMoments(total, sums, counts, pairs, coding.terms(counts > 0), coding)


def _times(values: Floats, factor: float) -> Floats:
    """For double-double numbers that are laid out as `sums` is."""
    result = np.zeros(values.shape)
    for j in range(values.shape[2]):
        add_outer(result[:, :, j : j + 1], values[:, :, j], factor * ONE[:, None], ONE)
    return result


def exact_total(parts: list[Floats]) -> Floats:
    """Of arrays over levels. It takes the place of the first."""
    for part in parts[1:]:
        add_exactly(parts[0], part, 1.0)
    return parts[0]
