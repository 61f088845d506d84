"""Full-batch gradient descent, and what stochastic descent shares with it."""

from typing import Annotated, ClassVar

from fastlr._core.data import Dataset, Floats
from fastlr._inputs.parameters import NON_NEGATIVE, NONE, POSITIVE, Count, one_of
from fastlr._models.attributes import SCALAR, fitted
from fastlr._models.base import LinearModel
from fastlr._models.protocol import with_parameters
from fastlr._solvers.descent.full_batch import gradient_descent
from fastlr._solvers.solution import Solution

Tolerance = Annotated[float | None, NON_NEGATIVE | NONE]


class DescentModel(LinearModel):
    loss_history_: Floats = fitted(float, ("n_epochs",))
    n_iter_: int = fitted(int, SCALAR, exported=True)

    _multi_target: ClassVar[bool] = False


@with_parameters(kw_only=True)
class GDRegressor(DescentModel):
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
