import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.matrix import Matrix

ATTEMPTS: int

class Accumulator:
    block_rows: int
    n_groups: int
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
    def pack(self, slot: int, start: int, stop: int) -> None: ...
    def multiply(self, group: int, filled_slots: int) -> None: ...
    def end(self) -> tuple[NDArray[np.float64], bool]: ...
