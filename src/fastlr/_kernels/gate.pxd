cpdef bint accepts(double objective, double gain, double least, double total, double rounding) noexcept nogil
cpdef bint is_signal(
    double clear, Py_ssize_t n_clear, double faint, Py_ssize_t n_faint, double rest, Py_ssize_t n_rest,
    Py_ssize_t targets,
) noexcept nogil
cpdef bint is_marginal(double terms, double noise, double total) noexcept nogil
