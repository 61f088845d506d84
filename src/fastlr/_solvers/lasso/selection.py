"""Choosing alpha, and the L1 ratio, by cross-validation."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from fastlr._core.cores import thread_count
from fastlr._core.data import Dataset, Floats, Indices, shift_columns
from fastlr._core.design import FloatColumns
from fastlr._core.folds import Fold, choose_alpha, mean_and_standard_error
from fastlr._core.levels.reading import level_moments
from fastlr._core.levels.rows import MixedData
from fastlr._core.linalg import reciprocal
from fastlr._core.moments.folds import FoldMoments, fold_moments
from fastlr._core.moments.table import MomentTable
from fastlr._core.precision import FAR
from fastlr._core.prediction import predict
from fastlr._kernels import CancellationToken
from fastlr._solvers.lasso.blocks.problem import problem_of
from fastlr._solvers.lasso.column_route import ColumnDesign
from fastlr._solvers.lasso.driver import follow_path
from fastlr._solvers.lasso.fit import convergence_warning, fit_attributes, summed_factors
from fastlr._solvers.lasso.grid import alpha_grid
from fastlr._solvers.lasso.level_route import LevelDesign
from fastlr._solvers.lasso.problem import Design, LassoOptions, Problem
from fastlr._solvers.lasso.table_route import TableDesign
from fastlr._solvers.lasso.targets import LassoPaths, fill_path, run_cancellably
from fastlr._solvers.plan import lasso_has_table
from fastlr._solvers.solution import Solution

# Held-out mean squared errors of one target's unit coefficients over some columns, in units of `y_unit`².
Scorer = Callable[[Problem, int, Indices, Floats, float], Floats]
# Called on the thread that solves the fold, so that few folds' designs exist at a time.
FoldMaker = Callable[[], tuple[Design, Scorer]]


@dataclass(frozen=True, slots=True, eq=False)
class Search:
    """What to try, and how to choose."""

    l1_ratios: Sequence[float]
    alphas: Any
    eps: float | None
    rule: str


def select_on_data(data: Dataset, folds: list[Fold], search: Search, options: LassoOptions) -> Solution:
    if lasso_has_table(data.X):
        return select_on_moments(fold_moments(data, folds, options.n_jobs), search, options)
    by_rows = data.by_rows()
    if found := summed_factors(by_rows):
        design = LevelDesign(level_moments(found[0], options.n_jobs, found[1]), options.fit_intercept)
        makers = (partial(_level_fold, *found, by_rows, fold, options) for fold in folds)
        return _select(design, makers, search, options)
    data = data.by_columns()
    makers = (partial(_column_fold, data, by_rows, fold, options) for fold in folds)
    return _select(ColumnDesign(data, options.fit_intercept, options.n_jobs), makers, search, options)


def select_on_moments(moments: FoldMoments, search: Search, options: LassoOptions) -> Solution:
    makers = (partial(_table_fold, train, test, options) for train, test in moments)
    return _select(TableDesign(moments.total(), options.fit_intercept), makers, search, options)


def _table_fold(train: MomentTable, test: MomentTable, options: LassoOptions) -> tuple[Design, Scorer]:
    def score(problem: Problem, target: int, columns: Indices, coefs: Floats, y_unit: float) -> Floats:
        whole, point = np.zeros((len(coefs), train.n_features)), train.mean_parts * options.fit_intercept
        whole[:, columns] = problem.to_user(target, columns, coefs)[0] / y_unit
        point[:, train.n_features :] /= y_unit
        return test.targets_divided_by(y_unit).mean_squared_error(whole, point, target)

    return TableDesign(train, options.fit_intercept), score


def _column_fold(data: Dataset, by_rows: Dataset, fold: Fold, options: LassoOptions) -> tuple[Design, Scorer]:
    """The training rows are chosen by weights, which needs no copy of X."""
    design = ColumnDesign(data.counted(fold.train_index()), options.fit_intercept, options.n_jobs)
    dense = None if data.X.is_sparse else design.X
    return design, _row_scorer(by_rows, fold, design, options, dense)


def _level_fold(
    factors: MixedData, slots: Indices, data: Dataset, fold: Fold, options: LassoOptions
) -> tuple[Design, Scorer]:
    design = LevelDesign(level_moments(factors.take(fold.train_index()), 1, slots), options.fit_intercept)
    return design, _row_scorer(data, fold, design, options, None)


def _row_scorer(data: Dataset, fold: Fold, design: Design, options: LassoOptions, dense: Any) -> Scorer:
    """Dense X is read in place, through the design's columns. Of sparse X, the held-out rows are copied."""
    rows, train, fit_intercept = fold.test_index(), design.scales, options.fit_intercept
    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows] / np.float64(data.weights.max())
    rows, shares = rows[weights > 0], weights[weights > 0] / weights.sum()
    targets = (data.targets()[rows] - train.y_mean * fit_intercept).T
    if options.bounds is not None:
        # A column that is constant in training keeps the bound nearest zero, and may still vary in these rows.
        rest = np.clip(0.0, options.bounds[0], options.bounds[1]) * ~design.varies
        if len(held := np.flatnonzero(rest)):
            offset = -float(rest @ train.x_mean) * fit_intercept
            targets = targets - predict(data.X.select(held), rest[held], offset, 1)[rows]
    if dense is None:
        centre = train.x_mean * fit_intercept
        shift = centre * (np.abs(centre) > FAR * train.x_std)
        values = shift_columns(data.X.blocks[0][rows], shift).tocsc()
        held_out = FloatColumns(values, centre - shift, reciprocal(train.x_scale), np.ones(len(rows)))

    def fitted(columns: Indices, coefs: Floats) -> Floats:
        return held_out.take(columns).times(coefs) if dense is None else dense.fitted_at(rows, columns, coefs)

    def score(problem: Problem, target: int, columns: Indices, coefs: Floats, y_unit: float) -> Floats:
        used = np.flatnonzero(coefs.any(axis=0))
        errors = (targets[target] - fitted(columns[used], coefs[:, used].T).T * problem.y_scale) / y_unit
        return np.einsum("ij,ij->i", errors * shares, errors)

    return score


