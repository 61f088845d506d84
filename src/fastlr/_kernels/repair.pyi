import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.matrix import Matrix

_Floats = NDArray[np.float64]

def residual_products(
    data: Matrix,
    weights: Matrix | None,
    directions: _Floats,
    start: int,
    stop: int,
    index: NDArray[np.intp] | None,
) -> _Floats: ...
def residuals_vanish(
    data: Matrix,
    weights: Matrix | None,
    directions: _Floats,
    start: int,
    stop: int,
    index: NDArray[np.intp] | None,
) -> bool: ...
def rebuild(array: _Floats, columns: NDArray[np.intp], directions: _Floats, parts: _Floats) -> None: ...
