"""Dask collections give the answer of a fit in memory, in threads and on a cluster of processes."""

import os
from unittest import mock

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from estimators import CV_MODELS, MOMENT_MODELS, line
from fastlr import LinearRegression, RidgeCV, SGDRegressor, vif
from hard_inputs import DEPENDENT, FULL_RANK, base_problem
from oracle import exact_fit, standardised_error

ONE_PASS = MOMENT_MODELS | CV_MODELS
HARD = FULL_RANK | DEPENDENT


@pytest.mark.parametrize("make", ONE_PASS.values(), ids=ONE_PASS)
@settings(max_examples=6)
@given(*[st.integers(15, 200)] * 3, st.integers(1, 3))
def test_any_chunks_give_the_plain_fit(make, x_rows, y_rows, weight_rows, columns):
    X, y = base_problem()
    weights = np.arange(200) % 3
    lazy = make().fit(
        da.from_array(X, (x_rows, columns)), da.from_array(y, y_rows), da.from_array(weights, weight_rows)
    )
    plain = make().fit(X, y, weights)
    assert_allclose(line(lazy), line(plain), atol=1e-10)
    assert_allclose(getattr(lazy, "mse_path_", 0), getattr(plain, "mse_path_", 0), rtol=1e-9)


@pytest.mark.parametrize("kind", HARD)
def test_hard_inputs_are_exact(kind):
    X, y = base_problem()
    X = HARD[kind](X)
    model = LinearRegression().fit(da.from_array(X, (33, -1)), y)
    assert standardised_error(model.coef_, exact_fit(X, y)[0], X, y) < 1e-8


@pytest.mark.parametrize("make", ONE_PASS.values(), ids=ONE_PASS)
def test_frames_of_unknown_length_with_empty_partitions(make):
    X, y = base_problem()
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=y, keep=(np.arange(200) > 60) & (X[:, 0] > -1))
    lazy, frame = dd.from_pandas(frame, npartitions=5), frame[frame.keep]
    lazy = lazy[lazy.keep]
    plain = make().fit(frame[list("abc")], frame.y)
    for target in (lazy.y, lazy.y.repartition(npartitions=2)):
        model = make().fit(lazy[list("abc")], target)
        assert_allclose(line(model), line(plain), atol=1e-10)
    assert list(model.feature_names_in_) == list("abc")
    assert_allclose(model.predict(lazy[list("abc")]).compute(), plain.predict(frame[list("abc")]), atol=1e-9)
    assert_allclose(model.score(lazy[list("abc")], lazy.y), plain.score(frame[list("abc")], frame.y))


@pytest.mark.parametrize("make", ONE_PASS.values(), ids=ONE_PASS)
def test_each_partition_is_read_once_and_predict_is_lazy(make):
    X, y = base_problem()
    reads = []
    rows = da.from_array(np.column_stack([X, y]), (50, -1)).map_blocks(
        lambda b: reads.append(1) or b, meta=np.empty((0, 0))
    )
    model = make().fit(rows[:, :3], rows[:, 3])
    predictions = model.predict(rows[:, :3])
    assert len(reads) == 4
    assert_allclose(predictions.compute(), model.predict(X))


def test_reports():
    X, y = base_problem()
    lazy = da.from_array(X, (70, -1))
    assert_allclose(vif(lazy)["vif"], vif(X)["vif"])
    assert_allclose(*(LinearRegression().fit(rows, y).summary().table["std_err"] for rows in (lazy, X)))


def test_refusals():
    X, y = base_problem()
    lazy = da.from_array(X, (50, -1))
    with pytest.raises(ValueError, match="leave-one-out"):
        RidgeCV().fit(lazy, y)
    with pytest.raises(TypeError, match="cannot fit a Dask collection"):
        SGDRegressor().fit(lazy, y)
    with pytest.raises(ValueError, match="y has 199 rows"):
        LinearRegression().fit(lazy, y[1:])
    X[120, 1] = np.nan
    with pytest.raises(ValueError, match=r"partition 2 .* row 20, column 1"):
        LinearRegression().fit(da.from_array(X, (50, -1)), y)


@pytest.mark.filterwarnings("ignore")
def test_a_cluster_survives_the_death_of_a_worker(tmp_path):
    X, y = base_problem(8000)

    def read(start, fuse):
        if fuse and fuse.exists():
            fuse.unlink()
            os._exit(1)
        return X[start : start + 1000]

    def fit(fuse):
        blocks = [dask.delayed(read)(start, fuse if start == 6000 else None) for start in range(0, 8000, 1000)]
        return RidgeCV(cv=3).fit(da.concatenate([da.from_delayed(block, (1000, 3), float) for block in blocks]), y)

    fuse = tmp_path / "fuse"
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    # Starting a cluster sets OMP_NUM_THREADS in this process too.
    with mock.patch.dict(os.environ), LocalCluster(**options, local_directory=tmp_path) as cluster, Client(cluster):
        calm = fit(None)
        fuse.touch()
        survivor = fit(fuse)
    assert not fuse.exists()
    assert_array_equal(line(survivor), line(calm))
    assert_allclose(line(calm), line(RidgeCV(cv=3).fit(X, y)), atol=1e-10)
