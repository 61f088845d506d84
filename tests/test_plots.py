import io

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


def test_the_wrong_model_is_named():
    with pytest.raises(TypeError, match=r"needs RidgeCV, .* got Ridge"):
        fastlr.plot_cv(fastlr.Ridge().fit(X, y))
    with pytest.raises(fastlr.NotFittedError):
        fastlr.plot_loss(fastlr.GDRegressor())
