"""The per-sample loop of full-batch descent. It fetches each row once, for its error and its gradient."""

cdef enum:
    FEWEST_ROWS = 256
    CACHED_CELLS = 1 << 16  # columns are read twice, so a batch of them must stay in cache
    RUN_CELLS = 1024
    RUN_PREFETCH_BYTES = 3 << 12  # bytes between a read and its prefetch, at the least

cdef struct RowRun:
    Py_ssize_t stride, width
    Py_ssize_t position, count  # of its rows in the batch
    Py_ssize_t ahead  # bytes to the run that is prefetched
    bint in_order  # whether to prefetch it as one stream, and not as one for each row

cdef struct GradientWork:
    const double* point
    const double* shift  # NULL for none
    double* sums
    double* errors  # of one batch, padded with zeros to whole vectors
    double* weighted  # the weights at first, and then the errors times the weights


cdef class SampleGradient(Gradient):
    """The sums over rows start to stop of [X, y, weights], with the weights times `weight_scale`.

    `shift` is subtracted from the columns of [X, y]. In a sparse block it reaches only the stored entries.
    """

    cdef Matrix sample
    cdef Rows rows
    cdef double weight_scale
    cdef const double[::1] shift

    def __init__(self, Matrix sample, double weight_scale, shift, Py_ssize_t start, Py_ssize_t stop):
        self.sample, self.weight_scale, self.size = sample, weight_scale, sample.n_columns
        self.rows, self.shift = Rows(start, stop - start, NULL), shift

    cdef int evaluate(self, const double* point, double* sums) except -1 nogil:
        cdef double[COLUMN_BATCH] errors, weighted
        cdef GradientWork work = GradientWork(point, NULL, sums, &errors[0], &weighted[0])
        cdef Py_ssize_t by_column = self.size - self.sample.n_sparse - self.sample.n_contiguous
        cdef Py_ssize_t offset = 0, step = COLUMN_BATCH
        if self.shift is not None:
            work.shift = &self.shift[0]
        # Where even a short batch would not stay in cache, long runs at least stream well.
        while step * by_column > CACHED_CELLS >= FEWEST_ROWS * by_column:
            step //= 2
        memset(sums, 0, self.size * sizeof(double))
        while offset < self.rows.count:
            add_batch(self.sample, part_of(self.rows, offset, step), self.weight_scale, work)
            offset += step
        return 0


cdef void add_batch(Matrix sample, Rows rows, double weight_scale, GradientWork work) noexcept nogil:
    cdef Py_ssize_t p = sample.n_columns - 2, first = sample.n_sparse + sample.n_contiguous
    start_batch(sample, rows, weight_scale, work)
    multiply_columns(sample, first, p + 1, rows, ColumnProduct(work.shift, work.point, work.errors), False)
    if sample.n_sparse:
        add_sparse_batch(sample, rows, work)
    elif not sample.n_contiguous:
        weigh_errors(work, rows.count)
    elif sample.columns[0].kind == cnp.NPY_DOUBLE:
        add_dense_batch(<const double*>sample.columns[0].data, sample, rows, work)
    else:
        add_dense_batch(<const float*>sample.columns[0].data, sample, rows, work)
    multiply_columns(sample, first, p, rows, ColumnProduct(work.shift, work.weighted, work.sums), True)
    total_errors(work, rows.count, p)


