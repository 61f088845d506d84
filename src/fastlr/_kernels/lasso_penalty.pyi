import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

class Penalty:
    size: int
    positive: bool
    def __init__(self, l1_rates: _Floats, l2_rates: _Floats, positive: bool) -> None: ...
    def gaps(
        self, alphas: _Floats, columns: NDArray[np.intp], coefs: _Floats, gradients: _Floats, rss: _Floats
    ) -> _Floats: ...
    def doubts(
        self, alphas: _Floats, columns: NDArray[np.intp], coefs: _Floats, gradients: _Floats, varies: NDArray[np.bool_]
    ) -> NDArray[np.bool_]: ...
    def excess(self, alphas: _Floats, gradients: _Floats) -> _Floats: ...
