"""The fused moments pass: rows become their total weight, column means and centred cross-products.

Blocks of rows are packed into a panel, shifted by a value near the mean and weighted on the way, and the
panel is multiplied by itself. A column of ones yields the sums and the weight in the same product.
"""

cdef enum:
    SHIFT_SAMPLE = 16  # rows looked at to guess the shift
    LONGEST_BLOCK = 256
    EXACT_BLOCK = 64
    LONGEST_RUN = 65536  # rows summed before their table is merged, which bounds the rounding of a float64 sum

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
    cdef Planes sums, column_sums, offsets
    # If the columns are few, these take the place of the panels.
    cdef ColumnBlock narrow
    cdef double* tiles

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
        self.tiles = NULL
        if exact:
            self.block_rows = EXACT_BLOCK
        elif n_slots > 1:
            self.block_rows = LONGEST_BLOCK
        elif is_narrow(self.data):
            self.block_rows = SHIFT_SAMPLE
            take_column_block(arena, &self.narrow, self.data, self.weights, features)
            self.tiles = <double*>arena.empty(n_tiles(self.narrow.count) * TILE_CELLS, sizeof(double))
        else:  # a narrow panel fits the first-level cache, beside the rows that it is made from
            self.block_rows = 128 if self.width > 64 else max(64, min(LONGEST_BLOCK, padded(2048 // self.width)))
        # Products of one target with another are never needed, so below the features only the diagonal is kept.
        self.n_sums = self.height * self.width + (self.width - self.height) * STRIP
        if not exact and n_slots == 1 and not self.tiles and self.data.n_rows > self.block_rows:
            self.line_room = (self.block_rows + 1) * self.width // 4

        self.shift, self.zeros = arena.doubles(self.width), arena.doubles(self.width)
        arena.take_planes(&self.column_sums, self.width)
        arena.take_planes(&self.offsets, self.width)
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
                slot.plain.has_lo = <char*>arena.empty(self.width // STRIP, sizeof(char))
                slot.weighted = slot.plain
            if exact and self.weights is not None:
                take_panel(arena, &slot.weighted.hi, self.block_rows, self.width)
                take_panel(arena, &slot.weighted.lo, self.block_rows, self.width)
        return 0

    cpdef summarise(self, Py_ssize_t start, Py_ssize_t stop):
        array = new_table(self.features, self.data.n_columns - 1)
        cdef Table table = as_table(array), part = table
        if stop - start > LONGEST_RUN:
            spare = new_table(self.features, self.data.n_columns - 1)
            part = as_table(spare)
        with nogil:
            self.summarise_runs(Rows(start, stop - start, self.index_start), table, part)
        return array

    cdef void summarise_runs(self, Rows rows, Table table, Table part) noexcept nogil:
        """`part` is work space, if there are more than LONGEST_RUN rows."""
        cdef Py_ssize_t run, n_rows, runs = max(1, (rows.count + LONGEST_RUN - 1) // LONGEST_RUN)
        cdef Py_ssize_t length = whole_steps((rows.count + runs - 1) // runs)
        cdef bint underflowed, is_finite
        self.summarise_rows(part_of(rows, 0, length), table)
        for run in range(1, runs):
            n_rows, underflowed = self.n_rows, self.underflowed
            self.summarise_rows(part_of(rows, run * length, length), part)
            self.n_rows, self.underflowed = self.n_rows + n_rows, self.underflowed or underflowed
            is_finite = all_finite(squares(table).hi, table.columns) and all_finite(squares(part).hi, table.columns)
            merge_tables(table, part, self.column_sums)
            mirror(table)
            if not is_finite:  # A merge passes over a side without weight, and any NaN in it.
                squares(table).hi[0] = NAN

    def begin(self, Py_ssize_t start, Py_ssize_t stop, bint again):
        """Starts the sums of these rows. `again` keeps the better shift that `end` has left."""
        with nogil:
            if not again:
                self.guess_shift(Rows(start, stop - start, self.index_start))
            self.clear()

    def end(self):
        """A table for `fill` to complete, and whether the shift was close enough to the mean. If not, begin again."""
        array = new_table(self.features, self.data.n_columns - 1)
        cdef Table table = as_table(array)
        cdef bint settled
        with nogil:
            settled = self.write_means(table)
        return array, settled

    def fill(self, cnp.ndarray array, Py_ssize_t start, Py_ssize_t stop):
        """Writes the cross-products of these features. Threads may each take some."""
        cdef Table table = as_table(array)
        with nogil:
            self.write_products(table, start, stop)

    cdef void summarise_rows(self, Rows rows, Table table) noexcept nogil:
        cdef int _
        watch_underflow()
        self.guess_shift(rows)
        for _ in range(ATTEMPTS):
            self.clear()
            if self.tiles:
                self.add_columns(rows)
            else:
                self.add_panels(rows)
            if self.write_means(table):
                break
        self.write_products(table, 0, self.features)
        self.underflowed = has_underflowed()

    cdef void add_panels(self, Rows rows) noexcept nogil:
        cdef Py_ssize_t offset = 0
        cdef Lookahead ahead = Lookahead(self.lines, 0)
        cdef Rows following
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

    cdef void add_columns(self, Rows rows) noexcept nogil:
        """The sums that `add_panels` would give."""
        cdef ColumnBlock* block = &self.narrow
        cdef Py_ssize_t i, j, column, offset = 0, p = self.features, count = block.count, step = block.most_rows
        cdef double[WIDEST_NARROW] shift
        cdef double total = 0.0
        for j in range(count):
            shift[j] = self.shift[j + (j >= p)]
        memset(self.tiles, 0, n_tiles(count) * TILE_CELLS * sizeof(double))
        while offset < rows.count:
            look_ahead(block, self.data, self.weights, part_of(rows, offset + step, step), n_tiles(count))
            read_columns(block, self.data, self.weights, part_of(rows, offset, step), shift)
            add_narrow_products(block, shift, self.tiles)
            total += count_rows(self.slots, block.weights, block.depth, block.ahead)
            offset += step
        self.sums.hi[place_of(self, p, p)] = total
        for j in range(count):
            column = j + (j >= p)
            for i in range(min(j, p)):
                self.sums.hi[place_of(self, i, column)] = self.tiles[product_place(i, j)]
            self.sums.hi[place_of(self, column, column)] = self.tiles[product_place(j, j)]
            self.sums.hi[place_of(self, min(column, p), max(column, p))] = self.tiles[sum_place(j)]

    cdef void guess_shift(self, Rows rows) noexcept nogil:
        """For each column, the value in a sample of rows that is nearest to the sample's mean.

        A value from the data keeps constant columns at exactly zero and whole numbers whole. Exact sums leave a column
        that is centred well enough as it is, since values that fit in float64 multiply twice as fast.
        """
        cdef Py_ssize_t[SHIFT_SAMPLE] chosen
        cdef double[SHIFT_SAMPLE] buffer, shares
        cdef Rows sample = Rows(0, min(<Py_ssize_t>SHIFT_SAMPLE, rows.count), &chosen[0])
        cdef Panel panel = self.slots.plain.hi
        cdef double[STRIP] centre, nearest, spread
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
                centre[k], nearest[k], spread[k], shift[k] = 0.0, INFINITY, 0.0, 0.0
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
                        spread[k] += distance
            for k in range(STRIP if self.exact and self.weights is None else 0):
                shift[k] = 0.0 if fabs(centre[k]) * total < 1.5 * spread[k] < INFINITY else shift[k]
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
        cdef Py_ssize_t i
        if self.weights is not None:
            weights, row_scale = self.weights.read(0, rows, buffer), &scales[0]
            if self.exact:  # the weights come in later, without rounding; here they only blank absent rows
                for i in range(rows.count):
                    scales[i] = weights[i] != 0
            else:
                for i in range(rows.count):
                    scales[i] = sqrt(weights[i])
        slot.depth = rows.count
        count_rows(slot, weights, rows.count, Cursor(NULL, 0, 0, 0))
        self.data.pack(rows, slot.plain.hi, self.zeros if self.exact else self.shift, row_scale)
        if self.exact:
            self.split_block(slot, weights)

    cdef void split_block(self, Slot* slot, const double* weights) noexcept nogil:
        """plain = block - shift and weighted = weights·plain, both in double-double, and the columns' norms."""
        cdef SplitPanel plain = slot.plain, scaled = slot.weighted
        cdef Py_ssize_t row, place, column = 0
        cdef vec offset, value, hi, lo, weighted, factor, total, lost
        while column < self.width:
            offset, total, lost = -load(self.shift + column), splat(0.0), splat(0.0)
            place = cell(plain.hi, 0, column) - plain.hi.data
            for row in range(slot.depth):
                value = load(plain.hi.data + place)
                weighted = hi = value + offset
                lo = sum_errors(value, offset, hi)
                store(plain.hi.data + place, hi)
                store(plain.lo.data + place, lo)
                lost = lost + vabs(lo)
                if weights:
                    factor = splat(weights[row])
                    weighted = factor * hi
                    store(scaled.hi.data + place, weighted)
                    store(scaled.lo.data + place, fmadd(factor, lo, product_errors(factor, hi, weighted)))
                total = fmadd(weighted, hi, total)
                place += STRIP
            store(plain.norms + column, vsqrt(total))
            if column % STRIP == 0:
                plain.has_lo[column // STRIP] = weights != NULL
            plain.has_lo[column // STRIP] |= lane_sum(lost) != 0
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

    cdef bint write_means(self, Table table) noexcept nogil:
        """The squares too. If the shift was too far from the mean, moves it there and returns False."""
        cdef Py_ssize_t i, j, source, p = self.features
        cdef dd total = sum_at(self, p, p), offset, raw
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
            put(self.offsets, j, offset)
            if squares(table).hi[j] < 0:
                put(squares(table), j, widen(0.0))
        if not settled and weight(table).hi > 0:
            for j in range(table.columns):
                self.shift[j + (j >= p)] = means(table).hi[j]
        return settled

    cdef void write_products(self, Table table, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Centres these features' sums. Going upwards, the mirror writes only to memory that is already in use."""
        cdef Py_ssize_t j, top, p = self.features
        cdef Planes row, sums
        while stop > start:
            top = start + (stop - start - 1) // BAND * BAND
            for j in range(top, stop):
                row, sums = products(table, j), advanced(self.sums, place_of(self, j, 0))
                centre_row(get(self.offsets, j), self.column_sums, sums, self.exact, row, j, p)
                centre_row(get(self.offsets, j), self.column_sums, advanced(sums, 1), self.exact, row, p, table.columns)
                put(row, j, get(squares(table), j))
            mirror_band(table, top, stop)
            stop = top


cdef inline void centre_row(
    dd offset, Planes column_sums, Planes sums, bint exact, Planes row, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """row = sums - offset·column_sums, from start to stop. Unless they are `exact`, the sums have only `hi`."""
    cdef vec hi, lo
    cdef int lanes
    while start < stop:
        lanes = <int>min(stop - start, <Py_ssize_t>LANES)
        hi, lo = load_some(sums.hi + start, lanes), load_some(sums.lo + start, lanes) if exact else splat(0.0)
        accumulate_multiple(negated(offset), advanced(column_sums, start), lanes, &hi, &lo)
        put_some(advanced(row, start), hi, lo, lanes)
        start += LANES


cdef inline Py_ssize_t place_of(Accumulator source, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    if row >= source.height:
        return source.height * (source.width - STRIP) + row * STRIP + column % STRIP
    return row * source.width + column


cdef inline dd sum_at(Accumulator source, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    cdef Py_ssize_t place = place_of(source, row, column)
    return dd(source.sums.hi[place], source.sums.lo[place] if source.exact else 0.0)


cdef double count_rows(Slot* slot, const double* weights, Py_ssize_t count, Cursor ahead) noexcept nogil:
    """Adds a block to the slot's count and logarithms, and returns its weight. NULL stands for weights of 1.

    Σ log w comes from the sum of the exponents and the product of the rest, so it takes few logarithms.
    """
    cdef double[LONGEST_BLOCK] mantissas
    cdef double value, total = 0.0
    cdef vec product, sums
    cdef int64_t bits, exponents = 0, absent = 0
    cdef Py_ssize_t i, part, start = 0
    cdef int k
    slot.counted += count
    if not weights:
        return count
    while start < count:
        part, product, sums = min(count - start, <Py_ssize_t>LONGEST_BLOCK), splat(1.0), splat(0.0)
        for i in range(part):
            absent += weights[start + i] == 0
            value = weights[start + i] if weights[start + i] != 0 else 1.0
            memcpy(&bits, &value, sizeof(double))
            exponents += (bits >> 52) - 1023
            bits = (bits & ((1LL << 52) - 1)) | (1023LL << 52)
            memcpy(&mantissas[i], &bits, sizeof(double))
        for i in range(part // LANES):
            prefetch_burst(&ahead)
            product, sums = product * load(&mantissas[i * LANES]), sums + load(weights + start + i * LANES)
        value, total = 1.0, total + lane_sum(sums)
        for k in range(LANES):
            value *= lane(product, k)
        for i in range(part - part % LANES, part):
            value, total = value * mantissas[i], total + weights[start + i]
        slot.log_weight += log(value)
        start += part
    slot.counted -= absent
    slot.log_weight += exponents * M_LN2
    return total