def _select(design: Design, makers: Iterable[FoldMaker], search: Search, options: LassoOptions) -> Solution:
    problems = [problem_of(design, 0, replace(options, l1_ratio=ratio)) for ratio in search.l1_ratios]
    grids = [alpha_grid(problem, search.alphas, search.eps) for problem in problems]
    # Errors are compared in a unit near the target's spread, because their squares could leave float64's range.
    y_unit = 2.0 ** int(np.log2(problems[0].y_scale))
    jobs = (partial(_score_fold, make, problems, grids, y_unit) for make in makers)
    # With one ratio the path on all rows is known to be needed, so it can share the threads with the folds.
    ahead = [partial(_whole_path, problems[0], grids[0])] if len(problems) == 1 else []
    results = _run_jobs(chain(ahead, jobs), design.cost, options.n_jobs)
    errors, gaps = np.stack(results[len(ahead) :], axis=-1)

    mean, standard_error = mean_and_standard_error(errors)
    ratio = int(np.where(np.isnan(mean), np.inf, mean).min(axis=1).argmin())
    best = choose_alpha(grids[ratio], mean[ratio], standard_error[ratio], search.rule)
    path = results[0] if ahead else _whole_path(problems[ratio], grids[ratio], CancellationToken())
    with np.errstate(over="ignore"):
        errors = errors * y_unit * y_unit
    shown = slice(None) if options.multi_task else 0
    attributes = {
        "alpha_": float(grids[ratio][best]),
        "alphas_": grids[0] if ahead or np.ndim(search.alphas) else np.array(grids),
        "l1_ratio_": float(search.l1_ratios[ratio]),
        "mse_path_": errors[0] if ahead else errors,
        "coef_path_": path.coef[shown].swapaxes(-1, -2),
        "intercept_path_": path.intercept[shown],
        **fit_attributes(path.iterations[:, best], path.gaps[:, best], options),
    }
    if options.standardize:
        attributes["scale_"] = problems[0].x_std
    warning = convergence_warning([gaps, path.relative_gaps], options)
    return Solution(path.coef[:, best].copy(), path.intercept[:, best].copy(), attributes, warning, route=path.route)


def _whole_path(problem: Problem, alphas: Floats, token: CancellationToken) -> LassoPaths:
    if not problem.options.has_blocks:
        problem.design.share_gram(1, len(alphas))
    return fill_path(LassoPaths.blank(problem, len(alphas)), problem, alphas, token)


def _run_jobs(jobs: Iterable[Callable[[CancellationToken], Any]], cost: float, n_jobs: int | None) -> list[Any]:
    """In groups, because a job holds its fold's tables and there may be thousands of folds."""
    results: list[Any] = []
    waiting = iter(jobs)
    while group := list(islice(waiting, 4 * thread_count(n_jobs))):
        results += run_cancellably(lambda job, token: job(token), group, cost, n_jobs)
    return results


def _score_fold(
    make: FoldMaker, problems: list[Problem], grids: list[Floats], y_unit: float, token: CancellationToken
) -> Floats:
    """The held-out errors and the relative gaps, each by ratio and alpha."""
    design, score = make()
    if not problems[0].options.has_blocks:
        design.share_gram(len(grids), len(grids[0]))
    errors, gaps = results = np.empty((2, len(grids), len(grids[0])))
    for ratio, (whole, grid) in enumerate(zip(problems, grids, strict=True)):
        problem = problem_of(design, 0, replace(whole.options, n_jobs=1))
        for solved in follow_path(problem, grid, token):
            columns, coefs = problem.by_target(solved.columns, solved.coefs)
            scores = (score(problem, k, columns, own, y_unit) for k, own in zip(problem.targets, coefs, strict=True))
            errors[ratio, solved.positions] = sum(scores) / len(problem.targets)
            gaps[ratio, solved.positions] = solved.gaps
    return results
