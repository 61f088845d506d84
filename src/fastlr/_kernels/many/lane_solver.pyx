"""Many small fits: one in each lane of a vector in float64, and again in double-double if that loses digits.

A lane's sums are the lower triangle of ZᵀWZ for Z = [X - shift, y - shift, 1], with a vector for each cell.
"""

# Beyond these, float64 leaves the coefficients fewer than 11 digits, or the RSS fewer than 10.
cdef double LANE_CANCELLATION = 1e4
cdef double CLOSEST_FIT = 1e-5
cdef double SMALLEST_SQUARE = 1e-180
cdef double LARGEST_PENALTY = 1e250

cdef enum:
    TRUSTED
    INTERCEPT
    RSS
    TSS
    INTERCEPT_VARIANCE
    N_RESULTS


cdef inline Py_ssize_t triangle(Py_ssize_t size) noexcept nogil:
    """The cells in the first rows of a lower triangle, and so the place where the next row starts."""
    return size * (size + 1) // 2


cdef class LaneSolver:
    """One thread's work space. It writes to the arrays of a `Fits`, and clears `pending` for each fit it solves."""

    cdef Py_ssize_t features
    cdef double alpha
    cdef bint fit_intercept, reports_errors
    cdef const double[::1] rounding
    cdef const Py_ssize_t[::1] n_obs
    cdef double[:, ::1] coef, std_err
    cdef double[::1] intercept, r2
    cdef short[::1] rank
    cdef unsigned char[::1] pending
    cdef Arena arena
    cdef double* system
    cdef double* means
    cdef double* pivot_column
    cdef double* results
    cdef Table table
    cdef LeastNorm least_norm

    def __init__(self, fits):
        self.coef, self.intercept, self.r2, self.n_obs = fits.coef, fits.intercept, fits.r2, fits.n_obs
        self.pending, self.rounding = fits.pending.view(np.uint8), fits.rounding
        self.alpha, self.fit_intercept, self.reports_errors = fits.alpha, fits.fit_intercept, fits.std_err is not None
        self.std_err, self.rank = fits.std_err, fits.rank
        cdef Py_ssize_t p = self.coef.shape[1]
        self.arena = arena = new_arena()
        self.features, self.least_norm = p, LeastNorm(p, 1)
        self.system, self.results = arena.doubles(triangle(p + 1) * LANES), arena.doubles(<int>N_RESULTS * LANES)
        self.means, self.pivot_column = arena.doubles((p + 1) * LANES), arena.doubles((p + 1) * LANES)
        self.table = table_at(arena.doubles(2 * plane_size(p, p + 1)), p, p + 1)

    cdef void solve_lanes(self, const double* sums, const double* shift, double penalty_scale) noexcept nogil:
        cdef vec is_full_rank = splat(1.0)
        if self.alpha:
            self.solve_penalised(sums, shift, 0.0)
            is_full_rank = vec_at(self.results, TRUSTED)
        self.solve_penalised(sums, shift, self.alpha * penalty_scale)
        set_vec(self.results, TRUSTED, vec_at(self.results, TRUSTED) * is_full_rank)

    cdef void solve_penalised(self, const double* sums, const double* shift, double penalty) noexcept nogil:
        """Leaves minus the inverse in the features' rows of `system`, and the coefficients in y's row."""
        cdef Py_ssize_t i, j, p = self.features
        cdef double* system = self.system
        cdef const double* column_sums = sums + triangle(p + 1) * LANES
        cdef const double* coef = system + triangle(p) * LANES
        cdef vec total = vec_at(column_sums, p + 1), offset, mean, size, raw, inverse, zero = splat(0.0)
        cdef vec share = splat(1.0) / total
        for i in range(p + 1):
            offset = vec_at(column_sums, i) * share
            set_vec(self.means, i, vec_at(shift, i) + offset)
            for j in range(i + 1):
                set_vec(system, triangle(i) + j, fmadd(-offset, vec_at(column_sums, j), vec_at(sums, triangle(i) + j)))
        cdef vec tss = vec_at(coef, p), terms = vec_at(sums, triangle(p) + p)
        cdef vec trusted = where_at_least(tss * splat(LANE_CANCELLATION), terms + splat(SMALLEST_SQUARE), splat(1.0))
        if not self.fit_intercept:
            for i in range(p + 1):
                mean = vec_at(self.means, i) * total
                for j in range(i + 1):
                    set_vec(
                        system, triangle(i) + j, fmadd(mean, vec_at(self.means, j), vec_at(system, triangle(i) + j))
                    )
            terms = terms + vec_at(coef, p)
        for i in range(p):
            set_vec(system, triangle(i) + i, vec_at(system, triangle(i) + i) + splat(penalty))
        for i in range(p):
            trusted = where_at_least(vec_at(system, triangle(i) + i), splat(SMALLEST_SQUARE), trusted)
            gauss_jordan_step(system, p + 1, i, self.pivot_column)

        cdef vec intercept = vec_at(self.means, p), rss = vec_at(coef, p)
        for i in range(p):
            mean, inverse, raw = vec_at(self.means, i), -vec_at(system, triangle(i) + i), vec_at(sums, triangle(i) + i)
            size = fmadd(mean * total, mean, raw)
            raw = raw if self.fit_intercept else size
            trusted = where_at_least(splat(LANE_CANCELLATION), inverse * raw, trusted)
            # The column's own rounding must be far too small to change the rank.
            size = size * splat((4 * p * (self.rounding[i] + DBL_EPSILON)) ** 2)
            trusted = where_at_least(splat(1.0), inverse * size, trusted)
            intercept = fmadd(-mean, vec_at(coef, i), intercept)
            terms = fmadd(vec_at(coef, i) * raw, vec_at(coef, i), terms)
            rss = fmadd(vec_at(coef, i) * splat(-penalty), vec_at(coef, i), rss)
        trusted = where_at_least(splat(1 / SMALLEST_SQUARE), terms, trusted)
        if not self.fit_intercept:  # R² divides by the centred squares, which may be far smaller than the terms
            trusted = where_at_least(tss + rss, terms * splat(CLOSEST_FIT), trusted)
        if self.reports_errors:
            trusted = where_at_least(rss, terms * splat(CLOSEST_FIT), trusted)
            set_vec(self.results, INTERCEPT_VARIANCE, share - quadratic_form(system, self.means, p))
        set_vec(self.results, TRUSTED, trusted)
        set_vec(self.results, INTERCEPT, intercept if self.fit_intercept else zero)
        set_vec(self.results, RSS, rss)
        set_vec(self.results, TSS, tss)

    cdef bint write_lane(self, int lane, Py_ssize_t fit) noexcept nogil:
        """False if the lane's answer cannot be trusted."""
        cdef Py_ssize_t j, p = self.features
        cdef const double* results = self.results + lane
        cdef const double* coef = self.system + triangle(p) * LANES + lane
        cdef double* target = &self.coef[fit, 0]
        if not results[TRUSTED * LANES]:
            return False
        for j in range(p):
            target[j] = coef[j * LANES]
        self.intercept[fit] = results[INTERCEPT * LANES]
        if self.reports_errors:
            for j in range(p):
                self.std_err[fit, j] = -self.system[(triangle(j) + j) * LANES + lane]
            self.std_err[fit, p] = results[INTERCEPT_VARIANCE * LANES]
        self.write_statistics(fit, results[RSS * LANES], results[TSS * LANES], p)
        return True

    cdef int solve_exactly(self, Table table, bint underflowed, double penalty_scale, Py_ssize_t fit) except -1 nogil:
        """Leaves the fit pending if its data is not finite or needs rescaling, or if its answer fails the gate."""
        cdef Py_ssize_t j, rank, p = self.features, freedom = self.n_obs[fit] - self.fit_intercept
        cdef double objective, penalty = min(self.alpha * penalty_scale, LARGEST_PENALTY)
        cdef double* coef = &self.coef[fit, 0]
        if not in_range(table, underflowed):
            return 0
        copy_table(self.table, table)
        if not self.fit_intercept:
            move_to_origin(self.table)
        self.least_norm.decide(self.table, &self.rounding[0], freedom)
        rank = self.least_norm.rank
        if self.reports_errors:
            self.least_norm.write_variances(&self.std_err[fit, 0])
        if penalty:
            for j in range(p):
                penalise(self.table, j, penalty)
            self.least_norm.decide(self.table, NULL, freedom)
        if self.least_norm.write_fit(NULL, coef, &self.intercept[fit], &objective) and not self.least_norm.is_marginal:
            self.write_statistics(fit, objective - penalty * dot(coef, coef, p), squares(table).hi[p], rank)
        return 0

    cdef void write_statistics(self, Py_ssize_t fit, double rss, double tss, Py_ssize_t rank) noexcept nogil:
        """Also turns the variances over σ², which `std_err` holds by now, into standard errors."""
        cdef Py_ssize_t j, freedom = self.n_obs[fit] - rank - self.fit_intercept
        rss = max(rss, 0.0)
        self.r2[fit] = NAN if self.n_obs[fit] < 2 else 1 - rss / tss if tss > 0 else rss == 0
        self.pending[fit] = False
        if rank < self.features:
            self.rank[fit] = <short>rank
        if not self.reports_errors:
            return
        cdef double variance = rss / freedom if freedom > 0 and not self.alpha else NAN
        for j in range(self.features + 1):
            self.std_err[fit, j] = sqrt(variance) * sqrt(self.std_err[fit, j])
        if not self.fit_intercept:
            self.std_err[fit, self.features] = NAN


