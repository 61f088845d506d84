"""What the estimators that choose their own penalty share."""

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, ClassVar, Self

from fastlr._core.data import Dataset, Floats
from fastlr._core.folds import Fold, Rows
from fastlr._core.levels.moments import added
from fastlr._core.levels.reading import level_moments_of_parts
from fastlr._core.levels.rows import MixedData
from fastlr._core.memory import refuse_dense_levels
from fastlr._core.moments.folds import FoldMoments, read_folds
from fastlr._core.moments.table import MomentTable
from fastlr._inputs.data import is_dask, labels_of
from fastlr._inputs.factors import read_data
from fastlr._inputs.folds import as_folds, check_groups
from fastlr._inputs.names import only_column, target_names
from fastlr._inputs.pairing import check_row_order
from fastlr._inputs.parameters import checked, is_integer
from fastlr._inputs.penalty import for_terms
from fastlr._models.attributes import PER_FEATURE, SCALAR, fitted
from fastlr._models.base import LinearModel, flatten_target
from fastlr._models.moments import Moments, dask_moments, device_moments
from fastlr._models.protocol import with_parameters
from fastlr._solvers.plan import level_folds_have_tables
from fastlr._solvers.solution import Solution


@with_parameters(kw_only=True)
class CrossValidatedModel(LinearModel):
    """A subclass declares `cv` among its fields and implements `_solve_cv` and `_solve_folds`.

    If its rule lets ``cv=None`` through, it implements `_solve` too, which leaves out one row at a time.
    """

    alpha_: float = fitted(float, SCALAR, exported=True)
    coef_path_: Floats = fitted(float, ("n_features", "n_alphas"), ("n_targets", "n_features", "n_alphas"))
    intercept_path_: Floats = fitted(float, ("n_alphas",), ("n_targets", "n_alphas"))
    scale_: Floats = fitted(float, PER_FEATURE, optional=True, exported=True)

    _is_lasso: ClassVar[bool] = False

    if TYPE_CHECKING:

        def __post_init__(self) -> None:
            self.cv: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:  # type: ignore[override]
        """Chooses the penalty, fits on all rows with it, and returns the model.

        `groups` holds one label per row, for splitters that need it. A failed fit leaves the model as it was.
        """
        if is_dask(X):
            check_groups(None, groups, 0)
            return self._fit_dask(X, y, sample_weight)
        solver = checked(self)
        is_plain = is_integer(solver.cv) and groups is None and not solver._scores_rows()
        if is_plain and (folds := device_moments(X, y, sample_weight, solver._listed(), solver.cv)):
            return self._fit_partition(solver, folds)
        data = read_data(X, y, sample_weight, solver._listed())
        if not self._multi_target:
            flatten_target(data)
        check_row_order(X=X, y=y, groups=groups)
        names = labels_of(data.X)
        if solver.cv is None:
            check_groups(None, groups, data.X.n_rows)
            solution = solver._solve(data, names) if isinstance(data, Dataset) else solver._solve_mixed(data)
        elif isinstance(data, Dataset):
            solution = solver._solve_cv(data, names, as_folds(solver.cv, data, only_column(groups)))
        else:
            solution = solver._solve_mixed_cv(data, as_folds(solver.cv, data.numeric, only_column(groups), X))
        return self._adopt(solution, names, data.y.ndim == 1, target_names(y))

    def _solve_cv(self, data: Dataset, names: list[str] | None, folds: list[Fold]) -> Solution:
        raise NotImplementedError

    def _solve_folds(self, moments: FoldMoments, names: list[str] | None) -> Solution:
        raise NotImplementedError

    def _scores_rows(self) -> bool:
        """Whether the folds' moments are not enough to choose by."""
        return False

    def _solve_mixed_cv(self, data: MixedData, folds: list[Fold]) -> Solution:
        """Every fold has the terms of all the rows, as it would after one encoder."""
        encoding = self._encode_rows(data)
        solver, n_rows, terms = for_terms(self, encoding), data.X.n_rows, encoding.terms

        def read(parts: Sequence[Rows]) -> list[MomentTable]:
            return [part.table(terms) for part in level_moments_of_parts(data, parts, self.n_jobs)]

        if not self._scores_rows() and level_folds_have_tables(n_rows, len(terms), self._is_lasso):
            data.numeric.refuse_non_finite()  # A fold would count the rows from its own start.
            solution = solver._solve_folds(read_folds(read, n_rows, len(terms), folds), None)
        else:
            solution = solver._solve_cv(encoding.dataset(data), None, folds)
        solution.encoding = encoding
        return solution

    def _solve_partition(self, folds: list[Moments]) -> Solution:
        """From the moments of each fold's own rows."""
        if not any(fold.coding for fold in folds):
            return self._solve_folds(FoldMoments.of_partition([fold.table for fold in folds]), folds[0].names)
        parts: list[Any] = [fold.source for fold in folds]
        total = reduce(added, parts)
        encoding = self._encode(total.coding, total.level_weights())
        refuse_dense_levels(len(encoding.terms), 2 * len(parts) + 16)
        tables = [part.recoded(total.coding).table(encoding.terms) for part in parts]
        solution = for_terms(self, encoding)._solve_folds(FoldMoments.of_partition(tables), None)
        solution.encoding = encoding
        return solution

    def _fit_dask(self, X: Any, y: Any, sample_weight: Any) -> Self:
        solver = checked(self)
        if not is_integer(solver.cv):
            raise ValueError(
                "A Dask collection is read once, which allows neither leave-one-out nor a splitter. "
                f"Pass a fold count such as cv=5; got cv={self.cv!r}."
            )
        return self._fit_partition(solver, dask_moments(X, y, sample_weight, solver._listed(), solver.cv))

    def _fit_partition(self, solver: Self, folds: list[Moments]) -> Self:
        first = folds[0]
        if first.n_targets > 1 and not self._multi_target:
            raise ValueError(f"y has {first.n_targets} columns, but {type(self).__name__} takes one target.")
        solution = solver._solve_partition(folds)
        return self._adopt(solution, first.names, first.flat_target or not self._multi_target, first.targets)

    def _default_requests(self, method: str) -> dict[str, bool | None]:
        from fastlr._interop.scikit_learn import splitter_uses_groups

        requests = super()._default_requests(method)
        return requests | {"groups": True} if "groups" in requests and splitter_uses_groups(self.cv) else requests
