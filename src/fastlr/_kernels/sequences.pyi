from typing import Any

import numpy as np
from numpy.typing import NDArray

def table_of(rows: list[Any]) -> NDArray[np.float64] | None: ...
