"""Clusters, concurrent fits, and the import."""

import compileall
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
import dask.array as da
from distributed import Client, wait

import fastlr
from suite.child import Child
from suite.workload import OURS, Cost, Entries, Entry, Workload, contender
from suite.workloads.least_squares import Line, LinearFit, fitting, line_of, normal_equations

IN_TURN = "one after the other"


@dataclass
class TwoThreads(LinearFit):
    """Two Python threads make five single-threaded fits each."""

    def five_fits(self, _: int) -> Line:
        fit = self.entry(self.model(n_jobs=1)).call
        return line_of([fit() for _ in range(5)][-1])

    def cost(self) -> Cost:
        return Cost(10, 10 * self.gram_flops())

    @contender(OURS)
    def ours(self) -> Entries:
        with ThreadPoolExecutor(2) as pool:
            yield Entry(lambda: list(pool.map(self.five_fits, range(2)))[-1])

    @contender(IN_TURN)
    def in_turn(self) -> Entries:
        yield Entry(lambda: list(map(self.five_fits, range(2)))[-1])


@dataclass
class Cluster(LinearFit):
    """Eight partitions, held by two worker processes on this machine."""

    @contextmanager
    def partitions(self) -> Iterator[tuple[da.Array, da.Array]]:
        rows = -(-self.problem.rows // 8)
        with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
            arrays = [_scatter(client, values, rows) for values in (self.data.X, self.data.y)]
            wait(arrays := dask.persist(*arrays))
            yield arrays

    def tolerance(self, name: str) -> float:
        """dask-ml iterates, and stops early."""
        return 1e-2 if name == "dask-ml" else super().tolerance(name)

    @contender(OURS)
    def ours(self) -> Entries:
        with self.partitions() as (X, y):
            fitting(self.model(), X, y).call()
            yield fitting(self.model(), X, y)

    @contender("dask-ml")
    def dask_ml(self) -> Entries:
        from dask_ml.linear_model import LinearRegression

        with self.partitions() as (X, y):
            yield fitting(LinearRegression(solver="newton"), X, y)

    @contender("gather, then NumPy")
    def gather(self) -> Entries:
        with self.partitions() as (X, y):
            yield Entry(lambda: normal_equations(*dask.compute(X, y), None, 0.0))


def _scatter(client: Client, values: Any, rows: int) -> da.Array:
    parts = [values[at : at + rows] for at in range(0, len(values), rows)]
    held = zip(client.scatter(parts), parts, strict=True)
    return da.concatenate([da.from_delayed(future, part.shape, part.dtype) for future, part in held])


# Finding the package first keeps an editable install's check for changed sources off the clock.
_IMPORT_ON_REQUEST = """
import importlib, importlib.util, os, sys
importlib.util.find_spec(sys.argv[1].partition(".")[0])
print(flush=True)
input()
print(hasattr(importlib.import_module(sys.argv[1]), "Ridge"), flush=True)
os._exit(0)
"""


@dataclass
class Import(Workload):
    """In a fresh interpreter, so NumPy's import is included."""

    def entries(self, module: str) -> Entries:
        with ExitStack() as stack:
            children = []

            def start() -> None:
                children.append(stack.enter_context(Child(sys.executable, "-Ec", _IMPORT_ON_REQUEST, module)))

            yield Entry(lambda: children[-1].ask(), prepare=start)

    def error(self, answer: str) -> float:
        return answer.strip() != "True"

    def cost(self) -> Cost:
        return Cost(passes=0)

    @contender(OURS)
    def ours(self) -> Entries:
        # pip compiles what it installs, but an editable install never stores bytecode.
        compileall.compile_dir(Path(fastlr.__file__).parent, quiet=1)
        return self.entries("fastlr")

    @contender("scikit-learn")
    def scikit_learn(self) -> Entries:
        return self.entries("sklearn.linear_model")
