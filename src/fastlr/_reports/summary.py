"""Standard errors, tests and intervals of a least-squares fit."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from fastlr._core.data import Dataset, Floats, Indices
from fastlr._core.levels.rows import MixedData
from fastlr._inputs.data import as_weights, is_dask
from fastlr._inputs.label_columns import cluster_codes
from fastlr._inputs.pairing import check_row_order
from fastlr._inputs.parameters import Rule, is_integer, one_of
from fastlr._reports.fitted import (
    LEVEL,
    as_terms,
    basis_of,
    encoding_of,
    factor_terms,
    feature_labels,
    refuse_absorbed,
    regression_of,
    training_data,
    with_a_term,
)
from fastlr._reports.summary_text import no_freedom, notes_of, title_of
from fastlr._reports.table import Table
from fastlr._reports.wald import WaldTest, wald_test
from fastlr._solvers.inference import sandwich
from fastlr._solvers.inference.absorbed import AbsorbedRows, require_rows
from fastlr._solvers.inference.classical import Errors, Regression, mean_variances
from fastlr._solvers.inference.covariance import Covariance
from fastlr._solvers.inference.rows import require_fitted_rows

_COV_TYPES = one_of("classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC")
_WEIGHTS = one_of("precision", "frequency")
_WHOLE_WEIGHTS = "weights='frequency' counts rows, so it needs weights that are whole numbers"
_LAGS = Rule(lambda v: is_integer(v) and v >= 0, "an integer of at least 0")


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """What `LinearRegression.summary` returns. A statistic that is not defined is NaN, and the notes say why.

    Attributes
    ----------
    table : Table
        ``term``, ``coef``, ``std_err``, ``t``, ``p``, ``ci_low`` and ``ci_high``, with the intercept first.
    cov : array of shape (n_terms, n_terms)
        The covariance of the coefficients, in the table's order, and read-only. A term without a standard error has
        NaN in its row and column.
    r2, adj_r2 : float
        About the mean of y, or about zero if the model has no constant term. Absorbed effects are part of the model.
    within_r2 : float
        The share that the terms explain of what absorbed effects leave of y. NaN without `absorb`.
    f, f_p : float
        The test that all coefficients but the intercept are zero, under the chosen covariance. It leaves absorbed
        effects free.
    sigma : float
        The residual standard deviation, for a row of weight 1.
    aic, bic : float
        From the normal likelihood. They count the independent coefficients and the intercept, but not sigma.
    df_resid, n_obs : int
        The residual degrees of freedom, and the rows of positive weight, or the sum of frequency weights.
        Rows that are alone in an absorbed level do not count.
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
    # Version 1 pickles have neither. The first holds the fields of a Covariance, a class that pickles must not name.
    _covariance_fields: dict[str, Any] | None = None
    _factors: dict[str, list[str]] | None = None
    within_r2: float = np.nan

    @cached_property
    def cov(self) -> Floats:
        """The covariance of the coefficients, in the table's order."""
        matrix, is_missing = self._covariance("cov").matrix(), np.isnan(self.table["std_err"])
        matrix[is_missing] = matrix[:, is_missing] = np.nan
        matrix.flags.writeable = False
        return matrix

    def wald(self, terms: Any, values: Any = 0) -> WaldTest:
        """An F test that some terms, or linear combinations of them, equal `values`, under this covariance.

        Redundant restrictions count once, and contradictory ones are refused. `f` and `p` are NaN if the data cannot
        test the restrictions: dependent columns leave one undetermined, one rests on a single row or cluster, their
        covariance is not positive definite (as with too few clusters), or the fit is perfect. A combination that the
        data does determine is tested even if its terms have no standard errors.

        Parameters
        ----------
        terms : str, list of str, or array of shape (n_restrictions, n_terms) or (n_terms,)
            Names of terms, where a factor's name stands for all of its terms. Or a matrix R with a column for each
            row of the table, the intercept included, to test R·coef = values.
        values : float or array of shape (n_restrictions,)
            One for all restrictions, or one for each.

        Returns
        -------
        WaldTest

        Examples
        --------
        >>> from fastlr import LinearRegression
        >>> X, y = [[1, 0], [2, 1], [3, 0], [4, 2], [5, 1], [6, 3]], [1, 3, 2, 5, 4, 8]
        >>> summary = LinearRegression().fit(X, y).summary()
        >>> summary.wald(["x0", "x1"])
        Wald test: F(2, 3) = ...
        >>> summary.wald([0, 1, -1]).df  # Are the two slopes equal?
        (1, 3)
        """
        return wald_test(self._covariance("wald"), self.table["term"].tolist(), self._factors or {}, terms, values)

    def _covariance(self, caller: str) -> Covariance:
        if self._covariance_fields is None:
            raise ValueError(
                f"{caller} needs the covariance, which the version of fastlr that saved this Summary did not keep. "
                "Call summary() on the model again."
            )
        return Covariance(**self._covariance_fields)

    def __reduce__(self) -> tuple[Any, ...]:
        """The fields go to the constructor, so that a pickle holds no private name. New fields must come last."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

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
    weights: str,
) -> Summary:
    """`data` is the user's X, y and sample_weight."""
    level = LEVEL.check("level", level)
    _check_covariance_options(cov_type, data, groups, lags)
    _WEIGHTS.check("weights", weights)
    if cov_type in ("HC2", "HC3"):
        refuse_absorbed(model, f"cov_type={cov_type!r}", "Use 'HC1' or 'cluster', or ")
    fit = regression_of(model, basis_of(model, "summary"), target)
    if weights == "frequency":
        _check_frequencies(fit, cov_type, has_rows=data[0] is not None)
        fit = fit.with_frequencies()
    if data[0] is None:
        require_rows(fit)
        return _report(model, fit, fit.classical_errors(), cov_type, level)
    rows, codes = training_data(model, *data, f"summary(X, y, cov_type={cov_type!r})"), []
    if fit.has_frequencies:
        _require_whole_weights(rows)
    if cov_type == "cluster":
        check_row_order(X=data[0], y=data[1], groups=groups)
        codes = cluster_codes(groups, rows.X.n_rows)
    if not (fit.effects and isinstance(rows, MixedData)):
        return _report(model, fit, _errors(fit, as_terms(model, rows), cov_type, codes, lags), cov_type, level)
    absorbed = AbsorbedRows(fit, with_a_term(model.encoding_), rows)
    if codes:
        errors = absorbed.clustered_errors(codes, lambda: model._predictor()(rows.X, model.n_jobs))
    else:
        errors = _errors(*absorbed.within(), cov_type, codes, lags)
    return _report(model, absorbed.fit, errors, cov_type, level)


