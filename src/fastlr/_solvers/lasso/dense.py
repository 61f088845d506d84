"""Dense columns seen at unit norm, without a copy of X."""

import numpy as np

from fastlr._kernels.lasso_penalty import Penalty
from fastlr._kernels.lasso_residual import ResidualSolver
from fastlr._kernels.matrix import Matrix
from fastlr._kernels.pulse import Pulse
from fastlr._kernels.unit_columns import copy_columns, sum_across_rows, sum_down_columns
from fastlr._solvers.dataset import Features, Floats, Indices
from fastlr._solvers.lasso.arithmetic import combinations, dots, in_pieces, row_dots

_SAFE_SQUARES = (1e-250, 1e250)
_RESCUE_CELLS = 1 << 20


def unit_scale(mean: Floats, std: Floats, rounding: Floats, centre: bool) -> tuple[Floats, Floats]:
    """The standard deviations and the norms, with zero for what is only the rounding of a constant."""
    std = np.where(std <= rounding / 2 * np.abs(mean), 0.0, std)
    scale = std if centre else np.hypot(mean, std)
    return std, np.where(scale < 1e-300, 0.0, scale)


class DenseColumns:
    """Unit column j is (x_j - mean_j)·root_weights/scale_j, or has no mean taken off unless `centre`."""

    def __init__(self, X: Features, root_weights: Floats, centre: bool, n_jobs: int | None) -> None:
        self.root_weights, self.n_jobs = root_weights, n_jobs
        self.matrix, self.rounding = X.matrix(), X.column_rounding()
        block = X.blocks[0]
        by_rows = len(X.blocks) == 1 and block.ndim == 2 and abs(block.strides[1]) < abs(block.strides[0])
        self.transposed = Matrix([block.T]) if by_rows and X.n_columns >= 16 else None
        # The heaviest row lies within √n standard deviations of the mean, so it is a safe shift.
        heaviest = int(root_weights.argmax())
        shift = self.matrix.to_array(heaviest, heaviest + 1)[0]
        with np.errstate(all="ignore"):
            offset, std = self._offset_and_std(shift)
            self.mean = shift + offset
            self.std, self.scale = unit_scale(self.mean, std, self.rounding, centre)
            self.transform = np.zeros((3, X.n_columns))
            if centre:
                self.transform[:2] = self.mean, (shift - self.mean) + offset
            np.divide(1.0, self.scale, out=self.transform[2], where=self.scale > 0)

    def _offset_and_std(self, shift: Floats) -> tuple[Floats, Floats]:
        n_rows, n_columns = self.matrix.n_rows, self.matrix.n_columns
        sums = np.zeros((2, n_columns))
        kernel, lines = (sum_across_rows, self.transposed) if self.transposed else (sum_down_columns, self.matrix)
        in_pieces(
            lambda first, last: kernel(lines, shift, self.root_weights, sums, first, last),
            n_columns,
            n_rows * n_columns,
            self.n_jobs,
        )
        offset, squares = sums
        std = np.sqrt(np.maximum(squares - offset * offset, 0.0))
        extreme = np.flatnonzero((squares < _SAFE_SQUARES[0]) | (squares > _SAFE_SQUARES[1]))
        step = max(1, _RESCUE_CELLS // n_rows)
        self.transform = np.stack([shift, np.zeros(n_columns), np.ones(n_columns)])
        for first in range(0, len(extreme), step):
            columns = extreme[first : first + step]
            lines_ = self.copy(columns)
            peak = np.maximum(np.abs(lines_).max(axis=1), 1e-300)
            lines_ = (lines_ - offset[columns, None] * self.root_weights) / peak[:, None]
            std[columns] = peak * np.sqrt(row_dots(lines_, lines_))
        return offset, std

    def copy(self, columns: Indices, out: Floats | None = None, places: Indices | None = None) -> Floats:
        """Unit columns as the rows of a new array, or as out[places]."""
        lines = np.empty((len(columns), self.matrix.n_rows)) if out is None else out
        rows = np.arange(len(columns)) if places is None else places
        in_pieces(
            lambda first, last: copy_columns(
                self.matrix, columns[first:last], self.transform, self.root_weights, lines, rows[first:last]
            ),
            len(columns),
            len(columns) * self.matrix.n_rows * (16 if self.transposed else 1),
            self.n_jobs,
        )
        return lines

    def products(self, vectors: Floats) -> Floats:
        """Of every unit column with vectors that are centred as the columns are."""
        weighted = vectors * self.root_weights
        if self.transposed:
            products = combinations(weighted, self.transposed, self.n_jobs, self.transform[0])
        else:
            products = dots(weighted, self.matrix, self.n_jobs, self.transform[0])
        products *= self.transform[2]
        return products

    def fitted_values(self, rows: Indices, columns: Indices, coefs: Floats) -> Floats:
        """The unweighted combinations of unit columns at any rows, those of weight 0 included."""
        used = np.flatnonzero(coefs.any(axis=0))
        lines = self._read(columns[used], self.transform, rows)
        return combinations(coefs.take(used, axis=1), Matrix([lines.T]), 1)

    def as_stored(self, columns: Indices) -> Features:
        identity = np.zeros_like(self.transform)
        identity[2] = 1.0
        lines = self._read(columns, identity, np.arange(self.matrix.n_rows))
        return Features([lines.T], *lines.T.shape, rounding=self.rounding[columns])

    def _read(self, columns: Indices, transform: Floats, rows: Indices) -> Floats:
        lines = np.empty((len(columns), len(rows)))
        copy_columns(self.matrix, columns, transform, np.ones(len(rows)), lines, np.arange(len(columns)), rows)
        return lines

    def block(self) -> "DenseBlock":
        return DenseBlock(self)


class DenseBlock:
    """A contiguous copy of some unit columns."""

    def __init__(self, source: DenseColumns) -> None:
        self.source = source
        self.lines = self.storage = np.empty((0, source.matrix.n_rows))

    @property
    def entries(self) -> int:
        return self.lines.size

    def suits_gram(self) -> bool:
        """Past about twice as many columns as rows, the columns are smaller than their Gram matrix."""
        return len(self.lines) <= 2 * self.lines.shape[1] + 256

    def assign(self, columns: Indices, changed: Indices) -> None:
        if len(columns) > len(self.storage):
            self.storage = np.empty((min(2 * len(columns), len(self.source.mean)), self.lines.shape[1]))
            self.storage[: len(self.lines)] = self.lines
        self.lines = self.storage[: len(columns)]
        self.source.copy(columns[changed], self.lines, changed)

    def gram_rows(self, places: Indices) -> Floats:
        return dots(self.lines[places], Matrix([self.lines.T]), self.source.n_jobs)

    def combine(self, coefs: Floats) -> Floats:
        return combinations(coefs, Matrix([self.lines.T]), self.source.n_jobs)

    def descent(self, target: Floats, penalty: Penalty, pulse: Pulse) -> ResidualSolver:
        count, n_rows = self.lines.shape
        starts, means = np.arange(count + 1) * n_rows, np.zeros(count)
        return ResidualSolver(self.lines.ravel(), None, starts, means, self.source.root_weights, target, penalty, pulse)
