"""Coordinate descent on sparse columns for eight alphas at once, one in each lane of a row of the residual.

An epoch waits for its scattered reads, and one cache line serves all eight. They share a start and nothing is
extrapolated, so this suits only problems on which descent is quick.
"""

cpdef enum:
    ALPHA_LANES = 8

cdef enum:
    ENTRIES_AHEAD = 24  # between an entry and the one whose row is prefetched


cdef class LaneResiduals:
    """Column j is that of `unit`, less means[j]·root_weights. A lane's residual is values - offset·root_weights."""

    cdef PackedColumns unit
    cdef const double[::1] means, root_weights, target
    cdef Arena arena
    cdef double* values
    cdef double[ALPHA_LANES] offsets, rss
    cdef double[:, ::1] coefs, gradients

    def __init__(self, PackedColumns unit, means, root_weights, target):
        self.unit, self.means, self.root_weights, self.target = unit, means, root_weights, target
        self.arena = new_arena()
        self.values = <double*>self.arena.empty(unit.n_rows * ALPHA_LANES, sizeof(double))
        self.coefs, self.gradients = np.zeros((2, ALPHA_LANES, unit.n_columns))

    def evaluate(self, coefs):
        """The gradient and the residual sum of squares, for each of up to ALPHA_LANES rows of coefficients."""
        count = len(coefs)
        np.asarray(self.coefs)[:count] = coefs
        with nogil:
            self.form_residuals()
            self.measure()
        return np.asarray(self.gradients)[:count], np.array(self.rss)[:count]

    cdef void form_residuals(self) noexcept nogil:
        cdef double[ALPHA_LANES] factors
        cdef Py_ssize_t i, j
        cdef int a, used
        memset(self.offsets, 0, sizeof(factors))
        for i in range(self.unit.n_rows):
            for a in range(ALPHA_LANES):
                self.values[i * ALPHA_LANES + a] = self.target[i]
        for j in range(self.unit.n_columns):
            used = 0
            for a in range(ALPHA_LANES):
                factors[a] = self.coefs[a, j]
                used += factors[a] != 0
            if used:
                self.subtract(j, factors)

    cdef void measure(self) noexcept nogil:
        """Sets the gradients and the residual sums of squares."""
        cdef double[ALPHA_LANES] sums
        cdef double error
        cdef Py_ssize_t i, j
        cdef int a
        for j in range(self.unit.n_columns):
            self.products(j, sums)
            for a in range(ALPHA_LANES):
                self.gradients[a, j] = sums[a]
        memset(sums, 0, sizeof(sums))
        for i in range(self.unit.n_rows):
            for a in range(ALPHA_LANES):
                error = self.values[i * ALPHA_LANES + a] - self.offsets[a] * self.root_weights[i]
                sums[a] += error * error
        memcpy(self.rss, sums, sizeof(sums))

    cdef inline void products(self, Py_ssize_t j, double* out) noexcept nogil:
        """X[:, j] @ residual, for each lane."""
        cdef vec[ALPHA_LANES] sums
        cdef const double* values = self.unit.values
        cdef const Py_ssize_t* rows = self.unit.rows
        cdef const double* residual = self.values
        cdef Py_ssize_t entry, last = self.unit.entries - 1
        cdef int v
        for v in range(ALPHA_LANES // LANES):
            sums[v] = splat(-self.means[j]) * load(self.offsets + v * LANES)
        for entry in range(self.unit.starts[j], self.unit.starts[j + 1]):
            prefetch(residual + rows[min(entry + ENTRIES_AHEAD, last)] * ALPHA_LANES)
            for v in range(ALPHA_LANES // LANES):
                sums[v] = fmadd(splat(values[entry]), load(residual + rows[entry] * ALPHA_LANES + v * LANES), sums[v])
        for v in range(ALPHA_LANES // LANES):
            store(out + v * LANES, sums[v])

    cdef inline void subtract(self, Py_ssize_t j, const double* factors) noexcept nogil:
        """residual -= factor·X[:, j], with a factor for each lane."""
        cdef vec[ALPHA_LANES] steps
        cdef const double* values = self.unit.values
        cdef const Py_ssize_t* rows = self.unit.rows
        cdef double* residual = self.values
        cdef double* row
        cdef Py_ssize_t entry, first = self.unit.starts[j], last = self.unit.starts[j + 1]
        cdef int v
        for v in range(ALPHA_LANES // LANES):
            steps[v] = -load(factors + v * LANES)
            store(self.offsets + v * LANES, fmadd(splat(self.means[j]), steps[v], load(self.offsets + v * LANES)))
        for entry in range(first, last):
            row = residual + rows[entry] * ALPHA_LANES
            for v in range(ALPHA_LANES // LANES):
                store(row + v * LANES, fmadd(splat(values[entry]), steps[v], load(row + v * LANES)))


@cython.final
cdef class LaneDescent(LaneResiduals):
    cdef Penalty penalty
    cdef CancellationToken token
    cdef double[ALPHA_LANES] alphas

    def __init__(self, unit, means, root_weights, target, Penalty penalty, CancellationToken token):
        LaneResiduals.__init__(self, unit, means, root_weights, target)
        self.penalty, self.token = penalty, token

    def follow(self, const double[::1] alphas, start, double goal, Py_ssize_t max_iter):
        """Descends from `start` until the gap is at most `goal` for all of up to ALPHA_LANES alphas.

        Returns the coefficients and the epochs taken, which are `max_iter` if that stopped it.
        """
        cdef Py_ssize_t epoch = 0, count = alphas.shape[0]
        cdef double largest, gap, gap_per_change = 0.1
        cdef int a
        np.asarray(self.coefs)[:] = start
        with nogil:
            for a in range(ALPHA_LANES):
                self.alphas[a] = alphas[min(a, count - 1)]
            self.form_residuals()
            while epoch < max_iter:
                largest, epoch = self.sweep(), epoch + 1
                self.token.check(8.0 * (self.unit.entries + self.unit.n_columns))
                if largest * gap_per_change <= goal:
                    gap = self.largest_gap()
                    if gap <= goal or largest == 0:
                        break
                    gap_per_change = gap / largest
        return np.asarray(self.coefs)[:count], np.full(count, epoch, np.intp)

    cdef double sweep(self) noexcept nogil:
        """Returns the largest change."""
        cdef double[ALPHA_LANES] changes
        cdef double old, change, largest = 0.0
        cdef Py_ssize_t j
        cdef int a
        for j in range(self.unit.n_columns):
            self.products(j, changes)
            change = 0.0
            for a in range(ALPHA_LANES):
                old = self.coefs[a, j]
                self.coefs[a, j] = prox(self.penalty.term(j, self.alphas[a]), old + changes[a], 1.0)
                changes[a] = self.coefs[a, j] - old
                change = max(change, fabs(changes[a]))
            if change != 0:
                self.subtract(j, changes)
                largest = max(largest, change)
        return largest

    cdef double largest_gap(self) noexcept nogil:
        cdef double gap, largest = 0.0
        cdef int a
        self.measure()
        for a in range(ALPHA_LANES):
            gap = self.penalty.gap(self.alphas[a], &self.coefs[a, 0], &self.gradients[a, 0], self.rss[a])
            largest = max(largest, gap)
        return largest
