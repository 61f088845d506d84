"""How rolling windows are cut up, so that their sums are only ever added and a row that has left leaves no trace.

A position is a row's place in the order of groups and times. The positions are cut into runs, such that every window
that ends in a run holds that run's first position. Such a window is

    the front, from the window's own start on  +  the middle  +  the run, up to the window's end

where the middle is the whole runs that all of these windows share, and the front is what lies before it. Where weights
decay, the caller has counted each relative to the start of its own run.
"""

cdef double MOST_HALVINGS = 8  # within a run


def window_starts(const Py_ssize_t[::1] bounds, const int64_t[::1] times, uint64_t reach):
    """For each position, the first of its group that is at most `reach` earlier: in `times`, or else in positions."""
    result = np.empty(bounds[bounds.shape[0] - 1], np.intp)
    cdef Py_ssize_t[::1] firsts = result
    cdef Py_ssize_t group, i, first
    cdef bint has_times = times is not None
    with nogil:
        for group in range(bounds.shape[0] - 1):
            first = bounds[group]
            if has_times:
                for i in range(first, bounds[group + 1]):
                    while <uint64_t>times[i] - <uint64_t>times[first] > reach:
                        first += 1
                    firsts[i] = first
            else:
                for i in range(first, bounds[group + 1]):
                    firsts[i] = max(first, i - <Py_ssize_t>reach)
    return result


@cython.final
cdef class Runs:
    """Runs of at most `length` positions, for a `Windows`.

    `counts` has the number of positive weights before each position and in all, or is None if all are positive.
    Run r has the positions edges[r] to edges[r + 1], and its middle is the runs shared[r] to r.
    """

    cdef readonly object starts, in_middles
    cdef const Py_ssize_t[::1] firsts, order, counts
    cdef const int64_t[::1] clock
    cdef Py_ssize_t[::1] edges, shared, table_places, middle_places, table_runs
    cdef Py_ssize_t count, n_middles, longest, longest_front, fewest, shortest_window
    cdef bint has_counts, has_clock
    cdef const Py_ssize_t* index
    cdef double rate

    def __init__(self, windows, const Py_ssize_t[::1] counts, Py_ssize_t length):
        self.firsts, self.order, self.clock, self.counts = windows.firsts, windows.order, windows.clock, counts
        self.rate, self.fewest, self.shortest_window = windows.rate, windows.fewest, windows.shortest
        self.has_counts, self.has_clock = counts is not None, windows.clock is not None
        self.index = select_rows(0, self.firsts.shape[0], self.order).index
        self.edges = edges = np.empty(self.firsts.shape[0] + 1, np.intp)
        with nogil:
            self.cut(length)
        places = np.empty((4, self.count), np.intp)
        self.shared, self.table_places, self.middle_places, self.table_runs = places
        self.starts, self.in_middles = edges[:self.count + 1], places[3, :self.find_middles()]

    cdef void cut(self, Py_ssize_t length) noexcept nogil:
        """A run also ends where many rows leave the window at once, which keeps its front short."""
        cdef const Py_ssize_t* firsts = &self.firsts[0]
        cdef Py_ssize_t start = 0, stop, limit, latest, n = self.firsts.shape[0]
        while start < n:
            stop, limit, latest = start + 1, min(start + length, n), min(start, firsts[start] + 2 * length)
            while stop < limit and firsts[stop] <= latest:
                if self.rate and self.halvings(start, stop) >= MOST_HALVINGS:
                    break
                stop += 1
            self.edges[self.count], self.longest = start, max(self.longest, stop - start)
            self.count += 1
            start = stop
        self.edges[self.count] = n

    cdef Py_ssize_t find_middles(self) noexcept nogil:
        """Returns how many runs are in any middle."""
        cdef Py_ssize_t run, k, first = 0, covered = 0, n_tables = 0
        for run in range(self.count):
            while self.edges[first] < self.firsts[self.edges[run + 1] - 1]:
                first += 1
            # One run costs less as part of the front than as a table in double-double.
            self.shared[run] = first if run - first > 1 else run
            self.longest_front = max(self.longest_front, self.front_of(run).count)
            if self.shared[run] < run:
                for k in range(max(first, covered), run):
                    self.table_places[k], self.table_runs[n_tables] = n_tables, k
                    n_tables += 1
                covered, self.middle_places[run] = run, self.n_middles
                self.n_middles += 1
        return n_tables

    cdef inline Rows rows_of(self, Py_ssize_t run) noexcept nogil:
        return Rows(self.edges[run], self.edges[run + 1] - self.edges[run], self.index)

    cdef inline Rows front_of(self, Py_ssize_t run) noexcept nogil:
        cdef Py_ssize_t first = self.firsts[self.edges[run]]
        return Rows(first, self.edges[self.shared[run]] - first, self.index)

    cdef inline Py_ssize_t row_of(self, Py_ssize_t position) noexcept nogil:
        return self.index[position] if self.index else position

    cdef inline Py_ssize_t n_obs(self, Py_ssize_t position) noexcept nogil:
        cdef Py_ssize_t first = self.firsts[position]
        return self.counts[position + 1] - self.counts[first] if self.has_counts else position + 1 - first

    cdef inline bint is_wanted(self, Py_ssize_t position, Py_ssize_t n_obs) noexcept nogil:
        return n_obs >= self.fewest and position + 1 - self.firsts[position] >= self.shortest_window

    def defer_all(self, fits, Py_ssize_t first_target, Py_ssize_t targets):
        """Leaves every window that is wanted pending."""
        cdef Outputs out = outputs_of(fits, first_target, targets)
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.firsts.shape[0]):
                write_unsolved(&out, self.row_of(i), self.n_obs(i), self.is_wanted(i, self.n_obs(i)))

    # Decay

    cpdef double halvings(self, Py_ssize_t origin, Py_ssize_t position) noexcept nogil:
        """How often a weight halves from one position to another in its group. Negative if that is earlier."""
        if not self.has_clock:
            return (position - origin) * self.rate
        # The difference of two times may overflow a signed integer.
        cdef uint64_t ticks = <uint64_t>self.clock[max(origin, position)] - <uint64_t>self.clock[min(origin, position)]
        return <double>ticks * (self.rate if position > origin else -self.rate)

    cdef inline double decay(self, Py_ssize_t earlier, Py_ssize_t run) noexcept nogil:
        """What makes the weights of an earlier run relative to this one."""
        return exp2(self.halvings(self.edges[run], self.edges[earlier]))

    def halvings_since(self, Py_ssize_t origin, const Py_ssize_t[::1] positions):
        result = new_vector(positions.shape[0])
        cdef Py_ssize_t i
        for i in range(positions.shape[0]):
            data_of(result)[i] = self.halvings(origin, positions[i])
        return result

    def halvings_in_runs(self):
        """For each row, since the start of its run."""
        result = np.empty(self.firsts.shape[0])
        cdef double[::1] halvings = result
        cdef Py_ssize_t run, i
        with nogil:
            for run in range(self.count):
                for i in range(self.edges[run], self.edges[run + 1]):
                    halvings[self.row_of(i)] = self.halvings(self.edges[run], i)
        return result


