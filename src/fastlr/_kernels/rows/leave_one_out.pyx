"""Leave-one-out errors of ridge regression for many penalties, in one pass over the rows.

A row with share s of the total weight has the coordinates t = basisᵀ·(x − shift) + offset. At penalty a, its
leverage is h = s·(base + Σₖ filters[k, a]·tₖ²), its fitted value is Σₖ filters[k, a]·fits[k]·tₖ, and leaving it out
turns its residual r into r/(1 − h).
"""

cdef enum:
    PENALTIES = 16  # at a time, so that their tiles stay in the first-level cache
    TARGET_RUN = 192  # at a time, so that their fits stay in the second-level cache from one penalty to the next

cdef struct LossWork:
    # These hold one row of ROW_BLOCK values per coordinate or target.
    double* coordinates
    double* squares
    double* filtered
    double* targets
    Rows rows
    double* totals
    double shares[ROW_BLOCK]
    double slack[PENALTIES * ROW_BLOCK]  # 1 − h
    double inflation[PENALTIES * ROW_BLOCK]  # 1/(1 − h)
    double fitted[PENALTIES * ROW_BLOCK]
    double losses[PENALTIES * ROW_BLOCK]


cdef class LeaveOneOut:
    """`filters` is (rank, penalties) with the weakest penalty first, and `fits` is (targets, rank).

    Targets count as (y − target_shift)·target_scale − target_offset. They are summed unless they are kept `apart`.
    `errors` is None, or an array of (penalties, rows, targets) that gets each row's errors.
    """

    cdef Projection projection
    cdef Matrix Y, weights
    cdef Py_ssize_t rank, n_penalties, n_groups
    cdef bint apart, tiles_targets, keeps_errors
    cdef double base, total_weight, least_slack
    cdef const double[::1] target_shift, target_scale, target_offset
    cdef const double[:, ::1] filter_rows
    cdef const double[:, :, ::1] filters, fits
    cdef const double[:, :, :, ::1] gains
    cdef double[:, :, :] errors

    def __init__(
        self, Matrix X, Matrix Y, Matrix weights, *, double total_weight, double base, double least_slack, bint apart,
        errors, shift, offset, basis, filters, fits, target_shift, target_scale, target_offset,
    ):
        self.projection, self.Y, self.weights = Projection(X, shift, offset, basis), Y, weights
        self.total_weight, self.base, self.least_slack = total_weight, base, least_slack
        self.apart, self.n_groups = apart, Y.n_columns if apart else 1
        self.errors, self.keeps_errors = errors, errors is not None
        self.rank, self.n_penalties = filters.shape
        self.target_shift, self.target_scale, self.target_offset = target_shift, target_scale, target_offset
        # A tile spans several targets at one penalty, or several penalties for one target.
        self.filters, self.tiles_targets = in_strips(filters), Y.n_columns >= 2 * STRIP
        if self.tiles_targets:
            self.fits, self.filter_rows = in_strips(fits.T), np.ascontiguousarray(filters.T)
        else:
            self.gains = in_strips(fits[:, :, None] * filters)

    def sums(self, Py_ssize_t start, Py_ssize_t stop):
        """Σs·e, Σs²·e, Σs²·e² and Σs², where e is a row's squared error, for each penalty and group of targets.

        Rows with 1 − h below `least_slack`, where the formula cancels, are left out and listed.
        """
        cdef Py_ssize_t n_skipped = 0
        totals, skipped = np.zeros((self.n_penalties, self.n_groups, 4)), np.empty(stop - start, np.intp)
        cdef Py_ssize_t[::1] skip = skipped
        arena = new_arena()
        cdef ProjectionWork projecting = self.projection.new_work_space(arena)
        cdef LossWork work
        cdef Rows rows = Rows(start, stop - start, NULL)
        cdef Py_ssize_t i, first, done = 0
        work.squares, work.targets = arena.doubles(ROW_BLOCK * self.rank), arena.doubles(ROW_BLOCK * self.Y.n_columns)
        work.filtered, work.totals = arena.doubles(ROW_BLOCK * self.rank), data_of(totals)
        with nogil:
            while done < rows.count:
                work.rows = part_of(rows, done, ROW_BLOCK)
                work.coordinates = self.projection.project(
                    work.rows, part_of(rows, done + ROW_BLOCK, ROW_BLOCK), projecting
                )
                for i in range(self.rank * ROW_BLOCK):
                    work.squares[i] = work.coordinates[i] * work.coordinates[i]
                self.read_targets(work.rows, &work)
                first = 0
                while first < self.n_penalties:
                    self.find_slack(first, &work)
                    if first == 0:
                        n_skipped += self.set_aside(work.rows, &work, &skip[0] + n_skipped)
                    self.add_losses(first, &work)
                    first += PENALTIES
                done += ROW_BLOCK
        return np.moveaxis(totals, 2, 0), skipped[:n_skipped].copy()

    cdef void read_targets(self, Rows rows, LossWork* work) noexcept nogil:
        """Also sets the shares, and silences the rows that have none."""
        cdef double[ROW_BLOCK] buffer
        cdef const double* values
        cdef Py_ssize_t i, target
        for target in range(self.Y.n_columns):
            values = self.Y.read(target, rows, buffer)
            for i in range(rows.count):
                work.targets[target * ROW_BLOCK + i] = (
                    (values[i] - self.target_shift[target]) * self.target_scale[target] - self.target_offset[target]
                )
        values = NULL
        if self.weights is not None:
            values = self.weights.read(0, rows, buffer)
        for i in range(ROW_BLOCK):
            work.shares[i] = (values[i] if values else 1.0) / self.total_weight if i < rows.count else 0.0
            if work.shares[i] == 0:
                self.silence(i, work)

    cdef void silence(self, Py_ssize_t row, LossWork* work) noexcept nogil:
        """A share of zero is not enough, since the row's error may be infinite."""
        cdef Py_ssize_t k
        work.shares[row] = 0.0
        for k in range(self.rank):
            work.coordinates[k * ROW_BLOCK + row] = work.squares[k * ROW_BLOCK + row] = 0.0
        for k in range(self.Y.n_columns):
            work.targets[k * ROW_BLOCK + row] = 0.0

    cdef void find_slack(self, Py_ssize_t first, LossWork* work) noexcept nogil:
        """1 − h for the penalties from `first` on."""
        cdef Py_ssize_t a, i, count = min(PENALTIES, self.n_penalties - first)
        cdef double base = self.base
        self.filter(&self.filters[first // STRIP, 0, 0], count, work.squares, work.slack)
        for a in range(count):
            for i in range(ROW_BLOCK):
                work.slack[a * ROW_BLOCK + i] = 1.0 - work.shares[i] * (base + work.slack[a * ROW_BLOCK + i])

    cdef Py_ssize_t set_aside(self, Rows rows, LossWork* work, Py_ssize_t* skipped) noexcept nogil:
        cdef Py_ssize_t a, i, count = 0
        for i in range(rows.count):
            if not work.slack[i] >= self.least_slack:
                self.silence(i, work)
                for a in range(PENALTIES):
                    work.slack[a * ROW_BLOCK + i] = 1.0
                skipped[count] = rows.start + i
                count += 1
        return count

    cdef void add_losses(self, Py_ssize_t first, LossWork* work) noexcept nogil:
        cdef Py_ssize_t a, i, target, count = min(PENALTIES, self.n_penalties - first)
        for i in range(count * ROW_BLOCK):
            work.inflation[i], work.losses[i] = 1.0 / work.slack[i], 0.0
        if self.tiles_targets:
            for target in range((self.Y.n_columns + TARGET_RUN - 1) // TARGET_RUN):
                for a in range(count):
                    self.fit_targets(first + a, target * TARGET_RUN, work)
        else:
            for target in range(self.Y.n_columns):
                self.filter(&self.gains[target, first // STRIP, 0, 0], count, work.coordinates, work.fitted)
                for a in range(count):
                    self.record(first + a, target, work.fitted + a * ROW_BLOCK, work)
        for a in range(0 if self.apart else count):
            sum_losses(work.losses + a * ROW_BLOCK, work.shares, work.totals + 4 * (first + a))

    cdef void fit_targets(self, Py_ssize_t penalty, Py_ssize_t first, LossWork* work) noexcept nogil:
        cdef Py_ssize_t t, count, last = min(first + TARGET_RUN, self.Y.n_columns)
        scale_lines(work.coordinates, &self.filter_rows[penalty, 0], self.rank, work.filtered)
        while first < last:
            count = min(STRIP, last - first)
            self.filter(&self.fits[first // STRIP, 0, 0], count, work.filtered, work.fitted)
            for t in range(count):
                self.record(penalty, first + t, work.fitted + t * ROW_BLOCK, work)
            first += STRIP

    cdef inline void record(self, Py_ssize_t penalty, Py_ssize_t target, double* fitted, LossWork* work) noexcept nogil:
        """Spoils `fitted`."""
        cdef const double* y = work.targets + target * ROW_BLOCK
        cdef const double* inflation = work.inflation + penalty % PENALTIES * ROW_BLOCK
        cdef double* losses = work.losses + penalty % PENALTIES * ROW_BLOCK
        cdef Py_ssize_t i
        cdef vec error
        for i in range(ROW_BLOCK // LANES):
            error = (load(y + i * LANES) - load(fitted + i * LANES)) * load(inflation + i * LANES)
            store(fitted + i * LANES, error)
            store(losses + i * LANES, fmadd(error, error, splat(0.0) if self.apart else load(losses + i * LANES)))
        if self.apart:
            sum_losses(losses, work.shares, work.totals + 4 * (penalty * self.n_groups + target))
        for i in range(work.rows.count if self.keeps_errors else 0):
            self.errors[penalty, work.rows.start + i, target] = fitted[i]

    cdef inline void filter(self, const double* factors, Py_ssize_t count, double* values, double* out) noexcept nogil:
        memset(out, 0, padded(count) * ROW_BLOCK * sizeof(double))
        add_products(
            strip_panel(factors, self.rank), row_panel(values), self.rank, Region(0, count, 0, ROW_BLOCK, False),
            1.0, out, ROW_BLOCK, no_lookahead(),
        )


cdef inline void sum_losses(const double* losses, const double* shares, double* totals) noexcept nogil:
    cdef vec[4] sums
    cdef vec share, loss
    cdef Py_ssize_t k, i = 0
    for k in range(4):
        sums[k] = splat(0.0)
    while i < ROW_BLOCK:
        share = load(shares + i)
        loss = share * load(losses + i)
        sums[0] = sums[0] + loss
        sums[1] = fmadd(share, loss, sums[1])
        sums[2] = fmadd(loss, loss, sums[2])
        sums[3] = fmadd(share, share, sums[3])
        i += LANES
    for k in range(4):
        totals[k] += lane_sum(sums[k])
