"""Loops that treat each column on its own: the sums behind its mean and variance, and its scaling.

Every inner loop is element-wise, with one accumulator per position, so the compiler vectorises it.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from fastlr._kernels.matrix cimport STRIP, Matrix, Rows, part_of
from fastlr._kernels.simd cimport real

import numpy as np

cdef enum:
    BATCH = 128

cdef enum:
    WEIGHT
    SUM
    SQUARES
    PEAK
    N_SUMS

ctypedef fused index:
    int32_t
    int64_t

ctypedef fused result:
    float
    double


def dense_sums(Matrix X, const double[::1] weights, const double[::1] shift, Py_ssize_t start, Py_ssize_t stop):
    """Σw, Σw·d, Σw·d² and max|d| of each column over some rows, where d = x − shift. NaN has weight 0."""
    totals = np.zeros((N_SUMS, X.n_columns))
    cdef double[:, ::1] sums = totals
    cdef const double* weight = NULL
    cdef Rows rows = Rows(start, stop - start, NULL)
    cdef bint by_rows = has_long_rows(X)
    cdef bint single = by_rows and X.blocks[0].itemsize == sizeof(float)
    cdef Py_ssize_t j
    if weights is not None:
        weight = &weights[0]
    with nogil:
        if single:
            sum_rows(<const float*>X.columns[0].data, X, rows, weight, &shift[0], &sums[0, 0])
        elif by_rows:
            sum_rows(<const double*>X.columns[0].data, X, rows, weight, &shift[0], &sums[0, 0])
        else:
            for j in range(X.n_columns):
                sum_column(X, j, rows, weight, shift[j], &sums[0, j])
    return totals


def sparse_sums(
    const double[::1] values,
    const index[::1] indices,
    const index[::1] starts,
    bint by_rows,
    const double[::1] weights,
    const double[::1] shift,
    const double[::1] factors,
):
    """As `dense_sums`, over the stored entries of a CSR (`by_rows`) or CSC matrix, with d = x·factor − shift.

    Two more rows give the number and the weight of the entries of positive weight, NaN included.
    """
    totals = np.zeros((shift.shape[0], N_SUMS + 2))
    cdef double[:, ::1] sums = totals
    cdef Py_ssize_t line, entry, j
    cdef double weight = 1.0
    with nogil:
        for line in range(starts.shape[0] - 1):
            for entry in range(starts[line], starts[line + 1]):
                j = indices[entry] if by_rows else line
                if weights is not None:
                    weight = weights[line if by_rows else indices[entry]]
                add(values[entry] * factors[j] - shift[j], weight, &sums[j, 0], 1)
                sums[j, N_SUMS] += weight > 0
                sums[j, N_SUMS + 1] += weight
    return totals.T


def shift_and_divide(
    Matrix X, const double[::1] shift, const double[::1] scale, result[:, :] out, Py_ssize_t start, Py_ssize_t stop
):
    """out = (X − shift)/scale in float64, on some rows. Returns whether X holds an infinity there."""
    cdef Rows rows = Rows(start, stop - start, NULL)
    cdef bint by_rows = has_long_rows(X) and out.strides[1] == sizeof(result)
    cdef bint single = by_rows and X.blocks[0].itemsize == sizeof(float)
    cdef Py_ssize_t i, j, width = X.n_columns
    cdef const char* row
    cdef int64_t infinite = 0
    with nogil:
        if by_rows:
            for i in range(start, stop):
                row = X.columns[0].data + i * X.columns[0].stride
                if single:
                    infinite |= scale_run(<const float*>row, &shift[0], &scale[0], 1, width, &out[i, 0], 1)
                else:
                    infinite |= scale_run(<const double*>row, &shift[0], &scale[0], 1, width, &out[i, 0], 1)
        else:
            for j in range(width):
                infinite |= scale_column(X, j, rows, shift[j], scale[j], &out[0, j], out.strides[0] // sizeof(result))
    return infinite != 0


cdef inline bint has_long_rows(Matrix X) noexcept:
    return X.n_contiguous == X.n_columns >= STRIP


cdef inline void add(double deviation, double weight, double* sums, Py_ssize_t spacing) noexcept nogil:
    cdef double counted = weight if deviation == deviation else 0.0
    cdef double d = deviation if counted > 0 else 0.0
    cdef double peak = sums[PEAK * spacing]
    sums[WEIGHT * spacing] += counted
    sums[SUM * spacing] += counted * d
    sums[SQUARES * spacing] += counted * d * d
    sums[PEAK * spacing] = fabs(d) if fabs(d) > peak else peak


cdef void sum_rows(
    const real* first, Matrix X, Rows rows, const double* weights, const double* shift, double* sums
) noexcept nogil:
    cdef double[N_SUMS * BATCH] partial
    cdef Py_ssize_t i, j, k, count, left = 0, width = X.n_columns
    cdef const real* row
    cdef double weight
    while left < width:
        count = min(BATCH, width - left)
        memset(partial, 0, sizeof(partial))
        for i in range(rows.start, rows.start + rows.count):
            row = <const real*>(<const char*>first + i * X.columns[0].stride) + left
            weight = weights[i] if weights else 1.0
            for j in range(count):
                add(row[j] - shift[left + j], weight, partial + j, BATCH)
        for k in range(<int>N_SUMS):
            for j in range(count):
                sums[k * width + left + j] = partial[k * BATCH + j]
        left += BATCH


cdef void sum_column(
    Matrix X, Py_ssize_t column, Rows rows, const double* weights, double shift, double* sums
) noexcept nogil:
    cdef double[N_SUMS * BATCH] partial
    cdef double[BATCH] buffer
    cdef const double* values
    cdef Py_ssize_t i, k, offset = 0, width = X.n_columns
    cdef Rows batch
    memset(partial, 0, sizeof(partial))
    while offset < rows.count:
        batch = part_of(rows, offset, BATCH)
        values = X.read(column, batch, buffer)
        for i in range(batch.count):
            add(values[i] - shift, weights[batch.start + i] if weights else 1.0, partial + i, BATCH)
        offset += BATCH
    for i in range(min(rows.count, BATCH)):
        for k in range(<int>PEAK):
            sums[k * width] += partial[k * BATCH + i]
        sums[PEAK * width] = max(sums[PEAK * width], partial[PEAK * BATCH + i])


cdef inline int64_t scale_run(
    const real* values,
    const double* shift,
    const double* scale,
    Py_ssize_t step,
    Py_ssize_t count,
    result* out,
    Py_ssize_t out_step,
) noexcept nogil:
    """`step` is 1 along a row, where each value has its own shift and scale, and 0 along a column."""
    cdef Py_ssize_t i
    cdef int64_t infinite = 0
    for i in range(count):
        infinite |= fabs(values[i]) == INFINITY
        out[i * out_step] = <result>((values[i] - shift[i * step]) / scale[i * step])
    return infinite


cdef int64_t scale_column(
    Matrix X, Py_ssize_t column, Rows rows, double shift, double scale, result* out, Py_ssize_t out_step
) noexcept nogil:
    cdef double[BATCH] buffer
    cdef const double* values
    cdef Py_ssize_t offset = 0
    cdef int64_t infinite = 0
    cdef Rows batch
    while offset < rows.count:
        batch = part_of(rows, offset, BATCH)
        values = X.read(column, batch, buffer)
        infinite |= scale_run(values, &shift, &scale, 0, batch.count, out + batch.start * out_step, out_step)
        offset += BATCH
    return infinite
