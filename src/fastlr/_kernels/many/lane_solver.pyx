"""Many small fits: one in each lane of a vector in float64, and again in double-double if that loses digits.

A lane's sums are the lower triangle of ZᵀWZ for Z = [X - shift, Y - shift, 1], with a vector for each cell. It leaves
out the products of two targets, so each row but the last has its products with earlier features, and then its square.
"""

# Beyond these, float64 leaves the coefficients fewer than 11 digits, or the RSS fewer than 10.
cdef double LANE_CANCELLATION = 1e4
cdef double CLOSEST_FIT = 1e-5
cdef double SMALLEST_SQUARE = 1e-180

cdef enum:  # what each target has beside its coefficients
    TRUSTED
    INTERCEPT
    R_SQUARED
    SIGMA
    N_RESULTS


cdef inline Py_ssize_t triangle(Py_ssize_t size) noexcept nogil:
    """The cells in the first rows of a lower triangle, and so the place where the next row starts."""
    return size * (size + 1) // 2


@cython.final
cdef class LaneSolver:
    """One thread's work space for `data`, which is [X, Y, ones]. It fills a `Fits`, from `first_target` on.

    Before `solve_lanes`, each lane needs its `n_obs`, and the `penalty_scales` that its weights were multiplied by.
    """

    cdef Matrix data
    cdef Outputs out
    cdef Py_ssize_t features, targets, first_target, ones_row, cells
    cdef Py_ssize_t n_pending
    cdef double alpha
    cdef bint fit_intercept
    cdef double[STRIP] n_obs, penalty_scales
    cdef cnp.ndarray rounding
    cdef Arena arena
    cdef double* system
    cdef double* means
    cdef double* centred_squares
    cdef double* sizes  # of each feature, the sum of squares that its rounding errors go by
    cdef double* unit_errors  # the standard errors over σ, the intercept's last
    cdef double* pivot_column
    cdef double* results
    cdef double* variances
    cdef Table table
    cdef LeastNorm least_norm

    def __init__(self, fits, Py_ssize_t first_target, Matrix data, cnp.ndarray rounding):
        cdef Py_ssize_t p = fits.n_features, targets = data.n_columns - p - 1
        cdef int lane
        self.data, self.features, self.targets = data, p, targets
        self.out, self.first_target = outputs_of(fits, first_target, targets), first_target
        self.alpha, self.fit_intercept = fits.alpha, fits.fit_intercept
        self.rounding = data.leading_rounding(p) if rounding is None else np.ascontiguousarray(rounding, np.float64)
        self.ones_row = triangle(p) + targets * (p + 1)
        self.cells = self.ones_row + data.n_columns
        self.arena = arena = new_arena()
        self.means, self.centred_squares = arena.doubles((p + targets) * LANES), arena.doubles((p + targets) * LANES)
        self.sizes, self.unit_errors = arena.doubles(p * LANES), arena.doubles((p + 1) * LANES)
        self.pivot_column = arena.doubles((p + 1) * LANES)
        self.results = arena.doubles(targets * <int>N_RESULTS * LANES)
        self.system = <double*>arena.empty(self.ones_row * LANES, sizeof(double))
        for lane in range(LANES):
            self.penalty_scales[lane] = 1.0

    # In float64

    cdef void solve_lanes(self, const double* sums, const double* shift) noexcept nogil:
        cdef Py_ssize_t t
        cdef vec trusted = splat(1.0), penalty = splat(self.alpha) * load(self.penalty_scales)
        if self.alpha:  # the rank is that of X itself
            self.centre(sums, shift, 0)
            trusted = self.eliminate(sums, splat(0.0), 0)
        self.centre(sums, shift, self.targets)
        trusted = trusted * self.eliminate(sums, penalty, self.targets)
        for t in range(self.targets):
            self.judge_target(sums, t, penalty, trusted)

    cdef inline vec total_weight(self, const double* sums) noexcept nogil:
        return vec_at(sums, self.cells - 1)

    cdef inline void centre(self, const double* sums, const double* shift, Py_ssize_t targets) noexcept nogil:
        """Fills `system` with the products about the means, or without an intercept about the origin."""
        cdef Py_ssize_t i, j, count, p = self.features
        cdef double* row = self.system
        cdef double* means = self.means
        cdef const double* column_sums = sums + self.ones_row * LANES
        cdef vec total = self.total_weight(sums), share = splat(1.0) / total, offset, column_sum
        for i in range(p + targets):
            count, offset = min(i, p), vec_at(column_sums, i) * share
            set_vec(means, i, vec_at(shift, i) + offset)
            for j in range(count):
                set_vec(row, j, fmadd(-offset, vec_at(column_sums, j), vec_at(sums, j)))
            set_vec(row, count, fmadd(-offset, vec_at(column_sums, i), vec_at(sums, count)))
            set_vec(self.centred_squares, i, vec_at(row, count))
            if not self.fit_intercept:
                column_sum = vec_at(means, i) * total
                for j in range(count):
                    set_vec(row, j, fmadd(column_sum, vec_at(means, j), vec_at(row, j)))
                set_vec(row, count, fmadd(column_sum, vec_at(means, i), vec_at(row, count)))
            row, sums = row + (count + 1) * LANES, sums + (count + 1) * LANES

    cdef inline vec eliminate(self, const double* sums, vec penalty, Py_ssize_t targets) noexcept nogil:
        """Leaves minus the inverse in the features' rows of `system`, and in a target's its coefficients and objective.

        Returns 1 in the lanes where the inverse can be trusted, and else 0.
        """
        cdef Py_ssize_t i, p = self.features
        cdef double* system = self.system
        cdef const double* rounding = data_of(self.rounding)
        cdef vec total = self.total_weight(sums), trusted = splat(1.0), mean, inverse, raw, size
        cdef double noise
        for i in range(p):
            set_vec(system, triangle(i) + i, vec_at(system, triangle(i) + i) + penalty)
        for i in range(p):
            trusted = where_at_least(vec_at(system, triangle(i) + i), splat(SMALLEST_SQUARE), trusted)
            gauss_jordan_step(system, p, targets, i, self.pivot_column)
        for i in range(p):
            mean, inverse, raw = vec_at(self.means, i), -vec_at(system, triangle(i) + i), vec_at(sums, triangle(i) + i)
            size = fmadd(mean * total, mean, raw)
            set_vec(self.sizes, i, raw if self.fit_intercept else size)
            set_vec(self.unit_errors, i, vsqrt(inverse))
            trusted = where_at_least(splat(LANE_CANCELLATION), inverse * vec_at(self.sizes, i), trusted)
            # The column's own rounding must be far too small to change the rank.
            noise = 4 * p * (rounding[i] + DBL_EPSILON)
            trusted = where_at_least(splat(1.0), inverse * (size * splat(noise * noise)), trusted)
        inverse = splat(1.0) / total - quadratic_form(system, self.means, p) if self.fit_intercept else splat(NAN)
        set_vec(self.unit_errors, p, vsqrt(inverse))
        return trusted

    cdef inline void judge_target(self, const double* sums, Py_ssize_t target, vec penalty, vec trusted) noexcept nogil:
        cdef Py_ssize_t i, p = self.features, row = triangle(p) + target * (p + 1)
        cdef const double* coef = self.system + row * LANES
        cdef double* results = self.results + target * <int>N_RESULTS * LANES
        cdef vec intercept = vec_at(self.means, p + target), tss = vec_at(self.centred_squares, p + target)
        cdef vec rss = vec_at(coef, p), terms = vec_at(sums, row + p), one = splat(1.0), sigma = splat(NAN)
        cdef vec freedom = load(self.n_obs) - splat(p + self.fit_intercept)
        trusted = where_at_least(tss * splat(LANE_CANCELLATION), terms + splat(SMALLEST_SQUARE), trusted)
        if not self.fit_intercept:
            terms = terms + fmadd(intercept * self.total_weight(sums), intercept, tss)
        for i in range(p):
            intercept = fmadd(-vec_at(self.means, i), vec_at(coef, i), intercept)
            terms = fmadd(vec_at(coef, i) * vec_at(self.sizes, i), vec_at(coef, i), terms)
            rss = fmadd(vec_at(coef, i) * -penalty, vec_at(coef, i), rss)
        trusted = where_at_least(splat(1 / SMALLEST_SQUARE), terms, trusted)
        if not self.fit_intercept:  # R² divides by the centred squares, which may be far smaller than the terms
            trusted = where_at_least(tss + rss, terms * splat(CLOSEST_FIT), trusted)
        if not self.alpha:  # with no freedom the fit is perfect, and σ is 0/0
            rss = where_at_least(freedom, one, rss)
            trusted = where_at_least(rss, where_at_least(freedom, one, terms * splat(CLOSEST_FIT)), trusted)
            sigma = vsqrt(rss / freedom)
        set_vec(results, TRUSTED, trusted)
        set_vec(results, INTERCEPT, intercept if self.fit_intercept else splat(0.0))
        set_vec(results, R_SQUARED, one - vmax(rss, splat(0.0)) / tss)
        set_vec(results, SIGMA, sigma)

    cdef int write_lanes(self, const Py_ssize_t* fits, int lanes) noexcept nogil:
        """Writes the lanes whose bit is set. Returns the bits of those that leave a target pending."""
        cdef Outputs out = self.out
        cdef Py_ssize_t j, t, p = self.features
        cdef Py_ssize_t[STRIP] slots, places
        cdef double[STRIP] errors
        cdef const double* results = self.results
        cdef const double* coef = self.system + triangle(p) * LANES
        cdef int lane, pending = 0
        for t in range(self.targets):
            for lane in range(LANES):
                slots[lane] = fits[lane] * out.stride + t
                places[lane] = slots[lane] * p
            for j in range(p):
                store(errors, vec_at(results, SIGMA) * vec_at(self.unit_errors, j))
                write_each(out.coef + j, places, coef + j * LANES, lanes)
                write_each(out.std_err + j, places, errors, lanes)
            store(errors, vec_at(results, SIGMA) * vec_at(self.unit_errors, p))
            write_each(out.intercept_std_err, slots, errors, lanes)
            write_each(out.intercept, slots, results + <int>INTERCEPT * LANES, lanes)
            write_each(out.r2, slots, results + <int>R_SQUARED * LANES, lanes)
            for lane in range(LANES):
                if lanes >> lane & 1:
                    out.n_obs[slots[lane]], out.rank[slots[lane]] = <Py_ssize_t>self.n_obs[lane], <int32_t>p
                    if not results[<int>TRUSTED * LANES + lane]:
                        out.pending[slots[lane]], pending = True, pending | 1 << lane
                        self.n_pending += 1
            results, coef = results + <int>N_RESULTS * LANES, coef + (p + 1) * LANES
        return pending

    # In double-double

    cdef int solve_exactly(self, Table table, bint underflowed, double penalty_scale, Py_ssize_t fit) except -1 nogil:
        """A target stays pending if its data is not finite or needs rescaling, or if its answer fails the gate.

        Each is solved alone, so that its rank does not depend on the others.
        """
        cdef Py_ssize_t t, p = self.features
        if self.least_norm is None:
            with gil:
                self.least_norm, self.variances = LeastNorm(p, 1), self.arena.doubles(p + 1)
                self.table = table_at(self.arena.doubles(2 * plane_size(p, p + 1)), p, p + 1)
        for t in range(self.targets):
            if self.out.pending[fit * self.out.stride + t]:
                copy_one_target(self.table, table, t)
                if in_range(self.table, underflowed):
                    self.solve_table(min(self.alpha * penalty_scale, LARGEST_PENALTY), fit * self.out.stride + t)
        return 0

    cdef int solve_table(self, double penalty, Py_ssize_t slot) except -1 nogil:
        cdef const Outputs* out = &self.out
        cdef Py_ssize_t j, rank, p = self.features, freedom = out.n_obs[slot] - self.fit_intercept
        cdef double objective, tss = squares(self.table).hi[p]
        cdef double* coef = out.coef + slot * p
        if not self.fit_intercept:
            move_to_origin(self.table)
        self.least_norm.decide(self.table, data_of(self.rounding), freedom)
        rank = self.least_norm.rank
        self.least_norm.write_variances(self.variances)
        if penalty:
            for j in range(p):
                penalise(self.table, j, penalty)
            self.least_norm.decide(self.table, NULL, freedom)
        if not self.least_norm.write_fit(NULL, coef, out.intercept + slot, &objective) or self.least_norm.is_marginal:
            return 0
        cdef double rss = max(objective - penalty * dot(coef, coef, p), 0.0)
        cdef double sigma = sqrt(rss / (freedom - rank)) if freedom > rank and not self.alpha else NAN
        for j in range(p):
            out.std_err[slot * p + j] = sigma * sqrt(self.variances[j])
        out.intercept_std_err[slot] = sigma * sqrt(self.variances[p]) if self.fit_intercept else NAN
        out.r2[slot] = NAN if out.n_obs[slot] < 2 else 1 - rss / tss if tss > 0 else rss == 0
        out.rank[slot], out.pending[slot] = <int32_t>rank, False
        self.n_pending -= 1
        return 0


