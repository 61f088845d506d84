"""The route for wide and for sparse X, which is read in place. A working set has a compact copy of its columns."""

from dataclasses import replace

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Dataset, Floats, Indices
from fastlr._core.design import FloatColumns, StoredColumns, combinations, dots, operators_of
from fastlr._core.moments.reading import accurate_moments
from fastlr._core.moments.table import MomentTable, Scaled
from fastlr._core.parallel import cut_by_cost, run_pieces, run_tasks, worthwhile_jobs
from fastlr._kernels import (
    ALPHA_LANES,
    CancellationToken,
    LaneDescent,
    LaneResiduals,
    Matrix,
    Penalty,
    ResidualSolver,
    pack_columns,
)
from fastlr._solvers import plan
from fastlr._solvers.lasso.problem import Problem, Stored
from fastlr._solvers.lasso.working_set import WorkingSet

_ALWAYS_GRAM = 64


class ColumnDesign:
    """X read in place, and the targets copied at unit norm."""

    def __init__(self, data: Dataset, fit_intercept: bool, n_jobs: int | None) -> None:
        self.data, self.n_jobs = data.by_columns(n_jobs), n_jobs
        X, y = operators_of(self.data, fit_intercept, n_jobs)
        self.X, self.targets = X.in_place(), StoredColumns(y).copy(np.arange(data.n_targets))
        self.scales = Scaled(np.empty((0, 0)), self.gradients(self.targets), X.mean, y.mean, X.scale, y.scale, X.std)
        self.cost: float = 300 * data.X.blocks[0].nnz if data.X.is_sparse else 30 * data.n_rows * data.n_features
        self.varies = X.scale > 0

    def gradients(self, residuals: Floats) -> Floats:
        return np.ascontiguousarray(self.X.transposed_times(residuals.T).T)

    def share_gram(self, n_targets: int, n_alphas: int) -> None:
        if not self.scales.gram.size and plan.columns_share_gram(self.data.X, n_targets, n_alphas):
            pack, columns = self.columns(), np.arange(len(self.varies))
            pack.assign(columns, columns)
            self.scales.gram = pack.gram_rows(columns)

    def subproblem(self, problem: Problem, columns: Indices, token: CancellationToken) -> WorkingSet:
        return WorkingSet(self._pack(self.targets[problem.target]), problem, columns, token)

    def columns(self) -> "DensePack | SparsePack":
        return self._pack(np.zeros(self.data.n_rows))

    def accurate_table(self, columns: Indices) -> tuple[Indices, MomentTable]:
        return columns, accurate_moments(replace(self.data, X=self.data.X.select(columns)), self.n_jobs)

    def _pack(self, target: Floats) -> "DensePack | SparsePack":
        if isinstance(self.X, StoredColumns):
            return DensePack(self, self.X, target)
        return SparsePack(self, self.X, target)


class DensePack:
    """The columns are the rows of `lines`."""

    def __init__(self, design: ColumnDesign, source: StoredColumns, target: Floats) -> None:
        self.design, self.source, self.target = design, source, target
        self.lines = self.storage = np.empty((0, len(target)))

    @property
    def epoch_cost(self) -> float:
        return self.lines.size / 8

    @property
    def gram_cost(self) -> float:
        return self.epoch_cost * len(self.lines)

    def suits_gram(self) -> bool:
        """Past about twice as many columns as rows, the columns are smaller than their Gram matrix.

        Where X is tall, a few epochs of descent often do, and cost less than forming it.
        """
        if self.source.matrix.n_columns <= self.lines.shape[1] and not routes.forced:
            return len(self.lines) <= _ALWAYS_GRAM
        return len(self.lines) <= 2 * self.lines.shape[1] + 256

    def assign(self, columns: Indices, changed: Indices) -> None:
        if len(columns) > len(self.storage):
            self.storage = np.empty((min(2 * len(columns), self.source.matrix.n_columns), self.lines.shape[1]))
            self.storage[: len(self.lines)] = self.lines
        self.lines = self.storage[: len(columns)]
        self.source.copy(columns[changed], self.lines, changed)

    def gram_rows(self, places: Indices) -> Floats:
        return dots(self.lines[places], Matrix([self.lines.T]), self.source.n_jobs)

    def evaluate(self, coefs: Floats) -> tuple[Floats, Floats]:
        residuals = self.target - combinations(coefs, Matrix([self.lines.T]), self.source.n_jobs)
        return self.design.gradients(residuals), np.einsum("ij,ij->i", residuals, residuals)

    def stored(self) -> Stored:
        count, n_rows = self.lines.shape
        return self.lines.ravel(), None, np.arange(count + 1) * n_rows, np.zeros(count), self.source.root_weights

    def descent(self, penalty: Penalty, token: CancellationToken) -> ResidualSolver:
        return ResidualSolver(*self.stored(), self.target, penalty, token)


