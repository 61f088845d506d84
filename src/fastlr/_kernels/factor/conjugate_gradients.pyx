"""Preconditioned conjugate gradients on (AᵀA + diag(penalty))·u = b (Hestenes and Stiefel).

The caller multiplies `direction` by AᵀA, on any threads, and then calls `advance`.
"""


cdef class ConjugateGradients:
    """Improves `solution` in place, given its `gradient`, b less the left-hand side, which it keeps up to date.

    `metric` weighs the gradient's squares in the norm that `advance` reports.
    """

    cdef readonly cnp.ndarray direction
    cdef double[::1] solution, gradient
    cdef const double[::1] preconditioner, penalty, metric
    cdef double energy  # Σ preconditioner·gradient²

    def __init__(self, solution, gradient, preconditioner, penalty, metric):
        self.solution, self.gradient = solution, gradient
        self.preconditioner, self.penalty, self.metric = preconditioner, penalty, metric
        self.direction = gradient * preconditioner
        self.energy = dot(&self.gradient[0], data_of(self.direction), self.gradient.shape[0])

    def advance(self, double[:, ::1] products):
        """Takes a step, given rows that add up to AᵀA·direction, which it spoils.

        Returns the norm of the new gradient, or 0 if rounding allows no further step.
        """
        cdef Py_ssize_t j, piece, p = self.gradient.shape[0]
        cdef double* product = &products[0, 0]
        cdef double* direction = data_of(self.direction)
        cdef double* gradient = &self.gradient[0]
        cdef const double* penalty = &self.penalty[0]
        cdef double curvature, ratio, square = 0.0
        with nogil:
            for piece in range(1, products.shape[0]):
                axpy(1.0, &products[piece, 0], product, p)
            for j in range(p):
                product[j] += penalty[j] * direction[j]
            curvature = dot(direction, product, p)
            if curvature > 0 and self.energy > 0:
                axpy(self.energy / curvature, direction, &self.solution[0], p)
                axpy(-self.energy / curvature, product, gradient, p)
                square = weighted_square(gradient, &self.metric[0], product, p)
                ratio = weighted_square(gradient, &self.preconditioner[0], product, p) / self.energy
                self.energy *= ratio
                for j in range(p):
                    direction[j] = product[j] + ratio * direction[j]
        return sqrt(square)


cdef inline double weighted_square(
    const double* values, const double* weights, double* weighted, Py_ssize_t count
) noexcept nogil:
    """Σ weights·values², leaving weights·values in `weighted`."""
    cdef Py_ssize_t j
    for j in range(count):
        weighted[j] = weights[j] * values[j]
    return dot(weighted, values, count)
