"""Scaling of columns to zero mean and unit variance."""

from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastlr._core.columns import ColumnStatistics, column_statistics, refuse_infinity, standardised
from fastlr._core.data import Features, Floats
from fastlr._core.precision import is_constant
from fastlr._inputs.data import as_features, as_weights, labels_of
from fastlr._inputs.names import Labels, frame_labels, name_array
from fastlr._inputs.one_row import DECAY, row_as_chunk
from fastlr._inputs.pairing import check_row_order
from fastlr._inputs.parameters import Flag, InvalidParameterError, Jobs, checked, one_of
from fastlr._interop.output import as_requested_output, requested_output
from fastlr._models.attributes import PER_FEATURE, SCALAR, fitted
from fastlr._models.estimator import Estimator
from fastlr._models.keywords import ScalerKeywords
from fastlr._models.protocol import with_parameters

_OUTPUTS = one_of("default", "pandas", "polars", None)


@with_parameters()
class StandardScaler(Estimator, ScalerKeywords):
    """Centres each column and scales it to unit variance.

    NaN is left out of the statistics and passes through `transform`. The input is never modified.

    Parameters
    ----------
    with_mean : bool, default True
        Subtract the mean. Sparse X needs ``False``, since centring would make it dense.
    with_std : bool, default True
        Divide by the standard deviation.
    n_jobs : int, optional
        The number of threads. None and -1 mean every core.

    Attributes
    ----------
    mean_, var_ : array of shape (n_features,), or None where not needed
        The variance divides by n, not by n − 1.
    mean_correction_ : array of shape (n_features,), or None
        What rounding left out of `mean_`. It keeps `partial_fit` right on columns with a large offset.
    scale_ : array of shape (n_features,), or None
        The standard deviation, or 1 for a column that is constant up to float64's rounding.
    n_samples_seen_ : number, or array of shape (n_features,) if NaN makes the columns differ
    solver_ : str
        The route that the fit took; for information, and its values may change.

    Examples
    --------
    >>> from fastlr import StandardScaler
    >>> StandardScaler().fit_transform([[1, 10], [3, 30]])
    array([[-1., -1.],
           [ 1.,  1.]])
    """

    _: KW_ONLY
    with_mean: Flag = True
    with_std: Flag = True
    n_jobs: Jobs = None

    mean_: Any = fitted(float, PER_FEATURE, or_none=True, exported=True, predicts=True)
    mean_correction_: Any = fitted(float, PER_FEATURE, or_none=True)
    var_: Any = fitted(float, PER_FEATURE, or_none=True, exported=True)
    scale_: Any = fitted(float, PER_FEATURE, or_none=True, exported=True, predicts=True)
    n_samples_seen_: Any = fitted(float, SCALAR, PER_FEATURE, exported=True)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Finds each column's mean and deviation, and returns the scaler. `y` is ignored."""
        return self._fit(self._read(X), X, sample_weight)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, decay: float = 1.0) -> Self:
        """Adds rows to those seen so far, with the same result as one `fit` on them all.

        `decay`, above 0 and at most 1, first multiplies the weight of all earlier rows.
        """
        decay = DECAY.check("decay", decay)
        with self._lock():
            if not self.__sklearn_is_fitted__():
                return self.fit(X, y, sample_weight)
            self._refuse_compact("partial_fit")
            check_row_order(X=X, sample_weight=sample_weight)
            added = self._statistics(self._features(X), sample_weight, allow_all_zero=True)
            seen = self._seen()
            return self._adopt(replace(seen, weight=seen.weight * decay) + added, self._fitted_names())

    def learn_one(self, x: Any, y: Any = None, *, decay: float = 1.0) -> Self:
        """`partial_fit` for one row, given as a 1-D sequence."""
        return self.partial_fit(row_as_chunk(x), decay=decay)

    def transform(self, X: Any, copy: bool | None = None) -> Any:
        """(X − mean)/deviation, computed in float64. float32 X gives float32, and sparse X stays sparse."""
        scaler = self._snapshot()
        return scaler._transform(scaler._features(X), X)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit`, then `transform`, on the same X."""
        features = self._read(X)
        return self._fit(features, X, sample_weight)._transform(features, X)

    def inverse_transform(self, X: Any, copy: bool | None = None) -> Any:
        """Scaled columns in their original units."""
        scaler = self._snapshot()
        features = scaler._features(X)
        shift, scale = scaler._shift_and_scale(features)
        if features.is_sparse:
            return _scaled_sparse(features, np.multiply, scale, X)
        values = standardised(features, np.zeros_like(shift), np.ones_like(scale), np.float64, self.n_jobs)
        values *= scale
        values += shift
        return values.astype(_result_type(features), copy=False)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """The names of the output's columns: those of the input, or ``x0``, ``x1`` and so on."""
        self._check_fitted()
        names = self._fitted_names()
        if input_features is None:
            return name_array(names or (f"x{j}" for j in range(self.n_features_in_)))
        # scikit-learn makes up names of its own for labels that are not strings.
        if names is not None and type(names) is not Labels and list(input_features) != names:
            raise ValueError(f"input_features is not equal to feature_names_in_, which is {names}.")
        if len(input_features) != self.n_features_in_:
            raise ValueError(f"input_features should have length equal to {self.n_features_in_}, as X had.")
        return name_array(input_features)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Makes `transform` return ``"pandas"`` or ``"polars"`` frames, or arrays (``"default"``)."""
        _OUTPUTS.check("transform", transform)
        if transform is not None:
            self._settings = self._settings | {"output": transform}
        return self

    def __sklearn_tags__(self) -> Any:
        from fastlr._interop.scikit_learn import scaler_tags

        return scaler_tags(sparse=not self.with_mean)

    def _read(self, X: Any) -> Features:
        """A frame that is only partly sparse is read as dense where the result has to be."""
        features = as_features(X)
        is_mixed = features.is_sparse and frame_labels(X) and not hasattr(X, "sparse")
        if is_mixed and (self.with_mean or requested_output(self._settings.get("output"))):
            return replace(features, blocks=[features.blocks[0].toarray()], is_sparse=False)
        return features

    def _fit(self, features: Features, X: Any, sample_weight: Any) -> Self:
        check_row_order(X=X, sample_weight=sample_weight)
        return self._adopt(self._statistics(features, sample_weight), labels_of(features))

    def _statistics(self, features: Features, sample_weight: Any, allow_all_zero: bool = False) -> ColumnStatistics:
        n_jobs = checked(self).n_jobs
        self._refuse_centring_sparse(features)
        if sample_weight is not None:
            sample_weight = as_weights(sample_weight, features.n_rows, allow_all_zero=allow_all_zero)
        statistics = column_statistics(features, sample_weight, n_jobs, skips_nan=True)
        if not (np.isfinite(statistics.variance) | (statistics.weight == 0)).all():
            refuse_infinity(features)
        return statistics

    def _adopt(self, statistics: ColumnStatistics, names: list[str] | None) -> Self:
        weight, deviation = statistics.weight, statistics.deviation
        with np.errstate(over="ignore", under="ignore"):
            variance = statistics.variance * statistics.unit * statistics.unit
        seen: Any = weight
        if (weight == weight[0]).all():
            seen = int(weight[0]) if weight[0].is_integer() and weight[0] < 2**53 else float(weight[0])
        needs_mean = self.with_mean or self.with_std
        values = {
            "mean_": statistics.mean if needs_mean else None,
            "mean_correction_": statistics.mean_low if needs_mean else None,
            "var_": variance if self.with_std else None,
            "scale_": np.where(is_constant(statistics.mean, deviation), 1.0, deviation) if self.with_std else None,
            "n_samples_seen_": seen,
            "n_features_in_": len(weight),
            "solver_": "column-sums",
        }
        self._replace_fit(values, names)
        return self

    def _seen(self) -> ColumnStatistics:
        """The statistics of the rows so far, from the fitted attributes."""
        self._check_options_fitted()
        zeros = np.zeros(self.n_features_in_)
        mean, mean_low = (zeros, zeros) if self.mean_ is None else (self.mean_, self.mean_correction_)
        if self.scale_ is None:
            return ColumnStatistics(zeros + self.n_samples_seen_, mean, mean_low, zeros, zeros + 1)
        # `var_` may have left float64's range, so it serves only where `scale_` may stand for a constant.
        variance = np.where(self.scale_ == 1, self.var_, 1.0)
        return ColumnStatistics(zeros + self.n_samples_seen_, mean, mean_low, variance, self.scale_)

    def _transform(self, features: Features, X: Any) -> Any:
        shift, scale = self._shift_and_scale(features)
        if features.is_sparse:
            values = _scaled_sparse(features, np.divide, scale, X)
        else:
            values = standardised(features, shift, scale, _result_type(features), self.n_jobs)
        return as_requested_output(values, X, self.get_feature_names_out, self._settings.get("output"))

    def _shift_and_scale(self, features: Features) -> tuple[Floats, Floats]:
        self._refuse_centring_sparse(features)
        self._check_options_fitted()
        shift = np.full(features.n_columns, self.mean_ if self.with_mean else 0.0, dtype=np.float64)
        return shift, np.full(features.n_columns, self.scale_ if self.with_std else 1.0, dtype=np.float64)

    def _check_options_fitted(self) -> None:
        if (self.with_mean and self.mean_ is None) or (self.with_std and self.scale_ is None):
            raise ValueError("with_mean or with_std was switched on after the scaler was fitted. Fit it again.")

    def _refuse_centring_sparse(self, features: Features) -> None:
        if features.is_sparse and self.with_mean:
            raise InvalidParameterError("Centring would make sparse X dense. Pass with_mean=False.")


def _result_type(features: Features) -> type:
    return np.float32 if features.column_rounding().min() > np.finfo(np.float64).eps else np.float64


def _scaled_sparse(features: Features, apply: np.ufunc, scale: Floats, X: Any) -> Any:
    """A sparse matrix for a sparse matrix, and else a sparse array."""
    import scipy.sparse

    source = features.blocks[0]
    if np.isinf(source.data).any():
        refuse_infinity(features)
    factors = scale.take(source.indices) if source.format == "csr" else np.repeat(scale, np.diff(source.indptr))
    values = apply(source.data, factors, out=factors).astype(_result_type(features), copy=False)
    build = getattr(scipy.sparse, f"{source.format}_{'matrix' if scipy.sparse.isspmatrix(X) else 'array'}")
    return build((values, source.indices.copy(), source.indptr.copy()), shape=source.shape)
