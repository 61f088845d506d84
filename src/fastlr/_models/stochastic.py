"""Stochastic gradient descent."""

from dataclasses import field
from typing import Annotated, Any, Self

import numpy as np

from fastlr._core.data import Dataset, Floats
from fastlr._core.levels.coding import mixed_kinds_error
from fastlr._core.levels.encoding import Encoding, Predictor
from fastlr._core.levels.rows import MixedData
from fastlr._inputs.data import is_dask, labels_of
from fastlr._inputs.factors import read_data
from fastlr._inputs.one_row import DECAY, row_as_chunk, target_as_chunk
from fastlr._inputs.parameters import (
    FRACTION,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    Count,
    Flag,
    InvalidParameterError,
    checked,
    one_of,
    with_value,
)
from fastlr._inputs.sparse import is_sparse
from fastlr._inputs.stochastic import AVERAGE, LOSS, RATE, SEED, SHARE, held_out_split, seed_of, starting_values
from fastlr._interop.output import as_requested_sparse
from fastlr._models.attributes import SCALAR, fitted
from fastlr._models.base import flatten_target
from fastlr._models.descent import DescentModel, Tolerance
from fastlr._models.keywords import SGDKeywords
from fastlr._models.protocol import with_parameters
from fastlr._solvers.descent.state import State, StochasticOptions
from fastlr._solvers.descent.stochastic import continue_sgd, fit_sgd
from fastlr._solvers.descent.stopping import Stopping
from fastlr._solvers.solution import Solution

_LONGEST_STREAM_HISTORY = 1000


