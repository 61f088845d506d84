from fastlr._kernels.double_double cimport Planes
from fastlr._kernels.gram cimport Lookahead, Region
from fastlr._kernels.matrix cimport Matrix, Panel, Rows
from fastlr._kernels.table cimport Table


cdef class Accumulator:
    cdef readonly Py_ssize_t n_rows
    cdef readonly bint underflowed
    cdef Matrix data, weights
    cdef const Py_ssize_t[::1] index
    cdef const Py_ssize_t* index_start
    cdef bint exact
    cdef Py_ssize_t features, width, height, block_rows, n_slots, panel_size, slot_size, n_sums, line_room
    cdef object memory
    cdef double* shift
    cdef double* zeros
    cdef double* slots
    cdef Py_ssize_t* depths
    cdef Py_ssize_t* counted
    cdef double* log_weights
    cdef const char** lines
    cdef Planes sums, column_sums

    cdef void summarise_rows(self, Rows rows, Table table) noexcept nogil
    cdef Panel panel(self, Py_ssize_t slot, Py_ssize_t which) noexcept nogil
    cdef void guess_shift(self, Rows rows) noexcept nogil
    cdef void clear(self) noexcept nogil
    cdef void pack_block(self, Rows rows, Py_ssize_t slot) noexcept nogil
    cdef void split_block(self, Py_ssize_t slot, const double* weights) noexcept nogil
    cdef void multiply_block(self, Py_ssize_t slot, Region patch, Lookahead ahead) noexcept nogil
    cdef void multiply_region(
        self, Py_ssize_t slot, Region region, Planes sums, Py_ssize_t stride, Lookahead ahead
    ) noexcept nogil
    cdef bint write_table(self, Table table) noexcept nogil
