"""A table of moments becomes a model, by the estimators' two careful solvers: LeastNorm and ExactSolver."""

cdef enum Route:
    ELIMINATED
    DAMPED
    TRUNCATED

cdef struct Answer:
    double* coef  # a row for each target
    double* intercept
    Py_ssize_t rank
    Route route
    bint keeps_digits  # even if the table was summed in float64
    void* solver  # the LeastNorm that found it, or NULL if a last resort was tried

cdef enum:
    NEEDS_EXACT_SUMS = 100  # a status that no caller sees
    MOST_ELIMINATED = 16  # features, up to which a float64 factor saves too little to be worth trying


cdef int check_options(const fastlr_options* options) noexcept nogil:
    if not options:
        return FASTLR_BAD_ARGUMENT
    if options.penalty != FASTLR_RIDGE and not (options.penalty == FASTLR_ELASTIC_NET and 0 <= options.l1_ratio <= 1):
        return FASTLR_BAD_OPTION
    return FASTLR_OK if 0 <= options.alpha < INFINITY else FASTLR_BAD_OPTION


cdef inline bint has_kinks(const fastlr_options* options) noexcept nogil:
    return options.positive or (options.penalty == FASTLR_ELASTIC_NET and options.alpha > 0 and options.l1_ratio > 0)


cdef int solve_stored(
    Arena arena, StoredTable stored, const double* rounding, const fastlr_options* options, fastlr_model* model,
    bint is_accurate,
) except -1 nogil:
    """The table is overwritten. Unless it is known to be accurate, its elimination must show that it was."""
    cdef Table table = stored.table
    cdef Py_ssize_t j, t, p = table.features, targets = table.columns - p
    cdef const int64_t* exponents = stored.exponents
    cdef Answer answer = Answer(arena.doubles(targets * p), arena.doubles(targets), -1, ELIMINATED, False, NULL)
    cdef bint passed, is_scaled = has_units(stored)
    cdef double* metric = NULL
    cdef int64_t lowest = exponents[0]
    if not stored.n_rows:
        return FASTLR_NO_ROWS
    if not options.fit_intercept:
        move_to_origin(table)
    if has_kinks(options):
        passed = solve_with_kinks(arena, stored, options, &answer)
    else:
        for j in range(p if options.alpha else 0):
            penalise(table, j, min(stored_l2(stored, options, j), LARGEST_PENALTY))
        if is_scaled:
            metric = arena.doubles(p)
            for j in range(p):
                lowest = min(lowest, exponents[j])
            for j in range(p):
                metric[j] = ldexp(1.0, <int>max(lowest - exponents[j], -300))
        if options.alpha:
            rounding = NULL
        passed = p > MOST_ELIMINATED and solve_by_factor(arena, table, rounding, &answer)
        passed = passed or solve_system(
            arena, table, rounding, stored.n_rows - (options.fit_intercept != 0), metric, &answer
        )
    if not (is_accurate or answer.keeps_digits):
        return NEEDS_EXACT_SUMS
    for t in range(targets if is_scaled else 0):
        answer.intercept[t] = ldexp(answer.intercept[t], <int>exponents[p + t])
        for j in range(p):
            answer.coef[t * p + j] = ldexp(answer.coef[t * p + j], <int>(exponents[p + t] - exponents[j]))
    if not (all_finite(answer.coef, targets * p) and all_finite(answer.intercept, targets)):
        return FASTLR_OVERFLOW
    memcpy(model.coef, answer.coef, targets * p * sizeof(double))
    memcpy(model.intercept, answer.intercept, targets * sizeof(double))
    model.rank = -1 if options.alpha else answer.rank
    return FASTLR_OK if passed else FASTLR_UNCERTIFIED


cdef inline double stored_l2(StoredTable stored, const fastlr_options* options, Py_ssize_t feature) noexcept nogil:
    """The multiple of a stored coefficient's square that is added to the stored RSS."""
    cdef int power = -2 * <int>stored.exponents[feature]
    if options.penalty == FASTLR_RIDGE:
        return ldexp(options.alpha, power - <int>stored.exponents[stored.table.columns])
    return ldexp(options.alpha * (1 - options.l1_ratio), power) * weight(stored.table).hi


