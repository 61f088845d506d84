"""The penalty with its coefficients in blocks: a group of columns, across all the targets that are fitted together.

A block's L1 part is its *norm*, ‖l1·u‖₂, in place of Σ l1·|u|. Its only kink is where the whole block is zero. The L2
part and the bounds stay those of each column's `Term`. Coefficients and gradients run target by target, and the
targets together have unit norm.
"""

# L1 strengths are held between these, so that their squares are finite. At the upper one a column stays at rest.
cdef double FAINTEST_L1 = 1e-100, STRONGEST_L1 = 1e100


cdef inline double pull_from_zero(Term term, double gradient, double margin) noexcept nogil:
    """The part of a gradient that no bound at zero takes, and that is more than the margin."""
    return max(unblocked(term, 0.0, gradient) - margin, 0.0)


cdef inline double kept_share(Term term, double curvature, double norm) noexcept nogil:
    """In a block whose minimiser has this norm, a coefficient is this share of its value, within its bounds."""
    if term.l1 == 0:
        return 1 / (curvature + term.l2)
    return norm / ((curvature + term.l2) * norm + term.l1 * term.l1) if term.l1 < STRONGEST_L1 else 0.0


cdef inline bint stays_zero(const Term* terms, const double* values, Py_ssize_t count, double margin) noexcept nogil:
    """Whether the penalty holds a block at zero against these values, one for each column."""
    cdef double total = 0.0
    cdef Py_ssize_t i
    for i in range(count):
        if terms[i].l1 == 0 or clipped(terms[i], 0.0) != 0:
            return False
        total += square(pull_from_zero(terms[i], values[i], margin) / terms[i].l1)
    return total <= 1


cdef double prox_norm(
    const Term* terms, const double* values, Py_ssize_t count, double curvature, double guess
) noexcept nogil:
    """The norm of the minimiser of curvature·‖w‖²/2 - values·w + penalty(w), for a block that does not stay zero.

    With w from `kept_share`, it is the root of norm/‖l1·w‖ = 1. That is nearly linear in the norm, so Newton's method
    takes a step or two; a bracket guards it against the kinks that bounds make.
    """
    cdef double low = 0.0, high = 0.0, norm, total, slope, stiffness, inverse, coef, part, step
    cdef Py_ssize_t i
    cdef Term term
    if terms[0].l1 == 0:
        return 0.0
    for i in range(count):
        term = terms[i]
        inverse = 1 / (curvature + term.l2) if term.l1 < STRONGEST_L1 else 0.0
        low = max(low, term.l1 * fabs(clipped(term, soft_threshold(values[i], term.l1) * inverse)))
        high += square(term.l1 * clipped(term, values[i] * inverse))
    if count == 1:
        return low
    low, high = low * (1 - 1e-9), sqrt(high) * (1 + 1e-9)
    norm = min(max(guess, low), high)
    for _ in range(100):
        total = slope = 0.0
        for i in range(count):
            term, stiffness = terms[i], curvature + terms[i].l2
            inverse = 1 / (stiffness * norm + term.l1 * term.l1) if term.l1 < STRONGEST_L1 else 0.0
            coef = values[i] * inverse * norm
            if clipped(term, coef) != coef:
                part = square(term.l1 * clipped(term, coef) / norm)
                total, slope = total + part, slope + part / norm
            elif clipped(term, values[i]) != 0:
                part = square(term.l1 * values[i] * inverse)
                total, slope = total + part, slope + part * (stiffness * inverse)
        if fabs(total - 1) <= 4 * DBL_EPSILON or not slope > 0:
            break
        low, high = (norm, high) if total > 1 else (low, norm)
        step = total * (sqrt(total) - 1) / slope
        if fabs(step) <= 1e-8 * norm:
            return norm + step
        norm = norm + step if low < norm + step < high else sqrt(low) * sqrt(high) if low else high / 16
    return norm


