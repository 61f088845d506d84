"""The vector type of simd.h, and the loops over it that several kernels share.

Cython takes `vec` for a double: use + - * / on it, but never compare one, cast one or assign a scalar to one.
"""

cdef extern from "base/simd.h" nogil:
    ctypedef double vec
    enum:
        LANES
        REGISTERS
        HAS_FMA
    vec splat(double value)
    double lane(vec v, int index)
    vec load(const double* source)
    vec load_floats(const float* source)
    vec load_first(const double* source, int count)  # the other lanes are zero
    vec load_first_floats(const float* source, int count)
    void store(double* target, vec v)
    void store_first(double* target, vec v, int count)
    vec load_short(const double* source)  # at most four lanes
    void store_short(double* target, vec v)
    vec fmadd(vec a, vec b, vec c)  # a·b + c, with one rounding if HAS_FMA
    vec vmin(vec a, vec b)
    vec vmax(vec a, vec b)
    vec vabs(vec a)
    vec vsqrt(vec a)
    vec where_at_least(vec a, vec b, vec value)  # 0 in the lanes where a < b or either is NaN
    double lane_sum(vec v)
    void transpose(vec* vectors)
    vec lane_sums(vec* vectors)  # of LANES vectors, which it spoils: lane k is the sum of vectors[k]
    void prefetch(const void* address)
    void prefetch_close(const void* address)  # into the first cache

ctypedef fused real:
    float
    double


cdef inline vec load_real(const real* source) noexcept nogil:
    if real is double:
        return load(source)
    else:
        return load_floats(source)


cdef inline vec load_first_real(const real* source, int count) noexcept nogil:
    if real is double:
        return load_first(source, count)
    else:
        return load_first_floats(source, count)


cdef inline vec load_some(const real* source, int lanes) noexcept nogil:
    return load_real(source) if lanes == LANES else load_first_real(source, lanes)


cdef inline void store_some(double* target, vec values, int lanes) noexcept nogil:
    if lanes == LANES:
        store(target, values)
    else:
        store_first(target, values, lanes)


cdef inline void transpose_square(
    const double* source, Py_ssize_t source_stride, double* target, Py_ssize_t target_stride
) noexcept nogil:
    """target[:LANES, :LANES] = source[:LANES, :LANES].T."""
    cdef vec[8] square
    cdef int k
    for k in range(LANES):
        square[k] = load(source + k * source_stride)
    transpose(square)
    for k in range(LANES):
        store(target + k * target_stride, square[k])


cdef inline double dot(const real* a, const double* b, Py_ssize_t count) noexcept nogil:
    cdef vec[4] sums
    cdef Py_ssize_t i = 0
    cdef int k
    for k in range(4):
        sums[k] = splat(0.0)
    while i + 4 * LANES <= count:
        for k in range(4):
            sums[k] = fmadd(load_real(a + i + k * LANES), load(b + i + k * LANES), sums[k])
        i += 4 * LANES
    while i + LANES <= count:
        sums[0] = fmadd(load_real(a + i), load(b + i), sums[0])
        i += LANES
    if i < count:
        sums[1] = fmadd(load_first_real(a + i, <int>(count - i)), load_first(b + i, <int>(count - i)), sums[1])
    return lane_sum((sums[0] + sums[1]) + (sums[2] + sums[3]))


cdef inline void axpy(double factor, const real* source, double* target, Py_ssize_t count) noexcept nogil:
    """target += factor·source."""
    cdef Py_ssize_t i = 0
    while i + LANES <= count:
        store(target + i, fmadd(splat(factor), load_real(source + i), load(target + i)))
        i += LANES
    while i < count:
        target[i] += factor * source[i]
        i += 1


VECTOR_LANES = LANES


cdef inline bint all_finite(const double* values, Py_ssize_t count) noexcept nogil:
    cdef vec zero = splat(0.0), total = zero
    cdef Py_ssize_t i = 0
    while i + LANES <= count:
        total = total + load(values + i) * zero
        i += LANES
    return lane_sum(total + load_first(values + i, <int>(count - i)) * zero) == 0.0
