"""X, y and weights in any accepted form become a Dataset."""

from typing import Any

import numpy as np
from numpy import ndarray  # Small fits would notice the time that it takes to look up np.ndarray.
from numpy.typing import NDArray

from fastlr._core.data import Dataset, Features
from fastlr._core.levels.rows import MixedFeatures
from fastlr._inputs.arrays import as_array, is_readable, numeric, rounding_of
from fastlr._inputs.frames import frame_features, from_columns, series_values
from fastlr._inputs.names import Labels, column_names, only_column
from fastlr._inputs.pairing import check_row_order
from fastlr._inputs.refusals import not_a_row_error
from fastlr._inputs.sparse import is_sparse, sparse_features

_FLOAT64 = np.dtype(np.float64)
_INFINITE_BITS = np.float64(np.inf).view(np.uint64)


def as_dataset(
    X: Any, y: Any, sample_weight: Any = None, allow_all_zero: bool = False, features: Features | None = None
) -> Dataset:
    """Checks all but NaN and infinity in X and y, which the solvers meet as they read.

    `allow_all_zero` is for one piece of a stream, whose weights may all be zero. `features` are X's, if already read.
    """
    if features is None:
        features = as_features(X)
    targets = as_targets(y)
    if len(targets) != features.n_rows:
        raise length_error("y", len(targets), "X", features.n_rows)
    if type(y) is not ndarray or not (sample_weight is None or type(sample_weight) is ndarray):
        check_row_order(X=X, y=y, sample_weight=sample_weight)
    weights = None if sample_weight is None else as_weights(sample_weight, len(targets), allow_all_zero=allow_all_zero)
    return Dataset(features, targets, weights)


def plain_dataset(X: Any, y: Any) -> Dataset | None:
    """`as_dataset` in one step, if X and y are float64 arrays with nothing wrong."""
    if type(X) is type(y) is ndarray and X.dtype is y.dtype is _FLOAT64 and X.ndim == 2 and y.ndim == 1:
        n_rows, n_columns = X.shape
        if len(y) == n_rows and n_rows and n_columns and X.flags.aligned and y.flags.aligned:
            return Dataset(Features([X], n_rows, n_columns), y)
    return None


def as_features(X: Any) -> Features:
    if type(X) is ndarray and X.dtype is _FLOAT64 and X.ndim == 2 and X.size and X.flags.aligned:
        n_rows, n_columns = X.shape
        return Features([X], n_rows, n_columns)
    features = frame_features(X, "X") or _other_features(X)
    refuse_empty((features.n_rows, features.n_columns))
    return features


def refuse_empty(shape: tuple[int, int]) -> None:
    if not shape[0]:
        raise ValueError(
            f"X has no rows: 0 sample(s) (shape={shape}) while a minimum of 1 is required. "
            "Check for a file that has only a header, or a filter that kept nothing."
        )
    if not shape[1]:
        raise ValueError(f"X has no columns: 0 feature(s) (shape={shape}) while a minimum of 1 is required.")


def as_row(x: Any) -> Features:
    """One row, given as a 1-D sequence. The labels of a pandas Series are its column names."""
    values = dense_values(x, "x")
    if values.ndim != 1:
        raise not_a_row_error(x, values.shape, "predict")
    names = column_names(x.keys().tolist()) if hasattr(x, "iloc") else None
    return Features([numeric(values[None], "x")], 1, len(values), names or None, is_numbered=names == [])


def labels_of(features: Features | MixedFeatures) -> list[str] | None:
    """What a fit remembers of the columns' labels, and checks later data against."""
    if not isinstance(features, Features):
        return features.coding.names if features.coding else None
    return Labels() if features.is_numbered else features.names


def as_targets(y: Any, argument: str = "y") -> NDArray[Any]:
    """A 1-D array, or a 2-D one with a column per target."""
    if type(y) is ndarray and y.dtype is _FLOAT64 and y.ndim == 1 and y.flags.aligned:
        return y
    if y is None:
        raise ValueError(f"This call requires y to be passed, but the target {argument} is None.")
    values = dense_values(y, argument)
    if values.ndim not in (1, 2) or 0 in values.shape[1:]:
        raise ValueError(f"{argument} must be 1-D, or 2-D with a column per target; got shape {values.shape}.")
    return numeric(values, argument)


