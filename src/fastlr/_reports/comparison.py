"""Several models fitted on one training set and scored on one test set."""

from collections.abc import Mapping
from time import perf_counter
from typing import Any

import numpy as np

from fastlr._inputs.pairing import check_row_order
from fastlr._reports.metrics import r2_score, root_mean_squared_error
from fastlr._reports.table import Table


def compare(models: Mapping[str, Any], X_train: Any, y_train: Any, X_test: Any, y_test: Any) -> Table:
    """Fits each model on the training rows and scores it on the test rows.

    Parameters
    ----------
    models : dict of str to estimator
        Anything with ``fit`` and ``predict``, scikit-learn's estimators and pipelines included. The models are
        fitted in place, so they are ready for use afterwards.
    X_train, y_train, X_test, y_test : array, frame or sparse matrix

    Returns
    -------
    Table
        One row per model, in the order given: ``model``, the test ``r2`` and ``rmse``, the count of ``nonzero``
        coefficients (NaN for a model that has none to count) and ``fit_seconds``.

    Examples
    --------
    >>> from fastlr import LinearRegression, Ridge, compare
    >>> X, y = [[0], [1], [2], [3]], [1, 3, 5, 7]
    >>> table = compare({"OLS": LinearRegression(), "ridge": Ridge(5.0)}, X, y, [[4], [5]], [9, 11])
    >>> table["rmse"].round(2)
    array([0.  , 3.04])
    """
    _check_models(models)
    check_row_order(X_test=X_test, y_test=y_test)
    rows = []
    for name, model in models.items():
        start = perf_counter()
        model.fit(X_train, y_train)
        seconds = perf_counter() - start
        predictions = model.predict(X_test)
        r2, rmse = r2_score(y_test, predictions), root_mean_squared_error(y_test, predictions)
        rows.append((str(name), r2, rmse, _count_nonzero(model), seconds))
    headers = ("model", "r2", "rmse", "nonzero", "fit_seconds")
    return Table(dict(zip(headers, zip(*rows, strict=True), strict=True)))


def _check_models(models: Any) -> None:
    example = '{"OLS": LinearRegression(), "lasso": LassoCV()}'
    if not isinstance(models, Mapping):
        raise TypeError(f"models must be a dict such as {example}; got {type(models).__name__}.")
    if not models:
        raise ValueError(f"models is empty. Pass a dict such as {example}.")
    for name, model in models.items():
        if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "predict")):
            raise TypeError(f"models[{name!r}] must be an estimator instance, as in {example}; got {model!r}.")


def _count_nonzero(model: Any) -> float:
    # scikit-learn's searches and pipelines hold the linear model inside.
    model = getattr(model, "best_estimator_", model)
    model = model.steps[-1][1] if hasattr(model, "steps") else model
    return int(np.count_nonzero(model.coef_)) if hasattr(model, "coef_") else np.nan
