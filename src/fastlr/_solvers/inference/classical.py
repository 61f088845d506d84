"""Classical inference for one target of a least-squares fit, from its moments alone."""

from copy import copy
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import Features, Floats
from fastlr._core.linalg import squared_lengths
from fastlr._core.moments.units import Units
from fastlr._core.precision import RESIDUAL_ROUNDING
from fastlr._solvers.inference.basis import Basis, Projector
from fastlr._solvers.inference.covariance import Covariance


@dataclass(slots=True, eq=False)
class Errors:
    """Standard errors, the intercept's first; the F statistic; and the degrees of freedom for t and F.

    `lone` marks the terms that have no estimate without some one row or cluster, where that denies them an error.
    `middle` and `lone_directions` are as in `Covariance`, and `n_clusters` has a count for each way of clustering.
    """

    std_err: Floats
    f: float
    df: int
    lone: NDArray[np.bool_] | bool
    middle: Floats | None = None
    lone_directions: Floats | None = None
    n_clusters: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Effects:
    """The absorbed columns' names and counts of levels, and y's stored norm about its mean, without the singletons."""

    names: dict[int, str]
    levels: dict[int, int]
    n_singletons: int
    total_norm: float


class Regression:
    """A model's fit of one target. Attributes are in the basis's stored units, and results in the user's.

    `n_rows` is how many rows of positive weight there are to read. No statistic counts with it: they all take the
    size of the sample from `n_obs` and that of the model from `n_parameters`, except that the small-sample factor of
    clustered errors takes `n_cluster_parameters`. Fits are cached and shared, so change these only on a copy.

    With `effects`, this is the fit of what they leave, and its intercept means nothing.
    """

    def __init__(self, basis: Basis, target: int, coef: Floats, intercept: float) -> None:
        table = basis.table
        p = table.n_features
        self.basis, self.column = basis, p + target
        self.units, self.in_user_units = basis.units.of_target(target), np.append(intercept, coef)
        self.parameters = _convert(self.units.inverse, self.in_user_units)
        self.identified = np.append(basis.inverse.intercept_identified, basis.inverse.identified)
        self.to_parameters = basis.to_parameters()
        self.unit_errors = np.sqrt(squared_lengths(self.to_parameters.T))

        best = basis.best_fit
        self.residual_norm = float(best.residual_norm[target])
        self.has_constant = basis.has_constant
        self.n_rows = self.n_obs = table.n_rows
        self.n_parameters = self.n_cluster_parameters = basis.size
        self.has_frequencies, self.log_weight = False, table.log_weight
        self.effects: Effects | None = None
        self.df_model = basis.size - self.has_constant

        norms, sizes = table.norms(), table.sizes()
        self.total_norm = float((norms if self.has_constant else sizes)[self.column])
        self.term_norms = np.append(np.abs(self.parameters[1:]) * sizes[:p], sizes[self.column])
        self._is_exact = bool(self.residual_norm <= RESIDUAL_ROUNDING * self.term_norms.sum())
        self.has_flat_target = self.total_norm <= RESIDUAL_ROUNDING / 4 * sizes[self.column]
        self._require_least_squares(np.append(best.intercept[target], best.coef[target]), sizes[self.column])

    def _require_least_squares(self, best: Floats, y_norm: float) -> None:
        allowed = 1e-6 * np.abs(best) + 1e-12 * y_norm * self.unit_errors
        is_checked = np.append(not self.basis.fit_intercept, self.identified[1:]) | self.identified
        if (np.abs(self.parameters - best) > allowed)[is_checked].any():
            raise ValueError(
                "The model's coefficients are not the least-squares fit for its present settings "
                f"(fit_intercept={self.basis.fit_intercept}, no bounds). Fit it again after changing them."
            )

    def with_frequencies(self) -> "Regression":
        """The same fit, with a row of weight k counted as k rows. The weights must be whole numbers."""
        fit = copy(self)
        singletons = self.effects.n_singletons if self.effects else 0
        fit.n_obs, fit.has_frequencies = round(self.basis.total_weight) - singletons, True
        return fit

    @property
    def df_resid(self) -> int:
        return self.n_obs - self.n_parameters

    @property
    def is_perfect(self) -> bool:
        return self.df_resid <= 0 or self._is_exact

    @property
    def stored_sigma(self) -> float:
        return self.residual_norm / np.sqrt(self.df_resid) if self.df_resid > 0 else np.nan

    @property
    def sigma(self) -> float:
        """The standard deviation of the noise in a row of weight 1."""
        return float(self.units.norm(np.array([self.stored_sigma]))[0])

    @property
    def unexplained(self) -> float:
        """1 − R²."""
        return np.nan if self.has_flat_target else min((self.residual_norm / self.total_norm) ** 2, 1.0)

    @property
    def whole_unexplained(self) -> float:
        """1 − R² of the terms and any absorbed effects together."""
        if self.effects is None:
            return self.unexplained
        norm = self.effects.total_norm
        is_flat = norm <= RESIDUAL_ROUNDING / 4 * self.term_norms[-1]
        return np.nan if is_flat else min((self.residual_norm / norm) ** 2, 1.0)

    @property
    def has_intercept(self) -> bool:
        return self.basis.fit_intercept and self.effects is None

    @property
    def deviance(self) -> float:
        """−2 times the normal log-likelihood, which has no bound at a perfect fit."""
        if self.is_perfect:
            return -np.inf
        log_norm = np.log(self.residual_norm) + self.units.targets[0] * np.log(2)
        per_row = 2 * log_norm + np.log(2 * np.pi / self.n_obs) + 1
        if self.has_frequencies:
            return float(self.n_obs * (per_row + self.units.weights * np.log(2)))
        # The precisions' common power of two cancels between the two terms.
        return float(self.n_obs * per_row - self.log_weight)

    def classical_errors(self) -> Errors:
        if self.df_model == 0 or self.df_resid <= 0 or self.has_flat_target:
            f = np.nan
        elif self.is_perfect:
            f = np.inf
        else:
            f = (1 / self.unexplained - 1) * self.df_resid / self.df_model
        return self.errors(self.stored_sigma * self.unit_errors, f, self.df_resid)

    def errors(self, stored_errors: Floats, f: float, df: int, lone: NDArray[np.bool_] | bool = False) -> Errors:
        std_err = _convert(self.units, np.where(self.identified & np.logical_not(lone), stored_errors, np.nan))
        return Errors(std_err, float(f), df, self.identified & lone)

    def covariance(self, errors: Errors, shown: slice) -> Covariance:
        """Of the `shown` parameters, among which the intercept is number 0."""
        return Covariance(
            parameters=self.parameters[shown],
            exponents=(self.units.targets[0] - np.append([0], self.units.features))[shown],
            root=self.to_parameters[shown],
            middle=errors.middle,
            sigma=float(self.stored_sigma),
            null_vectors=self.basis.null_vectors()[:, shown],
            lone_directions=errors.lone_directions,
            is_perfect=self.is_perfect,
            df=errors.df,
        )

    def prediction_errors(self, variances: Floats) -> Floats:
        """Standard errors of predictions whose variances are these multiples of σ²."""
        return self.units.target(self.stored_sigma * np.sqrt(variances))


def _convert(units: Units, parameters: Floats) -> Floats:
    """An intercept and its coefficients."""
    return np.concatenate([units.target(parameters[:1]), units.coef(parameters[None, 1:])[0]])


def mean_variances(basis: Basis, X: Features) -> Floats:
    """The variance of the fitted mean at each row, over σ².

    It is infinite at a row that breaks a dependency among the fitted columns, about which the data says nothing.
    """
    inverse, size = basis.inverse, basis.size
    project = Projector(basis, X, np.hstack([basis.axes, basis.centred(inverse.null_vectors.T)]))
    fitted_rounding = basis.table.rounding
    coarser = (np.maximum(X.column_rounding(), fitted_rounding) / fitted_rounding * ~inverse.identified).max()
    allowed = 16 * coarser * inverse.null_noise[:, None]
    if not len(allowed):
        return project(slice(0, X.n_rows), summed=size)[0]
    variances = np.empty(X.n_rows)
    for block in project.blocks():
        products = project(block, summed=size)
        # Rounding grows with a row's distance from the mean, in standard deviations.
        distance = 1 + np.sqrt(products[0] * basis.table.weight)
        variances[block] = np.where((np.abs(products[1:]) > allowed * distance).any(axis=0), np.inf, products[0])
    return variances
