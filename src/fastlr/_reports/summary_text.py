"""The words above and below a summary's table."""

from typing import Any

import numpy as np

from fastlr._reports.fitted import PERFECT_FIT
from fastlr._reports.table import format_number, list_names
from fastlr._solvers.inference.classical import Errors, Regression


def title_of(fit: Regression, errors: Errors, cov_type: str, level: float, statistics: dict[str, float]) -> str:
    counts = " and ".join(f"{count:,}" for count in errors.n_clusters)
    kind = f"clustered ({counts} clusters)" if counts else cov_type
    weights = ""
    if fit.basis.is_weighted:
        weights = f"{'frequency' if fit.has_frequencies else 'precision'} weights, "
    text = {name: format_number(value) for name, value in statistics.items()}
    absorbed = within = ""
    if effects := fit.effects:
        factors = (f"{effects.names[column]} ({count:,} levels)" for column, count in effects.levels.items())
        absorbed, within = f"Absorbed: {', '.join(factors)}\n", f", within {text['within_r2']}"
    return (
        f"Least squares on {fit.n_obs:,} rows, with {weights}{kind} standard errors and {100 * level:g}% intervals\n"
        f"{absorbed}R² {text['r2']}, adjusted {text['adj_r2']}{within}; F({fit.df_model}, {errors.df}) = {text['f']}, "
        f"p = {text['f_p']}\n"
        f"sigma {text['sigma']} on {fit.df_resid:,} degrees of freedom; AIC {text['aic']}, BIC {text['bic']}"
    )


def notes_of(fit: Regression, errors: Errors, terms: Any, cov_type: str) -> list[str]:
    notes = [] if fit.identified[: len(terms)].all() else _dependencies(fit, terms)
    if fit.effects and (count := fit.effects.n_singletons):
        notes.append(
            f"Singletons dropped: {count:,}. The effects pass through a row that is alone in its level, so neither "
            "the row nor the level counts."
        )
    if fit.df_resid <= 0:
        notes.append(no_freedom(fit))
    elif fit.has_flat_target and not np.isnan(fit.whole_unexplained):
        notes.append("The absorbed effects explain all of y, so there is no noise to test against.")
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
    constant = f"A {cause}, so it is redundant and gets a coefficient of 0. Drop it."
    if fit.effects:
        constant = "The absorbed effects explain such a column, so it gets a coefficient of 0. Drop it."
        dependent = dependent.replace("one another", "one another and the absorbed effects")
    return [
        f"Not identified: {list_names(terms[chosen])}. {reason}"
        for chosen, reason in (
            (is_constant, constant),
            (~fit.identified & ~is_constant, dependent),
        )
        if chosen.any()
    ]


def _missing_errors(fit: Regression, errors: Errors, terms: Any, unit: str) -> list[str]:
    is_vanishing = np.isnan(errors.std_err) & fit.identified & np.logical_not(errors.lone)
    is_shown = np.append(fit.has_intercept, np.ones(len(is_vanishing) - 1, bool))
    is_multiway = len(errors.n_clusters) > 1
    cancel = "the residuals that would show it cancel"
    not_positive = "the estimated variance is not positive, as can happen with several ways and few clusters"
    notes = [
        f"No standard error for {list_names(terms[(chosen & is_shown)[: len(terms)]])}: {reason}."
        for chosen, reason in (
            (errors.lone, f"each rests on a single {unit}, whose residuals cannot show its own noise"),
            (is_vanishing, not_positive if is_multiway else cancel),
        )
        if np.any(chosen & is_shown)
    ]
    if np.isnan(errors.f) and fit.df_model > 0:
        cause = ", or the covariance is not positive definite" if is_multiway else ""
        notes.append(f"No F test: too few {unit}s inform some terms to test them all at once{cause}.")
    return notes


def no_freedom(fit: Regression) -> str:
    return (
        f"There are no residual degrees of freedom: {fit.n_parameters:,} parameters pass through all "
        f"{fit.n_obs:,} rows, so the noise cannot be estimated. Add rows or drop columns."
    )
