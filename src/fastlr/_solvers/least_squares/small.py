"""The usual steps of a tall fit, taken in one call to the kernels."""

from fastlr._core import routes
from fastlr._core.data import Dataset
from fastlr._core.moments.summation import is_tiny, row_cost
from fastlr._core.moments.table import MomentTable
from fastlr._core.parallel import SHORTEST_TASK
from fastlr._core.precision import CLOSEST_FIT, LARGEST_PENALTY, SMALLEST_PIVOT, WELL_CONDITIONED
from fastlr._kernels import fit_small
from fastlr._solvers.least_squares.elimination import SMALL
from fastlr._solvers.solution import Solution

# A fit that needs more care reads its rows again, so the shortcut is tried only where that costs little.
_MOST_COST = SHORTEST_TASK / 2


def solve_small(data: Dataset, alpha: float, fit_intercept: bool) -> Solution | None:
    """None unless the data is small and dense, and needs no rescaling, repair or last resort."""
    X, y = data.X, data.y
    n, p = X.n_rows, X.n_columns
    columns = p + 1 + y.size // n
    if p > SMALL or X.is_sparse or routes.forced or alpha > LARGEST_PENALTY:
        return None
    exact = is_tiny(n, columns)
    if not exact and (n <= p or n * row_cost(p, columns, False) > _MOST_COST):
        return None
    blocks = [*X.blocks, None, y]
    found = fit_small(
        blocks, data.weights, X.rounding, p, exact, alpha, fit_intercept, SMALLEST_PIVOT, WELL_CONDITIONED, CLOSEST_FIT
    )
    if found is None:
        return None
    cells, rounding, n_rows, coef, intercept, rank, has_factor = found
    sums = routes.EXACT_SUMS if exact else routes.FLOAT64_SUMS
    route = f"{sums}/{routes.CHOLESKY if has_factor else routes.ELIMINATION}"
    table = MomentTable(cells, rounding, n_rows, None, sums)
    return Solution(coef, intercept, {} if alpha else {"rank_": rank}, None, table, route)
