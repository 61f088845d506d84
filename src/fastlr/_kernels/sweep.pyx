"""The normal equations in double-double arithmetic: rank, minimum-norm solution and inverse.

This is Gauss-Jordan elimination with the best-determined feature first. Each column that is not yet basic,
feature or target, has a vector over the features: its regression coefficient on those that are basic, and its
residual cross-product with the others. Its `leftover` is its residual sum of squares.
"""

cimport numpy as cnp
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.math cimport NAN, fabs, frexp, ldexp, sqrt

from fastlr._kernels.double_double cimport (
    add,
    add_multiple,
    advanced,
    dd,
    divide,
    get,
    inner,
    multiply,
    multiply_add,
    negated,
    put,
    subtract,
    widen,
)
from fastlr._kernels.matrix cimport padded
from fastlr._kernels.table cimport column_noise, means, products, squares, view, weight

import numpy as np

cnp.import_array()


cdef class Sweeper:
    """Work space for tables of one shape. `n_candidates` features start out pending and the rest basic."""

    def __cinit__(self, Py_ssize_t features, Py_ssize_t targets, Py_ssize_t n_candidates):
        cdef Py_ssize_t count = n_candidates + targets, plane = count * padded(features)
        self.features, self.targets, self.n_candidates = features, targets, n_candidates
        self.memory = PyMem_Calloc(2 * plane + 3 * count + 3 * features, sizeof(double))
        if not self.memory:
            raise MemoryError
        self.vectors = Planes(<double*>self.memory, <double*>self.memory + plane)
        self.leftovers = Planes(self.vectors.lo + plane, self.vectors.lo + plane + count)
        self.noise = self.leftovers.lo + count
        self.inverse_diagonal = self.noise + features
        self.columns = <Py_ssize_t*>(self.inverse_diagonal + features)
        self.states = self.columns + count

    def __dealloc__(self):
        PyMem_Free(self.memory)

    def start(self, cnp.ndarray array, const double[::1] rounding):
        """Begins with no feature basic."""
        self.owner = array
        self.load_table(view(array), &rounding[0])

    def resume(
        self,
        cnp.ndarray array,
        const double[::1] rounding,
        const Py_ssize_t[::1] columns,
        const double[:, :, ::1] coef,
        const double[:, :, ::1] residuals,
        const double[::1] inverse_diagonal,
    ):
        """Begins from regressions of `columns` on all the other features, with their `normal_residuals`."""
        cdef Py_ssize_t u, j, p = self.features
        cdef Planes fit, rest
        self.owner, self.table, self.rank = array, view(array), p - self.n_candidates
        for j in range(p):
            self.states[j] = BASIC
            self.noise[j] = column_noise(self.table, j, rounding[j])
            self.inverse_diagonal[j] = inverse_diagonal[j]
        for u in range(self.n_candidates):
            self.states[columns[u]] = PENDING
        cdef dd leftover
        with nogil:
            for u in range(columns.shape[0]):
                self.columns[u] = columns[u]
                fit = Planes(<double*>&coef[0, u, 0], <double*>&coef[1, u, 0])
                rest = Planes(<double*>&residuals[0, u, 0], <double*>&residuals[1, u, 0])
                leftover = subtract(get(squares(self.table), columns[u]), inner(fit, rest, p))
                for j in range(p):
                    put(self.vector(u), j, get(fit if self.states[j] == BASIC else rest, j))
                    leftover = multiply_add(negated(get(fit, j)), get(products(self.table, j), columns[u]), leftover)
                put(self.leftovers, u, leftover)

    def advance(self, Py_ssize_t steps):
        """Settles up to `steps` more features, and says whether any may be left."""
        cdef bint more = True
        with nogil:
            while more and steps:
                more, steps = self.step(), steps - 1
            if not more:
                self.isolate_null_vectors()
        return more

    def finish(self, const double[::1] metric):
        """(coef, intercept, residual sums of squares), where ‖metric·coef‖ is least among all solutions."""
        coef = np.empty((self.targets, self.features))
        rest = np.empty((2, self.targets))
        cdef double[:, ::1] coef_view = coef, rest_view = rest
        with nogil:
            self.project_out_null_vectors(&metric[0])
            self.write_fit(&coef_view[0, 0], &rest_view[0, 0], &rest_view[1, 0])
        return coef, rest[0], rest[1]

    def directions(self):
        """Rows that add to a root of the inverse, then the null vectors and the noise level of each."""
        cdef Py_ssize_t u, j
        root, null_vectors, noise = [], [], []
        cdef double[::1] row
        for u in range(self.n_candidates):
            direction = np.empty(self.features)
            row = direction
            for j in range(self.features):
                row[j] = -self.vector(u).hi[j]
            if self.states[self.columns[u]] == BASIC:
                root.append(direction / sqrt(self.leftovers.hi[u]))
            else:
                null_vectors.append(direction)
                noise.append(self.noise_of(u))
        return np.reshape(root, (-1, self.features)), np.reshape(null_vectors, (-1, self.features)), np.array(noise)

    cdef Planes vector(self, Py_ssize_t position) noexcept nogil:
        return advanced(self.vectors, position * padded(self.features))

    cdef void load_table(self, Table table, const double* rounding) noexcept nogil:
        cdef Py_ssize_t u, j
        cdef Planes target
        self.table, self.rank = table, 0
        for j in range(self.features):
            self.states[j], self.inverse_diagonal[j] = PENDING, 0.0
            self.noise[j] = column_noise(table, j, rounding[j])
        for u in range(table.columns):
            self.columns[u], target = u, self.vector(u)
            put(self.leftovers, u, get(squares(table), u))
            for j in range(self.features):
                put(target, j, get(products(table, j), u))

    cdef double noise_of(self, Py_ssize_t position) noexcept nogil:
        """The most that rounding can leave of a feature's residual on the basic features."""
        cdef const double* coef = self.vector(position).hi
        cdef double total = self.noise[self.columns[position]]
        cdef Py_ssize_t j
        for j in range(self.features):
            if self.states[j] == BASIC:
                total += fabs(coef[j]) * self.noise[j]
        return total

    cdef bint step(self) noexcept nogil:
        cdef Py_ssize_t u, j, chosen = -1, width = padded(self.features)
        cdef double clarity, best = -1.0
        for u in range(self.n_candidates):
            j = self.columns[u]
            if self.states[j] == PENDING:
                clarity = self.leftovers.hi[u] / self.noise[j] / self.noise[j] if self.leftovers.hi[u] > 0 else 0.0
                if clarity > best or chosen < 0:
                    chosen, best = u, clarity
        if chosen < 0:
            return False
        cdef Py_ssize_t feature = self.columns[chosen]
        cdef dd pivot = get(self.leftovers, chosen)
        if not (pivot.hi > 0 and sqrt(pivot.hi) > self.noise_of(chosen)):
            self.states[feature] = DEPENDENT
            return True

        cdef Planes source = self.vector(chosen), target
        cdef dd inverse = divide(widen(1.0), pivot), cross, factor
        for u in range(self.n_candidates + self.targets):
            if u == chosen or (u < self.n_candidates and self.states[self.columns[u]] == BASIC):
                continue
            target = self.vector(u)
            cross = get(target, feature)
            if cross.hi != 0:
                factor = multiply(cross, inverse)
                add_multiple(negated(factor), source, target, width)
                put(target, feature, factor)
                put(self.leftovers, u, multiply_add(negated(factor), cross, get(self.leftovers, u)))
        # What stays behind is minus the direction that this feature added to the regression.
        for j in range(self.features):
            if self.states[j] != BASIC:
                put(source, j, widen(-1.0 if j == feature else 0.0))
            self.inverse_diagonal[j] += source.hi[j] * source.hi[j] * inverse.hi
        self.states[feature] = BASIC
        self.rank += 1
        return True

    cdef void isolate_null_vectors(self) noexcept nogil:
        """Leaves each target's coefficients in its vector, and minus a null vector in each dependent feature's.

        A coefficient within the noise is set to zero: in other units it could look large and pull an unrelated
        feature into the dependency.
        """
        cdef Py_ssize_t u, j
        cdef Planes coef
        cdef double noise
        if self.rank == self.features:
            return
        for u in range(self.n_candidates + self.targets):
            if u < self.n_candidates and self.states[self.columns[u]] == BASIC:
                continue
            coef, noise = self.vector(u), self.noise_of(u) if u < self.n_candidates else 0.0
            for j in range(self.features):
                if self.states[j] != BASIC or fabs(coef.hi[j]) <= noise * sqrt(self.inverse_diagonal[j]):
                    put(coef, j, widen(-1.0 if j == self.columns[u] else 0.0))

    cdef void project_out_null_vectors(self, const double* metric) noexcept nogil:
        """Modified Gram-Schmidt, with every vector multiplied by `metric` (powers of two, or NULL) meanwhile."""
        cdef Py_ssize_t u, v, j, p = self.features, count = self.n_candidates + self.targets
        cdef Planes null
        cdef dd length, overlap
        cdef double largest
        cdef int exponent
        if self.rank == p:
            return
        if metric:
            for u in range(count):
                for j in range(p):
                    put(self.vector(u), j, multiply(get(self.vector(u), j), widen(metric[j])))
        for u in range(self.n_candidates):
            if self.states[self.columns[u]] == BASIC:
                continue
            null, largest = self.vector(u), 0.0
            for j in range(p):
                if j != self.columns[u]:
                    largest = max(largest, fabs(null.hi[j]))
            if largest == 0:  # a constant feature: no other vector involves it
                continue
            frexp(max(largest, fabs(null.hi[self.columns[u]])), &exponent)
            largest = ldexp(1.0, -exponent)
            for j in range(p):
                put(null, j, dd(null.hi[j] * largest, null.lo[j] * largest))
            length = inner(null, null, p)
            for v in range(u + 1, count):
                if v >= self.n_candidates or self.states[self.columns[v]] != BASIC:
                    overlap = inner(null, self.vector(v), p)
                    if overlap.hi != 0:
                        add_multiple(negated(divide(overlap, length)), null, self.vector(v), p)
        if metric:
            for u in range(self.n_candidates, count):
                for j in range(p):
                    put(self.vector(u), j, multiply(get(self.vector(u), j), widen(1.0 / metric[j])))

    cdef void write_fit(self, double* coef, double* intercept, double* residual_squares) noexcept nogil:
        cdef Py_ssize_t t, j, p = self.features
        cdef Planes fit
        for t in range(self.targets):
            fit = self.vector(self.n_candidates + t)
            for j in range(p):
                coef[t * p + j] = fit.hi[j]
            intercept[t] = subtract(get(means(self.table), p + t), inner(means(self.table), fit, p)).hi
            residual_squares[t] = max(self.leftovers.hi[self.n_candidates + t], 0.0)

    cdef void eliminate(self, Table table, const double* rounding) noexcept nogil:
        self.load_table(table, rounding)
        while self.step():
            pass
        self.isolate_null_vectors()

    cdef void write_variances(self, double* variances) noexcept nogil:
        """After `eliminate`: the coefficients' variances over σ², then the intercept's; NaN if not identified."""
        cdef Py_ssize_t u, j, p = self.features
        cdef double at_mean, total = weight(self.table).hi
        for j in range(p):
            variances[j] = self.inverse_diagonal[j]
        variances[p] = 1 / total
        for u in range(p):
            at_mean = inner(self.vector(u), means(self.table), p).hi
            if self.states[u] == BASIC:
                variances[p] += at_mean * at_mean / self.leftovers.hi[u]
                continue
            for j in range(p):
                if self.vector(u).hi[j] != 0:
                    variances[j] = NAN
            if fabs(at_mean) > 16 * self.noise_of(u) / sqrt(total):
                variances[p] = NAN


