cdef enum:
    BATCH = 16  # the most rows that one call of `extend` takes


cdef class ActiveFactor:
    cdef Py_ssize_t size, capacity
    cdef double* entries
    cdef double* reciprocals  # of the diagonal
    cdef double* rotations
    cdef object memory

    cdef int reserve(self, Py_ssize_t capacity) except -1
    cdef Py_ssize_t extend(self, Py_ssize_t count, double* right_side) noexcept nogil
    cdef void accept(self, double pivot) noexcept nogil
    cdef void back_substitute(self, double* values) noexcept nogil
    cdef void remove(self, Py_ssize_t position, double* solved) noexcept nogil


cdef inline Py_ssize_t row_start(Py_ssize_t row) noexcept nogil:
    """Rows of the triangle follow one another, each padded to whole cache lines."""
    cdef Py_ssize_t lines = (row >> 3) + 1
    return 8 * lines * (4 * (lines - 1) + (row & 7))


cdef inline double* row_of(ActiveFactor factor, Py_ssize_t row) noexcept nogil:
    return factor.entries + row_start(row)
