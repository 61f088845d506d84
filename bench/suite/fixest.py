"""R's fixest as a peer. R holds the data before the clock starts, so only the fit and its errors are timed."""

import shutil
import subprocess
from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from fastlr._core.cores import thread_count
from suite.child import Child
from suite.workload import Entry


@cache
def version() -> str | None:
    command = ["Rscript", "-e", "cat(format(packageVersion('fixest')))"]
    return shutil.which("Rscript") and subprocess.run(command, capture_output=True, text=True).stdout


def entries(table: pd.DataFrame, formula: str, cluster: str | None, tolerances: Iterable[float]) -> Iterator[Entry]:
    """A fit at each tolerance of the demeaning. It reads as the coefficients and their standard errors."""
    if not version():
        raise ModuleNotFoundError("fixest")
    with TemporaryDirectory() as name:
        for label, column in table.items():
            kind = "double" if column.dtype.kind == "f" else "integer"
            column.to_numpy(np.float64 if kind == "double" else np.int32).tofile(Path(name, f"{label}.{kind}"))
        script = Path(__file__).with_suffix(".R")
        with Child("Rscript", script, name, len(table), thread_count(None), formula, cluster or "iid") as r:
            for tolerance in tolerances:
                yield Entry(partial(r.ask, tolerance), lambda line: np.array(line.split(), float).reshape(2, -1))
