"""One decomposition that inverts G + αP for many α, in any units.

With R(G + α₀P)Rᵀ = I and M = α₀·RPRᵀ, (G + αP)⁻¹ = Rᵀ(I + (α/α₀ − 1)·M)⁻¹R. docs/algorithms.md has the error bound.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import EPSILON, Floats, Indices
from fastlr._core.linalg import eigen, multiply
from fastlr._core.precision import FIT_ERROR

# Square matrices at the peak: a table and its penalised copy, a root, and the decomposition's work space.
COPIES = 16

_PRODUCT_COLUMNS = 512
_WORST_CONDITION = 2.0**27
# Beyond this ratio of penalties, eigenvalues that matter could have underflowed.
_WIDEST_RATIO = 1e100


@dataclass(slots=True, eq=False)
class Band:
    """(G + αP)⁻¹ = basis·diag(filters[:, k])·basisᵀ for α = alphas[positions[k]], which ascend."""

    positions: Indices
    basis: Floats
    filters: Floats

    @property
    def is_fine(self) -> NDArray[np.bool_]:
        """For each penalty, whether the rounding of the decomposition leaves it the accuracy of a fit."""
        return np.asarray(self.filters.max(axis=0) * EPSILON <= FIT_ERROR * self.filters.min(axis=0))

    def solve(self, right: Floats) -> Floats:
        """The solutions with a column for each penalty, for one right-hand side or a column of them for each."""
        return multiply(self.basis, self.filters * multiply(self.basis.T, right.reshape(len(right), -1)))

    def part(self, columns: slice | Indices) -> "Band":
        """With only some of the penalties, which may repeat."""
        return Band(self.positions[columns], self.basis, self.filters[:, columns])

    def columns_of(self, positions: Indices, count: int) -> Indices:
        """Where these positions, in a grid of `count`, stand in the band; or −1."""
        columns = np.full(count + 1, -1)
        columns[self.positions] = np.arange(len(self.positions))
        return columns[positions]

    def applied(self, left: Floats, right: Floats) -> Iterator[tuple[slice, Floats]]:
        """left·diag(filter)·basisᵀ·right as (rows, penalties, targets), for some of the penalties at a time."""
        parts, step = multiply(self.basis.T, right), max(_PRODUCT_COLUMNS // right.shape[1], 1)
        for columns in (slice(start, start + step) for start in range(0, len(self.positions), step)):
            filtered = self.filters[:, columns, None] * parts[:, None]
            yield columns, multiply(left, filtered.reshape(len(parts), -1)).reshape(len(left), -1, right.shape[1])


def bands(alphas: Floats, diagonalise: Callable[[float], tuple[Floats, Floats]]) -> Iterator[Band]:
    """Covers the positive `alphas`. `diagonalise(α₀)` gives M's ascending eigenvalues, and Rᵀ times its vectors."""
    waiting = np.argsort(alphas, kind="stable")[np.count_nonzero(alphas == 0) :]
    while len(waiting):
        weakest = alphas[waiting[0]]
        values, basis = diagonalise(float(weakest))
        ratios = alphas[waiting[alphas[waiting] / _WIDEST_RATIO <= weakest]] / weakest
        middle = 1 + np.outer(np.maximum(values, 0.0), ratios - 1)
        count = np.count_nonzero(middle[-1] / _WORST_CONDITION <= middle[0])
        yield Band(waiting[:count], basis, 1 / middle[:, :count])
        waiting = waiting[count:]


def diagonalised(root: Floats, damping: Floats) -> tuple[Floats, Floats]:
    """What `bands` asks for, from R and the square roots of the diagonal of α₀P."""
    if not len(root):
        root = np.zeros((1, len(damping)))
    damped = root * damping
    values, vectors = eigen(multiply(damped, damped.T))
    return values, multiply(root.T, vectors)
