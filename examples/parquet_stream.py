"""Fits a Parquet file batch by batch, in memory that does not grow with its rows."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import fastlr

with tempfile.TemporaryDirectory() as folder:
    rng, path = np.random.default_rng(0), Path(folder, "trips.parquet")
    km, stops = rng.exponential(8, 1_000_000), rng.poisson(3, 1_000_000)
    minutes = 4 + 1.5 * km + 0.7 * stops + rng.normal(0, 2, 1_000_000)
    pq.write_table(pa.table({"km": km, "stops": stops, "minutes": minutes}), path, row_group_size=100_000)

    model = fastlr.LinearRegression()
    with pq.ParquetFile(path) as file:
        for batch in file.iter_batches(batch_size=100_000):
            model.partial_fit(batch.select(["km", "stops"]), batch["minutes"])

print(model.summary())
