"""Products of a batch of rows with a vector, for data that is stored column by column."""

cdef enum:
    COLUMN_BATCH = 1024  # the most rows in a batch, whose sums stay in the first cache while the columns pass

cdef struct ColumnProduct:
    # An array with an entry for each row is padded to whole vectors, with zeros if it is the `vector`.
    const double* shift  # NULL for none
    const double* vector
    double* out


cdef inline void multiply_columns(
    Matrix X, Py_ssize_t first, Py_ssize_t stop, Rows rows, ColumnProduct job, bint transposed
) noexcept nogil:
    """out += A @ vector, or A.T @ vector if `transposed`, for A = X[rows] - shift in columns first to stop."""
    while first + STREAMS <= stop:
        multiply_some_columns(X, first, STREAMS, rows, job, transposed)
        first += STREAMS
    while first < stop:
        multiply_some_columns(X, first, 1, rows, job, transposed)
        first += 1


cdef inline void multiply_some_columns(
    Matrix X, Py_ssize_t first, int count, Rows rows, ColumnProduct job, bint transposed
) noexcept nogil:
    cdef double[STREAMS][COLUMN_BATCH] buffers
    cdef (const double*)[STREAMS] doubles
    cdef (const float*)[STREAMS] floats
    cdef int k
    if X.floats_in_place(first, count, rows, floats):
        multiply_values(<const float**>floats, X, first, count, rows, job, transposed)
    else:
        for k in range(count):
            doubles[k] = X.read(first + k, rows, buffers[k])
        multiply_values(<const double**>doubles, X, first, count, rows, job, transposed)


cdef inline void multiply_values(
    const real** values, Matrix X, Py_ssize_t first, int count, Rows rows, ColumnProduct job, bint transposed
) noexcept nogil:
    cdef vec[STREAMS] shifts, per_column  # each column's coefficient or, if `transposed`, its sum so far
    cdef (const char*)[STREAMS] following
    cdef Py_ssize_t i = 0
    cdef int k
    for k in range(count):
        following[k] = X.address(first + count + k, rows)
        shifts[k] = splat(job.shift[first + k] if job.shift else 0.0)
        per_column[k] = splat(0.0 if transposed else job.vector[first + k])
    while i + LANES <= rows.count:
        for k in range(0 if transposed else count):
            prefetch(following[k] + i * sizeof(real))
        multiply_lanes(values, count, i, LANES, shifts, per_column, job, transposed)
        i += LANES
    if i < rows.count:
        multiply_lanes(values, count, i, <int>(rows.count - i), shifts, per_column, job, transposed)
    for k in range(count if transposed else 0):
        job.out[first + k] += lane_sum(per_column[k])


cdef inline void multiply_lanes(
    const real** values, int count, Py_ssize_t i, int lanes, const vec* shifts, vec* per_column, ColumnProduct job,
    bint transposed,
) noexcept nogil:
    cdef vec x, running = load(job.vector + i) if transposed else load(job.out + i)
    cdef int k
    for k in range(count):
        x = load_some(values[k] + i, lanes) - shifts[k]
        if transposed:
            per_column[k] = fmadd(x, running, per_column[k])
        else:
            running = fmadd(x, per_column[k], running)
    if not transposed:
        store(job.out + i, running)
