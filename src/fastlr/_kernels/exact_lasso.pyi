import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.pulse import Pulse

_Floats = NDArray[np.float64]

class ExactSolver:
    def __init__(self, array: _Floats, target: int, positive: bool, start: _Floats, pulse: Pulse) -> None: ...
    def solve(self, l1: _Floats, l2: _Floats, most_steps: int) -> tuple[_Floats, _Floats, float, float, int]: ...
