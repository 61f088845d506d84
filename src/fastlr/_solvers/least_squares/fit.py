"""A least-squares or ridge fit, by the routes that the planner lists."""

from contextlib import suppress

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Dataset
from fastlr._core.memory import TooLargeError, refuse_huge_square
from fastlr._core.moments.reading import factored_moments, fast_moments, secure_features
from fastlr._core.moments.table import MomentTable
from fastlr._solvers import plan
from fastlr._solvers.gate import Answer
from fastlr._solvers.least_squares.blocked import solve_rows_in_blocks, solve_table_in_blocks
from fastlr._solvers.least_squares.few_rows import solve_few_rows
from fastlr._solvers.least_squares.iterative import SparseSolver
from fastlr._solvers.least_squares.levels.fit import solve_by_levels
from fastlr._solvers.least_squares.normal_equations import solve_normal_equations
from fastlr._solvers.least_squares.peeled import solve_peeled
from fastlr._solvers.least_squares.row_gram import solve_by_row_gram
from fastlr._solvers.least_squares.small import solve_small
from fastlr._solvers.ridge_problem import RidgeOptions, RidgeProblem
from fastlr._solvers.solution import GATE_WARNING, Solution
from fastlr._solvers.sources import Source, keeping_rows, one_hot_moments

_ROW_GRAM_COPIES = 4
_FIRST_ATTEMPT = 60  # iterations


def solve_least_squares(
    source: Source, alpha: float, standardize: bool, fit_intercept: bool, n_jobs: int | None
) -> Solution:
    """Minimises RSS + alpha·‖coef‖². The attributes hold `rank_` if alpha is 0."""
    if isinstance(source, Dataset):
        if not standardize and (solution := solve_small(source, alpha, fit_intercept)):
            return solution
        if plan.has_few_rows(source) and (
            solution := solve_few_rows(source, alpha, RidgeOptions(standardize, fit_intercept, n_jobs))
        ):
            return keeping_rows(solution, source)
        if source.X.is_sparse:
            source = source if plan.is_wide(source.n_rows, source.n_features) else source.by_rows(n_jobs)
            if not alpha and plan.tries_peeling(source.X) and (solution := solve_peeled(source, fit_intercept, n_jobs)):
                return keeping_rows(solution, source)
            if moments := one_hot_moments(source, alpha, n_jobs):
                with suppress(TooLargeError):
                    return keeping_rows(solve_least_squares(moments, alpha, standardize, fit_intercept, n_jobs), source)
        iterations, direct = plan.least_squares(source, alpha > 0, is_one_fit=True)
        if iterations or direct != routes.TABLE:
            options = RidgeOptions(standardize, fit_intercept, n_jobs)
            if solution := _solve_on_rows(source, alpha, options, iterations, direct):
                return solution
        if (
            alpha
            and source.y.ndim == 2
            and (solution := _ridge_in_blocks(source, alpha, standardize, fit_intercept, n_jobs))
        ):
            return solution
        table, factor = factored_moments(source, n_jobs)
    elif isinstance(source, MomentTable):
        table, factor = source, None
    else:
        if not plan.levels_have_table(source.n_features, source.numeric.n_features):
            solution = solve_by_levels(source, alpha, standardize, fit_intercept, n_jobs)
            if not solution.warning or source.n_features > plan.LARGEST_SPARSE_SQUARE:
                return solution
        table, factor = source.table(), None
    if plan.solves_in_blocks(*table.shape) and (alpha or not standardize):
        amounts = table.stored_penalty(alpha, standardize) if alpha else None
        if solution := solve_table_in_blocks(table, fit_intercept, amounts, n_jobs, factor):
            return solution
    fit = solve_normal_equations(table, fit_intercept, alpha or None, standardize, n_jobs, factor)
    attributes, warning = {} if alpha else {"rank_": fit.rank}, None if fit.passed else GATE_WARNING
    return Solution(fit.coef, fit.intercept, attributes, warning, table, f"{table.route}/{fit.route}")


def _ridge_in_blocks(
    data: Dataset, alpha: float, standardize: bool, fit_intercept: bool, n_jobs: int | None
) -> Solution | None:
    """Where the penalty makes float64 enough for many targets, their products with X are never summed again."""
    if data.X.is_sparse or not plan.solves_in_blocks(data.n_features, data.n_targets):
        return None
    table = fast_moments(data, n_jobs)
    if table.exponents is not None:
        return None
    if solution := solve_table_in_blocks(table, fit_intercept, table.stored_penalty(alpha, standardize), n_jobs):
        secure_features(table, data, n_jobs)
    return solution


def _solve_on_rows(
    data: Dataset, alpha: float, options: RidgeOptions, iterations: int, direct: str | None
) -> Solution | None:
    """None if a table must take over."""
    if not iterations:
        refuse_huge_square(
            data.n_rows if data.weights is None else int(np.count_nonzero(data.weights)), _ROW_GRAM_COPIES
        )
    problem = RidgeProblem.of(data, options)
    if iterations:
        answer = _iterate(problem, alpha, options, iterations)
        if answer and (answer.passed or direct is None):
            return keeping_rows(as_solution(problem, answer, alpha), data)
    if direct == routes.TABLE:
        return None
    refuse_huge_square(problem.n_rows, _ROW_GRAM_COPIES)
    return solve_wide(problem, alpha)


def _iterate(problem: RidgeProblem, alpha: float, options: RidgeOptions, iterations: int) -> Answer | None:
    """Where a factorisation is the rule, iteration counts only if its answer is shown to be as good."""
    is_rule = iterations == plan.MOST_ITERATIONS
    solver = SparseSolver(problem, options.n_jobs, gives_up=not is_rule)
    if solver.can_certify(alpha):
        return solver.solve(alpha, iterations)
    if problem.n_rows > len(problem.size):
        # Well-conditioned columns are done before the search for collinear ones would be.
        attempt = SparseSolver(problem, options.n_jobs, gives_up=True)
        budget = min(iterations, _FIRST_ATTEMPT) if is_rule else iterations
        if (answer := attempt.solve_like_a_table(alpha, budget, options.standardize)) and answer.passed:
            return answer
    elif not (alpha or is_rule):
        return solver.solve_like_a_row_gram(iterations)
    return solver.solve(alpha, iterations) if is_rule else None


def solve_wide(problem: RidgeProblem, alpha: float) -> Solution:
    """On the n×n side."""
    is_blocked = plan.solves_in_blocks(len(problem.size), problem.targets.shape[1], on_rows=True)
    solution = solve_rows_in_blocks(problem, alpha) if is_blocked else None
    return solution or as_solution(problem, solve_by_row_gram(problem, alpha), alpha)


def as_solution(problem: RidgeProblem, answer: Answer, alpha: float) -> Solution:
    solution = problem.solution(answer.u)
    solution.route, solution.warning = answer.route, None if answer.passed else GATE_WARNING
    solution.attributes = {} if alpha else {"rank_": answer.rank}
    return solution
