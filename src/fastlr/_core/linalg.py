"""Dense linear algebra that gives way to Ctrl-C.

The heavy calls are all NumPy's: they release the GIL, and the threads of a second BLAS would fight them.
"""

from dataclasses import dataclass

import numpy as np

from fastlr._core.data import Floats
from fastlr._core.parallel import interruptible
from fastlr._kernels import cholesky_solve, estimate_inverse_norm


def multiply(a: Floats, b: Floats) -> Floats:
    return interruptible(lambda: a @ b, a.size * b.shape[-1])


def eigen(symmetric: Floats) -> tuple[Floats, Floats]:
    """Ascending eigenvalues, and eigenvectors as columns."""
    return interruptible(lambda: np.linalg.eigh(symmetric), 20 * len(symmetric) ** 3)


def singular_decomposition(values: Floats) -> tuple[Floats, Floats, Floats]:
    """U, s and Vᵀ, thin."""
    return interruptible(lambda: np.linalg.svd(values, full_matrices=False), 10 * min(values.shape) * values.size)


def inverse(square: Floats) -> Floats:
    return np.asarray(interruptible(lambda: np.linalg.inv(square), 4 * len(square) ** 3))


def plus_diagonal(square: Floats, diagonal: Floats | float) -> Floats:
    total = square.copy()
    total.flat[:: len(square) + 1] += diagonal
    return total


@dataclass(slots=True, eq=False)
class Factor:
    """The Cholesky factor of a matrix, and estimates of the matrix's extreme eigenvalues."""

    upper: Floats
    smallest: float
    largest: float

    @property
    def condition(self) -> float:
        return self.largest / self.smallest

    def solve(self, right: Floats) -> Floats:
        """The solution for each column of `right`."""
        rows = np.array(right.T, order="C")
        interruptible(lambda: cholesky_solve(self.upper, rows), 20 * len(rows) * self.upper.size)
        return rows.T


def factorise(symmetric: Floats) -> Factor | None:
    """None if the matrix is not positive definite in float64."""
    size = len(symmetric)
    try:
        lower = interruptible(lambda: np.linalg.cholesky(symmetric.T), size**3)
    except np.linalg.LinAlgError:
        return None
    upper = np.ascontiguousarray(lower.T)
    smallest = 1 / estimate_inverse_norm(upper, size)
    return Factor(upper, smallest, float(np.linalg.norm(symmetric))) if smallest > 0 else None
