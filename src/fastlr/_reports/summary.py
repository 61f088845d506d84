"""Standard errors, tests and intervals of a least-squares fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlr._core.data import Floats
from fastlr._core.prediction import predict
from fastlr._inputs.data import as_weights, is_dask
from fastlr._inputs.groups import label_codes
from fastlr._inputs.pairing import check_row_order
from fastlr._inputs.parameters import Rule, is_integer, one_of
from fastlr._reports.fitted import (
    LEVEL,
    PERFECT_FIT,
    basis_of,
    feature_labels,
    regression_of,
    training_data,
)
from fastlr._reports.table import Table, format_number, list_names
from fastlr._solvers.inference import sandwich
from fastlr._solvers.inference.classical import Errors, Regression, mean_variances
from fastlr._solvers.inference.rows import require_fitted_rows

_COV_TYPES = one_of("classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC")
_LAGS = Rule(lambda v: is_integer(v) and v >= 0, "an integer of at least 0")


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """What `LinearRegression.summary` returns. A statistic that is not defined is NaN, and the notes say why.

    Attributes
    ----------
    table : Table
        ``term``, ``coef``, ``std_err``, ``t``, ``p``, ``ci_low`` and ``ci_high``, with the intercept first.
    r2, adj_r2 : float
        About the mean of y, or about zero if the model has no constant term.
    f, f_p : float
        The test that all coefficients but the intercept are zero, under the chosen covariance.
    sigma : float
        The residual standard deviation, for a row of weight 1.
    aic, bic : float
        From the normal likelihood. They count the independent coefficients and the intercept, but not sigma.
    df_resid, n_obs : int
        The residual degrees of freedom, and the rows of positive weight.
    cov_type : str
    level : float
    has_intercept : bool

    Examples
    --------
    >>> from fastlr import LinearRegression
    >>> summary = LinearRegression().fit([[1], [2], [3], [4]], [1, 3, 2, 5]).summary()
    >>> summary.df_resid, round(summary.r2, 3)
    (2, 0.691)
    """

    table: Table
    r2: float
    adj_r2: float
    f: float
    f_p: float
    sigma: float
    aic: float
    bic: float
    df_resid: int
    n_obs: int
    cov_type: str
    level: float
    has_intercept: bool

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


def summary_of(
    model: Any,
    data: tuple[Any, Any, Any],
    cov_type: str,
    level: float,
    groups: Any,
    lags: int | None,
    target: int | None,
) -> Summary:
    """`data` is the user's X, y and sample_weight."""
    level = LEVEL.check("level", level)
    _check_covariance_options(cov_type, data, groups, lags)
    fit = regression_of(model, basis_of(model, "summary"), target)
    if data[0] is None:
        return _report(model, fit, fit.classical_errors(), cov_type, level)
    rows = training_data(model, *data, f"summary(X, y, cov_type={cov_type!r})")
    if cov_type == "classical":
        require_fitted_rows(fit, rows)
        errors = fit.classical_errors()
    elif cov_type == "cluster":
        check_row_order(X=data[0], y=data[1], groups=groups)
        errors = sandwich.clustered_errors(fit, rows, label_codes(groups, rows.X.n_rows)[1])
    elif lags is not None:
        errors = sandwich.autocorrelated_errors(fit, rows, int(lags))
    else:
        errors = sandwich.heteroskedastic_errors(fit, rows, cov_type)
    return _report(model, fit, errors, cov_type, level)


def _check_covariance_options(cov_type: str, data: tuple[Any, Any, Any], groups: Any, lags: Any) -> None:
    _COV_TYPES.check("cov_type", cov_type)
    for name, value, owner, meaning in (
        ("groups", groups, "cluster", "a cluster label for each row"),
        ("lags", lags, "HAC", "how many rows apart errors may still be correlated"),
    ):
        if value is None and cov_type == owner:
            raise ValueError(f"cov_type={owner!r} needs {name}=, {meaning}.")
        if value is not None and cov_type != owner:
            raise ValueError(f"{name} is for cov_type={owner!r}, but cov_type is {cov_type!r}.")
    if lags is not None:
        _LAGS.check("lags", lags)
    if data[0] is None or data[1] is None:
        if cov_type != "classical":
            raise ValueError(f"{cov_type} errors need the training data: summary(X, y, cov_type={cov_type!r}).")
        if any(part is not None for part in data):
            raise ValueError(
                "summary describes the fit as it was made, and only checks data against it. Pass both X and y, "
                "or no data at all. To weight the rows, pass sample_weight to fit."
            )


def _report(model: Any, fit: Regression, errors: Errors, cov_type: str, level: float) -> Summary:
    from scipy.special import fdtrc, stdtr

    shown = slice(0 if fit.basis.fit_intercept else 1, None)
    terms = np.array(["intercept", *feature_labels(model)], dtype=object)
    coef, std_err = fit.in_user_units[shown], errors.std_err[shown]
    t = np.full(len(coef), np.nan) if fit.is_perfect else coef / std_err
    margin = _t_quantile(level, errors.df) * std_err
    columns = {"term": terms[shown], "coef": coef, "std_err": std_err, "t": t, "p": 2 * stdtr(errors.df, -np.abs(t))}
    columns |= {"ci_low": coef - margin, "ci_high": coef + margin}

    rows_per_df = (fit.n_rows - fit.has_constant) / fit.df_resid if fit.df_resid > 0 else np.nan
    deviance = fit.deviance if fit.df_resid > 0 else np.nan
    statistics = {
        "r2": 1 - fit.unexplained,
        "adj_r2": 1 - fit.unexplained * rows_per_df,
        "f": errors.f,
        "f_p": float(fdtrc(fit.df_model, errors.df, errors.f)),
        "sigma": fit.sigma,
        "aic": deviance + 2 * fit.basis.size,
        "bic": deviance + float(np.log(fit.n_rows)) * fit.basis.size,
    }
    table = Table(columns, _title(fit, errors, cov_type, level, statistics), _notes(fit, errors, terms, cov_type))
    return Summary(
        table,
        **statistics,
        df_resid=fit.df_resid,
        n_obs=fit.n_rows,
        cov_type=cov_type,
        level=level,
        has_intercept=fit.basis.fit_intercept,
    )


