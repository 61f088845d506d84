import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

def deletion_measures(
    leverage: _Floats, residuals: _Floats, norm: float, df: int, rank: int, floor: float
) -> tuple[_Floats, _Floats, list[int]]: ...
