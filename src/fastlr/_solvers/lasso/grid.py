"""Grids of alphas."""

from typing import Any

import numpy as np

from fastlr._core.data import Floats
from fastlr._kernels import CancellationToken
from fastlr._solvers.lasso.blocks.problem import leaders, problem_of
from fastlr._solvers.lasso.driver import follow_path
from fastlr._solvers.lasso.problem import Mask, Problem, Scaling

_USUAL_EPS = 1e-3
_NEGLIGIBLE_L2 = 1e-2  # on a unit column, where it shrinks the coefficient by 1%
_LARGEST = np.finfo(np.float64).max


def alpha_grid(scaling: Scaling, alphas: Any, eps: float | None) -> Floats:
    """The user's alphas, or a count of them down from the least that gives zeros; in decreasing order."""
    if np.ndim(alphas):
        return np.ascontiguousarray(np.sort(np.asarray(alphas, dtype=np.float64))[::-1])
    if scaling.options.l1_ratio == 0:
        raise ValueError(
            "With l1_ratio=0 no alpha sets every coefficient to zero, so an automatic grid has no start. "
            "Pass an array of alphas, or use RidgeCV."
        )
    problems = (problem_of(scaling.design, target, scaling.options) for target in _leading_targets(scaling))
    tops, bottoms = zip(*(_span(problem, eps) for problem in problems), strict=True)
    top = max(tops)
    if top == 0:
        return np.full(alphas, np.finfo(np.float64).resolution)
    bottom = max(bottoms[tops.index(top)], 5e-324)
    grid: Floats = np.exp(np.linspace(np.log(top), np.log(bottom), alphas))
    grid[0] = top
    return grid


def _leading_targets(scaling: Scaling) -> list[int]:
    """Those whose path may start highest. To tell that, unpenalised columns or bounds that exclude zero need a fit."""
    scales, varies = scaling.design.scales, scaling.design.varies
    if scaling.options.has_blocks:
        return list(leaders(scaling))
    if len(scales.xy) == 1 or scaling.rest is not None or not varies.any() or not scaling.l1_rates[varies].all():
        return list(range(len(scales.xy)))
    pulls, rates = scaling.entry_thresholds(scales.xy, varies)
    with np.errstate(over="ignore"):
        tops = (pulls / rates).max(axis=1) * scales.y_scale
    return [int(tops.argmax())]


def _span(problem: Problem, eps: float | None) -> tuple[float, float]:
    penalised = problem.design.varies & (problem.l1_rates > 0)
    if not penalised.any():
        return 0.0, 0.0
    top, pull, rate = problem.entry_scales(_gradient_of_unpenalised_fit(problem, penalised), penalised)
    with np.errstate(over="ignore", divide="ignore"):
        top = min(float(top), _LARGEST)
        if eps is not None:
            return top, top * eps
        # Go as far down for the most heavily penalised column as one would for standardised columns.
        bottom = min(_USUAL_EPS * pull / rate, _NEGLIGIBLE_L2 / problem.l2_rates[penalised].max())
    return top, float(bottom)


def _gradient_of_unpenalised_fit(problem: Problem, penalised: Mask) -> Floats:
    if problem.rest is None and (penalised == problem.design.varies).all():
        return problem.xy
    token = CancellationToken()
    (fit,) = follow_path(problem, np.array([_LARGEST]), token)
    coef = np.zeros(len(problem.xy))
    coef[fit.columns] = fit.coefs[0]
    return problem.gradient_at(coef, token)
