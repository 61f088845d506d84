"""Arrays with a row for each level of a factor, and double-double arithmetic on them.

Rows are padded to whole quads. In double-double the shape is (levels, 2, width), so that both parts of a level share
their cache lines. A loop along a row takes whole vectors, which are `wide`, and then perhaps one short one.
"""

cpdef enum:
    QUAD = 4  # a panel often has two or three columns, and a million levels


cdef inline vec load_lanes(const double* source, bint wide) noexcept nogil:
    return load(source) if wide else load_short(source)


cdef inline void store_lanes(double* target, vec value, bint wide) noexcept nogil:
    if wide:
        store(target, value)
    else:
        store_short(target, value)


cdef inline Vectors load_exact(const double* source, Py_ssize_t width, bint wide) noexcept nogil:
    return Vectors(load_lanes(source, wide), load_lanes(source + width, wide))


cdef inline void add_to(double* target, Py_ssize_t width, Vectors values, bint wide) noexcept nogil:
    values = vectors_sum(load_exact(target, width, wide), values)
    store_lanes(target, values.hi, wide)
    store_lanes(target + width, values.lo, wide)


def aligned_zeros(tuple shape):
    """Starting on a cache line, since a vector that straddles two is slow to add to."""
    cdef Py_ssize_t size = np.prod(shape)
    cdef cnp.ndarray room = np.zeros(size + STRIP)
    cdef Py_ssize_t start = <double*>cache_aligned(<char*>data_of(room)) - data_of(room)
    return room[start:start + size].reshape(shape)


def add_exactly(double[:, :, :] target, const double[:, :, :] source, double sign):
    """target += sign·source, for a sign of 1 or -1."""
    cdef Py_ssize_t i, j
    cdef dd total
    with nogil:
        for i in range(target.shape[0]):
            for j in range(target.shape[2]):
                total = add(dd(target[i, 0, j], target[i, 1, j]), dd(sign * source[i, 0, j], sign * source[i, 1, j]))
                target[i, 0, j], target[i, 1, j] = total.hi, total.lo


def add_outer(double[:, :, :] target, const double[:, :] left, const double[:, :] right, const double[:] divisor):
    """target[i, :, j] += left[i, :]·right[:, j]/divisor, where each slice is one double-double number."""
    cdef Py_ssize_t i, j
    cdef dd factor, total
    with nogil:
        for i in range(target.shape[0]):
            factor = divide(dd(left[i, 0], left[i, 1]), dd(divisor[0], divisor[1]))
            for j in range(target.shape[2]):
                total = multiply_add(factor, dd(right[0, j], right[1, j]), dd(target[i, 0, j], target[i, 1, j]))
                target[i, 0, j], target[i, 1, j] = total.hi, total.lo


def exact_reciprocals(const double[:, :] values):
    """Of non-negative numbers, one in each row, with 0 for 0."""
    result = np.zeros((values.shape[0], 2))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t i
    cdef dd quotient
    with nogil:
        for i in range(values.shape[0]):
            if values[i, 0] > 0:
                quotient = divide(widen(1.0), dd(values[i, 0], values[i, 1]))
                out[i, 0], out[i, 1] = quotient.hi, quotient.lo
    return result
