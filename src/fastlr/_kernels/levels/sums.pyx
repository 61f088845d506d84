"""Each level's sums of the numeric columns."""

cdef enum:
    LEVEL_BLOCK = 64


def add_level_sums(
    double[:, :, ::1] sums, list codes, list firsts, Matrix data, const double[::1] weights,
    const double[:, ::1] centre, bint exact, Py_ssize_t start, Py_ssize_t stop,
):
    """sums[first + code[i]] += weights[i]·(data[i] - centre) over rows start to stop, for each factor's codes.

    The centre is in double-double, and so is the arithmetic if `exact`. Otherwise there are no weights.
    """
    cdef Py_ssize_t j, f, width = sums.shape[2], stride = padded(width), k = len(codes)
    arena = new_arena()
    cdef const int32_t** sources = code_pointers(codes, arena)
    cdef const int32_t* offsets = integers(firsts, arena)
    cdef Panel panel = Panel(arena.doubles(LEVEL_BLOCK * stride), stride, STRIP)
    cdef double* lows = arena.doubles(LEVEL_BLOCK * stride)
    cdef const double* zeros = arena.doubles(stride)
    cdef const double* shares = NULL
    cdef double* target
    cdef Rows block
    with nogil:
        while start < stop:
            block = Rows(start, min(<Py_ssize_t>LEVEL_BLOCK, stop - start), NULL)
            data.pack(block, panel, zeros, NULL)
            if weights is not None:
                shares = &weights[start]
            j = 0
            while j < width:
                if exact:
                    centre_exactly(
                        panel.data + j, lows + j, stride, block.count, shares,
                        load_exact(&centre[0, j], width, j + LANES <= width),
                    )
                for f in range(k):
                    target = &sums[offsets[f], 0, j]
                    if exact and j + LANES <= width:
                        scatter_exactly(target, width, sources[f] + start, panel.data + j, lows + j, block.count, True)
                    elif exact:
                        scatter_exactly(target, width, sources[f] + start, panel.data + j, lows + j, block.count, False)
                    elif j + LANES <= width:
                        scatter(target, width, sources[f] + start, panel.data + j, &centre[0, j], block.count, True)
                    else:
                        scatter(target, width, sources[f] + start, panel.data + j, &centre[0, j], block.count, False)
                j += LANES
            start += LEVEL_BLOCK


cdef const int32_t** code_pointers(list codes, Arena arena) except NULL:
    cdef const int32_t** pointers = <const int32_t**>arena.zeros(len(codes), sizeof(int32_t*))
    cdef const int32_t[::1] own
    for f, own in enumerate(codes):
        if own.shape[0]:
            pointers[f] = &own[0]
    return pointers


cdef const int32_t* integers(list values, Arena arena) except NULL:
    cdef int32_t* copy = <int32_t*>arena.empty(len(values), sizeof(int32_t))
    for f, value in enumerate(values):
        copy[f] = value
    return copy


cdef inline void centre_exactly(
    double* highs, double* lows, Py_ssize_t stride, Py_ssize_t count, const double* shares, Vectors centre
) noexcept nogil:
    cdef Vectors centred
    cdef vec value
    cdef Py_ssize_t i
    for i in range(count):
        value = load(highs + i * stride)
        centred.hi = value - centre.hi
        centred.lo = sum_errors(value, -centre.hi, centred.hi) - centre.lo
        if shares:  # A row of weight 0 may hold values too large to multiply.
            centred = times(widen(shares[i]), centred) if shares[i] else Vectors(splat(0.0), splat(0.0))
        store(highs + i * stride, centred.hi)
        store(lows + i * stride, centred.lo)


cdef inline void scatter_exactly(
    double* sums, Py_ssize_t width, const int32_t* codes, const double* highs, const double* lows, Py_ssize_t count,
    bint wide,
) noexcept nogil:
    cdef Py_ssize_t i, stride = padded(width)
    for i in range(count):
        add_to(sums + codes[i] * 2 * width, width, Vectors(load(highs + i * stride), load(lows + i * stride)), wide)


cdef inline void scatter(
    double* sums, Py_ssize_t width, const int32_t* codes, const double* values, const double* centre, Py_ssize_t count,
    bint wide,
) noexcept nogil:
    cdef Vectors mean = load_exact(centre, width, wide)
    cdef Py_ssize_t i, stride = padded(width)
    cdef double* target
    for i in range(count):
        target = sums + codes[i] * 2 * width
        store_lanes(target, load_lanes(target, wide) + ((load(values + i * stride) - mean.hi) - mean.lo), wide)
