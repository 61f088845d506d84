"""The whole job on real data, as docs/tutorial.md tells it. The argument is a folder for the pictures."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes

import fastlr

# Scale
X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
is_test = np.arange(len(y)) % 4 == 0
scaler = fastlr.StandardScaler().set_output(transform="pandas").fit(X[~is_test])
X_train, X_test = scaler.transform(X[~is_test]), scaler.transform(X[is_test])
y_train, y_test = y[~is_test], y[is_test]

# Fit by the normal equation and by descent
ols = fastlr.LinearRegression().fit(X_train, y_train)
print(ols.summary())
descent = fastlr.GDRegressor(learning_rate=0.3, max_iter=20_000).fit(X_train, y_train)
print(descent.n_iter_, np.abs(descent.coef_ - ols.coef_).max())
fits, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
fastlr.plot_coef(ols, ax=left)
fastlr.plot_loss(descent, ax=right).set_xscale("symlog")

# Choose alpha
ridge = fastlr.RidgeCV(cv=5, rule="1se").fit(X_train, y_train)
lasso = fastlr.LassoCV(rule="1se").fit(X_train, y_train)
print(fastlr.Table({"feature": X.columns, "OLS": ols.coef_, "ridge": ridge.coef_, "lasso": lasso.coef_}))
paths, axes = plt.subplots(2, 2, figsize=(11, 7), layout="constrained")
for (left, right), model in zip(axes, (ridge, lasso), strict=True):
    fastlr.plot_cv(model, ax=left).set_title(f"{type(model).__name__}: held-out error")
    fastlr.plot_path(model, ax=right).set_title(f"{type(model).__name__}: coefficients")

# Check the fit
print(fastlr.vif(X_train))
checks = fastlr.diagnose(ols, X_train, y_train)
print(checks)
residuals = checks.plot()

# Compare
print(fastlr.compare({"OLS": ols, "ridge": ridge, "lasso": lasso}, X_train, y_train, X_test, y_test))

for folder in sys.argv[1:]:
    for name, figure in {"fits": fits, "paths": paths, "residuals": residuals}.items():
        figure.savefig(Path(folder, f"tutorial-{name}.png"), dpi=80)
