"""The group lasso and the multi-task lasso, against their optimality conditions and scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import KFold

import fastlr
from block_oracle import block_violation, exact_blocks
from estimators import needs_scikit_learn_1_9
from fastlr import ElasticNet, Lasso, LassoCV, MultiTaskElasticNet, MultiTaskLasso, MultiTaskLassoCV
from fastlr._core import routes
from hard_inputs import DEPENDENT, FULL_RANK, base_problem
from lasso_oracle import correlated, scattered
from oracle import standardised_error
from test_bounds import mixed_bounds

pytestmark = pytest.mark.kernels

SOLVERS = [routes.BLOCK_DESCENT, routes.BLOCK_NEWTON, routes.EXACT_BLOCK_NEWTON]
TIGHT = {"tol": 1e-13, "max_iter": 100_000}


def with_targets(X, y, count=3):
    """Targets that share columns, in units of their own."""
    rng = np.random.default_rng(1)
    return X, y[:, None] * rng.uniform(0.3, 3, count) + rng.standard_normal((len(y), count))


def random_fit(seed, solver, design, kind):
    rng = np.random.default_rng(seed)
    n, p, count = rng.integers(5, 60), rng.integers(1, 40), rng.integers(2, 5) if kind == "targets" else 1
    X = rng.standard_t(4, (n, p)) * (rng.random((n, p)) < 0.6) + rng.standard_normal((n, 1)) * rng.choice([0, 1, 5])
    X[:, rng.integers(p)] = [X[:, 0], 0.0, 2.0][seed % 3]
    y, weights = X[:, :1] + rng.exponential(size=(n, count)), rng.uniform(0.1, 2, n)
    X *= 10.0 ** (rng.integers(-3, 4, p) * rng.integers(2))
    options = {
        "alpha": 10 ** rng.uniform(-4, 0),
        "l1_ratio": rng.choice([1.0, 1.0, 0.5]),
        "feature_groups": rng.integers(1 + p // rng.integers(1, 5), size=p),
        "fit_intercept": bool(rng.integers(2)),
        "standardize": bool(rng.integers(2)),
        "penalty_factor": rng.choice([0, 0.5, 1, 1, 1, 1, 3], p) if rng.integers(2) else None,
    }
    model = MultiTaskElasticNet(**options) if count > 1 else ElasticNet(**options)
    if kind == "bounds":
        model.set_params(**mixed_bounds(p, seed) if rng.integers(2) else {"lower_bounds": 0, "upper_bounds": 0.2})
    with routes.forcing(solver, design):
        model.fit(sparse.csr_array(X) if rng.integers(2) else X, y if count > 1 else y[:, 0], weights)
    return model, X, y, weights


@settings(max_examples=120)
@given(
    st.integers(0, 10**6),
    st.sampled_from(SOLVERS),
    st.sampled_from([routes.ACTIVE_SET, routes.WORKING_SET]),
    st.sampled_from(["groups", "bounds", "targets"]),
)
def test_optimality(seed, solver, design, kind):
    assert block_violation(*random_fit(seed, solver, design, kind)) < 1e-6


@pytest.mark.parametrize("problem", [correlated(60, 900), scattered(400, 1200, 5000)], ids=["wide", "sparse"])
def test_many_columns(problem):
    X, y = problem
    groups = np.random.default_rng(0).integers(250, size=X.shape[1])
    alphas, coefs, _ = fastlr.lasso_path(X, y, feature_groups=groups, alphas=15, eps=0.02)
    assert not coefs[:, 0].any()
    for alpha, coef in [(0.999 * alphas[0], None), (alphas[7], coefs[:, 7]), (alphas[-1], coefs[:, -1])]:
        model = Lasso(alpha, feature_groups=groups, fit_intercept=False).fit(X, y)
        assert model.coef_.any()
        assert block_violation(model, X, y) < 1e-8
        np.testing.assert_allclose(model.coef_, model.coef_ if coef is None else coef, atol=1e-6)
    X, y = with_targets(X, y)
    assert block_violation(MultiTaskLasso(alphas[-1]).fit(X, y), X, y) < 1e-8


@pytest.mark.parametrize("kind", FULL_RANK)
@pytest.mark.parametrize("share", [1e-2, 1e-13])
def test_hard_inputs_against_eighty_digits(kind, share):
    X, y = with_targets(*base_problem(60, 4), 2)
    X = FULL_RANK[kind](X)
    alpha = float(share * np.ptp(X, axis=0).min())
    for model, targets in [(MultiTaskLasso(alpha), y), (Lasso(alpha, feature_groups=[0, 0, 1, 1]), y[:, :1])]:
        # At the default gap, columns that differ by 1e-10 are a tie.
        coef = np.atleast_2d(model.set_params(tol=1e-13).fit(X, targets).coef_)
        expected = exact_blocks(X, targets, alpha, model.feature_groups or range(4), coef)
        for found, right, target in zip(coef, expected, targets.T, strict=True):
            assert standardised_error(found, right, X, target) < 1e-6


@pytest.mark.parametrize("kind", sorted(DEPENDENT.keys() - {"other units", "dummies in other units"}))
@pytest.mark.parametrize("alpha", [1e-2, 1e-6, 1e-12])
def test_dependent_columns_inside_groups_and_across_them(kind, alpha):
    X, y = base_problem(60, 6)
    X = DEPENDENT[kind](X)
    for groups in (np.minimum(np.arange(X.shape[1]), 6), np.arange(X.shape[1]) % 3, np.zeros(X.shape[1])):
        assert block_violation(Lasso(alpha, feature_groups=groups).fit(X, y), X, y) < 1e-9
    X, y = with_targets(X, y)
    assert block_violation(MultiTaskLasso(alpha).fit(X, y), X, y) < 1e-9


def test_duplicates_in_a_group_share_their_coefficient():
    X, y = base_problem(60, 3)
    coef = Lasso(0.01, feature_groups=["a", "b", "c", "a"]).fit(X[:, [0, 1, 2, 0]], y).coef_
    np.testing.assert_allclose(coef[[0, 3]] * 2, Lasso(0.01).fit(X, y).coef_[0], rtol=1e-7)


@pytest.mark.parametrize("shape", [(80, 12), (20, 70)])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("MultiTaskLasso", {"alpha": 0.3}),
        ("MultiTaskElasticNet", {"alpha": 0.3, "fit_intercept": False}),
        ("MultiTaskLassoCV", {"alphas": 5, "eps": 0.1, "cv": 3}),
        ("MultiTaskElasticNetCV", {"alphas": 4, "eps": 0.1, "cv": 3, "l1_ratio": [0.3, 0.9]}),
    ],
)
@needs_scikit_learn_1_9
def test_equals_scikit_learn(name, options, shape):
    X, y = with_targets(*correlated(*shape))
    ours, theirs = getattr(fastlr, name)(**options).fit(X, y), getattr(linear_model, name)(**options, **TIGHT).fit(X, y)
    for attribute in {"coef_", "intercept_", "alpha_", "alphas_", "mse_path_", "l1_ratio_"} & vars(theirs).keys():
        np.testing.assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), atol=1e-7, err_msg=attribute)
    np.testing.assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert isinstance(ours.n_iter_, int)
    assert isinstance(ours.dual_gap_, float)
    twin = ours.to_sklearn()
    assert type(twin) is type(theirs)
    np.testing.assert_allclose(twin.predict(X), ours.predict(X))


def test_paths_of_several_targets():
    X, y = with_targets(*correlated(50, 9))
    ours = fastlr.enet_path(X, y, alphas=6, multi_task=True, return_n_iter=True)
    theirs = linear_model.enet_path(X, y, alphas=ours[0], return_n_iter=True, **TIGHT)
    assert [np.shape(part) for part in ours] == [np.shape(part) for part in theirs]
    np.testing.assert_allclose(ours[1], theirs[1], atol=1e-7)
    alphas, apart, gaps = fastlr.lasso_path(X, y, alphas=6, feature_groups=np.arange(9) // 3)
    assert gaps.shape == (3, 6)
    alone = fastlr.lasso_path(X, y[:, 2], alphas=alphas, feature_groups=np.arange(9) // 3)[1]
    np.testing.assert_allclose(apart[2], alone, atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"multi_task": True}, {"feature_groups": np.arange(30) // 3}], ids=str)
def test_a_path_starts_from_coef_init(options):
    X, y = with_targets(*correlated(50, 30, 0.9))
    _, cold, _, cold_steps = fastlr.lasso_path(X, y, alphas=[0.01], return_n_iter=True, **options)
    _, warm, _, steps = fastlr.lasso_path(X, y, alphas=[0.01], return_n_iter=True, coef_init=cold[..., 0], **options)
    np.testing.assert_allclose(warm, cold, atol=1e-7)
    assert np.sum(steps) < np.sum(cold_steps)
    with pytest.raises(ValueError, match=r"coef_init must hold finite coefficients of shape \(3, 30\)"):
        fastlr.lasso_path(X, y, coef_init=np.zeros(3), **options)


@pytest.mark.parametrize("design", [routes.ACTIVE_SET, routes.WORKING_SET])
def test_cross_validation_scores_the_fits(design, rng):
    (X, y), weights = correlated(60, 8), rng.uniform(0.5, 2, 60)
    options = {"feature_groups": [0, 1, 0, 1, 2, 2, 2, 3], "standardize": True}
    for searcher, single, target in [(LassoCV, Lasso, y), (MultiTaskLassoCV, MultiTaskLasso, with_targets(X, y)[1])]:
        with routes.forcing(design):
            search = searcher(alphas=3, cv=3, **options).fit(X, target, weights)
        assert block_violation(search, X, target, weights) < 1e-8
        for fold, (train, test) in enumerate(KFold(3).split(X)):
            for alpha, error in zip(search.alphas_, search.mse_path_[:, fold], strict=True):
                predicted = single(alpha, **options).fit(X[train], target[train], weights[train]).predict(X[test])
                squares = np.average((target[test] - predicted) ** 2, axis=0, weights=weights[test])
                assert error == pytest.approx(squares.mean(), rel=1e-7)


@pytest.fixture
def frame(rng):
    X = pd.DataFrame({"price": rng.normal(size=400), "city": pd.Categorical(rng.choice(list("abcd"), 400))})
    X["day"], X["area"] = pd.Categorical(rng.integers(5, size=400)), rng.normal(size=400)
    return X, (X.price - X.area + X.city.cat.codes + 0.3 * rng.normal(size=400)).to_numpy()


@pytest.mark.parametrize("design", [routes.ACTIVE_SET, routes.WORKING_SET])
@pytest.mark.parametrize(
    ("groups", "by_term"),
    [
        ("factors", [0, 1, 1, 1, 1, 2, 2, 2, 2, 2, 3]),
        (["size", "city", None, "size"], [0, 1, 1, 1, 1, 2, 2, 2, 2, 2, 0]),
        ({"day": 7, "area": 7}, [0, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2]),
    ],
)
def test_a_factor_is_selected_as_a_whole(frame, groups, by_term, design):
    X, y = frame
    with routes.forcing(design):
        model = Lasso(0.03, feature_groups=groups).fit(X, y)
    dummies = np.column_stack([X.price, pd.get_dummies(X.city), pd.get_dummies(X.day), X.area])
    np.testing.assert_allclose(model.coef_, Lasso(0.03, feature_groups=by_term).fit(dummies, y).coef_, atol=1e-7)
    assert model.coef_[1:5].all()
    assert model.coef_[5:10].all() if isinstance(groups, dict) else not model.coef_[5:10].any()


def test_a_factor_with_many_levels(rng):
    X = pd.DataFrame({name: pd.Categorical(rng.integers(size, size=4000)) for name, size in [("a", 700), ("b", 9)]})
    y = np.sin(X.a.cat.codes.to_numpy(float)) + X.b.cat.codes.to_numpy() + rng.normal(size=4000)
    model = Lasso(1e-4, feature_groups="factors").fit(X, y)
    model.feature_groups = [term[0] for term in model.terms_]
    assert model.coef_.all()
    assert block_violation(model, pd.get_dummies(X), y) < 1e-8


@pytest.mark.parametrize("name", ["Lasso", "MultiTaskElasticNet", "MultiTaskLassoCV"])
def test_streams_dask_and_saving(frame, name, tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    X, y = frame
    y = pd.DataFrame(with_targets(X, y)[1], columns=list("uvw"))
    options = {"feature_groups": {"price": "x", "area": "x"}} | ({"alphas": 4} if "CV" in name else {"alpha": 0.05})
    model = getattr(fastlr, name)(**options).fit(X, y)
    model.save(tmp_path / "model.json")
    others = [fastlr.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)), model.compact()]
    others += [fastlr.load(tmp_path / "model.json").fit(X, y), model.to_sklearn()]
    others.append(getattr(fastlr, name)(**options).fit(dd.from_pandas(X, 5), dd.from_pandas(y, 5)))
    if "CV" not in name:
        others.append(getattr(fastlr, name)(**options).partial_fit(X[:90], y[:90]).partial_fit(X[90:], y[90:]))
    for other in others:
        np.testing.assert_allclose(other.predict(X), model.predict(X), atol=1e-7)


def test_degenerate_targets_and_penalties():
    X, y = with_targets(*correlated(40, 5))
    np.testing.assert_allclose(MultiTaskLasso(0.0).fit(X, y).coef_, fastlr.LinearRegression().fit(X, y).coef_)
    np.testing.assert_allclose(
        MultiTaskLasso(0.1).fit(X, y[:, :1]).coef_, [Lasso(0.1).fit(X, y[:, 0]).coef_], atol=1e-8
    )
    assert not MultiTaskLassoCV(alphas=3).fit(X, np.ones((40, 2))).coef_.any()
    last = fastlr.lasso_path(X, y, alphas=[1.0, 0.0], multi_task=True)[1][..., -1]
    np.testing.assert_allclose(last, np.linalg.lstsq(X, y, rcond=None)[0].T, atol=1e-8)
    y[:, 1] = 4.0
    for solver in SOLVERS:
        with routes.forcing(solver):
            model = MultiTaskLasso(0.1).fit(X, y)
        assert not model.coef_[1].any()
        assert block_violation(model, X, y) < 1e-8


def test_running_out_of_iterations_warns_and_a_warm_start_goes_on():
    X, y = with_targets(*correlated(40, 20, 0.9))
    with pytest.warns(fastlr.ConvergenceWarning, match="max_iter=3"):
        model = MultiTaskLasso(0.01, max_iter=3, warm_start=True).fit(X, y)
    assert model.n_iter_ == 3
    assert model.set_params(max_iter=10_000).fit(X, y).n_iter_ > 3 >= model.fit(X, y).n_iter_


def test_threads_change_no_bit():
    X, y = with_targets(*correlated(100, 700))
    one, two = (MultiTaskLassoCV(alphas=4, eps=0.1, cv=2, n_jobs=jobs).fit(X, y) for jobs in (1, 2))
    np.testing.assert_array_equal(one.coef_path_, two.coef_path_)
    np.testing.assert_array_equal(one.mse_path_, two.mse_path_)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([0, 0, 1], "3 values, but X has 4 columns: column 'area' has none"),
        ([0, 0, 1, 1, 2], "the last is column 'area'"),
        ({"size": 1}, r"names \['size'\]"),
        ("levels", "feature_groups must be"),
        (2, "feature_groups must be"),
        ([[0, 1], [2, 3]], "feature_groups must be"),
        ([0, 1, np.nan, 1], "feature_groups must be"),
    ],
)
def test_refused_groups(frame, groups, message):
    with pytest.raises(ValueError, match=message):
        Lasso(feature_groups=groups).fit(*frame)


def test_refused_targets():
    X, y = correlated(20, 3)
    for model in (MultiTaskLasso(), MultiTaskLassoCV(alphas=2)):
        with pytest.raises(ValueError, match=f"use {type(model).__name__[9:]}\\."):
            model.fit(X, y)
    with pytest.raises(ValueError, match="multi_task=True takes no bounds"):
        fastlr.lasso_path(*with_targets(X, y), multi_task=True, positive=True)


@pytest.mark.parametrize(("p", "l1_ratio"), [(500, 0.0), (400, 1e-5)])
def test_dependent_unpenalised_columns_in_a_large_support(p, l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.random((60, p)) * (rng.random((60, p)) < 0.04) * 10 ** rng.uniform(-2, 2, p)
    X[:, 0], Y, factor = X[:, 1], rng.normal(size=(60, 24)), 1.0 * (np.arange(p) >= 30)
    model = MultiTaskElasticNet(0.3, l1_ratio=l1_ratio, penalty_factor=factor).fit(sparse.csr_array(X), Y)
    coef = model.coef_
    pull = (Y - model.predict(X)).T @ X / 60 - 0.3 * (1 - l1_ratio) * factor * coef
    excess = np.linalg.norm(pull, axis=0) - 0.3 * l1_ratio * factor
    assert (excess <= 1e-7 * X.std(axis=0) + 1e-12).all()
    assert np.ndim(model.n_iter_) == np.ndim(model.dual_gap_) == 0
