"""Orders in which to visit rows."""


cdef inline cnp.ndarray new_indices(cnp.npy_intp size):
    """With `indices_of`, it costs a tiny call far less than np.empty and a memoryview would."""
    return cnp.PyArray_EMPTY(1, &size, cnp.NPY_INTP, 0)


cdef inline Py_ssize_t* indices_of(cnp.ndarray array) noexcept:
    return <Py_ssize_t*>cnp.PyArray_DATA(array)


def sorted_starts(const int64_t[:] keys):
    """Where each key's rows start and the last one's end, or None if the keys are not sorted."""
    cdef Py_ssize_t row, count = 1, n_rows = keys.shape[0]
    room = new_indices(n_rows + 1)
    cdef Py_ssize_t* starts = indices_of(room)
    with nogil:
        for row in range(1, n_rows):
            if keys[row] != keys[row - 1]:
                if keys[row] < keys[row - 1]:
                    count = 0
                    break
                starts[count] = row
                count += 1
    if not count:
        return None
    starts[0], starts[count] = 0, n_rows
    return room[:count + 1]


def order_by_code(const Py_ssize_t[::1] codes, Py_ssize_t count):
    """A stable counting sort: where the rows of each of `count` codes start and the last one's end, and the rows."""
    edges, result = new_indices(count + 1), new_indices(codes.shape[0])
    cdef Py_ssize_t* order = indices_of(result)
    cdef Py_ssize_t* following = indices_of(edges) + 1
    cdef Py_ssize_t row, code, total = 0
    with nogil:
        memset(following - 1, 0, (count + 1) * sizeof(Py_ssize_t))
        for row in range(codes.shape[0]):
            following[codes[row]] += 1
        for code in range(count):
            following[code], total = total, total + following[code]
        for row in range(codes.shape[0]):
            code = codes[row]
            order[following[code]] = row
            following[code] += 1
    return edges, result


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