cdef int solve_by_factor(Arena arena, Table system, const double* rounding, Answer* answer) except -1 nogil:
    """As `quick_solver` does where a float64 factor settles every feature. Returns whether it has found the answer."""
    cdef size_t mark = arena.used
    cdef void* factor = place_factor(arena, system, 1 / ONE_STEP)
    cdef void* solver
    cdef bint passed = False
    if (
        factor != <void*>None and (<CholeskyFactor>factor).condition < ONE_STEP
        and (<CholeskyFactor>factor).is_clear_of(rounding)
    ):
        solver = place_least_norm(arena, system, system.features)
        (<LeastNorm>solver).refine_factor(<CholeskyFactor>factor, rounding)
        passed = (<LeastNorm>solver).write_fit(
            NULL, answer.coef, answer.intercept, arena.doubles(system.columns - system.features)
        ) and not (<LeastNorm>solver).is_marginal
        answer.rank = system.features
        answer.keeps_digits = (
            (<CholeskyFactor>factor).condition < MOST_INFLATION and (<CholeskyFactor>factor).closest_fit > CLOSE_FIT
        )
    arena.used = mark
    return passed


cdef int solve_system(
    Arena arena, Table system, const double* rounding, Py_ssize_t freedom, const double* metric, Answer* answer
) except -1 nogil:
    """Least squares on a table that holds any penalty. Returns whether the answer passed the gate."""
    cdef Py_ssize_t j, t, p = system.features, targets = system.columns - p
    cdef void* solver = place_least_norm(arena, system, 0)
    cdef double* objective = arena.doubles(targets)
    (<LeastNorm>solver).decide(system, rounding, freedom)
    cdef bint passed = (<LeastNorm>solver).write_fit(metric, answer.coef, answer.intercept, objective)
    answer.rank = (<LeastNorm>solver).rank
    answer.keeps_digits = keeps_digits(<LeastNorm>solver, system)
    if passed and not (<LeastNorm>solver).is_marginal:
        answer.solver = solver
        return True

    cdef Table damped
    cdef double* coef = arena.doubles(targets * p)
    cdef double* intercept = arena.doubles(targets)
    cdef bint damped_passed = False
    cdef Route route = DAMPED
    for j in range(p if passed and rounding else 0):
        if rounding[j] > DBL_EPSILON:
            route = TRUNCATED
    if route == TRUNCATED:
        fit_truncated(arena, system, rounding, coef, intercept)
    else:
        take_copy(arena, &damped, system)
        damp(damped)
        (<LeastNorm>solver).margin = KEEPS_ALL
        (<LeastNorm>solver).decide(damped, NULL, 0)
        damped_passed = (<LeastNorm>solver).write_fit(NULL, coef, intercept, objective)
    for t in range(targets):
        if not (passed and holds_out(system, t, answer.coef + t * p, coef + t * p)):
            memcpy(answer.coef + t * p, coef + t * p, p * sizeof(double))
            answer.intercept[t], answer.route = intercept[t], route
    return passed or damped_passed


cdef int solve_with_kinks(
    Arena arena, StoredTable stored, const fastlr_options* options, Answer* answer
) except -1 nogil:
    """Under an L1 penalty or a constraint. Returns whether every target met its optimality conditions."""
    cdef Table table = stored.table
    cdef Py_ssize_t j, t, p = table.features, most_steps = 100 * (p + 10)
    cdef double l1, l2, rate = options.alpha * options.l1_ratio if options.penalty == FASTLR_ELASTIC_NET else 0.0
    cdef const double* start = arena.doubles(p)
    cdef void* token = place_token(arena)
    cdef void* solver
    cdef size_t mark = arena.used
    cdef bint passed = True
    cdef Planes coef
    for t in range(table.columns - p):
        arena.used = mark
        solver = place(arena, &BLANK_EXACT_SOLVER)
        borrow_lasso_space(<ExactSolver>solver, arena, <CancellationToken>token)
        (<ExactSolver>solver).lay_out(table, t, start)
        for j in range(p):
            l1 = ldexp(rate, -<int>(stored.exponents[j] + stored.exponents[p + t])) * weight(table).hi
            l2 = stored_l2(stored, options, j)
            (<ExactSolver>solver).terms[j] = Term(
                min(l1, LARGEST_PENALTY), min(l2, LARGEST_PENALTY), 0.0 if options.positive else -INFINITY, INFINITY
            )
        (<ExactSolver>solver).minimise(most_steps)
        passed &= (<ExactSolver>solver).steps < most_steps
        coef = Planes((<ExactSolver>solver).coef.hi, NULL)
        memcpy(answer.coef + t * p, coef.hi, p * sizeof(double))
        answer.intercept[t] = subtract(get(means(table), p + t), inner(means(table), coef, p)).hi
    return passed
