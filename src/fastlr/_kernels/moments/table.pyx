"""Tables of moments: their layout, merging them, and evaluating a fit on them.

A table is two planes (hi, lo) of shape (features + 2, columns + 1).

The columns are the features, then the targets. Row i holds the centred cross-products of feature i with
every column. The next row holds the means and, last, the total weight. The final row holds each column's
centred sum of squares and, last, the sum of the logarithms of the positive weights.
"""

cdef extern from "<fenv.h>" nogil:
    enum: FE_UNDERFLOW
    int feclearexcept(int flags)
    int fetestexcept(int flags)

cdef enum:
    BAND = 32  # rows that are mirrored together, while they are in the cache

cdef struct Table:
    Planes cells
    Py_ssize_t features
    Py_ssize_t columns

# Below this share of its terms, a sum of squared residuals has lost too many digits in float64.
cdef double CLOSE_FIT = 1e-4


cdef inline Py_ssize_t plane_size(Py_ssize_t features, Py_ssize_t columns) noexcept nogil:
    return (features + 2) * (columns + 1)


cdef inline Table table_at(double* memory, Py_ssize_t features, Py_ssize_t columns) noexcept nogil:
    return Table(Planes(memory, memory + plane_size(features, columns)), features, columns)


cdef inline Planes products(Table table, Py_ssize_t feature) noexcept nogil:
    return advanced(table.cells, feature * (table.columns + 1))


cdef inline Planes means(Table table) noexcept nogil:
    return products(table, table.features)


cdef inline Planes squares(Table table) noexcept nogil:
    return products(table, table.features + 1)


cdef inline dd weight(Table table) noexcept nogil:
    return get(means(table), table.columns)


cdef inline double* log_weight(Table table) noexcept nogil:
    return squares(table).hi + table.columns


cdef inline double noise_level(double offset, double spread, double rounding) noexcept nogil:
    """The size below which a change to a column means nothing: its input's rounding, and that of arithmetic on it."""
    # Arithmetic is seldom done in float16, so its values are off by one rounding, which is half their spacing.
    rounding = min(rounding, 1.0 / 2048)
    return (rounding + DBL_EPSILON) * offset + (rounding + 64 * DBL_EPSILON) * spread


cdef inline double column_noise(Table table, Py_ssize_t column, double rounding) noexcept nogil:
    cdef double centred = sqrt(max(squares(table).hi[column], 0.0))
    return noise_level(fabs(means(table).hi[column]) * sqrt(weight(table).hi), centred, rounding)


cdef inline bint varies(Table table, Py_ssize_t column) noexcept nogil:
    return sqrt(squares(table).hi[column]) > column_noise(table, column, DBL_EPSILON)


cdef inline void copy_table(Table target, Table source) noexcept nogil:
    memcpy(target.cells.hi, source.cells.hi, 2 * plane_size(source.features, source.columns) * sizeof(double))


cdef inline void penalise(Table table, Py_ssize_t feature, double amount) noexcept nogil:
    put(squares(table), feature, add(get(squares(table), feature), widen(amount)))
    put(products(table, feature), feature, get(squares(table), feature))


cdef inline bint has_underflowed() noexcept nogil:
    """Squares that vanish leave no trace in the sums, but they do in the processor's flags."""
    return fetestexcept(FE_UNDERFLOW) != 0


cdef inline void watch_underflow() noexcept nogil:
    if has_underflowed():
        feclearexcept(FE_UNDERFLOW)


cdef Table as_table(cnp.ndarray array) except *:
    if not (
        cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE
        and cnp.PyArray_ISCARRAY_RO(array)
        and cnp.PyArray_NDIM(array) == 3
        and cnp.PyArray_DIM(array, 0) == 2
        and 3 <= cnp.PyArray_DIM(array, 1) <= cnp.PyArray_DIM(array, 2)
    ):
        raise ValueError("This array is not a table of moments.")
    return table_at(data_of(array), cnp.PyArray_DIM(array, 1) - 2, cnp.PyArray_DIM(array, 2) - 1)


cdef cnp.ndarray new_table(Py_ssize_t features, Py_ssize_t columns):
    cdef cnp.npy_intp[3] shape = [2, features + 2, columns + 1]
    return cnp.PyArray_ZEROS(3, shape, cnp.NPY_DOUBLE, 0)


cdef void mirror(Table table) noexcept nogil:
    """Copies the features' cross-products from above the diagonal to below it."""
    cdef Py_ssize_t top = 0
    while top < table.features:
        mirror_band(table, top, min(top + BAND, table.features))
        top += BAND


