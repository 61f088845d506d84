"""The elastic-net penalty, and the certificate that every route's answer must pass.

All lasso kernels see columns x_j and a target y of unit norm, and minimise

    ‖y - Xu‖² / 2 + alpha·Σ (l1_rates[j]·|u_j| + l2_rates[j]·u_j² / 2).

Their "gradient" is Xᵀ(y - Xu). The solvers learn the penalty's shape, its kink at zero and its bounds, only from the
functions of a `Term`. A coefficient at zero or at a bound is *held*, and any other is *free*.
"""

# The certificate allows a few times the rounding at which the solvers stop.
cdef double ALLOWANCE = 8.0
# Rounding grows with the coefficients, so without this bound a solver that diverged would forgive itself.
cdef double LARGEST_ALLOWANCE = 1e-11
# A penalty below these does not bound what an error in the gradient can hide.
cdef double WEAK_L1 = 1e-7, WEAK_L2 = 1e-6
WEAK_PENALTIES = WEAK_L1, WEAK_L2
# A coefficient within this many times that error is as good as zero.
cdef double BARELY_IN = 1e3
# Larger supports of sparse columns hold exact duplicates as a rule, and would cost seconds to factor exactly.
cdef Py_ssize_t MOST_DOUBTED = 2048

cdef struct Term:
    # One coefficient's penalty at one alpha: l1·|w| + l2·w²/2, and infinity outside its bounds.
    double l1, l2, lower, upper


cdef inline double square(double value) noexcept nogil:
    return value * value


cdef inline double soft_threshold(double value, double threshold) noexcept nogil:
    """The minimiser of (w - value)²/2 + threshold·|w|. NaN stays NaN."""
    return copysign(fabs(value) - threshold, value) if fabs(value) > threshold else value * 0.0


cdef inline double strength(double alpha, double rate) noexcept nogil:
    """Finite even in extreme units, so that it gives zero on a coefficient of zero."""
    return min(alpha * rate, 1e300)


cdef inline double clipped(Term term, double coef) noexcept nogil:
    """NaN stays NaN."""
    return min(max(coef, term.lower), term.upper)


cdef inline bint is_held(Term term, double coef) noexcept nogil:
    return (coef == 0) | (coef == term.lower) | (coef == term.upper)


cdef inline double unblocked(Term term, double coef, double pull) noexcept nogil:
    """The size of a pull on a coefficient: negative if it presses against a bound, and -inf if both bounds hold it."""
    return max(pull if coef < term.upper else -INFINITY, -pull if coef > term.lower else -INFINITY)


cdef inline double violation(Term term, double gradient, double margin) noexcept nogil:
    """How far the gradient at a zero coefficient passes what the penalty, widened by `margin`, can hold there."""
    return unblocked(term, 0.0, gradient) - (term.l1 + margin)


cdef inline double violation_at(Term term, double coef, double gradient, double margin) noexcept nogil:
    """The same for any coefficient."""
    if coef == 0:
        return violation(term, gradient, margin)
    return unblocked(term, coef, gradient - penalty_slope(term, coef)) - margin


cdef inline double prox(Term term, double value, double curvature) noexcept nogil:
    """The minimiser of curvature·w²/2 - value·w + penalty(w)."""
    cdef double excess = fabs(value) - term.l1
    if not excess > 0:
        return clipped(term, 0.0)
    # Without L2, a constant curvature of 1 then costs no division.
    excess = copysign(excess, value)
    return clipped(term, excess / (curvature + term.l2) if term.l2 else excess / curvature)


cdef inline Term piece_of(Term term, double side) noexcept nogil:
    """The term between the two breakpoints around a free coefficient with the sign of `side`. It is smooth there."""
    cdef bint has_kink = term.l1 > 0
    term.lower = max(term.lower, 0.0 if has_kink & (side > 0) else -INFINITY)
    term.upper = min(term.upper, 0.0 if has_kink & (side < 0) else INFINITY)
    return term


cdef inline double penalty_slope(Term term, double coef) noexcept nogil:
    """The derivative, away from zero."""
    return copysign(term.l1, coef) + term.l2 * coef


cdef inline double penalty_change(Term term, double old, double new) noexcept nogil:
    """penalty(new) - penalty(old), without cancellation."""
    return term.l1 * (fabs(new) - fabs(old)) + term.l2 * (new - old) * (new + old) / 2


cdef inline bint is_beyond_float64(const double* coef, Py_ssize_t size) noexcept nogil:
    """Whether unit coefficients cancel so much that a float64 objective has fewer than 11 digits left."""
    return not dot(coef, coef, size) <= 1e5


