from fastlr._kernels.double_double cimport Planes
from fastlr._kernels.matrix cimport Panel

cdef enum:
    GROUP = 96  # columns that stay in the second-level cache together; a multiple of every tile width

cdef struct Region:
    # Rows top to bottom and columns left to right of a product; top and left are multiples of STRIP.
    # Whole strips are written, and with `upper` set, most of what lies below the diagonal is left out.
    Py_ssize_t top
    Py_ssize_t bottom
    Py_ssize_t left
    Py_ssize_t right
    bint upper

cdef struct Lookahead:
    # Cache lines to prefetch, spread evenly over the multiplication.
    const char** lines
    Py_ssize_t count

cdef struct SplitPanel:
    # Double-double values, and each column's weighted Euclidean norm.
    Panel hi
    Panel lo
    const double* norms

cdef inline Lookahead no_lookahead() noexcept nogil:
    return Lookahead(NULL, 0)

cdef void add_products(
    Panel a, Panel b, Py_ssize_t depth, Region region, double sign, double* sums, Py_ssize_t stride, Lookahead ahead
) noexcept nogil

cdef void add_exact_products(
    SplitPanel a, SplitPanel b, Py_ssize_t depth, Region region, Planes sums, Py_ssize_t stride
) noexcept nogil
