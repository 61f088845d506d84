"""The functions of fastlr.h. They check everything that can be checked before they change anything.

They are declared as if they could raise, for the one case that `work_size` has fallen behind a kernel's needs.
"""

cdef struct MomentsHeader:
    # Then come the exponents, each feature's rounding, and the cells.
    int64_t seal
    int64_t features, targets, n_rows

cdef int64_t SEAL = 0x6661_7374_6c72_0000 + FASTLR_API_VERSION


cdef int check_space(void* work, size_t size, ptrdiff_t features, ptrdiff_t targets) noexcept nogil:
    cdef size_t needed = work_size(features, targets)
    if not needed:
        return FASTLR_BAD_SHAPE
    return FASTLR_TOO_LITTLE_SPACE if size < needed else FASTLR_OK if work else FASTLR_BAD_ARGUMENT


cdef inline bint points_to_doubles(const void* address) noexcept nogil:
    return address != NULL and <size_t>address % sizeof(double) == 0


cdef int check_model(const fastlr_model* model, void* work, size_t size) noexcept nogil:
    if not (model and points_to_doubles(model.coef) and points_to_doubles(model.intercept)):
        return FASTLR_BAD_ARGUMENT
    return check_space(work, size, model.features, model.targets)


cdef int check_moments(const void* moments, void* work, size_t size) noexcept nogil:
    cdef const MomentsHeader* header = <const MomentsHeader*>moments
    if not (points_to_doubles(moments) and header.seal == SEAL):
        return FASTLR_BAD_ARGUMENT
    return check_space(work, size, header.features, header.targets)


cdef inline double* rounding_in(const MomentsHeader* header) noexcept nogil:
    return <double*>(header + 1) + header.features + header.targets + 1


cdef inline StoredTable stored_in(const MomentsHeader* header) noexcept nogil:
    cdef Py_ssize_t p = header.features
    cdef Table table = table_at(rounding_in(header) + p, p, p + header.targets)
    return StoredTable(table, <int64_t*>(header + 1), header.n_rows)


cdef int api_fit(
    const fastlr_array* X, const fastlr_array* y, const fastlr_array* weights, const fastlr_options* options,
    fastlr_model* model, void* work, size_t size,
) except -1 nogil:
    cdef int status = (
        check_model(model, work, size) or check_options(options)
        or check_rows(X, y, weights, model.features, model.targets)
    )
    if status:
        return status
    cdef void* arena = arena_in(work, size)
    cdef double* rounding = <double*>(<Arena>arena).empty(X.columns, sizeof(double))
    cdef StoredTable stored
    cdef Py_ssize_t j
    for j in range(X.columns):
        rounding[j] = rounding_of(X)
    cdef size_t mark = (<Arena>arena).used
    if has_kinks(options):
        status = read_accurately(<Arena>arena, X, y, weights, &stored)
        return status or solve_stored(<Arena>arena, stored, rounding, options, model, True)
    # The moments are not kept, so they need only be good enough for this one fit.
    if X.rows >= 32 + 2 * X.columns:
        status = read_rows(<Arena>arena, X, y, weights, False, &stored)
        status = status or solve_stored(<Arena>arena, stored, rounding, options, model, False)
        if status != NEEDS_EXACT_SUMS:
            return status
        (<Arena>arena).used = mark
    status = read_rows(<Arena>arena, X, y, weights, True, &stored)
    return status or solve_stored(<Arena>arena, stored, rounding, options, model, True)


cdef int api_predict(
    const fastlr_array* X, const fastlr_model* model, double* out, void* work, size_t size
) except -1 nogil:
    cdef int status = check_model(model, work, size) or check_array(X, X.rows if X else 0, model.features)
    if status or not X.rows:
        return status
    if not points_to_doubles(out):
        return FASTLR_BAD_ARGUMENT
    cdef void* arena = arena_in(work, size)
    cdef void* matrix = place_matrix(<Arena>arena, X, NULL)
    cdef Model fitted = Model(model.coef, model.intercept, model.features, model.targets)
    if predict_matrix(<Matrix>matrix, None, Rows(0, X.rows, NULL), fitted, out):
        return FASTLR_OK
    return FASTLR_OVERFLOW if is_finite_array(X) else FASTLR_NOT_FINITE


cdef size_t moments_size(ptrdiff_t features, ptrdiff_t targets) noexcept nogil:
    if not work_size(features, targets):
        return 0
    cdef Py_ssize_t columns = features + targets
    return sizeof(MomentsHeader) + (columns + 1 + features + 2 * plane_size(features, columns)) * sizeof(double)


cdef int clear_moments(void* moments, size_t size, ptrdiff_t features, ptrdiff_t targets) noexcept nogil:
    cdef size_t needed = moments_size(features, targets)
    if not needed:
        return FASTLR_BAD_SHAPE
    if size < needed:
        return FASTLR_TOO_LITTLE_SPACE
    if not points_to_doubles(moments):
        return FASTLR_BAD_ARGUMENT
    memset(moments, 0, needed)
    (<MomentsHeader*>moments)[0] = MomentsHeader(SEAL, features, targets, 0)
    return FASTLR_OK


