import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.matrix import Matrix

_Floats = NDArray[np.float64]

def predict_rows(X: Matrix, coef: _Floats, intercept: _Floats, out: _Floats, start: int, stop: int) -> bool: ...
def predict_small(X: object, coef: object, intercept: object) -> _Floats | None: ...
def predict_row(x: object, coef: object, intercept: object) -> float | None: ...
