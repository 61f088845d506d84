"""The last resort for float32 columns, as `normal_equations._truncated` but without LAPACK, which needs the GIL."""

cdef enum:
    MOST_SWEEPS = 40  # about ten are needed


cdef int fit_truncated(
    Arena arena, Table table, const double* rounding, double* coef, double* intercept
) except -1 nogil:
    """Fits on the principal directions that stand clear of the input's rounding. `coef` must hold zeros."""
    cdef Py_ssize_t i, j, t, p = table.features, targets = table.columns - p
    cdef double* gram = arena.doubles(p * p)
    cdef double* vectors = arena.doubles(p * p)
    cdef double* scale = arena.doubles(p)
    cdef double* direction
    cdef double along, largest = 0.0
    for j in range(p):
        scale[j] = column_noise(table, j, rounding[j])
        scale[j] = 1 / scale[j] if scale[j] > 0 else 0.0
    for i in range(p):
        vectors[i * p + i] = scale[i]
        for j in range(i + 1):
            gram[i * p + j] = gram[j * p + i] = scale[i] * products(table, j).hi[i] * scale[j]
    diagonalise(gram, vectors, p)
    for i in range(p):
        largest = max(largest, gram[i * p + i])
    for i in range(p):
        direction = vectors + i * p
        for t in range(targets if gram[i * p + i] > least_clear_eigenvalue(largest) else 0):
            along = 0.0
            for j in range(p):
                along += products(table, j).hi[p + t] * direction[j]
            axpy(along / gram[i * p + i], direction, coef + t * p, p)
    for t in range(targets):
        intercept[t] = subtract(get(means(table), p + t), inner(means(table), Planes(coef + t * p, NULL), p)).hi
    return 0


cdef void diagonalise(double* matrix, double* vectors, Py_ssize_t size) noexcept nogil:
    """Jacobi's cyclic method for a symmetric matrix. Each rotation is applied to the rows of `vectors` too."""
    cdef Py_ssize_t i, j, k
    cdef double* first
    cdef double* second
    cdef double cross, ratio, tangent, cosine, own, other, negligible = 0.0
    cdef bint has_rotated
    cdef int _
    for i in range(size):
        negligible = max(negligible, DBL_EPSILON / size * matrix[i * size + i])
    for _ in range(MOST_SWEEPS):
        has_rotated = False
        for i in range(size):
            for j in range(i):
                first, second = matrix + i * size, matrix + j * size
                own, other, cross = first[i], second[j], first[j]
                if fabs(cross) <= negligible:
                    continue
                ratio = (other - own) / (2 * cross)
                tangent = copysign(1.0, ratio) / (fabs(ratio) + sqrt(1 + ratio * ratio))
                cosine, has_rotated = 1 / sqrt(1 + tangent * tangent), True
                rotate_rows(first, second, size, cosine, tangent * cosine)
                rotate_rows(vectors + i * size, vectors + j * size, size, cosine, tangent * cosine)
                first[i], first[j], second[i], second[j] = own - tangent * cross, 0.0, 0.0, other + tangent * cross
                for k in range(size):
                    matrix[k * size + i], matrix[k * size + j] = first[k], second[k]
        if not has_rotated:
            return


cdef inline void rotate_rows(double* a, double* b, Py_ssize_t count, double cosine, double sine) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        a[k], b[k] = cosine * a[k] - sine * b[k], sine * a[k] + cosine * b[k]
