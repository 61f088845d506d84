"""Predictions X·coefᵀ + intercept.

No term is ever skipped, so a NaN or an infinity in X reaches the result even under a zero coefficient, and a
finite result proves its row finite.
"""

cdef enum:
    SHARED_CELLS = 1 << 15  # cells that stay in cache from one target to the next
    SMALL_WORK = 1 << 16  # products that take too little time to be worth releasing the GIL
    LONGEST_LIST = 1024

cpdef enum:
    # From this many targets and rows on, tiles beat one dot product for each target, and repay packing coef.
    TILED_TARGETS = 4
    TILED_ROWS = 16

cdef struct Model:
    const double* coef  # one row per target
    const double* intercept
    Py_ssize_t n_features
    Py_ssize_t n_targets


def predict_rows(
    Matrix X,
    const double[:, ::1] coef,
    const double[::1] intercept,
    double[:, ::1] out,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Fills out[start:stop], and tells whether all of it is finite."""
    cdef Model model = Model(&coef[0, 0], &intercept[0], coef.shape[1], coef.shape[0])
    cdef RowBlocks blocks = blocks_to_convert(X)
    cdef bint finite
    with nogil:
        finite = predict_matrix(X, blocks, Rows(start, stop - start, NULL), model, &out[start, 0])
    return finite


def predict_small(X, coef, intercept):
    """The predictions for a plain, small and finite 2-D array; None for any other input."""
    cdef Model model
    cdef double scalar
    cdef cnp.npy_intp[2] shape
    if not (is_plain_array(X, 2) and describe_model(coef, intercept, &scalar, &model)):
        return None
    cdef cnp.ndarray array = <cnp.ndarray>X
    shape[0], shape[1] = cnp.PyArray_DIM(array, 0), model.n_targets
    if cnp.PyArray_DIM(array, 1) != model.n_features:
        return None
    cdef bint is_tiled = model.n_targets >= TILED_TARGETS and shape[0] >= TILED_ROWS
    if not 0 < cnp.PyArray_SIZE(array) <= (16 if is_tiled else 1) * SMALL_WORK // model.n_targets:
        return None
    result = cnp.PyArray_EMPTY(cnp.PyArray_NDIM(<cnp.ndarray>coef), shape, cnp.NPY_DOUBLE, 0)
    cdef double* out = data_of(<cnp.ndarray>result)
    cdef Matrix matrix = Matrix([X])
    cdef Rows rows = Rows(0, shape[0], NULL)
    if is_tiled:
        return result if RowProduct(coef, intercept).multiply(RowBlocks(matrix), rows, out) else None
    return result if predict_matrix(matrix, blocks_to_convert(matrix), rows, model, out) else None


def predict_row(x, coef, intercept):
    """One target's prediction for a finite 1-D float array, list or tuple; None for any other input."""
    cdef Model model
    cdef double scalar, result = NAN
    if not describe_model(coef, intercept, &scalar, &model) or cnp.PyArray_NDIM(<cnp.ndarray>coef) != 1:
        return None
    if is_plain_array(x, 1):
        result = predict_vector(<cnp.ndarray>x, model)
    else:
        result = predict_sequence(x, model)
    return result if isfinite(result) else None


cdef inline bint is_plain_array(object array, int ndim) noexcept:
    """Whether Matrix can read it. Subclasses may hide a mask, so they take the general route."""
    if not cnp.PyArray_CheckExact(array):
        return False
    cdef int kind = cnp.PyArray_TYPE(<cnp.ndarray>array)
    return (
        kind <= cnp.NPY_DOUBLE
        and cnp.PyArray_NDIM(<cnp.ndarray>array) == ndim
        and cnp.PyArray_ISBEHAVED_RO(<cnp.ndarray>array)
    )


cdef inline const double* doubles_in(object array, int ndim) noexcept:
    """The data of a non-empty, C-ordered float64 array, or NULL."""
    if (
        is_plain_array(array, ndim)
        and cnp.PyArray_TYPE(<cnp.ndarray>array) == cnp.NPY_DOUBLE
        and cnp.PyArray_IS_C_CONTIGUOUS(<cnp.ndarray>array)
        and cnp.PyArray_DIM(<cnp.ndarray>array, 0) > 0
    ):
        return data_of(<cnp.ndarray>array)
    return NULL


cdef inline bint describe_model(object coef, object intercept, double* scalar, Model* model) noexcept:
    """Users may assign anything to a model's attributes, so their types and shapes are checked each time."""
    cdef bint flat = PyFloat_Check(intercept)
    model.coef = doubles_in(coef, 1 if flat else 2)
    model.intercept = <const double*>scalar if flat else doubles_in(intercept, 1)
    if not (model.coef and model.intercept):
        return False
    model.n_features = cnp.PyArray_DIM(<cnp.ndarray>coef, 0 if flat else 1)
    model.n_targets = 1 if flat else cnp.PyArray_DIM(<cnp.ndarray>coef, 0)
    if flat:
        scalar[0] = PyFloat_AS_DOUBLE(intercept)
    return flat or cnp.PyArray_DIM(<cnp.ndarray>intercept, 0) == model.n_targets


cdef inline double predict_vector(cnp.ndarray x, Model model) noexcept:
    cdef double result = NAN
    cdef const char* data = cnp.PyArray_BYTES(x)
    cdef Py_ssize_t j, stride = cnp.PyArray_STRIDE(x, 0)
    cdef int kind = cnp.PyArray_TYPE(x)
    if cnp.PyArray_DIM(x, 0) != model.n_features:
        return NAN
    if kind == cnp.NPY_DOUBLE and stride == sizeof(double):
        dot_rows(<const double*>data, 0, 1, model, &result, 0)
    elif kind == cnp.NPY_FLOAT and stride == sizeof(float):
        dot_rows(<const float*>data, 0, 1, model, &result, 0)
    elif kind == cnp.NPY_DOUBLE:
        result = model.intercept[0]
        for j in range(model.n_features):
            result += (<const double*>(data + j * stride))[0] * model.coef[j]
    return result


cdef double predict_sequence(object x, Model model) noexcept:
    cdef double[LONGEST_LIST] row
    cdef double result
    if model.n_features > LONGEST_LIST or not read_numbers(x, model.n_features, row):
        return NAN
    dot_rows(<const double*>row, 0, 1, model, &result, 0)
    return result


cdef inline RowBlocks blocks_to_convert(Matrix X):
    """For rows of integers or booleans, which convert far faster along their memory than column by column."""
    return RowBlocks(X) if not X.n_contiguous and X.n_columns <= BLOCK_CELLS and is_flat(X) else None


cdef bint predict_matrix(Matrix X, RowBlocks blocks, Rows rows, Model model, double* out) noexcept nogil:
    cdef Py_ssize_t target, offset = 0, step = rows.count
    cdef Model single = model
    cdef Rows batch
    cdef double* first
    cdef const double* converted = NULL
    if blocks is not None:
        step = blocks.height
    elif not (X.n_sparse or X.n_contiguous == X.n_columns):
        step = COLUMN_BATCH
    elif model.n_targets > 1:
        step = COLUMN_BATCH if X.n_sparse else max(<Py_ssize_t>STREAMS, SHARED_CELLS // X.n_columns)
    while offset < rows.count:
        batch = part_of(rows, offset, step)
        if blocks is not None:
            converted = blocks.read(batch)
        for target in range(model.n_targets):
            single.coef, single.intercept = model.coef + target * model.n_features, model.intercept + target
            first = out + offset * model.n_targets + target
            if converted:
                predict_by_rows(converted, blocks.stride * sizeof(double), Rows(0, batch.count, NULL), single, first)
            elif X.n_sparse:
                predict_sparse(&X.sparse, batch, single, first)
            elif X.n_contiguous < X.n_columns:
                predict_by_columns(X, batch, single, first)
            elif X.columns[0].kind == cnp.NPY_DOUBLE:
                predict_by_rows(<const double*>X.columns[0].data, X.columns[0].stride, batch, single, first)
            else:
                predict_by_rows(<const float*>X.columns[0].data, X.columns[0].stride, batch, single, first)
        offset += step
    return all_finite(out, rows.count * model.n_targets)


cdef void predict_by_rows(
    const real* first, Py_ssize_t stride, Rows rows, Model model, double* out
) noexcept nogil:
    """Rows that lie far apart go together, as separate streams from memory."""
    cdef const char* start = <const char*>first + rows.start * stride
    cdef Py_ssize_t i, apart = rows.count // STREAMS, spacing = model.n_targets
    for i in range(apart):
        dot_rows(
            <const real*>(start + i * stride), apart * stride, STREAMS, model, out + i * spacing, apart * spacing
        )
    for i in range(apart * STREAMS, rows.count):
        dot_rows(<const real*>(start + i * stride), 0, 1, model, out + i * spacing, 0)


cdef inline void dot_rows(
    const real* first, Py_ssize_t stride, int count, Model model, double* out, Py_ssize_t out_step
) noexcept nogil:
    """out = rows @ coef + intercept, for `count` rows that lie `stride` bytes apart."""
    cdef vec[STREAMS] sums
    cdef (const real*)[STREAMS] rows
    cdef Py_ssize_t j = 0
    cdef int k, tail = model.n_features % LANES
    for k in range(count):
        rows[k] = <const real*>(<const char*>first + k * stride)
        sums[k] = splat(0.0)
    while j + LANES <= model.n_features:
        for k in range(count):
            prefetch(<const char*>(rows[k] + j) + <int>PREFETCH_BYTES)
            sums[k] = fmadd(load_real(rows[k] + j), load(model.coef + j), sums[k])
        j += LANES
    if tail:
        for k in range(count):
            prefetch(<const char*>(rows[k] + j) + <int>PREFETCH_BYTES)
            sums[k] = fmadd(load_first_real(rows[k] + j, tail), load_first(model.coef + j, tail), sums[k])
    for k in range(count):
        out[k * out_step] = lane_sum(sums[k]) + model.intercept[0]


cdef void predict_by_columns(Matrix X, Rows rows, Model model, double* out) noexcept nogil:
    cdef double[COLUMN_BATCH] sums
    cdef Py_ssize_t i
    memset(sums, 0, padded(rows.count) * sizeof(double))
    multiply_columns(X, 0, X.n_columns, rows, ColumnProduct(NULL, model.coef, &sums[0]), False)
    for i in range(rows.count):
        out[i * model.n_targets] = sums[i] + model.intercept[0]


cdef void predict_sparse(const Compressed* X, Rows rows, Model model, double* out) noexcept nogil:
    cdef Py_ssize_t i, entry
    cdef double total
    for i in range(rows.count):
        total = 0.0
        for entry in range(sparse_start(X, rows.start + i), sparse_start(X, rows.start + i + 1)):
            total += X.values[entry] * model.coef[sparse_column(X, entry)]
        out[i * model.n_targets] = total + model.intercept[0]
