"""The data that the benchmarks run on, in each form in which a user might hold it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import signal, sparse
from sklearn.feature_extraction.text import TfidfTransformer

import reference_data

SIGNAL_TO_NOISE = 3
DUMMY_LEVELS = 5


def named_columns(values: np.ndarray) -> dict[str, np.ndarray]:
    return {f"x{j}": column for j, column in enumerate(np.ascontiguousarray(values.T))}


DENSE_FORMS: dict[str, Callable[[np.ndarray], Any]] = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda values: np.repeat(values, 2, axis=1)[:, ::2],
    "list": np.ndarray.tolist,
    "pandas": lambda values: pd.DataFrame(named_columns(values)),
    "Polars": lambda values: pl.DataFrame(named_columns(values)),
    "Arrow": lambda values: pa.table(named_columns(values)),
}
SPARSE_FORMS = {"CSR": sparse.csr_matrix, "CSC": sparse.csc_matrix}


@dataclass(frozen=True)
class Problem:
    """A description of some data.

    `source` is "normal", "dummies", "collinear", "duplicates" or a data set's name; in a sparse form, "normal",
    "tfidf" or "one-hot".
    """

    rows: int
    columns: int
    form: str = "C"
    dtype: str = "float64"
    weighted: bool = False
    targets: int = 1
    correlation: float = 0.6
    density: float = 1.0
    source: str = "normal"

    def __str__(self) -> str:
        notes = {
            f"{self.rows:,} × {self.columns:,}": True,
            self.source: self.source != "normal",
            self.form: self.form != "C",
            f"{self.density:.2%} filled": self.is_sparse and self.source == "normal",
            f"{self.density * self.columns:,.0f} terms a row": self.is_sparse and self.source != "normal",
            self.dtype: self.dtype != "float64",
            "weights": self.weighted,
            f"{self.targets:,} targets": self.targets > 1,
            f"correlation {self.correlation}": self.correlation != Problem.correlation,
        }
        return ", ".join(note for note, applies in notes.items() if applies)

    @property
    def is_sparse(self) -> bool:
        return self.form in SPARSE_FORMS

    @property
    def is_tall(self) -> bool:
        return self.rows > self.columns

    def tiny(self) -> "Problem":
        """The same kind of problem, at a size that only shows that the code runs."""
        rows, columns = (400, min(self.columns, 8)) if self.is_tall else (40, 60)
        source = "normal" if self.source in DATA_SETS else self.source
        targets, density = min(self.targets, 20), max(self.density, 0.2)
        return replace(self, rows=rows, columns=columns, targets=targets, density=density, source=source)


class Data:
    """A problem's numbers. `X` is what the user passes, and `values` the same numbers in float64."""

    def __init__(self, problem: Problem) -> None:
        rng = np.random.default_rng(0)
        if problem.source in DATA_SETS:
            stored, self.y = DATA_SETS[problem.source]()
            self.values = stored
        else:
            stored = _cast(_draw_columns(problem, rng), problem.dtype)
            self.values = stored.astype(np.float64, copy=False)
            self.y = _draw_targets(self.values, problem.targets, rng)
        self.X = (DENSE_FORMS | SPARSE_FORMS)[problem.form](stored)
        self.weights = rng.uniform(0.5, 1.5, problem.rows) if problem.weighted else None
        self.nbytes = stored.data.nbytes + (stored.indices.nbytes if problem.is_sparse else 0)

    @cached_property
    def columnwise(self) -> Any:
        """X in the layout that coordinate descent prefers. Frames stay as they are."""
        if sparse.issparse(self.X):
            return self.X.tocsc()
        return np.asfortranarray(self.X) if isinstance(self.X, np.ndarray) else self.X


load = lru_cache(maxsize=2)(Data)


def _draw_columns(problem: Problem, rng: np.random.Generator) -> Any:
    shape = problem.rows, problem.columns
    if problem.source == "tfidf":
        return _draw_documents(problem, rng)
    if problem.source == "one-hot":
        return _draw_one_hot(problem, rng)
    if problem.is_sparse:
        entries = sparse.random(*shape, problem.density, random_state=rng, data_rvs=rng.standard_normal)
        return entries.tocsr()
    innovation = np.sqrt(1 - problem.correlation**2)
    values = rng.standard_normal(shape)
    values[:, 0] /= innovation
    values = signal.lfilter([innovation], [1, -problem.correlation], values)
    if problem.source == "dummies":
        values[:, -DUMMY_LEVELS:] = np.eye(DUMMY_LEVELS)[rng.integers(DUMMY_LEVELS, size=problem.rows)]
    if problem.source == "collinear":
        values[:, 1] = values[:, 0] + 1e-7 * values[:, 1]
    if problem.source == "duplicates":
        copies = max(1, problem.columns // 4)
        values[:, -copies:] = values[:, :copies]
    return values


def _zipf(size: int, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Numbers below `size`, in no order of frequency, of which the k-th commonest has a share of 1/k."""
    shares = 1 / rng.permutation(np.arange(1.0, size + 1))
    return rng.choice(size, draws, p=shares / shares.sum())


def _draw_documents(problem: Problem, rng: np.random.Generator) -> sparse.csr_matrix:
    """Documents of `density` × `columns` words on average. Common words repeat, so fewer cells are filled."""
    lengths = 1 + rng.negative_binomial(2, 2 / (2 + problem.density * problem.columns), problem.rows)
    cells = np.repeat(np.arange(problem.rows), lengths), _zipf(problem.columns, lengths.sum(), rng)
    counts = sparse.csr_matrix((np.ones(lengths.sum()), cells), (problem.rows, problem.columns))
    return TfidfTransformer().fit_transform(counts)


def _draw_one_hot(problem: Problem, rng: np.random.Generator) -> sparse.csr_matrix:
    """`density` × `columns` factors of equal size, with skewed levels."""
    factors = max(1, round(problem.density * problem.columns))
    blocks = np.array_split(np.arange(problem.columns), factors)
    codes = np.column_stack([block[_zipf(len(block), problem.rows, rng)] for block in blocks]).ravel()
    starts = np.arange(0, len(codes) + 1, factors)
    return sparse.csr_matrix((np.ones(len(codes)), codes, starts), (problem.rows, problem.columns))


def _cast(values: Any, dtype: str) -> Any:
    if dtype == "bool":
        return values > 0
    return (10 * values if dtype.startswith("int") else values).astype(dtype, copy=False)


def _draw_targets(values: Any, targets: int, rng: np.random.Generator) -> np.ndarray:
    rows, columns = values.shape
    support = rng.choice(columns, max(min(columns, 10), min(rows, columns) // 20), replace=False)
    coef = np.zeros((columns, targets))
    coef[support] = rng.standard_normal((len(support), targets))
    y = values @ coef
    y += 1 + (y.std() or 1) / np.sqrt(SIGNAL_TO_NOISE) * rng.standard_normal(y.shape)
    return y if targets > 1 else y.ravel()


def _standardised_california() -> tuple[np.ndarray, np.ndarray]:
    frame, y = reference_data.california()
    X = frame.to_numpy()
    return (X - X.mean(axis=0)) / X.std(axis=0), y


DATA_SETS = {"California": _standardised_california, "riboflavin": reference_data.riboflavin}
