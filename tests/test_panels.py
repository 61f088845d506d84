"""Windows within groups and by time, several label columns, several targets and residuals."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastlr import LinearRegression, Ridge, fit_grouped, fit_rolling
from fastlr._core import routes
from hard_inputs import DEPENDENT, FULL_RANK, base_problem
from oracle import exact_fit, standardised_error

pytestmark = pytest.mark.kernels

# Data that needs rescaling leaves the kernels, and takes too long for so many windows.
HARD = {kind: make for kind, make in (FULL_RANK | DEPENDENT).items() if "flow" not in kind and "range" not in kind}
HOUR = np.timedelta64(1, "h")
START = np.datetime64("2021-03-01T00")
ARRAYS = ["coef", "std_err", "intercept", "intercept_std_err", "r2", "n_obs", "rank"]


def panel(n, p, n_groups, seed=0):
    """Shuffled rows in groups of unequal size, whose times have ties, bursts and long gaps."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + 2
    gaps = rng.choice([0, 1, 2, 30, 2000], n, p=[0.3, 0.5, 0.19, 0.008, 0.002])
    labels = (n_groups * rng.random(n) ** 2).astype(int)
    return X, X.sum(axis=1) + rng.standard_normal(n), labels, rng.permutation(START + np.cumsum(gaps) * HOUR)


def window_of(end, labels, times, window, halflife):
    """The rows of the window that ends at a row, and their decay."""
    rows = np.flatnonzero(labels == labels[end])
    rows = rows[np.argsort(times[rows], kind="stable")]
    rows = rows[: np.flatnonzero(rows == end)[0] + 1]

    def ages(span):
        return (times[end] - times[rows] if isinstance(span, np.timedelta64) else np.arange(len(rows))[::-1]) / span

    is_inside = np.full(len(rows), True) if window is None else ages(window) < 1
    return rows[is_inside], (np.ones(len(rows)) if halflife is None else 0.5 ** ages(halflife))[is_inside]


def errors_of(fits, k):
    return np.append(fits.intercept_std_err[k], fits.std_err[k])


def assert_same(fits, expected, rows=slice(None), target=..., rtol=0.0):
    for name in [*ARRAYS, "forecast"][: 7 + hasattr(fits, "forecast")]:
        assert_allclose(getattr(fits, name)[:, target], getattr(expected, name)[rows], rtol, rtol, err_msg=name)


@settings(max_examples=60)
@given(
    st.integers(1, 2500),
    st.integers(1, 12),
    st.integers(1, 9),
    st.none() | st.integers(1, 900) | st.integers(1, 3000).map(lambda hours: hours * HOUR),
    st.sampled_from([None, None, 20.0, 400 * HOUR]),
    st.booleans(),
    st.sampled_from([np.asarray, pd.DataFrame, sparse.csr_array]),
    st.fixed_dictionaries({"alpha": st.sampled_from([0.0, 0.0, 2.5]), "fit_intercept": st.booleans()}),
)
def test_windows_equal_separate_fits(n, p, n_groups, window, halflife, weighted, form, options):
    X, y, labels, times = panel(n, p, n_groups, n)
    weights = np.append(1.0, np.random.default_rng(1).integers(0, 4, n - 1)) if weighted else np.ones(n)
    fits = fit_rolling(
        form(X), y, window, groups=labels, times=times, min_periods=1, halflife=halflife,
        sample_weight=weights if weighted else None, **options,
    )  # fmt: skip
    for end in np.random.default_rng(0).integers(n, size=12):
        rows, decay = window_of(end, labels, times, window, halflife)
        part = X[rows], y[rows], weights[rows] * decay
        assert fits.n_obs[end] == np.count_nonzero(weights[rows])
        if not fits.n_obs[end]:
            assert np.isnan(fits.coef[end]).all()
            continue
        plain = LinearRegression(fit_intercept=options["fit_intercept"]).fit(*part)
        model = Ridge(**options).fit(*part)
        assert_allclose(fits.coef[end], model.coef_, rtol=1e-8, atol=1e-9)
        assert_allclose(fits.intercept[end], model.intercept_, rtol=1e-8, atol=1e-9)
        assert_allclose(fits.r2[end], model.score(*part) if fits.n_obs[end] > 1 else np.nan, rtol=1e-8, atol=1e-9)
        assert fits.rank[end] == plain.rank_
        expected = np.nan if options["alpha"] else plain.summary().table["std_err"]
        assert_allclose(errors_of(fits, end)[1 - options["fit_intercept"] :], expected, rtol=1e-7)
        earlier = window_of(end, labels, times, 2, None)[0][:-1]
        expected = fits.coef[earlier] @ X[end] + fits.intercept[earlier] if len(earlier) else np.nan
        assert_allclose(fits.forecast[end], expected, atol=1e-9)