@cython.final
cdef class BlockPenalty:
    """Block b has the columns order[starts[b]:starts[b + 1]]. Either all of them have an L1 penalty, or none.

    It answers the driver as a `Penalty` does. Bounds need a single target.
    """

    cdef readonly Py_ssize_t size
    cdef Penalty penalty
    cdef const Py_ssize_t[::1] order, starts
    cdef Py_ssize_t width, n_blocks, n_targets

    def __init__(self, Penalty penalty, const Py_ssize_t[::1] order, const Py_ssize_t[::1] starts, n_targets):
        self.penalty, self.order, self.starts, self.n_targets = penalty, order, starts, n_targets
        self.width, self.n_blocks, self.size = penalty.size, starts.shape[0] - 1, penalty.size * n_targets

    cdef inline Term term(self, Py_ssize_t j, double alpha) noexcept nogil:
        cdef Term term = self.penalty.term(j, alpha)
        if alpha > 0 and self.penalty.l1_rates[j] > 0:
            term.l1 = min(max(term.l1, FAINTEST_L1), STRONGEST_L1)
        term.l2 = min(term.l2, STRONGEST_L1)
        return term

    cdef inline double across_targets(self, const double* values, Py_ssize_t stride) noexcept nogil:
        """A column's value if there is one target, and otherwise the norm of its values."""
        cdef double total = 0.0
        cdef Py_ssize_t k
        if self.n_targets == 1:
            return values[0]
        for k in range(self.n_targets):
            total += square(values[k * stride])
        return sqrt(total)

    def strengths(self, double alpha):
        """The L1 and the L2 penalty of each column."""
        result = np.empty((2, self.width))
        cdef double[:, ::1] out = result
        cdef Py_ssize_t j
        for j in range(self.width):
            out[0, j], out[1, j] = self.term(j, alpha).l1, self.term(j, alpha).l2
        return result

    def entry_norms(self, double alpha, const double[::1] gradient, double margin):
        """For each block, taken to be zero: its norm after a step that is short enough to lower the objective."""
        result = np.zeros(self.n_blocks)
        arena = new_arena()
        cdef double[::1] out = result
        cdef Term* terms = <Term*>arena.empty(self.width, sizeof(Term))
        cdef double* values = arena.doubles(self.width)
        cdef Py_ssize_t b, i, j, count
        for b in range(self.n_blocks):
            count = self.starts[b + 1] - self.starts[b]
            for i in range(count):
                j = self.order[self.starts[b] + i]
                terms[i], values[i] = self.term(j, alpha), self.across_targets(&gradient[j], self.width)
            if not stays_zero(terms, values, count, margin):
                out[b] = prox_norm(terms, values, count, count, 0.0)
        return result

    def gaps(
        self,
        const double[::1] alphas,
        const Py_ssize_t[::1] columns,
        const double[:, ::1] coefs,
        const double[:, ::1] gradients,
        const double[::1] rss,
    ):
        gaps = np.empty(alphas.shape[0])
        cdef double[::1] result = gaps, coef = np.zeros(self.size)
        cdef Py_ssize_t a, k
        with nogil:
            for a in range(alphas.shape[0]):
                for k in range(columns.shape[0]):
                    coef[columns[k]] = coefs[a, k]
                result[a] = self.gap(alphas[a], &coef[0], &gradients[a, 0], rss[a])
        return gaps

    def doubts(self, alphas, columns, const double[:, ::1] coefs, gradients, varies):
        """Whether each solution's coefficients cancel. Columns with next to no penalty are the solver's to check."""
        return np.array([is_beyond_float64(&coefs[a, 0], coefs.shape[1]) for a in range(coefs.shape[0])])

    def excess(self, const double[::1] alphas, const double[:, ::1] gradients):
        """For each coefficient, how far its block's gradient passes what the penalty can hold at zero, at any alpha."""
        excess = np.full((self.n_targets, self.width), -np.inf)
        cdef double[:, ::1] result = excess
        cdef Py_ssize_t a, b, i, j
        cdef double pull, pulls, ratio, weakest, most
        cdef Term term
        with nogil:
            for b in range(self.n_blocks):
                most = -INFINITY
                for a in range(alphas.shape[0]):
                    pulls, ratio, weakest = 0.0, 0.0, INFINITY
                    for i in range(self.starts[b], self.starts[b + 1]):
                        j = self.order[i]
                        term = self.term(j, alphas[a])
                        pull = pull_from_zero(term, self.across_targets(&gradients[a, j], self.width), 0.0)
                        pulls, weakest = pulls + square(pull), min(weakest, term.l1)
                        ratio += square(pull / max(term.l1, FAINTEST_L1))
                    most = max(most, sqrt(pulls) * (1 - 1 / sqrt(ratio)) if ratio > 0 else -weakest)
                for i in range(self.starts[b], self.starts[b + 1]):
                    result[0, self.order[i]] = most
        excess[1:] = excess[0]
        return excess.ravel()

    cdef double gap(self, double alpha, const double* coef, const double* gradient, double rss) noexcept nogil:
        """As `Penalty.gap`. The dual point must bring each block's ‖gradient/l1‖ down to 1."""
        cdef double shrink = 1.0, unpenalised = 0.0, l1_sum = 0.0, slack = 0.0
        cdef double norm, surplus, direction, error, total, allowance = allowance_for(coef, self.size)
        cdef Py_ssize_t b, i, j, k, at
        cdef Term term
        for b in range(self.n_blocks):
            norm = 0.0
            for i in range(self.starts[b], self.starts[b + 1]):
                j = self.order[i]
                norm += square(self.term(j, alpha).l1 * self.across_targets(coef + j, self.width))
            norm = sqrt(norm)
            if norm != norm:
                return norm
            surplus = 0.0 if norm else -1.0  # ‖gradient/l1‖² - 1
            for i in range(self.starts[b], self.starts[b + 1]):
                j = self.order[i]
                term = self.term(j, alpha)
                for k in range(self.n_targets):
                    at = k * self.width + j
                    direction = term.l1 * coef[at] / norm if norm else 0.0
                    error = soft_threshold(gradient[at] - term.l2 * coef[at] - term.l1 * direction, allowance)
                    rss += term.l2 * square(coef[at])
                    if error == 0 or unblocked(term, coef[at], error) < 0:
                        continue
                    slack -= error * coef[at]
                    if term.l1 == 0:
                        unpenalised = max(unpenalised, fabs(error))
                    else:
                        error /= term.l1
                        surplus += error * (2 * direction + error)
            l1_sum += norm
            if surplus > 0:
                shrink = min(shrink, 1 / sqrt(1 + surplus))
        total = (1 - shrink) * (1 - shrink) * rss / 2 + (1 - shrink) * l1_sum + shrink * slack
        return max(total, unpenalised)
