"""The loop over rolling windows. Sums are only ever added, so a row that has left a window leaves no trace.

The rows are cut into runs, and each lane of a vector takes one run. The window that ends at step s of a run is

    the front, from its row s on  +  the middle  +  the run, up to its row s

where the middle is the whole runs that all of these windows share, and the front is what lies before it.
Weights decay by 2^(-rate) per row, and are counted relative to the run's first row.
"""

RUNS_AT_ONCE = LANES


def summarise_runs(Accumulator exact, double[:, ::1] tables, Py_ssize_t length, Py_ssize_t first, Py_ssize_t last):
    """Fills the tables of whole runs, and says whether anything underflowed."""
    cdef Py_ssize_t run, p = exact.features
    cdef bint underflowed = False
    with nogil:
        for run in range(first, last):
            exact.summarise_rows(Rows(run * length, length, NULL), table_at(&tables[run, 0], p, p + 1))
            underflowed |= exact.underflowed
    return underflowed


def sum_middles(double[:, ::1] tables, Py_ssize_t p, Py_ssize_t count, double decay):
    """For each run, the sum of the `count` tables before it, each `decay` times the next. Spoils `tables`.

    In blocks of `count` tables, every such sum is a suffix of one block plus a prefix of the next.
    """
    result = np.zeros((tables.shape[0] + 1, tables.shape[1]))
    cdef double[:, ::1] middles = result
    arena = new_arena()
    cdef Planes shifts = arena.planes(p + 1)
    cdef Py_ssize_t run, n_runs = tables.shape[0]
    cdef Table middle, suffix
    with nogil:
        for run in range(n_runs):
            middle = table_at(&middles[run + 1, 0], p, p + 1)
            if run % count:
                copy_table(middle, table_at(&middles[run, 0], p, p + 1))
                scale_weights(middle, decay)
            merge_tables(middle, table_at(&tables[run, 0], p, p + 1), shifts)
        for run in range(n_runs - n_runs % count - 1, -1, -1):
            suffix = table_at(&tables[run, 0], p, p + 1)
            scale_weights(suffix, decay ** <double>(count - 1 - run % count))
            if (run + 1) % count:
                merge_tables(suffix, table_at(&tables[run + 1, 0], p, p + 1), shifts)
        for run in range(n_runs + 1 - count):
            if run % count:
                suffix = table_at(&tables[run, 0], p, p + 1)
                scale_weights(suffix, decay ** <double>(run % count))
                merge_tables(table_at(&middles[run + count, 0], p, p + 1), suffix, shifts)
    return result


