import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.matrix import Matrix

_Floats = NDArray[np.float64]

class Iteration:
    def __init__(
        self,
        X: Matrix,
        edges: NDArray[np.intp],
        weights: _Floats,
        offset: _Floats,
        penalty: _Floats,
        preconditioner: _Floats,
        metric: _Floats,
        solution: _Floats,
        gradient: _Floats,
    ) -> None: ...
    def multiply(self, piece: int) -> None: ...
    def advance(self) -> float: ...