cdef inline double gradient_rounding(const double* coef, Py_ssize_t size) noexcept nogil:
    """The error to expect in a gradient: columns and target have unit norm, so each term is at most |coef|."""
    cdef vec total = splat(0.0)
    cdef Py_ssize_t j = 0
    while j + LANES <= size:
        total = total + vabs(load(coef + j))
        j += LANES
    return 2 * DBL_EPSILON * (1.0 + lane_sum(total + vabs(load_first(coef + j, <int>(size - j)))))


cdef inline double allowance_for(const double* coef, Py_ssize_t size) noexcept nogil:
    return min(ALLOWANCE * gradient_rounding(coef, size), LARGEST_ALLOWANCE)


cdef inline bint is_barely_held(Term term, double coef, double gradient, double error) noexcept nogil:
    """Whether a coefficient is as good as held, by a margin that an `error` in its gradient could overturn."""
    cdef double held
    for held in (0.0, term.lower, term.upper):
        if fabs(coef - held) <= BARELY_IN * error and violation_at(term, held, gradient, -error) > 0:
            return term.lower <= held <= term.upper
    return False


@cython.final
cdef class Penalty:
    """Each coefficient's penalty per unit of alpha. Only `rescale` changes it, so threads can share it."""

    cdef readonly Py_ssize_t size
    cdef const double[::1] l1_rates, l2_rates
    cdef const double[:, ::1] bounds  # the lower and the upper ones, or None
    cdef bint is_bounded
    cdef double weakest  # of the L1 rates

    def __init__(self, const double[::1] l1_rates, const double[::1] l2_rates, const double[:, ::1] bounds):
        cdef Py_ssize_t j
        self.l1_rates, self.l2_rates, self.bounds, self.is_bounded = l1_rates, l2_rates, bounds, bounds is not None
        self.size, self.weakest = l1_rates.shape[0], INFINITY
        for j in range(self.size):
            self.weakest = min(self.weakest, l1_rates[j])

    cdef Penalty copy(self):
        """One that owns what `rescale` writes."""
        return Penalty(np.zeros(self.size), self.l2_rates, np.empty((2, self.size)) if self.is_bounded else None)

    cdef void rescale(self, Penalty original, double y_scale) noexcept nogil:
        """Makes a copy the penalty of a target that is `y_scale` times as large as the original's."""
        cdef double* rates = <double*>&self.l1_rates[0]
        cdef double bound
        cdef Py_ssize_t j, side
        for j in range(self.size):
            rates[j] = min(original.l1_rates[j] / y_scale, 1e300)
        self.weakest = original.weakest / y_scale
        for side in range(2 if self.is_bounded else 0):
            for j in range(self.size):
                bound = original.bounds[side, j]
                # One that underflowed to zero would admit zero.
                (<double*>&self.bounds[side, j])[0] = bound and copysign(max(fabs(bound) / y_scale, 1e-300), bound)

    cdef void scale_back(self, Penalty original, double y_scale, const double* coef, double* out) noexcept nogil:
        """out = coef·y_scale, and exactly on the original's bounds where `coef` is on these."""
        cdef Py_ssize_t j, side
        for j in range(self.size):
            out[j] = coef[j] * y_scale
        for side in range(2 if self.is_bounded else 0):
            for j in range(self.size):
                if coef[j] == self.bounds[side, j]:
                    out[j] = original.bounds[side, j]

    cdef inline Term term(self, Py_ssize_t j, double alpha) noexcept nogil:
        cdef Term term = Term(strength(alpha, self.l1_rates[j]), strength(alpha, self.l2_rates[j]), -INFINITY, INFINITY)
        if self.is_bounded:
            term.lower, term.upper = self.bounds[0, j], self.bounds[1, j]
        return term

    cdef void write_terms(self, double alpha, Term* terms) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.size):
            terms[j] = self.term(j, alpha)

    def gaps(
        self,
        const double[::1] alphas,
        const Py_ssize_t[::1] columns,
        const double[:, ::1] coefs,
        const double[:, ::1] gradients,
        const double[::1] rss,
    ):
        """The gap at each alpha. `coefs` covers `columns` and is zero elsewhere; `gradients` covers all."""
        gaps = np.empty(alphas.shape[0])
        cdef double[::1] result = gaps, coef = np.zeros(self.size)
        cdef Py_ssize_t a, k
        with nogil:
            for a in range(alphas.shape[0]):
                for k in range(columns.shape[0]):
                    coef[columns[k]] = coefs[a, k]
                result[a] = self.gap(alphas[a], &coef[0], &gradients[a, 0], rss[a])
        return gaps

    def doubts(
        self,
        const double[::1] alphas,
        const Py_ssize_t[::1] columns,
        const double[:, ::1] coefs,
        const double[:, ::1] gradients,
        const unsigned char[::1] varies,
    ):
        """`doubt` for each solution, given as for `gaps`."""
        doubts = np.zeros(alphas.shape[0], bool)
        cdef unsigned char[::1] result = doubts.view(np.uint8)
        cdef double[::1] coef = np.zeros(self.size)
        cdef Py_ssize_t a, k
        with nogil:
            for a in range(alphas.shape[0]):
                for k in range(columns.shape[0]):
                    coef[columns[k]] = coefs[a, k]
                result[a] = self.doubt(alphas[a], &coefs[a, 0], coefs.shape[1], &coef[0], &gradients[a, 0], &varies[0])
        return doubts

    cdef bint doubt(
        self, double alpha, const double* values, Py_ssize_t count, const double* coef, const double* gradient,
        const unsigned char* varies,
    ) noexcept nogil:
        """Whether a gap in float64 proves nothing about `coef`, whose non-zero entries are among the `values`.

        That is so if its coefficients cancel, or if a column with next to no penalty is held by no more than
        rounding: where that column is nearly dependent on the others, it may have much to give.
        """
        cdef Py_ssize_t j, support = 0
        cdef Term term
        if is_beyond_float64(values, count):
            return True
        if not alpha * self.weakest < WEAK_L1:
            return False
        cdef double error = ALLOWANCE * gradient_rounding(values, count)
        for j in range(count):
            support += fabs(values[j]) > BARELY_IN * error
        for j in range(self.size if support <= MOST_DOUBTED else 0):
            term = self.term(j, alpha)
            if term.l1 < WEAK_L1 and term.l2 < WEAK_L2 and varies[j]:
                if is_barely_held(term, coef[j], gradient[j], error):
                    return True
        return False

    def excess(self, const double[::1] alphas, const double[:, ::1] gradients):
        """For each column, the largest `violation` at any of the alphas."""
        excess = np.full(self.size, -np.inf)
        cdef double[::1] result = excess
        cdef Py_ssize_t a, j
        cdef double* most = &result[0]
        cdef const double* rates = &self.l1_rates[0]
        cdef const double* gradient
        cdef double alpha
        with nogil:
            for a in range(alphas.shape[0]):
                alpha, gradient = alphas[a], &gradients[a, 0]
                if self.is_bounded:
                    for j in range(self.size):
                        most[j] = max(most[j], violation(self.term(j, alpha), gradient[j], 0.0))
                else:
                    for j in range(self.size):
                        most[j] = max(most[j], fabs(gradient[j]) - strength(alpha, rates[j]))
        return excess

    cdef double gap(self, double alpha, const double* coef, const double* gradient, double rss) noexcept nogil:
        """The duality gap, with the L2 part taken as extra rows and the shrunken residual as the dual point.

        A column without an L1 penalty has no room for such a point, so there the result is at least the
        violation of its optimality condition. Each column is first forgiven its rounding: for a column in
        large units, that can be more than its whole penalty. A bound counts only where a coefficient presses on it.
        """
        cdef double shrink = 1.0, unpenalised = 0.0, l1_sum = 0.0, slack = 0.0
        cdef double error, total, allowance = allowance_for(coef, self.size)
        cdef Term term
        cdef Py_ssize_t j
        for j in range(self.size):
            term = self.term(j, alpha)
            if coef[j] == 0:
                error = violation(term, gradient[j], 0.0) - allowance
                if error <= 0:
                    continue
            else:
                error = copysign(1.0, coef[j]) * (gradient[j] - term.l2 * coef[j]) - term.l1
                if error != error:
                    return error
                error = soft_threshold(error, allowance)
                if self.is_bounded and unblocked(term, coef[j], copysign(1.0, coef[j]) * error) < 0:
                    error = 0.0
                rss += term.l2 * coef[j] * coef[j]
                l1_sum += term.l1 * fabs(coef[j])
                slack -= error * fabs(coef[j])
            if term.l1 == 0:
                unpenalised = max(unpenalised, fabs(error))
            elif fabs(term.l1 + error) > term.l1:
                shrink = min(shrink, term.l1 / fabs(term.l1 + error))
        total = shrink * slack
        if shrink < 1:  # The penalty of a coefficient that its bounds keep from zero may have overflowed.
            total += (1 - shrink) * (1 - shrink) * rss / 2 + (1 - shrink) * l1_sum
        return max(total, unpenalised)
