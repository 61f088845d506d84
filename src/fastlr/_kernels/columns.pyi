from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.matrix import Matrix

_Floats = NDArray[np.float64]

def dense_sums(X: Matrix, weights: _Floats | None, shift: _Floats, start: int, stop: int) -> _Floats: ...
def sparse_sums(
    values: _Floats,
    indices: NDArray[Any],
    starts: NDArray[Any],
    by_rows: bool,
    weights: _Floats | None,
    shift: _Floats,
    factors: _Floats,
) -> _Floats: ...
def shift_and_divide(X: Matrix, shift: _Floats, scale: _Floats, out: NDArray[Any], start: int, stop: int) -> bool: ...
