"""Rows whose columns are partly factors, as the solvers receive them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import EPSILON, Dataset, Features, Floats, Indices
from fastlr._core.levels.coding import Coding, level_spans

Codes = NDArray[np.int32]


@dataclass(slots=True, eq=False)
class MixedFeatures:
    """Dense numeric columns, and for each factor, from the smallest to the largest, every row's level within it.

    `coding` has the labels. One-hot columns have none.
    """

    numeric: Features
    codes: list[Codes]
    sizes: list[int]
    coding: Coding | None

    @property
    def n_rows(self) -> int:
        return self.numeric.n_rows

    @property
    def n_columns(self) -> int:
        """Of X as it was given."""
        return self.coding.n_columns if self.coding else 0

    @property
    def spans(self) -> list[range]:
        return level_spans(self.sizes)

    def take(self, rows: slice | Indices) -> "MixedFeatures":
        codes = [np.ascontiguousarray(codes[rows]) for codes in self.codes]
        numeric = replace(self.numeric, blocks=[block[rows] for block in self.numeric.blocks], n_rows=len(codes[0]))
        return replace(self, numeric=numeric, codes=codes)

    def level_weights(self, weights: NDArray[Any] | None) -> Floats:
        totals = [np.bincount(codes, weights, size) for codes, size in zip(self.codes, self.sizes, strict=True)]
        return np.concatenate(totals, dtype=np.float64)

    def as_sparse(self, places: Indices, n_terms: int) -> Features:
        """For the routes that read rows of terms. `places` has each slot's term, or −1."""
        from scipy import sparse

        n, p = self.n_rows, self.numeric.n_columns
        shape = n, p + len(self.codes)
        index = np.int32 if n * shape[1] < 2**31 else np.int64
        columns, values = np.empty(shape, index), np.ones(shape)
        columns[:, :p], values[:, :p] = places[:p], self.numeric.matrix().to_array(0, n)
        for j, (codes, span) in enumerate(zip(self.codes, self.spans, strict=True)):
            columns[:, p + j] = places[p + span.start : p + span.stop][codes]
        self.numeric.refuse_non_finite()
        values[columns < 0] = 0.0
        parts: Any = (
            values.ravel(),
            np.maximum(columns, 0, out=columns).ravel(),
            np.arange(n + 1, dtype=index) * shape[1],
        )
        matrix = sparse.csr_array(parts, shape=(n, n_terms))
        matrix.eliminate_zeros()
        matrix.sort_indices()
        rounding, is_term = np.full(n_terms, EPSILON), places[:p] >= 0
        rounding[places[:p][is_term]] = self.numeric.column_rounding()[is_term]
        return Features([matrix], n, n_terms, is_sparse=True, rounding=rounding)


@dataclass(slots=True, eq=False)
class MixedData:
    """A `Dataset` whose X has factors."""

    X: MixedFeatures
    y: NDArray[Any]
    weights: NDArray[Any] | None

    @property
    def numeric(self) -> Dataset:
        return Dataset(self.X.numeric, self.y, self.weights)

    def take(self, rows: slice | Indices) -> "MixedData":
        return MixedData(self.X.take(rows), self.y[rows], None if self.weights is None else self.weights[rows])


def places_of(terms: Indices, n_slots: int) -> Indices:
    places = np.full(n_slots, -1, np.intp)
    places[terms] = np.arange(len(terms))
    return places


def table_terms(terms: Indices) -> Indices:
    """A table needs a feature. Where there is no term there is no numeric column, and the column of zeros stands in."""
    return terms if len(terms) else np.zeros(1, np.intp)
