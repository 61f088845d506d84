"""Estimators that need only the moments of their data, and so can be fitted in pieces."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, Self

from fastlr._core.levels.moments import LevelMoments
from fastlr._core.levels.reading import level_moments
from fastlr._core.levels.rows import MixedData, table_terms
from fastlr._core.memory import TooLargeError
from fastlr._inputs.data import all_zero_weights_error, is_dask, labels_of
from fastlr._inputs.factors import positions_of, read_data
from fastlr._inputs.one_row import DECAY, plain_row, row_as_chunk, target_as_chunk
from fastlr._inputs.parameters import checked, twin_of
from fastlr._inputs.penalty import for_terms
from fastlr._models.attributes import SCALAR, fitted
from fastlr._models.base import LinearModel
from fastlr._models.live import Live, LiveMoments
from fastlr._models.moments import Moments, dask_moments, device_moments, moments_of
from fastlr._models.protocol import with_parameters
from fastlr._solvers.plan import is_wide, least_squares_sums_levels
from fastlr._solvers.solution import Solution
from fastlr._solvers.sources import Source


@with_parameters(kw_only=True)
class MomentModel(LinearModel):
    """A subclass implements `_solve` for a table of moments too."""

    moments_: Moments = fitted(Moments, SCALAR, optional=True)

    # Whether `_solve` is least squares with any penalty in `alpha`, while the other parameters have their defaults.
    _is_ridge: ClassVar[bool] = False
    # Its name ends as those of fitted attributes do, so that any other fit drops it.
    _live_: ClassVar[Live | None] = None

    def fit_moments(self, moments: Moments) -> Self:
        """Fits the model to the rows that `moments` summarises, as `fit` would, and returns it."""
        solver = checked(self)
        if not isinstance(moments, Moments):
            raise TypeError(f"moments must come from Moments.from_data; got {type(moments).__name__}.")
        return self._fit_moments(solver, moments)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, *, decay: float = 1.0) -> Self:
        """Adds rows to those seen so far, by `fit` too, and gives the answer of one `fit` on them all.

        `decay`, above 0 and at most 1, first multiplies the weight of all earlier rows.

        Memory does not grow with the rows. A chunk that is refused leaves the model as it was, and one whose
        weights are all zero adds nothing. Several threads may add rows to one model.
        """
        solver, seen, decay = checked(self), self._seen_moments(), DECAY.check("decay", decay)
        listed = solver._listed_with_fit(X)
        if is_dask(X):
            added = dask_moments(X, y, sample_weight, listed, 1)[0]
        elif folds := device_moments(X, y, sample_weight, listed, 1):
            added = folds[0]
        else:
            data = read_data(X, y, sample_weight, listed, allow_all_zero=True)
            if seen is not None:
                self._check_columns(data.X.n_columns, labels_of(data.X))
            added = moments_of(data, y, solver.n_jobs)
        with self._lock():
            self._close_live()
            seen = self._seen_moments()  # Another thread may have added rows meanwhile.
            if seen is None:
                return self._fit_moments(solver, added) if added.n_rows else self
            total = (seen if decay == 1 else seen * decay) + added
            return self._fit_moments(solver, total) if added.n_rows or decay < 1 else self

    def learn_one(self, x: Any, y: Any, *, decay: float = 1.0) -> Self:
        """`partial_fit` for one row, given as a 1-D sequence, at the lowest latency.

        y is a number, or a sequence with one for each target. However many rows there have been, the answer is that
        of one `fit` in which each row's weight is the product of the later rows' `decay`.
        """
        live = self._live_
        if live is not None:
            passed = live.learn(self.__dict__, x, y, decay)
            if passed is None:
                passed = live.learn(self.__dict__, plain_row(x, live.latest.names), y, decay)
            if passed is not None:
                return self if passed else self._refit()
        return self._learn_afresh(x, y, decay)

    def _learn_afresh(self, x: Any, y: Any, decay: float) -> Self:
        """Begins a live state if the model and the row allow one. A subclass's own `partial_fit` sees every row."""
        if not (self._is_ridge and type(self).partial_fit is MomentModel.partial_fit):
            return self.partial_fit(row_as_chunk(x), target_as_chunk(y), decay=decay)
        with self._lock():
            self._close_live()
            model = self._settled()
            solver, seen = checked(model), model._seen_moments()
            if seen and (live := Live.of(model, solver, seen)):
                state = {name: value for name, value in vars(model).items() if name != "moments_"} | {"_live_": live}
                if live.learn(state, plain_row(x, seen.names), y, decay):
                    self._replace_fit({name: value for name, value in state.items() if name[-1] == "_"}, None)
                    return self
            return self.partial_fit(row_as_chunk(x), target_as_chunk(y), decay=decay)

    def _refit(self) -> Self:
        """For an answer that failed the gate. `fit` has further routes, and a warning if they fail too."""
        with self._lock():
            self._close_live()
            return self.fit_moments(self.moments_)

    def _close_live(self) -> None:
        """`learn_one` takes no lock while there is a live state, so this must come before `moments_` is read."""
        if (live := self._live_) is not None:
            live.close()

    def _settled(self) -> Self:
        state = self.__dict__.copy()
        while live := state.get("_live_"):
            state = live.settled(self.__dict__)
        return twin_of(self, state)

    def _solve(self, source: Source, names: list[str] | None) -> Solution:
        raise NotImplementedError

    def _fit_dask(self, X: Any, y: Any, sample_weight: Any) -> Self:
        solver = checked(self)
        return self._fit_moments(solver, dask_moments(X, y, sample_weight, solver._listed(), 1)[0])

    def _fit_device(self, X: Any, y: Any, sample_weight: Any) -> Self | None:
        solver = checked(self)
        folds = device_moments(X, y, sample_weight, solver._listed(), 1)
        return self._fit_moments(solver, folds[0]) if folds else None

    def _solve_mixed(self, data: MixedData) -> Solution:
        if is_wide(data.X.n_rows, data.X.numeric.n_columns):
            return super()._solve_mixed(data)
        moments = level_moments(data, self.n_jobs)
        if not self._is_ridge or least_squares_sums_levels(data.X):
            with suppress(TooLargeError):
                return self._solve_levels(moments, has_rows=True)
        return replace(super()._solve_mixed(data), moments=moments)

    def _solve_levels(self, moments: LevelMoments, has_rows: bool = False) -> Solution:
        assert moments.coding
        encoding = self._encode(moments.coding, moments.level_weights())
        terms = table_terms(encoding.terms)
        solution = for_terms(self, encoding)._solve(replace(moments, terms=terms, has_rows=has_rows), None)
        solution.coef, solution.encoding, solution.moments = solution.coef[:, : len(encoding.terms)], encoding, moments
        return solution

    def _fit_moments(self, solver: Self, moments: Moments) -> Self:
        if not moments.n_rows:
            raise all_zero_weights_error()
        for argument, selection in (solver._listed() or {}).items():
            columns = positions_of(selection, moments.n_features, moments.names, argument)
            if not set(columns) <= (moments.coding.levels.keys() if moments.coding else set()):
                raise ValueError(
                    f"{argument} lists a column that these moments hold as numbers. Make them with "
                    f"Moments.from_data(X, y, categorical_features={selection!r})."
                )
        if isinstance(moments.source, LevelMoments):
            solution = solver._solve_levels(moments.source)
        else:
            solution = solver._solve(moments.source, moments.names)
            solution.moments = solution.moments or moments.source
        return self._adopt(solution, moments.names, moments.flat_target, moments.targets)

    def _seen_moments(self) -> Moments | None:
        """None before any rows. Coefficients that were set by hand stand for none."""
        self._refuse_compact("partial_fit")
        state = vars(self._settled())
        seen: Moments | None = state.get("moments_")
        if seen is None and "n_features_in_" in state:
            raise ValueError(
                "partial_fit cannot add to this fit, which kept no summary of its rows: fit skips that on wide "
                "or large sparse X. Pass every chunk, the first too, to partial_fit of a new estimator."
            )
        return seen


MomentModel.moments_ = LiveMoments(vars(MomentModel)["moments_"])  # type: ignore[assignment]
