"""The usual steps of a wide fit, taken in the kernels with no copy of X."""

from functools import reduce
from operator import iadd

import numpy as np

from fastlr._core import routes
from fastlr._core.data import EPSILON, Dataset
from fastlr._core.parallel import FLOP_COST, run_pieces
from fastlr._core.precision import FIT_ERROR, FORMED_IN_FLOAT64
from fastlr._kernels import WIDE_BLOCK, WideFit
from fastlr._solvers.ridge_problem import RidgeOptions
from fastlr._solvers.solution import Solution

# Each gains a factor of the condition times float64's rounding, which is 1e-8 at worst.
_MOST_PASSES = 3


def solve_few_rows(data: Dataset, alpha: float, options: RidgeOptions) -> Solution | None:
    """For dense X. None unless XXᵀ is well conditioned, and nothing needs rescaling or a last resort."""
    data, centred, n_jobs = data.weighty(), options.fit_intercept, options.n_jobs
    n, p, n_targets = data.n_rows, data.n_features, data.n_targets
    if options.standardize and not (centred and alpha):
        return None
    if data.weights is None:
        shares, penalty = np.full(n, 1 / n), alpha / n
    else:
        heaviest = float(data.weights.max())
        shares = data.weights / np.float64(heaviest)
        penalty = alpha / heaviest / float(total := shares.sum())
        shares /= total
    rounding = EPSILON if alpha else float(data.X.column_rounding().max())
    fit = WideFit(data.X.matrix(), data.targets(), shares, penalty, centred, options.standardize, rounding)
    with np.errstate(all="ignore"):
        grams = run_pieces(fit.gram, p, 2 * n + FLOP_COST * n * n, n_jobs, 8 * n, WIDE_BLOCK)
        if not fit.factorise(reduce(iadd, grams), FORMED_IN_FLOAT64):
            return None
        for _ in range(_MOST_PASSES):
            sums = run_pieces(fit.apply, p, n * (0.5 + n_targets / 3), n_jobs, WIDE_BLOCK, WIDE_BLOCK)
            if fit.advance(reduce(iadd, sums)) < FIT_ERROR / 1000:
                break
    if not fit.passed:
        return None
    coef, attributes = np.ascontiguousarray(fit.padded_coef[:, :p]), {} if alpha else {"rank_": n - centred}
    return Solution(coef, fit.intercept, attributes, route=routes.ROW_GRAM)
