"""vif, influence, diagnose and compare."""

import dask.array
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, sparse, stats
from sklearn import metrics
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.outliers_influence import variance_inflation_factor
from statsmodels.stats.stattools import durbin_watson

from fastlr import Lasso, LinearRegression, Ridge, compare, diagnose, influence, vif
from hard_inputs import DEPENDENT, FULL_RANK, base_problem
from oracle_inference import exact_inference

REAL_DATA = pytest.mark.parametrize("dataset", ["california", "prostate"])
STATISTICS = ("skewness", "kurtosis", "shapiro_p", "jarque_bera_p", "durbin_watson", "breusch_pagan_p")


def influence_of_fit(X, y, weights=None):
    return influence(LinearRegression().fit(X, y, weights), X, y, sample_weight=weights)


def statistics_of(report):
    return [getattr(report, name) for name in STATISTICS]


def reference_statistics(residuals, X):
    return [
        stats.skew(residuals),
        stats.kurtosis(residuals),
        stats.shapiro(residuals[:5000]).pvalue,
        stats.jarque_bera(residuals).pvalue,
        durbin_watson(residuals),
        het_breuschpagan(residuals, sm.add_constant(X))[1],
    ]


@REAL_DATA
def test_vif_matches_statsmodels(request, dataset):
    X = request.getfixturevalue(dataset)[0]
    table, design = vif(X), sm.add_constant(X.to_numpy())
    assert table["feature"].tolist() == list(X.columns)
    assert_allclose(table["vif"], [variance_inflation_factor(design, j) for j in range(1, 9)], rtol=1e-8)
    assert ("total_bedrooms" if dataset == "california" else "None is above 10") in table.notes[1]


def test_vif_ignores_units_and_offsets():
    X, _ = base_problem()
    assert_allclose(vif((X + 50) * 1e-12)["vif"], np.linalg.inv(np.corrcoef(X.T)).diagonal(), rtol=1e-10)


@pytest.mark.parametrize("kind", FULL_RANK)
def test_hard_inputs_match_exact_arithmetic(kind):
    X, y = base_problem(60)
    X = FULL_RANK[kind](X)
    exact, table = exact_inference(X, y), influence_of_fit(X, y)
    assert_allclose(vif(X)["vif"], exact.vif, rtol=1e-9)
    error = {"nearly collinear": 1e-7, "very nearly collinear": 1e-4, "powers of the year": 1e-7}.get(kind, 1e-10)
    assert_allclose(table["leverage"], exact.leverage, rtol=error)
    has_residual = exact.leverage < 1 - 1e-9
    assert_allclose(table["studentized"], np.where(has_residual, exact.studentized, np.nan), atol=error)


@pytest.mark.parametrize(
    ("kind", "columns"),
    [
        ("every dummy", [3, 4, 5, 6, 7]),
        ("dummies in other units", [3, 4, 5, 6, 7]),
        ("constant", [0]),
        ("zero", [3]),
        ("repeated", [1, 3, 4]),
        ("other units", [0, 3]),
        ("sum", [0, 1, 2, 3]),
    ],
)
def test_vif_is_infinite_for_exactly_the_dependent_columns(kind, columns):
    assert np.flatnonzero(np.isinf(vif(DEPENDENT[kind](base_problem()[0]))["vif"])).tolist() == columns


@pytest.mark.parametrize("columns", [49, 97, 410])
def test_vif_of_many_columns_matches_a_qr_factorisation(rng, columns):
    X = rng.standard_normal((3 * columns, columns))
    X[:, 40] = X[:, 1] + 1e-3 * X[:, 40]
    centred = X - X.mean(axis=0)
    triangle = np.linalg.qr(centred / np.linalg.norm(centred, axis=0), mode="r")
    assert_allclose(vif(X)["vif"], (np.linalg.inv(triangle) ** 2).sum(axis=1), rtol=1e-9)


def test_vif_of_wide_data_finds_the_independent_columns(rng):
    free, shared = rng.standard_normal((30, 2)), rng.standard_normal((30, 4))
    free[:, 0] = 1.7e12 + np.round(1e4 * free[:, 0])
    factors = vif(np.hstack([free, shared @ rng.standard_normal((4, 200)), np.ones((30, 1))]))["vif"]
    assert_allclose(factors[:2], vif(np.hstack([free, shared]))["vif"][:2], rtol=1e-9)
    assert np.isinf(factors[2:]).all()
    assert np.isinf(vif(rng.standard_normal((30, 200)))["vif"]).all()


