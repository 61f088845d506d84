"""Every route, forced on the same small hard inputs and held to exact arithmetic."""

from functools import cache

import array_api_strict
import numpy as np
import pytest
from scipy import sparse

import fastlr
from block_oracle import exact_blocks
from fastlr._core import routes
from fastlr._solvers.many import groups
from fastlr._solvers.many.fits import Fits
from fastlr._solvers.ridge_path import search
from hard_inputs import DEPENDENT, FULL_RANK, base_problem
from lasso_oracle import exact_lasso
from oracle import exact_fit, standardised_error

pytestmark = pytest.mark.kernels

ROUTES = [value for name, value in vars(routes).items() if name.isupper()]
HARD = FULL_RANK | DEPENDENT
# Descent answers for units and offsets, and not for collinearity.
UNCORRELATED = ["plain", "mixed units", "tiny units", "timestamps", "float32 integers", "constant", "zero"]


@cache
def problem(kind):
    X, y = base_problem(60, 6)
    X = HARD[kind](X)
    return X, y, exact_fit(X, y)[0]


def least_squares(form=np.asarray, call="fit", tolerance=1e-8):
    def check(kind):
        X, y, expected = problem(kind)
        model = fastlr.LinearRegression()
        for rows in np.array_split(np.arange(len(y)), 1 if call == "fit" else 3):
            getattr(model, call)(form(X[rows]), y[rows])
        assert standardised_error(model.coef_, expected, X, y) < tolerance
        return model.solver_

    return check


def on_device(X):
    return array_api_strict.asarray(X, device=array_api_strict.Device("device1"))


@cache
def one_hot_problem(kind):
    X, y, _ = problem(kind)
    X = np.column_stack([X, *(np.arange(60)[:, None] % size == np.arange(size) for size in (3, 4))])
    return X, y, exact_fit(X, y)[0]


def one_hot(kind):
    X, y, expected = one_hot_problem(kind)
    model = fastlr.LinearRegression().fit(sparse.csr_array(X), y)
    assert standardised_error(model.coef_, expected, X, y) < 1e-8
    return model.solver_


