"""Dense linear algebra that gives way to Ctrl-C.

The heavy calls are all NumPy's: they release the GIL, and the threads of a second BLAS would fight them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import Floats
from fastlr._core.parallel import FLOP_COST, interruptible
from fastlr._kernels import cholesky_solve, estimate_inverse_norm

_MOST_REFINEMENTS = 12
_MANY_COLUMNS = 32  # from which solving them side by side is faster
_BLOCK = 48
_LONG_VECTOR = 8_192


def multiply(a: Floats, b: Floats) -> Floats:
    return interruptible(lambda: a @ b, FLOP_COST * a.size * b.shape[-1])


def eigen(symmetric: Floats) -> tuple[Floats, Floats]:
    """Ascending eigenvalues, and eigenvectors as columns."""
    return interruptible(lambda: np.linalg.eigh(symmetric), len(symmetric) ** 3)


def eigenvalues(symmetric: Floats) -> Floats:
    """Ascending."""
    return np.asarray(interruptible(lambda: np.linalg.eigvalsh(symmetric), len(symmetric) ** 3 / 2))


def singular_decomposition(values: Floats) -> tuple[Floats, Floats, Floats]:
    """U, s and Vᵀ, thin."""
    return interruptible(lambda: np.linalg.svd(values, full_matrices=False), min(values.shape) * values.size)


def triangular_root(tall: Floats) -> Floats:
    """R with RᵀR = tallᵀ·tall, from a QR decomposition."""
    return np.asarray(interruptible(lambda: np.linalg.qr(tall, mode="r"), tall.shape[1] * tall.size))


def inverse(square: Floats) -> Floats:
    return np.asarray(interruptible(lambda: np.linalg.inv(square), 4 * FLOP_COST * len(square) ** 3))


def solve_each(squares: Floats, rights: Floats) -> Floats:
    """For a stack of well-conditioned systems. With many right-hand sides, a product with the inverse is faster."""
    size, count = rights.shape[1:]
    return np.asarray(
        interruptible(
            lambda: np.linalg.inv(squares) @ rights if count > 2 * size else np.linalg.solve(squares, rights),
            4 * FLOP_COST * squares.size * (size + count),
        )
    )


def inner(a: Floats, b: Floats) -> float:
    """a @ b for vectors. On long ones BLAS would start threads, which then spin beside ours."""
    return float(a @ b if len(a) < _LONG_VECTOR else np.einsum("j,j", a, b))


def squared_lengths(columns: Floats) -> Floats:
    return np.einsum("ij,ij->j", columns, columns)


def reciprocal(values: Floats) -> Floats:
    """Of non-negative values, with 0 for 0."""
    return 1.0 / np.where(values > 0, values, np.inf)


@dataclass(slots=True, eq=False)
class Cholesky:
    """The upper factor of a matrix, and estimates of the matrix's extreme eigenvalues."""

    upper: Floats
    smallest: float
    largest: float

    @property
    def condition(self) -> float:
        return self.largest / self.smallest

    def solve(self, right: Floats) -> Floats:
        """The solution for each column of `right`."""
        if right.shape[1] >= _MANY_COLUMNS:
            return self._solve_blocks(right)
        rows = np.array(right.T, order="C")
        interruptible(lambda: cholesky_solve(self.upper, rows), len(rows) * self.upper.size)
        return rows.T

    def _solve_blocks(self, right: Floats) -> Floats:
        """Substitution in blocks of rows, as matrix products. NumPy has no triangular solver."""
        upper, result = self.upper, np.empty(right.shape)
        blocks = [slice(start, start + _BLOCK) for start in range(0, len(upper), _BLOCK)]
        inverses = [np.linalg.inv(upper[rows, rows]) for rows in blocks]
        for rows, inverted in zip(blocks, inverses, strict=True):
            done = slice(rows.start)
            result[rows] = inverted.T @ (right[rows] - multiply(upper[done, rows].T, result[done]))
        for rows, inverted in zip(blocks[::-1], inverses[::-1], strict=True):
            done = slice(rows.stop, None)
            result[rows] = inverted @ (result[rows] - multiply(upper[rows, done], result[done]))
        return result


@dataclass(slots=True, eq=False)
class Eigensystem:
    """A symmetric matrix's ascending eigenvalues, and its eigenvectors as columns. It solves as `Cholesky` does."""

    values: Floats
    vectors: Floats

    @property
    def smallest(self) -> float:
        return float(self.values[0])

    @property
    def condition(self) -> float:
        return float(self.values[-1]) / self.smallest

    def solve(self, right: Floats) -> Floats:
        return multiply(self.vectors, multiply(self.vectors.T, right) / self.values[:, None])


def factorise(symmetric: Floats, diagonal: Floats | float = 0.0) -> Cholesky | None:
    """Of the matrix plus a diagonal. None if that is not positive definite in float64."""
    size, total = len(symmetric), symmetric.copy()
    total.flat[:: size + 1] += diagonal
    try:
        upper = np.ascontiguousarray(interruptible(lambda: np.linalg.cholesky(total.T), FLOP_COST * size**3).T)
    except np.linalg.LinAlgError:
        return None
    smallest = 1 / estimate_inverse_norm(upper, size)
    return Cholesky(upper, smallest, float(np.linalg.norm(total))) if smallest > 0 else None


def refine(correct: Callable[[], Floats], goal: Floats | float) -> NDArray[np.bool_]:
    """Iterative refinement of some solutions. `correct` takes a step on each, and returns the steps' sizes.

    It ends when every step is within its goal or has stopped shrinking, and tells which are within.
    """
    previous: Floats | float = np.inf
    for _ in range(_MOST_REFINEMENTS):
        size = correct()
        if not ((size > goal) & (size < previous / 8)).any():
            break
        previous = np.minimum(previous, size)
    return size <= goal
