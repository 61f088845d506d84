"""Predictions for X in any form, without a copy of it."""

from functools import partial

import numpy as np

from fastlr._core.columns import ColumnStatistics, column_statistics
from fastlr._core.data import COLUMN_RUN, Dataset, Features, Floats, refuse_non_finite_targets
from fastlr._core.parallel import FLOP_COST, run_pieces
from fastlr._kernels import TILED_ROWS, TILED_TARGETS, Matrix, RowProduct, predict_rows, predict_small

_FEWEST_ROWS = 256
# Coefficients beyond this many take longer to pack than BLAS takes over its start.
_MOST_TILED = 1 << 16
_PRODUCT_CELLS = 1 << 18


def predict(features: Features, coef: Floats, intercept: Floats | float, n_jobs: int | None) -> Floats:
    """X·coefᵀ + intercept: 1-D for a 1-D `coef`, else a column per target. Refuses NaN and infinity in X."""
    if len(features.blocks) == 1 and (small := predict_small(features.blocks[0], coef, intercept)) is not None:
        return small
    weights = np.ascontiguousarray(np.atleast_2d(coef), dtype=np.float64)
    if weights.shape[1] != features.n_columns:
        raise ValueError(f"X has {features.n_columns} features, but there are {weights.shape[1]} coefficients.")
    offsets = np.full(len(weights), intercept, dtype=np.float64)
    out = np.empty((features.n_rows, len(weights)))
    if features.is_sparse and features.blocks[0].format == "csc":
        finite = _finish(features.blocks[0] @ weights.T, offsets, out)
    elif len(weights) < TILED_TARGETS or features.is_sparse:
        finite = _by_kernel(features, weights, offsets, out, n_jobs)
    elif weights.size <= _MOST_TILED and features.n_rows >= TILED_ROWS:
        finite = _by_tiles(features.matrix(), RowProduct(weights, offsets), out, n_jobs)
    else:
        finite = _by_products(features, weights, offsets, out)
    if not finite:
        features.refuse_non_finite()
    return out.reshape(-1) if np.ndim(coef) == 1 else out


def products(rows: Floats, others: Floats, n_jobs: int | None) -> Floats:
    """rows @ others.T in any layout, on our own threads. Those of BLAS would spin beside the kernels' afterwards."""
    out = np.empty((len(rows), len(others)))
    _by_tiles(Matrix([rows]), RowProduct(others, None), out, n_jobs)
    return out


def _by_tiles(X: Matrix, product: RowProduct, out: Floats, n_jobs: int | None) -> bool:
    cost = X.n_columns * (0.5 + 2 * FLOP_COST * out.shape[1]) + out.shape[1]
    return all(run_pieces(partial(product.fill, X, out), X.n_rows, cost, n_jobs, 48, 48))


def _by_kernel(features: Features, weights: Floats, offsets: Floats, out: Floats, n_jobs: int | None) -> bool:
    matrix, n_rows = features.matrix(), features.n_rows
    row_cells = features.blocks[0].nnz // n_rows + 1 if features.is_sparse else features.n_columns
    fewest = _FEWEST_ROWS if features.is_sparse or features.is_row_major else COLUMN_RUN
    fill = partial(predict_rows, matrix, weights, offsets, out)
    return all(run_pieces(fill, n_rows, 0.6 * row_cells * len(weights), n_jobs, fewest))


def _by_products(features: Features, weights: Floats, offsets: Floats, out: Floats) -> bool:
    matrix, first = features.matrix(), features.blocks[0]
    in_place = first.shape[1:] == (matrix.n_columns,) and first.dtype == np.float64 and first.flags.forc
    step = max(COLUMN_RUN if in_place else 1, _PRODUCT_CELLS // matrix.n_columns)
    finite = True
    for start in range(0, matrix.n_rows, step):
        part = out[start : start + step]
        rows = first[start : start + step] if in_place else matrix.to_array(start, start + len(part))
        with np.errstate(all="ignore"):
            np.matmul(rows, weights.T, out=part)
        finite &= _finish(part, offsets, part)
    return finite


def _finish(products: Floats, offsets: Floats, out: Floats) -> bool:
    """Adds the intercepts. A bad cell spoils every target of its row, so the first target shows it."""
    np.add(products, offsets, out=out)
    return bool(np.isfinite(out[:, 0]).all())


def error_statistics(data: Dataset, predictions: Floats, n_jobs: int | None) -> ColumnStatistics:
    """The statistics of the targets, and beside them those of the errors. They add up over parts of the rows."""
    targets, predictions = data.targets(), predictions.reshape(data.n_rows, -1)
    if targets.shape != predictions.shape:
        raise ValueError(f"y has {targets.shape[1]} targets, but the model has {predictions.shape[1]}.")
    refuse_non_finite_targets(targets, "y")
    both = Features([targets, targets - predictions], len(targets), 2 * targets.shape[1])
    return column_statistics(both, data.weights, n_jobs)


def r2_from(statistics: ColumnStatistics) -> float:
    """The mean R² over the targets, from `error_statistics`."""
    return r2(np.split(np.hypot(statistics.deviation, statistics.mean), 2)[1], np.split(statistics.deviation, 2)[0])


def r2(error: Floats, spread: Floats) -> float:
    """The mean over targets, from root mean squares. A constant target scores 1 if it is met exactly, and else 0."""
    with np.errstate(all="ignore"):
        return float(np.where(spread > 0, 1 - (error / spread) ** 2, error == 0).mean())
