"""Stochastic descent on dense rows. step.pyx states the step."""

cdef enum:
    SHUFFLED_ROWS_AHEAD = 8  # between a prefetch and its use

cdef struct StripState:
    # STRIP features' state, so that one pointer and constant offsets reach all of it.
    double[STRIP] shift, scale, rate, l1, l2, reference, full_gradient, snapshot, coef, gradient, total
    double[STRIP] z

cdef struct DenseChain:
    StripState* strips
    Py_ssize_t width
    Coordinate intercept
    StepRule rule
    Tally tally

cdef struct ShuffleBuffer:
    # The rows that are shuffled among themselves, and where the row in each slot is.
    Py_ssize_t count
    Py_ssize_t* rows
    const double* y
    const double* weights
    const char* data
    Py_ssize_t stride
    bint packed
    bint is_scattered  # whether the rows are read in place, one here and one there
    Lookahead following  # the next buffer's memory


def dense_steps(
    Matrix sample,
    const double[:, ::1] fields,
    StepRule rule,
    Py_ssize_t updates,
    const Py_ssize_t[::1] runs,
    Py_ssize_t run_length,
    const Py_ssize_t[::1] slots,
):
    """One update for each row of [X, y, weights] in the given runs of `run_length` consecutive rows.

    The runs fill a shuffle buffer, some at a time, and `slots` is the order of the rows within it. Returns
    the coefficients, the gradient and the totals as three rows, and the tally.
    """
    cdef Py_ssize_t p = sample.n_columns - 2, size = slots.shape[0], per_buffer = size // run_length
    cdef Py_ssize_t first = 0, width = padded(p + 2)
    cdef bint packed = sample.n_contiguous < p
    cdef Py_ssize_t line_room = size * (width // STRIP + 2)
    arena = new_arena()
    cdef double* y_buffer = <double*>arena.empty(size, sizeof(double))
    cdef double* weight_buffer = <double*>arena.empty(size, sizeof(double))
    cdef const double* no_shift = arena.doubles(width)
    cdef Panel panel = Panel(<double*>arena.empty(size * width if packed else 0, sizeof(double)), width, STRIP)
    cdef StripState* strips = <StripState*>arena.zeros(width // STRIP, sizeof(StripState))
    cdef DenseChain chain = DenseChain(strips, p, read_coordinate(fields, p), rule, Tally(updates, 0, 0.0, 0.0))
    cdef ShuffleBuffer buffer = ShuffleBuffer(
        0, <Py_ssize_t*>arena.empty(size, sizeof(Py_ssize_t)), NULL, NULL, sample.columns[0].data,
        sample.columns[0].stride, packed, run_length == 1 and not packed,
        Lookahead(<const char**>arena.empty(line_room, sizeof(char*)), 0),
    )
    if packed:
        buffer.data, buffer.stride = <const char*>panel.data, width * sizeof(double)
    result = np.empty((3, p + 1))
    cdef double[:, ::1] outputs = result
    with nogil:
        load_state(fields, &chain)
        while first < runs.shape[0]:
            fill_buffer(sample, &runs[first], min(per_buffer, runs.shape[0] - first), run_length, &buffer)
            buffer.y = sample.read(p, Rows(0, buffer.count, buffer.rows), y_buffer)
            buffer.weights = sample.read(p + 1, Rows(0, buffer.count, buffer.rows), weight_buffer)
            if packed:
                pack_buffer(sample, &buffer, run_length, panel, no_shift)
            first += per_buffer
            list_next_buffer(
                sample, &runs[0] + first, min(per_buffer, runs.shape[0] - first), run_length, &buffer, line_room
            )
            if packed or sample.columns[0].kind == cnp.NPY_DOUBLE:
                visit_buffer(<const double*>buffer.data, &buffer, &slots[0], size, &chain)
            else:
                visit_buffer(<const float*>buffer.data, &buffer, &slots[0], size, &chain)
        store_state(&chain, outputs)
    return result, chain.tally


cdef void load_state(const double[:, ::1] fields, DenseChain* chain) noexcept nogil:
    cdef Py_ssize_t j, k
    cdef StripState* strip
    cdef Coordinate column
    for j in range(chain.width):
        strip, k, column = chain.strips + j // STRIP, j % STRIP, read_coordinate(fields, j)
        strip.shift[k], strip.scale[k], strip.rate[k] = column.shift, column.scale, column.rate
        strip.l1[k], strip.l2[k], strip.full_gradient[k] = column.l1, column.l2, column.full_gradient
        strip.reference[k], strip.snapshot[k], strip.coef[k] = column.reference, column.snapshot, column.coef


cdef void store_state(const DenseChain* chain, double[:, ::1] result) noexcept nogil:
    cdef Py_ssize_t j, k
    cdef const StripState* strip
    for j in range(chain.width):
        strip, k = chain.strips + j // STRIP, j % STRIP
        result[0, j], result[1, j], result[2, j] = strip.coef[k], strip.gradient[k], strip.total[k]
    write_coordinate(&chain.intercept, result, chain.width)


cdef inline Rows run_of(Matrix sample, Py_ssize_t run, Py_ssize_t length) noexcept nogil:
    return Rows(run * length, min(length, sample.n_rows - run * length), NULL)


cdef void fill_buffer(
    Matrix sample, const Py_ssize_t* runs, Py_ssize_t count, Py_ssize_t length, ShuffleBuffer* buffer
) noexcept nogil:
    cdef Py_ssize_t i, k, filled = 0
    cdef Rows run
    for k in range(count):
        run = run_of(sample, runs[k], length)
        for i in range(run.count):
            buffer.rows[filled + i] = run.start + i
        filled += run.count
    buffer.count = filled


cdef void pack_buffer(
    Matrix sample, const ShuffleBuffer* buffer, Py_ssize_t length, Panel panel, const double* shift
) noexcept nogil:
    cdef Py_ssize_t slot = 0
    cdef Rows run
    if length == 1:
        sample.pack(Rows(0, buffer.count, buffer.rows), panel, shift, NULL)
        return
    while slot < buffer.count:
        run = run_of(sample, buffer.rows[slot] // length, length)
        sample.pack(run, Panel(cell(panel, slot, 0), panel.row_stride, STRIP), shift, NULL)
        slot += run.count


cdef void list_next_buffer(
    Matrix sample, const Py_ssize_t* runs, Py_ssize_t count, Py_ssize_t length, ShuffleBuffer* buffer, Py_ssize_t room
) noexcept nogil:
    """Lists the next buffer's memory, for this one to prefetch."""
    cdef Py_ssize_t k
    cdef Lookahead* ahead = &buffer.following
    ahead.count = 0
    for k in range(count if length > 1 else 0):
        ahead.count += sample.list_cache_lines(
            run_of(sample, runs[k], length), ahead.lines + ahead.count, room - ahead.count
        )


cdef void visit_buffer(
    const real* data, const ShuffleBuffer* buffer, const Py_ssize_t* slots, Py_ssize_t size, DenseChain* shared
) noexcept nogil:
    # A local copy lets the compiler keep the scalars in registers.
    cdef DenseChain chain = shared[0]
    cdef Lookahead share, ahead = buffer.following
    cdef Py_ssize_t i, slot, line = 0, quota = ahead.count // buffer.count + 1
    cdef const real* row
    for i in range(size):
        slot = slots[i]
        if slot >= buffer.count:
            continue
        if buffer.is_scattered and slot + SHUFFLED_ROWS_AHEAD < buffer.count:
            row = <const real*>(<const char*>data + buffer.rows[slot + SHUFFLED_ROWS_AHEAD] * buffer.stride)
            prefetch_close(row)
            prefetch_close(row + chain.width - 1)
        row = <const real*>(<const char*>data + (slot if buffer.packed else buffer.rows[slot]) * buffer.stride)
        share = Lookahead(ahead.lines + line, min(quota, ahead.count - line))
        if chain.rule.is_plain:
            dense_update(row, buffer.y[slot], buffer.weights[slot], &chain, share, True)
        else:
            dense_update(row, buffer.y[slot], buffer.weights[slot], &chain, share, False)
        line = min(line + quota, ahead.count)
    shared[0] = chain


cdef inline StripState* strip_at(const DenseChain* chain, size_t j) noexcept nogil:
    """The strip of feature j, moved along so that the feature is first in each field."""
    return <StripState*>(<double*>(chain.strips + j // STRIP) + (j % STRIP if LANES < <int>STRIP else 0))


cdef inline void dense_update(
    const real* row, double y, double weight, DenseChain* chain, Lookahead ahead, bint is_plain
) noexcept nogil:
    cdef vec[3] sums
    cdef vec other = splat(0.0)
    cdef Py_ssize_t j = 0, line = 0
    cdef Step step
    sums[0] = sums[1] = sums[2] = other
    while j + LANES <= chain.width:
        if line < ahead.count:
            prefetch(ahead.lines[line])
            line += 1
        add_strip_terms(load_real(row + j), strip_at(chain, j), sums, is_plain)
        # The next step waits for the error, so it is summed in two halves side by side.
        sums[0], other = other, sums[0]
        j += LANES
    if j < chain.width:
        add_strip_terms(load_first_real(row + j, <int>(chain.width - j)), strip_at(chain, j), sums, is_plain)
    while line < ahead.count:
        prefetch(ahead.lines[line])
        line += 1
    if weight == 0.0:
        # The row is as good as absent, but a NaN in it must still show.
        chain.tally.snapshot_loss += 0.0 * lane_sum(sums[1]) + 0.0 * y
        return
    step = plan_step(
        short_sum(sums[0], chain.width) if chain.width < LANES else lane_sum(sums[0] + other),
        lane_sum(sums[1]), lane_sum(sums[2]), y, weight,
        &chain.intercept, &chain.rule, &chain.tally,
    )
    j = 0
    while j < chain.width:
        step_strip(strip_at(chain, j), step, &chain.rule, is_plain)
        j += LANES


cdef inline double short_sum(vec values, Py_ssize_t count) noexcept nogil:
    """Of a vector that is zero beyond `count` lanes. On narrow rows, the wait for this sum is much of a step."""
    if count == 1:
        return lane(values, 0)
    return lane(values, 0) + lane(values, 1 % <int>LANES) if count == 2 else lane_sum(values)


cdef inline void add_strip_terms(vec x, StripState* strip, vec* sums, bint is_plain) noexcept nogil:
    """sums += z·(COEF - REFERENCE), z·SNAPSHOT and RATE·z². A plain step leaves out RATE."""
    cdef vec z = x if is_plain else (x - load(strip.shift)) * load(strip.scale)
    store(strip.z, z)
    sums[0] = fmadd(z, load(strip.coef) if is_plain else load(strip.coef) - load(strip.reference), sums[0])
    sums[1] = fmadd(z, load(strip.snapshot), sums[1])
    sums[2] = fmadd(z, z if is_plain else z * load(strip.rate), sums[2])


cdef inline void step_strip(StripState* strip, Step step, const StepRule* rule, bint is_plain) noexcept nogil:
    cdef vec z = load(strip.z), coef = load(strip.coef), threshold
    if rule.penalised:
        coef = fmadd(splat(-step.decay) * (splat(rule.rate * rule.l2) if is_plain else load(strip.l2)), coef, coef)
    if is_plain:
        coef = fmadd(splat(-step.size * rule.rate), z, coef)
    else:
        store(strip.gradient, fmadd(splat(step.snapshot_error), z, load(strip.gradient)))
        coef = fmadd(splat(-step.size), z * load(strip.rate), coef - load(strip.full_gradient))
    if rule.l1:
        threshold = splat(step.decay) * (splat(rule.rate * rule.l1) if is_plain else load(strip.l1))
        coef = coef - vmax(vmin(coef, threshold), -threshold)
    store(strip.coef, coef)
    if step.averaged:
        store(strip.total, load(strip.total) + coef)
