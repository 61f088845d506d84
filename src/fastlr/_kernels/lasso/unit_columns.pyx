"""Copies of columns, weighted and scaled to unit norm, and the penalty in those units.

`root_weights` are the square roots of weights that sum to 1.
"""


def copy_columns(
    Matrix matrix, const Py_ssize_t[::1] columns, const double[:, ::1] transform, const double[::1] root_weights,
    double[:, ::1] out, const Py_ssize_t[::1] places, const Py_ssize_t[::1] rows=None,
):
    """out[places[k]] = (column j - transform[0, j] - transform[1, j])·transform[2, j]·root_weights.

    Here j = columns[k]. The two shifts are a mean and what its rounding left. `rows` picks some rows.
    """
    cdef Py_ssize_t i, j, k, n_rows = out.shape[1]
    cdef Rows chosen = Rows(0, n_rows, NULL)
    cdef const double* values
    cdef const double* roots = &root_weights[0]
    cdef double* target
    cdef double shift, remainder, factor
    if rows is not None:
        chosen.index = &rows[0]
    with nogil:
        for k in range(columns.shape[0]):
            j, target = columns[k], &out[places[k], 0]
            shift, remainder, factor = transform[0, j], transform[1, j], transform[2, j]
            values = matrix.read(j, chosen, target)
            for i in range(n_rows):
                target[i] = (values[i] - shift - remainder) * roots[i] * factor


def unit_rates(
    const double[:] x_scale, const double[:] x_std, const double[:] factors, double l1_ratio, double y_scale
):
    """The L1 and L2 rates of a `Penalty`, for columns and a target that were divided by these scales.

    It falls on the coefficients times `x_std`, and is multiplied by the `factors`. Either may be None.
    """
    cdef Py_ssize_t j, size = x_scale.shape[0]
    rates = new_vector(size), new_vector(size)
    cdef double* l1_rates = data_of(rates[0])
    cdef double* l2_rates = data_of(rates[1])
    cdef double unit, factor
    for j in range(size):
        unit = strength(1.0, (1.0 if x_std is None else x_std[j]) / x_scale[j])
        factor = 1.0 if factors is None else factors[j]
        l1_rates[j] = strength(1.0, l1_ratio * factor * unit / y_scale)
        l2_rates[j] = strength((1 - l1_ratio) * factor * unit, unit)
    return rates
