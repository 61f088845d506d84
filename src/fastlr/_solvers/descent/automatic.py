"""Stochastic descent that chooses its own rates, in standardised coordinates.

Plain stochastic steps stall at a noise floor. After two plain epochs, each step is therefore corrected by the
full gradient at an earlier point, the reference, as in SVRG. The noise then vanishes at the optimum, so the rate
need not decay, a lasso gets exact zeros, and the gradient can certify the answer.
"""

from dataclasses import dataclass

import numpy as np

from fastlr._core.data import Floats
from fastlr._core.linalg import inner
from fastlr._core.precision import FAR_FOR_PRODUCTS
from fastlr._kernels import Field
from fastlr._solvers.descent.epochs import Epoch, Epochs
from fastlr._solvers.descent.quadratic import standard_scale
from fastlr._solvers.descent.sample import Sample
from fastlr._solvers.descent.state import State, StochasticOptions
from fastlr._solvers.descent.stopping import Progress, Stopping

_LOSS_ROUNDING = 1e-12
_SLOPE_ROUNDING = 1e-14
# Chains run on separate threads. Each needs this many cells to be worth starting a thread for, and this many
# rows per column, and per unit of peak curvature, to converge in an epoch.
_CHAIN_CELLS = 1 << 20
_CHAIN_ROWS_PER_COLUMN = 100
_CHAIN_ROWS_PER_PEAK = 8
_MOST_CHAINS = 8
_MOST_ANNEALING = 14  # by which a rate is divided over an epoch


@dataclass(slots=True, eq=False)
class _Point:
    """`slope` is the smallest subgradient of the whole objective; `gradient` leaves out the penalty."""

    u: Floats
    loss: float
    gradient: Floats
    slope: Floats


