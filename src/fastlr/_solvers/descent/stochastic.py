"""Stochastic gradient descent: routes a fit or one more epoch, and checks that a fit really got there."""

import numpy as np

from fastlr._core.data import Dataset, Floats
from fastlr._solvers import plan
from fastlr._solvers.descent.automatic import continue_automatically, descend_automatically
from fastlr._solvers.descent.conjugate import conjugate_descent
from fastlr._solvers.descent.messages import COLLINEAR, out_of_epochs, stalled
from fastlr._solvers.descent.quadratic import from_moments, moments_are_cheaper
from fastlr._solvers.descent.sample import Sample
from fastlr._solvers.descent.scheduled import descend_on_schedule
from fastlr._solvers.descent.short_chunk import continue_chunk_automatically, continue_chunk_on_schedule
from fastlr._solvers.descent.state import State, StochasticOptions
from fastlr._solvers.descent.stopping import Stopping

# How far R² may fall short of the best without a warning. A fixed schedule keeps its noise, and so gets more.
_SHORTFALL = 1e-3
_SCHEDULED_SHORTFALL = 0.05
_CHECK_EPOCHS = 200
_CHECK_TOL = 1e-10
# The check may always cost this many passes over the rows.
_CHECK_BUDGET = 8
_NEGLIGIBLE_PRODUCTS = 1e8


def fit_sgd(data: Dataset, options: StochasticOptions, stopping: Stopping, start: Floats) -> tuple[State, str | None]:
    """The fitted state, and the text of a ConvergenceWarning if one is due. `start` ends with the intercept."""
    sample, state = Sample(data, options.n_jobs), State(start)
    fixed = options.eta0 is not None
    state.observe(sample, with_spread=not fixed)
    with np.errstate(over="ignore", invalid="ignore"):
        descend = descend_on_schedule if fixed else descend_automatically
        converged = descend(sample, options, state, stopping)
    if stopping.tol is None:
        return state, None
    if not converged:
        return state, out_of_epochs(stopping.max_iter, stopping.tol, fixed=fixed)
    if stopping.held_out:  # To stop short of the best fit is then the point.
        return state, None
    return state, _shortfall_warning(sample, options, state.answer, len(state.losses))


def continue_sgd(data: Dataset, options: StochasticOptions, state: State) -> None:
    """Advances `state` by one epoch over the data. Its arrays are replaced, never written to."""
    with np.errstate(over="ignore", invalid="ignore"):
        if plan.skips_absent_columns(data.X, is_automatic := options.eta0 is None):
            if is_automatic and state.updates and state.mean is not None:
                continue_chunk_automatically(data, options, state)
                return
            if not (is_automatic or options.l1) and options.average_from is None:
                continue_chunk_on_schedule(data, options, state)
                return
        sample = Sample(data, options.n_jobs)
        state.observe(sample, with_spread=options.eta0 is None)
        if options.eta0 is None:
            continue_automatically(sample, options, state)
        else:
            descend_on_schedule(sample, options, state, Stopping(1, None))


def _shortfall_warning(sample: Sample, options: StochasticOptions, answer: Floats, epochs: int) -> str | None:
    """Along a nearly flat direction, a loss far above the best has almost no slope, so descent stops early.

    A penalty bounds such directions. Without one, the moments reveal them, where they are cheap enough.
    """
    n, p = sample.matrix.n_rows, sample.n_features
    cheap = p <= n and n * p * p < _NEGLIGIBLE_PRODUCTS
    if options.l1 or options.l2 or not (cheap or moments_are_cheaper(sample, _CHECK_BUDGET + 2 * epochs)):
        return None
    loss = from_moments(sample, options.fit_intercept)
    if not loss.y_scale:
        return None
    best = conjugate_descent(loss, sample, _CHECK_EPOCHS, _CHECK_TOL)
    if best.ending == "collinear":
        return COLLINEAR
    u = answer[:-1] * loss.spread / loss.y_scale
    mean_error = (answer[-1] + loss.centre @ answer[:-1] - loss.y_centre) / loss.y_scale
    shortfall = 1 + u @ (loss.product(u) - 2 * loss.xy) + mean_error**2 - best.unexplained[-1]
    fixed = options.eta0 is not None
    return stalled(shortfall, fixed=fixed) if shortfall > (_SCHEDULED_SHORTFALL if fixed else _SHORTFALL) else None
