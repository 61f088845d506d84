"""Orders in which to visit rows."""


def order_by_code(const Py_ssize_t[::1] codes, const Py_ssize_t[::1] starts):
    """The rows in the order of their codes, by a stable counting sort. `starts` is where each code's rows begin."""
    result = np.empty(codes.shape[0], np.intp)
    cdef Py_ssize_t[::1] order = result, following = np.array(starts)
    cdef Py_ssize_t row
    with nogil:
        for row in range(codes.shape[0]):
            order[following[codes[row]]] = row
            following[codes[row]] += 1
    return result


def permutation(Py_ssize_t count, uint64_t seed):
    """A Fisher-Yates shuffle driven by SplitMix64. NumPy's takes as long as an epoch on narrow data."""
    result = np.empty(count, dtype=np.intp)
    cdef Py_ssize_t[::1] order = result
    cdef Py_ssize_t i, other
    cdef uint64_t state = seed
    with nogil:
        state = next_bits(&state)
        for i in range(count):
            other = <Py_ssize_t>(<double>(next_bits(&state) >> 12) * 2.0 ** -52 * (i + 1))
            order[i] = i
            order[i], order[other] = order[other], i
    return result


cdef inline uint64_t next_bits(uint64_t* state) noexcept nogil:
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = (state[0] ^ (state[0] >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)
