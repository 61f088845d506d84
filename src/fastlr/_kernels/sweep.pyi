import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

class Sweeper:
    rank: int
    def __init__(self, features: int, targets: int, n_candidates: int) -> None: ...
    def start(self, array: _Floats, rounding: _Floats) -> None: ...
    def resume(
        self,
        array: _Floats,
        rounding: _Floats,
        columns: NDArray[np.intp],
        coef: _Floats,
        residuals: _Floats,
        inverse_diagonal: _Floats,
    ) -> None: ...
    def advance(self, steps: int) -> bool: ...
    def finish(self, metric: _Floats) -> tuple[_Floats, _Floats, _Floats]: ...
    def directions(self) -> tuple[_Floats, _Floats, _Floats]: ...

def solve(array: _Floats, rounding: _Floats) -> tuple[_Floats, _Floats, _Floats, int]: ...
def normal_residuals(
    array: _Floats,
    columns: NDArray[np.intp],
    coef: _Floats,
    correction: _Floats,
    residuals: _Floats,
    start: int,
    stop: int,
) -> None: ...
