"""One decomposition that inverts G + αP for many α, in any units.

With R(G + α₀P)Rᵀ = I and M = α₀·RPRᵀ, (G + αP)⁻¹ = Rᵀ(I + (α/α₀ − 1)·M)⁻¹R. docs/algorithms.md has the error bound.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fastlr._core.data import Floats, Indices
from fastlr._core.linalg import eigen, multiply

_WORST_CONDITION = 2.0**27
# Beyond this ratio of penalties, eigenvalues that matter could have underflowed.
_WIDEST_RATIO = 1e100


@dataclass(slots=True, eq=False)
class Band:
    """(G + αP)⁻¹ = basis·diag(filters[:, k])·basisᵀ for α = alphas[positions[k]], which ascend."""

    positions: Indices
    basis: Floats
    filters: Floats

    def solve(self, right: Floats) -> Floats:
        """The solutions with a column for each penalty, for one right-hand side or a column of them for each."""
        return multiply(self.basis, self.filters * multiply(self.basis.T, right.reshape(len(right), -1)))


def bands(alphas: Floats, whiten: Callable[[float], tuple[Floats, Floats]]) -> Iterator[Band]:
    """Covers the positive `alphas`. `whiten(α₀)` gives R and the square roots of the diagonal of α₀P."""
    waiting = np.argsort(alphas, kind="stable")[np.count_nonzero(alphas == 0) :]
    while len(waiting):
        weakest = alphas[waiting[0]]
        root, damping = whiten(float(weakest))
        if not len(root):
            root = np.zeros((1, len(damping)))
        damped = root * damping
        values, vectors = eigen(multiply(damped, damped.T))
        ratios = alphas[waiting[alphas[waiting] / _WIDEST_RATIO <= weakest]] / weakest
        middle = 1 + np.outer(np.maximum(values, 0.0), ratios - 1)
        count = np.count_nonzero(middle[-1] / _WORST_CONDITION <= middle[0])
        yield Band(waiting[:count], multiply(root.T, vectors), 1 / middle[:, :count])
        waiting = waiting[count:]
