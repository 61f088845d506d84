"""Least squares, ridge and the inverse, from a MomentTable.

Small systems are eliminated in double-double arithmetic outright. In larger ones a float64 Cholesky factor,
with refinement against the double-double table, deals with the well-determined features, and only the rest
are eliminated that way.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fastlr._kernels import sweep
from fastlr._kernels.table import with_penalty
from fastlr._solvers.dataset import Floats, Indices
from fastlr._solvers.moments.cholesky import Cholesky
from fastlr._solvers.moments.table import MomentTable
from fastlr._solvers.threads import CELL_FLOPS, interruptible, run_tasks

_SMALL = 48
_LARGEST_PENALTY = 1e250  # already zeroes a coefficient, and leaves double-double room to multiply
_STEP_CELLS = 10**7  # work between chances for Ctrl-C
# The worst condition at which refinement converges briskly, and at which a float64 inverse keeps 10 digits.
_REFINABLE = 1e12
_INVERTIBLE = 1e6


@dataclass(slots=True, eq=False)
class NormalFit:
    """One row per target. `residual_norm` is the root of the minimised objective, the penalty included."""

    coef: Floats
    intercept: Floats
    rank: int
    residual_norm: Floats

    @property
    def rss(self) -> Floats:
        return self.residual_norm**2


@dataclass(slots=True, eq=False)
class Inverse:
    """rootᵀ·root is a generalised inverse of XᵀWX, centred if there is an intercept; root has a row per rank.

    The rows of `null_vectors` span the dependencies among the features. `null_noise` gives, for each, the
    root mean square that (x − mean)·vector can have from rounding alone.
    """

    root: Floats
    identified: NDArray[np.bool_]
    intercept_identified: bool
    null_vectors: Floats
    null_noise: Floats


def solve_normal_equations(
    table: MomentTable,
    fit_intercept: bool,
    penalty: float | Floats | None = None,
    *,
    standardize: bool = False,
    n_jobs: int | None = 1,
    factor: Cholesky | None = None,
) -> NormalFit:
    """Minimises RSS + Σ penalty·coef², with the least norm if that leaves a choice.

    `standardize` multiplies each penalty by its feature's variance. `factor` is the table's own, if at hand.
    """
    system = table if fit_intercept else table.about_origin()
    p = table.cells.shape[1] - 2
    if penalty is not None:
        amounts = stored_penalty(table, penalty, standardize)
        if p <= _SMALL:
            cells = with_penalty(system.cells, amounts)
        else:
            cells = interruptible(partial(with_penalty, system.cells, amounts), CELL_FLOPS * system.cells.size)
        system = MomentTable(cells, table.rounding, table.n_rows, table.exponents)
    if p <= _SMALL and table.exponents is None:
        coef, intercept, leftovers, rank = sweep.solve(system.cells, table.rounding)
        return NormalFit(coef, intercept, rank, np.sqrt(leftovers))

    sweeper, _ = _eliminate(system, factor if system is table else None, _REFINABLE, n_jobs)
    powers = table.powers()
    features, targets = powers[:p], powers[p:-1]
    metric = np.ldexp(1.0, np.maximum(features.min() - features, -300))
    coef, intercept, leftovers = sweeper.finish(metric)
    with np.errstate(over="ignore"):
        coef, intercept = np.ldexp(coef, targets[:, None] - features), np.ldexp(intercept, targets)
        residual_norm = np.ldexp(np.sqrt(leftovers), targets) * 2.0 ** (powers[-1] / 2)
    if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
        raise ValueError("The coefficients are too large for float64. Bring X and y to closer scales.")
    return NormalFit(coef, intercept, sweeper.rank, residual_norm)


def invert(table: MomentTable, fit_intercept: bool, n_jobs: int | None = 1) -> Inverse:
    system = table if fit_intercept else table.about_origin()
    sweeper, factor = _eliminate(system, None, _INVERTIBLE, n_jobs)
    root, null_vectors, noise = sweeper.directions()
    if factor is not None:
        root = np.vstack([factor.inverse_root(n_jobs), root])
    p, powers = table.n_features, table.powers()
    # A constant column is the redundant one, and leaves the intercept what it would be without it.
    mean, weight = system.cells[0, -2, :p] * (system.norms()[:p] > 0), system.cells[0, -2, -1]
    noise /= np.sqrt(weight)
    if table.exponents is not None:
        root = np.ldexp(root, -powers[:p]) * 2.0 ** (-powers[-1] / 2)
    return Inverse(
        root=root,
        identified=np.count_nonzero(null_vectors, axis=0) == 0,
        intercept_identified=bool((np.abs((null_vectors * mean).sum(axis=1)) <= 16 * noise).all()),
        null_vectors=np.ldexp(null_vectors, -powers[:p]),
        null_noise=noise,
    )


def stored_penalty(table: MomentTable, penalty: float | Floats, standardize: bool) -> float | Floats:
    """The amounts to add to the diagonal, in the units of the table's cells."""
    if not standardize and table.exponents is None and not isinstance(penalty, np.ndarray):
        return min(float(penalty), _LARGEST_PENALTY)
    p, powers, amounts = table.n_features, table.powers(), np.asarray(penalty, dtype=np.float64)
    variance = table.norms()[:p] ** 2 / table.cells[0, -2, -1] if standardize else np.zeros(p)
    with np.errstate(over="ignore"):
        amounts = np.where(variance > 0, amounts * variance, np.ldexp(amounts, -2 * powers[:p]))
        return np.minimum(np.ldexp(amounts, -powers[-1]), _LARGEST_PENALTY)


