from fastlr._kernels.double_double cimport Planes
from fastlr._kernels.table cimport Table

cdef enum State:
    PENDING
    BASIC  # swept: the feature is part of the regression
    DEPENDENT  # a combination of the basic features, up to rounding


cdef class Sweeper:
    cdef readonly Py_ssize_t rank
    cdef Py_ssize_t features, targets, n_candidates
    cdef Table table
    cdef object owner
    cdef void* memory
    cdef Planes vectors, leftovers
    cdef double* noise
    cdef double* inverse_diagonal
    cdef Py_ssize_t* columns
    cdef Py_ssize_t* states

    cdef Planes vector(self, Py_ssize_t position) noexcept nogil
    cdef void load_table(self, Table table, const double* rounding) noexcept nogil
    cdef double noise_of(self, Py_ssize_t position) noexcept nogil
    cdef bint step(self) noexcept nogil
    cdef void isolate_null_vectors(self) noexcept nogil
    cdef void project_out_null_vectors(self, const double* metric) noexcept nogil
    cdef void write_fit(self, double* coef, double* intercept, double* residual_squares) noexcept nogil
    cdef void eliminate(self, Table table, const double* rounding) noexcept nogil
    cdef void write_variances(self, double* variances) noexcept nogil
