"""The one loop behind every lasso fit: choose columns, solve over them, and certify against all."""

from collections.abc import Generator, Iterator
from functools import partial

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Floats, Indices
from fastlr._kernels import CancellationToken
from fastlr._solvers.lasso.blocks.problem import BlockProblem
from fastlr._solvers.lasso.blocks.ridges import ExactBlocks
from fastlr._solvers.lasso.blocks.working_set import BlockSet
from fastlr._solvers.lasso.exact import ExactColumns, solve_exactly
from fastlr._solvers.lasso.problem import Problem, Solved, Subproblem
from fastlr._solvers.lasso.table_route import AllColumns

# Rounds that find no new column and do not halve the gap, after which more of them will not help.
_PATIENCE = 3
_EXACT_FIT = 1e-24  # of y's sum of squares


def follow_path(
    problem: Problem, alphas: Floats, token: CancellationToken, start: Floats | None = None
) -> Iterator[Solved]:
    """Solves for each of the decreasing alphas, to the tolerance or until the iterations run out."""
    done, start = 0, problem.rest if start is None else start
    while done < len(alphas):
        done, start = yield from _in_float64(problem, alphas, done, start, token)
        if start is not None:
            subset = (
                partial(ExactBlocks, problem) if isinstance(problem, BlockProblem) else partial(ExactColumns, problem)
            )
            for solved in solve_exactly(problem, subset, alphas, done, start, token):
                yield solved
            done, start = solved.positions.stop, _over_all_columns(problem, solved.columns, solved.coefs[0])


def _in_float64(
    problem: Problem, alphas: Floats, done: int, start: Floats | None, token: CancellationToken
) -> Generator[Solved, None, tuple[int, Floats | None]]:
    """Goes on from alphas[done]. Returns where it stopped, and the solution there if that failed the gate."""
    tol, max_iter = problem.options.tol, problem.options.max_iter
    support = np.zeros(0, np.intp) if start is None else np.flatnonzero(start)
    part = _subproblem(problem, support, token)
    if start is None or not len(support):
        coefs, gradients = np.zeros((1, len(part.columns))), problem.xy[None]
    else:
        coefs = start[None, part.columns]
        gradients = part.evaluate(coefs)[0]
    spent = np.zeros(len(alphas), np.intp)
    checked, gap, failures, idle = alphas[done : done + 1], 1.0, 0, 0
    while done < len(alphas):
        # A window that keeps failing shrinks, until all attention is on its first alpha.
        window = alphas[done : done + max(1, part.window() >> max(0, failures - 1))]
        start, violators = part.focus(checked, coefs, gradients, window)
        goal = tol / 2 if len(window) > 1 else max(tol / 2, gap * _accuracy_worth_seeking(violators, start))
        coefs, iterations, is_sound = part.solve(window, start, goal, max_iter - int(spent[done]))
        checked = window[: len(coefs)]
        gradients, rss = part.evaluate(coefs)
        gaps = problem.gaps(checked, part.columns, coefs, gradients, rss)

        spent[done : done + len(checked)] += iterations
        idle = idle + 1 if failures and not violators and not gaps[0] < gap / 2 else 0
        finished = gaps <= tol
        doubtful = finished & problem.certifier.doubts(checked, part.columns, coefs, gradients, problem.can_enter)
        if idle >= _PATIENCE and not finished[0]:
            finished[0] = doubtful[0] = True
        if not is_sound or routes.EXACT_ACTIVE_SET in routes.forced:
            doubtful[-1] = True
        if not checked[-1] and 0 < rss[-1] < _EXACT_FIT:
            # Without a penalty, nothing improves on an exact fit. Only residuals can show one, and no Gram matrix.
            gaps[-1], finished[-1], doubtful[-1] = rss[-1] / 2, True, False
        finished |= spent[done : done + len(checked)] >= max_iter
        if np.count_nonzero(doubtful):
            doubtful &= np.count_nonzero(coefs, axis=1) <= problem.largest_exact_support
            finished &= ~doubtful
        count = len(checked) if np.count_nonzero(finished) == len(checked) else int(finished.argmin())
        if count:
            positions = slice(done, done + count)
            yield Solved(positions, part.columns, coefs[:count], gaps[:count], spent[positions], part.route)
            done, failures, idle = done + count, 0, 0
        else:
            failures += 1
        if count < len(checked) and doubtful[count]:
            return done, _over_all_columns(problem, part.columns, coefs[count])
        gap = gaps[count] if count < len(checked) else 1.0
        first = min(count, len(checked) - 1)
        checked, coefs, gradients = checked[first:], coefs[first:], gradients[first:]
        spent[done + 1 :] = 0
    return done, None


def _subproblem(problem: Problem, support: Indices, token: CancellationToken) -> Subproblem:
    if isinstance(problem, BlockProblem):
        return BlockSet(problem, support, token)
    design = problem.design
    return AllColumns(problem, token) if design.scales.gram.size else design.subproblem(problem, support, token)


def _over_all_columns(problem: Problem, columns: Indices, values: Floats) -> Floats:
    coef = np.zeros(len(problem.xy))
    coef[columns] = values
    return coef


def _accuracy_worth_seeking(violators: int, coef: Floats) -> float:
    """The share of the gap to leave: while many columns are still joining, precision is wasted."""
    return min(0.2, violators / (1 + np.count_nonzero(coef)))
