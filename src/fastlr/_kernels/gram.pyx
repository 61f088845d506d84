"""Products of packed panels, aᵀb, in register tiles: in float64, or in double-double arithmetic."""

from fastlr._kernels.double_double cimport advanced, product_errors, sum_errors
from fastlr._kernels.matrix cimport cell
from fastlr._kernels.simd cimport HAS_FMA, LANES, REGISTERS, fmadd, load, prefetch, splat, store, vec

cdef enum:
    FRACTION_BITS = 16

cdef struct Cursor:
    # A fixed-point position in a Lookahead's lines, which moves on with every row of every tile.
    const char** lines
    size_t position
    size_t step


cdef inline void tile(
    int height, int vectors, Panel a, Panel b, Py_ssize_t depth, Py_ssize_t top, Py_ssize_t left,
    double sign, double* sums, Py_ssize_t stride, Cursor* cursor, bint looks_ahead,
) noexcept nogil:
    cdef vec[8][3] totals
    cdef vec[3] right
    cdef (const double*)[3] sources
    cdef const double* row = cell(a, 0, top)
    cdef double* target = sums + top * stride + left
    cdef const char** lines = cursor.lines
    cdef size_t position = cursor.position, step = cursor.step
    cdef Py_ssize_t _, offset = 0
    cdef int i, k
    for k in range(vectors):
        sources[k] = cell(b, 0, left + k * LANES)
        for i in range(height):
            totals[i][k] = splat(0.0)
            if not looks_ahead:
                prefetch(target + i * stride + k * LANES)
    for _ in range(depth):
        if looks_ahead:
            prefetch(lines[position >> FRACTION_BITS])
            position += step
        for k in range(vectors):
            right[k] = load(sources[k] + offset)
        for i in range(height):
            for k in range(vectors):
                totals[i][k] = fmadd(splat(row[i]), right[k], totals[i][k])
        row += a.row_stride
        offset += b.row_stride
    cursor.position = position
    for i in range(height):
        for k in range(vectors):
            store(target + k * LANES, fmadd(splat(sign), totals[i][k], load(target + k * LANES)))
        target += stride


cdef inline Py_ssize_t tile_height(Py_ssize_t rows_left) noexcept nogil:
    return 8 if REGISTERS == 32 and rows_left > 4 else 4


cdef inline Py_ssize_t first_column(Region region, Py_ssize_t top) noexcept nogil:
    return max(region.left, top - top % LANES) if region.upper else region.left


cdef inline void tile_row(
    int height, Panel a, Panel b, Py_ssize_t depth, Py_ssize_t top, Py_ssize_t left, Py_ssize_t right,
    double sign, double* sums, Py_ssize_t stride, Cursor* cursor, bint looks_ahead,
) noexcept nogil:
    cdef Py_ssize_t vectors = (right - left + LANES - 1) // LANES
    while vectors > 0:
        # Four vectors go as two and two, because a tile of one is bound by its loads.
        if vectors == 1:
            tile(height, 1, a, b, depth, top, left, sign, sums, stride, cursor, looks_ahead)
            return
        if vectors == 2 or vectors == 4 or not HAS_FMA:
            tile(height, 2, a, b, depth, top, left, sign, sums, stride, cursor, looks_ahead)
            left, vectors = left + 2 * LANES, vectors - 2
        else:
            tile(height, 3, a, b, depth, top, left, sign, sums, stride, cursor, looks_ahead)
            left, vectors = left + 3 * LANES, vectors - 3


cdef inline void tile_region(
    Panel a, Panel b, Py_ssize_t depth, Region region, double sign, double* sums, Py_ssize_t stride,
    Cursor* cursor, bint looks_ahead,
) noexcept nogil:
    cdef Py_ssize_t top, first, last, group = region.left
    while group < region.right:
        last = min(group + GROUP, region.right)
        top = region.top
        while top < region.bottom and first_column(region, top) < last:
            first = max(group, first_column(region, top))
            if tile_height(region.bottom - top) == 8:
                tile_row(8, a, b, depth, top, first, last, sign, sums, stride, cursor, looks_ahead)
            else:
                tile_row(4, a, b, depth, top, first, last, sign, sums, stride, cursor, looks_ahead)
            top += tile_height(region.bottom - top)
        group += GROUP


