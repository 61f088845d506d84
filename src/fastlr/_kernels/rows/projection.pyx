"""The coordinates of rows in a basis: t = basisᵀ·(x − shift) + offset."""

cdef enum:
    ROW_BLOCK = 48  # rows at a time: a whole number of tiles on every tier

cdef struct ProjectionWork:
    double* packed  # a block of rows, one after the other
    # These hold one row of ROW_BLOCK values per feature or coordinate.
    double* features
    double* coordinates


cdef inline Panel row_panel(double* values) noexcept nogil:
    return Panel(values, ROW_BLOCK, STRIP)


cdef inline Panel strip_panel(const double* values, Py_ssize_t depth) noexcept nogil:
    return Panel(<double*>values, STRIP, depth * STRIP)


cdef class Projection:
    """`basis` is (features, rank). Sparse X is read as such if `shift` is zero."""

    cdef Matrix X
    cdef Py_ssize_t rank, n_strips
    cdef bint skips_zeros
    cdef Arena arena
    cdef double* shift
    cdef double* offset
    cdef Panel basis
    cdef Py_ssize_t* depths  # of each strip, down to its last entry, so that a triangular basis costs half as much

    def __init__(self, Matrix X, const double[:] shift, const double[:] offset, const double[:, :] basis):
        cdef Py_ssize_t j, k, p = X.n_columns, rank = basis.shape[1]
        self.X, self.rank, self.n_strips, self.skips_zeros = X, rank, padded(rank) // STRIP, X.n_sparse > 0
        self.arena = arena = new_arena()
        self.shift, self.offset = arena.doubles(padded(p)), arena.doubles(padded(rank))
        self.basis = strip_panel(arena.doubles(p * padded(rank)), p)
        self.depths = <Py_ssize_t*>arena.zeros(self.n_strips, sizeof(Py_ssize_t))
        for k in range(rank):
            self.offset[k] = offset[k]
        for j in range(p):
            self.shift[j] = shift[j]
            self.skips_zeros &= shift[j] == 0
            for k in range(rank):
                cell(self.basis, j, k)[0] = basis[j, k]
                if basis[j, k] != 0:
                    self.depths[k // STRIP] = j + 1

    def fill(
        self, double[:, ::1] out, Py_ssize_t first, Py_ssize_t last, Py_ssize_t summed, Py_ssize_t start,
        const Py_ssize_t[::1] index,
    ):
        """Gives columns first to last of `out` to the rows from `start` on, or to those of index[start:].

        Its first row is the sum of the squares of the first `summed` coordinates. The other coordinates follow.
        """
        arena = new_arena()
        cdef ProjectionWork work = self.new_work_space(arena)
        cdef Rows rows = select_rows(start, start + last - first, index), block
        cdef double[ROW_BLOCK] squares
        cdef const double* t
        cdef Py_ssize_t i, k, done = 0
        with nogil:
            while done < rows.count:
                block = part_of(rows, done, ROW_BLOCK)
                t = self.project(block, part_of(rows, done + ROW_BLOCK, ROW_BLOCK), work)
                for i in range(ROW_BLOCK):
                    squares[i] = 0.0
                for k in range(summed):
                    for i in range(ROW_BLOCK):
                        squares[i] += t[k * ROW_BLOCK + i] * t[k * ROW_BLOCK + i]
                memcpy(&out[0, first + done], squares, block.count * sizeof(double))
                for k in range(summed, self.rank):
                    memcpy(&out[1 + k - summed, first + done], t + k * ROW_BLOCK, block.count * sizeof(double))
                done += ROW_BLOCK

    cdef ProjectionWork new_work_space(self, Arena arena) except *:
        cdef Py_ssize_t features = ROW_BLOCK * padded(self.X.n_columns), coordinates = ROW_BLOCK * padded(self.rank)
        return ProjectionWork(
            arena.doubles(coordinates if self.skips_zeros else features), arena.doubles(features),
            arena.doubles(coordinates),
        )

    cdef double* project(self, Rows rows, Rows following, ProjectionWork work) noexcept nogil:
        """Fills and returns `work.coordinates`, and prefetches the `following` rows meanwhile."""
        cdef Py_ssize_t i, k, strip, p = self.X.n_columns, n_strips = self.n_strips
        cdef (const char*)[MOST_CACHE_LINES + 1] lines
        cdef double* coordinates = work.coordinates
        if self.skips_zeros:
            self.project_sparse(rows, work.packed)
            transpose_block(work.packed, padded(self.rank), coordinates)
            return coordinates
        self.X.pack(rows, Panel(work.packed, padded(p), STRIP), self.shift, NULL)
        transpose_block(work.packed, padded(p), work.features)
        for k in range(padded(self.rank)):
            for i in range(ROW_BLOCK):
                coordinates[k * ROW_BLOCK + i] = self.offset[k]
        cdef Py_ssize_t share = self.X.list_cache_lines(following, lines, MOST_CACHE_LINES) // n_strips
        for strip in range(n_strips):
            add_products(
                self.basis, row_panel(work.features), self.depths[strip],
                Region(strip * STRIP, min(self.rank, (strip + 1) * STRIP), 0, ROW_BLOCK, False),
                1.0, coordinates, ROW_BLOCK, Lookahead(&lines[strip * share], share),
            )
        return coordinates

    cdef void project_sparse(self, Rows rows, double* coordinates) noexcept nogil:
        cdef const Compressed* sparse = &self.X.sparse
        cdef Py_ssize_t i, row, entry, k = 0, width = padded(self.rank)
        cdef vec total
        while k < width:
            for i in range(rows.count):
                row, total = row_at(rows, i), load(&self.offset[k])
                for entry in range(sparse_start(sparse, row), sparse_start(sparse, row + 1)):
                    total = fmadd(
                        splat(sparse.values[entry]), load(cell(self.basis, sparse_column(sparse, entry), k)), total
                    )
                store(coordinates + i * width + k, total)
            k += LANES


cdef inline void scale_lines(const double* lines, const double* factors, Py_ssize_t count, double* out) noexcept nogil:
    """Multiplies each of `count` rows of ROW_BLOCK values by its factor."""
    cdef Py_ssize_t k, i
    for k in range(count):
        for i in range(ROW_BLOCK // LANES):
            store(out + k * ROW_BLOCK + i * LANES, splat(factors[k]) * load(lines + k * ROW_BLOCK + i * LANES))


cdef void transpose_block(const double* source, Py_ssize_t width, double* target) noexcept nogil:
    """ROW_BLOCK rows of a padded width become that many rows of ROW_BLOCK."""
    cdef Py_ssize_t i, j
    for j in range(width // LANES):
        for i in range(ROW_BLOCK // LANES):
            transpose_square(source + (i * width + j) * LANES, width, target + (j * ROW_BLOCK + i) * LANES, ROW_BLOCK)


cdef object with_padding(object array):
    width = array.shape[array.ndim - 1]
    result = np.zeros((*array.shape[:array.ndim - 1], padded(width)))
    result[..., :width] = array
    return result


cdef object in_strips(object array):
    """Cuts the last axis into strips, each of which is contiguous along the axis before it."""
    cut = with_padding(array).reshape(*array.shape[:array.ndim - 1], -1, STRIP)
    return np.ascontiguousarray(cut.swapaxes(-2, -3))
