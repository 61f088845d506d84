"""Counts and transposes the entries of a CSR or CSC matrix."""


def count_entries(const sparse_index[::1] places, Py_ssize_t size):
    """np.bincount(places, minlength=size), without its copy of them."""
    result = np.zeros(size, np.intp)
    cdef Py_ssize_t[::1] counts = result
    cdef Py_ssize_t entry
    with nogil:
        for entry in range(places.shape[0]):
            counts[places[entry]] += 1
    return result


def transpose_band(
    const double[::1] values, const sparse_index[::1] places, const sparse_index[::1] starts,
    double[::1] new_values, sparse_index[::1] new_places, sparse_index[::1] new_starts,
    Py_ssize_t first, Py_ssize_t last,
):
    """Writes lines first to last of the transpose. Each old line's places must be sorted.

    Bands are independent of one another, and a narrow one stays in the cache while it is filled.
    """
    cdef Py_ssize_t line, entry, k, target, filled = 0, n_lines = starts.shape[0] - 1
    cdef Py_ssize_t[:, ::1] spans = np.empty((n_lines, 2), np.intp)
    cdef Py_ssize_t[::1] following = np.zeros(last - first, np.intp)
    with nogil:
        for line in range(n_lines):
            spans[line, 0] = first_at_least(&places[0], starts[line], starts[line + 1], first)
            spans[line, 1] = first_at_least(&places[0], spans[line, 0], starts[line + 1], last)
            filled += spans[line, 0] - starts[line]
            for entry in range(spans[line, 0], spans[line, 1]):
                following[places[entry] - first] += 1
        for k in range(last - first):
            new_starts[first + k] = <sparse_index>filled
            following[k], filled = filled, filled + following[k]
        # Writing in order fetches the band's memory much faster than the scattered writes would.
        target = new_starts[first]
        if filled > target:
            memset(&new_values[target], 0, (filled - target) * sizeof(double))
            memset(&new_places[target], 0, (filled - target) * sizeof(sparse_index))
        for line in range(n_lines):
            for entry in range(spans[line, 0], spans[line, 1]):
                target = following[places[entry] - first]
                following[places[entry] - first] = target + 1
                new_values[target], new_places[target] = values[entry], <sparse_index>line


cdef inline Py_ssize_t first_at_least(
    const sparse_index* places, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t bound
) noexcept nogil:
    cdef Py_ssize_t half, count = stop - start
    while count > 1:
        half = count >> 1
        start += half if places[start + half - 1] < bound else 0
        count -= half
    return start + 1 if count > 0 and places[start] < bound else start
