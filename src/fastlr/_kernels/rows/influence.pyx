"""What leaving out a row does to a least-squares fit, from its leverage and its residual."""


def deletion_measures(
    const double[::1] leverage, const double[::1] residuals, double norm, Py_ssize_t df, Py_ssize_t rank, double floor
):
    """Externally studentised residuals and Cook's distances, for a fit whose residuals have this norm.

    Also lists the rows that leave less than the share `floor` of the RSS, which are studentised as if they left that.
    """
    cdef Py_ssize_t i, count = leverage.shape[0], n_dominant = 0
    studentized, cooks, shares = new_vector(count), new_vector(count), new_vector(count)
    cdef (double*)[3] out = [data_of(studentized), data_of(cooks), data_of(shares)]
    cdef double slack, scaled, left, inverse_norm = 1 / norm
    cdef double others = df - 1 if df > 1 else NAN, scale = <double>df / max(rank, 1)
    with nogil:
        for i in range(count):
            slack = 1 / (1 - leverage[i]) if leverage[i] < 1 else NAN
            scaled = residuals[i] * inverse_norm
            left = out[2][i] = 1 - scaled * scaled * slack
            out[0][i] = scaled * sqrt(others * slack / (floor if left < floor else left))
            out[1][i] = scaled * scaled * slack * slack * leverage[i] * scale
            n_dominant += left < floor
    return studentized, cooks, np.flatnonzero(shares < floor).tolist() if n_dominant and df > 1 else []
