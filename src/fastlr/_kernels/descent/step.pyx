"""What the dense and the sparse loop of stochastic descent share.

Both work on z = (x - SHIFT)·SCALE, with the intercept as one more column whose x is 1. For a sample with
weight q and target y, and with `decay` = 1/t^power at update t, each coefficient takes the step

    error = z·(COEF - ANCHOR) - y                      (an anchored run leaves out y)
    COEF ← soft((1 - decay·RATE·L2)·COEF - RATE·(decay·q·error·z + DRIFT), decay·RATE·L1)

With ANCHOR and DRIFT at zero, that is the textbook step. With DRIFT the full gradient at ANCHOR, it is the
variance-reduced step of Johnson and Zhang (2013). While a row is in hand, it also adds to the full loss and
gradient at the fixed point SNAPSHOT, which a later epoch can take as its anchor.
"""

cpdef enum Field:
    # The rows of a table that has a column per feature, and a last one for the intercept.
    SHIFT
    SCALE
    RATE
    L1
    L2
    ANCHOR
    DRIFT
    SNAPSHOT
    COEF
    FIELDS

cdef struct StepRule:
    double y_shift
    double y_scale
    double weight_scale
    double power
    bint anchored
    bint damped  # whether to shorten a step that would overshoot its own sample
    bint penalised
    Py_ssize_t average_from  # updates to take before the average starts

cdef struct Tally:
    Py_ssize_t updates
    double snapshot_loss  # Σq·error² at SNAPSHOT
    double reach  # the largest q·Σ RATE·z²; a step overshoots its sample if this passes 1

cdef struct Coordinate:
    # One column of the table, with L1, L2 and DRIFT times RATE.
    double shift, scale, rate, l1, l2, anchor, drift, snapshot, coef, gradient, total

cdef struct Step:
    double size  # decay·q·error
    double decay
    double snapshot_error  # times q
    bint averaged


cdef inline Coordinate read_coordinate(const double[:, ::1] table, Py_ssize_t j) noexcept nogil:
    cdef double rate = table[<int>RATE, j]
    return Coordinate(
        table[<int>SHIFT, j],
        table[<int>SCALE, j],
        rate,
        table[<int>L1, j] * rate,
        table[<int>L2, j] * rate,
        table[<int>ANCHOR, j],
        table[<int>DRIFT, j] * rate,
        table[<int>SNAPSHOT, j],
        table[<int>COEF, j],
        0.0,
        0.0,
    )


cdef inline void write_coordinate(const Coordinate* column, double[:, ::1] result, Py_ssize_t j) noexcept nogil:
    result[0, j], result[1, j], result[2, j] = column.coef, column.gradient, column.total


cdef inline Step plan_step(
    double error,
    double snapshot_error,
    double reach,
    double y,
    double weight,
    Coordinate* intercept,
    const StepRule* settings,
    Tally* tally,
) noexcept nogil:
    """Completes one row's three sums over the features, steps the intercept, and sizes the features' step."""
    cdef double target = (y - settings.y_shift) * settings.y_scale, q = weight * settings.weight_scale
    cdef double factor = q
    cdef Step step = Step(0.0, 1.0, 0.0, tally.updates >= settings.average_from)
    tally.updates += 1
    if settings.power == 0.25:
        step.decay = 1 / sqrt(sqrt(<double>tally.updates))
    elif settings.power:
        step.decay = pow(<double>tally.updates, -settings.power)
    reach = q * (reach + intercept.rate)
    tally.reach = max(tally.reach, reach)
    if settings.damped and reach > 1.0:
        factor /= reach
    error += (intercept.coef - intercept.anchor) - (0.0 if settings.anchored else target)
    snapshot_error += intercept.snapshot - target
    step.size, step.snapshot_error = error * (factor * step.decay), q * snapshot_error
    tally.snapshot_loss += step.snapshot_error * snapshot_error
    intercept.gradient += step.snapshot_error
    intercept.coef = (intercept.coef - intercept.drift) - intercept.rate * step.size
    if step.averaged:
        intercept.total += intercept.coef
    return step
