"""Regularisation paths."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlr._core.data import Dataset, Floats
from fastlr._core.levels.encoding import Encoding
from fastlr._core.levels.reading import level_moments
from fastlr._inputs.arrays import numeric
from fastlr._inputs.bounds import LowerBounds, UpperBounds
from fastlr._inputs.data import labels_of
from fastlr._inputs.factors import Selection, read_data
from fastlr._inputs.feature_groups import FeatureGroups
from fastlr._inputs.folds import Alphas
from fastlr._inputs.parameters import Count, Flag, Fraction, Jobs, NonNegative, checked
from fastlr._inputs.penalty import Eps, PenaltyFactor, as_lasso_options, for_terms
from fastlr._interop.errors import warn_unconverged
from fastlr._models.keywords import with_path_keywords
from fastlr._solvers.lasso.fit import convergence_warning, solve_paths
from fastlr._solvers.plan import lasso_sums_levels
from fastlr._solvers.sources import Source


@dataclass(eq=False)
class _PathParameters:
    l1_ratio: Fraction
    alphas: Alphas
    eps: Eps
    positive: Flag
    lower_bounds: LowerBounds
    upper_bounds: UpperBounds
    feature_groups: FeatureGroups
    multi_task: Flag
    standardize: Flag
    penalty_factor: PenaltyFactor
    tol: NonNegative
    max_iter: Count
    n_jobs: Jobs
    categorical_features: Selection
    coef_init: Any
    return_n_iter: Flag
    fit_intercept: bool = False

    @classmethod
    def among(cls, arguments: dict[str, Any]) -> "_PathParameters":
        return cls(**{name: value for name, value in arguments.items() if name in cls.__dataclass_fields__})


@with_path_keywords
def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    alphas: Any = 100,
    eps: float | None = 1e-3,
    sample_weight: Any = None,
    positive: bool = False,
    lower_bounds: Any = None,
    upper_bounds: Any = None,
    feature_groups: Any = None,
    multi_task: bool = False,
    standardize: bool = False,
    penalty_factor: Any = None,
    tol: float = 1e-10,
    max_iter: int = 100_000,
    n_jobs: int | None = None,
    categorical_features: Any = None,
    coef_init: Any = None,
    return_n_iter: bool = False,
    **_: Any,
) -> tuple[Any, ...]:
    """The exact elastic net at each of a sequence of alphas, with no intercept.

    For a path with an intercept, centre X and y first, or see `ElasticNetCV.coef_path_`.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n_rows, n_features)
    y : array of shape (n_rows,) or (n_rows, n_targets)
    multi_task : bool, default=False
        Fit the targets together, as `MultiTaskElasticNet` and scikit-learn's paths do. Otherwise each is fitted by
        itself, on one grid.
    alphas, eps
        As for `LassoCV`.
    n_alphas : int, optional
        scikit-learn's older name for a count of `alphas`, read only if those are not given.
    sample_weight : array of shape (n_rows,), optional
    l1_ratio, positive, lower_bounds, upper_bounds, feature_groups, standardize, penalty_factor
        As for `ElasticNet`.
    tol, max_iter, n_jobs, categorical_features
        As for `Lasso`.
    coef_init : array of shape (n_features,) or (n_targets, n_features), optional
        Where to start at the first alpha.
    return_n_iter : bool, default=False

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
        In decreasing order.
    coefs : ndarray of shape (n_features, n_alphas) or (n_targets, n_features, n_alphas)
        Factors expand to their levels, as in `ElasticNet.terms_`.
    dual_gaps : ndarray of shape (n_alphas,), or (n_targets, n_alphas) for several targets by themselves
    n_iters : list of int, shaped as `dual_gaps`
        Only with `return_n_iter`.

    Examples
    --------
    >>> from fastlr import enet_path
    >>> enet_path([[1.0], [-1.0]], [2.0, -2.0], alphas=[4.0, 1.0])[1]
    array([[0., 1.]])
    """
    return _solve(X, y, sample_weight, _PathParameters.among(locals()))


@with_path_keywords
def lasso_path(
    X: Any,
    y: Any,
    *,
    alphas: Any = 100,
    eps: float | None = 1e-3,
    sample_weight: Any = None,
    positive: bool = False,
    lower_bounds: Any = None,
    upper_bounds: Any = None,
    feature_groups: Any = None,
    multi_task: bool = False,
    standardize: bool = False,
    penalty_factor: Any = None,
    tol: float = 1e-10,
    max_iter: int = 100_000,
    n_jobs: int | None = None,
    categorical_features: Any = None,
    coef_init: Any = None,
    return_n_iter: bool = False,
    **_: Any,
) -> tuple[Any, ...]:
    """The exact lasso at each of a sequence of alphas, with no intercept.

    Parameters
    ----------
    X, y, alphas, eps, sample_weight, positive, lower_bounds, upper_bounds, feature_groups, standardize, penalty_factor
        As for `enet_path`.
    tol, max_iter, n_jobs, categorical_features
        As for `Lasso`.
    multi_task, coef_init, return_n_iter, n_alphas
        As for `enet_path`.

    Returns
    -------
    alphas, coefs, dual_gaps, n_iters
        As from `enet_path` with ``l1_ratio=1``.

    Examples
    --------
    >>> from fastlr import lasso_path
    >>> alphas, coefs, dual_gaps = lasso_path([[1.0], [-1.0]], [2.0, -2.0], alphas=3, eps=0.25)
    >>> alphas, coefs
    (array([2. , 1. , 0.5]), array([[0. , 1. , 1.5]]))
    """
    return _solve(X, y, sample_weight, _PathParameters.among(locals() | {"l1_ratio": 1.0}))


class _StandardisedPath(tuple[Any, ...]):
    """Tells `plot_path` the columns' standard deviations, and the names of factors' terms."""

    scale_: Floats | None
    terms_: list[str] | None

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)  # Pickles hold no private names.


def _as_start(coef: Any, n_targets: int, n_features: int) -> Floats:
    start = np.asarray(numeric(np.asarray(coef), "coef_init"), dtype=np.float64)
    if start.shape not in ((n_features,), (n_targets, n_features)) or not np.isfinite(start).all():
        shape = (n_features,) if n_targets == 1 else (n_targets, n_features)
        raise ValueError(f"coef_init must hold finite coefficients of shape {shape}; its shape is {start.shape}.")
    return np.broadcast_to(start, (n_targets, n_features))


def _solve(X: Any, y: Any, sample_weight: Any, parameters: _PathParameters) -> tuple[Any, ...]:
    parameters = checked(parameters)
    selection = parameters.categorical_features
    data = read_data(X, y, sample_weight, selection and {"categorical_features": selection})
    source: Source
    terms = None
    if isinstance(data, Dataset):
        source, names = data, labels_of(data.X)
    else:
        assert data.X.coding
        weights = data.X.level_weights(data.weights)
        encoding = Encoding(data.X.coding, weights, data.X.coding.terms(weights > 0))
        source = level_moments(data, parameters.n_jobs) if lasso_sums_levels(data.X) else encoding.dataset(data)
        parameters, names = for_terms(parameters, encoding), None
        terms = encoding.coding.names_of(encoding.terms)
    options = as_lasso_options(parameters, parameters.l1_ratio, source.n_features, names)
    if options.multi_task and options.bounds is not None:
        raise ValueError("multi_task=True takes no bounds and no positive=True. Leave out either them or it.")
    start = (
        None if parameters.coef_init is None else _as_start(parameters.coef_init, source.n_targets, source.n_features)
    )
    grid, paths, scale = solve_paths(source, parameters.alphas, parameters.eps, options, start)
    if warning := convergence_warning([paths.relative_gaps], options):
        warn_unconverged(warning)
    coefs, shown = paths.coef.transpose(0, 2, 1), 0 if options.multi_task or source.n_targets == 1 else slice(None)
    result: tuple[Any, ...] = grid, coefs[0] if data.y.ndim == 1 else coefs, paths.gaps[shown]
    if parameters.return_n_iter:
        result += (paths.iterations[shown].tolist(),)
    if scale is not None or terms:
        result = _StandardisedPath(result)
        result.scale_, result.terms_ = scale, terms
    return result
