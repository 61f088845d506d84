"""Fits a few models with the installed fastlr and nothing but its required dependencies."""

import sys

import numpy as np

import fastlr
from fastlr._kernels import TIER

rng = np.random.default_rng(0)
X = rng.standard_normal((5000, 20))
coef = rng.standard_normal(20)
y = X @ coef + 1

for model in (fastlr.LinearRegression(), fastlr.Lasso(1e-6), fastlr.RidgeCV(cv=3), fastlr.SGDRegressor()):
    np.testing.assert_allclose(model.fit(X, y).coef_, coef, atol=0.01)
    np.testing.assert_allclose(model.predict(X), y, atol=0.1)

if expected := sys.argv[1:]:
    assert expected == [TIER], f"the {TIER} kernels were chosen"
print(f"fastlr {fastlr.__version__} fits with the {TIER} kernels")
