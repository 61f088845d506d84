import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.batch import Batch
from fastlr._kernels.matrix import Matrix
from fastlr._kernels.moments import Accumulator

_Floats = NDArray[np.float64]
_Indices = NDArray[np.intp]

def order_by_code(codes: _Indices, starts: _Indices) -> _Indices: ...
def fit_groups(
    batch: Batch,
    data: Matrix,
    weights: Matrix | None,
    exact: Accumulator,
    order: _Indices | None,
    starts: _Indices,
    chosen: _Indices,
) -> None: ...
def predict_with_fits(
    X: Matrix, coef: _Floats, intercept: _Floats, fits: _Indices | None, out: _Floats, start: int, stop: int
) -> None: ...
