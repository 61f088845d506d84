import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.matrix import Matrix

def add_rows(
    array: NDArray[np.float64],
    data: Matrix,
    weights: Matrix | None,
    target_shift: NDArray[np.float64],
    start: int,
    stop: int,
    index: NDArray[np.intp] | None,
    first: int,
    last: int,
) -> int: ...
def centre(array: NDArray[np.float64], target_shift: NDArray[np.float64]) -> None: ...
