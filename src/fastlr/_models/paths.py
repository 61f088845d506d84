"""Regularisation paths."""

from dataclasses import dataclass
from typing import Any

from fastlr._core.data import Dataset, Floats
from fastlr._core.levels.encoding import Encoding
from fastlr._core.levels.reading import level_moments
from fastlr._inputs.bounds import LowerBounds, UpperBounds
from fastlr._inputs.data import labels_of
from fastlr._inputs.factors import Selection, read_data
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
    standardize: Flag
    penalty_factor: PenaltyFactor
    tol: NonNegative
    max_iter: Count
    n_jobs: Jobs
    categorical_features: Selection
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
    standardize: bool = False,
    penalty_factor: Any = None,
    tol: float = 1e-10,
    max_iter: int = 100_000,
    n_jobs: int | None = None,
    categorical_features: Any = None,
    **_: Any,
) -> tuple[Floats, Floats, Floats]:
    """The exact elastic net at each of a sequence of alphas, with no intercept.

    For a path with an intercept, centre X and y first, or see `ElasticNetCV.coef_path_`.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n_rows, n_features)
    y : array of shape (n_rows,) or (n_rows, n_targets)
        Each target is fitted by itself, on one grid.
    alphas, eps
        As for `LassoCV`.
    n_alphas : int, optional
        scikit-learn's older name for a count of `alphas`, read only if those are not given.
    sample_weight : array of shape (n_rows,), optional
    l1_ratio, positive, lower_bounds, upper_bounds, standardize, penalty_factor
        As for `ElasticNet`.
    tol, max_iter, n_jobs, categorical_features
        As for `Lasso`.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
        In decreasing order.
    coefs : ndarray of shape (n_features, n_alphas) or (n_targets, n_features, n_alphas)
        Factors expand to their levels, as in `ElasticNet.terms_`.
    dual_gaps : ndarray of shape (n_alphas,), or (n_targets, n_alphas) for several targets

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
    standardize: bool = False,
    penalty_factor: Any = None,
    tol: float = 1e-10,
    max_iter: int = 100_000,
    n_jobs: int | None = None,
    categorical_features: Any = None,
    **_: Any,
) -> tuple[Floats, Floats, Floats]:
    """The exact lasso at each of a sequence of alphas, with no intercept.

    Parameters
    ----------
    X, y, alphas, eps, sample_weight, positive, lower_bounds, upper_bounds, standardize, penalty_factor
        As for `enet_path`.
    tol, max_iter, n_jobs, categorical_features
        As for `Lasso`.
    n_alphas
        As for `enet_path`.

    Returns
    -------
    alphas, coefs, dual_gaps
        As from `enet_path` with ``l1_ratio=1``.

    Examples
    --------
    >>> from fastlr import lasso_path
    >>> alphas, coefs, dual_gaps = lasso_path([[1.0], [-1.0]], [2.0, -2.0], alphas=3, eps=0.25)
    >>> alphas, coefs
    (array([2. , 1. , 0.5]), array([[0. , 1. , 1.5]]))
    """
    return _solve(X, y, sample_weight, _PathParameters.among(locals() | {"l1_ratio": 1.0}))


class _StandardisedPath(tuple[Floats, Floats, Floats]):
    """Tells `plot_path` the columns' standard deviations, and the names of factors' terms."""

    scale_: Floats | None
    terms_: list[str] | None

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)  # Pickles hold no private names.


def _solve(X: Any, y: Any, sample_weight: Any, parameters: _PathParameters) -> tuple[Floats, Floats, Floats]:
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
    grid, paths, scale = solve_paths(source, parameters.alphas, parameters.eps, options)
    if warning := convergence_warning([paths.relative_gaps], options):
        warn_unconverged(warning)
    coefs, gaps = paths.coef.transpose(0, 2, 1), paths.gaps
    result = grid, coefs[0] if data.y.ndim == 1 else coefs, gaps[0] if len(gaps) == 1 else gaps
    if scale is not None or terms:
        result = _StandardisedPath(result)
        result.scale_, result.terms_ = scale, terms
    return result