def rare_levels(kind):
    """Zeros and ones only, so the kind gives just y."""
    _, y, _ = problem(kind)
    codes = [np.minimum(np.arange(60) // 10, 4) + np.maximum(np.arange(60) - 54, 0), np.maximum(np.arange(60) - 53, 0)]
    X = np.column_stack([code[:, None] == np.arange(11) for code in codes]).astype(float)
    model = fastlr.LinearRegression().fit(sparse.csr_array(X), y)
    np.testing.assert_allclose(model.coef_, np.asarray(exact_fit(X, y)[0], float), atol=1e-10)
    return model.solver_


def ridge(kind):
    """Without a penalty, XXᵀ is singular on these tall inputs."""
    X, y, _ = problem(kind)
    model = fastlr.Ridge().fit(X, y)
    assert standardised_error(model.coef_, exact_fit(X, y, alpha=1.0)[0], X, y) < 1e-5
    return model.solver_


def row_by_row(kind):
    X, y, expected = problem(kind)
    model = fastlr.LinearRegression()
    for x, target in zip(X, y, strict=True):
        model.learn_one(x, target)
    assert standardised_error(model.coef_, expected, X, y) < 1e-8
    return model.solver_


def penalty_per_target(kind):
    X, y, _ = problem(kind)
    model = fastlr.Ridge([3.0, 1.0]).fit(X, np.column_stack([y, y]))
    assert standardised_error(model.coef_[1], exact_fit(X, y, alpha=1.0)[0], X, y) < 1e-8
    return model.solver_


def folds_together(kind):
    """Their names are not in `solver_`, which is that of the last fit."""
    X, y, _ = problem(kind)
    alphas, expected = [1e3, 0.1], np.empty((2, 3))
    for (position, fold), _ in np.ndenumerate(expected):
        test = np.arange(20 * fold, 20 * fold + 20)
        X_train, y_train = np.delete(X, test, axis=0), np.delete(y, test)
        coef = np.asarray(exact_fit(X_train, y_train, alpha=alphas[position])[0], float)
        moved = X.astype(float) - X_train[0]
        errors = y - moved @ coef
        expected[position, fold] = np.mean((errors[test] - np.delete(errors, test).mean()) ** 2)
    with pytest.MonkeyPatch.context() as patch:
        refits, refit = [], search.fold_moments
        patch.setattr(search, "fold_moments", lambda *arguments: refits.append(True) or refit(*arguments))
        np.testing.assert_allclose(fastlr.RidgeCV(alphas, cv=3).fit(X, y).mse_path_, expected, rtol=1e-7)
    return "" if refits else "/".join(routes.forced)


def last_resort(kind):
    """It gives up the least norm, and a little of any direction that is near the rounding level."""
    X, y, expected = problem(kind)
    model, centred = fastlr.LinearRegression().fit(X, y), X - X[0].astype(float)
    assert np.var(y - centred @ model.coef_) <= np.var(y - centred @ expected) + 1e-3 * y.var()
    return model.solver_


def lasso(kind):
    X, y, _ = problem(kind)
    alpha = float(1e-3 * np.ptp(X, axis=0).min())
    model = fastlr.Lasso(alpha, tol=1e-14).fit(X, y)
    assert standardised_error(model.coef_, exact_lasso(X, y, alpha, model.coef_), X, y) < 1e-6
    return model.solver_


def group_lasso(kind):
    X, y, _ = problem(kind)
    groups, alpha = [0, 1, 0, 2, 2, 1], float(1e-3 * np.ptp(X, axis=0).min())
    model = fastlr.Lasso(alpha, feature_groups=groups, tol=1e-14).fit(X, y)
    assert standardised_error(model.coef_, exact_blocks(X, y, alpha, groups, model.coef_)[0], X, y) < 1e-6
    return model.solver_


def descent(make, form=np.asarray):
    def check(kind):
        X, y, expected = problem(kind)
        model = make().fit(form(X), y)
        assert standardised_error(model.coef_, expected, X, y) < 1e-6
        return model.solver_

    return check


def groups_and_windows(kind):
    X, y, expected = problem(kind)
    with pytest.MonkeyPatch.context() as patch:
        alone, solve_alone = [], Fits.solve_alone
        patch.setattr(Fits, "solve_alone", lambda *arguments: alone.append(True) or solve_alone(*arguments))
        for fits in fastlr.fit_grouped(X, y, np.zeros(len(y))), fastlr.fit_rolling(X, y, len(y)):
            assert standardised_error(fits.coef[-1], expected, X, y) < 1e-8
    return {0: routes.LANES, 2: routes.ONE_BY_ONE}.get(len(alone), "")


def scattered_groups(kind):
    X, y, expected = problem(kind)
    with pytest.MonkeyPatch.context() as patch:
        swept, sweep = [], groups._sweep
        patch.setattr(groups, "_sweep", lambda *arguments: swept.append(True) or sweep(*arguments))
        fits = fastlr.fit_grouped(np.repeat(X, 2, axis=0), np.repeat(y, 2), np.arange(2 * len(y)) % 2)
    assert max(standardised_error(coef, expected, X, y) for coef in fits.coef) < 1e-8
    return routes.SWEPT_SUMS if swept else ""


def sgd():
    return fastlr.SGDRegressor(tol=1e-9, max_iter=10_000, random_state=0)


CHECKS = {
    routes.TABLE: (least_squares(call="partial_fit"), HARD),
    routes.FLOAT64_SUMS: (least_squares(), HARD),
    routes.REPAIRED_SUMS: (least_squares(), HARD),
    routes.EXACT_SUMS: (least_squares(), HARD),
    routes.SPARSE_FLOAT64_SUMS: (least_squares(sparse.csr_array), HARD),
    routes.SPARSE_SUMS: (least_squares(sparse.csr_array), HARD),
    routes.LEVEL_SUMS: (one_hot, HARD),
    routes.DEVICE_SUMS: (least_squares(on_device), HARD),
    routes.LEVEL_ITERATION: (one_hot, HARD),
    routes.DENSE_SCHUR: (one_hot, HARD),
    routes.SPARSE_SCHUR: (one_hot, HARD),
    routes.ELIMINATION: (least_squares(), HARD),
    routes.CHOLESKY: (least_squares(), HARD),
    routes.BLOCKED_CHOLESKY: (least_squares(), HARD),
    routes.BANDS: (penalty_per_target, HARD),
    routes.DAMPED: (last_resort, HARD),
    routes.TRUNCATED: (last_resort, UNCORRELATED),
    routes.UPDATED_INVERSE: (row_by_row, HARD),
    routes.ROW_GRAM: (ridge, HARD),
    routes.GRADED_BASIS: (least_squares(tolerance=1e-5), HARD),
    routes.SVD: (least_squares(tolerance=1e-5), HARD),
    routes.DAMPED_SVD: (last_resort, HARD),
    routes.CONJUGATE_GRADIENTS: (least_squares(sparse.csr_array, tolerance=1e-5), HARD),
    routes.FOLDS_LEFT_OUT: (folds_together, HARD),
    routes.STACKED_FOLDS: (folds_together, HARD),
    routes.ACTIVE_SET: (lasso, FULL_RANK),
    routes.WORKING_SET: (lasso, FULL_RANK),
    routes.COORDINATE_DESCENT: (lasso, FULL_RANK),
    routes.EXACT_ACTIVE_SET: (lasso, FULL_RANK),
    routes.PEELED: (rare_levels, ["plain"]),
    routes.BLOCK_DESCENT: (group_lasso, FULL_RANK),
    routes.BLOCK_NEWTON: (group_lasso, FULL_RANK),
    routes.EXACT_BLOCK_NEWTON: (group_lasso, FULL_RANK),
    routes.MOMENT_GRADIENT: (descent(fastlr.GDRegressor), UNCORRELATED),
    routes.ROW_GRADIENT: (descent(fastlr.GDRegressor), UNCORRELATED),
    routes.DENSE_STEPS: (descent(sgd, sparse.csr_array), UNCORRELATED),
    routes.SPARSE_STEPS: (descent(sgd, sparse.csr_array), UNCORRELATED),
    routes.LANES: (groups_and_windows, HARD),
    routes.SWEPT_SUMS: (scattered_groups, HARD),
    routes.ONE_BY_ONE: (groups_and_windows, HARD),
}


@pytest.mark.parametrize("route", ROUTES)
def test_route(route):
    check, kinds = CHECKS[route]
    taken = set()
    for kind in kinds:
        with routes.forcing(route):
            try:
                taken.update(check(kind).split("/"))
            except AssertionError as error:
                raise AssertionError(f"on {kind}") from error
    assert route in taken, f"never reached; the fits took {taken}"
