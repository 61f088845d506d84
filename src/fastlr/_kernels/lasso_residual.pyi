import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.lasso_penalty import Penalty
from fastlr._kernels.pulse import Pulse

_Floats = NDArray[np.float64]
_Indices = NDArray[np.intp]

class ResidualSolver:
    def __init__(
        self,
        values: _Floats,
        rows: _Indices | None,
        starts: _Indices,
        means: _Floats,
        root_weights: _Floats,
        target: _Floats,
        penalty: Penalty,
        pulse: Pulse,
    ) -> None: ...
    def follow(self, alphas: _Floats, start: _Floats, goal: float, max_iter: int) -> tuple[_Floats, _Indices]: ...
