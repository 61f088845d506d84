from collections.abc import Callable

from fastlr._kernels.gradient import Gradient

class SharedGradient(Gradient):
    def __init__(
        self, parts: list[Gradient], cells: float, threads: int, start: Callable[[Callable[[int], None], int], None]
    ) -> None: ...
