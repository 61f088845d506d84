"""What counts as rounding, for every route."""

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import EPSILON, Floats
from fastlr._kernels import noise_levels

# A damped answer has more than the least norm, so it replaces a sound one only for this share of y's variation.
WORTH_DAMPING = 1e-4


def is_constant(mean: Floats, deviation: Floats) -> NDArray[np.bool_]:
    """Whether columns vary by no more than float64's rounding, as 0.1 + 0.2 beside 0.3 does, whatever their dtype."""
    return deviation <= noise_levels(mean, deviation)


def predict_rounding(size: Floats) -> Floats:
    """By how much `predict` rounds the terms of columns of this size, for coefficients of 1."""
    return EPSILON / 2 * size