cdef void mirror_band(Table table, Py_ssize_t top, Py_ssize_t bottom) noexcept nogil:
    """`mirror` for what lies above the diagonal in these rows, a square of LANES rows at a time."""
    cdef Py_ssize_t i, j, done, stride = table.columns + 1, left = top
    cdef Planes source, target
    while left < table.features:
        done = top
        while done + LANES <= min(left, bottom) and left + LANES <= table.features:
            source, target = advanced(products(table, done), left), advanced(products(table, left), done)
            transpose_square(source.hi, stride, target.hi, stride)
            transpose_square(source.lo, stride, target.lo, stride)
            done += LANES
        for j in range(left, min(left + LANES, table.features)):
            for i in range(done, min(j, bottom)):
                put(products(table, j), i, get(products(table, i), j))
        left += LANES


def mirror_table(object array):
    cdef Table table = as_table(array)
    with nogil:
        mirror(table)


cdef void merge_tables(Table total, Table part, Planes shifts) noexcept nogil:
    """The pairwise update of Chan, Golub and LeVeque. `shifts` is work space, one number per column."""
    cdef Py_ssize_t i, j, columns = total.columns
    cdef dd combined = add(weight(total), weight(part))
    if weight(part).hi == 0:
        return
    if weight(total).hi == 0:
        copy_table(total, part)
        return
    cdef dd share = divide(weight(part), combined)
    cdef dd spread = multiply(weight(total), share), factor, shift
    cdef Planes target, source
    # Moving the heavier side's mean keeps a light, far-away side from rounding it.
    cdef Planes heavier = means(total)
    if share.hi > 0.5:
        heavier, share = means(part), divide(subtract(widen(0.0), weight(total)), combined)
    for j in range(columns):
        shift = subtract(get(means(part), j), get(means(total), j))
        put(shifts, j, shift)
        put(means(total), j, multiply_add(share, shift, get(heavier, j)))
        factor = add(get(squares(total), j), get(squares(part), j))
        put(squares(total), j, multiply_add(multiply(spread, shift), shift, factor))
    put(means(total), columns, combined)
    log_weight(total)[0] += log_weight(part)[0]
    for i in range(total.features):
        target, source = products(total, i), products(part, i)
        for j in range(columns):
            put(target, j, add(get(target, j), get(source, j)))
        add_multiple(multiply(spread, get(shifts, i)), shifts, target, columns)


def merge_into(cnp.ndarray total, cnp.ndarray part):
    """Adds the rows behind `part` to `total`, in place."""
    cdef Table target = as_table(total), source = as_table(part)
    if target.features != source.features or target.columns != source.columns:
        raise ValueError("Only tables with the same columns can be merged.")
    arena = new_arena()
    cdef Planes shifts = arena.planes(target.columns)
    with nogil:
        merge_tables(target, source, shifts)


def is_in_range(cnp.ndarray array, bint underflowed):
    return in_range(as_table(array), underflowed)


cdef bint in_range(Table table, bint underflowed) noexcept nogil:
    """Whether the table is finite, and so far from the ends of float64 that products of its cells are safe."""
    cdef double total = weight(table).hi, centre, size
    cdef Py_ssize_t j
    if total != 0 and not 1e-40 < total < 1e40:
        return False
    for j in range(table.columns):
        centre, size = fabs(means(table).hi[j]), squares(table).hi[j]
        if not (isfinite(size) and size < 1e180 and centre < 1e70):
            return False
        if size < 1e-180 and centre < 1e-70 and (underflowed or size != 0 or centre != 0):
            return False
    return True


def cells_about_origin(cnp.ndarray array):
    result = array.copy()
    cdef Table table = as_table(result)
    with nogil:
        move_to_origin(table)
    return result


cdef void move_to_origin(Table table) noexcept nogil:
    """Makes it the table of a model without an intercept: plain cross-products, and means of zero."""
    cdef Py_ssize_t j
    cdef dd column_sum
    for j in range(table.columns):
        column_sum = multiply(weight(table), get(means(table), j))
        put(squares(table), j, multiply_add(column_sum, get(means(table), j), get(squares(table), j)))
        if j < table.features:
            add_multiple(column_sum, means(table), products(table, j), table.columns)
    for j in range(table.columns):
        put(means(table), j, widen(0.0))


cdef void scale_weights(Table table, double factor) noexcept nogil:
    """Multiplies every row's weight. The sum of their logarithms is left as it was."""
    cdef Py_ssize_t i, j
    put(means(table), table.columns, multiply(weight(table), widen(factor)))
    for i in range(table.features + 2):
        for j in range(0 if i == table.features else table.columns):
            put(products(table, i), j, multiply(get(products(table, i), j), widen(factor)))


