"""A lasso's own copy of some sparse columns, and its products."""

cdef enum:
    # Sums of equal terms, as of dummies, gather their rounding steadily, so long ones are cut into runs.
    ENTRY_RUN = 256


@cython.final
cdef class PackedColumns:
    """Column j has values[starts[j]:starts[j + 1]] at those `rows`. It never changes, so threads can share it."""

    cdef readonly object arrays  # values, rows and starts
    cdef readonly Py_ssize_t n_rows, n_columns, entries
    cdef const double* values
    cdef const Py_ssize_t* rows
    cdef const Py_ssize_t* starts

    def __init__(self, cnp.ndarray values, cnp.ndarray rows, cnp.ndarray starts, Py_ssize_t n_rows):
        self.arrays, self.values = (values, rows, starts), data_of(values)
        self.rows, self.starts = <Py_ssize_t*>cnp.PyArray_DATA(rows), <Py_ssize_t*>cnp.PyArray_DATA(starts)
        self.n_rows, self.n_columns = n_rows, len(starts) - 1
        self.entries = self.starts[self.n_columns]

    def subtract_from(self, double[:, ::1] out, const double[:, ::1] coefs, const Py_ssize_t[::1] columns=None):
        """out -= coefs @ X[:, columns].T, by default over all columns."""
        cdef Py_ssize_t a, j, k, entry
        cdef double coef
        cdef double* line
        cdef bint is_chosen = columns is not None
        with nogil:
            for a in range(coefs.shape[0]):
                line = &out[a, 0]
                for k in range(coefs.shape[1]):
                    j, coef = columns[k] if is_chosen else k, coefs[a, k]
                    if coef != 0:
                        for entry in range(self.starts[j], self.starts[j + 1]):
                            line[self.rows[entry]] -= coef * self.values[entry]

    def dense_columns(self, const double[::1] means, const Py_ssize_t[::1] places):
        """For a square matrix: a row X[:, j] - means[j]·means for each j of the `places`."""
        result = np.empty((places.shape[0], self.n_rows))
        cdef double[:, ::1] out = result
        cdef Py_ssize_t i, j, k, entry
        with nogil:
            for k in range(places.shape[0]):
                j = places[k]
                for i in range(self.n_rows):
                    out[k, i] = -means[j] * means[i]
                for entry in range(self.starts[j], self.starts[j + 1]):
                    out[k, self.rows[entry]] += self.values[entry]
        return result

    def transposed(self):
        cdef Py_ssize_t j, entry
        cdef ColumnBuilder builder = ColumnBuilder(self.n_rows)
        with nogil:
            for entry in range(self.entries):
                builder.count(self.rows[entry])
        builder.allocate()
        with nogil:
            for j in range(self.n_columns):
                for entry in range(self.starts[j], self.starts[j + 1]):
                    builder.add(j, self.rows[entry], self.values[entry])
        return builder.finish(self.n_columns)

    def gram_rows(
        self, PackedColumns transposed, const double[::1] means, const Py_ssize_t[::1] places, double[:, ::1] out,
        Py_ssize_t first, Py_ssize_t last,
    ):
        """out[k] = X[:, j] @ X - means[j]·means, where j = places[k], for k from first to last."""
        cdef Py_ssize_t i, j, k, entry, end, size = self.n_columns, width = padded(self.n_columns)
        arena = new_arena()
        cdef double* run = arena.doubles(width)
        cdef Planes sums = arena.planes(width)
        cdef vec part, before
        with nogil:
            for k in range(first, last):
                j = places[k]
                entry, end = self.starts[j], self.starts[j + 1]
                while entry < end:
                    self.add_rows(transposed, entry, min(entry + ENTRY_RUN, end), run)
                    entry, i = entry + ENTRY_RUN, 0
                    while i < width:
                        part, before = load(run + i), load(sums.hi + i)
                        store(sums.hi + i, before + part)
                        store(sums.lo + i, load(sums.lo + i) + sum_errors(before, part, before + part))
                        store(run + i, splat(0.0))
                        i += LANES
                for i in range(size):
                    out[k, i] = (sums.hi[i] - means[j] * means[i]) + sums.lo[i]
                memset(sums.hi, 0, size * sizeof(double))
                memset(sums.lo, 0, size * sizeof(double))

    cdef inline void add_rows(
        self, PackedColumns transposed, Py_ssize_t first, Py_ssize_t last, double* sums
    ) noexcept nogil:
        """Adds the row of each of these entries, times its value."""
        cdef const double* values = transposed.values
        cdef const Py_ssize_t* columns = transposed.rows
        cdef const Py_ssize_t* starts = transposed.starts
        cdef Py_ssize_t entry, other, row
        cdef double value
        for entry in range(first, last):
            other = starts[self.rows[min(entry + 6, self.entries - 1)]]
            prefetch(values + other)
            prefetch(columns + other)
            row, value = self.rows[entry], self.values[entry]
            for other in range(starts[row], starts[row + 1]):
                sums[columns[other]] += value * values[other]


