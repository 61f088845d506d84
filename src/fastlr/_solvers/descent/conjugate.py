"""Descent that chooses its own step and momentum: the method of conjugate gradients (Hestenes and Stiefel).

The loss is a quadratic, so one pass per epoch gives the best step along the current direction. No rate has to
be guessed, and the loss never rises.
"""

from dataclasses import dataclass
from math import sqrt
from typing import Literal

import numpy as np

from fastlr._core.data import Floats
from fastlr._core.linalg import inner
from fastlr._kernels import ConjugateGradients, is_signal
from fastlr._solvers.descent.quadratic import Quadratic
from fastlr._solvers.descent.sample import Sample

# Curvatures are relative to that of one standardised column. Below this, steps amplify rounding errors.
_FLAT = 1e-9
# A direction this flat, whose slope the columns' own rounding explains, is a dependency among them.
_DEPENDENT = 1e-5
_ROUNDING_SLOPE = 1e-14
_NEGLIGIBLE = 1e-4  # of y's variance


@dataclass(slots=True, eq=False)
class Trajectory:
    """`unexplained` is the share of y's variance that is left before each step, and after the last."""

    u: Floats
    unexplained: list[float]
    slope: float
    ending: Literal["converged", "collinear", "unfinished"]


def conjugate_descent(loss: Quadratic, sample: Sample, max_iter: int, tol: float) -> Trajectory:
    """Stops once the gradient's norm is at most `tol`."""
    noise = float(np.linalg.norm(sample.rounding * np.hypot(1.0, loss.centre / loss.scale)))
    u, ones = np.zeros(len(loss.xy)), np.ones(len(loss.xy))
    iteration = ConjugateGradients(u, loss.xy.copy(), ones, np.zeros(len(u)), ones)
    direction, slope, unexplained = iteration.direction, sqrt(inner(loss.xy, loss.xy)), [1.0]
    while slope > max(tol, _ROUNDING_SLOPE):
        if len(unexplained) > max_iter:
            return Trajectory(u, unexplained, slope, "unfinished")
        change = loss.product(direction)
        curvature, length = inner(direction, change), inner(direction, direction)
        if curvature < _DEPENDENT * length and slope <= noise * sqrt(unexplained[-1]):
            # Within the input's rounding, a direction is a dependency unless it explains more than noise would.
            left = unexplained[-1]
            gain = min(slope**4 / max(curvature, _ROUNDING_SLOPE * length), left)
            if gain < _NEGLIGIBLE or not is_signal(
                1 - left, len(u), gain, 1, left - gain, max(sample.n_rows - len(u), 1), 1
            ):
                break
        if curvature < _FLAT * length:
            return Trajectory(u, unexplained, slope, "collinear")
        unexplained.append(max(0.0, unexplained[-1] - slope**4 / curvature))
        slope = iteration.advance(change[None])
    return Trajectory(u, unexplained, slope, "converged")
