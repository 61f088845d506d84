"""Cholesky factorisation in float64 that sets nearly dependent columns aside instead of failing.

The factor R is upper triangular, with RᵀR = G. A column that is set aside gets infinity on the diagonal and
zeros beside it, so every solve gives it a coefficient of zero.
"""

# A feature is set aside if float64's rounding is more than this share of its spread.
cdef double COARSEST = 1e-3


cdef class CholeskyFactor:
    """The factor of a table's cross-products, scaled to a unit diagonal.

    Take all `n_steps` steps, on any threads, and then `assess`. Each step finishes one square of GROUP_COLUMNS rows
    and columns, and waits only for the earlier squares that it reads. A feature is set aside if the earlier ones
    explain all but the share `smallest_pivot` of it.
    """

    cdef readonly cnp.ndarray pivots, inverse_norms
    cdef readonly double condition, closest_fit
    cdef readonly list aside
    cdef readonly long long n_steps
    cdef Triangle factor
    cdef Table table
    cdef object owner
    cdef Arena arena
    cdef double* pivot
    cdef double* scale
    cdef double* first_coef  # of the first target, as `assess` found them
    cdef double smallest_pivot
    cdef Py_ssize_t n_groups
    cdef Atomic next_step
    cdef Atomic* finished  # squares in each group of columns
    cdef Py_ssize_t* n_kept  # features in each group

    def __init__(self, cnp.ndarray array, double smallest_pivot):
        self.prepare(array, smallest_pivot)

    cdef int prepare(self, cnp.ndarray array, double smallest_pivot) except -1:
        cdef Table table = as_table(array)
        self.owner, self.arena = array, new_arena()
        self.pivots, self.inverse_norms = new_vector(table.features), new_vector(table.features)
        return self.lay_out(table, smallest_pivot, data_of(self.pivots), data_of(self.inverse_norms))

    cdef int lay_out(self, Table table, double smallest_pivot, double* pivot, double* scale) except -1 nogil:
        self.table, self.smallest_pivot, self.pivot, self.scale = table, smallest_pivot, pivot, scale
        cdef Py_ssize_t j, p = table.features
        # An odd number of strips spreads the rows over the cache.
        cdef Py_ssize_t stride = padded(p) | STRIP
        cdef double norm, noise
        self.factor = Triangle(self.arena.doubles(padded(p) * stride), p, stride)
        self.n_groups = (p + GROUP_COLUMNS - 1) // GROUP_COLUMNS
        self.n_steps = self.n_groups * (self.n_groups + 1) // 2
        self.finished = <Atomic*>self.arena.zeros(self.n_groups, sizeof(Atomic))
        self.n_kept = <Py_ssize_t*>self.arena.zeros(self.n_groups, sizeof(Py_ssize_t))
        for j in range(p):
            norm, noise = sqrt(squares(self.table).hi[j]), column_noise(self.table, j, DBL_EPSILON)
            self.scale[j] = 1.0 / norm if norm * COARSEST > noise else 0.0
        return 0

    @property
    def upper(self):
        """R, padded. An array of NumPy's own would not begin on a cache line."""
        cdef cnp.npy_intp[2] shape = [padded(self.factor.size), self.factor.stride]
        array = cnp.PyArray_SimpleNewFromData(2, shape, cnp.NPY_DOUBLE, self.factor.data)
        cnp.set_array_base(array, self.arena)
        return array

    cpdef take_steps(self, long long count):
        """Takes this many, if they are left. They go along each row of squares in turn."""
        cdef long long step, _
        cdef Py_ssize_t row
        with nogil:
            for _ in range(count):
                step, row = atomic_fetch_add(&self.next_step, 1), 0
                if step >= self.n_steps:
                    break
                while step >= self.n_groups - row:
                    step, row = step - (self.n_groups - row), row + 1
                self.finish_square(row, row + step)

    cdef void finish_square(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef Py_ssize_t i, j, k, size = self.factor.size, top = row * GROUP_COLUMNS, left = column * GROUP_COLUMNS
        cdef Region square = Region(top, min(top + GROUP_COLUMNS, size), left, min(left + GROUP_COLUMNS, size), True)
        cdef Panel above
        for i in range(top, square.bottom):
            for j in range(max(left, i - i % STRIP), square.right):
                upper_row(self.factor, i)[j] = products(self.table, i).hi[j] * self.scale[i] * self.scale[j]
        for k in range(row):
            wait_until(self.finished + row, k + 1, STEP_SPINS)
            wait_until(self.finished + column, k + 1, STEP_SPINS)
            if self.n_kept[k] == 0:  # as in most rows of a table of low rank
                continue
            above = Panel(upper_row(self.factor, k * GROUP_COLUMNS), self.factor.stride, STRIP)
            add_products(
                above, above, GROUP_COLUMNS, square, -1.0, self.factor.data, self.factor.stride, no_lookahead()
            )
        if column > row:
            wait_until(self.finished + row, row + 1, STEP_SPINS)
        factor_square(self.factor, square, self.pivot, self.smallest_pivot)
        for i in range(top, square.bottom if column == row else top):
            self.n_kept[row] += self.pivot[i] > self.smallest_pivot
        atomic_store(self.finished + column, row + 1)

    cdef void solve_into(self, const double* right, double* x) noexcept nogil:
        """x = G⁻¹·right, in the table's units."""
        cdef Py_ssize_t j
        for j in range(self.factor.size):
            x[j] = right[j] * self.scale[j]
        forward_substitute(self.factor, x)
        back_substitute(self.factor, x)
        for j in range(self.factor.size):
            x[j] *= self.scale[j]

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

    cpdef list doubtful(self):
        """The features that are set aside though they vary."""
        cdef Py_ssize_t j
        return [j for j in self.aside if squares(self.table).hi[j] > 0]

    cpdef bint stands_clear_of(self, cnp.ndarray rounding) except -1:
        """Whether every combination of the kept features is well above `rounding`, or float64's if that is None."""
        return self.is_clear_of(spacing_of(rounding, self.factor.size))

    cdef bint is_clear_of(self, const double* spacing) noexcept nogil:
        cdef Py_ssize_t j
        cdef double noise, total = 0.0, largest = 0.0
        for j in range(self.factor.size):
            noise = column_noise(self.table, j, spacing[j] if spacing else DBL_EPSILON) * self.scale[j]
            total, largest = total + noise * noise, max(largest, noise * noise)
        return 4 * self.condition * min(total, 16 * largest) < 1

    cpdef assess(self):
        """Works out how far the factor, and the table behind it, can be trusted."""
        cdef Py_ssize_t j
        self.aside = [j for j in range(self.factor.size) if not self.pivot[j] > self.smallest_pivot]
        with nogil:
            self.measure()

    cdef int measure(self) except -1 nogil:
        cdef Py_ssize_t j, target, p = self.factor.size
        cdef double* x = self.arena.doubles(p)
        cdef double total, leftover
        self.first_coef = self.arena.doubles(p)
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
                for j in range(p if target == p else 0):
                    self.first_coef[j] = x[j] * self.scale[j]
        return 0


cdef const double* spacing_of(cnp.ndarray rounding, Py_ssize_t features) except? NULL:
    """Each feature's relative spacing, or NULL for None."""
    if rounding is None:
        return NULL
    is_plain = cnp.PyArray_TYPE(rounding) == cnp.NPY_DOUBLE and cnp.PyArray_ISCARRAY_RO(rounding)
    if not is_plain or cnp.PyArray_SIZE(rounding) < features:
        raise ValueError("Every feature needs its rounding, in a contiguous float64 array.")
    return data_of(rounding)


cdef inline void divide_row(double* values, double pivot, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        values[k] /= pivot


cdef void factor_square(Triangle factor, Region square, double* pivots, double smallest) noexcept nogil:
    """Turns a square into part of R, once the rows above it are taken out. Left-looking, a strip of rows at a time."""
    cdef Panel done = Panel(upper_row(factor, square.top), factor.stride, STRIP)
    cdef Region strip = square
    cdef Py_ssize_t left
    while strip.top < square.bottom:
        strip.bottom, left = min(strip.top + STRIP, square.bottom), max(square.left, strip.top)
        if strip.top > square.top:
            add_products(done, done, strip.top - square.top, strip, -1.0, factor.data, factor.stride, no_lookahead())
        if left == strip.top:
            factor_corner(factor, strip.top, strip.bottom, pivots, smallest)
            left += STRIP
        if left < square.right:
            solve_strip(factor, strip.top, left, square.right)
        strip.top += STRIP


cdef inline void factor_corner(
    Triangle factor, Py_ssize_t top, Py_ssize_t bottom, double* pivots, double smallest
) noexcept nogil:
    """The part of a strip that lies on the diagonal."""
    cdef Py_ssize_t i, k
    cdef double* row
    cdef double root, scale
    for i in range(top, bottom):
        row = upper_row(factor, i)
        pivots[i] = row[i]
        if pivots[i] > smallest:
            scale = -1.0 / pivots[i]
            for k in range(i + 1, bottom):
                axpy(row[k] * scale, row + top, upper_row(factor, k) + top, STRIP)
        root = sqrt(pivots[i]) if pivots[i] > smallest else INFINITY
        scale = 1.0 / root
        for k in range(STRIP):
            row[top + k] = row[top + k] * scale if top + k > i else 0.0
        row[i] = root


cdef inline void solve_strip(Triangle factor, Py_ssize_t top, Py_ssize_t left, Py_ssize_t right) noexcept nogil:
    """Forward substitution with a strip's corner, in its columns from left to right."""
    cdef vec[STRIP] rows
    cdef double[STRIP] scales
    cdef int i, k
    for i in range(STRIP):
        scales[i] = 1.0 / upper_row(factor, top + i)[top + i]
    while left < right:
        for i in range(STRIP):
            rows[i] = load(upper_row(factor, top + i) + left)
            for k in range(i):
                rows[i] = fmadd(splat(-upper_row(factor, top + k)[top + i]), rows[k], rows[i])
            rows[i] = rows[i] * splat(scales[i])
            store(upper_row(factor, top + i) + left, rows[i])
        left += LANES
