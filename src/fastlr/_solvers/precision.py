"""What counts as rounding, for every route."""

import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.table import noise_levels
from fastlr._solvers.dataset import Floats


def is_constant(mean: Floats, deviation: Floats) -> NDArray[np.bool_]:
    """Whether columns vary by no more than float64's rounding, as 0.1 + 0.2 beside 0.3 does, whatever their dtype."""
    return deviation <= noise_levels(mean, deviation)
