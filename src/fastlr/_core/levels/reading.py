"""Rows with factors become their moments: a pass for the numeric columns' table, and one for the levels."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from fastlr._core.data import Floats, Indices, ldexp
from fastlr._core.folds import Rows, as_key
from fastlr._core.levels.moments import LevelMoments, exact_total, padded
from fastlr._core.levels.pairs import Pairs, tabulate
from fastlr._core.levels.rows import Codes, MixedData
from fastlr._core.moments.reading import exact_moments, fast_moments
from fastlr._core.moments.table import MomentTable
from fastlr._core.parallel import LONGEST_TASK, cut, run_tasks, worthwhile_jobs
from fastlr._kernels import Matrix, add_level_sums, aligned_zeros

# With this many rows for each level, every piece of the rows can have sums of its own.
_ROWS_PER_LEVEL = 16
_MOST_PIECES = 16


def level_moments(
    data: MixedData, n_jobs: int | None, terms: Indices | None = None, exact: bool = True
) -> LevelMoments:
    """By default every level that occurs is a term.

    Any two factors depend on each other, so moments that are to be kept must be `exact`. So must any with weights.
    """
    X, exact = data.X, exact or data.weights is not None
    numeric = (exact_moments if exact else fast_moments)(data.numeric, n_jobs)
    reader = _LevelReader(data, numeric, exact)
    sums, pairs = reader.read(n_jobs)
    counts = sums[:, 0, sum(numeric.shape)].copy() if reader.weights is None else X.level_weights(reader.weights > 0)
    if terms is None:
        assert X.coding
        terms = X.coding.terms(counts > 0)
    again = None if exact else partial(level_moments, data, n_jobs)
    return LevelMoments(numeric, sums, counts, pairs, terms, X.coding, again)


def level_moments_of_parts(data: MixedData, parts: Sequence[Rows], n_jobs: int | None) -> list[LevelMoments]:
    return [level_moments(data.take(as_key(part)), n_jobs) for part in parts]


class _LevelReader:
    """Threads take pieces of the rows for the small factors, and for one that the rows are sorted by, whose pieces then
    share no level. Each other factor goes to one thread whole. So threads change no bit.
    """

    def __init__(self, data: MixedData, numeric: MomentTable, exact: bool) -> None:
        powers, ones = numeric.powers(), sum(numeric.shape)
        factors = None if numeric.exponents is None else ldexp(1.0, -np.append(powers[:-1], [0]))
        self.X, self.spans, self.exact = data.X, data.X.spans, exact
        self.matrix, self.weights = Matrix([*data.X.numeric.blocks, data.y, None], factors), data.weights
        if self.weights is not None:
            self.weights = ldexp(np.ascontiguousarray(self.weights, np.float64), -powers[-1])
        self.centre = np.zeros((2, padded(ones + 1)))
        self.centre[:, :ones] = numeric.exact_parts()[1]

    def read(self, n_jobs: int | None) -> tuple[Floats, list[Pairs]]:
        n, spans, width = self.X.n_rows, self.spans, self.centre.shape[1]
        sums, cost = aligned_zeros((spans[-1].stop, 2, width)), 4 + width * (2 if self.exact else 1)
        n_small = sum(2 * _ROWS_PER_LEVEL * span.stop <= n for span in spans)
        n_levels = spans[n_small - 1].stop if n_small else 0
        pieces = cut(range(n), cost * n_small, max(_ROWS_PER_LEVEL * n_levels, n / _MOST_PIECES)) if n_small else []
        parts = [sums[:n_levels], *(aligned_zeros((n_levels, 2, width)) for _ in pieces[1:])]
        pairs: dict[int, Pairs] = {}

        def add_pairs(factor: int) -> None:
            pairs[factor] = tabulate(self.X.codes[: factor + 1], spans[: factor + 1], self.weights)

        # The longest tasks go first. Rounds of bounded length let Ctrl-C through.
        tasks: list[Callable[[], None]] = [partial(add_pairs, factor) for factor in reversed(range(len(spans)))]
        tasks += [partial(self._add, own, range(n_small), *piece) for own, piece in zip(parts, pieces, strict=False)]
        in_order = [factor for factor in range(n_small, len(spans)) if _is_sorted(self.X.codes[factor])]
        for factor in in_order:
            codes = self.X.codes[factor]
            edges = np.searchsorted(codes, codes[[start for start, _ in cut(range(n), cost, n / _MOST_PIECES)]])
            tasks += [partial(self._add, sums, [factor], *piece) for piece in pairwise([*edges.tolist(), n])]
        step, others = int(4 * LONGEST_TASK / cost) + 1, [f for f in range(n_small, len(spans)) if f not in in_order]
        for start in range(0, n, step):
            tasks[1:1] = [partial(self._add, sums, [factor], start, min(start + step, n)) for factor in others]
            run_tasks(lambda task: task(), tasks, worthwhile_jobs(n * cost * len(spans), n_jobs))
            tasks = []
        exact_total(parts)
        return sums, [pairs[factor] for factor in range(len(spans))]

    def _add(self, sums: Floats, factors: Sequence[int], start: int, stop: int) -> None:
        codes, firsts = [self.X.codes[f] for f in factors], [self.spans[f].start for f in factors]
        add_level_sums(sums, codes, firsts, self.matrix, self.weights, self.centre, self.exact, start, stop)


def _is_sorted(codes: Codes) -> bool:
    return all((part[1:] >= part[:-1]).all() for part in (codes[::1024], codes))
