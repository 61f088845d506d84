"""Least squares and ridge on the moments of factors, without a dense table of their levels."""

import numpy as np

from fastlr._core import routes
from fastlr._core.data import ldexp
from fastlr._core.levels.moments import LevelMoments
from fastlr._core.precision import LARGEST_PENALTY, NEGLIGIBLE_PENALTY
from fastlr._solvers.least_squares.levels.dependencies import Dependencies
from fastlr._solvers.least_squares.levels.within import Within
from fastlr._solvers.least_squares.normal_equations import solve_normal_equations
from fastlr._solvers.solution import GATE_WARNING, Solution

_HELD = 1e40  # times the total weight


def solve_by_levels(
    moments: LevelMoments, alpha: float, standardize: bool, fit_intercept: bool, n_jobs: int | None
) -> Solution:
    """As `solve_least_squares`. A level that is no term is held at zero by an overwhelming penalty."""
    numeric, p, terms = moments.numeric, moments.numeric.n_features, moments.terms
    is_term = np.zeros(moments.n_slots, bool)
    is_term[terms] = True
    held = np.where(is_term[p:] | (moments.counts == 0), 0.0, _HELD * numeric.stored.weight)
    deviations = moments.means_and_deviations()[1]
    metric = np.where(deviations > 0, deviations, 1.0) if standardize else np.ones(moments.n_slots)
    with np.errstate(over="ignore"):
        penalty = np.minimum(ldexp(alpha * metric[p:] ** 2, -numeric.units.weights), LARGEST_PENALTY)
    within = Within(moments, np.where(is_term[p:], penalty, held), fit_intercept, n_jobs)
    amounts = numeric.stored_penalty(alpha, standardize) * np.ones(p) if alpha else None
    fit = solve_normal_equations(within.table.stored, True, amounts, False, n_jobs)

    # An answer has a row for each slot, and one for the constant beside the centred columns.
    full, least = within.with_ones(np.vstack([-fit.coef.T, np.eye(moments.n_targets)])), fit.residual_norm**2
    effects = within.effects(full)
    answer, passed = np.vstack([fit.coef.T, effects, full[moments.ones]]), within.passes(full, effects, least)
    rank = None
    # So small a penalty only chooses among equally good fits, which float64 cannot see in the equations.
    if (penalty <= NEGLIGIBLE_PENALTY * moments.weights[:, 0])[is_term[p:] & (moments.counts > 0)].any() or not alpha:
        dependencies = Dependencies(Within(moments, held, fit_intercept, n_jobs) if alpha else within, is_term)
        metric[:p] *= ldexp(1.0, np.clip(-numeric.units.features, -300, 300))
        shortest, moved = dependencies.shortest(answer, metric * is_term), full.copy()
        moved[:p], moved[moments.ones], rank = -shortest[:p], shortest[-1], dependencies.rank
        shortest[p:-1] = within.effects(moved, shortest[p : p + within.equations.n_inner])
        if within.passes(moved, shortest[p:-1], least):
            answer, full = shortest, moved

    units, slots = numeric.units, answer[:-1].T
    coef = np.hstack([units.coef(slots[:, :p]), units.target(slots[:, p:])])[:, terms]
    intercept = units.target(within.intercepts(full))
    if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
        raise ValueError("The coefficients are too large for float64. Bring X and y to closer scales.")
    warning, route = None if passed and fit.passed else GATE_WARNING, f"{routes.LEVEL_SUMS}/{within.equations.route}"
    return Solution(np.ascontiguousarray(coef), intercept, {} if alpha else {"rank_": rank}, warning, route=route)
