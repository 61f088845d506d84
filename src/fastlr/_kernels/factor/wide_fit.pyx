"""Least squares and ridge on few rows and many columns, from dense X as it is stored.

With A = diag(roots)·(X − mean)·diag(factors), one pass finds the columns' statistics and AAᵀ. The next finds w = Aᵀa
for the solution a of (AAᵀ + penalty·I)a = y, and the residuals that refine it and that the gate judges.
"""

cpdef enum:
    WIDE_BLOCK = 128  # columns read at a time

cdef enum:
    WIDE_VECTORS = 4  # summed side by side, so that none waits for its own last addition
    BLOCK_STRIDE = WIDE_BLOCK + STRIP

cdef enum:
    # Sums over the columns for one target, whose coefficients are c = w·factors.
    TERMS_SUM  # of (c·deviation)²
    NOISE_SUM  # of (c·noise)²
    NORM_SUM  # of w²
    SHIFT_SUM  # of c·shift
    REST_SUM  # of c·rest
    WIDE_SUMS

# Sums of squares between this and its reciprocal leave room for all that follows.
cdef double SAFE_SQUARES = 1e100


@cython.final
cdef class WideFit:
    """Take `gram` of pieces of the columns and `factorise` them. Then `apply` to the pieces and `advance`, in turn.

    Pieces begin at multiples of WIDE_BLOCK. The rows' `shares` of the weight are positive and sum to 1. `rounding` is
    the coarsest relative spacing of the columns that rank must allow for. `standardize` needs them `centred`.
    """

    cdef readonly cnp.ndarray padded_coef, intercept
    cdef readonly bint passed
    cdef Matrix X
    cdef Arena arena
    cdef Triangle factor
    cdef object owner
    cdef Py_ssize_t n, n_targets, width
    cdef double penalty, rounding
    cdef bint centred, standardize
    # For each row,
    cdef double* shares
    cdef double* roots
    # for each column, whose mean is shift + rest, and whose deviation is 0 if it is constant,
    cdef double* shift
    cdef double* rest
    cdef double* deviation
    # and a row of n for each target. `step` is the part of the solution that `apply` has yet to add.
    cdef double* y
    cdef double* dual
    cdef double* step
    cdef double* y_means  # two parts for each target

    def __init__(
        self, Matrix X, const double[:, :] y, const double[::1] shares, double penalty, bint centred, bint standardize,
        double rounding,
    ):
        cdef Py_ssize_t i, target, heaviest = 0, n = X.n_rows
        cdef Arena arena = new_arena()
        self.X, self.arena, self.n, self.n_targets = X, arena, n, y.shape[1]
        self.penalty, self.centred, self.standardize, self.rounding = penalty, centred, standardize, rounding
        self.width = whole_runs(X.n_columns)
        self.padded_coef, self.intercept = np.zeros((self.n_targets, self.width)), new_vector(self.n_targets)
        self.shares, self.roots = arena.doubles(n), arena.doubles(padded(n))
        self.shift, self.rest = arena.doubles(self.width), arena.doubles(self.width)
        self.deviation, self.y_means = arena.doubles(self.width), arena.doubles(2 * self.n_targets)
        self.y, self.dual = arena.doubles(self.n_targets * n), arena.doubles(self.n_targets * n)
        self.step = arena.doubles(self.n_targets * n)
        for i in range(n):
            self.shares[i], self.roots[i] = shares[i], sqrt(shares[i])
            heaviest = i if shares[i] > shares[heaviest] else heaviest
        if centred:  # The heaviest row lies near the mean of most columns, and exactly on that of a constant one.
            X.pack(Rows(heaviest, 1, NULL), Panel(self.shift, self.width, STRIP), self.rest, NULL)
        for target in range(self.n_targets):
            self.read_target(y[:, target], heaviest, self.y + target * n, self.y_means + 2 * target)

    cdef void read_target(self, const double[:] values, Py_ssize_t heaviest, double* y, double* mean) noexcept:
        cdef Py_ssize_t i
        mean[0] = values[heaviest] if self.centred else 0.0
        for i in range(self.n):
            y[i] = values[i] - mean[0]
        mean[1] = dot(y, self.shares, self.n) if self.centred else 0.0
        for i in range(self.n):
            y[i] = (y[i] - mean[1]) * self.roots[i]

    def gram(self, Py_ssize_t start, Py_ssize_t stop):
        """These columns' part of the upper triangle of AAᵀ.

        A last row begins with the sum of their squared noise, and with more than 0 if any is too faint to square.
        """
        cdef Py_ssize_t j, count, stride = padded(self.n) | STRIP
        cdef Arena arena = new_arena()
        cdef double* block = arena.doubles(padded(self.n) * BLOCK_STRIDE)
        cdef Panel lines = Panel(NULL, 0, 0)
        take_panel(arena, &lines, WIDE_BLOCK, padded(self.n))
        cdef double* sums = arena.doubles((padded(self.n) + 1) * stride)
        cdef cnp.npy_intp[2] shape = [padded(self.n) + 1, stride]
        with nogil:
            while start < stop:
                count = min(whole_runs(stop - start), <Py_ssize_t>WIDE_BLOCK)
                self.read(start, count, block)
                j = 0
                while j < count:
                    self.measure(block + j, start + j, sums + padded(self.n) * stride)
                    j += WIDE_VECTORS * LANES
                for j in range(count // LANES):
                    self.transpose_scaled(block + j * LANES, start + j * LANES, lines, j * LANES)
                add_products(
                    lines, lines, min(count, stop - start), Region(0, self.n, 0, self.n, True), 1.0, sums, stride,
                    no_lookahead(),
                )
                start += WIDE_BLOCK
        array = cnp.PyArray_SimpleNewFromData(2, shape, cnp.NPY_DOUBLE, sums)
        cnp.set_array_base(array, arena)
        return array

    cdef void read(self, Py_ssize_t first, Py_ssize_t count, double* block) noexcept nogil:
        """block[i, j] = X[i, first + j] − shift[first + j], and zero beyond the last column."""
        cdef const Column* source = self.X.columns
        cdef Py_ssize_t top, j = max(min(count, self.X.n_contiguous - first), 0) // STRIP * STRIP
        if j and source.kind == cnp.NPY_DOUBLE:
            read_along_rows(<const double*>source.data + first, source.stride, self.n, j, self.shift + first, block)
        elif j:
            read_along_rows(<const float*>source.data + first, source.stride, self.n, j, self.shift + first, block)
        while j < count:
            top = 0
            while top < self.n:
                pack_transposing(
                    self.X, first + j, part_of(Rows(0, self.n, NULL), top, PACK_BATCH),
                    Panel(block + top * BLOCK_STRIDE + j - j % STRIP, BLOCK_STRIDE, 0), self.shift, NULL,
                )
                top += PACK_BATCH
            j += LANES

    cdef void measure(self, const double* block, Py_ssize_t first, double* checks) noexcept nogil:
        """Sets `rest` and `deviation` for a run of columns, and adds to the last row of `gram`."""
        cdef vec[WIDE_VECTORS] mean, variance, peak
        cdef vec value, deviation, offset, noise = splat(0.0), faint = splat(0.0)
        cdef Py_ssize_t i
        cdef int k
        for k in range(WIDE_VECTORS):
            mean[k] = variance[k] = peak[k] = splat(0.0)
        for i in range(self.n if self.centred else 0):
            for k in range(WIDE_VECTORS):
                mean[k] = fmadd(splat(self.shares[i]), load(block + i * BLOCK_STRIDE + k * LANES), mean[k])
        for i in range(self.n):
            for k in range(WIDE_VECTORS):
                value = load(block + i * BLOCK_STRIDE + k * LANES) - mean[k]
                variance[k] = fmadd(value * splat(self.shares[i]), value, variance[k])
                peak[k] = vmax(peak[k], vabs(value))
        for k in range(WIDE_VECTORS):
            offset, deviation = vabs(load(self.shift + first + k * LANES) + mean[k]), vsqrt(variance[k])
            # The product with zero passes on NaN and infinity, which the masks would drop.
            faint = faint + where_at_least(splat(1 / SAFE_SQUARES), variance[k], peak[k]) + variance[k] * splat(0.0)
            deviation = where_at_least(deviation, noise_of(offset, deviation, DBL_EPSILON), deviation)
            value = noise_of(offset, deviation, self.rounding) * self.factors_of(deviation)
            noise = fmadd(value, value, noise)
            store(self.rest + first + k * LANES, mean[k])
            store(self.deviation + first + k * LANES, deviation)
        checks[0] += lane_sum(noise)
        checks[1] += lane_sum(faint)

    cdef inline vec factors_of(self, vec deviation) noexcept nogil:
        cdef vec factors = splat(1.0) / deviation if self.standardize else splat(1.0)
        return where_at_least(deviation, splat(1 / SAFE_SQUARES), factors)

    cdef inline void transpose_scaled(
        self, const double* block, Py_ssize_t first, Panel lines, Py_ssize_t line
    ) noexcept nogil:
        """One vector's worth of A's columns become rows of the panel, from `line` on."""
        cdef vec[STRIP] square
        cdef vec rest = load(self.rest + first), factors = self.factors_of(load(self.deviation + first))
        cdef Py_ssize_t top = 0, height = padded(self.n)
        cdef int k
        while top < height:
            for k in range(LANES):
                square[k] = (load(block + (top + k) * BLOCK_STRIDE) - rest) * (factors * splat(self.roots[top + k]))
            transpose(square)
            for k in range(LANES):
                store(cell(lines, line + k, top), square[k])
            top += LANES

    def factorise(self, cnp.ndarray gram, double worst_condition):
        """From the sum of the pieces' `gram`, which it overwrites. False if anything needs more care."""
        cdef Py_ssize_t i, j, n = self.n
        cdef double trace = 0.0, norm = 0.0, smallest
        cdef double* work = self.arena.doubles(n)
        cdef double* row
        self.factor = Triangle(data_of(gram), n, cnp.PyArray_DIM(gram, 1))
        self.owner = gram
        cdef const double* checks = upper_row(self.factor, padded(n))
        for i in range(n):
            trace += upper_row(self.factor, i)[i]
        if not (checks[1] == 0 and 1 / SAFE_SQUARES < trace < SAFE_SQUARES and self.penalty < SAFE_SQUARES):
            return False
        for i in range(self.n_targets * n):
            if self.y[i] != 0 and not 1 / SAFE_SQUARES < self.y[i] * self.y[i] < SAFE_SQUARES:
                return False
        with nogil:
            for i in range(n):
                row = upper_row(self.factor, i)
                if self.centred:  # That made this direction null. y has no part in it, so any eigenvalue will do.
                    axpy(self.roots[i] * trace / n, self.roots + i, row + i, n - i)
                row[i] += self.penalty
                norm += 2 * dot(row + i, row + i, n - i) - row[i] * row[i]
            factor_square(self.factor, Region(0, n, 0, n, True), work, 0.0)
        for j in range(n):
            if not work[j] > 0:
                return False
        smallest = 1 / inverse_norm(self.factor, work)
        if not (smallest * worst_condition > sqrt(norm) and smallest > 4 * checks[0]):
            return False
        memcpy(self.step, self.y, self.n_targets * n * sizeof(double))
        for i in range(self.n_targets):
            forward_substitute(self.factor, self.step + i * n)
            back_substitute(self.factor, self.step + i * n)
        return True

    def apply(self, Py_ssize_t start, Py_ssize_t stop):
        """Adds the step to these columns' coefficients. For each target: their fitted values, then their sums."""
        cdef Py_ssize_t i, j, target, count, n = self.n, size = n + WIDE_SUMS
        cdef Arena arena = new_arena()
        cdef double* block = <double*>arena.empty(n * BLOCK_STRIDE, sizeof(double))
        cdef double* sums = arena.doubles(self.n_targets * size * LANES)
        cdef double* pulls = arena.doubles(self.n_targets * n)
        cdef double* coef = data_of(self.padded_coef)
        cdef cnp.ndarray result = new_vector(self.n_targets * size)
        cdef double* totals = data_of(result)
        with nogil:
            for i in range(self.n_targets * n):
                pulls[i] = self.step[i] * self.roots[i % n]
            while start < stop:
                count = min(whole_runs(stop - start), <Py_ssize_t>WIDE_BLOCK)
                self.read(start, count, block)
                j = 0
                while j < count:
                    for target in range(self.n_targets):
                        self.apply_to_run(
                            block + j, start + j, pulls + target * n, coef + target * self.width + start + j,
                            sums + target * size * LANES,
                        )
                    j += WIDE_VECTORS * LANES
                start += WIDE_BLOCK
            for i in range(self.n_targets * size):
                totals[i] = lane_sum(load(sums + i * LANES))
        return result

    cdef inline void apply_to_run(
        self, const double* block, Py_ssize_t first, const double* pull, double* coef, double* sums
    ) noexcept nogil:
        cdef vec[WIDE_VECTORS] rest, found
        cdef vec deviation, factors, shift, total
        cdef double* others = sums + self.n * LANES
        cdef Py_ssize_t i
        cdef int k
        for k in range(WIDE_VECTORS):
            rest[k], found[k] = load(self.rest + first + k * LANES), splat(0.0)
        for i in range(self.n):
            for k in range(WIDE_VECTORS):
                found[k] = fmadd(load(block + i * BLOCK_STRIDE + k * LANES) - rest[k], splat(pull[i]), found[k])
        for k in range(WIDE_VECTORS):
            deviation, shift = load(self.deviation + first + k * LANES), load(self.shift + first + k * LANES)
            factors = self.factors_of(deviation)
            found[k] = fmadd(found[k] * factors, factors, load(coef + k * LANES))
            store(coef + k * LANES, found[k])
            add_square(others + TERMS_SUM * LANES, found[k] * deviation)
            add_square(others + NOISE_SUM * LANES, found[k] * noise_of(vabs(shift + rest[k]), deviation, DBL_EPSILON))
            add_square(others + NORM_SUM * LANES, found[k] * deviation if self.standardize else found[k])
            store(others + SHIFT_SUM * LANES, fmadd(found[k], shift, load(others + SHIFT_SUM * LANES)))
            store(others + REST_SUM * LANES, fmadd(found[k], rest[k], load(others + REST_SUM * LANES)))
        for i in range(self.n):
            total = load(sums + i * LANES)
            for k in range(WIDE_VECTORS):
                total = fmadd(load(block + i * BLOCK_STRIDE + k * LANES) - rest[k], found[k], total)
            store(sums + i * LANES, total)

    def advance(self, const double[::1] totals):
        """From the sum of what `apply` gave: the intercepts, the gate's verdict, and the next step.

        Returns a bound on how far that would move any target's w, as a share of its length.
        """
        cdef Py_ssize_t i, target, n = self.n
        cdef double* gap = self.arena.doubles(n)
        cdef double* y
        cdef double* dual
        cdef double* step
        cdef const double* fitted
        cdef const double* sums
        cdef double objective, residual, total, least, largest = 0.0
        self.passed = True
        for target in range(self.n_targets):
            y, dual, step = self.y + target * n, self.dual + target * n, self.step + target * n
            fitted = &totals[target * (n + WIDE_SUMS)]
            sums = fitted + n
            # `predict` rounds each term by a quarter of its column's noise at most.
            objective = self.penalty * sums[<int>NORM_SUM] + sums[<int>NOISE_SUM] / 16
            for i in range(n):
                dual[i] += step[i]
                residual = y[i] - self.roots[i] * fitted[i]
                objective += residual * residual
                step[i] = gap[i] = residual - self.penalty * dual[i]
            total, least = dot(y, y, n), self.penalty * dot(y, dual, n)
            # Any column's slope is its product with the gap, so the gap's length bounds what a step on it can gain.
            if not accepts(objective, dot(gap, gap, n), least, total, 0.0):
                self.passed = False
            if is_marginal(sums[<int>TERMS_SUM], sums[<int>NOISE_SUM], total):
                self.passed = False
            forward_substitute(self.factor, step)
            if sums[<int>NORM_SUM] > 0:
                largest = max(largest, sqrt(dot(step, step, n) / sums[<int>NORM_SUM]))
            back_substitute(self.factor, step)
            data_of(self.intercept)[target] = (
                (self.y_means[2 * target] - sums[<int>SHIFT_SUM]) + (self.y_means[2 * target + 1] - sums[<int>REST_SUM])
            )
        return largest


cdef inline Py_ssize_t whole_runs(Py_ssize_t columns) noexcept nogil:
    """Rounded up to what is a whole number of runs of WIDE_VECTORS on every tier."""
    return (columns + WIDE_VECTORS * STRIP - 1) // (WIDE_VECTORS * STRIP) * (WIDE_VECTORS * STRIP)


cdef inline vec noise_of(vec offset, vec spread, double rounding) noexcept nogil:
    return fmadd(offset, splat(noise_level(1.0, 0.0, rounding)), spread * splat(noise_level(0.0, 1.0, rounding)))


cdef inline void add_square(double* total, vec value) noexcept nogil:
    store(total, fmadd(value, value, load(total)))


cdef void read_along_rows(
    const real* first, Py_ssize_t stride, Py_ssize_t n_rows, Py_ssize_t count, const double* shift, double* block
) noexcept nogil:
    cdef const real* row
    cdef Py_ssize_t i, j
    for i in range(n_rows):
        row = <const real*>(<const char*>first + i * stride)
        for j in range(count // LANES):
            prefetch(row + WIDE_BLOCK + j * LANES)  # The processor cannot follow so many rows by itself.
            store(block + i * BLOCK_STRIDE + j * LANES, load_real(row + j * LANES) - load(shift + j * LANES))
