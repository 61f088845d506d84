"""X centred, weighted and scaled to unit columns, as a linear operator, for the routes that form no table.

`Operator` finds the statistics and decides what is constant. Its `columns` do the arithmetic, and have one type for
each way that X is held. Vectors are the columns of the arrays that go in and out.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.columns import column_statistics
from fastlr._core.compressed import converted, sparse_product
from fastlr._core.data import Dataset, Features, Floats, Indices, shift_columns
from fastlr._core.linalg import inner, multiply, reciprocal
from fastlr._core.parallel import cut_by_cost, run_pieces, run_tasks
from fastlr._core.precision import FAR_FOR_PRODUCTS, SAFE_SIZE, is_constant
from fastlr._kernels import Matrix, copy_columns, dot_lines, lower_row_gram, mirror_lower, sum_lines

_PANEL_CELLS = 1 << 20
# A sparse column with entries in more than this share of the rows multiplies faster as a dense one.
CROWDED = 1 / 24
_CROWDED_FOR_GRAM = 1 / 6  # the same in XXᵀ, of which sparse columns form only half


class Operator:
    """A = diag(root_weights)·(X − centre)/scale, where the weights sum to 1, and so each column has length 1.

    The centre is the mean, or zero unless `centred`. What is only the rounding of a constant has a `std` of zero, and
    a column with a `scale` of zero is zero in A.
    """

    def __init__(self, X: Features, weights: NDArray[Any] | None, centred: bool, n_jobs: int | None) -> None:
        shares = np.ones(X.n_rows) if weights is None else weights / np.float64(weights.max())
        self.X, self.centred, self.n_jobs, self.root_weights = X, centred, n_jobs, np.sqrt(shares / shares.sum())
        with np.errstate(invalid="ignore"):
            found = column_statistics(X, None if weights is None else shares, n_jobs)
            self.mean, self.deviation = found.mean, found.deviation
        self.is_finite = bool(np.isfinite(self.deviation).all())
        self.centre = np.array([found.mean, found.mean_low]) if centred else np.zeros((2, X.n_columns))
        self.std = np.where(is_constant(self.mean, self.deviation), 0.0, self.deviation)
        scale = self.std if centred else np.hypot(self.mean, self.std)
        self.scale = np.where(scale < 1e-300, 0.0, scale)
        self.inverse_scale = reciprocal(self.scale)

    def in_place(self) -> "StoredColumns | FloatColumns":
        """The columns without a copy of X, on our own threads."""
        return self.as_floats(self.X.blocks[0]) if self.X.is_sparse else StoredColumns(self)

    def as_floats(self, values: Any, root_weights: Floats | None = None) -> "FloatColumns":
        """The columns for BLAS or SciPy, from X's `values`, or from other rows with their own `root_weights`."""
        high, low = self.centre
        is_far = np.abs(high) > FAR_FOR_PRODUCTS * self.std
        roots = self.root_weights if root_weights is None else root_weights
        return FloatColumns(
            shift_columns(values, high * is_far), np.where(is_far, low, high), self.inverse_scale, roots, self.n_jobs
        )

    def for_products(self, values: Any) -> "FloatColumns":
        """`as_floats`, scaled in a copy if the columns as they stand would spoil their products with one another."""
        columns, size = self.as_floats(values), self.scale[self.scale > 0]
        is_extreme = size.max(initial=1.0) > SAFE_SIZE or size.min(initial=1.0) < 1 / SAFE_SIZE
        return columns.scaled() if is_extreme or self.deviation[self.scale == 0].any() else columns


