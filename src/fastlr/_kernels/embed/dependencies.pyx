"""Dependent features in a stream, such as a full set of dummies, without an elimination for every row.

While an elimination's null vectors stay null to float64's rounding, the basic features can be fitted alone, and
that solution projected to the one of least norm.
"""


cdef bint has_dependencies(LeastNorm solver, const bint* is_varying) noexcept nogil:
    """Whether it found any beyond constant features, and took the least norm in the user's units."""
    cdef Py_ssize_t u
    cdef bint has_any = False
    for u in range(solver.rank, solver.features):
        has_any |= is_varying[solver.places[u].column]
    for u in range(solver.features if has_any else 0):
        if solver.metric[u] != 1:
            return False
    return has_any


cdef bint stay_null(
    LeastNorm solver, Planes row, double decay, double share, const double* noise, double* sizes
) noexcept nogil:
    """Whether they hold once the table has gained share·row·rowᵀ. If so, the dependent features' `sizes` become 0."""
    cdef Py_ssize_t u
    cdef Place* place
    cdef double miss
    put_in_places(solver, row)
    for u in range(solver.rank, solver.features):
        place = solver.places + u
        if sizes[place.column]:
            miss = subtract(get(solver.trial, u), inner(solver.coef(u), solver.trial, place.depth)).hi
            place.leftover = widen(decay * max(place.leftover.hi, 0.0) + share * miss * miss)
            if not place.leftover.hi <= noise[place.column] * noise[place.column]:
                return False
    for u in range(solver.rank, solver.features):
        sizes[solver.places[u].column] = 0.0
    return True


cdef void project_to_least_norm(LeastNorm solver, Planes basic, Planes out) noexcept nogil:
    cdef Py_ssize_t u
    put_in_places(solver, basic)
    for u in range(solver.features if solver.spans_rows else 0):
        put(solver.projected, u, widen(0.0))
    solver.take_out_basis(solver.trial, solver.spans_rows)
    for u in range(solver.features):
        put(out, solver.places[u].column, get(solver.projected if solver.spans_rows else solver.trial, u))


cdef inline void put_in_places(LeastNorm solver, Planes values) noexcept nogil:
    """Into `trial`, which the solver has done with."""
    cdef Py_ssize_t u
    for u in range(solver.features):
        put(solver.trial, u, get(values, solver.places[u].column))