cdef inline vec vec_at(const double* vectors, Py_ssize_t index) noexcept nogil:
    return load(vectors + index * LANES)


cdef inline void set_vec(double* vectors, Py_ssize_t index, vec value) noexcept nogil:
    store(vectors + index * LANES, value)


cdef inline void gauss_jordan_step(double* system, Py_ssize_t size, Py_ssize_t pivot, double* column) noexcept nogil:
    """Symmetric Gauss-Jordan elimination on one pivot (Goodnight 1979), in a lower triangle."""
    cdef Py_ssize_t i, j
    cdef vec inverse = splat(1.0) / vec_at(system, triangle(pivot) + pivot), factor
    cdef double* row = system
    for i in range(size):
        set_vec(column, i, vec_at(system, triangle(max(i, pivot)) + min(i, pivot)))
    for i in range(size):
        factor = vec_at(column, i) * inverse
        if i != pivot:
            for j in range(i + 1):
                set_vec(row, j, fmadd(-factor, vec_at(column, j), vec_at(row, j)))
        set_vec(system, triangle(max(i, pivot)) + min(i, pivot), -inverse if i == pivot else factor)
        row += (i + 1) * LANES


cdef inline vec quadratic_form(const double* system, const double* x, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef vec total = splat(0.0), row
    for i in range(size):
        row = vec_at(system, triangle(i) + i) * vec_at(x, i) * splat(0.5)
        for j in range(i):
            row = fmadd(vec_at(system, triangle(i) + j), vec_at(x, j), row)
        total = fmadd(row + row, vec_at(x, i), total)
    return total
