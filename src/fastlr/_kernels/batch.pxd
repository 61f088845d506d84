from fastlr._kernels.least_norm cimport LeastNorm
from fastlr._kernels.table cimport Table


cdef class Batch:
    cdef Py_ssize_t features
    cdef double alpha
    cdef bint fit_intercept, reports_errors
    cdef const double[::1] rounding
    cdef const Py_ssize_t[::1] n_obs
    cdef double[:, ::1] coef, std_err
    cdef double[::1] intercept, r2
    cdef short[::1] rank
    cdef unsigned char[::1] pending
    cdef object memory
    cdef double* system
    cdef double* means
    cdef double* pivot_column
    cdef double* results
    cdef Table table
    cdef LeastNorm solver

    cdef void solve_lanes(self, const double* sums, const double* shift, double penalty_scale) noexcept nogil
    cdef void solve_penalised(self, const double* sums, const double* shift, double penalty) noexcept nogil
    cdef bint write_lane(self, int lane, Py_ssize_t fit) noexcept nogil
    cdef int solve_exactly(self, Table table, bint underflowed, double penalty_scale, Py_ssize_t fit) except -1 nogil
    cdef void write_statistics(self, Py_ssize_t fit, double rss, double tss, Py_ssize_t rank) noexcept nogil


cdef inline Py_ssize_t triangle(Py_ssize_t size) noexcept nogil:
    """The cells in the first rows of a lower triangle, and so the place where the next row starts."""
    return size * (size + 1) // 2
