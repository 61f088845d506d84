"""What every linear estimator shares: fit, predict and score."""

import sys
from typing import Any, ClassVar, Self

import numpy as np
from numpy import ndarray  # Small fits would notice the time that it takes to look up np.ndarray.
from numpy.typing import NDArray

from fastlr._core.data import Dataset, Features, Floats
from fastlr._core.levels.coding import Coding
from fastlr._core.levels.encoding import Encoding, Predictor
from fastlr._core.levels.rows import MixedData, MixedFeatures
from fastlr._core.memory import ABSORB, TooLargeError
from fastlr._inputs.data import as_row, is_dask, labels_of, only_target, plain_dataset
from fastlr._inputs.factors import Columns, Listed, Selection, as_table_row, read_data
from fastlr._inputs.names import check_targets, name_array, target_names
from fastlr._inputs.pairing import check_row_order
from fastlr._inputs.parameters import Flag, Jobs, checked
from fastlr._inputs.penalty import for_terms
from fastlr._inputs.tensors import is_on_device, is_tensor, like, on_host
from fastlr._interop.errors import warn_column_target, warn_unconverged
from fastlr._kernels import predict_row, predict_small
from fastlr._models.attributes import PER_FEATURE, PER_TARGET, SCALAR, fitted
from fastlr._models.estimator import Estimator
from fastlr._models.moments import Moments
from fastlr._models.protocol import with_parameters
from fastlr._reports.metrics import r2_score
from fastlr._solvers.solution import Solution

# With the GIL, no other thread runs between the attribute reads of one expression.
_FREE_THREADED = not getattr(sys, "_is_gil_enabled", lambda: True)()


def flatten_target(data: Dataset | MixedData) -> None:
    """For a model of one target. Like scikit-learn's, it takes y as a column too, with a warning."""
    if data.y.ndim == 2:
        data.y = only_target(data.y)
        warn_column_target()


