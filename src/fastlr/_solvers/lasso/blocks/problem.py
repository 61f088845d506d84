"""A problem whose coefficients enter and leave in blocks. They are numbered target by target, then by column."""

from dataclasses import dataclass

import numpy as np

from fastlr._core.data import EPSILON, Floats, Indices
from fastlr._kernels import BlockPenalty, CancellationToken, Penalty
from fastlr._solvers.lasso.box import Box
from fastlr._solvers.lasso.problem import LARGEST_RATE, Columns, Design, LassoOptions, Mask, Problem, Scaling


@dataclass(slots=True, eq=False)
class Blocks:
    """Some of a problem's blocks, with their columns side by side. `entries` number their coefficients there."""

    numbers: Indices
    columns: Indices
    entries: Indices
    starts: Indices
    owners: Indices  # the place of each column's block
    bounds: Floats | None
    penalty: BlockPenalty

    def sums(self, values: Floats) -> Floats:
        """Over each block's columns, which are the last axis."""
        return np.add.reduceat(values, self.starts[:-1], axis=-1)


class BlockProblem(Problem):
    """Some `targets` of a design in one unit, with a share each. Block b is order[starts[b]:starts[b + 1]]."""

    def __init__(self, design: Design, targets: range, options: LassoOptions) -> None:
        y_scales, p = design.scales.y_scale[targets], len(design.varies)
        super().__init__(design, targets[0], options, float(np.hypot.reduce(y_scales)))
        self.targets, self.shares = targets, y_scales / self.y_scale if y_scales.any() else np.ones(len(targets))
        self.xy = (design.scales.xy[targets] * self.shares[:, None]).ravel()
        self.can_enter = self.can_enter[None].repeat(len(targets), axis=0).ravel()
        if options.bounds is not None:  # A constant column counts in its group's norm, so it needs its true size.
            self.box = Box(options.bounds, self.x_scale, self.y_scale, np.ones(p, bool))
            self.rest = self.box.rest if self.box.rest.any() else None

        groups = np.arange(p) if options.groups is None else options.groups
        self.root_sizes = np.sqrt(np.bincount(groups))[groups]
        self.l1_rates = np.minimum(self.l1_rates * self.root_sizes, LARGEST_RATE)
        # A column without an L1 penalty is no part of a norm.
        labels = np.where(self.l1_rates > 0, groups, np.arange(p, 2 * p))
        counts = np.bincount(labels)
        self.block_of, self.sizes = (counts > 0).cumsum()[labels] - 1, counts[counts > 0]
        self.order, self.starts = self.block_of.argsort(kind="stable"), _starts_of(self.sizes)
        self.penalty = Penalty(self.l1_rates, self.l2_rates, self.box.inner if self.box else None)
        self.certifier = BlockPenalty(self.penalty, self.order, self.starts, len(targets))

    def blocks_of(self, entries: Indices) -> Indices:
        return np.bincount(self.block_of[entries % len(self.order)]).nonzero()[0]

    def select(self, numbers: Indices) -> Blocks:
        sizes, count = self.sizes[numbers], len(self.targets)
        starts, owners = _starts_of(sizes), np.arange(len(numbers)).repeat(sizes)
        places = np.arange(len(owners))
        columns = self.order[places + (self.starts[numbers] - starts[:-1])[owners]]
        entries = (len(self.order) * np.arange(count)[:, None] + columns).ravel()
        penalty = BlockPenalty(self.penalty_of(columns), places, starts, count)
        return Blocks(numbers, columns, entries, starts, owners, self.bounds_of(columns), penalty)

    def gradients(self, pack: Columns, coefs: Floats) -> Floats:
        """For each row of coefficients over some columns that have no target."""
        products = pack.evaluate(np.ascontiguousarray(coefs).reshape(len(coefs) * len(self.targets), -1))[0]
        return self.xy + products.reshape(len(coefs), -1)

    def gradient_at(self, coef: Floats, token: CancellationToken) -> Floats:
        if not coef.any():
            return self.xy.copy()
        pack, blocks = self.design.columns(), self.select(self.blocks_of(np.flatnonzero(coef)))
        pack.assign(blocks.columns, np.arange(len(blocks.columns)))
        gradient: Floats = self.gradients(pack, coef[None, blocks.entries])[0]
        return gradient

    def entry_scales(self, gradient: Floats, penalised: Mask) -> tuple[float, float, float]:
        pulls, rates = np.zeros((len(self.targets), len(penalised))), np.ones(len(penalised))
        pulls[:, penalised], rates[penalised] = self.entry_thresholds(gradient.reshape(pulls.shape), penalised)
        pulls = np.hypot.reduce(pulls, axis=0)
        with np.errstate(over="ignore"):
            alphas, strongest = np.hypot.reduceat(
                np.array([pulls / rates, pulls / self.root_sizes])[:, self.order], self.starts[:-1], axis=1
            )
            # Rounding must not let the first block in.
            return alphas.max() * (1 + 4 * EPSILON), strongest.max(), (rates / self.root_sizes)[penalised].max()


def _starts_of(sizes: Indices) -> Indices:
    starts = np.zeros(len(sizes) + 1, np.intp)
    sizes.cumsum(out=starts[1:])
    return starts


def problem_of(design: Design, target: int, options: LassoOptions) -> Problem:
    """The problem that this target is fitted in."""
    if options.multi_task:
        return BlockProblem(design, range(len(design.scales.xy)), options)
    if options.groups is not None:
        return BlockProblem(design, range(target, target + 1), options)
    return Problem(design, target, options)


def leaders(scaling: Scaling) -> range:
    """The first target of each problem."""
    return range(1 if scaling.options.multi_task else len(scaling.design.scales.xy))
