"""What a solver may be given to fit."""

from dataclasses import replace

from fastlr._core.data import Dataset, Indices
from fastlr._core.levels.moments import LevelMoments
from fastlr._core.levels.one_hot import as_factors
from fastlr._core.levels.reading import level_moments
from fastlr._core.levels.rows import MixedData
from fastlr._core.moments.kept_rows import copy_of
from fastlr._core.moments.table import MomentTable
from fastlr._solvers import plan
from fastlr._solvers.solution import Solution

Source = Dataset | MomentTable | LevelMoments


def one_hot_factors(data: Dataset) -> tuple[MixedData, Indices] | None:
    """Sparse X as factors, with each column's slot, if its columns are mostly their dummies."""
    found = as_factors(data) if plan.seeks_one_hot(data.X) else None
    return None if not found or plan.is_wide(data.n_rows, found[0].X.numeric.n_columns) else found


def one_hot_moments(data: Dataset, alpha: float, n_jobs: int | None) -> LevelMoments | None:
    """The moments of those factors, if least squares is quicker on them."""
    found = one_hot_factors(data)
    if not (found and plan.least_squares_sums_levels(found[0].X, alpha)):
        return None
    return replace(level_moments(found[0], n_jobs, found[1]), has_rows=True)


def keeping_rows(solution: Solution, data: Dataset) -> Solution:
    """A fit that formed no table, though it could have, keeps the rows to form one from."""
    if solution.moments is None and plan.has_table(data.X):
        solution.moments = copy_of(data)
    return solution
