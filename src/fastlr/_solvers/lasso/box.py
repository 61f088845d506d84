"""Bounds on coefficients, carried into other units and back."""

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import Floats, Indices

# A bound that underflowed to zero would admit zero.
_SMALLEST = 1e-300


class Box:
    """`outer` holds the lower and the upper bounds, and `inner` the same times `up` over `down`.

    `rest` is the point of the inner box that is nearest to zero, which is where the penalty is least. A column
    that does not vary is fixed there, and takes no part in the arithmetic.
    """

    def __init__(self, bounds: Floats, up: Floats | float, down: Floats | float, varies: NDArray[np.bool_]) -> None:
        self.outer = np.where(varies, bounds, np.clip(0.0, bounds[0], bounds[1]))
        with np.errstate(over="ignore", under="ignore"):
            sizes = np.maximum(np.abs(self.outer) * varies * up / down, _SMALLEST)
        self.inner: Floats = np.ascontiguousarray(np.sign(self.outer) * sizes)
        self.rest = self.clip(np.zeros(len(varies)))

    def clip(self, inner: Floats) -> Floats:
        return np.minimum(np.maximum(inner, self.inner[0]), self.inner[1])

    def restored(self, outer: Floats, inner: Floats, columns: Indices | slice = slice(None)) -> Floats:
        """The `outer` coefficients within their bounds, and exactly on those that the `inner` ones are on."""
        (lower, upper), (low, high) = self.outer[:, columns], self.inner[:, columns]
        return np.where(inner <= low, lower, np.where(inner >= high, upper, np.clip(outer, lower, upper)))
