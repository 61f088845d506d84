"""Weighted means and spreads of columns, and copies of columns scaled to unit norm.

`root_weights` are the square roots of weights that sum to 1. They multiply before anything is squared, so a
row of weight 0 counts for nothing whatever finite values it holds.
"""

from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t, int64_t

from fastlr._kernels.matrix cimport Matrix, Rows
from fastlr._kernels.simd cimport dot

cdef enum:
    SEGMENT = 1024

ctypedef fused index:
    int32_t
    int64_t


def sum_down_columns(
    Matrix matrix, const double[::1] shift, const double[::1] root_weights, double[:, ::1] sums,
    Py_ssize_t first, Py_ssize_t last,
):
    """Adds the weighted sums of x - shift and of its square to sums[0] and sums[1], for columns first to last."""
    cdef double[SEGMENT] buffer
    cdef const double* values
    cdef const double* roots
    cdef double offset
    cdef Rows rows = Rows(0, 0, NULL)
    cdef Py_ssize_t i, j
    with nogil:
        while rows.start < matrix.n_rows:
            rows.count = min(<Py_ssize_t>SEGMENT, matrix.n_rows - rows.start)
            roots = &root_weights[rows.start]
            for j in range(first, last):
                values, offset = matrix.read(j, rows, buffer), shift[j]
                for i in range(rows.count):
                    buffer[i] = (values[i] - offset) * roots[i]
                sums[0, j] += dot(roots, buffer, rows.count)
                sums[1, j] += dot(<const double*>buffer, buffer, rows.count)
            rows.start += SEGMENT


def sum_across_rows(
    Matrix transposed, const double[::1] shift, const double[::1] root_weights, double[:, ::1] sums,
    Py_ssize_t first, Py_ssize_t last,
):
    """`sum_down_columns` for row-major X, from its transpose."""
    cdef double[4][SEGMENT] buffers
    cdef (const double*)[4] values
    cdef double[4] roots
    cdef double[SEGMENT] totals, squares
    cdef const double* offsets
    cdef double deviation
    cdef Rows columns = Rows(first, 0, NULL)
    cdef Py_ssize_t i, j, n_rows = transposed.n_columns
    cdef int a
    with nogil:
        while columns.start < last:
            columns.count = min(<Py_ssize_t>SEGMENT, last - columns.start)
            offsets = &shift[columns.start]
            for j in range(columns.count):
                totals[j] = squares[j] = 0.0
            for i in range(0, n_rows, 4):
                for a in range(4):
                    values[a] = transposed.read(min(i + a, n_rows - 1), columns, buffers[a])
                    roots[a] = root_weights[i + a] if i + a < n_rows else 0.0
                for j in range(columns.count):
                    for a in range(4):
                        deviation = (values[a][j] - offsets[j]) * roots[a]
                        totals[j] += deviation * roots[a]
                        squares[j] += deviation * deviation
            for j in range(columns.count):
                sums[0, columns.start + j] += totals[j]
                sums[1, columns.start + j] += squares[j]
            columns.start += SEGMENT


def copy_columns(
    Matrix matrix, const Py_ssize_t[::1] columns, const double[:, ::1] transform, const double[::1] root_weights,
    double[:, ::1] out, const Py_ssize_t[::1] places, const Py_ssize_t[::1] rows=None,
):
    """out[places[k]] = (column j - transform[0, j] - transform[1, j])·transform[2, j]·root_weights.

    Here j = columns[k]. The two shifts are a mean and what its rounding left. `rows` picks some rows.
    """
    cdef Py_ssize_t i, j, k, n_rows = out.shape[1]
    cdef Rows chosen = Rows(0, n_rows, NULL)
    cdef const double* values
    cdef const double* roots = &root_weights[0]
    cdef double* target
    cdef double shift, remainder, factor
    if rows is not None:
        chosen.index = &rows[0]
    with nogil:
        for k in range(columns.shape[0]):
            j, target = columns[k], &out[places[k], 0]
            shift, remainder, factor = transform[0, j], transform[1, j], transform[2, j]
            values = matrix.read(j, chosen, target)
            for i in range(n_rows):
                target[i] = (values[i] - shift - remainder) * roots[i] * factor


def scale_sparse_columns(
    const double[::1] values, const index[::1] rows, const index[::1] starts, const double[::1] root_weights,
    bint centre, double[::1] out, double[:, ::1] summary, Py_ssize_t first, Py_ssize_t last,
):
    """Weights and scales CSC columns first to last, so that each has unit norm, once centred if `centre`.

    summary[:, j] becomes the column's mean, standard deviation and root mean square. The deviation has lost
    digits if the other two are nearly equal.
    """
    cdef Py_ssize_t j, entry
    cdef double peak, unit, total, squares, value, spread, norm
    with nogil:
        for j in range(first, last):
            peak = total = squares = 0.0
            for entry in range(starts[j], starts[j + 1]):
                value = out[entry] = values[entry] * root_weights[rows[entry]]
                peak = max(peak, fabs(value))
                total += value * root_weights[rows[entry]]
                squares += value * value
            unit = 1.0
            if peak > 1e100 or 0 < peak < 1e-100:
                unit, squares = peak, 0.0
                for entry in range(starts[j], starts[j + 1]):
                    squares += (out[entry] / unit) * (out[entry] / unit)
            spread = unit * sqrt(max(squares - (total / unit) * (total / unit), 0.0))
            summary[0, j], summary[1, j], summary[2, j] = total, spread, unit * sqrt(squares)
            norm = spread if centre else summary[2, j]
            norm = 1 / norm if norm > 1e-300 else 0.0
            for entry in range(starts[j], starts[j + 1]):
                out[entry] *= norm
