"""The verdicts that every least-squares route shares: whether an answer stands, and what counts as rank."""

# An answer may miss the least objective by this share of it, plus this share of y's variation.
cdef double RELATIVE_EXCESS = 1e-6
cdef double ABSOLUTE_EXCESS = 1e-12
# The most of y's variation that rounding can excuse. Without a bound, huge coefficients would excuse themselves.
cdef double MOST_EXCUSED = 3e-4
# A bound on the chance that noise passes for signal.
cdef double LEVEL = 1e-5


cpdef bint accepts(double objective, double gain, double least, double total, double rounding) noexcept nogil:
    """Whether coefficients with this `objective` may be returned. NaN fails.

    `gain` is what one more step on a single column would take off the objective, `least` is the minimum that the
    route found, and `total` is the objective at zero. `rounding` is the norm by which the rounding of X can move
    the fitted values.
    """
    least = max(least, 0.0)
    cdef double excused = min(rounding * (rounding + 2 * sqrt(least)), MOST_EXCUSED * total)
    cdef double allowed = RELATIVE_EXCESS * least + ABSOLUTE_EXCESS * total + excused
    return objective - least <= allowed and gain <= allowed


cpdef bint is_marginal(double terms, double noise, double total) noexcept nogil:
    """Whether an answer leans on directions near the rounding level, where a sharp cut is arbitrary.

    `terms` is Σ (coef·column's norm)², and `noise` is Σ (coef·column's noise)².
    """
    return terms > 10 * total and noise > 1e-12 * total


cpdef bint is_signal(
    double clear, Py_ssize_t n_clear, double faint, Py_ssize_t n_faint, double rest, Py_ssize_t n_rest,
    Py_ssize_t targets,
) noexcept nogil:
    """Whether the directions within the input's rounding explain more of one of the `targets` than noise would.

    Its sum of squares falls into three parts, each with its degrees of freedom: what the `clear` directions
    explain, what those `faint` ones add, and the `rest`.
    """
    cdef double total = clear + faint + rest, level = LEVEL / targets
    if not total > 0:
        return False
    if f_test_rejects(faint, n_faint, max(rest, (64 * DBL_EPSILON) ** 2 * total), n_rest, level):
        return True
    # With so few rows to spare, that test has no power. The faint directions then stay, unless the clear ones
    # stand out from them as signal does from noise.
    return n_rest < n_faint and not f_test_rejects(clear, n_clear, faint + rest, n_faint + n_rest, level)


cdef bint f_test_rejects(double part, double df_part, double rest, double df_rest, double level) noexcept nogil:
    """By Chernoff's bound on the beta distribution's tail, which is exp(-df·KL(expected ‖ observed share)/2)."""
    if df_part <= 0 or df_rest <= 0 or not part * df_rest > rest * df_part:
        return False
    cdef double mean = (part + rest) / (df_part + df_rest)
    return df_part * log(mean * df_part / part) + df_rest * log(mean * df_rest / rest) > -2 * log(level)
