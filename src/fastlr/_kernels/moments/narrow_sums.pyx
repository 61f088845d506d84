"""Float64 sums of products of a few columns, with a row in each lane of a vector.

A panel pads every row to whole strips and multiplies both halves of a tile on the diagonal, which wastes most of
the work on narrow data. Here the columns go in groups, and each pair of groups is a tile of dot products.
"""

cpdef enum:
    WIDEST_NARROW = 16  # columns, not counting the ones

cdef enum:
    NARROW_CELLS = 2048  # in a block of rows, which stays in the first-level cache
    FEWEST_NARROW_ROWS = 160  # repay adding up the lanes of each tile
    LONGEST_BURST = 3  # a bound, so that the loop is unrolled
    ROW_MULTIPLE = 16  # blocks are padded to this: two vectors on the widest tier
    TILE_CELLS = 24  # a 4×4 square of products, then the sums of a group's columns, padded to whole vectors

cdef struct Cursor:
    # A fixed-point position in the cache lines to prefetch.
    const char** lines
    size_t position
    size_t step
    Py_ssize_t burst  # lines for each turn of a loop

cdef struct ColumnBlock:
    # Some rows of dense [X, ones, Y], with each column but the ones as consecutive doubles.
    Py_ssize_t features
    Py_ssize_t count  # columns
    Py_ssize_t depth  # rows
    Py_ssize_t most_rows
    (const double*)[WIDEST_NARROW] columns  # in place if they are stored so, and otherwise in their buffers
    const double* weights
    double* buffers
    Py_ssize_t stride
    const char** lines
    Py_ssize_t line_room
    Cursor ahead  # through which the loops over this block prefetch the next


cdef inline void prefetch_burst(Cursor* cursor) noexcept nogil:
    cdef int k
    for k in range(LONGEST_BURST):
        if k >= cursor.burst:
            break
        prefetch_close(cursor.lines[cursor.position >> FRACTION_BITS])
        cursor.position += cursor.step


cdef inline int group_size() noexcept nogil:
    """The most columns whose tile fits in the registers."""
    return 4 if REGISTERS == 32 else 3


cdef inline Py_ssize_t whole_steps(Py_ssize_t rows) noexcept nogil:
    return (rows + ROW_MULTIPLE - 1) // ROW_MULTIPLE * ROW_MULTIPLE


cdef inline double* buffer_of(ColumnBlock* block, Py_ssize_t column) noexcept nogil:
    return block.buffers + column * block.stride


cdef inline bint is_narrow(Matrix data) noexcept nogil:
    return data.n_columns - 1 <= WIDEST_NARROW and not data.n_sparse


cdef inline bint is_one_loop(Matrix data, Matrix weights) noexcept nogil:
    """Whether a single tile reads the columns in place. That needs no cache, and the processor foresees its reads."""
    cdef Py_ssize_t j
    for j in range(data.n_columns):
        if data.columns[j].kind != cnp.NPY_DOUBLE or data.columns[j].stride not in (0, sizeof(double)):
            return False
    return weights is None and not data.n_contiguous and data.n_columns - 1 <= group_size()


cdef int take_column_block(
    Arena arena, ColumnBlock* block, Matrix data, Matrix weights, Py_ssize_t features
) except -1 nogil:
    """Of at most 4·NARROW_CELLS doubles."""
    cdef bint is_plain = is_one_loop(data, weights)
    cdef Py_ssize_t count = data.n_columns - 1, rows = (1 + is_plain) * NARROW_CELLS // count
    block.features, block.count, block.weights = features, count, NULL
    block.most_rows = whole_steps(max(1, min(data.n_rows, max(rows, <Py_ssize_t>FEWEST_NARROW_ROWS))))
    block.stride = block.most_rows + STRIP  # an odd number of cache lines
    block.line_room = 0 if is_plain else block.most_rows * (count + 1) // 4
    # The spare buffers are for the weights, and for what a transposition writes past the last column.
    block.buffers = <double*>arena.empty((count if is_plain else count + 3) * block.stride, sizeof(double))
    block.lines = <const char**>arena.empty(block.line_room, sizeof(char*))
    return 0