def solve(cnp.ndarray array, cnp.ndarray rounding):
    """All the steps in one call, for a small table: (coef, intercept, residual sums of squares, rank)."""
    cdef Table table = view(array)
    cdef cnp.npy_intp[2] shape = [table.columns - table.features, table.features]
    cdef Sweeper sweeper = Sweeper.__new__(Sweeper, shape[1], shape[0], shape[1])
    cdef cnp.ndarray coef = cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 0)
    cdef cnp.ndarray intercept = cnp.PyArray_EMPTY(1, shape, cnp.NPY_DOUBLE, 0)
    cdef cnp.ndarray leftovers = cnp.PyArray_EMPTY(1, shape, cnp.NPY_DOUBLE, 0)
    rounding = cnp.PyArray_FROM_OTF(rounding, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_IN_ARRAY)
    if cnp.PyArray_SIZE(rounding) < table.features:
        raise ValueError("Every feature needs its rounding.")
    with nogil:
        sweeper.eliminate(table, <const double*>cnp.PyArray_DATA(rounding))
        sweeper.project_out_null_vectors(NULL)
        sweeper.write_fit(
            <double*>cnp.PyArray_DATA(coef), <double*>cnp.PyArray_DATA(intercept), <double*>cnp.PyArray_DATA(leftovers)
        )
    return coef, intercept, leftovers, sweeper.rank


def normal_residuals(
    cnp.ndarray array, const Py_ssize_t[::1] columns, double[:, :, ::1] coef, const double[:, ::1] correction,
    double[:, :, ::1] residuals, Py_ssize_t start, Py_ssize_t stop,
):
    """For u from start to stop: coef[u] += correction[u], then residuals[u] = Xᵀ(column u - X·coef[u])."""
    cdef Table table = view(array)
    cdef Py_ssize_t u, j, p = table.features
    cdef Planes fit, rest
    with nogil:
        for u in range(start, stop):
            fit, rest = Planes(&coef[0, u, 0], &coef[1, u, 0]), Planes(&residuals[0, u, 0], &residuals[1, u, 0])
            for j in range(p):
                put(fit, j, add(get(fit, j), widen(correction[u, j])))
                put(rest, j, get(products(table, j), columns[u]))
            for j in range(p):
                if fit.hi[j] != 0:
                    add_multiple(negated(get(fit, j)), products(table, j), rest, p)
