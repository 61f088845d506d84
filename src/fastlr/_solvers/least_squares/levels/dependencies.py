"""The directions in which a fit with factors can move without changing its fitted values, and the least norm."""

import numpy as np

from fastlr._core.data import Floats
from fastlr._core.levels.moments import padded
from fastlr._core.linalg import eigen, multiply, reciprocal, squared_lengths, triangular_root
from fastlr._core.memory import TooLargeError, refuse_dense_levels
from fastlr._core.precision import FINEST_LEVEL_ERROR, LEVEL_ERROR
from fastlr._solvers.least_squares.elimination import invert
from fastlr._solvers.least_squares.levels.equations import LevelEquations
from fastlr._solvers.least_squares.levels.within import Within
from fastlr._solvers.plan import most_dependencies

# A probe has entries of about 1. What iteration leaves of it is a dependency if it is longer than this.
_LEFT_OVER = 1e-4


class Dependencies:
    """`directions` has a column for each, over the slots and then the constant. `within` has no penalty."""

    def __init__(self, within: Within, is_term: np.ndarray) -> None:
        moments, equations = within.moments, within.equations
        p, inner = moments.numeric.n_features, _among_levels(equations)
        among_levels = np.vstack([inner, equations.outer_effects(np.zeros((1, inner.shape[1])), inner)])

        # A combination of numeric columns may be explained by the levels, and so may the intercept.
        inverse = invert(within.table.stored, True, within.n_jobs)
        varies = (moments.numeric.norms() if within.fit_intercept else moments.numeric.sizes())[:p] > 0
        coef = inverse.null_vectors[(inverse.null_vectors * varies).any(axis=1)].T * varies[:, None]
        has_constant = within.fit_intercept and within.spans_ones
        coef = np.hstack([coef, np.zeros((p, int(has_constant)))])
        full = within.with_ones(np.vstack([-coef, np.zeros((moments.n_targets, coef.shape[1]))]))
        if has_constant:
            full[moments.ones, -1] = 1.0
        effects, constants = within.effects(full), full[moments.ones]
        self.directions = np.block(
            [[np.zeros((p, inner.shape[1])), coef], [among_levels, effects], [np.zeros(inner.shape[1]), constants]]
        )
        n_levels = np.count_nonzero(is_term[p:] & (moments.counts > 0))
        self.rank = int(len(inverse.root) + n_levels - inner.shape[1] - has_constant)

    def shortest(self, answer: Floats, metric: Floats) -> Floats:
        """The equally good answer with the least norm, in which each slot is multiplied by its `metric`."""
        count = self.directions.shape[1]
        if not count:
            return answer
        # Large coefficients that take no part would lend the others their rounding.
        both = (np.hstack([self.directions, answer])[:-1] * metric[:, None])[self.directions[:-1].any(axis=1)]
        scale = reciprocal(np.abs(both[:, :count]).max(axis=0, initial=0.0))
        both[:, :count] *= scale
        root = triangular_root(both)
        steps = np.linalg.lstsq(root[:count, :count], root[:count, count:], rcond=None)[0]
        return answer - multiply(self.directions, scale[:, None] * steps)


def _among_levels(equations: LevelEquations) -> Floats:
    """A basis of the null space of S. Solving S·z = 0 from a random start leaves a random vector in that space."""
    diagonal, size = equations.diagonal[:, :1], equations.n_inner
    scale, count = reciprocal(np.sqrt(diagonal)), padded(len(equations.moments.pairs))
    while size:
        if count > most_dependencies(equations.moments):
            raise TooLargeError("The levels have many dependencies.")
        refuse_dense_levels(int((len(equations.moments.sums) * count) ** 0.5), 12)
        probes, zeros = np.zeros((2, size, 2, count))
        probes[:, 0] = np.random.default_rng(0).standard_normal((size, count)) * scale
        residuals, squares = equations.residuals(zeros, probes), np.full(count, float(size))
        for error in LEVEL_ERROR, FINEST_LEVEL_ERROR:
            residuals = equations.improve(zeros, probes, residuals, error**2 * squares)
        left = probes[:, 0] * np.sqrt(diagonal)
        values, vectors = eigen(multiply(left.T, left))
        is_null = values > max(_LEFT_OVER**2, 1e-13 * squared_lengths(left).sum())
        if np.count_nonzero(is_null) < count:
            return multiply(probes[:, 0], vectors[:, is_null] / np.sqrt(values[is_null]))
        count = min(4 * count, padded(size + 4))
    return np.zeros((0, 0))
