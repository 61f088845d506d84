"""Work space for kernels, in buffers whose ends a sanitizer can see."""

cdef extern from *:
    enum: SANITIZED  # set by the build

cdef enum:
    CACHE_LINE = 64  # bytes
    ARENA_BYTES = 2048  # enough for the buffers of a small fit
    LARGE_BYTES = 1 << 17  # from which the system may supply fresh pages, which are already zero


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Arena:
    """Hands out buffers that start on a cache line, and that live as long as it does.

    The first small ones lie inside the arena itself, which saves allocating them. Large ones are NumPy arrays,
    which get huge pages. Under a sanitizer each is an allocation of exactly its own size.

    The C API's arena hands out memory that its caller has `lent` instead, and then never needs the GIL.
    """

    cdef char[ARENA_BYTES + CACHE_LINE] space
    cdef size_t used
    cdef tuple arrays  # the newest, and the pair before it
    cdef void** blocks  # the newest of the other buffers, which begins with the address of the one before
    cdef char* lent
    cdef size_t room  # of that memory

    def __dealloc__(self):
        cdef void** block
        while self.blocks:
            block, self.blocks = self.blocks, <void**>self.blocks[0]
            PyMem_RawFree(block)

    cdef void* allocate(self, size_t size, bint zeroed) except NULL nogil:
        cdef char* buffer = (self.lent if self.lent else cache_aligned(self.space)) + self.used
        if self.used + size > (self.room if self.lent else ARENA_BYTES) or (SANITIZED and not self.lent):
            if size < LARGE_BYTES and not (SANITIZED or self.lent):
                buffer = self.new_block(size)
                if buffer:
                    return memset(buffer, 0, size) if zeroed else buffer
            with gil:
                return self.new_array(size, zeroed)
        self.used += (size + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE
        # Python has zeroed the arena's own space.
        return memset(buffer, 0, size) if zeroed and self.lent else buffer

    cdef char* new_block(self, size_t size) noexcept nogil:
        """NULL if memory has run out."""
        cdef void** block = <void**>PyMem_RawMalloc(sizeof(void*) + CACHE_LINE + size)
        if not block:
            return NULL
        block[0] = self.blocks
        self.blocks = block
        return cache_aligned(<char*>(block + 1))

    cdef void* new_array(self, size_t size, bint zeroed) except NULL:
        if self.lent:
            raise SystemError("A kernel needs more work space than fastlr's C API has asked for.")
        cdef char* buffer
        cdef cnp.npy_intp length = size if SANITIZED else size + CACHE_LINE
        if zeroed:
            array = cnp.PyArray_ZEROS(1, &length, cnp.NPY_BYTE, 0)
        else:
            array = cnp.PyArray_EMPTY(1, &length, cnp.NPY_BYTE, 0)
        self.arrays = array, self.arrays
        buffer = cnp.PyArray_BYTES(array)
        return buffer if SANITIZED else cache_aligned(buffer)

    cdef void* empty(self, Py_ssize_t count, size_t item_size) except NULL nogil:
        return self.allocate(count * item_size, False)

    cdef void* zeros(self, Py_ssize_t count, size_t item_size) except NULL nogil:
        return self.allocate(count * item_size, True)

    cdef double* doubles(self, Py_ssize_t count) except NULL nogil:
        """Zeroed, like `planes`."""
        return <double*>self.zeros(count, sizeof(double))

    cdef Planes planes(self, Py_ssize_t count) except *:
        return Planes(self.doubles(count), self.doubles(count))

    cdef int take_planes(self, Planes* planes, Py_ssize_t count) except -1 nogil:
        """`planes` for code without the GIL, which it would take to check a returned struct for errors."""
        planes.hi, planes.lo = self.doubles(count), self.doubles(count)
        return 0


cdef inline Arena new_arena():
    return Arena.__new__(Arena)


cdef inline char* cache_aligned(char* memory) noexcept nogil:
    return memory + (-<size_t>memory) % CACHE_LINE


cdef inline cnp.ndarray new_vector(cnp.npy_intp size):
    """np.empty(size). With `data_of`, it costs a small fit far less than a call and a memoryview would."""
    return cnp.PyArray_EMPTY(1, &size, cnp.NPY_DOUBLE, 0)


cdef inline double* data_of(cnp.ndarray array) noexcept nogil:
    return <double*>cnp.PyArray_DATA(array)
