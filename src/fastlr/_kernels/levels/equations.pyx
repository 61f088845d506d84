"""The normal equations of factors, with the levels of the largest one eliminated.

C holds that factor's `pairs` with the other levels, as `cross_tabulate` gives them, and D is the diagonal of its own
weights and penalties. `inverse` is that of D, in double-double.
"""

cdef struct Pairs:
    const Py_ssize_t* starts
    const int32_t* columns
    const double* totals
    Py_ssize_t planes


cdef Pairs as_pairs(tuple arrays) except *:
    cdef const Py_ssize_t[::1] starts = arrays[0]
    cdef const int32_t[::1] columns = arrays[1]
    cdef const double[:, ::1] totals = arrays[2]
    if not columns.shape[0]:
        return Pairs(&starts[0], NULL, NULL, 1)
    return Pairs(&starts[0], &columns[0], &totals[0, 0], totals.shape[1])


cdef inline dd pair_weight(Pairs pairs, Py_ssize_t entry) noexcept nogil:
    cdef const double* total = pairs.totals + entry * pairs.planes
    return dd(total[0], total[1] if pairs.planes > 1 else 0.0)


def level_sandwich(
    tuple pairs, const double[:, ::1] inverse, const double[:, ::1] direction, double[:, ::1] out,
    Py_ssize_t start, Py_ssize_t stop,
):
    """out = Cᵀ·D⁻¹·C·direction over levels start to stop, in float64."""
    cdef Pairs C = as_pairs(pairs)
    cdef Py_ssize_t j, level, width = out.shape[1]
    with nogil:
        memset(&out[0, 0], 0, out.shape[0] * width * sizeof(double))
        for level in range(start, stop):
            j = 0
            while j + LANES <= width:
                add_level_sandwich(C, level, inverse[level, 0], &direction[0, j], &out[0, j], width, True)
                j += LANES
            if j < width:
                add_level_sandwich(C, level, inverse[level, 0], &direction[0, j], &out[0, j], width, False)


cdef inline void add_level_sandwich(
    Pairs C, Py_ssize_t level, double inverse, const double* direction, double* out, Py_ssize_t width, bint wide
) noexcept nogil:
    cdef Py_ssize_t entry, first = C.starts[level], last = C.starts[level + 1]
    cdef vec mean = splat(0.0)
    cdef double* target
    for entry in range(first, last):
        mean = fmadd(splat(C.totals[entry * C.planes]), load_lanes(direction + C.columns[entry] * width, wide), mean)
    mean = mean * splat(inverse)
    for entry in range(first, last):
        target = out + C.columns[entry] * width
        store_lanes(target, fmadd(splat(C.totals[entry * C.planes]), mean, load_lanes(target, wide)), wide)


def eliminate_levels(
    tuple pairs, const double[:, ::1] inverse, const double[:, :, ::1] sums, const double[:, :, ::1] effects,
    Py_ssize_t start, Py_ssize_t stop,
):
    """Cᵀ·D⁻¹·(sums + C·effects) over levels start to stop, in double-double. Either term may be None."""
    cdef Pairs C = as_pairs(pairs)
    cdef Py_ssize_t j, level, width = (effects if sums is None else sums).shape[2]
    result = aligned_zeros((pairs[3], 2, width))
    cdef double[:, :, ::1] out = result
    cdef const double* own = NULL
    cdef const double* others = NULL
    cdef dd scale
    with nogil:
        for level in range(start, stop):
            scale, j = dd(inverse[level, 0], inverse[level, 1]), 0
            while j < width:
                if sums is not None:
                    own = &sums[level, 0, j]
                if effects is not None:
                    others = &effects[0, 0, j]
                if j + LANES <= width:
                    eliminate_level(C, level, scale, own, others, &out[0, 0, j], width, True)
                else:
                    eliminate_level(C, level, scale, own, others, &out[0, 0, j], width, False)
                j += LANES
    return result


