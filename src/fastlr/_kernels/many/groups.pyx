"""The loop over groups of rows."""

cdef enum:
    GROUP_BLOCK = 128

cdef struct GroupWork:
    Py_ssize_t width
    double* zeros
    double* shift
    double* panel
    double* products
    double* lane_shifts
    double* lane_sums


def fit_groups(
    LaneSolver solver, Matrix data, Matrix weights, Accumulator exact, const Py_ssize_t[::1] order,
    const Py_ssize_t[::1] starts, const Py_ssize_t[::1] chosen,
):
    """Fits the chosen groups of `data`, which is [X, y, ones]. Group g has the rows order[starts[g]:starts[g + 1]]."""
    cdef Py_ssize_t size = data.n_columns, width = padded(size), first = 0, group, count
    cdef GroupWork work
    cdef Rows everything = select_rows(0, data.n_rows, order), rows
    cdef int lane
    array = new_table(size - 2, size - 1)
    cdef Table table = as_table(array)
    arena = new_arena()
    work.width, work.zeros, work.shift = width, arena.doubles(width), arena.doubles(width)
    work.panel, work.products = arena.doubles(GROUP_BLOCK * width), arena.doubles(width * width)
    work.lane_shifts, work.lane_sums = arena.doubles(width * LANES), arena.doubles(triangle(size) * LANES)
    with nogil:
        while first < chosen.shape[0]:
            count = min(<Py_ssize_t>LANES, chosen.shape[0] - first)
            for lane in range(count):
                group = chosen[first + lane]
                sum_group(data, weights, everything, starts[group], starts[group + 1], &work)
                move_to_lane(&work, size, lane)
            solver.solve_lanes(work.lane_sums, work.lane_shifts, 1.0)
            for lane in range(count):
                group = chosen[first + lane]
                if not solver.write_lane(lane, group):
                    rows = part_of(everything, starts[group], starts[group + 1] - starts[group])
                    exact.summarise_rows(rows, table)
                    solver.solve_exactly(table, exact.underflowed, 1.0, group)
            first += count


cdef void sum_group(
    Matrix data, Matrix weights, Rows everything, Py_ssize_t start, Py_ssize_t stop, GroupWork* work
) noexcept nogil:
    """The products of the rows, shifted by the first of them."""
    cdef double[GROUP_BLOCK] buffer, roots
    cdef (const char*)[MOST_CACHE_LINES + 1] lines
    cdef Lookahead ahead = Lookahead(&lines[0], 0)
    cdef Panel panel = Panel(work.panel, work.width, STRIP)
    cdef const double* values
    cdef const double* row_scale = NULL
    cdef Py_ssize_t i, size = data.n_columns
    cdef Rows block
    data.pack(part_of(everything, start, 1), Panel(work.shift, work.width, STRIP), work.zeros, NULL)
    work.shift[size - 1] = 0.0
    memset(work.products, 0, work.width * work.width * sizeof(double))
    while start < stop:
        block = part_of(everything, start, min(<Py_ssize_t>GROUP_BLOCK, stop - start))
        if weights is not None:
            values, row_scale = weights.read(0, block, buffer), &roots[0]
            for i in range(block.count):
                roots[i] = sqrt(values[i])
        data.pack(block, panel, work.shift, row_scale)
        start += block.count
        ahead.count = data.list_cache_lines(part_of(everything, start, block.count), lines, MOST_CACHE_LINES)
        add_products(panel, panel, block.count, Region(0, size, 0, size, True), 1.0, work.products, work.width, ahead)


cdef inline void move_to_lane(const GroupWork* work, Py_ssize_t size, int lane) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(size):
        work.lane_shifts[i * LANES + lane] = work.shift[i]
        for j in range(i + 1):
            work.lane_sums[(triangle(i) + j) * LANES + lane] = work.products[j * work.width + i]


def predict_with_fits(
    Matrix X, const double[:, ::1] coef, const double[::1] intercept, const Py_ssize_t[::1] fits, double[::1] out,
    Py_ssize_t start, Py_ssize_t stop,
):
    """Predicts each of the rows start to stop by its own fit: fits[row], or without `fits` that of the row before."""
    cdef Py_ssize_t i, fit, p = X.n_columns, width = padded(p)
    cdef Py_ssize_t height = max(1, min(<Py_ssize_t>GROUP_BLOCK, 16384 // width))
    arena = new_arena()
    cdef const double* no_shift = arena.doubles(width)
    cdef Panel panel = Panel(arena.doubles(height * width), width, STRIP)
    cdef Rows block
    cdef bint is_lagged = fits is None
    with nogil:
        while start < stop:
            block = Rows(start, min(height, stop - start), NULL)
            X.pack(block, panel, no_shift, NULL)
            for i in range(block.count):
                fit = start + i - 1 if is_lagged else fits[start + i]
                out[start + i] = dot(cell(panel, i, 0), &coef[fit, 0], p) + intercept[fit]
            start += block.count
