"""Fits a few models with the installed fastlr and nothing but its required dependencies."""

import sys
import sysconfig

import numpy as np
from numpy._core._multiarray_umath import __cpu_features__ as features

import fastlr
from fastlr._kernels import TIER, VECTOR_LANES


def best_tier() -> str:
    """By NumPy's own look at the CPU."""
    if not (features.get("AVX2") and features.get("FMA3")):
        return "baseline"
    return "avx512" if all(features[f"AVX512{part}"] for part in ("F", "DQ", "VL", "BW")) else "avx2"


rng = np.random.default_rng(0)
X = rng.standard_normal((5000, 20))
coef = rng.standard_normal(20)
y = X @ coef + 1

for model in (fastlr.LinearRegression(), fastlr.Lasso(1e-6), fastlr.RidgeCV(cv=3), fastlr.SGDRegressor()):
    np.testing.assert_allclose(model.fit(X, y).coef_, coef, atol=0.01)
    np.testing.assert_allclose(model.predict(X), y, atol=0.1)
# Values this large are rescaled by powers of two.
np.testing.assert_allclose(fastlr.LinearRegression().fit(X * 1e200, y).coef_ * 1e200, coef)

expected = sys.argv[1] if sys.argv[1:] else best_tier()
assert expected == TIER, f"the {TIER} kernels were chosen, and not the {expected} ones"
assert {"baseline": 2, "avx2": 4, "avx512": 8}[TIER] == VECTOR_LANES, f"the {TIER} kernels have {VECTOR_LANES} lanes"
assert not (sysconfig.get_config_var("Py_GIL_DISABLED") and sys._is_gil_enabled()), "the import turned the GIL on"
print(f"fastlr {fastlr.__version__} fits with the {TIER} kernels")
