import io
from itertools import combinations

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastlr
from estimators import CV_MODELS, DESCENT_MODELS
from hard_inputs import base_problem

NAMES = ["$x^$", "_hidden", "<b>"]
X, y = base_problem()
X = pd.DataFrame(X, columns=NAMES)


@pytest.fixture(autouse=True)
def _figures():
    matplotlib.use("agg")
    yield
    plt.close("all")


def rendered(artist):
    output = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        artist.figure.savefig(output, format="svg")
    return output.getvalue()


def assert_names_stay_text(ax):
    svg = rendered(ax)
    assert all(f">{name}</text>" in svg for name in ("$x^$", "_hidden", "&lt;b&gt;"))


@pytest.mark.parametrize("make", CV_MODELS.values(), ids=CV_MODELS)
def test_paths_and_the_cv_curve(make):
    model = make().fit(X, y)
    ax = plt.subplots()[1]
    assert fastlr.plot_path(model, ax=ax) is ax
    assert_names_stay_text(ax)
    assert_allclose(np.sort(ax.lines[1].get_ydata()), np.sort(model.coef_path_[2]))
    chosen, curve = fastlr.plot_cv(model).lines
    assert chosen.get_xdata()[0] == model.alpha_
    assert_allclose(curve.get_ydata().min(), model.mse_path_.mean(axis=-1).min())


@pytest.mark.parametrize("make", DESCENT_MODELS.values(), ids=DESCENT_MODELS)
def test_the_loss_history(make):
    model = make().fit(X, y)
    assert_allclose(fastlr.plot_loss(model).lines[0].get_ydata(), model.loss_history_)


def test_coefficients_with_their_intervals():
    model = fastlr.LinearRegression().fit(X, y)
    ax, table = fastlr.plot_coef(model), model.summary().table
    assert_names_stay_text(ax)
    assert_allclose(np.array(ax.collections[1].get_segments())[:, :, 0].T, [table["ci_low"][1:], table["ci_high"][1:]])


def test_a_million_rows_and_thousands_of_columns_give_small_figures():
    tall = base_problem(1_000_000)
    figure = fastlr.diagnose(fastlr.LinearRegression().fit(*tall), *tall).plot()
    assert len(figure.axes) == 4
    wide = base_problem(50, 3000)
    model = fastlr.RidgeCV(alphas=20).fit(*wide)
    for artist in (figure, fastlr.plot_path(model), fastlr.plot_coef(model), fastlr.diagnose(model, *wide).plot()):
        assert len(rendered(artist)) < 600_000


@pytest.mark.parametrize("make", [*CV_MODELS.values(), fastlr.RidgeCV], ids=[*CV_MODELS, "leave-one-out"])
@pytest.mark.parametrize("shape", [(200, 15), (40, 80)])
def test_standardised_paths_do_not_depend_on_units(make, shape):
    rows, targets = base_problem(*shape)
    rows[:, -1] = 7
    units = np.logspace(3, -3, shape[1])
    ax = fastlr.plot_path(make(standardize=True).fit(rows * units, targets))
    assert [text.get_text() for text in ax.get_legend().get_texts()[:2]] == ["x2", "x1"]
    assert ax.get_ylabel() == "Standardised coefficient"
    scaled = make(standardize=True).fit(fastlr.StandardScaler().fit_transform(rows), targets)
    (line,) = (line for line in ax.lines if line.get_color() == ax.get_legend().get_lines()[0].get_color())
    assert_allclose(line.get_ydata(), scaled.coef_path_[2, np.argsort(np.atleast_2d(scaled.alphas_)[-1])], atol=1e-6)


def test_the_path_of_a_standardised_lasso_path():
    ax = fastlr.plot_path(fastlr.lasso_path(X * [1e-3, 1, 1e3], y - y.mean(), standardize=True))
    assert_allclose([line.get_ydata()[0] for line in ax.lines[:3]], [3, 2, 1] * X.std().to_numpy()[::-1], rtol=0.1)


def test_rows_of_leverage_one_are_named_and_squeeze_no_panel():
    rows, targets = base_problem()
    rows[:3], targets[:3], targets[17] = 3, 25, 1e4
    frame = pd.DataFrame(np.column_stack([rows, np.arange(200) == 17]), [f"${i}^$" for i in range(200)])
    figure = fastlr.diagnose(fastlr.LinearRegression().fit(frame, targets), frame, targets).plot()
    svg, ax = rendered(figure), figure.axes[3]
    assert all(f"row ${i}^$</text>" in svg for i in (0, 1, 2, 17))
    assert ax.get_xlim()[1] < 0.2
    assert figure.axes[0].get_xlim()[1] < 30
    boxes = [matplotlib.text.Text.get_window_extent(text) for text in ax.texts]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_the_residual_plot_of_a_fit_through_every_row():
    rows, targets = base_problem(4)
    figure = fastlr.diagnose(fastlr.LinearRegression().fit(rows, targets), rows, targets).plot()
    assert "row 0, 1, 2 and 1 more" in rendered(figure)


def test_the_wrong_model_is_named():
    with pytest.raises(TypeError, match=r"needs RidgeCV, .* got Ridge"):
        fastlr.plot_cv(fastlr.Ridge().fit(X, y))
    with pytest.raises(fastlr.NotFittedError, match="GDRegressor instance is not fitted"):
        fastlr.plot_loss(fastlr.GDRegressor())
