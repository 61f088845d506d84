"""Least squares and ridge from a table of moments.

An answer that fails the gate goes from a float64 factor to elimination throughout, and then to a last resort. That also
takes an answer which leans on directions near the rounding level.
"""

from dataclasses import dataclass, replace

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Floats
from fastlr._core.linalg import eigen, reciprocal
from fastlr._core.moments.factor import TableFactor
from fastlr._core.moments.table import MomentTable
from fastlr._core.precision import REFINABLE
from fastlr._kernels import LeastNorm, answers_hold_out, damped_cells, least_clear_eigenvalue, quick_solver, settles_all
from fastlr._solvers.least_squares.elimination import SMALL, eliminate, usable_factor


@dataclass(slots=True, eq=False)
class NormalFit:
    """One row per target. `residual_norm` is the root of the objective at `coef`, the penalty included."""

    coef: Floats
    intercept: Floats
    residual_norm: Floats
    passed: bool
    rank: int
    route: str


def solve_normal_equations(
    table: MomentTable,
    fit_intercept: bool,
    penalty: float | Floats | None = None,
    standardize: bool = False,
    n_jobs: int | None = 1,
    factor: TableFactor | None = None,
) -> NormalFit:
    """Minimises RSS + Σ penalty·coef², with the least norm if that leaves a choice.

    `standardize` multiplies each penalty by its feature's variance, or without one takes the norm in standard
    deviations. `factor` is the table's own, if at hand.
    """
    system, freedom = table if fit_intercept else table.about_origin(), table.n_rows - fit_intercept
    rounding = table.rounding if penalty is None else None
    if penalty is not None:
        system = system.penalised(table.stored_penalty(penalty, standardize))
    p, n_targets = table.shape
    has_own_norm = standardize and penalty is None
    # The steps below, at the lowest latency.
    if p <= SMALL and table.exponents is None and not (routes.forced or has_own_norm):
        solver = quick_solver(system.cells, rounding, freedom, factor if system is table else None)
        coef, intercept, norm, passed = solver.finish(None)
        if passed and not solver.is_marginal:
            return NormalFit(coef, intercept, norm, True, solver.rank, _route_of(solver))

    stored, units = system.stored, table.units
    metric = _relative_spreads(table) if has_own_norm else units.metric
    factor = usable_factor(stored, rounding, factor if system is table else None, REFINABLE, n_jobs)
    for settled in (factor, None) if factor else (None,):
        if settled and n_targets == 1 and settles_all(settled, rounding):
            solver = quick_solver(stored.cells, rounding, freedom, settled)
        else:
            solver = eliminate(LeastNorm, stored, rounding, freedom, settled)
        fit = NormalFit(*solver.finish(metric), solver.rank, _route_of(solver))
        if fit.passed:
            break
    fit.passed &= routes.forced.isdisjoint([routes.DAMPED, routes.TRUNCATED])
    if solver.is_marginal or not fit.passed:
        _try_last_resort(stored, fit, fit.passed and rounding is not None and rounding.max() > 1e-9, n_jobs)
    fit.coef, fit.intercept = units.coef(fit.coef), units.target(fit.intercept)
    fit.residual_norm = units.norm(fit.residual_norm)
    if not (np.isfinite(fit.coef).all() and np.isfinite(fit.intercept).all()):
        raise ValueError("The coefficients are too large for float64. Bring X and y to closer scales.")
    return fit


def _relative_spreads(table: MomentTable) -> Floats:
    """A constant column keeps a scale of 1, as StandardScaler has it."""
    spreads = np.where(table.std > 0, table.std, 1.0)[: table.n_features]
    spreads = table.units.inverse.feature(spreads)
    return np.maximum(spreads / spreads.max(), 2.0**-300)


def _route_of(solver: LeastNorm) -> str:
    return routes.CHOLESKY if solver.settled else routes.ELIMINATION


def _try_last_resort(system: MomentTable, fit: NormalFit, has_small_floats: bool, n_jobs: int | None) -> None:
    """Changes the fit for each target that failed the gate, or that gains enough."""
    route = routes.choose(routes.TRUNCATED if has_small_floats else routes.DAMPED, routes.DAMPED, routes.TRUNCATED)
    coef, intercept, passed = _truncated(system) if route == routes.TRUNCATED else _damped(system, n_jobs)
    objective = system.squared_residuals(coef)
    yields = ~(fit.passed & answers_hold_out(system.cells, fit.coef, coef))
    fit.coef[yields], fit.intercept[yields], fit.residual_norm[yields] = (
        coef[yields],
        intercept[yields],
        np.sqrt(objective[yields]),
    )
    fit.passed |= passed
    fit.route = route if yields.any() else fit.route


def _damped(system: MomentTable, n_jobs: int | None) -> tuple[Floats, Floats, bool]:
    """Adds each column's noise to its penalty, which holds back what float64 cannot evaluate."""
    damped = replace(system, cells=damped_cells(system.cells))
    factor = usable_factor(damped, None, None, REFINABLE, n_jobs)
    coef, intercept, _, passed = eliminate(LeastNorm, damped, None, 0, factor, keeps_all=True).finish(None)
    return coef, intercept, passed


def _truncated(system: MomentTable) -> tuple[Floats, Floats, bool]:
    """Fits on the principal directions that stand clear of the input's rounding."""
    scale, mean = reciprocal(system.noise(system.rounding)), system.mean
    values, vectors = eigen(system.gram * np.outer(scale, scale))
    is_clear = values > least_clear_eigenvalue(values[-1])
    directions = vectors[:, is_clear] * scale[:, None]
    coef = np.ascontiguousarray((system.cross.T @ directions / values[is_clear]) @ directions.T)
    return coef, mean[len(scale) :] - coef @ mean[: len(scale)], True
