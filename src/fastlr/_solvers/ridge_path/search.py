"""Chooses the route of a cross-validated ridge fit, the grid, and the penalty."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastlr._core.data import Dataset, Floats
from fastlr._core.design import Design, make_design
from fastlr._core.folds import Fold, choose_alpha, contiguous_folds
from fastlr._core.memory import LARGEST_SQUARE, refuse_huge_square
from fastlr._core.moments.folds import FoldMoments, fold_moments
from fastlr._core.moments.reading import accurate_moments
from fastlr._solvers.least_squares.fit import LARGEST_RESCUE, uses_moments, uses_row_gram
from fastlr._solvers.least_squares.iterative import solve_sparse_design
from fastlr._solvers.least_squares.row_gram import solve_design
from fastlr._solvers.ridge_path.refits import Walk, refit_errors, weighted_variance, whole_path
from fastlr._solvers.ridge_path.scores import HeldOut, Path, Scores, fold_scores, rows_as_folds_scores
from fastlr._solvers.ridge_path.sparse import SparsePath, sparse_spectrum
from fastlr._solvers.ridge_path.tall import Settings, TableRidge, held_out_errors, target_powers
from fastlr._solvers.ridge_path.tall_rows import leave_one_out_tall
from fastlr._solvers.ridge_path.wide import decompose, leave_one_out_wide, wide_path, wide_spectrum
from fastlr._solvers.solution import Solution, gate_warning

# Standardising without the row that is left out has no closed form. It takes a refit per row, up to these limits.
_MOST_REFITS = 2_000
_MOST_REFIT_FLOPS = 2e10
# Square matrices at the peak: a table and its penalised copy, a root, and the decomposition's work space.
_COPIES = 16


@dataclass(slots=True, eq=False)
class _Folded:
    """The grid and what each fold made of it, with targets divided by `unit`; and how to fit on all rows."""

    alphas: Floats
    folds: list[HeldOut]
    variance: Floats
    unit: Floats
    fit: Callable[[float], Solution]
    path: Path
    source: TableRidge | Design
    warning: str | None = None


@dataclass(slots=True, eq=False)
class RidgeSearch:
    """`alphas` is a count or a checked grid."""

    alphas: Any
    rule: str
    settings: Settings

    def by_folds(self, data: Dataset, folds: list[Fold]) -> Solution:
        return self._choose_by_r2(self._fit_folds(data, folds))

    def by_moments(self, moments: FoldMoments) -> Solution:
        return self._choose_by_r2(self._fit_tables(moments))

    def by_rows(self, data: Dataset) -> Solution:
        """Leaves out one row at a time."""
        X = data.X
        n_rows = X.n_rows if data.weights is None else int(np.count_nonzero(data.weights))
        self._check_leave_one_out(n_rows, X.n_columns)
        refuse_huge_square(min(n_rows, X.n_columns), _COPIES)
        if self.settings.standardize and _can_refit_each_row(n_rows, X.n_columns):
            folded = self._fit_folds(data, _row_folds(data))
            return self._choose(
                folded.alphas, rows_as_folds_scores(folded.folds, folded.unit), folded.fit, folded.path, folded.source
            )
        if X.n_columns + 1 >= n_rows and not (uses_moments(X) and X.n_columns < X.n_rows):
            design = self._design(data)
            alphas = self._grid(partial(wide_spectrum, design))
            known = decompose(design, alphas)
            path = whole_path(design, wide_path(design, alphas, known), len(alphas))
            return self._choose(
                alphas, leave_one_out_wide(design, alphas, known), partial(solve_design, design), path, design
            )
        ridge = TableRidge(accurate_moments(data, self.settings.n_jobs), self.settings)
        alphas = self._grid(ridge.spectrum)
        scores = leave_one_out_tall(data, ridge, alphas)
        if scores is None:
            refuse_huge_square(n_rows, _COPIES)
            design = self._design(data)
            scores = leave_one_out_wide(design, alphas, decompose(design, alphas))
        return self._choose(alphas, scores, ridge.fit, ridge.path(alphas), ridge)

    def _check_leave_one_out(self, n_rows: int, n_columns: int) -> None:
        if n_rows < 2:
            raise ValueError("Leave-one-out needs at least 2 rows of positive weight; got 1 sample.")
        if not np.all(self.alphas):
            raise ValueError("alphas must be above 0 for leave-one-out. Drop the 0, or pass a fold count as cv.")
        if (side := min(n_rows, n_columns)) > LARGEST_SQUARE:
            raise ValueError(
                f"Leave-one-out needs a {side:,} × {side:,} matrix here, and the limit is {LARGEST_SQUARE:,} "
                "columns. Pass a fold count such as cv=5, which needs none for sparse X."
            )

    def _fit_folds(self, data: Dataset, folds: list[Fold]) -> _Folded:
        X = data.X
        side = min(X.n_rows, X.n_columns)
        if not (uses_moments(X) or uses_row_gram(X)):
            folded = self._refit_folds(data, folds, is_direct=False)
            if not folded.warning or side > LARGEST_RESCUE:
                return folded
        if uses_moments(X) or X.n_columns <= X.n_rows:
            refuse_huge_square(X.n_columns, _COPIES + 2 * min(len(folds), X.n_rows / X.n_columns + 8))
            return self._fit_tables(fold_moments(data, folds, self.settings.n_jobs))
        refuse_huge_square(X.n_rows, _COPIES)
        return self._refit_folds(data, folds, is_direct=True)

    def _refit_folds(self, data: Dataset, folds: list[Fold], is_direct: bool) -> _Folded:
        settings = self.settings
        design = self._design(data)
        alphas = self._grid(partial(wide_spectrum if is_direct else sparse_spectrum, design))
        unit, sparse_path = design.target_unit, SparsePath(settings.n_jobs)
        walk: Walk = wide_path if is_direct else sparse_path
        errors = refit_errors(data, folds, alphas, walk, settings, unit)
        path = whole_path(design, walk(design, alphas), len(alphas))
        row_scale = design.matrix.row_scale
        variance = weighted_variance(design.targets / row_scale[:, None], row_scale**2)
        fit = (
            partial(solve_design, design) if is_direct else partial(solve_sparse_design, design, n_jobs=settings.n_jobs)
        )
        return _Folded(alphas, errors, variance, unit, fit, path, design, gate_warning(sparse_path.converged))

    def _fit_tables(self, moments: FoldMoments) -> _Folded:
        total = moments.total()
        ridge = TableRidge(total, self.settings)
        alphas = self._grid(ridge.spectrum)
        unit = np.ldexp(1.0, target_powers(total))
        errors = held_out_errors(moments, total, alphas, self.settings)
        return _Folded(
            alphas, errors, (total.std[total.n_features :] / unit) ** 2, unit, ridge.fit, ridge.path(alphas), ridge
        )

    def _design(self, data: Dataset) -> Design:
        return make_design(
            data,
            standardize=self.settings.standardize,
            fit_intercept=self.settings.fit_intercept,
            n_jobs=self.settings.n_jobs,
        )

    def _grid(self, spectrum: Callable[[], tuple[float, float]]) -> Floats:
        """The user's grid, or one from a penalty that changes nothing to one that leaves next to nothing."""
        if np.ndim(self.alphas):
            return np.array(self.alphas, dtype=np.float64)
        weakest, largest = spectrum()
        ends = np.clip([weakest, 1e3 * largest], 1e-300, 1e300) if largest or weakest else np.array([1e-3, 1e3])
        return np.exp(np.linspace(np.log(ends[0]), np.log(ends[1]), self.alphas))

    def _choose_by_r2(self, folded: _Folded) -> Solution:
        solution = self._choose(
            folded.alphas,
            fold_scores(folded.folds, folded.variance, folded.unit),
            folded.fit,
            folded.path,
            folded.source,
        )
        solution.warning = solution.warning or folded.warning
        return solution

    def _choose(
        self, alphas: Floats, scores: Scores, fit: Callable[[float], Solution], path: Path, source: TableRidge | Design
    ) -> Solution:
        best = choose_alpha(alphas, scores.loss, scores.standard_error, self.rule)
        solution = fit(float(alphas[best]))
        coef, intercept = path
        coef[:, best], intercept[:, best] = solution.coef, solution.intercept
        solution.attributes = {
            "alpha_": float(alphas[best]),
            "alphas_": alphas,
            "best_score_": float(scores.score[best]),
            "mse_path_": scores.mse_path,
            "coef_path_": coef.transpose(0, 2, 1),
            "intercept_path_": intercept,
        }
        if self.settings.standardize:
            solution.attributes["scale_"] = source.scale
        return solution


def _can_refit_each_row(n_rows: int, n_columns: int) -> bool:
    side = min(n_rows, n_columns)
    return n_rows <= _MOST_REFITS and n_rows * side**2 * (n_columns + 20 * side) <= _MOST_REFIT_FLOPS


def _row_folds(data: Dataset) -> list[Fold]:
    folds = contiguous_folds(data.X.n_rows, data.X.n_rows)
    return folds if data.weights is None else [folds[row] for row in np.flatnonzero(data.weights)]
