# fastlr's C API for Cython. fastlr.h, in fastlr.get_include(), describes it.

cdef extern from * nogil:
    """
    #ifndef FASTLR_H
    #include "fastlr.h"
    #endif
    """
    enum: FASTLR_API_VERSION
    const char* FASTLR_CAPSULE

    enum:
        FASTLR_OK
        FASTLR_UNCERTIFIED
        FASTLR_BAD_ARGUMENT
        FASTLR_BAD_SHAPE
        FASTLR_BAD_OPTION
        FASTLR_BAD_WEIGHT
        FASTLR_NOT_FINITE
        FASTLR_NO_ROWS
        FASTLR_OVERFLOW
        FASTLR_TOO_LITTLE_SPACE

    enum:
        FASTLR_FLOAT64
        FASTLR_FLOAT32

    enum:
        FASTLR_RIDGE
        FASTLR_ELASTIC_NET

    ctypedef struct fastlr_array:
        const void* data
        ptrdiff_t rows, columns
        ptrdiff_t row_stride, column_stride
        int type

    ctypedef struct fastlr_options:
        double alpha
        double l1_ratio
        int penalty
        bint fit_intercept
        bint positive

    ctypedef struct fastlr_model:
        double* coef
        double* intercept
        ptrdiff_t features, targets
        ptrdiff_t rank

    ctypedef struct fastlr_api:
        int version
        size_t (*work_size)(ptrdiff_t features, ptrdiff_t targets) noexcept nogil
        int (*fit)(
            const fastlr_array* X, const fastlr_array* y, const fastlr_array* weights, const fastlr_options* options,
            fastlr_model* model, void* work, size_t work_bytes,
        ) noexcept nogil
        int (*predict)(
            const fastlr_array* X, const fastlr_model* model, double* out, void* work, size_t work_bytes
        ) noexcept nogil
        size_t (*moments_size)(ptrdiff_t features, ptrdiff_t targets) noexcept nogil
        int (*clear_moments)(void* moments, size_t bytes, ptrdiff_t features, ptrdiff_t targets) noexcept nogil
        int (*add_rows)(
            void* moments, const fastlr_array* X, const fastlr_array* y, const fastlr_array* weights, double decay,
            void* work, size_t work_bytes,
        ) noexcept nogil
        int (*add_moments)(void* moments, const void* other, void* work, size_t work_bytes) noexcept nogil
        int (*solve)(
            const void* moments, const fastlr_options* options, fastlr_model* model, void* work, size_t work_bytes
        ) noexcept nogil
        const char* (*message)(int status) noexcept nogil


cdef extern from *:
    const fastlr_api* import_fastlr() except NULL
