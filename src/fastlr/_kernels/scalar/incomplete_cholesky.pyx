"""A sparse LDLᵀ factor that keeps only the largest entries of each column (Lin and Moré, 1999).

It is exact where the factor has little fill, as on badly connected panels, and elsewhere it is a preconditioner whose
size is known in advance. Sparse matrices come as SciPy's, with 32-bit indices.
"""

cdef enum:
    SIZE_CLASSES = 64

# A pivot below this share of its level's weight is what rounding leaves of a dependency.
cdef double NULL_PIVOT = 1e-11


cdef class Compressed:
    cdef const int32_t[::1] starts, indices
    cdef const double[::1] values

    def __cinit__(self, matrix):
        self.starts, self.indices, self.values = matrix.indptr, matrix.indices, matrix.data


cdef class Gatherer:
    """Adds up one sparse vector at a time. `scale` makes its entries comparable."""

    cdef double[::1] sums
    cdef const double[::1] scale
    cdef int32_t[::1] touched
    cdef uint8_t[::1] is_touched

    def __cinit__(self, const double[::1] scale):
        self.scale, self.sums = scale, np.zeros(scale.shape[0])
        self.touched, self.is_touched = np.empty(scale.shape[0] + 1, np.int32), np.zeros(scale.shape[0], np.uint8)

    cdef inline Py_ssize_t add(
        self, Py_ssize_t count, double factor, const int32_t[::1] indices, const double[::1] values,
        Py_ssize_t start, Py_ssize_t stop,
    ) noexcept nogil:
        """Adds a multiple of some entries to a vector that has `count`, and returns its new count."""
        cdef double* sums = &self.sums[0]
        cdef int32_t* touched = &self.touched[0]
        cdef uint8_t* is_touched = &self.is_touched[0]
        cdef Py_ssize_t entry
        cdef int32_t index
        for entry in range(start, stop):
            index = indices[entry]
            sums[index] += factor * values[entry]
            if not is_touched[index]:
                is_touched[index], touched[count] = True, index
                count += 1
        return count

    cdef Py_ssize_t take(
        self, Py_ssize_t count, Py_ssize_t low, Py_ssize_t high, Py_ssize_t most, int32_t* indices, double* values
    ) noexcept nogil:
        """Moves out the entries with low ≤ index < high, in order; if they are many, `most` of about the largest."""
        cdef Py_ssize_t[SIZE_CLASSES] room
        cdef Py_ssize_t i, place, left = most, taken = 0
        cdef int size = 0
        cdef int32_t index
        cdef double largest = 0
        for i in range(SIZE_CLASSES):
            room[i] = 0
        if count <= most:
            room[0] = count
        else:
            for i in range(count):
                if low <= self.touched[i] < high:
                    largest = max(largest, fabs(self.sums[self.touched[i]]) * self.scale[self.touched[i]])
            for i in range(count):
                if low <= self.touched[i] < high:
                    room[self.size_class(self.touched[i], largest)] += 1
            for i in range(SIZE_CLASSES):
                room[i] = min(room[i], left)
                left -= room[i]
        for i in range(count):
            index = self.touched[i]
            if low <= index < high and self.sums[index] != 0:
                if count > most:
                    size = self.size_class(index, largest)
                if room[size]:
                    room[size] -= 1
                    place, taken = taken, taken + 1
                    while place and indices[place - 1] > index:
                        indices[place], values[place] = indices[place - 1], values[place - 1]
                        place -= 1
                    indices[place], values[place] = index, self.sums[index]
            self.sums[index], self.is_touched[index] = 0.0, False
        return taken

    cdef inline int size_class(self, int32_t index, double largest) noexcept nogil:
        cdef int exponent
        cdef double share = fabs(self.sums[index]) * self.scale[index] / largest
        frexp(share, &exponent)
        return min(max(1 - exponent, 0), SIZE_CLASSES - 1) if share > 0 else SIZE_CLASSES - 1


