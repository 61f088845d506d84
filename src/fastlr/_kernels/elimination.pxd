from fastlr._kernels.arena cimport Arena
from fastlr._kernels.double_double cimport Planes, dd
from fastlr._kernels.pulse cimport Pulse
from fastlr._kernels.table cimport Table

cdef struct Place:
    # A column of the table, at its place in the order of elimination.
    Py_ssize_t column
    Py_ssize_t slot  # its row in `coefs`, and in the arrays of `resume`
    Py_ssize_t depth  # the leading places that it has been regressed on
    dd leftover  # its residual sum of squares on the basic features
    double faint_leftover  # the same on the features that only the input's rounding made dependent too
    double noise
    bint is_dependent


cdef class Elimination:
    cdef readonly Py_ssize_t rank
    cdef public double margin
    cdef Py_ssize_t features, targets, settled
    cdef Table table
    cdef Arena arena
    cdef Pulse pulse
    cdef object owners
    cdef Place* places
    cdef Planes multipliers, coefs, settled_coefs, settled_products
    cdef double* inverse_diagonal
    cdef double* settled_inverse_diagonal
    cdef double* scratch

    cdef Planes coef(self, Py_ssize_t place) noexcept nogil
    cdef Planes multipliers_of(self, Py_ssize_t pivot) noexcept nogil
    cdef int decide(self, Table table, const double* rounding, Py_ssize_t freedom) except -1 nogil
    cdef void begin(self, const double* rounding) noexcept nogil
    cdef int pivot_while_clear(self) except -1 nogil
    cdef void regress(self, Py_ssize_t place) noexcept nogil
    cdef double noise_of(self, Py_ssize_t place) noexcept nogil
    cdef void pivot_on(self, Py_ssize_t place) noexcept nogil
    cdef void start_row(self, Py_ssize_t place, Py_ssize_t k) noexcept nogil
    cdef int has_faint_signal(self, Py_ssize_t freedom) except -1 nogil
    cdef void drop_stray_entries(self, Py_ssize_t place) noexcept nogil
    cdef void write_variances(self, double* variances) noexcept nogil
