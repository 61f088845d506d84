"""An orthonormal basis for X's columns in which the n×n Gram matrix keeps what small columns contribute.

In XXᵀ a column 1e9 times the others drowns them. So the basis is built in levels: the directions of the largest
columns first, then those of the largest columns that remain after projecting these out, and so on. A column
whose remainder is only rounding is exactly zero on all later levels. With each level divided by its own scale
the Gram matrix is then well conditioned. Nearly repeated rows end up as a level of their own in the same way.
"""

from dataclasses import dataclass, replace

import numpy as np

from fastlr._core.data import EPSILON, Floats, Indices
from fastlr._core.design import Design
from fastlr._core.linalg import eigen, factorise, multiply

# The range of lengths that one level takes in.
_LEVEL_RANGE = 1e-2
# What remains becomes the last level, without an eigendecomposition, up to this condition.
_LAST_LEVEL_CONDITION = 1e7
# Columns up to this many times a level's scale may be multiplied first and projected afterwards.
_MODEST = 10.0


@dataclass(slots=True, eq=False)
class Staircase:
    """`basis[:, k]` belongs to a level of size `scale[k]`. Column j is zero beyond direction `depth[j]`.

    `flat_gram` is what `gram` would give, where one level took in everything and has left it behind.
    """

    basis: Floats
    scale: Floats
    depth: Indices
    flat_gram: Floats | None = None

    def gram(self, design: Design) -> Floats:
        """The Gram matrix of the rows in this basis, divided by the scale on both sides."""
        if self.flat_gram is not None:
            return self.flat_gram
        gram = np.zeros((len(self.scale), len(self.scale)))
        for depth in np.unique(self.depth[self.depth > 0]):
            size = np.where(self.depth == depth, design.size, 0.0)
            gram[:depth, :depth] += _projected_gram(design, size, self.basis[:, :depth], self.scale[:depth])
        return gram


def build_staircase(design: Design, damping: float) -> Staircase:
    """Without damping the basis spans the columns. With it, it spans all that the intercept leaves."""
    space = _beside_intercept(design)
    if damping == 0:
        space = _column_space(design, space)
    stairs, rest = _climb(design, design.size, space, damping)
    if damping == 0:
        return replace(stairs, depth=np.minimum(stairs.depth, len(stairs.scale)))
    scale = np.concatenate([stairs.scale, np.full(rest.shape[1], damping)])
    return Staircase(np.hstack([stairs.basis, rest]), scale, stairs.depth, stairs.flat_gram)


def row_gram(design: Design, size: Floats) -> Floats:
    """The Gram matrix of the rows once the columns are scaled to the lengths `size`."""
    used = design.norm > 0
    scale = _scale_to(design, size)
    common = scale.max()
    if (scale[used] >= common * (1 - 4 * EPSILON)).all():
        return design.matrix.row_gram() * common**2
    return design.matrix.scaled_row_gram(scale)


def _scale_to(design: Design, size: Floats) -> Floats:
    return np.divide(size, design.norm, out=np.zeros_like(size), where=size > 0)


def _relative_noise(design: Design) -> Floats:
    return np.divide(design.noise, design.norm, out=np.ones_like(design.norm), where=design.gain > 0)


def _beside_intercept(design: Design) -> Floats:
    """An orthonormal basis of what is orthogonal to the intercept's column, from a Householder reflection."""
    identity = np.eye(design.n_rows)
    if not design.fit_intercept:
        return identity
    mirror = design.matrix.row_scale / np.linalg.norm(design.matrix.row_scale)
    pivot = int(np.argmax(mirror))
    mirror[pivot] += 1.0
    return np.delete(identity - np.outer(mirror, mirror / mirror[pivot]), pivot, axis=1)


def _column_space(design: Design, space: Floats) -> Floats:
    """The directions that stand out from the rounding. Each column is measured in its own, so units play no part."""
    size = np.where(design.gain > 0, 1 / _relative_noise(design), 0.0)
    return _climb(design, size, space, 0.0)[0].basis


