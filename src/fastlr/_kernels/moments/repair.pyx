"""Restores the digits that float64 moments lose when a column is nearly a combination of others.

One more pass forms that column's residual r = [X, 1, Y]·v in double-double arithmetic, and its
cross-products with every column. These are small, so they carry the lost digits, and the column's moments
are rebuilt from them. The cost grows with the columns times the residuals, not with the columns squared.
"""

cdef enum:
    REPAIR_BLOCK = 64


cdef class BlockReader:
    """Walks over some rows, holding a block of them unshifted in `panel`, with the next one to prefetch."""

    cdef Matrix data, weights
    cdef Rows rows
    cdef Arena arena
    cdef Py_ssize_t offset, depth, width, line_room
    cdef Py_ssize_t burst  # lines to prefetch at a time
    cdef const double* zeros
    cdef const char** lines
    cdef Panel panel
    cdef Lookahead ahead
    cdef double[REPAIR_BLOCK] row_weights

    def __cinit__(
        self, Matrix data, Matrix weights, Py_ssize_t start, Py_ssize_t stop, const Py_ssize_t[::1] index
    ):
        self.data, self.weights, self.rows = data, weights, select_rows(start, stop, index)
        self.width = padded(data.n_columns)
        self.line_room = REPAIR_BLOCK * self.width // 4
        self.arena = new_arena()
        self.zeros, self.panel = self.arena.doubles(self.width), new_panel(self.arena, REPAIR_BLOCK, self.width)
        self.lines = <const char**>self.arena.empty(self.line_room, sizeof(char*))
        # Whole vectors of rows are read, even at the end of a short block.
        memset(self.panel.data, 0, self.width // STRIP * self.panel.strip_stride * sizeof(double))

    cdef bint advance(self, Py_ssize_t bursts) noexcept nogil:
        """Rows past the end of a short block get weight 0. The next block is prefetched in that many `bursts`."""
        cdef Rows block = part_of(self.rows, self.offset, REPAIR_BLOCK)
        cdef double[REPAIR_BLOCK] buffer, present
        cdef const double* values
        cdef Py_ssize_t i
        for i in range(REPAIR_BLOCK):
            self.row_weights[i] = i < block.count
        if self.weights is None:
            self.data.pack(block, self.panel, self.zeros, NULL)
        else:
            values = self.weights.read(0, block, buffer)
            for i in range(block.count):
                self.row_weights[i], present[i] = values[i], values[i] != 0
            self.data.pack(block, self.panel, self.zeros, present)
        self.offset, self.depth = self.offset + REPAIR_BLOCK, block.count
        self.ahead.lines = self.lines
        self.ahead.count = self.data.list_cache_lines(
            part_of(self.rows, self.offset, REPAIR_BLOCK), self.lines, self.line_room
        )
        self.burst = self.ahead.count // bursts + 1
        return block.count > 0


def residual_products(Matrix data, Matrix weights, const double[:, ::1] directions, start, stop, index):
    """dataᵀ·W·data·v for each row v of `directions`, which is padded to whole strips, as planes hi and lo."""
    cdef BlockReader block = BlockReader(data, weights, start, stop, index)
    cdef Py_ssize_t v, count = directions.shape[0]
    result = np.zeros((2, count, block.width))
    cdef double[:, :, ::1] sums = result
    cdef double[REPAIR_BLOCK] hi, lo
    cdef Planes residuals = Planes(&hi[0], &lo[0])
    with nogil:
        while block.advance(count * REPAIR_BLOCK * block.width // (LANES * LANES) * 2):
            for v in range(count):
                form_residuals(block, &directions[v, 0], residuals)
                add_cross_products(block, residuals, Planes(&sums[0, v, 0], &sums[1, v, 0]))
    return result


def residuals_vanish(Matrix data, Matrix weights, const double[:, ::1] directions, start, stop, index):
    """Whether data·v is zero on every row that has weight, for each row v of `directions`."""
    if is_narrow(data):
        return narrow_residuals_vanish(data, weights, directions, select_rows(start, stop, index))
    cdef BlockReader block = BlockReader(data, weights, start, stop, index)
    cdef Py_ssize_t v, count = directions.shape[0]
    cdef bint vanish = True
    with nogil:
        while vanish and block.advance(count * REPAIR_BLOCK * block.width // (LANES * LANES)):
            for v in range(count):
                vanish = vanish and block_vanishes(block, &directions[v, 0])
    return vanish


cdef bint narrow_residuals_vanish(Matrix data, Matrix weights, const double[:, ::1] directions, Rows rows) except -1:
    cdef Py_ssize_t v, offset = 0, ones = 0, count = directions.shape[0]
    cdef Arena arena = new_arena()
    cdef ColumnBlock block
    cdef bint vanish = True
    while data.columns[ones].data != <const char*>&ONE:
        ones += 1
    take_column_block(arena, &block, data, weights, ones)
    with nogil:
        while vanish and offset < rows.count:
            look_ahead(&block, data, weights, part_of(rows, offset + block.most_rows, block.most_rows), count)
            read_columns(&block, data, weights, part_of(rows, offset, block.most_rows), ZEROS)
            for v in range(count):
                vanish = vanish and columns_vanish(&block, &directions[v, 0])
            offset += block.most_rows
    return vanish


cdef bint columns_vanish(ColumnBlock* block, const double* direction) noexcept nogil:
    cdef (const double*)[WIDEST_NARROW] columns
    cdef double[WIDEST_NARROW] factors
    cdef double[STRIP] last
    cdef Py_ssize_t j, count = 0, row = 0
    cdef Cursor ahead = block.ahead
    cdef vec residuals, size = splat(0.0)
    for j in range(block.count):
        columns[count], factors[count] = block.columns[j], direction[j + (j >= block.features)]
        count += factors[count] != 0
    while row < block.depth:
        prefetch_burst(&ahead)
        residuals = splat(direction[block.features])
        for j in range(count):
            residuals = fmadd(splat(factors[j]), load(columns[j] + row), residuals)
        if row + LANES > block.depth:  # the padding is no part of the data
            store(last, residuals)
            residuals = load_first(last, <int>(block.depth - row))
        size = size + (vabs(residuals) * load(block.weights + row) if block.weights else vabs(residuals))
        row += LANES
    block.ahead = ahead
    return lane_sum(size) == 0


cdef bint block_vanishes(BlockReader block, const double* direction) noexcept nogil:
    cdef vec[8] sums
    cdef vec size = splat(0.0)
    cdef Py_ssize_t column, row = 0
    cdef int k
    while row < block.depth:
        for k in range(LANES):
            sums[k] = splat(0.0)
        column = 0
        while column < block.width:
            prefetch_some(&block.ahead, block.burst)
            for k in range(LANES):
                sums[k] = fmadd(load(cell(block.panel, row + k, column)), load(direction + column), sums[k])
            column += LANES
        transpose(sums)
        for k in range(1, LANES):
            sums[0] = sums[0] + sums[k]
        size = fmadd(vabs(sums[0]), load(&block.row_weights[row]), size)
        row += LANES
    return lane_sum(size) == 0


cdef void form_residuals(BlockReader block, const double* direction, Planes residuals) noexcept nogil:
    """residuals = weights·(block @ direction), LANES rows at a time."""
    cdef vec[8] hi, lo
    cdef vec coef, total, rest
    cdef Py_ssize_t column, row = 0
    cdef int k
    while row < block.depth:
        for k in range(LANES):
            hi[k] = lo[k] = splat(0.0)
        column = 0
        while column < block.width:
            prefetch_some(&block.ahead, block.burst)
            coef = load(direction + column)
            for k in range(LANES):
                accumulate(load(cell(block.panel, row + k, column)), coef, splat(-0.0), &hi[k], &lo[k])
            column += LANES
        transpose(hi)
        transpose(lo)
        for k in range(1, LANES):
            total = hi[0] + hi[k]
            lo[0] = lo[0] + (lo[k] + sum_errors(hi[0], hi[k], total))
            hi[0] = total
        total = hi[0] + lo[0]
        rest = sum_errors(hi[0], lo[0], total)
        coef = load(&block.row_weights[row])
        store(residuals.hi + row, coef * total)
        store(residuals.lo + row, fmadd(coef, rest, product_errors(coef, total, coef * total)))
        row += LANES


cdef void add_cross_products(BlockReader block, Planes residuals, Planes sums) noexcept nogil:
    """sums += block.T @ residuals."""
    cdef Py_ssize_t row, column = 0
    cdef vec hi, lo, values
    cdef const double* source
    while column < block.width:
        hi, lo, source = load(sums.hi + column), load(sums.lo + column), cell(block.panel, 0, column)
        for row in range(block.depth):
            if row % LANES == 0:
                prefetch_some(&block.ahead, block.burst)
            values = load(source + row * STRIP)
            accumulate(values, splat(residuals.hi[row]), values * splat(residuals.lo[row]), &hi, &lo)
        store(sums.hi + column, hi + lo)
        store(sums.lo + column, sum_errors(hi, lo, hi + lo))
        column += LANES


def rebuild_columns(
    object array, const Py_ssize_t[::1] columns, const double[:, ::1] directions, const double[:, :, :, ::1] parts
):
    """Rewrites the moments of `columns` to agree with `parts`, the `residual_products` of all the rows.

    Each direction is 1 at its own column and 0 at the other repaired columns and targets.
    """
    cdef Table table = as_table(array)
    cdef Py_ssize_t u, j, part, column, p = table.features, width = directions.shape[1]
    arena = new_arena()
    cdef double[:, :, ::1] centred = np.zeros((2, columns.shape[0], width))
    cdef Planes coef = arena.planes(width), fresh = arena.planes(width), sums
    cdef dd mean_residual, value
    with nogil:
        for u in range(columns.shape[0]):
            sums = Planes(&centred[0, u, 0], &centred[1, u, 0])
            for part in range(parts.shape[0]):
                for j in range(width):
                    put(sums, j, add(get(sums, j), dd(parts[part, 0, u, j], parts[part, 1, u, j])))
            load_coefficients(directions, u, columns[u], p, coef)
            mean_residual = divide(get(sums, p), weight(table))
            value = add(inner(coef, means(table), p), widen(-directions[u, p]))
            put(means(table), columns[u], add(value, mean_residual))

        for u in range(columns.shape[0]):
            column, sums = columns[u], Planes(&centred[0, u, 0], &centred[1, u, 0])
            load_coefficients(directions, u, column, p, coef)
            for j in range(table.columns):
                put(fresh, j, multiply_add(negated(get(sums, p)), get(means(table), j), get(sums, j + (j >= p))))
            value = get(fresh, column)
            for j in range(p):
                if coef.hi[j] != 0:
                    add_multiple(get(coef, j), products(table, j), fresh, table.columns)
            # Cells shared with a column that is repaired later are written again then.
            for j in range(p):
                put(products(table, j), column, get(fresh, j))
            if column < p:
                for j in range(table.columns):
                    put(products(table, column), j, get(fresh, j))
            value = add(value, inner(coef, fresh, p))
            put(squares(table), column, value if value.hi > 0 else widen(0.0))
            if column < p:
                put(products(table, column), column, get(squares(table), column))


cdef void load_coefficients(
    const double[:, ::1] directions, Py_ssize_t u, Py_ssize_t column, Py_ssize_t features, Planes coef
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(features):
        coef.hi[j] = 0.0 if j == column else -directions[u, j]
