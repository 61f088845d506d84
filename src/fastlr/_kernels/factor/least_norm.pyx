"""From an elimination to the coefficients that a fit returns: the least-norm solution that passes the gate.

Null vectors are null only to rounding, so a long step along them can cost fit. The candidates are therefore, in
turn: the solution of least norm in the user's units, the one that rounding disturbs least, and the basic one.
"""

cdef enum Candidate:
    IN_USER_UNITS
    IN_NOISE_UNITS
    BASIC

cdef double UNSOLVED = -1.0
# Where the rounding of the basic columns costs this share of y's variation, their dependents could average it out.
cdef double VISIBLE = 1e-3


cdef class LeastNorm(Elimination):
    """Vectors are indexed by place. While they are projected, they are multiplied by `metric`."""

    cdef readonly bint is_marginal
    cdef Planes basis, lengths, trial, projected
    cdef Py_ssize_t n_basis
    cdef bint spans_rows
    cdef double* metric
    cdef double* gradient

    cdef int lay_out(self, Py_ssize_t features, Py_ssize_t targets, Py_ssize_t settled) except -1 nogil:
        Elimination.lay_out(self, features, targets, settled)
        self.gradient = self.arena.doubles(features)
        return self.arena.take_planes(&self.trial, features)

    cdef int settle(self, CholeskyFactor factor, cnp.ndarray rounding) except -1:
        """In place of `run`, where the factor keeps every feature and one step of refinement is enough."""
        cdef const double* spacing = spacing_of(rounding, self.features)
        self.owners = factor
        with nogil:
            return self.refine_factor(factor, spacing)

    cdef int refine_factor(self, CholeskyFactor factor, const double* spacing) except -1 nogil:
        cdef Py_ssize_t j, column, p = self.features
        cdef Planes coef, rest, cross = self.trial
        cdef Place* place
        self.arena.take_planes(&rest, p)
        self.table, self.rank = factor.table, p
        for j in range(p):
            self.places[j].column = j
            self.places[j].noise = column_noise(self.table, j, spacing[j] if spacing else DBL_EPSILON)
        for column in range(p, p + self.targets):
            place = self.places + column
            place.column, place.slot, place.depth = column, column - p, p
            coef = self.coef(column)
            for j in range(p):
                put(cross, j, get(products(self.table, j), column))
                put(rest, j, get(cross, j))
            if column == p:
                memcpy(coef.hi, factor.first_coef, p * sizeof(double))
            else:
                factor.solve_into(cross.hi, coef.hi)
            subtract_products(self.table, coef, rest)
            place.leftover = subtract(get(squares(self.table), column), inner(cross, coef, p))
            factor.solve_into(rest.hi, self.scratch)
            for j in range(p):
                put(coef, j, exact_sum(coef.hi[j], self.scratch[j]))
            place.leftover = subtract(place.leftover, inner(rest, coef, p))
            self.token.check(2.0 * p * p)
        return 0

    cpdef tuple finish(self, cnp.ndarray units):
        """(coef, intercept, residual norm, whether every target passed). The norm is that of units·coef, or of coef."""
        cdef cnp.npy_intp[2] shape = [self.targets, self.features]
        cdef cnp.ndarray coef = cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 0)
        intercept, objective = new_vector(self.targets), new_vector(self.targets)
        cdef const double[::1] scale
        cdef const double* first = NULL
        cdef double* norms = data_of(objective)
        cdef bint passed
        cdef Py_ssize_t t
        if units is not None:
            scale = units
            first = &scale[0]
        with nogil:
            passed = self.write_fit(first, data_of(coef), data_of(intercept), norms)
            for t in range(self.targets):
                norms[t] = sqrt(norms[t])
        return coef, intercept, objective, passed

    cdef int write_fit(self, const double* units, double* coef, double* intercept, double* objective) except -1 nogil:
        """Returns whether every target passed. One that did not gets the basic solution."""
        cdef Py_ssize_t j, t, p = self.features, unsolved = self.targets
        cdef int candidate = IN_USER_UNITS if self.rank < p else BASIC
        if self.rank < p and not self.metric:
            j = min(p - self.settled, p // 2) + 1
            self.arena.take_planes(&self.basis, j * p)
            self.arena.take_planes(&self.lengths, j)
            self.arena.take_planes(&self.projected, p)
            self.metric = self.arena.doubles(p)
        self.is_marginal = False
        for t in range(self.targets):
            objective[t] = UNSOLVED
            self.is_marginal |= self.leans_on_noise(t)
        while unsolved and candidate <= BASIC:
            if candidate != BASIC:
                for j in range(p):
                    if candidate == IN_NOISE_UNITS:
                        self.metric[j] = self.places[j].noise or 1.0
                    else:
                        self.metric[j] = units[self.places[j].column] if units else 1.0
                self.build_basis()
            for t in range(self.targets):
                if objective[t] == UNSOLVED:
                    self.load_trial(t, candidate != BASIC)
                    if self.judge_trial(t, coef + t * p, intercept + t, objective + t):
                        unsolved -= 1
                    elif candidate != BASIC:
                        objective[t] = UNSOLVED
                    self.token.check(<double>p * p)
            candidate += 1
        return unsolved == 0

    cdef bint leans_on_noise(self, Py_ssize_t target) noexcept nogil:
        cdef const double* coef = self.coef(self.features + target).hi
        cdef double terms = 0.0, noise = 0.0, input_noise = 0.0, total = squares(self.table).hi[self.features + target]
        cdef Py_ssize_t j
        for j in range(self.rank):
            terms += coef[j] * squares(self.table).hi[self.places[j].column] * coef[j]
            noise += (coef[j] * column_noise(self.table, self.places[j].column, DBL_EPSILON)) ** 2
            input_noise += (coef[j] * self.places[j].noise) ** 2
        return is_marginal(terms, noise, total) or (self.rank < self.features and input_noise > VISIBLE * total)

    cdef int build_basis(self) except -1 nogil:
        """An orthogonal basis of the null space or of the row space, whichever is smaller."""
        cdef Py_ssize_t u, j, p = self.features
        cdef Planes vector
        cdef bint involves_others
        self.n_basis, self.spans_rows = 0, p - self.rank > p // 2
        for u in range(0 if self.spans_rows else self.rank, self.rank if self.spans_rows else p):
            vector, involves_others = advanced(self.basis, self.n_basis * p), self.spans_rows
            for j in range(p):
                put(vector, j, widen(j == u))
            if self.spans_rows:
                for j in range(self.rank, p):
                    if u < self.places[j].depth:
                        put(vector, j, get(self.coef(j), u))
                for j in range(p):
                    put(vector, j, divide(get(vector, j), widen(self.metric[j])))
            else:
                for j in range(self.places[u].depth):
                    put(vector, j, negated(get(self.coef(u), j)))
                    involves_others |= vector.hi[j] != 0
                for j in range(p):
                    put(vector, j, multiply(get(vector, j), widen(self.metric[j])))
            if involves_others:  # a constant feature is in no other vector
                self.add_to_basis()
                self.token.check(2.0 * self.n_basis * p)
        return 0

    cdef void add_to_basis(self) noexcept nogil:
        """Takes the vector that stands after the last, and scales it so that its square is within range."""
        cdef Py_ssize_t j, p = self.features
        cdef Planes vector = advanced(self.basis, self.n_basis * p)
        cdef double largest = 0.0
        cdef int exponent
        self.take_out_basis(vector, False)
        for j in range(p):
            largest = max(largest, fabs(vector.hi[j]))
        frexp(largest, &exponent)
        cdef double scale = ldexp(1.0, -exponent)
        for j in range(p):
            put(vector, j, dd(vector.hi[j] * scale, vector.lo[j] * scale))
        put(self.lengths, self.n_basis, inner(vector, vector, p))
        self.n_basis += 1

    cdef void take_out_basis(self, Planes vector, bint keeps_sum) noexcept nogil:
        """Modified Gram-Schmidt. With `keeps_sum`, what is taken out is added to `projected`."""
        cdef Py_ssize_t k, p = self.features
        cdef Planes direction
        cdef dd share
        for k in range(self.n_basis):
            direction = advanced(self.basis, k * p)
            share = inner(direction, vector, p)
            if share.hi != 0:
                share = divide(share, get(self.lengths, k))
                add_multiple(negated(share), direction, vector, p)
                if keeps_sum:
                    add_multiple(share, direction, self.projected, p)

    cdef void load_trial(self, Py_ssize_t target, bint projects) noexcept nogil:
        cdef Py_ssize_t j, p = self.features
        for j in range(p):
            put(self.trial, j, get(self.coef(p + target), j) if j < self.rank else widen(0.0))
        if not projects:
            return
        for j in range(p):
            put(self.trial, j, multiply(get(self.trial, j), widen(self.metric[j])))
            put(self.projected, j, widen(0.0))
        self.take_out_basis(self.trial, self.spans_rows)
        for j in range(p):
            put(self.trial, j, divide(get(self.projected if self.spans_rows else self.trial, j), widen(self.metric[j])))

    cdef bint judge_trial(self, Py_ssize_t target, double* coef, double* intercept, double* objective) noexcept nogil:
        """Rounds the trial to float64, and puts that through the gate."""
        cdef Py_ssize_t j, column, p = self.features
        cdef dd constant = get(means(self.table), p + target)
        cdef double gain = 0.0, lost = 0.0, total = squares(self.table).hi[p + target]
        cdef double least = max(self.places[p + target].leftover.hi, 0.0)
        for j in range(p):
            column = self.places[j].column
            coef[column] = self.trial.hi[j]
            constant = multiply_add(negated(get(self.trial, j)), get(means(self.table), column), constant)
            lost += self.trial.lo[j] * means(self.table).hi[column]
        # The intercept of the exact solution, unless rounding the coefficients has visibly moved the fit.
        intercept[0] = constant.hi + (lost if lost * lost * weight(self.table).hi > DBL_EPSILON * total else 0.0)
        cdef double reached = squared_residuals(self.table, coef, p + target, self.gradient)
        for j in range(self.rank):
            column = self.places[j].column
            gain = max(gain, self.gradient[column] / squares(self.table).hi[column] * self.gradient[column])
        objective[0] = least if self.rank == p else reached
        # A step along null vectors may lower the objective by luck, which must not pay for more rounding.
        reached = (least if reached < least else reached) + self.predict_rounding(self.trial.hi, p)
        reached -= self.predict_rounding(self.coef(p + target).hi, self.rank)
        return accepts(reached, gain, least, total, self.noise_of(p + target))

    cdef double predict_rounding(self, const double* coef, Py_ssize_t count) noexcept nogil:
        """What the rounding of x·coef adds to the sum of squared residuals."""
        cdef Py_ssize_t j, column
        cdef double mean, total = 0.0
        for j in range(count):
            column = self.places[j].column
            mean = means(self.table).hi[column]
            total += coef[j] * (squares(self.table).hi[column] + mean * mean * weight(self.table).hi) * coef[j]
        return DBL_EPSILON * DBL_EPSILON / 4 * total
