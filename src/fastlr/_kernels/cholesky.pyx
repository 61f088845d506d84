"""Cholesky factorisation in float64 that sets nearly dependent columns aside instead of failing.

The factor R is upper triangular, with RᵀR = G. A column that is set aside gets infinity on the diagonal and
zeros beside it, so every solve gives it a coefficient of zero.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from fastlr._kernels.gram cimport GROUP, Lookahead, Region, add_products
from fastlr._kernels.matrix cimport STRIP, Panel, cell, padded
from fastlr._kernels.simd cimport axpy, dot
from fastlr._kernels.table cimport Table, products, view

import numpy as np

cdef Lookahead NO_LOOKAHEAD = Lookahead(NULL, 0)


def scaled_copy(object array, const double[::1] inverse_norms):
    """The upper triangle of a table's cross-products, scaled on both sides and padded to whole strips."""
    cdef Table table = view(array)
    cdef Py_ssize_t i, j, p = table.features
    result = np.zeros((padded(p), padded(p) | STRIP))  # an odd number of strips spreads rows over the cache
    cdef double[:, ::1] gram = result
    with nogil:
        for i in range(p):
            for j in range(i, p):
                gram[i, j] = products(table, i).hi[j] * inverse_norms[i] * inverse_norms[j]
    return result


def factor_rows(
    double[:, ::1] gram, Py_ssize_t size, Py_ssize_t start, Py_ssize_t stop, double tolerance, double[::1] pivots
):
    """Turns rows start to stop into rows of R, given that earlier rows have been eliminated from them."""
    cdef Py_ssize_t i, k, bottom, top = start, stride = gram.shape[1]
    cdef Panel done = Panel(&gram[start, 0], stride, STRIP)
    cdef double scale
    with nogil:
        while top < stop:
            bottom = min(top + STRIP, stop)
            add_products(
                done, done, top - start, Region(top, bottom, top, size, True), -1.0, &gram[0, 0], stride, NO_LOOKAHEAD
            )
            for i in range(top, bottom):
                for k in range(top, i):
                    axpy(-gram[k, i], &gram[k, top], &gram[i, top], padded(size) - top)
                pivots[i] = gram[i, i]
                scale = 1.0 / sqrt(pivots[i]) if pivots[i] > tolerance else 0.0
                for k in range(top, size):
                    gram[i, k] = gram[i, k] * scale if k > i else 0.0
            top = bottom
        for i in range(start, stop):
            gram[i, i] = sqrt(pivots[i]) if pivots[i] > tolerance else INFINITY


def pack_rows(const double[:, ::1] factor, Py_ssize_t start, Py_ssize_t stop, double[::1] buffer):
    """Copies finished rows into strips for `eliminate`. The buffer holds one row more than that."""
    cdef Panel panel = Panel(&buffer[0], STRIP, (stop - start + 1) * STRIP)
    cdef Py_ssize_t i, strip
    with nogil:
        for i in range(start, stop):
            for strip in range(stop // STRIP, factor.shape[0] // STRIP):
                memcpy(cell(panel, i - start, strip * STRIP), &factor[i, strip * STRIP], STRIP * sizeof(double))


def eliminate(
    double[:, ::1] gram, Py_ssize_t size, Py_ssize_t start, Py_ssize_t stop, double[::1] buffer, Py_ssize_t left
):
    """Takes the packed rows start to stop out of the later rows, in GROUP_COLUMNS columns from `left` on."""
    cdef Panel panel = Panel(&buffer[0], STRIP, (stop - start + 1) * STRIP)
    cdef Py_ssize_t right = min(left + GROUP, size)
    with nogil:
        add_products(
            panel, panel, stop - start, Region(stop, right, left, right, True), -1.0,
            &gram[0, 0], gram.shape[1], NO_LOOKAHEAD,
        )


GROUP_COLUMNS = GROUP


cdef void back_substitute(const double[:, ::1] factor, double* x, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size - 1, -1, -1):
        x[i] = (x[i] - dot(&factor[i, i] + 1, x + i + 1, size - i - 1)) / factor[i, i]


cdef void solve_one(const double[:, ::1] factor, double* x, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        x[i] /= factor[i, i]
        axpy(-x[i], &factor[i, i] + 1, x + i + 1, size - i - 1)
    back_substitute(factor, x, size)


def solve(const double[:, ::1] factor, double[:, ::1] vectors):
    """Replaces each row b of `vectors` by G⁻¹b."""
    cdef Py_ssize_t row
    with nogil:
        for row in range(vectors.shape[0]):
            solve_one(factor, &vectors[row, 0], vectors.shape[1])


cdef void fill_with_noise(double* x, Py_ssize_t size, uint64_t seed) noexcept nogil:
    """Fixed pseudo-random numbers of unit variance, which no structure in the data is orthogonal to."""
    cdef Py_ssize_t i
    for i in range(size):
        seed = (seed ^ (seed >> 29)) * 6364136223846793005ULL + 1442695040888963407ULL
        x[i] = (<double>(seed >> 11) * 2.0 ** -52 - 1.0) * sqrt(3.0)


def estimate_inverse_norm(const double[:, ::1] factor, Py_ssize_t size):
    """‖G⁻¹‖₂ over the columns that were kept, from below, by inverse iteration."""
    cdef double[::1] x = np.empty(size)
    cdef double before, after
    with nogil:
        fill_with_noise(&x[0], size, 1)
        back_substitute(factor, &x[0], size)
        solve_one(factor, &x[0], size)
        before = dot(&x[0], &x[0], size)
        solve_one(factor, &x[0], size)
        after = dot(&x[0], &x[0], size)
    return sqrt(after / before) if before != 0 else 1.0


def estimate_inverse_diagonal(const double[:, ::1] factor, Py_ssize_t size):
    """The diagonal of G⁻¹ to within a small factor, as the variance of R⁻¹ times noise."""
    cdef double[::1] x = np.empty(size)
    result = np.zeros(size)
    cdef double[::1] diagonal = result
    cdef Py_ssize_t i, probe
    with nogil:
        for probe in range(8):
            fill_with_noise(&x[0], size, probe + 1)
            back_substitute(factor, &x[0], size)
            for i in range(size):
                diagonal[i] += x[i] * x[i] / 8
    return result
