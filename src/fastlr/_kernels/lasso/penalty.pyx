"""The elastic-net penalty, and the certificate that every route's answer must pass.

All lasso kernels see columns x_j and a target y of unit norm, and minimise

    ‖y - Xu‖² / 2 + alpha·Σ (l1_rates[j]·|u_j| + l2_rates[j]·u_j² / 2).

Their "gradient" is Xᵀ(y - Xu).
"""

# The certificate allows a few times the rounding at which the solvers stop.
cdef double ALLOWANCE = 8.0
# Rounding grows with the coefficients, so without this bound a solver that diverged would forgive itself.
cdef double LARGEST_ALLOWANCE = 1e-11
# A penalty below these does not bound what an error in the gradient can hide.
cdef double WEAK_L1 = 1e-7, WEAK_L2 = 1e-6
# A coefficient within this many times that error is as good as zero.
cdef double BARELY_IN = 1e3
# Larger supports of sparse columns hold exact duplicates as a rule, and would cost seconds to factor exactly.
cdef Py_ssize_t MOST_DOUBTED = 2048


cdef inline double strength(double alpha, double rate) noexcept nogil:
    """Finite even in extreme units, so that it gives zero on a coefficient of zero."""
    return min(alpha * rate, 1e300)


cdef inline double pull(double gradient, bint positive) noexcept nogil:
    """How hard the data pull a coefficient away from zero, in the directions that are open to it."""
    return gradient if positive else fabs(gradient)


cdef inline double prox(double value, double threshold, bint positive) noexcept nogil:
    """Minimiser of (w - value)² / 2 + threshold·|w|."""
    cdef double excess = pull(value, positive) - threshold
    return copysign(excess, value) if excess > 0 else 0.0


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


cdef class Penalty:
    cdef readonly Py_ssize_t size
    cdef readonly bint positive
    cdef const double[::1] l1_rates, l2_rates

    def __init__(self, const double[::1] l1_rates, const double[::1] l2_rates, bint positive):
        self.l1_rates, self.l2_rates, self.positive = l1_rates, l2_rates, positive
        self.size = l1_rates.shape[0]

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
        """For each solution, given as for `gaps`, whether a gap in float64 proves nothing about it.

        That is so if its coefficients cancel, or if a column with next to no penalty stays out by no more than
        rounding: where that column is nearly dependent on the others, it may have much to give.
        """
        doubts = np.zeros(alphas.shape[0], bool)
        cdef unsigned char[::1] result = doubts.view(np.uint8)
        cdef double[::1] coef = np.zeros(self.size)
        cdef Py_ssize_t a, j, support
        cdef double l1, error, weakest = INFINITY
        with nogil:
            for j in range(self.size):
                weakest = min(weakest, self.l1_rates[j])
            for a in range(alphas.shape[0]):
                error, support = ALLOWANCE * gradient_rounding(&coefs[a, 0], coefs.shape[1]), 0
                for j in range(columns.shape[0]):
                    coef[columns[j]] = coefs[a, j]
                    support += fabs(coefs[a, j]) > BARELY_IN * error
                for j in range(self.size if alphas[a] * weakest < WEAK_L1 and support <= MOST_DOUBTED else 0):
                    l1 = strength(alphas[a], self.l1_rates[j])
                    if l1 < WEAK_L1 and strength(alphas[a], self.l2_rates[j]) < WEAK_L2 and varies[j]:
                        if fabs(coef[j]) <= BARELY_IN * error:
                            result[a] |= pull(gradients[a, j], self.positive) > l1 - error
                result[a] |= is_beyond_float64(&coefs[a, 0], coefs.shape[1])
        return doubts

    def excess(self, const double[::1] alphas, const double[:, ::1] gradients):
        """For each column, the most by which its pull passes its L1 penalty at any of the alphas."""
        excess = np.full(self.size, -np.inf)
        cdef double[::1] result = excess
        cdef Py_ssize_t a, j
        cdef double* most = &result[0]
        cdef const double* rates = &self.l1_rates[0]
        cdef const double* gradient
        cdef double alpha
        cdef bint positive = self.positive
        with nogil:
            for a in range(alphas.shape[0]):
                alpha, gradient = alphas[a], &gradients[a, 0]
                for j in range(self.size):
                    most[j] = max(most[j], pull(gradient[j], positive) - strength(alpha, rates[j]))
        return excess

    cdef double gap(self, double alpha, const double* coef, const double* gradient, double rss) noexcept nogil:
        """The duality gap, with the L2 part taken as extra rows and the shrunken residual as the dual point.

        A column without an L1 penalty has no room for such a point, so there the result is at least the
        violation of its optimality condition. Each column is first forgiven its rounding: for a column in
        large units, that can be more than its whole penalty.
        """
        cdef double shrink = 1.0, unpenalised = 0.0, l1_sum = 0.0, slack = 0.0
        cdef double l1, l2, violation, total, allowance = allowance_for(coef, self.size)
        cdef const double* rates = &self.l1_rates[0]
        cdef Py_ssize_t j
        for j in range(self.size):
            l1 = strength(alpha, rates[j])
            if coef[j] == 0:
                violation = pull(gradient[j], self.positive) - l1 - allowance
                if violation <= 0:
                    continue
            else:
                l2 = strength(alpha, self.l2_rates[j])
                violation = copysign(1.0, coef[j]) * (gradient[j] - l2 * coef[j]) - l1
                if violation != violation:
                    return violation
                violation = prox(violation, allowance, False)
                rss += l2 * coef[j] * coef[j]
                l1_sum += l1 * fabs(coef[j])
                slack -= violation * fabs(coef[j])
            if l1 == 0:
                unpenalised = max(unpenalised, fabs(violation))
            elif pull(l1 + violation, self.positive) > l1:
                shrink = min(shrink, l1 / fabs(l1 + violation))
        total = (1 - shrink) * (1 - shrink) * rss / 2 + (1 - shrink) * l1_sum + shrink * slack
        return max(total, unpenalised)
