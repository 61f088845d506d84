import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.lasso_penalty import Penalty
from fastlr._kernels.pulse import Pulse

_Floats = NDArray[np.float64]

class GramSolver:
    def __init__(self, pulse: Pulse) -> None: ...
    def load(self, gram: _Floats, xy: _Floats, penalty: Penalty, start: _Floats) -> None: ...
    def descend(self, alpha: float, sweeps: int) -> _Floats: ...
    def follow(
        self, alphas: _Floats, max_iter: int, least_pivot: float
    ) -> tuple[_Floats, NDArray[np.intp], _Floats]: ...
