from typing import Any

import numpy as np
from numpy.typing import NDArray

class Matrix:
    n_rows: int
    n_columns: int
    n_sparse: int
    n_contiguous: int
    def __init__(self, blocks: list[Any], factors: NDArray[np.float64] | None = None) -> None: ...
    def leading_rounding(self, count: int) -> NDArray[np.float64]: ...
    def to_array(self, start: int, stop: int, index: NDArray[np.intp] | None = None) -> NDArray[np.float64]: ...
