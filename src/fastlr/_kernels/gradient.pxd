cdef class Gradient:
    cdef Py_ssize_t size  # of a point, and of its sums

    cdef int evaluate(self, const double* point, double* sums) except -1 nogil
