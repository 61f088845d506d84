"""A table's moments in float64, for columns of unit norm."""


def scaled_moments(cnp.ndarray array, bint centred):
    """The features' Gram matrix, each target's products with them, and the columns' stored norms.

    Unless `centred`, all are about the origin. A feature that is constant up to rounding has a norm of zero.
    """
    cdef Table table = as_table(array)
    cdef Py_ssize_t i, j, t, first = 0, p = table.features, columns = table.columns
    cdef cnp.npy_intp[2] square = [p, p], wide = [columns - p, p]
    results = cnp.PyArray_EMPTY(2, square, cnp.NPY_DOUBLE, 0), cnp.PyArray_EMPTY(2, wide, cnp.NPY_DOUBLE, 0)
    norm_array, arena = new_vector(columns), new_arena()
    cdef double* gram = data_of(results[0])
    cdef double* xy = data_of(results[1])
    cdef double* norms = data_of(norm_array)
    cdef double* inverse = arena.doubles(columns)
    cdef double* offsets = arena.doubles(columns)
    cdef const double* row
    cdef double offset, root_weight = 0.0 if centred else sqrt(weight(table).hi)
    with nogil:
        for j in range(columns):
            offset = means(table).hi[j] * root_weight
            norms[j] = sqrt(squares(table).hi[j] + offset * offset)
            if centred and j < p and not varies(table, j):
                norms[j] = 0.0
            inverse[j] = 1 / norms[j] if norms[j] > 0 else 0.0
            offsets[j] = offset * inverse[j]
        for i in range(p):
            row = products(table, i).hi
            for j in range(p):
                gram[i * p + j] = inverse[i] * inverse[j] * row[j] + offsets[i] * offsets[j]
            gram[i * p + i] = norms[i] > 0
        while first < p:
            for t in range(p, columns):
                for i in range(first, min(first + BAND, p)):
                    xy[(t - p) * p + i] = products(table, i).hi[t] * inverse[i] * inverse[t] + offsets[i] * offsets[t]
            first += BAND
    return *results, norm_array
