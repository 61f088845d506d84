"""The weight of each pair of levels that share a row."""

cdef struct Entries:
    # Row i has the level codes[i], and beside it the columns others[f][i] + offsets[f].
    Py_ssize_t n_rows, n_others, n_levels, n_columns
    const int32_t* codes
    const int32_t** others
    const int32_t* offsets
    const double* weights
    Py_ssize_t given  # numbers in a row of the weights

cdef struct Tabulation:
    Py_ssize_t* starts
    int32_t* columns
    double* totals
    Py_ssize_t planes


def cross_tabulate(
    codes, Py_ssize_t n_levels, list others, list offsets, Py_ssize_t n_columns, const double[:, ::1] weights,
    Py_ssize_t planes,
):
    """The pairs of a level in `codes` and one in any of the `others`, which are numbered from their `offsets`.

    Returns them in CSR form: where each level's pairs start, their columns, and a row of totals for each. With one of
    `planes` that is the count; with three, the weight in double-double and then the count. `weights` has such a row for
    each code, or only the weight of one row of data, or is None for a count of 1.
    """
    cdef Py_ssize_t n = len(codes), size = n * len(others), cells = n_levels * n_columns
    arena = new_arena()
    cdef Entries entries = Entries(
        n, len(others), n_levels, n_columns, code_pointers([codes], arena)[0], code_pointers(others, arena),
        integers(offsets, arena), NULL, 0,
    )
    if weights is not None and n:
        entries.weights, entries.given = &weights[0, 0], weights.shape[1]
    starts, columns = np.zeros(n_levels + 1, np.intp), np.empty(size, np.int32)
    totals = np.empty((min(size, cells), planes))
    cdef Tabulation out = Tabulation(
        <Py_ssize_t*>cnp.PyArray_DATA(starts), <int32_t*>cnp.PyArray_DATA(columns), data_of(totals), planes
    )
    # Tabulating stored pairs again must keep their order, so that a model that was loaded has the same bits.
    cdef bint is_dense = cells * planes <= size and entries.given < planes
    cdef double* tallies = arena.doubles((cells if is_dense else n_columns) * planes)
    cdef Py_ssize_t* ends = <Py_ssize_t*>arena.zeros(n_levels + 1, sizeof(Py_ssize_t))
    cdef Py_ssize_t* rows = <Py_ssize_t*>arena.empty(n if entries.weights and not is_dense else 0, sizeof(Py_ssize_t))
    with nogil:
        if is_dense:
            tabulate_densely(entries, tallies, out)
        else:
            sort_by_level(entries, ends, rows, out.columns)
            merge_within_levels(entries, ends, rows, tallies, out)
    count = starts[n_levels]
    # Copies, where they free much of the room that was set aside.
    return (starts, *[part[:count].copy() if 4 * count < len(part) else part[:count] for part in (columns, totals)])


cdef void tabulate_densely(Entries entries, double* tallies, Tabulation out) noexcept nogil:
    cdef Py_ssize_t i, f, level, column, count = 0, width = entries.n_columns
    cdef const int32_t* other
    cdef double* first
    for f in range(entries.n_others):
        other, first = entries.others[f], tallies + entries.offsets[f] * out.planes
        if entries.weights:
            for i in range(entries.n_rows):
                tally(first + (entries.codes[i] * width + other[i]) * out.planes, out.planes, entries, i)
        else:
            for i in range(entries.n_rows):
                first[entries.codes[i] * width + other[i]] += 1
    for level in range(entries.n_levels):
        for column in range(width):  # Each cell is written, and only kept if it is not empty.
            out.columns[count] = column
            for f in range(out.planes):
                out.totals[count * out.planes + f] = tallies[f]
            count += tallies[0] > 0
            tallies += out.planes
        out.starts[level + 1] = count


cdef void sort_by_level(Entries entries, Py_ssize_t* ends, Py_ssize_t* rows, int32_t* columns) noexcept nogil:
    """A counting sort of the rows' columns, and with weights of their numbers too."""
    cdef Py_ssize_t i, f, place, k = entries.n_others
    cdef int descents = 0
    for i in range(1, entries.n_rows):
        descents |= entries.codes[i] < entries.codes[i - 1]
    if not descents:
        copy_sorted(entries, ends, rows, columns)
        return
    for i in range(entries.n_rows):
        ends[entries.codes[i] + 1] += 1
    for i in range(entries.n_levels):
        ends[i + 1] += ends[i]
    for i in range(entries.n_rows):
        place = ends[entries.codes[i]]
        ends[entries.codes[i]] = place + 1
        for f in range(k):
            columns[place * k + f] = entries.others[f][i] + entries.offsets[f]
        if entries.weights:
            rows[place] = i


cdef void copy_sorted(Entries entries, Py_ssize_t* ends, Py_ssize_t* rows, int32_t* columns) noexcept nogil:
    """`sort_by_level` for rows in order, on which each count would have to wait for the one before."""
    cdef Py_ssize_t i, f, k = entries.n_others
    for i in range(entries.n_rows):
        ends[entries.codes[i]] = i + 1
        for f in range(k):
            columns[i * k + f] = entries.others[f][i] + entries.offsets[f]
        if entries.weights:
            rows[i] = i
    for i in range(1, entries.n_levels):
        ends[i] = max(ends[i], ends[i - 1])


cdef void merge_within_levels(
    Entries entries, const Py_ssize_t* ends, const Py_ssize_t* rows, double* tallies, Tabulation out
) noexcept nogil:
    """Leaves each of a level's sorted columns once, in place."""
    cdef Py_ssize_t i, f, level, entry, place = 0, count = 0, k = entries.n_others, planes = out.planes
    cdef int32_t column
    cdef double before
    for level in range(entries.n_levels):
        if entries.weights:
            for i in range(place, ends[level]):
                for entry in range(i * k, (i + 1) * k):
                    out.columns[count] = column = out.columns[entry]
                    count += tally(tallies + column * planes, planes, entries, rows[i])
        else:
            for entry in range(place * k, ends[level] * k):
                column = out.columns[entry]
                before = tallies[column]
                tallies[column], out.columns[count] = before + 1, column
                count += before == 0
        for f in range(planes):
            for entry in range(out.starts[level], count):
                out.totals[entry * planes + f] = tallies[out.columns[entry] * planes + f]
                tallies[out.columns[entry] * planes + f] = 0.0
        place, out.starts[level + 1] = ends[level], count


cdef inline bint tally(double* total, Py_ssize_t planes, Entries entries, Py_ssize_t row) noexcept nogil:
    """Adds a row's weight, and tells whether the pair is new."""
    cdef const double* weight = entries.weights + row * entries.given
    cdef bint is_new = total[0] == 0 and weight[0] > 0
    cdef dd both
    if planes == 1:
        total[0] += weight[0]
    else:
        both = add(dd(total[0], total[1]), dd(weight[0], weight[1] if entries.given > 1 else 0.0))
        total[0], total[1] = both.hi, both.lo
        total[2] += weight[2] if entries.given > 1 else <double>(weight[0] > 0)
    return is_new