@pytest.mark.parametrize(("window", "halflife"), [(90 * HOUR, None), (None, 30 * HOUR), (500 * HOUR, None)])
@pytest.mark.parametrize("kind", HARD)
def test_hard_windows_are_exact(kind, window, halflife):
    X, y = base_problem(1500)
    X, labels = HARD[kind](X), np.arange(1500) % 7 == 0
    times = START + np.cumsum(np.random.default_rng(0).integers(2, size=1500))[::-1] * HOUR
    fits = fit_rolling(X, y, window, groups=labels, times=times, halflife=halflife)
    for end in (0, 1):
        rows, decay = window_of(end, labels, times, window, halflife)
        part = X[rows], y[rows], decay
        coef, _, rank = exact_fit(*part)
        assert standardised_error(fits.coef[end], coef, *part) < 1e-8
        assert fits.rank[end] == rank
        assert_allclose(errors_of(fits, end), LinearRegression().fit(*part).summary().table["std_err"], rtol=1e-6)


@pytest.mark.parametrize("window", [None, 3000 * HOUR])
@pytest.mark.parametrize("gap", [300, 2100, 9000])
def test_weights_that_decay_beyond_float64_in_a_gap(gap, window):
    X, y = base_problem(160)
    labels, times = np.zeros(160), START + (np.arange(160) + gap * (np.arange(160) // 80)) * HOUR
    fits = fit_rolling(X, y, window, times=times, halflife=2 * HOUR, min_periods=1)
    assert np.isfinite(fits.coef).all()
    for end in (79, 80, 81, 85, 159):
        rows, decay = window_of(end, labels, times, window, 2 * HOUR)
        assert_allclose(fits.coef[end], LinearRegression().fit(X[rows], y[rows], decay).coef_, rtol=1e-8, atol=1e-9)


def test_standard_errors_of_a_nearly_perfect_fit():
    X, y = base_problem(300)
    y = X.sum(axis=1) + 1e-9 * y
    expected = LinearRegression().fit(X[-50:], y[-50:]).summary().table["std_err"]
    assert_allclose(errors_of(fit_rolling(X, y, 50), -1), expected, rtol=1e-8)


@pytest.mark.parametrize("window", [60 * HOUR, 2500 * HOUR])
def test_an_outlier_touches_only_the_windows_that_hold_it(window):
    X, y, labels, _ = panel(4000, 3, 2)
    times = START + np.arange(4000) * HOUR
    before = fit_rolling(X, y, window, groups=labels, times=times)
    X[300, 0] = 1e12
    after = fit_rolling(X, y, window, groups=labels, times=times)
    holds = (labels == labels[300]) & (times >= times[300]) & (times < times[300] + window)
    assert_allclose(after.coef[~holds], before.coef[~holds], rtol=1e-9)
    assert_allclose(after.std_err[~holds], before.std_err[~holds], rtol=1e-9)
    assert (np.abs(after.coef[holds, 0]) < 1e-10).all()


@pytest.mark.parametrize(("window", "halflife"), [(9, None), (40 * HOUR, 30 * HOUR), (None, 6.0)])
def test_both_routes_agree(window, halflife):
    X, y, labels, times = panel(50, 2, 2)
    Y = np.column_stack([y, np.where(np.arange(50) % 7, y**2, np.nan)])
    options = {"groups": labels, "times": times, "halflife": halflife, "missing": "skip"}
    expected = fit_rolling(X, Y, window, **options), fit_grouped(X, Y, labels, missing="skip")
    with routes.forcing(routes.ONE_BY_ONE):
        assert_same(fit_rolling(X, Y, window, **options), expected[0], rtol=1e-8)
        assert_same(fit_grouped(X, Y, labels, missing="skip"), expected[1], rtol=1e-8)


def test_windows_that_need_rescaling():
    X, y, labels, times = panel(40, 2, 2)
    fits, plain = (fit_rolling(X * unit, y, 8, groups=labels, times=times, halflife="9h") for unit in (1e200, 1))
    for name, unit in (("coef", 1e200), ("std_err", 1e200), ("intercept_std_err", 1), ("forecast", 1)):
        assert_allclose(getattr(fits, name) * unit, getattr(plain, name), rtol=1e-8)


def test_groups_roll_as_if_each_were_alone():
    X, y, labels, _ = panel(900, 2, 12)
    fits = fit_rolling(X, y, 40, groups=pl.Series(labels.astype(str)))
    for label in range(12):
        rows = labels == label
        assert_same(fit_rolling(X[rows], y[rows], 40), fits, rows, rtol=1e-10)


def test_same_bits_on_any_number_of_threads():
    X, y, labels, times = panel(60_000, 2, 30)
    assert_same(*(fit_rolling(X, y, "900D", groups=labels, times=times, n_jobs=jobs) for jobs in (1, 3)))


# Times


@pytest.mark.parametrize("zone", [None, "Europe/Oslo"])
def test_windows_and_decay_are_those_of_pandas(zone):
    """The times cross a change to summer time."""
    X, y, _, times = panel(1500, 1, 1, seed=3)
    index = pd.DatetimeIndex(np.sort(times), tz="UTC").tz_convert(zone)
    x, y = pd.Series(X[:, 0], index), pd.Series(y, index)
    fits = fit_rolling(X, y, "2D", times=index, min_periods=5)
    assert_array_equal(fits.n_obs, y.rolling("2D").count())
    assert_allclose(fits.coef[:, 0], y.rolling("2D", 5).cov(x) / x.rolling("2D", 5).var(), rtol=1e-7)
    means = fit_rolling(np.ones_like(X), y, None, times=index, halflife="3D", fit_intercept=False).coef[:, 0]
    assert_allclose(means, y.ewm(halflife="3D", times=index).mean(), rtol=1e-10)


DAYS = np.datetime64("1969-12-01") + np.random.default_rng(0).integers(90, size=60)
SECONDS = DAYS.astype("M8[s]")
TIMES = {
    "nanoseconds": DAYS.astype("M8[ns]"),
    "swapped bytes": SECONDS.astype(">M8[12h]"),
    "timedeltas": DAYS - DAYS[0],
    "dates": DAYS.tolist(),
    "datetimes with a zone": [time.replace(tzinfo=dt.UTC).astimezone(dt.timezone(dt.timedelta(hours=k % 5)))
                              for k, time in enumerate(SECONDS.tolist())],
    "timestamps": list(pd.Series(SECONDS)),
    "Python's timedeltas": (DAYS - DAYS[0]).tolist(),
    "periods": pd.PeriodIndex(DAYS, freq="D"),
    "pandas on Arrow": pd.Series(pd.arrays.ArrowExtensionArray(pa.array(DAYS))),
    "frame": pd.DataFrame({"day": SECONDS}),
    "Polars dates": pl.Series(DAYS),
    "Polars with a zone": pl.Series(DAYS.astype("M8[ms]")).dt.replace_time_zone("UTC").dt.convert_time_zone("Japan"),
    "Arrow": pa.chunked_array([pa.array(SECONDS, pa.timestamp("s", "Asia/Tokyo"))]),
}  # fmt: skip


@pytest.mark.parametrize("kind", TIMES)
def test_times_of_any_type(kind):
    X, y = base_problem(60)
    assert_same(*(fit_rolling(X, y, "20D", times=times, halflife="9D") for times in (TIMES[kind], DAYS)), rtol=1e-11)


@pytest.mark.parametrize(
    "window",
    [
        *("14D", "2W", "1w7d", "336h", "13.5 days", "13D 1ns", "20160min", dt.timedelta(14), pd.Timedelta("14D")),
        *(np.timedelta64(2, "W"), np.timedelta64(14 * 86_400 * 10**9, "ns"), pd.offsets.Hour(336), pd.offsets.Day(14)),
    ],
    ids=str,
)
def test_durations_of_any_type(window):
    X, y = base_problem(60)
    expected = [len(window_of(end, np.zeros(60), DAYS, 336 * HOUR, None)[0]) for end in range(60)]
    assert fit_rolling(X, y, window, times=DAYS).n_obs.tolist() == expected


def test_numbers_and_months_order_the_rows():
    X, y = base_problem(60)
    order = np.random.default_rng(0).permutation(60)
    for times in (order, order / 7, order.astype(object), order.astype("M8[M]")):
        assert_same(fit_rolling(X[order], y[order], 9, times=times), fit_rolling(X, y, 9), order)


def test_times_that_span_all_of_int64():
    times = np.array(["1680", "1681", "2260", "2261"], "M8[ns]")
    X, y = base_problem(4)
    for window, n_obs in (("400D", [1, 2, 1, 2]), ("211600D", [1, 2, 2, 2]), ("9999999999D", [1, 2, 3, 4])):
        assert fit_rolling(X, y, window, times=times, halflife="30D", min_periods=1).n_obs.tolist() == n_obs


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"window": bad}, "window must be") for bad in ("1M", "1mo", "1y", "30", "", "-1D", "0s", "D3")),
        *(({"halflife": bad}, "halflife must be") for bad in (dt.timedelta(-1), np.timedelta64("NaT", "D"), pd.NaT)),
        *(({"window": bad}, "no fixed length") for bad in (np.timedelta64(1, "M"), pd.offsets.MonthEnd())),
        ({"times": None}, "Pass times="),
        ({"times": [1, 2, 3]}, "no fixed unit"),
        ({"times": DAYS}, "each of the 3 rows"),
        ({"times": ["2020", "2021", "2022"]}, "Parse text"),
        ({"times": [dt.date.min, 1, 2]}, "must be all dates"),
        ({"times": [dt.datetime(2020, 1, 1, tzinfo=zone) for zone in (None, dt.UTC, None)]}, "time zone"),
        *(
            ({"times": form([dt.datetime(2020, 1, 1), None, None])}, "missing value in row 1")
            for form in (list, pd.Series, pl.Series, pa.array)
        ),
        ({"times": np.ma.array(DAYS[:3], mask=[0, 1, 0])}, "missing value in row 1"),
        ({"times": pd.Series(SECONDS[:3], [2, 1, 0])}, "another order"),
        ({"groups": [np.ones(3), pd.Series([1, 2, 3], [2, 1, 0])]}, "another order"),
        ({"groups": pd.DataFrame({"a": 1, "b": [1, None, 2]})}, "column 'b'.*missing label in row 1"),
    ],
)
def test_bad_times_and_durations(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit_rolling(pd.DataFrame([1, 2, 4]), [1, 2, 3], **{"window": "3D", "times": DAYS[:3]} | options)


# Groups


@pytest.mark.parametrize(("p", "targets", "weighted"), [(1, 1, False), (5, 1, True), (6, 3, True), (13, 2, False)])
def test_a_sweep_agrees_with_gathering(p, targets, weighted):
    X, y, labels, _ = panel(140_000, p, 40)
    Y, weights = y[:, None] ** np.arange(1, targets + 1), np.arange(len(y)) % 3 * (labels != 5) if weighted else None
    X[labels == 3, 0] = 1.0
    with routes.forcing(routes.LANES):
        expected = fit_grouped(X, Y, labels, sample_weight=weights)
    with routes.forcing(routes.SWEPT_SUMS):
        fits = [fit_grouped(X, Y, labels, sample_weight=weights, n_jobs=jobs) for jobs in (1, 3)]
        X[3, 0] = np.nan
        with pytest.raises(ValueError, match="row 3, column 0"):
            fit_grouped(X, Y, labels, sample_weight=weights)
    assert_same(fits[0], expected, rtol=1e-10)
    assert_same(*fits)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table, lambda columns: list(columns.values())])
