"""Stochastic descent that touches only a sparse row's stored entries. step.pyx states the step.

A feature misses the penalty and the full gradient in the rows that lack it, and makes them up in one of two ways:

- In plain steps every feature has the same penalty, and takes exactly the steps that it missed. The L2 penalty
  shrinks one factor that all coefficients share, and the L1 penalty is paid at the next touch.
- Otherwise it takes `gaps` steps' worth, its mean distance between entries, whenever it is touched. That is right on
  average and exact at the optimum (Pedregosa, Leblond and Lacoste-Julien, 2017).
"""

cdef enum:
    SPARSE_BATCH = 512
    PREFETCH_ROWS = 4  # rows between a prefetch and its use
    MOST_PREFETCHED = 192  # entries of a row; the processor follows a longer one by itself
    CACHED_FEATURE_BYTES = 1 << 20

cdef double SMALLEST_SHRINKAGE = 1e-100
# The average takes differences of a sum of shrinkages, in which a much smaller one would be lost.
cdef double SMALLEST_AVERAGED_SHRINKAGE = 1e-4

cdef struct PlainFeature:
    double coef  # over the shared shrinkage
    double snapshot

cdef struct ScaledFeature:
    # One cache line. Coefficients are over √RATE and z is times √RATE, which makes every rate 1.
    double coef  # less the reference
    double snapshot, gradient, scale, reference
    double drift, l2, l1  # A touch takes drift + l2·coef off `coef`, and then applies the threshold l1.

ctypedef fused Feature:
    PlainFeature
    ScaledFeature

cdef struct Clock:
    double threshold  # the sum of the L1 thresholds so far, each over its shrinkage
    double count  # of the updates that enter the average
    double averaged  # the sum of their shrinkages

cdef struct Ledger:
    Clock settled  # when the feature was last brought up to date
    double total

cdef struct SparseChain:
    Ledger* ledgers  # NULL if nothing is ever owed
    Py_ssize_t width
    Clock clock
    double shrinkage
    Coordinate intercept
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
    cdef Py_ssize_t j, p = sample.n_sparse
    cdef Rows rows = Rows(0, order.shape[0], &order[0])
    cdef SparseChain chain = SparseChain(
        NULL, p, Clock(0.0, 0.0, 0.0), 1.0, read_coordinate(fields, p), rule, Tally(updates, 0, 0.0, 0.0)
    )
    arena = new_arena()
    cdef void* memory = arena.empty(p, sizeof(PlainFeature) if rule.is_plain else sizeof(ScaledFeature))
    cdef PlainFeature* plain = <PlainFeature*>memory
    cdef ScaledFeature* scaled = <ScaledFeature*>memory
    cdef double root
    if (rule.is_plain and rule.l1) or rule.average_from < updates + rows.count:
        chain.ledgers = <Ledger*>arena.zeros(p, sizeof(Ledger))
    result = np.zeros((3, p + 1))
    cdef double[:, ::1] outputs = result
    with nogil:
        if rule.is_plain:
            for j in range(p):
                plain[j] = PlainFeature(fields[<int>COEF, j], fields[<int>SNAPSHOT, j])
            visit_sparse_rows(sample, rows, plain, &chain)
            for j in range(p):
                outputs[0, j] = plain[j].coef
                if chain.ledgers:
                    outputs[2, j] = chain.ledgers[j].total
        else:
            for j in range(p):
                scaled[j] = scaled_feature(fields, j, gaps[j])
            visit_sparse_rows(sample, rows, scaled, &chain)
            for j in range(p):
                root = root_of_rate(fields, j)
                outputs[0, j], outputs[1, j] = (scaled[j].coef + scaled[j].reference) * root, scaled[j].gradient / root
                if chain.ledgers:
                    outputs[2, j] = chain.ledgers[j].total * root
        write_coordinate(&chain.intercept, outputs, p)
    return result, chain.tally


cdef inline double root_of_rate(const double[:, ::1] fields, Py_ssize_t j) noexcept nogil:
    """Never zero, so that it can be divided by."""
    return max(sqrt(fields[<int>RATE, j]), 1e-100)


cdef inline ScaledFeature scaled_feature(const double[:, ::1] fields, Py_ssize_t j, double gap) noexcept nogil:
    cdef double root = root_of_rate(fields, j), inverse = 1 / root
    cdef double reference = fields[<int>REFERENCE, j] * inverse, l2 = fields[<int>L2, j] * fields[<int>RATE, j] * gap
    return ScaledFeature(
        fields[<int>COEF, j] * inverse - reference,
        fields[<int>SNAPSHOT, j] * inverse,
        0.0,
        fields[<int>SCALE, j] * root,
        reference,
        fields[<int>FULL_GRADIENT, j] * root * gap + l2 * reference,
        l2,
        fields[<int>L1, j] * root * gap,
    )


cdef void visit_sparse_rows(Matrix sample, Rows rows, Feature* features, SparseChain* chain) noexcept nogil:
    cdef Py_ssize_t offset = 0
    cdef Rows batch
    while offset < rows.count:
        batch = part_of(rows, offset, SPARSE_BATCH)
        if sample.sparse.long_indices:
            visit_sparse_batch(<const int64_t*>sample.sparse.indices, sample, batch, features, chain)
        else:
            visit_sparse_batch(<const int32_t*>sample.sparse.indices, sample, batch, features, chain)
        offset += SPARSE_BATCH
    settle_all(features, chain)


