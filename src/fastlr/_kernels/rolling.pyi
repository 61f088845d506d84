import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.batch import Batch
from fastlr._kernels.matrix import Matrix
from fastlr._kernels.moments import Accumulator

_Floats = NDArray[np.float64]

RUNS_AT_ONCE: int

def summarise_runs(exact: Accumulator, tables: _Floats, length: int, first: int, last: int) -> bool: ...
def sum_middles(tables: _Floats, p: int, count: int, decay: float) -> _Floats: ...

class Windows:
    def __init__(
        self,
        batch: Batch,
        data: Matrix,
        weights: Matrix | None,
        middles: _Floats | None,
        underflowed: bool,
        *,
        length: int,
        reach: int,
        front: int,
        rate: float,
    ) -> None: ...
    def fit_runs(self, first: int, last: int) -> bool: ...
