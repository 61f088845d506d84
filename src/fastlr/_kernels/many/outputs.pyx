"""Where many fits are written, and predictions from them."""

cdef enum:
    GROUP_BLOCK = 128  # rows packed at a time

cdef struct Outputs:
    # The arrays of a `Fits`, for some consecutive targets. Target t of fit f has the slot f·stride + t.
    Py_ssize_t features, targets, stride
    double* coef
    double* std_err
    double* intercept
    double* intercept_std_err
    double* r2
    Py_ssize_t* n_obs
    int32_t* rank
    uint8_t* pending


cdef Outputs outputs_of(object fits, Py_ssize_t first_target, Py_ssize_t targets) except *:
    cdef Py_ssize_t p = fits.n_features
    return Outputs(
        p, targets, fits.n_targets, data_of(fits.coef) + first_target * p, data_of(fits.std_err) + first_target * p,
        data_of(fits.intercept) + first_target, data_of(fits.intercept_std_err) + first_target,
        data_of(fits.r2) + first_target, <Py_ssize_t*>cnp.PyArray_DATA(fits.n_obs) + first_target,
        <int32_t*>cnp.PyArray_DATA(fits.rank) + first_target, <uint8_t*>cnp.PyArray_DATA(fits.pending) + first_target,
    )


cdef inline void write_unsolved(const Outputs* out, Py_ssize_t fit, Py_ssize_t n_obs, bint is_wanted) noexcept nogil:
    """NaN for every target. If the fit is wanted, it is pending."""
    cdef Py_ssize_t j, slot
    for slot in range(fit * out.stride, fit * out.stride + out.targets):
        for j in range(slot * out.features, (slot + 1) * out.features):
            out.coef[j] = out.std_err[j] = NAN
        out.intercept[slot] = out.intercept_std_err[slot] = out.r2[slot] = NAN
        out.n_obs[slot], out.rank[slot] = n_obs, 0
        if is_wanted:
            out.pending[slot] = True


cdef inline bint is_pending(const Outputs* out, Py_ssize_t fit) noexcept nogil:
    cdef Py_ssize_t slot
    for slot in range(fit * out.stride, fit * out.stride + out.targets):
        if out.pending[slot]:
            return True
    return False


cdef inline void prefetch_outputs(const Outputs* out, Py_ssize_t fit) noexcept nogil:
    """For rows that are out of order."""
    cdef Py_ssize_t slot = fit * out.stride, first = slot * out.features, last = first + out.features - 1
    prefetch(out.coef + first)
    prefetch(out.coef + last)
    prefetch(out.std_err + first)
    prefetch(out.std_err + last)
    prefetch(out.intercept + slot)
    prefetch(out.intercept_std_err + slot)
    prefetch(out.r2 + slot)
    prefetch(out.n_obs + slot)
    prefetch(out.rank + slot)


cdef inline void write_each(double* array, const Py_ssize_t* places, const double* values, int lanes) noexcept nogil:
    """array[places] = values, in the lanes whose bit is set."""
    cdef int lane
    for lane in range(LANES):
        if lanes >> lane & 1:
            array[places[lane]] = values[lane]


cdef void predict_packed(const Outputs* fitted, Panel panel, Rows rows, Rows fits, double* out) noexcept nogil:
    """Predicts each of the packed rows by the fit at the same place in `fits`. `out` has slots as `fitted` has."""
    cdef Py_ssize_t i, t, slot, p = fitted.features, stride = fitted.stride
    for t in range(fitted.targets):
        for i in range(rows.count):
            slot = row_at(fits, i) * stride + t
            out[row_at(rows, i) * stride + t] = (
                dot(panel.data + i * panel.row_stride, fitted.coef + slot * p, p) + fitted.intercept[slot]
            )


def predict_with_fits(
    Matrix X, const double[:, :, ::1] coef, const double[:, ::1] intercept, const Py_ssize_t[::1] fits,
    const Py_ssize_t[::1] order, double[:, ::1] out, Py_ssize_t start, Py_ssize_t stop,
):
    """Predicts the rows start to stop, or order[start:stop]. Row i of them takes fits[i], or else the row before's."""
    cdef Py_ssize_t done = 0, width = padded(X.n_columns)
    cdef Py_ssize_t height = max(1, min(<Py_ssize_t>GROUP_BLOCK, 16384 // width))
    arena = new_arena()
    cdef const double* no_shift = arena.doubles(width)
    cdef Panel panel = Panel(arena.doubles(height * width), width, STRIP)
    cdef Rows rows = select_rows(start, stop, order)
    cdef Rows own = select_rows(start - 1, stop - 1, order) if fits is None else select_rows(start, stop, fits)
    cdef Outputs fitted
    fitted.features, fitted.targets, fitted.stride = X.n_columns, out.shape[1], out.shape[1]
    fitted.coef, fitted.intercept = <double*>&coef[0, 0, 0], <double*>&intercept[0, 0]
    with nogil:
        while done < rows.count:
            X.pack(part_of(rows, done, height), panel, no_shift, NULL)
            predict_packed(&fitted, panel, part_of(rows, done, height), part_of(own, done, height), &out[0, 0])
            done += height
