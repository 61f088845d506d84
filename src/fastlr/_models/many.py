"""A fit for each group of rows, or for each rolling window."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import Dataset, Floats, Indices
from fastlr._inputs.data import as_dataset, as_features, labels_of, only_target
from fastlr._inputs.groups import group_rows, label_codes
from fastlr._inputs.names import Labels, check_columns
from fastlr._inputs.pairing import check_row_order, first_index
from fastlr._inputs.parameters import COUNT, FLAG, JOBS, NON_NEGATIVE, NONE, POSITIVE, one_of
from fastlr._interop.errors import warn_unconverged
from fastlr._reports.fitted import column_labels
from fastlr._solvers.many.fits import ManyOptions, predict_each_row, without_missing
from fastlr._solvers.many.groups import solve_groups
from fastlr._solvers.many.windows import Window, solve_windows

_MISSING = one_of("raise", "skip")


@dataclass(frozen=True, eq=False, repr=False)
class GroupedFit:
    """What `fit_grouped` returns. Every array has a row for each group.

    Attributes
    ----------
    groups : ndarray
        The labels, sorted.
    coef, std_err : ndarray of shape (n_groups, n_features)
        A classical standard error is NaN for a coefficient that the group cannot identify, without residual degrees
        of freedom, and for ridge.
    intercept, intercept_std_err, r2 : ndarray
        R² is what `score` gives on the group's own rows.
    n_obs, rank : ndarray of int
        The rows of positive weight, and the independent columns without the intercept. A group with no such row
        has NaN for a fit.
    feature_names : list of str, or None
    """

    groups: NDArray[Any]
    coef: Floats
    intercept: Floats
    std_err: Floats
    intercept_std_err: Floats
    r2: Floats
    n_obs: Indices
    rank: Indices
    feature_names: list[str] | None
    _is_numbered: bool = False

    def predict(self, X: Any, groups: Any) -> Floats:
        """Predicts each row by the fit of its group. A label that was not fitted is an error."""
        features = as_features(X)
        expected = Labels() if self._is_numbered else self.feature_names
        check_columns(features.n_columns, labels_of(features), self.coef.shape[1], expected, "GroupedFit")
        check_row_order(X=X, groups=groups)
        labels, codes = label_codes(groups, features.n_rows)
        predictions = predict_each_row(features, self.coef, self.intercept, self._places(labels)[codes], None)
        if not np.isfinite(predictions).all():
            features.refuse_non_finite()
        return predictions

    def to_pandas(self) -> Any:
        """A frame indexed by group, with the columns ``intercept``, ``coef_<name>``, ``std_err_<name>`` and so on."""
        statistics = {
            "intercept_std_err": self.intercept_std_err,
            "r2": self.r2,
            "n_obs": self.n_obs,
            "rank": self.rank,
        }
        frame = _frame(self, {"coef": self.coef, "std_err": self.std_err}, statistics)
        return frame.set_axis(self.groups).rename_axis("group")

    def __repr__(self) -> str:
        return f"GroupedFit(n_groups={len(self.coef)}, n_features={self.coef.shape[1]})"

    def __reduce__(self) -> tuple[Any, ...]:
        """By position, so that a pickle holds no private name."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def _places(self, labels: NDArray[Any]) -> Indices:
        known = self.groups
        if "M" in (labels.dtype.kind, known.dtype.kind) or "m" in (labels.dtype.kind, known.dtype.kind):
            labels = labels.astype(common := np.result_type(labels, known))
            known = known.astype(common)
        places = {label: place for place, label in enumerate(known.tolist())}
        found = np.array([places.get(label, -1) for label in labels.tolist()], np.intp)
        if found.min() < 0:
            raise ValueError(f"groups has the label {labels[found.argmin()]}, which has no fit. Drop its rows.")
        return found


@dataclass(frozen=True, eq=False, repr=False)
class RollingFit:
    """What `fit_rolling` returns. Row t of every array belongs to the window that ends at row t.

    Attributes
    ----------
    coef : ndarray of shape (n_rows, n_features)
    intercept, r2 : ndarray of shape (n_rows,)
    n_obs, rank : ndarray of int
        The window's rows of positive weight, and its independent columns without the intercept. Below n_features,
        the window cannot identify every slope, and `coef` is the least-norm choice. It is 0 where there is no fit,
        and -1 in a pickle from before ranks were kept.
    forecast : ndarray of shape (n_rows,)
        Row t as predicted by fit t − 1, which has not seen it.
    feature_names : list of str, or None
    index : pandas.Index or None
        That of X, or else of y.
    """

    coef: Floats
    intercept: Floats
    r2: Floats
    n_obs: Indices
    rank: NDArray[Any]
    forecast: Floats
    feature_names: list[str] | None
    index: Any = None

    def to_pandas(self) -> Any:
        """A frame on `index`, with the columns ``intercept``, ``coef_<name>``, ``r2``, ``n_obs``, ``forecast`` and
        ``rank``.
        """
        statistics = {"r2": self.r2, "n_obs": self.n_obs, "forecast": self.forecast, "rank": self.rank}
        frame = _frame(self, {"coef": self.coef}, statistics)
        return frame if self.index is None else frame.set_axis(self.index)

    def __repr__(self) -> str:
        return f"RollingFit(n_rows={len(self.coef)}, n_features={self.coef.shape[1]})"

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state if "rank" in state else state | {"rank": np.full(len(state["coef"]), -1)})


