import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

def column_means(values: _Floats, shares: _Floats) -> tuple[_Floats, _Floats]: ...
