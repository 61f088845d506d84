"""The reports on models with factors, against statsmodels and against the same model on dummies."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import fastlr
import reference_data
from fastlr import LinearRegression, Moments, Ridge, RidgeCV, diagnose, influence, vif
from tables import dummies, frame, panel

FACTORS = ["f0", "f1", "f2"]


def options_for(cov_type, groups):
    return {"cov_type": cov_type} | {"cluster": {"groups": groups}, "HAC": {"lags": 3}}.get(cov_type, {})


@pytest.mark.parametrize("cov_type", ["classical", "HC1", "cluster"])
def test_california_against_a_formula(cov_type):
    data = pd.read_csv(reference_data._path("california_housing.csv")).dropna()
    X, y = data.drop(columns="median_house_value"), data["median_house_value"]
    groups = np.arange(len(y)) % 40
    ours = (
        LinearRegression(categorical_features="ocean_proximity")
        .fit(X, y)
        .summary(X, y, **options_for(cov_type, groups))
    )
    extra = {"cov_kwds": {"groups": groups}} if cov_type == "cluster" else {}
    formula = smf.ols(f"median_house_value ~ {' + '.join(X.columns)}", data)
    theirs = formula.fit(cov_type=cov_type.replace("classical", "nonrobust"), **extra)
    names = [term.replace("[", "[T.").replace("intercept", "Intercept") for term in ours.table["term"]]
    assert_allclose(ours.table["std_err"], theirs.bse[names], rtol=1e-6)
    assert_allclose(ours.wald("ocean_proximity").f, theirs.f_test(np.eye(13)[1:5]).fvalue, rtol=1e-6)


@pytest.mark.parametrize("cov_type", ["classical", "HC0", "HC3", "cluster", "HAC"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_summary_equals_that_of_dummies(cov_type, fit_intercept):
    X, y = frame(200)
    X["x1"] += 1e6 * fit_intercept
    Y, w = np.column_stack([y[::-1], y]), np.arange(200) % 4
    D = dummies(X[w > 0], FACTORS[not fit_intercept :])
    D = dummies(X)[D.columns]
    ours, expected = (
        pickle.loads(pickle.dumps(LinearRegression(fit_intercept=fit_intercept).fit(rows, Y, w))).summary(
            rows, Y, sample_weight=w, target=1, **options_for(cov_type, np.arange(200) // 3)
        )
        for rows in (X, D)
    )
    assert ours.table["term"].tolist() == expected.table["term"].tolist()
    assert ours.table.notes == expected.table.notes
    assert_allclose(ours.table["std_err"], expected.table["std_err"], rtol=1e-7)
    assert_allclose([ours.f, ours.r2, ours.aic], [expected.f, expected.r2, expected.aic], rtol=1e-7)


@pytest.mark.parametrize("by", ["f0", "rows"])
def test_clusters_that_hold_whole_levels(by):
    X, y = frame(1500, 2, (60,))
    groups = X["f0"].cat.codes // 2 if by == "f0" else np.arange(1500) % 4
    ours, expected = (
        LinearRegression().fit(rows, y).summary(rows, y, cov_type="cluster", groups=groups).table["std_err"]
        for rows in (X, dummies(X, FACTORS))
    )
    assert np.isnan(expected).any() or by == "rows"
    assert_allclose(ours, expected, rtol=1e-8)


def test_row_reports_equal_those_of_dummies():
    X, y = frame(150)
    D = dummies(X, FACTORS)
    model, plain = LinearRegression().fit(X, y), LinearRegression().fit(D, y)
    assert_allclose(influence(model, X, y).to_pandas(), influence(plain, D, y).to_pandas(), rtol=1e-8)
    assert_allclose(model.predict_interval(X), plain.predict_interval(D))
    ours, expected = diagnose(model, X, y), diagnose(plain, D, y)
    assert_allclose(ours.table["value"], expected.table["value"], atol=1e-9)
    assert_allclose(diagnose(Ridge().fit(X, y), X, y).leverage, expected.leverage)
    new = X[:2].assign(f1=[X["f1"][0], "never seen"])
    assert np.isinf(model.predict_interval(new)).tolist() == [[False, True]] * 2
    assert fastlr.compare({"OLS": model}, X, y, X, y)["nonzero"] == [D.shape[1]]


@pytest.mark.parametrize("cov_type", ["classical", "HC1", "cluster"])
def test_no_terms(cov_type):
    X, y = pd.DataFrame({"f": pd.Categorical(["a"] * 12)}), np.arange(12.0) ** 2
    options = options_for(cov_type, np.arange(12))
    model = LinearRegression().fit(X, y)
    summary = model.summary(X, y, **options)
    assert_allclose(summary.table["std_err"], [y.std(ddof=1) / 12**0.5])
    assert_allclose(influence(model, X, y)["leverage"], 1 / 12)
    assert np.isfinite(model.predict_interval(X)).all()
    with pytest.raises(ValueError, match="only its reference level"):
        summary.wald("f")
    X["f"] = np.arange(12) // 3
    summary = LinearRegression(absorb="f").fit(X, y).summary(X, y, **options)
    assert (len(summary.table), summary.df_resid) == (0, 8)
    assert "f (4 levels)" in repr(summary)


def test_an_identifier_is_refused_quickly():
    X = pd.DataFrame({"x": np.sin(np.arange(4000)), "id": pd.Categorical(np.arange(4000) % 3000)})
    for report in (lambda: vif(X), LinearRegression().fit(X, X["x"] ** 2).summary):
        with pytest.raises(ValueError, match=r"'id' has 3,000.*absorb"):
            report()


def test_generalised_vif_by_its_determinants():
    X, y = frame(400)
    X["x0"] += X["f1"].cat.codes
    D = dummies(X, FACTORS)
    R, det = D.corr().to_numpy(), np.linalg.det
    masks = [D.columns.str.startswith(name) for name in X]
    expected = [det(R[own][:, own]) * det(R[~own][:, ~own]) / det(R) for own in masks]
    for table in vif(X), vif(Moments.from_data(X, y)), vif(X.astype({"f0": str}), categorical_features="f0"):
        assert_allclose(table["vif"], expected)
        assert_allclose(table["vif_per_term"] ** np.sum(masks, axis=1), expected)
    nested = vif(X.assign(half=(X["f0"].cat.codes // 2).astype("category"), one=pd.Categorical(["a"] * 400)))
    assert nested["feature"][np.isinf(nested["vif"])].tolist() == ["f0", "half", "one"]


def test_labels_stay_text():
    X, y = frame(100, 1, (5,))
    X["f0"] = X["f0"].cat.rename_categories(["first", "<script>", "$x^$", "_under", "two\nlines"])
    model = LinearRegression().fit(X, y)
    assert "f0[&lt;script&gt;]" in model.summary()._repr_html_()
    paths = [fastlr.plot_path(fit) for fit in (RidgeCV().fit(X, y), fastlr.lasso_path(X, y, eps=1e-6))]
    for ax in [fastlr.plot_coef(model), fastlr.plot_coef(Ridge().fit(X, y)), *paths]:
        texts = ax.get_legend().get_texts() if ax in paths else ax.get_yticklabels()
        assert {r"f0[\$x^\$]", "f0[two lines]"} <= {text.get_text() for text in texts}
        ax.figure.canvas.draw()
    plt.close("all")


@pytest.mark.parametrize("cov_type", ["classical", "HC1", "cluster", "HAC"])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (2.0**31, 1), (0, 2.0**600)])
def test_absorbing_equals_factors(cov_type, offset, scale):
    X, y = panel(400, n_numeric=2, rows_per_firm=40)
    X["x0"], Y = X["x0"].round(2) * 100 // 1, np.column_stack([y[::-1], y])
    options = options_for(cov_type, np.arange(400) % 37) | {"target": 1}
    full = LinearRegression(categorical_features=["person", "year", "firm"]).fit(X, Y).summary(X, Y, **options)
    X["x0"] = (X["x0"] + offset) * scale
    model = LinearRegression(absorb=["person", "firm"], categorical_features="year", fit_intercept=False).fit(X, Y)
    ours = model.summary(X, Y, **options)
    expected = full.table.to_pandas().set_index("term").loc[ours.table["term"]]
    assert_allclose(ours.table["t"], expected["t"], rtol=1e-7)
    assert_allclose([ours.adj_r2, ours.bic, ours.wald("year").f], [full.adj_r2, full.bic, full.wald("year").f], 1e-7)
    with pytest.raises(ValueError, match="not the data"):
        model.summary(X, Y[::-1], **options)


@pytest.mark.parametrize("cov_type", ["classical", "HC1", "cluster"])
def test_absorbed_frequencies_are_repeated_rows(cov_type):
    X, y = panel(300, rows_per_firm=2)
    w = np.random.default_rng(0).integers(3, size=300)
    copies = np.repeat(np.arange(300), w)
    model, R = LinearRegression(absorb=["person", "firm"]), X.iloc[copies]
    expected = model.fit(R, y[copies]).summary(R, y[copies], **options_for(cov_type, R["person"]))
    ours = model.fit(X, y, w).summary(X, y, sample_weight=w, weights="frequency", **options_for(cov_type, X["person"]))
    assert (ours.n_obs, ours.df_resid) == (expected.n_obs, expected.df_resid)
    assert_allclose([*ours.table["t"], ours.r2, ours.aic], [*expected.table["t"], expected.r2, expected.aic], 1e-7)
    with pytest.raises(ValueError, match="pass the data"):
        model.summary(weights="frequency")


def test_what_absorbing_explains_and_refuses():
    X, y = panel(301)
    X["born"] = np.sin(X["person"])
    model = LinearRegression(absorb=["person", "year", "firm"]).fit(X, y)
    summary = model.summary(X, y, cov_type="cluster", groups=X["person"])
    assert np.isnan(summary.table["std_err"]).tolist() == [False, True]
    assert summary.table.notes[0].startswith("Not identified: born. The absorbed effects")
    assert "Singletons dropped: 1." in summary.table.notes[1]
    checks = diagnose(model, X, y)
    assert checks.leverage is None
    assert checks.rows.tolist() == list(range(300))
    for report in (
        lambda: model.summary(X, y, cov_type="HC3"),
        lambda: influence(model, X, y),
        lambda: model.predict_interval(X),
    ):
        with pytest.raises(ValueError, match="leverage of the absorbed effects"):
            report()


@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 0), (np.float32, 0), (np.float64, 2**45)])
def test_absorbed_clusters_in_any_layout(dtype, offset):
    X, y = panel(400, n_numeric=2, rows_per_firm=40)
    X, options = (X * 64).round().astype(np.int64), options_for("cluster", np.arange(400) % 37)
    full = LinearRegression(categorical_features=[2, 3, 4]).fit(X, y).summary(X, y, **options)
    for order in "CF":
        rows = np.array(X + np.array([offset, 0, 0, 0, 0]), dtype, order=order)
        ours = LinearRegression(absorb=[2, 3, 4]).fit(rows, y).summary(rows, y, **options)
        assert_allclose(ours.table["std_err"], full.table["std_err"][1:3], rtol=1e-7)


def test_an_absorbed_term_that_rests_on_one_cluster():
    X, y = panel(400)
    X["once"] = (X["person"] == 3) * (X["year"] > 2004) * 1.0
    X = X[["once", "person"]].assign(z=X["x0"] * (X["person"] != 3))
    summary = LinearRegression(absorb="person").fit(X, y).summary(X, y, cov_type="cluster", groups=X["person"])
    assert np.isnan(summary.table["std_err"]).tolist() == [True, False]
    assert "rests on a single cluster" in summary.table.notes[0]
