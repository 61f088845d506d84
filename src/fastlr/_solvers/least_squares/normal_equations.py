"""Least squares, ridge and the inverse, from a MomentTable.

Small systems are eliminated in double-double arithmetic outright. In larger ones a float64 Cholesky factor,
with refinement against the double-double table, deals with the well-determined features, and only the rest
are eliminated that way. If that answer fails the gate, all of them are. The last resort, which also takes answers
that lean on directions near the rounding level, adds each column's noise to its penalty.
"""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import EPSILON, Floats, Indices
from fastlr._core.linalg import eigen
from fastlr._core.memory import refuse_huge_square
from fastlr._core.moments.cholesky import Cholesky
from fastlr._core.moments.table import MomentTable
from fastlr._core.parallel import run_tasks
from fastlr._core.precision import WORTH_DAMPING, predict_rounding
from fastlr._kernels import Elimination, LeastNorm, noise_levels, normal_residuals

Kernel = TypeVar("Kernel", bound=Elimination)

_SMALL = 48
_LARGEST_PENALTY = 1e250  # already zeroes a coefficient, and leaves double-double room to multiply
_STEP_CELLS = 10**7  # work between chances for Ctrl-C
# The worst condition at which refinement converges briskly, and at which a float64 inverse keeps 10 digits.
_REFINABLE = 1e12
_INVERTIBLE = 1e6
# With more than this share of the features set aside, refining them costs more than eliminating all.
_MOST_ASIDE = 0.1


@dataclass(slots=True, eq=False)
class NormalFit:
    """One row per target. `residual_norm` is the root of the objective at `coef`, the penalty included."""

    coef: Floats
    intercept: Floats
    rank: int
    residual_norm: Floats
    passed: bool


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
    rounding, freedom = table.rounding if penalty is None else None, table.n_rows - fit_intercept
    if penalty is not None:
        system = system.penalised(stored_penalty(table, penalty, standardize))
    _, height, width = table.cells.shape
    p = height - 2
    if p <= _SMALL and table.exponents is None:
        solver = LeastNorm(p, width - height + 1)
        solver.run(system.cells, rounding, freedom)
        coef, intercept, norm, passed = solver.finish(None)
        if passed and not solver.is_marginal:
            return NormalFit(coef, intercept, solver.rank, norm, passed)

    powers = table.powers()
    features, targets = powers[:p], powers[p:-1]
    units = np.ldexp(1.0, np.maximum(features.min() - features, -300))
    factor = _usable_factor(system, rounding, factor if system is table else None, _REFINABLE, n_jobs)
    for settled in (factor, None) if factor else (None,):
        solver = _eliminate(LeastNorm, system, rounding, freedom, settled, n_jobs)
        coef, intercept, norm, passed = solver.finish(units)
        if passed:
            break
    if solver.is_marginal or not passed:
        is_coarse = rounding is not None and rounding.max() > 1e-9 and passed
        *other, is_sound = _truncated(system) if is_coarse else _damped(system, n_jobs)
        gain = _cost(system, coef) - _cost(system, other[0])
        is_better = ~(gain <= WORTH_DAMPING * passed * system.cells[0, -1, p:-1])
        for values, others in zip((coef, intercept, norm), other, strict=True):
            values[is_better] = others[is_better]
        passed |= is_sound
    with np.errstate(over="ignore"):
        coef, intercept = np.ldexp(coef, targets[:, None] - features), np.ldexp(intercept, targets)
        residual_norm = np.ldexp(norm, targets) * 2.0 ** (powers[-1] / 2)
    if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
        raise ValueError("The coefficients are too large for float64. Bring X and y to closer scales.")
    return NormalFit(coef, intercept, solver.rank, residual_norm, passed)


def _damped(system: MomentTable, n_jobs: int | None) -> tuple[Floats, Floats, Floats, bool]:
    """Coefficients, intercepts and residual norms in the table's units, and whether they passed the gate."""
    p, cells = system.n_features, system.cells
    norms, offsets = np.sqrt(cells[0, -1, :p]), cells[0, -2, :p] * cells[0, -2, -1] ** 0.5
    noise = noise_levels(offsets, norms)
    # The table's own rounding adds up over many columns that are alike.
    for strength in (1, 4, 16):
        damped = system.penalised(np.where(norms > noise, np.square(strength * noise), _LARGEST_PENALTY))
        factor = _usable_factor(damped, None, None, _REFINABLE, n_jobs)
        coef, intercept, _, passed = _eliminate(LeastNorm, damped, None, 0, factor, n_jobs, margin=0.25).finish(None)
        if passed:
            break
    return coef, intercept, np.sqrt(_objective(system, coef)), passed


