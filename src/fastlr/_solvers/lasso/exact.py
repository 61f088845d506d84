"""The careful route of the lasso: double-double arithmetic, for the alphas at which float64 cannot be trusted."""

from collections.abc import Iterator

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Floats, Indices
from fastlr._core.precision import INVERTIBLE
from fastlr._kernels import CancellationToken, ExactSolver, Penalty
from fastlr._solvers.lasso.box import Box
from fastlr._solvers.lasso.problem import Problem, Solved, gradient_error

_FEWEST_CANDIDATES = 200
_MOST_CYCLES = 100
# A unit column never enters at an L1 penalty above 1, and these leave double-double room to multiply.
_LARGEST_STRENGTHS = np.array([[1e10], [1e100]])


def solve_exactly(
    problem: Problem, alphas: Floats, first: int, start: Floats, token: CancellationToken
) -> Iterator[Solved]:
    """Solves from alphas[first] on, until it reaches a solution that float64 could have found."""
    coef = start if np.isfinite(start).all() else problem.within_bounds(np.zeros_like(start))
    subset = _Subset(problem, np.flatnonzero(coef), coef, token)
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
            excess = problem.penalty.excess(alpha, gradient[None])
            waiting = np.flatnonzero(~is_known & problem.can_enter & (excess > -gradient_error(coef)))
            if not len(waiting) or iterations >= problem.options.max_iter:
                break
            support = np.flatnonzero(has_entered)
            chosen = waiting[np.argsort(-excess[waiting])[: max(_FEWEST_CANDIDATES, len(support))]]
            subset = _Subset(problem, np.union1d(support, chosen), coef, token)
        columns, coefs = subset.columns, coef[None, subset.columns]
        gaps = problem.penalty.gaps(alpha, columns, coefs, gradient[None], np.array([rss]))
        yield Solved(
            slice(position, position + 1), columns, coefs, gaps, np.array([iterations]), routes.EXACT_ACTIVE_SET
        )
        if (
            pivot >= 1 / INVERTIBLE
            and not problem.penalty.doubts(alpha, columns, coefs, gradient[None], problem.can_enter)[0]
        ):
            return


class _Subset:
    """The solver on an accurate table of at least the `wanted` columns, with unit coefficients in and out."""

    def __init__(self, problem: Problem, wanted: Indices, start: Floats, token: CancellationToken) -> None:
        self.problem, options = problem, problem.options
        self.columns, table = problem.design.accurate_table(wanted if len(wanted) else np.zeros(1, np.intp))
        table = table if options.fit_intercept else table.about_origin()
        norms, p = table.norms(), table.n_features
        self.x_norms, self.y_norm = np.where(norms[:p] > 0, norms[:p], 1.0), norms[p + problem.target] or 1.0
        start = start[self.columns] * self.y_norm / self.x_norms
        self.box = problem.box and Box(problem.box.inner[:, self.columns], self.y_norm, self.x_norms, norms[:p] > 0)
        self.solver = ExactSolver(table.cells, problem.target, self.box.clip(start) if self.box else start, token)

    def solve(self, alpha: float) -> tuple[Floats, Floats, float, float, int]:
        """Coefficients, gradient and RSS; the smallest pivot; and the iterations, at one for a step per column."""
        x_norms, y_norm, cycle = self.x_norms, self.y_norm, len(self.columns) + 10
        reach = 1.0 if self.problem.rest is None else 1 + np.abs(self.problem.rest).sum()  # of the gradient
        l1, l2 = np.minimum(self.problem.strengths(alpha, self.columns), _LARGEST_STRENGTHS * [[reach], [1.0]])
        most_steps = cycle * min(self.problem.options.max_iter, _MOST_CYCLES)
        penalty = Penalty(l1 * x_norms * y_norm, l2 * x_norms**2, self.box.inner if self.box else None)
        coef, gradient, rss, pivot, steps = self.solver.solve(penalty, most_steps)
        unit = coef * x_norms / y_norm
        unit = self.box.restored(unit, coef) if self.box else unit
        return unit, gradient / x_norms / y_norm, rss / y_norm / y_norm, pivot, 1 + steps // cycle
