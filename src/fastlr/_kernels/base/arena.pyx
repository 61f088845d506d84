"""Work space for kernels. Each buffer is an allocation of its own, so that a sanitizer sees an overrun."""

cdef enum:
    MOST_BUFFERS = 32


cdef class Arena:
    """Hands out zeroed buffers, which live as long as it does."""

    cdef (void*)[MOST_BUFFERS] buffers
    cdef int count

    def __dealloc__(self):
        cdef int k
        for k in range(self.count):
            PyMem_Free(self.buffers[k])

    cdef void* zeros(self, Py_ssize_t count, size_t item_size) except NULL:
        cdef void* buffer = PyMem_Calloc(count, item_size) if self.count < MOST_BUFFERS else NULL
        if not buffer:
            raise MemoryError(f"Cannot allocate {count * item_size:,} bytes of work space.")
        self.buffers[self.count] = buffer
        self.count += 1
        return buffer

    cdef double* doubles(self, Py_ssize_t count) except NULL:
        return <double*>self.zeros(count, sizeof(double))

    cdef Planes planes(self, Py_ssize_t count) except *:
        return Planes(self.doubles(count), self.doubles(count))
