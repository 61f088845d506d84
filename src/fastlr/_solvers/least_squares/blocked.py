"""Least squares and ridge for many targets, in one blocked solve.

The factor decides, once, whether float64 is enough for all of them. The gate then sees a random combination of the
targets: the answer is linear in them, so a fault in any one shows there.
"""

from functools import lru_cache

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Floats
from fastlr._core.linalg import reciprocal
from fastlr._core.moments.factor import TableFactor
from fastlr._core.moments.table import MomentTable
from fastlr._core.precision import INVERTIBLE
from fastlr._core.prediction import products
from fastlr._kernels import Elimination, accepts, is_marginal
from fastlr._solvers.gate import judge
from fastlr._solvers.least_squares.elimination import eliminate
from fastlr._solvers.least_squares.row_gram import RowSystem, plain_system
from fastlr._solvers.ridge_problem import RidgeProblem
from fastlr._solvers.solution import Solution

# Between the norms of dependent columns. The step to the least norm loses this factor, in float64.
_WIDEST_UNITS = 1e4
# Of y's variation. Beyond this, the rounding of small floats could be averaged out over dependent columns.
_INVISIBLE = 1e-3


def solve_table_in_blocks(
    table: MomentTable,
    fit_intercept: bool,
    amounts: float | Floats | None,
    n_jobs: int | None,
    factor: TableFactor | None = None,
) -> Solution | None:
    """None if the table needs more care. `amounts` are the stored penalties, and `factor` is the table's own."""
    system, p = (table if fit_intercept else table.about_origin()).stored, table.n_features
    head = system.of_targets(slice(1))
    if amounts is not None:
        head = head.penalised(amounts)
    if factor is None or amounts is not None or not fit_intercept:
        factor = TableFactor(head, n_jobs, 1 / INVERTIBLE)
    rounding = table.rounding if amounts is None else None
    if not (factor.condition < INVERTIBLE and factor.stands_clear_of(rounding)):
        return None
    if may_be_marginal(factor.condition, head.noise() * factor.inverse_norms):
        return None
    null_vectors = _null_vectors(head, factor, rounding, table.units.metric)
    if null_vectors is None:
        return None
    coef = factor.target_coef if factor.moments is table else factor.solve_many(system.cross.T)
    if len(null_vectors):
        metric = table.units.metric
        basis = np.linalg.qr((null_vectors * metric).T)[0]
        coef = coef - products(products(coef, basis.T * metric, n_jobs), basis / metric[:, None], n_jobs)
    if not passes_together(system, coef, 0.0 if amounts is None else amounts):
        return None
    solution = table_solution(table, system, coef, routes.BLOCKED_CHOLESKY)
    solution.attributes = {"rank_": p - len(factor.aside)} if amounts is None else {}
    return solution


def may_be_marginal(condition: float, noise: Floats) -> bool:
    """Whether any target could lean on the `noise` of columns of length 1."""
    return is_marginal(np.inf, condition * float(noise.max()) ** 2, 1.0)


def _null_vectors(head: MomentTable, factor: TableFactor, rounding: Floats | None, metric: Floats) -> Floats | None:
    """None unless the columns that the factor set aside are dependent outright, and in similar units."""
    p = head.n_features
    if not head.squares[factor.aside].any():
        return np.zeros((0, p))
    if (
        len(factor.aside) == p
        or factor.condition * np.square(head.noise(rounding) * factor.inverse_norms).max() > _INVISIBLE
    ):
        return None
    solver = eliminate(Elimination, head, None, 0, factor)
    if solver.rank > p - len(factor.aside):
        return None
    vectors = solver.directions()[1]
    vectors = vectors[np.count_nonzero(vectors, axis=1) > 1]  # A constant column has no coefficient to shorten.
    norms = (np.sqrt(head.squares[:p]) / metric)[vectors.any(axis=0)]
    return vectors if not len(norms) or norms.max() < _WIDEST_UNITS * norms.min() else None


def passes_together(system: MomentTable, coef: Floats, amounts: float | Floats, ratios: Floats | None = None) -> bool:
    """The gate, for stored coefficients. Each target's penalties are the `amounts` times its ratio."""
    p = system.n_features
    mix = _signs(len(coef)) * reciprocal(np.sqrt(system.squares[p:]))
    with np.errstate(all="ignore"):
        combined = np.einsum("k,kj->j", mix, coef)
        pulled = combined if ratios is None else np.einsum("k,kj->j", mix * ratios, coef)
        slope = np.einsum("jk,k->j", system.cross, mix) - np.einsum("ij,j->i", system.gram, combined) - amounts * pulled
        curvature = np.square(system.norms()[:p])
        curvature += (curvature > 0) * amounts * (1.0 if ratios is None else ratios.min())
        return accepts(0.0, float((np.square(slope * np.sqrt(reciprocal(curvature)))).max()), 0.0, 1.0, 0.0)


@lru_cache(maxsize=4)
def _signs(count: int) -> Floats:
    """Fixed numbers of size 1 to 2 and of either sign, in no pattern that targets could share."""
    phases = np.sin(np.arange(1.0, count + 1) ** 2)
    return phases + np.sign(phases)


def table_solution(table: MomentTable, system: MomentTable, coef: Floats, route: str) -> Solution:
    """The fit in the user's units, from coefficients of the table's stored `system`."""
    p, units, (high, low) = table.n_features, table.units, system.mean_parts
    intercept = (high[p:] - np.einsum("kj,j->k", coef, high[:p])) + low[p:]
    coef, intercept = units.coef(coef), units.target(intercept)
    if not (np.isfinite(intercept).all() and (units.is_plain or np.isfinite(coef).all())):
        raise ValueError("The coefficients are too large for float64. Bring X and y to closer scales.")
    return Solution(coef, intercept, moments=table, route=f"{table.route}/{route}")


def suits_every_target(system: RowSystem, noise: Floats) -> bool:
    """Whether the factor shows that float64 fits any target, at its penalty or above, clear of the columns' `noise`."""
    factor, size = system.factor, system.problem.size / system.scale[0]
    if system.graded or factor.condition > INVERTIBLE or 4 * np.square(size * noise).sum() > factor.smallest:
        return False
    return not may_be_marginal(1 / factor.smallest, size**2 * system.problem.noise)


def solve_rows_in_blocks(problem: RidgeProblem, alpha: float) -> Solution | None:
    """The same on the n×n side."""
    damping = problem.damping(alpha)
    system = plain_system(problem, damping)
    if system is None or not suits_every_target(system, problem.noise if alpha else problem.at_input_precision().noise):
        return None
    dual, mix = system.factor.solve(problem.targets), _signs(problem.targets.shape[1])
    # The fit of the combination comes first, so that the gate costs no pass over the coefficients.
    y, combined = (problem.targets @ mix)[:, None], (dual @ mix)[:, None]
    u = problem.A.transposed_times(combined) * np.square(problem.size / system.scale[0])[:, None]
    least = (damping / system.scale[0]) ** 2 * (y * combined).sum(axis=0)
    if not judge(problem, y, u, damping, least).is_final.all():
        return None
    if solution := system.solution(dual):
        solution.attributes = {} if alpha else {"rank_": problem.n_rows - problem.X.centred}
        solution.route = f"{routes.ROW_GRAM}/{routes.BLOCKED_CHOLESKY}"
    return solution
