"""Weighted means of every column of a float64 array, for X too wide for a table of moments."""

from fastlr._kernels.simd cimport LANES, fmadd, lane_sum, load, load_first, splat, vec

import numpy as np


def column_means(const double[:, :] values, const double[::1] shares):
    """Σᵢ shares[i]·values[i, j], and the same for the squares. The array is in C or Fortran order."""
    cdef Py_ssize_t i, j, n = values.shape[0], p = values.shape[1]
    result = np.zeros((2, p))
    cdef double[:, ::1] sums = result
    with nogil:
        if values.strides[1] == sizeof(double) or p == 1:
            for i in range(n):
                add_row(&values[i, 0], shares[i], &sums[0, 0], &sums[1, 0], p)
        else:
            for j in range(p):
                sum_column(&values[0, j], &shares[0], &sums[0, j], &sums[1, j], n)
    return result[0], result[1]


cdef inline void add_row(
    const double* row, double share, double* means, double* squares, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t j
    cdef double value
    for j in range(count):
        value = row[j]
        means[j] += share * value
        squares[j] += share * value * value


cdef inline void sum_column(
    const double* column, const double* shares, double* mean, double* square, Py_ssize_t count
) noexcept nogil:
    cdef int tail = count % LANES
    cdef Py_ssize_t i = count - tail
    cdef vec values = load_first(column + i, tail)
    cdef vec weighted = values * load_first(shares + i, tail)
    cdef vec means = weighted, squares = weighted * values
    i = 0
    while i + LANES <= count:
        values = load(column + i)
        weighted = values * load(shares + i)
        means = means + weighted
        squares = fmadd(weighted, values, squares)
        i += LANES
    mean[0], square[0] = lane_sum(means), lane_sum(squares)
