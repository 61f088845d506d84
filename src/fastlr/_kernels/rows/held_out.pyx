"""Held-out errors of ridge regression for many targets and penalties, as quadratic forms in a fold's moments.

At penalty a, a target's coefficients are basis·u with u = filters[a]·z, where z = basisᵀ·(its training products).
With d = basisᵀ·(its held-out products) and H = basisᵀ·(the held-out Gram matrix)·basis, the fit changes the target's
sum of squares by uᵀ(H·u − 2·d).
"""


cdef class HeldOutForms:
    """`trained` and `tested` have a row of products with the features for each target. `filters` is (penalties, rank).

    Each row of `vectors` asks for one more result: the first is multiplied with u, and the second with u².
    """

    cdef Projection trained, tested
    cdef const double[:, :, ::1] form
    cdef const double[:, ::1] filters, vectors

    def __init__(self, Matrix trained, Matrix tested, basis, form, filters, vectors):
        shift, offset = np.zeros(len(basis)), np.zeros(len(form))
        self.trained, self.tested = Projection(trained, shift, offset, basis), Projection(tested, shift, offset, basis)
        # H is symmetric, so one triangle gives the form at half the cost.
        self.form = in_strips(np.triu(form) + np.triu(form, 1))
        self.filters, self.vectors = np.ascontiguousarray(filters), np.ascontiguousarray(vectors)

    def fill(self, double[:, :, ::1] out, Py_ssize_t start, Py_ssize_t stop):
        """Writes the change and the two further results to out[:, penalty, start:stop]."""
        cdef Py_ssize_t a, i, k, strip, done = 0, rank = self.filters.shape[1]
        arena = new_arena()
        cdef ProjectionWork training = self.trained.new_work_space(arena), testing = self.tested.new_work_space(arena)
        cdef double* u = arena.doubles(padded(rank) * ROW_BLOCK)
        cdef double[STRIP * ROW_BLOCK] products
        cdef double[3][ROW_BLOCK] totals
        cdef const double* z
        cdef const double* d
        cdef Rows targets = Rows(start, stop - start, NULL), block, following
        with nogil:
            while done < targets.count:
                block, following = part_of(targets, done, ROW_BLOCK), part_of(targets, done + ROW_BLOCK, ROW_BLOCK)
                z, d = self.trained.project(block, following, training), self.tested.project(block, following, testing)
                for a in range(self.filters.shape[0]):
                    memset(totals, 0, sizeof(totals))
                    for strip in range(self.form.shape[0]):
                        k = strip * STRIP
                        scale_lines(z + k * ROW_BLOCK, &self.filters[a, k], min(STRIP, rank - k), u + k * ROW_BLOCK)
                        for i in range(STRIP * ROW_BLOCK):
                            products[i] = -2 * d[k * ROW_BLOCK + i]
                        add_products(
                            strip_panel(&self.form[strip, 0, 0], rank), row_panel(u), min(k + STRIP, rank),
                            Region(0, STRIP, 0, ROW_BLOCK, False), 1.0, products, ROW_BLOCK, no_lookahead(),
                        )
                        self.add_strip(k, min(STRIP, rank - k), u + k * ROW_BLOCK, products, &totals[0][0])
                    for k in range(3):
                        memcpy(&out[k, a, block.start], totals[k], block.count * sizeof(double))
                done += ROW_BLOCK

    cdef void add_strip(
        self, Py_ssize_t first, Py_ssize_t count, const double* u, const double* products, double* totals
    ) noexcept nogil:
        cdef Py_ssize_t k, i = 0
        cdef vec change, linear, squared, value
        while i < ROW_BLOCK:
            change, linear, squared = load(totals + i), load(totals + ROW_BLOCK + i), load(totals + 2 * ROW_BLOCK + i)
            for k in range(count):
                value = load(u + k * ROW_BLOCK + i)
                change = fmadd(value, load(products + k * ROW_BLOCK + i), change)
                linear = fmadd(value, splat(self.vectors[0, first + k]), linear)
                squared = fmadd(value * value, splat(self.vectors[1, first + k]), squared)
            store(totals + i, change)
            store(totals + ROW_BLOCK + i, linear)
            store(totals + 2 * ROW_BLOCK + i, squared)
            i += LANES