@with_parameters(kw_only=True)
class LinearModel(Estimator):
    """A subclass declares its parameters as fields and implements `_solve`."""

    fit_intercept: Flag = True
    n_jobs: Jobs = None
    categorical_features: Selection = None

    coef_: Floats = fitted(float, PER_FEATURE, ("n_targets", "n_features"), exported=True, predicts=True)
    intercept_: Any = fitted(float, SCALAR, (1,), PER_TARGET, exported=True, predicts=True)
    target_labels_: NDArray[Any] = fitted(str, PER_TARGET, (0,), optional=True, predicts=True)
    # Internal. Every fit sets it, since `predict_one` would notice the time that it takes to ask whether it is there.
    encoding_: Encoding | None = fitted(Encoding, SCALAR, or_none=True, optional=True, predicts=True)

    _multi_target: ClassVar[bool] = True
    # Whether y of shape (n, 1) gives 2-D coefficients and predictions, as it does in scikit-learn's class.
    _keeps_one_column: ClassVar[bool] = False

    @property
    def terms_(self) -> NDArray[Any]:
        """The name of each entry of `coef_`, such as ``"area"`` or ``"city[Oslo]"``."""
        self._check_fitted()
        if encoding := self.encoding_:
            return name_array(encoding.coding.names_of(encoding.terms))
        return name_array(self._fitted_names() or (f"x{j}" for j in range(self._n_fitted_columns())))

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fits the model and returns it. A failed fit leaves the model as it was.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_rows, n_features)
        y : array of shape (n_rows,), or (n_rows, n_targets) where the model takes several
        sample_weight : array of shape (n_rows,), optional
            Non-negative. An integer weight counts as that many copies of its row.
        check_input : bool, default=True
            Has no effect: the input is always checked.
        """
        if type(X) is not ndarray:
            if is_dask(X):
                return self._fit_dask(X, y, sample_weight)
            if is_on_device(X) and self._fit_device(X, y, sample_weight):
                return self
        solver = checked(self)
        listed = None if solver is self else solver._listed()  # A list of columns is always converted.
        if sample_weight is None and not listed and (plain := plain_dataset(X, y)):
            # Small fits would notice the search for factors, names and targets.
            return self._adopt(solver._solve(plain, None), None, True)
        data = read_data(X, y, sample_weight, listed)
        if not self._multi_target:
            flatten_target(data)
        names, is_flat = labels_of(data.X), data.y.ndim == 1
        solution = solver._solve(data, names) if isinstance(data, Dataset) else solver._solve_mixed(data)
        return self._adopt(solution, names, is_flat, None if is_flat else target_names(y))

    def predict(self, X: Any) -> Floats:
        """The predictions for the rows of X, with a column per target if `coef_` is 2-D.

        They are lazy for Dask X, and in the library and on the device of a PyTorch, CuPy or JAX array.
        """
        model = self._snapshot() if _FREE_THREADED else self
        try:
            predictions = predict_small(X, model.coef_, model.intercept_) if model.encoding_ is None else None
        except AttributeError:
            predictions = None
        if predictions is not None:
            return predictions
        model = self._snapshot()
        if is_dask(X):
            return model._dask_for(X).dask_predict(X, model._predictor())
        if is_tensor(X):
            return model._predict_tensor(X)
        features = model._columns(X)
        return model._predictor()(features, self.n_jobs)

    def predict_one(self, x: Any) -> float:
        """The prediction for one row, given as a 1-D sequence, at the lowest latency."""
        model = self._snapshot() if _FREE_THREADED else self
        try:
            prediction = predict_row(x, model.coef_, model.intercept_) if model.encoding_ is None else None
        except AttributeError:
            prediction = None
        if prediction is not None:
            return prediction
        model = self._snapshot()
        model._check_fitted()
        if model.encoding_ or isinstance(x, np.void):
            features = model._columns(as_table_row(x))
        else:
            features = as_row(x)
            model._check_columns(features.n_columns, labels_of(features))
        predictions = model._predictor()(features, 1)
        if predictions.size > 1:
            raise ValueError(
                f"predict_one returns one number, but this model has {predictions.size} targets. Use predict."
            )
        return predictions.item()

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions for X, averaged over the targets."""
        if (targets := getattr(self, "target_labels_", None)) is not None:
            check_targets(target_names(y), list(targets), len(self.coef_), "y", may_rename=True)
        if is_dask(X):
            model = self._snapshot()
            return float(model._dask_for(X).dask_r2(X, y, sample_weight, model._predictor()))
        check_row_order(X=X, y=y, sample_weight=sample_weight)
        return float(r2_score(y, self.predict(X), sample_weight=sample_weight))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_") and hasattr(self, "intercept_")

    def __sklearn_tags__(self) -> Any:
        from fastlr._interop.scikit_learn import regressor_tags

        return regressor_tags(self._multi_target)

    def _solve(self, data: Dataset, names: list[str] | None, /) -> Solution:
        """`names` label the columns, for parameters that go by column."""
        raise NotImplementedError

    def _listed(self) -> Listed | None:
        """The columns that the checked parameters make factors."""
        return self.categorical_features and {"categorical_features": self.categorical_features}

    def _listed_with_fit(self, X: Any) -> Listed | None:
        """For a further chunk, whose columns are factors wherever those before were."""
        if not (encoding := self.encoding_):
            return self._listed()
        so_far: Listed = {"The fit so far": list(encoding.coding.levels)}
        if not is_dask(X):
            columns = Columns.of(X)
            self._check_columns(len(columns.values), columns.names)
            if encoding.coding.names and not columns.names:  # The parameters may list columns by name.
                return so_far
        return so_far | (self._listed() or {})

    def _encode(self, coding: Coding, weights: Floats) -> Encoding:
        """Chooses the terms, given the weight of each level."""
        return Encoding(coding, weights, coding.terms(weights > 0))

    def _encode_rows(self, data: MixedData) -> Encoding:
        assert data.X.coding
        return self._encode(data.X.coding, data.X.level_weights(data.weights))

    def _solve_mixed(self, data: MixedData) -> Solution:
        return self._solve_encoded(data, self._encode_rows(data))

    def _solve_encoded(self, data: MixedData, encoding: Encoding) -> Solution:
        try:
            solution = for_terms(self, encoding)._solve(encoding.dataset(data), None)
        except TooLargeError as error:
            raise ValueError(f"{error} {ABSORB}") from None
        solution.encoding, solution.moments = encoding, None
        return solution

    def _fit_dask(self, X: Any, y: Any, sample_weight: Any) -> Self:
        raise TypeError(
            f"{type(self).__name__} reads its rows again and again, so it cannot fit a Dask collection. "
            "Use LinearRegression, Ridge, Lasso or ElasticNet, which need one pass, or call X.compute() first."
        )

    def _fit_device(self, X: Any, y: Any, sample_weight: Any) -> Self | None:
        """None if the rows have to come to the host."""
        return None

    def _predict_tensor(self, X: Any) -> Any:
        self._check_fitted()
        if is_on_device(X) and not self.encoding_ and X.ndim == 2 and all(X.shape):
            from fastlr._interop import device

            self._check_columns(X.shape[1], None)
            if (predictions := device.predict(X, self.coef_, self.intercept_)) is not None:
                return predictions
        return like(X, LinearModel.predict(self, on_host(X)))  # A subclass's own `predict` has run already.

    def _adopt(
        self, solution: Solution, names: list[str] | None, flat_target: bool, targets: list[str] | None = None
    ) -> Self:
        """Makes the solution the fitted state. The warning comes first, since a filter may make it an error."""
        if solution.warning:
            warn_unconverged(solution.warning)
        values, coef, intercept = solution.attributes, solution.coef, solution.intercept
        # One target has the shapes that scikit-learn gives it, which differ between 1-D y and y of one column.
        is_single = len(coef) == 1
        values["coef_"] = coef[0] if flat_target or (is_single and not self._keeps_one_column) else coef
        values["intercept_"] = intercept[0] if flat_target or (is_single and not self.fit_intercept) else intercept
        values["encoding_"] = encoding = solution.encoding
        values["n_features_in_"] = coef.shape[1] if encoding is None else encoding.coding.n_columns
        values["solver_"] = solution.route
        if targets is not None:
            self._check_target_names(targets)
            values["target_labels_"] = name_array(targets)
        if solution.moments is not None:
            values["moments_"] = Moments(solution.moments, names, flat_target, targets)
        self._replace_fit(values, names)
        return self

    def _check_target_names(self, targets: list[str]) -> None:
        """Refuses a parameter whose labels put the targets in another order."""

    def _columns(self, X: Any) -> Features | MixedFeatures:
        """X, checked against the fitted columns. Those that were factors are read as such, whatever their dtype."""
        if not (encoding := self.encoding_):
            return self._features(X)
        columns = Columns.of(X)
        self._check_columns(len(columns.values), columns.names)
        return columns.mixed(encoding.coding.levels, only_used=True)

    def _predictor(self) -> Predictor:
        return Predictor(self.coef_, self.intercept_, self.encoding_)

    def _n_fitted_columns(self) -> int:
        """Taken from the coefficients, so that a model whose coefficients were set by hand predicts too."""
        return self.encoding_.coding.n_columns if self.encoding_ else np.shape(self.coef_)[-1]

    def _dask_for(self, X: Any) -> Any:
        """The Dask module, once the columns of X are checked."""
        from fastlr._interop import dask

        self._check_fitted()
        self._check_columns(*dask.dask_columns(X))
        return dask


# So that coefficients which were set by hand predict as quickly as fitted ones.
LinearModel.encoding_ = None
