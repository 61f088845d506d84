"""Chooses the route on which each fit begins, from the shape of its data. docs/algorithms.md has the table.

What happens after that depends on the numbers: an answer that fails the gate goes on to a more careful route.
"""

from collections import Counter
from itertools import product
from math import inf, log
from typing import Any

import numpy as np

from fastlr._core import routes
from fastlr._core.compressed import ENTRY_COST
from fastlr._core.data import MANY_TARGETS, Dataset, Features
from fastlr._core.levels.moments import LevelMoments
from fastlr._core.levels.rows import MixedFeatures
from fastlr._core.moments.summation import row_cost, sparse_row_cost
from fastlr._core.parallel import FLOP_COST
from fastlr._core.routes import choose
from fastlr._kernels import SANDWICH_VECTORS

# Up to this many columns a table is too small to count, even if the rows are fewer.
_ALWAYS_TABLE = 64
# Beyond this many rows, BLAS forms XXᵀ faster than the kernels do.
_FEW_ROWS = 512
# Sparse X with more rows and columns than this is iterated on,
LARGEST_SPARSE_SQUARE = 4_096
# and up to this size a factorisation takes over if that fails.
_LARGEST_RESCUE = 10_000
# Beyond these, most of a lasso's table is about columns that never enter.
_LARGEST_DENSE_LASSO_TABLE = 2_048
_LARGEST_SPARSE_LASSO_TABLE = 512
# With fewer columns, the table costs less than choosing working sets does.
_FEWEST_SKIPPED_COLUMNS = 450
# Beyond this, a row of a Gram matrix takes longer to read than a working set's.
_LARGEST_SHARED_GRAM = 6_144
# Beyond this many terms, the moments of factors are solved as they stand, and not as a table.
_LARGEST_LEVEL_TABLE = 512
# With more pairs of levels than this for each entry of the rows, a fit is quicker on the rows.
_PAIRS_PER_ENTRY = 2
# From this ridge penalty on, iteration on one-hot rows is quick however badly their levels are connected.
_FIRM_PENALTY = 0.1
# Sparse X with fewer entries is not worth searching for one-hot columns.
_FEWEST_ONE_HOT = 10_000
# With no more columns than this, a table settles their dependencies before rows could be peeled off.
_FEWEST_PEELED = 256
# Beyond this many columns, one group or window is work enough for the ordinary solver.
_WIDEST_LANES = 96
# Beyond this many, the decompositions of all the folds are too large to keep.
_MOST_DECOMPOSED_FOLDS = 32
# A share of the targets has at least so many cross-products, to repay its steps in Python.
_SHARE_CELLS = 50_000
# Beyond this many cells, copies of the rows for each fold cost more than the steps that they save.
_STACKED_CELLS = 250_000
# Fewer cells of X are gathered from the cache. With more of the groups' sums, a sweep would leave it instead.
_FEWEST_SWEPT, _MOST_SWEPT_SUMS = 400_000, 128_000

_ON_LEVELS = routes.LEVEL_ITERATION, routes.DENSE_SCHUR, routes.SPARSE_SCHUR

MOST_ITERATIONS = 20_000
_PENALISED_ITERATIONS = 35
# The statistics, the gate and the copy of the rows, in steps; and what Python adds to each step, in cycles.
_SET_UP_STEPS = 8
_STEP_OVERHEAD = 1e5


def is_wide(n_rows: int, n_columns: int) -> bool:
    return n_columns > _ALWAYS_TABLE and n_columns > n_rows


def has_table(X: Features) -> bool:
    """Whether X is tall enough, and if sparse narrow enough, for a table of moments."""
    return not (is_wide(X.n_rows, X.n_columns) or (X.is_sparse and X.n_columns > LARGEST_SPARSE_SQUARE))


