from fastlr._kernels.double_double cimport Planes

cdef enum:
    MOST_BUFFERS = 32


cdef class Arena:
    cdef (void*)[MOST_BUFFERS] buffers
    cdef int count

    cdef void* zeros(self, Py_ssize_t count, size_t item_size) except NULL
    cdef double* doubles(self, Py_ssize_t count) except NULL
    cdef Planes planes(self, Py_ssize_t count) except *
