"""Walk-forward forecasts: each row is predicted by an elastic net on the rows just before it."""

from fastlr.c_api cimport (
    FASTLR_ELASTIC_NET,
    FASTLR_FLOAT64,
    FASTLR_OK,
    fastlr_api,
    fastlr_array,
    fastlr_model,
    fastlr_options,
    import_fastlr,
)

import numpy as np

cdef const fastlr_api* fastlr = import_fastlr()


cdef fastlr_array rows_of(const double[:, :] values, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    return fastlr_array(&values[start, 0], count, values.shape[1], values.strides[0], values.strides[1], FASTLR_FLOAT64)


def forecasts(const double[:, :] X, const double[:] y, Py_ssize_t window, double alpha=0.0, double l1_ratio=0.5):
    """NaN for the first `window` rows."""
    if not (0 < window <= X.shape[0] == y.shape[0] and X.shape[1]):
        raise ValueError("X and y must have the same rows, and at least a window of them.")
    result = np.full(X.shape[0], np.nan)
    cdef const double[:, :] targets = y[:, None]
    cdef double[::1] out = result, coef = np.empty(X.shape[1])
    cdef unsigned char[::1] work = np.empty(fastlr.work_size(X.shape[1], 1), np.uint8)
    cdef double intercept
    cdef fastlr_options options = fastlr_options(alpha, l1_ratio, FASTLR_ELASTIC_NET, True, False)
    cdef fastlr_model model = fastlr_model(&coef[0], &intercept, X.shape[1], 1, 0)
    cdef fastlr_array past_X, past_y, today
    cdef Py_ssize_t row = window
    cdef int status = FASTLR_OK
    with nogil:
        while status == FASTLR_OK and row < X.shape[0]:
            past_X, past_y = rows_of(X, row - window, window), rows_of(targets, row - window, window)
            today = rows_of(X, row, 1)
            status = fastlr.fit(&past_X, &past_y, NULL, &options, &model, &work[0], work.shape[0])
            if status == FASTLR_OK:
                status = fastlr.predict(&today, &model, &out[row], &work[0], work.shape[0])
            row += 1
    if status != FASTLR_OK:
        raise ValueError(f"At row {row - 1}: {fastlr.message(status).decode()}")
    return result
