from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

class Outcome(IntEnum):
    UNFINISHED = ...
    CONVERGED = ...
    DIVERGED = ...

class Gradient:
    def __call__(self, point: _Floats) -> _Floats: ...

class MomentGradient(Gradient):
    def __init__(self, covariance: _Floats, means: _Floats) -> None: ...

class Descent:
    point: _Floats
    epochs: int
    def __init__(
        self,
        gradient: Gradient,
        rate: float,
        fit_intercept: bool,
        centre: _Floats | None = None,
        limit: _Floats | None = None,
    ) -> None: ...
    def run(self, losses: _Floats) -> Outcome: ...