class StoredColumns:
    """Dense X in any dtype and layout. The kernels shift it as they read."""

    def __init__(self, operator: Operator) -> None:
        X, self.root_weights, self.n_jobs = operator.X, operator.root_weights, operator.n_jobs
        self.matrix, self.transform = X.matrix(), np.vstack([operator.centre, operator.inverse_scale])
        self.transposed = Matrix([X.blocks[0].T]) if X.is_row_major and X.n_columns >= 16 else None

    def transposed_times(self, vectors: Floats) -> Floats:
        """For vectors that are centred as the columns are."""
        weighted = vectors.T * self.root_weights
        if self.transposed:
            products = combinations(weighted, self.transposed, self.n_jobs, self.transform[0])
        else:
            products = dots(weighted, self.matrix, self.n_jobs, self.transform[0])
        products *= self.transform[2]
        return products.T

    def copy(self, index: Indices, out: Floats | None = None, places: Indices | None = None) -> Floats:
        """Some columns as the rows of a new array, or as out[places]."""
        lines = np.empty((len(index), self.matrix.n_rows)) if out is None else out
        rows = np.arange(len(index)) if places is None else places
        run_pieces(
            lambda first, last: copy_columns(
                self.matrix, index[first:last], self.transform, self.root_weights, lines, rows[first:last]
            ),
            len(index),
            self.matrix.n_rows * (10 if self.transposed else 0.6),
            self.n_jobs,
            multiple=16,
        )
        return lines

    def fitted_at(self, rows: Indices, index: Indices, u: Floats) -> Floats:
        """Combinations of some columns at any rows, unweighted."""
        lines = np.empty((len(index), len(rows)))
        copy_columns(self.matrix, index, self.transform, np.ones(len(rows)), lines, np.arange(len(index)), rows)
        return combinations(np.ascontiguousarray(u.T), Matrix([lines.T]), 1).T


