"""The elastic net on a table of moments in double-double arithmetic, for columns that float64 cannot tell apart.

An active-set method: the worst violator joins the support, and Newton steps on the support follow, each stopping
at the first coefficient that reaches zero or a bound. Every step lowers the objective.

Each column's rounding noise enters as a proximal term, Σ noise²·(w - centre)²/2. It makes every support positive
definite, and holds back coefficients that float64 could not evaluate. Moving the centre to the solution, a few
times, removes its pull from all other directions. A column that only its noise sets apart from the others stays out.
"""

cdef enum:
    PROXIMAL_ROUNDS = 4

# The error of a double-double gradient, as a share of its terms.
cdef double GRADIENT_ROUNDING = 1e-29
# At most this share of a column counts as noise that leans on the residual.
cdef double LEANING_NOISE = 1e-13


cdef class ExactSolver:
    """Works in the table's units, and keeps its solution and its factor L·D·Lᵀ from one penalty to the next."""

    cdef Table table
    cdef Arena arena
    cdef CancellationToken token
    cdef object owner
    cdef Term* terms
    cdef Py_ssize_t target, size, steps
    cdef Py_ssize_t* members
    cdef double* signs
    cdef double* noise
    cdef unsigned char* is_member
    cdef unsigned char* is_barred
    cdef Planes coef, centre, gradient, lower, pivots, step, gains

    def __init__(self, cnp.ndarray array, Py_ssize_t target, const double[::1] start, CancellationToken token):
        self.owner, self.token, self.arena = array, token, new_arena()
        self.lay_out(as_table(array), target, &start[0])

    cdef int lay_out(self, Table table, Py_ssize_t target, const double* start) except -1 nogil:
        """All the setting up that needs no Python object. The C API calls this in place of the constructor."""
        cdef Py_ssize_t j, p = table.features
        self.table, self.target = table, p + target
        self.members = <Py_ssize_t*>self.arena.empty(p, sizeof(Py_ssize_t))
        self.is_member = <unsigned char*>self.arena.empty(p, 1)
        self.is_barred = <unsigned char*>self.arena.empty(p, 1)
        self.signs, self.noise = self.arena.doubles(p), self.arena.doubles(p)
        self.terms = <Term*>self.arena.zeros(p, sizeof(Term))
        self.arena.take_planes(&self.coef, p)
        self.arena.take_planes(&self.centre, p)
        self.arena.take_planes(&self.gradient, p)
        self.arena.take_planes(&self.pivots, p)
        self.arena.take_planes(&self.step, p)
        self.arena.take_planes(&self.gains, p)
        self.arena.take_planes(&self.lower, p * (p - 1) // 2)
        for j in range(p):
            self.noise[j] = column_noise(self.table, j, DBL_EPSILON)
            if start[j] != 0 and varies(self.table, j):
                self.coef.hi[j], self.signs[j] = start[j], copysign(1.0, start[j])
        return 0

    def solve(self, Penalty penalty, Py_ssize_t most_steps):
        """Minimises RSS/2 plus the penalty at alpha = 1.

        Returns the coefficients, the gradient Xᵀ(y - Xw) less its noise, the RSS, the smallest pivot of the support
        as a share of its column, and the steps taken.
        """
        cdef Py_ssize_t i, j, p = self.table.features
        cdef double smallest = 1.0, uncertainty, residual, lack, doubt
        results = np.empty((2, p))
        cdef double[:, ::1] out = results
        for j in range(p):
            if penalty.term(j, 1.0).l2 != self.terms[j].l2:  # the factor holds the L2 penalties
                self.size = 0
        penalty.write_terms(1.0, self.terms)
        with nogil:
            self.minimise(most_steps)
            uncertainty, residual = 2 * self.moved(), self.residual_norm()
            for j in range(p):
                out[0, j] = self.coef.hi[j]
                out[1, j] = self.gradient.hi[j] - self.proximal_pull(j).hi if varies(self.table, j) else 0.0
                if not self.is_member[j]:
                    lack, doubt = self.imbalance(j).hi, self.slope_noise(j, uncertainty, residual)
                    out[1, j] -= min(max(lack, -doubt), doubt) if varies(self.table, j) else 0.0
            for i in range(self.size):
                smallest = min(smallest, self.pivots.hi[i] / squares(self.table).hi[self.members[i]])
        return *results, squared_residuals(self.table, self.coef.hi, self.target, NULL), smallest, self.steps

    cdef int minimise(self, Py_ssize_t most_steps) except -1 nogil:
        """Under the penalty in `terms`. Only running out of `steps` ends it short of the optimality conditions."""
        cdef Py_ssize_t j, p = self.table.features
        cdef int attempt
        self.steps = 0
        if not self.size:
            for j in range(p):
                self.is_member[j] = False
                if is_held(self.terms[j], self.coef.hi[j]):
                    self.hold(j, self.coef.hi[j])
                else:
                    self.append(j)
                    if self.pivots.hi[self.size - 1] <= 2 * square(self.noise[j]):
                        self.hold(j, clipped(self.terms[j], 0.0))
                        self.size -= 1
        for attempt in range(PROXIMAL_ROUNDS):
            for j in range(p):
                put(self.centre, j, get(self.coef, j) if attempt else widen(0.0))
            self.descend(most_steps)
            if self.moved() <= DBL_EPSILON * DBL_EPSILON * sqrt(squares(self.table).hi[self.target]):
                break
        return 0

    cdef int descend(self, Py_ssize_t most_steps) except -1 nogil:
        cdef Py_ssize_t j
        cdef double held
        memset(self.is_barred, 0, self.table.features)
        self.newton()
        while self.steps < most_steps:
            j = self.worst_violator()
            if j < 0:
                break
            held = self.coef.hi[j]
            self.signs[j] = copysign(1.0, held or self.imbalance(j).hi)
            self.append(j)
            self.newton()
            self.is_barred[j] = not self.is_member[j] and self.coef.hi[j] == held  # Only rounding turns it back.
            self.steps += 1
        return 0

    cdef Py_ssize_t worst_violator(self) noexcept nogil:
        """Among the columns whose violation is more than noise, or -1."""
        cdef Py_ssize_t j, worst = -1
        cdef double excess, norm, most = 0.0, uncertainty = 2 * self.moved(), residual = self.residual_norm()
        cdef double size = sqrt(squares(self.table).hi[self.target])
        cdef dd slope
        for j in range(self.table.features):
            size += fabs(self.coef.hi[j]) * sqrt(squares(self.table).hi[j])
        for j in range(self.table.features):
            if not (self.is_member[j] or self.is_barred[j]) and varies(self.table, j):
                slope, norm = self.imbalance(j), sqrt(squares(self.table).hi[j])
                if self.signs[j]:
                    excess = unblocked(self.terms[j], self.coef.hi[j], slope.hi)
                else:
                    excess = violation(self.terms[j], slope.hi, 0.0) + copysign(1.0, slope.hi) * slope.lo
                excess = (excess - self.slope_noise(j, uncertainty, residual)) / norm - GRADIENT_ROUNDING * size
                if excess > most:
                    worst, most = j, excess
        return worst

    cdef int newton(self) except -1 nogil:
        """Steps to the minimum over the support with its signs, dropping each coefficient that meets a breakpoint."""
        cdef Py_ssize_t i, j, blocking
        cdef double ahead, stop = 0.0
        cdef Term piece
        cdef dd reach, distance
        self.compute_gradient()
        while self.size:
            for i in range(self.size):
                put(self.step, i, self.imbalance(self.members[i]))
            self.substitute()
            reach, blocking = widen(1.0), -1
            for i in range(self.size):
                j = self.members[i]
                piece = piece_of(self.terms[j], self.signs[j])
                ahead = piece.upper if self.step.hi[i] > 0 else piece.lower
                if self.step.hi[i] != 0 and fabs(ahead - self.coef.hi[j]) <= 2 * fabs(self.step.hi[i]):
                    distance = divide(subtract(widen(ahead), get(self.coef, j)), get(self.step, i))
                    if subtract(distance, reach).hi <= 0:
                        reach, blocking, stop = distance, i, ahead
            for i in range(self.size):
                j = self.members[i]
                put(self.coef, j, multiply_add(reach, get(self.step, i), get(self.coef, j)))
            if blocking >= 0:
                self.hold(self.members[blocking], stop)
                self.remove(blocking)
            self.compute_gradient()
            if blocking < 0:
                break
        return 0

    cdef int compute_gradient(self) except -1 nogil:
        cdef Py_ssize_t j, count = 1, p = self.table.features
        for j in range(p):
            put(self.gradient, j, get(products(self.table, j), self.target))
        for j in range(p):
            if self.signs[j]:
                add_multiple(negated(get(self.coef, j)), products(self.table, j), self.gradient, p)
                count += 1
        return self.token.check(4.0 * count * p)

    cdef inline void hold(self, Py_ssize_t j, double value) noexcept nogil:
        put(self.coef, j, widen(value))
        self.signs[j], self.is_member[j] = copysign(1.0, value) if value else 0.0, False

    cdef inline dd proximal_pull(self, Py_ssize_t j) noexcept nogil:
        return multiply(widen(self.noise[j] * self.noise[j]), subtract(get(self.coef, j), get(self.centre, j)))

    cdef inline dd imbalance(self, Py_ssize_t j) noexcept nogil:
        """The downhill slope of the whole objective along a column, without the L1 part at zero."""
        cdef dd slope = subtract(get(self.gradient, j), self.proximal_pull(j))
        slope = add(slope, widen(-self.signs[j] * self.terms[j].l1))
        return multiply_add(widen(-self.terms[j].l2), get(self.coef, j), slope)

    cdef inline double slope_noise(self, Py_ssize_t j, double uncertainty, double residual) noexcept nogil:
        """How much of a column's slope its noise accounts for: through the proximal term, and by chance."""
        cdef double leaning = min(self.noise[j], LEANING_NOISE * sqrt(squares(self.table).hi[j]))
        return uncertainty * self.noise[j] + residual * leaning

    cdef double residual_norm(self) noexcept nogil:
        cdef dd total = get(squares(self.table), self.target), both
        cdef Py_ssize_t j
        for j in range(self.table.features):
            if self.signs[j]:
                both = add(get(products(self.table, j), self.target), get(self.gradient, j))
                total = multiply_add(negated(get(self.coef, j)), both, total)
        return sqrt(max(total.hi, 0.0))

    cdef double moved(self) noexcept nogil:
        """‖noise·(coef - centre)‖."""
        cdef double total = 0.0
        cdef Py_ssize_t j
        for j in range(self.table.features):
            total += (self.noise[j] * subtract(get(self.coef, j), get(self.centre, j)).hi) ** 2
        return sqrt(total)

    # The factor

    cdef inline Planes row(self, Py_ssize_t position) noexcept nogil:
        """A row of L, without its unit diagonal."""
        return advanced(self.lower, position * (position - 1) // 2)

    cdef void substitute(self) noexcept nogil:
        """step = (L·D·Lᵀ)⁻¹·step."""
        cdef Py_ssize_t i
        for i in range(self.size):
            put(self.step, i, subtract(get(self.step, i), inner(self.row(i), self.step, i)))
        for i in range(self.size):
            put(self.step, i, divide(get(self.step, i), get(self.pivots, i)))
        for i in range(self.size - 1, 0, -1):
            add_multiple(negated(get(self.step, i)), self.row(i), self.step, i)

    cdef int append(self, Py_ssize_t j) except -1 nogil:
        cdef Py_ssize_t i, size = self.size
        cdef Planes row = self.row(size), source = products(self.table, j)
        cdef double added = self.terms[j].l2 + self.noise[j] * self.noise[j]
        for i in range(size):
            put(self.step, i, subtract(get(source, self.members[i]), inner(self.row(i), self.step, i)))
            put(row, i, divide(get(self.step, i), get(self.pivots, i)))
        cdef dd leftover = subtract(get(squares(self.table), j), inner(row, self.step, size))
        put(self.pivots, size, add(leftover, widen(added)) if leftover.hi > 0 else widen(added))
        self.members[size], self.is_member[j], self.size = j, True, size + 1
        return self.token.check(<double>size * size)

    cdef void remove(self, Py_ssize_t position) noexcept nogil:
        """The later rows absorb the dropped one's share by a rank-one update (Gill, Golub, Murray and Saunders)."""
        cdef Py_ssize_t i, t
        cdef dd share = get(self.pivots, position), carry, pivot
        cdef Planes source, target
        for i in range(position + 1, self.size):
            source, target = self.row(i), self.row(i - 1)
            carry = get(source, position)
            for t in range(position):
                put(target, t, get(source, t))
            for t in range(position + 1, i):
                carry = multiply_add(negated(get(self.step, t)), get(source, t), carry)
                put(target, t - 1, multiply_add(get(self.gains, t), carry, get(source, t)))
            pivot = multiply_add(multiply(share, carry), carry, get(self.pivots, i))
            put(self.step, i, carry)
            put(self.gains, i, divide(multiply(share, carry), pivot))
            share = multiply(share, divide(get(self.pivots, i), pivot))
            put(self.pivots, i - 1, pivot)
            self.members[i - 1] = self.members[i]
        self.size -= 1


def exact_inverse(cnp.ndarray array, const Py_ssize_t[::1] columns, const double[::1] l2, CancellationToken token):
    """M = (G + diag(l2))⁻¹ over some columns of a table, and the diagonal of G·M, which float64 cannot get from M."""
    cdef ExactSolver solver = ExactSolver(array, 0, np.zeros(as_table(array).features), token)
    cdef Py_ssize_t i, j, size = columns.shape[0]
    cdef double noise
    cdef dd shrunk
    results = np.empty((size, size)), np.empty(size)
    cdef double[:, ::1] inverse = results[0]
    cdef double[::1] explained = results[1]
    with nogil:
        for i in range(size):
            solver.terms[columns[i]].l2 = l2[i]
            solver.append(columns[i])
        for i in range(size):
            for j in range(size):
                put(solver.step, j, widen(i == j))
            solver.substitute()
            memcpy(&inverse[i, 0], solver.step.hi, size * sizeof(double))
            noise = square(solver.noise[columns[i]])
            shrunk = multiply(widen(l2[i] + noise), get(solver.step, i))
            explained[i] = subtract(widen(1.0), shrunk).hi + noise * inverse[i, i]
            token.check(4.0 * size * size)
    return results
