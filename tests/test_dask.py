"""Dask collections give the answer of a fit in memory, in threads and on a cluster of processes."""

import os
from contextlib import contextmanager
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
from fastlr import Lasso, LinearRegression, Moments, RidgeCV, SGDRegressor, StandardScaler, vif
from hard_inputs import DEPENDENT, FULL_RANK, base_problem
from oracle import exact_fit, standardised_error

ONE_PASS = MOMENT_MODELS | CV_MODELS
HARD = FULL_RANK | DEPENDENT
COLUMNS = ["a", "chunks"]


@contextmanager
def local_client(folder):
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    # Starting a cluster sets OMP_NUM_THREADS in this process too.
    with (
        mock.patch.dict(os.environ),
        LocalCluster(**options, local_directory=folder) as cluster,
        Client(cluster) as client,
    ):
        yield client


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
    with local_client(tmp_path):
        calm = fit(None)
        fuse.touch()
        survivor = fit(fuse)
    assert not fuse.exists()
    assert_array_equal(line(survivor), line(calm))
    assert_allclose(line(calm), line(RidgeCV(cv=3).fit(X, y)), atol=1e-10)


def shops(n=600):
    """y = 2a - 3·chunks in the rows of positive weight, and far from it in the others."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=[*COLUMNS, "unused"])
    frame = frame.assign(shop=np.arange(n) * 7 % 50, w=np.arange(n) % 3, row=rng.permutation(n))
    return frame.assign(y=2 * frame.a - 3 * frame.chunks + 100 * (frame.w == 0))


def merged(frame):
    rents = dd.from_pandas(pd.DataFrame({"shop": range(50), "rent": range(50)}), npartitions=3)
    return frame.merge(rents, on="shop", broadcast=False)


SHUFFLES = {
    "sort_values": lambda frame: frame.sort_values("shop"),
    "set_index": lambda frame: frame.set_index("shop"),
    "shuffle": lambda frame: frame.shuffle("shop", ignore_index=True),
    "groupby": lambda frame: frame.groupby("row").mean(split_out=3),
    "merge": merged,
    "merge, filter, assign": lambda frame: merged(frame).query("rent > 4").assign(a=lambda f: f.a + 0 * f.rent),
    "sort, filter": lambda frame: (lambda f: f[f.row > 9].reset_index(drop=True))(frame.sort_values("shop")),
}


def assert_rows_stay_paired(shuffle):
    frame = shuffle(dd.from_pandas(shops(), npartitions=4))
    X, y, weights = frame[COLUMNS], frame.y + 5, frame[["w"]]
    model = LinearRegression().fit(X, y, weights)
    assert_allclose(line(model), [2, -3, 5])
    assert_allclose(line(RidgeCV([1e-9], cv=3).fit(X, y, weights)), [2, -3, 5])
    assert_allclose(model.score(X, y, weights), 1)
    whole = frame.compute()
    assert_allclose(vif(X, sample_weight=weights)["vif"], vif(whole[COLUMNS], sample_weight=whole.w)["vif"])
    scored = frame.assign(predicted=model.predict(X)).compute()
    assert_allclose(scored.predicted, model.predict(scored[COLUMNS]))
    predicted, rows = dask.compute(model.predict(X), frame[[*COLUMNS, "y"]])
    assert_allclose(predicted, model.predict(rows[COLUMNS]))


@pytest.mark.parametrize("shuffle", SHUFFLES.values(), ids=SHUFFLES)
def test_columns_of_a_shuffled_frame_stay_paired(shuffle):
    assert_rows_stay_paired(shuffle)


def test_a_shuffled_frame_is_read_once_and_only_in_the_columns_needed():
    frame, reads = shops(), []

    def read(start, columns=None):
        reads.append(columns)
        return frame[start : start + 200][columns or list(frame)]

    lazy = dd.from_map(read, [0, 200, 400], meta=frame[:0]).shuffle("shop")
    LinearRegression().fit(lazy[COLUMNS], lazy.y)
    assert [sorted(columns) for columns in reads] == [["a", "chunks", "shop", "y"]] * 3


def test_a_frame_that_dask_cannot_prune():
    frame = merged(dd.from_pandas(shops(), npartitions=3)).nlargest(99, "row")
    assert_allclose(LinearRegression().fit(frame[COLUMNS], frame.y, frame.w).coef_, [2, -3])


def test_rows_that_may_not_match_are_refused():
    frame = shops()
    lazy, backwards = (dd.from_pandas(rows, npartitions=3, sort=False) for rows in (frame, frame[::-1]))
    for y in (backwards.y, backwards.y.repartition(npartitions=2), frame.y[::-1]):
        with pytest.raises(ValueError, match=r"index of y differs .* y\.values"):
            LinearRegression().fit(lazy[COLUMNS], y)
        assert LinearRegression().fit(lazy[COLUMNS], y.values).moments_.n_rows == 600
    lazy = merged(lazy)
    with pytest.raises(ValueError, match="separate runs of a shuffle"):
        LinearRegression().fit(lazy[COLUMNS].values, lazy.y.values)
    rows = lazy[[*COLUMNS, "y", "w"]].values
    assert_allclose(LinearRegression().fit(rows[:, :2], rows[:, 2], rows[:, 3]).coef_, [2, -3])


def test_labels_are_kept():
    frame = dd.from_pandas(shops(), npartitions=3)
    model = Lasso(1e6, penalty_factor={"chunks": 0, "a": 1}).fit(frame[COLUMNS], frame[["y", "w"]])
    assert_array_equal(model.coef_ != 0, [[False, True]] * 2)
    assert model.predict(frame[COLUMNS]).compute().shape == (600, 2)
    for call in (model.partial_fit, model.score):
        with pytest.raises(ValueError, match=r"y has the targets \['w', 'y'\]"):
            call(frame[COLUMNS], frame[["w", "y"]])


def test_partitions_whose_columns_differ_are_refused():
    frame = shops()
    parts = [dask.delayed(frame[:300][COLUMNS]), dask.delayed(frame[300:][COLUMNS[::-1]])]
    lazy = dd.from_delayed(parts, meta=frame[COLUMNS][:0], verify_meta=False)
    with pytest.raises(ValueError, match="chunks is where a was"):
        LinearRegression().fit(lazy, frame.y.to_numpy())


def pairs_with_equal_parameters():
    X, y = base_problem()
    makers = [lambda X, y, make=make: make().fit(X, y) for make in (*ONE_PASS.values(), SGDRegressor, StandardScaler)]
    return [(make(X, y), make(-X, y)) for make in (*makers, Moments.from_data)]


def outputs(value):
    if isinstance(value, Moments):
        return value.x_mean
    return getattr(value, "predict", getattr(value, "transform", None))(np.eye(3, dtype=object))


def test_fitted_objects_are_ordinary_objects():
    for pair in pairs_with_equal_parameters():
        assert dask.base.tokenize(pair[0]) == dask.base.tokenize(pair[0]) != dask.base.tokenize(pair[1])
        assert dask.compute({"pair": pair}, dask.delayed(1))[0]["pair"] == pair
        results = dask.compute(*(dask.delayed(outputs, pure=True)(value) for value in pair))
        assert_array_equal(results, [outputs(value) for value in pair])


@pytest.mark.filterwarnings("ignore")
def test_frames_and_fitted_objects_on_a_cluster(tmp_path):
    with local_client(tmp_path) as client:
        for name in ("sort_values", "merge"):
            assert_rows_stay_paired(SHUFFLES[name])
        for pair in pairs_with_equal_parameters():
            futures = [client.submit(outputs, value) for value in (*pair, *client.scatter(list(pair)))]
            assert_allclose(client.gather(futures), [outputs(value) for value in pair] * 2)
