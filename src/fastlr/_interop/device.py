"""Arrays on a GPU or another device: blocks of rows are summarised where they live, and only the sums travel."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from math import inf
from operator import add
from typing import Any

import numpy as np

from fastlr._core import routes
from fastlr._core.data import EPSILON, Floats
from fastlr._core.folds import contiguous_folds
from fastlr._core.memory import refuse_huge_square
from fastlr._core.moments.factor import TableFactor
from fastlr._core.moments.reading import TABLE_COPIES, accurate_moments, residual_directions
from fastlr._core.moments.table import MomentTable
from fastlr._core.precision import CLOSEST_FIT, CLOSEST_FLOAT64_FIT, FAR_FOR_PRODUCTS, INVERTIBLE, WELL_CONDITIONED
from fastlr._inputs.arrays import as_array
from fastlr._inputs.data import as_dataset, as_targets, as_weights
from fastlr._kernels import is_in_range, rebuild_columns, translate_means

try:
    from array_api_compat import array_namespace
except ImportError as error:
    raise ImportError("Arrays on a device need array-api-compat. Install it, or fastlr's extra 'device'.") from error

BLOCK_CELLS = 1 << 25
# Products are summed over this many rows at a time, and then over those sums, so rounding does not grow with the rows.
_RUN = 1024
_SAMPLE = 1024  # rows from which the means are guessed


def fold_tables(X: Any, y: Any, sample_weight: Any, n_folds: int) -> list[MomentTable] | None:
    """The table of each contiguous fold. None for input that is not plainly valid, which the host then refuses."""
    refuse_huge_square(X.shape[1], TABLE_COPIES)
    try:
        rows = _Rows.of(X, y, sample_weight)
        spans: list[Any] = [range(X.shape[0])]
        if n_folds > 1:
            spans = [fold.test for fold in contiguous_folds(X.shape[0], n_folds)]
        parts = [replace(rows, span=span) for span in spans]
        return [part.summarise() or part.summarise_on_host() for part in parts]
    except ValueError:
        return None


def predict(X: Any, coef: Floats, intercept: Any) -> Any | None:
    """None if the device has no float64, or X is not plainly valid."""
    X, xp = _constant(X), array_namespace(X)
    if not (_is_real(xp, X) and _has_float64(xp, X)):
        return None
    weights, offset = (
        _beside(X, np.array(values, np.float64, order="C")) for values in (np.transpose(coef), intercept)
    )
    step, n_rows = max(1, BLOCK_CELLS // X.shape[1]), X.shape[0]
    blocks = (X[start : min(start + step, n_rows), :] for start in range(0, n_rows, step))
    predictions = xp.concat([xp.astype(block, xp.float64, copy=False) @ weights + offset for block in blocks])
    return predictions if bool(xp.all(xp.isfinite(predictions))) else None


@dataclass(frozen=True)
class _Rows:
    """Y is 2-D. It and the weights may be on the host, and then go to the device a block at a time."""

    xp: Any
    X: Any
    Y: Any
    weights: Any | None
    span: range

    @classmethod
    def of(cls, X: Any, y: Any, sample_weight: Any) -> "_Rows":
        xp, n_rows = array_namespace(X), X.shape[0]

        def is_beside(values: Any) -> bool:
            return type(values) is type(X) and values.device == X.device and values.ndim > 0 and _is_real(xp, values)

        y = _constant(y) if is_beside(y) else as_targets(y)
        weights = sample_weight
        if weights is not None:
            weights = _constant(weights) if is_beside(weights) else as_weights(weights, n_rows, allow_all_zero=True)
        is_paired = y.ndim <= 2 and y.shape[0] == n_rows and (weights is None or tuple(weights.shape) == (n_rows,))
        if not (_is_real(xp, X) and is_paired and all(y.shape)):
            raise ValueError
        return cls(xp, _constant(X), y[:, None] if y.ndim == 1 else y, weights, range(n_rows))

    def summarise(self) -> MomentTable | None:
        """None where float64 sums cannot give the accuracy of `accurate_moments`."""
        if not _has_float64(self.xp, self.X):
            return None
        with np.errstate(all="ignore"):
            shift = self._guess_means()
            table = self._sum_about(shift)
            if (np.abs(table.mean) > FAR_FOR_PRODUCTS * table.std).any():
                shift = shift + table.mean
                table = self._sum_about(shift)
            is_centred = (np.abs(table.mean) <= FAR_FOR_PRODUCTS * table.std).all()
            if not (table.n_rows and is_centred and is_in_range(table.cells, False)):
                return None
            if self._has_underflowed(table, shift) or not self._repair(table, shift):
                return None
        translate_means(table.cells, shift)
        return table if is_in_range(table.cells, False) else None

    def summarise_on_host(self) -> MomentTable:
        blocks = (as_dataset(*self._select(rows), allow_all_zero=True) for rows in self._slices())
        return reduce(add, (accurate_moments(block, None) for block in blocks))

    @property
    def _run(self) -> int:
        """Long enough for the runs' products to take less memory than their rows."""
        return max(_RUN, 8 * self.X.shape[1])

    def _slices(self) -> Iterator[slice]:
        """Whole numbers of runs, and last what is left."""
        start, stop = self.span.start, self.span.stop
        step = max(1, BLOCK_CELLS // (self.X.shape[1] + self.Y.shape[1]) // self._run) * self._run
        while start < stop:
            count = min(step, (stop - start) // self._run * self._run) or stop - start
            yield slice(start, start + count)
            start += count

    def _select(self, rows: slice) -> tuple[Any, Any, Any | None]:
        return self.X[rows, :], self.Y[rows, :], None if self.weights is None else self.weights[rows]

    def _widened(self, values: Any, copy: bool) -> Any:
        if isinstance(values, np.ndarray):
            return _beside(self.X, values.astype(np.float64))
        return self.xp.astype(values, self.xp.float64, copy=copy)

    def _guess_means(self) -> Floats:
        """Exact for a constant column."""
        sample = slice(self.span.start, self.span.stop, 1 + len(self.span) // _SAMPLE)
        values = np.hstack([_on_host(self._widened(part, False)) for part in self._select(sample)[:2]])
        return values[0] + (values - values[0]).mean(axis=0)

    def _totals(self, sums_of: Any, shift: Floats) -> list[Floats]:
        """Adds up sums_of(X, Y, root) over the blocks, each shifted and times the root of its weights, in runs."""
        xp, p = self.xp, self.X.shape[1]
        shifts = _beside(self.X, shift[:p]), _beside(self.X, shift[p:])

        def of_block(rows: slice) -> list[Any]:
            *parts, weights = self._select(rows)
            count = rows.stop - rows.start
            runs = (max(1, count // self._run), min(count, self._run), -1)
            if weights is None:
                root = xp.ones((count, 1), dtype=xp.float64, device=self.X.device)
            else:
                root = xp.sqrt(self._widened(weights, False))[:, None]
            for k, means in enumerate(shifts):
                parts[k] = self._widened(parts[k], True)
                parts[k] -= means
                if weights is not None:
                    parts[k] *= root
            return [xp.sum(sums, axis=0) for sums in sums_of(*(xp.reshape(part, runs) for part in (*parts, root)))]

        totals = reduce(lambda first, second: list(map(add, first, second)), map(of_block, self._slices()))
        return [_on_host(total) for total in totals]

    def _sum_about(self, shift: Floats) -> MomentTable:
        """The table of the shifted rows."""
        xp = self.xp

        def sums_of(X: Any, Y: Any, root: Any) -> list[Any]:
            is_counted = root != 0
            logs = 2 * xp.log(xp.where(is_counted, root, xp.ones_like(root)))
            by_row = Y * Y, root * root, logs, xp.astype(is_counted, xp.float64)
            return [X.mT @ X, X.mT @ Y, root.mT @ X, root.mT @ Y, *(xp.sum(values, axis=1) for values in by_row)]

        gram, cross, x_sums, y_sums, y_squares, weight, log_weight, n_rows = self._totals(sums_of, shift)
        eps = xp.finfo(self.X.dtype).eps if self.X.dtype in (xp.float32, getattr(xp, "float16", xp.float32)) else 0
        rounding = np.full(len(gram), 2.0**-23 if "bfloat" in str(self.X.dtype) else float(eps) or EPSILON)
        sums = np.append(x_sums, y_sums)
        table = MomentTable.of_sums(np.hstack([gram, cross]), y_squares, sums, weight[0], log_weight[0], rounding)
        table.n_rows, table.route = int(n_rows[0]), routes.DEVICE_SUMS
        return table

    def _has_underflowed(self, table: MomentTable, shift: Floats) -> bool:
        """Whether a column that seems to be constant has only lost its tiny squares."""
        if not (is_flat := (table.squares == 0) & (np.abs(shift) < 1e-70)).any():
            return False
        xp = self.xp
        sizes = self._totals(lambda X, Y, _: [xp.linalg.vector_norm(part, axis=1, ord=inf) for part in (X, Y)], shift)
        return bool(np.concatenate(sizes)[is_flat].any())

    def _repair(self, table: MomentTable, shift: Floats) -> bool:
        """Rebuilds the targets' moments from their residuals where they need it. False if that is not enough."""
        factor, p = TableFactor(table, None), table.n_features
        if factor.condition >= INVERTIBLE or factor.doubtful():
            return False
        if (closest := factor.closeness().min()) < CLOSEST_FLOAT64_FIT:
            return False
        if factor.condition < WELL_CONDITIONED and closest > CLOSEST_FIT:
            return True
        targets = np.flatnonzero(table.squares[p:])
        directions = np.zeros((table.n_targets, p + 1))
        padded = residual_directions(table, factor, p + targets)
        directions[targets] = padded[:, : p + 1]
        slopes, constants = _beside(self.X, directions[:, :p].T.copy()), _beside(self.X, directions[:, p].copy())

        def sums_of(X: Any, Y: Any, root: Any) -> list[Any]:
            residuals = Y + X @ slopes + root * constants
            return [residuals.mT @ X, residuals.mT @ root, self.xp.sum(residuals * Y, axis=1)]

        with_x, with_ones, with_y = self._totals(sums_of, shift)
        products = np.zeros((1, 2, *padded.shape))
        products[0, 0, :, : p + 1] = np.hstack([with_x, with_ones])[targets]
        products[0, 0, np.arange(len(targets)), p + 1 + targets] = with_y[targets]
        rebuild_columns(table.cells, p + targets, padded, products)
        return True


def _constant(values: Any) -> Any:
    """PyTorch would otherwise keep every block, for a gradient."""
    return values.detach() if hasattr(values, "detach") else values


def _is_real(xp: Any, values: Any) -> bool:
    return bool(xp.isdtype(values.dtype, ("bool", "integral", "real floating")))


def _has_float64(xp: Any, X: Any) -> bool:
    return "float64" in xp.__array_namespace_info__().dtypes(device=X.device, kind="real floating")


def _beside(X: Any, values: Floats) -> Any:
    xp = array_namespace(X)
    return xp.asarray(values, dtype=xp.float64, device=X.device)


def _on_host(values: Any) -> Floats:
    return np.array(as_array(values, "X"))
