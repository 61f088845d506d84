"""Many targets on one Gram matrix: each is solved and certified in turn, without the GIL."""


@cython.final
cdef class TargetSolver(GramSolver):
    """`penalty` is that of a target of norm 1. Row t of `xy` belongs to the target of norm y_scales[t]."""

    cdef Penalty shared
    cdef const double[:, ::1] products
    cdef const double[::1] y_scales
    cdef const unsigned char[::1] varies
    cdef double tol, least_pivot
    cdef Py_ssize_t max_iter

    def __init__(
        self, gram, xy, y_scales, Penalty penalty, varies, double tol, Py_ssize_t max_iter, double least_pivot, token
    ):
        GramSolver.__init__(self, token)
        self.lay_out(gram, penalty.copy())
        self.shared, self.products, self.y_scales, self.varies = penalty, xy, y_scales, varies
        self.tol, self.max_iter, self.least_pivot = tol, max_iter, least_pivot

    def solve_targets(
        self, const double[::1] alphas, const double[:, ::1] starts, double[:, :, ::1] coefs, double[:, ::1] gaps,
        Py_ssize_t[:, ::1] iterations, Py_ssize_t first, Py_ssize_t last,
    ):
        """Fills in targets first to last, with unit coefficients times the target's norm. `starts` may be None.

        Returns the target and the position of each path's first solution that is not certified. The path ends there.
        """
        cdef Py_ssize_t a, t
        cdef double scale
        cdef bint is_warm = starts is not None
        unfinished = []
        with nogil:
            for t in range(first, last):
                scale = self.y_scales[t] or 1.0
                self.penalty.rescale(self.shared, scale)
                self.begin(&self.products[t, 0], &starts[t, 0] if is_warm else NULL)
                for a in range(alphas.shape[0]):
                    if not self.solve_and_certify(&alphas[0], a, t, &iterations[t, a], &gaps[t, a]):
                        with gil:
                            unfinished.append((t, a))
                        break
                    self.penalty.scale_back(self.shared, scale, self.coef, &coefs[t, a, 0])
        return unfinished

    cdef int solve_and_certify(
        self, const double* alphas, Py_ssize_t a, Py_ssize_t target, Py_ssize_t* iterations, double* gap
    ) except -1 nogil:
        """By the driver's test, on a gradient that is formed anew from the coefficients."""
        cdef double alpha = alphas[a]
        cdef bint can_move = self.y_scales[target] != 0 or self.penalty.is_bounded
        if is_beyond_float64(self.coef, self.size):
            return False
        iterations[0] = self.solve_next(alphas, a, self.max_iter)
        if self.smallest_pivot() < self.least_pivot:
            return False
        if not self.is_measured:
            self.compute_gradient()
        self.token.check((20.0 + self.factor.size) * self.size)
        cdef double rss = 1 - dot(self.coef, self.xy, self.size) - dot(self.coef, self.gradient, self.size)
        gap[0] = self.penalty.gap(alpha, self.coef, self.gradient, max(rss, 0.0))
        if can_move and self.penalty.doubt(alpha, self.coef, self.size, self.coef, self.gradient, &self.varies[0]):
            return False
        return gap[0] <= self.tol
