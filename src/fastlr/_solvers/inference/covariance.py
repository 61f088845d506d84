"""The covariance of a fit's parameters, kept in the factors that make tests on it accurate."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import Floats, ldexp
from fastlr._core.linalg import eigen, multiply, squared_lengths

# A variance below this share of the largest is the rounding of a zero.
VANISHING = 1e-13
# A term depends on a row or cluster that gives it more than this share of its classical variance.
LONE_SHARE = 1e-7
# A sum below this share of its terms has cancelled, whether they are the user's numbers or computed null vectors.
_CANCELLED = 1e-11
_ORTHOGONAL = 1e-8


@dataclass(frozen=True, eq=False)
class Covariance:
    """root·middle·rootᵀ, in stored units: times 2**exponents, a parameter is in the user's.

    `root` takes the basis's coordinates to the parameters, and carries all of X's ill condition. `middle` is the
    covariance of the coordinates, or None for sigma²·I. The rows of `null_vectors` are changes of the parameters that
    leave the fit as it is, and the columns of `lone_directions` are coordinates that one row or cluster alone informs.

    Pickles of summaries hold these fields by name.
    """

    parameters: Floats
    exponents: NDArray[np.int64]
    root: Floats
    middle: Floats | None
    sigma: float
    null_vectors: Floats
    lone_directions: Floats | None
    is_perfect: bool
    df: int

    def matrix(self) -> Floats:
        """In the user's units. Entries of parameters that have no standard error mean nothing."""
        left = self.root * self.sigma**2 if self.middle is None else multiply(self.root, self.middle)
        stored = multiply(left, self.root.T)
        with np.errstate(over="ignore"):
            return ldexp((stored + stored.T) / 2, self.exponents[:, None] + self.exponents)

    def wald(self, restrictions: Floats, values: Floats) -> tuple[float, int]:
        """F for restrictions·parameters = values, or NaN if the data cannot test that; and the restrictions' rank."""
        from scipy.linalg import solve_triangular

        lengths = np.sqrt(squared_lengths(self.root.T))
        rows, values = _independent(self._in_stored_units(restrictions, values), np.where(lengths > 0, lengths, 1.0))
        rank = len(rows)
        if self.is_perfect or not self._is_estimable(rows):
            return np.nan, rank
        # R·cov·Rᵀ would have the square of the triangle's condition, so it is never formed.
        directions, triangle = np.linalg.qr(multiply(rows, self.root).T)
        if self.lone_directions is not None and np.square(directions.T @ self.lone_directions).sum() > LONE_SHARE:
            return np.nan, rank
        effects = solve_triangular(triangle, rows @ self.parameters - values, trans="T", check_finite=False)
        variances = np.array([self.sigma**2])
        if self.middle is not None:
            variances, axes = eigen(directions.T @ multiply(self.middle, directions))
            if variances[0] <= VANISHING * max(variances[-1], self.sigma**2):
                return np.nan, rank
            effects = axes.T @ effects
        with np.errstate(over="ignore"):
            return float((effects**2 / variances).sum() / rank), rank

    def _in_stored_units(self, restrictions: Floats, values: Floats) -> Floats:
        """The equations, values last, each scaled so that its largest factor is near 1."""
        powers = np.where(restrictions != 0, np.frexp(restrictions)[1] + self.exponents, -np.inf).max(axis=1)
        shifts = np.where(np.isfinite(powers), powers, 0).astype(np.int64)[:, None]
        with np.errstate(over="ignore"):
            return ldexp(np.column_stack([restrictions, values]), np.append(self.exponents, [0]) - shifts)

    def _is_estimable(self, rows: Floats) -> bool:
        allowed = _ORTHOGONAL * np.abs(rows) @ np.abs(self.null_vectors.T)
        return len(rows) <= self.root.shape[1] and bool((np.abs(rows @ self.null_vectors.T) <= allowed).all())


def _independent(equations: Floats, scales: Floats) -> tuple[Floats, Floats]:
    """Equivalent restrictions and values without redundant ones, by Gaussian elimination in place.

    An entry counts as zero by the terms that were summed in it, so the rank does not depend on units. Pivots go by
    `scales`, the parameters' uncertainty, so that a vague parameter cannot swamp the precise ones in every row.
    """
    sizes, kept = np.abs(equations), []
    for position, row in enumerate(equations):
        if not row[:-1].any():
            if row[-1]:
                raise ValueError(
                    f"The restrictions contradict one another: no coefficients meet number {position} "
                    "(counting from 0) together with those before it. Check values."
                )
            continue
        kept.append(position)
        pivot = np.argmax(np.abs(row[:-1]) * scales)
        later = position + 1 + np.flatnonzero(equations[position + 1 :, pivot])
        change = np.outer(equations[later, pivot] / row[pivot], row)
        sizes[later] = np.maximum(sizes[later], np.abs(change))
        reduced = equations[later] - change
        equations[later] = np.where(np.abs(reduced) > _CANCELLED * sizes[later], reduced, 0.0)
    if not kept:
        raise ValueError("The restrictions are all zero, so there is nothing to test.")
    return equations[kept, :-1], equations[kept, -1]
