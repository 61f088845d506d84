from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.matrix import Matrix

def shift_and_divide(
    X: Matrix, shift: NDArray[np.float64], scale: NDArray[np.float64], out: NDArray[Any], start: int, stop: int
) -> bool: ...
