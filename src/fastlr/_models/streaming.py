"""Estimators that need only the moments of their data, and so can be fitted in pieces."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from fastlr._inputs.parameters import check_parameters
from fastlr._interop.moments import Moments
from fastlr._models.base import LinearModel
from fastlr._solvers.solution import Solution

if TYPE_CHECKING:
    from fastlr._solvers.moment_table import MomentTable


@dataclass(eq=False, kw_only=True)
class MomentModel(LinearModel):
    """A subclass implements `_solve_moments` beside `_solve`."""

    def fit_moments(self, moments: Moments) -> Self:
        """Fits the model to the rows that `moments` summarises, and returns it."""
        check_parameters(self)
        solution = self._solve_moments(moments.table)
        solution.moments = moments.table
        return self._adopt(solution, moments.feature_names, moments.flat_target)

    def _solve_moments(self, table: "MomentTable") -> Solution:
        raise NotImplementedError
