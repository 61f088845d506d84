"""Tables whose data was divided by powers of two: adding them, and multiplying their weights without underflow."""

cdef struct StoredTable:
    Table table
    int64_t* exponents  # one for each column, then one for the weights
    Py_ssize_t n_rows

cdef enum:
    ABSENT = -(1 << 20)  # the magnitude of a column of zeros
    MODERATE = 100  # magnitudes up to which a table needs no units
    LIGHTEST = -2000  # a total weight this far below float64's range need shrink no further

# A sum of squares that has decayed to this is about to lose its second half to underflow.
cdef double FADED = 1e-270


def faded_size():
    return FADED


cdef int64_t magnitude(StoredTable stored, Py_ssize_t column) noexcept nogil:
    """The binary exponent of a typical value of a column; after the last column, that of the total weight."""
    cdef Table table = stored.table
    cdef double size = fabs(means(table).hi[column])
    cdef int exponent
    if not weight(table).hi > 0:
        return ABSENT
    if column < table.columns:
        size += sqrt(squares(table).hi[column] / weight(table).hi)
    frexp(size, &exponent)
    return exponent + stored.exponents[column] if size > 0 else <int64_t>ABSENT


cdef int64_t common_exponent(StoredTable first, StoredTable second, Py_ssize_t column) noexcept nogil:
    """That of the larger values. Zeros leave a column its units, in which it can be seen to fade."""
    cdef int64_t one = magnitude(first, column), other = magnitude(second, column)
    if one == ABSENT:
        return 0 if other == ABSENT else second.exponents[column]
    return first.exponents[column] if other == ABSENT else max(one, other)


cdef inline bint has_units(StoredTable stored) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(stored.table.columns + 1):
        if stored.exponents[j]:
            return True
    return False


cdef inline void shift_cell(Planes row, Py_ssize_t column, int64_t power) noexcept nogil:
    put(row, column, dd(ldexp(row.hi[column], <int>power), ldexp(row.lo[column], <int>power)))


cdef void change_units(StoredTable stored, const int64_t* exponents) noexcept nogil:
    cdef Table table = stored.table
    cdef Py_ssize_t i, j, last = table.columns
    cdef int64_t* change = stored.exponents
    for j in range(last + 1):
        change[j] -= exponents[j]
        shift_cell(means(table), j, change[j])
    for j in range(last):
        shift_cell(squares(table), j, 2 * change[j] + change[last])
    for i in range(table.features):
        for j in range(last):
            shift_cell(products(table, i), j, change[i] + change[j] + change[last])
    log_weight(table)[0] += <double>stored.n_rows * change[last] * M_LN2
    memcpy(stored.exponents, exponents, (last + 1) * sizeof(int64_t))


cdef void forget_column(Table table, Py_ssize_t column) noexcept nogil:
    """Makes a column that has faded exactly constant, as it is in a fit whose oldest weights underflow to zero."""
    cdef Py_ssize_t j
    cdef double mean = means(table).hi[column]
    put(means(table), column, widen(mean if mean * mean * weight(table).hi > FADED else 0.0))
    put(squares(table), column, widen(0.0))
    for j in range(table.features):
        put(products(table, j), column, widen(0.0))
    for j in range(table.columns if column < table.features else 0):
        put(products(table, column), j, widen(0.0))


cdef void forget_faded(Table table) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(table.columns):
        if 0 < squares(table).hi[j] < FADED:
            forget_column(table, j)


cdef int add_stored(Arena arena, StoredTable* total, StoredTable part) except -1 nogil:
    """If either has units, both change to those of the larger values, or to none if all of those are moderate."""
    cdef Py_ssize_t j, count = part.table.columns + 1
    cdef Planes shifts
    cdef int64_t* exponents
    cdef bint is_moderate = True, changes_units = has_units(total[0]) or has_units(part)
    if changes_units:
        exponents = <int64_t*>arena.empty(count, sizeof(int64_t))
        for j in range(count):
            exponents[j] = common_exponent(total[0], part, j)
            is_moderate &= -MODERATE <= exponents[j] <= MODERATE
        if is_moderate:
            memset(exponents, 0, count * sizeof(int64_t))
        change_units(total[0], exponents)
        change_units(part, exponents)
    arena.take_planes(&shifts, count)
    # A merge passes over a side whose weight has underflowed, but its rows still count.
    cdef double logs = log_weight(total.table)[0] + log_weight(part.table)[0]
    merge_tables(total.table, part.table, shifts)
    mirror(total.table)  # The two halves round differently, and only one is saved.
    total.n_rows, log_weight(total.table)[0] = total.n_rows + part.n_rows, logs
    if changes_units:
        forget_faded(total.table)
    return 0


cdef double reweight(StoredTable stored, double factor) noexcept nogil:
    """Multiplies every row's weight. Returns the part of the factor that went into the cells, and not the units."""
    cdef Table table = stored.table
    cdef Py_ssize_t j, last = table.columns
    cdef bint is_safe = 1e-30 < weight(table).hi * factor < 1e30
    cdef int exponent, own
    if not stored.n_rows:
        return 1.0
    for j in range(last if factor > 1 else 0):
        is_safe &= squares(table).hi[j] * factor < 1e180
    if not is_safe:
        # The stored weight ends near 1, however often this happens.
        frexp(weight(table).hi, &exponent)
        factor = ldexp(frexp(factor, &own), -exponent)
        stored.exponents[last] = max(stored.exponents[last] + exponent + own, <int64_t>LIGHTEST)
    scale_weights(table, factor)
    log_weight(table)[0] += stored.n_rows * log(factor)
    forget_faded(table)
    return factor


cdef StoredTable as_stored(cnp.ndarray array, int64_t[::1] exponents, Py_ssize_t n_rows) except *:
    cdef Table table = as_table(array)
    if exponents.shape[0] != table.columns + 1:
        raise ValueError("A table needs an exponent for each column, and one for its weights.")
    return StoredTable(table, &exponents[0], n_rows)


def add_in_common_units(
    cnp.ndarray total, int64_t[::1] exponents, Py_ssize_t n_rows,
    cnp.ndarray part, int64_t[::1] part_exponents, Py_ssize_t part_rows,
):
    """Adds `part` to `total`, in place. If either has units, `part` changes too."""
    cdef StoredTable target = as_stored(total, exponents, n_rows), source = as_stored(part, part_exponents, part_rows)
    if target.table.features != source.table.features or target.table.columns != source.table.columns:
        raise ValueError("Only tables with the same columns can be merged.")
    cdef Arena arena = new_arena()
    with nogil:
        add_stored(arena, &target, source)


def reweight_table(cnp.ndarray array, int64_t[::1] exponents, Py_ssize_t n_rows, double factor):
    """`reweight`, in place."""
    cdef StoredTable stored = as_stored(array, exponents, n_rows)
    with nogil:
        factor = reweight(stored, factor)
    return factor
