"""Epochs of stochastic descent: the order of the rows, the choice of kernel, and the threads."""

from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from fastlr._core import routes
from fastlr._core.compressed import column_counts
from fastlr._core.data import Floats, Indices
from fastlr._core.parallel import CELL_COST, LONGEST_TASK, interruptible, run_tasks
from fastlr._kernels import Field, Matrix, dense_steps, permutation, sparse_steps
from fastlr._solvers import plan
from fastlr._solvers.descent.sample import Sample
from fastlr._solvers.descent.state import State, StochasticOptions

# Beyond the cache, a fully random order wastes most of each cache line. So large data is shuffled in short
# runs of rows, and the rows of many runs are then shuffled among themselves, in a shuffle buffer.
_CACHED_CELLS = 1 << 20
_RUN_LENGTH = 16
_FEWEST_RUNS = 32
_BUFFER_CELLS = 1 << 15
_FEWEST_BUFFER_ROWS = 64

_NEVER = 1 << 62


@dataclass(slots=True, eq=False)
class Epoch:
    """The loss and gradient at the snapshot, without the penalty; and the mean of the averaged iterates.

    `relative_step` is the longest step of the epoch, where 1 would fit the step's own row exactly.
    It is taken before the rate decays, and before any step is shortened.
    """

    loss: float
    gradient: Floats
    relative_step: float
    n_shortened: int
    n_averaged: int
    average: Floats


class Epochs:
    """Steps `fields`, which _kernels/descent/step.pyx describes, and counts the updates in `state`.

    With several `chains`, each takes its own share of the rows, and their results are averaged.
    """

    def __init__(self, sample: Sample, options: StochasticOptions, state: State) -> None:
        n, p = sample.matrix.n_rows, sample.n_features
        self.sample, self.options, self.state, self.matrix = sample, options, state, sample.matrix
        self.fields = np.zeros((Field.FIELDS, p + 1))
        self.chains = 1
        self.gaps: Floats | None = None
        self.rule: dict[str, Any] = {
            "y_shift": 0.0,
            "y_scale": 1.0,
            "weight_scale": 1 / state.mean_weight,
            "power": options.power,
            "pace": options.pace,
            "is_plain": options.eta0 is not None,
            "rate": options.eta0 or 0.0,
            "l1": options.l1,
            "l2": options.l2,
            "variance_reduced": False,
            "longest_step": 1.0 if options.eta0 is None else 2.0 if options.guarded else inf,
            "penalised": bool(options.l1 or options.l2),
            "average_from": _NEVER if options.average_from is None else min(options.average_from, _NEVER),
        }
        state.route = routes.SPARSE_STEPS if sample.absent.count else plan.stochastic(sample.data.X)
        self.very_sparse = state.route == routes.SPARSE_STEPS
        row_cost = plan.step_cost(sample.cells // n if self.very_sparse else p, self.very_sparse)
        in_runs = not self.very_sparse and n * (p + 4) > _CACHED_CELLS and n >= _RUN_LENGTH * _FEWEST_RUNS
        self.run_length = _RUN_LENGTH if in_runs else 1
        self.buffer_runs = min(n, max(_FEWEST_BUFFER_ROWS, _BUFFER_CELLS // (p + 8))) // self.run_length
        self.task_runs = max(1, int(max(LONGEST_TASK, 4 * plan.step_cost(p, True)) / (row_cost * self.run_length)))

    def centre(self, centre: Floats) -> None:
        """Subtracts `centre` from the columns. In very sparse X, that fills in those whose centre is not 0."""
        if not self.very_sparse:
            self.fields[Field.SHIFT, :-1] = centre
            return
        X, stored = self.sample.blocks[0], self.sample.stored
        n, columns = X.shape[0], np.flatnonzero(centre)
        if len(columns):
            pattern = np.tile(centre[columns], n), np.tile(columns, n), np.arange(n + 1) * len(columns)
            X = X - type(X)(pattern, shape=X.shape)
            self.matrix = Matrix([X, self.sample.y, self.sample.weights])
            stored = column_counts(X)
        self.gaps = n / np.maximum(stored, 1)

    def run(self) -> Epoch:
        """One pass over the rows."""
        state, fields = self.state, self.fields
        runs, slots = self._order()
        rounds = -(-len(runs) // (self.task_runs * self.chains))
        step = -(-len(runs) // (rounds * self.chains))
        pieces = [runs[start : start + step] for start in range(0, len(runs), step)]
        sums: Any = None
        loss, relative_step, n_shortened, n_averaged = 0.0, 0.0, 0, 0
        for first in range(0, len(pieces), self.chains):
            together, before = pieces[first : first + self.chains], state.updates
            if first:
                sums[0] = 0.0
            for result, tally in run_tasks(lambda piece: self._steps(piece, slots), together, self.options.n_jobs):
                sums = result if sums is None else np.add(result, sums, out=result)
                n_shortened += tally["shortened"]
                loss, relative_step = loss + tally["snapshot_loss"], max(relative_step, tally["relative_step"])
                state.updates += tally["updates"] - before
                n_averaged += max(0, tally["updates"] - max(before, self.rule["average_from"]))
            fields[Field.COEF] = sums[0] / len(together)
        weight = self.sample.n_rows * self.rule["weight_scale"] / self.sample.weight_scale
        if not self.rule["is_plain"]:
            sums[1] /= weight
        if n_averaged:
            sums[2] /= n_averaged
        return Epoch(loss / weight / 2, sums[1], relative_step, n_shortened, n_averaged, sums[2])

    def _order(self) -> tuple[Indices, Indices]:
        n_runs, n_slots = -(-self.matrix.n_rows // self.run_length), self.buffer_runs * self.run_length
        if self.options.seed is None:
            return np.arange(n_runs), np.arange(n_slots)
        seed = (self.options.seed * 0x9E3779B97F4A7C15 + self.state.updates) % 2**64
        slots = permutation(n_slots, seed ^ 2**63) if self.run_length > 1 else np.arange(n_slots)
        return permutation(n_runs, seed), slots

    def _steps(self, runs: Indices, slots: Indices) -> tuple[Floats, dict[str, Any]]:
        common = self.matrix, self.fields, self.rule, self.state.updates, runs
        if self.very_sparse:
            # However few the rows, the kernel copies the fields, and hashed features make that long.
            return interruptible(lambda: sparse_steps(*common, self.gaps), CELL_COST * self.fields.size)
        return dense_steps(*common, self.run_length, slots)
