import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
LARGEST_SQUARED_NORM: int

class Penalty:
    size: int
    positive: bool
    def __init__(self, l1_rates: _Floats, l2_rates: _Floats, positive: bool) -> None: ...
    def gaps(
        self, alphas: _Floats, columns: NDArray[np.intp], coefs: _Floats, gradients: _Floats, rss: _Floats
    ) -> _Floats: ...
    def excess(self, alphas: _Floats, gradients: _Floats) -> _Floats: ...
