"""Stochastic descent with the user's own rates: the textbook steps, on the data as given."""

import numpy as np

from fastlr._core.data import Floats
from fastlr._core.linalg import inner
from fastlr._kernels import Field
from fastlr._solvers.descent.epochs import Epochs
from fastlr._solvers.descent.messages import divergence_error
from fastlr._solvers.descent.sample import Sample
from fastlr._solvers.descent.state import State, StochasticOptions
from fastlr._solvers.descent.stopping import Progress, Stopping

_EXPLOSION = 1e12
# An adaptive rate is divided by this at each stall, until it is no more than the lowest. Both are scikit-learn's.
_SLOWDOWN = 5
_LOWEST_RATE = 1e-6
# While more of the steps than this have to be shortened, the rate is still too high for descent to settle.
_MOSTLY_WHOLE = 0.1


def descend_on_schedule(sample: Sample, options: StochasticOptions, state: State, stopping: Stopping) -> bool:
    """Advances `state`, and tells whether it stopped for want of progress."""
    assert options.eta0 is not None
    rate, epochs = options.eta0, Epochs(sample, options, state)
    fields, start = epochs.fields, state.answer
    fields[Field.COEF] = state.current
    progress = Progress(stopping, 0.0 if stopping.tol is None else sample.y_std, options.n_jobs)
    relative_step, has_stalled = 0.0, False
    losses: list[float] = []
    while len(losses) < stopping.max_iter and not has_stalled:
        epochs.rule["rate"], fields[Field.RATE, -1] = rate, rate * options.fit_intercept
        fields[Field.SNAPSHOT] = state.answer
        epoch = epochs.run()
        losses.append(epoch.loss + penalty_of(state.answer[:-1], options))
        state.current, relative_step = fields[Field.COEF].copy(), max(relative_step, epoch.relative_step)
        if epoch.n_averaged:
            state.add_to_average(epoch.average, epoch.n_averaged)
        if not (np.isfinite(losses[-1]) and losses[-1] <= _EXPLOSION * (losses[0] or np.inf)):
            break
        has_stalled = progress.has_stalled(losses[-1], state.answer)
        is_too_high = epoch.n_shortened > _MOSTLY_WHOLE * sample.n_rows
        if has_stalled and (is_too_high or (options.adaptive and rate > _LOWEST_RATE)):
            rate, has_stalled = rate / _SLOWDOWN if options.adaptive else rate, False
            progress.start_counting_again()
    # No step magnifies an error while this stays below 2.
    relative_step = (0.0 if options.guarded else relative_step) + options.eta0 * options.l2
    finite = np.isfinite(losses[-1]) and np.isfinite(state.current).all()
    if not finite or (relative_step > 2 and _has_grown(sample, start, state.current)):
        sample.data.refuse_non_finite()
        raise divergence_error(len(losses), "eta0", options.eta0, options.eta0 / max(relative_step, 1.0))
    state.losses += losses
    return has_stalled


def penalty_of(coef: Floats, options: StochasticOptions) -> float:
    lasso = options.l1 and options.l1 * np.abs(coef).sum()
    return float(lasso + (options.l2 and options.l2 / 2 * inner(coef, coef)))


def _has_grown(sample: Sample, start: Floats, end: Floats) -> bool:
    """Whether `end` fits clearly worse than both `start` and no model at all."""
    gradient = sample.gradient()
    zero, before, after = (gradient(np.insert(point, -1, -1.0))[-2] for point in (0 * start, start, end))
    return not after <= 2 * max(zero, before)