cdef void visit_sparse_batch(
    const sparse_index* columns, Matrix sample, Rows rows, Feature* features, SparseChain* shared
) noexcept nogil:
    # A local copy lets the compiler keep the scalars in registers.
    cdef SparseChain chain = shared[0]
    cdef double[SPARSE_BATCH] y_buffer, weight_buffer
    cdef Py_ssize_t[SPARSE_BATCH] firsts, counts
    cdef const double* y = sample.read(chain.width, rows, y_buffer)
    cdef const double* weights = sample.read(chain.width + 1, rows, weight_buffer)
    cdef const sparse_index* starts = <const sparse_index*>sample.sparse.starts
    cdef const double* values = sample.sparse.values
    cdef double smallest = SMALLEST_AVERAGED_SHRINKAGE if chain.ledgers else SMALLEST_SHRINKAGE
    cdef Py_ssize_t i, k, ahead, typical = starts[sample.n_rows] // sample.n_rows
    cdef bint is_uncached = chain.width * sizeof(Feature) > CACHED_FEATURE_BYTES
    # The same length for every row spares a mispredicted branch.
    cdef Py_ssize_t n_lines = min(typical + typical // 4, <Py_ssize_t>MOST_PREFETCHED) // 8 + 2
    for i in range(rows.count):
        firsts[i] = starts[rows.index[rows.start + i]]
        counts[i] = starts[rows.index[rows.start + i] + 1] - firsts[i]
    for i in range(rows.count):
        ahead = firsts[min(i + <int>PREFETCH_ROWS, rows.count - 1)]
        for k in range(n_lines):
            prefetch_close(values + ahead + 8 * k)
            prefetch_close(columns + ahead + 8 * k)
        if is_uncached and i + 1 < rows.count:
            for k in range(firsts[i + 1], firsts[i + 1] + counts[i + 1]):
                prefetch_close(features + columns[k])
        sparse_update(columns + firsts[i], values + firsts[i], counts[i], y[i], weights[i], features, &chain)
        if Feature is PlainFeature:
            if not smallest < fabs(chain.shrinkage) <= 1.0 or chain.tally.updates == chain.rule.average_from:
                shared[0] = chain
                settle_all(features, shared)
                chain = shared[0]
    shared[0] = chain


cdef inline void sparse_update(
    const sparse_index* columns, const double* values, Py_ssize_t count, double y, double weight, Feature* features,
    SparseChain* chain,
) noexcept nogil:
    cdef double[3] even, odd
    cdef double z, size
    cdef Py_ssize_t i
    cdef Feature* feature
    if chain.ledgers:
        for i in range(count):
            settle_feature(features + columns[i], chain.ledgers + columns[i], chain.clock)
    even[0] = even[1] = even[2] = odd[0] = odd[1] = odd[2] = 0.0
    i = 0
    while i + 2 <= count:
        add_entry_terms(values[i], features + columns[i], even)
        add_entry_terms(values[i + 1], features + columns[i + 1], odd)
        i += 2
    if i < count:
        add_entry_terms(values[i], features + columns[i], even)
    cdef Step step = plan_step(
        (even[0] + odd[0]) * chain.shrinkage, even[1] + odd[1], even[2] + odd[2], y, weight,
        &chain.intercept, &chain.rule, &chain.tally,
    )
    if Feature is PlainFeature:
        # A step that shrinks to exactly zero could not be undone by a division.
        chain.shrinkage *= (1.0 - step.decay * chain.rule.rate * chain.rule.l2) or SMALLEST_SHRINKAGE
        size = step.size * (chain.rule.rate / chain.shrinkage)
        scatter_line(columns, values, count, splat(-size), &features.coef, 2, True)
        if chain.ledgers:
            chain.clock.threshold += step.decay * chain.rule.rate * chain.rule.l1 / fabs(chain.shrinkage)
    elif chain.rule.penalised:
        for i in range(count):
            feature = features + columns[i]
            z = values[i] * feature.scale
            feature.gradient += step.snapshot_error * z
            size = feature.coef - (feature.l2 * feature.coef + feature.drift) - step.size * z + feature.reference
            feature.coef = size - max(min(size, feature.l1), -feature.l1) - feature.reference
    else:
        for i in range(count):
            feature = features + columns[i]
            z = values[i] * feature.scale
            feature.gradient += step.snapshot_error * z
            feature.coef -= feature.drift + step.size * z
    if step.averaged:
        chain.clock.count += 1.0
        chain.clock.averaged += chain.shrinkage


cdef inline void add_entry_terms(double z, const Feature* feature, double* sums) noexcept nogil:
    if Feature is ScaledFeature:
        z *= feature.scale
    sums[0] += z * feature.coef
    sums[1] += z * feature.snapshot
    sums[2] += z * z


cdef inline void settle_feature(Feature* feature, Ledger* ledger, Clock now) noexcept nogil:
    """Applies the L1 penalty that is owed, and adds the values since the last touch to the average's total."""
    cdef double owed = now.threshold - ledger.settled.threshold, steps = now.count - ledger.settled.count
    cdef double mean, before = feature.coef
    if Feature is ScaledFeature:
        mean = before + feature.reference
    else:
        mean = feature.coef = before - max(min(before, owed), -owed)
        if owed and steps > 1.0:
            # It fell toward zero evenly, by a step's worth before each value that counts.
            before -= max(min(before, owed / steps), -owed / steps)
            mean = (before + mean) / 2 * min(1.0, (fabs(before) + owed / steps) / owed)
    ledger.total += (now.averaged - ledger.settled.averaged) * mean
    ledger.settled = now


cdef void settle_all(Feature* features, SparseChain* chain) noexcept nogil:
    """Brings every coefficient up to date, and restarts the clock."""
    cdef Py_ssize_t j
    for j in range(chain.width):
        if chain.ledgers:
            settle_feature(features + j, chain.ledgers + j, chain.clock)
            chain.ledgers[j].settled = Clock(0.0, 0.0, 0.0)
        features[j].coef *= chain.shrinkage
    chain.clock, chain.shrinkage = Clock(0.0, 0.0, 0.0), 1.0
