"""Products of a matrix, read in place and shifted on the way, with a few vectors. Each is read once.

A "line" is a column of the `Matrix`. For row-major X, pass its transpose, so that lines are contiguous.
"""

cdef enum:
    TILE = 4  # lines, and vectors, in one tile of dot products
    SEGMENT = 512  # entries of a line handled at a time, so that a tile's lines stay in the first cache
    SUMMED_LINES = 8  # lines that `sum_lines` keeps in registers
    SUMMED_VECTORS = 2  # vectors of each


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


def dot_lines(
    Matrix matrix, const double[::1] shift, const double[:, ::1] vectors, double[:, ::1] out,
    Py_ssize_t first, Py_ssize_t last,
):
    """out[v, j] = (line j - shift[j])·vectors[v], for lines first to last. `shift` may be None."""
    cdef double[TILE][SEGMENT] buffers
    cdef (const double*)[TILE] lines, others
    cdef double[TILE * TILE] dots
    cdef Py_ssize_t j, v, count = vectors.shape[0]
    cdef Rows rows = Rows(0, 0, NULL)
    cdef int a, b, taken
    cdef bint is_shifted = shift is not None
    with nogil:
        for v in range(count):
            memset(&out[v, first], 0, (last - first) * sizeof(double))
        while rows.start < matrix.n_rows:
            rows.count = min(<Py_ssize_t>SEGMENT, matrix.n_rows - rows.start)
            for j in range(first, last, 4):
                for a in range(4):
                    lines[a] = matrix.read(min(j + a, last - 1), rows, buffers[a])
                    if is_shifted:
                        lines[a] = shifted_line(lines[a], shift[min(j + a, last - 1)], buffers[a], rows.count)
                v = 0
                while v < count:
                    for b in range(min(4, count - v)):
                        others[b] = &vectors[v + b, rows.start]
                    taken = dot_some(lines, others, count - v, rows.count, dots)
                    for b in range(taken):
                        for a in range(min(4, last - j)):
                            out[v + b, j + a] += dots[b * TILE + a]
                    v += taken
            rows.start += SEGMENT


cdef inline const double* shifted_line(
    const double* line, double shift, double* buffer, Py_ssize_t length
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(length):
        buffer[i] = line[i] - shift
    return buffer


def sum_lines(
    Matrix matrix, const double[::1] shift, const double[:, ::1] factors, double[:, ::1] out,
    Py_ssize_t first, Py_ssize_t last,
):
    """out[v, i] = Σ_j (line j - shift)[i]·factors[v, j], for entries first to last. `shift` may be None."""
    cdef double[SUMMED_LINES][SEGMENT] buffers
    cdef double[SEGMENT] zeros
    cdef (const double*)[SUMMED_LINES] lines
    cdef const double* offsets
    cdef Py_ssize_t j, v, count = factors.shape[0], n_lines = factors.shape[1]
    cdef Rows rows = Rows(first, 0, NULL)
    cdef int a
    cdef bint is_shifted = shift is not None
    with nogil:
        memset(zeros, 0, sizeof(zeros))
        while rows.start < last:
            rows.count = min(<Py_ssize_t>SEGMENT, last - rows.start)
            offsets = &shift[rows.start] if is_shifted else zeros
            for v in range(count):
                memset(&out[v, rows.start], 0, rows.count * sizeof(double))
            for j in range(0, n_lines - 7, 8):
                for a in range(8):
                    lines[a] = matrix.read(j + a, rows, buffers[a])
                add_shifted(lines, 8, offsets, &factors[0, j], n_lines, count, &out[0, rows.start],
                            out.shape[1], rows.count)
            for j in range(n_lines - n_lines % SUMMED_LINES, n_lines):
                lines[0] = matrix.read(j, rows, buffers[0])
                add_shifted(lines, 1, offsets, &factors[0, j], n_lines, count, &out[0, rows.start],
                            out.shape[1], rows.count)
            rows.start += SEGMENT


cdef inline void add_shifted(
    const double** lines, int depth, const double* shift, const double* factors, Py_ssize_t factor_stride,
    Py_ssize_t count, double* out, Py_ssize_t out_stride, Py_ssize_t length,
) noexcept nogil:
    cdef vec[SUMMED_LINES][SUMMED_VECTORS] values
    cdef vec[SUMMED_VECTORS] sums
    cdef int a, w, width = 2 if REGISTERS >= 32 else 1
    cdef Py_ssize_t v, i = 0
    while i + width * LANES <= length:
        for a in range(depth):
            for w in range(width):
                values[a][w] = load(lines[a] + i + w * LANES) - load(shift + i + w * LANES)
        for v in range(count):
            for w in range(width):
                sums[w] = load(out + v * out_stride + i + w * LANES)
            for a in range(depth):
                for w in range(width):
                    sums[w] = fmadd(values[a][w], splat(factors[v * factor_stride + a]), sums[w])
            for w in range(width):
                store(out + v * out_stride + i + w * LANES, sums[w])
        i += width * LANES
    while i < length:
        for v in range(count):
            for a in range(depth):
                out[v * out_stride + i] += (lines[a][i] - shift[i]) * factors[v * factor_stride + a]
        i += 1


def set_symmetric(double[:, ::1] matrix, const Py_ssize_t[::1] places, const double[:, ::1] rows):
    """Makes `rows` the rows, and the columns, of `matrix` at `places`."""
    cdef Py_ssize_t i, k, first = 0, size = rows.shape[1], count = rows.shape[0]
    with nogil:
        for k in range(count):
            memcpy(&matrix[places[k], 0], &rows[k, 0], size * sizeof(double))
        while first < count < size:
            for i in range(size):
                for k in range(first, min(first + 32, count)):
                    matrix[i, places[k]] = rows[k, i]
            first += 32