def _truncated(system: MomentTable) -> tuple[Floats, Floats, Floats, bool]:
    """As `_damped`, on the principal directions that stand clear of a small float's rounding."""
    p, cells = system.n_features, system.cells[0]
    noise = noise_levels(cells[-2, :p] * cells[-2, -1] ** 0.5, np.sqrt(cells[-1, :p]), system.rounding)
    scale = np.divide(1.0, noise, out=np.zeros(p), where=noise > 0)
    values, vectors = eigen(cells[:p, :p] * np.outer(scale, scale))
    is_clear = values > max(16.0, 16 * EPSILON * values[-1])
    directions = vectors[:, is_clear] * scale[:, None]
    coef = np.ascontiguousarray((cells[:p, p:-1].T @ directions / values[is_clear]) @ directions.T)
    return coef, cells[-2, p:-1] - coef @ cells[-2, :p], np.sqrt(_objective(system, coef)), True


def _objective(system: MomentTable, coef: Floats) -> Floats:
    stored = replace(system, exponents=None)
    errors = [stored.mean_squared_error(row[None], stored.mean_parts, target) for target, row in enumerate(coef)]
    return np.concatenate(errors) * stored.weight


def _cost(system: MomentTable, coef: Floats) -> Floats:
    """The objective as `predict` would find it."""
    cells, p = system.cells[0], system.n_features
    sizes = np.hypot(np.sqrt(cells[-1, :p]), cells[-2, :p] * cells[-2, -1] ** 0.5)
    return _objective(system, coef) + np.square(coef * predict_rounding(sizes)).sum(axis=1)


def invert(table: MomentTable, fit_intercept: bool, n_jobs: int | None = 1) -> Inverse:
    system = table if fit_intercept else table.about_origin()
    factor = _usable_factor(system, table.rounding, None, _INVERTIBLE, n_jobs)
    solver = _eliminate(Elimination, system, table.rounding, table.n_rows - fit_intercept, factor, n_jobs)
    root, null_vectors, noise = solver.directions()
    if factor is not None:
        root = np.vstack([factor.inverse_root(), root])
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


def _usable_factor(
    system: MomentTable, rounding: Floats | None, factor: Cholesky | None, worst_condition: float, n_jobs: int | None
) -> Cholesky | None:
    """A float64 factor that settles most of the features, if there is one."""
    p = system.n_features
    if p <= _SMALL or (system.n_rows < p / 2 and rounding is not None):
        return None

    def sets_too_many_aside(factor: Cholesky) -> bool:
        return len(factor.aside) == p or sum(system.cells[0, -1, j] > 0 for j in factor.aside) > _MOST_ASIDE * p

    factor = factor or Cholesky(system, n_jobs)
    if sets_too_many_aside(factor):
        factor = Cholesky(system, n_jobs, smallest_pivot=1e3 / worst_condition)
    is_usable = not sets_too_many_aside(factor) and factor.condition < worst_condition
    return factor if is_usable and factor.stands_clear_of(rounding) else None


def _eliminate(
    kind: type[Kernel],
    system: MomentTable,
    rounding: Floats | None,
    freedom: int,
    factor: Cholesky | None,
    n_jobs: int | None,
    margin: float | None = None,
) -> Kernel:
    """Decides every feature, beginning with those that the factor keeps."""
    p, targets = system.n_features, system.n_targets
    if factor is None:
        refuse_huge_square(p, copies=5)
        solver = kind(p, targets)
    else:
        columns = np.array([*factor.aside, *range(p, p + targets)], dtype=np.intp)
        solver = kind(p, targets, p - len(factor.aside))
        inverse_diagonal = factor.inverse_diagonal() if factor.aside else np.zeros(p)
        solver.resume(columns, *_refine(system, factor, columns, n_jobs), inverse_diagonal)
    solver.margin = margin or solver.margin
    solver.run(system.cells, rounding, freedom)
    return solver


def _refine(system: MomentTable, factor: Cholesky, columns: Indices, n_jobs: int | None) -> tuple[Floats, Floats]:
    """Double-double regressions of `columns` on the factor's features, and the residuals of their equations."""
    p, cells = system.n_features, system.cells
    coef, residuals = np.zeros((2, 2, len(columns), p))
    norms = np.sqrt(cells[0, -1, :-1])
    # Later elimination divides by what little is left of the features set aside, so those need every digit.
    goal = norms[columns] * (1e-30 if factor.aside else 1e-20)
    step = 1 + _STEP_CELLS // (4 * p * p)

    def update(start: int) -> None:
        normal_residuals(cells, columns, coef, correction, residuals, start, min(start + step, len(columns)))

    correction = factor.solve(cells[0][:p, columns].T)
    previous = np.full(len(columns), np.inf)
    while True:
        run_tasks(update, range(0, len(columns), step), n_jobs)
        correction = factor.solve(residuals[0])
        size = np.abs(correction * norms[:p]).max(axis=1)
        if not ((size > goal) & (size < previous / 16)).any():
            return coef, residuals
        previous = np.minimum(previous, size)
