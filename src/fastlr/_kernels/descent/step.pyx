"""The step that the dense and the sparse loop of stochastic descent share.

Both work on z = (x - SHIFT)·SCALE, with the intercept as one more column whose x is 1. For a sample with
weight q and target y, and with `decay` = 1/(1 + pace·(t - 1))^power at update t, each coefficient takes the step

    error = z·(COEF - REFERENCE) - y                      (a variance-reduced step leaves out y)
    COEF ← soft_threshold((1 - decay·RATE·L2)·COEF - RATE·(decay·q·error·z + FULL_GRADIENT), decay·RATE·L1)

With REFERENCE and FULL_GRADIENT at zero, that is the textbook step. With FULL_GRADIENT the gradient of all rows at
REFERENCE, it is SVRG, the variance-reduced step of Johnson and Zhang (2013). While a row is in hand, it also adds
to the loss and gradient at the fixed point SNAPSHOT, which a later epoch can take as its reference.

A plain step is the textbook one on z = x, with one rate and penalty for all features. It reads only their COEF and
SNAPSHOT, and forms no gradient.
"""

cpdef enum Field:
    # The rows of `fields`, an array with a column per feature, and a last one for the intercept.
    SHIFT
    SCALE
    RATE
    L1
    L2
    REFERENCE
    FULL_GRADIENT
    SNAPSHOT
    COEF
    FIELDS

cdef struct StepRule:
    double y_shift
    double y_scale
    double weight_scale
    double power, pace
    bint is_plain
    double rate, l1, l2  # in the user's units, as a plain step takes them
    bint variance_reduced  # whether REFERENCE and FULL_GRADIENT are set
    double longest_step  # A relative step beyond this is shortened to 1.
    bint penalised
    Py_ssize_t average_from  # updates to take before the average starts

cdef struct Tally:
    Py_ssize_t updates
    Py_ssize_t shortened
    double snapshot_loss  # Σq·error² at SNAPSHOT
    double relative_step  # the largest q·Σ RATE·z²; a step overshoots its sample if this passes 1

cdef struct Coordinate:
    # One column of `fields`, with L1, L2 and FULL_GRADIENT times RATE.
    double shift, scale, rate, l1, l2, reference, full_gradient, snapshot, coef, gradient, total

cdef struct Step:
    double size  # decay·q·error
    double decay
    double snapshot_error  # times q
    bint averaged


cdef inline Coordinate read_coordinate(const double[:, ::1] fields, Py_ssize_t j) noexcept nogil:
    cdef double rate = fields[<int>RATE, j]
    return Coordinate(
        fields[<int>SHIFT, j],
        fields[<int>SCALE, j],
        rate,
        fields[<int>L1, j] * rate,
        fields[<int>L2, j] * rate,
        fields[<int>REFERENCE, j],
        fields[<int>FULL_GRADIENT, j] * rate,
        fields[<int>SNAPSHOT, j],
        fields[<int>COEF, j],
        0.0,
        0.0,
    )


cdef inline void write_coordinate(const Coordinate* column, double[:, ::1] result, Py_ssize_t j) noexcept nogil:
    result[0, j], result[1, j], result[2, j] = column.coef, column.gradient, column.total


cdef inline Step plan_step(
    double error,
    double snapshot_error,
    double relative_step,
    double y,
    double weight,
    Coordinate* intercept,
    const StepRule* rule,
    Tally* tally,
) noexcept nogil:
    """Completes one row's three sums over the features, steps the intercept, and sizes the features' step."""
    cdef double target = (y - rule.y_shift) * rule.y_scale, q = weight * rule.weight_scale
    cdef double factor = q
    cdef Step step = Step(0.0, 1.0, 0.0, tally.updates >= rule.average_from)
    cdef double time = 1 + rule.pace * tally.updates
    tally.updates += 1
    if rule.power == 0.25:
        step.decay = 1 / sqrt(sqrt(time))
    elif rule.power:
        step.decay = 1 / time if rule.power == 1 else pow(time, -rule.power)
    relative_step = q * ((relative_step * rule.rate if rule.is_plain else relative_step) + intercept.rate)
    tally.relative_step = max(tally.relative_step, relative_step)
    if relative_step * step.decay > rule.longest_step:
        factor /= relative_step * step.decay
        tally.shortened += 1
    error += (intercept.coef - intercept.reference) - (0.0 if rule.variance_reduced else target)
    snapshot_error += intercept.snapshot - target
    step.size, step.snapshot_error = error * (factor * step.decay), q * snapshot_error
    tally.snapshot_loss += step.snapshot_error * snapshot_error
    intercept.gradient += step.snapshot_error
    intercept.coef = (intercept.coef - intercept.full_gradient) - intercept.rate * step.size
    if step.averaged:
        intercept.total += intercept.coef
    return step


def hypotenuses(const double[:] a, const double[:] b):
    """np.hypot, which is so slow that it would cost a short chunk of wide rows more than its steps do."""
    result = np.empty(a.shape[0])
    cdef double[::1] out = result
    cdef double total
    cdef Py_ssize_t j
    for j in range(a.shape[0]):
        total = a[j] * a[j] + b[j] * b[j]
        out[j] = sqrt(total) if (total < 1e290) & ((total > 1e-290) | (a[j] == 0) & (b[j] == 0)) else hypot(a[j], b[j])
    return result


def dilute_columns(const double[:] mean, const double[:] std, const Py_ssize_t[::1] present, double share, double l2):
    """Adds a `share` of zeros to every column that is not `present`. That list ascends, and ends with the last column.

    Returns the means and deviations, unset where present, and two sums over the other columns, once each is scaled
    to a mean square plus `l2` of 1: of their mean squares, and of their squared means.
    """
    means, stds = np.empty(mean.shape[0]), np.empty(mean.shape[0])
    cdef double[::1] new_mean = means, new_std = stds
    cdef double kept = sqrt(1 - share), between = sqrt(share * (1 - share)), squares = 0.0, offsets = 0.0
    cdef double centre, variance, square, inverse, size, scale
    cdef Py_ssize_t j, k, first = 0
    for k in range(present.shape[0]):
        for j in range(first, present[k]):
            centre = new_mean[j] = mean[j] - share * mean[j]
            variance = (kept * std[j]) * (kept * std[j]) + (between * mean[j]) * (between * mean[j])
            square = variance + centre * centre
            if (square < 1e280) & ((variance > 1e-280) | (mean[j] == 0) & (std[j] == 0)):
                new_std[j], inverse = sqrt(variance), 1 / (square + l2 + 1e-300)
                squares += square * inverse
                offsets += centre * centre * inverse
            else:
                new_std[j] = hypot(kept * std[j], between * mean[j])
                size = hypot(new_std[j], centre)
                scale = hypot(size, sqrt(l2)) or 1.0
                squares += (size / scale) * (size / scale)
                offsets += (centre / scale) * (centre / scale)
        first = present[k] + 1
    return means, stds, squares, offsets