cdef inline void start_batch(Matrix sample, Rows rows, double weight_scale, GradientWork work) noexcept nogil:
    cdef Py_ssize_t i, last = sample.n_columns - 1
    cdef double intercept = work.point[last]
    cdef const double* weights = sample.read(last, rows, work.errors)
    for i in range(rows.count):
        work.weighted[i] = weights[i] * weight_scale
    for i in range(rows.count):
        work.errors[i] = intercept
    for i in range(rows.count, (rows.count + LANES - 1) // LANES * LANES):
        work.errors[i] = work.weighted[i] = 0.0


cdef inline void weigh_errors(GradientWork work, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        work.weighted[i] *= work.errors[i]


cdef inline void total_errors(GradientWork work, Py_ssize_t count, Py_ssize_t p) noexcept nogil:
    cdef vec errors = splat(0.0), squares = errors
    cdef Py_ssize_t i = 0
    while i < count:
        errors = errors + load(work.weighted + i)
        squares = fmadd(load(work.weighted + i), load(work.errors + i), squares)
        i += LANES
    work.sums[p] += lane_sum(squares)
    work.sums[p + 1] += lane_sum(errors)


cdef void add_dense_batch(const real* first, Matrix sample, Rows rows, GradientWork work) noexcept nogil:
    """Works in runs of rows that stay in the first cache between their errors and their gradient."""
    cdef Py_ssize_t i = 0, stride = sample.columns[0].stride, width = sample.n_contiguous
    cdef Py_ssize_t count, length = max(1, RUN_CELLS // (STRIP * width)) * STRIP
    cdef Py_ssize_t ahead = max(length, RUN_PREFETCH_BYTES // (width * <Py_ssize_t>sizeof(real))) * stride
    cdef bint in_order = stride == width * <Py_ssize_t>sizeof(real) and ahead <= RUN_PREFETCH_BYTES
    cdef const real* run
    while i < rows.count:
        run, count = <const real*>(<const char*>first + (rows.start + i) * stride), min(length, rows.count - i)
        if work.shift:
            add_run(run, RowRun(stride, width, i, count, ahead, in_order), True, work)
        else:
            add_run(run, RowRun(stride, width, i, count, ahead, in_order), False, work)
        i += length


cdef inline void add_run(const real* first, RowRun run, bint shifted, GradientWork work) noexcept nogil:
    cdef Py_ssize_t i = 0, j = 0
    cdef vec tail
    while i + LANES <= run.count:
        add_errors(first, run, i, LANES, shifted, work)
        i += LANES
    if i < run.count:
        add_errors(first, run, i, run.count - i, shifted, work)
    while j + LANES <= run.width:
        store(work.sums + j, load(work.sums + j) + run_rmatvec(first, run, j, LANES, shifted, work))
        j += LANES
    if j < run.width:
        tail = run_rmatvec(first, run, j, run.width - j, shifted, work)
        for i in range(run.width - j):
            work.sums[j + i] += lane(tail, <int>i)


cdef inline void add_errors(
    const real* first, RowRun run, Py_ssize_t i, int count, bint shifted, GradientWork work
) noexcept nogil:
    """errors += (X - shift) @ point and weighted *= errors, for up to LANES rows from row i of the run on."""
    cdef vec[STRIP] products
    cdef Py_ssize_t j = 0
    cdef int k
    first = <const real*>(<const char*>first + i * run.stride)
    if run.in_order:
        run.ahead -= i * run.stride // 2
    for k in range(LANES):
        products[k] = splat(0.0)
    while j + LANES <= run.width:
        run_matvec(first, run, j, LANES, count, shifted, work, products)
        j += LANES
    if j < run.width:
        run_matvec(first, run, j, run.width - j, count, shifted, work, products)
    cdef vec errors = load(work.errors + run.position + i) + lane_sums(products)
    store(work.errors + run.position + i, errors)
    store(work.weighted + run.position + i, load(work.weighted + run.position + i) * errors)


cdef inline void run_matvec(
    const real* row, RowRun run, Py_ssize_t j, int lanes, int count, bint shifted, GradientWork work, vec* products
) noexcept nogil:
    """This and `run_rmatvec` each prefetch half of a later run, so that memory is busy during both.

    Short rows come quickest in the order of their addresses. Of long or separate ones, each takes every other row.
    """
    cdef vec coef = load_some(work.point + j, lanes)
    cdef const char* later = <const char*>(row + (j * LANES // 2 if run.in_order else j)) + run.ahead
    cdef Py_ssize_t step = LANES * <Py_ssize_t>sizeof(real) // 2 if run.in_order else run.stride
    cdef int k
    for k in range(count):
        if k % 2 == 0 and k < lanes:
            prefetch_close(later + k * step)
        products[k] = fmadd(read_row(row, k * run.stride, j, lanes, shifted, work), coef, products[k])


cdef inline vec run_rmatvec(
    const real* first, RowRun run, Py_ssize_t j, int lanes, bint shifted, GradientWork work
) noexcept nogil:
    cdef vec[4] totals
    cdef const double* errors = work.weighted + run.position
    cdef const char* later = <const char*>(first + ((run.width + j) * run.count // 2 if run.in_order else j))
    cdef Py_ssize_t step = lanes * <Py_ssize_t>sizeof(real) // 2 if run.in_order else run.stride
    cdef Py_ssize_t i = 0
    cdef int k
    for k in range(4):
        totals[k] = splat(0.0)
    while i + 4 <= run.count:
        for k in range(4):
            if k % 2:
                prefetch_close(later + run.ahead + (i + k) * step)
            totals[k] = fmadd(
                read_row(first, (i + k) * run.stride, j, lanes, shifted, work), splat(errors[i + k]), totals[k]
            )
        i += 4
    while i < run.count:
        totals[0] = fmadd(read_row(first, i * run.stride, j, lanes, shifted, work), splat(errors[i]), totals[0])
        i += 1
    return (totals[0] + totals[1]) + (totals[2] + totals[3])


cdef inline vec read_row(
    const real* row, Py_ssize_t offset, Py_ssize_t j, int lanes, bint shifted, GradientWork work
) noexcept nogil:
    cdef vec x = load_some(<const real*>(<const char*>(row + j) + offset), lanes)
    return x - load_some(work.shift + j, lanes) if shifted else x


cdef void add_sparse_batch(Matrix sample, Rows rows, GradientWork work) noexcept nogil:
    cdef Py_ssize_t i, j, entry, first, stop
    cdef const double* values = sample.sparse.values
    cdef double error, weighted
    for i in range(rows.count):
        first, stop = sparse_start(&sample.sparse, rows.start + i), sparse_start(&sample.sparse, rows.start + i + 1)
        error = work.errors[i]
        for entry in range(first, stop):
            j = sparse_column(&sample.sparse, entry)
            error += (values[entry] - work.shift[j] if work.shift else values[entry]) * work.point[j]
        weighted = work.weighted[i] * error
        work.errors[i], work.weighted[i] = error, weighted
        for entry in range(first, stop):
            j = sparse_column(&sample.sparse, entry)
            work.sums[j] += (values[entry] - work.shift[j] if work.shift else values[entry]) * weighted