def _title(fit: Regression, errors: Errors, cov_type: str, level: float, statistics: dict[str, float]) -> str:
    kind = f"clustered ({errors.df + 1:,} clusters)" if cov_type == "cluster" and not fit.is_perfect else cov_type
    text = {name: format_number(value) for name, value in statistics.items()}
    return (
        f"Least squares on {fit.n_rows:,} rows, with {kind} standard errors and {100 * level:g}% intervals\n"
        f"R² {text['r2']}, adjusted {text['adj_r2']}; F({fit.df_model}, {errors.df}) = {text['f']}, "
        f"p = {text['f_p']}\n"
        f"sigma {text['sigma']} on {fit.df_resid:,} degrees of freedom; AIC {text['aic']}, BIC {text['bic']}"
    )


def _notes(fit: Regression, errors: Errors, terms: Any, cov_type: str) -> list[str]:
    notes = [] if fit.identified.all() else _dependencies(fit, terms)
    if fit.df_resid <= 0:
        notes.append(_no_freedom(fit))
    elif fit.has_flat_target:
        notes.append("y is constant, so there is nothing to explain and no noise to test against.")
    elif fit.is_perfect:
        notes.append(f"{PERFECT_FIT}, so there is no noise to test against.")
    elif cov_type != "classical":
        notes += _missing_errors(fit, errors, terms, "cluster" if cov_type == "cluster" else "row")
    if not fit.has_constant:
        notes.append("With no intercept, R² and F measure the fit against zero; score() uses the mean of y.")
    if not fit.is_perfect:
        notes.append("p is the chance of a t at least this far from 0 if the term's true coefficient were 0.")
    return notes


def _dependencies(fit: Regression, terms: Any) -> list[str]:
    is_constant = np.append(False, fit.basis.system.norms()[: len(terms) - 1] == 0)
    cause = "constant column repeats the intercept" if fit.basis.fit_intercept else "column of zeros explains nothing"
    dependent = (
        "These terms depend on one another, so other values fit equally well. Drop a redundant column, such as "
        "one level of a full set of dummies."
    )
    return [
        f"Not identified: {list_names(terms[chosen])}. {reason}"
        for chosen, reason in (
            (is_constant, f"A {cause}, so it is redundant and gets a coefficient of 0. Drop it."),
            (~fit.identified & ~is_constant, dependent),
        )
        if chosen.any()
    ]


def _missing_errors(fit: Regression, errors: Errors, terms: Any, unit: str) -> list[str]:
    is_vanishing = np.isnan(errors.std_err) & fit.identified & np.logical_not(errors.lone)
    is_vanishing[0] &= fit.basis.fit_intercept
    notes = [
        f"No standard error for {list_names(terms[chosen])}: {reason}."
        for chosen, reason in (
            (errors.lone, f"each rests on a single {unit}, whose residuals cannot show its own noise"),
            (is_vanishing, "the residuals that would show it cancel"),
        )
        if np.any(chosen)
    ]
    if np.isnan(errors.f) and fit.df_model > 0:
        notes.append(f"No F test: too few {unit}s inform some terms to test them all at once.")
    return notes


def _no_freedom(fit: Regression) -> str:
    return (
        f"There are no residual degrees of freedom: {fit.basis.size:,} parameters pass through all "
        f"{fit.n_rows:,} rows, so the noise cannot be estimated. Add rows or drop columns."
    )


def _t_quantile(level: float, df: int) -> float:
    from scipy.special import stdtrit

    return -float(stdtrit(df, (1 - level) / 2)) if df > 0 else np.nan


def intervals(model: Any, X: Any, level: float, kind: str, sample_weight: Any) -> tuple[Floats, Floats]:
    level = LEVEL.check("level", level)
    one_of("prediction", "confidence").check("kind", kind)
    if is_dask(X):
        raise TypeError("predict_interval reads the rows in this process. Pass X.compute().")
    basis = basis_of(model, "predict_interval")
    fits = [regression_of(model, basis, target) for target in range(basis.table.n_targets)]
    if fits[0].df_resid <= 0:
        raise ValueError(_no_freedom(fits[0]))
    features = model._features(X)
    centre = predict(features, model.coef_, model.intercept_, model.n_jobs)
    check_row_order(X=X, sample_weight=sample_weight)
    weights = 1.0 if sample_weight is None else as_weights(sample_weight, features.n_rows)
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        variances = mean_variances(basis, features)
        if kind == "prediction":
            variances += 1 / basis.stored_weights(weights)
        margin = np.column_stack([fit.prediction_errors(variances) for fit in fits])
    margin[np.isinf(variances)] = np.inf
    margin = margin.reshape(centre.shape) * _t_quantile(level, fits[0].df_resid)
    return centre - margin, centre + margin