cdef inline void eliminate_level(
    Pairs C, Py_ssize_t level, dd inverse, const double* sums, const double* effects, double* out, Py_ssize_t width,
    bint wide,
) noexcept nogil:
    cdef Py_ssize_t entry, first = C.starts[level], last = C.starts[level + 1]
    cdef Vectors term, mean = load_exact(sums, width, wide) if sums else Vectors(splat(0.0), splat(0.0))
    cdef vec total
    if effects:
        for entry in range(first, last):
            term = times(pair_weight(C, entry), load_exact(effects + C.columns[entry] * 2 * width, width, wide))
            total = mean.hi + term.hi
            mean = Vectors(total, mean.lo + (term.lo + sum_errors(mean.hi, term.hi, total)))
    mean = times(inverse, vectors_sum(Vectors(mean.hi, splat(0.0)), Vectors(mean.lo, splat(0.0))))
    for entry in range(first, last):
        add_to(out + C.columns[entry] * 2 * width, width, times(pair_weight(C, entry), mean), wide)


def subtract_symmetric(
    tuple pairs, Py_ssize_t first, const double[:, ::1] diagonal, const double[:, :, ::1] effects,
    double[:, :, ::1] out,
):
    """out -= A·effects in double-double, for the part of A that one factor adds: its diagonal, its pairs and their
    mirror image. Its levels are numbered from `first`.
    """
    cdef Pairs C = as_pairs(pairs)
    cdef Py_ssize_t entry, level, width = out.shape[2], count = len(pairs[0]) - 1
    cdef dd factor
    with nogil:
        for level in range(first, first + count):
            factor = dd(-diagonal[level, 0], -diagonal[level, 1])
            add_row_multiple(factor, &effects[level, 0, 0], &out[level, 0, 0], width)
            for entry in range(C.starts[level - first], C.starts[level - first + 1]):
                factor = negated(pair_weight(C, entry))
                add_row_multiple(factor, &effects[C.columns[entry], 0, 0], &out[level, 0, 0], width)
                add_row_multiple(factor, &effects[level, 0, 0], &out[C.columns[entry], 0, 0], width)


cdef inline void add_row_multiple(dd factor, const double* source, double* target, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j = 0
    while j + LANES <= width:
        add_to(target + j, width, times(factor, load_exact(source + j, width, True)), True)
        j += LANES
    if j < width:
        add_to(target + j, width, times(factor, load_exact(source + j, width, False)), False)


def level_products(
    const double[:, :, ::1] left, const double[:, :, ::1] right, const double[:, ::1] inverse,
    Py_ssize_t n_features, Py_ssize_t ones, Py_ssize_t start, Py_ssize_t stop,
):
    """Part of leftᵀ·D⁻¹·right over levels start to stop, in double-double. `inverse` is None for no D.

    It has the rows of the features, then that of the column `ones`, and last the diagonal.
    """
    cdef Py_ssize_t j, row, level, width = left.shape[2]
    result = np.zeros((n_features + 2, 2, width))
    cdef double[:, :, ::1] out = result
    arena = new_arena()
    cdef double* scaled = arena.doubles(2 * width)
    cdef Vectors values
    cdef dd scale
    with nogil:
        for level in range(start, stop):
            scale, j = widen(1.0) if inverse is None else dd(inverse[level, 0], inverse[level, 1]), 0
            while j < width:
                values = times(scale, load_exact(&left[level, 0, j], width, False))
                store_short(scaled + j, values.hi)
                store_short(scaled + width + j, values.lo)
                values = vectors_product(values, load_exact(&right[level, 0, j], width, False))
                add_to(&out[n_features + 1, 0, j], width, values, False)
                j += min(<int>LANES, <int>QUAD)
            for row in range(n_features + 1):
                j = row if row < n_features else ones
                add_row_multiple(dd(scaled[j], scaled[width + j]), &right[level, 0, 0], &out[row, 0, 0], width)
    return result
