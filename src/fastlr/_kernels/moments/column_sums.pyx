"""The sums behind each column's weighted mean and variance.

With d = x - shift, the sums are the four rows Σw, Σw·d, Σw·d² and max √w·|d|. Where `skips_nan` is set, a NaN
has weight 0; otherwise it spoils its column's sums.
"""

cdef enum:
    SUMS_BATCH = 1024

cdef enum:
    WEIGHT
    SUM
    SQUARES
    PEAK

# A pass is repeated from the mean if centring afterwards would cancel more of the squares than this.
cdef double VARIANCE_CANCELLATION = 64.0
cdef double LARGEST_SAFE = 2.0 ** 300
cdef double[8] ONES = [1, 1, 1, 1, 1, 1, 1, 1]

cdef struct WeightedRows:
    Rows rows
    const double* weights
    const double* roots
    bint skips_nan


def dense_sums(
    Matrix X, Matrix weights, const double[::1] shift, bint skips_nan,
    Py_ssize_t start, Py_ssize_t stop, Py_ssize_t left, Py_ssize_t right,
):
    """The sums of rows start to stop and columns left to right. `weights` may be None."""
    result = np.zeros((4, right - left + <int>STRIP))
    cdef double[:, ::1] sums = result
    cdef double[SUMS_BATCH] buffer, weight_buffer, roots
    cdef WeightedRows batch = WeightedRows(Rows(start, 0, NULL), &roots[0], &roots[0], skips_nan)
    cdef Py_ssize_t i, j, offset = 0, spacing = sums.shape[1], joined = max(left, min(right, X.n_contiguous))
    with nogil:
        for i in range(min(<Py_ssize_t>SUMS_BATCH, stop - start)):
            roots[i] = 1.0
        while start + offset < stop:
            batch.rows = part_of(Rows(start, stop - start, NULL), offset, SUMS_BATCH)
            if weights is not None:
                batch.weights = weights.read(0, batch.rows, weight_buffer)
                for i in range(batch.rows.count):
                    roots[i] = sqrt(batch.weights[i])
            if joined > left and X.columns[0].kind == cnp.NPY_DOUBLE:
                sum_by_rows(
                    <const double*>X.columns[left].data, X.columns[0].stride, joined - left, batch, &shift[left],
                    &sums[0, 0], spacing,
                )
            elif joined > left:
                sum_by_rows(
                    <const float*>X.columns[left].data, X.columns[0].stride, joined - left, batch, &shift[left],
                    &sums[0, 0], spacing,
                )
            for j in range(joined, right):
                sum_column(X.read(j, batch.rows, buffer), batch, shift[j], &sums[0, j - left], spacing)
            offset += SUMS_BATCH
    return result[:, :right - left]


cdef inline void add_term(vec deviation, vec weight, vec root, bint skips_nan, vec* sums) noexcept nogil:
    if skips_nan:
        weight = where_at_least(deviation, deviation, weight)
        deviation = where_at_least(deviation, deviation, deviation)
    cdef vec term = deviation * root
    sums[<int>WEIGHT] = sums[<int>WEIGHT] + weight
    sums[<int>SUM] = fmadd(weight, deviation, sums[<int>SUM])
    sums[<int>SQUARES] = fmadd(term, term, sums[<int>SQUARES])
    sums[<int>PEAK] = vmax(vabs(term), sums[<int>PEAK])


cdef void sum_by_rows(
    const real* first, Py_ssize_t stride, Py_ssize_t width, WeightedRows batch, const double* shift, double* sums,
    Py_ssize_t spacing,
) noexcept nogil:
    """Rows that lie far apart go together, as separate streams from memory."""
    cdef Py_ssize_t i, apart = batch.rows.count // STREAMS
    first = <const real*>(<const char*>first + batch.rows.start * stride)
    for i in range(apart):
        sum_some_rows(first, stride, width, batch, i, apart, STREAMS, shift, sums, spacing)
    for i in range(apart * STREAMS, batch.rows.count):
        sum_some_rows(first, stride, width, batch, i, 0, 1, shift, sums, spacing)


