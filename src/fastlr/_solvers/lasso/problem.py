"""The user's problem restated for columns and a target of unit norm, as the kernels take it."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import EPSILON, Floats, Indices
from fastlr._core.moments.table import MomentTable, Scaled
from fastlr._kernels import BlockPenalty, CancellationToken, Penalty, unit_rates
from fastlr._solvers.lasso.box import Box

Mask = NDArray[np.bool_]
# The values, rows and starts of some columns, their means and the root weights, as `ResidualSolver` takes them.
Stored = tuple[Floats, Indices | None, Indices, Floats, Floats | None]

LARGEST_RATE = 1e300
_LARGEST_EXACT_SUPPORT = 8192
_ALWAYS_EXACT_COLUMNS = 512
_LARGEST_REST = 1e100  # whose square, times a penalty, is finite
_REST_ROUNDING = 1e-12


@dataclass(slots=True, eq=False)
class Solved:
    """Finished solutions for consecutive alphas: unit coefficients over `columns`, and relative gaps."""

    positions: slice
    columns: Indices
    coefs: Floats
    gaps: Floats
    iterations: Indices
    route: str


def gradient_error(coef: Floats) -> float:
    """A bound on the error of a float64 gradient at these unit coefficients."""
    return 16 * EPSILON * (1 + float(np.abs(coef).sum()))


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class LassoOptions:
    """Everything about a fit but the data and alpha."""

    l1_ratio: float
    fit_intercept: bool
    standardize: bool
    bounds: Floats | None = None  # the lower ones, then the upper
    penalty_factor: Floats | None = None
    groups: Indices | None = None  # a number for each column
    multi_task: bool = False
    tol: float = 1e-10
    max_iter: int = 100_000
    n_jobs: int | None = None

    @property
    def has_blocks(self) -> bool:
        return self.multi_task or self.groups is not None


class Subproblem(Protocol):
    """A way to solve over some of the columns and to check the result against all of them."""

    columns: Indices
    route: str

    def window(self) -> int:
        """How many alphas are worth solving between two checks."""

    def focus(self, alphas: Floats, coefs: Floats, gradients: Floats, ahead: Floats) -> tuple[Floats, int]:
        """Chooses `columns` for the alphas `ahead`, given the last results that were checked.

        Returns coefs[0] over the new columns, and how many new columns violate its optimality conditions.
        """

    def solve(self, alphas: Floats, start: Floats, goal: float, max_iter: int) -> tuple[Floats, Indices, bool]:
        """Coefficients over `columns` and iterations taken, for the first alpha at least; and whether float64 was
        enough for the last of them.
        """

    def evaluate(self, coefs: Floats) -> tuple[Floats, Floats]:
        """The gradient over all columns and the residual sum of squares, for each row of `coefs`."""


class Columns(Protocol):
    """A working set's own copy of its columns. Costs are in the time that an epoch takes for one sparse entry."""

    @property
    def epoch_cost(self) -> float: ...

    @property
    def gram_cost(self) -> float: ...

    def assign(self, columns: Indices, changed: Indices) -> None:
        """Takes these columns, which differ from the last only in the places that are `changed`."""

    def gram_rows(self, places: Indices) -> Floats: ...

    def stored(self) -> Stored: ...

    def evaluate(self, coefs: Floats) -> tuple[Floats, Floats]:
        """As a `Subproblem` does."""


class Design(Protocol):
    """The data of a fit, for any number of targets and penalties."""

    cost: float  # of a path

    scales: Scaled
    varies: Mask

    def share_gram(self, n_targets: int, n_alphas: int) -> None:
        """Forms `scales.gram`, if there is none and so many solves repay it."""

    def subproblem(self, problem: "Problem", columns: Indices, token: CancellationToken) -> Subproblem:
        """One whose columns include `columns`."""

    def columns(self) -> Columns:
        """None so far, with a target of zeros."""

    def accurate_table(self, columns: Indices) -> tuple[Indices, MomentTable]:
        """Some columns that include `columns`, and their moments with the targets."""


