"""A caller's arrays become a table of moments, on one thread."""

# Beyond this, float64 moments leave the coefficients fewer than 13 digits.
cdef double MOST_INFLATION = 1e3


cdef inline Py_ssize_t item_size(const fastlr_array* array) noexcept nogil:
    return sizeof(float) if array.type == FASTLR_FLOAT32 else sizeof(double)


cdef inline double rounding_of(const fastlr_array* array) noexcept nogil:
    return FLT_EPSILON if array.type == FASTLR_FLOAT32 else DBL_EPSILON


cdef int check_array(const fastlr_array* array, ptrdiff_t rows, ptrdiff_t columns) noexcept nogil:
    if not array or (array.type != FASTLR_FLOAT64 and array.type != FASTLR_FLOAT32):
        return FASTLR_BAD_ARGUMENT
    if rows < 0 or array.rows != rows or array.columns != columns:
        return FASTLR_BAD_SHAPE
    cdef size_t steps = (array.row_stride if rows > 1 else 0) | (array.column_stride if columns > 1 else 0)
    if rows and (not array.data or (<size_t>array.data | steps) % item_size(array)):
        return FASTLR_BAD_ARGUMENT
    return FASTLR_OK


cdef int check_rows(
    const fastlr_array* X, const fastlr_array* y, const fastlr_array* weights, ptrdiff_t features, ptrdiff_t targets
) noexcept nogil:
    cdef int status = check_array(X, X.rows if X else 0, features)
    if not status:
        status = check_array(y, X.rows, targets)
    if weights and not status:
        status = check_array(weights, X.rows, 1)
    cdef Py_ssize_t i
    for i in range(X.rows if weights and not status else 0):
        if not 0 <= value_at(weights, i, 0) < INFINITY:
            return FASTLR_BAD_WEIGHT
    return status