def test_vif_is_the_same_through_every_input(rng):
    X = base_problem(500, 6)[0].cumsum(axis=1) * (rng.random((500, 6)) < 0.4)
    counts = rng.integers(0, 4, 500)
    expected = vif(X.repeat(counts, axis=0))["vif"]
    for form in (X, sparse.csr_array(X), dask.array.from_array(X, (77, 4))):
        assert_allclose(vif(form, sample_weight=counts)["vif"], expected, rtol=1e-12)


@REAL_DATA
def test_influence_matches_statsmodels(request, dataset):
    X, y = request.getfixturevalue(dataset)[:2]
    # statsmodels refits once per row.
    X, y = X[:: len(y) // 90], y[:: len(y) // 90]
    table, expected = influence_of_fit(X, y), sm.OLS(y, sm.add_constant(X.to_numpy())).fit().get_influence()
    assert_allclose(table["leverage"], expected.hat_matrix_diag, rtol=1e-8)
    assert_allclose(table["studentized"], expected.resid_studentized_external, rtol=1e-8)
    assert_allclose(table["cooks_distance"], expected.cooks_distance[0], rtol=1e-8)


def test_influence_treats_weights_as_precisions(rng):
    X, y = base_problem(80)
    weights = rng.uniform(0.5, 5, 80) * (np.arange(80) % 4 > 0)
    kept, roots = weights > 0, np.sqrt(weights)
    expected = sm.OLS((y * roots)[kept], (sm.add_constant(X) * roots[:, None])[kept]).fit().get_influence()
    table = influence_of_fit(X, y, weights).to_pandas().to_numpy()
    columns = [expected.hat_matrix_diag, expected.resid_studentized_external, expected.cooks_distance[0]]
    assert_allclose(table[kept].T, columns, rtol=1e-8)
    assert_array_equal(table[~kept], [[0, np.nan, 0]] * 20)


def test_a_wild_y_is_studentized_by_the_other_rows():
    X, y = base_problem(40)
    y[5] = 1e9
    assert_allclose(influence_of_fit(X, y)["studentized"], exact_inference(X, y).studentized, rtol=1e-9)


def test_influence_that_is_not_defined_is_explained():
    X, y = base_problem()
    alone = influence_of_fit(np.column_stack([X, np.arange(200) == 17]), y)
    assert np.flatnonzero(np.isnan(alone["cooks_distance"])).tolist() == [17]
    assert "Rows of leverage 1: 17." in alone.notes[-1]
    for table in (influence_of_fit(X, X.sum(axis=1)), influence_of_fit(X[:5], y[:5])):
        assert np.isnan(table["studentized"]).all()
        assert "perfect" in table.notes[-1]
    with pytest.raises(ValueError, match="hold for LinearRegression, and this is a Ridge"):
        influence(Ridge().fit(X, y), X, y)


@REAL_DATA
def test_diagnose_matches_scipy_and_statsmodels(request, dataset):
    X, y = request.getfixturevalue(dataset)[:2]
    model = Ridge().fit(X[::2], y[::2])
    report, residuals = diagnose(model, X, y), y - model.predict(X)
    assert report.mean == pytest.approx(residuals.mean(), rel=1e-8)
    assert_allclose(statistics_of(report), reference_statistics(residuals, X), rtol=1e-8)
    assert ("not normal" in repr(report)) == (dataset == "california")


def test_diagnose_with_weights_and_in_any_units(rng):
    X, y = base_problem()
    weights = rng.uniform(0.5, 2, 200) * (rng.random(200) < 0.7)
    model, kept = LinearRegression().fit(X, y, weights), weights > 0
    expected = reference_statistics(((y - model.predict(X)) * weights**0.5)[kept], X[kept])
    for unit in (1.0, 1e-200, 1e200):
        report = diagnose(model.fit(X * unit, y * unit, weights), X * unit, y * unit, sample_weight=weights)
        assert_allclose(statistics_of(report), expected, rtol=1e-8)
        assert_allclose(report.leverage, influence_of_fit(X, y, weights)["leverage"][kept], rtol=1e-10)


def test_diagnose_names_what_is_wrong(rng):
    X, y = base_problem(2000)
    for noise, advice in (
        (0.0, "no evidence that the spread changes"),
        (np.exp(X[:, 0]) * rng.standard_normal(2000), '"HC3"'),
        (rng.standard_normal(2000).cumsum(), '"HAC"'),
        (rng.exponential(size=2000), "a long tail above"),
    ):
        assert advice in repr(diagnose(LinearRegression().fit(X, y + noise), X, y + noise))


def verdicts(residuals):
    model = LinearRegression()
    model.coef_, model.intercept_ = np.zeros(1), 0.0
    table = diagnose(model, np.cos(np.arange(len(residuals)))[:, None], residuals).table
    return dict(zip(table["statistic"], table["meaning"], strict=True))


@pytest.mark.parametrize(
    ("statistic", "finding", "change"),
    [
        ("mean", "run low", lambda e: e + 0.03),
        ("skewness", "long tail above", lambda e: e + 0.03 * (e * e - 1)),
        ("kurtosis", "heavy tails", lambda e: e + 0.015 * e**3),
        ("durbin_watson", "err alike", lambda e: signal.lfilter([1], [1, -0.12], e)),
        ("durbin_watson", "opposite ways", lambda e: signal.lfilter([1], [1, 0.03], e)),
        ("shapiro_p", "another test", lambda e: np.append(e, e**3)),
    ],
)
def test_mild_faults_on_many_rows_are_not_denied(rng, statistic, finding, change):
    noise = rng.standard_normal(50_000)
    assert verdicts(noise)[statistic].startswith("no evidence")
    assert finding in verdicts(change(noise))[statistic]


@pytest.mark.parametrize("n", [20, 60, 3000])
def test_verdicts_on_the_shape_follow_scipy_s_tests(rng, n):
    for draw in (rng.normal, rng.uniform, rng.logistic, rng.gumbel) * 8:
        found = verdicts(residuals := draw(size=n))
        for statistic, test in (("skewness", stats.skewtest), ("kurtosis", stats.kurtosistest)):
            assert found[statistic].startswith("no evidence") == (test(residuals).pvalue >= 0.05)


@pytest.mark.parametrize(
    ("index", "names"),
    [
        (pd.RangeIndex(1199, 999, -1), ("1194", "1182")),
        (pd.Index([f"<b>{i}" for i in range(200)]), ("<b>5", "<b>17")),
        (pd.date_range("2020-01-01", periods=200), ("2020-01-06", "2020-01-18")),
        (pd.MultiIndex.from_product([["a", "b"], range(100)]), ("('a', 5)", "('a', 17)")),
    ],
)
def test_influence_keeps_a_pandas_index_and_names_rows_by_it(index, names):
    X, y = base_problem()
    X, y[5] = np.column_stack([X, np.arange(200) == 17]), 100
    for table in (influence_of_fit(pd.DataFrame(X, index), y), influence_of_fit(X, pd.Series(y, index))):
        pd.testing.assert_frame_equal(table.to_pandas(), influence_of_fit(X, y).to_pandas().set_axis(index))
        assert table.notes[-2].endswith(f"in row {names[0]}.")
        assert f"leverage 1: {names[1]}." in table.notes[-1]
        assert repr(table).splitlines()[6].startswith(names[0])
        assert "<b>" not in table._repr_html_()


def test_diagnose_does_not_test_rounding_error():
    X, y = base_problem()
    wide, wide_y = base_problem(30, 200)
    for features, target in (
        (X + 1e6, X @ [1.0, 2, 3]),
        (X, np.full(200, 0.1)),
        (wide, wide_y),
        (X[:1], y[:1]),
    ):
        report = diagnose(LinearRegression().fit(features, target), features, target)
        assert np.isnan(statistics_of(report)).all()
        assert "perfect" in repr(report)
    report = diagnose(Ridge(100.0).fit(wide, wide_y), wide, wide_y)
    assert np.isnan(statistics_of(report)).tolist() == [False] * 5 + [True]
    assert "more rows than columns" in repr(report)


def test_compare_scores_on_the_test_rows():
    X, y = base_problem(300, 6)
    models = {"OLS": LinearRegression(), "lasso": make_pipeline(StandardScaler(), Lasso(0.5))}
    table = compare(models, X[:200], y[:200], X[200:], y[200:])
    assert table.columns == ["model", "r2", "rmse", "nonzero", "fit_seconds"]
    assert (table["model"].tolist(), table["nonzero"].tolist()) == (["OLS", "lasso"], [6, 3])
    for column, metric in (("r2", metrics.r2_score), ("rmse", metrics.root_mean_squared_error)):
        assert_allclose(table[column], [metric(y[200:], model.predict(X[200:])) for model in models.values()])
    for models, message in (([Ridge()], "must be a dict"), ({"ridge": Ridge}, "estimator instance")):
        with pytest.raises(TypeError, match=message):
            compare(models, X, y, X, y)


def test_column_names_stay_text_in_a_notebook():
    X, y = base_problem()
    frame = pd.DataFrame(DEPENDENT["other units"](X), columns=["<b>", "a", "b", "c"])
    for result in (vif(frame), LinearRegression().fit(frame, y).summary()):
        assert "<b>" not in result._repr_html_()
        assert result._repr_html_().count("&lt;b&gt;") == 2
