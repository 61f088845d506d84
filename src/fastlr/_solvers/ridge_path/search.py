"""Cross-validated ridge: the grid, the errors along it, and the choice of a penalty."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlr._core import routes
from fastlr._core.columns import power_of_two
from fastlr._core.data import Dataset, Floats
from fastlr._core.folds import Fold, choose_alpha, contiguous_folds
from fastlr._core.memory import LARGEST_SQUARE, refuse_huge_square
from fastlr._core.moments.folds import FoldMoments, fold_moments
from fastlr._core.moments.reading import accurate_moments
from fastlr._solvers import plan
from fastlr._solvers.ridge_path.scores import Fits, HeldOut, Scores, fold_scores, rows_as_folds_scores
from fastlr._solvers.ridge_path.sparse import SparseRidge
from fastlr._solvers.ridge_path.tall import TableRidge
from fastlr._solvers.ridge_path.tall_rows import leave_one_out_tall
from fastlr._solvers.ridge_path.wide import RowRidge
from fastlr._solvers.ridge_problem import RidgeOptions
from fastlr._solvers.solution import GATE_WARNING, Solution

# Square matrices at the peak: a table and its penalised copy, a root, and the decomposition's work space.
_COPIES = 16

Ridge = TableRidge | RowRidge


@dataclass(slots=True, eq=False)
class _Folded:
    """The grid and its fits on all rows; and what each fold made of it, with the targets divided by `unit`."""

    ridge: Ridge
    alphas: Floats
    path: Fits
    folds: list[HeldOut]
    unit: Floats
    deviation: Floats  # of the targets over all rows
    converged: bool = True


@dataclass(slots=True, eq=False)
class RidgeSearch:
    """`alphas` is a count or a checked grid."""

    alphas: Any
    rule: str
    options: RidgeOptions

    def by_folds(self, data: Dataset, folds: list[Fold]) -> Solution:
        return self._choose_by_r2(self._fit_folds(data, folds))

    def by_moments(self, moments: FoldMoments) -> Solution:
        return self._choose_by_r2(self._fit_tables(moments))

    def by_rows(self, data: Dataset) -> Solution:
        """Leaves out one row at a time."""
        X = data.X
        rows = range(X.n_rows) if data.weights is None else np.flatnonzero(data.weights)
        self._check_leave_one_out(len(rows), X.n_columns)
        if self.options.standardize and plan.can_refit_each_row(len(rows), X.n_columns):
            folds = contiguous_folds(X.n_rows, X.n_rows)
            folded = self._fit_folds(data, [folds[row] for row in rows])
            return self._choose(
                folded.ridge, folded.alphas, folded.path, rows_as_folds_scores(folded.folds, folded.unit)
            )
        ridge: Ridge
        if plan.leave_one_out(X, len(rows)) == routes.TABLE:
            ridge = TableRidge(accurate_moments(data, self.options.n_jobs), self.options)
            alphas = self._grid(ridge)
            if (scores := leave_one_out_tall(data, ridge, alphas)) is None:
                refuse_huge_square(len(rows), _COPIES)
                scores = RowRidge(data, self.options).leave_one_out(alphas)
        else:
            alphas = self._grid(ridge := RowRidge(data, self.options))
            scores = ridge.leave_one_out(alphas)
        return self._choose(ridge, alphas, ridge.path(alphas), scores)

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
        refuse_huge_square(side, _COPIES)

    def _fit_folds(self, data: Dataset, folds: list[Fold]) -> _Folded:
        n_rows, n_columns = data.n_rows, data.n_features
        iterations, direct = plan.least_squares(data, is_penalised=False)
        if iterations:
            folded = self._refit_folds(SparseRidge, data, folds)
            if folded.converged or direct is None:
                return folded
        if direct == routes.TABLE:
            refuse_huge_square(n_columns, _COPIES + 2 * min(len(folds), n_rows / n_columns + 8))
            return self._fit_tables(fold_moments(data, folds, self.options.n_jobs))
        refuse_huge_square(n_rows, _COPIES)
        return self._refit_folds(RowRidge, data, folds)

    def _refit_folds(self, kind: type[RowRidge], data: Dataset, folds: list[Fold]) -> _Folded:
        """Each fold is fitted from its own rows."""
        data = data.by_rows().as_floats()
        ridge = kind(data, self.options)
        alphas, y = self._grid(ridge), ridge.problem.y
        unit, errors, path = power_of_two(y.scale), [], ridge.path(alphas)
        data = Dataset(data.X, data.targets() / unit, data.weights)
        for fold in folds:
            part = kind(data.counted(fold.train_index()), self.options)
            errors.append(part.held_out(data.counted(fold.test_index()).weighty(), alphas))
            ridge.converged &= part.converged
        return _Folded(ridge, alphas, path, errors, unit, y.std, ridge.converged)

    def _fit_tables(self, moments: FoldMoments) -> _Folded:
        total = moments.total()
        ridge, unit = TableRidge(total, self.options), total.units.target(np.ones(total.n_targets))
        alphas = self._grid(ridge)
        errors = [
            TableRidge(train.targets_divided_by(unit), self.options).held_out(test.targets_divided_by(unit), alphas)
            for train, test in moments
        ]
        return _Folded(ridge, alphas, ridge.path(alphas), errors, unit, total.std[total.n_features :])

    def _grid(self, ridge: Ridge) -> Floats:
        """The user's grid, or one from a penalty that changes nothing to one that leaves next to nothing."""
        if np.ndim(self.alphas):
            return np.array(self.alphas, dtype=np.float64)
        weakest, largest = ridge.spectrum()
        ends = np.clip([weakest, 1e3 * largest], 1e-300, 1e300) if largest or weakest else np.array([1e-3, 1e3])
        return np.exp(np.linspace(np.log(ends[0]), np.log(ends[1]), self.alphas))

    def _choose_by_r2(self, folded: _Folded) -> Solution:
        scores = fold_scores(folded.folds, (folded.deviation / folded.unit) ** 2, folded.unit)
        solution = self._choose(folded.ridge, folded.alphas, folded.path, scores)
        solution.warning = solution.warning if folded.converged else GATE_WARNING
        return solution

    def _choose(self, ridge: Ridge, alphas: Floats, path: Fits, scores: Scores) -> Solution:
        best = choose_alpha(alphas, scores.loss, scores.standard_error, self.rule)
        solution, (coef, intercept) = ridge.fit(float(alphas[best])), path
        coef[:, best], intercept[:, best] = solution.coef, solution.intercept
        solution.moments = None
        solution.attributes = {
            "alpha_": float(alphas[best]),
            "alphas_": alphas,
            "best_score_": float(scores.score[best]),
            "mse_path_": scores.mse_path,
            "coef_path_": coef.transpose(0, 2, 1),
            "intercept_path_": intercept,
        }
        if self.options.standardize:
            solution.attributes["scale_"] = ridge.scale
        return solution