cdef inline double value_at(const fastlr_array* array, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    cdef const char* address = <const char*>array.data + row * array.row_stride + column * array.column_stride
    return (<const float*>address)[0] if array.type == FASTLR_FLOAT32 else (<const double*>address)[0]


cdef bint is_finite_array(const fastlr_array* array) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(array.rows):
        for j in range(array.columns):
            if not isfinite(value_at(array, i, j)):
                return False
    return True


cdef void describe_array(const fastlr_array* array, Column* columns) noexcept nogil:
    cdef int kind = cnp.NPY_FLOAT if array.type == FASTLR_FLOAT32 else cnp.NPY_DOUBLE
    cdef Py_ssize_t j
    for j in range(array.columns):
        columns[j] = Column(<const char*>array.data + j * array.column_stride, array.row_stride, kind, 1.0)


cdef void* place_matrix(Arena arena, const fastlr_array* X, const fastlr_array* y) except NULL nogil:
    """The Matrix [X, ones, y], or X alone if y is NULL."""
    cdef void* matrix = place(arena, &BLANK_MATRIX)
    cdef Py_ssize_t count = X.columns + (1 + y.columns if y else 0)
    cdef Column* columns = <Column*>arena.empty(count, sizeof(Column))
    (<Matrix>matrix).n_rows, (<Matrix>matrix).n_columns, (<Matrix>matrix).columns = X.rows, count, columns
    describe_array(X, columns)
    if y:
        columns[X.columns] = Column(<const char*>&ONE, 0, cnp.NPY_DOUBLE, 1.0)
        describe_array(y, columns + X.columns + 1)
    if X.columns > 1 and X.column_stride == item_size(X):
        (<Matrix>matrix).n_contiguous = X.columns
    return matrix


cdef int read_rows(
    Arena arena, const fastlr_array* X, const fastlr_array* y, const fastlr_array* weights, bint exact,
    StoredTable* stored,
) except -1 nogil:
    """The moments of arrays that have passed `check_rows`, summed in float64 or, if `exact`, in double-double."""
    cdef Py_ssize_t j, p = X.columns, columns = p + y.columns
    cdef void* data = place_matrix(arena, X, y)
    cdef void* weighting = place_matrix(arena, weights, NULL) if weights else <void*>None
    take_table(arena, &stored.table, p, columns)
    stored.exponents = <int64_t*>arena.zeros(columns + 1, sizeof(int64_t))
    stored.n_rows = 0
    if not X.rows:
        return FASTLR_OK
    if sum_rows(arena, <Matrix>data, <Matrix>weighting, exact, stored):
        return FASTLR_OK
    if not (is_finite_array(X) and is_finite_array(y)):
        return FASTLR_NOT_FINITE
    (<Matrix>data).n_contiguous = 0  # The loop along rows takes no factors.
    for j in range(columns):
        stored.exponents[j] = unit_of(X if j < p else y, j if j < p else j - p, weights)
        (<Matrix>data).columns[j + (j >= p)].factor = ldexp(1.0, -<int>stored.exponents[j])
    if weights:
        stored.exponents[columns] = unit_of(weights, 0, NULL)
        (<Matrix>weighting).columns[0].factor = ldexp(1.0, -<int>stored.exponents[columns])
    sum_rows(arena, <Matrix>data, <Matrix>weighting, True, stored)
    return FASTLR_OK if all_finite(stored.table.cells.hi, 2 * plane_size(p, columns)) else FASTLR_OVERFLOW


cdef int sum_rows(Arena arena, Matrix data, Matrix weights, bint exact, StoredTable* stored) except -1 nogil:
    """Returns whether the table is in range."""
    cdef size_t mark = arena.used
    cdef Table table = stored.table, part = table
    cdef void* reader = place(arena, &BLANK_ACCUMULATOR)
    borrow_rows(<Accumulator>reader, data, weights)
    (<Accumulator>reader).lay_out(arena, table.features, exact, 1)
    if data.n_rows > LONGEST_RUN:
        take_table(arena, &part, table.features, table.columns)
    (<Accumulator>reader).summarise_runs(Rows(0, data.n_rows, NULL), table, part)
    stored.n_rows, arena.used = (<Accumulator>reader).n_rows, mark
    return in_range(table, (<Accumulator>reader).underflowed)


cdef int read_accurately(
    Arena arena, const fastlr_array* X, const fastlr_array* y, const fastlr_array* weights, StoredTable* stored
) except -1 nogil:
    """Moments that can be merged, and solved at any conditioning."""
    cdef size_t start = arena.used, end
    cdef void* solver
    cdef int status
    if X.rows >= 256 + 16 * X.columns:  # Float64 sums then save more than the elimination that checks them costs.
        status = read_rows(arena, X, y, weights, False, stored)
        end = arena.used
        if status:
            return status
        solver = place_least_norm(arena, stored.table, 0)
        (<LeastNorm>solver).decide(stored.table, NULL, 0)
        if keeps_digits(<LeastNorm>solver, stored.table):
            arena.used = end
            return FASTLR_OK
        arena.used = start
    return read_rows(arena, X, y, weights, True, stored)


cdef bint keeps_digits(Elimination solver, Table table) noexcept nogil:
    """Whether float64 sums were enough: the features that vary are far from dependent, and no fit is too close."""
    cdef Py_ssize_t u, j
    cdef double terms, inflation = 2.0  # 2 + Σ (VIF - 1) bounds the norm of the inverse of the correlations.
    for u in range(table.columns):
        terms = squares(table).hi[solver.places[u].column]
        if u < solver.rank:
            inflation += solver.inverse_diagonal[u] * terms - 1
            continue
        for j in range(solver.rank if u >= table.features else 0):
            terms += solver.coef(u).hi[j] * squares(table).hi[solver.places[j].column] * solver.coef(u).hi[j]
        if terms and (u < table.features or solver.places[u].leftover.hi < CLOSE_FIT * terms):
            return False
    return inflation < MOST_INFLATION


cdef int64_t unit_of(const fastlr_array* array, Py_ssize_t column, const fastlr_array* weights) noexcept nogil:
    """The exponent of a power of two near the largest value in the rows that have weight."""
    cdef double largest = 0.0
    cdef int exponent
    cdef Py_ssize_t i
    for i in range(array.rows):
        if not weights or value_at(weights, i, 0) > 0:
            largest = max(largest, fabs(value_at(array, i, column)))
    frexp(largest, &exponent)
    return max(-1020, min(exponent - 1, 1020))
