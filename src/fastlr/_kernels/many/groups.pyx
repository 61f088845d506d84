"""The loop over groups of rows."""

cdef struct GroupWork:
    Py_ssize_t width
    double* zeros
    double* shift
    double* panel
    double* products
    double* lane_shifts
    double* lane_sums


def fit_groups(
    LaneSolver solver, Matrix weights, const Py_ssize_t[::1] order, const Py_ssize_t[::1] starts, Py_ssize_t longest,
    Py_ssize_t first, Py_ssize_t last,
):
    """Fits groups first to last, and says whether each got a fit. Group g has the rows order[starts[g]:starts[g + 1]].

    Those of more than `longest` rows are left pending.
    """
    cdef Matrix data = solver.data
    cdef Py_ssize_t size = data.n_columns, width = padded(size), group, p = solver.features
    cdef Rows everything = select_rows(0, data.n_rows, order)
    cdef Rows[STRIP] rows
    cdef Py_ssize_t[STRIP] groups
    cdef GroupWork work
    cdef Accumulator exact = None
    cdef Table table = table_at(NULL, 0, 0)
    cdef bint is_long, is_complete = True
    cdef int lane, summed, pending
    arena = new_arena()
    work.width, work.zeros, work.shift = width, arena.doubles(width), arena.doubles(width)
    work.products, work.lane_shifts = arena.doubles(width * width), arena.doubles(width * LANES)
    work.panel = arena.doubles(min(<Py_ssize_t>GROUP_BLOCK, data.n_rows) * width)
    work.lane_sums = arena.doubles(solver.cells * LANES)
    with nogil:
        while first < last:
            summed = 0
            for lane in range(LANES):
                group = groups[lane] = first + lane
                if group >= last:
                    continue
                rows[lane] = part_of(everything, starts[group], starts[group + 1] - starts[group])
                is_long = rows[lane].count > longest
                solver.n_obs[lane] = 0 if is_long else sum_group(data, weights, rows[lane], everything, &work)
                if solver.n_obs[lane]:
                    move_group_to_lane(&work, p, size, lane)
                    summed |= 1 << lane
                else:
                    write_unsolved(&solver.out, group, 0, is_long)
                    is_complete = False
            solver.solve_lanes(work.lane_sums, work.lane_shifts)
            pending = solver.write_lanes(groups, summed)
            if pending and exact is None:
                with gil:
                    *features, targets, ones = data.blocks
                    exact = Accumulator(Matrix([*features, ones, targets]), weights, p, True)
                    table = table_at(arena.doubles(2 * plane_size(p, size - 1)), p, size - 1)
            for lane in range(LANES):
                if pending >> lane & 1:
                    exact.summarise_rows(rows[lane], table)
                    solver.solve_exactly(table, exact.underflowed, 1.0, groups[lane])
            first += LANES
    return is_complete and not solver.n_pending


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


cdef inline void move_group_to_lane(const GroupWork* work, Py_ssize_t p, Py_ssize_t size, int lane) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double* sums = work.lane_sums + lane
    for i in range(size):
        work.lane_shifts[i * LANES + lane] = work.shift[i]
        for j in range(i if i == size - 1 else min(i, p)):
            sums[0] = work.products[j * work.width + i]
            sums += LANES
        sums[0] = work.products[i * work.width + i]
        sums += LANES
