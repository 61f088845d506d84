"""Solves with an upper triangular R, and estimates of the inverse of G = RᵀR.

Rows go a strip at a time: scalar code solves its corner, and one loop applies all its rows to the rest.
"""

cdef struct Triangle:
    double* data
    Py_ssize_t size
    Py_ssize_t stride


cdef inline double* upper_row(Triangle factor, Py_ssize_t i) noexcept nogil:
    return factor.data + i * factor.stride


cdef Triangle triangle_of(const double[:, ::1] factor, Py_ssize_t size) noexcept:
    return Triangle(<double*>&factor[0, 0], size, factor.shape[1])


cdef inline void subtract_strip(
    const double* factors, const double* rows, Py_ssize_t stride, double* target, Py_ssize_t count
) noexcept nogil:
    """target -= factors @ rows, for STRIP rows of `count` values."""
    cdef Py_ssize_t j = 0
    cdef vec total
    cdef int k, lanes
    while j < count:
        lanes = <int>min(count - j, <Py_ssize_t>LANES)
        total = load_some(target + j, lanes)
        for k in range(STRIP):
            total = fmadd(splat(-factors[k]), load_some(rows + k * stride + j, lanes), total)
        store_some(target + j, total, lanes)
        j += LANES


cdef void forward_substitute(Triangle factor, double* x) noexcept nogil:
    """x = R⁻ᵀ·x."""
    cdef Py_ssize_t top = 0, bottom = STRIP
    cdef double[STRIP] found
    while bottom <= factor.size:
        forward_corner(factor, top, STRIP, x, found)
        subtract_strip(found, upper_row(factor, top) + bottom, factor.stride, x + bottom, factor.size - bottom)
        top, bottom = bottom, bottom + STRIP
    forward_corner(factor, top, factor.size - top, x, found)


cdef inline void forward_corner(
    Triangle factor, Py_ssize_t top, Py_ssize_t count, double* x, double* found
) noexcept nogil:
    cdef double total
    cdef int i, k
    for i in range(STRIP):
        if i < count:
            total = x[top + i]
            for k in range(i):
                total -= upper_row(factor, top + k)[top + i] * found[k]
            # The reciprocal does not wait for the rows before, as a division would.
            x[top + i] = found[i] = total * (1.0 / upper_row(factor, top + i)[top + i])


cdef void back_substitute(Triangle factor, double* x) noexcept nogil:
    """x = R⁻¹·x."""
    cdef Py_ssize_t j, top = factor.size - factor.size % STRIP
    cdef vec[STRIP] sums
    cdef double[STRIP] known
    cdef vec values
    cdef int k, lanes
    back_corner(factor, top, factor.size - top, x, ZEROS)
    while top:
        j, top = top, top - STRIP
        for k in range(STRIP):
            sums[k] = splat(0.0)
        while j < factor.size:
            lanes = <int>min(factor.size - j, <Py_ssize_t>LANES)
            values = load_some(x + j, lanes)
            for k in range(STRIP):
                sums[k] = fmadd(load_some(upper_row(factor, top + k) + j, lanes), values, sums[k])
            j += LANES
        for k in range(STRIP // LANES):
            store(&known[k * LANES], lane_sums(&sums[k * LANES]))
        back_corner(factor, top, STRIP, x, known)


cdef inline void back_corner(
    Triangle factor, Py_ssize_t top, Py_ssize_t count, double* x, const double* known
) noexcept nogil:
    cdef double[STRIP] found
    cdef double total
    cdef int i, k
    for i in range(STRIP - 1, -1, -1):
        found[i] = 0.0
        if i < count:
            total = x[top + i] - known[i]
            for k in range(STRIP - 1, i, -1):
                if k < count:
                    total -= upper_row(factor, top + i)[top + k] * found[k]
            x[top + i] = found[i] = total * (1.0 / upper_row(factor, top + i)[top + i])


def cholesky_solve(const double[:, ::1] factor, double[:, ::1] vectors):
    """Replaces each row b of `vectors` by G⁻¹b."""
    cdef Triangle triangle = triangle_of(factor, vectors.shape[1])
    cdef Py_ssize_t k
    with nogil:
        for k in range(vectors.shape[0]):
            forward_substitute(triangle, &vectors[k, 0])
            back_substitute(triangle, &vectors[k, 0])


cdef void fill_with_noise(double* x, Py_ssize_t size, uint64_t seed) noexcept nogil:
    """Fixed pseudo-random numbers of unit variance, which no structure in the data is orthogonal to."""
    cdef Py_ssize_t i
    for i in range(size):
        seed = (seed ^ (seed >> 29)) * 6364136223846793005ULL + 1442695040888963407ULL
        x[i] = (<double>(seed >> 11) * 2.0 ** -52 - 1.0) * sqrt(3.0)


cdef double inverse_norm(Triangle factor, double* x) noexcept nogil:
    cdef double before = 0.0
    cdef int _
    fill_with_noise(x, factor.size, 1)
    back_substitute(factor, x)
    for _ in range(2):
        before = dot(x, x, factor.size)
        forward_substitute(factor, x)
        back_substitute(factor, x)
    return sqrt(dot(x, x, factor.size) / before) if before != 0 else 1.0


def estimate_inverse_norm(const double[:, ::1] factor, Py_ssize_t size):
    """‖G⁻¹‖₂ over the columns that were kept, from below, by inverse iteration."""
    cdef double[::1] x = np.empty(size)
    return inverse_norm(triangle_of(factor, size), &x[0])


def estimate_inverse_diagonal(const double[:, ::1] factor, Py_ssize_t size):
    """The diagonal of G⁻¹ to within a small factor, as the variance of R⁻¹ times noise."""
    cdef double[::1] x = np.empty(size)
    result = np.zeros(size)
    cdef double[::1] diagonal = result
    cdef Py_ssize_t i, probe
    cdef Triangle triangle = triangle_of(factor, size)
    with nogil:
        for probe in range(8):
            fill_with_noise(&x[0], size, probe + 1)
            back_substitute(triangle, &x[0])
            for i in range(size):
                diagonal[i] += x[i] * x[i] / 8
    return result
