"""What follows an answer that fails the gate, or that leans on directions near the rounding level."""

# This already zeroes a coefficient, and leaves double-double room to multiply.
cdef double LARGEST_PENALTY = 1e250
# The margin of an elimination that is to keep every feature of a damped table.
cdef double KEEPS_ALL = 0.25


cpdef double worth_of_last_resort() noexcept nogil:
    """It gives up the least norm, so it replaces a sound answer only for this share of y's variation."""
    return 1e-4


cpdef double damping_factor(Py_ssize_t features) noexcept nogil:
    """The root of its penalty, over a column's noise. The rounding of its own arithmetic grows with the columns."""
    return max(1.0, sqrt(<double>features) / 4)


cpdef double least_clear_eigenvalue(double largest) noexcept nogil:
    """Where to truncate the cross-products of columns in units of their noise."""
    return 16 * max(1.0, DBL_EPSILON * largest)


cdef void damp(Table table) noexcept nogil:
    """Adds each column's noise to its penalty, which holds back what float64 cannot evaluate."""
    cdef Py_ssize_t j
    cdef double root
    for j in range(table.features):
        root = damping_factor(table.features) * column_noise(table, j, DBL_EPSILON)
        penalise(table, j, root * root if varies(table, j) else LARGEST_PENALTY)


def damped_cells(cnp.ndarray array):
    result = array.copy()
    damp(as_table(result))
    return result


cdef double cost_of(Table table, Py_ssize_t target, const double* coef) noexcept nogil:
    """The sum of squared residuals, with what the rounding of `predict` adds to it."""
    cdef Py_ssize_t j
    cdef double mean, terms = 0.0
    for j in range(table.features):
        mean = means(table).hi[j]
        terms += coef[j] * (squares(table).hi[j] + mean * mean * weight(table).hi) * coef[j]
    return squared_residuals(table, coef, table.features + target, NULL) + DBL_EPSILON * DBL_EPSILON / 4 * terms


cdef bint holds_out(Table table, Py_ssize_t target, const double* coef, const double* last_resort) noexcept nogil:
    """Whether an answer that has passed the gate stands against the last resort's."""
    cdef double gain = cost_of(table, target, coef) - cost_of(table, target, last_resort)
    return gain <= worth_of_last_resort() * squares(table).hi[table.features + target]


def answers_hold_out(cnp.ndarray array, const double[:, ::1] coef, const double[:, ::1] last_resort):
    """`holds_out` for each target."""
    cdef Table table = as_table(array)
    result = np.empty(coef.shape[0], bool)
    cdef unsigned char[::1] stands = result.view(np.uint8)
    cdef Py_ssize_t t
    with nogil:
        for t in range(coef.shape[0]):
            stands[t] = holds_out(table, t, &coef[t, 0], &last_resort[t, 0])
    return result