@cython.final
cdef class Middles:
    """The table of each run's middle. Threads `summarise` pieces of `runs.in_middles`, and then one must `add_up`."""

    cdef Runs runs
    cdef Py_ssize_t features, columns
    cdef double[:, ::1] tables, sums
    cdef bint underflowed

    def __init__(self, Runs runs, Py_ssize_t features, Py_ssize_t targets):
        self.runs, self.features, self.columns = runs, features, features + targets
        self.tables = np.zeros((len(runs.in_middles), 2 * plane_size(features, self.columns)))
        self.sums = np.zeros((runs.n_middles, self.tables.shape[1]))

    def summarise(self, Accumulator exact, Py_ssize_t first, Py_ssize_t last):
        cdef Py_ssize_t place, run
        cdef bint underflowed = False
        with nogil:
            for place in range(first, last):
                run = self.runs.table_runs[place]
                exact.summarise_rows(self.runs.rows_of(run), self.table_of(run))
                underflowed |= exact.underflowed
        if underflowed:
            self.underflowed = True

    def add_up(self):
        """A queue made of two stacks: the tables before `pivot` become sums up to it, and `recent` has the rest."""
        arena = new_arena()
        cdef Planes shifts = arena.planes(self.columns)
        cdef Table recent = table_at(arena.doubles(self.tables.shape[1]), self.features, self.columns)
        cdef Py_ssize_t run, k, first, pivot = 0, added = 0
        with nogil:
            for run in range(self.runs.count):
                first = self.runs.shared[run]
                if first == run:
                    continue
                if first >= pivot:
                    for k in range(run - 1, first - 1, -1):
                        self.apply_decay(self.table_of(k), k, run)
                        if k + 1 < run:
                            merge_tables(self.table_of(k), self.table_of(k + 1), shifts)
                    memset(recent.cells.hi, 0, self.tables.shape[1] * sizeof(double))
                    pivot = added = run
                for k in range(added, run):
                    merge_tables(recent, self.table_of(k), shifts)
                    self.apply_decay(recent, k, k + 1)
                added = run
                copy_table(self.middle_of(run), self.table_of(first))
                self.apply_decay(self.middle_of(run), pivot, run)
                merge_tables(self.middle_of(run), recent, shifts)
        self.tables = None

    cdef inline void apply_decay(self, Table table, Py_ssize_t earlier, Py_ssize_t run) noexcept nogil:
        if self.runs.rate:
            scale_weights(table, self.runs.decay(earlier, run))

    cdef inline Table table_of(self, Py_ssize_t run) noexcept nogil:
        return table_at(&self.tables[self.runs.table_places[run], 0], self.features, self.columns)

    cdef inline Table middle_of(self, Py_ssize_t run) noexcept nogil:
        return table_at(&self.sums[self.runs.middle_places[run], 0], self.features, self.columns)
