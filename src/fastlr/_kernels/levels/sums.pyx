"""The moments of factors: each level's sums of the numeric columns, and the weight of each pair of levels."""

cdef enum:
    LEVEL_BLOCK = 128


def add_level_sums(
    double[:, :, ::1] sums, const int32_t[::1] codes, Matrix data, const double[::1] weights,
    const double[:, ::1] centre, Py_ssize_t start, Py_ssize_t stop,
):
    """sums[codes[i]] += weights[i]·(data[i] - centre) over rows start to stop, all in double-double."""
    cdef Py_ssize_t i, j, width = sums.shape[2], stride = padded(width)
    arena = new_arena()
    cdef Panel panel = Panel(arena.doubles(LEVEL_BLOCK * stride), stride, STRIP)
    cdef const double* zeros = arena.doubles(stride)
    cdef Rows block
    cdef double* target
    cdef double share
    with nogil:
        while start < stop:
            block = Rows(start, min(<Py_ssize_t>LEVEL_BLOCK, stop - start), NULL)
            data.pack(block, panel, zeros, NULL)
            for i in range(block.count):
                share = 1.0 if weights is None else weights[start + i]
                if share == 0:
                    continue
                target, j = &sums[codes[start + i], 0, 0], 0
                while j + LANES <= width:
                    add_centred(target + j, width, panel.data + i * stride + j, &centre[0, j], share, True)
                    j += LANES
                if j < width:
                    add_centred(target + j, width, panel.data + i * stride + j, &centre[0, j], share, False)
            start += LEVEL_BLOCK


cdef inline void add_centred(
    double* target, Py_ssize_t width, const double* source, const double* centre, double share, bint wide
) noexcept nogil:
    cdef vec value = load_lanes(source, wide), offset = -load_lanes(centre, wide)
    cdef Vectors centred
    centred.hi = value + offset
    centred.lo = sum_errors(value, offset, centred.hi) - load_lanes(centre + width, wide)
    add_to(target, width, centred if share == 1 else times(widen(share), centred), wide)


def cross_tabulate(
    const int32_t[::1] codes, Py_ssize_t n_levels, list others, list offsets, Py_ssize_t n_columns,
    const double[:, ::1] weights, Py_ssize_t planes,
):
    """The pairs of a level in `codes` and one in any of the `others`, which are numbered from their `offsets`.

    Returns them in CSR form: where each level's pairs start, their columns, and a row of totals for each. With one of
    `planes` that is the count; with three, the weight in double-double and then the count. `weights` has such a row for
    each code, or only the weight of one row of data, or is None for a count of 1.
    """
    cdef Py_ssize_t i, f, level, place, entry, count = 0, n = codes.shape[0], k = len(others)
    cdef const int32_t[::1] other
    arena = new_arena()
    cdef const int32_t** sources = <const int32_t**>arena.empty(k, sizeof(int32_t*))
    cdef int32_t* shifts = <int32_t*>arena.empty(k, sizeof(int32_t))
    for f in range(k):
        other, shifts[f] = others[f], offsets[f]
        sources[f] = &other[0] if n else NULL
    cdef Py_ssize_t* ends = <Py_ssize_t*>arena.zeros(n_levels + 1, sizeof(Py_ssize_t))
    cdef Py_ssize_t* rows = <Py_ssize_t*>arena.empty(0 if weights is None else n, sizeof(Py_ssize_t))
    cdef double* tallies = arena.doubles(n_columns * planes)
    result = np.zeros(n_levels + 1, np.intp), np.empty(n * k, np.int32), np.empty((min(n * k, n_levels * n_columns), planes))
    cdef Py_ssize_t[::1] starts = result[0]
    cdef int32_t[::1] columns = result[1]
    cdef double[:, ::1] totals = result[2]
    cdef int32_t column
    cdef double before
    with nogil:
        # A counting sort puts each level's rows together. Their columns are then merged in place.
        for i in range(n):
            ends[codes[i] + 1] += 1
        for level in range(n_levels):
            ends[level + 1] += ends[level]
        for i in range(n):
            place = ends[codes[i]]
            ends[codes[i]] = place + 1
            for f in range(k):
                columns[place * k + f] = sources[f][i] + shifts[f]
            if weights is not None:
                rows[place] = i
        place = 0
        for level in range(n_levels):
            if weights is None:
                for entry in range(place * k, ends[level] * k):
                    column = columns[entry]
                    before = tallies[column]
                    tallies[column], columns[count] = before + 1, column
                    count += before == 0
            else:
                for i in range(place, ends[level]):
                    for entry in range(i * k, (i + 1) * k):
                        columns[count] = column = columns[entry]
                        count += tally(tallies + column * planes, planes, &weights[rows[i], 0], weights.shape[1])
            for entry in range(starts[level], count):
                for f in range(planes):
                    totals[entry, f] = tallies[columns[entry] * planes + f]
                    tallies[columns[entry] * planes + f] = 0.0
            place, starts[level + 1] = ends[level], count
    # Copies, where they free much of the room that was set aside.
    return (result[0], *[part[:count].copy() if 4 * count < len(part) else part[:count] for part in result[1:]])


cdef inline bint tally(double* total, Py_ssize_t planes, const double* weight, Py_ssize_t given) noexcept nogil:
    """Tells whether the pair is new."""
    cdef bint is_new = total[0] == 0 and weight[0] > 0
    cdef dd sum
    if planes == 1:
        total[0] += weight[0]
    else:
        sum = add(dd(total[0], total[1]), dd(weight[0], weight[1] if given > 1 else 0.0))
        total[0], total[1] = sum.hi, sum.lo
        total[2] += weight[2] if given > 1 else <double>(weight[0] > 0)
    return is_new
