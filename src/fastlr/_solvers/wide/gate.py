"""The gate for answers that come from rows, and the plain, slow solver that takes those it turns down."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastlr._kernels.gate import accepts
from fastlr._solvers.blas import multiply, singular_decomposition
from fastlr._solvers.dataset import Floats
from fastlr._solvers.wide.design import Design


@dataclass(slots=True, eq=False)
class Answer:
    """A design's u, with a column for each target, and the least objective that the route found for each."""

    u: Floats
    least: Floats
    rank: int | None
    passed: bool


def passes(design: Design, y: Floats, u: Floats, damping: Floats | float, least: Floats) -> NDArray[np.bool_]:
    """Judges each column of u, as a fit of y's only column or of the matching one, against the `least` objective."""
    residuals, inverse_gain = y - design.matrix.times(u), design.inverse_gain[:, None]
    with np.errstate(all="ignore"):
        pull = inverse_gain * damping
        rss = squared_lengths(residuals)
        objective = rss + squared_lengths(pull * u) + squared_lengths(design.spacing[:, None] * u)
        slope = np.abs(design.matrix.transposed_times(residuals) - pull * (pull * u))
        # A column that counts as dependent may still lean on the residual by as much as its noise.
        slope = np.maximum(slope - design.noise[:, None] * np.sqrt(rss), 0.0) / np.hypot(design.norm[:, None], pull)
        gain = np.square(slope[design.gain > 0]).max(axis=0, initial=0.0)
        rounding = np.abs(u).T @ design.noise
    verdicts = map(accepts, objective, gain, least, np.broadcast_to(squared_lengths(y), rss.shape), rounding)
    return np.fromiter(verdicts, bool)


def last_resort(design: Design, damping: float) -> Answer:
    """A singular value decomposition of the columns, each divided by its penalty and its noise together.

    In these units a direction shorter than 1 is one that the penalty suppresses or that float64 cannot evaluate.
    """
    noise = design.noise * max(1.0, np.count_nonzero(design.gain) / design.n_rows) ** 0.5
    unit = np.hypot(damping * design.inverse_gain, noise)
    scale = np.divide(1.0, unit, out=np.zeros_like(unit), where=design.gain > 0)
    left, lengths, right = singular_decomposition(design.matrix.to_array(scale))
    kept = lengths**2 / (lengths**2 + 1) if damping else 1.0 * (lengths > 1)
    parts = multiply(left.T, design.targets)
    u = scale[:, None] * multiply(right.T, parts * (kept / np.where(kept, lengths, 1.0))[:, None])
    least = squared_lengths(design.targets - multiply(left, parts)) + (1 - kept) @ np.square(parts)
    return Answer(u, least, int(np.count_nonzero(lengths > 1)), passes(design, design.targets, u, damping, least).all())


def squared_lengths(columns: Floats) -> Floats:
    return np.einsum("ij,ij->j", columns, columns)