def schur_rows(
    by_rows, by_columns, lower, const double[::1] inverse, const double[::1] scale, Py_ssize_t most,
    Py_ssize_t start, Py_ssize_t stop,
):
    """Rows start to stop of lower - Cᵀ·diag(inverse)·C, given C in both forms.

    Returns each row's count, the columns and values below the diagonal, and the diagonal.
    """
    cdef Compressed rows = Compressed(by_rows), columns = Compressed(by_columns), own = Compressed(lower)
    cdef Gatherer vector = Gatherer(scale)
    cdef Py_ssize_t i, entry, level, count, total = 0, size = stop - start
    result = np.empty(size, np.intp), np.empty(size * most, np.int32), np.empty(size * most), np.empty(size)
    cdef Py_ssize_t[::1] counts = result[0]
    cdef int32_t[::1] indices = result[1]
    cdef double[::1] values = result[2], diagonal = result[3]
    cdef double factor
    with nogil:
        for i in range(start, stop):
            count = vector.add(0, 1.0, own.indices, own.values, own.starts[i], own.starts[i + 1])
            for entry in range(columns.starts[i], columns.starts[i + 1]):
                level = columns.indices[entry]
                factor = -columns.values[entry] * inverse[level]
                count = vector.add(count, factor, rows.indices, rows.values, rows.starts[level], rows.starts[level + 1])
            diagonal[i - start] = vector.sums[i]
            counts[i - start] = vector.take(count, 0, i, most, &indices[total], &values[total])
            total += counts[i - start]
    return result[0], result[1][:total], result[2][:total], result[3]


cdef class IncompleteCholesky:
    """Of the matrix with this `diagonal` and, in CSC form, this `lower` triangle. It may be singular.

    `whole` is what the diagonal was before anything cancelled. `factorise` takes all the columns in order.
    """

    cdef Compressed lower
    cdef Gatherer vector
    cdef const double[::1] whole
    cdef double[::1] pivots, values
    cdef int32_t[::1] indices
    # The finished columns whose next entry lies in some row form a list: `heads` by row, and `links` by column.
    cdef Py_ssize_t[::1] starts, cursors, heads, links
    cdef Py_ssize_t most

    def __init__(self, lower, diagonal, whole, Py_ssize_t most):
        size = len(diagonal)
        self.lower, self.vector, self.whole, self.most = Compressed(lower), Gatherer(whole**-0.5), whole, most
        self.pivots, self.values, self.indices = diagonal.copy(), np.empty(size * most), np.empty(size * most, np.int32)
        self.starts, self.cursors = np.zeros((2, size + 1), np.intp)
        self.heads, self.links = np.full((2, size), -1, np.intp)

    def factorise(self, Py_ssize_t start, Py_ssize_t stop):
        cdef Py_ssize_t j, entry, count, earlier, following, size = self.pivots.shape[0]
        cdef double factor
        cdef bint is_null
        with nogil:
            for j in range(start, stop):
                count = self.vector.add(
                    0, 1.0, self.lower.indices, self.lower.values, self.lower.starts[j], self.lower.starts[j + 1]
                )
                earlier = self.heads[j]
                while earlier >= 0:
                    entry, following = self.cursors[earlier], self.links[earlier]
                    factor = -self.values[entry] * self.pivots[earlier]
                    self.pivots[j] += factor * self.values[entry]
                    count = self.vector.add(
                        count, factor, self.indices, self.values, entry + 1, self.starts[earlier + 1]
                    )
                    self.enlist(earlier, entry + 1)
                    earlier = following
                is_null, entry = not self.pivots[j] > NULL_PIVOT * self.whole[j], self.starts[j]
                if is_null:
                    self.pivots[j] = self.whole[j]
                self.starts[j + 1] = entry + self.vector.take(
                    count, size if is_null else j + 1, size, self.most, &self.indices[entry], &self.values[entry]
                )
                for entry in range(self.starts[j], self.starts[j + 1]):
                    self.values[entry] /= self.pivots[j]
                self.enlist(j, self.starts[j])

    cdef inline void enlist(self, Py_ssize_t column, Py_ssize_t entry) noexcept nogil:
        self.cursors[column] = entry
        if entry < self.starts[column + 1]:
            self.links[column] = self.heads[self.indices[entry]]
            self.heads[self.indices[entry]] = column

    def solve(self, double[:, ::1] right):
        """For each column of `right`, in place."""
        cdef Py_ssize_t j, k, entry, size = right.shape[0], width = right.shape[1]
        cdef double* own
        cdef double* other
        with nogil:
            for j in range(size):
                own = &right[j, 0]
                for entry in range(self.starts[j], self.starts[j + 1]):
                    other = &right[self.indices[entry], 0]
                    for k in range(width):
                        other[k] -= self.values[entry] * own[k]
            for j in range(size - 1, -1, -1):
                own = &right[j, 0]
                for k in range(width):
                    own[k] /= self.pivots[j]
                for entry in range(self.starts[j], self.starts[j + 1]):
                    other = &right[self.indices[entry], 0]
                    for k in range(width):
                        own[k] -= self.values[entry] * other[k]
