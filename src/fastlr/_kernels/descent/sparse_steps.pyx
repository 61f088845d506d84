"""Stochastic descent that touches only a sparse row's stored entries. step.pyx states the step.

A feature misses the penalty and the full gradient in the rows that lack it, and makes them up in one of two ways:

- With `gaps`, its mean distance between entries, it takes that many steps' worth whenever it is touched. That
  is right on average and exact at the optimum (Pedregosa, Leblond and Lacoste-Julien, 2017).
- Without, every feature has the same penalty and no full gradient, and takes exactly the steps that it missed.

The average counts each coefficient at the value of its last update.
"""

cdef enum:
    SPARSE_BATCH = 512
    PREFETCH_ROWS = 4  # rows between a prefetch and its use

cdef double SMALLEST_SHRINKAGE = 1e-100

cdef struct Clock:
    # Between two readings a and b, an untouched coefficient c becomes
    # soft(c / a.shrinkage, b.threshold - a.threshold)·b.shrinkage.
    double shrinkage
    double threshold
    double averaged  # updates that count toward the average

cdef struct SparseChain:
    Coordinate* columns
    Clock* last_seen  # NULL if nothing is ever owed
    Py_ssize_t width
    Clock clock
    double l1, l2  # what an untouched coefficient owes per update
    StepRule rule
    Tally tally


def sparse_steps(
    Matrix sample,
    const double[:, ::1] fields,
    StepRule rule,
    Py_ssize_t updates,
    const Py_ssize_t[::1] order,
    const double[::1] gaps,
):
    """One update for each row of [X, y, weights] in `order`. The weights are positive and SHIFT is unused.

    Returns the coefficients, the gradient and the totals as three rows, and the tally.
    """
    cdef Py_ssize_t j, offset = 0, p = sample.n_sparse
    cdef bint has_gaps = gaps is not None
    cdef bint owes = (rule.penalised and not has_gaps) or rule.average_from < updates + order.shape[0]
    arena = new_arena()
    cdef Coordinate* columns = <Coordinate*>arena.empty(p + 1, sizeof(Coordinate))
    cdef SparseChain chain = SparseChain(
        columns, NULL, p, Clock(1.0, 0.0, 0.0), 0.0, 0.0, rule, Tally(updates, 0.0, 0.0)
    )
    if owes:
        chain.last_seen = <Clock*>arena.empty(p, sizeof(Clock))
    result = np.empty((3, p + 1))
    cdef double[:, ::1] outputs = result
    with nogil:
        for j in range(p + 1):
            chain.columns[j] = read_coordinate(fields, j)
            if has_gaps and j < p:
                chain.columns[j].l1 *= gaps[j]
                chain.columns[j].l2 *= gaps[j]
                chain.columns[j].full_gradient *= gaps[j]
        if not has_gaps:
            chain.l1, chain.l2 = chain.columns[0].l1, chain.columns[0].l2
        restart_clock(&chain)
        while offset < order.shape[0]:
            visit_sparse_rows(sample, part_of(Rows(0, order.shape[0], &order[0]), offset, SPARSE_BATCH), &chain)
            offset += SPARSE_BATCH
        catch_up_all(&chain)
        for j in range(p + 1):
            write_coordinate(chain.columns + j, outputs, j)
    return result, chain.tally


cdef void visit_sparse_rows(Matrix sample, Rows rows, SparseChain* chain) noexcept nogil:
    cdef double[SPARSE_BATCH] y_buffer, weight_buffer
    cdef Py_ssize_t[SPARSE_BATCH] firsts, stops
    cdef const double* y = sample.read(chain.width, rows, y_buffer)
    cdef const double* weights = sample.read(chain.width + 1, rows, weight_buffer)
    cdef const Compressed* X = &sample.sparse
    cdef Py_ssize_t i, entry
    for i in range(rows.count):
        firsts[i] = sparse_start(X, rows.index[rows.start + i])
        stops[i] = sparse_start(X, rows.index[rows.start + i] + 1)
    for i in range(rows.count):
        if i + PREFETCH_ROWS < rows.count:
            prefetch_row(X, firsts[i + PREFETCH_ROWS], stops[i + PREFETCH_ROWS])
            for entry in range(firsts[i + 1], stops[i + 1]):
                prefetch(&chain.columns[sparse_column(X, entry)].scale)
                prefetch(&chain.columns[sparse_column(X, entry)].gradient)
        sparse_update(X, firsts[i], stops[i], y[i], weights[i], chain)


cdef inline void prefetch_row(const Compressed* X, Py_ssize_t entry, Py_ssize_t stop) noexcept nogil:
    while entry < stop + 7:
        prefetch(X.values + entry)
        prefetch(<const char*>X.indices + entry * (8 if X.long_indices else 4))
        entry += 8


cdef inline void sparse_update(
    const Compressed* X, Py_ssize_t first, Py_ssize_t stop, double y, double weight, SparseChain* chain
) noexcept nogil:
    cdef double z, error = 0.0, snapshot_error = 0.0, relative_step = 0.0
    cdef Py_ssize_t j, entry
    cdef Coordinate* column
    for entry in range(first, stop):
        j = sparse_column(X, entry)
        if chain.last_seen:
            catch_up(chain, j)
        column = chain.columns + j
        z = X.values[entry] * column.scale
        error += z * (column.coef - column.reference)
        snapshot_error += z * column.snapshot
        relative_step += z * z * column.rate
    cdef Step step = plan_step(
        error, snapshot_error, relative_step, y, weight, chain.columns + chain.width, &chain.rule, &chain.tally
    )
    if chain.last_seen:
        advance_clock(chain, step)
    for entry in range(first, stop):
        j = sparse_column(X, entry)
        column = chain.columns + j
        z = X.values[entry] * column.scale
        column.gradient += step.snapshot_error * z
        column.coef = (1.0 - step.decay * column.l2) * column.coef - column.full_gradient
        column.coef -= step.size * column.rate * z
        if chain.rule.penalised:
            column.coef = soft_threshold(column.coef, step.decay * column.l1)
        if chain.last_seen:
            column.total += column.coef if step.averaged else 0.0
            chain.last_seen[j] = chain.clock
    if not SMALLEST_SHRINKAGE < fabs(chain.clock.shrinkage) <= 1.0:
        catch_up_all(chain)
        restart_clock(chain)


cdef inline void advance_clock(SparseChain* chain, Step step) noexcept nogil:
    # A step that shrinks to exactly zero could not be undone by the division in `catch_up`.
    chain.clock.shrinkage *= (1.0 - step.decay * chain.l2) or SMALLEST_SHRINKAGE
    chain.clock.threshold += step.decay * chain.l1 / fabs(chain.clock.shrinkage)
    chain.clock.averaged += step.averaged


cdef inline void catch_up(SparseChain* chain, Py_ssize_t j) noexcept nogil:
    cdef Coordinate* column = chain.columns + j
    cdef Clock now = chain.clock, then = chain.last_seen[j]
    column.total += (now.averaged - then.averaged) * column.coef
    column.coef = soft_threshold(column.coef / then.shrinkage, now.threshold - then.threshold) * now.shrinkage


cdef void catch_up_all(SparseChain* chain) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(chain.width if chain.last_seen else 0):
        catch_up(chain, j)


cdef void restart_clock(SparseChain* chain) noexcept nogil:
    cdef Py_ssize_t j
    chain.clock = Clock(1.0, 0.0, 0.0)
    for j in range(chain.width if chain.last_seen else 0):
        chain.last_seen[j] = chain.clock
