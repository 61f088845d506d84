"""Descent on blocks of coefficients, with Anderson's extrapolation after every sweep.

Each block in turn takes a proximal step. The gradient is held as an exact one at some base point, less the product of
the Gram matrix with the move since then. So its rounding, and that of the objective's changes, shrinks with the moves.
"""

cdef enum:
    BLOCK_HISTORY = 12  # sweeps that an extrapolation mixes
    MOST_UNCHECKED_SWEEPS = 48
    MOST_STALLED_CHECKS = 3

# A proximal step descends if its curvature is over half the block's largest eigenvalue, which is known from below.
cdef double CURVATURE_SHARE = 0.7
# The base point moves up whenever the changes have shrunk by this much.
cdef double REBASING_SHARE = 1e-5
# A gap holds only the square of the error in a block's direction, so the changes must have become small too.
cdef double LEAST_GAP_PER_CHANGE = 0.2


@cython.final
cdef class GramProduct:
    """Products with a Gram matrix, given as its own columns or as those of X; dense or sparse, as for `ResidualSolver`.

    The *image* of some coefficients is the sum of the stored columns times them, and then that of the `means`.
    """

    cdef const double[::1] values, means
    cdef const Py_ssize_t[::1] rows, starts
    cdef Py_ssize_t n_rows, length
    cdef bint is_dense, is_gram

    def __init__(self, values, rows, starts, means, root_weights):
        self.values, self.rows, self.starts, self.means = values, rows, starts, means
        self.is_dense, self.is_gram = rows is None, root_weights is None
        self.n_rows = len(means if self.is_gram else root_weights)
        self.length = padded(self.n_rows + 1)

    cdef inline void add(self, Py_ssize_t j, double factor, double* image) noexcept nogil:
        cdef Py_ssize_t entry
        if self.is_dense:
            axpy(factor, &self.values[self.starts[j]], image, self.n_rows)
            return
        for entry in range(self.starts[j], self.starts[j + 1]):
            image[self.rows[entry]] += factor * self.values[entry]
        image[self.n_rows] += factor * self.means[j]

    cdef inline double entry(self, Py_ssize_t j, const double* image) noexcept nogil:
        """Of the Gram matrix times the coefficients that have this image."""
        cdef Py_ssize_t entry
        cdef double total = -self.means[j] * image[self.n_rows]
        if self.is_gram:
            return total + image[j]
        if self.is_dense:
            return dot(&self.values[self.starts[j]], image, self.n_rows)
        for entry in range(self.starts[j], self.starts[j + 1]):
            total += self.values[entry] * image[self.rows[entry]]
        return total

    cdef double form(self, const double* coef, const double* image, const double* other) noexcept nogil:
        """coefᵀ·G·w, given the images of both."""
        cdef double total = dot(coef if self.is_gram else image, other, self.n_rows)
        return total - image[self.n_rows] * other[self.n_rows]

    cdef double largest_eigenvalue(self, Py_ssize_t first, Py_ssize_t count, double* x, double* image) noexcept nogil:
        """Of some adjacent columns' own block, by power iteration."""
        cdef Py_ssize_t i, entry
        cdef double size
        fill_with_noise(x, count, first + 1)
        size = sqrt(dot(x, x, count))
        for _ in range(8 + <int>(1.5 * log(count))):
            if self.is_dense:
                memset(image, 0, self.length * sizeof(double))
            else:  # Only the cells that will be read.
                image[self.n_rows] = 0.0
                for entry in range(self.starts[first], self.starts[first + count]):
                    image[self.rows[entry]] = 0.0
                for i in range(first, first + count if self.is_gram else first):
                    image[i] = 0.0
            for i in range(count):
                self.add(first + i, x[i] / size, image)
            for i in range(count):
                x[i] = self.entry(first + i, image)
            size = sqrt(dot(x, x, count))
            if not size > 0:
                break
        return size


cdef struct Iterate:
    double* coef
    double* image  # of the move from the base point, target by target
    double* change  # that the sweep made


