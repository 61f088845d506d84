"""Cross-validated ridge: the grid, the errors along it, and the choice of a penalty."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from fastlr._core import routes
from fastlr._core.columns import power_of_two
from fastlr._core.data import MANY_TARGETS, Dataset, Floats
from fastlr._core.folds import Fold, as_key, contiguous_folds
from fastlr._core.memory import LARGEST_SQUARE, refuse_huge_square
from fastlr._core.moments.folds import FoldMoments, fold_moments
from fastlr._core.moments.reading import accurate_moments
from fastlr._core.moments.table import MomentTable
from fastlr._solvers import plan
from fastlr._solvers.ridge_path.bands import COPIES, Band
from fastlr._solvers.ridge_path.deferred import deferred_path
from fastlr._solvers.ridge_path.leave_one_out import RowsLeftOut
from fastlr._solvers.ridge_path.per_target import Ridge, fit_each, ridge_of
from fastlr._solvers.ridge_path.row_folds import count_folds_left_out
from fastlr._solvers.ridge_path.scores import FROM_ERRORS, MSE, R2, HeldOut, Tally
from fastlr._solvers.ridge_path.sparse import SparseRidge
from fastlr._solvers.ridge_path.stacked_folds import stacked_folds
from fastlr._solvers.ridge_path.tall import TableRidge
from fastlr._solvers.ridge_path.wide import RowRidge
from fastlr._solvers.ridge_problem import RidgeOptions
from fastlr._solvers.solution import GATE_WARNING, Solution

# Leave-one-out predictions that a scorer is shown at a time, unless one penalty has more.
_SCORED_CELLS = 1 << 22


class Scorer(Protocol):
    """Any score but those `FROM_ERRORS`. It gives one number, or one for each target."""

    def of_fit(self, fit: Solution, alpha: float, test: Dataset) -> Floats: ...

    def of_predictions(self, predictions: Floats, test: Dataset) -> Floats: ...


@dataclass(slots=True, eq=False)
class _Folded:
    """The fit on all rows, and what the folds made of its grid."""

    ridge: Ridge
    tally: Tally
    converged: bool = True


@dataclass(slots=True, eq=False)
class RidgeSearch:
    """`alphas` is a count or a checked grid. `keeps_results` asks leave-one-out for `cv_results_`."""

    alphas: Any
    rule: str
    options: RidgeOptions
    per_target: bool = False
    scoring: str | Scorer | None = None
    keeps_results: bool = False

    def by_folds(self, data: Dataset, folds: list[Fold]) -> Solution:
        folded = self._fit_folds(data, folds)
        if not isinstance(self.scoring, str | None):
            scores = [list(self._score_fold(self.scoring, data, fold, folded.tally.alphas)) for fold in folds]
            folded.tally.replace_scores(np.swapaxes(scores, 0, 1))
        solution = self._choose(folded.ridge, folded.tally, data)
        solution.warning = solution.warning if folded.converged else GATE_WARNING
        return solution

    def by_moments(self, moments: FoldMoments) -> Solution:
        folded = self._fit_tables(moments)
        return self._choose(folded.ridge, folded.tally, None)

    def by_rows(self, data: Dataset) -> Solution:
        """Leaves out one row at a time."""
        n_rows, n_targets = data.n_rows, data.n_targets
        rows = range(n_rows) if data.weights is None else np.flatnonzero(data.weights)
        self._check_leave_one_out(len(rows), data.n_features)
        refits = self.options.standardize and plan.can_refit_each_row(len(rows), data.n_features, n_targets)
        if refits and not self.keeps_results and isinstance(self.scoring, str | None):
            folds = contiguous_folds(n_rows, n_rows)
            folded = self._fit_folds(data, [folds[row] for row in rows], are_rows=True)
            return self._choose(folded.ridge, folded.tally, data)
        left_out = RowsLeftOut.of(data, rows, self.options, refits)
        tally = self._tally(self._grid(left_out.ridge), MSE, n_targets)
        errors = np.zeros((len(tally.alphas), n_rows, n_targets)) if self.keeps_results else None
        left_out.count(tally, errors)
        if not isinstance(self.scoring, str | None):
            tally.replace_scores(
                np.array(list(self._score_rows(self.scoring, left_out, tally.alphas, errors)))[:, None]
            )
        solution = self._choose(left_out.ridge, tally, data)
        if errors is not None:
            solution.attributes["cv_results_"] = self._results(left_out, tally.alphas, errors)
        return solution

    def _check_leave_one_out(self, n_rows: int, n_columns: int) -> None:
        if n_rows < 2:
            raise ValueError("Leave-one-out needs at least 2 rows of positive weight; got 1 sample.")
        if not np.all(self.alphas):
            raise ValueError(
                f"alphas[{np.argmin(self.alphas)}] == 0.0, must be > 0.0. Leave-one-out needs them all above 0. "
                "Drop the 0, or pass a fold count as cv."
            )
        if self.rule == "1se" and self.scoring not in (None, MSE):
            raise ValueError(
                "rule='1se' needs a standard error, which leave-one-out has only for the mean squared error. "
                "Leave scoring as None, or pass a fold count as cv."
            )
        if (side := min(n_rows, n_columns)) > LARGEST_SQUARE:
            raise ValueError(
                f"Leave-one-out needs a {side:,} × {side:,} matrix here, and the limit is {LARGEST_SQUARE:,} "
                "columns. Pass a fold count such as cv=5, which needs none for sparse X."
            )
        refuse_huge_square(side, COPIES)

    def _score_rows(
        self, scorer: Scorer, left_out: RowsLeftOut, alphas: Floats, errors: Floats | None
    ) -> Iterator[Floats]:
        data, test = left_out.data, left_out.data.weighty()
        step = max(_SCORED_CELLS // data.y.size, 1) if errors is None else len(alphas)
        for start in range(0, len(alphas), step):
            if (found := errors) is None:
                part = alphas if step >= len(alphas) else alphas[start : start + step]
                found = np.zeros((len(part), data.n_rows, data.n_targets))
                left_out.count(Tally(part, "min", MSE, True, data.n_targets), found)
            for own in found:
                yield scorer.of_predictions(test.targets() - own[as_key(left_out.rows)], test)

    def _results(self, left_out: RowsLeftOut, alphas: Floats, errors: Floats) -> Floats:
        """As scikit-learn has them: weighted squared errors, or with `scoring` the predictions."""
        data = left_out.data
        if self.scoring is None:
            with np.errstate(over="ignore"):
                np.square(errors, out=errors)
            if data.weights is not None:
                errors *= data.weights[:, None]
        else:
            left_out.fill_in_absent(alphas, errors)
            np.subtract(data.targets(), errors, out=errors)
        return np.moveaxis(errors, 0, 2).reshape(*data.y.shape, len(alphas))

    def _score_fold(self, scorer: Scorer, data: Dataset, fold: Fold, alphas: Floats) -> Iterator[Floats]:
        ridge, test = ridge_of(data.take(fold.train_index()), self.options), data.take(fold.test_index())
        return (scorer.of_fit(ridge.fit(alpha), alpha, test) for alpha in alphas.tolist())

    def _fit_folds(self, data: Dataset, folds: list[Fold], are_rows: bool = False) -> _Folded:
        n_rows, n_columns = data.n_rows, data.n_features
        iterations, direct = plan.least_squares(data, is_penalised=False)
        if iterations:
            folded = self._refit_folds(SparseRidge, data, folds, are_rows)
            if folded.converged or direct is None:
                return folded
        if not (iterations or self.options.standardize) and all(fold.train is None for fold in folds):
            route = plan.folds_together(data, len(folds), self.alphas)
            together = {routes.FOLDS_LEFT_OUT: self._leave_out, routes.STACKED_FOLDS: self._stack}.get(route)
            if together and (found := together(data, folds)):
                return found
        if direct == routes.TABLE:
            refuse_huge_square(n_columns, COPIES + 2 * min(len(folds), n_rows / n_columns + 8))
            shares = plan.shares_of_targets(data, len(folds))
            folded_in_shares = self._fit_shares(data, folds, shares) if len(shares) > 1 and not are_rows else None
            return folded_in_shares or self._fit_tables(fold_moments(data, folds, self.options.n_jobs), are_rows)
        refuse_huge_square(n_rows, COPIES)
        return self._refit_folds(RowRidge, data, folds, are_rows)

    def _leave_out(self, data: Dataset, folds: list[Fold]) -> _Folded | None:
        """All the folds from one decomposition. None if they must be fitted one by one."""
        refuse_huge_square(data.n_rows, COPIES)
        ridge = RowRidge(data, self.options)
        tally = self._tally(self._grid(ridge), R2, data.n_targets)
        if not count_folds_left_out(ridge, data, folds, tally):
            return None
        return _Folded(ridge if data.n_rows <= data.n_features else ridge_of(data, self.options), tally)

    def _stack(self, data: Dataset, folds: list[Fold]) -> _Folded | None:
        """All the folds in each step. None if they must be fitted one by one."""
        table = accurate_moments(data, self.options.n_jobs)
        ridge = TableRidge(table, self.options)
        tally = self._tally(self._grid(ridge), R2, data.n_targets)
        if (errors := stacked_folds(data, table, folds, tally.alphas, self.options.fit_intercept)) is None:
            return None
        tally.add_folds(errors, table.std[data.n_features :] ** 2, np.ones(data.n_targets))
        return _Folded(ridge, tally)

    def _refit_folds(self, kind: type[RowRidge], data: Dataset, folds: list[Fold], are_rows: bool) -> _Folded:
        """Each fold is fitted from its own rows."""
        data = data.by_rows().as_floats()
        ridge = kind(data, self.options)
        tally, y = self._tally(self._grid(ridge), MSE if are_rows else R2, data.n_targets), ridge.problem.y
        unit, errors = power_of_two(y.scale), []
        data = Dataset(data.X, data.targets() / unit, data.weights)
        for fold in folds:
            part = kind(data.counted(fold.train_index()), self.options)
            errors.append(part.held_out(data.counted(fold.test_index()).weighty(), tally.alphas))
            ridge.converged &= part.converged
        (tally.add_folds_of_one_row if are_rows else tally.add_folds)(errors, (y.std / unit) ** 2, unit)
        return _Folded(ridge, tally, ridge.converged)

    def _fit_tables(self, moments: FoldMoments, are_rows: bool = False) -> _Folded:
        total = moments.total()
        ridge, unit = TableRidge(total, self.options), total.units.target(np.ones(total.n_targets))
        tally = self._tally(self._grid(ridge), MSE if are_rows else R2, total.n_targets)
        errors = [
            TableRidge(train.targets_divided_by(unit), self.options).held_out(
                test.targets_divided_by(unit), tally.alphas
            )
            for train, test in moments
        ]
        (tally.add_folds_of_one_row if are_rows else tally.add_folds)(
            errors, (total.std[total.n_features :] / unit) ** 2, unit
        )
        return _Folded(ridge, tally)

    def _fit_shares(self, data: Dataset, folds: list[Fold], shares: list[slice]) -> _Folded | None:
        """Holds the folds' moments for one share of the targets at a time. None if the data needs rescaling.

        The folds are decomposed first, on the threads of BLAS, and all that follows runs on our own.
        """
        options, p = self.options, data.n_features
        moments = fold_moments(data.of_targets(slice(1)), folds, options.n_jobs)
        if (first := moments.total()).exponents is not None:
            return None
        total = MomentTable.for_targets(first, data.n_targets)
        total.take_features(first)
        tally = self._tally(self._grid(TableRidge(total, options)), R2, data.n_targets)
        bands = [TableRidge(train, options).bands(tally.alphas) for train, _ in moments]
        for share in shares:
            try:
                moments = fold_moments(data.of_targets(share), folds, options.n_jobs)
            except ValueError:
                data.refuse_non_finite()  # A share would count the targets from its own start.
                raise
            if (part := moments.total()).exponents is not None:
                return None
            total.take_targets(part, share)
            tally.add_folds(self._held_out(moments, bands, tally.alphas), part.std[p:] ** 2, np.ones(part.n_targets))
            del moments, part
        return _Folded(TableRidge(total, options), tally)

    def _held_out(self, moments: FoldMoments, bands: list[list[Band]], alphas: Floats) -> list[HeldOut]:
        return [
            TableRidge(train, self.options, known=(alphas, own)).held_out(test, alphas)
            for (train, test), own in zip(moments, bands, strict=True)
        ]

    def _grid(self, ridge: Ridge) -> Floats:
        """The user's grid, or one from a penalty that changes nothing to one that leaves next to nothing."""
        if np.ndim(self.alphas):
            return np.array(self.alphas, dtype=np.float64)
        weakest, largest = ridge.spectrum()
        ends = np.clip([weakest, 1e3 * largest], 1e-300, 1e300) if largest or weakest else np.array([1e-3, 1e3])
        return np.exp(np.linspace(np.log(ends[0]), np.log(ends[1]), self.alphas))

    def _tally(self, alphas: Floats, usual: str, n_targets: int) -> Tally:
        scoring = self.scoring if isinstance(self.scoring, str) and self.scoring in FROM_ERRORS else usual
        return Tally(alphas, self.rule, scoring, self.per_target and n_targets > 1, n_targets)

    def _choose(self, ridge: Ridge, tally: Tally, data: Dataset | None) -> Solution:
        alphas, choice = tally.alphas, tally.choice()
        if isinstance(ridge, TableRidge) and ridge.table.n_targets < MANY_TARGETS:
            # The threads of BLAS still spin after the decompositions, beside which one more factor is little work.
            ridge.options = replace(ridge.options, n_jobs=1)
        solution = fit_each(ridge, alphas, choice.best)
        solution.moments, solution.attributes = None, {"alphas_": alphas, "mse_path_": choice.mse_path}
        for name, values in ("alpha_", alphas[choice.best]), ("best_score_", choice.score):
            solution.attributes[name] = values if tally.per_target else float(values[0])
        if later := deferred_path(ridge, data, alphas):
            solution.attributes["path_source_"] = later
        else:
            coef, intercept = ridge.path(alphas)
            chosen = np.arange(len(coef)), choice.best
            coef[chosen], intercept[chosen] = solution.coef, solution.intercept
            solution.attributes |= {"coef_path_": coef.transpose(0, 2, 1), "intercept_path_": intercept}
            solution.warning = solution.warning if ridge.converged else GATE_WARNING
        if self.options.standardize:
            solution.attributes["scale_"] = ridge.scale
        return solution
