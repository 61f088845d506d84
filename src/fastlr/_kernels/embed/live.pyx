"""Least squares and ridge, one row at a time.

Each row enters the table in double-double, so nothing is lost however long the stream. A float64 inverse follows by
the updates of recursive least squares, but it only proposes steps: the coefficients are refined until they fit the
table's own equations. Where the inverse cannot vouch for the rank, the table is eliminated as in any other fit.
"""

cdef enum:
    MOST_REFINEMENTS = 3
    ROWS_WITHOUT_INVERSE = 8  # after it has failed twice running, since the next rows will most likely fail too

# A row with more leverage than this cancels too many digits of the inverse.
cdef double MOST_LEVERAGE = 1e3
# The sum of variance inflations beyond which refining with a float64 inverse no longer converges briskly.
cdef double MOST_REFINABLE = 1e8
# Steps, as shares of the terms of the fit: one that ends refinement, and one that is not worth taking.
cdef double SMALL_STEP = 1e-11, NEGLIGIBLE_STEP = 1e-13
# The share of y's norm by which a step along null vectors may move the fit.
cdef double HARMLESS_STEP = 1e-8


cdef class LiveFit:
    """The moments of one target, and their solution. Its vectors run over the features, y, and zeros up to `width`.

    The table has spare targets of zeros, so that its rows are whole vectors. `inverse` is that of the cross-products
    plus `held`, the penalty that it was formed with. That decays with the rows, while `penalty` does not.
    Dependent features are left out of the inverse and of `coef`, as constant ones are.

    Python suspends a critical section whenever its thread waits for anything, so the methods take a plain lock.
    """

    cdef Py_ssize_t n_rows
    cdef cython.pymutex lock
    cdef bint is_closed, has_failed
    cdef Py_ssize_t features, width, rank
    cdef Py_ssize_t rows_left, rows_to_skip  # until the inverse is formed anew, and until it is tried again
    cdef Py_ssize_t rows_followed, terms_spent  # since it was formed
    cdef void* dependencies  # the LeastNorm in `work` whose null vectors still hold, or NULL
    cdef double alpha, intercept, last_decay, log_decay
    cdef bint fit_intercept, standardize
    cdef tuple parameters, routes
    cdef object route, work
    cdef Arena arena
    cdef Table table
    cdef Planes row, shift, weighted_shift, coef, least_norm
    cdef double* rounding
    cdef double* inverse
    cdef double* penalty
    cdef double* held
    cdef double* sizes  # the features' sums of squares with the penalty, or 0 for those that are left out
    cdef bint* is_varying
    cdef double* noise  # of float64
    cdef double* input_noise
    cdef double* gradient
    cdef double* step

    def __init__(
        self, cnp.ndarray array, const double[::1] rounding, Py_ssize_t n_rows, double alpha, bint fit_intercept,
        bint standardize, tuple parameters, tuple routes,
    ):
        """`parameters` are the estimator's names and values. `routes` name the inverse, and then each Route."""
        cdef Table source = as_table(array)
        cdef Py_ssize_t j, p = source.features, width = padded(p + 2)
        self.features, self.width, self.n_rows, self.last_decay = p, width, n_rows, 1.0
        self.alpha, self.fit_intercept, self.standardize = alpha, fit_intercept, standardize
        self.parameters, self.routes = parameters, routes
        self.arena = arena = new_arena()
        take_table(arena, &self.table, p, width - 1)
        copy_first_target(self.table, source)
        self.shift, self.weighted_shift, self.coef = arena.planes(width), arena.planes(width), arena.planes(width)
        self.row, self.least_norm = arena.planes(width), arena.planes(width)
        self.rounding, self.inverse = arena.doubles(width), arena.doubles(p * width)
        self.is_varying, self.input_noise = <bint*>arena.zeros(p, sizeof(bint)), arena.doubles(width)
        self.penalty, self.held, self.sizes = arena.doubles(width), arena.doubles(width), arena.doubles(width)
        self.noise, self.gradient, self.step = arena.doubles(width), arena.doubles(width), arena.doubles(width)
        for j in range(p):
            self.rounding[j] = rounding[j]

    def close(self):
        """It takes no more rows."""
        with self.lock:
            self.is_closed = True

    def summary(self, dict state, Py_ssize_t known_rows):
        """A copy of `state`, and from the same moment the cells, the features' rounding and the number of rows.

        If that number is `known_rows`, there is None in place of the three.
        """
        with self.lock:
            if self.n_rows == known_rows:
                return state.copy(), None
            array, rounding = new_table(self.features, self.features + 1), new_vector(self.features)
            copy_first_target(as_table(array), self.table)
            memcpy(data_of(rounding), self.rounding, self.features * sizeof(double))
            return state.copy(), (array, rounding, self.n_rows)

    def learn(self, dict state, object x, object y, object decay):
        """Adds a row, and writes the fit to an estimator's `state`. Returns whether the fit passed the gate.

        It does nothing, and returns None, for anything but plain numbers of moderate size, or if `state` has changed.
        """
        cdef Py_ssize_t k, rank
        for k in range(0, len(self.parameters), 2):
            if PyDict_GetItem(state, self.parameters[k]) != <PyObject*>self.parameters[k + 1]:
                return None
        if PyDict_GetItem(state, "_live_") != <PyObject*>self or "moments_" in state:
            return None
        cdef double factor = plain_number(decay), target = plain_number(y)
        cdef cnp.ndarray coef = new_vector(self.features)
        cdef bint passed = True
        with self.lock:
            if self.is_closed or not (factor <= 1 and factor * weight(self.table).hi > 1e-30):
                return None
            if not self.read_row(x, target):
                return None
            rank = self.rank
            route = self.routes[0] if self.update(factor, data_of(coef)) else self.eliminate(data_of(coef), &passed)
            intercept = as_numpy_float(self.intercept)
            with cython.critical_section(state):  # A copy of it holds all of one fit.
                if PyDict_GetItem(state, "_live_") != <PyObject*>self:  # Another thread's `fit` has dropped the rows.
                    return True
                state["coef_"], state["intercept_"] = coef, intercept
                if route is not self.route or rank != self.rank:
                    state["solver_"] = self.route = route
                    if "rank_" in state:
                        state["rank_"] = self.rank
        return passed

    cdef bint read_row(self, object x, double y) except -1:
        cdef Py_ssize_t j, p = self.features
        cdef Column values = Column(NULL, 0, cnp.NPY_DOUBLE, 1.0)
        if is_plain_array(x, 1) and cnp.PyArray_DIM(<cnp.ndarray>x, 0) == p:
            describe_columns(<cnp.ndarray>x, &values)
            convert_any(&values, Rows(0, p, NULL), self.row.hi)
        elif not read_numbers(x, p, self.row.hi):
            return False
        self.row.hi[p] = y
        for j in range(p + 1):
            if not (1e-70 < fabs(self.row.hi[j]) < 1e70 or self.row.hi[j] == 0):
                return False
        for j in range(p if values.kind == cnp.NPY_FLOAT else 0):
            self.rounding[j] = max(self.rounding[j], FLT_EPSILON)
        return True

    cdef bint update(self, double decay, double* out) noexcept:
        """Adds `row` to the table. Returns whether the inverse has found the coefficients."""
        cdef double share = self.add_row(decay)
        cdef bint is_same = self.measure(decay)
        cdef Planes row = self.shift
        cdef Py_ssize_t spent = self.terms_spent
        if self.rows_to_skip:
            self.rows_to_skip -= 1
            return False
        if not self.fit_intercept:
            row, share = self.row, 1.0
        self.rows_left -= 1
        # They end with the inverse that was formed for them, since `fit` may by then take a faded part for noise.
        if self.dependencies and not (
            is_same and self.rows_left != 0
            and stay_null(<LeastNorm>self.dependencies, row, decay, share, self.noise, self.sizes)
        ):
            self.dependencies, is_same = NULL, False
        if is_same and self.rows_left > 0 and self.follow(row.hi, decay, share) and self.refine():
            # The series grows longer with each row. Once it costs more than the average so far, a new inverse pays.
            self.rows_followed += 1
            if (self.terms_spent - spent) * self.rows_followed > self.terms_spent:
                self.rows_left = 0
        elif not self.solve_afresh():
            return self.give_up()
        if not self.write_fit(out):
            return self.give_up()
        self.has_failed = False
        return True

    cdef bint solve_afresh(self) noexcept:
        memset(self.coef.hi, 0, self.width * sizeof(double))
        if not self.invert():
            return False
        self.find_gradient()
        return self.refine()

    cdef bint give_up(self) noexcept:
        self.rows_to_skip, self.has_failed = ROWS_WITHOUT_INVERSE if self.has_failed else 0, True
        return False

    # The table

    cdef double add_row(self, double decay) noexcept:
        """`merge_tables` for one row, fused with the decay. Returns the earlier rows' share of the weight."""
        cdef Table table = self.table
        cdef dd earlier = multiply(weight(table), widen(decay)), total = add(earlier, widen(1.0))
        cdef dd share = divide(earlier, total), own_share = divide(widen(1.0), total)
        cdef Planes shifts = self.shift, line
        cdef Vectors shift, values, mean, zero = Vectors(splat(0.0), splat(0.0))
        cdef Py_ssize_t i, j = 0, width = self.width
        if decay != self.last_decay:
            self.last_decay, self.log_decay = decay, log(decay)
        cdef double logs = log_weight(table)[0] + self.n_rows * self.log_decay
        put(means(table), table.columns, widen(0.0))
        while j < width:
            values, mean = Vectors(load(self.row.hi + j), splat(0.0)), load_planes(means(table), j)
            shift = vectors_sum(values, Vectors(-mean.hi, -mean.lo))
            store_planes(shifts, j, shift)
            if share.hi >= 0.5:
                store_planes(means(table), j, vectors_sum(mean, times(own_share, shift)))
            else:
                store_planes(means(table), j, vectors_sum(values, times(negated(share), shift)))
            values = vectors_sum(times(share, shift), zero)
            store_planes(self.weighted_shift, j, values)
            add_decayed(squares(table), j, decay, vectors_product(values, shift))
            j += LANES
        for i in range(self.features):
            line, earlier, j = products(table, i), get(self.weighted_shift, i), 0
            while j < width:
                add_decayed(line, j, decay, times(earlier, load_planes(shifts, j)))
                j += LANES
        put(means(table), table.columns, total)
        put(squares(table), table.columns, widen(logs))
        self.n_rows += 1
        for j in range(self.features + 1):
            if 0 < squares(table).hi[j] < FADED:
                forget_column(table, j)
                self.rows_left = 0
        return share.hi

    cdef bint measure(self, double decay) noexcept:
        """Sets `penalty`, `sizes` and the noise, and in `gradient` what the penalty has gained on the decayed rows.

        Returns whether the same features are constant as before.
        """
        cdef Table table = self.table
        cdef double total = weight(table).hi, root = sqrt(total), size, offset, penalty, spread
        cdef bint is_same = True
        cdef Py_ssize_t j
        for j in range(self.features):
            size, offset, penalty = squares(table).hi[j], fabs(means(table).hi[j]) * root, self.alpha
            if self.standardize and varies(table, j):
                penalty *= size / total
            penalty = min(penalty, LARGEST_PENALTY)
            if not self.fit_intercept:
                size, offset = size + offset * offset, 0.0
            self.gradient[j], self.penalty[j] = (decay * self.penalty[j] - penalty) * self.coef.hi[j], penalty
            spread = sqrt(size + penalty)
            self.noise[j] = noise_level(offset, spread, DBL_EPSILON)
            self.input_noise[j] = self.noise[j] if self.alpha else noise_level(offset, spread, self.rounding[j])
            is_same &= (spread > self.noise[j]) == self.is_varying[j]
            self.is_varying[j] = spread > self.noise[j]
            self.sizes[j] = size + penalty if self.is_varying[j] else 0.0
        return is_same

    cdef void find_gradient(self) noexcept:
        """gradient = Xᵀ(y - X·coef) - penalty·coef, from sums in double-double."""
        cdef Table table = self.table
        cdef Py_ssize_t i, j = 0, p = self.features
        cdef const double* coef = self.coef.hi
        cdef dd pull = widen(0.0)
        cdef Vectors line
        cdef vec hi, lo, factor
        if not self.fit_intercept:
            pull = multiply(weight(table), self.mean_residual(Planes(self.coef.hi, NULL)))
        for i in range(p):
            self.gradient[i], self.step[i] = products(table, i).hi[p], products(table, i).lo[p]
        while j < p:
            hi, lo = load(self.gradient + j), load(self.step + j)
            for i in range(p):
                line, factor = load_planes(products(table, i), j), splat(-coef[i])
                accumulate(line.hi, factor, line.lo * factor, &hi, &lo)
            accumulate(load(self.penalty + j), -load(coef + j), splat(0.0), &hi, &lo)
            line = times(pull, load_planes(means(table), j))
            accumulate(line.hi, splat(1.0), line.lo, &hi, &lo)
            store(self.gradient + j, hi + lo)
            j += LANES

    cdef inline dd mean_residual(self, Planes coef) noexcept:
        return subtract(get(means(self.table), self.features), inner(means(self.table), coef, self.width))

    cdef inline double variation(self) noexcept:
        """The objective at zero."""
        cdef double mean = 0.0 if self.fit_intercept else means(self.table).hi[self.features]
        return squares(self.table).hi[self.features] + mean * mean * weight(self.table).hi

    # The inverse

    cdef bint invert(self) noexcept:
        """By symmetric Gauss-Jordan elimination. A feature that is left out gets a row of zeros."""
        cdef Table table = self.table
        cdef Py_ssize_t i, j, p = self.features, width = self.width
        cdef const double* mean = means(table).hi
        cdef double* line
        cdef double pivot, root, total = 0.0 if self.fit_intercept else weight(table).hi
        for i in range(p):
            line = self.inverse + i * width
            for j in range(p):
                line[j] = products(table, min(i, j)).hi[max(i, j)] + mean[i] * mean[j] * total
                line[j] = line[j] if self.sizes[i] and self.sizes[j] else 0.0
            line[i], self.held[i] = self.sizes[i], self.penalty[i]
        for i in range(p):
            line = self.inverse + i * width
            pivot = line[i]
            if not self.sizes[i]:
                continue
            if not pivot * MOST_REFINABLE > self.sizes[i]:
                return False
            root = 1 / sqrt(pivot)
            for j in range(width):
                self.step[j] = line[j] * root
            subtract_outer(self.inverse, p, width, self.step, 1.0)
            for j in range(p):
                line[j] = self.inverse[j * width + i] = self.step[j] * root
            line[i] = -1 / pivot
        for j in range(p * width):
            self.inverse[j] = -self.inverse[j]
        # Its errors add up, and to form it costs as much as p updates, or as p terms of the series.
        self.rows_left, self.rows_followed, self.terms_spent = 32 + 4 * p, 0, p + 8
        return True

    cdef bint follow(self, const double* row, double decay, double share) noexcept:
        """The update of Sherman and Morrison. It also adds the row's part to `gradient`."""
        cdef Py_ssize_t j, p = self.features, width = self.width
        multiply_symmetric(self.inverse, p, width, row, self.step)
        cdef double leverage = share * dot(row, self.step, width)
        if not 0 <= leverage < MOST_LEVERAGE * decay:
            return False
        cdef double root = sqrt(share / (decay + leverage)), error = share * (row[p] - dot(row, self.coef.hi, width))
        for j in range(width):
            self.step[j] *= root
            self.held[j] *= decay
        subtract_outer(self.inverse, p, width, self.step, 1 / decay)
        axpy(error, row, self.gradient, p)
        return True

    cdef bint refine(self) noexcept:
        """Steps from `gradient`, and then from the exact one until that has nothing to add. False if in doubt."""
        cdef Py_ssize_t j, p = self.features
        cdef double total = self.variation(), diagonal
        cdef double inflation = 0.0, blur = 0.0, terms = 0.0, noise = 0.0, input_noise = 0.0
        cdef int _
        if self.descend(NEGLIGIBLE_STEP * NEGLIGIBLE_STEP * total) == INFINITY:
            return False
        self.rank = 0
        for j in range(p):
            diagonal = self.inverse[j * self.width + j]
            self.rank += diagonal > 0
            if (diagonal > 0) != (self.sizes[j] > 0):
                return False
            inflation += diagonal * self.sizes[j]
            blur += diagonal * self.input_noise[j] * self.input_noise[j]
            terms += self.coef.hi[j] * self.sizes[j] * self.coef.hi[j]
            noise += (self.coef.hi[j] * self.noise[j]) ** 2
            input_noise += (self.coef.hi[j] * self.input_noise[j]) ** 2
        # With `blur` this small, every combination of the features clears their rounding by more than the margin of 4.
        if not (inflation < MOST_REFINABLE and blur < 0.04) or is_marginal(terms, noise, total):
            return False
        if self.rank < p and input_noise > VISIBLE * total:
            return False
        for _ in range(MOST_REFINEMENTS):
            self.find_gradient()
            if self.descend(NEGLIGIBLE_STEP * NEGLIGIBLE_STEP * (total + terms)) <= SMALL_STEP ** 2 * (total + terms):
                break
        else:
            return False
        return True

    cdef bint write_fit(self, double* out) noexcept:
        """The refined solution, or with dependencies that of least norm. False if in doubt."""
        cdef Planes coef = self.coef
        cdef Py_ssize_t j
        cdef double moved = 0.0
        if self.dependencies:
            coef = self.least_norm
            project_to_least_norm(<LeastNorm>self.dependencies, self.coef, coef)
            for j in range(self.features):
                moved += fabs(coef.hi[j] - self.coef.hi[j]) * self.noise[j]
            if not moved <= HARMLESS_STEP * sqrt(self.variation()):
                return False
        memcpy(out, coef.hi, self.features * sizeof(double))
        self.intercept = self.mean_residual(coef).hi if self.fit_intercept else 0.0
        return True

    cdef double descend(self, double negligible) noexcept:
        """coef += (A + D)⁻¹·gradient, by the series in A⁻¹D, where D is the penalty that the inverse A⁻¹ lacks.

        Returns the squared length of the first term, or infinity if the series is too slow.
        """
        cdef Py_ssize_t j, term, width = self.width
        cdef double first = 0.0, last = INFINITY
        cdef vec step, length, lacking, pull, coef
        memset(self.coef.lo, 0, width * sizeof(double))
        for term in range(max(10, self.features)):
            multiply_symmetric(self.inverse, self.features, width, self.gradient, self.step)
            length, lacking, j = splat(0.0), splat(0.0), 0
            while j < width:
                step, coef = load(self.step + j), load(self.coef.hi + j)
                pull = (load(self.held + j) - load(self.penalty + j)) * step
                store(self.gradient + j, pull)
                step = step + load(self.coef.lo + j)
                store_planes(self.coef, j, Vectors(coef + step, sum_errors(coef, step, coef + step)))
                step = load(self.step + j)
                length, lacking = fmadd(step * load(self.sizes + j), step, length), lacking + vabs(pull)
                j += LANES
            first = first if term else lane_sum(length)
            if lane_sum(length) <= negligible or not self.alpha or lane_sum(lacking) == 0:
                self.terms_spent += term
                return first
            if term > 1 and lane_sum(length) > last / 4:
                break
            last = lane_sum(length)
        return INFINITY

    cdef object eliminate(self, double* out, bint* passed):
        """Solves the table as `fit` would, and returns the name of the route."""
        cdef Py_ssize_t j, p = self.features
        cdef size_t size = work_size(p, 1)
        self.dependencies, self.rows_left = NULL, 0
        if self.work is None:
            self.work = np.empty(size, np.uint8)
        cdef void* arena = arena_in(cnp.PyArray_DATA(self.work), size)
        cdef Answer answer = Answer(out, &self.intercept, 0, ELIMINATED, False, NULL)
        cdef Table system
        take_table(<Arena>arena, &system, p, p + 1)
        copy_first_target(system, self.table)
        if not self.fit_intercept:
            move_to_origin(system)
        for j in range(p):
            penalise(system, j, self.penalty[j])
        passed[0] = solve_system(
            <Arena>arena, system, NULL if self.alpha else self.rounding, self.n_rows - self.fit_intercept, NULL, &answer
        )
        self.rank = answer.rank
        if answer.solver and not self.alpha and has_dependencies(<LeastNorm>answer.solver, self.is_varying):
            self.dependencies = answer.solver
        return self.routes[1 + answer.route]


