"""Full-batch gradient descent on RSS/2n, with the gradient taken from the rows or from their moments.

A point is (w, -1, b): a coefficient for each column of [X, y], then the intercept. With e = Xw - y + b and
weights q that sum to one, its sums are (Σq·e·x, Σq·e², Σq·e): the gradient, with twice the loss in y's place.
"""

cpdef enum Outcome:
    UNFINISHED
    CONVERGED
    DIVERGED

# A stable rate never raises the loss, so any rise beyond its rounding means divergence.
cdef double RISE = 1e-9
cdef double LOSS_ROUNDING = 1e-12


cdef class Gradient:
    """A source of sums."""

    cdef Py_ssize_t size  # of a point, and of its sums

    cdef int evaluate(self, const double* point, double* sums) except -1 nogil:
        raise NotImplementedError

    def __call__(self, const double[::1] point):
        result = np.empty(self.size)
        cdef double[::1] sums = result
        with nogil:
            self.evaluate(&point[0], &sums[0])
        return result


cdef class MomentGradient(Gradient):
    """The sums from the means and the covariance matrix of [X, y]."""

    cdef const double[:, ::1] covariance
    cdef const double[::1] means

    def __init__(self, const double[:, ::1] covariance, const double[::1] means):
        self.covariance, self.means, self.size = covariance, means, means.shape[0] + 1

    cdef int evaluate(self, const double* point, double* sums) except -1 nogil:
        cdef Py_ssize_t j, width = self.size - 1
        cdef double mean_error = dot(&self.means[0], point, width) + point[width]
        for j in range(width):
            sums[j] = dot(&self.covariance[j, 0], point, width)
        sums[width - 1] = max(0.0, dot(<const double*>sums, point, width)) + mean_error * mean_error
        sums[width] = mean_error
        for j in range(width - 1):
            sums[j] += self.means[j] * mean_error
        return 0


cdef class Descent:
    """Steps of a fixed rate from zero.

    It has converged when |gradient[j] - centre[j]·Σq·e| ≤ limit[j] for each coefficient, which is the gradient
    for centred columns, and |Σq·e| ≤ limit[-1] for the intercept. Without limits it never converges.
    """

    cdef readonly object point
    cdef readonly Py_ssize_t epochs
    cdef Gradient gradient
    cdef double[::1] position, sums
    cdef const double[::1] centre, limit
    cdef double rate, intercept_rate, first_loss, best_loss

    def __init__(self, Gradient gradient, double rate, bint fit_intercept, centre=None, limit=None):
        self.point = np.zeros(gradient.size)
        self.gradient, self.position, self.sums = gradient, self.point, np.empty(gradient.size)
        self.position[gradient.size - 2] = -1.0
        self.rate, self.intercept_rate = rate, rate if fit_intercept else 0.0
        self.centre, self.limit = centre, limit

    def run(self, double[::1] losses):
        """Takes up to one step per entry of `losses`, which gets the loss before it. Returns the outcome."""
        cdef Py_ssize_t j, k, p = self.gradient.size - 2
        cdef Outcome outcome = UNFINISHED
        with nogil:
            if self.epochs == 0:
                self.gradient.evaluate(&self.position[0], &self.sums[0])
                self.first_loss = self.best_loss = self.sums[p]
            for k in range(losses.shape[0]):
                losses[k] = self.sums[p] / 2
                for j in range(p):
                    self.position[j] -= self.rate * self.sums[j]
                self.position[p + 1] -= self.intercept_rate * self.sums[p + 1]
                self.epochs += 1
                self.gradient.evaluate(&self.position[0], &self.sums[0])
                outcome = self.judge(p)
                if outcome != UNFINISHED:
                    break
        return outcome

    cdef Outcome judge(self, Py_ssize_t p) noexcept nogil:
        cdef double loss = self.sums[p], mean_error = self.sums[p + 1]
        cdef Py_ssize_t j
        # Written as a difference so that an infinite or NaN loss fails it.
        if not loss - self.best_loss <= RISE * self.best_loss + LOSS_ROUNDING * self.first_loss:
            return DIVERGED
        self.best_loss = min(self.best_loss, loss)
        if self.limit is None or (self.intercept_rate and fabs(mean_error) > self.limit[p]):
            return UNFINISHED
        for j in range(p):
            if fabs(self.sums[j] - self.centre[j] * mean_error) > self.limit[j]:
                return UNFINISHED
        return CONVERGED
