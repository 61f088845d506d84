"""Arrays of other libraries, on array-api-strict's mock devices, which NumPy cannot read."""

import tracemalloc

import array_api_strict as xp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastlr
from fastlr._core import routes
from fastlr._interop import device

DEVICE = xp.Device("device1")


def there(values, place=DEVICE):
    return xp.asarray(values, device=place)


def data(rows=5000, columns=6, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.exponential(size=(rows, columns)) * np.geomspace(1e-3, 1e3, columns)
    return X, X @ (1 / X.std(axis=0)) + 7 + noise * rng.standard_t(5, rows)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(device, "BLOCK_CELLS", 15_000)


def assert_same_fit(found, expected, X):
    assert type(found.coef_) is np.ndarray
    assert_allclose(found.coef_, expected.coef_, rtol=1e-9)
    assert_allclose(found.predict(X), expected.predict(X), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        fastlr.LinearRegression,
        lambda: fastlr.Ridge(fit_intercept=False),
        lambda: fastlr.Lasso(0.01, standardize=True),
        lambda: fastlr.RidgeCV(cv=3),
        lambda: fastlr.LassoCV(cv=4),
    ],
)
def test_tall_fits_bring_no_block_to_the_host(make, weighted, monkeypatch):
    X, y = data()
    weights = np.random.default_rng(1).integers(0, 4, len(y)) if weighted else None
    expected = make().fit(X, y, weights)
    monkeypatch.setattr(device._Rows, "summarise_on_host", None)
    monkeypatch.setattr("fastlr._inputs.data.as_features", None)
    found = make().fit(there(X), there(y), None if weights is None else there(weights))
    monkeypatch.undo()
    assert_same_fit(found, expected, X)


@pytest.mark.parametrize("noise", [1.0, 1e-4, 1e-9, 0.0])
def test_standard_errors_of_close_fits(noise):
    X, y = data(noise=noise)
    found, expected = (fastlr.LinearRegression().fit(*pair) for pair in [(there(X), there(y)), (X, y)])
    assert (found.moments_.table.route == routes.DEVICE_SUMS) == (noise > 1e-5)
    assert_allclose(found.summary().table["std_err"], expected.summary().table["std_err"], rtol=1e-9, atol=1e-14)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    rows=st.integers(20, 4000),
    targets=st.integers(1, 3),
    dtype=st.sampled_from(["float64", "float32", "int32", "bool"]),
    constant=st.sampled_from([0.0, 0.1, 1e9]),
    y_on_host=st.booleans(),
)
def test_moments_are_those_of_the_host(rows, targets, dtype, constant, y_on_host):
    rng = np.random.default_rng(rows)
    X = np.column_stack([rng.poisson(1, (rows, 3)), np.full(rows, constant)]).astype(dtype)
    Y, weights = rng.standard_normal((rows, targets)) + 1e6, rng.exponential(size=rows)
    found = fastlr.Moments.from_data(there(X), Y if y_on_host else there(Y), weights)
    expected = fastlr.Moments.from_data(X, Y, weights)
    assert found.n_rows == rows
    for name in ("weight", "x_mean", "x_std", "y_mean", "y_std"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-12)
    assert_allclose(*(fastlr.Ridge().fit_moments(moments).coef_ for moments in (found, expected)), atol=1e-11)


def test_chunks_on_a_device_add_to_those_on_the_host():
    X, y = data()
    model = fastlr.Ridge().partial_fit(X[:100], y[:100]).partial_fit(there(X[100:]), there(y[100:]))
    assert_same_fit(model, fastlr.Ridge().fit(X, y), X)
    with pytest.raises(ValueError, match="features"):
        model.partial_fit(there(X[:, 1:]), there(y))


@pytest.mark.parametrize("place", ["CPU_DEVICE", "device1", "no_float64"])
@pytest.mark.parametrize("shape", [(5000,), (5000, 2)])
def test_predictions_stay_in_the_library_and_on_the_device(place, shape):
    X, y = (values.astype(np.float32) for values in data())
    y = np.broadcast_to(y, shape[::-1]).T.copy()
    given_x, given_y = there(X, xp.Device(place)), there(y, xp.Device(place))
    model = fastlr.Ridge().fit(given_x, given_y)
    assert_same_fit(model, fastlr.Ridge().fit(X, y), X)
    predictions = model.predict(given_x)
    assert (predictions.device, predictions.shape) == (given_x.device, shape)
    assert_allclose(np.from_dlpack(predictions), model.predict(X), rtol=1e-6 if place == "no_float64" else 1e-13)
    assert model.score(given_x, given_y) == pytest.approx(model.score(X, y))


