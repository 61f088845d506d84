"""From a table's stored units to the user's. They differ by powers of two, which keep squares within range."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import Floats, ldexp

Exponents = NDArray[np.int64]


@dataclass(frozen=True, slots=True, eq=False)
class Units:
    """Each method converts one kind of stored quantity, and on `inverse` converts it back.

    Where a quantity belongs to targets, they run along its first axis.
    """

    features: Exponents
    targets: Exponents
    weights: int
    is_plain: bool  # whether all the exponents are zero

    @property
    def inverse(self) -> "Units":
        return self if self.is_plain else Units(-self.features, -self.targets, -self.weights, False)

    @property
    def metric(self) -> Floats:
        """Stored coefficients times this are in proportion to the user's."""
        return ldexp(1.0, np.maximum(self.features.min() - self.features, -300))

    def of_target(self, target: int) -> "Units":
        return Units(self.features, self.targets[target : target + 1], self.weights, self.is_plain)

    def feature(self, values: Floats) -> Floats:
        return values if self.is_plain else _scaled(values, self.features)

    def per_feature(self, values: Floats) -> Floats:
        """Directions in which features combine, along the last axis."""
        return values if self.is_plain else _scaled(values, -self.features)

    def target(self, values: Floats) -> Floats:
        return values if self.is_plain else _scaled(values, self.targets.reshape(-1, *(1,) * (np.ndim(values) - 1)))

    def coef(self, values: Floats) -> Floats:
        return (
            values
            if self.is_plain
            else _scaled(values, self.targets.reshape(-1, *(1,) * (values.ndim - 1)) - self.features)
        )

    def norm(self, values: Floats) -> Floats:
        """Roots of weighted sums of squares."""
        return self.target(values) * 2.0 ** (self.weights / 2)

    def weight(self, values: Floats) -> Floats:
        return values if self.is_plain else _scaled(values, np.int64(self.weights))


def _scaled(values: Floats, exponents: Exponents | np.int64) -> Floats:
    with np.errstate(over="ignore"):
        return ldexp(values, exponents)