cdef int api_add_rows(
    void* moments, const fastlr_array* X, const fastlr_array* y, const fastlr_array* weights, double decay,
    void* work, size_t size,
) except -1 nogil:
    cdef MomentsHeader* header = <MomentsHeader*>moments
    cdef int status = check_moments(moments, work, size) or check_rows(X, y, weights, header.features, header.targets)
    if status or not 0 < decay <= 1:
        return status or FASTLR_BAD_OPTION
    cdef void* arena = arena_in(work, size)
    cdef StoredTable added, total = stored_in(header)
    cdef Py_ssize_t j
    status = read_accurately(<Arena>arena, X, y, weights, &added)
    if status:
        return status
    if decay < 1:
        reweight(total, decay)
    add_stored(<Arena>arena, &total, added)
    header.n_rows = total.n_rows
    for j in range(header.features):
        rounding_in(header)[j] = max(rounding_in(header)[j], rounding_of(X))
    return FASTLR_OK


cdef void* copy_of_moments(Arena arena, const MomentsHeader* header) except NULL nogil:
    cdef size_t size = moments_size(header.features, header.targets)
    return memcpy(arena.empty(size, 1), header, size)


cdef int api_add_moments(void* moments, const void* other, void* work, size_t size) except -1 nogil:
    cdef MomentsHeader* header = <MomentsHeader*>moments
    cdef const MomentsHeader* added = <const MomentsHeader*>other
    cdef int status = check_moments(moments, work, size) or check_moments(other, work, size)
    if status or added.features != header.features or added.targets != header.targets:
        return status or FASTLR_BAD_SHAPE
    cdef void* arena = arena_in(work, size)
    cdef StoredTable total = stored_in(header)
    cdef Py_ssize_t j
    added = <const MomentsHeader*>copy_of_moments(<Arena>arena, added)
    add_stored(<Arena>arena, &total, stored_in(added))
    header.n_rows = total.n_rows
    for j in range(header.features):
        rounding_in(header)[j] = max(rounding_in(header)[j], rounding_in(added)[j])
    return FASTLR_OK


cdef int api_solve(
    const void* moments, const fastlr_options* options, fastlr_model* model, void* work, size_t size
) except -1 nogil:
    cdef const MomentsHeader* header = <const MomentsHeader*>moments
    cdef int status = check_moments(moments, work, size) or check_model(model, work, size) or check_options(options)
    if status or model.features != header.features or model.targets != header.targets:
        return status or FASTLR_BAD_SHAPE
    cdef void* arena = arena_in(work, size)
    header = <const MomentsHeader*>copy_of_moments(<Arena>arena, header)
    return solve_stored(<Arena>arena, stored_in(header), rounding_in(header), options, model, True)


cdef const char* api_message(int status) noexcept nogil:
    if status == FASTLR_OK:
        return "No error."
    if status == FASTLR_UNCERTIFIED:
        return "The columns of X are so nearly dependent that this fit could not be shown to be the best. Raise alpha."
    if status == FASTLR_BAD_ARGUMENT:
        return "A pointer is null, an array is misaligned or of an unknown type, or the moments were never cleared."
    if status == FASTLR_BAD_SHAPE:
        return "The sizes disagree. X, y and the weights need the same rows, and X from 1 to 32,768 columns."
    if status == FASTLR_BAD_OPTION:
        return "alpha must be finite and at least 0, l1_ratio from 0 to 1, and decay above 0 and at most 1."
    if status == FASTLR_BAD_WEIGHT:
        return "Weights must be finite and non-negative; 0 leaves a row out."
    if status == FASTLR_NOT_FINITE:
        return "X or y has a missing or infinite value. Drop or impute such rows."
    if status == FASTLR_NO_ROWS:
        return "There are no rows to fit. At least one must have a positive weight."
    if status == FASTLR_OVERFLOW:
        return "The result is too large for float64. Bring X and y to closer scales."
    if status == FASTLR_TOO_LITTLE_SPACE:
        return "There is too little space. work_size and moments_size say how much is needed."
    return "This is not a status of fastlr."


# The functions in the order of fastlr_api, whose declarations promise Cython callers that they do not raise.
cdef extern from *:
    """
    #define api_of(...) ((fastlr_api){FASTLR_API_VERSION, __VA_ARGS__})
    """
    fastlr_api api_of(...)

cdef fastlr_api API = api_of(
    work_size, api_fit, api_predict, moments_size, clear_moments, api_add_rows, api_add_moments, api_solve, api_message
)


def api_capsule():
    return PyCapsule_New(&API, FASTLR_CAPSULE, NULL)
