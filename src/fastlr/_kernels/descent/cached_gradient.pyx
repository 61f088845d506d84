"""The per-sample loop of full-batch descent, for data that fits in the cache.

There the cost is in instructions and not in memory, so the rows are packed once with a sample in each lane. No lanes
then have to be summed or left empty within an epoch.
"""

cdef enum:
    ERROR_VECTORS = 8  # vectors of errors that stay in registers


cdef class CachedGradient(Gradient):
    """The sums over dense [X, y, weights], with `shift` subtracted from [X, y] and the weights times `weight_scale`."""

    cdef Arena arena
    cdef double* totals
    cdef double* batches
    cdef Py_ssize_t n_batches

    def __init__(self, Matrix sample, double weight_scale, const double[::1] shift):
        cdef Py_ssize_t i, j, batch, height = ERROR_VECTORS * LANES, last = sample.n_columns - 1
        self.size, self.n_batches = sample.n_columns, (sample.n_rows + height - 1) // height
        self.arena = new_arena()
        self.totals = self.arena.doubles(self.size * LANES)
        self.batches = self.arena.doubles(self.size * self.n_batches * height)
        cdef double* target = self.batches
        cdef const double* values
        cdef double offset, scale
        cdef Rows rows
        for batch in range(self.n_batches):
            rows = part_of(Rows(0, sample.n_rows, NULL), batch * height, height)
            for j in range(self.size):
                values = sample.read(j, rows, target)
                offset, scale = 0.0 if shift is None or j == last else shift[j], weight_scale if j == last else 1.0
                for i in range(rows.count):
                    target[i] = (values[i] - offset) * scale
                target += height

    cdef int evaluate(self, const double* point, double* sums) except -1 nogil:
        cdef Py_ssize_t j, batch, p = self.size - 2
        memset(self.totals, 0, self.size * LANES * sizeof(double))
        for batch in range(self.n_batches):
            add_packed_rows(self.batches + batch * self.size * ERROR_VECTORS * LANES, p, point, self.totals)
        for j in range(self.size):
            sums[j] = lane_sum(load(self.totals + j * LANES))
        return 0


cdef inline void add_packed_rows(
    const double* columns, Py_ssize_t p, const double* point, double* totals
) noexcept nogil:
    cdef vec[ERROR_VECTORS] errors
    cdef vec[2] sums
    cdef vec weighted
    cdef Py_ssize_t j
    cdef int k
    for k in range(ERROR_VECTORS):
        errors[k] = splat(point[p + 1])
    for j in range(p + 1):
        for k in range(ERROR_VECTORS):
            errors[k] = fmadd(load(columns + (j * ERROR_VECTORS + k) * LANES), splat(point[j]), errors[k])
    sums[0], sums[1] = load(totals + p * LANES), load(totals + (p + 1) * LANES)
    for k in range(ERROR_VECTORS):
        weighted = errors[k] * load(columns + ((p + 1) * ERROR_VECTORS + k) * LANES)
        sums[0], sums[1], errors[k] = fmadd(weighted, errors[k], sums[0]), sums[1] + weighted, weighted
    store(totals + p * LANES, sums[0])
    store(totals + (p + 1) * LANES, sums[1])
    for j in range(p):
        sums[0], sums[1] = load(totals + j * LANES), splat(0.0)
        for k in range(ERROR_VECTORS):
            sums[k % 2] = fmadd(load(columns + (j * ERROR_VECTORS + k) * LANES), errors[k], sums[k % 2])
        store(totals + j * LANES, sums[0] + sums[1])