def _climb(design: Design, size: Floats, space: Floats, floor: float) -> tuple[Staircase, Floats]:
    """The levels above `floor` for columns scaled to the lengths `size`, and the directions that are left."""
    noise = size * _relative_noise(design)
    remainder = size.copy()  # An upper bound, exact for the columns that have taken part in a level.
    measured = np.zeros(len(size), dtype=bool)
    depth = np.where(size > 0, space.shape[1], 0)
    levels, scale = [space[:, :0]], np.zeros(0)
    while space.shape[1] and (top := remainder.max()) > floor:
        chosen = remainder >= _LEVEL_RANGE * top
        blur = np.linalg.norm(noise[chosen] / top) / np.sqrt(design.n_rows)
        lengths = np.where(chosen, size, 0.0) / top
        gram = _projected_gram(design, lengths, space, np.ones(space.shape[1]))
        level, space = _split(design, lengths, gram, space, min(blur, 0.5))
        if not (len(scale) or space.shape[1]) and np.array_equal(chosen, size > 0):
            return Staircase(level, np.full(level.shape[1], top), depth, gram), space
        levels.append(level)
        scale = np.concatenate([scale, np.full(level.shape[1], top)])
        if space.shape[1]:
            measured = (measured | chosen) & (remainder > 0)
            remainder[measured] = size[measured] * _share_in(design, measured, space)
            spent = measured & (remainder <= noise)
            remainder[spent], depth[spent] = 0.0, len(scale)
    return Staircase(np.hstack(levels), scale, depth), space


def _split(design: Design, size: Floats, gram: Floats, space: Floats, blur: float) -> tuple[Floats, Floats]:
    """The directions of `space` in which the columns, at these lengths, reach about 1; and the others."""
    factor = factorise(gram)
    if factor and factor.smallest > max(max(factor.largest, 1.0) / _LAST_LEVEL_CONDITION, 4 * blur**2):
        return space, space[:, :0]
    values, vectors = eigen(gram)
    strong = values > max(_LEVEL_RANGE**2 * max(values[-1], 1.0), blur**2)
    level, rest = multiply(space, vectors[:, strong]), multiply(space, vectors[:, ~strong])
    # The Gram matrix squared the error of its eigenvectors. One step on the columns themselves removes it.
    coupling = np.zeros_like(rest)
    for _, panel in design.matrix.panels(_scale_to(design, size), _height(design, rest)):
        coupling += panel.times(panel.transposed_times(rest))
    tilt = multiply(level.T, coupling) / values[strong, None]
    return level + multiply(rest, tilt.T), rest - multiply(level, tilt)


def _share_in(design: Design, columns: Floats, space: Floats) -> Floats:
    """The length of each chosen column's projection, relative to its own."""
    panels = design.matrix.panels(_scale_to(design, columns.astype(np.float64)), _height(design, space))
    return np.concatenate([np.linalg.norm(panel.transposed_times(space), axis=1) for _, panel in panels])


def _height(design: Design, basis: Floats) -> int:
    return basis.shape[1] if design.matrix.is_sparse else design.n_rows


def _projected_gram(design: Design, size: Floats, basis: Floats, scale: Floats) -> Floats:
    """BᵀAAᵀB for B = basis/scale, where A has the design's columns at the lengths `size`."""
    finest = scale.min()
    modest = np.where(size <= _MODEST * finest, size, 0.0)
    gram = np.zeros((len(scale), len(scale)))
    if 2 * np.count_nonzero(modest) > design.n_rows:
        scaled = basis * (finest / scale)
        gram = multiply(scaled.T, multiply(row_gram(design, modest / finest), scaled))
        size = size - modest
    unit_length = _scale_to(design, (size > 0).astype(np.float64))
    for index, panel in design.matrix.panels(unit_length, _height(design, basis)):
        projected = panel.transposed_times(basis) * (size[index, None] / scale)
        gram += multiply(projected.T, projected)
    return gram
