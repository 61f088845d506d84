"""The rows as the descent kernels read them, and the spread of their columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.columns import column_statistics
from fastlr._core.compressed import column_counts
from fastlr._core.cores import spinning_thread_count
from fastlr._core.data import COLUMN_RUN, Dataset, Features, Floats
from fastlr._core.parallel import Piece, cut, start
from fastlr._core.precision import SAFE_SIZE
from fastlr._kernels import CachedGradient, Gradient, Matrix, SampleGradient, SharedGradient

_CACHED_CELLS = 1 << 17  # a megabyte, which a second-level cache holds
_ROW_CELLS = 4  # what a row costs beside its cells


@dataclass(slots=True, eq=False)
class Spread:
    """Weighted statistics of the columns of [X, y].

    The mean is `origin` + `offset`, in two parts because a timestamp's mean needs more digits than one float
    has. `peak` is the largest distance from the mean, times the root of its row's relative weight.
    """

    origin: Floats
    offset: Floats
    std: Floats
    peak: Floats

    @property
    def mean(self) -> Floats:
        return self.origin + self.offset


@dataclass(slots=True, eq=False)
class Absent:
    """Columns that a sparse chunk lacks. Standardised, they have these sums of mean squares and squared means."""

    count: int = 0
    squares: float = 0.0
    offsets: float = 0.0


class Sample:
    """`matrix` is [X, y, weights]. Times `weight_scale`, the `n_rows` positive weights average one."""

    def __init__(self, data: Dataset, n_jobs: int | None) -> None:
        self.data, self.n_jobs, self.n_features = data, n_jobs, data.X.n_columns
        self.blocks, self.y, self.weights = data.X.row_blocks(n_jobs), data.y, data.weights
        self.n_rows, self.weight_scale, self.top_weight = data.X.n_rows, 1.0, 1.0
        self.absent = Absent()
        if self.weights is not None:
            self._scale_weights(self.weights)
        rows = len(self.y)
        self.cells = (self.blocks[0].nnz if data.X.is_sparse else rows * self.n_features) + rows * _ROW_CELLS

    def _scale_weights(self, weights: NDArray[Any]) -> None:
        self.n_rows = int(np.count_nonzero(weights))
        if self.data.X.is_sparse and self.n_rows < len(weights):
            # Absent rows must not decide which columns are full.
            self.data.refuse_non_finite()
            kept = np.flatnonzero(weights)
            self.blocks, self.y, weights = [self.blocks[0][kept]], self.y[kept], weights[kept]
        self.weights, top = weights, float(weights.max())
        in_range = 1 / SAFE_SIZE < top < SAFE_SIZE
        total = np.sum(weights, dtype=np.float64) / top if in_range else np.sum(weights / top)
        self.top_weight = self.n_rows / float(total)
        self.weight_scale = self.top_weight / top

    @cached_property
    def matrix(self) -> Matrix:
        """Every epoch reads it, so X is copied once if the kernels could read it only slowly."""
        blocks, X = self.blocks, self.data.X
        if not X.is_sparse and not (stored := Matrix(blocks)).n_contiguous:
            if X.is_row_major and X.n_columns > 1:
                blocks = [np.ascontiguousarray(blocks[0], np.result_type(blocks[0], np.float32))]
            elif X.n_columns > X.n_rows:
                blocks = [stored.to_array(0, X.n_rows)]
        return Matrix([*blocks, self.y, self.weights])

    @cached_property
    def stored(self) -> NDArray[np.intp]:
        """How many entries each column of a sparse X stores."""
        return column_counts(self.blocks[0])

    @cached_property
    def rounding(self) -> Floats:
        """The relative spacing of the values in each column of X."""
        return self.data.X.column_rounding()

    def gradient(self, shift: Floats | None = None) -> Gradient:
        """The per-sample gradient of the whole sample, with `shift` subtracted from [X, y]."""
        scale = self.weight_scale / self.n_rows
        n, p = len(self.y), self.n_features
        # Few long rows would leave the cached kernel's lanes empty.
        if not self.data.X.is_sparse and n >= min(p, 256) and (n + 64) * (p + 2) <= _CACHED_CELLS:
            return CachedGradient(self.matrix, scale, shift)
        parts: list[Gradient] = [SampleGradient(self.matrix, scale, shift, *rows) for rows in self._cut()]
        if len(parts) == 1:
            return parts[0]
        return SharedGradient(parts, self.cells / len(parts), spinning_thread_count(self.n_jobs), start)

    def _cut(self) -> list[Piece]:
        # Each part returns a vector of sums, which must be small beside the cells that it read.
        row_cells = self.cells / self.matrix.n_rows
        fewest = 64 * self.n_features / row_cells
        if not (self.matrix.n_sparse or self.matrix.n_contiguous):
            fewest = max(fewest, COLUMN_RUN)
        # Helpers that spin between epochs need no waking, so a ninth of the usual task repays one.
        return cut(range(self.matrix.n_rows), 9 * row_cells, fewest)

    @cached_property
    def y_std(self) -> float:
        return float(column_statistics(Features([self.y], len(self.y), 1), self.weights, self.n_jobs).deviation[0])

    @cached_property
    def spread(self) -> Spread:
        """Refuses NaN and infinity."""
        n, p, is_sparse = len(self.y), self.n_features, self.data.X.is_sparse
        parts = [Features([*self.blocks, self.y], n, p + 1)]
        if is_sparse:
            parts = [Features(self.blocks, n, p, is_sparse=True), Features([self.y], n, 1)]
        found = [column_statistics(part, self.weights, self.n_jobs) for part in parts]
        origin, offset, std, peak = (
            np.concatenate(field)
            for field in zip(*((c.mean, c.mean_low, c.deviation, c.peak) for c in found), strict=True)
        )
        if not np.isfinite(std).all():
            self.data.refuse_non_finite()
            raise ValueError("X or y has values too far apart for float64 to subtract. Rescale them first.")
        if is_sparse:
            # The kernels shift only the entries that are stored.
            unshifted = np.append(self.stored < self.n_rows, False)
            origin, offset = np.where(unshifted, 0.0, origin), np.where(unshifted, origin, offset)
        return Spread(origin, offset, std, peak * self.top_weight**0.5)