def translate_means(cnp.ndarray array, const double[::1] shift):
    """Adds `shift` to the means of the first columns, in place."""
    cdef Table table = as_table(array)
    cdef Py_ssize_t j
    for j in range(min(shift.shape[0], table.columns)):
        put(means(table), j, add(get(means(table), j), widen(shift[j])))


def centred_norms(cnp.ndarray array):
    """The columns' centred norms, with 0 for a feature that is constant up to rounding."""
    cdef Table table = as_table(array)
    cdef Py_ssize_t j
    result = new_vector(table.columns)
    for j in range(table.columns):
        data_of(result)[j] = sqrt(squares(table).hi[j]) if j >= table.features or varies(table, j) else 0.0
    return result


def noise_levels(const double[:] means, const double[:] spreads, const double[:] rounding=None):
    """The `noise_level` of columns with these means and spreads, taken as float64 unless `rounding` is given."""
    result = np.empty(means.shape[0])
    cdef double[::1] noise = result
    cdef Py_ssize_t j
    for j in range(means.shape[0]):
        noise[j] = noise_level(fabs(means[j]), spreads[j], DBL_EPSILON if rounding is None else rounding[j])
    return result


def with_penalty(cnp.ndarray array, object penalty):
    """A copy with `penalty`, a float or one for each feature, added to the features' sums of squares."""
    result = cnp.PyArray_Copy(array)
    cdef Table table = as_table(result)
    cdef Py_ssize_t j
    cdef const double[::1] amounts
    cdef bint uniform = isinstance(penalty, float)
    if not uniform:
        amounts = penalty
    for j in range(table.features):
        penalise(table, j, <double>penalty if uniform else amounts[j])
    return result


cdef void subtract_products(Table table, Planes coef, Planes rest) noexcept nogil:
    """rest -= XᵀX·coef, in double-double."""
    cdef Multiples multiples
    cdef Py_ssize_t i
    begin_multiples(&multiples, rest, table.features)
    for i in range(table.features):
        if coef.hi[i] != 0:
            queue_multiple(&multiples, negated(get(coef, i)), products(table, i))
    flush_multiples(&multiples)


cdef double squared_residuals(Table table, const double* coef, Py_ssize_t column, double* gradient) noexcept nogil:
    """‖y - X·coef‖² for the centred columns, where y is `column`, or zero if that is negative.

    `gradient` may be NULL, and otherwise gets Xᵀ(y - X·coef).
    """
    cdef Py_ssize_t j, p = table.features
    cdef dd cross = widen(0.0), exact = get(squares(table), column) if column >= 0 else widen(0.0), slope
    cdef double downhill, total = exact.hi, size = exact.hi
    for j in range(p):
        if coef[j] != 0 or gradient:
            if column >= 0:
                cross.hi = products(table, j).hi[column]
            downhill = cross.hi - dot(products(table, j).hi, coef, p)
            total -= coef[j] * (cross.hi + downhill)
            size += coef[j] * squares(table).hi[j] * coef[j]
            if gradient:
                gradient[j] = downhill
    if total >= CLOSE_FIT * size:
        return total
    for j in range(p):
        if coef[j] != 0 or gradient:
            if column >= 0:
                cross = get(products(table, j), column)
            slope = subtract(cross, inner(products(table, j), Planes(<double*>coef, NULL), p))
            exact = multiply_add(widen(-coef[j]), add(cross, slope), exact)
            if gradient:
                gradient[j] = slope.hi
    return 0.0 if exact.hi < 0 else exact.hi


def mean_squared_errors(cnp.ndarray array, const double[:, ::1] coef, const double[:, ::1] point, Py_ssize_t target):
    """The weighted mean squared residual of each row of `coef`, as a quadratic form in the moments.

    Each fit passes through `point`, which has two planes. An intercept would lose the digits of a large offset.
    """
    cdef Table table = as_table(array)
    cdef Py_ssize_t fit, j, p = table.features, column = table.features + target
    arena = new_arena()
    cdef Planes offsets = arena.planes(table.columns)
    errors = np.empty(coef.shape[0])
    cdef double[::1] result = errors
    cdef double bias
    with nogil:
        for j in range(table.columns):
            put(offsets, j, subtract(get(means(table), j), dd(point[0, j], point[1, j])))
        for fit in range(coef.shape[0]):
            bias = subtract(inner(offsets, Planes(<double*>&coef[fit, 0], NULL), p), get(offsets, column)).hi
            result[fit] = squared_residuals(table, &coef[fit, 0], column, NULL) / weight(table).hi + bias * bias
    return errors
