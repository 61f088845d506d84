cdef class Pulse:
    cdef public bint cancelled
    cdef double work

    cdef int beat(self, double work) except -1 nogil
