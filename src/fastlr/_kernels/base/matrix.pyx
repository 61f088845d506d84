"""A view of users' data in any dtype and layout, and the one loop that turns its rows into float64 panels."""

cdef enum:
    STRIP = 8  # columns in one strip of a panel: a cache line, and a whole number of vectors on every tier
    PACK_BATCH = 256  # rows converted at a time on the way to a panel
    NARROW = 32  # columns up to which a loop along a row is too short to run well
    STREAMS = 4  # rows, or columns, read side by side, because memory serves several streams faster than one
    PREFETCH_BYTES = 2048  # between a read along a row and its prefetch
    MOST_CACHE_LINES = 2048  # listed for prefetching at a time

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

ctypedef fused sparse_index:
    int32_t
    int64_t

ctypedef fused stored:
    double
    float
    int64_t
    int32_t
    int16_t
    int8_t
    uint64_t
    uint32_t
    uint16_t
    uint8_t

cdef double[PACK_BATCH] ZEROS
cdef double ONE = 1.0


cdef inline Py_ssize_t padded(Py_ssize_t columns) noexcept nogil:
    return (columns + STRIP - 1) // STRIP * STRIP


cdef inline double* cell(Panel panel, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return (
        panel.data + row * panel.row_stride
        + <Py_ssize_t>(<size_t>column // STRIP) * panel.strip_stride + <Py_ssize_t>(<size_t>column % STRIP)
    )


cdef int take_panel(Arena arena, Panel* panel, Py_ssize_t rows, Py_ssize_t width) except -1 nogil:
    """Strip after strip. A spare row in each keeps them from falling on the same cache sets."""
    panel[0] = Panel(<double*>arena.empty((rows + 1) * width, sizeof(double)), STRIP, (rows + 1) * STRIP)
    # Only the last strip has padding, which packing may leave alone.
    memset(cell(panel[0], 0, width - STRIP), 0, rows * STRIP * sizeof(double))
    return 0


cdef Panel new_panel(Arena arena, Py_ssize_t rows, Py_ssize_t width) except *:
    cdef Panel panel = Panel(NULL, 0, 0)
    take_panel(arena, &panel, rows, width)
    return panel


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


cdef inline Rows select_rows(Py_ssize_t start, Py_ssize_t stop, const Py_ssize_t[::1] index) noexcept:
    """Rows start to stop, or with an index, index[start:stop]."""
    cdef Rows rows = Rows(start, stop - start, NULL)
    if index is not None and stop > start:
        rows.index = &index[0]
    return rows


@cython.final
cdef class Matrix:
    """Blocks of columns side by side, without a copy.

    A block is a 1-D or 2-D array of aligned, native floats (32 or 64 bits), integers or booleans, or None for
    a column of ones. The first block may be a canonical float64 CSR matrix. `factors`, one per column,
    multiply the dense values as they are read.
    """

    cdef readonly Py_ssize_t n_rows, n_columns
    cdef readonly Py_ssize_t n_sparse  # leading columns that `sparse` holds
    cdef readonly Py_ssize_t n_contiguous  # leading float columns that lie side by side in each row
    cdef Py_ssize_t n_row_major  # otherwise, leading columns that are best converted along each row
    cdef Column* columns
    cdef Compressed sparse
    cdef object blocks

    def __cinit__(self, list blocks, const double[::1] factors=None):
        cdef Py_ssize_t j, first = 0
        cdef cnp.ndarray array
        self.blocks = blocks
        self.n_rows = rows_in(blocks[0])
        for block in blocks:
            self.n_columns += columns_in(block)
            if block is not None and rows_in(block) != self.n_rows:
                raise ValueError("The blocks of a matrix must have the same number of rows.")
        self.columns = <Column*>PyMem_Malloc(max(self.n_columns, 1) * sizeof(Column))
        if not self.columns:
            raise MemoryError
        for block in blocks:
            if block is None:
                self.columns[first] = Column(<const char*>&ONE, 0, cnp.NPY_DOUBLE, 1.0)
            elif cnp.PyArray_Check(block):
                array = <cnp.ndarray>block
                describe_columns(array, self.columns + first)
                if first == 0 and factors is None and has_contiguous_rows(array):
                    self.n_contiguous = columns_in(array)
                elif first == 0 and factors is None and has_long_rows(array):
                    self.n_row_major = columns_in(array) // LANES * LANES
            else:
                self.n_sparse = columns_in(block)
                self.sparse = describe_sparse(block.data, block.indices, block.indptr)
                for j in range(self.n_sparse):
                    self.columns[j] = Column(<const char*>ZEROS, 0, cnp.NPY_DOUBLE, 1.0)
            first += columns_in(block)
        if factors is not None:
            for j in range(self.n_columns):
                self.columns[j].factor = factors[j]

    def __dealloc__(self):
        PyMem_Free(self.columns)

    cpdef leading_rounding(self, Py_ssize_t count):
        """The relative spacing of the values in each of the first columns, as its dtype stores them."""
        cdef Py_ssize_t j
        spacing = new_vector(count)
        for j in range(count):
            data_of(spacing)[j] = 2.0 ** (-23 if self.columns[j].kind == cnp.NPY_FLOAT else -52)
        return spacing

    def to_array(self, Py_ssize_t start, Py_ssize_t stop, const Py_ssize_t[::1] index=None):
        """A float64 copy of rows start to stop, or of the rows index[start:stop]."""
        cdef Py_ssize_t width = padded(self.n_columns)
        cdef Rows rows = select_rows(start, stop, index)
        cdef const double[::1] shift = np.zeros(width)
        copy = np.empty((rows.count, width))
        cdef double[:, ::1] target = copy
        with nogil:
            if rows.count:
                self.pack(rows, Panel(&target[0, 0], width, STRIP), &shift[0], NULL)
        return copy[:, :self.n_columns]

    cdef void pack(self, Rows rows, Panel panel, const double* shift, const double* row_scale) noexcept nogil:
        """panel[i, j] = (row i, column j - shift[j])·row_scale[i].

        `shift` is padded with zeros to whole strips, and `row_scale` may be NULL. Padding columns get zero
        or are left alone.
        """
        cdef Py_ssize_t column, offset = 0
        cdef Rows batch
        cdef Panel target = panel
        cdef const double* scale = NULL
        while offset < rows.count:
            batch = part_of(rows, offset, PACK_BATCH)
            target.data = cell(panel, offset, 0)
            if row_scale:
                scale = row_scale + offset
            column = self.n_sparse
            if self.n_sparse:
                pack_sparse(self, batch, target, shift, scale)
            elif self.n_contiguous and self.columns[0].kind == cnp.NPY_DOUBLE:
                column = pack_contiguous(<const double*>self.columns[0].data, self, batch, target, shift, scale)
            elif self.n_contiguous:
                column = pack_contiguous(<const float*>self.columns[0].data, self, batch, target, shift, scale)
            elif self.n_row_major:
                column = pack_converting(self, batch, target, shift, scale)
            while column < self.n_columns:
                if column % LANES or self.n_columns - column <= LANES // 4:
                    pack_one_column(self, column, batch, target, shift, scale)
                    column += 1
                else:
                    pack_transposing(self, column, batch, target, shift, scale)
                    column += LANES
            offset += PACK_BATCH

    cdef const double* read(self, Py_ssize_t column, Rows rows, double* buffer) noexcept nogil:
        """One dense column's values as consecutive doubles: in place if they are stored so, else in `buffer`."""
        cdef const Column* source = self.columns + column
        cdef Py_ssize_t i
        if source.kind == cnp.NPY_DOUBLE and source.stride == sizeof(double) and source.factor == 1.0:
            if not rows.index:
                return <const double*>source.data + rows.start
        convert_any(source, rows, buffer)
        if source.factor != 1.0:
            for i in range(rows.count):
                buffer[i] *= source.factor
        return buffer

    cdef bint floats_in_place(self, Py_ssize_t first, int count, Rows rows, const float** values) noexcept nogil:
        """Points at the values of `count` columns, if all are stored as consecutive float32."""
        cdef const Column* source
        cdef int k
        for k in range(count):
            source = self.columns + first + k
            if source.kind != cnp.NPY_FLOAT or source.stride != sizeof(float) or source.factor != 1.0:
                return False
            values[k] = <const float*>source.data + rows.start
        return not rows.index

    cdef const char* address(self, Py_ssize_t column, Rows rows) noexcept nogil:
        """Where to prefetch a column's rows from. Past the last column come the next rows of the first ones."""
        cdef Py_ssize_t start = rows.start
        if column >= self.n_columns:
            column, start = min(column - self.n_columns, self.n_columns - 1), start + rows.count
        return self.columns[column].data + start * self.columns[column].stride

    cdef Py_ssize_t list_cache_lines(self, Rows rows, const char** lines, Py_ssize_t room) noexcept nogil:
        """Lists up to `room` addresses that cover the rows, for a compute loop to prefetch as it goes."""
        cdef Py_ssize_t i, j, count = 0, row_bytes
        cdef const Column* source = self.columns
        if self.n_contiguous:
            row_bytes = self.n_contiguous * (8 if source.kind == cnp.NPY_DOUBLE else 4)
            if rows.index or source.stride != row_bytes:
                for i in range(rows.count):
                    count = list_span(source.data + row_at(rows, i) * source.stride, row_bytes, lines, count, room)
            else:
                count = list_span(source.data + rows.start * row_bytes, rows.count * row_bytes, lines, 0, room)
        elif self.n_row_major and source[1].data > source.data:
            row_bytes = (source[1].data - source.data) * self.n_row_major
            for i in range(rows.count):
                count = list_span(source.data + row_at(rows, i) * source.stride, row_bytes, lines, count, room)
        if not rows.index:
            for j in range(self.n_sparse + self.n_contiguous, self.n_columns):
                source = self.columns + j
                if 0 < source.stride <= 8:
                    count = list_span(
                        source.data + rows.start * source.stride, rows.count * source.stride, lines, count, room
                    )
        return count


cdef inline Py_ssize_t list_span(
    const char* first, Py_ssize_t size, const char** lines, Py_ssize_t count, Py_ssize_t room
) noexcept nogil:
    cdef Py_ssize_t i, added = min((size + CACHE_LINE - 1) // CACHE_LINE, room - count)
    for i in range(added):
        lines[count + i] = first + i * CACHE_LINE
    return count + added


cdef Py_ssize_t rows_in(object block) except -1:
    return cnp.PyArray_DIM(<cnp.ndarray>block, 0) if cnp.PyArray_Check(block) else block.shape[0]


cdef Py_ssize_t columns_in(object block) except -1:
    if block is None:
        return 1
    if not cnp.PyArray_Check(block):
        return block.shape[1]
    return cnp.PyArray_DIM(<cnp.ndarray>block, 1) if cnp.PyArray_NDIM(<cnp.ndarray>block) == 2 else 1


cdef int kind_of(cnp.ndarray array) except -1:
    """NumPy's type number, with the aliases of one integer width made equal."""
    cdef int kind = cnp.PyArray_TYPE(array)
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array)
    if cnp.PyArray_ISBEHAVED_RO(array) and 1 <= cnp.PyArray_NDIM(array) <= 2:
        if kind == cnp.NPY_DOUBLE or kind == cnp.NPY_FLOAT or kind == cnp.NPY_BOOL:
            return kind
        if cnp.PyArray_ISSIGNED(array):
            return cnp.NPY_INT64 if size == 8 else cnp.NPY_INT32 if size == 4 else kind
        if cnp.PyArray_ISUNSIGNED(array):
            return cnp.NPY_UINT64 if size == 8 else cnp.NPY_UINT32 if size == 4 else kind
    raise TypeError(f"The kernels cannot read this {array.ndim}-D array of {array.dtype} in place.")


cdef int describe_columns(cnp.ndarray array, Column* columns) except -1:
    cdef int kind = kind_of(array)
    cdef Py_ssize_t j, step = cnp.PyArray_STRIDE(array, cnp.PyArray_NDIM(array) - 1)
    for j in range(columns_in(array)):
        columns[j] = Column(cnp.PyArray_BYTES(array) + j * step, cnp.PyArray_STRIDE(array, 0), kind, 1.0)
    return 0


cdef bint has_contiguous_rows(cnp.ndarray array) noexcept:
    return (
        cnp.PyArray_NDIM(array) == 2
        and cnp.PyArray_DIM(array, 1) > 1
        and cnp.PyArray_ISFLOAT(array)
        and cnp.PyArray_STRIDE(array, 1) == cnp.PyArray_ITEMSIZE(array)
    )


cdef bint has_long_rows(cnp.ndarray array) noexcept:
    return (
        cnp.PyArray_NDIM(array) == 2
        and cnp.PyArray_DIM(array, 1) >= 2 * STRIP
        and abs(cnp.PyArray_STRIDE(array, 1)) < abs(cnp.PyArray_STRIDE(array, 0))
    )


cdef Compressed describe_sparse(cnp.ndarray values, cnp.ndarray indices, cnp.ndarray starts) except *:
    cdef int index_kind = kind_of(indices)
    if not (
        kind_of(values) == cnp.NPY_DOUBLE
        and kind_of(starts) == index_kind
        and (index_kind == cnp.NPY_INT32 or index_kind == cnp.NPY_INT64)
        and cnp.PyArray_ISCONTIGUOUS(values)
        and cnp.PyArray_ISCONTIGUOUS(indices)
        and cnp.PyArray_ISCONTIGUOUS(starts)
    ):
        raise TypeError("The kernels read sparse matrices with contiguous float64 values and one index type.")
    return Compressed(
        <const double*>cnp.PyArray_DATA(values),
        cnp.PyArray_DATA(indices),
        cnp.PyArray_DATA(starts),
        index_kind == cnp.NPY_INT64,
    )


cdef void convert_any(const Column* source, Rows rows, double* buffer) noexcept nogil:
    cdef int kind = source.kind
    if kind == cnp.NPY_DOUBLE:
        convert(<const double*>source.data, source.stride, rows, buffer)
    elif kind == cnp.NPY_FLOAT:
        convert(<const float*>source.data, source.stride, rows, buffer)
    elif kind == cnp.NPY_INT64:
        convert(<const int64_t*>source.data, source.stride, rows, buffer)
    elif kind == cnp.NPY_INT32:
        convert(<const int32_t*>source.data, source.stride, rows, buffer)
    elif kind == cnp.NPY_INT16:
        convert(<const int16_t*>source.data, source.stride, rows, buffer)
    elif kind == cnp.NPY_INT8:
        convert(<const int8_t*>source.data, source.stride, rows, buffer)
    elif kind == cnp.NPY_UINT64:
        convert(<const uint64_t*>source.data, source.stride, rows, buffer)
    elif kind == cnp.NPY_UINT32:
        convert(<const uint32_t*>source.data, source.stride, rows, buffer)
    elif kind == cnp.NPY_UINT16:
        convert(<const uint16_t*>source.data, source.stride, rows, buffer)
    else:
        convert(<const uint8_t*>source.data, source.stride, rows, buffer)


cdef inline void convert(const stored* first, Py_ssize_t stride, Rows rows, double* target) noexcept nogil:
    cdef Py_ssize_t i
    if rows.index:
        for i in range(rows.count):
            target[i] = <double>(<const stored*>(<const char*>first + rows.index[rows.start + i] * stride))[0]
    elif stride == sizeof(stored):
        for i in range(rows.count):
            target[i] = <double>first[rows.start + i]
    elif stride == 0:
        for i in range(rows.count):
            target[i] = <double>first[0]
    else:
        for i in range(rows.count):
            target[i] = <double>(<const stored*>(<const char*>first + (rows.start + i) * stride))[0]


cdef Py_ssize_t pack_contiguous(
    const real* first, Matrix matrix, Rows rows, Panel panel, const double* shift, const double* row_scale
) noexcept nogil:
    """Returns how many columns it packed: the spare lanes of the last vector take a few after the block."""
    cdef Py_ssize_t i, j, stride = matrix.columns[0].stride, done = matrix.n_contiguous
    cdef int tail = done % LANES
    cdef Py_ssize_t whole = done - tail
    cdef const real* row
    cdef const double* extra = NULL
    cdef double[PACK_BATCH] buffer
    cdef double[STRIP] constants, extra_lane
    cdef vec scale
    for j in range(LANES):
        constants[j] = extra_lane[j] = 0.0
    while done < min(matrix.n_columns, whole + LANES):
        if matrix.columns[done].stride == 0:
            constants[done - whole] = matrix.read(done, Rows(0, 1, NULL), &constants[done - whole])[0]
        elif not extra:
            extra, extra_lane[done - whole] = matrix.read(done, rows, buffer), 1.0
        else:
            break
        done += 1
    if whole > NARROW:
        for i in range(rows.count):
            row = <const real*>(<const char*>first + row_at(rows, i) * stride)
            scale = splat(row_scale[i] if row_scale else 1.0)
            for j in range(whole // LANES):
                store(cell(panel, i, j * LANES), (load_real(row + j * LANES) - load(shift + j * LANES)) * scale)
    else:
        for j in range(whole // LANES):
            pack_vector(
                first + j * LANES, stride, rows, LANES, load(shift + j * LANES), NULL, splat(0.0), row_scale,
                cell(panel, 0, j * LANES), panel.row_stride,
            )
    if done > whole:
        pack_vector(
            first + whole, stride, rows, tail, load(shift + whole) - load(constants), extra, load(extra_lane),
            row_scale, cell(panel, 0, whole), panel.row_stride,
        )
    return done


cdef inline void pack_vector(
    const real* first, Py_ssize_t stride, Rows rows, int lanes, vec shift, const double* extra, vec extra_lane,
    const double* row_scale, double* target, Py_ssize_t row_stride,
) noexcept nogil:
    """One vector's worth of columns, of which `lanes` are in the block. `extra` goes where `extra_lane` is 1."""
    cdef Py_ssize_t i
    cdef const real* row
    cdef vec values
    for i in range(rows.count):
        row = <const real*>(<const char*>first + row_at(rows, i) * stride)
        values = load_some(row, lanes)
        if extra:
            values = values + where_at_least(extra_lane, splat(1.0), splat(extra[i]))
        values = values - shift
        store(target + i * row_stride, values * splat(row_scale[i]) if row_scale else values)


cdef Py_ssize_t pack_converting(
    Matrix matrix, Rows rows, Panel panel, const double* shift, const double* row_scale
) noexcept nogil:
    """Packs the row-major columns along each row, which is how they lie in memory. Returns their number."""
    cdef double[PACK_BATCH] buffer
    cdef const Column* first = matrix.columns
    cdef Column row = Column(NULL, first[1].data - first.data, first.kind, 1.0)
    cdef Py_ssize_t i, j, k
    cdef Rows part
    cdef vec scale
    for i in range(rows.count):
        row.data, scale = first.data + row_at(rows, i) * first.stride, splat(row_scale[i] if row_scale else 1.0)
        part = part_of(Rows(0, matrix.n_row_major, NULL), 0, PACK_BATCH)
        while part.count:
            convert_any(&row, part, buffer)
            for k in range(part.count // LANES):
                j = part.start + k * LANES
                store(cell(panel, i, j), (load(buffer + k * LANES) - load(shift + j)) * scale)
            part = part_of(Rows(0, matrix.n_row_major, NULL), part.start + PACK_BATCH, PACK_BATCH)
    return matrix.n_row_major


cdef void pack_sparse(
    Matrix matrix, Rows rows, Panel panel, const double* shift, const double* row_scale
) noexcept nogil:
    cdef Py_ssize_t i, j, entry, row
    cdef const Compressed* sparse = &matrix.sparse
    cdef double scale
    for i in range(rows.count):
        scale = row_scale[i] if row_scale else 1.0
        j = 0
        while j < matrix.n_sparse:
            store(cell(panel, i, j), (splat(0.0) - load(shift + j)) * splat(scale))
            j += LANES
        row = row_at(rows, i)
        for entry in range(sparse_start(sparse, row), sparse_start(sparse, row + 1)):
            j = sparse_column(sparse, entry)
            cell(panel, i, j)[0] = (sparse.values[entry] * matrix.columns[j].factor - shift[j]) * scale


cdef void pack_one_column(
    Matrix matrix, Py_ssize_t column, Rows rows, Panel panel, const double* shift, const double* row_scale
) noexcept nogil:
    cdef double[PACK_BATCH] buffer
    cdef const double* values = matrix.read(column, rows, buffer)
    cdef double* target = cell(panel, 0, column)
    cdef double offset = shift[column]
    cdef Py_ssize_t i
    if row_scale:
        for i in range(rows.count):
            target[i * panel.row_stride] = (values[i] - offset) * row_scale[i]
    else:
        for i in range(rows.count):
            target[i * panel.row_stride] = values[i] - offset


cdef void pack_transposing(
    Matrix matrix, Py_ssize_t column, Rows rows, Panel panel, const double* shift, const double* row_scale
) noexcept nogil:
    """Packs one vector's worth of columns, a square of LANES rows at a time."""
    cdef double[STRIP][PACK_BATCH] buffers
    cdef (const double*)[STRIP] values
    cdef vec[STRIP] square
    cdef double* target = cell(panel, 0, column)
    cdef vec offset = load(shift + column)
    cdef Py_ssize_t i = 0
    cdef int k
    for k in range(LANES):
        values[k] = matrix.read(column + k, rows, buffers[k]) if column + k < matrix.n_columns else ZEROS
    while i + LANES <= rows.count:
        for k in range(LANES):
            square[k] = load(values[k] + i)
        transpose(square)
        for k in range(LANES):
            square[k] = square[k] - offset
            if row_scale:
                square[k] = square[k] * splat(row_scale[i + k])
            store(target + (i + k) * panel.row_stride, square[k])
        i += LANES
    while i < rows.count:
        for k in range(LANES):
            target[i * panel.row_stride + k] = (
                (values[k][i] - shift[column + k]) * (row_scale[i] if row_scale else 1.0)
            )
        i += 1
