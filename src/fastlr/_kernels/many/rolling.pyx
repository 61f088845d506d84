"""The loop over rolling windows. Each lane of a vector takes one run, and step s solves the windows that end s in."""

RUNS_AT_ONCE = LANES

cdef struct Lane:
    Py_ssize_t run
    Rows front, rows  # no rows in a lane that is idle
    double* packed  # the front, and then the run


@cython.final
cdef class WindowSolver:
    """One thread's work space. It also fills `forecasts` from `X`, which still has its gaps."""

    cdef LaneSolver solver
    cdef Matrix data, weights, X
    cdef cnp.ndarray forecasts
    cdef Runs runs
    cdef Middles middles
    cdef Py_ssize_t features, size, width, cells, table_size
    cdef Lane[STRIP] lanes
    cdef Arena arena
    cdef double* zeros
    cdef double* shift
    cdef double* lane_shifts
    cdef double* row
    cdef double* scales
    cdef double* prefix
    cdef double* window
    cdef double* suffix_space
    cdef double** suffixes  # for each step, the sums of what its window holds before the run
    cdef double* tables
    cdef Planes merge_space

    def __init__(self, LaneSolver solver, Matrix weights, Runs runs, Middles middles, Matrix X, cnp.ndarray forecasts):
        self.X, self.forecasts = X, forecasts
        self.solver, self.data, self.weights, self.runs, self.middles = solver, solver.data, weights, runs, middles
        self.features, self.size, self.width = solver.features, self.data.n_columns, padded(self.data.n_columns)
        self.cells, self.table_size = solver.cells * <int>LANES, 2 * plane_size(self.features, self.size - 1)
        cdef Py_ssize_t height = runs.longest_front + runs.longest, vectors = self.width * <int>LANES
        cdef int lane
        self.arena = arena = new_arena()
        self.zeros, self.shift = arena.doubles(self.width), arena.doubles(self.width)
        self.lane_shifts, self.row = arena.doubles(vectors), arena.doubles(vectors)
        self.scales, self.merge_space = arena.doubles(height), arena.planes(self.size)
        self.prefix, self.window = arena.doubles(self.cells), arena.doubles(self.cells)
        self.suffix_space = <double*>arena.empty((runs.longest + 1) * self.cells, sizeof(double))
        self.suffixes = <double**>arena.empty(runs.longest, sizeof(double*))
        for lane in range(LANES):
            self.lanes[lane].packed = <double*>arena.empty(height * self.width, sizeof(double))

    def fit_runs(self, Py_ssize_t first, Py_ssize_t last):
        """Solves the windows of these runs, and says whether all rows are finite and no window is left pending."""
        cdef bint is_finite = True
        cdef Py_ssize_t i, steps
        cdef int lane, pending
        with nogil:
            while first < last:
                steps = self.start_lanes(first, last)
                self.sum_fronts(steps)
                pending = self.solve_steps(steps)
                for i in range(self.cells):
                    is_finite &= isfinite(self.prefix[i]) != 0
                for lane in range(min(<Py_ssize_t>LANES, last - first)):
                    if pending >> lane & 1:
                        self.solve_exactly(self.lanes + lane)
                    self.forecast(self.lanes + lane)
                first += LANES
        return is_finite and not self.solver.n_pending

    cdef void forecast(self, const Lane* own) noexcept nogil:
        """The position after each of the run's, while its fits are in the cache."""
        cdef Rows following = part_of(Rows(0, self.X.n_rows, own.rows.index), own.rows.start + 1, own.rows.count)
        cdef Panel panel = Panel(own.packed, self.width, STRIP)
        self.X.pack(following, panel, self.zeros, NULL)
        predict_packed(&self.solver.out, panel, following, own.rows, data_of(self.forecasts) + self.solver.first_target)

    cdef void weigh(self, const Lane* own) noexcept nogil:
        """Fills `scales` with the weights of the front and the run, relative to the run's start."""
        cdef Py_ssize_t i, run = self.runs.shared[own.run], first = own.front.start
        cdef double decay
        self.read_weights(own.front, self.scales)
        self.read_weights(own.rows, self.scales + own.front.count)
        while self.runs.rate and self.runs.edges[run] > first:
            run -= 1
            decay = self.runs.decay(run, own.run)
            for i in range(max(self.runs.edges[run], first), self.runs.edges[run + 1]):
                self.scales[i - first] *= decay

    cdef inline void read_weights(self, Rows rows, double* target) noexcept nogil:
        memmove(target, self.weights.read(0, rows, target), rows.count * sizeof(double))

    cdef inline double penalty_scale(self, const Lane* own, Py_ssize_t step) noexcept nogil:
        return exp2(self.runs.halvings(own.rows.start, own.rows.start + step))

    # In float64

    cdef Py_ssize_t start_lanes(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        """Packs a run into each lane, and puts its middle first in `suffix_space`. Returns the longest's length."""
        cdef Py_ssize_t j, steps = 0
        cdef Lane* own
        cdef int lane
        memset(self.suffix_space, 0, self.cells * sizeof(double))
        for lane in range(LANES):
            own = self.lanes + lane
            own.run, own.rows.count = first + lane, 0
            if own.run >= last:
                continue
            own.front, own.rows = self.runs.front_of(own.run), self.runs.rows_of(own.run)
            steps = max(steps, own.rows.count)
            choose_shift(self.data, self.weights, own.rows, self.zeros, self.shift)
            for j in range(self.size):
                self.lane_shifts[j * LANES + lane] = self.shift[j]
            self.pack_lane(own)
            if self.runs.shared[own.run] < own.run:
                self.move_to_lane(self.middles.middle_of(own.run), self.suffix_space + lane)
        return steps

    cdef inline void pack_lane(self, const Lane* own) noexcept nogil:
        cdef Py_ssize_t i, front = own.front.count
        cdef double* roots = NULL
        if self.weights is not None:
            self.weigh(own)
            roots = self.scales
            for i in range(front + own.rows.count):
                roots[i] = sqrt(roots[i])
        self.data.pack(own.front, Panel(own.packed, self.width, STRIP), self.shift, roots)
        self.data.pack(
            own.rows, Panel(own.packed + front * self.width, self.width, STRIP), self.shift,
            roots + front if roots else roots,
        )

    cdef void move_to_lane(self, Table table, double* sums) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef double* offsets = self.row
        cdef double total = weight(table).hi
        for i in range(table.columns):
            offsets[i] = (means(table).hi[i] - self.shift[i]) + means(table).lo[i]
            for j in range(min(i, table.features)):
                sums[0] = products(table, j).hi[i] + total * offsets[i] * offsets[j]
                sums += LANES
            sums[0] = squares(table).hi[i] + total * offsets[i] * offsets[i]
            sums += LANES
        for i in range(table.columns):
            sums[i * LANES] = total * offsets[i]
        sums[table.columns * LANES] = total

    cdef void sum_fronts(self, Py_ssize_t steps) noexcept nogil:
        """From the last step back. A lane whose window gains fewer rows than another's adds zeros meanwhile."""
        cdef Py_ssize_t[STRIP] left, gained
        cdef (const double*)[STRIP] rows
        cdef double* suffix = self.suffix_space
        cdef Py_ssize_t s, k, most
        cdef const Lane* own
        cdef int lane
        for lane in range(LANES):
            left[lane] = self.lanes[lane].front.count
        for s in range(steps - 1, -1, -1):
            most = 0
            for lane in range(LANES):
                own, gained[lane] = self.lanes + lane, 0
                if s < own.rows.count:
                    gained[lane] = left[lane] - (self.runs.firsts[own.rows.start + s] - own.front.start)
                    left[lane] -= gained[lane]
                    most = max(most, gained[lane])
            for k in range(most):
                for lane in range(LANES):
                    rows[lane] = self.packed_row(lane, left[lane] + k, k < gained[lane])
                self.add_rows(rows, suffix, suffix if k else suffix + self.cells, NULL)
                if not k:
                    suffix += self.cells
            self.suffixes[s] = suffix

    cdef int solve_steps(self, Py_ssize_t steps) noexcept nogil:
        """Returns a bit for each lane that leaves a window pending."""
        cdef (const double*)[STRIP] rows
        cdef Py_ssize_t[STRIP] fits
        cdef Py_ssize_t s
        cdef const Lane* own
        cdef int lane, wanted, pending = 0
        memset(self.prefix, 0, self.cells * sizeof(double))
        for s in range(steps):
            for lane in range(LANES):
                own = self.lanes + lane
                rows[lane] = self.packed_row(lane, own.front.count + s, s < own.rows.count)
            wanted = self.open_windows(s, fits)
            self.add_rows(rows, self.prefix, self.prefix, self.suffixes[s])
            if wanted:
                self.solver.solve_lanes(self.window, self.lane_shifts)
                pending |= self.solver.write_lanes(fits, wanted)
        return pending

    cdef inline int open_windows(self, Py_ssize_t step, Py_ssize_t* fits) noexcept nogil:
        """Readies the solver for this step. Returns a bit for each lane that has a window to fit."""
        cdef Py_ssize_t n_obs
        cdef const Lane* own
        cdef int lane, wanted = 0
        for lane in range(LANES):
            own, fits[lane] = self.lanes + lane, 0
            if step >= own.rows.count:
                continue
            fits[lane], n_obs = row_at(own.rows, step), self.runs.n_obs(own.rows.start + step)
            if own.rows.index and step + 1 < own.rows.count:
                prefetch_outputs(&self.solver.out, row_at(own.rows, step + 1))
            if self.runs.is_wanted(own.rows.start + step, n_obs):
                self.solver.n_obs[lane] = n_obs
                wanted |= 1 << lane
            else:
                write_unsolved(&self.solver.out, fits[lane], n_obs, False)
        for lane in range(LANES if self.solver.alpha and self.runs.rate else 0):
            if wanted >> lane & 1:
                self.solver.penalty_scales[lane] = self.penalty_scale(self.lanes + lane, step)
        return wanted

    cdef inline const double* packed_row(self, int lane, Py_ssize_t place, bint exists) noexcept nogil:
        return self.lanes[lane].packed + place * self.width if exists else self.zeros

    cdef inline void add_rows(
        self, const double** rows, const double* source, double* target, const double* suffix
    ) noexcept nogil:
        """target = source + the products of each lane's row. With a `suffix`, also window = target + suffix."""
        cdef double* window = self.window
        cdef Py_ssize_t i, j = 0, place = 0, p = self.features, size = self.size
        cdef double* row = self.row
        cdef vec[STRIP] square
        cdef vec factor
        cdef int lane
        while j < size:
            for lane in range(LANES):
                square[lane] = load(rows[lane] + j)
            transpose(square)
            for lane in range(LANES):
                set_vec(row, j + lane, square[lane])
            j += LANES
        for i in range(size):
            factor = vec_at(row, i)
            for j in range(i if i == size - 1 else min(i, p)):
                add_product(factor, vec_at(row, j), source, target, suffix, window, place + j)
            place += (i if i == size - 1 else min(i, p)) + 1
            add_product(factor, factor, source, target, suffix, window, place - 1)

    # In double-double

    cdef int solve_exactly(self, const Lane* own) except -1 nogil:
        """The same sums as tables of moments, for the windows of a run that are still pending."""
        cdef const Outputs* out = &self.solver.out
        cdef Py_ssize_t s, longest = self.runs.longest, left = own.front.count, stop = 0
        cdef bint underflowed = False
        if not self.tables:
            with gil:
                self.tables = <double*>self.arena.empty((longest + 3) * self.table_size, sizeof(double))
        cdef Table prefix = self.table(longest), window = self.table(longest + 1)
        if self.weights is not None:
            self.weigh(own)
        watch_underflow()
        memset(prefix.cells.hi, 0, 3 * self.table_size * sizeof(double))
        if self.runs.shared[own.run] < own.run:
            copy_table(window, self.middles.middle_of(own.run))
            underflowed = self.middles.underflowed
        for s in range(own.rows.count - 1, -1, -1):
            if is_pending(out, row_at(own.rows, s)):
                while own.front.start + left > self.runs.firsts[own.rows.start + s]:
                    left -= 1
                    self.merge_row(window, part_of(own.front, left, 1), left)
                copy_table(self.table(s), window)
                stop = max(stop, s + 1)
        for s in range(stop):
            self.merge_row(prefix, part_of(own.rows, s, 1), own.front.count + s)
            if is_pending(out, row_at(own.rows, s)):
                merge_tables(self.table(s), prefix, self.merge_space)
                self.solver.solve_exactly(
                    self.table(s), underflowed or has_underflowed(), self.penalty_scale(own, s), row_at(own.rows, s)
                )
        return 0

    cdef void merge_row(self, Table total, Rows row, Py_ssize_t place) noexcept nogil:
        cdef Table single = self.table(self.runs.longest + 2)
        self.data.pack(row, Panel(self.row, self.width, STRIP), self.zeros, NULL)
        memcpy(means(single).hi, self.row, single.columns * sizeof(double))
        means(single).hi[single.columns] = 1.0 if self.weights is None else self.scales[place]
        merge_tables(total, single, self.merge_space)

    cdef inline Table table(self, Py_ssize_t place) noexcept nogil:
        return table_at(self.tables + place * self.table_size, self.features, self.size - 1)


cdef inline void add_product(
    vec a, vec b, const double* source, double* target, const double* suffix, double* window, Py_ssize_t place
) noexcept nogil:
    cdef vec total = fmadd(a, b, vec_at(source, place))
    set_vec(target, place, total)
    if suffix:
        set_vec(window, place, total + vec_at(suffix, place))
