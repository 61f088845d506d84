"""Fitted estimators as their scikit-learn equivalents."""

from copy import deepcopy
from importlib.util import find_spec
from typing import Any

import narwhals
import numpy as np
from sklearn import linear_model, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline, make_pipeline

from fastlr._core.levels.coding import MIDNIGHT, Levels
from fastlr._core.levels.encoding import Encoding

# Descent converges to least squares, and scikit-learn has no full-batch form of it.
_RENAMED = {"GDRegressor": "LinearRegression"}
# These mean the same on both sides. The rest steer our solvers, and theirs keep their defaults.
_PARAMETERS = {
    "fit_intercept",
    "positive",
    "alpha",
    "l1_ratio",
    "penalty",
    "cv",
    "scoring",
    "alpha_per_target",
    "store_cv_results",
    "with_mean",
    "with_std",
}


def equivalent(model: Any, parameters: dict[str, Any], attributes: set[str]) -> Any:
    name = next(kind.__name__ for kind in type(model).__mro__ if kind.__module__ == "fastlr")
    module = preprocessing if name == "StandardScaler" else linear_model
    twin = getattr(module, _RENAMED.get(name, name))()
    shared = _PARAMETERS & twin.get_params().keys()
    twin.set_params(**{key: value for key, value in parameters.items() if key in shared})
    vars(twin).update({key: deepcopy(value) for key, value in vars(model).items() if key in attributes})
    if hasattr(model, "alphas_"):
        twin.set_params(alphas=np.unique(model.alphas_)[::-1])
    if name == "SGDRegressor":
        twin.intercept_ = np.atleast_1d(twin.intercept_)
    encoding = getattr(model, "encoding_", None)
    return _behind_encoder(twin, encoding) if encoding else twin


def _behind_encoder(twin: Any, encoding: Encoding) -> Pipeline:
    """An encoder gives an unknown level no effect. So each factor's mean effect moves into the intercept."""
    coding, (numeric, effects, means) = encoding.coding, encoding.effects(twin.coef_)
    steps, parts, row, numeric_columns = [], [], [], iter(numeric.T)
    for column in range(coding.n_columns):
        if (span := coding.spans.get(column)) is None:
            steps.append((f"column {column}", "passthrough", [column]))
            parts.append(next(numeric_columns)[None])
            row.append(0.0)
            continue
        levels, seen = coding.levels[column], np.flatnonzero(encoding.weights[span.start : span.stop])
        seen = seen if levels.is_text else seen[np.argsort(levels.labels[seen])]  # as the encoder demands of numbers
        steps.append((f"column {column}", _encoder(Levels(levels.labels[seen], levels.rendered_from)), [column]))
        parts.append(effects[span.start + seen] - means[column])
        row.append(0 if levels.rendered_from else levels.labels[seen].tolist()[0])
    transformer = ColumnTransformer(steps).fit(_example(row, vars(twin).pop("feature_names_in_", None)))
    for _, encoder, _ in transformer.transformers_:
        if isinstance(encoder, preprocessing.OneHotEncoder):
            # The example may have turned numbers into objects, which cannot be looked up in an array of numbers.
            encoder.categories_ = list(encoder.categories)
    coef, shift = np.vstack(parts).T, np.sum(list(means.values()), axis=0)
    twin.coef_, twin.n_features_in_ = coef[0] if twin.coef_.ndim == 1 else coef, coef.shape[1]
    twin.intercept_ = twin.intercept_ + (shift if np.ndim(twin.intercept_) else shift[0])
    return Pipeline([("encoder", transformer), ("model", twin)])


def _encoder(levels: Levels) -> Any:
    """Labels that stand for other objects are rendered by NumPy alone, so that the pipeline needs no fastlr."""
    labels = levels.labels
    if levels.rendered_from == "M8[us]":
        labels = np.array([label if " " in label else label + MIDNIGHT for label in labels], dtype=object)
    encoder = preprocessing.OneHotEncoder(categories=[labels], handle_unknown="ignore")
    if not levels.rendered_from:
        return encoder
    convert = preprocessing.FunctionTransformer(np.asarray, kw_args={"dtype": levels.rendered_from})
    return make_pipeline(convert, preprocessing.FunctionTransformer(np.vectorize(str)), encoder)


def _example(row: list[Any], names: Any) -> Any:
    """A table to fit an encoder on. Only a frame can teach it names, and any library's will do."""
    if names is None:
        return np.array([row], dtype=object)
    library: Any = next(filter(find_spec, ("pandas", "polars")), "pyarrow")
    columns = {name: [value] for name, value in zip(names, row, strict=True)}
    return narwhals.from_dict(columns, backend=library).to_native()