def _errors(fit: Regression, rows: Dataset, cov_type: str, codes: list[Indices], lags: int | None) -> Errors:
    if cov_type == "classical":
        require_fitted_rows(fit, rows)
        return fit.classical_errors()
    if codes:
        index = None if rows.weights is None or rows.weights.all() else np.flatnonzero(rows.weights)
        return sandwich.clustered_errors(fit, rows, sandwich.cluster_ways(codes, index))
    if lags is not None:
        return sandwich.autocorrelated_errors(fit, rows, int(lags))
    return sandwich.heteroskedastic_errors(fit, rows, cov_type)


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


def _check_frequencies(fit: Regression, cov_type: str, has_rows: bool) -> None:
    if fit.effects and fit.effects.n_singletons and fit.basis.is_weighted and not has_rows:
        raise ValueError(
            "Some rows are alone in an absorbed level, and with weights='frequency' only those of weight 1 are left "
            "out. To tell which, pass the data: summary(X, y, sample_weight=..., weights='frequency')."
        )
    if cov_type == "HAC":
        raise ValueError(
            "cov_type='HAC' has no meaning with weights='frequency': the copies of a row have no places in time. "
            "Fit on the rows in their order, or use weights='precision'."
        )
    # Moments keep only the sum of the weights. Beyond 2⁵³ every float is whole, and none is an exact count.
    total = fit.basis.total_weight
    if not (fit.n_rows <= total <= 2**53 and total.is_integer()):
        raise ValueError(
            f"{_WHOLE_WEIGHTS}, with a sum of at most 2**53, but those of the {fit.n_rows:,} rows sum to {total!r}. "
            "Fit with counts, or use weights='precision'."
        )


