import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.matrix import Matrix

ATTEMPTS: int

class Accumulator:
    n_rows: int
    underflowed: bool
    def __init__(
        self,
        data: Matrix,
        weights: Matrix | None,
        features: int,
        exact: bool,
        index: NDArray[np.intp] | None = None,
        n_slots: int = 1,
    ) -> None: ...
    def summarise(self, start: int, stop: int) -> NDArray[np.float64]: ...
    def begin(self, start: int, stop: int, again: bool) -> None: ...
    def end(self) -> tuple[NDArray[np.float64], bool]: ...