@with_parameters(kw_only=True)
class SGDRegressor(DescentModel, SGDKeywords):
    """Stochastic gradient descent, one update per sample, on RSS/2n plus an optional penalty.

    Only the ratios of the weights matter: they are scaled to a mean of 1, as in `ElasticNet`.

    Parameters
    ----------
    loss : {"squared_error"}, default="squared_error"
    learning_rate : {"auto", "constant", "invscaling", "adaptive", "optimal"}, default=None
        "auto" standardises the columns, keeps the steps safe, and cancels their noise so that `fit` reaches
        the optimum. The others take the textbook steps on the data as given. Update t has the rate `eta0` if
        "constant" and eta0/t^power_t if "invscaling"; if these diverge, `DivergenceError` names a rate that works.
        "adaptive" starts at `eta0`, and divides it by 5 in place of stopping, until it is down to 1e-6. "optimal" is
        1/(alpha·(t − 1) + alpha^¼). These two shorten any step that would magnify its own row's error.
        None means "invscaling" if `eta0` or `power_t` is given, and otherwise "auto".
    eta0 : float, default=None
        None means 0.01.
    power_t : float, default=None
        None means 0.25.
    penalty : {"auto", "l2", "l1", "elasticnet", None}, default="auto"
        alpha·‖w‖²/2, alpha·‖w‖₁ or a mix of the two, on the coefficients in the units of X. "auto" means "l2"
        if `alpha` is given, and otherwise no penalty.
    alpha : float, default=None
        None means 0.0001.
    l1_ratio : float or None, default=0.15
        The share of L1 in "elasticnet".
    max_iter : int, default=1000
        The most epochs of `fit`.
    tol : float or None, default=1e-4
        "auto" stops when the gradient for standardised X and y is this small. For the other rates and for
        `early_stopping`, an epoch makes progress if it explains this share of y's variance. None runs `max_iter`
        epochs.
    n_iter_no_change : int, default=5
        Stop after this many epochs in a row without progress.
    early_stopping : bool, default=False
        Hold out some rows of `fit`, and measure progress by R² on those.
    validation_fraction : float, default=0.1
        The share of the rows that `early_stopping` holds out.
    warm_start : bool, default=False
        Start `fit` from the coefficients of the last one. The rate and the average start afresh.
    shuffle : bool, default=True
        Visit the rows in a new random order in each epoch.
    average : bool or int, default=False
        Return the mean of the coefficients over all updates, or over those from this many samples on. `fit`
        with "auto" averages within each epoch instead.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the shuffling and the held-out rows. None draws a seed from NumPy's global state.
    fit_intercept : bool, default=True
        The intercept is never penalised.
    n_jobs : int, default=None
        Threads, which only "auto" can use, and only on large data. The result does not depend on them.
    categorical_features : list of str or int, default=None
        Columns to treat as factors, by name or position, besides those with a categorical dtype.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    loss_history_ : ndarray
        The objective before each epoch. `partial_fit` adds that of its chunk, and keeps the latest 1,000.
    n_iter_ : int
        The epochs of the last call.
    t_ : int
        The number of updates so far, plus one.
    n_samples_seen_, mean_weight_, column_means_, column_stds_, n_averaged_, last_iterate_
        What `partial_fit` resumes from: the number of rows and their mean weight; with "auto", the mean and
        standard deviation of the columns and then of y; and the number of updates in the average, with the
        coefficients and intercept of the last one.
    terms_ : ndarray of str
        The name of each entry of `coef_`. Factors expand to their levels.
    solver_ : str
        The route that the fit took; for information, and its values may change.

    Examples
    --------
    >>> import numpy as np
    >>> from fastlr import SGDRegressor
    >>> X = np.random.default_rng(0).normal(50, 15, (1000, 2))
    >>> SGDRegressor(random_state=0).fit(X, X @ [2, 3] + 5).coef_.round(2)
    array([2., 3.])
    """

    loss: Annotated[str, LOSS] = field(default="squared_error", kw_only=False)
    learning_rate: Annotated[str | None, RATE] = None
    eta0: Annotated[float | None, POSITIVE | NONE] = None
    power_t: Annotated[float | None, NON_NEGATIVE | NONE] = None
    penalty: Annotated[str | None, one_of("auto", "l2", "l1", "elasticnet", None)] = "auto"
    alpha: Annotated[float | None, NON_NEGATIVE | NONE] = None
    l1_ratio: Annotated[float | None, FRACTION | NONE] = 0.15
    max_iter: Count = 1000
    tol: Tolerance = 1e-4
    n_iter_no_change: Count = 5
    early_stopping: Flag = False
    validation_fraction: Annotated[float, SHARE] = 0.1
    warm_start: Flag = False
    shuffle: Flag = True
    average: Annotated[bool | int, AVERAGE] = False
    random_state: Annotated[Any, SEED] = None

    t_: int = fitted(int, SCALAR)
    n_samples_seen_: int = fitted(int, SCALAR, exported=True)
    mean_weight_: float = fitted(float, SCALAR)
    column_means_: Floats | None = fitted(float, ("n_features + 1",), or_none=True)
    column_stds_: Floats | None = fitted(float, ("n_features + 1",), or_none=True)
    n_averaged_: int = fitted(int, SCALAR)
    last_iterate_: Any = fitted(float, ("n_features + 1",), or_none=True)

    def fit(  # type: ignore[override]
        self, X: Any, y: Any, sample_weight: Any = None, *, coef_init: Any = None, intercept_init: Any = None
    ) -> Self:
        """Fits the model and returns it. A failed fit leaves the model as it was.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_rows, n_features)
        y : array of shape (n_rows,)
        sample_weight : array of shape (n_rows,), optional
            Non-negative.
        coef_init : array of shape (n_features,), optional
            Where the coefficients start, in place of zero or of the last fit. With factors, one for each of `terms_`.
        intercept_init : float, optional
            Where the intercept starts. Without `fit_intercept` it stays there.
        """
        if is_dask(X):
            return self._fit_dask(X, y, sample_weight)
        solver = checked(self)
        rows = read_data(X, y, sample_weight, solver._listed())
        flatten_target(rows)
        names, (data, encoding) = labels_of(rows.X), self._with_new_levels(rows, None)
        start, held_out = np.zeros(data.n_features + 1), None
        if solver.warm_start and hasattr(self, "coef_"):
            start[-1] = np.ravel(getattr(self, "intercept_", 0.0))[0] * solver.fit_intercept
            if coef_init is None:
                self._check_columns(rows.X.n_columns, names)
                coef_init = self._coef_for(encoding)
        if coef_init is not None:
            start[:-1] = starting_values(coef_init, data.n_features, "coef_init")
        if intercept_init is not None:
            start[-1:] = starting_values(intercept_init, 1, "intercept_init")
        if solver.early_stopping:
            data, held_out = held_out_split(
                data.by_rows(solver.n_jobs), solver.validation_fraction, solver.random_state
            )
        stopping = Stopping(solver.max_iter, solver.tol, solver.n_iter_no_change, held_out)
        state, warning = fit_sgd(data, solver._options(), stopping, start)
        return self._adopt(_solution(state, len(state.losses), encoding, warning), names, True)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, *, decay: float = 1.0) -> Self:
        """Takes one epoch over these rows, from the current coefficients, and returns the model.

        `decay`, above 0 and at most 1, first shrinks the counts of earlier rows and updates. So a falling rate stops
        falling, and the average and the columns' scales forget.
        """
        decay = DECAY.check("decay", decay)
        self._refuse_compact("partial_fit")
        solver = checked(self)
        if solver.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit, which takes one epoch. Or use fit.")
        rows = read_data(X, y, sample_weight, solver._listed_with_fit(X))
        flatten_target(rows)
        with self._lock():
            names, state = labels_of(rows.X), None
            if hasattr(self, "coef_"):
                self._check_columns(rows.X.n_columns, names)
                names, state = self._fitted_names() or names, self._state()
            data, encoding = self._with_new_levels(rows, state)
            state = state or State(np.zeros(data.n_features + 1))
            state.forget(decay)
            continue_sgd(data, solver._options(), state)
            del state.losses[:-_LONGEST_STREAM_HISTORY]
            return self._adopt(_solution(state, 1, encoding), names, True)

    def learn_one(self, x: Any, y: Any, *, decay: float = 1.0) -> Self:
        """`partial_fit` for one row, given as a 1-D sequence."""
        return self.partial_fit(row_as_chunk(x), target_as_chunk(y), decay=decay)

    def sparsify(self) -> Self:
        """Makes `coef_` a sparse matrix of one row, which is smaller if an L1 penalty has left mostly zeros."""
        self._check_fitted()
        self.coef_ = as_requested_sparse(np.atleast_2d(self._dense_coef()))
        return self

    def densify(self) -> Self:
        """Makes `coef_` an array again, as any further fit does too."""
        self._check_fitted()
        self.coef_ = self._dense_coef()
        return self

    def to_sklearn(self) -> Any:
        """The fitted scikit-learn estimator that gives the same results, which opens the way to ONNX.

        A model with factors gives a pipeline that begins with an encoder.
        """
        return super(SGDRegressor, self._dense()).to_sklearn()

    def _check_complete(self) -> None:
        super(SGDRegressor, self._dense())._check_complete()

    def _file_state(self) -> dict[str, Any]:
        return super(SGDRegressor, self._dense())._file_state()

    def _repr_html_(self) -> str | None:
        return super(SGDRegressor, self._dense())._repr_html_()

    def _predict_tensor(self, X: Any) -> Any:
        return super(SGDRegressor, self._dense())._predict_tensor(X)

    def _dense(self) -> Self:
        """A twin for whatever needs `coef_` as an array."""
        return with_value(self, "coef_", self._dense_coef()) if hasattr(self, "coef_") else self

    def _dense_coef(self) -> Floats:
        coef: Any = self.coef_
        return coef.toarray().ravel() if is_sparse(coef) else coef

    def _predictor(self) -> Predictor:
        return Predictor(self._dense_coef(), self.intercept_, self.encoding_)

    def _coef_for(self, encoding: Encoding | None) -> Any:
        """The fitted coefficients, for the terms of a new fit. Levels that they lack start from zero."""
        if not (encoding and self.encoding_):
            if either := encoding or self.encoding_:
                raise mixed_kinds_error(either.coding.name(min(either.coding.levels)))
            return self._dense_coef()
        known = dict(zip(self.terms_, self._dense_coef(), strict=True))
        return [known.get(term, 0.0) for term in encoding.coding.names_of(encoding.terms)]

    def _with_new_levels(self, rows: Dataset | MixedData, state: State | None) -> tuple[Dataset, Encoding | None]:
        """Makes room in the state for the levels that these rows bring."""
        if isinstance(rows, Dataset):
            return rows, None
        encoding = self._encode_rows(rows)
        if state is not None:
            if not self.encoding_:
                raise mixed_kinds_error(encoding.coding.name(min(encoding.coding.levels)))
            encoding, places = self.encoding_.extended(encoding)
            state.spread_out(places, len(encoding.terms))
        return encoding.dataset(rows), encoding

    def _effective_parameters(self) -> dict[str, Any]:
        has_schedule = self.eta0 is not None or self.power_t is not None
        return vars(self) | {
            "learning_rate": self.learning_rate or ("invscaling" if has_schedule else "auto"),
            "eta0": self.eta0 or 0.01,
            "power_t": 0.25 if self.power_t is None else self.power_t,
            "penalty": self.penalty if self.penalty != "auto" else None if self.alpha is None else "l2",
            "alpha": 1e-4 if self.alpha is None else self.alpha,
        }

    def _options(self) -> StochasticOptions:
        chosen = self._effective_parameters()
        schedule, alpha = chosen["learning_rate"], chosen["alpha"] if chosen["penalty"] else 0.0
        l1_share = self.l1_ratio if self.penalty == "elasticnet" else self.penalty == "l1"
        if l1_share is None:
            raise InvalidParameterError("l1_ratio must be set when penalty is 'elasticnet'. Give a number from 0 to 1.")
        eta0, power, pace = chosen["eta0"], chosen["power_t"] if schedule == "invscaling" else 0.0, 1.0
        if schedule == "optimal":
            if not chosen["alpha"]:
                raise InvalidParameterError('alpha must be > 0 for learning_rate="optimal", which divides by it.')
            eta0, power, pace = chosen["alpha"] ** -0.25, 1.0, chosen["alpha"] ** 0.75
        return StochasticOptions(
            eta0=None if schedule == "auto" else eta0,
            power=power,
            pace=pace,
            adaptive=schedule == "adaptive",
            guarded=schedule in ("adaptive", "optimal"),
            l1=alpha * l1_share,
            l2=alpha * (1 - l1_share),
            average_from=int(self.average) - 1 if self.average else None,
            seed=seed_of(self.random_state) if self.shuffle else None,
            fit_intercept=self.fit_intercept,
            n_jobs=self.n_jobs,
        )

    def _state(self) -> State:
        answer = np.append(self._dense_coef(), np.ravel(getattr(self, "intercept_", 0.0))).astype(float, copy=False)
        if not hasattr(self, "t_"):
            # Coefficients set by hand count as an update, or the automatic rate would start afresh.
            return State(answer, updates=int(self._effective_parameters()["learning_rate"] == "auto"))
        averaging = bool(self.average and self.n_averaged_)
        return State(
            current=self.last_iterate_ if averaging else answer,
            average=answer if averaging else None,
            n_averaged=self.n_averaged_ if averaging else 0,
            updates=self.t_ - 1,
            n_rows=self.n_samples_seen_,
            mean_weight=self.mean_weight_,
            mean=self.column_means_,
            std=self.column_stds_,
            losses=self.loss_history_.tolist(),
        )


def _solution(state: State, epochs: int, encoding: Encoding | None, warning: str | None = None) -> Solution:
    attributes = {
        "loss_history_": np.array(state.losses),
        "n_iter_": epochs,
        "t_": state.updates + 1,
        "n_samples_seen_": state.n_rows,
        "mean_weight_": state.mean_weight,
        "column_means_": state.mean,
        "column_stds_": state.std,
        "n_averaged_": state.n_averaged,
        "last_iterate_": state.current if state.n_averaged else None,
    }
    coef = state.answer[None, :-1].copy()
    return Solution(coef, state.answer[-1:], attributes, warning, route=state.route, encoding=encoding)