class Scaling:
    """What the targets of a design share: the columns' units, and the penalty per unit of alpha at this `y_scale`.

    `rest` is the solution at an infinite penalty, if bounds keep that from being zero.
    """

    def __init__(self, design: Design, options: LassoOptions, y_scale: float = 1.0) -> None:
        scales = design.scales
        self.design, self.options, self.y_scale = design, options, y_scale
        self.x_scale = np.where(design.varies, scales.x_scale, 1.0)
        self.x_std = np.where(scales.x_std > 0, scales.x_std, 1.0) if options.standardize else None
        self.l1_rates, self.l2_rates = unit_rates(
            self.x_scale, self.x_std, options.penalty_factor, options.l1_ratio, y_scale
        )
        self.box = None if options.bounds is None else Box(options.bounds, self.x_scale, self.y_scale, design.varies)
        self.rest = self.box.rest if self.box and self.box.rest.any() else None
        self.penalty = Penalty(self.l1_rates, self.l2_rates, self.box.inner if self.box else None)

    def entry_thresholds(self, gradient: Floats, penalised: Mask) -> tuple[Floats, Floats]:
        """How hard the gradient pulls each penalised column from its rest, and how hard an alpha of 1 holds it."""
        pulls, rates = np.abs(gradient), self.l1_rates
        if box := self.box:
            is_free = np.where(gradient > 0, box.inner[1] > np.abs(box.rest), box.inner[0] < -np.abs(box.rest))
            with np.errstate(over="ignore"):
                pulls, rates = pulls * is_free, np.minimum(rates + self.l2_rates * np.abs(box.rest), LARGEST_RATE)
        return pulls[..., penalised], rates[penalised]

    def to_unit(self, coef: Floats, y_scales: Floats) -> Floats:
        """Starting points from rows of coefficients in the user's units, or zeros for those that are far off."""
        with np.errstate(all="ignore"):
            start = np.where(self.design.varies, coef * self.x_scale / y_scales, 0.0)
        return np.ascontiguousarray(np.where(np.abs(start).max(axis=-1, keepdims=True) < 1e3, start, 0.0))

    def convert(self, columns: Indices | slice, coefs: Floats, inner: Floats, y_mean: Floats | float) -> Floats | float:
        """Turns unit coefficients times their target's scale into the user's, in place. Returns the intercepts.

        `inner` holds the same in the units of the box.
        """
        if self.box:
            coefs[:] = self.box.restored(coefs / self.x_scale[columns], inner, columns)
        else:
            coefs /= self.x_scale[columns]
        if not self.options.fit_intercept:
            return 0.0
        intercepts: Floats = y_mean - np.einsum("...j,j->...", coefs, self.design.scales.x_mean[columns])
        return intercepts


class Problem(Scaling):
    """One target of a design, by default in units of its own scale."""

    def __init__(self, design: Design, target: int, options: LassoOptions, y_scale: float | None = None) -> None:
        y_scale = float(design.scales.y_scale[target]) if y_scale is None else y_scale
        super().__init__(design, options, y_scale or 1.0)
        self.target, self.targets, self.xy = target, range(target, target + 1), design.scales.xy[target]
        self.certifier: Penalty | BlockPenalty = self.penalty
        if self.rest is not None and np.abs(self.rest).max() > _LARGEST_REST:
            raise ValueError(
                f"The bounds of coefficient {np.abs(self.rest).argmax()} make its term over {_LARGEST_REST:g} times as "
                "large as y. Give the bounds in the units of coef_."
            )
        self.can_enter = design.varies if y_scale or self.rest is not None else np.zeros(len(self.xy), bool)

    @property
    def largest_exact_support(self) -> int:
        """Beyond so many non-zero coefficients, the exact route costs too much. On few columns it never does."""
        return len(self.xy) if len(self.x_scale) <= _ALWAYS_EXACT_COLUMNS else _LARGEST_EXACT_SUPPORT

    def gaps(self, alphas: Floats, columns: Indices, coefs: Floats, gradients: Floats, rss: Floats) -> Floats:
        """The certifier's, beyond the rounding of terms that their bounds may make far larger than y."""
        gaps: Floats = self.certifier.gaps(alphas, columns, coefs, gradients, rss)
        if self.rest is not None:
            gaps = np.maximum(gaps - _REST_ROUNDING * (np.abs(self.rest).sum() + rss), 0.0)
        return gaps

    def penalty_of(self, columns: Indices) -> Penalty:
        return Penalty(self.l1_rates[columns], self.l2_rates[columns], self.bounds_of(columns))

    def bounds_of(self, columns: Indices) -> Floats | None:
        return self.box.inner.take(columns, axis=1) if self.box else None

    def entry_scales(self, gradient: Floats, penalised: Mask) -> tuple[float, float, float]:
        """The alpha at which the first penalised column leaves its rest; the strongest pull; and the highest rate."""
        pulls, rates = self.entry_thresholds(gradient, penalised)
        with np.errstate(over="ignore"):
            return (pulls / rates).max(), pulls.max(), rates.max()

    def within_bounds(self, coef: Floats) -> Floats:
        return self.box.clip(coef) if self.box else coef

    def strengths(self, alpha: float, columns: Indices) -> Floats:
        """The L1 and the L2 penalty of each of the columns."""
        with np.errstate(over="ignore"):
            return np.minimum(alpha * np.array([self.l1_rates[columns], self.l2_rates[columns]]), LARGEST_RATE)

    def gradient_at(self, coef: Floats, token: CancellationToken) -> Floats:
        """Over all columns, for unit coefficients over all columns."""
        if not coef.any():
            return self.xy.copy()
        part = self.design.subproblem(self, np.flatnonzero(coef), token)
        gradient: Floats = part.evaluate(coef[None, part.columns])[0][0]
        return gradient

    def by_target(self, entries: Indices, coefs: Floats) -> tuple[Indices, Floats]:
        """The columns that the targets share, and the coefficients by target, alpha and column."""
        count = len(self.targets)
        width = len(entries) // count
        return entries[:width], coefs.reshape(len(coefs), count, width).swapaxes(0, 1)

    def to_user(self, target: int | slice, columns: Indices, coefs: Floats) -> tuple[Floats, Floats | float]:
        """The coefficients over `columns` and the intercepts of one target or several, in the user's units."""
        scaled = coefs * self.y_scale
        return scaled, self.convert(columns, scaled, coefs, self.design.scales.y_mean[target, None])
