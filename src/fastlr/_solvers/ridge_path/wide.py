"""Ridge for many penalties on the n×n side."""

from itertools import product

import numpy as np

from fastlr._core.data import Floats
from fastlr._core.design import Design
from fastlr._core.linalg import inverse, multiply
from fastlr._solvers.gate import judge
from fastlr._solvers.least_squares.row_gram import RowSystem, fit_design, refined, row_system
from fastlr._solvers.ridge_path.bands import Band, bands
from fastlr._solvers.ridge_path.refits import Steps
from fastlr._solvers.ridge_path.scores import Scores, row_scores, row_sums

_PATH_CELLS = 1 << 22

Decomposed = list[tuple[RowSystem, Band]]


def wide_spectrum(design: Design) -> tuple[float, float]:
    """A penalty too weak to matter, and a bound on the eigenvalues. Both are 0 if no column varies."""
    system = row_system(design, 0.0)
    if system is None:
        return 0.0, 0.0
    with np.errstate(over="ignore"):
        smallest = system.factor.smallest * system.scale.min() ** 2
        return float(1e-4 * smallest * design.weight_unit), float(design.size @ design.size * design.weight_unit)


def wide_path(design: Design, alphas: Floats, known: Decomposed | None = None) -> Steps:
    """A penalty that no band covers, or whose solution fails the gate, is fitted by itself."""
    is_solved = np.zeros((design.targets.shape[1], len(alphas)), bool)
    step = max(1, _PATH_CELLS // len(design.gain))
    for system, band in known or decompose(design, alphas):
        for target, start in product(range(len(is_solved)), range(0, len(band.positions), step)):
            part = Band(band.positions[start : start + step], band.basis, band.filters[:, start : start + step])
            y, damping = design.targets[:, target, None], np.sqrt(alphas[part.positions]) * design.damping(1.0)
            u, dual = refined(system, y, damping, part.solve)
            is_solved[target, part.positions] = judge(design, y, u, damping, system.least(y, dual, damping)).is_final
            yield part.positions, target, u
    for position in np.flatnonzero(~is_solved.all(axis=0)).tolist():
        for target, u in enumerate(fit_design(design, alphas[position]).u.T):
            yield np.array([position]), target, u[:, None]


def leave_one_out_wide(design: Design, alphas: Floats, known: Decomposed) -> Scores:
    """With H = (XXᵀ + αI)⁻¹, leaving out row i gives it the error (Hy)ᵢ/Hᵢᵢ, in which nothing cancels."""
    row_scale = design.matrix.row_scale
    shares = row_scale**2 / (row_scale @ row_scale)
    unit = design.target_unit.max()
    targets = design.targets * (design.target_unit / unit)
    losses = np.empty((design.n_rows, len(alphas)))
    if not design.size.any():
        slack = row_scale * (1 - shares * design.fit_intercept)
        losses[:] = np.square(targets / slack[:, None]).sum(axis=1, keepdims=True)
    for system, band in known:
        rows = Band(band.positions, _in_rows(system, band.basis), band.filters)
        diagonal = multiply(np.square(rows.basis), rows.filters) * row_scale[:, None]
        losses[:, band.positions] = sum(np.square(rows.solve(y) / diagonal) for y in targets.T)
    return row_scores(row_sums(shares, losses), design.n_rows, targets.shape[1], unit)


def decompose(design: Design, alphas: Floats) -> Decomposed:
    """Nothing if no column varies."""
    systems = []

    def whiten(alpha: float) -> tuple[Floats, Floats]:
        system = row_system(design, design.damping(alpha))
        assert system is not None
        systems.append(system)
        return inverse(system.factor.upper).T, design.damping(alpha) / system.scale

    return [(systems.pop(), band) for band in bands(alphas, whiten)] if design.size.any() else []


def _in_rows(system: RowSystem, basis: Floats) -> Floats:
    """Up to a factor, the same directions with an entry for each row, and no part along the intercept."""
    if system.stairs:
        return multiply(system.stairs.basis, basis * (system.scale.min() / system.scale)[:, None])
    if not system.design.fit_intercept:
        return basis
    ones = system.design.matrix.row_scale
    return basis - np.outer(ones, ones @ basis / (ones @ ones))
