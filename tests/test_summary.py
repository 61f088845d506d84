"""summary and predict_interval, against statsmodels, NIST and exact arithmetic."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastlr import LinearRegression, NotFittedError
from hard_inputs import DEPENDENT, FULL_RANK, base_problem
from oracle_inference import exact_inference
from reference_data import NIST_SETS, correct_digits, nist

ROBUST = ["HC0", "HC1", "HC2", "HC3", "cluster", "HAC"]


def options(cov_type, n):
    groups = np.random.default_rng(1).integers(0, 25, n)
    return {"cluster": {"groups": groups}, "HAC": {"lags": 4}}.get(cov_type, {})


def summarise(X, y, cov_type, weights=None, fit_intercept=True, **extra):
    model = LinearRegression(fit_intercept=fit_intercept).fit(X, y, weights)
    return model.summary(X, y, cov_type=cov_type, sample_weight=weights, **options(cov_type, len(y)) | extra)


def reference(X, y, cov_type="classical", weights=1.0, fit_intercept=True, **extra):
    design = sm.add_constant(np.asarray(X)) if fit_intercept else np.asarray(X)
    keywords = {"maxlags" if key == "lags" else key: v for key, v in (options(cov_type, len(y)) | extra).items()}
    kind = "nonrobust" if cov_type == "classical" else cov_type
    return sm.WLS(y, design, weights).fit(method="qr", cov_type=kind, cov_kwds=keywords or None, use_t=True)


def assert_matches(summary, expected, rtol=1e-8):
    low, high = expected.conf_int(1 - summary.level).T
    columns = [expected.params, expected.bse, expected.tvalues, expected.pvalues, low, high]
    for name, values in zip(summary.table.columns[1:], columns, strict=True):
        assert_allclose(summary.table[name], values, rtol=rtol, atol=1e-30, err_msg=name)
    ours = [getattr(summary, name) for name in ("r2", "adj_r2", "f", "f_p", "aic", "bic", "df_resid", "sigma")]
    names = ("rsquared", "rsquared_adj", "fvalue", "f_pvalue", "aic", "bic", "df_resid")
    theirs = [*(float(getattr(expected, name)) for name in names), np.sqrt(expected.scale)]
    assert_allclose(ours, theirs, rtol=rtol, atol=1e-30)


@pytest.mark.parametrize("cov_type", ["classical", *ROBUST])
@pytest.mark.parametrize("dataset", ["california", "prostate"])
def test_real_data_matches_statsmodels(request, dataset, cov_type):
    X, y = request.getfixturevalue(dataset)[:2]
    summary = summarise(X, y, cov_type, level=0.9)
    assert_matches(summary, reference(X, y, cov_type))
    assert summary.table["term"].tolist() == ["intercept", *X.columns]


@given(
    st.sampled_from(["classical", *ROBUST]),
    st.integers(90, 700),
    st.sampled_from([1, 2, 7, 8, 17]),
    st.booleans(),
    st.booleans(),
)
def test_weights_and_no_intercept_match_statsmodels(cov_type, n, p, is_weighted, fit_intercept):
    rng = np.random.default_rng(n)
    X = rng.normal(1, 2, (n, p))
    y = X[:, 0] * rng.normal(0.2, 1, n)
    weights = rng.uniform(0.1, 9, n) if is_weighted else None
    expected = reference(X, y, cov_type, 1.0 if weights is None else weights, fit_intercept)
    assert_matches(summarise(X, y, cov_type, weights, fit_intercept), expected)


@pytest.mark.parametrize("lags", [0, 1, 1021, 1025, 2500])
def test_lags_that_reach_across_blocks(lags):
    X, y = base_problem(2600, 62)
    summary = summarise(X, y, "HAC", lags=lags)
    assert_allclose(summary.table["std_err"], reference(X, y, "HAC", lags=lags).bse, rtol=1e-8)


@pytest.mark.parametrize("name", NIST_SETS)
def test_nist_certified_values(name):
    problem = nist(name)
    summary = LinearRegression(fit_intercept=problem.fit_intercept).fit(problem.X, problem.y).summary()
    digits = 6 if name == "Filip" else 10
    assert correct_digits(summary.r2, problem.r2) >= digits
    if problem.sigma == 0:
        assert max(summary.sigma, *summary.table["std_err"]) < 1e-15 * np.abs(problem.y).max()
    else:
        assert correct_digits(summary.sigma, problem.sigma) >= digits
        assert correct_digits(summary.table["std_err"], problem.std_errors) >= digits


@pytest.mark.parametrize("kind", FULL_RANK)
def test_hard_inputs_match_exact_arithmetic(kind):
    X, y = base_problem(60)
    X = FULL_RANK[kind](X)
    exact = exact_inference(X, y)
    model = LinearRegression().fit(X, y)
    assert_allclose(
        model.summary().table["std_err"], exact.classical, rtol=1e-7 if kind == "very nearly collinear" else 1e-10
    )
    rtol = {"nearly collinear": 1e-7, "very nearly collinear": 1e-4, "powers of the year": 1e-7}.get(kind, 1e-10)
    if kind == "one outlier":  # That row alone sets the slope.
        exact.white[1] = np.nan
    assert_allclose(model.summary(X, y, cov_type="HC0").table["std_err"], exact.white, rtol=rtol)


@pytest.mark.parametrize("cov_type", ["classical", "HC3", "HAC"])
@pytest.mark.parametrize(("y_unit", "weight"), [(1e200, 1.0), (1e-200, 1.0), (1.0, 1e250), (1e-120, 1e-250)])
def test_units_of_y_and_of_the_weights_do_not_matter(cov_type, y_unit, weight):
    X, y = base_problem()
    plain = summarise(X, y, cov_type)
    scaled = summarise(X, y * y_unit, cov_type, None if weight == 1 else np.full(len(y), weight))
    assert_allclose(scaled.table["t"], plain.table["t"], rtol=1e-10)
    assert_allclose([scaled.f, scaled.sigma], [plain.f, plain.sigma * y_unit * weight**0.5], rtol=1e-10)
    assert_allclose(scaled.aic, plain.aic + 2 * len(y) * np.log(y_unit), rtol=1e-10)


@pytest.mark.parametrize("cov_type", ["classical", *ROBUST])
def test_rows_of_weight_zero_are_absent(cov_type, rng):
    X, y = base_problem()
    weights = rng.uniform(1, 2, 200) * (rng.random(200) < 0.5)
    kept = weights > 0
    y[~kept] = 1e12
    groups = {"groups": np.where(kept, np.arange(200) % 9, 100)} if cov_type == "cluster" else {}
    expected = reference(X[kept], y[kept], cov_type, weights[kept], **{k: v[kept] for k, v in groups.items()})
    assert_matches(summarise(X, y, cov_type, weights, **groups), expected)


@pytest.mark.parametrize("cov_type", ROBUST)
def test_sparse_equals_dense(cov_type, rng):
    X, y = base_problem(900, 70)
    X *= (rng.random(X.shape) < 0.1) * np.logspace(0, 5, 70)
    X[:, 5] = 1.7e12 + rng.integers(0, 60_000, 900)
    dense, compressed = summarise(X, y, cov_type), summarise(sparse.csc_array(X), y, cov_type)
    assert_allclose(compressed.table["std_err"], dense.table["std_err"], rtol=1e-8)


@pytest.mark.parametrize("cov_type", ["classical", "HC3", "cluster"])
@pytest.mark.parametrize("kind", DEPENDENT)
def test_dependent_columns_are_named_and_spoil_no_other(kind, cov_type):
    X, y = base_problem()
    X = DEPENDENT[kind](X)
    design = sm.add_constant(X, has_constant="add")
    design /= np.where(design.any(axis=0), np.abs(design).max(axis=0), 1)
    rank, is_free = np.linalg.matrix_rank(design), is_identified(design)
    is_free[0] |= kind == "constant"
    ranks = [np.linalg.matrix_rank(design[:, : j + 1]) for j in range(design.shape[1])]
    is_basic = np.diff(ranks, prepend=0) > 0
    summary, expected = summarise(X, y, cov_type), summarise(X[:, is_basic[1:]], y, cov_type)
    for column in ("std_err", "t", "p", "ci_low", "ci_high"):
        assert_array_equal(np.isnan(summary.table[column]), ~is_free)
        assert_allclose(summary.table[column][is_free], expected.table[column][is_free[is_basic]], rtol=1e-8)
    assert_allclose([summary.f, summary.aic, summary.df_resid], [expected.f, expected.aic, 200 - rank], rtol=1e-8)
    assert f"Not identified: {', '.join(summary.table['term'][~is_free])}." in summary.table.notes[0]


@pytest.mark.parametrize("cov_type", ["classical", "HC1"])
def test_a_constant_among_the_columns_counts_as_an_intercept(cov_type):
    X, y = base_problem()
    X = DEPENDENT["every dummy"](X)
    implicit, explicit = summarise(X, y, cov_type, fit_intercept=False), summarise(X[:, :-1], y, cov_type)
    for name in ("r2", "adj_r2", "f", "aic"):
        assert getattr(implicit, name) == pytest.approx(getattr(explicit, name), rel=1e-9)


@pytest.mark.parametrize("cov_type", ["classical", "HC3"])
def test_a_perfect_fit_has_no_tests(cov_type):
    X, _ = base_problem()
    summary = summarise(X, 0.3 + X @ [0.1, 0.0, 3.0], cov_type)
    assert (summary.r2, summary.f, summary.f_p) == (1, np.inf, 0)
    assert np.isnan(summary.table["p"]).all()
    assert "perfect" in repr(summary)
    constant = summarise(X, np.full(200, 0.1), cov_type)
    assert np.isnan([constant.r2, constant.f]).all()
    assert "y is constant" in repr(constant)


def test_no_residual_degrees_of_freedom():
    X, y = base_problem(4)
    model = LinearRegression().fit(X, y)
    for summary in (model.summary(), model.summary(X, y, cov_type="HC3")):
        assert np.isnan([*summary.table["std_err"], summary.sigma, summary.adj_r2, summary.f, summary.aic]).all()
        assert "no residual degrees of freedom" in repr(summary)
    with pytest.raises(ValueError, match="no residual degrees of freedom"):
        model.predict_interval(X)


def test_what_few_clusters_cannot_tell_is_nan():
    X, y = base_problem()
    groups = np.arange(200) % 3
    summary = summarise(X, y, "cluster", groups=groups)
    assert np.isnan(summary.f)
    assert np.isfinite(summary.table["std_err"]).all()
    assert "No F test" in repr(summary)
    means = summarise(groups[:, None] == [1, 2], y, "cluster", groups=groups)
    assert np.isnan(means.table["t"]).all()
    assert "No standard error for intercept, x0, x1" in repr(means)


def test_cluster_labels_of_any_type():
    X, y = base_problem()
    codes = np.arange(200) * 7 % 11
    expected = summarise(X, y, "cluster", groups=codes).table["std_err"]
    names = [f"g{code}" for code in codes]
    for groups in (names, pd.Series(names), pd.Categorical(names), codes.astype("datetime64[D]"), codes / 2):
        assert_allclose(summarise(X, y, "cluster", groups=groups).table["std_err"], expected, rtol=1e-12)
    for missing in (None, np.nan, pd.NA):
        with pytest.raises(ValueError, match="missing label in row 199"):
            summarise(X, y, "cluster", groups=[*names[1:], missing])


def test_the_classical_form_survives_pickling_and_streaming():
    X, y = base_problem()
    model = LinearRegression().partial_fit(X[:1], y[:1]).partial_fit(X[1:], y[1:])
    assert_matches(pickle.loads(pickle.dumps(model)).summary(), reference(X, y))


def test_each_of_several_targets():
    X, y = base_problem()
    Y = np.column_stack([y, X[:, 0] ** 2])
    model = LinearRegression().fit(X, Y)
    assert_matches(model.summary(X, Y, cov_type="HC2", target=1), reference(X, Y[:, 1], "HC2"))
    alone = LinearRegression().fit(X, Y[:, 1]).predict_interval(X)
    assert_allclose(np.array(model.predict_interval(X))[:, :, 1], alone, rtol=1e-10)
    with pytest.raises(ValueError, match="target=0 to target=1"):
        model.summary()


@pytest.mark.parametrize("kind", ["prediction", "confidence"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_intervals_match_statsmodels(california, kind, is_weighted):
    X, y = california
    weights = X["households"].to_numpy() if is_weighted else np.ones(len(y))
    prediction = reference(X, y, weights=weights).get_prediction(sm.add_constant(X.to_numpy()), weights=weights)
    weights = weights if is_weighted else None
    ends = LinearRegression().fit(X, y, weights).predict_interval(X, 0.8, kind, sample_weight=weights)
    assert_allclose(np.transpose(ends), prediction.conf_int(kind == "prediction", 0.2), rtol=1e-8, atol=1e-5)


@pytest.mark.parametrize("kind", ["timestamps", "squares overflow", "squares underflow"])
def test_interval_widths_ignore_units_and_offsets(kind):
    X, y = base_problem()
    X[:, 0] = np.round(1e4 * X[:, 0]) / 1e4
    changed = FULL_RANK[kind](X)
    widths = [
        np.diff(LinearRegression().fit(A, y).predict_interval(A, kind="confidence"), axis=0) for A in (X, changed)
    ]
    assert_allclose(*widths, rtol=1e-9)


def test_a_row_outside_the_training_span_has_an_unbounded_interval():
    X, y = base_problem()
    full = np.column_stack([DEPENDENT["every dummy"](X), X[:, 1] * 2.54])
    model, reduced = LinearRegression().fit(full, y), LinearRegression().fit(full[:, :-2], y)
    full[2, [1, -1]] *= 1e6
    full[0, 3:8], full[1, -1] = 0, 7
    low, high = model.predict_interval(full)
    assert_array_equal([low[:2], high[:2]], [[-np.inf] * 2, [np.inf] * 2])
    assert_allclose([low[2:], high[2:]], reduced.predict_interval(full[2:, :-2]), rtol=1e-8)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", ["plain", "timestamps"])
def test_settings_changed_after_the_fit_are_refused(fit_intercept, kind):
    X, y = base_problem()
    X = FULL_RANK[kind](X)
    model = LinearRegression(fit_intercept=fit_intercept).fit(X, y).set_params(fit_intercept=not fit_intercept)
    for call in (model.summary, lambda: model.predict_interval(X)):
        with pytest.raises(ValueError, match=r"fit_intercept.*Fit it again"):
            call()


def test_models_without_standard_errors_say_why():
    with pytest.raises(NotFittedError, match="LinearRegression instance is not fitted"):
        LinearRegression().summary()
    with pytest.raises(ValueError, match="positive=True"):
        LinearRegression(positive=True).fit(*base_problem()).summary()
    with pytest.raises(ValueError, match="too few rows for its columns"):
        LinearRegression().fit(*base_problem(20, 300)).summary()


@pytest.mark.parametrize("cov_type", ["classical", "HC1"])
def test_data_other_than_the_fit_s_is_refused(rng, cov_type):
    X, y = base_problem()
    weights = rng.uniform(1, 2, 200)
    model = LinearRegression().fit(X, y, weights)
    for *data, other in ((X, y, None), (X, y, 2 * weights), (X[:100], y[:100], weights[:100]), (X, y[::-1], weights)):
        with pytest.raises(ValueError, match=r"not the data.*sample_weight"):
            model.summary(*data, cov_type=cov_type, sample_weight=other)
    X[7, 1] = np.nan
    with pytest.raises(ValueError, match="row 7, column 1"):
        model.summary(X, y, cov_type=cov_type)


@pytest.mark.parametrize("constant", [1.0, -3e9, np.resize([0.3, 0.1 + 0.2], 200)], ids=["1", "large", "rounded"])
@pytest.mark.parametrize("p", [3, 60])
def test_a_constant_column_is_redundant_and_the_intercept_is_reported(constant, p):
    X, y = base_problem(200, p)
    summary, expected = (
        summarise(pd.DataFrame(X).add_prefix("x").assign(const=constant), y, "classical"),
        reference(X, y),
    )
    assert_allclose(summary.table["coef"], [*expected.params, 0], rtol=1e-8)
    assert_allclose(summary.table["std_err"], [*expected.bse, np.nan], rtol=1e-8)
    assert "const. A constant column repeats the intercept" in summary.table.notes[0]
    assert "dummies" not in repr(summary)


def test_a_constant_column_does_not_hide_a_full_set_of_dummies():
    X, y = base_problem()
    notes = summarise(np.column_stack([DEPENDENT["every dummy"](X), np.ones(200)]), y, "classical").table.notes
    assert [note.split(".")[0] for note in notes[:2]] == [
        "Not identified: x8",
        "Not identified: intercept, x3, x4, x5, x6, x7",
    ]


def is_identified(design):
    rank = np.linalg.matrix_rank(design)
    return np.array([np.linalg.matrix_rank(np.delete(design, j, 1)) < rank for j in range(design.shape[1])])


LEVELS = np.append(0, 1 + np.arange(199) % 3)
CLUSTERS = options("cluster", 200)["groups"]
THIN_TERMS = {
    "a level of one row": LEVELS[:, None] == [0, 1, 2],
    "a reference of one row": LEVELS[:, None] == [1, 2, 3],
    "two lone rows": np.eye(200)[:, [5, 90]] * [1e-6, 1e6],
    "one treated cluster": CLUSTERS == 3,
    "one control cluster": CLUSTERS != 3,
    "a slope within one cluster": (CLUSTERS == 3) * np.cos(np.arange(200)),
    "an effect for each cluster": CLUSTERS[:, None] == np.arange(1, 25),
}


@pytest.mark.parametrize("cov_type", ROBUST)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", THIN_TERMS)
def test_terms_that_rest_on_one_row_or_cluster(kind, fit_intercept, cov_type, rng):
    X, y = base_problem()
    X, weights = np.column_stack([X, THIN_TERMS[kind]]), rng.uniform(1, 2, 200) * (np.arange(200) != 2)
    summary = summarise(X, y, cov_type, weights, fit_intercept)

    kept = weights > 0
    design = (sm.add_constant(X) if fit_intercept else X)[kept] * weights[kept, None] ** 0.5
    units = CLUSTERS[kept] if cov_type == "cluster" else np.arange(199)
    sizes = np.abs(design).max(axis=0)
    has_error = np.ones(len(sizes), bool)
    for rest in (design[units != unit] / sizes for unit in np.unique(units)):
        has_error &= np.linalg.matrix_rank(rest) == len(sizes) or is_identified(rest)
    groups = {"groups": units} if cov_type == "cluster" else {}
    fit = reference(
        X[kept], y[kept], "HC0" if cov_type in ("HC2", "HC3") else cov_type, weights[kept], fit_intercept, **groups
    )
    pulls = np.linalg.pinv(design / sizes) / sizes[:, None]
    slack = np.maximum(1 - (design * pulls.T).sum(axis=1), 1e-6)
    adjusted = np.sqrt(pulls**2 @ (fit.wresid**2 / slack ** (2 if cov_type == "HC3" else 1)))
    expected = adjusted if cov_type in ("HC2", "HC3") else fit.bse
    assert_allclose(summary.table["std_err"], np.where(has_error, expected, np.nan), rtol=1e-6)
    assert_array_equal(np.isnan(summary.table["p"]), ~has_error)
    if not has_error.all():
        assert np.isnan(summary.f)
        assert f"No standard error for {', '.join(summary.table['term'][~has_error][:8])}" in summary.table.notes[0]
        assert f"single {'cluster' if cov_type == 'cluster' else 'row'}" in summary.table.notes[0]


@pytest.mark.parametrize("cov_type", ["HC1", "HC3", "cluster"])
@pytest.mark.parametrize("kind", [kind for kind in FULL_RANK if kind != "one outlier"])
def test_a_lone_row_is_found_among_hard_columns(kind, cov_type):
    X, y = base_problem()
    X = FULL_RANK[kind](X)
    errors = summarise(np.column_stack([X, np.arange(200) == 17]), y, cov_type).table["std_err"]
    assert np.isnan(errors).tolist() == [False] * 4 + [True]
    if cov_type == "HC3":
        assert_allclose(errors[:4], summarise(np.delete(X, 17, 0), np.delete(y, 17), "HC3").table["std_err"], rtol=1e-4)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"cov_type": "robust"}, "cov_type must be"),
        ({"level": 95}, "level must be"),
        ({"cov_type": "HC1", "X": None}, "need the training data"),
        ({"cov_type": "cluster"}, "needs groups="),
        ({"cov_type": "cluster", "groups": [1, 2]}, "one label for each"),
        ({"cov_type": "cluster", "groups": np.ones(200)}, "only one cluster"),
        ({"groups": np.arange(200)}, "groups is for cov_type='cluster'"),
        ({"cov_type": "HAC"}, "needs lags="),
        ({"cov_type": "HAC", "lags": -1}, "lags must be"),
        ({"cov_type": "HAC", "lags": 200}, "lags must be less"),
        ({"y": None}, "both X and y"),
        ({"X": None, "y": None, "sample_weight": np.ones(200)}, "sample_weight to fit"),
        ({"target": 1}, "target must be"),
    ],
)
def test_bad_options(keywords, message):
    X, y = base_problem()
    with pytest.raises(ValueError, match=message):
        LinearRegression().fit(X, y).summary(**{"X": X, "y": y} | keywords)