cdef void copy_first_target(Table target, Table source) noexcept:
    cdef Py_ssize_t i, size = (source.features + 1) * sizeof(double)
    for i in range(source.features + 2):
        memcpy(products(target, i).hi, products(source, i).hi, size)
        memcpy(products(target, i).lo, products(source, i).lo, size)
    put(means(target), target.columns, weight(source))
    log_weight(target)[0] = log_weight(source)[0]
    mirror(target)


cdef inline double plain_number(object value) except? -1:
    """NaN for anything but a real number of Python or NumPy that float64 can hold."""
    if PyFloat_Check(value):
        return PyFloat_AS_DOUBLE(value)
    if (PyLong_CheckExact(value) and abs(value) < 1e300) or isinstance(value, NUMPY_NUMBERS):
        return <double>value
    return NAN


cdef tuple NUMPY_NUMBERS = (np.float32, np.float16, np.int64, np.int32, np.int16, np.int8, np.uint8)
cdef cnp.dtype FLOAT64 = np.dtype(np.float64)

cdef extern from *:
    object PyArray_Scalar(void* data, cnp.dtype kind, PyObject* base)


cdef inline object as_numpy_float(double value):
    return PyArray_Scalar(&value, FLOAT64, NULL)


cdef inline Vectors load_planes(Planes source, Py_ssize_t index) noexcept nogil:
    return Vectors(load(source.hi + index), load(source.lo + index))


