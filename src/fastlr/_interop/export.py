"""Fitted estimators as their scikit-learn equivalents."""

from copy import deepcopy
from typing import Any

import numpy as np
from sklearn import linear_model, preprocessing

# Descent converges to least squares, and scikit-learn has no full-batch form of it.
_RENAMED = {"GDRegressor": "LinearRegression"}
# These mean the same on both sides. The rest steer our solvers, and theirs keep their defaults.
_PARAMETERS = {"fit_intercept", "positive", "alpha", "l1_ratio", "penalty", "cv", "with_mean", "with_std"}


def equivalent(model: Any, parameters: dict[str, Any], attributes: set[str]) -> Any:
    name = next(kind.__name__ for kind in type(model).__mro__ if kind.__module__.startswith("fastlr."))
    module = preprocessing if name == "StandardScaler" else linear_model
    twin = getattr(module, _RENAMED.get(name, name))()
    shared = _PARAMETERS & twin.get_params().keys()
    twin.set_params(**{key: value for key, value in parameters.items() if key in shared})
    vars(twin).update({key: deepcopy(value) for key, value in vars(model).items() if key in attributes})
    if hasattr(model, "alphas_"):
        twin.set_params(alphas=np.unique(model.alphas_)[::-1])
    if name == "SGDRegressor":
        twin.intercept_ = np.atleast_1d(twin.intercept_)
    return twin
