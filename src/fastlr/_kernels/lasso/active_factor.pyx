"""A Cholesky factor L·Lᵀ of a matrix that gains and loses rows and columns."""

cdef enum:
    MOST_NEW_ROWS = 16  # the most rows that one call of `extend` takes

# A pivot below this share of its diagonal entry may be nothing but rounding.
cdef double DOUBTFUL_PIVOT = 1e-9


cdef inline Py_ssize_t row_start(Py_ssize_t row) noexcept nogil:
    """Rows of the triangle follow one another, each padded to whole cache lines."""
    cdef Py_ssize_t lines = (row >> 3) + 1
    return 8 * lines * (4 * (lines - 1) + (row & 7))


cdef inline double* row_of(ActiveFactor factor, Py_ssize_t row) noexcept nogil:
    return factor.entries + row_start(row)


cdef class ActiveFactor:
    cdef Py_ssize_t size, capacity
    cdef double* entries
    cdef double* reciprocals  # of the diagonal
    cdef double* rotations
    cdef Arena arena

    cdef int reserve(self, Py_ssize_t capacity) except -1:
        """Makes room for `capacity` rows, and keeps those that exist."""
        if capacity <= self.capacity:
            return 0
        capacity = max(capacity, self.capacity * 3 // 2)
        arena = new_arena()
        cdef double* entries = <double*>arena.empty(row_start(capacity), sizeof(double))
        cdef double* reciprocals = arena.doubles(capacity)
        if self.size:
            memcpy(entries, self.entries, row_start(self.size) * sizeof(double))
            memcpy(reciprocals, self.reciprocals, self.size * sizeof(double))
        self.entries, self.reciprocals, self.rotations = entries, reciprocals, arena.doubles(2 * capacity)
        self.arena, self.capacity = arena, capacity
        return 0

    cdef Py_ssize_t extend(self, Py_ssize_t count, double* right_side) noexcept nogil:
        """Factors the next `count` rows, which the caller has filled with the matrix's lower triangle.

        In the same pass over L, `right_side` (which may be NULL) becomes L⁻¹·right_side. Returns the number of
        rows accepted. If that falls short, the next row has a doubtful pivot in place of its diagonal entry
        and is otherwise complete, and `right_side` is spoilt.
        """
        cdef (double*)[MOST_NEW_ROWS + 1] targets
        cdef (const double*)[TILE] lines
        cdef double[TILE * TILE] dots
        cdef Py_ssize_t old = self.size, end = old + count, total = count + (right_side != NULL)
        cdef Py_ssize_t t, block = 0
        cdef int a, taken
        for t in range(count):
            targets[t] = row_of(self, old + t)
        targets[count] = right_side
        while block < end:
            for a in range(4):
                lines[a] = row_of(self, min(block + a, end - 1))
            t = max(0, block - old)
            while t < total:
                taken = dot_some(lines, <const double**>targets + t, total - t, block, dots)
                for a in range(taken):
                    substitute_block(self, lines, block, targets[t], old + t, dots + a * TILE)
                    if t < count and old + t < block + TILE:
                        if not close_row(self, targets[t], block, dots[a * TILE + old + t - block]):
                            return t
                    t += 1
            block += TILE
        return count

    cdef void accept(self, double pivot) noexcept nogil:
        """Adds the next row, which is complete but for its diagonal entry."""
        row_of(self, self.size)[self.size] = sqrt(pivot)
        self.reciprocals[self.size] = 1.0 / sqrt(pivot)
        self.size += 1

    cdef void back_substitute(self, double* values) noexcept nogil:
        """values = L⁻ᵀ·values."""
        cdef (const double*)[TILE] lines
        cdef double[TILE] factors
        cdef Py_ssize_t i, j, block, end = self.size
        while end:
            block = (end - 1) // TILE * TILE
            for i in range(end - 1, block - 1, -1):
                lines[i - block] = row_of(self, i)
                values[i] *= self.reciprocals[i]
                factors[i - block] = -values[i]
                for j in range(block, i):
                    values[j] -= values[i] * lines[i - block][j]
            add_lines(lines, factors, <int>(end - block), values, block)
            end = block

    cdef void remove(self, Py_ssize_t position, double* solved) noexcept nogil:
        """Drops a row and column by Givens rotations. `solved`, NULL or some L⁻¹·b, follows along."""
        cdef Py_ssize_t j, row = position + 1
        cdef double carry
        while row + TILE <= self.size:
            move_rows_up(self, position, row, 4)
            row += TILE
        while row < self.size:
            move_rows_up(self, position, row, 1)
            row += 1
        self.size -= 1
        if solved:
            carry = solved[position]
            for j in range(position, self.size):
                carry = rotate(self.rotations + 2 * j, carry, solved[j + 1], solved + j)


cdef inline void substitute_block(
    ActiveFactor factor, const double** lines, Py_ssize_t block, double* target, Py_ssize_t length, double* dots
) noexcept nogil:
    """Forward substitution within one block of rows. `dots` holds the part that lies left of the block."""
    cdef double value
    cdef int a, b
    for a in range(4):
        if block + a < length:
            value = target[block + a] - dots[a]
            for b in range(a):
                value -= lines[a][block + b] * target[block + b]
            target[block + a] = value * factor.reciprocals[block + a]


cdef inline bint close_row(ActiveFactor factor, double* row, Py_ssize_t block, double squares) noexcept nogil:
    cdef Py_ssize_t j
    cdef double diagonal = row[factor.size]
    for j in range(block, factor.size):
        squares += row[j] * row[j]
    row[factor.size] = diagonal - squares
    if not diagonal - squares > DOUBTFUL_PIVOT * diagonal:
        return False
    factor.accept(diagonal - squares)
    return True


cdef inline double rotate(const double* rotation, double carry, double entry, double* result) noexcept nogil:
    result[0] = rotation[0] * carry + rotation[1] * entry
    return rotation[0] * entry - rotation[1] * carry


cdef inline void move_rows_up(
    ActiveFactor factor, Py_ssize_t position, Py_ssize_t first, int count
) noexcept nogil:
    """Rotates `count` rows into the places above them. They go in step to hide the latency of each."""
    cdef (double*)[TILE + 1] rows
    cdef double[TILE] carries
    cdef double* rotations = factor.rotations
    cdef double length
    cdef Py_ssize_t j, last
    cdef int a
    rows[0] = row_of(factor, first - 1)
    for a in range(count):
        rows[a + 1] = row_of(factor, first + a)
        carries[a] = rows[a + 1][position]
        memcpy(rows[a], rows[a + 1], position * sizeof(double))
    for j in range(position, first - 1):
        for a in range(count):
            carries[a] = rotate(rotations + 2 * j, carries[a], rows[a + 1][j + 1], rows[a] + j)
    for a in range(count):
        last = first + a - 1
        for j in range(first - 1, last):
            carries[a] = rotate(rotations + 2 * j, carries[a], rows[a + 1][j + 1], rows[a] + j)
        length = sqrt(carries[a] * carries[a] + rows[a + 1][last + 1] * rows[a + 1][last + 1])
        rotations[2 * last] = carries[a] / length
        rotations[2 * last + 1] = rows[a + 1][last + 1] / length
        rows[a][last] = length
        factor.reciprocals[last] = 1.0 / length