def test_several_label_columns(form):
    X, y, labels, _ = panel(400, 2, 4)
    columns = {"shop": np.array(list("dcba"))[labels], "day": DAYS[np.arange(400) % 3].astype("M8[ns]"), "up": y > 4}
    expected = pd.DataFrame(columns).groupby(list(columns))
    fits, plain = fit_grouped(X, y, form(columns)), fit_grouped(X, y, codes := expected.ngroup())
    assert_same(fits, plain)
    assert fits.groups.tolist() == fits.to_pandas().index.tolist() == expected.size().index.tolist()
    assert_array_equal(
        fits.predict(X, pl.DataFrame(columns | {"day": DAYS[np.arange(400) % 3]})), plain.predict(X, codes)
    )
    assert_same(fit_rolling(X, y, 5, groups=form(columns)), fit_rolling(X, y, 5, groups=codes))


def test_label_columns_keep_their_names():
    X, y = base_problem()
    keys = pd.DataFrame({"a": np.arange(200) % 2, "b": np.arange(200) // 100})
    fits = pickle.loads(pickle.dumps(fit_grouped(X, y, [keys.a, keys.b])))
    assert fits.to_pandas().index.names == ["a", "b"]
    assert_array_equal(fits.predict(X, keys.to_numpy()), fits.predict(X, keys))
    with pytest.raises(ValueError, match="in that order"):
        fits.predict(X, keys[["b", "a"]])
    with pytest.raises(ValueError, match=r"label \(0, 2\), which has no fit"):
        fits.predict(X[:1], [(0, 2)])


# Several targets


def targets_with_gaps(y, count):
    """Some targets lack the same rows and one has none. One is a constant, and one needs rescaling."""
    rng = np.random.default_rng(0)
    Y = y[:, None] + rng.standard_normal((len(y), count)) + 1e6
    Y[:, 1], Y[:, 2] = 3.0, Y[:, 2] * np.where(np.arange(len(y)) < 3, 1e200, 1)
    holed = Y.copy()
    holed[::5, 3:5] = holed[1::3, 5] = holed[:, 6] = np.nan
    return Y, holed


@pytest.mark.parametrize("options", [{}, {"alpha": 1.5, "fit_intercept": False}])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("missing", ["raise", "skip"])
def test_each_target_is_fitted_as_if_alone(missing, form, options):
    X, y, labels, times = panel(700, 3, 2)
    X[labels == 1, 2] = X[labels == 1, 0]
    Y, options = targets_with_gaps(y, 18)[missing == "skip"], options | {"missing": missing}
    X[9, 1] = np.nan if missing == "skip" else 0
    for call in (
        lambda y: fit_grouped(form(X), y, labels, **options),
        lambda y: fit_rolling(form(X), y, 12, groups=labels, times=times, **options),
        lambda y: fit_rolling(form(X), y, None, halflife=40, **options),
    ):
        fits = call(np.delete(Y, 2, axis=1) if form is not np.asarray or "alpha" in options else Y)
        for target in (0, 1, 3, 4, 5, 17):
            place = target - (target > 2) * (18 - fits.coef.shape[1])
            assert_same(fits, call(Y[:, target]), target=place, rtol=1e-7)
        if missing == "skip":
            assert not fits.n_obs[:, -12].any()
            assert np.isnan(fits.coef[:, -12]).all()


def test_targets_in_results_and_errors():
    X, y = base_problem()
    Y, labels = pd.DataFrame({"a": y, "b": y**2}), np.arange(200) % 2
    for call in (lambda y: fit_grouped(X, y, labels), lambda y: fit_rolling(X, y, 9)):
        fits = pickle.loads(pickle.dumps(call(Y)))
        pd.testing.assert_frame_equal(fits.to_pandas()["b"], call(Y.b).to_pandas())
        assert "n_features=3, n_targets=2" in repr(fits)
        assert call(Y[["a"]]).coef.shape[1:] == (1, 3)
        with pytest.raises(ValueError, match="row 0, column 11"):
            call(np.column_stack([*[y] * 11, np.append(np.nan, y[1:])]))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_residuals(form):
    X, y, labels, _ = panel(200, 2, 3)
    Y = np.column_stack([y, y**2])
    X[4, 1] = Y[7, 0] = np.nan
    fits = fit_grouped(form(X), Y, labels, missing="skip")
    residuals = fits.residuals(form(X), Y, labels)
    assert np.argwhere(np.isnan(residuals)).tolist() == [[4, 0], [4, 1], [7, 0]]
    for label, target in np.ndindex(3, 2):
        rows = (labels == label) & ~np.isnan(residuals[:, target])
        part = X[rows], Y[rows, target]
        assert_allclose(residuals[rows, target], part[1] - LinearRegression().fit(*part).predict(part[0]), atol=1e-10)
    assert_allclose(fit_grouped(X, Y[:, 0], labels, missing="skip").residuals(X, Y[:, 0], labels), residuals[:, 0])
    with pytest.raises(ValueError, match="y has 1 targets"):
        fits.residuals(X, y, labels)
    Y[9, 1] = np.inf
    with pytest.raises(ValueError, match=r"infinite value .* row 9"):
        fits.residuals(form(X), Y, labels)


def test_predictions_need_the_label_columns_of_the_fit():
    X, y = base_problem()
    labels = np.arange(len(y)) % 2
    for fitted, other in (labels, [labels, labels]), ([labels, labels], labels):
        with pytest.raises(ValueError, match="Pass the same label columns"):
            fit_grouped(X, y, fitted).predict(X, other)