@cython.final
cdef class BlockSolver:
    """The penalty's blocks must lie in order. `curvatures` has a cell for each, filled in when first needed."""

    cdef GramProduct gram
    cdef BlockPenalty penalty
    cdef CancellationToken token
    cdef Arena arena
    cdef ActiveFactor factor
    cdef const double[::1] xy
    cdef double[::1] curvatures
    cdef Py_ssize_t size, width, n_targets, image_size, n_kept
    cdef Term* terms
    cdef double* base_gradient
    cdef double* values  # a block's gradient, and later the values for its proximal step
    cdef double* sizes  # the same across the targets
    cdef Iterate now, step  # `step.change` is the step itself, and `step.coef` where it leads
    cdef Iterate[BLOCK_HISTORY] kept  # the newest first
    cdef double[BLOCK_HISTORY][BLOCK_HISTORY] overlaps  # of their changes
    cdef double gap_per_change, work

    def __init__(self, GramProduct gram, xy, BlockPenalty penalty, curvatures, CancellationToken token):
        cdef Py_ssize_t a
        self.gram, self.xy, self.penalty, self.curvatures, self.token = gram, xy, penalty, curvatures, token
        self.size, self.width, self.n_targets = penalty.size, penalty.width, penalty.n_targets
        self.image_size, self.arena, self.factor = self.n_targets * gram.length, new_arena(), ActiveFactor()
        self.terms = <Term*>self.arena.empty(self.width, sizeof(Term))
        self.base_gradient, self.values = self.arena.doubles(self.size), self.arena.doubles(self.size)
        self.sizes = self.arena.doubles(self.width)
        self.allocate(&self.now)
        self.allocate(&self.step)
        for a in range(BLOCK_HISTORY):
            self.allocate(&self.kept[a])
        self.factor.reserve(BLOCK_HISTORY)
        self.gap_per_change = 1.0
        self.work = 2.0 * self.n_targets * gram.starts[self.width] + 4.0 * BLOCK_HISTORY * (self.size + self.image_size)

    cdef int allocate(self, Iterate* iterate) except -1:
        iterate.coef, iterate.change = self.arena.doubles(self.size), self.arena.doubles(self.size)
        iterate.image = self.arena.doubles(self.image_size)
        return 0

    def follow(self, const double[::1] alphas, const double[::1] start, double goal, Py_ssize_t max_iter):
        """Descends to a gap of `goal` for each alpha in turn, and stops after one that does not get there.

        Returns the coefficients, the sweeps taken, and whether the last alpha got there.
        """
        cdef Py_ssize_t j, done = 0
        cdef bint has_arrived = True
        results = np.empty((alphas.shape[0], self.size)), np.empty(alphas.shape[0], np.intp)
        cdef double[:, ::1] coefs = results[0]
        cdef Py_ssize_t[::1] sweeps = results[1]
        with nogil:
            memcpy(self.now.coef, &start[0], self.size * sizeof(double))
            self.n_kept = 0
            self.rebase()
            while done < alphas.shape[0] and has_arrived:
                for j in range(self.width):
                    self.terms[j] = self.penalty.term(j, alphas[done])
                if done >= 2 and alphas[done - 2] > alphas[done - 1]:
                    self.predict(
                        &coefs[done - 2, 0], (alphas[done - 1] - alphas[done]) / (alphas[done - 2] - alphas[done - 1])
                    )
                has_arrived = self.solve(alphas[done], goal, max_iter, &sweeps[done])
                memcpy(&coefs[done, 0], self.now.coef, self.size * sizeof(double))
                done += 1
        return results[0][:done], results[1][:done], has_arrived

    cdef int solve(self, double alpha, double goal, Py_ssize_t max_iter, Py_ssize_t* sweeps) except -1 nogil:
        """The gap costs about a sweep, so it is formed only when the changes promise that it will pass."""
        cdef double change, gap, rss, rounding, at_base = 0.0
        cdef Py_ssize_t unchecked = 0, stalled = 0
        sweeps[0] = self.n_kept = 0
        while sweeps[0] < max_iter and stalled < MOST_STALLED_CHECKS:
            rounding = gradient_rounding(self.now.coef, self.size)
            change = self.sweep(unchecked < 2 or unchecked % 6 == 0, rounding)
            self.token.check(self.work)
            sweeps[0], unchecked, at_base = sweeps[0] + 1, unchecked + 1, max(at_base, change)
            if (
                not change > max(goal / self.gap_per_change, REBASING_SHARE * at_base, rounding)
                or unchecked == MOST_UNCHECKED_SWEEPS
            ):
                self.rebase()
                rss = 1 - dot(self.now.coef, &self.xy[0], self.size) - dot(self.now.coef, self.base_gradient, self.size)
                gap = self.penalty.gap(alpha, self.now.coef, self.base_gradient, max(rss, 0.0))
                if change > rounding:
                    self.gap_per_change = min(max(gap / change, LEAST_GAP_PER_CHANGE), 10 * self.gap_per_change)
                if gap <= goal and change <= max(goal / LEAST_GAP_PER_CHANGE, rounding):
                    return True
                unchecked, at_base, stalled = 0, change, stalled + (not change > rounding)
            self.extrapolate()
        return False

    cdef void find_image(self, const double* coef, double* image) noexcept nogil:
        cdef Py_ssize_t j, k
        memset(image, 0, self.image_size * sizeof(double))
        for j in range(self.width):
            for k in range(self.n_targets):
                if coef[k * self.width + j] != 0:
                    self.gram.add(j, coef[k * self.width + j], image + k * self.gram.length)

    cdef void rebase(self) noexcept nogil:
        """Makes the present point the base, with a gradient that is formed anew."""
        cdef Py_ssize_t a, j, k, at
        for a in range(self.n_kept):
            axpy(-1.0, self.now.image, self.kept[a].image, self.image_size)
        self.find_image(self.now.coef, self.now.image)
        for j in range(self.width):
            for k in range(self.n_targets):
                at = k * self.width + j
                self.base_gradient[at] = self.xy[at] - self.gram.entry(j, self.now.image + k * self.gram.length)
        memset(self.now.image, 0, self.image_size * sizeof(double))

    # Sweeps

    cdef double sweep(self, bint visits_zeros, double rounding) noexcept nogil:
        """Returns the largest change, in units of the gradient."""
        cdef Py_ssize_t b, j, first, last
        cdef double norm, size, largest = 0.0
        cdef bint is_zero
        memset(self.now.change, 0, self.size * sizeof(double))
        for b in range(self.penalty.n_blocks):
            first, last, norm, is_zero = self.penalty.starts[b], self.penalty.starts[b + 1], 0.0, True
            for j in range(first, last):
                size = self.penalty.across_targets(self.now.coef + j, self.width)
                norm, is_zero = norm + square(self.terms[j].l1 * size), is_zero and size == 0
            if visits_zeros or not is_zero:
                largest = max(largest, self.update(b, first, last - first, sqrt(norm), is_zero, rounding))
        return largest

    cdef inline double update(
        self, Py_ssize_t b, Py_ssize_t first, Py_ssize_t count, double norm, bint is_zero, double rounding
    ) noexcept nogil:
        cdef const Term* terms = self.terms + first
        cdef double share, updated, change, largest = 0.0, curvature = self.curvatures[b]
        cdef Py_ssize_t i, k, at, length = self.gram.length
        for i in range(count):
            for k in range(self.n_targets):
                at = k * self.width + first + i
                self.values[at] = self.base_gradient[at] - self.gram.entry(first + i, self.now.image + k * length)
            self.sizes[i] = self.penalty.across_targets(self.values + first + i, self.width)
        if is_zero and stays_zero(terms, self.sizes, count, rounding):
            return 0.0
        if curvature == 0:
            curvature = self.gram.largest_eigenvalue(first, count, self.sizes, self.step.image) if count > 1 else 1.0
            self.curvatures[b] = curvature = max(CURVATURE_SHARE * curvature, 1.0)
        for i in range(count):
            for k in range(self.n_targets):
                at = k * self.width + first + i
                self.values[at] += curvature * self.now.coef[at]
            self.sizes[i] = self.penalty.across_targets(self.values + first + i, self.width)
        is_zero = stays_zero(terms, self.sizes, count, rounding)
        norm = 0.0 if is_zero else prox_norm(terms, self.sizes, count, curvature, norm)
        for i in range(count):
            share = kept_share(terms[i], curvature, norm)
            for k in range(self.n_targets):
                at = k * self.width + first + i
                updated = clipped(terms[i], share * self.values[at] + 0.0)  # never -0.0
                self.now.change[at] = change = updated - self.now.coef[at]
                if change != 0:
                    self.now.coef[at], largest = updated, max(largest, fabs(change))
                    self.gram.add(first + i, change, self.now.image + k * length)
        return largest * curvature

    # Extrapolation

    cdef void predict(self, const double* earlier, double reach) noexcept nogil:
        """Goes on along the line from an earlier solution of the path."""
        cdef Py_ssize_t at
        for at in range(self.size):
            self.step.change[at] = reach * (self.now.coef[at] - earlier[at])
        self.find_image(self.step.change, self.step.image)
        self.try_step()

    cdef void remember(self) noexcept nogil:
        cdef Iterate newest = self.kept[BLOCK_HISTORY - 1]
        cdef Py_ssize_t a, b
        self.n_kept = min(self.n_kept + 1, <Py_ssize_t>BLOCK_HISTORY)
        for a in range(BLOCK_HISTORY - 1, 0, -1):
            self.kept[a] = self.kept[a - 1]
            for b in range(a, 0, -1):
                self.overlaps[a][b] = self.overlaps[a - 1][b - 1]
        newest.change, self.now.change = self.now.change, newest.change
        memcpy(newest.coef, self.now.coef, self.size * sizeof(double))
        memcpy(newest.image, self.now.image, self.image_size * sizeof(double))
        self.kept[0] = newest
        for a in range(self.n_kept):
            self.overlaps[a][0] = dot(self.kept[a].change, newest.change, self.size)

    cdef void extrapolate(self) noexcept nogil:
        """Tries the mixture of the last iterates whose changes cancel best. Dependent old ones are left out."""
        cdef double[BLOCK_HISTORY] shares
        cdef double total = 0.0
        cdef Py_ssize_t a, count
        self.remember()
        self.factor.size = 0
        for a in range(self.n_kept):
            memcpy(row_of(self.factor, a), self.overlaps[a], (a + 1) * sizeof(double))
            shares[a] = 1.0
        count = self.factor.extend(self.n_kept, NULL)
        if count < 2:
            return
        self.factor.extend(0, shares)
        self.factor.back_substitute(shares)
        for a in range(count):
            total += shares[a]
        memset(self.step.change, 0, self.size * sizeof(double))
        memset(self.step.image, 0, self.image_size * sizeof(double))
        for a in range(1, count):
            add_difference(shares[a] / total, self.kept[a].coef, self.now.coef, self.step.change, self.size)
            add_difference(shares[a] / total, self.kept[a].image, self.now.image, self.step.image, self.image_size)
        self.try_step()

    cdef void try_step(self) noexcept nogil:
        """Takes the step, as far as the penalty is smooth along it, if that lowers the objective."""
        cdef double increase = 0.0
        cdef const double* change
        cdef const double* image
        cdef Py_ssize_t b, k
        for b in range(self.penalty.n_blocks):
            increase += self.confine(self.penalty.starts[b], self.penalty.starts[b + 1])
        increase -= dot(self.step.change, self.base_gradient, self.size)
        for k in range(self.n_targets):
            change, image = self.step.change + k * self.width, self.step.image + k * self.gram.length
            increase += self.gram.form(change, image, self.now.image + k * self.gram.length)
            increase += self.gram.form(change, image, image) / 2
        if increase < 0:
            self.now.coef, self.step.coef = self.step.coef, self.now.coef
            axpy(1.0, self.step.image, self.now.image, self.image_size)

    cdef inline double confine(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        """Stops a block's step at zero and at its bounds. Returns the change in its penalty, without cancellation."""
        cdef double old, new, wanted, along = 0.0, before = 0.0, after = 0.0, growth = 0.0, increase = 0.0
        cdef Py_ssize_t j, k, at
        cdef Term term
        for j in range(first, last):
            for k in range(self.n_targets):
                at = k * self.width + j
                along += square(self.terms[j].l1) * self.now.coef[at] * (self.now.coef[at] + self.step.change[at])
        for j in range(first, last):
            term = self.terms[j]
            for k in range(self.n_targets):
                at = k * self.width + j
                old, wanted = self.now.coef[at], self.now.coef[at] + self.step.change[at]
                new = clipped(term, 0.0 if along <= 0 and term.l1 > 0 else wanted)
                if old == term.lower or old == term.upper:
                    new = old
                if new != wanted:
                    self.step.change[at] += new - wanted
                    self.gram.add(j, new - wanted, self.step.image + k * self.gram.length)
                self.step.coef[at] = new
                before, after = before + square(term.l1 * old), after + square(term.l1 * new)
                growth += square(term.l1) * self.step.change[at] * (new + old)
                increase += term.l2 * self.step.change[at] * (new + old) / 2
        return increase + growth / (sqrt(before) + sqrt(after)) if growth else increase


cdef inline void add_difference(
    double factor, const double* left, const double* right, double* target, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        target[i] += factor * (left[i] - right[i])
