"""Checks of the assumptions behind a linear fit, from its residuals."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastlr._core.data import Dataset, Floats, Indices
from fastlr._core.levels.encoding import Absorbed, Encoding
from fastlr._core.levels.rows import MixedData
from fastlr._core.moments.reading import accurate_moments
from fastlr._core.moments.table import MomentTable
from fastlr._core.precision import RESIDUAL_ROUNDING
from fastlr._inputs.arrays import as_array
from fastlr._inputs.pairing import first_index
from fastlr._reports.fitted import (
    PERFECT_FIT,
    check_target_count,
    choose_target,
    encoding_of,
    rows_in_memory,
    with_a_term,
)
from fastlr._reports.residual_plot import plot_residuals
from fastlr._reports.table import Table
from fastlr._solvers.inference import residual_tests
from fastlr._solvers.inference.basis import Basis
from fastlr._solvers.inference.rows import design_leverages
from fastlr._solvers.plan import has_table

_SIGNIFICANT = 0.05
_ABSORBED = (
    "Breusch-Pagan leaves the absorbed columns out, and there is no leverage: for those, list the columns in "
    "categorical_features instead. Effects fitted to a few rows each make their residuals negatively correlated, "
    "which Durbin-Watson takes at face value. Training rows that are alone in a level are left out."
)
_TESTS = ("skewness", "kurtosis", "shapiro_p", "jarque_bera_p", "durbin_watson", "breusch_pagan_p")


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics:
    """What `diagnose` returns. It prints each statistic with what it means for the fit.

    Attributes
    ----------
    mean, skewness, kurtosis : float
        Of the residuals. The kurtosis is the excess, which is 0 for a normal distribution.
    shapiro_p, jarque_bera_p : float
        Tests of normality: Shapiro-Wilk on the first 5,000 rows, and Jarque-Bera on all.
    durbin_watson : float
        Near 2 when neighbouring rows' residuals are uncorrelated.
    breusch_pagan_p : float
        Koenker's test that the residuals' variance does not depend on X.
    table : Table
        The same, as ``statistic``, ``value`` and ``meaning``.
    rows, fitted, residuals, leverage : ndarray
        For the rows of positive weight. `leverage` is that of X, and None if X is too wide to have any
        or the model absorbs effects.
    index : pandas.Index or None
        The data's own, in which `rows` are positions. It names the rows in the plot.

    Examples
    --------
    >>> from fastlr import LinearRegression, diagnose
    >>> X, y = [[1], [2], [3], [4], [5], [6]], [1, 3, 2, 5, 4, 8]
    >>> diagnose(LinearRegression().fit(X, y), X, y).residuals.round(1)
    array([ 0.1,  0.9, -1.2,  0.6, -1.6,  1.2])
    """

    mean: float
    skewness: float
    kurtosis: float
    shapiro_p: float
    jarque_bera_p: float
    durbin_watson: float
    breusch_pagan_p: float
    table: Table
    rows: Indices
    fitted: Floats
    residuals: Floats
    leverage: Floats | None
    index: Any = None

    def plot(self, axes: Any = None) -> Any:
        """Draws residuals against fitted values, a Q-Q plot, scale-location and leverage; returns the figure.

        `axes` are four Matplotlib axes to draw on. Beyond 5,000 rows, shading shows where the rows are dense.
        """
        return plot_residuals(self.fitted, self.residuals, self.leverage, self.rows, self.index, axes)

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


def diagnose(model: Any, X: Any, y: Any, *, sample_weight: Any = None, target: int | None = None) -> Diagnostics:
    """Tests the residuals y − ŷ for normality, autocorrelation and unequal variance.

    Parameters
    ----------
    model : estimator
        Any fitted model with ``predict``.
    X, y : array, frame or sparse matrix
        Training or held-out rows, in their natural order if they have one.
    sample_weight : array of shape (n_rows,), optional
        Precisions. Each residual is multiplied by the root of its weight, and rows of weight 0 are left out.
    target : int, optional
        Which column of a 2-D y to report on.

    Returns
    -------
    Diagnostics

    Examples
    --------
    >>> import numpy as np
    >>> from fastlr import LinearRegression, diagnose
    >>> X = np.linspace(1, 10, 200)[:, None]
    >>> y = X[:, 0] * np.random.default_rng(0).normal(2, 0.5, 200)  # The noise grows with X.
    >>> diagnose(LinearRegression().fit(X, y), X, y).breusch_pagan_p < 0.001
    True
    """
    if isinstance(model, type) or not hasattr(model, "predict"):
        raise TypeError(f"diagnose needs a fitted model with a predict method; got {type(model).__name__}.")
    given = rows_in_memory(model, X, y, sample_weight, "diagnose")
    data, encoding = given if isinstance(given, Dataset) else given.numeric, encoding_of(model)
    predictions = as_array(model.predict(X), "y").astype(np.float64, copy=False).reshape(data.X.n_rows, -1)
    check_target_count(data, predictions.shape[1])
    target = choose_target(target, data.n_targets)
    fitted, observed = predictions[:, target], data.targets()[:, target]
    residuals = observed - fitted
    if not np.isfinite(residuals).all():
        data.refuse_non_finite()
        raise ValueError("The model's predictions are not all finite, so it has no residuals to test.")

    is_numeric, is_absorbed = np.ones(data.n_features, bool), bool(encoding and encoding.absorbed)
    if isinstance(given, MixedData):
        if encoding and is_absorbed:
            model._refuse_compact("diagnose")
            given = _without_singletons(encoding, given, residuals)
        own = _own_encoding(model, given)
        data, is_numeric = own.dataset(given), own.terms < own.coding.n_numeric

    rows, roots = np.arange(len(residuals)), np.float64(1.0)
    kept: slice | Indices = slice(None)
    if data.weights is not None:
        roots = np.sqrt(data.weights, dtype=np.float64)
        residuals *= roots
        rows = kept = np.flatnonzero(roots)
    # In units of the largest residual, fourth powers stay within float64's range.
    unit = np.abs(residuals).max() or 1.0
    scaled = residuals / unit
    table, leverage = _read_design(model, data, scaled**2, has_leverage=not is_absorbed)
    noise = _rounding_level(model, target, observed[kept], table, is_numeric) * np.mean(roots, where=roots > 0)
    statistics, notes = _test(scaled[kept], noise / unit, table, getattr(model, "n_jobs", None))
    statistics = {"mean": float(scaled[kept].mean() * unit)} | statistics
    meanings = _meanings(statistics, unit * scaled[kept].std(), len(rows))
    columns: dict[str, Any] = {"statistic": list(statistics), "value": list(statistics.values()), "meaning": meanings}
    return Diagnostics(
        **statistics,
        table=Table(columns, f"Residuals of {len(rows):,} rows", [*notes, _ABSORBED] if is_absorbed else notes),
        rows=rows,
        fitted=fitted[kept],
        residuals=residuals[kept],
        leverage=None if leverage is None else leverage[kept],
        index=first_index(X, y),
    )


def _own_encoding(model: Any, data: MixedData) -> Encoding:
    """With the levels of these rows, which need not be those of training, and without absorbed columns."""
    coding, weights, fitted = data.X.coding, data.X.level_weights(data.weights), encoding_of(model)
    assert coding
    absorbed = fitted.absorbed.columns if fitted and fitted.absorbed else []
    with_reference = sorted(coding.levels)[0 if absorbed or getattr(model, "fit_intercept", True) else 1 :]
    return with_a_term(Encoding(coding, weights, coding.terms(weights > 0, with_reference, absorbed)))


def _without_singletons(encoding: Encoding, data: MixedData, residuals: Floats) -> MixedData:
    """The fit passes through them, which tells them from held-out rows of the same levels."""
    assert isinstance(encoding.absorbed, Absorbed)
    assert data.X.coding
    places, is_alone = encoding.find(data.X), np.zeros(len(residuals), bool)
    is_dropped = (places >= 0) & ~encoding.absorbed.is_kept[places]
    for (column, span), codes in zip(data.X.coding.spans.items(), data.X.codes, strict=True):
        if column in encoding.absorbed.columns:
            is_alone |= is_dropped[span.start : span.stop][codes]
    is_alone &= np.abs(residuals) <= 1e-6 * np.abs(residuals).max()
    weights = ~is_alone * (1.0 if data.weights is None else data.weights)
    return replace(data, weights=weights) if is_alone.any() and weights.any() else data


def _read_design(
    model: Any, data: Dataset, squares: Floats, has_leverage: bool
) -> tuple[MomentTable | None, Floats | None]:
    """The moments of X and the squared residuals, each row counting once; and the leverages of X."""
    if not has_table(data.X):
        return None, None
    n_jobs = getattr(model, "n_jobs", None)
    data = replace(data, y=squares)
    weighted = table = accurate_moments(data, n_jobs)
    if data.weights is not None:
        table = accurate_moments(replace(data, weights=data.weights > 0), n_jobs)
    if not has_leverage:
        return table, None
    return table, design_leverages(Basis(weighted, getattr(model, "fit_intercept", True), n_jobs), data)


def _rounding_level(model: Any, target: int, y: Floats, table: MomentTable | None, is_numeric: Any) -> float:
    """The spread that residuals can have from the arithmetic of the fit and of its predictions alone."""
    size = np.abs(y).mean()
    if table is not None and hasattr(model, "coef_"):
        encoding, sizes = encoding_of(model), np.hypot(table.mean, table.std)[:-1][is_numeric]
        coef = np.atleast_2d(encoding.effects(model.coef_)[0] if encoding else model.coef_)[target]
        size += np.abs(coef) @ sizes if len(coef) == len(sizes) else 0.0
    return float(max(RESIDUAL_ROUNDING * size, 1e-13 * np.ptp(y)))


def _test(
    residuals: Floats, noise: float, table: MomentTable | None, n_jobs: int | None
) -> tuple[dict[str, float], list[str]]:
    if residuals.std() <= noise:
        cause = PERFECT_FIT if abs(residuals.mean()) <= 4 * noise else "The residuals are all equal"
        return dict.fromkeys(_TESTS, np.nan), [f"{cause}, so there is nothing to test."]
    skewness, kurtosis = residual_tests.skewness_and_kurtosis(residuals)
    values = (
        skewness,
        kurtosis,
        residual_tests.shapiro_p(residuals),
        residual_tests.jarque_bera_p(skewness, kurtosis, len(residuals)),
        residual_tests.durbin_watson(residuals),
        np.nan if table is None else residual_tests.breusch_pagan_p(table, n_jobs),
    )
    statistics, notes = dict(zip(_TESTS, values, strict=True)), []
    if np.isnan(statistics["shapiro_p"]):
        notes.append("Shapiro-Wilk needs at least three residuals that are not all equal.")
    if np.isnan(statistics["breusch_pagan_p"]):
        notes.append(
            "Breusch-Pagan needs X to have more rows than columns, X and the residuals' sizes to vary, and "
            "sparse X to have no more columns than summary() takes."
        )
    if min(statistics["shapiro_p"], statistics["jarque_bera_p"]) < _SIGNIFICANT:
        notes.append("Non-normal noise matters for prediction intervals, and for p-values only when rows are few.")
    return statistics, notes


def _meanings(statistics: dict[str, float], spread: float, count: int) -> list[str]:
    """Whatever a test rejects is remarked on, as slight if it is small. No test can prove the opposite."""

    def verdict(value: float, p: float, matters: float, below: str, above: str, passed: str) -> str:
        if np.isnan(value):
            return "not defined"
        if not p < _SIGNIFICANT:
            return f"no evidence {passed}"
        return ("slight, but beyond chance: " if abs(value) < matters else "") + (below if value < 0 else above)

    def normality(p: float) -> str:
        if np.isnan(p):
            return "not defined"
        if p < _SIGNIFICANT:
            return "not normal: prediction intervals may miss their level"
        is_rejected = any(other < _SIGNIFICANT for other in (shapiro, jarque_bera, skewness_p, kurtosis_p))
        return "misses what another test of the shape finds" if is_rejected else "no evidence against normality"

    mean, skewness, kurtosis, shapiro, jarque_bera, durbin_watson, breusch_pagan = statistics.values()
    if np.isnan(skewness):
        return ["", *["not defined"] * len(_TESTS)]
    skewness_p, kurtosis_p = residual_tests.skewness_p(skewness, count), residual_tests.kurtosis_p(kurtosis, count)
    mean_p = residual_tests.normal_p(mean / spread * count**0.5)
    correlation = 1 - durbin_watson / 2
    return [
        verdict(mean, mean_p, spread / 20, "predictions run high", "predictions run low", "of an overall bias"),
        verdict(skewness, skewness_p, 0.5, "a long tail below the fit", "a long tail above the fit", "of skew"),
        verdict(kurtosis, kurtosis_p, 1, "light tails", "heavy tails: look for outliers", "of unusual tails"),
        normality(shapiro),
        normality(jarque_bera),
        verdict(
            correlation,
            residual_tests.normal_p(correlation * count**0.5),
            0.05,
            'neighbouring rows err in opposite ways: use cov_type="HAC"',
            'neighbouring rows err alike: use cov_type="HAC" or "cluster"',
            "that neighbouring rows' errors are related",
        ),
        verdict(
            breusch_pagan,
            breusch_pagan,
            0,
            "",
            'the spread changes with X: use cov_type="HC3"',
            "that the spread changes in line with X",
        ),
    ]
