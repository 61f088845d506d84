"""The elastic net on a Gram matrix: coordinate descent finds the support, and Cholesky finishes it.

With the support and its signs fixed the problem is linear. So each round lets coordinate descent bring in the
columns that violate their optimality condition, adds them to a factor of the active block, and takes the
Newton step, stopping to drop each coefficient that reaches zero or a bound. The objective falls at every
step, and the last round ends at the exact solution however correlated the columns are. See Osborne, Presnell
and Turlach, "A new approach to variable selection in least squares problems" (2000).
"""

cdef enum:
    MOST_IDLE_ROUNDS = 3  # rounds without a lower objective, after which only rounding is left to chase
    FACTOR_SPEED = 4  # how much faster factoring does its arithmetic than a sweep, which waits for memory
    MOST_STAGES = 16  # of the approach from a cold start
    FEWEST_SAVED_ROUNDS = 12  # that factoring must cost, for an old factor to be worth its extra rounds
    OLDEST_FACTOR = 8  # as a ratio of alphas; its pivots may be too large by as much
    FEW_VIOLATORS = 8  # which may as well enter at once

cdef double STAGE_RATIO = 0.72  # of the violation that a column needs to enter, from one stage to the next
# Every round lowers the objective, so a rise of more than its rounding shows that the factor has lost its digits.
cdef double VISIBLE_RISE = 1e-9


