"""The loop over groups of rows."""


def fit_groups(
    LaneSolver solver, Matrix weights, grouping, const Py_ssize_t[::1] order, SweptSums swept, Py_ssize_t longest,
    Py_ssize_t first, Py_ssize_t last,
):
    """Fits groups first to last, and says whether each got a fit.

    No group of more than `longest` rows is read, so it stays pending unless `swept` sums settle it. With those sums
    `order` is None, until a group must be read again.
    """
    cdef const Py_ssize_t[::1] starts = grouping.starts
    cdef Matrix data = solver.data
    cdef Py_ssize_t size = data.n_columns, width = padded(size), group, n_obs, p = solver.features
    cdef Rows everything = select_rows(0, data.n_rows, order)
    cdef Rows[STRIP] rows
    cdef Py_ssize_t[STRIP] groups
    cdef Accumulator exact = None
    cdef Table table = table_at(NULL, 0, 0)
    cdef bint is_complete = True
    cdef int lane, summed, pending
    arena = new_arena()
    cdef GroupWork work = GroupWork(
        width, arena.doubles(width), arena.doubles(width),
        arena.doubles(min(<Py_ssize_t>GROUP_BLOCK, data.n_rows) * width), arena.doubles(width * width),
    )
    cdef double* lane_shifts = arena.doubles(width * LANES)
    cdef double* lane_sums = arena.doubles(solver.cells * LANES)
    with nogil:
        while first < last:
            summed = 0
            for lane in range(LANES):
                group = groups[lane] = first + lane
                if group >= last:
                    continue
                rows[lane] = part_of(everything, starts[group], starts[group + 1] - starts[group])
                if swept is not None:
                    n_obs = swept.collect(group, rows[lane].count, &work)
                elif rows[lane].count <= longest:
                    n_obs = sum_group(data, weights, rows[lane], everything, &work)
                else:
                    n_obs = 0
                if n_obs:
                    move_group_to_lane(&work, p, size, lane_sums + lane, lane_shifts + lane)
                    solver.n_obs[lane], summed = n_obs, summed | 1 << lane
                else:
                    write_unsolved(&solver.out, group, 0, rows[lane].count > longest)
                    is_complete = False
            solver.solve_lanes(lane_sums, lane_shifts)
            pending = solver.write_lanes(groups, summed)
            if pending and exact is None:
                with gil:
                    order = grouping.order
                    everything = select_rows(0, data.n_rows, order)
                    *features, targets, ones = data.blocks
                    exact = Accumulator(Matrix([*features, ones, targets]), weights, p, True)
                    table = table_at(arena.doubles(2 * plane_size(p, size - 1)), p, size - 1)
            for lane in range(LANES):
                if pending >> lane & 1 and rows[lane].count <= longest:
                    exact.summarise_rows(part_of(everything, rows[lane].start, rows[lane].count), table)
                    solver.solve_exactly(table, exact.underflowed, 1.0, groups[lane])
            first += LANES
    return is_complete and not solver.n_pending


cdef inline void move_group_to_lane(
    const GroupWork* work, Py_ssize_t p, Py_ssize_t size, double* sums, double* shifts
) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(size):
        shifts[i * LANES] = work.shift[i]
        for j in range(i if i == size - 1 else min(i, p)):
            sums[0] = work.products[j * work.width + i]
            sums += LANES
        sums[0] = work.products[i * work.width + i]
        sums += LANES