class SparsePack:
    """Column j is that of `unit`, less means[j]·root_weights."""

    def __init__(self, design: ColumnDesign, source: FloatColumns, target: Floats) -> None:
        self.design, self.source, self.target = design, source, target

    @property
    def epoch_cost(self) -> float:
        return self.unit.entries

    @property
    def gram_cost(self) -> float:
        return self.unit.entries * (4 + self.unit.entries / len(self.target) / 2)

    def suits_gram(self) -> bool:
        return len(self.means) <= _ALWAYS_GRAM

    def assign(self, columns: Indices, changed: Indices) -> None:
        source, X = self.source, self.source.values
        self.unit = pack_columns(X.data, X.indices, X.indptr, columns, source.root_weights, source.factors)
        self.columns, self.means = columns, source.offset[columns] * source.factors[columns]

    def gram_rows(self, places: Indices) -> Floats:
        unit, by_rows, out = self.unit, self.unit.transposed(), np.empty((len(places), len(self.means)))
        costs = np.diff(unit.arrays[2])[places] * (20 + 2 * unit.entries / unit.n_rows) + 4 * unit.n_columns
        pieces = cut_by_cost(np.append(0, np.cumsum(costs)))
        run_tasks(lambda piece: unit.gram_rows(by_rows, self.means, places, out, *piece), pieces, self.design.n_jobs)
        return out

    def evaluate(self, coefs: Floats) -> tuple[Floats, Floats]:
        gradients, rss = np.empty((len(coefs), len(self.source.factors))), np.empty(len(coefs))
        roots, offsets = self.source.root_weights, np.einsum("aj,j->a", coefs, self.means)

        def in_turn(first: int, last: int) -> None:
            for a in range(first, last):
                residual = (self.target + offsets[a] * roots)[None]
                self.unit.subtract_from(residual, coefs[a : a + 1])
                gradients[a], rss[a] = self.design.gradients(residual)[0], np.einsum("ij,ij->", residual, residual)

        def in_lanes(first: int) -> None:
            run, lanes = slice(first, first + ALPHA_LANES), LaneResiduals(self.unit, self.means, roots, self.target)
            gradients[run, self.columns], rss[run] = lanes.evaluate(coefs[run])

        if len(coefs) > ALPHA_LANES / 2 and len(self.columns) == gradients.shape[1]:
            n_jobs = worthwhile_jobs(len(coefs) * self.unit.entries, self.design.n_jobs)
            run_tasks(in_lanes, range(0, len(coefs), ALPHA_LANES), n_jobs)
        else:
            run_pieces(in_turn, len(coefs), 2 * self.source.values.nnz, self.design.n_jobs)
        return gradients, rss

    def stored(self) -> Stored:
        return *self.unit.arrays, self.means, self.source.root_weights

    def descent(self, penalty: Penalty, token: CancellationToken) -> ResidualSolver:
        return ResidualSolver(*self.stored(), self.target, penalty, token)

    def lane_descent(self, penalty: Penalty, token: CancellationToken) -> LaneDescent:
        return LaneDescent(self.unit, self.means, self.source.root_weights, self.target, penalty, token)