def least_squares(data: Dataset, is_penalised: bool, is_one_fit: bool = False) -> tuple[int, str | None]:
    """The iterations to try first, and the factorisation that follows if they fail: a table, the row Gram or none."""
    X = data.X
    if X.n_columns <= _ALWAYS_TABLE and not routes.forced:
        return 0, routes.TABLE
    side = min(X.n_rows, X.n_columns)
    direct = routes.ROW_GRAM if is_wide(X.n_rows, X.n_columns) else routes.TABLE
    first = choose(
        "",
        routes.TABLE,
        routes.ROW_GRAM,
        routes.GRADED_BASIS,
        routes.SVD,
        routes.DAMPED_SVD,
        routes.CONJUGATE_GRADIENTS,
    )
    if first not in ("", routes.CONJUGATE_GRADIENTS):
        return 0, routes.TABLE if first == routes.TABLE else routes.ROW_GRAM
    if X.is_sparse and (first or side > LARGEST_SPARSE_SQUARE):
        return MOST_ITERATIONS, direct if side <= _LARGEST_RESCUE else None
    if not (X.is_sparse and X.n_columns > _ALWAYS_TABLE):
        return 0, direct
    affordable = _affordable_iterations(X.blocks[0], data.n_targets, data.n_targets + (not is_penalised))
    # On unrelated columns each step divides the error by √(rows/columns). A penalty bounds the steps at any shape.
    ratio = max(X.n_rows, X.n_columns) / side if is_penalised or is_one_fit else X.n_rows / X.n_columns
    expected = 64 / log(ratio) if ratio > 1 else inf
    if is_penalised:
        expected = min(expected, _PENALISED_ITERATIONS)
    return min(affordable, MOST_ITERATIONS - 1) if affordable > 1.5 * expected + 5 else 0, direct


def has_few_rows(data: Dataset) -> bool:
    """Whether a fit tries the n×n side in the kernels first."""
    X = data.X
    if X.n_rows > X.n_columns or X.is_sparse or routes.forced:
        return False
    return X.n_rows <= _FEW_ROWS and data.n_targets < (MANY_TARGETS if X.n_rows <= 128 else MANY_TARGETS / 2)


