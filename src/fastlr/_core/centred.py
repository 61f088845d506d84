"""X as a linear operator that is centred and weighted implicitly, for fits that form no table of moments."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlr._core.data import Floats, Indices
from fastlr._core.linalg import multiply

_PANEL_CELLS = 1 << 20
# A sparse column with entries in more than this share of the rows multiplies faster in a dense panel.
CROWDED = 1 / 24


@dataclass(slots=True, eq=False)
class CentredMatrix:
    """diag(row_scale)·(values − offset), where `values` is a float64 array or sparse matrix.

    Offsets must be no more than a few times their columns' spread, or subtracting them late costs digits.
    """

    values: Any
    offset: Floats
    row_scale: Floats
    _gram: Floats | None = None

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    def times(self, right: Floats) -> Floats:
        return (product(self.values, right) - np.einsum("j,jk->k", self.offset, right)) * self.row_scale[:, None]

    def transposed_times(self, right: Floats) -> Floats:
        scaled = right * self.row_scale[:, None]
        return product(self.values.T, scaled) - np.outer(self.offset, scaled.sum(axis=0))

    def to_array(self, scale: Floats) -> Floats:
        """A dense copy, with the columns multiplied by `scale`."""
        dense: Floats = (self.values.toarray() if self.is_sparse else self.values) - self.offset
        dense *= scale
        dense *= self.row_scale[:, None]
        return dense

    def panels(self, scale: Floats, height: int) -> Iterator[tuple[Indices, "CentredMatrix"]]:
        """The columns whose scale is not zero, times that scale, with their indices.

        A panel is narrow enough for a dense array of its width and the given height.
        """
        chosen = np.flatnonzero(scale)
        width = max(_PANEL_CELLS // max(height, 1), 1024)
        for start in range(0, len(chosen), width):
            index = chosen[start : start + width]
            values = scale_columns(_take_columns(self.values, index), scale[index])
            yield index, CentredMatrix(values, self.offset[index] * scale[index], self.row_scale)

    def row_gram(self) -> Floats:
        """This matrix times its transpose, formed once. The caller must not modify it."""
        if self._gram is None:
            self._gram = self._centred(_raw_gram(self.values))
        return self._gram

    def scaled_row_gram(self, scale: Floats) -> Floats:
        """The same after multiplying the columns by `scale`."""
        n_rows = len(self.row_scale)
        gram = np.zeros((n_rows, n_rows))
        for _, panel in self.panels(scale, 1 if self.is_sparse else n_rows):
            gram += _raw_gram(panel.values)
        return self._centred(gram)

    def _centred(self, gram: Floats) -> Floats:
        # The offsets are the weighted means, so centring the product saves a pass over the values.
        if self.offset.any():
            weights = self.row_scale**2 / (self.row_scale @ self.row_scale)
            means = gram @ weights
            means -= means @ weights / 2
            gram -= means
            gram -= means[:, None]
        if self.row_scale.min() < 1:
            gram *= self.row_scale
            gram *= self.row_scale[:, None]
        return gram


def product(values: Any, right: Floats) -> Floats:
    """A dense or sparse matrix times a dense one."""
    return multiply(values, right) if isinstance(values, np.ndarray) else values @ right


def scale_columns(values: Any, scale: Floats) -> Any:
    if isinstance(values, np.ndarray):
        return values * scale
    factors = scale[values.indices] if values.format == "csr" else np.repeat(scale, np.diff(values.indptr))
    return type(values)((values.data * factors, values.indices, values.indptr), shape=values.shape)


def _take_columns(values: Any, index: Indices) -> Any:
    if index[-1] - index[0] == len(index) - 1:
        return values[:, index[0] : index[-1] + 1]
    return values[:, index]


def _raw_gram(values: Any) -> Floats:
    if isinstance(values, np.ndarray):
        return multiply(values, values.T)
    n_rows = values.shape[0]
    values = values.tocsc()
    is_crowded = np.diff(values.indptr) > CROWDED * n_rows
    thin = values[:, np.flatnonzero(~is_crowded)]
    rows = thin.tocsr()
    gram = np.empty((n_rows, n_rows))
    step = max(_PANEL_CELLS // n_rows, 1)
    for start in range(0, n_rows, step):
        (rows[start : start + step] @ thin.T).toarray(out=gram[start : start + step])
    crowded = np.flatnonzero(is_crowded)
    step = max(step // 4, 256)
    for start in range(0, len(crowded), step):
        gram += _raw_gram(values[:, crowded[start : start + step]].toarray())
    return gram
