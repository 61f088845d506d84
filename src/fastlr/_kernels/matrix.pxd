from libc.stdint cimport int32_t, int64_t

cdef enum:
    STRIP = 8  # columns in one strip of a panel: a cache line, and a whole number of vectors on every tier

cdef struct Column:
    const char* data
    Py_ssize_t stride  # in bytes
    int kind  # NumPy's type number
    double factor

cdef struct Rows:
    # Rows start, start + 1, ...; or, with an index, rows index[start], index[start + 1], ...
    Py_ssize_t start
    Py_ssize_t count
    const Py_ssize_t* index

cdef struct Panel:
    # A float64 copy of some rows, padded to whole strips. Plain row-major order has strip_stride = STRIP.
    double* data
    Py_ssize_t row_stride
    Py_ssize_t strip_stride

cdef struct Compressed:
    # CSR storage with sorted, distinct indices.
    const double* values
    const void* indices
    const void* starts
    bint long_indices


cdef class Matrix:
    cdef readonly Py_ssize_t n_rows, n_columns
    cdef readonly Py_ssize_t n_sparse  # leading columns that `sparse` holds
    cdef readonly Py_ssize_t n_contiguous  # leading float columns that lie side by side in each row
    cdef Py_ssize_t n_row_major  # otherwise, leading columns that are best converted along each row
    cdef Column* columns
    cdef Compressed sparse
    cdef object blocks

    cdef void pack(self, Rows rows, Panel panel, const double* shift, const double* row_scale) noexcept nogil
    cdef const double* read(self, Py_ssize_t column, Rows rows, double* buffer) noexcept nogil
    cdef bint floats_in_place(self, Py_ssize_t first, int count, Rows rows, const float** values) noexcept nogil
    cdef const char* address(self, Py_ssize_t column, Rows rows) noexcept nogil
    cdef Py_ssize_t list_cache_lines(self, Rows rows, const char** lines, Py_ssize_t room) noexcept nogil


cdef inline Py_ssize_t padded(Py_ssize_t columns) noexcept nogil:
    return (columns + STRIP - 1) // STRIP * STRIP


cdef inline double* cell(Panel panel, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return (
        panel.data + row * panel.row_stride
        + <Py_ssize_t>(<size_t>column // STRIP) * panel.strip_stride + <Py_ssize_t>(<size_t>column % STRIP)
    )


cdef inline Py_ssize_t row_at(Rows rows, Py_ssize_t position) noexcept nogil:
    return rows.index[rows.start + position] if rows.index else rows.start + position


cdef inline Rows part_of(Rows rows, Py_ssize_t offset, Py_ssize_t most) noexcept nogil:
    """Up to `most` of the rows, from the offset on."""
    return Rows(rows.start + offset, max(0, min(most, rows.count - offset)), rows.index)


cdef inline Py_ssize_t sparse_start(const Compressed* sparse, Py_ssize_t row) noexcept nogil:
    return (<const int64_t*>sparse.starts)[row] if sparse.long_indices else (<const int32_t*>sparse.starts)[row]


cdef inline Py_ssize_t sparse_column(const Compressed* sparse, Py_ssize_t entry) noexcept nogil:
    if sparse.long_indices:
        return (<const int64_t*>sparse.indices)[entry]
    return (<const int32_t*>sparse.indices)[entry]


cdef inline double* cache_aligned(void* memory) noexcept nogil:
    """The first cache-line boundary in a buffer that was allocated with STRIP doubles to spare."""
    return <double*>((<size_t>memory + 63) & ~<size_t>63)


cdef inline Rows select_rows(Py_ssize_t start, Py_ssize_t stop, const Py_ssize_t[::1] index) noexcept:
    """Rows start to stop, or with an index, index[start:stop]."""
    cdef Rows rows = Rows(start, stop - start, NULL)
    if index is not None and stop > start:
        rows.index = &index[0]
    return rows
