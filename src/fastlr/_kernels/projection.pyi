import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.matrix import Matrix

_Floats = NDArray[np.float64]

class Projection:
    def __init__(self, X: Matrix, shift: _Floats, offset: _Floats, basis: _Floats) -> None: ...
    def fill(
        self, out: _Floats, first: int, last: int, summed: int, start: int, index: NDArray[np.intp] | None
    ) -> None: ...
