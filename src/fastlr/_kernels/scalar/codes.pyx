"""Loops over the codes that give each row its level of a factor."""


def codes_of(const int64_t[:] values, int64_t lowest, Py_ssize_t span):
    """Each value's rank among the distinct ones, and which of the `span` numbers from `lowest` on occur."""
    result = np.empty(values.shape[0], np.int32), np.zeros(span, np.uint8)
    cdef int32_t[::1] codes = result[0], ranks
    cdef uint8_t[::1] occurs = result[1]
    cdef Py_ssize_t i
    with nogil:
        for i in range(values.shape[0]):
            codes[i] = <int32_t>(values[i] - lowest)
            occurs[values[i] - lowest] = True
    if not result[1].all():
        ranks = np.cumsum(result[1], dtype=np.int32)
        with nogil:
            for i in range(values.shape[0]):
                codes[i] = ranks[codes[i]] - 1
    return result[0], result[1].view(bool)


def add_effects(
    double[:, ::1] out, const double[:, ::1] effects, const int32_t[::1] codes, Py_ssize_t start, Py_ssize_t stop
):
    """out += effects[codes] over rows start to stop."""
    cdef Py_ssize_t i, j
    with nogil:
        if out.shape[1] == 1:
            for i in range(start, stop):
                out[i, 0] += effects[codes[i], 0]
        else:
            for i in range(start, stop):
                for j in range(out.shape[1]):
                    out[i, j] += effects[codes[i], j]


def peel_singletons(double[:, ::1] totals, Py_ssize_t n_factors):
    """Takes out rows that are alone in some level, until none is, and returns them.

    For each level, `totals` adds up over its rows: 1, the row's level in each factor, and any further numbers. So the
    totals of a level that is down to one row are that row.
    """
    cdef Py_ssize_t j, f, level, other, count = 0, n_levels = totals.shape[0]
    result = np.empty((n_levels, totals.shape[1]))
    cdef double[:, ::1] rows = result
    cdef Py_ssize_t[::1] waiting = np.empty(n_levels, np.intp)
    cdef Py_ssize_t n_waiting = 0
    with nogil:
        for level in range(n_levels):
            waiting[n_waiting] = level
            n_waiting += totals[level, 0] == 1
        while n_waiting:
            n_waiting -= 1
            level = waiting[n_waiting]
            if totals[level, 0] != 1:
                continue
            for j in range(totals.shape[1]):
                rows[count, j] = totals[level, j]
            for f in range(n_factors):
                other = <Py_ssize_t>rows[count, 1 + f]
                if not 0 <= other < n_levels:  # only in moments that were edited
                    continue
                for j in range(totals.shape[1]):
                    totals[other, j] -= rows[count, j]
                if totals[other, 0] == 1:
                    waiting[n_waiting] = other
                    n_waiting += 1
            count += 1
    return result[:count]
