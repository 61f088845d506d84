"""The names of the routes, and the switch by which a test sends a small input down any of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

# From rows to a table of moments. One that was added up from others, or loaded, is just a "table".
TABLE: Final = "table"
FLOAT64_SUMS: Final = "float64-sums"
REPAIRED_SUMS: Final = "repaired-sums"
EXACT_SUMS: Final = "exact-sums"
SPARSE_FLOAT64_SUMS: Final = "sparse-float64-sums"
SPARSE_SUMS: Final = "sparse-sums"
LEVEL_SUMS: Final = "level-sums"
DEVICE_SUMS: Final = "device-sums"
# Least squares and ridge on a table
ELIMINATION: Final = "elimination"
CHOLESKY: Final = "cholesky"
BLOCKED_CHOLESKY: Final = "blocked-cholesky"
BANDS: Final = "bands"
DAMPED: Final = "damped"
TRUNCATED: Final = "truncated"
UPDATED_INVERSE: Final = "updated-inverse"
# The same on rows
ROW_GRAM: Final = "row-gram"
GRADED_BASIS: Final = "graded-basis"
SVD: Final = "svd"
DAMPED_SVD: Final = "damped-svd"
CONJUGATE_GRADIENTS: Final = "conjugate-gradients"
PEELED: Final = "peeled"
# All of a ridge's folds at once
FOLDS_LEFT_OUT: Final = "folds-left-out"
STACKED_FOLDS: Final = "stacked-folds"
# The same on the moments of factors
LEVEL_ITERATION: Final = "level-iteration"
DENSE_SCHUR: Final = "dense-schur"
SPARSE_SCHUR: Final = "sparse-schur"
# The lasso
ACTIVE_SET: Final = "active-set"
WORKING_SET: Final = "working-set"
COORDINATE_DESCENT: Final = "coordinate-descent"
EXACT_ACTIVE_SET: Final = "exact-active-set"
# The same with its coefficients in blocks
BLOCK_DESCENT: Final = "block-descent"
BLOCK_NEWTON: Final = "block-newton"
EXACT_BLOCK_NEWTON: Final = "exact-block-newton"
# Gradient descent
MOMENT_GRADIENT: Final = "moment-gradient"
ROW_GRADIENT: Final = "row-gradient"
DENSE_STEPS: Final = "dense-steps"
SPARSE_STEPS: Final = "sparse-steps"
# Groups and windows
LANES: Final = "lanes"
SWEPT_SUMS: Final = "swept-sums"
ONE_BY_ONE: Final = "one-by-one"

forced: set[str] = set()


def choose(usual: str, *options: str) -> str:
    """The `usual` one of the options, unless another is forced."""
    return next((route for route in options if route in forced), usual) if forced else usual


@contextmanager
def forcing(*routes: str) -> Iterator[None]:
    """Fits begin on these routes where they can. The gate may still send them on to a more careful one."""
    forced.update(routes)
    try:
        yield
    finally:
        forced.difference_update(routes)