cdef void read_columns(
    ColumnBlock* block, Matrix data, Matrix weights, Rows rows, const double* filling
) noexcept nogil:
    """Each column is padded with its `filling`, and the weights with zeros."""
    cdef Py_ssize_t j
    block.depth = rows.count
    if data.n_contiguous and data.columns[0].kind == cnp.NPY_DOUBLE:
        copy_to_columns(<const double*>data.columns[0].data, data, rows, block)
    elif data.n_contiguous:
        copy_to_columns(<const float*>data.columns[0].data, data, rows, block)
    for j in range(block.count):
        if j < data.n_contiguous:
            block.columns[j] = buffer_of(block, j)
        else:
            block.columns[j] = data.read(j + (j >= block.features), rows, buffer_of(block, j))
        if rows.count % ROW_MULTIPLE:
            block.columns[j] = pad_column(block.columns[j], rows.count, buffer_of(block, j), filling[j])
    if weights is not None:
        block.weights = weights.read(0, rows, buffer_of(block, block.count))
        if rows.count % ROW_MULTIPLE:
            block.weights = pad_column(block.weights, rows.count, buffer_of(block, block.count), 0.0)


cdef const double* pad_column(const double* values, Py_ssize_t count, double* buffer, double filling) noexcept nogil:
    cdef Py_ssize_t i
    if values != buffer:
        memcpy(buffer, values, count * sizeof(double))
    for i in range(count, whole_steps(count)):
        buffer[i] = filling
    return buffer


