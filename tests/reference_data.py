"""Loaders for public reference data, which is read in place from beside the checkout and never shipped."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data"
NIST_SETS = [
    "Norris",
    "Pontius",
    "NoInt1",
    "NoInt2",
    "Filip",
    "Longley",
    *(f"Wampler{k}" for k in range(1, 6)),
]


def _path(name):
    if not FOLDER.is_dir():
        pytest.skip("the reference data (../shared/data) is absent")
    return FOLDER / name


def california():
    """The eight numeric features of the complete rows, as a frame, and the house values."""
    frame = pd.read_csv(_path("california_housing.csv")).drop(columns="ocean_proximity").dropna()
    return frame.drop(columns="median_house_value"), frame["median_house_value"].to_numpy()


def prostate():
    """The predictors standardised over all rows, as a frame; lpsa; and the mask of the training rows."""
    frame = pd.read_csv(_path("prostate.csv"))
    X = frame.drop(columns=["lpsa", "train"])
    return (X - X.mean()) / X.std(), frame["lpsa"].to_numpy(), frame["train"].to_numpy() == 1


def riboflavin():
    frame = pd.read_csv(_path("riboflavin.csv"))
    return frame.drop(columns="y").to_numpy(), frame["y"].to_numpy()


def we8there():
    """Phrase counts in CSR form, and the overall rating."""
    cells, y = pd.read_csv(_path("we8there_X.csv")), pd.read_csv(_path("we8there_y.csv"))["Overall"]
    X = sparse.csr_array((cells["value"].astype(float), (cells["row"], cells["col"])), shape=(len(y), 2640))
    return X, y.to_numpy(dtype=float)


class Nist(NamedTuple):
    """A NIST problem. `estimates` and `std_errors` begin with the intercept, if there is one."""

    X: np.ndarray
    y: np.ndarray
    fit_intercept: bool
    estimates: np.ndarray
    std_errors: np.ndarray
    sigma: float
    r2: float


def nist(name):
    text = _path(f"nist/{name}.dat").read_text()
    data = np.loadtxt(text.splitlines()[60:])
    certified = np.array(re.findall(r"^\s*B(\d+)\s+(\S+)\s+(\S+)\s*$", text, flags=re.MULTILINE), dtype=float)
    X = data[:, 1:]
    if X.shape[1] == 1:
        X = np.column_stack([X[:, 0] ** k for k in range(1, int(certified[-1, 0]) + 1)])
    sigma, r2 = (float(re.search(rf"{label} +([-\d]\S*)", text)[1]) for label in ("Standard Deviation", "R-Squared"))
    return Nist(X, data[:, 0], bool(certified[0, 0] == 0), certified[:, 1], certified[:, 2], sigma, r2)


def correct_digits(values, certified):
    """The fewest correct digits among the values, at most 15."""
    return float(np.clip(-np.log10(max(np.abs((values - certified) / certified).max(), 1e-15)), 0, 15))
