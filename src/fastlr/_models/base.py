"""What every linear estimator shares: fit, predict and score."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from fastlr._inputs.data import as_dataset, as_features
from fastlr._inputs.parameters import Flag, Jobs, check_parameters
from fastlr._solvers.dataset import Dataset, Floats
from fastlr._solvers.solution import Solution
from fastlr.exceptions import ConvergenceWarning


@dataclass(eq=False, kw_only=True)
class LinearModel:
    """A subclass declares its parameters as fields and implements `_solve`."""

    fit_intercept: Flag = True
    n_jobs: Jobs = None

    _multi_target: ClassVar[bool] = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fits the model and returns it. A failed fit leaves the model as it was."""
        data = self._dataset(X, y, sample_weight)
        return self._adopt(self._solve(data), data.X.names, data.y.ndim == 1)

    def predict(self, X: Any) -> Floats:
        features = as_features(X)
        return features.matrix().to_array(0, features.n_rows) @ self.coef_.T + self.intercept_

    def _solve(self, data: Dataset) -> Solution:
        raise NotImplementedError

    def _dataset(self, X: Any, y: Any, sample_weight: Any) -> Dataset:
        check_parameters(self)
        return as_dataset(X, y, sample_weight, multi_target=self._multi_target)

    def _adopt(self, solution: Solution, names: list[str] | None, flat_target: bool) -> Self:
        if solution.warning:
            warnings.warn(solution.warning, ConvergenceWarning, stacklevel=3)
        self.coef_ = solution.coef[0] if flat_target else solution.coef
        self.intercept_ = float(solution.intercept[0]) if flat_target else solution.intercept
        self.n_features_in_ = solution.coef.shape[1]
        self.__dict__.update(solution.attributes)
        return self
