"""Preconditioned conjugate gradients on (XᵀWX + diag(penalty))·u = b, for sparse X centred implicitly.

An iteration is `multiply` on each piece of the rows, on any threads, and then `advance`.
"""


cdef class Iteration:
    """Improves `solution` in place, given its `gradient`, b less the left-hand side, which it keeps up to date.

    `metric` weighs the gradient's squares in the norm that `advance` reports.
    """

    cdef Matrix X
    cdef const double[::1] weights, offset, penalty, preconditioner, metric
    cdef const Py_ssize_t[::1] edges
    cdef double[::1] solution, gradient, direction
    cdef double[:, ::1] products
    cdef double energy, mean

    def __init__(self, Matrix X, edges, weights, offset, penalty, preconditioner, metric, solution, gradient):
        self.X, self.edges, self.weights, self.offset, self.penalty = X, edges, weights, offset, penalty
        self.preconditioner, self.metric = preconditioner, metric
        self.solution, self.gradient = solution, gradient
        self.direction = gradient * preconditioner
        self.products = np.empty((len(edges) - 1, X.n_columns))
        self.energy = dot(&self.gradient[0], &self.direction[0], X.n_columns)
        self.mean = dot(&self.offset[0], &self.direction[0], X.n_columns)

    def multiply(self, Py_ssize_t piece):
        """One piece's share of XᵀWX·direction. Each row serves both products while it is in the cache."""
        cdef const Compressed* sparse = &self.X.sparse
        with nogil:
            memset(&self.products[piece, 0], 0, self.X.n_columns * sizeof(double))
            if sparse.long_indices:
                multiply_rows(self, piece, <const int64_t*>sparse.starts, <const int64_t*>sparse.indices)
            else:
                multiply_rows(self, piece, <const int32_t*>sparse.starts, <const int32_t*>sparse.indices)

    def advance(self):
        """Takes the step. Returns the norm of the new gradient, or 0 if rounding allows no further step."""
        cdef Py_ssize_t j, piece, p = self.X.n_columns
        cdef double* product = &self.products[0, 0]
        cdef double* direction = &self.direction[0]
        cdef double* gradient = &self.gradient[0]
        cdef const double* penalty = &self.penalty[0]
        cdef double curvature, ratio, square = 0.0
        with nogil:
            for piece in range(1, self.products.shape[0]):
                axpy(1.0, &self.products[piece, 0], product, p)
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
                self.mean = dot(&self.offset[0], direction, p)
        return sqrt(square)


cdef inline double weighted_square(
    const double* values, const double* weights, double* weighted, Py_ssize_t count
) noexcept nogil:
    """Σ weights·values², leaving weights·values in `weighted`."""
    cdef Py_ssize_t j
    for j in range(count):
        weighted[j] = weights[j] * values[j]
    return dot(weighted, values, count)


cdef void multiply_rows(
    Iteration state, Py_ssize_t piece, const sparse_index* starts, const sparse_index* columns
) noexcept nogil:
    cdef const double* values = state.X.sparse.values
    cdef const double* direction = &state.direction[0]
    cdef double* product = &state.products[piece, 0]
    cdef Py_ssize_t row, entry, stop
    cdef double even, odd, fitted
    for row in range(state.edges[piece], state.edges[piece + 1]):
        entry, stop = starts[row], starts[row + 1]
        even, odd = -state.mean, 0.0
        while entry + 1 < stop:
            even += values[entry] * direction[columns[entry]]
            odd += values[entry + 1] * direction[columns[entry + 1]]
            entry += 2
        if entry < stop:
            even += values[entry] * direction[columns[entry]]
        fitted = (even + odd) * state.weights[row]
        for entry in range(starts[row], stop):
            product[columns[entry]] += fitted * values[entry]