def _affordable_iterations(X: Any, n_targets: int, n_vectors: int, n_factors: int = 1) -> int:
    """How many steps on sparse X cost as much as so many factorisations do."""
    (n_rows, n_columns), side = X.shape, min(X.shape)
    lines = X.T if is_wide(n_rows, n_columns) else X
    sums = min(sparse_row_cost(lines, n_targets, False), row_cost(side, side + 1 + n_targets, False))
    direct = lines.shape[0] * sums + side**2 * (55 + 10 * n_targets + FLOP_COST * side / 2)
    passes = -(-n_vectors // SANDWICH_VECTORS)
    step = passes * (2 * ENTRY_COST * X.nnz + 20 * n_rows + _STEP_OVERHEAD) + n_vectors * 20 * n_columns
    return int((n_factors * direct - 40 * _STEP_OVERHEAD) / step) - _SET_UP_STEPS


def solves_in_blocks(n_features: int, n_targets: int, on_rows: bool = False) -> bool:
    """On a small table, double-double for each target is quicker. On rows, the gate costs each a pass over X."""
    if routes.forced:
        return routes.BLOCKED_CHOLESKY in routes.forced
    return n_targets > 1 if on_rows else n_targets >= MANY_TARGETS and n_targets * (n_features + 8) ** 2 > 100_000


def iterations_before_graded_basis(n_rows: int) -> int:
    """On wide sparse X whose rows are dependent. That basis costs many times what XXᵀ does."""
    return n_rows if n_rows > _FEWEST_PEELED and not routes.forced else 0


def tries_peeling(X: Features) -> bool:
    """For sparse X without a penalty. With many rows for each column, few columns have a single entry."""
    if routes.forced:
        return routes.PEELED in routes.forced
    return X.n_columns > _FEWEST_PEELED and X.n_rows <= 8 * X.n_columns


def solves_core(X: Features, n_rows: int, n_columns: int, n_peeled: int, n_live: int) -> bool:
    """Whether peeling left a tall core of this shape, and took dependencies or many empty columns with it."""
    gains = n_live > n_columns + n_peeled or 8 * n_live < 7 * X.n_columns
    return 0 < n_columns < n_rows and (gains or bool(routes.forced))


def core_iterations(core: Dataset) -> int:
    """A core's table is factored twice, and refined for each dependency, so more steps are worth trying than usual."""
    if core.n_features > LARGEST_SPARSE_SQUARE or routes.CONJUGATE_GRADIENTS in routes.forced:
        return MOST_ITERATIONS
    affordable = _affordable_iterations(core.X.blocks[0], core.n_targets, core.n_targets + 1, 6)
    return min(affordable, MOST_ITERATIONS) if affordable > _PENALISED_ITERATIONS else 0


def seeks_one_hot(X: Features) -> bool:
    """For sparse X."""
    if routes.forced:
        return not routes.forced.isdisjoint([routes.LEVEL_SUMS, *_ON_LEVELS])
    return bool(X.blocks[0].nnz >= _FEWEST_ONE_HOT)


def lasso_sums_levels(X: MixedFeatures) -> bool:
    """Whether rows with factors are reduced to their moments. Many large factors have more pairs than entries."""
    if is_wide(X.n_rows, X.numeric.n_columns):
        return False
    return sum(X.sizes) <= _LARGEST_DENSE_LASSO_TABLE or _has_few_pairs(X)


def least_squares_sums_levels(X: MixedFeatures, alpha: float = 0.0) -> bool:
    """The same for least squares and ridge, whose every step on the levels reads all their pairs."""
    if (n_levels := sum(X.sizes)) <= _LARGEST_LEVEL_TABLE or routes.forced:
        return True
    # Levels with few rows each have many dependencies, and each of those takes a solve.
    if alpha >= _FIRM_PENALTY or X.n_rows < 4 * n_levels:
        return _has_few_pairs(X, _PAIRS_PER_ENTRY / 4)
    # Where no table could take over from iteration on the rows, only the levels are sure to give the rank.
    return _has_few_pairs(X, _PAIRS_PER_ENTRY / 2 if n_levels <= LARGEST_SPARSE_SQUARE else _PAIRS_PER_ENTRY)


def _has_few_pairs(X: MixedFeatures, per_entry: float = _PAIRS_PER_ENTRY) -> bool:
    n_rows, counts = X.n_rows, Counter(X.sizes).items()  # Factors may be thousands, but of few sizes.
    pairs = sum(min(n_rows, a * b) * m * (k - (a == b)) for (a, m), (b, k) in product(counts, counts)) / 2
    return pairs <= per_entry * n_rows * len(X.sizes)


def descends_on_levels(moments: LevelMoments, n_pairs: float) -> bool:
    """Whether descent over so many of their pairs beats going back to the rows, if there are any."""
    entries = moments.n_rows * (moments.numeric.n_features + len(moments.pairs))
    return not moments.has_rows or n_pairs <= _PAIRS_PER_ENTRY * entries


def levels_have_table(n_terms: int, n_numeric: int) -> bool:
    is_forced = not routes.forced.isdisjoint([*_ON_LEVELS, routes.WORKING_SET])
    return n_terms <= max(_LARGEST_LEVEL_TABLE, 2 * n_numeric) and not is_forced


def most_dependencies(moments: LevelMoments) -> float:
    """Each takes a solve of its own, while iteration on the rows finds the least norm without knowing them."""
    return 16 + len(moments.pairs) if moments.has_rows and moments.n_features > LARGEST_SPARSE_SQUARE else inf


def level_folds_have_tables(n_rows: int, n_terms: int, is_lasso: bool) -> bool:
    return not is_wide(n_rows, n_terms) and n_terms <= (
        _LARGEST_DENSE_LASSO_TABLE if is_lasso else LARGEST_SPARSE_SQUARE
    )


def factors_levels(errors: list[float], cost: float) -> bool:
    """Whether to stop iterating on levels and factor them, at a `cost` in steps. `errors` are to fall to 1.

    Iteration takes eight steps at the least. A stall may be brief, so a dear factor is formed only once iteration has
    cost a fair share of it.
    """
    if forced := choose("", *_ON_LEVELS):
        return forced != routes.LEVEL_ITERATION
    if len(errors) < 4:
        return cost < 8
    rate = log(errors[-3] / errors[-1]) / 2
    return cost < min(log(errors[-1]) / rate if rate > 0 else inf, 8 * len(errors))


def leave_one_out(X: Features, n_rows: int) -> str:
    """A table or the row Gram, for X with this many rows of positive weight. On a table, leverages near 1 are slow."""
    is_tall = X.n_columns + 1 < n_rows or (has_table(X) and X.n_columns < X.n_rows)
    return choose(routes.TABLE if is_tall else routes.ROW_GRAM, routes.TABLE, routes.ROW_GRAM)


def can_refit_each_row(n_rows: int, n_columns: int, n_targets: int) -> bool:
    """Standardising without the row that is left out has no closed form, and takes a refit for each."""
    side = min(n_rows, n_columns)
    cost = n_rows * side**2 * (n_columns + 20 * side + 50 * (n_targets - 1))
    return n_rows <= 2_000 and n_rows * n_targets <= 50_000 and cost <= 2e10


def folds_together(data: Dataset, n_folds: int, alphas: Any) -> str:
    """A route that scores all of a ridge's folds at once, or "" if one by one costs less. `alphas` may be a count."""
    if routes.forced:
        return choose("", routes.FOLDS_LEFT_OUT, routes.STACKED_FOLDS)
    n_rows, n_columns, n_targets = data.n_rows, data.n_features, data.n_targets
    is_given = np.ndim(alphas) > 0
    n_alphas = len(alphas) if is_given else alphas
    cells = n_rows * n_folds * (n_columns + n_targets) + (n_rows + n_folds * n_columns) * n_alphas * n_targets
    # Tables cost more for each target too, so more cells are worth it.
    if n_columns <= min(n_rows - 1, _ALWAYS_TABLE) and cells <= _STACKED_CELLS * (1 + min(n_targets, 1_000) / 250):
        return routes.STACKED_FOLDS
    most_rows = 1.5 * n_columns + (50 if n_targets > n_rows else 0)
    # Each penalty takes a solve for each fold's rows, which costs more than a refit if the folds are few and large.
    is_cheaper = n_rows <= most_rows and (n_rows <= _ALWAYS_TABLE or n_alphas <= 4 * n_folds**2)
    # A table's own grid begins at a penalty that is too weak for the n×n side.
    return routes.FOLDS_LEFT_OUT if is_cheaper and (is_given or is_wide(n_rows, n_columns)) else ""


def shares_of_targets(data: Dataset, n_folds: int) -> list[slice]:
    """The targets whose folds' moments are held at one time. Each share sums the features again, so none is narrow."""
    width = max(2 * data.n_features, 256, _SHARE_CELLS // (data.n_features + 8))
    count = data.n_targets // width if n_folds <= _MOST_DECOMPOSED_FOLDS else 1
    edges = np.linspace(0, data.n_targets, max(count, 1) + 1).astype(int).tolist()
    return list(map(slice, edges[:-1], edges[1:]))


def lasso_has_table(X: Features) -> bool:
    if X.is_sparse:
        is_narrow = X.n_columns <= _LARGEST_SPARSE_LASSO_TABLE
    else:  # A copy of a working set could outgrow the table if the rows are many.
        is_narrow = X.n_columns <= _LARGEST_DENSE_LASSO_TABLE or X.n_rows > 4 * X.n_columns
    usual = routes.ACTIVE_SET if is_narrow and has_table(X) else routes.WORKING_SET
    return choose(usual, routes.ACTIVE_SET, routes.WORKING_SET, routes.COORDINATE_DESCENT) == routes.ACTIVE_SET


def one_lasso_skips_table(X: Features) -> bool:
    """Whether a single solve reads the rows, though they could have a table. Most of that would never be used."""
    n, p = X.n_rows, X.n_columns
    if p < _FEWEST_SKIPPED_COLUMNS or routes.forced:
        return False
    if X.is_sparse:
        return bool(X.blocks[0].nnz > 64 * n)
    # The rows are kept in place of the table, so they must not be much larger. Its factor costs as much as 2p rows.
    return n <= 4 * p and p * (n + 2 * p) > 1_500 * n


def columns_share_gram(X: Features, n_targets: int, n_alphas: int) -> bool:
    """Whether a lasso that has no table should form the whole Gram matrix once, instead of many working sets."""
    if not _has_room_for_gram(X.n_columns, n_targets * n_alphas):
        return False
    if not X.is_sparse:
        cells = X.n_rows * X.n_columns
        return _repays_gram(X.n_columns, cells * X.n_columns / 8, cells * (4 + n_alphas / 4), n_targets, n_alphas)
    lengths = np.bincount(X.blocks[0].indices).astype(np.float64)  # Of the rows, since X is in CSC form.
    saved = _saved_by_gram(min(X.n_rows, X.n_columns), X.blocks[0].nnz, n_alphas)
    return _repays_gram(X.n_columns, 2 * (lengths * (lengths + 10)).sum(), saved, n_targets, n_alphas)


def levels_share_gram(n_terms: int, entries: int, n_targets: int, n_alphas: int) -> bool:
    """The same for factors, whose sparse Gram matrix has so many entries."""
    if not _has_room_for_gram(n_terms, n_targets * n_alphas):
        return False
    return _repays_gram(n_terms, 0.0, _saved_by_gram(n_terms, entries, n_alphas), n_targets, n_alphas)


def _has_room_for_gram(n_columns: int, n_solves: int) -> bool:
    """A large one may take up to eight times the memory of the coefficients."""
    return n_solves > 1 and n_columns <= max(_LARGEST_DENSE_LASSO_TABLE, min(8 * n_solves, _LARGEST_SHARED_GRAM))


def _saved_by_gram(rank: int, entries: int, n_alphas: int) -> float:
    """For one target, in cycles: descent on sparse entries, less the work on a dense factor."""
    return entries * (20 + 10 * n_alphas) - rank**3 * n_alphas / 2_500


def _repays_gram(n_columns: int, forming: float, saved: float, n_targets: int, n_alphas: int) -> bool:
    choosing = 6e5 * (1 + n_alphas / 4)  # what a target's working sets cost in Python
    is_cheaper = forming + 10 * n_columns**2 < n_targets * (saved + choosing)
    return is_cheaper and routes.forced.isdisjoint([routes.WORKING_SET, routes.COORDINATE_DESCENT])


def full_batch(n_rows: int, n_columns: int, cells: int, epochs: int) -> str:
    """For this many epochs over rows that take `cells` reads each time. The costs are in such reads."""
    forming = 330_000 + n_columns**2 * (50 + n_rows / 25)
    is_cheaper = n_columns <= n_rows and forming < epochs * (cells - n_columns**2) - 2 * cells
    usual = routes.MOMENT_GRADIENT if is_cheaper else routes.ROW_GRADIENT
    return choose(usual, routes.MOMENT_GRADIENT, routes.ROW_GRADIENT)


def step_cost(cells: float, is_sparse: bool) -> float:
    """Of one stochastic step, on a row with this many stored entries or unpacked cells."""
    return 76 + (6 if is_sparse else 2.4) * cells


def stochastic(X: Features) -> str:
    if not X.is_sparse:
        return routes.DENSE_STEPS
    # The first 32 cells of an unpacked row take less time than the step waits for its residual.
    is_cheaper = step_cost(X.blocks[0].nnz / X.n_rows, True) < step_cost(X.n_columns - 32, False)
    return choose(routes.SPARSE_STEPS if is_cheaper else routes.DENSE_STEPS, routes.DENSE_STEPS, routes.SPARSE_STEPS)


def skips_absent_columns(X: Features, is_automatic: bool) -> bool:
    """Whether a chunk of rows has so few entries that its own columns are worth picking out."""
    per_entry, fixed = (3, 4_000) if is_automatic else (12, 25_000)  # in what a column costs otherwise
    return (
        X.is_sparse and 0 < per_entry * X.blocks[0].nnz < X.n_columns - fixed and stochastic(X) == routes.SPARSE_STEPS
    )


def sweeps_groups(data: Dataset, n_groups: int) -> bool:
    """Whether groups with scattered rows are summed in one sweep. A row is dearer to gather from separate columns."""
    X = data.X
    columns = X.n_columns + data.n_targets + 1
    pays = (
        X.n_rows * columns >= _FEWEST_SWEPT
        and n_groups * (columns + 1) * max(columns, 8) <= min(_MOST_SWEPT_SUMS, X.n_rows)
        and columns <= (8 if X.is_sparse or X.is_row_major else 24)
    )
    return choose(routes.SWEPT_SUMS if pays else routes.LANES, routes.SWEPT_SUMS, routes.LANES) == routes.SWEPT_SUMS


def many(n_columns: int) -> str:
    return choose(routes.LANES if n_columns <= _WIDEST_LANES else routes.ONE_BY_ONE, routes.LANES, routes.ONE_BY_ONE)
