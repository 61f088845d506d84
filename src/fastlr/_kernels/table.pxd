"""The layout of a table of moments: two planes (hi, lo) of shape (features + 2, columns + 1).

The columns are the features, then the targets. Row i holds the centred cross-products of feature i with
every column. The next row holds the means and, last, the total weight. The final row holds each column's
centred sum of squares and, last, the sum of the logarithms of the positive weights.
"""

cimport numpy as cnp
from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy

from fastlr._kernels.double_double cimport Planes, add, advanced, dd, get, put, widen

cdef extern from "<fenv.h>" nogil:
    enum: FE_UNDERFLOW
    int feclearexcept(int flags)
    int fetestexcept(int flags)

cdef struct Table:
    Planes cells
    Py_ssize_t features
    Py_ssize_t columns

cdef Table view(cnp.ndarray array) except *
cdef cnp.ndarray new_table(Py_ssize_t features, Py_ssize_t columns)
cdef void merge_tables(Table total, Table part, Planes shifts) noexcept nogil
cdef void mirror(Table table) noexcept nogil
cdef bint in_range(Table table, bint underflowed) noexcept nogil
cdef void move_to_origin(Table table) noexcept nogil
cdef void scale_weights(Table table, double factor) noexcept nogil
cdef double squared_residuals(Table table, const double* coef, Py_ssize_t column, double* gradient) noexcept nogil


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
