"""The fused moments pass: rows become their total weight, column means and centred cross-products.

Blocks of rows are packed into a panel, shifted by a value near the mean and weighted on the way, and the
panel is multiplied by itself. A column of ones yields the sums and the weight in the same product.
"""

cdef enum:
    SHIFT_SAMPLE = 16  # rows looked at to guess the shift
    LONGEST_BLOCK = 256
    EXACT_BLOCK = 64

cpdef enum:
    ATTEMPTS = 3  # passes, each with a better shift than the one before


cdef class Accumulator:
    """Sums of products for `data`, whose columns are [X, ones, Y], in float64 or, if `exact`, double-double.

    `summarise` does the whole job on one thread. For many columns, threads share one accumulator instead:
    between `begin` and `end` `SharedSums` packs blocks into its slots and multiplies them, patch by patch.
    Row numbers are positions in `index`, if there is one.
    """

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

    def __cinit__(
        self, Matrix data, Matrix weights, Py_ssize_t features, bint exact, object index=None, Py_ssize_t n_slots=1
    ):
        self.data, self.weights, self.features, self.exact, self.n_slots = data, weights, features, exact, n_slots
        if index is not None and len(index):
            self.index = index
            self.index_start = &self.index[0]
        self.width, self.height = padded(data.n_columns), padded(features + 1)
        if exact:
            self.block_rows = EXACT_BLOCK
        elif n_slots > 1:
            self.block_rows = LONGEST_BLOCK
        else:  # a narrow panel fits the first-level cache, beside the rows that it is made from
            self.block_rows = 128 if self.width > 64 else max(64, min(LONGEST_BLOCK, padded(2048 // self.width)))
        # The spare row keeps strips from falling on the same cache sets.
        self.panel_size = (self.block_rows + 1) * self.width
        self.slot_size = self.panel_size * (1 if not exact else 2 if weights is None else 4) + self.width
        # Products of one target with another are never needed, so below the features only the diagonal is kept.
        self.n_sums = self.height * self.width + (self.width - self.height) * STRIP
        self.line_room = 0 if exact or n_slots > 1 else self.panel_size // 4

        cdef Py_ssize_t planes = 2 if exact else 1, vectors = 4 * self.width
        cdef Py_ssize_t doubles = vectors + planes * self.n_sums + n_slots * self.slot_size
        cdef cnp.npy_intp size = STRIP + doubles + 3 * n_slots + self.line_room
        self.memory = cnp.PyArray_EMPTY(1, &size, cnp.NPY_DOUBLE, 0)  # NumPy asks for huge pages when it is large
        self.shift = cache_aligned(cnp.PyArray_DATA(self.memory))
        self.zeros = self.shift + self.width
        self.column_sums = Planes(self.zeros + self.width, self.zeros + 2 * self.width)
        self.sums = Planes(self.shift + vectors, self.shift + vectors + (planes - 1) * self.n_sums)
        self.slots = self.shift + vectors + planes * self.n_sums
        self.depths = <Py_ssize_t*>(self.shift + doubles)
        self.counted = self.depths + n_slots
        self.log_weights = <double*>(self.counted + n_slots)
        self.lines = <const char**>(self.log_weights + n_slots)
        memset(self.shift, 0, vectors * sizeof(double))
        cdef Py_ssize_t slot
        for slot in range(n_slots):  # only the last strip has padding, which packing may leave alone
            memset(cell(self.panel(slot, 0), 0, self.width - STRIP), 0, self.block_rows * STRIP * sizeof(double))

    def summarise(self, Py_ssize_t start, Py_ssize_t stop):
        array = new_table(self.features, self.data.n_columns - 1)
        cdef Table table = as_table(array)
        with nogil:
            self.summarise_rows(Rows(start, stop - start, self.index_start), table)
        return array

    def begin(self, Py_ssize_t start, Py_ssize_t stop, bint again):
        """Starts the sums of these rows. `again` keeps the better shift that `end` has left."""
        with nogil:
            if not again:
                self.guess_shift(Rows(start, stop - start, self.index_start))
            self.clear()

    def end(self):
        """The table, and whether the shift was close enough to the mean. If not, begin again."""
        array = new_table(self.features, self.data.n_columns - 1)
        cdef Table table = as_table(array)
        cdef bint settled
        with nogil:
            settled = self.write_table(table)
        return array, settled

    cdef void summarise_rows(self, Rows rows, Table table) noexcept nogil:
        cdef Py_ssize_t offset
        cdef Lookahead ahead = Lookahead(self.lines, 0)
        cdef Rows following
        cdef int _
        watch_underflow()
        self.guess_shift(rows)
        for _ in range(ATTEMPTS):
            self.clear()
            offset = 0
            while offset < rows.count:
                self.pack_block(part_of(rows, offset, self.block_rows), 0)
                offset += self.block_rows
                following = part_of(rows, offset, self.block_rows)
                ahead.count = 0
                if self.line_room and following.count:
                    ahead.count = self.data.list_cache_lines(following, self.lines, self.line_room)
                    if self.weights is not None:
                        ahead.count += self.weights.list_cache_lines(
                            following, self.lines + ahead.count, self.line_room - ahead.count
                        )
                self.multiply_block(0, Region(0, self.height, 0, self.data.n_columns, True), ahead)
            if self.write_table(table):
                break
        self.underflowed = has_underflowed()

    cdef Panel panel(self, Py_ssize_t slot, Py_ssize_t which) noexcept nogil:
        return Panel(
            self.slots + slot * self.slot_size + self.width + which * self.panel_size,
            STRIP,
            (self.block_rows + 1) * STRIP,
        )

    cdef void guess_shift(self, Rows rows) noexcept nogil:
        """For each column, the value in a sample of rows that is nearest to the sample's mean.

        A value from the data keeps constant columns at exactly zero and whole numbers whole.
        """
        cdef Py_ssize_t[SHIFT_SAMPLE] chosen
        cdef double[SHIFT_SAMPLE] buffer, shares
        cdef Rows sample = Rows(0, min(<Py_ssize_t>SHIFT_SAMPLE, rows.count), &chosen[0])
        cdef Panel panel = self.panel(0, 0)
        cdef double[STRIP] centre, nearest
        cdef double total = 0, distance
        cdef const double* values
        cdef double* shift
        cdef Py_ssize_t i, strip
        cdef int k
        for i in range(sample.count):
            chosen[i] = row_at(rows, i * (rows.count // sample.count))
            shares[i] = 1.0
        if self.weights is not None:
            values = self.weights.read(0, sample, buffer)
            for i in range(sample.count):
                shares[i] = values[i]
        for i in range(sample.count):
            total += shares[i]
        self.data.pack(sample, panel, self.zeros, NULL)
        for strip in range(self.width // STRIP):
            shift = self.shift + strip * STRIP
            for k in range(STRIP):
                centre[k], nearest[k], shift[k] = 0.0, INFINITY, 0.0
            for i in range(sample.count):
                values = cell(panel, i, strip * STRIP)
                for k in range(STRIP):
                    centre[k] += shares[i] * values[k]
            for k in range(STRIP):
                centre[k] /= total
            for i in range(sample.count):
                values = cell(panel, i, strip * STRIP)
                if shares[i] > 0:
                    for k in range(STRIP):
                        distance = fabs(values[k] - centre[k])
                        shift[k] = values[k] if distance < nearest[k] else shift[k]
                        nearest[k] = distance if distance < nearest[k] else nearest[k]
        self.shift[self.features] = 0.0

    cdef void clear(self) noexcept nogil:
        memset(self.sums.hi, 0, (2 if self.exact else 1) * self.n_sums * sizeof(double))
        memset(self.counted, 0, self.n_slots * sizeof(Py_ssize_t))
        memset(self.log_weights, 0, self.n_slots * sizeof(double))

    cdef void pack_block(self, Rows rows, Py_ssize_t slot) noexcept nogil:
        cdef double[LONGEST_BLOCK] buffer, scales
        cdef const double* weights = NULL
        cdef const double* row_scale = NULL
        cdef Py_ssize_t i, positive = rows.count
        if self.weights is not None:
            weights, row_scale = self.weights.read(0, rows, buffer), &scales[0]
            for i in range(rows.count):
                positive -= weights[i] == 0
            self.log_weights[slot] += sum_of_logs(weights, rows.count)
            if self.exact:  # the weights come in later, without rounding; here they only blank absent rows
                for i in range(rows.count):
                    scales[i] = weights[i] != 0
            else:
                for i in range(rows.count):
                    scales[i] = sqrt(weights[i])
        self.depths[slot] = rows.count
        self.counted[slot] += positive
        self.data.pack(rows, self.panel(slot, 0), self.zeros if self.exact else self.shift, row_scale)
        if self.exact:
            self.split_block(slot, weights)

    cdef void split_block(self, Py_ssize_t slot, const double* weights) noexcept nogil:
        """Shifts panel 0 exactly into panels 0 and 1, weights it into 2 and 3, and takes the columns' norms."""
        cdef Panel panel = self.panel(slot, 0)
        cdef Py_ssize_t row, column = 0, plane = self.panel_size
        cdef double* place
        cdef vec offset, value, hi, lo, weighted, factor, total
        while column < self.width:
            offset, total = -load(self.shift + column), splat(0.0)
            place = cell(panel, 0, column)
            for row in range(self.depths[slot]):
                value = load(place)
                weighted = hi = value + offset
                lo = sum_errors(value, offset, hi)
                store(place, hi)
                store(place + plane, lo)
                if weights:
                    factor = splat(weights[row])
                    weighted = factor * hi
                    store(place + 2 * plane, weighted)
                    store(place + 3 * plane, fmadd(factor, lo, product_errors(factor, hi, weighted)))
                total = fmadd(weighted, hi, total)
                place += STRIP
            store(self.slots + slot * self.slot_size + column, vsqrt(total))
            column += LANES

    cdef void multiply_block(self, Py_ssize_t slot, Region patch, Lookahead ahead) noexcept nogil:
        """The topmost patch also takes the diagonal below the features."""
        cdef Py_ssize_t top = max(patch.left, self.height), right = patch.right
        patch.bottom = min(patch.bottom, self.height, right)
        self.multiply_region(slot, patch, self.sums, self.width, ahead)
        while patch.top == 0 and top < right:
            self.multiply_region(
                slot,
                Region(top, min(top + STRIP, right), top, min(top + STRIP, right), True),
                advanced(self.sums, self.height * (self.width - STRIP) - top),
                STRIP,
                no_lookahead(),
            )
            top += STRIP

    cdef void multiply_region(
        self, Py_ssize_t slot, Region region, Planes sums, Py_ssize_t stride, Lookahead ahead
    ) noexcept nogil:
        cdef Panel panel = self.panel(slot, 0)
        if not self.exact:
            add_products(panel, panel, self.depths[slot], region, 1.0, sums.hi, stride, ahead)
            return
        cdef SplitPanel plain = SplitPanel(panel, self.panel(slot, 1), self.slots + slot * self.slot_size)
        cdef SplitPanel weighted = plain
        if self.weights is not None:
            weighted.hi, weighted.lo = self.panel(slot, 2), self.panel(slot, 3)
        add_exact_products(weighted, plain, self.depths[slot], region, sums, stride)

    cdef bint write_table(self, Table table) noexcept nogil:
        """Centres the sums. If the shift was too far from the mean, moves it there and returns False."""
        cdef Py_ssize_t i, j, source, p = self.features
        cdef dd total = sum_at(self, p, p), offset, raw
        cdef Planes row
        cdef bint settled = True
        self.n_rows, log_weight(table)[0] = 0, 0.0
        for i in range(self.n_slots):
            self.n_rows += self.counted[i]
            log_weight(table)[0] += self.log_weights[i]
        put(means(table), table.columns, total)
        if total.hi == 0:
            total = widen(1.0)
        for j in range(table.columns):
            put(self.column_sums, j, sum_at(self, j, p) if j < p else sum_at(self, p, j + 1))
        for j in range(table.columns):
            source = j + (j >= p)
            offset, raw = divide(get(self.column_sums, j), total), sum_at(self, source, source)
            put(means(table), j, add(widen(self.shift[source]), offset))
            put(squares(table), j, multiply_add(negated(offset), get(self.column_sums, j), raw))
            settled = settled and not raw.hi > 8 * squares(table).hi[j]
            if j < p:
                row = products(table, j)
                for i in range(j, p):
                    put(row, i, sum_at(self, j, i))
                for i in range(p, table.columns):
                    put(row, i, sum_at(self, j, i + 1))
                add_multiple(negated(offset), advanced(self.column_sums, j), advanced(row, j), table.columns - j)
            if squares(table).hi[j] < 0:
                put(squares(table), j, widen(0.0))
        mirror(table)
        if not settled and weight(table).hi > 0:
            for j in range(table.columns):
                self.shift[j + (j >= p)] = means(table).hi[j]
        return settled


cdef inline dd sum_at(Accumulator source, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    cdef Py_ssize_t place = row * source.width + column
    if row >= source.height:
        place = source.height * (source.width - STRIP) + row * STRIP + column % STRIP
    return dd(source.sums.hi[place], source.sums.lo[place] if source.exact else 0.0)


cdef double sum_of_logs(const double* weights, Py_ssize_t count) noexcept nogil:
    """Σ log w over a block's positive weights, from the sum of their exponents and the product of the rest."""
    cdef double[LONGEST_BLOCK] mantissas
    cdef double value
    cdef int64_t bits, exponents = 0
    cdef Py_ssize_t i, half = LONGEST_BLOCK // 2
    for i in range(count):
        value = weights[i] if weights[i] != 0 else 1.0
        memcpy(&bits, &value, sizeof(double))
        exponents += (bits >> 52) - 1023
        bits = (bits & ((1LL << 52) - 1)) | (1023LL << 52)
        memcpy(&mantissas[i], &bits, sizeof(double))
    while half:
        for i in range(count - half):
            mantissas[i] *= mantissas[i + half]
        count, half = min(count, half), half // 2
    return log(mantissas[0]) + exponents * M_LN2 if count else 0.0
