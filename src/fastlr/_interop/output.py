"""A transformer's result as the frame that `set_output`, or scikit-learn's configuration, asks for."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fastlr._inputs.pairing import row_index


def requested_output(setting: str | None) -> str | None:
    """The library whose frame is wanted, if one is."""
    if setting is None and (sklearn := sys.modules.get("sklearn")) is not None:
        setting = sklearn.get_config()["transform_output"]
    return None if setting == "default" else setting


def as_requested_output(values: Any, X: Any, get_names: Callable[[], Any], setting: str | None) -> Any:
    if (requested := requested_output(setting)) is None:
        return values
    if not isinstance(values, np.ndarray):
        raise ValueError(
            f"{requested.title()} output does not support sparse data. Use set_output(transform='default')."
        )
    if requested == "polars":
        import polars

        return polars.DataFrame(values, schema=get_names().tolist(), orient="row")
    import pandas

    return pandas.DataFrame(values, index=row_index(X), columns=get_names(), copy=False)


def as_requested_sparse(values: Any) -> Any:
    """A CSR matrix, or a CSR array if scikit-learn's configuration asks for those."""
    import scipy.sparse

    sklearn = sys.modules.get("sklearn")
    wants_array = sklearn is not None and sklearn.get_config().get("sparse_interface") == "sparray"
    return scipy.sparse.csr_array(values) if wants_array else scipy.sparse.csr_matrix(values)
