"""The product that conjugate gradients take with sparse X, for a few vectors at once."""

SANDWICH_VECTORS = min(<int>LANES, 4)


@cython.final
cdef class SparseSandwich(Gradient):
    """Multiplies by F·Xᵀ·diag(weights)·(X - offset)·F, over rows start to stop of CSR X, where F = diag(factors).

    A point is `count` vectors end to end, and its sums are their products. Each row serves both halves of the product
    while it is in the cache. A column's cells for the two halves lie side by side, so one fetch brings both.
    """

    cdef object owned
    cdef Compressed X
    cdef Rows rows
    cdef const double[::1] weights, offset, factors
    cdef double* cells
    cdef Py_ssize_t count

    def __init__(self, X, weights, offset, factors, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop):
        if not 0 < count <= SANDWICH_VECTORS:
            raise ValueError("A short vector cannot hold so many.")
        arena = new_arena()
        self.owned, self.X = (arena, X.data, X.indices, X.indptr), describe_sparse(X.data, X.indices, X.indptr)
        self.rows, self.weights, self.offset, self.factors = Rows(start, stop - start, NULL), weights, offset, factors
        self.count, self.size = count, count * len(factors)
        self.cells = arena.doubles(len(factors) * (2 if count == 1 else 8))

    cdef int evaluate(self, const double* point, double* sums) except -1 nogil:
        cdef Py_ssize_t j, v, p = self.factors.shape[0], width = 1 if self.count == 1 else 4
        cdef const double* factors = &self.factors[0]
        cdef double* cells = self.cells
        cdef double[4] means
        memset(means, 0, sizeof(means))
        for v in range(self.count):
            for j in range(p):
                sums[j] = point[v * p + j] * factors[j]
                cells[2 * width * j + v], cells[2 * width * j + width + v] = sums[j], 0.0
            means[v] = dot(&self.offset[0], sums, p)
        if self.X.long_indices:
            add_sandwich(<const int64_t*>self.X.indices, self, means)
        else:
            add_sandwich(<const int32_t*>self.X.indices, self, means)
        for v in range(self.count):
            for j in range(p):
                sums[v * p + j] = cells[2 * width * j + width + v] * factors[j]
        return 0


cdef void add_sandwich(const sparse_index* columns, SparseSandwich sandwich, const double* means) noexcept nogil:
    if sandwich.count == 1:
        add_sandwich_rows(columns, sandwich, means, True)
    else:
        add_sandwich_rows(columns, sandwich, means, False)


cdef inline void add_sandwich_rows(
    const sparse_index* columns, SparseSandwich sandwich, const double* means, bint is_single
) noexcept nogil:
    cdef const sparse_index* starts = <const sparse_index*>sandwich.X.starts
    cdef const double* values = sandwich.X.values
    cdef const double* weights = &sandwich.weights[0]
    cdef double* cells = sandwich.cells
    cdef Py_ssize_t row, first, count, width = 1 if is_single else 4
    cdef vec fitted, mean = load_cell(means, is_single)
    for row in range(sandwich.rows.start, sandwich.rows.start + sandwich.rows.count):
        first, count = starts[row], starts[row + 1] - starts[row]
        fitted = gather_line(columns + first, values + first, count, cells, 2 * width, is_single)
        fitted = (fitted - mean) * splat(weights[row])
        scatter_line(columns + first, values + first, count, fitted, cells + width, 2 * width, is_single)