def test_a_subclass_adds_to_a_prediction_once():
    class Shifted(fastlr.Ridge):
        def predict(self, X):
            return super().predict(X) + 1

    X, y = data(50)
    model = Shifted().fit(X, y)
    assert_allclose(np.from_dlpack(model.predict(xp.asarray(X))), model.predict(X))


def test_sparse_pytorch_tensors_are_refused_with_the_way_out(monkeypatch):
    torch = pytest.importorskip("torch")
    X, y = data(50)
    tensor = torch.tensor(X).to_sparse()
    monkeypatch.setattr(torch.Tensor, "device", "cuda:0", raising=False)
    with pytest.raises(TypeError, match="to_dense"):
        fastlr.Ridge().fit(tensor, y)


def test_one_row_may_be_on_a_device():
    X, y = data(50)
    model = fastlr.Ridge().fit(X[1:], y[1:]).learn_one(there(X[0]), there(y[0]))
    assert_same_fit(model, fastlr.Ridge().fit(X, y), X)
    assert model.predict_one(there(X[0])) == pytest.approx(model.predict_one(X[0]))


def test_other_calls_copy_to_the_host():
    X, y = data(300)
    for make, rows in [(fastlr.RidgeCV, 300), (lambda: fastlr.SGDRegressor(random_state=0), 300), (fastlr.Ridge, 4)]:
        assert_array_equal(make().fit(there(X[:rows]), there(y[:rows])).coef_, make().fit(X[:rows], y[:rows]).coef_)
    assert_array_equal(fastlr.vif(there(X))["vif"], fastlr.vif(X)["vif"])
    model = fastlr.LinearRegression().fit(X, y)
    assert fastlr.diagnose(model, there(X), there(y)).durbin_watson == pytest.approx(
        fastlr.diagnose(model, X, y).durbin_watson
    )


def test_bad_input_is_refused_as_on_the_host():
    X, y = data()
    model, spoilt = fastlr.Ridge().fit(X, y), X.copy()
    spoilt[4321, 2] = np.nan
    with pytest.raises(ValueError, match="row 4321"):
        fastlr.Ridge().fit(there(spoilt), there(y))
    with pytest.raises(ValueError, match="row 4321"):
        model.predict(there(spoilt))
    with pytest.raises(ValueError, match="negative"):
        fastlr.Ridge().fit(there(X), there(y), there(np.linspace(-1, 1, len(y))))
    with pytest.raises(ValueError, match="Every weight"):
        fastlr.Ridge().fit(there(X), there(y), there(0 * y))
    with pytest.raises(ValueError, match="4999 rows"):
        fastlr.Ridge().fit(there(X), there(y[1:]))
    with pytest.raises(ValueError, match="features"):
        model.predict(there(X[:, 1:]))
    with pytest.raises((TypeError, ValueError), match="omplex"):
        fastlr.Ridge().fit(there(X + 0j), there(y))


def test_extra_memory_is_one_block(monkeypatch):
    monkeypatch.setattr(device, "BLOCK_CELLS", 1 << 18)
    X, y = (there(values) for values in data(100_000, 40))
    fastlr.Ridge().fit(X, y)
    tracemalloc.start()
    fastlr.Ridge().fit(X, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.5 * 8 * device.BLOCK_CELLS


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16"])
@pytest.mark.parametrize("through_device_route", [False, True])
def test_pytorch_tensors_that_need_gradients(dtype, through_device_route, monkeypatch):
    torch = pytest.importorskip("torch")
    if through_device_route:
        for module in ("base", "moments"):
            monkeypatch.setattr(f"fastlr._models.{module}.is_on_device", torch.is_tensor)
    X, y = (torch.tensor(values, dtype=getattr(torch, dtype), requires_grad=True) for values in data())
    plain_x, plain_y = (values.detach().double().numpy() for values in (X, y))
    model = fastlr.Ridge().fit(X, y)
    assert (model.moments_.table.route == routes.DEVICE_SUMS) == through_device_route
    assert_same_fit(model, fastlr.Ridge().fit(plain_x, plain_y), plain_x)
    assert_allclose(model.predict(X).numpy(), model.predict(plain_x), rtol=1e-12)
    assert_array_equal(X.detach().double().numpy(), plain_x)


@pytest.mark.parametrize("noise", [1e-4, 1e-9])
def test_one_close_fit_among_many_targets_keeps_its_standard_errors(noise):
    X, y = data(noise=noise)
    Y = np.column_stack([np.random.default_rng(1).random((len(y), 20)), y])
    found, expected = (fastlr.LinearRegression().fit(*pair) for pair in [(there(X), there(Y)), (X, y)])
    assert_allclose(found.summary(target=20).table["std_err"], expected.summary().table["std_err"], rtol=1e-9)
