"""What the estimators that choose their own penalty share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from fastlr._inputs.folds import as_folds, check_groups
from fastlr._models.base import LinearModel
from fastlr._solvers.cross_validation import Fold
from fastlr._solvers.dataset import Dataset
from fastlr._solvers.solution import Solution


@dataclass(eq=False, kw_only=True)
class CrossValidatedModel(LinearModel):
    """A subclass declares `cv` among its fields and implements `_solve_cv`.

    If it allows ``cv=None``, it implements `_solve` too, which then leaves out one row at a time.
    """

    if TYPE_CHECKING:

        def __post_init__(self) -> None:
            self.cv: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Chooses the penalty, fits on all rows with it, and returns the model.

        `groups` holds one label per row, for splitters that need it. A failed fit leaves the model as it was.
        """
        data = self._dataset(X, y, sample_weight)
        if self.cv is None:
            check_groups(self.cv, groups, data.X.n_rows)
            solution = self._solve(data)
        else:
            solution = self._solve_cv(data, as_folds(self.cv, data, groups))
        return self._adopt(solution, data.X.names, data.y.ndim == 1)

    def _solve_cv(self, data: Dataset, folds: list[Fold]) -> Solution:
        raise NotImplementedError
