"""An orthonormal basis for X's columns in which the n×n Gram matrix keeps what small columns contribute.

In XXᵀ a column 1e9 times the others drowns them. So the basis is built in levels: the directions of the largest
columns first, then those of the largest columns that remain after projecting these out, and so on. A column
whose remainder is only rounding is exactly zero on all later levels. With each level divided by its own scale
the Gram matrix is then well conditioned. Nearly repeated rows end up as a level of their own in the same way.
"""

from dataclasses import dataclass, replace

import numpy as np

from fastlr._core.data import Floats, Indices
from fastlr._core.linalg import eigen, factorise, multiply
from fastlr._core.precision import FORMED_IN_FLOAT64
from fastlr._solvers.ridge_problem import RidgeProblem

# The range of lengths that one level takes in.
_LEVEL_RANGE = 1e-2
# Columns up to this many times a level's scale may be multiplied first and projected afterwards.
_MODEST = 10.0


@dataclass(slots=True, eq=False)
class GradedBasis:
    """`basis[:, k]` belongs to a level of size `scale[k]`. Column j is zero beyond direction `depth[j]`.

    `flat_gram` is what `gram` would give, where one level took in everything and has left it behind.
    """

    basis: Floats
    scale: Floats
    depth: Indices
    flat_gram: Floats | None = None

    def gram(self, problem: RidgeProblem) -> Floats:
        """The Gram matrix of the rows in this basis, divided by the scale on both sides."""
        if self.flat_gram is not None:
            return self.flat_gram
        gram = np.zeros((len(self.scale), len(self.scale)))
        for depth in np.unique(self.depth[self.depth > 0]):
            size = np.where(self.depth == depth, problem.size, 0.0)
            gram[:depth, :depth] += _projected_gram(problem, size, self.basis[:, :depth], self.scale[:depth])
        return gram


def build_graded_basis(problem: RidgeProblem, damping: float) -> GradedBasis:
    """Without damping the basis spans the columns. With it, it spans all that the intercept leaves."""
    space = _beside_intercept(problem)
    if damping == 0:
        space = _column_space(problem, space)
    graded, rest = _find_levels(problem, problem.size, space, damping)
    if damping == 0:
        return replace(graded, depth=np.minimum(graded.depth, len(graded.scale)))
    scale = np.concatenate([graded.scale, np.full(rest.shape[1], damping)])
    return GradedBasis(np.hstack([graded.basis, rest]), scale, graded.depth, graded.flat_gram)


def _beside_intercept(problem: RidgeProblem) -> Floats:
    """An orthonormal basis of what is orthogonal to the intercept's column, from a Householder reflection."""
    identity = np.eye(problem.n_rows)
    if not problem.X.centred:
        return identity
    mirror = problem.A.root_weights.copy()
    pivot = int(np.argmax(mirror))
    mirror[pivot] += 1.0
    return np.delete(identity - np.outer(mirror, mirror / mirror[pivot]), pivot, axis=1)


def _column_space(problem: RidgeProblem, space: Floats) -> Floats:
    """The directions that stand out from the rounding. Each column is measured in its own, so units play no part."""
    size = (problem.size > 0) / problem.noise
    return _find_levels(problem, size, space, 0.0)[0].basis


def _find_levels(problem: RidgeProblem, size: Floats, space: Floats, floor: float) -> tuple[GradedBasis, Floats]:
    """The levels above `floor` for columns scaled to the lengths `size`, and the directions that are left."""
    noise = size * problem.noise
    remainder = size.copy()  # An upper bound, exact for the columns that have taken part in a level.
    measured = np.zeros(len(size), dtype=bool)
    depth = np.where(size > 0, space.shape[1], 0)
    levels, scale = [space[:, :0]], np.zeros(0)
    while space.shape[1] and (top := remainder.max()) > floor:
        chosen = remainder >= _LEVEL_RANGE * top
        noise_floor = np.linalg.norm(noise[chosen] / top) / np.sqrt(problem.n_rows)
        lengths = np.where(chosen, size, 0.0) / top
        gram = _projected_gram(problem, lengths, space, np.ones(space.shape[1]))
        level, space = _split(problem, lengths, gram, space, min(noise_floor, 0.5))
        if not (len(scale) or space.shape[1]) and np.array_equal(chosen, size > 0):
            return GradedBasis(level, np.full(level.shape[1], top), depth, gram), space
        levels.append(level)
        scale = np.concatenate([scale, np.full(level.shape[1], top)])
        if space.shape[1]:
            measured = (measured | chosen) & (remainder > 0)
            remainder[measured] = size[measured] * _share_in(problem, measured, space)
            spent = measured & (remainder <= noise)
            remainder[spent], depth[spent] = 0.0, len(scale)
    return GradedBasis(np.hstack(levels), scale, depth), space


def _split(
    problem: RidgeProblem, size: Floats, gram: Floats, space: Floats, noise_floor: float
) -> tuple[Floats, Floats]:
    """The directions of `space` in which the columns, at these lengths, reach about 1; and the others."""
    factor = factorise(gram)
    if factor and factor.smallest > max(max(factor.largest, 1.0) / (FORMED_IN_FLOAT64 / 10), 4 * noise_floor**2):
        return space, space[:, :0]
    values, vectors = eigen(gram)
    strong = values > max(_LEVEL_RANGE**2 * max(values[-1], 1.0), noise_floor**2)
    level, rest = multiply(space, vectors[:, strong]), multiply(space, vectors[:, ~strong])
    # The Gram matrix squared the error of its eigenvectors. One step on the columns themselves removes it.
    coupling = np.zeros_like(rest)
    for _, panel in problem.A.panels(size, _height(problem, rest)):
        coupling += panel.times(panel.transposed_times(rest))
    tilt = multiply(level.T, coupling) / values[strong, None]
    return level + multiply(rest, tilt.T), rest - multiply(level, tilt)


def _share_in(problem: RidgeProblem, columns: Floats, space: Floats) -> Floats:
    """The length of each chosen column's projection, relative to its own."""
    panels = problem.A.panels(1.0 * columns, _height(problem, space))
    return np.concatenate([np.linalg.norm(panel.transposed_times(space), axis=1) for _, panel in panels])


def _height(problem: RidgeProblem, basis: Floats) -> int:
    return basis.shape[1] if problem.A.is_sparse else problem.n_rows


def _projected_gram(problem: RidgeProblem, size: Floats, basis: Floats, scale: Floats) -> Floats:
    """BᵀAAᵀB for B = basis/scale, where A has the problem's columns at the lengths `size`."""
    finest = scale.min()
    modest = np.where(size <= _MODEST * finest, size, 0.0)
    gram = np.zeros((len(scale), len(scale)))
    if 2 * np.count_nonzero(modest) > problem.n_rows:
        scaled = basis * (finest / scale)
        gram = multiply(scaled.T, multiply(problem.A.row_gram(modest / finest), scaled))
        size = size - modest
    unit_length = np.sign(size)
    for index, panel in problem.A.panels(unit_length, _height(problem, basis)):
        projected = panel.transposed_times(basis) * (size[index, None] / scale)
        gram += multiply(projected.T, projected)
    return gram
