from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.matrix import Matrix

_Floats = NDArray[np.float64]

def sparse_steps(
    sample: Matrix,
    table: _Floats,
    settings: dict[str, Any],
    updates: int,
    order: NDArray[np.intp],
    gaps: _Floats | None,
) -> tuple[_Floats, dict[str, Any]]: ...
