"""Checked inputs as the solvers receive them. Nothing here copies X unless a method says so."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.compressed import converted
from fastlr._kernels import Matrix, copy_columns

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

EPSILON = 2.0**-52
COLUMN_RUN = 1024  # rows that make a column worth fetching
MANY_TARGETS = 16  # from which targets are summed and solved as one block
_SCAN_CELLS = 1 << 16


@dataclass(slots=True, eq=False)
class Features:
    """X, checked for everything except NaN and infinity, which the kernels meet in their sums.

    `blocks` holds the columns, left to right, in a form that `Matrix` reads in place: one 2-D array, several
    1-D or 2-D arrays (a frame), or one canonical float64 CSR or CSC matrix. `rounding` is the relative spacing
    of each column's values where a conversion has hidden it, as for float16 or sparse float32.
    `is_numbered` marks a pandas frame with the default column labels.
    """

    blocks: list[Any]
    n_rows: int
    n_columns: int
    names: list[str] | None = None
    is_sparse: bool = False
    rounding: Floats | None = None
    is_numbered: bool = False

    @property
    def is_row_major(self) -> bool:
        """Whether dense X is one array in which a row's cells lie closer together than a column's."""
        first = self.blocks[0]
        return len(self.blocks) == 1 and first.ndim == 2 and abs(first.strides[1]) < abs(first.strides[0])

    def row_blocks(self, n_jobs: int | None = 1) -> list[Any]:
        """The blocks, with sparse data in CSR form."""
        return [converted(self.blocks[0], "csr", n_jobs)] if self.is_sparse else self.blocks

    def matrix(self) -> Matrix:
        return Matrix(self.row_blocks())

    def column_rounding(self) -> Floats:
        if self.rounding is not None:
            return self.rounding
        return np.full(self.n_columns, EPSILON) if self.is_sparse else self.matrix().leading_rounding(self.n_columns)

    def select(self, columns: Indices) -> "Features":
        """A copy of some columns. Sparse X is best in CSC form."""
        if self.is_sparse:
            return Features([self.blocks[0][:, columns]], self.n_rows, len(columns), is_sparse=True)
        lines, identity = np.empty((len(columns), self.n_rows)), np.zeros((3, self.n_columns))
        identity[2] = 1.0
        copy_columns(self.matrix(), columns, identity, np.ones(self.n_rows), lines, np.arange(len(columns)))
        return Features([lines.T], self.n_rows, len(columns))

    def refuse_non_finite(self) -> None:
        """Raises the error that names the first NaN or infinity, if there is one."""
        if not self.is_sparse:
            _scan(self.matrix(), "X", self.names)
            return
        if np.isfinite(self.blocks[0].data).all():
            return
        rows = self.row_blocks()[0]
        for entry in np.flatnonzero(~np.isfinite(rows.data))[:1]:
            row = int(np.searchsorted(rows.indptr, entry, side="right")) - 1
            column = int(rows.indices[entry])
            gaps = np.bincount(rows.indices[np.isnan(rows.data)], minlength=1)
            if is_empty := gaps.max() == self.n_rows > 1:
                row, column = 0, int(gaps.argmax())
            value = np.nan if is_empty else rows.data[entry]
            raise _non_finite_error("X", value, row, self.names[column] if self.names else column, is_empty)


@dataclass(slots=True, eq=False)
class Dataset:
    """X, y of shape (n,) or (n, targets), and weights that are finite, non-negative and not all zero.

    y and the weights keep the user's dtype and strides.
    """

    X: Features
    y: NDArray[Any]
    weights: NDArray[Any] | None = None

    @property
    def n_rows(self) -> int:
        return self.X.n_rows

    @property
    def n_features(self) -> int:
        return self.X.n_columns

    @property
    def n_targets(self) -> int:
        return 1 if self.y.ndim == 1 else self.y.shape[1]

    def by_rows(self, n_jobs: int | None = 1) -> "Dataset":
        """With sparse X in CSR form, for work that reads it more than once."""
        return replace(self, X=replace(self.X, blocks=self.X.row_blocks(n_jobs)))

    def by_columns(self, n_jobs: int | None = 1) -> "Dataset":
        """With sparse X in CSC form."""
        if not self.X.is_sparse:
            return self
        return replace(self, X=replace(self.X, blocks=[converted(self.X.blocks[0], "csc", n_jobs)]))

    def targets(self) -> Floats:
        """y as float64, of shape (n, targets)."""
        return np.asarray(self.y, dtype=np.float64).reshape(len(self.y), -1)

    def take(self, rows: slice | Indices) -> "Dataset":
        """Some of the rows: a view of a slice of dense X, and otherwise a copy."""
        y = self.y[rows]
        X = replace(self.X, blocks=[block[rows] for block in self.X.row_blocks()], n_rows=len(y))
        return Dataset(X, y, None if self.weights is None else self.weights[rows])

    def of_targets(self, chosen: slice | Indices) -> "Dataset":
        """With these columns of y."""
        return replace(self, y=self.y.reshape(len(self.y), -1)[:, chosen])

    def weighty(self) -> "Dataset":
        """The rows of positive weight. The others are checked for NaN and infinity before they go."""
        if self.weights is None or self.weights.all():
            return self
        self.refuse_non_finite()
        return self.take(np.flatnonzero(self.weights))

    def counted(self, rows: Indices) -> "Dataset":
        """With each weight multiplied by how often its row is listed."""
        counts = np.bincount(rows, minlength=self.n_rows).astype(np.float64)
        return replace(self, weights=counts if self.weights is None else counts * self.weights)

    def as_floats(self) -> "Dataset":
        """With X as one sparse matrix or one float64 array that BLAS can read, which takes no copy if it is that."""
        X, first = self.X, self.X.blocks[0]
        if X.is_sparse:
            return self
        if len(X.blocks) > 1 or first.ndim == 1:
            first = np.concatenate([block.reshape(X.n_rows, -1).T for block in X.blocks], dtype=np.float64).T
        elif first.dtype != np.float64 or not first.flags.forc:
            first = first.astype(np.float64)
        return replace(self, X=replace(X, blocks=[first], rounding=X.column_rounding()))

    def refuse_non_finite(self) -> None:
        """Raises the error that names the first NaN or infinity, if there is one."""
        self.X.refuse_non_finite()
        refuse_non_finite_targets(self.y, "y")


def shift_columns(values: Any, shift: Floats) -> Any:
    """values − shift, dense or sparse. A sparse column with a large offset is nearly full, so it gains few entries."""
    if not shift.any():
        return values
    if isinstance(values, np.ndarray):
        return values - shift
    sparse = type(values)
    shifted = values - sparse(np.ones((values.shape[0], 1))) @ sparse(shift[None])
    shifted.sort_indices()
    return shifted


def refuse_non_finite_targets(values: NDArray[Any], argument: str) -> None:
    _scan(Matrix([values]), argument, None)


def _scan(matrix: Matrix, argument: str, names: list[str] | None) -> None:
    step = max(1, _SCAN_CELLS // matrix.n_columns)
    for start in range(0, matrix.n_rows, step):
        values = matrix.to_array(start, min(start + step, matrix.n_rows))
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0].tolist()
            if empty := _empty_columns(matrix, step):
                row, column = 0, empty[0]
            label = names[column] if names else None if argument != "X" and matrix.n_columns == 1 else column
            raise _non_finite_error(argument, values[row, column], start + row, label, bool(empty))


def _empty_columns(matrix: Matrix, step: int) -> list[int]:
    """These are named first, since to drop the rows that they spoil would leave none."""
    is_empty = np.full(matrix.n_columns, matrix.n_rows > 1)
    for start in range(0, matrix.n_rows, step):
        is_empty &= np.isnan(matrix.to_array(start, min(start + step, matrix.n_rows))).all(axis=0)
        if not is_empty.any():
            break
    return np.flatnonzero(is_empty).tolist()


def _non_finite_error(argument: str, value: float, row: int, column: str | int | None, is_empty: bool) -> ValueError:
    what = "a missing value (NaN)" if np.isnan(value) else "an infinite value (inf)"
    where = f"row {row}" if column is None else f"row {row}, column {column!r}"
    if is_empty:
        way_out = "Drop that column" if argument == "X" else "Check that it is the column you meant"
        return ValueError(f"{argument} has {what} in {where}, and in every other row: the column is empty. {way_out}.")
    return ValueError(f"{argument} has {what} in {where}. Drop or impute such rows first.")


def ldexp(values: Any, exponents: Any) -> Floats:
    """values × 2**exponents. On Windows, NumPy 1.26 takes no int64 exponents."""
    return np.ldexp(values, np.asarray(exponents, np.intc))  # noqa: TID251
