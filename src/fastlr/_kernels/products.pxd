"""Products of a few vectors at a time, which read each of them once."""

from fastlr._kernels.simd cimport (
    LANES,
    REGISTERS,
    axpy,
    fmadd,
    lane_sum,
    load,
    load_first,
    splat,
    store,
    vec,
)

cdef enum:
    TILE = 4


cdef inline void dot_tile(
    const double** lines, const double** vectors, int count, Py_ssize_t length, double* dots
) noexcept nogil:
    """dots[v·TILE + a] = lines[a]·vectors[v], for TILE lines and `count` vectors. `count` is a constant."""
    cdef vec[TILE * TILE] sums
    cdef vec[TILE] values
    cdef vec other
    cdef Py_ssize_t i = 0
    cdef int a, v
    for a in range(count * 4):
        sums[a] = splat(0.0)
    while i + LANES <= length:
        for a in range(4):
            values[a] = load(lines[a] + i)
        for v in range(count):
            other = load(vectors[v] + i)
            for a in range(4):
                sums[v * TILE + a] = fmadd(values[a], other, sums[v * TILE + a])
        i += LANES
    if i < length:
        for a in range(4):
            values[a] = load_first(lines[a] + i, <int>(length - i))
        for v in range(count):
            other = load_first(vectors[v] + i, <int>(length - i))
            for a in range(4):
                sums[v * TILE + a] = fmadd(values[a], other, sums[v * TILE + a])
    for v in range(count):
        for a in range(4):
            dots[v * TILE + a] = lane_sum(sums[v * TILE + a])


cdef inline int dot_some(
    const double** lines, const double** vectors, Py_ssize_t available, Py_ssize_t length, double* dots
) noexcept nogil:
    """`dot_tile` for as many of the vectors as fit in the registers. Returns how many it took."""
    if available >= 4 and REGISTERS >= 32:
        dot_tile(lines, vectors, 4, length, dots)
        return 4
    if available >= 2:
        dot_tile(lines, vectors, 2, length, dots)
        return 2
    dot_tile(lines, vectors, 1, length, dots)
    return 1


cdef inline void add_lines(
    const double** lines, const double* factors, int count, double* target, Py_ssize_t length
) noexcept nogil:
    """target += Σ factors[a]·lines[a], for up to TILE lines."""
    cdef vec[TILE] scales
    cdef (const double*)[TILE] sources
    cdef vec total
    cdef Py_ssize_t i = 0, whole = length - length % LANES if count == TILE else 0
    cdef int a
    if whole:
        for a in range(4):
            scales[a] = splat(factors[a])
            sources[a] = lines[a]
        while i < whole:
            total = load(target + i)
            for a in range(4):
                total = fmadd(scales[a], load(sources[a] + i), total)
            store(target + i, total)
            i += LANES
    for a in range(count):
        axpy(factors[a], lines[a] + whole, target + whole, length - whole)
