"""One of each estimator, with settings that are repeatable."""

import numpy as np
import pytest
import sklearn
from packaging.version import Version

import fastlr

HAS_OLD_SCIKIT_LEARN = Version(sklearn.__version__) < Version("1.9")
needs_scikit_learn_1_9 = pytest.mark.skipif(HAS_OLD_SCIKIT_LEARN, reason="compares with scikit-learn 1.9's keywords")

MOMENT_MODELS = {
    "LinearRegression": fastlr.LinearRegression,
    "Ridge": lambda **options: fastlr.Ridge(2.0, **options),
    "Lasso": lambda **options: fastlr.Lasso(0.05, **options),
    "ElasticNet": lambda **options: fastlr.ElasticNet(0.05, **options),
}
CV_MODELS = {
    "RidgeCV": lambda **options: fastlr.RidgeCV(alphas=8, **{"cv": 4} | options),
    "LassoCV": lambda **options: fastlr.LassoCV(alphas=8, **options),
    "ElasticNetCV": lambda **options: fastlr.ElasticNetCV(alphas=8, l1_ratio=[0.5, 0.9], **options),
}
DESCENT_MODELS = {
    "GDRegressor": fastlr.GDRegressor,
    "SGDRegressor": lambda **options: fastlr.SGDRegressor(random_state=0, **options),
}
MODELS = MOMENT_MODELS | CV_MODELS | DESCENT_MODELS


def line(model):
    return np.append(model.coef_, model.intercept_)
