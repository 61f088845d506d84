"""Reads Python's lists of numbers, several times as fast as NumPy, which first has to discover their type."""


def table_of(list rows):
    """A float64 array, if all rows are lists or tuples of plain numbers and of one length; otherwise None."""
    if not (rows and type(rows[0]) in (list, tuple) and rows[0]):
        return None
    array = np.empty((len(rows), len(rows[0])))
    cdef double[:, ::1] cells = array
    cdef Py_ssize_t i
    # Another thread may have shortened the list while the array was allocated.
    if len(rows) != cells.shape[0]:
        return None
    for i in range(cells.shape[0]):
        if not read_numbers(rows[i], cells.shape[1], &cells[i, 0]):
            return None
    return array
