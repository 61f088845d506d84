"""Finds the factors behind the one-hot columns of a canonical CSR matrix."""

ctypedef fused sparse_index:
    int32_t
    int64_t


def find_one_hot(
    const sparse_index[::1] starts, const sparse_index[::1] columns, const double[::1] values,
    Py_ssize_t n_rows, Py_ssize_t n_columns,
):
    """Each column's factor, or -1 if it stores anything but ones, judging by the first rows.

    A factor is a longest run of the other columns in which no row has two entries.
    """
    result = np.zeros(n_columns, np.int32)
    cdef int32_t[::1] factors = result
    cdef Py_ssize_t[::1] nearest = np.full(n_columns, -1, np.intp)  # the last column before, in any shared row
    cdef Py_ssize_t row, entry, column, previous, first = 0
    cdef int32_t factor = 0
    with nogil:
        for entry in range(starts[n_rows]):
            if values[entry] != 1:
                factors[columns[entry]] = -1
        for row in range(n_rows):
            previous = -1
            for entry in range(starts[row], starts[row + 1]):
                column = columns[entry]
                if factors[column] == 0:
                    nearest[column], previous = max(nearest[column], previous), column
        for column in range(n_columns):
            if factors[column] == 0:
                if nearest[column] >= first:
                    first, factor = column, factor + 1
                factors[column] = factor
    return result


def split_one_hot(
    const sparse_index[::1] starts, const sparse_index[::1] columns, const double[::1] values,
    const int32_t[::1] factors, const int32_t[::1] places, int32_t[:, ::1] codes, double[:, ::1] numeric,
):
    """Writes each entry to its factor's codes, or to the numeric columns. `places` is its level or its column."""
    cdef Py_ssize_t row, entry, column
    with nogil:
        for row in range(codes.shape[1]):
            for entry in range(starts[row], starts[row + 1]):
                column = columns[entry]
                if factors[column] < 0:
                    numeric[row, places[column]] = values[entry]
                else:
                    codes[factors[column], row] = places[column]