cdef inline void store_planes(Planes target, Py_ssize_t index, Vectors values) noexcept nogil:
    store(target.hi + index, values.hi)
    store(target.lo + index, values.lo)


cdef inline void add_decayed(Planes target, Py_ssize_t index, double decay, Vectors added) noexcept nogil:
    """target = decay·target + added."""
    cdef Vectors old = load_planes(target, index)
    cdef vec factor = splat(decay), product = factor * old.hi
    old = Vectors(product, fmadd(factor, old.lo, product_errors(factor, old.hi, product)))
    store_planes(target, index, vectors_sum(old, added))


cdef inline void multiply_symmetric(
    const double* matrix, Py_ssize_t size, Py_ssize_t width, const double* values, double* out
) noexcept nogil:
    """out = values[:size] @ matrix, whose rows are whole vectors."""
    cdef vec[4] sums
    cdef Py_ssize_t i, j = 0
    cdef int k
    while j < width:
        for k in range(4):
            sums[k] = splat(0.0)
        i = 0
        while i + 4 <= size:
            for k in range(4):
                sums[k] = fmadd(splat(values[i + k]), load(matrix + (i + k) * width + j), sums[k])
            i += 4
        while i < size:
            sums[3] = fmadd(splat(values[i]), load(matrix + i * width + j), sums[3])
            i += 1
        store(out + j, (sums[0] + sums[1]) + (sums[2] + sums[3]))
        j += LANES


cdef inline void subtract_outer(
    double* matrix, Py_ssize_t size, Py_ssize_t width, const double* values, double scale
) noexcept nogil:
    """matrix = (matrix - values·valuesᵀ)·scale. It stays exactly symmetric, without which its errors would grow."""
    cdef Py_ssize_t i, j
    cdef vec factor
    for i in range(size):
        factor, j = splat(-values[i]), 0
        while j < width:
            store(matrix + j, fmadd(factor, load(values + j), load(matrix + j)) * splat(scale))
            j += LANES
        matrix += width
