"""Subtracting from each column, and dividing it, as a scaler does."""

cdef enum:
    SCALE_BATCH = 512

ctypedef fused real_out:
    float
    double


def shift_and_divide(
    Matrix X, const double[::1] shift, const double[::1] scale, real_out[:, :] out, Py_ssize_t start, Py_ssize_t stop
):
    """out = (X − shift)/scale in float64, on some rows. Returns whether X holds an infinity there."""
    cdef Rows rows = Rows(start, stop - start, NULL)
    cdef bint by_rows = X.n_contiguous == X.n_columns >= STRIP and out.strides[1] == sizeof(real_out)
    cdef bint single = by_rows and X.blocks[0].itemsize == sizeof(float)
    cdef Py_ssize_t i, j, width = X.n_columns
    cdef const char* row
    cdef int64_t infinite = 0
    with nogil:
        if by_rows:
            for i in range(start, stop):
                row = X.columns[0].data + i * X.columns[0].stride
                if single:
                    infinite |= scale_run(<const float*>row, &shift[0], &scale[0], 1, width, &out[i, 0], 1)
                else:
                    infinite |= scale_run(<const double*>row, &shift[0], &scale[0], 1, width, &out[i, 0], 1)
        else:
            for j in range(width):
                infinite |= scale_column(X, j, rows, shift[j], scale[j], &out[0, j], out.strides[0] // sizeof(real_out))
    return infinite != 0


cdef inline int64_t scale_run(
    const real* values,
    const double* shift,
    const double* scale,
    Py_ssize_t step,
    Py_ssize_t count,
    real_out* out,
    Py_ssize_t out_step,
) noexcept nogil:
    """`step` is 1 along a row, where each value has its own shift and scale, and 0 along a column."""
    cdef Py_ssize_t i
    cdef int64_t infinite = 0
    for i in range(count):
        infinite |= fabs(values[i]) == INFINITY
        out[i * out_step] = <real_out>((values[i] - shift[i * step]) / scale[i * step])
    return infinite


cdef int64_t scale_column(
    Matrix X, Py_ssize_t column, Rows rows, double shift, double scale, real_out* out, Py_ssize_t out_step
) noexcept nogil:
    cdef double[SCALE_BATCH] buffer
    cdef const double* values
    cdef Py_ssize_t offset = 0
    cdef int64_t infinite = 0
    cdef Rows batch
    while offset < rows.count:
        batch = part_of(rows, offset, SCALE_BATCH)
        values = X.read(column, batch, buffer)
        infinite |= scale_run(values, &shift, &scale, 0, batch.count, out + batch.start * out_step, out_step)
        offset += SCALE_BATCH
    return infinite
