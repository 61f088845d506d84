import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

class Elimination:
    rank: int
    margin: float
    def __init__(self, features: int, targets: int, settled: int = 0) -> None: ...
    def resume(
        self, columns: NDArray[np.intp], coef: _Floats, residuals: _Floats, inverse_diagonal: _Floats
    ) -> None: ...
    def run(self, array: _Floats, rounding: _Floats | None, freedom: int) -> None: ...
    def directions(self) -> tuple[_Floats, _Floats, _Floats]: ...

def normal_residuals(
    array: _Floats,
    columns: NDArray[np.intp],
    coef: _Floats,
    correction: _Floats,
    residuals: _Floats,
    start: int,
    stop: int,
) -> None: ...
