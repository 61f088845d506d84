"""`cv` in any accepted form becomes checked folds, and `alphas` a checked grid."""

from collections.abc import Iterable
from numbers import Real
from typing import Annotated, Any

import numpy as np

from fastlr._core.data import Dataset, Floats
from fastlr._core.folds import (
    Fold,
    Rows,
    as_range_if_contiguous,
    contiguous_folds,
    weighty_folds,
)
from fastlr._inputs.arrays import numeric
from fastlr._inputs.groups import label_codes
from fastlr._inputs.parameters import COUNT, NON_NEGATIVE, NONE, Rule, is_integer, is_number, one_of


def is_grid(value: Any) -> bool:
    try:
        grid = np.asarray(value)
        grid = as_grid(grid) if grid.dtype.kind == "O" else grid
    except (TypeError, ValueError):
        return False
    if grid.ndim != 1 or grid.size == 0 or grid.dtype.kind not in "fiu":
        return False
    return bool(0 <= grid.min() <= grid.max() < np.inf)


def as_grid(value: Any) -> Floats:
    return np.asarray(numeric(np.asarray(value), "The grid"), dtype=np.float64)


def _grid_fault(value: Any) -> str | None:
    cells = value.tolist() if isinstance(value, np.ndarray) else value
    for k, cell in enumerate(cells if isinstance(cells, list | tuple) else ()):
        if not isinstance(cell, Real):
            return f"[{k}] must be an instance of float, not {type(cell).__name__}."
        if not is_number(cell) or cell < 0:
            return f"[{k}] == {cell}, must be {'>= 0.0' if is_number(cell) else 'finite'}."
    return None


def _is_cv(value: Any) -> bool:
    if is_integer(value):
        return bool(value >= 2)
    return not isinstance(value, str | bytes) and (hasattr(value, "split") or isinstance(value, Iterable))


PENALTIES = Rule(is_grid, "a 1-D array of one or more finite numbers of at least 0", as_grid, _grid_fault)
GRID = COUNT | PENALTIES
CV = Rule(_is_cv, "a fold count of at least 2, a splitter, or an iterable of (train, test) indices")

Alphas = Annotated[Any, GRID]
RidgeAlphas = Annotated[
    Any,
    Rule(lambda v: is_integer(v) and v >= 2, "a count of at least 2", COUNT.convert)
    | Rule(
        lambda v: not is_integer(v) and NON_NEGATIVE.accepts(v),
        "one penalty as a float, such as 1.0",
        lambda v: np.array([v]),
    )
    | PENALTIES,
]
PenaltyPerTarget = Annotated[Any, NON_NEGATIVE | PENALTIES]
Splits = Annotated[Any, CV | Rule(NONE.accepts, "None for 5 folds", lambda _: 5)]
OptionalSplits = Annotated[Any, CV | NONE]
ChoiceRule = Annotated[str, one_of("min", "1se")]


def as_folds(cv: Any, data: Dataset, groups: Any = None, X: Any = None) -> list[Fold]:
    """The folds of `cv`, less those whose training or test rows all have weight 0 and so say nothing.

    A splitter gets `X` if that is given, and otherwise the values of the data.
    """
    n_rows = data.X.n_rows
    check_groups(cv, groups, n_rows)
    if is_integer(cv):
        check_fold_count(cv, n_rows)
        folds = contiguous_folds(n_rows, cv)
    else:
        folds = [_as_fold(split, k, n_rows) for k, split in enumerate(_splits(cv, data, groups, X))]
    if not folds:
        raise ValueError("cv gave no folds. If it is a generator, an earlier fit used it up: pass a list.")
    return folds if data.weights is None else weighty_folds(folds, data.weights)


def check_fold_count(count: int, n_rows: int) -> None:
    if count > n_rows:
        raise ValueError(
            f"cv={count} asks for more folds than there are rows (n_samples={n_rows}). Use fewer folds or more rows."
        )


def check_groups(cv: Any, groups: Any, n_rows: int) -> None:
    if groups is None:
        return
    if not hasattr(cv, "split"):
        raise ValueError(
            "groups needs a splitter that uses them, such as cv=GroupKFold(5). "
            "Any other cv would put rows of one group on both sides of a fold."
        )
    if np.shape(groups)[:1] != (n_rows,):
        raise ValueError(f"groups must have one label for each of the {n_rows} rows; got shape {np.shape(groups)}.")
    if np.ndim(groups) == 1:
        label_codes(groups, n_rows)  # Refuses missing labels, which a splitter would put in some group.


def _splits(cv: Any, data: Dataset, groups: Any, given: Any) -> Iterable[Any]:
    if not hasattr(cv, "split"):
        return cv
    X, rows = data.X, data.X.blocks[0] if given is None else given
    if given is None and rows.shape != (shape := (X.n_rows, X.n_columns)):
        # scikit-learn's own splitters only count the rows, so a frame's columns are not joined for them.
        counts_only = type(cv).__module__.startswith("sklearn.")
        rows = np.broadcast_to(0.0, shape) if counts_only else X.matrix().to_array(0, X.n_rows)
    return cv.split(rows, data.y) if groups is None else cv.split(rows, data.y, groups)


def _as_fold(split: Any, number: int, n_rows: int) -> Fold:
    try:
        train, test = split
    except (TypeError, ValueError):
        raise ValueError(f"cv must give (train, test) pairs of row indices; fold {number} is not a pair.") from None
    return Fold.of(
        _as_rows(train, f"The training set of fold {number} of cv", n_rows),
        _as_rows(test, f"The test set of fold {number} of cv", n_rows),
        n_rows,
    )


def _as_rows(selection: Any, subject: str, n_rows: int) -> Rows:
    """Indices, a mask or a slice, with NumPy's meaning."""
    index = np.arange(n_rows)[selection] if isinstance(selection, slice) else np.asarray(selection)
    if index.dtype.kind == "b" and index.shape == (n_rows,):
        index = np.flatnonzero(index)
    if index.size == 0:
        raise ValueError(f"{subject} is empty. Every fold needs rows to fit on and rows to score on.")
    if index.ndim != 1 or index.dtype.kind not in "iu":
        raise ValueError(
            f"{subject} must be 1-D integer indices or a mask of {n_rows} booleans; "
            f"got {index.dtype} of shape {index.shape}."
        )
    lowest, highest = int(index.min()), int(index.max())
    if lowest < -n_rows or highest >= n_rows:
        raise ValueError(
            f"{subject} has the index {highest if highest >= n_rows else lowest}, but X has {n_rows} rows."
        )
    # Always a copy, since a splitter may reuse its array for the next fold.
    index = index.astype(np.intp)
    return as_range_if_contiguous(index % n_rows if lowest < 0 else index)
