"""One pass for the weighted location and spread of each column, which descent standardises by."""

cimport numpy as cnp
from libc.math cimport fabs, sqrt

from fastlr._kernels.matrix cimport Compressed, Matrix, Rows, part_of, sparse_column, sparse_start
from fastlr._kernels.simd cimport (
    LANES,
    fmadd,
    lane,
    lane_sum,
    load,
    load_first,
    load_first_real,
    prefetch,
    real,
    splat,
    store,
    vabs,
    vec,
    vmax,
)

import numpy as np

cdef enum:
    BATCH = 1024
    GROUP = 4  # rows that share one update of the sums
    AHEAD = 2048  # bytes between a read and its prefetch

cdef struct Sums:
    const double* origin
    const double* scale
    double* first
    double* second
    double* peak


def column_sums(
    Matrix sample,
    double weight_scale,
    const double[::1] origin,
    const double[::1] scale,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Σq·d, Σq·d² and max √q·|d| over rows start to stop, as three rows with an entry per column.

    q is the last column times `weight_scale`, and d is (value - origin)·scale for each other column. Only
    the stored entries of a sparse block count.
    """
    cdef Py_ssize_t i, column, offset = 0, width = sample.n_columns - 1
    result = np.zeros((3, width + <int>LANES))
    cdef double[:, ::1] table = result
    cdef Sums sums = Sums(&origin[0], &scale[0], &table[0, 0], &table[1, 0], &table[2, 0])
    cdef double[BATCH] buffer, roots
    cdef const double* weights
    cdef Rows rows
    with nogil:
        while start + offset < stop:
            rows = part_of(Rows(start, stop - start, NULL), offset, BATCH)
            weights = sample.read(width, rows, buffer)
            if sample.columns[width].stride:
                for i in range(rows.count):
                    roots[i] = sqrt(weights[i] * weight_scale)
            else:
                for i in range(rows.count):
                    roots[i] = sqrt(weights[0] * weight_scale)
            if sample.n_sparse:
                add_sparse(&sample.sparse, rows, roots, sums)
            elif sample.n_contiguous and sample.columns[0].kind == cnp.NPY_DOUBLE:
                add_rows(<const double*>sample.columns[0].data, sample, rows, roots, sums)
            elif sample.n_contiguous:
                add_rows(<const float*>sample.columns[0].data, sample, rows, roots, sums)
            for column in range(sample.n_sparse + sample.n_contiguous, width):
                add_column(sample.read(column, rows, buffer), column, rows.count, roots, sums)
            offset += BATCH
    return result[:, :width]


cdef void add_rows(const real* first, Matrix sample, Rows rows, const double* roots, Sums sums) noexcept nogil:
    """Rows that lie far apart go together, because memory serves several streams faster than one."""
    cdef Py_ssize_t i, stride = sample.columns[0].stride, apart = rows.count // GROUP
    cdef const char* start = <const char*>first + rows.start * stride
    for i in range(apart):
        add_group(<const real*>(start + i * stride), sample, roots + i, apart, GROUP, sums)
    for i in range(apart * GROUP, rows.count):
        add_group(<const real*>(start + i * stride), sample, roots + i, 0, 1, sums)


cdef inline void add_group(
    const real* row, Matrix sample, const double* roots, Py_ssize_t apart, int count, Sums sums
) noexcept nogil:
    cdef Py_ssize_t j = 0, width = sample.n_contiguous, stride = apart * sample.columns[0].stride
    cdef const real* source
    cdef vec first, second, peak, origin, scale, root, term
    cdef int k, lanes
    while j < width:
        lanes = <int>min(width - j, <Py_ssize_t>LANES)
        origin, scale = load_first(sums.origin + j, lanes), load_first(sums.scale + j, lanes)
        first, second, peak = load(sums.first + j), load(sums.second + j), load(sums.peak + j)
        for k in range(count):
            source = <const real*>(<const char*>(row + j) + k * stride)
            prefetch(<const char*>source + <int>AHEAD)
            root = splat(roots[k * apart])
            term = (load_first_real(source, lanes) - origin) * root * scale
            first, second, peak = fmadd(root, term, first), fmadd(term, term, second), vmax(peak, vabs(term))
        store(sums.first + j, first)
        store(sums.second + j, second)
        store(sums.peak + j, peak)
        j += LANES


cdef void add_column(
    const double* values, Py_ssize_t column, Py_ssize_t count, const double* roots, Sums sums
) noexcept nogil:
    cdef vec first = splat(0.0), second = first, peak = first, root, term
    cdef vec origin = splat(sums.origin[column]), scale = splat(sums.scale[column])
    cdef Py_ssize_t i = 0
    cdef int k, lanes
    while i < count:
        lanes = <int>min(count - i, <Py_ssize_t>LANES)
        prefetch(values + count + i)
        root = load_first(roots + i, lanes)
        term = (load_first(values + i, lanes) - origin) * root * scale
        first, second, peak = fmadd(root, term, first), fmadd(term, term, second), vmax(peak, vabs(term))
        i += LANES
    sums.first[column] += lane_sum(first)
    sums.second[column] += lane_sum(second)
    for k in range(LANES):
        sums.peak[column] = max(sums.peak[column], lane(peak, k))


cdef void add_sparse(const Compressed* X, Rows rows, const double* roots, Sums sums) noexcept nogil:
    cdef Py_ssize_t i, j, entry
    cdef double term
    for i in range(rows.count):
        for entry in range(sparse_start(X, rows.start + i), sparse_start(X, rows.start + i + 1)):
            j = sparse_column(X, entry)
            term = (X.values[entry] - sums.origin[j]) * roots[i] * sums.scale[j]
            sums.first[j] += roots[i] * term
            sums.second[j] += term * term
            sums.peak[j] = max(sums.peak[j], fabs(term))
