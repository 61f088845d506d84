import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.elimination import Elimination

_Floats = NDArray[np.float64]

class LeastNorm(Elimination):
    is_marginal: bool
    def finish(self, units: _Floats | None) -> tuple[_Floats, _Floats, _Floats, bool]: ...