def as_weights(sample_weight: Any, n_rows: int, *, allow_all_zero: bool = False) -> NDArray[Any]:
    """One finite, non-negative weight per row. A single number is the weight of every row."""
    if type(sample_weight) is not ndarray:
        sample_weight = only_column(sample_weight)
    weights = numeric(dense_values(sample_weight, "sample_weight"), "sample_weight")
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.ndim != 1:
        raise ValueError(
            f"Sample weights must be 1D array or scalar, but sample_weight has shape {weights.shape}. Pass one per row."
        )
    if len(weights) != n_rows:
        raise length_error("sample_weight", len(weights), "the data", n_rows)
    # As whole numbers, the bits of a negative or missing weight exceed those of infinity, so one pass finds them all.
    if weights.dtype is _FLOAT64 and 0 < weights.view(np.uint64).max(initial=0) < _INFINITE_BITS:
        return weights
    lowest, highest = weights.min(initial=0), weights.max(initial=0)
    if not (lowest >= 0 and highest < np.inf):
        raise _weight_error(weights)
    if highest == 0 and not allow_all_zero:
        raise all_zero_weights_error()
    return weights


def is_dask(values: Any) -> bool:
    return type(values).__module__.startswith("dask.")


def length_error(argument: str, length: int, other: str, other_length: int) -> ValueError:
    return ValueError(
        f"{argument} has {length} rows, but {other} has {other_length}: inconsistent numbers of samples. "
        "Their lengths must be equal."
    )


def all_zero_weights_error() -> ValueError:
    return ValueError("Every weight in sample_weight is zero. At least one must be positive.")


def _weight_error(weights: NDArray[Any]) -> ValueError:
    row = int(np.argmin(np.isfinite(weights) & (weights >= 0)))
    value = weights[row]
    what = "a missing" if np.isnan(value) else "an infinite" if np.isinf(value) else "a negative"
    return ValueError(
        f"sample_weight has {what} value ({'NaN' if np.isnan(value) else value}) in row {row}. "
        "Weights must be finite and non-negative; 0 leaves a row out."
    )


def only_target(targets: NDArray[Any]) -> NDArray[Any]:
    """1-D, for a fit that takes one target."""
    if targets.ndim == 1:
        return targets
    if targets.shape[1] > 1:
        raise ValueError(
            f"y has {targets.shape[1]} columns, but this fit takes one target. Pass a 1-D y, one target at a time."
        )
    return targets[:, 0]


def _other_features(X: Any) -> Features:
    if is_sparse(X):
        check_two_dimensions(X, X.shape)
        return sparse_features(X, "X")
    array = as_array(X, "X")
    if (fields := array.dtype.names) and array.ndim == 1 and all(array[name].ndim == 1 for name in fields):
        return from_columns([array[name] for name in fields], len(array), list(fields), "X")
    check_two_dimensions(X, array.shape)
    n_rows, n_columns = array.shape
    if is_readable(array):
        return Features([array], n_rows, n_columns)
    rounding = np.full(n_columns, rounding_of(array.dtype))
    return Features([numeric(array, "X")], n_rows, n_columns, rounding=rounding)


def check_two_dimensions(X: Any, shape: tuple[float, ...]) -> None:
    if len(shape) == 2:
        return
    array = "X" if hasattr(X, "reshape") and not hasattr(X, "to_frame") else "numpy.asarray(X)"
    way_out = f"{array}.reshape(len(X), -1)"
    if len(shape) < 2:
        as_column = "X.to_frame()" if hasattr(X, "to_frame") else f"{array}.reshape(-1, 1)"
        way_out = f"{as_column} if it is one feature, or {array}.reshape(1, -1) if it is one row"
    cause = "it has no rows" if shape == (0,) else f"its shape is {shape}"
    raise ValueError(
        f"Expected 2D array, got {len(shape)}D array instead: X needs a row per sample, but {cause}. "
        f"Reshape your data with {way_out}."
    )


def dense_values(values: Any, argument: str) -> NDArray[Any]:
    """As one dense array, which may be a copy. So the estimators use it for anything but X."""
    if type(values) is ndarray:
        return values
    if (series := series_values(values, argument)) is not None:
        return series
    if is_sparse(values):
        dense = sparse_features(values.reshape(values.shape[0], -1), argument).blocks[0].toarray()
        return np.reshape(dense, values.shape)
    frame = frame_features(values, argument)
    if frame is None:
        return as_array(values, argument)
    if frame.is_sparse:
        return np.asarray(frame.blocks[0].toarray())
    if len(frame.blocks) == 1:
        return np.reshape(frame.blocks[0], (frame.n_rows, frame.n_columns))
    return np.array(frame.blocks).reshape(frame.n_columns, frame.n_rows).T
