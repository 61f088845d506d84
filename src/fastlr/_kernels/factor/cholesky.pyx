"""Cholesky factorisation in float64 that sets nearly dependent columns aside instead of failing.

The factor R is upper triangular, with RᵀR = G. A column that is set aside gets infinity on the diagonal and
zeros beside it, so every solve gives it a coefficient of zero.
"""

# A feature is set aside if float64's rounding is more than this share of its spread.
cdef double COARSEST = 1e-3

cdef struct Triangle:
    double* data
    Py_ssize_t size
    Py_ssize_t stride


cdef class CholeskyFactor:
    """The factor of a table's cross-products, scaled to a unit diagonal.

    Call `factor_rows` on successive blocks of rows, each followed by `eliminate` on all the later groups of
    columns, which threads can share; then `assess`. A feature is set aside if the earlier ones explain all but
    the share `smallest_pivot` of it.
    """

    cdef readonly cnp.ndarray upper, pivots, inverse_norms
    cdef readonly double condition, closest_fit
    cdef readonly list aside
    cdef Triangle factor
    cdef Table table
    cdef object owner, packed
    cdef Panel panel
    cdef double* pivot
    cdef double* scale
    cdef double smallest_pivot

    def __init__(self, cnp.ndarray array, double smallest_pivot):
        self.owner, self.table, self.smallest_pivot = array, as_table(array), smallest_pivot
        cdef Py_ssize_t i, j, p = self.table.features
        # An odd number of strips spreads the rows over the cache.
        cdef cnp.npy_intp[2] shape = [padded(p), padded(p) | STRIP]
        cdef double norm, noise
        self.upper = cnp.PyArray_ZEROS(2, shape, cnp.NPY_DOUBLE, 0)
        self.pivots, self.inverse_norms = new_vector(p), new_vector(p)
        self.pivot, self.scale = data_of(self.pivots), data_of(self.inverse_norms)
        self.factor = Triangle(data_of(self.upper), p, shape[1])
        with nogil:
            for j in range(p):
                norm, noise = sqrt(squares(self.table).hi[j]), column_noise(self.table, j, DBL_EPSILON)
                self.scale[j] = 1.0 / norm if norm * COARSEST > noise else 0.0
            for i in range(p):
                for j in range(i, p):
                    upper_row(self.factor, i)[j] = products(self.table, i).hi[j] * self.scale[i] * self.scale[j]

    def factor_rows(self, Py_ssize_t start, Py_ssize_t stop):
        """Turns these rows into rows of R, and packs them for `eliminate`."""
        cdef Py_ssize_t i, strip, size = self.factor.size
        cdef double[::1] packed
        if stop < size:
            self.packed = packed = np.empty((stop - start + 1) * padded(size))
            self.panel = Panel(&packed[0], STRIP, (stop - start + 1) * STRIP)
        with nogil:
            factor_rows(self.factor, start, stop, self.pivot, self.smallest_pivot)
            for i in range(start, stop):
                for strip in range(padded(stop) // STRIP, padded(size) // STRIP):
                    memcpy(
                        cell(self.panel, i - start, strip * STRIP),
                        upper_row(self.factor, i) + strip * STRIP,
                        STRIP * sizeof(double),
                    )

    def eliminate(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t left):
        """Takes rows start to stop out of the later rows, in GROUP_COLUMNS columns from `left` on."""
        cdef Py_ssize_t right = min(left + GROUP_COLUMNS, self.factor.size)
        with nogil:
            add_products(
                self.panel, self.panel, stop - start, Region(stop, right, left, right, True), -1.0,
                self.factor.data, self.factor.stride, no_lookahead(),
            )

    def substitute(self, double[:, ::1] out, bint inverts, Py_ssize_t left):
        """Replaces GROUP_COLUMNS columns of `out`, from `left` on, by G⁻¹ times them. Its shape is padded.

        If it `inverts`, `out` is zero and gets those columns of R⁻ᵀ.
        """
        cdef Py_ssize_t i, k, bottom, size = self.factor.size, stride = out.shape[1], first = left if inverts else 0
        cdef Py_ssize_t top = first, right = min(left + GROUP_COLUMNS, size if inverts else stride)
        cdef double[::1] strip = np.zeros(0 if inverts else padded(size) * STRIP)
        with nogil:
            for i in range(left, right if inverts else left):
                out[i, i] = 1.0
            while top < size:
                bottom = min(top + STRIP, size)
                add_products(
                    Panel(upper_row(self.factor, first), self.factor.stride, STRIP),
                    Panel(&out[first, 0], stride, STRIP), top - first,
                    Region(top, bottom, left, min(right, top) if inverts else right, False), -1.0,
                    &out[0, 0], stride, no_lookahead(),
                )
                for i in range(top, bottom):
                    for k in range(top, i):
                        axpy(-upper_row(self.factor, k)[i], &out[k, left], &out[i, left], right - left)
                    divide_row(&out[i, left], upper_row(self.factor, i)[i], right - left)
                top = bottom
            while top and not inverts:
                bottom, top = top, (top - 1) // STRIP * STRIP
                if bottom < size:
                    for i in range(top, bottom):
                        for k in range(bottom, size):
                            strip[(k - bottom) * STRIP + i - top] = upper_row(self.factor, i)[k]
                    add_products(
                        Panel(&strip[0], STRIP, 0), Panel(&out[bottom, 0], stride, STRIP), size - bottom,
                        Region(top, bottom, left, right, False), -1.0, &out[0, 0], stride, no_lookahead(),
                    )
                for i in range(bottom - 1, top - 1, -1):
                    for k in range(i + 1, bottom):
                        axpy(-upper_row(self.factor, i)[k], &out[k, left], &out[i, left], right - left)
                    divide_row(&out[i, left], upper_row(self.factor, i)[i], right - left)

    def stands_clear_of(self, const double[::1] rounding):
        """Whether every combination of the kept features is well above `rounding`, or float64's if that is None."""
        cdef Py_ssize_t j
        cdef double noise, total = 0.0, largest = 0.0
        for j in range(self.factor.size):
            noise = column_noise(self.table, j, DBL_EPSILON if rounding is None else rounding[j]) * self.scale[j]
            total, largest = total + noise * noise, max(largest, noise * noise)
        return 4 * self.condition * min(total, 16 * largest) < 1

    def assess(self):
        """Works out how far the factor, and the table behind it, can be trusted."""
        cdef Py_ssize_t j, target, p = self.factor.size
        arena = new_arena()
        cdef double* x = arena.doubles(p)
        cdef double total, leftover
        self.aside = [j for j in range(p) if not self.pivot[j] > self.smallest_pivot]
        with nogil:
            self.condition = inverse_norm(self.factor, x)
            self.closest_fit = 1.0
            for target in range(p, self.table.columns):
                total = squares(self.table).hi[target]
                if total > 0:
                    for j in range(p):
                        x[j] = products(self.table, j).hi[target] * self.scale[j]
                    forward_substitute(self.factor, x)
                    leftover = total - dot(x, x, p)
                    back_substitute(self.factor, x)
                    self.closest_fit = min(self.closest_fit, leftover / (total + dot(x, x, p)))


cdef inline double* upper_row(Triangle factor, Py_ssize_t i) noexcept nogil:
    return factor.data + i * factor.stride


cdef inline void divide_row(double* values, double pivot, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        values[k] /= pivot


cdef Triangle triangle_of(const double[:, ::1] factor, Py_ssize_t size) noexcept:
    return Triangle(<double*>&factor[0, 0], size, factor.shape[1])


cdef void factor_rows(
    Triangle factor, Py_ssize_t start, Py_ssize_t stop, double* pivots, double smallest
) noexcept nogil:
    """Left-looking within the block, a strip of rows at a time."""
    cdef Py_ssize_t i, k, bottom, top = start, size = factor.size
    cdef Panel done = Panel(upper_row(factor, start), factor.stride, STRIP)
    cdef double* current
    cdef double scale
    while top < stop:
        bottom = min(top + STRIP, stop)
        if top > start:
            add_products(
                done, done, top - start, Region(top, bottom, top, size, True), -1.0,
                factor.data, factor.stride, no_lookahead(),
            )
        for i in range(top, bottom):
            current = upper_row(factor, i)
            for k in range(top, i):
                axpy(-upper_row(factor, k)[i], upper_row(factor, k) + top, current + top, padded(size) - top)
            pivots[i] = current[i]
            scale = 1.0 / sqrt(pivots[i]) if pivots[i] > smallest else 0.0
            for k in range(top, size):
                current[k] = current[k] * scale if k > i else 0.0
        top = bottom
    for i in range(start, stop):
        upper_row(factor, i)[i] = sqrt(pivots[i]) if pivots[i] > smallest else INFINITY


cdef void forward_substitute(Triangle factor, double* x) noexcept nogil:
    """x = R⁻ᵀ·x."""
    cdef Py_ssize_t i
    for i in range(factor.size):
        x[i] /= upper_row(factor, i)[i]
        axpy(-x[i], upper_row(factor, i) + i + 1, x + i + 1, factor.size - i - 1)


cdef void back_substitute(Triangle factor, double* x) noexcept nogil:
    """x = R⁻¹·x."""
    cdef Py_ssize_t i
    for i in range(factor.size - 1, -1, -1):
        x[i] = (x[i] - dot(upper_row(factor, i) + i + 1, x + i + 1, factor.size - i - 1)) / upper_row(factor, i)[i]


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
