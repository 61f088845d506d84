"""The careful route of the lasso: double-double arithmetic, for the alphas at which float64 cannot be trusted."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Floats, Indices
from fastlr._core.moments.table import MomentTable
from fastlr._core.precision import INVERTIBLE
from fastlr._kernels import CancellationToken, ExactSolver, Penalty
from fastlr._solvers.lasso.box import Box
from fastlr._solvers.lasso.problem import Problem, Solved, gradient_error

_FEWEST_CANDIDATES = 200
_MOST_CYCLES = 100
# A unit column never enters at an L1 penalty above 1, and these leave double-double room to multiply.
_LARGEST_STRENGTHS = np.array([[1e10], [1e100]])


class Subset(Protocol):
    """Solves over some of the columns."""

    columns: Indices
    route: str

    def solve(self, alpha: float) -> tuple[Floats, Floats, float, float, int]:
        """Coefficients, gradient and RSS; the smallest pivot; and the iterations."""


def solve_exactly(
    problem: Problem,
    make_subset: Callable[[Indices, Floats, CancellationToken], Subset],
    alphas: Floats,
    first: int,
    start: Floats,
    token: CancellationToken,
) -> Iterator[Solved]:
    """Solves from alphas[first] on, until it reaches a solution that float64 could have found."""
    coef = start if np.isfinite(start).all() else problem.within_bounds(np.zeros_like(start))
    subset = make_subset(np.flatnonzero(coef), coef, token)
    for position in range(first, len(alphas)):
        alpha, iterations = alphas[position : position + 1], 0
        gradient, (is_known, has_entered) = np.empty(len(coef)), np.zeros((2, len(coef)), bool)
        while True:
            coef = np.zeros(len(coef))
            coef[subset.columns], exact_gradient, rss, pivot, cycles = subset.solve(alpha[0])
            iterations += cycles
            # A column that has entered stays in the subset, or rounding could send the search round in circles.
            if coef[~has_entered].any() or not is_known.any():
                is_known[:], has_entered = False, has_entered | (coef != 0)
                if len(subset.columns) < len(coef):
                    gradient = problem.gradient_at(coef, token)
            gradient[subset.columns], is_known[subset.columns] = exact_gradient, True
            # Any column that float64 cannot rule out gets its turn.
            excess = problem.certifier.excess(alpha, gradient[None])
            waiting = np.flatnonzero(~is_known & problem.can_enter & (excess > -gradient_error(coef)))
            if not len(waiting) or iterations >= problem.options.max_iter:
                break
            support = np.flatnonzero(has_entered)
            chosen = waiting[np.argsort(-excess[waiting])[: max(_FEWEST_CANDIDATES, len(support))]]
            subset = make_subset(np.union1d(support, chosen), coef, token)
        columns, coefs = subset.columns, coef[None, subset.columns]
        gaps = problem.gaps(alpha, columns, coefs, gradient[None], np.array([rss]))
        yield Solved(slice(position, position + 1), columns, coefs, gaps, np.array([iterations]), subset.route)
        if (
            pivot >= 1 / INVERTIBLE
            and not problem.certifier.doubts(alpha, columns, coefs, gradient[None], problem.can_enter)[0]
        ):
            return


class ExactColumns:
    """The solver on an accurate table of at least the `wanted` columns."""

    route: str = routes.EXACT_ACTIVE_SET

    def __init__(self, problem: Problem, wanted: Indices, start: Floats, token: CancellationToken) -> None:
        self.problem = problem
        self.columns, table = exact_table(problem, wanted if len(wanted) else np.zeros(1, np.intp))
        self.fit = ExactFit(table, problem.target, start[self.columns], problem.bounds_of(self.columns), token)

    def solve(self, alpha: float) -> tuple[Floats, Floats, float, float, int]:
        reach = 1.0 if self.problem.rest is None else 1 + np.abs(self.problem.rest).sum()  # of the gradient
        l1, l2 = np.minimum(self.problem.strengths(alpha, self.columns), _LARGEST_STRENGTHS * [[reach], [1.0]])
        return self.fit.solve(l1, l2, self.problem.options.max_iter)


def exact_table(problem: Problem, wanted: Indices) -> tuple[Indices, MomentTable]:
    columns, table = problem.design.accurate_table(wanted)
    return columns, table if problem.options.fit_intercept else table.about_origin()


class ExactFit:
    """The solver for one target of a table, with unit coefficients in and out."""

    def __init__(
        self, table: MomentTable, target: int, start: Floats, bounds: Floats | None, token: CancellationToken
    ) -> None:
        norms, p = table.norms(), table.n_features
        self.x_norms, self.y_norm = np.where(norms[:p] > 0, norms[:p], 1.0), norms[p + target] or 1.0
        start = start * self.y_norm / self.x_norms
        self.box = None if bounds is None else Box(bounds, self.y_norm, self.x_norms, norms[:p] > 0)
        self.solver = ExactSolver(table.cells, target, self.box.clip(start) if self.box else start, token)

    def solve(self, l1: Floats, l2: Floats, max_iter: int) -> tuple[Floats, Floats, float, float, int]:
        """As a `Subset` does, with one iteration for a step per column."""
        x_norms, y_norm, cycle = self.x_norms, self.y_norm, len(l1) + 10
        penalty = Penalty(l1 * x_norms * y_norm, l2 * x_norms**2, self.box.inner if self.box else None)
        coef, gradient, rss, pivot, steps = self.solver.solve(penalty, cycle * min(max_iter, _MOST_CYCLES))
        unit = coef * x_norms / y_norm
        unit = self.box.restored(unit, coef) if self.box else unit
        return unit, gradient / x_norms / y_norm, rss / y_norm / y_norm, pivot, 1 + steps // cycle
