"""Runs the kernels in memory that a caller has lent, without the GIL.

The kernels are extension types, but their loops use only a table of methods and plain fields. So an instance can be
placed in any memory: the header of a real one, and then zeros, which its `lay_out` fills in. Python never sees such an
instance, and nothing counts references to it. A field that holds another object is set by `borrow_*`.
"""

cdef extern from "include/fastlr.h":
    pass

include "../../c_api.pxd"

cdef extern from * nogil:
    """
    #define borrow_rows(reader, x, w) ((reader)->data = (x), (reader)->weights = (w))
    #define borrow_space(solver, a, t) ((solver)->arena = (a), (solver)->token = (t))
    #define borrow_arena(factor, a) ((factor)->arena = (a))
    """
    void borrow_rows(Accumulator reader, Matrix data, Matrix weights)
    void borrow_elimination_space "borrow_space"(Elimination solver, Arena arena, CancellationToken token)
    void borrow_arena(CholeskyFactor factor, Arena arena)
    void borrow_lasso_space "borrow_space"(ExactSolver solver, Arena arena, CancellationToken token)

cdef enum:
    MOST_FEATURES = 32768  # as for any square matrix
    MOST_TARGETS = 1 << 24

cdef struct Blank:
    (void*)[8] header
    size_t size

# Python's own header, and Cython's pointer to the table of methods.
cdef size_t HEADER_BYTES = sizeof(PyObject) + sizeof(void*)


cdef Blank blank_of(object instance) except *:
    cdef Blank blank
    blank.size = type(instance).__basicsize__
    memcpy(&blank.header[0], <void*>instance, HEADER_BYTES)
    return blank


cdef Blank BLANK_ARENA = blank_of(new_arena())
cdef Blank BLANK_TOKEN = blank_of(CancellationToken())
cdef Blank BLANK_MATRIX = blank_of(Matrix([np.zeros(1)]))
cdef Blank BLANK_ACCUMULATOR = blank_of(Accumulator(Matrix([np.zeros((1, 3))]), None, 1, False))
cdef Blank BLANK_FACTOR = blank_of(CholeskyFactor.__new__(CholeskyFactor))
cdef Blank BLANK_LEAST_NORM = blank_of(LeastNorm(1, 1))
cdef Blank BLANK_EXACT_SOLVER = blank_of(ExactSolver.__new__(ExactSolver))


cdef size_t work_size(ptrdiff_t features, ptrdiff_t targets) noexcept nogil:
    """Three tables, the buffers of an accumulator or of a solver, some vectors, and the instances themselves."""
    if not (0 < features <= MOST_FEATURES and 0 < targets <= MOST_TARGETS):
        return 0
    cdef double p = features, width = padded(features + targets + 1)
    cdef double buffers = max(max(2 * padded(features + 1) + 400.0, 7 * p) * width, 4.0 * NARROW_CELLS)
    cdef double size = sizeof(double) * (6 * (p + 2) * width + buffers + 80 * width) + 16384
    return <size_t>size if size < <double>(<size_t>-1 // 2) else 0


cdef void* arena_in(void* work, size_t size) noexcept nogil:
    """An Arena at the start of the work space, which hands out the rest."""
    cdef void* start = cache_aligned(<char*>work)
    memset(start, 0, BLANK_ARENA.size)
    memcpy(start, &BLANK_ARENA.header[0], HEADER_BYTES)
    (<Arena>start).lent = cache_aligned(<char*>start + BLANK_ARENA.size)
    (<Arena>start).room = size - ((<Arena>start).lent - <char*>work)
    return start


cdef inline void* place(Arena arena, const Blank* blank) except NULL nogil:
    return memcpy(arena.zeros(1, blank.size), &blank.header[0], HEADER_BYTES)


cdef void* place_token(Arena arena) except NULL nogil:
    """One whose turn to look for Ctrl-C, and so to take the GIL, never comes."""
    cdef void* token = place(arena, &BLANK_TOKEN)
    relaxed_store(&(<CancellationToken>token).work, -(1LL << 62))
    return token


cdef void* place_factor(Arena arena, Table table, double smallest_pivot) except NULL nogil:
    """Finished and measured, or None if it has set a feature aside."""
    cdef void* factor = place(arena, &BLANK_FACTOR)
    cdef Py_ssize_t i, j, p = table.features
    borrow_arena(<CholeskyFactor>factor, arena)
    (<CholeskyFactor>factor).lay_out(table, smallest_pivot, arena.doubles(p), arena.doubles(p))
    for i in range((<CholeskyFactor>factor).n_groups):
        for j in range(i, (<CholeskyFactor>factor).n_groups):
            (<CholeskyFactor>factor).finish_square(i, j)
        p -= (<CholeskyFactor>factor).n_kept[i]
    if p:
        return <void*>None
    (<CholeskyFactor>factor).measure()
    return factor


cdef void* place_least_norm(Arena arena, Table table, Py_ssize_t settled) except NULL nogil:
    cdef void* solver = place(arena, &BLANK_LEAST_NORM)
    cdef void* token = place_token(arena)
    borrow_elimination_space(<Elimination>solver, arena, <CancellationToken>token)
    (<LeastNorm>solver).lay_out(table.features, table.columns - table.features, settled)
    return solver


cdef int take_table(Arena arena, Table* table, Py_ssize_t features, Py_ssize_t columns) except -1 nogil:
    table[0] = table_at(arena.doubles(2 * plane_size(features, columns)), features, columns)
    return 0


cdef int take_copy(Arena arena, Table* copy, Table table) except -1 nogil:
    cdef void* cells = arena.empty(2 * plane_size(table.features, table.columns), sizeof(double))
    copy[0] = table_at(<double*>cells, table.features, table.columns)
    copy_table(copy[0], table)
    return 0