@dataclass(slots=True, eq=False)
class FloatColumns:
    """diag(root_weights)·(values − offset)·diag(factors), where `values` is a float64 array or sparse matrix.

    The offsets are the weighted means or zero, and small enough to subtract late, so sparse values stay sparse.
    """

    values: Any
    offset: Floats
    factors: Floats
    root_weights: Floats
    n_jobs: int | None = 1
    _gram: Floats | None = None

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    def times(self, u: Floats) -> Floats:
        u = u * self.factors[:, None]
        return (self._product(u, False) - np.einsum("j,jk->k", self.offset, u)) * self.root_weights[:, None]

    def transposed_times(self, vectors: Floats) -> Floats:
        roots = self.root_weights[:, None]
        if self.offset.any():  # To centre the vectors is the same as to centre the columns.
            vectors = vectors - roots * np.einsum("i,ik->k", self.root_weights, vectors)
        products = self._product(vectors * roots, True)
        products *= self.factors[:, None]
        return products

    def take(self, index: Indices) -> "FloatColumns":
        is_run = len(index) and (np.diff(index) == 1).all()
        values = self.values[:, index[0] : index[-1] + 1] if is_run else self.values[:, index]
        return FloatColumns(values, self.offset[index], self.factors[index], self.root_weights, self.n_jobs)

    def scaled(self, lengths: Floats | float = 1.0) -> "FloatColumns":
        """The columns at these lengths, with their factors applied to a copy of the values."""
        values, scale = self.values, self.factors * lengths
        if self.is_sparse:
            each = scale[values.indices] if values.format == "csr" else np.repeat(scale, np.diff(values.indptr))
            values = type(values)((values.data * each, values.indices, values.indptr), shape=values.shape)
        else:
            values = values * scale
        return FloatColumns(values, self.offset * scale, np.sign(scale), self.root_weights, self.n_jobs)

    def to_array(self, lengths: Floats | float = 1.0) -> Floats:
        dense: Floats = (self.values.toarray() if self.is_sparse else self.values) - self.offset
        dense *= self.factors * lengths
        dense *= self.root_weights[:, None]
        return dense

    def panels(self, lengths: Floats, height: int) -> Iterator[tuple[Indices, "FloatColumns"]]:
        """The columns whose length is not zero, at that length, with their indices.

        A panel is narrow enough for a dense array of its width and the given height.
        """
        chosen, width = np.flatnonzero(lengths), max(_PANEL_CELLS // max(height, 1), 1024)
        for index in np.split(chosen, range(width, len(chosen), width)) if len(chosen) else ():
            yield index, self.take(index).scaled(lengths[index])

    def row_gram(self, lengths: Floats) -> Floats:
        """A·diag(lengths²)·Aᵀ. Where the lengths are the values' own, up to a factor, it is formed only once."""
        scale, n_rows = (lengths * self.factors)[self.factors > 0], len(self.root_weights)
        if scale.min() >= scale.max() * (1 - 1e-15):
            if self._gram is None:
                self._gram = self._centred(_raw_gram(self.values, self.n_jobs))
            return self._gram * scale.max() ** 2
        gram = np.zeros((n_rows, n_rows))
        for _, panel in self.panels(lengths, 1 if self.is_sparse else n_rows):
            gram += _raw_gram(panel.values, self.n_jobs)
        return self._centred(gram)

    def _product(self, right: Floats, transposes: bool) -> Floats:
        if self.is_sparse and right.shape[1] == 1 and self.values.nnz:
            return sparse_product(self.values, right[:, 0], transposes, self.n_jobs)[:, None]
        left = self.values.T if transposes else self.values
        return left @ right if self.is_sparse else multiply(left, right)

    def _centred(self, gram: Floats) -> Floats:
        # The offsets are the weighted means, so centring the product saves a pass over the values.
        if self.offset.any():
            means = gram @ self.root_weights**2
            means -= means @ self.root_weights**2 / 2
            gram -= means
            gram -= means[:, None]
        gram *= self.root_weights
        gram *= self.root_weights[:, None]
        return gram


def dots(vectors: Floats, lines: Matrix, n_jobs: int | None, shift: Floats | None = None) -> Floats:
    """vectors @ (lines − shift), with a shift for each column. Folds run side by side, so this keeps off BLAS."""
    out = np.empty((len(vectors), lines.n_columns))
    cost = lines.n_rows * (0.6 + len(vectors) / 13)
    run_pieces(lambda *span: dot_lines(lines, shift, vectors, out, *span), lines.n_columns, cost, n_jobs, multiple=16)
    return out


def combinations(factors: Floats, lines: Matrix, n_jobs: int | None, shift: Floats | None = None) -> Floats:
    """factors @ (lines.T − shift), with a shift for each row of `lines`."""
    out = np.empty((len(factors), lines.n_rows))
    cost = lines.n_columns * (0.6 + len(factors) / 13)
    run_pieces(lambda *span: sum_lines(lines, shift, factors, out, *span), lines.n_rows, cost, n_jobs, 4096, 16)
    return out


def _raw_gram(values: Any, n_jobs: int | None) -> Floats:
    if isinstance(values, np.ndarray):
        return multiply(values, values.T)
    n_rows, longest = values.shape[0], int(_CROWDED_FOR_GRAM * values.shape[0])
    columns = converted(values, "csc", n_jobs)
    counts, gram = np.diff(columns.indptr), np.zeros((n_rows, n_rows))
    if (thin := counts[counts <= longest].astype(np.float64)).any():
        rows = converted(values, "csr", n_jobs)
        if rows.indices.dtype != columns.indices.dtype:  # SciPy narrows the indices that it converts.
            rows, columns = columns.tocsr(), rows.tocsc()
        pieces = cut_by_cost(np.linspace(0, 1, n_rows + 1) ** 2 * inner(thin, thin + 20))
        run_tasks(lambda piece: lower_row_gram(rows, columns, longest, gram, *piece), pieces, n_jobs)
        mirror_lower(gram)
    crowded, step = np.flatnonzero(counts > longest), max(_PANEL_CELLS // n_rows // 4, 256)
    for start in range(0, len(crowded), step):
        gram += _raw_gram(columns[:, crowded[start : start + step]].toarray(), n_jobs)
    return gram


def operators_of(data: Dataset, centred: bool, n_jobs: int | None) -> tuple[Operator, Operator]:
    """Of X and of the targets. Refuses NaN and infinity."""
    X, y = (
        Operator(part, data.weights, centred, n_jobs)
        for part in (data.X, Features([data.y], data.n_rows, data.n_targets))
    )
    if not (X.is_finite and y.is_finite):
        data.refuse_non_finite()
        raise ValueError("X or y has values too far apart for float64 to subtract. Rescale them first.")
    return X, y
