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

cdef struct Slot:
    # Room for one packed block of rows. Only exact sums use `weighted`, and more of `plain` than `hi`.
    SplitPanel plain, weighted
    Py_ssize_t depth  # rows in the block
    Py_ssize_t counted  # rows of positive weight in all its blocks so far
    double log_weight  # the sum of the logarithms of those weights


@cython.final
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
    cdef Py_ssize_t features, width, height, block_rows, n_slots, n_sums, line_room
    cdef Arena arena
    cdef double* shift
    cdef double* zeros
    cdef Slot* slots
    cdef const char** lines
    cdef Planes sums, column_sums

    def __cinit__(
        self, Matrix data, Matrix weights, Py_ssize_t features, bint exact, object index=None, Py_ssize_t n_slots=1
    ):
        self.data, self.weights, self.arena = data, weights, new_arena()
        if index is not None and len(index):
            self.index = index
            self.index_start = &self.index[0]
        self.lay_out(self.arena, features, exact, n_slots)

    cdef int lay_out(self, Arena arena, Py_ssize_t features, bint exact, Py_ssize_t n_slots) except -1 nogil:
        """All the setting up that needs no Python object. The C API calls this in place of the constructor."""
        self.features, self.exact, self.n_slots = features, exact, n_slots
        self.width, self.height = padded(self.data.n_columns), padded(features + 1)
        if exact:
            self.block_rows = EXACT_BLOCK
        elif n_slots > 1:
            self.block_rows = LONGEST_BLOCK
        else:  # a narrow panel fits the first-level cache, beside the rows that it is made from
            self.block_rows = 128 if self.width > 64 else max(64, min(LONGEST_BLOCK, padded(2048 // self.width)))
        # Products of one target with another are never needed, so below the features only the diagonal is kept.
        self.n_sums = self.height * self.width + (self.width - self.height) * STRIP
        if not exact and n_slots == 1 and self.data.n_rows > self.block_rows:
            self.line_room = (self.block_rows + 1) * self.width // 4

        self.shift, self.zeros = arena.doubles(self.width), arena.doubles(self.width)
        arena.take_planes(&self.column_sums, self.width)
        self.sums.hi = <double*>arena.empty(self.n_sums, sizeof(double))
        self.sums.lo = <double*>arena.empty(self.n_sums, sizeof(double)) if exact else self.sums.hi
        self.slots = <Slot*>arena.zeros(n_slots, sizeof(Slot))
        self.lines = <const char**>arena.empty(self.line_room, sizeof(char*))
        cdef Slot* slot
        cdef Py_ssize_t k
        for k in range(n_slots):
            slot = self.slots + k
            take_panel(arena, &slot.plain.hi, self.block_rows, self.width)
            if exact:
                take_panel(arena, &slot.plain.lo, self.block_rows, self.width)
                slot.plain.norms = arena.doubles(self.width)
                slot.weighted = slot.plain
            if exact and self.weights is not None:
                take_panel(arena, &slot.weighted.hi, self.block_rows, self.width)
                take_panel(arena, &slot.weighted.lo, self.block_rows, self.width)
        return 0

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
                self.pack_block(part_of(rows, offset, self.block_rows), self.slots)
                offset += self.block_rows
                following = part_of(rows, offset, self.block_rows)
                ahead.count = 0
                if self.line_room and following.count:
                    ahead.count = self.data.list_cache_lines(following, self.lines, self.line_room)
                    if self.weights is not None:
                        ahead.count += self.weights.list_cache_lines(
                            following, self.lines + ahead.count, self.line_room - ahead.count
                        )
                self.multiply_block(self.slots, Region(0, self.height, 0, self.data.n_columns, True), ahead)
            if self.write_table(table):
                break
        self.underflowed = has_underflowed()

    cdef void guess_shift(self, Rows rows) noexcept nogil:
        """For each column, the value in a sample of rows that is nearest to the sample's mean.

        A value from the data keeps constant columns at exactly zero and whole numbers whole.
        """
        cdef Py_ssize_t[SHIFT_SAMPLE] chosen
        cdef double[SHIFT_SAMPLE] buffer, shares
        cdef Rows sample = Rows(0, min(<Py_ssize_t>SHIFT_SAMPLE, rows.count), &chosen[0])
        cdef Panel panel = self.slots.plain.hi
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
        cdef Py_ssize_t k
        memset(self.sums.hi, 0, self.n_sums * sizeof(double))
        if self.exact:
            memset(self.sums.lo, 0, self.n_sums * sizeof(double))
        for k in range(self.n_slots):
            self.slots[k].counted, self.slots[k].log_weight = 0, 0.0

    cdef void pack_block(self, Rows rows, Slot* slot) noexcept nogil:
        cdef double[LONGEST_BLOCK] buffer, scales
        cdef const double* weights = NULL
        cdef const double* row_scale = NULL
        cdef Py_ssize_t i, positive = rows.count
        if self.weights is not None:
            weights, row_scale = self.weights.read(0, rows, buffer), &scales[0]
            for i in range(rows.count):
                positive -= weights[i] == 0
            slot.log_weight += sum_of_logs(weights, rows.count)
            if self.exact:  # the weights come in later, without rounding; here they only blank absent rows
                for i in range(rows.count):
                    scales[i] = weights[i] != 0
            else:
                for i in range(rows.count):
                    scales[i] = sqrt(weights[i])
        slot.depth = rows.count
        slot.counted += positive
        self.data.pack(rows, slot.plain.hi, self.zeros if self.exact else self.shift, row_scale)
        if self.exact:
            self.split_block(slot, weights)

    cdef void split_block(self, Slot* slot, const double* weights) noexcept nogil:
        """plain = block - shift and weighted = weights·plain, both in double-double, and the columns' norms."""
        cdef SplitPanel plain = slot.plain, scaled = slot.weighted
        cdef Py_ssize_t row, place, column = 0
        cdef vec offset, value, hi, lo, weighted, factor, total
        while column < self.width:
            offset, total = -load(self.shift + column), splat(0.0)
            place = cell(plain.hi, 0, column) - plain.hi.data
            for row in range(slot.depth):
                value = load(plain.hi.data + place)
                weighted = hi = value + offset
                lo = sum_errors(value, offset, hi)
                store(plain.hi.data + place, hi)
                store(plain.lo.data + place, lo)
                if weights:
                    factor = splat(weights[row])
                    weighted = factor * hi
                    store(scaled.hi.data + place, weighted)
                    store(scaled.lo.data + place, fmadd(factor, lo, product_errors(factor, hi, weighted)))
                total = fmadd(weighted, hi, total)
                place += STRIP
            store(plain.norms + column, vsqrt(total))
            column += LANES

    cdef void multiply_block(self, Slot* slot, Region patch, Lookahead ahead) noexcept nogil:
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
        self, Slot* slot, Region region, Planes sums, Py_ssize_t stride, Lookahead ahead
    ) noexcept nogil:
        if self.exact:
            add_exact_products(slot.weighted, slot.plain, slot.depth, region, sums, stride)
        else:
            add_products(slot.plain.hi, slot.plain.hi, slot.depth, region, 1.0, sums.hi, stride, ahead)

    cdef bint write_table(self, Table table) noexcept nogil:
        """Centres the sums. If the shift was too far from the mean, moves it there and returns False."""
        cdef Py_ssize_t i, j, source, p = self.features
        cdef dd total = sum_at(self, p, p), offset, raw
        cdef Planes row
        cdef bint settled = True
        self.n_rows, log_weight(table)[0] = 0, 0.0
        for i in range(self.n_slots):
            self.n_rows += self.slots[i].counted
            log_weight(table)[0] += self.slots[i].log_weight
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