def _require_whole_weights(rows: Dataset | MixedData) -> None:
    if rows.weights is not None and (is_fraction := rows.weights != np.rint(rows.weights)).any():
        row = is_fraction.argmax()
        raise ValueError(
            f"{_WHOLE_WEIGHTS}, but row {row} has {rows.weights[row]}. Fit with counts, or use weights='precision'."
        )


def _report(model: Any, fit: Regression, errors: Errors, cov_type: str, level: float) -> Summary:
    from scipy.special import fdtrc, stdtr

    terms = np.array(["intercept", *feature_labels(model)], dtype=object)
    shown = slice(0 if fit.has_intercept else 1, len(terms))
    coef, std_err = fit.in_user_units[shown], errors.std_err[shown]
    t = np.full(len(coef), np.nan) if fit.is_perfect else coef / std_err
    margin = _t_quantile(level, errors.df) * std_err
    columns = {"term": terms[shown], "coef": coef, "std_err": std_err, "t": t, "p": 2 * stdtr(errors.df, -np.abs(t))}
    columns |= {"ci_low": coef - margin, "ci_high": coef + margin}

    rows_per_df = (fit.n_obs - fit.has_constant) / fit.df_resid if fit.df_resid > 0 else np.nan
    deviance = fit.deviance if fit.df_resid > 0 else np.nan
    statistics = {
        "r2": 1 - fit.whole_unexplained,
        "adj_r2": 1 - fit.whole_unexplained * rows_per_df,
        "within_r2": 1 - fit.unexplained if fit.effects else np.nan,
        "f": errors.f,
        "f_p": float(fdtrc(fit.df_model, errors.df, errors.f)),
        "sigma": fit.sigma,
        "aic": deviance + 2 * fit.n_parameters,
        "bic": deviance + float(np.log(fit.n_obs)) * fit.n_parameters,
    }
    table = Table(columns, title_of(fit, errors, cov_type, level, statistics), notes_of(fit, errors, terms, cov_type))
    return Summary(
        table,
        **statistics,
        df_resid=fit.df_resid,
        n_obs=fit.n_obs,
        cov_type=cov_type,
        level=level,
        has_intercept=fit.has_intercept,
        _covariance_fields=vars(fit.covariance(errors, shown)),
        _factors=factor_terms(model),
    )


def _t_quantile(level: float, df: int) -> float:
    from scipy.special import stdtrit

    return -float(stdtrit(df, (1 - level) / 2)) if df > 0 else np.nan


def intervals(model: Any, X: Any, level: float, kind: str, sample_weight: Any) -> tuple[Floats, Floats]:
    level = LEVEL.check("level", level)
    one_of("prediction", "confidence").check("kind", kind)
    if is_dask(X):
        raise TypeError("predict_interval reads the rows in this process. Pass X.compute().")
    refuse_absorbed(model, "predict_interval", "Fit again, and ")
    basis = basis_of(model, "predict_interval")
    fits = [regression_of(model, basis, target) for target in range(basis.table.n_targets)]
    if fits[0].df_resid <= 0:
        raise ValueError(no_freedom(fits[0]))
    features, is_unseen = model._columns(X), []
    centre = model._predictor()(features, model.n_jobs)
    if encoding := encoding_of(model):
        is_new = encoding.find(features) < 0
        is_unseen = [
            is_new[at.start : at.stop][codes] for at, codes in zip(features.spans, features.codes, strict=True)
        ]
        features = with_a_term(encoding).features(features)
    check_row_order(X=X, sample_weight=sample_weight)
    weights = 1.0 if sample_weight is None else as_weights(sample_weight, features.n_rows)
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        variances = mean_variances(basis, features)
        for rows in is_unseen:
            variances[rows] = np.inf
        if kind == "prediction":
            variances += 1 / basis.stored_weights(weights)
        margin = np.column_stack([fit.prediction_errors(variances) for fit in fits])
    margin[np.isinf(variances)] = np.inf
    margin = margin.reshape(centre.shape) * _t_quantile(level, fits[0].df_resid)
    return centre - margin, centre + margin
