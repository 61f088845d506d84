"""What a fitted model knows of its factors, and how it reads new rows by that."""

from dataclasses import dataclass

import numpy as np

from fastlr._core.data import Dataset, Features, Floats, Indices
from fastlr._core.levels.coding import Coding
from fastlr._core.levels.rows import MixedData, MixedFeatures, places_of
from fastlr._core.moments.table import MomentTable
from fastlr._core.parallel import run_pieces
from fastlr._core.prediction import predict
from fastlr._kernels import add_effects


@dataclass(slots=True, eq=False)
class Effects:
    """The factors that were fitted without coefficients.

    `effects` has a row for every level of the coding, and a column for each target.
    """

    columns: list[int]
    effects: Floats


@dataclass(slots=True, eq=False)
class Absorbed(Effects):
    """With what inference needs of that fit.

    `within` is the table of what the effects leave of the terms and targets. `inner` holds the effects on each of those
    columns, for the levels of all the absorbed factors but the largest. `is_kept` marks the levels that have rows left
    once the singletons are out; `log_weight` and `total_norms`, which is each target's about its mean, are of those
    `n_kept` rows.
    """

    within: MomentTable
    inner: Floats
    is_kept: np.ndarray
    n_kept: int
    log_weight: float
    total_norms: Floats


@dataclass(slots=True, weakref_slot=True, eq=False)
class Encoding:
    """`weights` are those of the levels in training, in any unit. `terms` are the slots of the coefficients."""

    coding: Coding
    weights: Floats
    terms: Indices
    absorbed: Effects | None = None

    def extended(self, other: "Encoding") -> tuple["Encoding", Indices]:
        """With the rows of both, and the place there of each of these terms."""
        coding, p = self.coding.merged(other.coding), self.coding.n_numeric
        weights, places = np.zeros(coding.n_levels), coding.find(self.coding)
        weights[places] = self.weights
        weights[coding.find(other.coding)] += other.weights
        merged = Encoding(coding, weights, coding.terms(weights > 0))
        return merged, places_of(merged.terms, p + len(weights))[np.append(np.arange(p), p + places)[self.terms]]

    def find(self, X: MixedFeatures) -> Indices:
        """The number in training of each level of X, or −1 for one that training never saw."""
        assert X.coding
        places = self.coding.find(X.coding)
        return np.where(self.weights[places] > 0, places, -1)

    def features(self, X: MixedFeatures) -> Features:
        """Sparse, with a column for each term. A level that training never saw has no entry."""
        p, levels = self.coding.n_numeric, self.find(X)
        places = places_of(self.terms, p + len(self.weights))
        return X.as_sparse(np.append(places[:p], np.where(levels < 0, -1, places[p + levels])), len(self.terms))

    def dataset(self, data: MixedData) -> Dataset:
        return Dataset(self.features(data.X), data.y, data.weights)

    def effects(self, coef: Floats) -> tuple[Floats, Floats, dict[int, Floats]]:
        """The numeric columns' coefficients; each level's effect; and each factor's mean effect in training."""
        coef, p = np.atleast_2d(coef), self.coding.n_numeric
        if coef.shape[1] != len(self.terms):
            raise ValueError(f"The model has {len(self.terms)} terms, but {coef.shape[1]} coefficients.")
        slots = np.zeros((p + len(self.weights), len(coef)))
        slots[self.terms] = coef.T
        effects, means = slots[p:] + self.absorbed.effects if self.absorbed else slots[p:], {}
        for column, span in self.coding.spans.items():
            shares = self.weights[span.start : span.stop] / self.weights[span.start : span.stop].max()
            means[column] = np.einsum("l,lk->k", shares, effects[span.start : span.stop]) / shares.sum()
        return slots[:p].T, effects, means

    def predict(self, X: MixedFeatures, coef: Floats, intercept: Floats | float, n_jobs: int | None) -> Floats:
        """A level that training never saw gets its factor's mean effect."""
        assert X.coding
        (numeric, effects, means), levels = self.effects(coef), self.find(X)
        known = [levels[span.start : span.stop] for span in X.spans]
        by_level = [
            np.where(at[:, None] < 0, means[j], effects[at]) for j, at in zip(X.coding.spans, known, strict=True)
        ]
        out = predict(X.numeric, numeric, intercept, n_jobs)
        add_level_effects(out, by_level, X.codes, n_jobs)
        return out.reshape(-1) if np.ndim(coef) == 1 else out


@dataclass(slots=True, eq=False)
class Predictor:
    """All of a fit that its predictions need."""

    coef: Floats
    intercept: Floats | float
    encoding: Encoding | None

    def __call__(self, X: Features | MixedFeatures, n_jobs: int | None) -> Floats:
        if isinstance(X, Features):
            return predict(X, self.coef, self.intercept, n_jobs)
        assert self.encoding
        return self.encoding.predict(X, self.coef, self.intercept, n_jobs)


def add_level_effects(out: Floats, effects: list[Floats], codes: list[np.ndarray], n_jobs: int | None) -> None:
    """Adds to each row the effects of its level in each factor."""
    effects = [np.ascontiguousarray(own) for own in effects]

    def add(start: int, stop: int) -> None:
        for own, own_codes in zip(effects, codes, strict=True):
            add_effects(out, own, own_codes, start, stop)

    run_pieces(add, len(out), len(codes) * (1 + out.shape[1]), n_jobs)
