"""The route for wide and for sparse X: solve over a working set of columns, never forming a p×p matrix."""

from dataclasses import replace

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Dataset, Floats, Indices
from fastlr._core.design import StoredColumns, operators_of
from fastlr._core.moments.reading import accurate_moments
from fastlr._core.moments.table import MomentTable, Scaled
from fastlr._core.precision import INVERTIBLE
from fastlr._kernels import CancellationToken, GramSolver, set_symmetric
from fastlr._solvers.lasso.packed import DensePack, SparsePack
from fastlr._solvers.lasso.problem import Mask, Problem, gradient_error

_LARGEST_GRAM = 8192
_WINDOW = 12
_SPARE_COLUMNS = 100
_SPARE_SHARE = 0.3
_QUICK_DESCENT = 20_000  # entries up to which solving too precisely costs less than checking more often


class ColumnDesign:
    """X read in place, and the targets copied at unit norm."""

    def __init__(self, data: Dataset, fit_intercept: bool, n_jobs: int | None) -> None:
        self.data, self.n_jobs = data.by_columns(), n_jobs
        X, y = operators_of(self.data, fit_intercept, n_jobs)
        self.X, self.targets = X.in_place(), StoredColumns(y).copy(np.arange(data.n_targets))
        self.scales = Scaled(np.empty((0, 0)), self.gradients(self.targets), X.mean, y.mean, X.scale, y.scale, X.std)
        self.cost: float = 300 * data.X.blocks[0].nnz if data.X.is_sparse else 30 * data.n_rows * data.n_features
        self.varies = X.scale > 0

    def gradients(self, residuals: Floats) -> Floats:
        return np.ascontiguousarray(self.X.transposed_times(residuals.T).T)

    def subproblem(self, problem: Problem, columns: Indices, token: CancellationToken) -> "WorkingSet":
        return WorkingSet(self, problem, columns, token)

    def accurate_table(self, columns: Indices) -> tuple[Indices, MomentTable]:
        return columns, accurate_moments(replace(self.data, X=self.data.X.select(columns)), self.n_jobs)


