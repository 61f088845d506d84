"""Compares the extension with the estimator. Run `pip install .` in this folder first."""

import numpy as np
from window_fits import forecasts

import fastlr

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 4))
y = 5 + X @ [1, 2, 0, 0] + rng.normal(size=150)

expected = [fastlr.ElasticNet(0.1).fit(X[i - 100 : i], y[i - 100 : i]).predict_one(X[i]) for i in range(100, 150)]
np.testing.assert_allclose(forecasts(X, y, 100, alpha=0.1)[100:], expected, rtol=1e-10)
print("The extension's forecasts are those of fastlr.ElasticNet.")