@cython.final
cdef class ColumnBuilder:
    """Sorts entries into columns. Count them all, allocate, and add them all."""

    cdef object arrays
    cdef double* values
    cdef Py_ssize_t* rows
    cdef Py_ssize_t* places  # places[j + 1] is where column j's next entry goes, so in the end these are the starts

    def __init__(self, Py_ssize_t n_columns):
        self.arrays = np.zeros(n_columns + 2, np.intp)
        self.places = <Py_ssize_t*>cnp.PyArray_DATA(self.arrays)

    cdef inline void count(self, Py_ssize_t column) noexcept nogil:
        self.places[column + 2] += 1

    cdef int allocate(self) except -1:
        starts = np.cumsum(self.arrays, out=self.arrays)
        last = len(starts) - 1
        values, rows = np.empty(starts[last]), np.empty(starts[last], np.intp)
        self.arrays = values, rows, starts[:last]
        self.values, self.rows = data_of(values), <Py_ssize_t*>cnp.PyArray_DATA(rows)
        return 0

    cdef inline void add(self, Py_ssize_t row, Py_ssize_t column, double value) noexcept nogil:
        cdef Py_ssize_t place = self.places[column + 1]
        self.values[place], self.rows[place], self.places[column + 1] = value, row, place + 1

    cdef PackedColumns finish(self, Py_ssize_t n_rows):
        return PackedColumns(*self.arrays, n_rows)


def pack_columns(
    const double[::1] values, const sparse_index[::1] rows, const sparse_index[::1] starts,
    const Py_ssize_t[::1] columns, const double[::1] row_factors, const double[::1] column_factors,
    const Py_ssize_t[::1] row_places=None,
):
    """Some columns of a CSC matrix, each entry times the factors of its row and its column, without the zeros.

    `row_places` numbers anew the rows whose factor is not zero, which must then be as many as the columns.
    """
    cdef Py_ssize_t j, k, entry, size = 0, count = columns.shape[0]
    cdef double factor, value
    for k in range(count):
        size += starts[columns[k] + 1] - starts[columns[k]]
    arrays = np.empty(size), np.empty(size, np.intp), np.zeros(count + 1, np.intp)
    cdef double* kept_values = data_of(arrays[0])
    cdef Py_ssize_t* kept_rows = <Py_ssize_t*>cnp.PyArray_DATA(arrays[1])
    cdef Py_ssize_t* kept_starts = <Py_ssize_t*>cnp.PyArray_DATA(arrays[2])
    cdef bint is_renumbered = row_places is not None
    with nogil:
        size = 0
        for k in range(count):
            j = columns[k]
            factor = column_factors[j]
            for entry in range(starts[j], starts[j + 1]):
                value = values[entry] * row_factors[rows[entry]] * factor
                kept_values[size], kept_rows[size] = value, rows[entry]
                size += value != 0
            kept_starts[k + 1] = size
        for entry in range(size if is_renumbered else 0):
            kept_rows[entry] = row_places[kept_rows[entry]]
    return PackedColumns(*arrays, count if is_renumbered else row_factors.shape[0])


def pack_symmetric(list triangles, const Py_ssize_t[::1] places, const double[::1] scale):
    """The symmetric matrix whose lower triangle is made of these (rows, columns, values), each cell at most once.

    Row and column i move to places[i], or are left out if that is -1, and are then multiplied by their `scale`.
    """
    cdef const Py_ssize_t[::1] rows, columns
    cdef const double[:] values
    cdef Py_ssize_t entry, i, j
    cdef double value
    cdef int is_counted
    cdef ColumnBuilder builder = ColumnBuilder(scale.shape[0])
    for is_counted in range(2):
        if is_counted:
            builder.allocate()
        for rows, columns, values in triangles:
            with nogil:
                for entry in range(values.shape[0]):
                    i, j = places[rows[entry]], places[columns[entry]]
                    if i < 0 or j < 0 or values[entry] == 0:
                        continue
                    if is_counted:
                        value = values[entry] * scale[i] * scale[j]
                        builder.add(i, j, value)
                        if i != j:
                            builder.add(j, i, value)
                    else:
                        builder.count(j)
                        if i != j:
                            builder.count(i)
    return builder.finish(scale.shape[0])
