"""Moments of very sparse rows, at a cost that follows the non-zeros.

Zeros cannot be shifted, so the products are summed about the origin, in double-double arithmetic, and
centred afterwards.
"""


def add_sparse_rows(
    object array,
    Matrix data,
    Matrix weights,
    const double[::1] target_shift,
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
    cdef Py_ssize_t i, j, k, t, entry, end, row, positive = 0, p = table.features, targets = table.columns - p
    cdef Rows rows = select_rows(start, stop, index)
    arena = new_arena()
    cdef Planes y = arena.planes(targets), sums
    cdef double row_weight = 1.0, buffer
    cdef dd weighted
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
            end = sparse_start(sparse, row + 1)
            for entry in range(sparse_start(sparse, row), end):
                j = sparse_column(sparse, entry)
                if j >= last:
                    break
                if j < first:
                    continue
                weighted = loose_product(widen(row_weight), widen(sparse.values[entry]))
                sums = products(table, j)
                for k in range(entry, end):
                    t = sparse_column(sparse, k)
                    put(sums, t, multiply_add(weighted, widen(sparse.values[k]), get(sums, t)))
                add_multiple(weighted, y, advanced(sums, p), targets)
                # The spare last column gathers the feature's sum, away from other threads' cache lines.
                put(sums, table.columns, add(get(sums, table.columns), weighted))
            if last > p:
                put(means(table), table.columns, add(weight(table), widen(row_weight)))
                if weights is not None:
                    log_weight(table)[0] += log(row_weight)
                for t in range(targets):
                    weighted = multiply(widen(row_weight), get(y, t))
                    put(means(table), p + t, add(get(means(table), p + t), weighted))
                    put(squares(table), p + t, multiply_add(weighted, get(y, t), get(squares(table), p + t)))
    return positive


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
