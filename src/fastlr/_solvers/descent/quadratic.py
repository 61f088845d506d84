"""The least-squares loss in standardised coordinates, from the rows or from their moments.

For u = coef·scale/y_scale and the best intercept, RSS/n = y_scale²·(1 - 2·xy·u + u·product(u)). A constant
column has an infinite scale, which takes it out of the problem.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Floats
from fastlr._core.linalg import inner
from fastlr._core.moments.reading import fast_moments
from fastlr._core.precision import is_constant
from fastlr._kernels import hypotenuses
from fastlr._solvers import plan
from fastlr._solvers.descent.sample import Sample


@dataclass(slots=True, eq=False)
class Quadratic:
    """`gram` is the matrix behind `product`, if one was formed. Without an intercept the centres are zero."""

    product: Callable[[Floats], Floats]
    xy: Floats
    centre: Floats
    scale: Floats
    y_centre: float
    y_scale: float
    gram: Floats | None = None

    @property
    def spread(self) -> Floats:
        """`scale`, with zero for a constant column."""
        return np.where(np.isfinite(self.scale), self.scale, 0.0)

    def in_user_units(self, u: Floats) -> tuple[Floats, float]:
        coef = u * self.y_scale / self.scale
        return coef, self.y_centre - inner(self.centre, coef)


def moments_are_cheaper(sample: Sample, epochs: int) -> bool:
    return plan.full_batch(sample.n_rows, sample.n_features, sample.cells, epochs) == routes.MOMENT_GRADIENT


def standard_scale(mean: Floats, std: Floats, centre: Floats) -> Floats:
    """The root mean square of X's columns about `centre`; infinite where it is no more than their rounding."""
    scale = hypotenuses(std, mean - centre)
    scale[is_constant(centre, scale)] = np.inf
    return scale


def from_samples(sample: Sample, fit_intercept: bool) -> Quadratic:
    spread, p = sample.spread, sample.n_features
    mean = spread.mean
    centre, offset = (mean, spread.offset) if fit_intercept else (np.zeros(p + 1), np.zeros(p + 1))
    scale = standard_scale(mean[:p], spread.std[:p], centre[:p])
    y_scale = float(np.hypot(spread.std[p], mean[p] - centre[p]))
    gradient = sample.gradient(spread.origin if fit_intercept else None)

    def multiply(u: Floats, y_coef: float = 0.0) -> Floats:
        point = np.empty(p + 2)
        point[:p], point[p] = u / scale, y_coef
        point[-1] = -inner(offset, point[:-1])
        sums = gradient(point)
        return (sums[:p] - offset[:p] * sums[-1]) / scale

    xy = multiply(np.zeros(p), 1 / y_scale if y_scale else 0.0)
    return Quadratic(multiply, xy, centre[:p], scale, float(centre[p]), y_scale)


def from_moments(sample: Sample, fit_intercept: bool) -> Quadratic:
    scaled = fast_moments(sample.data, sample.n_jobs).scaled(fit_intercept)
    gram = scaled.gram
    scale = np.where(gram.diagonal() > 0, scaled.x_scale, np.inf)
    y_centre, y_scale = float(scaled.y_mean[0]), float(scaled.y_scale[0])
    return Quadratic(gram.dot, scaled.xy[0], scaled.x_mean, scale, y_centre, y_scale, gram)
