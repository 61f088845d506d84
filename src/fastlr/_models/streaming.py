"""Estimators that need only the moments of their data, and so can be fitted in pieces."""

from typing import Any, Self

from fastlr._core.data import Dataset
from fastlr._core.moments.table import MomentTable
from fastlr._inputs.data import all_zero_weights_error, as_dataset, is_dask, labels_of
from fastlr._inputs.parameters import checked
from fastlr._models.attributes import SCALAR, fitted
from fastlr._models.base import LinearModel
from fastlr._models.moments import Moments, moments_of
from fastlr._models.protocol import with_parameters
from fastlr._solvers.solution import Solution


@with_parameters(kw_only=True)
class MomentModel(LinearModel):
    """A subclass implements `_solve` for a table of moments too."""

    moments_: Moments = fitted(Moments, SCALAR, optional=True)

    def fit_moments(self, moments: Moments) -> Self:
        """Fits the model to the rows that `moments` summarises, as `fit` would, and returns it."""
        solver = checked(self)
        if not isinstance(moments, Moments):
            raise TypeError(f"moments must come from Moments.from_data; got {type(moments).__name__}.")
        return self._fit_moments(solver, moments)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Adds rows to those seen so far, by `fit` too, and gives the answer of one `fit` on them all.

        Memory does not grow with the rows. A chunk that is refused leaves the model as it was, and one whose
        weights are all zero changes nothing. Several threads may add rows to one model.
        """
        solver, seen = checked(self), self._seen_moments()
        if is_dask(X):
            added = Moments.from_data(X, y, sample_weight)
        else:
            data = as_dataset(X, y, sample_weight, allow_all_zero=True)
            if seen is not None:
                self._check_columns(data.X.n_columns, labels_of(data.X))
            added = moments_of(data, y, solver.n_jobs)
        with self._lock():
            seen = self._seen_moments()  # Another thread may have added rows meanwhile.
            total = added if seen is None else seen + added
            return self._fit_moments(solver, total) if added.n_rows else self

    def _solve(self, source: Dataset | MomentTable, names: list[str] | None) -> Solution:
        raise NotImplementedError

    def _fit_dask(self, X: Any, y: Any, sample_weight: Any) -> Self:
        return self._fit_moments(checked(self), Moments.from_data(X, y, sample_weight))

    def _fit_moments(self, solver: Self, moments: Moments) -> Self:
        if not moments.n_rows:
            raise all_zero_weights_error()
        solution = solver._solve(moments.source, moments.names)
        solution.moments = solution.moments or moments.source
        return self._adopt(solution, moments.names, moments.flat_target, moments.targets)

    def _seen_moments(self) -> Moments | None:
        """None before any rows. Coefficients that were set by hand stand for none."""
        state = vars(self).copy()  # Another thread may be fitting.
        seen: Moments | None = state.get("moments_")
        if seen is None and "n_features_in_" in state:
            raise ValueError(
                "partial_fit cannot add to this fit, which kept no summary of its rows: fit skips that on wide "
                "or large sparse X. Pass every chunk, the first too, to partial_fit of a new estimator."
            )
        return seen
