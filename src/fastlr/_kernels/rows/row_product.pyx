"""X·coefᵀ + intercept for several targets at once, in register tiles, for X in any dtype and layout."""

cdef enum:
    TILE_ROWS = 8  # a multiple of every tile's height
    BLOCK_CELLS = 1 << 13  # of X, converted at a time

cdef struct RowTile:
    const double* rows
    Py_ssize_t row_stride
    Py_ssize_t count  # the rows that exist. The last one stands in for the others.
    Py_ssize_t depth
    Py_ssize_t n_targets
    Panel coef  # a row for each feature, and last the intercepts
    double* out

ctypedef void (*RowTileFunction)(const RowTile* job, Py_ssize_t left) noexcept nogil


@cython.final
cdef class RowBlocks:
    """Hands out blocks of X as float64 rows: in place if they are stored so, and otherwise converted."""

    cdef Matrix X
    cdef Arena arena
    cdef Py_ssize_t height, stride
    cdef bint in_place, is_flat
    cdef double* buffer
    cdef double* zeros

    def __cinit__(self, Matrix X):
        cdef Py_ssize_t p = X.n_columns
        self.X, self.is_flat = X, is_flat(X)
        self.height = min(padded(X.n_rows), max(6 * TILE_ROWS, min(PACK_BATCH, padded(BLOCK_CELLS // p))))
        self.in_place = X.n_contiguous == p and X.columns[0].kind == cnp.NPY_DOUBLE
        self.stride = X.columns[0].stride // <Py_ssize_t>sizeof(double) if self.in_place else p
        if not self.in_place:
            self.arena, self.stride = new_arena(), p if self.is_flat else padded(p)
            self.zeros = self.arena.doubles(padded(p))
            self.buffer = <double*>self.arena.empty(self.height * self.stride, sizeof(double))

    cdef const double* read(self, Rows rows) noexcept nogil:
        cdef Column cells = self.X.columns[0]
        if self.in_place:
            return <const double*>(cells.data + rows.start * cells.stride)
        if self.is_flat:
            cells.stride //= self.stride
            convert_any(&cells, Rows(rows.start * self.stride, rows.count * self.stride, NULL), self.buffer)
        else:
            self.X.pack(rows, Panel(self.buffer, self.stride, STRIP), self.zeros, NULL)
        return self.buffer


cdef bint is_flat(Matrix X) noexcept:
    """Whether X is one array in C order, which converts as one long line."""
    first = X.blocks[0]
    return (
        len(X.blocks) == 1
        and X.n_columns > 1
        and X.n_rows > 1
        and cnp.PyArray_Check(first)
        and cnp.PyArray_IS_C_CONTIGUOUS(<cnp.ndarray>first)
    )


@cython.final
cdef class RowProduct:
    """Holds the coefficients, which have a row for each target, packed for the tiles."""

    cdef Arena arena
    cdef Panel coef
    cdef Py_ssize_t depth, n_targets

    def __cinit__(self, cnp.ndarray coef, cnp.ndarray intercept):
        cdef Matrix columns = Matrix([coef.T])
        self.arena, self.depth, self.n_targets = new_arena(), columns.n_rows, columns.n_columns
        self.coef = new_panel(self.arena, self.depth + 1, padded(self.n_targets))
        cdef const double* zeros = self.arena.doubles(padded(self.n_targets))
        cdef Py_ssize_t t
        columns.pack(Rows(0, self.depth, NULL), self.coef, zeros, NULL)
        for t in range(self.n_targets):
            cell(self.coef, self.depth, t)[0] = 0.0 if intercept is None else data_of(intercept)[t]

    def fill(self, Matrix X, double[:, ::1] out, Py_ssize_t start, Py_ssize_t stop):
        """Fills out[start:stop], and tells whether X is finite there."""
        cdef RowBlocks blocks = RowBlocks(X)
        cdef bint finite
        with nogil:
            finite = self.multiply(blocks, Rows(start, stop - start, NULL), &out[start, 0])
        return finite

    cdef bint multiply(self, RowBlocks blocks, Rows rows, double* out) noexcept nogil:
        """A bad cell spoils every target of its row, so the first target shows it."""
        cdef RowTile job = RowTile(NULL, blocks.stride, 0, self.depth, self.n_targets, self.coef, NULL)
        cdef Py_ssize_t top, left, vectors, done = 0
        cdef const double* values
        cdef bint finite = True
        cdef Rows block
        while done < rows.count:
            block, left = part_of(rows, done, blocks.height), 0
            values = blocks.read(block)
            while left < self.n_targets:
                vectors, top = (self.n_targets - left + LANES - 1) // LANES, 0
                vectors = min(vectors, 2 if vectors == 4 or not HAS_FMA else 3)
                while top < block.count:
                    job.rows, job.count = values + top * blocks.stride, block.count - top
                    job.out = out + (done + top) * self.n_targets
                    ROW_TILES[vectors - 1](&job, left)
                    top += REGISTERS // 4
                left += vectors * LANES
            for top in range(done, done + block.count):
                finite &= isfinite(out[top * self.n_targets])
            done += blocks.height
        return finite


cdef inline void row_tile(int vectors, const RowTile* job, Py_ssize_t left) noexcept nogil:
    cdef vec[TILE_ROWS][3] totals
    cdef vec[3] right
    cdef (const double*)[3] sources
    cdef (const double*)[TILE_ROWS] rows
    cdef double[TILE_ROWS][3 * STRIP] results
    cdef const double* ahead = job.rows + 2 * (REGISTERS // 4) * job.row_stride
    cdef Py_ssize_t j, width = min(job.n_targets - left, vectors * LANES)
    cdef int i, k, height = REGISTERS // 4
    for i in range(height):
        rows[i] = job.rows + min(i, job.count - 1) * job.row_stride
    for k in range(vectors):
        sources[k] = cell(job.coef, 0, left + k * LANES)
        for i in range(height):
            totals[i][k] = splat(0.0)
    for j in range(job.depth):
        prefetch(ahead + j * height)
        for k in range(vectors):
            right[k] = load(sources[k] + j * STRIP)
        for i in range(height):
            for k in range(vectors):
                totals[i][k] = fmadd(splat(rows[i][j]), right[k], totals[i][k])
    for k in range(vectors):
        right[k] = load(sources[k] + job.depth * STRIP)
    if job.count >= height and width == vectors * LANES:
        for i in range(height):
            for k in range(vectors):
                store(job.out + i * job.n_targets + left + k * LANES, totals[i][k] + right[k])
        return
    for i in range(height):
        for k in range(vectors):
            store(&results[i][k * LANES], totals[i][k] + right[k])
    for i in range(min(height, job.count)):
        memcpy(job.out + i * job.n_targets + left, results[i], width * sizeof(double))


# Each shape is a function of its own, so that all the vector registers are free for its sums.
cdef void row_tile_1(const RowTile* job, Py_ssize_t left) noexcept nogil:
    row_tile(1, job, left)


cdef void row_tile_2(const RowTile* job, Py_ssize_t left) noexcept nogil:
    row_tile(2, job, left)


cdef void row_tile_3(const RowTile* job, Py_ssize_t left) noexcept nogil:
    row_tile(3, job, left)


cdef RowTileFunction[3] ROW_TILES = [row_tile_1, row_tile_2, row_tile_3]
