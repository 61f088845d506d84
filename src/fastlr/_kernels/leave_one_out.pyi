import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.matrix import Matrix

_Floats = NDArray[np.float64]

class LeaveOneOut:
    def __init__(
        self,
        X: Matrix,
        Y: Matrix,
        weights: Matrix | None,
        *,
        total_weight: float,
        base: float,
        least_slack: float,
        shift: _Floats,
        offset: _Floats,
        basis: _Floats,
        filters: _Floats,
        gains: _Floats,
        target_shift: _Floats,
        target_scale: _Floats,
        target_offset: _Floats,
    ) -> None: ...
    def sums(self, start: int, stop: int) -> tuple[_Floats, NDArray[np.intp]]: ...