cdef inline void sum_some_rows(
    const real* first, Py_ssize_t stride, Py_ssize_t width, WeightedRows batch, Py_ssize_t row, Py_ssize_t apart,
    int count, const double* shift, double* sums, Py_ssize_t spacing,
) noexcept nogil:
    cdef Py_ssize_t i, j = 0
    cdef const real* source
    cdef vec[4] totals
    cdef vec origin
    cdef int k, lanes
    while j < width:
        lanes = <int>min(width - j, <Py_ssize_t>LANES)
        origin = load_first(shift + j, lanes)
        for k in range(4):
            totals[k] = load(sums + k * spacing + j)
        for k in range(count):
            i = row + k * apart
            source = <const real*>(<const char*>(first + j) + i * stride)
            prefetch(<const char*>source + <int>PREFETCH_BYTES)
            add_term(
                load_first_real(source, lanes) - origin, load_first(ONES, lanes) * splat(batch.weights[i]),
                splat(batch.roots[i]), batch.skips_nan, totals,
            )
        for k in range(4):
            store(sums + k * spacing + j, totals[k])
        j += LANES


cdef void sum_column(
    const double* values, WeightedRows batch, double shift, double* sums, Py_ssize_t spacing
) noexcept nogil:
    cdef vec[4] totals
    cdef Py_ssize_t i = 0, count = batch.rows.count
    cdef int k, tail = count % LANES
    for k in range(4):
        totals[k] = splat(0.0)
    while i + LANES <= count:
        prefetch(values + count + i)
        add_term(
            load(values + i) - splat(shift), load(batch.weights + i), load(batch.roots + i), batch.skips_nan, totals
        )
        i += LANES
    add_term(
        load_first(values + i, tail) - splat(shift), load_first(batch.weights + i, tail),
        load_first(batch.roots + i, tail), batch.skips_nan, totals,
    )
    for k in range(3):
        sums[k * spacing] += lane_sum(totals[k])
    for k in range(LANES):
        sums[PEAK * spacing] = max(sums[PEAK * spacing], lane(totals[<int>PEAK], k))


cdef struct EntrySums:
    double weight, total, squares, peak
    double n_entries, entry_weight  # of the entries of positive weight, NaN included


def sparse_sums(
    const double[::1] values, const sparse_index[::1] indices, const sparse_index[::1] starts, bint by_rows,
    const double[::1] weights, const double[::1] shift, const double[::1] factors, bint skips_nan,
    double n_rows, double total_weight,
):
    """The sums of a CSR (`by_rows`) or CSC matrix times `factors`, which has `n_rows` rows of positive weight.

    `starts` may be a slice, for some rows of a CSR matrix. The `weights` are then those of these rows.
    """
    cdef Py_ssize_t line, entry, j, p = shift.shape[0]
    arena = new_arena()
    cdef EntrySums* columns = <EntrySums*>arena.zeros(p, sizeof(EntrySums))
    cdef EntrySums column
    cdef const double[::1] roots = None if weights is None else np.sqrt(weights)
    cdef bint is_weighted = weights is not None
    cdef bint is_plain = by_rows and len(values) and not (is_weighted or skips_nan)
    cdef double weight = 1.0, root = 1.0
    result = np.empty((4, p))
    cdef double[:, ::1] sums = result
    with nogil:
        for j in range(p):
            is_plain = is_plain and shift[j] == 0 and factors[j] == 1
        if is_plain:
            add_plain_entries(&indices[0], &values[0], starts[0], starts[starts.shape[0] - 1], columns, p)
        for line in range(0 if is_plain else starts.shape[0] - 1):
            if by_rows:
                if is_weighted:
                    weight, root = weights[line], roots[line]
                for entry in range(starts[line], starts[line + 1]):
                    j = indices[entry]
                    add_entry(columns + j, values[entry] * factors[j] - shift[j], weight, root, skips_nan)
            else:
                column = columns[line]
                for entry in range(starts[line], starts[line + 1]):
                    if is_weighted:
                        weight, root = weights[indices[entry]], roots[indices[entry]]
                    add_entry(&column, values[entry] * factors[line] - shift[line], weight, root, skips_nan)
                columns[line] = column
        for j in range(p):
            column = columns[j]
            # Going by the count keeps the rounding of the weights from giving zeros to a column that has none.
            weight = max(total_weight - column.entry_weight, 0.0) if column.n_entries < n_rows else 0.0
            sums[<int>WEIGHT, j] = column.weight + weight
            sums[<int>SUM, j] = column.total - weight * shift[j]
            sums[<int>SQUARES, j] = column.squares + weight * shift[j] * shift[j]
            sums[<int>PEAK, j] = max(column.peak, fabs(shift[j]) * sqrt(min(weight, 1.0)))
    return result