def _eliminate(
    system: MomentTable, factor: Cholesky | None, worst_condition: float, n_jobs: int | None
) -> tuple[sweep.Sweeper, Cholesky | None]:
    """Decides every feature. Also returns the float64 factor, if that dealt with some of them."""
    p, targets = system.n_features, system.n_targets
    factor = (factor or Cholesky(system, n_jobs)) if p > _SMALL else None
    if factor is not None and factor.condition < worst_condition and factor.is_full_rank:
        columns = np.array([*factor.aside, *range(p, p + targets)], dtype=np.intp)
        coef, residuals = _refine(system, factor, columns, n_jobs)
        inverse_diagonal = factor.inverse_diagonal() if factor.aside else np.zeros(p)
        sweeper = sweep.Sweeper(p, targets, len(factor.aside))
        sweeper.resume(system.cells, system.rounding, columns, coef, residuals, inverse_diagonal)
        vectors = len(columns)
    else:
        factor, vectors = None, p + targets
        sweeper = sweep.Sweeper(p, targets, p)
        sweeper.start(system.cells, system.rounding)
    while sweeper.advance(1 + _STEP_CELLS // (vectors * p)):
        pass
    return sweeper, factor


def _refine(system: MomentTable, factor: Cholesky, columns: Indices, n_jobs: int | None) -> tuple[Floats, Floats]:
    """Double-double regressions of `columns` on the factor's features, and the residuals of their equations."""
    p, cells = system.n_features, system.cells
    coef, residuals = np.zeros((2, 2, len(columns), p))
    norms = np.sqrt(cells[0, -1, :-1])
    # Later elimination divides by what little is left of the features set aside, so those need every digit.
    goal = norms[columns] * (1e-30 if factor.aside else 1e-20)
    step = 1 + _STEP_CELLS // (4 * p * p)

    def update(start: int) -> None:
        sweep.normal_residuals(cells, columns, coef, correction, residuals, start, min(start + step, len(columns)))

    correction = factor.solve(cells[0][:p, columns].T)
    previous = np.full(len(columns), np.inf)
    while True:
        run_tasks(update, range(0, len(columns), step), n_jobs)
        correction = factor.solve(residuals[0])
        size = np.abs(correction * norms[:p]).max(axis=1)
        if not ((size > goal) & (size < previous / 16)).any():
            return coef, residuals
        previous = np.minimum(previous, size)