cdef class GramSolver:
    """Keeps its factor from call to call. In between, columns whose coefficient is zero may be replaced."""

    cdef CancellationToken token
    cdef ActiveFactor factor
    cdef Penalty penalty
    cdef Arena arena
    cdef object owners
    cdef Py_ssize_t size, stride
    cdef const double* gram
    cdef const double* xy
    cdef double* coef
    cdef double* gradient
    cdef double* forecast  # of the gradient at the next solution
    cdef double* earlier  # the gradient at the solution before the last
    cdef Term* terms
    cdef double* solved  # L⁻¹·imbalance
    cdef double* step
    cdef Py_ssize_t* members  # the factor's columns, in its order
    cdef unsigned char* is_member
    cdef double alpha, factored_alpha, rounding
    cdef double lag  # the largest imbalance that the last Newton step left, because the factor is of an earlier alpha
    cdef Py_ssize_t rounds, factor_rounds, factor_alphas  # at this alpha, and since the factor was begun
    cdef bint is_stale, has_l2, has_failed
    cdef bint is_measured  # whether the gradient was formed from the coefficients as they stand

    def __init__(self, CancellationToken token):
        self.token = token
        self.factor = ActiveFactor()

    def load(self, const double[:, ::1] gram, const double[::1] xy, Penalty penalty, const double[::1] start):
        """Sets the problem and the starting point. `gram` may be larger than the problem."""
        self.lay_out(gram, penalty)
        self.owners, self.xy = (gram, xy), &xy[0]
        with nogil:
            memcpy(self.coef, &start[0], self.size * sizeof(double))
            penalty.write_terms(self.factored_alpha, self.terms)
            self.drop_held()
            self.compute_gradient()

    cdef int lay_out(self, const double[:, ::1] gram, Penalty penalty) except -1:
        cdef Py_ssize_t j, size = penalty.size
        arena = new_arena()
        cdef Py_ssize_t* members = <Py_ssize_t*>arena.empty(size + 1, sizeof(Py_ssize_t))
        self.owners, self.gram, self.stride = gram, &gram[0, 0], gram.shape[1]
        self.coef, self.gradient = arena.doubles(size), arena.doubles(size)
        self.forecast, self.earlier = arena.doubles(size), arena.doubles(size)
        self.terms = <Term*>arena.empty(size, sizeof(Term))
        self.solved, self.step = arena.doubles(size + 1), arena.doubles(size + 1)
        self.penalty, self.size = penalty, size
        self.factor.reserve(size)
        self.is_member = <unsigned char*>arena.zeros(size, 1)
        for j in range(self.factor.size):
            members[j] = self.members[j]
            self.is_member[members[j]] = True
        self.members, self.arena = members, arena
        for j in range(size):
            self.has_l2 |= penalty.l2_rates[j] != 0
        return 0

    cdef void begin(self, const double* xy, const double* start) noexcept nogil:
        """Turns to another target, from the point within its bounds that is nearest to `start`, or to zero."""
        cdef Py_ssize_t j
        self.forget_factor()
        self.xy = xy
        for j in range(self.size):
            self.coef[j] = clipped(self.penalty.term(j, 0.0), start[j] if start else 0.0)
        self.compute_gradient()

    def follow(self, const double[::1] alphas, Py_ssize_t max_iter, double least_pivot):
        """Solves for each alpha in turn, from the one before, and stops after one that float64 cannot handle.

        Returns the coefficients, the iterations taken, and the smallest pivot of each support.
        """
        cdef Py_ssize_t a = 0, count = alphas.shape[0]
        results = np.empty((count, self.size)), np.empty(count, np.intp), np.empty(count)
        cdef double[:, ::1] coefs = results[0]
        cdef Py_ssize_t[::1] iterations = results[1]
        cdef double[::1] pivots = results[2]
        with nogil:
            for a in range(count):
                iterations[a] = self.solve_next(&alphas[0], a, max_iter)
                pivots[a] = self.smallest_pivot()
                memcpy(&coefs[a, 0], self.coef, self.size * sizeof(double))
                if pivots[a] < least_pivot:
                    break
        return [values[:a + 1] for values in results]

    cdef Py_ssize_t solve_next(self, const double* alphas, Py_ssize_t a, Py_ssize_t max_iter) except -1 nogil:
        """For alphas[a], once those before it are solved."""
        cdef Py_ssize_t sweeps = self.approach(alphas[0], max_iter // 4) if a == 0 and not self.factor.size else 0
        self.set_alpha(alphas[a])
        if a >= 2 and alphas[a - 2] > alphas[a - 1]:
            self.extrapolate((alphas[a - 1] - alphas[a]) / (alphas[a - 2] - alphas[a - 1]))
        else:
            self.extrapolate(0.0)
        return sweeps + self.solve(max_iter - sweeps)

    cdef void set_alpha(self, double alpha) noexcept nogil:
        self.penalty.write_terms(alpha, self.terms)
        if self.has_l2 and alpha != self.factored_alpha and not self.keeps_factor(alpha):
            self.forget_factor()
        self.is_stale = self.has_l2 and alpha != self.factored_alpha and self.factor.size > 0
        if not self.is_stale:
            self.factored_alpha = alpha
        self.alpha, self.rounds, self.factor_alphas = alpha, 0, self.factor_alphas + 1

    cdef bint keeps_factor(self, double alpha) noexcept nogil:
        """The factor of a stronger L2 penalty gives damped Newton steps, which converge in more rounds the older it is.

        It serves until an alpha takes more rounds than the average so far, with the factoring counted in.
        """
        cdef double factoring = self.factoring_rounds()
        if factoring < FEWEST_SAVED_ROUNDS or not self.factored_alpha / OLDEST_FACTOR < alpha < self.factored_alpha:
            return False
        return self.rounds * self.factor_alphas < factoring + self.factor_rounds

    cdef inline double factoring_rounds(self) noexcept nogil:
        return <double>self.factor.size * self.factor.size / (6.0 * FACTOR_SPEED * self.size)

    cdef void extrapolate(self, double reach) noexcept nogil:
        """The gradient is piecewise linear in alpha, which tells columns that will enter from near misses."""
        cdef Py_ssize_t j
        for j in range(self.size):
            self.forecast[j] = self.gradient[j] + reach * (self.gradient[j] - self.earlier[j])
            self.earlier[j] = self.gradient[j]

    cdef Py_ssize_t solve(self, Py_ssize_t max_iter) except -1 nogil:
        cdef Py_ssize_t iterations = 1, idle = 0
        cdef double objective, lowest = INFINITY
        cdef bint is_lagging
        self.rounding = gradient_rounding(self.coef, self.size)
        self.has_failed = False
        self.propose(self.forecast)
        while True:
            if self.sweep_while_cheaper(&iterations, max_iter):
                break
            self.admit()
            self.newton()
            objective = self.objective()
            self.has_failed = is_beyond_float64(self.coef, self.size) or objective > lowest + VISIBLE_RISE
            if self.has_failed:
                break
            is_lagging = self.lag > self.rounding
            idle = 0 if objective < lowest or is_lagging else idle + 1
            lowest = min(lowest, objective)
            if idle == MOST_IDLE_ROUNDS or iterations >= max_iter or not (self.propose(self.gradient) or is_lagging):
                break
            iterations, self.rounds, self.factor_rounds = iterations + 1, self.rounds + 1, self.factor_rounds + 1
            if is_lagging and self.rounds > self.factoring_rounds():
                self.forget_factor()
        return iterations

    # Coordinate descent

    cdef Py_ssize_t approach(self, double alpha, Py_ssize_t most_sweeps) except -1 nogil:
        """From a cold start, lets the columns in by degrees, the strongest first. Returns the sweeps taken.

        All at once, many would enter only because they resemble a stronger one, and each is costly to drop.
        """
        cdef Py_ssize_t j, sweeps = 0, waiting = 0, support = 0
        cdef double excess, level = 0.0
        self.set_alpha(alpha)
        for j in range(self.size):
            excess = violation(self.terms[j], self.gradient[j], 0.0) if self.coef[j] == 0 else 0.0
            level, waiting, support = max(level, excess), waiting + (excess > 0), support + (self.coef[j] != 0)
        if waiting <= FEW_VIOLATORS + support or level <= 2 * gradient_rounding(self.coef, self.size):
            return 0
        while waiting and sweeps < min(most_sweeps, <Py_ssize_t>MOST_STAGES):
            level, waiting = level * STAGE_RATIO, 0
            for j in range(self.size):
                excess = violation(self.terms[j], self.gradient[j], 0.0)
                if self.coef[j] != 0 or excess > level:
                    self.update(j)
                else:
                    waiting += excess > 0
            sweeps += 1
            self.token.check(<double>self.size * self.size)
        return sweeps

    cdef inline double update(self, Py_ssize_t j) noexcept nogil:
        """Minimises over one coefficient. Returns the change in its own gradient, penalty included."""
        cdef const double* row = self.gram + j * self.stride
        cdef double updated = prox(self.terms[j], self.gradient[j] + row[j] * self.coef[j], row[j])
        if row[j] == 0 or updated == self.coef[j]:
            return 0.0
        cdef double change = updated - self.coef[j]
        self.coef[j], self.is_measured = updated, False
        axpy(-change, row, self.gradient, self.size)
        return fabs(change) * (row[j] + self.terms[j].l2)

    cdef double sweep(self) except -1 nogil:
        """One cycle over all columns. Returns the largest update."""
        cdef double largest = 0.0
        cdef Py_ssize_t j
        for j in range(self.size):
            largest = max(largest, self.update(j))
        self.token.check(<double>self.size * self.size)
        return largest

    cdef bint propose(self, const double* forecast) noexcept nogil:
        """Updates the held coefficients that both the gradient and its forecast pull away."""
        cdef bint moved = False
        cdef double coef, margin = 2 * self.rounding
        cdef Py_ssize_t j
        cdef Term term
        for j in range(self.size):
            term, coef = self.terms[j], self.coef[j]
            if is_held(term, coef) and violation_at(term, coef, self.gradient[j], margin) > 0:
                moved |= violation_at(term, coef, forecast[j], margin) > 0 and self.update(j) > 0
        return moved

    cdef int sweep_while_cheaper(self, Py_ssize_t* iterations, Py_ssize_t max_iter) except -1 nogil:
        """Sweeps for as long as that beats factoring the support. Returns whether the sweeps ended the solve."""
        cdef Py_ssize_t j, support = 0, sweeps = 0, flips = MOST_NEW_ROWS
        cdef double largest, previous = INFINITY, budget, remaining = 0.0
        for j in range(self.size):
            support += self.is_free(j)
        budget = (cube(support) - cube(self.factor.size)) / (6.0 * FACTOR_SPEED * max(support, 1) * self.size)
        # Each sign that is still wrong costs the finish about a sweep.
        while budget >= 2 and (remaining < budget - sweeps or flips > 2):
            if iterations[0] >= max_iter:
                self.drop_held()
                return True
            memcpy(self.step, self.coef, self.size * sizeof(double))
            largest = self.sweep()
            iterations[0] += 1
            sweeps += 1
            self.rounding = gradient_rounding(self.coef, self.size)
            if largest <= self.rounding:
                self.drop_held()
                return True
            flips = 0
            if sweeps < 8 * budget:
                for j in range(self.size):
                    flips += is_held(self.terms[j], self.step[j]) == self.is_free(j)
            remaining = log(self.rounding / largest) / log(largest / previous) if largest < previous else INFINITY
            previous = largest
        if sweeps:
            self.drop_held()
        return False

    cdef double objective(self) noexcept nogil:
        cdef double total = 0.0
        cdef Py_ssize_t j
        for j in range(self.size):
            total += penalty_change(self.terms[j], clipped(self.terms[j], 0.0), self.coef[j])
            total -= self.coef[j] * (self.xy[j] + self.gradient[j]) / 2
        return total

    # The gradient

    cdef inline double imbalance(self, Py_ssize_t j) noexcept nogil:
        """What the optimality condition of a free coefficient lacks."""
        return self.gradient[j] - penalty_slope(self.terms[j], self.coef[j])

    cdef void compute_gradient(self) noexcept nogil:
        """gradient = xy - gram @ coef."""
        cdef (const double*)[TILE] lines
        cdef double[TILE] factors
        cdef int count = 0
        cdef Py_ssize_t j
        memcpy(self.gradient, self.xy, self.size * sizeof(double))
        for j in range(self.size):
            if self.coef[j] != 0:
                lines[count], factors[count] = self.gram + j * self.stride, -self.coef[j]
                count += 1
            if count == TILE or j == self.size - 1:
                add_lines(lines, factors, count, self.gradient, self.size)
                count = 0
        self.is_measured = True

    cdef void refresh_gradient(self) noexcept nogil:
        """After a whole Newton step the members' gradients are known, which saves reading their rows."""
        cdef (const double*)[TILE] lines
        cdef Py_ssize_t[TILE] columns
        cdef double[TILE] dots
        cdef const double* coef = self.coef
        cdef int a, count = 0
        cdef Py_ssize_t j
        if 2 * self.factor.size <= self.size:
            self.compute_gradient()
            return
        self.is_measured = False
        for j in range(self.size):
            if self.is_member[j]:
                self.gradient[j] = penalty_slope(self.terms[j], self.coef[j])
            else:
                columns[count] = j
                count += 1
            if count == TILE or (count and j == self.size - 1):
                for a in range(4):
                    lines[a] = self.gram + columns[min(a, count - 1)] * self.stride
                dot_tile(lines, &coef, 1, self.size, dots)
                for a in range(count):
                    self.gradient[columns[a]] = self.xy[columns[a]] - dots[a]
                count = 0

    # The factor's membership

    cdef inline bint is_free(self, Py_ssize_t j) noexcept nogil:
        return not is_held(self.terms[j], self.coef[j])

    cdef void forget_factor(self) noexcept nogil:
        while self.factor.size:
            self.factor.size -= 1
            self.is_member[self.members[self.factor.size]] = False
        self.factored_alpha, self.is_stale, self.factor_rounds, self.factor_alphas = self.alpha, False, 0, 0

    cdef void drop(self, Py_ssize_t position, double* solved) noexcept nogil:
        self.is_member[self.members[position]] = False
        self.factor.remove(position, solved)
        memmove(
            &self.members[position], &self.members[position + 1], (self.factor.size - position) * sizeof(Py_ssize_t)
        )

    cdef int drop_held(self) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(self.factor.size - 1, -1, -1):
            if not self.is_free(self.members[i]):
                self.drop(i, NULL)
                self.token.check(<double>self.factor.size * (self.factor.size - i))
        return 0

    cdef void stage(self, Py_ssize_t j, Py_ssize_t position) noexcept nogil:
        """Writes a column's row of the active block into the factor, for `extend` to take."""
        cdef const double* source = self.gram + j * self.stride
        cdef double* row = row_of(self.factor, position)
        cdef Py_ssize_t i
        self.members[position] = j
        for i in range(position):
            row[i] = source[self.members[i]]
        row[position] = source[j] + self.penalty.term(j, self.factored_alpha).l2

    cdef int admit(self) except -1 nogil:
        """Makes every free coefficient a member, and leaves L⁻¹·imbalance in `solved`."""
        cdef Py_ssize_t i, old, count, accepted, most = MOST_NEW_ROWS, j = 0
        cdef bint last = False
        while not last:
            old, count = self.factor.size, 0
            while j < self.size and count < most:
                if not self.is_member[j] and self.is_free(j):
                    self.stage(j, old + count)
                    count += 1
                j += 1
            last = j == self.size
            if last:
                for i in range(old + count):
                    self.solved[i] = self.imbalance(self.members[i])
            accepted = self.factor.extend(count, self.solved if last else NULL)
            self.token.check(<double>(old + count) * (old + count) * (1 + count / 4))
            for i in range(old, old + accepted):
                self.is_member[self.members[i]] = True
            if accepted < count:
                # One dependent column suggests more, and each would waste the rows staged after it.
                j, most, last = self.members[old + accepted], 1, False
                self.resolve_dependence(j)
        return 0

    cdef int resolve_dependence(self, Py_ssize_t j) except -1 nogil:
        """Deals with a column that the members nearly span, whose row stands after the factor's last.

        If they span it up to rounding, trading it against them leaves the fit alone. That trade goes on, in
        the direction that lowers the penalty, until some coefficient is held.
        """
        cdef Py_ssize_t i, blocking, size = self.factor.size
        cdef const double* row = row_of(self.factor, size)
        cdef double noise, slope = self.imbalance(j), spread = 1.0, reach, direction
        cdef bint is_flat
        memcpy(self.step, row, size * sizeof(double))
        self.factor.back_substitute(self.step)
        noise = 4 * DBL_EPSILON * (1 + dot(self.step, self.step, size))
        if row[size] <= noise:
            for i in range(size):
                slope -= self.step[i] * self.imbalance(self.members[i])
                spread += fabs(self.step[i])
            is_flat = fabs(slope) <= self.rounding * spread
            direction = copysign(1.0, -self.coef[j] if is_flat else slope)
            for i in range(size):
                self.step[i] *= -direction
            self.step[size] = direction
            reach = fabs(self.coef[j]) if is_flat else fabs(slope) / noise
            blocking = self.advance(size + 1, &reach)
            if is_flat and blocking < 0:
                self.coef[j], blocking = 0.0, size
            self.compute_gradient()
            self.token.check(<double>size * self.size)
            if blocking >= 0:
                return self.drop_held()
        self.factor.accept(max(row[size], noise))
        self.is_member[j] = True
        return 0

    # The finish

    cdef Py_ssize_t advance(self, Py_ssize_t count, double* reach) noexcept nogil:
        """Moves `count` members by up to reach·step, but none across a breakpoint of its penalty.

        Sets `reach` to the distance gone. Returns the position of a member that stopped at one, or -1.
        """
        cdef Py_ssize_t i, j, blocking = -1
        cdef double moved, stop = 0.0
        cdef Term piece
        for i in range(count):
            j = self.members[i]
            piece, moved = piece_of(self.terms[j], self.coef[j]), self.coef[j] + reach[0] * self.step[i]
            if (moved <= piece.lower) | (moved >= piece.upper):
                stop = clipped(piece, moved)
                reach[0], blocking = min(reach[0], (stop - self.coef[j]) / self.step[i]), i
        for i in range(count):
            j = self.members[i]
            self.coef[j] = clipped(piece_of(self.terms[j], self.coef[j]), self.coef[j] + reach[0] * self.step[i])
        if blocking >= 0:
            self.coef[self.members[blocking]] = stop
        return blocking

    cdef int newton(self) except -1 nogil:
        cdef Py_ssize_t i, size = self.factor.size
        cdef double reach
        while True:
            memcpy(self.step, self.solved, self.factor.size * sizeof(double))
            self.factor.back_substitute(self.step)
            self.token.check(<double>self.factor.size * self.size)
            reach = 1.0
            if self.advance(self.factor.size, &reach) < 0:
                break
            for i in range(self.factor.size):
                self.solved[i] *= 1 - reach
            for i in range(self.factor.size - 1, -1, -1):
                if not self.is_free(self.members[i]):
                    self.drop(i, self.solved)
        if self.is_stale and self.factor.size < size:
            self.compute_gradient()
            self.lag = INFINITY
        else:
            self.refresh_gradient()
            self.measure_lag()
        self.drop_held()
        self.rounding = gradient_rounding(self.coef, self.size)
        return 0

    cdef void measure_lag(self) noexcept nogil:
        """After a whole step, each member's imbalance is its step times the surplus of the factor's L2 penalty."""
        cdef Py_ssize_t i, j
        cdef double imbalance
        self.lag = 0.0
        for i in range(self.factor.size if self.is_stale else 0):
            j = self.members[i]
            imbalance = (self.penalty.term(j, self.factored_alpha).l2 - self.terms[j].l2) * self.step[i]
            self.lag = max(self.lag, fabs(imbalance))
            if not self.is_measured:
                self.gradient[j] += imbalance

    cdef double smallest_pivot(self) noexcept nogil:
        """Zero after a solve that failed."""
        cdef double largest = 1.0
        cdef Py_ssize_t i
        for i in range(self.factor.size):
            largest = max(largest, self.factor.reciprocals[i])
        return 0.0 if self.has_failed else 1 / (largest * largest)


cdef inline double cube(double value) noexcept nogil:
    return value * value * value
