"""Products of packed panels, aᵀb, in register tiles: in float64, or in double-double arithmetic."""

cpdef enum:
    GROUP_COLUMNS = 96  # columns that stay in the second-level cache together; a multiple of every tile width

cdef struct Region:
    # Rows top to bottom and columns left to right of a product; top and left are multiples of STRIP.
    # Whole strips are written, and with `upper` set, most of what lies below the diagonal is left out.
    Py_ssize_t top
    Py_ssize_t bottom
    Py_ssize_t left
    Py_ssize_t right
    bint upper

cdef struct Lookahead:
    # Cache lines for a loop to prefetch, spread evenly over its work.
    const char** lines
    Py_ssize_t count

cdef struct SplitPanel:
    # Double-double values, and each column's weighted Euclidean norm.
    Panel hi
    Panel lo
    double* norms
    char* has_lo  # for each strip, whether `lo` may be other than zero

cdef enum:
    FRACTION_BITS = 16

cdef struct Product:
    Panel a
    Panel b
    Py_ssize_t depth
    double sign
    double* sums
    Py_ssize_t stride
    # A fixed-point position in the lines to prefetch, which moves on with every row of every tile.
    const char** lines
    size_t position
    size_t step

ctypedef void (*TileFunction)(Product* job, Py_ssize_t top, Py_ssize_t left) noexcept nogil


cdef inline Lookahead no_lookahead() noexcept nogil:
    return Lookahead(NULL, 0)


cdef inline void prefetch_some(Lookahead* ahead, Py_ssize_t most) noexcept nogil:
    cdef Py_ssize_t i, count = min(most, ahead.count)
    for i in range(count):
        prefetch(ahead.lines[i])
    ahead.lines += count
    ahead.count -= count


cdef inline void product_tile(int height, int vectors, Product* job, Py_ssize_t top, Py_ssize_t left) noexcept nogil:
    cdef vec[8][3] totals
    cdef vec[3] right
    cdef (const double*)[3] sources
    cdef const double* row = cell(job.a, 0, top)
    cdef double* target = job.sums + top * job.stride + left
    cdef size_t position = job.position
    cdef Py_ssize_t _
    cdef int i, k
    for k in range(vectors):
        sources[k] = cell(job.b, 0, left + k * LANES)
        for i in range(height):
            totals[i][k] = splat(0.0)
    for i in range(height):
        for k in range(vectors):
            prefetch(target + i * job.stride + k * LANES)
    for _ in range(job.depth):
        prefetch(job.lines[position >> FRACTION_BITS])
        position += job.step
        for k in range(vectors):
            right[k] = load(sources[k])
            sources[k] += job.b.row_stride
        for i in range(height):
            for k in range(vectors):
                totals[i][k] = fmadd(splat(row[i]), right[k], totals[i][k])
        row += job.a.row_stride
    job.position = position
    target = job.sums + top * job.stride + left
    for i in range(height):
        for k in range(vectors):
            store(target + k * LANES, fmadd(splat(job.sign), totals[i][k], load(target + k * LANES)))
        target += job.stride


# Each shape is a function of its own, so that all the vector registers are free for its sums.
cdef void tile_4_by_1(Product* job, Py_ssize_t top, Py_ssize_t left) noexcept nogil:
    product_tile(4, 1, job, top, left)


cdef void tile_4_by_2(Product* job, Py_ssize_t top, Py_ssize_t left) noexcept nogil:
    product_tile(4, 2, job, top, left)


cdef void tile_4_by_3(Product* job, Py_ssize_t top, Py_ssize_t left) noexcept nogil:
    product_tile(4, 3, job, top, left)


cdef void tile_8_by_1(Product* job, Py_ssize_t top, Py_ssize_t left) noexcept nogil:
    product_tile(8, 1, job, top, left)


cdef void tile_8_by_2(Product* job, Py_ssize_t top, Py_ssize_t left) noexcept nogil:
    product_tile(8, 2, job, top, left)


cdef void tile_8_by_3(Product* job, Py_ssize_t top, Py_ssize_t left) noexcept nogil:
    product_tile(8, 3, job, top, left)


cdef TileFunction[6] TILES = [tile_4_by_1, tile_4_by_2, tile_4_by_3, tile_8_by_1, tile_8_by_2, tile_8_by_3]


cdef inline Py_ssize_t first_column(Region region, Py_ssize_t top) noexcept nogil:
    return max(region.left, top - top % LANES) if region.upper else region.left


cdef inline Py_ssize_t cover_with_tiles(Region region, Product* job) noexcept nogil:
    """Runs the tiles that cover the region, or without a job only counts them."""
    cdef Py_ssize_t top, left, last, vectors, count = 0, group = region.left
    cdef bint tall
    while group < region.right:
        last, top = min(group + GROUP_COLUMNS, region.right), region.top
        while top < region.bottom and first_column(region, top) < last:
            left, tall = max(group, first_column(region, top)), REGISTERS == 32 and region.bottom - top > 4
            while left < last:
                vectors = (last - left + LANES - 1) // LANES
                # Four vectors go as two and two, because a tile of one is bound by its loads.
                vectors = min(vectors, 2 if vectors == 4 or not HAS_FMA else 3)
                if job:
                    TILES[3 * tall + vectors - 1](job, top, left)
                left, count = left + vectors * LANES, count + 1
            top += 8 if tall else 4
        group += GROUP_COLUMNS
    return count


cdef void add_products(
    Panel a, Panel b, Py_ssize_t depth, Region region, double sign, double* sums, Py_ssize_t stride, Lookahead ahead
) noexcept nogil:
    """sums[i, j] += sign·Σ a[r, i]·b[r, j] over the first `depth` rows r, for (i, j) in the region."""
    cdef const char* nearby = <const char*>&sums
    cdef Product job = Product(a, b, depth, sign, sums, stride, &nearby, 0, 0)
    if ahead.count and depth:
        job.lines = ahead.lines
        job.step = (<size_t>ahead.count << FRACTION_BITS) // <size_t>max(1, cover_with_tiles(region, NULL) * depth)
    cover_with_tiles(region, &job)


cdef inline void exact_tile(
    SplitPanel a, SplitPanel b, bint has_lo, Py_ssize_t depth, Py_ssize_t top, Py_ssize_t left, Planes sums,
    Py_ssize_t stride,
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
            if has_lo:
                rest = fmadd(splat(a_lo[row * a.hi.row_stride + i]), y, fmadd(x, y_lo, rest))
            hi[i], lo[i] = total, lo[i] + rest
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
            if a.has_lo[top // STRIP] or b.has_lo[left // STRIP]:
                exact_tile(a, b, True, depth, top, left, sums, stride)
            else:
                exact_tile(a, b, False, depth, top, left, sums, stride)
            left += LANES
        top += 4
