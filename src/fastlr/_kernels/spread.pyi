import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.matrix import Matrix

_Floats = NDArray[np.float64]

def column_sums(
    sample: Matrix, weight_scale: float, origin: _Floats, scale: _Floats, start: int, stop: int
) -> _Floats: ...
