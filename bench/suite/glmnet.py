"""R's glmnet as a peer. R holds the data before the clock starts, so only the fit is timed."""

import shutil
import subprocess
from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import sparse

from suite.child import Child
from suite.problems import Data
from suite.workload import Entry


@cache
def version() -> str | None:
    command = ["Rscript", "-e", "cat(format(packageVersion('glmnet')))"]
    return shutil.which("Rscript") and subprocess.run(command, capture_output=True, text=True).stdout


def entries(data: Data, alphas: np.ndarray, intercept: bool, thresholds: Iterable[float]) -> Iterator[Entry]:
    """A lasso path at each threshold. It reads as the coefficients, a column per α, and the intercepts."""
    if not version():
        raise ModuleNotFoundError("glmnet")
    with TemporaryDirectory() as name:
        folder = Path(name)
        _write(folder, data, alphas=alphas, settings=[*data.values.shape, intercept])
        with Child("Rscript", Path(__file__).with_suffix(".R"), folder) as r:

            def read(_: str) -> tuple[np.ndarray, np.ndarray]:
                r.ask("save")
                path = np.fromfile(folder / "coef").reshape(len(alphas), -1).T
                return path[1:], path[0]

            for threshold in thresholds:
                yield Entry(partial(r.ask, threshold), read)


def _write(folder: Path, data: Data, **arrays: object) -> None:
    arrays |= {"y": data.y, "weights": np.ones(len(data.y)) if data.weights is None else data.weights}
    if sparse.issparse(data.values):
        X = data.values.tocsc()
        arrays |= {"X": X.data, "indices": X.indices, "indptr": X.indptr}
    else:
        arrays["X"] = data.values.T
    for name, values in arrays.items():
        np.ascontiguousarray(values, dtype=np.float64).tofile(folder / name)
