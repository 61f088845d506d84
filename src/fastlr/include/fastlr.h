/* fastlr's C API. Nothing is linked: import_fastlr() returns a table of functions.

   The functions never allocate and never need the GIL. They keep no state, so any number of threads may call them,
   each with its own work space. Those that return an int return a fastlr_status, and change nothing unless it is
   FASTLR_OK or FASTLR_UNCERTIFIED. */
#ifndef FASTLR_H
#define FASTLR_H

#include <Python.h>
#include <stddef.h>

/* It changes whenever anything in this file does. */
#define FASTLR_API_VERSION 1
#define FASTLR_CAPSULE "fastlr.c_api.CAPSULE"

typedef enum {
    FASTLR_OK,
    FASTLR_UNCERTIFIED,    /* the model was written, but could not be shown to be the best */
    FASTLR_BAD_ARGUMENT,   /* a null or misaligned pointer, an unknown type, or moments that were never cleared */
    FASTLR_BAD_SHAPE,      /* sizes that are out of range, or that disagree with one another */
    FASTLR_BAD_OPTION,     /* alpha, l1_ratio, penalty or decay is out of range */
    FASTLR_BAD_WEIGHT,     /* a weight is negative, infinite or NaN */
    FASTLR_NOT_FINITE,     /* X or y holds NaN or infinity */
    FASTLR_NO_ROWS,        /* no row has a positive weight */
    FASTLR_OVERFLOW,       /* the result is too large for a double */
    FASTLR_TOO_LITTLE_SPACE
} fastlr_status;

typedef enum { FASTLR_FLOAT64, FASTLR_FLOAT32 } fastlr_type;

typedef enum {
    FASTLR_RIDGE,      /* RSS + alpha |w|^2, as Ridge; with an alpha of 0, least squares of least norm */
    FASTLR_ELASTIC_NET /* RSS / 2n + alpha (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2), as ElasticNet */
} fastlr_penalty;

/* Cell (i, j) lies i * row_stride + j * column_stride bytes from data. A vector is one column. */
typedef struct {
    const void *data;
    ptrdiff_t rows, columns;
    ptrdiff_t row_stride, column_stride;
    int type; /* a fastlr_type */
} fastlr_array;

typedef struct {
    double alpha;
    double l1_ratio; /* only the elastic net reads it */
    int penalty;     /* a fastlr_penalty */
    int fit_intercept;
    int positive; /* keeps the coefficients at or above zero */
} fastlr_options;

/* The caller sets the first four fields, and owns the memory that they point to. */
typedef struct {
    double *coef;      /* for each target, `features` consecutive numbers */
    double *intercept; /* one for each target */
    ptrdiff_t features, targets;
    ptrdiff_t rank; /* of X after a fit without a penalty or a constraint; otherwise -1 */
} fastlr_model;

typedef struct {
    int version;

    /* The bytes of work space that are enough for any function here, or 0 if the sizes are out of range. */
    size_t (*work_size)(ptrdiff_t features, ptrdiff_t targets);

    /* y has a column for each target. weights may be NULL. */
    int (*fit)(const fastlr_array *X, const fastlr_array *y, const fastlr_array *weights,
               const fastlr_options *options, fastlr_model *model, void *work, size_t work_bytes);

    /* Writes `targets` consecutive numbers for each row of X. After an error they mean nothing. */
    int (*predict)(const fastlr_array *X, const fastlr_model *model, double *out, void *work, size_t work_bytes);

    /* Moments summarise any number of rows in moments_size bytes, aligned for a double. memcpy can copy them. */
    size_t (*moments_size)(ptrdiff_t features, ptrdiff_t targets);
    int (*clear_moments)(void *moments, size_t bytes, ptrdiff_t features, ptrdiff_t targets);

    /* Multiplies the weight of all earlier rows by decay, which is above 0 and at most 1, and then adds these. */
    int (*add_rows)(void *moments, const fastlr_array *X, const fastlr_array *y, const fastlr_array *weights,
                    double decay, void *work, size_t work_bytes);
    int (*add_moments)(void *moments, const void *other, void *work, size_t work_bytes);

    /* What fit would give on the rows behind the moments. */
    int (*solve)(const void *moments, const fastlr_options *options, fastlr_model *model, void *work,
                 size_t work_bytes);

    /* A sentence in static storage. */
    const char *(*message)(int status);
} fastlr_api;

/* Call it once, with the GIL, as your module is imported. On failure it sets an exception and returns NULL. */
static inline const fastlr_api *import_fastlr(void) {
    PyObject *module = PyImport_ImportModule("fastlr.c_api");
    PyObject *capsule = module ? PyObject_GetAttrString(module, "CAPSULE") : NULL;
    const fastlr_api *api = capsule ? (const fastlr_api *)PyCapsule_GetPointer(capsule, FASTLR_CAPSULE) : NULL;
    Py_XDECREF(capsule);
    Py_XDECREF(module);
    if (api && api->version != FASTLR_API_VERSION) {
        PyErr_Format(PyExc_ImportError,
                     "This module was built for version %d of fastlr's C API, but the installed fastlr has version "
                     "%d. Rebuild the module against it.",
                     FASTLR_API_VERSION, api->version);
        return NULL;
    }
    return api;
}

#endif
