"""Rank-revealing elimination of the normal equations, in double-double arithmetic.

This is the LDLᵀ factorisation with the clearest feature first, which equals a pivoted QR of X in float64. The
features stand in `places`: the basic ones up to `rank`, then those that depend on them, then the targets. Each
column has its regression coefficients on the places before it. For a target they are a solution, and for a
dependent feature they give a null vector.
"""

cdef struct Place:
    # A column of the table, at its place in the order of elimination.
    Py_ssize_t column
    Py_ssize_t slot  # its row in `coefs`, and in the arrays of `resume`
    Py_ssize_t depth  # the leading places that it has been regressed on
    dd leftover  # its residual sum of squares on the basic features
    double faint_leftover  # the same on the features that only the input's rounding made dependent too
    double noise
    bint is_dependent

# Below this share of its first residual, what a float64 factor leaves of a feature is rounding.
cdef double FAINTEST = 1e-9


cdef class Elimination:
    """Work space for tables of one shape, in which a float64 factor has `settled` some features as basic."""

    cdef readonly Py_ssize_t rank, settled
    cdef public double margin
    cdef Py_ssize_t features, targets
    cdef Table table
    cdef Arena arena
    cdef CancellationToken token
    cdef object owners
    cdef Place* places
    cdef Planes multipliers, coefs, settled_coefs, settled_products
    cdef double* inverse_diagonal
    cdef double* settled_inverse_diagonal
    cdef double* scratch

    def __init__(self, Py_ssize_t features, Py_ssize_t targets, Py_ssize_t settled=0):
        self.arena, self.token = new_arena(), CancellationToken.__new__(CancellationToken)
        self.lay_out(features, targets, settled)

    cdef int lay_out(self, Py_ssize_t features, Py_ssize_t targets, Py_ssize_t settled) except -1 nogil:
        """All the setting up that needs no Python object. The C API calls this in place of the constructor."""
        cdef Py_ssize_t open_columns = features - settled + targets
        self.features, self.targets, self.settled = features, targets, settled
        # Rounding errors are independent, so their sum stays below this many times their root sum of squares.
        self.margin = 4.0
        self.places = <Place*>self.arena.zeros(features + targets, sizeof(Place))
        self.arena.take_planes(&self.multipliers, (features - settled) * open_columns)
        self.arena.take_planes(&self.coefs, open_columns * features)
        self.inverse_diagonal, self.scratch = self.arena.doubles(features), self.arena.doubles(features)
        return 0

    def resume(
        self, const Py_ssize_t[::1] columns, double[:, :, ::1] coef, double[:, :, ::1] residuals,
        const double[::1] inverse_diagonal,
    ):
        """Takes the regressions of the other `columns`, in order, on those settled, and their `normal_residuals`."""
        cdef Py_ssize_t j, u = 0, place = 0
        cdef double[::1] diagonal = np.empty(self.settled)
        for j in range(self.features + self.targets):
            if columns[u] == j:
                self.places[self.settled + u].column, self.places[self.settled + u].slot = j, u
                u += 1
            else:
                self.places[place].column, diagonal[place] = j, inverse_diagonal[j]
                place += 1
        self.owners = coef, residuals, diagonal
        self.settled_coefs = Planes(&coef[0, 0, 0], &coef[1, 0, 0])
        self.settled_products = Planes(&residuals[0, 0, 0], &residuals[1, 0, 0])
        self.settled_inverse_diagonal = &diagonal[0]

    cpdef run(self, cnp.ndarray array, cnp.ndarray rounding, Py_ssize_t freedom):
        """Decides every feature of a table whose rows have `freedom` degrees of freedom.

        `rounding` is the relative spacing of each feature's input, or None to take all as float64.
        """
        cdef Table table = as_table(array)
        cdef const double* spacing = spacing_of(rounding, table.features)
        self.owners = self.owners, array
        with nogil:
            self.decide(table, spacing, freedom)

    def directions(self):
        """Rows that add to a root of the inverse, then the null vectors and the noise level of each."""
        cdef Py_ssize_t u, j, count = self.rank - self.settled
        result, noise = np.zeros((self.features - self.settled, self.features)), []
        cdef double[:, ::1] rows = result
        cdef double scale
        for u in range(self.settled, self.features):
            scale = 1 / sqrt(self.places[u].leftover.hi) if u < self.rank else 1.0
            rows[u - self.settled, self.places[u].column] = scale
            for j in range(self.places[u].depth):
                rows[u - self.settled, self.places[j].column] = -self.coef(u).hi[j] * scale
            if u >= self.rank:
                noise.append(self.noise_of(u))
        return result[:count], result[count:], np.array(noise)

    cdef Planes coef(self, Py_ssize_t place) noexcept nogil:
        return advanced(self.coefs, self.places[place].slot * self.features)

    cdef Planes multipliers_of(self, Py_ssize_t pivot) noexcept nogil:
        """Indexed by the places after the pivot's: each one's coefficient on the direction that the pivot added."""
        cdef Py_ssize_t open_columns = self.features - self.settled + self.targets
        return advanced(self.multipliers, (pivot - self.settled) * open_columns - self.settled)

    cdef int decide(self, Table table, const double* rounding, Py_ssize_t freedom) except -1 nogil:
        """Directions within the input's `rounding` are null unless they carry signal. Those within float64's are."""
        cdef Py_ssize_t u
        cdef bint is_coarse = False
        self.table = table
        self.begin(rounding)
        self.pivot_while_clear()
        for u in range(self.features if rounding and self.rank < self.features else 0):
            is_coarse |= rounding[u] > DBL_EPSILON
        if is_coarse and self.has_faint_signal(freedom):
            self.begin(NULL)
            self.pivot_while_clear()
        for u in range(self.rank, self.features + self.targets):
            if u < self.features:
                self.drop_stray_entries(u)
            else:
                self.regress(u)
            self.token.check(<double>self.rank * self.features)
        return 0

    cdef void begin(self, const double* rounding) noexcept nogil:
        cdef Py_ssize_t u, j, p = self.features
        cdef Place* place
        cdef Planes fit, rest
        cdef double spacing
        self.rank = self.settled
        for u in range(p + self.targets):
            place = self.places + u
            if not self.settled:
                place.column = place.slot = u
            place.depth, place.is_dependent = self.settled, False
            place.leftover = get(squares(self.table), place.column)
            if u < p:
                spacing = rounding[place.column] if rounding else DBL_EPSILON
                place.noise = column_noise(self.table, place.column, spacing)
                self.inverse_diagonal[u] = self.settled_inverse_diagonal[u] if u < self.settled else 0.0
            if u >= self.settled > 0:
                fit = advanced(self.settled_coefs, place.slot * p)
                rest = advanced(self.settled_products, place.slot * p)
                place.leftover = subtract(place.leftover, inner(fit, rest, p))
                for j in range(self.settled):
                    put(self.coef(u), j, get(fit, self.places[j].column))
                    place.leftover = multiply_add(
                        negated(get(self.coef(u), j)),
                        get(products(self.table, self.places[j].column), place.column),
                        place.leftover,
                    )

    cdef int pivot_while_clear(self) except -1 nogil:
        """Makes the clearest feature basic, or else dependent, until none is undecided."""
        cdef Py_ssize_t u, chosen
        cdef double clarity, best
        cdef Place* place
        while True:
            chosen, best = -1, -1.0
            for u in range(self.rank, self.features):
                place = self.places + u
                if not place.is_dependent:
                    clarity = place.leftover.hi / place.noise / place.noise if place.leftover.hi > 0 else 0.0
                    if clarity > best or chosen < 0:
                        chosen, best = u, clarity
            if chosen < 0:
                return 0
            self.regress(chosen)
            if best > 0 and sqrt(self.places[chosen].leftover.hi) > self.noise_of(chosen):
                self.pivot_on(chosen)
            else:
                self.places[chosen].is_dependent = True
            self.token.check(2.0 * (self.rank - self.settled + 1) * (self.features + self.targets))

    cdef void regress(self, Py_ssize_t place) noexcept nogil:
        """Extends a column's coefficients to all the basic features."""
        cdef Py_ssize_t t
        cdef Planes coef = self.coef(place)
        cdef dd factor
        for t in range(self.places[place].depth, self.rank):
            factor = get(self.multipliers_of(t), place)
            if factor.hi != 0:
                add_multiple(negated(factor), self.coef(t), coef, t)
            put(coef, t, factor)
        self.places[place].depth = self.rank

    cdef double noise_of(self, Py_ssize_t place) noexcept nogil:
        """The most that the rounding of X can leave in a column's residual."""
        cdef const double* coef = self.coef(place).hi
        cdef double term, total = self.places[place].noise
        cdef double squared = total * total
        cdef Py_ssize_t j
        for j in range(self.places[place].depth):
            term = fabs(coef[j]) * self.places[j].noise
            total, squared = total + term, squared + term * term
        return min(total, self.margin * sqrt(squared))

    cdef void pivot_on(self, Py_ssize_t place) noexcept nogil:
        cdef Py_ssize_t t, u, k = self.rank
        cdef dd factor
        self.start_row(place, k)
        cdef Planes row = self.multipliers_of(k)
        cdef dd inverse = divide(widen(1.0), self.places[k].leftover)
        for u in range(k + 1, self.features + self.targets):
            factor = multiply(get(row, u), inverse)
            self.places[u].leftover = multiply_add(negated(factor), get(row, u), self.places[u].leftover)
            put(row, u, factor)
        cdef const double* coef = self.coef(k).hi
        for t in range(k):
            self.inverse_diagonal[t] += coef[t] * coef[t] * inverse.hi
        self.inverse_diagonal[k] = inverse.hi
        self.rank += 1

    cdef void start_row(self, Py_ssize_t place, Py_ssize_t k) noexcept nogil:
        """Moves a feature to place k, and fills row k with its residual products on the basic features."""
        cdef Py_ssize_t t, u, end = self.features + self.targets
        cdef Planes earlier, row = self.multipliers_of(k)
        cdef dd factor
        cdef Multiples multiples
        self.places[k], self.places[place] = self.places[place], self.places[k]
        for u in range(k + 1, end):
            if self.settled:
                put(row, u, get(self.settled_products, self.places[u].slot * self.features + self.places[k].column))
            else:
                put(row, u, get(products(self.table, self.places[k].column), self.places[u].column))
        for t in range(self.settled, k if place != k else 0):
            earlier = self.multipliers_of(t)
            factor = get(earlier, place)
            put(earlier, place, get(earlier, k))
            put(earlier, k, factor)
        begin_multiples(&multiples, advanced(row, k + 1), end - k - 1)
        for t in range(self.settled, min(k, self.rank)):
            earlier = self.multipliers_of(t)
            if earlier.hi[k] != 0:
                factor = negated(multiply(get(earlier, k), self.places[t].leftover))
                queue_multiple(&multiples, factor, advanced(earlier, k + 1))
        flush_multiples(&multiples)

    cdef int has_faint_signal(self, Py_ssize_t freedom) except -1 nogil:
        """Whether the dependent features' residuals explain more of any target than noise would.

        They are of the size of the input's rounding, so their own Cholesky factor needs only float64.
        """
        cdef Py_ssize_t t, u, k = self.rank, p = self.features, end = self.features + self.targets
        cdef double* row
        cdef double least, scale, clear, faint, rest
        for u in range(k, end):
            self.places[u].faint_leftover = self.places[u].leftover.hi
        for u in range(self.rank, p):
            least = 2 * self.margin * column_noise(self.table, self.places[u].column, DBL_EPSILON)
            if not self.places[u].faint_leftover > max(least * least, FAINTEST * self.places[u].leftover.hi):
                continue
            self.start_row(u, k)
            row = self.multipliers_of(k).hi
            subtract_earlier_rows(row + k, k - self.rank, end - self.settled, end - k)
            scale = 1 / sqrt(self.places[k].faint_leftover)
            for t in range(k + 1, end):
                row[t] *= scale
                self.places[t].faint_leftover -= row[t] * row[t]
            k += 1
            self.token.check(<double>k * end)
        for u in range(p, end if k > self.rank else p):
            rest = max(self.places[u].faint_leftover, 0.0)
            faint = max(self.places[u].leftover.hi - rest, 0.0)
            clear = max(squares(self.table).hi[u] - faint - rest, 0.0)
            if is_signal(clear, self.rank, faint, k - self.rank, rest, max(freedom - k, 0), self.targets):
                return True
        return False

    cdef void drop_stray_entries(self, Py_ssize_t place) noexcept nogil:
        """Zeroes the entries of a null vector that are only noise, so far as it stays null without them.

        In other units such an entry could look large, and pull an unrelated feature into the dependency.
        """
        cdef Planes coef = self.coef(place)
        cdef Py_ssize_t j, depth = self.places[place].depth
        cdef double noise = self.noise_of(place), size, total = 0.0
        memset(self.scratch, 0, self.features * sizeof(double))
        for j in range(depth):
            if fabs(coef.hi[j]) <= noise * sqrt(self.inverse_diagonal[j]):
                self.scratch[self.places[j].column] = coef.hi[j]
                total += fabs(coef.hi[j]) * sqrt(squares(self.table).hi[self.places[j].column])
        # Among ill-conditioned features, large entries are insignificant one by one and yet needed together.
        cdef bint all_may_go = total <= noise or squared_residuals(self.table, self.scratch, -1, NULL) <= noise * noise
        for j in range(depth):
            size = fabs(self.scratch[self.places[j].column]) * sqrt(squares(self.table).hi[self.places[j].column])
            if size > 0 and (all_may_go or size <= noise):
                put(coef, j, widen(0.0))

    cdef void write_variances(self, double* variances) noexcept nogil:
        """The coefficients' variances over σ², then the intercept's; NaN if not identified. None may be settled."""
        cdef Py_ssize_t u, j, p = self.features
        cdef double total = weight(self.table).hi
        cdef dd at_mean
        variances[p] = 1 / total
        for u in range(p):
            at_mean = get(means(self.table), self.places[u].column)
            variances[self.places[u].column] = self.inverse_diagonal[u] if u < self.rank else NAN
            for j in range(self.places[u].depth):
                at_mean = multiply_add(
                    negated(get(self.coef(u), j)), get(means(self.table), self.places[j].column), at_mean
                )
                if u >= self.rank and self.coef(u).hi[j] != 0:
                    variances[self.places[j].column] = NAN
            if u < self.rank:
                variances[p] += at_mean.hi * at_mean.hi / self.places[u].leftover.hi
            # A constant column is the redundant one, and leaves the intercept what it would be without it.
            elif fabs(at_mean.hi) > 16 * self.noise_of(u) / sqrt(total) and varies(self.table, self.places[u].column):
                variances[p] = NAN


