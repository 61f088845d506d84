"""The sums of a group's rows: gathered group by group, or for all groups in one sweep over the rows."""

cdef struct GroupWork:
    Py_ssize_t width
    double* zeros
    double* shift
    double* panel
    double* products  # the upper triangle of ZᵀWZ, in rows of `width`


cdef Py_ssize_t sum_group(Matrix data, Matrix weights, Rows rows, Rows everything, GroupWork* work) noexcept nogil:
    """Sums the products of the shifted rows, and counts those of positive weight."""
    cdef double[GROUP_BLOCK] buffer, roots
    cdef (const char*)[MOST_CACHE_LINES + 1] lines
    cdef Lookahead ahead = Lookahead(&lines[0], 0)
    cdef Panel panel = Panel(work.panel, work.width, STRIP)
    cdef const double* values
    cdef const double* row_scale = NULL
    cdef Py_ssize_t i, size = data.n_columns, done = 0, n_obs = rows.count
    cdef Rows block, following
    choose_shift(data, weights, rows, work.zeros, work.shift)
    memset(work.products, 0, work.width * work.width * sizeof(double))
    while done < rows.count:
        block = part_of(rows, done, GROUP_BLOCK)
        if weights is not None:
            values, row_scale = weights.read(0, block, buffer), &roots[0]
            for i in range(block.count):
                roots[i] = sqrt(values[i])
                n_obs -= values[i] == 0
        data.pack(block, panel, work.shift, row_scale)
        done += block.count
        following = part_of(everything, rows.start + done, block.count)
        ahead.count = data.list_cache_lines(following, lines, MOST_CACHE_LINES)
        add_products(panel, panel, block.count, Region(0, size, 0, size, True), 1.0, work.products, work.width, ahead)
    return n_obs


cdef void choose_shift(Matrix data, Matrix weights, Rows rows, const double* zeros, double* shift) noexcept nogil:
    """The first row that counts. One that was skipped has zeros for its gaps, which may lie far from the others."""
    cdef Py_ssize_t first = 0
    cdef double buffer
    if weights is not None:
        while first < rows.count - 1 and weights.read(0, part_of(rows, first, 1), &buffer)[0] == 0:
            first += 1
    data.pack(part_of(rows, first, 1), Panel(shift, padded(data.n_columns), STRIP), zeros, NULL)
    shift[data.n_columns - 1] = 0.0


@cython.final
cdef class SweptSums:
    """Threads `sweep` pieces of the rows, each into sums of its own for every group.

    Those are a row of products for each column, and then one that starts with the count of positive weights.
    """

    cdef Matrix data, weights
    cdef const Py_ssize_t[::1] codes
    cdef Py_ssize_t n_pieces, n_groups, width, cells
    cdef Arena arena
    cdef double* zeros
    cdef double* shifts
    cdef double* sums

    def __init__(self, Matrix data, Matrix weights, grouping, Py_ssize_t n_pieces):
        self.data, self.weights, self.codes, self.n_pieces = data, weights, grouping.codes, n_pieces
        self.n_groups, self.width = len(grouping.labels), padded(data.n_columns)
        self.cells, self.arena = (data.n_columns + 1) * self.width, new_arena()
        self.zeros, self.shifts = self.arena.doubles(self.width), self.arena.doubles(self.n_groups * self.width)
        self.sums = <double*>self.arena.empty(n_pieces * self.n_groups * self.cells, sizeof(double))
        cdef uint8_t* is_shifted = <uint8_t*>self.arena.zeros(self.n_groups, 1)
        with nogil:
            self.choose_shifts(is_shifted)

    cdef void choose_shifts(self, uint8_t* is_shifted) noexcept nogil:
        """Each group's first row that counts."""
        cdef Py_ssize_t row = 0, group, left = self.n_groups
        cdef double buffer
        while left and row < self.data.n_rows:
            group = self.codes[row]
            if not is_shifted[group] and (self.weights is None or self.weights.read(0, Rows(row, 1, NULL), &buffer)[0]):
                choose_shift(self.data, None, Rows(row, 1, NULL), self.zeros, self.shifts + group * self.width)
                is_shifted[group], left = True, left - 1
            row += 1

    def sweep(self, Py_ssize_t piece, Py_ssize_t start, Py_ssize_t stop):
        arena = new_arena()
        cdef Panel panel = Panel(arena.doubles(GROUP_BLOCK * self.width), self.width, STRIP)
        cdef double* sums = self.sums + piece * self.n_groups * self.cells
        cdef double[GROUP_BLOCK] buffer
        cdef Rows block
        with nogil:
            memset(sums, 0, self.n_groups * self.cells * sizeof(double))
            while start < stop:
                block = Rows(start, min(<Py_ssize_t>GROUP_BLOCK, stop - start), NULL)
                self.data.pack(block, panel, self.zeros, NULL)
                if self.weights is None:
                    self.add_block(block, panel.data, NULL, sums)
                else:
                    self.add_block(block, panel.data, self.weights.read(0, block, buffer), sums)
                start += block.count

    cdef inline void add_block(self, Rows block, double* panel, const double* weights, double* sums) noexcept nogil:
        cdef Py_ssize_t i, j, k, size = self.data.n_columns, width = self.width, cells = self.cells
        cdef const Py_ssize_t* codes = &self.codes[block.start]
        cdef const double* shifts = self.shifts
        cdef const double* row
        cdef double* own
        cdef vec values
        cdef (const char*)[MOST_CACHE_LINES + 1] lines
        cdef Rows following = part_of(Rows(0, self.data.n_rows, NULL), block.start + block.count, block.count)
        cdef Py_ssize_t n_lines = self.data.list_cache_lines(following, lines, MOST_CACHE_LINES), line = 0
        for k in range(width // LANES):
            for i in range(block.count):
                own = panel + i * width
                set_vec(own, k, vec_at(own, k) - vec_at(shifts + codes[i] * width, k))
        for k in range((size + LANES - 1) // LANES):
            for i in range(block.count):
                row, own = panel + i * width, sums + codes[i] * cells + k * LANES
                values = vec_at(row, k) * splat(weights[i]) if weights else vec_at(row, k)
                while line * block.count < (i + 1) * n_lines:
                    prefetch(lines[line])
                    line += 1
                for j in range(min(size, (k + 1) * LANES)):
                    store(own + j * width, fmadd(splat(row[j]), values, load(own + j * width)))
        for i in range(block.count if weights else 0):
            sums[codes[i] * cells + size * width] += weights[i] > 0

    cdef Py_ssize_t collect(self, Py_ssize_t group, Py_ssize_t n_rows, GroupWork* work) noexcept nogil:
        """As `sum_group` does."""
        cdef Py_ssize_t piece, products = self.data.n_columns * self.width
        cdef const double* own
        cdef double n_obs = 0
        memcpy(work.shift, self.shifts + group * self.width, self.width * sizeof(double))
        memset(work.products, 0, products * sizeof(double))
        for piece in range(self.n_pieces):
            own = self.sums + (piece * self.n_groups + group) * self.cells
            axpy(1.0, own, work.products, products)
            n_obs += own[products]
        return n_rows if self.weights is None else <Py_ssize_t>n_obs
