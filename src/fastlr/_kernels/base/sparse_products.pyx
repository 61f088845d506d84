"""Products with a sparse matrix. A "line" is a row of a CSR matrix, or a column of a CSC one.

An entry costs as much for a few vectors as for one, since its time goes into finding its cell. So the loops work on
cells that hold one number, or with `is_single` unset, one short vector.
"""

cdef enum:
    STREAMED_ENTRIES_AHEAD = 256  # between a read and its prefetch


cdef inline vec load_cell(const double* cell, bint is_single) noexcept nogil:
    return splat(cell[0]) if is_single else load_short(cell)


cdef inline void add_to_cell(double* cell, vec factor, double value, bint is_single) noexcept nogil:
    if is_single:
        cell[0] += lane(factor, 0) * value
    else:
        store_short(cell, load_short(cell) + factor * splat(value))


cdef inline vec gather_line(
    const sparse_index* places, const double* values, Py_ssize_t count, const double* cells, Py_ssize_t stride,
    bint is_single,
) noexcept nogil:
    """Σ values·cells[places·stride]."""
    cdef vec[4] sums
    cdef Py_ssize_t i = 0
    cdef int k
    for k in range(4):
        sums[k] = splat(0.0)
    while i + 4 <= count:
        prefetch_close(values + i + <int>STREAMED_ENTRIES_AHEAD)
        prefetch_close(places + i + <int>STREAMED_ENTRIES_AHEAD)
        for k in range(4):
            sums[k] = sums[k] + splat(values[i + k]) * load_cell(cells + places[i + k] * stride, is_single)
        i += 4
    while i < count:
        sums[0] = sums[0] + splat(values[i]) * load_cell(cells + places[i] * stride, is_single)
        i += 1
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline void scatter_line(
    const sparse_index* places, const double* values, Py_ssize_t count, vec factor, double* cells, Py_ssize_t stride,
    bint is_single,
) noexcept nogil:
    """cells[places·stride] += factor·values."""
    cdef Py_ssize_t i = 0
    cdef int k
    while i + 4 <= count:
        for k in range(4):
            add_to_cell(cells + places[i + k] * stride, factor, values[i + k], is_single)
        i += 4
    while i < count:
        add_to_cell(cells + places[i] * stride, factor, values[i], is_single)
        i += 1


def multiply_sparse_lines(
    values, places, starts, const double[::1] vector, double[::1] out, bint scatters, Py_ssize_t start, Py_ssize_t stop
):
    """For lines start to stop: out[i] = line i·vector, or with `scatters`, out += Σ vector[i]·line i."""
    cdef Compressed X = describe_sparse(values, places, starts)
    cdef Rows lines = Rows(start, stop - start, NULL)
    with nogil:
        if X.long_indices:
            multiply_lines(<const int64_t*>X.indices, &X, lines, &vector[0], &out[0], scatters)
        else:
            multiply_lines(<const int32_t*>X.indices, &X, lines, &vector[0], &out[0], scatters)


cdef void multiply_lines(
    const sparse_index* places, const Compressed* X, Rows lines, const double* vector, double* out, bint scatters
) noexcept nogil:
    cdef const sparse_index* starts = <const sparse_index*>X.starts
    cdef Py_ssize_t i, first, count
    for i in range(lines.start, lines.start + lines.count):
        first, count = starts[i], starts[i + 1] - starts[i]
        if scatters:
            scatter_line(places + first, X.values + first, count, splat(vector[i]), out, 1, True)
        else:
            out[i] = lane(gather_line(places + first, X.values + first, count, vector, 1, True), 0)


def lower_row_gram(by_rows, by_columns, Py_ssize_t longest, double[:, ::1] out, Py_ssize_t start, Py_ssize_t stop):
    """Adds rows start to stop of X·Xᵀ, as far as the diagonal, leaving out the columns with over `longest` entries.

    X is given in both layouts, with sorted indices of one type.
    """
    cdef Compressed rows = describe_sparse(by_rows.data, by_rows.indices, by_rows.indptr)
    cdef Compressed columns = describe_sparse(by_columns.data, by_columns.indices, by_columns.indptr)
    cdef Rows part = Rows(start, stop - start, NULL)
    if rows.long_indices != columns.long_indices:
        raise ValueError("The two layouts must have indices of one type.")
    with nogil:
        if rows.long_indices:
            add_row_products(<const int64_t*>rows.indices, &rows, &columns, longest, part, out)
        else:
            add_row_products(<const int32_t*>rows.indices, &rows, &columns, longest, part, out)


cdef void add_row_products(
    const sparse_index* places, const Compressed* rows, const Compressed* columns, Py_ssize_t longest, Rows part,
    double[:, ::1] out,
) noexcept nogil:
    cdef const sparse_index* starts = <const sparse_index*>rows.starts
    cdef const sparse_index* firsts = <const sparse_index*>columns.starts
    cdef const sparse_index* others = <const sparse_index*>columns.indices
    cdef const double* values = columns.values
    cdef Py_ssize_t i, entry, at, end
    cdef double value
    cdef double* sums
    for i in range(part.start, part.start + part.count):
        sums = &out[i, 0]
        for entry in range(starts[i], starts[i + 1]):
            at, end, value = firsts[places[entry]], firsts[places[entry] + 1], rows.values[entry]
            if end - at > longest:
                continue
            while others[at] < i:  # Row i's own entry ends the search.
                sums[others[at]] += value * values[at]
                at += 1
            sums[i] += value * value


def mirror_lower(double[:, ::1] matrix):
    """Copies the lower triangle over the upper one, in bands that stay in the cache."""
    cdef Py_ssize_t i, j, band, n = matrix.shape[0]
    with nogil:
        for band in range(0, n, 16):
            for j in range(min(band + 16, n)):
                for i in range(max(band, j + 1), min(band + 16, n)):
                    matrix[j, i] = matrix[i, j]
