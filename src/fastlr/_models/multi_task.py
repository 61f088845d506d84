"""The lasso and the elastic net for several targets that share one choice of columns."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from fastlr._inputs.parameters import Fraction
from fastlr._inputs.penalty import Ratios
from fastlr._models.base import LinearModel
from fastlr._models.elastic_net import PenalisedModel
from fastlr._models.elastic_net_cv import PenalisedModelCV
from fastlr._models.paths import enet_path, lasso_path
from fastlr._models.protocol import with_parameters
from fastlr._solvers.lasso.selection import Search
from fastlr._solvers.solution import Solution
from fastlr._solvers.sources import Source


class _MultiTask(LinearModel):
    multi_task: ClassVar[bool] = True
    _multi_target: ClassVar[bool] = True
    _keeps_one_column: ClassVar[bool] = True

    path = staticmethod(partial(enet_path, multi_task=True))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.single_output = False
        return tags

    def _adopt(
        self, solution: Solution, names: list[str] | None, flat_target: bool, targets: list[str] | None = None
    ) -> Self:
        if flat_target:
            single = type(self).__name__.removeprefix("MultiTask")
            raise ValueError(
                f"y must have a column for each target, but it is 1-D. For mono-task outputs, use {single}."
            )
        return super()._adopt(solution, names, flat_target, targets)


@with_parameters(kw_only=True)
class MultiTaskLasso(_MultiTask, PenalisedModel):
    """The lasso for several targets at once: minimises ‖Y − XWᵀ − b‖²/2n + alpha·Σ ‖W[:, j]‖₂.

    A column is used by all the targets or by none. Targets in larger units have more say in that.

    Parameters
    ----------
    alpha : float, default=1.0
    feature_groups, standardize, penalty_factor, max_iter, warm_start, fit_intercept, n_jobs, categorical_features
        As for `Lasso`. A group's norm runs over all the targets.
    tol : float, default=1e-10
        Stop when the duality gap is at most tol × the sum of the targets' variances.

    Attributes
    ----------
    coef_ : ndarray of shape (n_targets, n_features)
    intercept_ : ndarray of shape (n_targets,)
    n_iter_ : int
    dual_gap_ : float
    moments_, terms_, solver_
        As for `Lasso`.

    Examples
    --------
    >>> from fastlr import MultiTaskLasso
    >>> X = [[-1, 1], [-1, -1], [1, 1], [1, -1]]
    >>> MultiTaskLasso(alpha=2.5).fit(X, [[-3, -3], [-3, -5], [3, 5], [3, 3]]).coef_
    array([[1.5, 0. ],
           [2. , 0. ]])
    """

    def _solve(self, source: Source, names: list[str] | None) -> Solution:
        return self._solve_with(source, names, 1.0)


@with_parameters(kw_only=True)
class MultiTaskElasticNet(_MultiTask, PenalisedModel):
    """`MultiTaskLasso` with both penalties: alpha·(ρ·Σ ‖W[:, j]‖₂ + (1 − ρ)‖W‖²/2).

    Parameters
    ----------
    alpha : float, default=1.0
    l1_ratio : float, default=0.5
        ρ: 1 is the multi-task lasso, and 0 is ridge regression.
    feature_groups, standardize, penalty_factor, tol, max_iter, warm_start, fit_intercept, n_jobs, categorical_features
        As for `MultiTaskLasso`.

    Attributes
    ----------
    coef_, intercept_, n_iter_, dual_gap_, moments_, terms_, solver_
        As for `MultiTaskLasso`.

    Examples
    --------
    >>> from fastlr import MultiTaskElasticNet
    >>> X = [[-1, 1], [-1, -1], [1, 1], [1, -1]]
    >>> MultiTaskElasticNet(alpha=2.0).fit(X, [[-3, -4], [-3, -4], [3, 4], [3, 4]]).coef_
    array([[1.2, 0. ],
           [1.6, 0. ]])
    """

    l1_ratio: Fraction = 0.5

    def _solve(self, source: Source, names: list[str] | None) -> Solution:
        return self._solve_with(source, names, self.l1_ratio)


@with_parameters(kw_only=True)
class MultiTaskLassoCV(_MultiTask, PenalisedModelCV):
    """`MultiTaskLasso` at the alpha with the lowest mean squared error across the folds and the targets.

    Parameters
    ----------
    alphas, eps, cv, rule
        As for `LassoCV`.
    feature_groups, standardize, penalty_factor, tol, max_iter, fit_intercept, n_jobs, categorical_features
        As for `MultiTaskLasso`.

    Attributes
    ----------
    coef_path_ : ndarray of shape (n_targets, n_features, n_alphas)
    intercept_path_ : ndarray of shape (n_targets, n_alphas)
    alpha_, alphas_, mse_path_, scale_, l1_ratio_, terms_, solver_
        As for `LassoCV`.
    coef_, intercept_, n_iter_, dual_gap_
        As for `MultiTaskLasso`, at `alpha_`.

    Examples
    --------
    >>> import numpy as np
    >>> from fastlr import MultiTaskLassoCV
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> MultiTaskLassoCV().fit(X, X @ [[3, 1], [0, 0], [1, 2]]).coef_.round(1)
    array([[3., 0., 1.],
           [1., 0., 2.]])
    """

    path = staticmethod(partial(lasso_path, multi_task=True))


@with_parameters(kw_only=True)
class MultiTaskElasticNetCV(_MultiTask, PenalisedModelCV):
    """`MultiTaskElasticNet` at the alpha and L1 ratio with the lowest mean squared error across folds and targets.

    Parameters
    ----------
    l1_ratio : float or list of floats, default=0.5
    alphas, eps, cv, rule
        As for `ElasticNetCV`.
    feature_groups, standardize, penalty_factor, tol, max_iter, fit_intercept, n_jobs, categorical_features
        As for `MultiTaskLasso`.

    Attributes
    ----------
    alpha_, l1_ratio_, alphas_, mse_path_
        As for `ElasticNetCV`.
    coef_path_, intercept_path_, scale_, coef_, intercept_, n_iter_, dual_gap_, terms_, solver_
        As for `MultiTaskLassoCV`, at `l1_ratio_`.

    Examples
    --------
    >>> import numpy as np
    >>> from fastlr import MultiTaskElasticNetCV
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> MultiTaskElasticNetCV(l1_ratio=[0.5, 1.0]).fit(X, X @ [[3, 1], [0, 0], [1, 2]]).l1_ratio_
    1.0
    """

    l1_ratio: Ratios = 0.5

    def _search(self) -> Search:
        return Search(np.atleast_1d(self.l1_ratio).tolist(), self.alphas, self.eps, self.rule)
