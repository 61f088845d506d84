from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.matrix import Matrix

_Floats = NDArray[np.float64]

def dense_sums(
    X: Matrix, weights: Matrix | None, shift: _Floats, skips_nan: bool, start: int, stop: int, left: int, right: int
) -> _Floats: ...
def sparse_sums(
    values: _Floats,
    indices: NDArray[Any],
    starts: NDArray[Any],
    by_rows: bool,
    weights: _Floats | None,
    shift: _Floats,
    factors: _Floats,
    skips_nan: bool,
    n_rows: float,
    total_weight: float,
) -> _Floats: ...
def centre(sums: _Floats, shift: _Floats, factors: _Floats, statistics: _Floats) -> bool: ...
def squared_errors(truth: Matrix, predicted: Matrix, weights: Matrix | None) -> _Floats: ...