cdef void subtract_earlier_rows(double* row, Py_ssize_t count, Py_ssize_t stride, Py_ssize_t length) noexcept nogil:
    """row[1:length] -= Σ other[0]·other[1:length], over the `count` rows that lie before it, a strip at a time."""
    cdef const double* other = row - count * stride
    cdef double[STRIP] factors
    cdef int k
    while row - other >= STRIP * stride:
        for k in range(STRIP):
            factors[k] = other[k * stride]
        subtract_strip(factors, other + 1, stride, row + 1, length - 1)
        other += STRIP * stride
    while other < row:
        axpy(-other[0], other + 1, row + 1, length - 1)
        other += stride


def normal_residuals(
    cnp.ndarray array, const Py_ssize_t[::1] columns, double[:, :, ::1] coef, const double[:, ::1] correction,
    double[:, :, ::1] residuals, Py_ssize_t start, Py_ssize_t stop,
):
    """For u from start to stop: coef[u] += correction[u], then residuals[u] = Xᵀ(column u - X·coef[u])."""
    cdef Table table = as_table(array)
    cdef Py_ssize_t u, j, p = table.features
    cdef Planes fit, rest
    with nogil:
        for u in range(start, stop):
            fit, rest = Planes(&coef[0, u, 0], &coef[1, u, 0]), Planes(&residuals[0, u, 0], &residuals[1, u, 0])
            for j in range(p):
                put(fit, j, add(get(fit, j), widen(correction[u, j])))
                put(rest, j, get(products(table, j), columns[u]))
            subtract_products(table, fit, rest)
