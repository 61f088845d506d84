"""Statistics of residuals: their shape, their autocorrelation, and whether their spread depends on X."""

import math

import numpy as np

from fastlr._core.data import Floats
from fastlr._core.moments.table import MomentTable
from fastlr._solvers.least_squares.normal_equations import solve_normal_equations

# Shapiro and Wilk's p-value is calibrated only up to this many values.
_SHAPIRO_ROWS = 5000


def skewness_and_kurtosis(residuals: Floats) -> tuple[float, float]:
    """Moment estimates; the kurtosis is the excess over a normal distribution's."""
    deviations = residuals - residuals.mean()
    squares = deviations * deviations
    variance = squares.mean()
    return float((squares * deviations).mean() / variance**1.5), float((squares * squares).mean() / variance**2 - 3)


def skewness_p(skewness: float, n: int) -> float:
    """D'Agostino's test."""
    if n < 8:
        return np.nan
    spread = (6 * (n - 2) / ((n + 1) * (n + 3))) ** 0.5
    beta = 3 * (n * n + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    w = (2 * beta - 2) ** 0.5 - 1
    return normal_p(np.arcsinh(skewness / spread * ((w - 1) / 2) ** 0.5) / (np.log(w) / 2) ** 0.5)


def kurtosis_p(kurtosis: float, n: int) -> float:
    """Anscombe and Glynn's test."""
    if n < 8:
        return np.nan
    x = (kurtosis + 6 / (n + 1)) / (24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))) ** 0.5
    skew = 6 * (n * n - 5 * n + 2) / ((n + 7) * (n + 9)) * (6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3))) ** 0.5
    a = 6 + 8 / skew * (2 / skew + (1 + 4 / skew**2) ** 0.5)
    ratio = (1 + x * (2 / (a - 4)) ** 0.5) / (1 - 2 / a)
    return normal_p((1 - 2 / (9 * a) - ratio ** (-1 / 3)) * (4.5 * a) ** 0.5) if ratio > 0 else 0.0


def normal_p(z: float) -> float:
    return math.erfc(abs(z) / 2**0.5)


def jarque_bera_p(skewness: float, kurtosis: float, count: int) -> float:
    # The statistic is chi-squared with two degrees of freedom, whose tail is an exponential.
    return float(np.exp(-count / 12 * (skewness**2 + kurtosis**2 / 4)))


def shapiro_p(residuals: Floats) -> float:
    from scipy.stats import shapiro

    first = residuals[:_SHAPIRO_ROWS]
    spread = np.ptp(first)
    return float(shapiro(first / spread).pvalue) if len(first) >= 3 and spread > 0 else np.nan


def durbin_watson(residuals: Floats) -> float:
    return float(np.square(np.diff(residuals)).sum() / np.square(residuals).sum())


def breusch_pagan_p(table: MomentTable, n_jobs: int | None) -> float:
    """Koenker's form, n·R² of the squared residuals on X, from the moments of that regression."""
    from scipy.special import chdtrc

    fit = solve_normal_equations(table, True, n_jobs=n_jobs)
    spread = table.std[-1]
    if not 0 < fit.rank < table.n_rows - 1 or spread <= 1e-12 * table.mean[-1]:
        return np.nan
    r2 = 1 - (fit.residual_norm[0] / spread) ** 2 / table.n_rows
    return float(chdtrc(fit.rank, table.n_rows * max(r2, 0.0)))
