"""Solving over a working set of the columns, so that no p×p matrix is formed."""

from typing import Protocol, cast

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Floats, Indices
from fastlr._core.parallel import run_tasks, worthwhile_jobs
from fastlr._core.precision import INVERTIBLE
from fastlr._kernels import (
    ALPHA_LANES,
    CancellationToken,
    GramSolver,
    LaneDescent,
    Penalty,
    ResidualSolver,
    set_symmetric,
)
from fastlr._solvers.lasso.problem import Columns, Mask, Problem, gradient_error

_LARGEST_GRAM = 8192
_WINDOW = 12
_SPARE_COLUMNS = 100
_SPARE_SHARE = 0.3
_QUICK_DESCENT = 20_000  # an epoch's cost, up to which solving too precisely costs less than checking more often
# Descent that takes fewer epochs gains little from a near start, so many alphas can begin side by side.
_FEW_EPOCHS = 20
_MOST_LANE_EPOCHS = 48
_LANE_COST = 0.3  # of an epoch for one alpha, beside a plain one
_LANE_RUNS = 4


class Pack(Columns, Protocol):
    """A working set's columns, for one target."""

    def suits_gram(self) -> bool:
        """Whether their Gram matrix is the better way, however well descent would do."""

    def descent(self, penalty: Penalty, token: CancellationToken) -> ResidualSolver: ...


class LanePack(Pack, Protocol):
    def lane_descent(self, penalty: Penalty, token: CancellationToken) -> LaneDescent: ...


class WorkingSet:
    """Solves on the set's Gram matrix where that is cheap or descent has proved slow, and otherwise by descent."""

    def __init__(self, pack: Pack, problem: Problem, columns: Indices, token: CancellationToken) -> None:
        self.pack, self.problem, self.token = pack, problem, token
        self.columns, self.route = columns, str(routes.WORKING_SET)
        self.gram, self.known = np.empty((0, 0)), np.zeros(len(columns), bool)
        self.solver: GramSolver | None = None
        self.descent_is_slow, self.suits_lanes = False, False
        self.may_try_lanes = hasattr(pack, "lane_descent")
        self.epochs_per_alpha, self.gram_savings = 0.0, 0.0
        pack.assign(columns, np.arange(len(columns)))

    def window(self) -> int:
        if self._uses_gram():
            return _WINDOW
        if len(self.columns) == len(self.problem.xy):
            return ALPHA_LANES * _LANE_RUNS if self.suits_lanes else _WINDOW
        return _WINDOW if self.pack.epoch_cost < _QUICK_DESCENT else 1

    def focus(self, alphas: Floats, coefs: Floats, gradients: Floats, ahead: Floats) -> tuple[Floats, int]:
        if len(self.columns) == len(self.problem.xy) and not self._uses_gram():
            return coefs[0], 0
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
        if len(ahead) > 1 or alphas[0] > ahead[0]:
            wanted |= self._takes_all(len(kept) + count)
        places = self._hold(wanted)
        self.pack.assign(self.columns, places)
        return start[self.columns], violators

    def _takes_all(self, size: int) -> bool:
        """Descent along a path with many of the columns does better to take them all, and never choose again."""
        p = len(self.problem.xy)
        is_many = size > p / (8 if self.suits_lanes else 2)
        return is_many and (p <= _LARGEST_GRAM or size > _LARGEST_GRAM) and not self._uses_gram()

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
        if not self._uses_gram():
            self.route, self.solver = routes.COORDINATE_DESCENT, None
            return *self._descend(alphas, start, goal, max_iter), True
        self._reckon_savings(len(alphas))
        self.route, self.solver, problem = routes.WORKING_SET, self.solver or GramSolver(self.token), self.problem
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
            set_symmetric(self.gram, places, self.pack.gram_rows(places))
            self.known[:] = True
        return self.gram

    def _descend(self, alphas: Floats, start: Floats, goal: float, max_iter: int) -> tuple[Floats, Indices]:
        penalty, xy = self.problem.penalty_of(self.columns), self.problem.xy[None, self.columns]
        # Descent would turn the rounding of alpha_max into a coefficient.
        if not start.any() and penalty.excess(alphas[:1], xy).max() <= gradient_error(start):
            return start[None], np.ones(1, np.intp)
        affordable = self._epochs_worth_a_gram() if len(self.columns) <= _LARGEST_GRAM else max_iter
        if self.suits_lanes and len(alphas) > 1 and len(self.columns) == len(self.problem.xy):
            limit = min(_MOST_LANE_EPOCHS, max_iter)
            coefs, epochs = self._descend_in_lanes(penalty, alphas, start, goal, limit)
            self.epochs_per_alpha = _LANE_COST * float(epochs.mean())
            self.suits_lanes = self.may_try_lanes = epochs.max() < limit
        else:
            descent = self.pack.descent(penalty, self.token)
            coefs, epochs = descent.follow(alphas, start, goal, min(affordable, max_iter))
            self.descent_is_slow = epochs[-1] == affordable
            self.epochs_per_alpha = float(epochs.mean())
            self.suits_lanes = self.may_try_lanes and self.epochs_per_alpha < _FEW_EPOCHS
        self._reckon_savings(len(epochs))
        return coefs, epochs

    def _descend_in_lanes(
        self, penalty: Penalty, alphas: Floats, start: Floats, goal: float, max_iter: int
    ) -> tuple[Floats, Indices]:
        pack = cast(LanePack, self.pack)
        parts = run_tasks(
            lambda run: pack.lane_descent(penalty, self.token).follow(run, start, goal, max_iter),
            np.split(alphas, range(ALPHA_LANES, len(alphas), ALPHA_LANES)),
            worthwhile_jobs(10 * len(alphas) * pack.epoch_cost, self.problem.options.n_jobs),
        )
        return np.concatenate([coefs for coefs, _ in parts]), np.concatenate([epochs for _, epochs in parts])

    def _uses_gram(self) -> bool:
        is_cheap = self.pack.suits_gram() or self.gram_savings > self._gram_cost()
        is_cheap = is_cheap and routes.COORDINATE_DESCENT not in routes.forced
        return (is_cheap or self.descent_is_slow) and len(self.columns) <= _LARGEST_GRAM

    def _reckon_savings(self, n_alphas: int) -> None:
        """Along a path, a Gram matrix that no one alpha repays may be repaid by many. Costs are a pack's."""
        size, entries = len(self.columns), self.pack.epoch_cost
        # An L2 penalty changes the factor at every alpha.
        by_gram = size**2 / 5 + 2 * entries + size**3 / (600 if self.problem.options.l1_ratio < 1 else 1500)
        savings = self.gram_savings + n_alphas * (self.epochs_per_alpha * (entries + 10 * size) - by_gram)
        self.gram_savings = min(max(savings, 0.0), 3 * self._gram_cost())

    def _gram_cost(self) -> float:
        size = len(self.columns)
        return 5e5 + size**3 / 200 + 5 * size**2 + self.pack.gram_cost

    def _epochs_worth_a_gram(self) -> int:
        size = len(self.columns)
        return 20 + int((size**3 / 40 + 20 * size**2) / (self.pack.epoch_cost + 10 * size))

    def evaluate(self, coefs: Floats) -> tuple[Floats, Floats]:
        return self.pack.evaluate(coefs)
