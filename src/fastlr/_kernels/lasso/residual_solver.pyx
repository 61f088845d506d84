"""The elastic net by coordinate descent on the residual, for supports that are too costly to factor.

Every few epochs the iterates are extrapolated, as in Bertrand and Massias, "Anderson acceleration of
coordinate descent" (2021). Along a path, each alpha starts on the line through the last two solutions.
"""

cdef enum:
    ANDERSON_DEPTH = 6  # epochs between extrapolations
    MOST_UNCHECKED = 24  # epochs between two looks at the gap

cdef struct Residual:
    # Stands for values - offset·root_weights, so that centring costs a sparse column nothing.
    double* values
    double offset


cdef class ResidualSolver:
    """Column j is values[starts[j]:starts[j + 1]] at `rows`, less means[j]·root_weights; its norm is 1 or 0.

    Dense columns have no `rows`, and are centred already.

    Without `root_weights`, the columns are instead those of a sparse Gram matrix, less means[j]·means. The `target`
    is then Xᵀy, and the residual stands for the gradient, values - offset·means.
    """

    cdef const double[::1] values, means, root_weights, target
    cdef const Py_ssize_t[::1] rows, starts
    cdef double[::1] coef, gradient, trial
    cdef double gap_per_change  # what the last look at the gap found, for each unit of an epoch's largest change
    cdef double[:, ::1] changes
    cdef Arena arena
    cdef Term* terms
    cdef Residual residual
    cdef double* spare_values  # for the residual's change in an extrapolation
    cdef Py_ssize_t size, n_rows
    cdef bint is_dense, is_gram
    cdef Penalty penalty
    cdef CancellationToken token
    cdef ActiveFactor factor

    def __init__(self, values, rows, starts, means, root_weights, target, Penalty penalty, CancellationToken token):
        self.values, self.rows, self.starts, self.means = values, rows, starts, means
        self.root_weights, self.target, self.penalty, self.token = root_weights, target, penalty, token
        self.size, self.n_rows, self.is_dense = penalty.size, len(target), rows is None
        self.coef, self.gradient, self.trial = np.empty(self.size), np.empty(self.size), np.empty(self.size)
        self.is_gram, self.gap_per_change = root_weights is None, 0.1
        self.changes = np.empty((ANDERSON_DEPTH, self.size))
        self.arena = new_arena()
        self.terms = <Term*>self.arena.empty(self.size, sizeof(Term))
        self.residual.values, self.spare_values = self.arena.doubles(self.n_rows), self.arena.doubles(self.n_rows)
        self.factor = ActiveFactor()
        self.factor.reserve(ANDERSON_DEPTH)

    def follow(self, const double[::1] alphas, const double[::1] start, double goal, Py_ssize_t max_iter):
        """Descends to a gap of `goal` for each alpha in turn, stopping after one that needs `max_iter` epochs.

        Returns the coefficients and the epochs taken.
        """
        cdef Py_ssize_t j, done = 0
        cdef double reach
        results = np.empty((alphas.shape[0], self.size)), np.empty(alphas.shape[0], np.intp)
        cdef double[:, ::1] coefs = results[0]
        cdef Py_ssize_t[::1] epochs = results[1]
        with nogil:
            self.residual.offset = 0.0
            memcpy(self.residual.values, &self.target[0], self.n_rows * sizeof(double))
            for j in range(self.size):
                self.coef[j] = start[j]
                if start[j] != 0:
                    self.subtract(j, start[j], &self.residual)
            while done < alphas.shape[0] and not (done and epochs[done - 1] == max_iter):
                self.penalty.write_terms(alphas[done], self.terms)
                if done >= 2 and alphas[done - 2] > alphas[done - 1]:
                    reach = (alphas[done - 1] - alphas[done]) / (alphas[done - 2] - alphas[done - 1])
                    for j in range(self.size):
                        self.trial[j] = self.coef[j] + reach * (self.coef[j] - coefs[done - 2, j])
                    self.take_trial()
                epochs[done] = self.solve(alphas[done], goal, max_iter)
                memcpy(&coefs[done, 0], &self.coef[0], self.size * sizeof(double))
                done += 1
        return results[0][:done], results[1][:done]

    cdef Py_ssize_t solve(self, double alpha, double goal, Py_ssize_t max_iter) except -1 nogil:
        """The gap costs half an epoch, so it is formed only when the epoch's changes promise that it will pass."""
        cdef Py_ssize_t epoch
        cdef double largest, gap
        for epoch in range(1, max_iter + 1):
            largest = self.sweep(&self.changes[(epoch - 1) % ANDERSON_DEPTH, 0])
            self.token.check(4.0 * self.starts[self.size] + self.size + self.n_rows)
            if largest * self.gap_per_change <= goal or epoch % MOST_UNCHECKED == 0:
                gap = self.gap(alpha)
                if largest > 0:
                    self.gap_per_change = min(gap / largest, 10 * self.gap_per_change + 0.01)
                if gap <= goal:
                    return epoch
            if epoch % ANDERSON_DEPTH == 0:
                self.mix_iterates()
                self.take_trial()
        return max_iter

    cdef inline double product(self, Py_ssize_t j, const Residual* residual) noexcept nogil:
        """X[:, j] @ residual."""
        cdef Py_ssize_t entry, first = self.starts[j], last = self.starts[j + 1]
        cdef double total = -self.means[j] * residual.offset, other = 0.0
        if self.is_gram:
            return total + residual.values[j]
        if self.is_dense:
            return dot(&self.values[first], residual.values, self.n_rows)
        if (last - first) % 2:
            total, first = total + self.values[first] * residual.values[self.rows[first]], first + 1
        # Two sums hide the latency of each.
        for entry in range(first, last, 2):
            total += self.values[entry] * residual.values[self.rows[entry]]
            other += self.values[entry + 1] * residual.values[self.rows[entry + 1]]
        return total + other

    cdef inline void subtract(self, Py_ssize_t j, double factor, Residual* residual) noexcept nogil:
        """residual -= factor·X[:, j]."""
        cdef Py_ssize_t entry, first = self.starts[j], last = self.starts[j + 1]
        if self.is_dense:
            axpy(-factor, &self.values[first], residual.values, self.n_rows)
            return
        for entry in range(first, last):
            residual.values[self.rows[entry]] -= factor * self.values[entry]
        residual.offset -= factor * self.means[j]

    cdef void centre(self, Residual* residual) noexcept nogil:
        """Folds the offset in. Measuring it anew keeps its rounding errors from adding up."""
        if residual.offset != 0 and self.is_gram:
            axpy(-residual.offset, &self.means[0], residual.values, self.size)
        elif residual.offset != 0:
            residual.offset = dot(&self.root_weights[0], residual.values, self.n_rows)
            axpy(-residual.offset, &self.root_weights[0], residual.values, self.n_rows)
        residual.offset = 0

    cdef double sweep(self, double* changes) noexcept nogil:
        """Returns the largest change."""
        cdef Residual residual = self.residual
        cdef double value, updated, largest = 0.0, rounding = gradient_rounding(&self.coef[0], self.size)
        cdef Py_ssize_t j
        for j in range(self.size):
            value = self.coef[j] + self.product(j, &residual)
            if self.coef[j] == 0 and violation(self.terms[j], value, 0.0) <= rounding:
                updated = 0.0  # so that alpha_max gives exact zeros
            else:
                updated = prox(self.terms[j], value, 1.0)
            changes[j] = updated - self.coef[j]
            if changes[j] != 0:
                self.coef[j], largest = updated, max(largest, fabs(changes[j]))
                self.subtract(j, changes[j], &residual)
        self.residual = residual
        return largest

    cdef double gap(self, double alpha) noexcept nogil:
        cdef Py_ssize_t j
        self.centre(&self.residual)
        for j in range(self.size):
            self.gradient[j] = self.product(j, &self.residual)
        cdef const double* coef = &self.coef[0]
        cdef double rss
        if self.is_gram:
            rss = max(1 - dot(coef, &self.target[0], self.size) - dot(coef, &self.gradient[0], self.size), 0.0)
        else:
            rss = dot(self.residual.values, self.residual.values, self.n_rows)
        return self.penalty.gap(alpha, coef, &self.gradient[0], rss)

    cdef void take_trial(self) noexcept nogil:
        """Moves to `trial`, but no coefficient across a breakpoint, if that lowers the objective."""
        cdef Residual shift = Residual(self.spare_values, 0.0)
        cdef double old, new, increase = 0.0
        cdef Py_ssize_t j
        self.centre(&self.residual)
        memset(shift.values, 0, self.n_rows * sizeof(double))
        # The objective's change is summed from differences: near the end it is far below its rounding.
        for j in range(self.size):
            old = self.coef[j]
            new = old if is_held(self.terms[j], old) else clipped(piece_of(self.terms[j], old), self.trial[j])
            self.trial[j] = new
            if new != old:
                self.subtract(j, new - old, &shift)
                increase += penalty_change(self.terms[j], old, new)
        self.centre(&shift)
        if self.is_gram:
            for j in range(self.size):
                increase -= (self.trial[j] - self.coef[j]) * (self.residual.values[j] + shift.values[j] / 2)
        else:
            increase += dot(shift.values, self.residual.values, self.n_rows)
            increase += dot(shift.values, shift.values, self.n_rows) / 2
        if increase < 0:
            axpy(1.0, shift.values, self.residual.values, self.n_rows)
            memcpy(&self.coef[0], &self.trial[0], self.size * sizeof(double))

    cdef void mix_iterates(self) noexcept nogil:
        """Writes to `trial` the mixture of the last iterates whose changes cancel best.

        The newest change comes first, and dependent old ones are left out.
        """
        cdef double[ANDERSON_DEPTH] shares
        cdef double total = 0.0, older
        cdef Py_ssize_t a, b, count
        self.factor.size = 0
        for a in range(ANDERSON_DEPTH):
            for b in range(a + 1):
                row_of(self.factor, a)[b] = dot(
                    &self.changes[ANDERSON_DEPTH - 1 - a, 0], &self.changes[ANDERSON_DEPTH - 1 - b, 0], self.size
                )
        count = self.factor.extend(ANDERSON_DEPTH, NULL)
        for a in range(count):
            shares[a] = 1.0
        self.factor.extend(0, shares)
        self.factor.back_substitute(shares)
        for a in range(count):
            total += shares[a]
        memcpy(&self.trial[0], &self.coef[0], self.size * sizeof(double))
        older = total
        for a in range(count - 1):
            older -= shares[a]
            axpy(-older / total, &self.changes[ANDERSON_DEPTH - 1 - a, 0], &self.trial[0], self.size)