cdef void look_ahead(ColumnBlock* block, Matrix data, Matrix weights, Rows rows, Py_ssize_t loops) noexcept nogil:
    """Spreads the prefetching of these rows over the block before them: its reading, its weights and these `loops`."""
    cdef Py_ssize_t turns, count = 0
    loops += (data.n_contiguous + LANES - 1) // LANES + (weights is not None)
    block.ahead, turns = Cursor(block.lines, 0, 0, 0), loops * block.most_rows // LANES
    if rows.count and block.line_room:
        count = data.list_cache_lines(rows, block.lines, block.line_room)
        if weights is not None:
            count += weights.list_cache_lines(rows, block.lines + count, block.line_room - count)
        block.ahead.burst = min((count + turns - 1) // turns, <Py_ssize_t>LONGEST_BURST)
        block.ahead.step = (<size_t>count << FRACTION_BITS) // <size_t>max(1, block.ahead.burst * turns)


cdef void copy_to_columns(const real* first, Matrix data, Rows rows, ColumnBlock* block) noexcept nogil:
    """Copies the columns that lie side by side to their buffers."""
    cdef Py_ssize_t j, whole = rows.count - rows.count % LANES, stride = data.columns[0].stride, column = 0
    cdef int lanes
    while column < data.n_contiguous:
        lanes = <int>min(data.n_contiguous - column, <Py_ssize_t>LANES)
        if lanes <= LANES // 4:
            transpose_columns(first + column, stride, rows, lanes, LANES // 4, block, column)
        elif lanes <= LANES // 2:
            transpose_columns(first + column, stride, rows, lanes, LANES // 2, block, column)
        else:
            transpose_columns(first + column, stride, rows, lanes, LANES, block, column)
        column += LANES
    for j in range(data.n_contiguous if whole < rows.count else 0):
        convert_any(data.columns + j, part_of(rows, whole, LANES), buffer_of(block, j) + whole)


cdef inline void transpose_columns(
    const real* first, Py_ssize_t row_stride, Rows rows, int lanes, int written, ColumnBlock* block, Py_ssize_t column
) noexcept nogil:
    """Of `lanes` columns. `written` is at least that, and a constant, which spares the other columns' shuffles."""
    cdef Py_ssize_t i = 0, stride = block.stride
    cdef double* target = buffer_of(block, column)
    cdef Cursor ahead = block.ahead
    cdef vec[8] square
    cdef int k
    while i + LANES <= rows.count:
        prefetch_burst(&ahead)
        for k in range(LANES):
            square[k] = load_first_real(<const real*>(<const char*>first + row_at(rows, i + k) * row_stride), lanes)
        transpose(square)
        for k in range(written):
            store(target + k * stride + i, square[k])
        i += LANES
    block.ahead = ahead


cdef inline Py_ssize_t n_tiles(Py_ssize_t columns) noexcept nogil:
    cdef Py_ssize_t groups = (columns + group_size() - 1) // group_size()
    return groups * (groups + 1) // 2


cdef inline Py_ssize_t product_place(Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """Where the tiles hold the product of columns i ≤ j."""
    return (n_tiles(j - j % group_size()) + i // group_size()) * TILE_CELLS + i % group_size() * 4 + j % group_size()


cdef inline Py_ssize_t sum_place(Py_ssize_t j) noexcept nogil:
    return product_place(j - j % group_size(), j) + 16


cdef void add_narrow_products(ColumnBlock* block, const double* shift, double* tiles) noexcept nogil:
    """Adds the weighted sums and products of the block's shifted columns to the tiles."""
    cdef Py_ssize_t top, size, left = 0
    while left < block.count:
        size, top = min(block.count - left, <Py_ssize_t>group_size()), 0
        own_tile_of_size(size, block, left, shift, tiles + product_place(left, left))
        while top < left:
            cross_tile_of_size(size, block, top, left, tiles + product_place(top, left))
            top += group_size()
        left += group_size()


cdef void own_tile_of_size(
    Py_ssize_t size, ColumnBlock* block, Py_ssize_t first, const double* shift, double* tile
) noexcept nogil:
    if size == 1:
        own_tile(1, block, first, shift, tile)
    elif size == 2:
        own_tile(2, block, first, shift, tile)
    elif size == 3:
        own_tile(3, block, first, shift, tile)
    else:
        own_tile(group_size(), block, first, shift, tile)


cdef void cross_tile_of_size(
    Py_ssize_t size, ColumnBlock* block, Py_ssize_t top, Py_ssize_t left, double* tile
) noexcept nogil:
    if size == 1:
        cross_tile(1, block, top, left, tile)
    elif size == 2:
        cross_tile(2, block, top, left, tile)
    elif size == 3:
        cross_tile(3, block, top, left, tile)
    else:
        cross_tile(group_size(), block, top, left, tile)


cdef inline void own_tile(
    int size, ColumnBlock* block, Py_ssize_t first, const double* shift, double* tile
) noexcept nogil:
    """A group with itself. This shifts its columns, and leaves them in the buffers for the other tiles."""
    cdef vec[2][TILE_CELLS] totals
    cdef vec[4] values, offsets
    cdef vec weighted
    cdef (const double*)[4] sources
    cdef const double* weights = block.weights
    cdef double* target = buffer_of(block, first)
    cdef Py_ssize_t row = 0, depth = block.depth, stride = block.stride
    cdef Cursor ahead = block.ahead
    cdef bint is_alone = block.count == size
    cdef int i, k, copy, copies = 2 if size <= 2 else 1  # so few sums would each wait for their last addition
    clear_totals(totals[0])
    clear_totals(totals[1])
    for i in range(size):
        sources[i], offsets[i] = block.columns[first + i], splat(shift[first + i])
    while row < depth:
        for copy in range(copies):
            prefetch_burst(&ahead)
            for i in range(size):
                values[i] = load(sources[i] + row) - offsets[i]
            for i in range(size):
                if not is_alone:
                    store(target + i * stride + row, values[i])
                weighted = values[i] * load(weights + row) if weights else values[i]
                totals[copy][16 + i] = totals[copy][16 + i] + weighted
                for k in range(i, size):
                    totals[copy][4 * i + k] = fmadd(weighted, values[k], totals[copy][4 * i + k])
            row += LANES
    block.ahead = ahead
    for i in range(size if copies == 2 else 0):
        totals[0][16 + i] = totals[0][16 + i] + totals[1][16 + i]
        for k in range(i, size):
            totals[0][4 * i + k] = totals[0][4 * i + k] + totals[1][4 * i + k]
    add_lane_sums(totals[0], 4 * size, tile)
    add_lane_sums(&totals[0][16], size, tile + 16)


cdef inline void cross_tile(
    int size, ColumnBlock* block, Py_ssize_t top, Py_ssize_t left, double* tile
) noexcept nogil:
    """A whole group with a later one of this size."""
    cdef vec[TILE_CELLS] totals
    cdef vec[4] right
    cdef vec values
    cdef const double* weights = block.weights
    cdef const double* a = buffer_of(block, top)
    cdef const double* b = buffer_of(block, left)
    cdef Py_ssize_t row = 0, depth = block.depth, stride = block.stride
    cdef Cursor ahead = block.ahead
    cdef int i, k
    clear_totals(totals)
    while row < depth:
        prefetch_burst(&ahead)
        for k in range(size):
            right[k] = load(b + k * stride + row)
        if weights:
            for k in range(size):
                right[k] = right[k] * load(weights + row)
        for i in range(group_size()):
            values = load(a + i * stride + row)
            for k in range(size):
                totals[4 * i + k] = fmadd(values, right[k], totals[4 * i + k])
        row += LANES
    block.ahead = ahead
    add_lane_sums(totals, 4 * group_size(), tile)


cdef inline void clear_totals(vec* totals) noexcept nogil:
    cdef int i, k
    for i in range(TILE_CELLS // 4):  # Compilers unroll only short loops, and only then keep an array in registers.
        for k in range(4):
            totals[4 * i + k] = splat(0.0)


cdef inline void add_lane_sums(vec* totals, int count, double* target) noexcept nogil:
    """target[k] += totals[k].sum(), up to the end of the vector in which `count` falls."""
    cdef int k
    for k in range((count + LANES - 1) // LANES):
        store(target + k * LANES, load(target + k * LANES) + lane_sums(totals + k * LANES))
