import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.gradient import Gradient
from fastlr._kernels.matrix import Matrix

class CachedGradient(Gradient):
    def __init__(self, sample: Matrix, weight_scale: float, shift: NDArray[np.float64] | None) -> None: ...
