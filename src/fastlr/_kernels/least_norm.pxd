from fastlr._kernels.double_double cimport Planes, dd
from fastlr._kernels.elimination cimport Elimination


cdef class LeastNorm(Elimination):
    cdef readonly bint is_marginal
    cdef Planes basis, lengths, trial, projected
    cdef Py_ssize_t n_basis
    cdef bint spans_rows
    cdef double* metric
    cdef double* gradient

    cdef int write_fit(self, const double* units, double* coef, double* intercept, double* objective) except -1 nogil
    cdef bint leans_on_noise(self, Py_ssize_t target) noexcept nogil
    cdef int build_basis(self) except -1 nogil
    cdef void add_to_basis(self) noexcept nogil
    cdef void take_out_basis(self, Planes vector, bint keeps_sum) noexcept nogil
    cdef void load_trial(self, Py_ssize_t target, bint projects) noexcept nogil
    cdef bint judge_trial(self, Py_ssize_t target, double* coef, double* intercept, double* objective) noexcept nogil
    cdef double predict_rounding(self, const double* coef, Py_ssize_t count) noexcept nogil
