"""Fits scikit-learn's diabetes data in five ways, and races gradient descent against the textbook loop."""

import sys
import timeit
from pathlib import Path

import numpy as np
from sklearn.datasets import load_diabetes

import fastlr

sys.path.append(str(Path(__file__).resolve().parents[1] / "bench"))
from textbook import python_gradient_descent

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
is_test = np.arange(len(y)) % 4 == 0
split = X[~is_test], y[~is_test], X[is_test], y[is_test]
models = {
    "OLS": fastlr.LinearRegression(),
    "ridge (CV)": fastlr.RidgeCV(cv=5, standardize=True),
    "lasso (CV)": fastlr.LassoCV(standardize=True, rule="1se"),
    "gradient descent": fastlr.GDRegressor(),
    "stochastic descent": fastlr.SGDRegressor(random_state=0),
}
fastlr.compare(models, *split)  # The first calls load what the timed ones need.
print(f"Diabetes: {len(split[0])} rows to fit, {len(split[2])} to test, {X.shape[1]} columns in their own units\n")
print(fastlr.compare(models, *split), models["OLS"].summary(), fastlr.vif(split[0]), sep="\n\n")
print(f"\n{fastlr.diagnose(models['OLS'], *split[:2])}\n")

EPOCHS = 200
scaled, targets = np.ascontiguousarray(fastlr.StandardScaler().fit_transform(X)), y.to_numpy()
start = timeit.default_timer()
coef, _ = python_gradient_descent(scaled, targets, learning_rate=0.001, epochs=EPOCHS)
slow = timeit.default_timer() - start
print(f"{EPOCHS} epochs of gradient descent on all {len(y)} rows:\n  {'pure Python':28}{slow * 1e3:9.2f} ms")
for solver in ("samples", "moments"):
    model = fastlr.GDRegressor(learning_rate=0.002, max_iter=EPOCHS, tol=None, solver=solver)
    fast = min(timeit.repeat(lambda model=model: model.fit(scaled, targets), number=1, repeat=20))
    np.testing.assert_allclose(model.coef_, coef, rtol=1e-9)
    print(f"  {f'fastlr, solver={solver!r}':28}{fast * 1e3:9.2f} ms, {slow / fast:,.0f}× as fast, the same steps")
