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


def code_starts(const Py_ssize_t[::1] codes, Py_ssize_t count):
    """Once the rows are sorted, where those of each of `count` codes start and the last one's end."""
    result = new_indices(count + 1)
    cdef Py_ssize_t* starts = indices_of(result)
    cdef Py_ssize_t row, code
    with nogil:
        memset(starts, 0, (count + 1) * sizeof(Py_ssize_t))
        for row in range(codes.shape[0]):
            starts[codes[row] + 1] += 1
        for code in range(count):
            starts[code + 1] += starts[code]
    return result


def order_by_code(const Py_ssize_t[::1] codes, cnp.ndarray starts):
    """The rows in the order of their codes, by a stable counting sort. `starts` is where each code's rows begin."""
    result, places = new_indices(codes.shape[0]), starts.astype(np.intp)
    cdef Py_ssize_t* order = indices_of(result)
    cdef Py_ssize_t* following = indices_of(places)
    cdef Py_ssize_t row, code
    with nogil:
        for row in range(codes.shape[0]):
            code = codes[row]
            order[following[code]] = row
            following[code] += 1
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