cdef Py_ssize_t count_tiles(Region region) noexcept nogil:
    cdef Py_ssize_t top, vectors, count = 0, group = region.left, widest = 3 if HAS_FMA else 2
    while group < region.right:
        top = region.top
        while top < region.bottom:
            vectors = (min(group + GROUP, region.right) - max(group, first_column(region, top)) + LANES - 1) // LANES
            count += (max(vectors, 0) + widest - 1) // widest
            top += tile_height(region.bottom - top)
        group += GROUP
    return count


cdef void add_products(
    Panel a, Panel b, Py_ssize_t depth, Region region, double sign, double* sums, Py_ssize_t stride, Lookahead ahead
) noexcept nogil:
    """sums[i, j] += sign·Σ a[r, i]·b[r, j] over the first `depth` rows r, for (i, j) in the region."""
    cdef Cursor cursor = Cursor(ahead.lines, 0, 0)
    if ahead.count and depth:
        cursor.step = (<size_t>ahead.count << FRACTION_BITS) // <size_t>max(1, count_tiles(region) * depth)
        tile_region(a, b, depth, region, sign, sums, stride, &cursor, True)
    else:
        tile_region(a, b, depth, region, sign, sums, stride, &cursor, False)


cdef inline void exact_tile(
    SplitPanel a, SplitPanel b, Py_ssize_t depth, Py_ssize_t top, Py_ssize_t left, Planes sums, Py_ssize_t stride
) noexcept nogil:
    """Four rows by one vector.

    Each sum starts at an offset well above anything it can reach. The part of a product that a step really
    added is then an exact difference, and one more operation gives the rest.
    """
    cdef vec[4] hi, lo, offsets
    cdef vec x, y, y_lo, total, rest
    cdef const double* a_hi = cell(a.hi, 0, top)
    cdef const double* a_lo = cell(a.lo, 0, top)
    cdef const double* b_hi = cell(b.hi, 0, left)
    cdef const double* b_lo = cell(b.lo, 0, left)
    cdef Py_ssize_t row
    cdef int i
    for i in range(4):
        offsets[i] = splat(4.0 * a.norms[top + i]) * load(b.norms + left)
        hi[i], lo[i] = offsets[i], splat(0.0)
    for row in range(depth):
        y, y_lo = load(b_hi + row * b.hi.row_stride), load(b_lo + row * b.hi.row_stride)
        for i in range(4):
            x = splat(a_hi[row * a.hi.row_stride + i])
            total = fmadd(x, y, hi[i])
            rest = fmadd(x, y, hi[i] - total)
            if not HAS_FMA:
                rest = rest + product_errors(x, y, x * y)
            lo[i] = lo[i] + fmadd(splat(a_lo[row * a.hi.row_stride + i]), y, fmadd(x, y_lo, rest))
            hi[i] = total
    sums = advanced(sums, top * stride + left)
    for i in range(4):
        x, y = hi[i] - offsets[i], load(sums.hi)
        total = x + y
        rest = (lo[i] + load(sums.lo)) + sum_errors(x, y, total)
        store(sums.hi, total + rest)
        store(sums.lo, sum_errors(total, rest, total + rest))
        sums = advanced(sums, stride)


cdef void add_exact_products(
    SplitPanel a, SplitPanel b, Py_ssize_t depth, Region region, Planes sums, Py_ssize_t stride
) noexcept nogil:
    """sums[i, j] += Σ a[r, i]·b[r, j], with an error near 1e-30·norms[i]·norms[j] for a depth of 64."""
    cdef Py_ssize_t left, top = region.top
    while top < region.bottom:
        left = first_column(region, top)
        while left < region.right:
            exact_tile(a, b, depth, top, left, sums, stride)
            left += LANES
        top += 4
