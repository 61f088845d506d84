"""Fitted estimators as their scikit-learn equivalents."""

from copy import deepcopy
from typing import Any

import numpy as np
from sklearn import linear_model, preprocessing

# Descent converges to least squares, and scikit-learn has no full-batch form of it.
_RENAMED = {"GDRegressor": "LinearRegression"}
# These mean the same on both sides. The rest steer our solvers, and theirs keep their defaults.
_PARAMETERS = {"fit_intercept", "positive", "alpha", "l1_ratio", "penalty", "cv", "with_mean", "with_std"}
_ATTRIBUTES = {"n_features_in_", "feature_names_in_", "coef_", "intercept_", "rank_", "n_iter_", "dual_gap_"}
_ATTRIBUTES |= {"alpha_", "l1_ratio_", "best_score_", "mean_", "var_", "scale_", "n_samples_seen_"}


def equivalent(model: Any, parameters: dict[str, Any]) -> Any:
    name = next(kind.__name__ for kind in type(model).__mro__ if kind.__module__.startswith("fastlr."))
    module = preprocessing if name == "StandardScaler" else linear_model
    twin = getattr(module, _RENAMED.get(name, name))()
    shared = _PARAMETERS & twin.get_params().keys()
    twin.set_params(**{key: value for key, value in parameters.items() if key in shared})
    vars(twin).update({key: deepcopy(value) for key, value in vars(model).items() if key in _ATTRIBUTES})
    if hasattr(model, "alphas_"):
        twin.set_params(alphas=np.unique(model.alphas_)[::-1])
    if name in ("LassoCV", "ElasticNetCV"):
        twin.alphas_, twin.mse_path_ = model.alphas_.copy(), model.mse_path_.copy()
    if name == "SGDRegressor":
        twin.intercept_ = np.atleast_1d(twin.intercept_)
    return twin
