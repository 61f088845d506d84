from fastlr._kernels.matrix cimport STRIP, Matrix, Panel, Rows

cdef enum:
    BLOCK = 48  # rows at a time: a whole number of tiles on every tier


cdef class Projection:
    cdef Matrix X
    cdef Py_ssize_t rank
    cdef bint skips_zeros
    cdef const double[::1] shift, offset
    cdef const double[:, :, ::1] basis
    cdef const Py_ssize_t[::1] depths

    cdef object new_work_space(self)
    cdef double* project(self, Rows rows, Rows following, double* work) noexcept nogil
    cdef void project_sparse(self, Rows rows, double* coordinates) noexcept nogil


cdef object in_strips(object array)


cdef inline Panel by_rows(double* values) noexcept nogil:
    return Panel(values, BLOCK, STRIP)


cdef inline Panel strips(const double* values, Py_ssize_t depth) noexcept nogil:
    return Panel(<double*>values, STRIP, depth * STRIP)
