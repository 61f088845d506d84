from fastlr._kernels.moments import Accumulator

SLOTS: int

class SharedSums:
    n_steps: int
    def __init__(self, accumulator: Accumulator, start: int, stop: int, threads: int) -> None: ...
    def take_steps(self, count: int) -> None: ...