def fit_grouped(
    X: Any,
    y: Any,
    groups: Any,
    *,
    alpha: float = 0.0,
    missing: str = "raise",
    sample_weight: Any = None,
    fit_intercept: bool = True,
    n_jobs: int | None = None,
) -> GroupedFit:
    """One least-squares or ridge fit for each label, as accurate as a separate `fit`.

    A degenerate group gets the minimum-norm answer and spoils no other.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n_rows, n_features)
    y : array of shape (n_rows,)
    groups : array of shape (n_rows,)
        Labels of any type that sorts, in any order.
    alpha : float, default=0.0
        As for `Ridge`, in each fit.
    missing : {"raise", "skip"}
        "skip" leaves out the rows with a NaN in X or y.
    sample_weight : array of shape (n_rows,), optional
    fit_intercept : bool, default=True
    n_jobs : int, default=None
        Threads. None and -1 mean every core that the process may use.

    Returns
    -------
    GroupedFit

    Examples
    --------
    >>> from fastlr import fit_grouped
    >>> fits = fit_grouped([[0], [0], [1], [1]], [1, 5, 3, 4], ["up", "down", "up", "down"])
    >>> fits.groups.tolist(), fits.coef.ravel()
    (['down', 'up'], array([-1.,  2.]))
    """
    options = _options(alpha, missing, fit_intercept, n_jobs)
    data = as_dataset(X, y, sample_weight)
    data.y = only_target(data.y)
    check_row_order(X=X, y=y, groups=groups)
    labels, starts, order = group_rows(groups, data.X.n_rows)
    fits = solve_groups(_usable(data, missing), starts, order, options)
    if fits.warning:
        warn_unconverged(f"In at least one group: {fits.warning}")
    errors = fits.std_err[:, :-1], fits.std_err[:, -1]
    columns = _plain_names(data), data.X.is_numbered
    return GroupedFit(
        labels, fits.coef, fits.intercept, *errors, fits.r2, fits.n_obs, fits.rank.astype(np.intp), *columns
    )


def fit_rolling(
    X: Any,
    y: Any,
    window: int | None,
    *,
    min_periods: int | None = None,
    halflife: float | None = None,
    alpha: float = 0.0,
    missing: str = "raise",
    sample_weight: Any = None,
    fit_intercept: bool = True,
    n_jobs: int | None = None,
) -> RollingFit:
    """For each row, the fit on the window that ends there, as accurate as a separate `fit`.

    Nothing is ever subtracted, so an outlier is forgotten as soon as it leaves the window.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n_rows, n_features)
    y : array of shape (n_rows,)
    window : int or None
        The rows in a window, counting those that are skipped or have weight 0. None means all rows so far.
    min_periods : int, optional
        A window with fewer rows of positive weight gives NaN. By default fits begin with the first full window,
        and need as many such rows as they have parameters.
    halflife : float, optional
        A row's weight halves for every `halflife` rows that it lies before the window's end.
    alpha, missing, sample_weight, fit_intercept, n_jobs
        As for `fit_grouped`.

    Returns
    -------
    RollingFit

    Examples
    --------
    >>> from fastlr import fit_rolling
    >>> fits = fit_rolling([[0], [1], [2], [3]], [0, 1, 3, 6], window=2)
    >>> fits.coef.ravel(), fits.forecast
    (array([nan,  1.,  2.,  3.]), array([nan, nan,  2.,  5.]))
    """
    options = _options(alpha, missing, fit_intercept, n_jobs)
    window = (COUNT | NONE).check("window", window)
    min_periods = (COUNT | NONE).check("min_periods", min_periods)
    halflife = (POSITIVE | NONE).check("halflife", halflife)
    if window and min_periods and min_periods > window:
        raise ValueError(f"min_periods={min_periods} is more than window={window} can hold. Lower min_periods.")
    data = as_dataset(X, y, sample_weight)
    data.y = only_target(data.y)
    n_rows, n_parameters = data.X.n_rows, data.X.n_columns + options.fit_intercept
    span = Window(
        size=min(window or n_rows, n_rows),
        rate=min(1 / halflife, 1e4) if halflife else 0.0,
        first=min(window - 1, n_rows) if window and not min_periods else 0,
        fewest=min(min_periods or min(n_parameters, window or n_parameters), n_rows + 1),
    )
    fits = solve_windows(_usable(data, missing), span, options)
    if fits.warning:
        warn_unconverged(f"In at least one window: {fits.warning}")
    forecast = predict_each_row(data.X, fits.coef, fits.intercept, None, options.n_jobs)
    return RollingFit(
        fits.coef, fits.intercept, fits.r2, fits.n_obs, fits.rank, forecast, _plain_names(data), first_index(X, y)
    )


def _options(alpha: float, missing: str, fit_intercept: bool, n_jobs: int | None) -> ManyOptions:
    _MISSING.check("missing", missing)
    return ManyOptions(
        NON_NEGATIVE.check("alpha", alpha), FLAG.check("fit_intercept", fit_intercept), JOBS.check("n_jobs", n_jobs)
    )


def _plain_names(data: Dataset) -> list[str] | None:
    """Never `Labels`, which a pickle would have to name."""
    return data.X.names and list(data.X.names)


def _usable(data: Dataset, missing: str) -> Dataset:
    return without_missing(data) if missing == "skip" else data


def _frame(fits: GroupedFit | RollingFit, per_feature: dict[str, Floats], statistics: dict[str, Any]) -> Any:
    """Built by position, since two features may share a name."""
    import pandas as pd

    names = column_labels(fits.feature_names, fits.coef.shape[1])
    blocks = [
        pd.DataFrame(values, columns=[f"{kind}_{name}" for name in names]) for kind, values in per_feature.items()
    ]
    return pd.concat([pd.DataFrame({"intercept": fits.intercept}), *blocks, pd.DataFrame(statistics)], axis=1)
