"""A whole least-squares or ridge fit in one call, for data so small that Python's steps would outlast the work."""

# Beyond this condition, one step of refinement may leave an error above 1e-20.
cdef double ONE_STEP = 1e5


cpdef LeastNorm quick_solver(cnp.ndarray system, cnp.ndarray rounding, Py_ssize_t freedom, CholeskyFactor factor):
    """A solver that is ready to finish: from the system's `factor` if that settles all, or else by elimination."""
    cdef Table table = as_table(system)
    cdef Py_ssize_t p = table.features
    # The factor of a table with many targets holds only the first.
    cdef bint settles = factor is not None and factor.table.columns == table.columns and settles_all(factor, rounding)
    cdef LeastNorm solver = LeastNorm(p, table.columns - p, p if settles else 0)
    if settles:
        solver.settle(factor, rounding)
    else:
        solver.run(system, rounding, freedom)
    return solver


cpdef bint settles_all(CholeskyFactor factor, cnp.ndarray rounding) except -1:
    return not factor.aside and factor.condition < ONE_STEP and factor.stands_clear_of(rounding)


def fit_small(
    list blocks, object weights, cnp.ndarray rounding, Py_ssize_t features, bint exact, double penalty,
    bint fit_intercept, double smallest_pivot, double worst_condition, double closest_fit,
):
    """The table's cells, rounding and rows, then coef, intercept, the rank and whether a factor found them.

    None if anything needs more care. `blocks` are dense [X, ones, Y]. The last three numbers are the limits
    within which float64 sums are enough.
    """
    cdef Matrix data = Matrix.__new__(Matrix, blocks)
    cdef Accumulator accumulator = Accumulator.__new__(
        Accumulator, data, None if weights is None else Matrix([weights]), features, exact
    )
    cdef cnp.ndarray cells = accumulator.summarise(0, data.n_rows), system = cells
    cdef CholeskyFactor factor = None
    if not in_range(as_table(cells), accumulator.underflowed):
        return None
    if not exact:
        factor = whole_factor(cells, smallest_pivot)
        if not (factor.condition < worst_condition and factor.closest_fit > closest_fit) or factor.doubtful():
            return None
    if not fit_intercept:
        system = cells_about_origin(system)
    if penalty:
        system = with_penalty(system, penalty)
    if system is not cells and not exact:
        factor = whole_factor(system, smallest_pivot) if features > STRIP else None
    if rounding is None:
        rounding = data.leading_rounding(features)
    solver = quick_solver(system, None if penalty else rounding, accumulator.n_rows - fit_intercept, factor)
    coef, intercept, _, passed = solver.finish(None)
    if not passed or solver.is_marginal:
        return None
    return cells, rounding, accumulator.n_rows, coef, intercept, solver.rank, solver.settled > 0


cdef CholeskyFactor whole_factor(cnp.ndarray cells, double smallest_pivot):
    cdef CholeskyFactor factor = CholeskyFactor.__new__(CholeskyFactor)
    factor.prepare(cells, smallest_pivot)
    factor.take_steps(factor.n_steps)
    factor.assess()
    return factor
