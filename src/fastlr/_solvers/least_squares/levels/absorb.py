"""Least squares with factors whose effects are fitted exactly, but are no coefficients."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Floats
from fastlr._core.levels.encoding import Absorbed
from fastlr._core.levels.moments import LevelMoments
from fastlr._core.moments.table import MomentTable
from fastlr._kernels import peel_singletons
from fastlr._solvers.least_squares.levels.within import Within
from fastlr._solvers.solution import GATE_WARNING, Solution


def solve_absorbed(
    moments: LevelMoments,
    columns: list[int],
    solve: Callable[[MomentTable], Solution],
    fit_intercept: bool,
    n_jobs: int | None,
) -> tuple[Solution, Absorbed]:
    """`solve` fits a table, with an intercept. Without one here, the first of the `columns` carries the constant."""
    assert moments.coding
    spans = {column: span for column, span in moments.coding.spans.items() if column in columns}
    own = moments.absorbing([f for f, column in enumerate(moments.coding.spans) if column in columns])
    within = Within(own, np.zeros(len(own.sums)), True, n_jobs, refines=not moments.read_exactly)
    if moments.read_exactly and not within.is_accurate:
        return solve_absorbed(
            replace(moments.read_exactly(), terms=moments.terms), columns, solve, fit_intercept, n_jobs
        )
    solution, units = solve(within.table), own.numeric.units
    coef = units.inverse.coef(solution.coef)
    full = within.with_ones(np.vstack([-coef.T, np.eye(own.n_targets)]))
    found, intercepts = within.effects(full), within.intercepts(full)
    if not within.passes(full, found, within.table.stored.squared_residuals(coef)):
        solution.warning = GATE_WARNING

    effects, is_kept = np.zeros((len(moments.sums), own.n_targets)), np.zeros(len(moments.sums), bool)
    (counts, singletons), all_weights = _without_singletons(own), own.level_weights()
    for span, at in zip(spans.values(), own.spans, strict=True):
        weights, values = all_weights[at.start : at.stop], found[at.start : at.stop]
        mean = np.einsum("l,lk->k", weights, values) / own.numeric.stored.weight
        effects[span.start : span.stop] = (values - mean) * (weights > 0)[:, None]
        is_kept[span.start : span.stop] = counts[at.start : at.stop] > 0
        intercepts += mean
    if not fit_intercept:
        effects[spans[columns[0]].start : spans[columns[0]].stop] += intercepts
    solution.coef, solution.intercept = solution.coef[:, : moments.n_features], units.target(intercepts) * fit_intercept
    solution.moments, solution.route = None, f"{routes.LEVEL_SUMS}/{within.equations.route}"

    weights, sums = singletons[:, -1], singletons[:, :-1]
    left = own.numeric.stored.weight - weights.sum()
    squares = own.numeric.squares[own.numeric.n_features :] - np.einsum("ik,ik,i->k", sums, sums, 1 / weights)
    squares -= sums.sum(axis=0) ** 2 / left if left > 0 else squares
    return solution, Absorbed(
        columns=columns,
        effects=units.target(effects.T).T,
        within=within.table,
        inner=within.inner[:, 0, : own.ones].copy(),
        is_kept=is_kept,
        n_kept=own.n_rows - len(singletons),
        log_weight=own.numeric.log_weight - float(np.log(units.weight(weights)).sum()),
        total_norms=np.sqrt(np.maximum(squares, 0.0)),
    )


def _without_singletons(moments: LevelMoments) -> tuple[Floats, Floats]:
    """The rows left in each level once none is alone in any; and of each row that went, the centred targets times its
    weight, then that weight.
    """
    sums, spans = moments.sums[:, 0, moments.numeric.n_features : moments.ones + 1], moments.spans
    if not (moments.counts == 1).any():
        return moments.counts, sums[:0]
    totals, levels = np.zeros((len(sums), 1 + len(spans) + sums.shape[1])), np.arange(len(sums), dtype=np.float64)
    totals[:, 0], totals[:, 1 + len(spans) :] = moments.counts, sums
    for f, (block, span) in enumerate(zip(moments.pairs, spans, strict=True)):
        own = slice(span.start, span.stop)
        totals[own, 1 + f] = moments.counts[own] * levels[own]
        if f:
            counts = block.matrix(-1)
            totals[: span.start, 1 + f] = counts.T @ levels[own]
            for g, other in enumerate(spans[:f]):
                totals[own, 1 + g] = counts @ (levels * (other.start <= levels) * (levels < other.stop))[: span.start]
    rows = peel_singletons(totals, len(spans))[:, 1 + len(spans) :]
    return totals[:, 0], rows[rows[:, -1] > 0]