class _Standardised:
    """Sets up the epochs' fields so that every column, and y, has unit spread. The intercept is last."""

    def __init__(self, sample: Sample, options: StochasticOptions, state: State) -> None:
        assert state.mean is not None
        assert state.std is not None
        self.epochs = epochs = Epochs(sample, options, state)
        self.fields = fields = epochs.fields
        mean, std, spread = state.mean, state.std, sample.spread
        centre = middle = mean * options.fit_intercept
        if epochs.very_sparse:
            middle[:-1] *= (2 * sample.stored > sample.n_rows) & (np.abs(mean) > std)[:-1]
            # To centre a column fills it in, in a copy of X. A few small offsets are left to the intercept.
            is_near = (middle != 0) & (np.abs(middle) < FAR_FOR_PRODUCTS * std)
            is_near[-1] = False
            if np.square(middle[is_near] / std[is_near]).sum() < (sample.n_features + sample.absent.count) / 8:
                centre = np.where(is_near, 0.0, middle)
        self.centre, self.y_centre = centre[:-1], float(centre[-1])
        self.y_scale = float(np.hypot(std[-1], mean[-1] - centre[-1])) or 1.0
        data_scale = standard_scale(mean[:-1], std[:-1], middle[:-1])
        # An L2 penalty adds to a column's curvature, so it counts as spread.
        self.scale = np.hypot(data_scale, options.l2**0.5) if options.l2 else data_scale
        epochs.centre(self.centre)
        epochs.rule.update(y_shift=self.y_centre, y_scale=1 / self.y_scale)
        inverse = fields[Field.SCALE, :-1] = 1 / self.scale
        fields[Field.SCALE, -1] = options.fit_intercept
        if epochs.rule["penalised"]:
            fields[Field.L1, :-1] = np.minimum(options.l1 * inverse / self.y_scale, np.finfo(float).max ** 0.5)
            fields[Field.L2, :-1] = (options.l2**0.5 * inverse) ** 2
        self.free = fields[Field.SCALE] > 0
        # Columns that are not centred share a direction with the intercept, along which the loss is flat. With a rate
        # so much higher, the intercept keeps up with them.
        offsets = (mean[:-1] - self.centre) * inverse * options.fit_intercept
        self.intercept_lead = 1 + inner(offsets, offsets) + sample.absent.offsets * options.fit_intercept
        curvature = np.count_nonzero(self.free) - float(fields[Field.L2].sum()) + self.intercept_lead - 1
        self.total_curvature = max(1.0, curvature + sample.absent.squares)

        # The most curvature that one row can give each column.
        farthest = spread.peak[:-1] + np.abs(spread.mean[:-1] - self.centre) * sample.top_weight**0.5
        self.peak = np.append((farthest * inverse) ** 2, sample.top_weight)
        self.peak *= epochs.rule["weight_scale"] / sample.weight_scale
        if options.l2:
            self.peak[:-1] += fields[Field.L2, :-1] * (1.0 if epochs.gaps is None else epochs.gaps)
        np.maximum(self.peak, 1.0, out=self.peak)

    def to_user(self, u: Floats) -> Floats:
        coef = u[:-1] * self.y_scale / self.scale
        return np.append(coef, self.y_centre + u[-1] * self.y_scale - inner(self.centre, coef))

    def from_user(self, point: Floats) -> Floats:
        coef = np.where(self.free[:-1], point[:-1] * self.scale, 0.0)
        return np.append(coef, point[-1] + inner(self.centre, point[:-1]) - self.y_centre) / self.y_scale

    def evaluate(self, u: Floats, loss: float, gradient: Floats) -> _Point:
        slope = gradient = gradient * self.free
        if self.epochs.rule["penalised"]:
            l1, ridge = self.fields[Field.L1], self.fields[Field.L2] * u
            loss += float(inner(l1, np.abs(u)) + inner(ridge, u) / 2)
            slope = gradient + ridge + np.where(u, np.copysign(l1, u), -np.clip(gradient, -l1, l1))
        return _Point(u, loss, gradient, slope)

    def run(self) -> tuple[_Point, Epoch]:
        """Takes an epoch, and evaluates the point that it started from."""
        start = self.fields[Field.SNAPSHOT] = self.fields[Field.COEF].copy()
        epoch = self.epochs.run()
        return self.evaluate(start, epoch.loss, epoch.gradient), epoch

    def loss_at(self, u: Floats) -> float:
        """The objective, from a pass of its own."""
        sample = self.epochs.sample
        origin, coef = sample.spread.origin, np.append(u[:-1] / self.scale, -1 / self.y_scale)
        offset = u[-1] + (origin - np.append(self.centre, self.y_centre)) @ coef
        squares = sample.gradient(origin)(np.append(coef, offset))[-2]
        return self.evaluate(u, squares / 2, np.zeros(len(u))).loss

    def set_reference(self, point: _Point) -> None:
        self.fields[Field.REFERENCE], self.fields[Field.FULL_GRADIENT] = point.u, point.gradient
        self.epochs.rule["variance_reduced"] = True

    def in_loss_units(self, loss: float) -> float:
        return loss * self.y_scale * self.y_scale