class GramSet:
    """A working set that is solved on its Gram matrix. A subclass says where that comes from."""

    def __init__(self, problem: Problem, columns: Indices, token: CancellationToken) -> None:
        self.problem, self.token = problem, token
        self.columns, self.route = columns, str(routes.WORKING_SET)
        self.gram, self.known = np.empty((0, 0)), np.zeros(len(columns), bool)
        self.solver: GramSolver | None = None

    def gram_rows(self, places: Indices) -> Floats:
        raise NotImplementedError

    def window(self) -> int:
        return _WINDOW

    def focus(self, alphas: Floats, coefs: Floats, gradients: Floats, ahead: Floats) -> tuple[Floats, int]:
        used = coefs.any(axis=0)
        kept = self.columns[used]
        excess = self.problem.penalty.excess(np.minimum(alphas, ahead[0]), gradients)
        excess[self.columns] = np.minimum(excess[self.columns], 0.0)
        violators = int(np.count_nonzero(excess > 0))
        priority = excess if len(ahead) == 1 else self._look_ahead(alphas, gradients, ahead[-1], excess)
        priority[kept] = -np.inf
        spare = _SPARE_COLUMNS + int(_SPARE_SHARE * len(kept))
        count = min(min(violators, max(len(kept), _SPARE_COLUMNS)) + spare, len(priority) - len(kept))
        wanted = np.zeros(len(priority), bool)
        wanted[kept] = True
        if count:
            wanted[np.argpartition(priority, -count)[-count:]] = True
        start = np.zeros(len(priority))
        start[self.columns] = coefs[0]
        self._hold(wanted)
        return start[self.columns], violators

    def _look_ahead(self, alphas: Floats, gradients: Floats, last: float, excess: Floats) -> Floats:
        """Violators first, then the columns that are likely to enter by the last alpha."""
        forecast = self.problem.penalty.excess(np.array([last]), gradients[-1:])
        return np.where(excess > 0, excess + 4, forecast)

    def _hold(self, wanted: Mask) -> Indices:
        """Makes the wanted columns the set, and returns the places that changed. A Gram matrix keeps the others."""
        if self.solver is None:
            self.columns = np.flatnonzero(wanted)
            self.known = np.zeros(len(self.columns), bool)
            return np.arange(len(self.columns))
        free = np.flatnonzero(~wanted[self.columns])
        wanted[self.columns] = False
        new = np.flatnonzero(wanted)
        added = max(0, len(new) - len(free))
        places = np.concatenate([free[: len(new)], len(self.columns) + np.arange(added)])
        self.columns = np.concatenate([self.columns, np.empty(added, np.intp)])
        self.known = np.concatenate([self.known, np.empty(added, bool)])
        self.columns[places], self.known[places] = new, False
        return places

    def solve(self, alphas: Floats, start: Floats, goal: float, max_iter: int) -> tuple[Floats, Indices, bool]:
        self.solver, problem = self.solver or GramSolver(self.token), self.problem
        self.solver.load(self._complete_gram(), problem.xy[self.columns], problem.penalty_of(self.columns), start)
        coefs, iterations, pivots = self.solver.follow(alphas, max_iter, 1 / INVERTIBLE)
        return coefs, iterations, pivots[-1] >= 1 / INVERTIBLE

    def _complete_gram(self) -> Floats:
        size, held = len(self.columns), len(self.gram)
        if size > held:
            # An odd number of cache lines in a row keeps a column's entries from sharing a cache set.
            gram = np.empty((capacity := (size + size // 2) // 16 * 16 + 24, capacity))
            gram[:held, :held] = self.gram
            self.gram = gram
        places = np.flatnonzero(~self.known)
        if len(places):
            set_symmetric(self.gram, places, self.gram_rows(places))
            self.known[:] = True
        return self.gram


class WorkingSet(GramSet):
    """Solves on the set's Gram matrix where that is cheap or descent has proved slow, else on the residual."""

    def __init__(self, design: ColumnDesign, problem: Problem, columns: Indices, token: CancellationToken) -> None:
        super().__init__(problem, columns, token)
        self.design, self.target = design, design.targets[problem.target]
        self.block = DensePack(design.X) if isinstance(design.X, StoredColumns) else SparsePack(design.X)
        self.block.assign(columns, np.arange(len(columns)))
        self.descent_is_slow = False
        self.epochs_per_alpha, self.gram_savings = 0.0, 0.0

    def gram_rows(self, places: Indices) -> Floats:
        return self.block.gram_rows(places)

    def window(self) -> int:
        return _WINDOW if self._uses_gram() or self.block.entries < _QUICK_DESCENT else 1

    def _hold(self, wanted: Mask) -> Indices:
        places = super()._hold(wanted)
        self.block.assign(self.columns, places)
        return places

    def solve(self, alphas: Floats, start: Floats, goal: float, max_iter: int) -> tuple[Floats, Indices, bool]:
        self.route = routes.WORKING_SET if self._uses_gram() else routes.COORDINATE_DESCENT
        if self.route == routes.WORKING_SET:
            self._reckon_savings(len(alphas))
            return super().solve(alphas, start, goal, max_iter)
        self.solver, penalty, xy = None, self.problem.penalty_of(self.columns), self.problem.xy[None, self.columns]
        # Descent would turn the rounding of alpha_max into a coefficient.
        if not start.any() and penalty.excess(alphas[:1], xy).max() <= gradient_error(start):
            return start[None], np.ones(1, np.intp), True
        affordable = self._epochs_worth_a_gram() if len(self.columns) <= _LARGEST_GRAM else max_iter
        descent = self.block.descent(self.target, penalty, self.token)
        coefs, epochs = descent.follow(alphas, start, goal, min(affordable, max_iter))
        self.descent_is_slow = epochs[-1] == affordable
        self.epochs_per_alpha = float(epochs.mean())
        self._reckon_savings(len(epochs))
        return coefs, epochs, True

    def _uses_gram(self) -> bool:
        is_cheap = self.block.suits_gram() or self.gram_savings > self._gram_cost()
        is_cheap = is_cheap and routes.COORDINATE_DESCENT not in routes.forced
        return (is_cheap or self.descent_is_slow) and len(self.columns) <= _LARGEST_GRAM

    def _reckon_savings(self, n_alphas: int) -> None:
        """Along a path, a Gram matrix that no one alpha repays may be repaid by many. Costs are in sparse entries."""
        size, entries = len(self.columns), self.block.entries * self.block.entry_cost
        # An L2 penalty changes the factor at every alpha.
        by_gram = size**2 / 5 + 5 * entries + size**3 / (600 if self.problem.options.l1_ratio < 1 else 1500)
        savings = self.gram_savings + n_alphas * (self.epochs_per_alpha * (entries + 10 * size) - by_gram)
        self.gram_savings = min(max(savings, 0.0), 3 * self._gram_cost())

    def _gram_cost(self) -> float:
        size, entries = len(self.columns), self.block.entries
        return 5e5 + size**3 / 200 + 5 * size**2 + self.block.entry_cost * entries**2 / len(self.target)

    def _epochs_worth_a_gram(self) -> int:
        size = len(self.columns)
        return 20 + int((size**3 / 40 + 20 * size**2) / (self.block.entries + 10 * size))

    def evaluate(self, coefs: Floats) -> tuple[Floats, Floats]:
        residuals = self.target - self.block.combine(coefs)
        return self.design.gradients(residuals), np.einsum("ij,ij->i", residuals, residuals)
