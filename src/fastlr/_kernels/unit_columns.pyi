from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.matrix import Matrix

_Floats = NDArray[np.float64]
_Indices = NDArray[np.intp]

def copy_columns(
    matrix: Matrix,
    columns: _Indices,
    transform: _Floats,
    root_weights: _Floats,
    out: _Floats,
    places: _Indices,
    rows: _Indices | None = None,
) -> None: ...
def scale_sparse_columns(
    values: _Floats, rows: NDArray[Any], starts: NDArray[Any], root_weights: _Floats, factors: _Floats
) -> _Floats: ...
