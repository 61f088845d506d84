"""Full-batch and stochastic gradient descent."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from fastlr._core.data import Dataset, Floats
from fastlr._core.levels.coding import mixed_kinds_error
from fastlr._core.levels.encoding import Encoding
from fastlr._core.levels.rows import MixedData
from fastlr._inputs.data import labels_of
from fastlr._inputs.factors import read_data
from fastlr._inputs.one_row import DECAY, row_as_chunk, target_as_chunk
from fastlr._inputs.parameters import (
    COUNT,
    FLAG,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    Count,
    Flag,
    Fraction,
    Rule,
    checked,
    is_integer,
    one_of,
)
from fastlr._models.attributes import SCALAR, fitted
from fastlr._models.base import LinearModel, flatten_target
from fastlr._models.keywords import SGDKeywords
from fastlr._models.protocol import with_parameters
from fastlr._solvers import plan
from fastlr._solvers.descent.full_batch import gradient_descent
from fastlr._solvers.descent.state import State, StochasticOptions
from fastlr._solvers.descent.stochastic import continue_sgd, fit_sgd
from fastlr._solvers.solution import Solution

_SEED = Rule(
    lambda v: v is None or (v >= 0 if is_integer(v) else isinstance(v, np.random.Generator | np.random.RandomState)),
    "None, an integer of at least 0, or a NumPy Generator or RandomState",
)
_AVERAGE = FLAG | Rule(lambda v: is_integer(v) and v >= 0, "a number of samples", COUNT.convert)
_LONGEST_STREAM_HISTORY = 1000

Tolerance = Annotated[float | None, NON_NEGATIVE | NONE]


class _DescentModel(LinearModel):
    loss_history_: Floats = fitted(float, ("n_epochs",))
    n_iter_: int = fitted(int, SCALAR, exported=True)

    _multi_target: ClassVar[bool] = False


@with_parameters(kw_only=True)
class GDRegressor(_DescentModel):
    """Least squares by full-batch gradient descent on RSS/2n.

    Parameters
    ----------
    learning_rate : "auto" or float, default="auto"
        "auto" standardises the columns and picks the best step and momentum in every epoch (conjugate
        gradients), so units and offsets do not matter. A number η takes the textbook steps on the data as
        given: from zero, w ← w − η·Xᵀe/n and b ← b − η·mean(e), where e = Xw + b − y. If they diverge,
        `DivergenceError` names a rate that works.
    max_iter : int, default=1000
        The most epochs.
    tol : float or None, default=1e-10
        Stop when the gradient for standardised X and y is this small. None runs `max_iter` epochs, though
        "auto" counts no further than 100,000 once it has stopped moving.
    solver : {"auto", "samples", "moments"}, default="auto"
        "samples" reads every row in every epoch. "moments" takes the same steps from the cross-products, at
        a cost per epoch that does not depend on the number of rows. "auto" takes the cheaper. X with more
        columns than rows always takes "samples".
    fit_intercept : bool, default=True
    n_jobs : int, default=None
        Threads. None and -1 mean every core that the process may use.
    categorical_features : list of str or int, default=None
        Columns to treat as factors, by name or position, besides those with a categorical dtype.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    loss_history_ : ndarray of shape (n_iter_,)
        RSS/2n before each step.
    n_iter_ : int
    terms_ : ndarray of str
        The name of each entry of `coef_`. Factors expand to their levels.
    solver_ : str
        The route that the fit took; for information, and its values may change.

    Examples
    --------
    >>> from fastlr import GDRegressor
    >>> model = GDRegressor().fit([[0, 100], [1, 0], [2, 200], [3, 100]], [4, 3, 11, 10])
    >>> model.coef_.round(6)
    array([2.  , 0.03])
    """

    learning_rate: Annotated[float | str, one_of("auto") | POSITIVE] = "auto"
    max_iter: Count = 1000
    tol: Tolerance = 1e-10
    solver: Annotated[str, one_of("auto", "samples", "moments")] = "auto"

    def _solve(self, data: Dataset, names: list[str] | None) -> Solution:
        return gradient_descent(
            data,
            None if isinstance(self.learning_rate, str) else self.learning_rate,
            max_iter=self.max_iter,
            tol=self.tol,
            solver=self.solver,
            fit_intercept=self.fit_intercept,
            n_jobs=self.n_jobs,
        )


@with_parameters(kw_only=True)
class SGDRegressor(_DescentModel, SGDKeywords):
    """Stochastic gradient descent, one update per sample, on RSS/2n plus an optional penalty.

    Parameters
    ----------
    learning_rate : {"auto", "constant", "invscaling"}, default=None
        "auto" standardises the columns, keeps the steps safe, and cancels their noise so that `fit` reaches
        the optimum. The others take the textbook steps on the data as given, at the rate `eta0` or
        eta0/t^power_t for update t. If they diverge, `DivergenceError` names a rate that works.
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
    l1_ratio : float, default=0.15
        The share of L1 in "elasticnet".
    max_iter : int, default=1000
        The most epochs of `fit`.
    tol : float or None, default=1e-4
        "auto" stops when the gradient for standardised X and y is this small. The other rates stop after five
        epochs that each explain less than this share of y's variance. None runs `max_iter` epochs.
    shuffle : bool, default=True
        Visit the rows in a new random order in each epoch.
    average : bool or int, default=False
        Return the mean of the coefficients over all updates, or over those from this many samples on. `fit`
        with "auto" averages within each epoch instead.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the shuffling. None draws a seed from NumPy's global state.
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

    learning_rate: Annotated[str | None, one_of("auto", "constant", "invscaling", None)] = None
    eta0: Annotated[float | None, POSITIVE | NONE] = None
    power_t: Annotated[float | None, NON_NEGATIVE | NONE] = None
    penalty: Annotated[str | None, one_of("auto", "l2", "l1", "elasticnet", None)] = "auto"
    alpha: Annotated[float | None, NON_NEGATIVE | NONE] = None
    l1_ratio: Fraction = 0.15
    max_iter: Count = 1000
    tol: Tolerance = 1e-4
    shuffle: Flag = True
    average: Annotated[bool | int, _AVERAGE] = False
    random_state: Annotated[Any, _SEED] = None

    t_: int = fitted(int, SCALAR)
    n_samples_seen_: int = fitted(int, SCALAR, exported=True)
    mean_weight_: float = fitted(float, SCALAR)
    column_means_: Floats | None = fitted(float, ("n_features + 1",), or_none=True)
    column_stds_: Floats | None = fitted(float, ("n_features + 1",), or_none=True)
    n_averaged_: int = fitted(int, SCALAR)
    last_iterate_: Any = fitted(float, ("n_features + 1",), or_none=True)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, *, decay: float = 1.0) -> Self:
        """Takes one epoch over these rows, from the current coefficients, and returns the model.

        `decay`, above 0 and at most 1, first shrinks the counts of earlier rows and updates. So a falling rate stops
        falling, and the average and the columns' scales forget.
        """
        decay = DECAY.check("decay", decay)
        self._refuse_compact("partial_fit")
        solver = checked(self)
        rows = read_data(X, y, sample_weight, solver._listed_with_fit(X))
        flatten_target(rows)
        with self._lock():
            names, state = labels_of(rows.X), None
            if hasattr(self, "coef_"):
                self._check_columns(rows.X.n_columns, names)
                names, state = self._fitted_names() or names, self._state()
            data, encoding = (rows, None) if isinstance(rows, Dataset) else self._with_new_levels(rows, state)
            state = state or State(np.zeros(data.n_features + 1))
            state.forget(decay)
            continue_sgd(data, solver._options(), state)
            del state.losses[:-_LONGEST_STREAM_HISTORY]
            return self._adopt(replace(_solution(data, state, 1), encoding=encoding), names, True)

    def learn_one(self, x: Any, y: Any, *, decay: float = 1.0) -> Self:
        """`partial_fit` for one row, given as a 1-D sequence."""
        return self.partial_fit(row_as_chunk(x), target_as_chunk(y), decay=decay)

    def _with_new_levels(self, rows: MixedData, state: State | None) -> tuple[Dataset, Encoding]:
        """Makes room in the state for the levels that these rows bring."""
        encoding = self._encode_rows(rows)
        if state is not None:
            if not self.encoding_:
                raise mixed_kinds_error(encoding.coding.name(min(encoding.coding.levels)))
            encoding, places = self.encoding_.extended(encoding)
            state.spread_out(places, len(encoding.terms))
        return encoding.dataset(rows), encoding

    def _solve(self, data: Dataset, names: list[str] | None) -> Solution:
        state, warning = fit_sgd(data, self._options(), self.max_iter, self.tol)
        return _solution(data, state, len(state.losses), warning)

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
        alpha = chosen["alpha"] if chosen["penalty"] else 0.0
        l1_share = self.l1_ratio if self.penalty == "elasticnet" else self.penalty == "l1"
        return StochasticOptions(
            eta0=None if chosen["learning_rate"] == "auto" else chosen["eta0"],
            power=chosen["power_t"] if chosen["learning_rate"] == "invscaling" else 0.0,
            l1=alpha * l1_share,
            l2=alpha * (1 - l1_share),
            average_from=int(self.average) - 1 if self.average else None,
            seed=_seed(self.random_state) if self.shuffle else None,
            fit_intercept=self.fit_intercept,
            n_jobs=self.n_jobs,
        )

    def _state(self) -> State:
        answer = np.append(self.coef_, getattr(self, "intercept_", 0.0)).astype(np.float64)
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


def _seed(random_state: Any) -> int:
    if is_integer(random_state):
        return int(random_state)
    return int((np.random if random_state is None else random_state).random() * 2**53)


def _solution(data: Dataset, state: State, epochs: int, warning: str | None = None) -> Solution:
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
    return Solution(
        state.answer[None, :-1].copy(), state.answer[-1:], attributes, warning, route=plan.stochastic(data.X)
    )