class _Rates:
    """Each column's rate: the common one, or less where a single row would make that overshoot.

    That is min(common, peak_rate / peak), where `peak` is the most curvature that one row gives the column.
    """

    def __init__(self, problem: _Standardised) -> None:
        epochs, sample = problem.epochs, problem.epochs.sample
        rows_needed = max(_CHAIN_ROWS_PER_COLUMN * sample.n_features, _CHAIN_ROWS_PER_PEAK * problem.peak.max())
        if epochs.options.seed is not None and not epochs.very_sparse:
            affordable = int(min(_MOST_CHAINS, sample.cells / _CHAIN_CELLS, sample.n_rows / rows_needed))
            epochs.chains = 1 << max(0, affordable.bit_length() - 1)
        # This balances the noise of the steps against the distance that they cover.
        updates = (epochs.state.updates + sample.n_rows) / epochs.chains
        self.problem, self.highest = problem, 0.5 / problem.total_curvature
        self.common, self.peak_rate = min(self.highest, (problem.total_curvature * updates) ** -0.5), 1.0
        self.growth = 2.0
        self.multiply(1.0)

    def multiply(self, factor: float) -> None:
        self.common, self.peak_rate = min(self.highest, self.common * factor), min(1.0, self.peak_rate * factor)
        problem = self.problem
        limits = self.peak_rate / problem.peak * problem.free
        problem.fields[Field.RATE] = np.minimum(self.common, limits)
        problem.fields[Field.RATE, -1] = min(self.common * problem.intercept_lead, limits[-1])

    def slow_down_for_unshuffled_rows(self) -> None:
        """Starts so slowly that an epoch remembers its first rows, in case they differ from its last."""
        self.common = min(self.common, 1 / self.problem.epochs.sample.n_rows)
        self.multiply(1.0)

    def anneal(self) -> None:
        """For a fit that will end before any step is corrected, and so keeps the noise of its last rate."""
        epochs = self.problem.epochs
        if epochs.chains == 1 and not epochs.rule["penalised"]:
            epochs.rule.update(power=1.0, pace=min(self.common / 2, _MOST_ANNEALING / epochs.sample.n_rows))
            self.multiply(3.0)

    def after_overshoot(self) -> None:
        self.growth = 1.1
        self.multiply(0.5)

    def after_progress(self, old: _Point, new: _Point) -> None:
        """A slope that keeps its direction shows that the steps are too short, and not too noisy."""
        can_grow = self.common < self.highest or self.peak_rate < 1
        if can_grow and 2 * inner(new.slope, old.slope) > inner(old.slope, old.slope):
            self.multiply(self.growth)


def continue_automatically(sample: Sample, options: StochasticOptions, state: State) -> None:
    """Advances `state` by one plain epoch, at a rate that falls with the number of updates so far."""
    problem = _Standardised(sample, options, state)
    _Rates(problem)
    if state.updates:
        problem.fields[Field.COEF] = problem.from_user(state.current)
    start, epoch = problem.run()
    state.losses.append(problem.in_loss_units(start.loss))
    state.current = problem.to_user(problem.fields[Field.COEF])
    if epoch.n_averaged:
        state.add_to_average(problem.to_user(epoch.average), epoch.n_averaged)


def descend_automatically(sample: Sample, options: StochasticOptions, state: State, stopping: Stopping) -> bool:
    """Fits a `state` that has no updates yet.

    Tells whether every entry of the slope came within `tol` of zero, or the held-out rows stopped gaining.
    """
    problem, tol = _Standardised(sample, options, state), stopping.tol
    rates, coef = _Rates(problem), problem.fields[Field.COEF]
    progress = Progress(stopping, problem.y_scale, options.n_jobs)
    if state.current.any():
        coef[:] = problem.from_user(state.current)
    if options.seed is None:
        rates.slow_down_for_unshuffled_rows()
    elif stopping.max_iter <= 2:
        rates.anneal()
    best, ceiling, converged = None, np.inf, False
    for _ in range(stopping.max_iter):
        start, epoch = problem.run()
        state.losses.append(problem.in_loss_units(start.loss))
        if tol is not None and np.abs(start.slope).max() <= max(tol, _SLOPE_ROUNDING):
            coef[:], converged = start.u, True
            break
        if epoch.n_averaged:
            coef[:] = epoch.average
        if best is None:
            best, ceiling = start, start.loss
            continue
        # Each point must improve on the reference that led to it, which is two epochs older.
        overshot, ceiling = not start.loss <= ceiling + _LOSS_ROUNDING, best.loss
        if overshot:
            rates.after_overshoot()
            coef[:] = best.u
        elif start.loss <= best.loss + _LOSS_ROUNDING and not np.array_equal(start.u, best.u):
            rates.after_progress(best, start)
            best = start
        problem.set_reference(best)
        if stopping.held_out and progress.has_stalled(start.loss, problem.to_user(coef)):
            converged = True
            break
    # No epoch has judged the last point, and sorted rows can lead it astray.
    if best and not converged and options.seed is None and not problem.loss_at(coef) <= best.loss:
        coef[:] = best.u
    state.current = problem.to_user(coef)
    if epoch.n_averaged:
        state.add_to_average(state.current, epoch.n_averaged)
    return converged