cdef inline vec vec_at(const double* vectors, Py_ssize_t index) noexcept nogil:
    return load(vectors + index * LANES)


cdef inline void set_vec(double* vectors, Py_ssize_t index, vec value) noexcept nogil:
    store(vectors + index * LANES, value)


cdef inline void gauss_jordan_step(
    double* system, Py_ssize_t p, Py_ssize_t targets, Py_ssize_t pivot, double* column
) noexcept nogil:
    """Symmetric Gauss-Jordan elimination on one pivot (Goodnight 1979)."""
    cdef Py_ssize_t i, j, _
    cdef vec inverse = splat(1.0) / vec_at(system, triangle(pivot) + pivot), factor
    cdef double* row = system
    for i in range(p):
        set_vec(column, i, vec_at(system, triangle(max(i, pivot)) + min(i, pivot)))
    for i in range(p):
        factor = vec_at(column, i) * inverse
        if i != pivot:
            for j in range(i + 1):
                set_vec(row, j, fmadd(-factor, vec_at(column, j), vec_at(row, j)))
        set_vec(system, triangle(max(i, pivot)) + min(i, pivot), -inverse if i == pivot else factor)
        row += (i + 1) * LANES
    for _ in range(targets):
        set_vec(column, p, vec_at(row, pivot))
        factor = vec_at(row, pivot) * inverse
        for j in range(p + 1):
            set_vec(row, j, fmadd(-factor, vec_at(column, j), vec_at(row, j)))
        set_vec(row, pivot, factor)
        row += (p + 1) * LANES


cdef inline vec quadratic_form(const double* system, const double* x, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef vec total = splat(0.0), row
    for i in range(size):
        row = vec_at(system, triangle(i) + i) * vec_at(x, i) * splat(0.5)
        for j in range(i):
            row = fmadd(vec_at(system, triangle(i) + j), vec_at(x, j), row)
        total = fmadd(row + row, vec_at(x, i), total)
    return total


cdef void copy_one_target(Table single, Table table, Py_ssize_t target) noexcept nogil:
    cdef Py_ssize_t i, j, p = table.features
    for i in range(p + 2):
        for j in range(p):
            put(products(single, i), j, get(products(table, i), j))
        put(products(single, i), p, get(products(table, i), p + target))
        put(products(single, i), p + 1, get(products(table, i), table.columns))
