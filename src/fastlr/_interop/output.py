"""A transformer's result as the frame that `set_output`, or scikit-learn's configuration, asks for."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np


def as_requested_output(values: Any, X: Any, get_names: Callable[[], Any], requested: str | None) -> Any:
    if requested is None and (sklearn := sys.modules.get("sklearn")) is not None:
        requested = sklearn.get_config()["transform_output"]
    if requested in (None, "default"):
        return values
    if not isinstance(values, np.ndarray):
        raise ValueError(
            f"{requested.title()} output does not support sparse data. Use set_output(transform='default')."
        )
    if requested == "polars":
        import polars

        return polars.DataFrame(values, schema=get_names().tolist(), orient="row")
    import pandas

    index = X.index if isinstance(X, pandas.DataFrame) else None
    return pandas.DataFrame(values, index=index, columns=get_names(), copy=False)