cdef void add_plain_entries(
    const sparse_index* indices, const double* values, Py_ssize_t start, Py_ssize_t stop, EntrySums* columns,
    Py_ssize_t p,
) noexcept nogil:
    """With weights of 1 and no shift, it does not matter which row an entry is in."""
    cdef Py_ssize_t j, entry
    cdef EntrySums* column
    cdef double value
    for entry in range(start, stop):
        column, value = columns + indices[entry], values[entry]
        column.weight += 1.0
        column.total += value
        column.squares += value * value
        column.peak = max(column.peak, fabs(value))
    for j in range(p):
        columns[j].n_entries = columns[j].entry_weight = columns[j].weight


cdef inline void add_entry(
    EntrySums* column, double deviation, double weight, double root, bint skips_nan
) noexcept nogil:
    column.n_entries += weight > 0
    column.entry_weight += weight
    if not (skips_nan and deviation != deviation):
        column.weight += weight
        column.total += weight * deviation
        column.squares += (root * deviation) * (root * deviation)
        column.peak = max(column.peak, fabs(root * deviation))


def centre_column_sums(const double[:, :] sums, double[::1] shift, double[::1] factors, double[:, ::1] statistics):
    """Writes each column's weight, mean in two parts, variance, unit and peak, and says whether they are accurate.

    If not, `shift` and `factors` are left better for another pass.
    """
    cdef Py_ssize_t j
    cdef double weight, offset, variance, peak, unit, rescale
    cdef dd mean
    cdef int exponent
    cdef bint settled = True
    with nogil:
        for j in range(shift.shape[0]):
            weight, peak, unit = sums[<int>WEIGHT, j], sums[<int>PEAK, j], 1 / factors[j]
            offset = sums[<int>SUM, j] / weight
            variance = sums[<int>SQUARES, j] / weight - offset * offset
            variance = 0.0 if variance < 0 else peak if isinf(peak) else variance
            mean = exact_sum(shift[j], offset)
            statistics[0, j], statistics[1, j], statistics[2, j] = weight, mean.hi * unit, mean.lo * unit
            statistics[3, j], statistics[4, j], statistics[5, j] = variance, unit, (peak + fabs(offset)) * unit
            if unit == 1 and (peak > LARGEST_SAFE or 0 < peak < 1 / LARGEST_SAFE):
                frexp(min(peak, 2.0 ** 1000), &exponent)
                rescale = ldexp(1.0, -max(exponent, -1000))
                shift[j], factors[j], settled = shift[j] * rescale, rescale, False
            elif offset * offset > VARIANCE_CANCELLATION * variance and isfinite(offset):
                shift[j], settled = mean.hi, False
    return settled


def squared_errors(Matrix truth, Matrix predicted, Matrix weights):
    """Σw·(truth − predicted)² for each column, and last Σw. `weights` may be None."""
    result = np.zeros(truth.n_columns + 1)
    cdef double[::1] sums = result
    cdef double[SUMS_BATCH] first, second, weight_buffer, ones
    cdef const double* a
    cdef const double* b
    cdef const double* w = &ones[0]
    cdef Py_ssize_t i, j, step = min(truth.n_rows, max(64, SUMS_BATCH * 8 // max(truth.n_columns, 8)))
    cdef Rows rows = Rows(0, step, NULL)
    cdef bint by_rows = has_long_double_rows(truth) and has_long_double_rows(predicted)
    with nogil:
        for i in range(step):
            ones[i] = 1.0
        while rows.count:
            if weights is not None:
                w = weights.read(0, rows, weight_buffer)
            sums[truth.n_columns] += dot(w, ones, rows.count)
            for i in range(rows.count if by_rows else 0):
                a, b = double_row(truth, rows.start + i), double_row(predicted, rows.start + i)
                add_squared_differences(a, b, w[i], &sums[0], truth.n_columns)
            for j in range(0 if by_rows else truth.n_columns):
                a, b = truth.read(j, rows, first), predicted.read(j, rows, second)
                for i in range(rows.count):
                    second[i] = a[i] - b[i]
                    first[i] = second[i] * w[i]
                sums[j] += dot(<const double*>first, second, rows.count)
            rows = part_of(Rows(0, truth.n_rows, NULL), rows.start + step, step)
    return result


cdef inline bint has_long_double_rows(Matrix matrix) noexcept:
    return matrix.n_contiguous == matrix.n_columns >= 2 * STRIP and matrix.columns[0].kind == cnp.NPY_DOUBLE


cdef inline const double* double_row(Matrix matrix, Py_ssize_t row) noexcept nogil:
    return <const double*>(matrix.columns[0].data + row * matrix.columns[0].stride)


cdef inline void add_squared_differences(
    const double* a, const double* b, double weight, double* sums, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        sums[j] += (a[j] - b[j]) * weight * (a[j] - b[j])
