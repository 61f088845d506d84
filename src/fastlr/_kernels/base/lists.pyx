from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_Check
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_CheckExact
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS


cdef inline bint read_numbers(object sequence, Py_ssize_t count, double* values) noexcept:
    """False unless it is a list or tuple of `count` floats and integers."""
    if type(sequence) is not list:
        return type(sequence) is tuple and read_items(sequence, count, values)
    with cython.critical_section(sequence):  # Without the GIL, another thread could free the items meanwhile.
        return read_items(sequence, count, values)


cdef inline bint read_items(object sequence, Py_ssize_t count, double* values) noexcept:
    cdef Py_ssize_t j
    cdef int overflow = 0
    if PySequence_Fast_GET_SIZE(sequence) != count:
        return False
    for j in range(count):
        item = <object>PySequence_Fast_ITEMS(sequence)[j]
        if PyFloat_Check(item):
            values[j] = PyFloat_AS_DOUBLE(item)
        elif PyLong_CheckExact(item):
            values[j] = <double>PyLong_AsLongLongAndOverflow(item, &overflow)
            if overflow:
                return False
        else:
            return False
    return True
