"""Moments of very sparse rows, at a cost that follows the non-zeros.

Zeros cannot be shifted, so the products are summed about the origin, and centred afterwards. Sums that are not
`exact` gather in the table's low plane, in float64, until they are carried into the high one.
"""


def add_sparse_rows(
    object array,
    Matrix data,
    Matrix weights,
    const double[::1] target_shift,
    bint exact,
    Py_ssize_t start,
    Py_ssize_t stop,
    const Py_ssize_t[::1] index,
    Py_ssize_t first,
    Py_ssize_t last,
):
    """Adds to the plain sums in rows `first` to `last` of a table; threads can each take some.

    `data` is [X, ones, Y], and the targets count as one more row, after the features. Returns the number of
    rows with a positive weight.
    """
    cdef Table table = as_table(array)
    cdef const Compressed* sparse = &data.sparse
    cdef Py_ssize_t i, t, row, positive = 0, p = table.features, targets = table.columns - p
    cdef Rows rows = select_rows(start, stop, index)
    arena = new_arena()
    # The spare last column gathers each feature's sum, away from other threads' cache lines.
    cdef Planes y = arena.planes(targets + 1)
    cdef double row_weight = 1.0, buffer
    cdef dd weighted
    y.hi[targets] = 1.0
    with nogil:
        for i in range(rows.count):
            row = row_at(rows, i)
            if weights is not None:
                row_weight = weights.read(0, Rows(row, 1, NULL), &buffer)[0]
                if row_weight == 0:
                    continue
            positive += 1
            for t in range(targets):
                put(y, t, add(widen(data.read(p + 1 + t, Rows(row, 1, NULL), &buffer)[0]), widen(-target_shift[t])))
            if sparse.long_indices:
                add_sparse_row(<const int64_t*>sparse.indices, sparse, row, row_weight, y, table, first, last, exact)
            else:
                add_sparse_row(<const int32_t*>sparse.indices, sparse, row, row_weight, y, table, first, last, exact)
            if last > p:
                put(means(table), table.columns, add(weight(table), widen(row_weight)))
                if weights is not None:
                    log_weight(table)[0] += log(row_weight)
                for t in range(targets):
                    weighted = multiply(widen(row_weight), get(y, t))
                    put(means(table), p + t, add(get(means(table), p + t), weighted))
                    put(squares(table), p + t, multiply_add(weighted, get(y, t), get(squares(table), p + t)))
    return positive


cdef inline void add_sparse_row(
    const sparse_index* columns, const Compressed* X, Py_ssize_t row, double row_weight, Planes y, Table table,
    Py_ssize_t first, Py_ssize_t last, bint exact,
) noexcept nogil:
    cdef Py_ssize_t k, entry = sparse_start(X, row), stop = entry, end = sparse_start(X, row + 1)
    cdef Py_ssize_t n_others = table.columns - table.features + 1
    cdef const double* values = X.values
    cdef Planes sums
    cdef dd weighted
    for k in range(entry, end):
        entry += columns[k] < first
        stop += columns[k] < last
    while exact and entry < stop:
        weighted, sums = loose_product(widen(row_weight), widen(values[entry])), products(table, columns[entry])
        for k in range(entry, end):
            put(sums, columns[k], multiply_add(weighted, widen(values[k]), get(sums, columns[k])))
        add_multiple(weighted, y, advanced(sums, table.features), n_others)
        entry += 1
    while entry + 4 <= stop:
        add_entry_pairs(columns + entry, values + entry, 4, end - entry, row_weight, y.hi, table)
        entry += 4
    if entry + 2 <= stop:
        add_entry_pairs(columns + entry, values + entry, 2, end - entry, row_weight, y.hi, table)
        entry += 2
    if entry < stop:
        add_entry_pairs(columns + entry, values + entry, 1, end - entry, row_weight, y.hi, table)


cdef inline void add_entry_pairs(
    const sparse_index* columns, const double* values, int depth, Py_ssize_t count, double row_weight,
    const double* y, Table table,
) noexcept nogil:
    """The first `depth` entries times all `count`. A few land below the diagonal, which is overwritten later."""
    cdef (double*)[4] sums
    cdef double[4] weighted
    cdef double value
    cdef Py_ssize_t j, k
    cdef int a
    for a in range(depth):
        sums[a], weighted[a] = products(table, columns[a]).lo, row_weight * values[a]
    for k in range(count):
        j, value = columns[k], values[k]
        for a in range(depth):
            sums[a][j] += weighted[a] * value
    for j in range(table.features, table.columns + 1):
        value = y[j - table.features]
        for a in range(depth):
            sums[a][j] += weighted[a] * value


def carry_sparse_sums(object array, Py_ssize_t first, Py_ssize_t last):
    """Makes double-double numbers of the float64 sums in rows `first` to `last`, which can then start afresh."""
    cdef Table table = as_table(array)
    cdef Py_ssize_t i, j
    cdef Planes sums
    with nogil:
        for i in range(first, min(last, table.features)):
            sums = products(table, i)
            for j in range(i, table.columns + 1):
                put(sums, j, exact_sum(sums.hi[j], sums.lo[j]))


def centre_sparse_sums(object array, const double[::1] target_shift):
    """Turns the sums that `add_sparse_rows` has gathered into a table of moments."""
    cdef Table table = as_table(array)
    cdef Py_ssize_t j, p = table.features, columns = table.columns
    cdef Planes sums = means(table)
    cdef dd mean
    if weight(table).hi == 0:
        return
    with nogil:
        for j in range(p):
            put(sums, j, get(products(table, j), columns))
            put(products(table, j), columns, widen(0.0))
            put(squares(table), j, get(products(table, j), j))
        for j in range(columns):
            mean = divide(get(sums, j), weight(table))
            put(squares(table), j, multiply_add(negated(mean), get(sums, j), get(squares(table), j)))
            if squares(table).hi[j] < 0:
                put(squares(table), j, widen(0.0))
            if j < p:
                add_multiple(negated(mean), advanced(sums, j), advanced(products(table, j), j), columns - j)
            put(sums, j, mean if j < p else add(mean, widen(target_shift[j - p])))
        mirror(table)
