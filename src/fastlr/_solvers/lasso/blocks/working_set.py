"""Solving over a working set of whole blocks: by descent, and by Newton's method where that has proved slow."""

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Floats, Indices
from fastlr._core.linalg import factorise
from fastlr._core.precision import INVERTIBLE
from fastlr._kernels import WEAK_PENALTIES, BlockSolver, CancellationToken, GramProduct
from fastlr._solvers.lasso.blocks.newton import Newton
from fastlr._solvers.lasso.blocks.problem import BlockProblem
from fastlr._solvers.lasso.blocks.ridges import Float64Ridge
from fastlr._solvers.lasso.table_route import stored_gram

_WINDOW = 10
_WHOLE_WINDOW = 100  # once no block is left to choose
_WINDOW_CELLS = 1 << 22
_USUAL_SWEEPS = 10
_GRAM_SPEED = 6  # how much faster forming a Gram matrix does its arithmetic than a sweep
_SPARE_COLUMNS = 150
_SPARE_SHARE = 0.5
_LARGEST_NEWTON = 4096  # columns
_MOST_DOUBTED = 2048


class BlockSet:
    """A `Subproblem`, whose `columns` are the coefficients of its `blocks`."""

    route: str = routes.BLOCK_DESCENT

    def __init__(self, problem: BlockProblem, support: Indices, token: CancellationToken) -> None:
        self.problem, self.token, self.pack = problem, token, problem.design.columns()
        self.curvatures, self.descent_is_slow = np.zeros(len(problem.sizes)), False
        self.sweeps_per_alpha = _USUAL_SWEEPS
        is_small = len(problem.order) <= _SPARE_COLUMNS
        self._hold(np.arange(len(problem.sizes)) if is_small else problem.blocks_of(support))

    def window(self) -> int:
        return max(1, min(_WHOLE_WINDOW if self.has_all else _WINDOW, _WINDOW_CELLS // len(self.problem.xy)))

    def focus(self, alphas: Floats, coefs: Floats, gradients: Floats, ahead: Floats) -> tuple[Floats, int]:
        if self.has_all:
            return coefs[0], 0
        problem = self.problem
        firsts, (is_inside, is_wanted) = problem.order[problem.starts[:-1]], np.zeros((2, len(problem.sizes)), bool)
        is_inside[self.blocks.numbers] = True
        is_wanted[problem.blocks_of(self.columns[coefs.any(axis=0)])] = True
        is_wanted |= problem.l1_rates[firsts] == 0
        excess = problem.certifier.excess(np.minimum(alphas, ahead[0]), gradients)[firsts]
        violates = (excess > 0) & ~is_wanted
        forecast = excess if len(ahead) == 1 else problem.certifier.excess(ahead[-1:], gradients[-1:])[firsts]

        # Violators first, then the blocks that are likely to enter by the last alpha.
        others = np.flatnonzero(~is_wanted)
        others = others[np.lexsort((-forecast[others], ~violates[others]))]
        kept, sizes = problem.sizes[is_wanted].sum(), problem.sizes[others]
        room = min(problem.sizes[violates].sum(), max(kept, _SPARE_COLUMNS)) + _SPARE_COLUMNS + _SPARE_SHARE * kept
        is_wanted[others[sizes.cumsum() - sizes * violates[others] <= room]] = True
        is_wanted[others[: int(not is_wanted.any())]] = True

        start = np.zeros(len(problem.xy))
        start[self.columns] = coefs[0]
        if (is_wanted != is_inside).any():
            self._hold(np.flatnonzero(is_wanted))
        return start[self.columns], int(problem.sizes[violates & ~is_inside].sum())

    def _hold(self, numbers: Indices) -> None:
        self.blocks = self.problem.select(numbers)
        self.columns, self.places = self.blocks.entries, np.arange(len(self.blocks.columns))
        self.pack.assign(self.blocks.columns, self.places)
        self.has_all = len(numbers) == len(self.problem.sizes)
        self._gram: Floats | None = None

    def gram(self) -> Floats:
        if self._gram is None:
            self._gram = self.pack.gram_rows(self.places)
        return self._gram

    def solve(self, alphas: Floats, start: Floats, goal: float, max_iter: int) -> tuple[Floats, Indices, bool]:
        blocks, is_sound = self.blocks, self._is_sound(alphas[-1])
        if not is_sound and len(alphas) > 1:
            alphas, is_sound = alphas[:1], self._is_sound(alphas[0])
        uses_gram = self._repays_gram(len(alphas))
        stored = stored_gram(self.gram()) if uses_gram else self.pack.stored()
        curvatures, xy = self.curvatures[blocks.numbers], self.problem.xy[self.columns]
        descent = BlockSolver(GramProduct(*stored), xy, blocks.penalty, curvatures, self.token)
        parts: list[tuple[Floats, Indices]] = []
        while len(alphas):
            # Where neither Newton's method nor the exact route can take over, descent has to go all the way.
            is_alone = not is_sound and np.count_nonzero(start) > self.problem.largest_exact_support
            budget = max_iter if is_alone else min(self._sweeps_worth(uses_gram), max_iter)
            coefs, sweeps, has_arrived = descent.follow(alphas, start, goal, budget)
            self.route, self.descent_is_slow = routes.BLOCK_DESCENT, not has_arrived
            is_finished = has_arrived and routes.BLOCK_NEWTON not in routes.forced
            if is_sound and not is_finished and sweeps[-1] < max_iter and len(self.places) <= _LARGEST_NEWTON:
                ridge = Float64Ridge(self.problem, blocks, self.gram(), self.token)
                newton = Newton(ridge, blocks, alphas[len(coefs) - 1], self.token)
                point, steps = newton.minimise(coefs[-1], goal, max_iter - sweeps[-1])
                coefs[-1], sweeps[-1] = point.coef.ravel() if point else coefs[-1], sweeps[-1] + steps
                self.route, is_sound = routes.BLOCK_NEWTON, point is not None
            parts.append((coefs, sweeps))
            alphas, start = alphas[len(coefs) if is_sound else len(alphas) :], coefs[-1]
        self.curvatures[blocks.numbers] = curvatures
        coefs, sweeps = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        self.sweeps_per_alpha = int(sweeps[-1])
        return coefs, sweeps, is_sound and routes.EXACT_BLOCK_NEWTON not in routes.forced

    def evaluate(self, coefs: Floats) -> tuple[Floats, Floats]:
        gradients = self.problem.gradients(self.pack, coefs)
        fitted = np.einsum("ij,ij->i", coefs, self.problem.xy[self.columns] + gradients[:, self.columns])
        return gradients, np.maximum(1 - fitted, 0.0)

    def _repays_gram(self, n_alphas: int) -> bool:
        """Whether sweeps on the Gram matrix save more than its forming costs, if they are as many as the last."""
        pack, n_targets = self.pack, len(self.problem.targets)
        saved = n_targets * (pack.epoch_cost - len(self.places) ** 2 / (4 * min(n_targets, 3)))
        forming = pack.gram_cost / _GRAM_SPEED if self._gram is None else 0.0
        return saved * n_alphas * max(self.sweeps_per_alpha, _USUAL_SWEEPS) >= forming

    def _sweeps_worth(self, uses_gram: bool) -> int:
        """As many as would pay for a few Newton steps, or far fewer where the last alpha needed those anyway."""
        size = len(self.places)
        if routes.BLOCK_NEWTON in routes.forced or size > _LARGEST_NEWTON:
            return 1 if size <= _LARGEST_NEWTON else self.problem.options.max_iter
        sweep = len(self.problem.targets) * (size * size / 16 if uses_gram else self.pack.epoch_cost) + 50 * size
        newton = 4 * (size**3 / 30 + 10 * size * size + 2e5) + (self.pack.gram_cost if self._gram is None else 0)
        return 20 + int(newton / (sweep + 4 * len(self.columns)) / (8 if self.descent_is_slow else 1))

    def _is_sound(self, alpha: float) -> bool:
        """No gap shows what nearly dependent columns with next to no penalty have to give, so they must not be so."""
        (l1, l2), (weak_l1, weak_l2) = self.blocks.penalty.strengths(alpha), WEAK_PENALTIES
        (weak,) = ((l1 < weak_l1) & (l2 < weak_l2) & self.problem.design.varies[self.blocks.columns]).nonzero()
        if not 1 < len(weak) <= _MOST_DOUBTED:
            return True
        factor = factorise(self.pack.gram_rows(weak)[:, weak])
        return factor is not None and factor.smallest >= 1 / INVERTIBLE