cdef class Windows:
    """One thread's work space. `data` is [X, y, ones], and the front starts `reach` rows before its run."""

    cdef LaneSolver solver
    cdef Matrix data, weights
    cdef double[:, ::1] middles
    cdef bint underflowed
    cdef Py_ssize_t length, reach, front, size, width, cells
    cdef double rate
    cdef Arena arena
    cdef double[::1] roots, scales, buffer
    cdef double[:, ::1] tables
    cdef double* zeros
    cdef double* shifts
    cdef double* lane_shifts
    cdef double* row
    cdef double* panels
    cdef double* prefix
    cdef double* suffixes
    cdef double* window
    cdef Planes merge_space

    def __init__(
        self, LaneSolver solver, Matrix data, Matrix weights, middles, bint underflowed, *,
        Py_ssize_t length, Py_ssize_t reach, Py_ssize_t front, double rate,
    ):
        self.solver, self.data, self.weights, self.underflowed = solver, data, weights, underflowed
        self.length, self.reach, self.front, self.rate = length, reach, front, rate
        self.middles = middles
        self.size, self.width = data.n_columns, padded(data.n_columns)
        self.cells = triangle(self.size) * <int>LANES
        cdef Py_ssize_t height = front + length, vectors = self.width * <int>LANES
        self.arena = arena = new_arena()
        self.zeros, self.shifts = arena.doubles(self.width), arena.doubles(vectors)
        self.lane_shifts, self.row = arena.doubles(vectors), arena.doubles(vectors)
        self.panels, self.merge_space = arena.doubles(height * vectors), arena.planes(self.size)
        self.prefix, self.window = arena.doubles(self.cells), arena.doubles(self.cells)
        self.suffixes = <double*>arena.empty((length + 1) * self.cells, sizeof(double))
        self.roots = np.exp2(np.append(np.arange(front) - reach, np.arange(length)) * (rate / 2))
        self.scales, self.buffer = np.empty(height), np.empty(max(height, self.size))
        self.tables = np.empty((length + 3, 2 * plane_size(self.size - 2, self.size - 1)))

    def fit_runs(self, Py_ssize_t first, Py_ssize_t last):
        """Solves the pending windows of these runs, and says whether the squares of all their rows are finite."""
        cdef bint is_finite = True
        cdef Py_ssize_t i, run = first
        with nogil:
            while run < last:
                self.sum_fronts(run, <int>min(last - run, <Py_ssize_t>LANES))
                self.solve_steps(run, <int>min(last - run, <Py_ssize_t>LANES))
                for i in range(self.cells):
                    is_finite &= isfinite(self.prefix[i]) != 0
                run += LANES
            for run in range(first, last):
                self.solve_exactly(run)
        return is_finite

    # In float64

    cdef void sum_fronts(self, Py_ssize_t first, int count) noexcept nogil:
        """Packs the runs. Leaves in suffix s the sums of the middle, and of the front from its row s on."""
        cdef Py_ssize_t s, last = min(self.front, self.length)
        cdef double* suffix = self.suffixes + last * self.cells
        cdef int lane
        memset(suffix, 0, self.cells * sizeof(double))
        for lane in range(LANES):
            self.pack_run(first + min(lane, count - 1), lane)
            if self.middles is not None:
                self.move_to_lane(self.table_in(self.middles, first + min(lane, count - 1)), lane, suffix)
        for s in range(self.front - 1, -1, -1):
            self.add_row(s, suffix, self.suffixes + min(s, last) * self.cells)
            suffix = self.suffixes + min(s, last) * self.cells

    cdef void solve_steps(self, Py_ssize_t first, int count) noexcept nogil:
        cdef Py_ssize_t s, i, row
        cdef const double* suffix
        cdef double* window = self.window
        cdef int lane
        memset(self.prefix, 0, self.cells * sizeof(double))
        for s in range(self.length):
            self.add_row(self.front + s, self.prefix, self.prefix)
            suffix = self.suffixes + min(s, self.front) * self.cells
            for i in range(self.cells):
                window[i] = suffix[i] + self.prefix[i]
            self.solver.solve_lanes(window, self.lane_shifts, exp2(s * self.rate))
            for lane in range(count):
                row = (first + lane) * self.length + s
                if row < self.data.n_rows and self.solver.pending[row]:
                    self.solver.write_lane(lane, row)

    cdef void pack_run(self, Py_ssize_t run, int lane) noexcept nogil:
        """Shifts by the run's first row, which lies in each of its windows."""
        cdef Py_ssize_t j, start = run * self.length
        cdef double* shift = self.shifts + lane * self.width
        self.data.pack(Rows(start, 1, NULL), Panel(shift, self.width, STRIP), self.zeros, NULL)
        shift[self.size - 1] = 0.0
        for j in range(self.size):
            self.lane_shifts[j * LANES + lane] = shift[j]
        self.pack_rows(start - self.reach, self.front, 0, lane)
        self.pack_rows(start, self.length, self.front, lane)

    cdef void pack_rows(self, Py_ssize_t start, Py_ssize_t count, Py_ssize_t place, int lane) noexcept nogil:
        """Rows beyond the ends of the data become zeros."""
        cdef Py_ssize_t i, missing = min(max(-start, 0), count)
        cdef Rows rows = Rows(start + missing, min(count, self.data.n_rows - start) - missing, NULL)
        cdef double* panel = self.panels + (lane * (self.front + self.length) + place) * self.width
        cdef const double* scale = &self.roots[0] + place + missing
        cdef const double* weights
        if rows.count < count:
            memset(panel, 0, count * self.width * sizeof(double))
        if self.weights is not None and rows.count:
            weights = self.weights.read(0, rows, &self.buffer[0])
            for i in range(rows.count):
                self.scales[i] = scale[i] * sqrt(weights[i])
            scale = &self.scales[0]
        self.data.pack(
            rows, Panel(panel + missing * self.width, self.width, STRIP), self.shifts + lane * self.width, scale
        )

    cdef inline void add_row(self, Py_ssize_t place, const double* source, double* target) noexcept nogil:
        """target = source + the products of each lane's packed row."""
        cdef Py_ssize_t i, j = 0, lane_stride = (self.front + self.length) * self.width
        cdef double* row = self.row
        cdef vec factor
        while j < self.size:
            transpose_square(self.panels + place * self.width + j, lane_stride, row + j * LANES, LANES)
            j += LANES
        for i in range(self.size):
            factor = load(row + i * LANES)
            for j in range(i + 1):
                store(target, fmadd(factor, load(row + j * LANES), load(source)))
                source, target = source + LANES, target + LANES

    cdef void move_to_lane(self, Table table, int lane, double* sums) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef double* offsets = &self.buffer[0]
        cdef double centred
        for i in range(table.columns):
            offsets[i] = (means(table).hi[i] - self.shifts[lane * self.width + i]) + means(table).lo[i]
        offsets[table.columns] = 1.0
        for i in range(self.size):
            for j in range(i + 1):
                centred = 0.0 if i == table.columns else squares(table).hi[i] if i == j else products(table, j).hi[i]
                sums[(triangle(i) + j) * LANES + lane] = centred + weight(table).hi * offsets[i] * offsets[j]

    # In double-double

    cdef int solve_exactly(self, Py_ssize_t run) except -1 nogil:
        """The same sums as tables of moments, for the windows that are still pending."""
        cdef Py_ssize_t s, start = run * self.length, first = 0, stop = min(self.length, self.data.n_rows - start)
        cdef Table prefix = self.table_in(self.tables, self.length)
        cdef Table window = self.table_in(self.tables, self.length + 1)
        while stop and not self.solver.pending[start + stop - 1]:
            stop -= 1
        if not stop:
            return 0
        while not self.solver.pending[start + first]:
            first += 1
        watch_underflow()
        memset(prefix.cells.hi, 0, 3 * self.tables.shape[1] * sizeof(double))
        if self.middles is not None:
            copy_table(window, self.table_in(self.middles, run))
        for s in range(max(self.front, stop) - 1, first - 1, -1):
            if s < self.front and start - self.reach + s >= 0:
                self.merge_row(window, start - self.reach + s, self.roots[s])
            if s < stop:
                copy_table(self.table_in(self.tables, s), window)
        for s in range(stop):
            self.merge_row(prefix, start + s, self.roots[self.front + s])
            if self.solver.pending[start + s]:
                window = self.table_in(self.tables, s)
                merge_tables(window, prefix, self.merge_space)
                self.solver.solve_exactly(window, self.underflowed or has_underflowed(), exp2(s * self.rate), start + s)
        return 0

    cdef void merge_row(self, Table total, Py_ssize_t row, double root_decay) noexcept nogil:
        cdef Table single = self.table_in(self.tables, self.length + 2)
        cdef double user_weight = 1.0
        if self.weights is not None:
            user_weight = self.weights.read(0, Rows(row, 1, NULL), &self.buffer[0])[0]
        self.data.pack(Rows(row, 1, NULL), Panel(self.row, self.width, STRIP), self.zeros, NULL)
        memcpy(means(single).hi, self.row, single.columns * sizeof(double))
        means(single).hi[single.columns] = user_weight * root_decay * root_decay
        merge_tables(total, single, self.merge_space)

    cdef inline Table table_in(self, double[:, ::1] tables, Py_ssize_t index) noexcept nogil:
        return table_at(&tables[index, 0], self.size - 2, self.size - 1)
