"""Stochastic descent with the user's own rates: the textbook steps, on the data as given."""

import numpy as np

from fastlr._core.data import Floats
from fastlr._kernels import Field
from fastlr._solvers.descent.epochs import Epochs
from fastlr._solvers.descent.messages import divergence_error
from fastlr._solvers.descent.sample import Sample
from fastlr._solvers.descent.state import State, StochasticOptions

_PATIENCE = 5  # epochs without progress that count as convergence
_EXPLOSION = 1e12


def descend_on_schedule(
    sample: Sample, options: StochasticOptions, state: State, max_iter: int, tol: float | None
) -> bool:
    """Advances `state`, and tells whether the loss stopped falling by `tol` times that of y's mean."""
    rate = options.eta0
    assert rate is not None
    epochs = Epochs(sample, options, state)
    fields, start = epochs.fields, state.answer
    fields[Field.SCALE], fields[Field.RATE], fields[Field.COEF] = 1.0, rate, state.current
    fields[Field.L1, :-1], fields[Field.L2, :-1] = options.l1, options.l2
    fields[Field.RATE, -1] *= options.fit_intercept
    progress = -np.inf if tol is None else tol * float(sample.spread.std[-1] ** 2) / 2
    best, relative_step, stale = np.inf, 0.0, 0
    losses: list[float] = []
    while len(losses) < max_iter and stale < _PATIENCE:
        fields[Field.SNAPSHOT] = state.answer
        epoch = epochs.run()
        losses.append(epoch.loss + _penalty(state.answer[:-1], options))
        state.current, relative_step = fields[Field.COEF].copy(), max(relative_step, epoch.relative_step)
        if epoch.n_averaged:
            state.add_to_average(epoch.average, epoch.n_averaged)
        if not losses[-1] <= _EXPLOSION * losses[0]:
            break
        stale = 0 if losses[-1] < best - progress else stale + 1
        best = min(best, losses[-1])
    # No step magnifies an error while this stays below 2.
    relative_step += rate * options.l2
    finite = np.isfinite(losses[-1]) and np.isfinite(state.current).all()
    if not finite or (relative_step > 2 and _has_grown(sample, start, state.current)):
        sample.data.refuse_non_finite()
        raise divergence_error(len(losses), "eta0", rate, rate / max(relative_step, 1.0))
    state.losses += losses
    return stale == _PATIENCE


def _penalty(coef: Floats, options: StochasticOptions) -> float:
    if not (options.l1 or options.l2):
        return 0.0
    return float(options.l1 * np.abs(coef).sum() + options.l2 / 2 * (coef @ coef))


def _has_grown(sample: Sample, start: Floats, end: Floats) -> bool:
    """Whether `end` fits clearly worse than both `start` and no model at all."""
    gradient = sample.gradient()
    zero, before, after = (gradient(np.insert(point, -1, -1.0))[-2] for point in (0 * start, start, end))
    return not after <= 2 * max(zero, before)
