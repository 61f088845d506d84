"""The moments of many targets: one product XᵀY, which threads share by columns of Y, and their fits' residuals."""


def target_sums(
    Matrix X, Matrix Y, Matrix weights, const double[:, ::1] x_mean, const double[::1] y_shift,
    Py_ssize_t start, Py_ssize_t stop, const Py_ssize_t[::1] index,
):
    """Sums over some rows, with a column for each target, and whether any product underflowed.

    The last column of X is ones, and `x_mean` has two planes. With d = y − y_shift, the rows are Σw·(x − mean)·d for
    each feature, then Σw·d and Σw·d².
    """
    cdef Py_ssize_t i, j, p = X.n_columns - 1, height = padded(p + 1), width = padded(Y.n_columns), done = 0
    # Few features leave little work for each cell of Y, so a block and the next one had better stay in cache.
    cdef Py_ssize_t depth = 64 if height <= 128 else LONGEST_BLOCK
    cdef Py_ssize_t room = depth * (height + width) // 4
    cdef Rows rows = select_rows(start, stop, index), block, following
    arena = new_arena()
    cdef Panel x = new_panel(arena, depth, height), y = new_panel(arena, depth, width)
    cdef double* x_shift = arena.doubles(height)
    cdef double* shift = arena.doubles(width)
    cdef double* squared = arena.doubles(width)
    cdef const char** lines = <const char**>arena.empty(room, sizeof(char*))
    cdef double[LONGEST_BLOCK] buffer, roots
    cdef const double* values
    cdef const double* row_scale = NULL
    cdef Py_ssize_t n_lines
    cdef bint underflowed
    memory = np.empty((height + 1) * width + STRIP)
    cdef double* sums = <double*>cache_aligned(<char*>data_of(memory))
    with nogil:
        watch_underflow()
        memset(sums, 0, (height + 1) * width * sizeof(double))
        memcpy(x_shift, &x_mean[0, 0], p * sizeof(double))
        memcpy(shift, &y_shift[0], Y.n_columns * sizeof(double))
        while done < rows.count:
            block, following = part_of(rows, done, depth), part_of(rows, done + depth, depth)
            if weights is not None:
                values, row_scale = weights.read(0, block, buffer), &roots[0]
                for i in range(block.count):
                    roots[i] = sqrt(values[i])
            X.pack(block, x, x_shift, row_scale)
            Y.pack(block, y, shift, row_scale)
            add_column_squares(y, block.count, width, squared)
            n_lines = Y.list_cache_lines(following, lines, room)
            n_lines += X.list_cache_lines(following, lines + n_lines, room - n_lines)
            add_products(
                x, y, block.count, Region(0, p + 1, 0, Y.n_columns, False), 1.0, sums, width, Lookahead(lines, n_lines)
            )
            done += depth
        underflowed = has_underflowed()
        for j in range(p):
            axpy(-x_mean[1, j], sums + p * width, sums + j * width, width)
        memcpy(sums + (p + 1) * width, squared, width * sizeof(double))
    first = sums - data_of(memory)
    return memory[first:first + (p + 2) * width].reshape(p + 2, width)[:, :Y.n_columns], underflowed


cdef void add_column_squares(Panel panel, Py_ssize_t depth, Py_ssize_t width, double* sums) noexcept nogil:
    cdef Py_ssize_t row, column = 0
    cdef const double* values
    cdef vec[4] totals
    cdef int k
    while column < width:
        values, row = cell(panel, 0, column), 0
        for k in range(4):
            totals[k] = splat(0.0)
        while row + 4 <= depth:
            for k in range(4):
                totals[k] = fmadd(load(values + (row + k) * STRIP), load(values + (row + k) * STRIP), totals[k])
            row += 4
        while row < depth:
            totals[0] = fmadd(load(values + row * STRIP), load(values + row * STRIP), totals[0])
            row += 1
        store(sums + column, load(sums + column) + ((totals[0] + totals[1]) + (totals[2] + totals[3])))
        column += LANES


def target_residuals(
    cnp.ndarray array, const double[:, ::1] coef, double[::1] rss, double[:, ::1] gradients,
    Py_ssize_t start, Py_ssize_t stop,
):
    """For targets start to stop, ‖y − X·coef‖² and Xᵀ(y − X·coef) about the means, however close the fit."""
    cdef Table table = as_table(array)
    cdef Py_ssize_t t
    with nogil:
        for t in range(start, stop):
            rss[t] = squared_residuals(table, &coef[t, 0], table.features + t, &gradients[t, 0])
