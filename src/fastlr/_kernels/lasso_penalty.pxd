from libc.float cimport DBL_EPSILON
from libc.math cimport copysign, fabs

from fastlr._kernels.simd cimport LANES, dot, lane_sum, load, load_first, splat, vabs, vec


cdef class Penalty:
    cdef readonly Py_ssize_t size
    cdef readonly bint positive
    cdef const double[::1] l1_rates, l2_rates

    cdef double gap(self, double alpha, const double* coef, const double* gradient, double rss) noexcept nogil


cdef inline double strength(double alpha, double rate) noexcept nogil:
    """Finite even in extreme units, so that it gives zero on a coefficient of zero."""
    return min(alpha * rate, 1e300)


cdef inline double pull(double gradient, bint positive) noexcept nogil:
    """How hard the data pull a coefficient away from zero, in the directions that are open to it."""
    return gradient if positive else fabs(gradient)


cdef inline double soft_threshold(double value, double threshold, bint positive) noexcept nogil:
    """Minimiser of (w - value)² / 2 + threshold·|w|."""
    cdef double excess = pull(value, positive) - threshold
    return copysign(excess, value) if excess > 0 else 0.0


cdef inline bint is_beyond_float64(const double* coef, Py_ssize_t size) noexcept nogil:
    """Whether unit coefficients cancel so much that a float64 objective has fewer than 11 digits left."""
    return not dot(coef, coef, size) <= 1e5


cdef inline double gradient_rounding(const double* coef, Py_ssize_t size) noexcept nogil:
    """The error to expect in a gradient: columns and target have unit norm, so each term is at most |coef|."""
    cdef vec total = splat(0.0)
    cdef Py_ssize_t j = 0
    while j + LANES <= size:
        total = total + vabs(load(coef + j))
        j += LANES
    return 2 * DBL_EPSILON * (1.0 + lane_sum(total + vabs(load_first(coef + j, <int>(size - j)))))
