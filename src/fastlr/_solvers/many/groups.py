"""One least-squares or ridge fit for each group of rows."""

import numpy as np

from fastlr._core import routes
from fastlr._core.data import Dataset, Indices
from fastlr._core.moments.table import MomentTable
from fastlr._core.parallel import LONGEST_TASK, cut_by_cost, run_tasks
from fastlr._kernels import Accumulator, LaneSolver, Matrix, fit_groups
from fastlr._solvers import plan
from fastlr._solvers.inference.basis import Basis
from fastlr._solvers.inference.classical import Regression
from fastlr._solvers.many.fits import Fits, ManyOptions


def solve_groups(data: Dataset, starts: Indices, order: Indices | None, options: ManyOptions) -> Fits:
    """Group g has the rows order[starts[g]:starts[g + 1]], or those positions themselves without an order."""
    data = data.by_rows()
    n_obs = sizes = np.diff(starts)
    if data.weights is not None and not data.weights.all():
        counted = data.weights > 0
        n_obs = np.add.reduceat(counted if order is None else counted[order], starts[:-1], dtype=np.intp)
    fits = Fits(data.X, options, n_obs, n_obs > 0, with_errors=True)
    p = data.X.n_columns
    costs = sizes * (8 + p + p * p / 32) + (200 + p**3 / 8)
    if plan.many(p) == routes.LANES:
        # A longer group is worth threads of its own.
        small = np.flatnonzero(fits.pending & (costs < LONGEST_TASK / 4))
        pieces = [small[start:stop] for start, stop in cut_by_cost(np.append(0, np.cumsum(costs[small])))]
        run_tasks(lambda chosen: _solve_small(data, starts, order, chosen, fits), pieces, options.n_jobs)
    if fits.pending.any() or not n_obs.all():
        data.refuse_non_finite()
    for group in np.flatnonzero(fits.pending).tolist():
        rows = slice(starts[group], starts[group + 1])
        _solve_alone(data.take(rows if order is None else order[rows]), group, fits, options)
    return fits


def _solve_small(data: Dataset, starts: Indices, order: Indices | None, chosen: Indices, fits: Fits) -> None:
    blocks, weights = data.X.blocks, None if data.weights is None else Matrix([data.weights])
    exact = Accumulator(Matrix([*blocks, None, data.y]), weights, data.X.n_columns, True)
    fit_groups(LaneSolver(fits), Matrix([*blocks, data.y, None]), weights, exact, order, starts, chosen)


def _solve_alone(data: Dataset, group: int, fits: Fits, options: ManyOptions) -> None:
    fit = fits.solve_alone(group, data, options.alpha, options.n_jobs)
    if isinstance(fit.moments, MomentTable) and not options.alpha:
        basis = Basis(fit.moments, options.fit_intercept, options.n_jobs)
        errors = Regression(basis, 0, fit.coef[0], fit.intercept[0]).classical_errors().std_err
        fits.std_err[group] = *errors[1:], errors[0] if options.fit_intercept else np.nan
