"""Reads Python's lists of numbers, several times as fast as NumPy, which first has to discover their type."""


def table_of(list rows):
    """A float64 array, if all rows are lists or tuples of plain numbers and of one length; otherwise None."""
    first = next(iter(rows), None)
    if not (type(first) in (list, tuple) and first):
        return None
    array = np.empty((len(rows), len(first)))
    cdef double[:, ::1] cells = array
    cdef Py_ssize_t i = 0
    for row in rows:  # Another thread may change the list's length meanwhile.
        if i == cells.shape[0] or not read_numbers(row, cells.shape[1], &cells[i, 0]):
            return None
        i += 1
    return array if i == cells.shape[0] else None
