import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.matrix import Matrix

_Floats = NDArray[np.float64]

def dot_lines(matrix: Matrix, shift: _Floats | None, vectors: _Floats, out: _Floats, first: int, last: int) -> None: ...
def sum_lines(matrix: Matrix, shift: _Floats | None, factors: _Floats, out: _Floats, first: int, last: int) -> None: ...
def set_symmetric(matrix: NDArray[np.float64], places: NDArray[np.intp], rows: NDArray[np.float64]) -> None: ...
