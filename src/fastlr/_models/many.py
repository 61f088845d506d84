"""A fit for each group of rows, or for each rolling window."""

from typing import Any

import numpy as np

from fastlr._core.data import Dataset
from fastlr._inputs.data import as_dataset, plain_dataset
from fastlr._inputs.label_columns import check_key_order, key_names, rows_by_key
from fastlr._inputs.names import target_names
from fastlr._inputs.pairing import first_index
from fastlr._inputs.parameters import COUNT, FLAG, JOBS, NON_NEGATIVE, NONE, POSITIVE, one_of
from fastlr._inputs.times import DURATION
from fastlr._inputs.windows import as_windows
from fastlr._interop.errors import warn_unconverged
from fastlr._models.many_results import GroupedFit, RollingFit
from fastlr._solvers.many.fits import ManyOptions
from fastlr._solvers.many.groups import solve_groups
from fastlr._solvers.many.windows import solve_windows

_MISSING = one_of("raise", "skip")
_WINDOW, _HALFLIFE, _MIN_PERIODS = COUNT | DURATION | NONE, POSITIVE | DURATION | NONE, COUNT | NONE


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
    y : array or frame of shape (n_rows,) or (n_rows, n_targets)
    groups : array of shape (n_rows,), or several as a frame, a 2-D array or a list
        Labels of any type that sorts, in any order. With several columns, a group is a combination of labels.
    alpha : float, default=0.0
        As for `Ridge`, in each fit.
    missing : {"raise", "skip"}
        "skip" leaves out the rows with a NaN in X, and for each target those with a NaN in that target.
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
    data = (sample_weight is None and plain_dataset(X, y)) or as_dataset(X, y, sample_weight)
    if type(groups) is not np.ndarray:
        check_key_order(groups, X=X, y=y, sample_weight=sample_weight)
    grouping = rows_by_key(groups, data.X.n_rows)
    fits = solve_groups(data, grouping, options)
    if fits.warning:
        warn_unconverged(f"In at least one group: {fits.warning}")
    arrays = fits.coef, fits.intercept, fits.std_err, fits.intercept_std_err, fits.r2, fits.n_obs
    features, targets = _plain_names(data, y)
    return GroupedFit(
        grouping.labels, *arrays, fits.rank.astype(np.intp), features, data.X.is_numbered, targets, key_names(groups)
    )


def fit_rolling(
    X: Any,
    y: Any,
    window: Any,
    *,
    groups: Any = None,
    times: Any = None,
    min_periods: int | None = None,
    halflife: Any = None,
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
    y : array or frame of shape (n_rows,) or (n_rows, n_targets)
    window : int, duration or None
        The rows in a window, counting those that are skipped or have weight 0. A duration, such as "30D" or a
        timedelta, takes the rows that are less than that much older. None means all rows so far.
    groups : optional
        As for `fit_grouped`. Windows then hold the rows of one group.
    times : array of shape (n_rows,), optional
        Dates and times, timedeltas or numbers, in any order. Rows roll in the order of their times, and otherwise
        in X's, so a window holds no later row of the same time. Durations need times that are not plain numbers.
    min_periods : int, optional
        A window with fewer rows of positive weight gives NaN. By default fits need as many such rows as they have
        parameters, and a window that is a count must be full.
    halflife : float or duration, optional
        A row's weight halves for every `halflife` rows, or that much time, that it lies before the window's end.
    alpha, missing, sample_weight, fit_intercept, n_jobs
        As for `fit_grouped`.

    Returns
    -------
    RollingFit

    Examples
    --------
    >>> import numpy as np
    >>> from fastlr import fit_rolling
    >>> X, y = [[0], [1], [2], [3]], [0, 1, 3, 6]
    >>> fits = fit_rolling(X, y, window=2)
    >>> fits.coef.ravel(), fits.forecast
    (array([nan,  1.,  2.,  3.]), array([nan, nan,  2.,  5.]))
    >>> days = np.array(["2024-01-01", "2024-01-02", "2024-02-01", "2024-02-05"], "datetime64[D]")
    >>> fit_rolling(X, y, "7D", times=days).coef.ravel()
    array([nan,  1., nan,  3.])
    """
    options = _options(alpha, missing, fit_intercept, n_jobs)
    window, halflife = _WINDOW.check("window", window), _HALFLIFE.check("halflife", halflife)
    min_periods = _MIN_PERIODS.check("min_periods", min_periods)
    count = window if isinstance(window, int) else None
    if count and min_periods and min_periods > count:
        raise ValueError(f"min_periods={min_periods} is more than window={count} can hold. Lower min_periods.")
    data = as_dataset(X, y, sample_weight)
    check_key_order(groups, X=X, y=y, sample_weight=sample_weight, times=times)
    n_parameters = data.n_features + options.fit_intercept
    shortest, fewest = (1, min_periods) if min_periods else (count or 1, min(n_parameters, count or n_parameters))
    windows = as_windows(data.n_rows, window, halflife, groups, times, shortest, fewest)
    fits, forecast = solve_windows(data, windows, options)
    if fits.warning:
        warn_unconverged(f"In at least one window: {fits.warning}")
    features, targets = _plain_names(data, y)
    return RollingFit(
        coef=fits.coef,
        intercept=fits.intercept,
        std_err=fits.std_err,
        intercept_std_err=fits.intercept_std_err,
        r2=fits.r2,
        n_obs=fits.n_obs,
        rank=fits.rank,
        forecast=forecast,
        feature_names=features,
        target_names=targets,
        index=first_index(X, y),
    )


def _options(alpha: float, missing: str, fit_intercept: bool, n_jobs: int | None) -> ManyOptions:
    # Tiny fits would notice the time that it takes to check defaults.
    return ManyOptions(
        alpha if type(alpha) is float and not alpha else NON_NEGATIVE.check("alpha", alpha),
        fit_intercept is True or FLAG.check("fit_intercept", fit_intercept),
        _MISSING.check("missing", missing) == "skip",
        None if n_jobs is None else JOBS.check("n_jobs", n_jobs),
    )


def _plain_names(data: Dataset, y: Any) -> tuple[list[str] | None, list[str] | None]:
    """Of the features and of the targets. Never `Labels`, which a pickle would have to name."""
    targets = None if data.y.ndim == 1 else target_names(y)
    return data.X.names and list(data.X.names), list(targets) if targets else None
