"""Rank, null vectors and the inverse of a table of moments.

Small tables are eliminated in double-double arithmetic outright. In larger ones a float64 factor, refined against the
table, settles the well-determined features, and only the rest are eliminated that way.
"""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fastlr._core import routes
from fastlr._core.data import Floats
from fastlr._core.memory import refuse_huge_square
from fastlr._core.moments.factor import TableFactor
from fastlr._core.moments.reading import TABLE_COPIES
from fastlr._core.moments.table import MomentTable
from fastlr._core.precision import INVERTIBLE
from fastlr._kernels import Elimination

Kernel = TypeVar("Kernel", bound=Elimination)

SMALL = 48
# With more than this share of the features set aside, refining them costs more than eliminating all.
_MOST_ASIDE = 0.1


@dataclass(slots=True, eq=False)
class Inverse:
    """rootᵀ·root is a generalised inverse of XᵀWX, centred if there is an intercept; root has a row per rank.

    The rows of `null_vectors` span the dependencies among the features. `null_noise` gives, for each, the
    root mean square that (x − mean)·vector can have from rounding alone. All are in the table's stored units.
    """

    root: Floats
    identified: NDArray[np.bool_]
    intercept_identified: bool
    null_vectors: Floats
    null_noise: Floats


def invert(table: MomentTable, fit_intercept: bool, n_jobs: int | None = 1) -> Inverse:
    system, p = (table if fit_intercept else table.about_origin()).stored, table.n_features
    factor = usable_factor(system, table.rounding, None, INVERTIBLE, n_jobs)
    solver = eliminate(Elimination, system, table.rounding, table.n_rows - fit_intercept, factor)
    root, null_vectors, noise = solver.directions()
    if factor:
        root = np.vstack([factor.inverse_root(), root])
    if not len(null_vectors):
        return Inverse(root, np.ones(p, bool), True, null_vectors, noise)
    noise /= np.sqrt(system.weight)
    # A constant column is the redundant one, and leaves the intercept what it would be without it.
    mean = (system.mean * (system.norms() > 0))[:p]
    return Inverse(
        root=root,
        identified=np.count_nonzero(null_vectors, axis=0) == 0,
        intercept_identified=bool((np.abs((null_vectors * mean).sum(axis=1)) <= 16 * noise).all()),
        null_vectors=null_vectors,
        null_noise=noise,
    )


def usable_factor(
    system: MomentTable, rounding: Floats | None, factor: TableFactor | None, worst_condition: float, n_jobs: int | None
) -> TableFactor | None:
    """A float64 factor that settles most of the features, if there is one. `factor` is the first to try."""
    p = system.n_features
    usual = routes.ELIMINATION if p <= SMALL or (system.n_rows < p / 2 and rounding is not None) else routes.CHOLESKY
    if routes.choose(usual, routes.ELIMINATION, routes.CHOLESKY) == routes.ELIMINATION:
        return None

    def sets_too_many_aside(factor: TableFactor) -> bool:
        return len(factor.aside) == p or int(np.count_nonzero(system.squares[factor.aside])) > _MOST_ASIDE * p

    factor = factor or TableFactor(system, n_jobs)
    if factor.aside and sets_too_many_aside(factor):
        factor = TableFactor(system, n_jobs, smallest_pivot=1e3 / worst_condition)
        if sets_too_many_aside(factor):
            return None
    return factor if factor.condition < worst_condition and factor.stands_clear_of(rounding) else None


def eliminate(
    kind: type[Kernel],
    system: MomentTable,
    rounding: Floats | None,
    freedom: int,
    factor: TableFactor | None,
    keeps_all: bool = False,
) -> Kernel:
    """Decides every feature, beginning with those that the factor keeps. `keeps_all` is for a damped system."""
    p, targets = system.shape
    if factor is None:
        refuse_huge_square(p, TABLE_COPIES)
        solver = kind(p, targets)
    else:
        columns = np.array([*factor.aside, *range(p, p + targets)], dtype=np.intp)
        solver = kind(p, targets, p - len(factor.aside))
        solver.resume(columns, *factor.partial_out(columns), factor.inverse_diagonal() if factor.aside else np.zeros(p))
    if keeps_all:
        solver.margin = 0.25
    solver.run(system.cells, rounding, freedom)
    return solver
