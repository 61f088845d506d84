"""Estimators that need only the moments of their data, and so can be fitted in pieces."""

from dataclasses import dataclass
from typing import Any, Self

from fastlr._inputs.data import all_zero_weights_error, is_dask
from fastlr._inputs.parameters import check_parameters
from fastlr._interop.moments import Moments, moments_of
from fastlr._models.base import LinearModel
from fastlr._solvers.dataset import Dataset
from fastlr._solvers.moments.table import MomentTable
from fastlr._solvers.solution import Solution


@dataclass(eq=False, kw_only=True)
class MomentModel(LinearModel):
    """A subclass implements `_solve` for a table of moments too."""

    def fit_moments(self, moments: Moments) -> Self:
        """Fits the model to the rows that `moments` summarises, as `fit` would, and returns it."""
        check_parameters(self)
        if not isinstance(moments, Moments):
            raise TypeError(f"moments must come from Moments.from_data; got {type(moments).__name__}.")
        return self._fit_moments(moments)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Adds rows to those seen so far, by `fit` too, and gives the answer of one `fit` on them all.

        Memory does not grow with the rows. A chunk that is refused leaves the model as it was, and one whose
        weights are all zero changes nothing.
        """
        seen = self._seen_moments()
        if is_dask(X):
            check_parameters(self)
            added = Moments.from_data(X, y, sample_weight)
        else:
            data = self._dataset(X, y, None)
            if seen is not None:
                self._check_columns(data.X.n_columns, data.X.names)
            added = moments_of(data, sample_weight, self.n_jobs)
        total = added if seen is None else seen + added
        return self._fit_moments(total) if added.n_rows else self

    def _solve(self, source: Dataset | MomentTable) -> Solution:
        raise NotImplementedError

    def _fit_dask(self, X: Any, y: Any, sample_weight: Any) -> Self:
        check_parameters(self)
        return self._fit_moments(Moments.from_data(X, y, sample_weight))

    def _fit_moments(self, moments: Moments) -> Self:
        if not moments.n_rows:
            raise all_zero_weights_error()
        solution = self._solve(moments.table)
        solution.moments = moments.table
        return self._adopt(solution, moments.feature_names, moments.flat_target)

    def _seen_moments(self) -> Moments | None:
        seen: Moments | None = getattr(self, "moments_", None)
        if seen is None and self.__sklearn_is_fitted__():
            raise ValueError(
                "partial_fit cannot add to this fit, which kept no summary of its rows: fit skips that on wide "
                "or large sparse X. Pass every chunk, the first too, to partial_fit of a new estimator."
            )
        return seen
