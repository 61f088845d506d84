"""The kernels that are built once per instruction set. They share one namespace, and each uses only those above it."""

cimport cython
cimport numpy as cnp
from cpython.dict cimport PyDict_GetItem
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Malloc, PyMem_RawFree, PyMem_RawMalloc
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_New
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport (
    INFINITY, M_LN2, NAN, copysign, exp2, fabs, fma, frexp, hypot, isfinite, isinf, ldexp, log, pow, sqrt,
)
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove, memset

import numpy as np

cnp.import_array()

include "base/simd.pyx"
include "base/double_double.pyx"
include "base/atomics.pyx"
include "base/arena.pyx"
include "base/cancellation.pyx"
include "base/lists.pyx"
include "base/matrix.pyx"
include "base/panel_products.pyx"
include "base/line_products.pyx"
include "base/column_products.pyx"
include "base/sparse_products.pyx"

include "moments/table.pyx"
include "moments/scaled.pyx"
include "moments/narrow_sums.pyx"
include "moments/units.pyx"
include "moments/accumulator.pyx"
include "moments/shared_sums.pyx"
include "moments/target_sums.pyx"
include "moments/sparse_sums.pyx"
include "moments/repair.pyx"
include "moments/column_sums.pyx"

include "factor/triangles.pyx"
include "factor/cholesky.pyx"
include "factor/gate.pyx"
include "factor/elimination.pyx"
include "factor/least_norm.pyx"
include "factor/small_fit.pyx"
include "factor/wide_fit.pyx"
include "factor/last_resort.pyx"
include "factor/conjugate_gradients.pyx"

include "levels/arrays.pyx"
include "levels/sums.pyx"
include "levels/pairs.pyx"
include "levels/equations.pyx"

include "lasso/penalty.pyx"
include "lasso/active_factor.pyx"
include "lasso/gram_solver.pyx"
include "lasso/target_solver.pyx"
include "lasso/residual_solver.pyx"
include "lasso/exact_solver.pyx"
include "lasso/block_penalty.pyx"
include "lasso/block_solver.pyx"
include "lasso/unit_columns.pyx"
include "lasso/sparse_columns.pyx"
include "lasso/lane_descent.pyx"

include "descent/gradient.pyx"
include "descent/cached_gradient.pyx"
include "descent/sample_gradient.pyx"
include "descent/shared_gradient.pyx"
include "descent/sparse_sandwich.pyx"
include "descent/step.pyx"
include "descent/dense_steps.pyx"
include "descent/sparse_steps.pyx"

include "many/outputs.pyx"
include "many/lane_solver.pyx"
include "many/group_sums.pyx"
include "many/groups.pyx"
include "many/runs.pyx"
include "many/rolling.pyx"

include "rows/row_product.pyx"
include "rows/predict.pyx"
include "rows/projection.pyx"
include "rows/leave_one_out.pyx"
include "rows/held_out.pyx"
include "rows/scaling.pyx"
include "rows/influence.pyx"

# These call the kernels of moments, factor, lasso and rows.
include "embed/workspace.pyx"
include "embed/reading.pyx"
include "embed/truncation.pyx"
include "embed/solving.pyx"
include "embed/api.pyx"
include "embed/dependencies.pyx"
include "embed/live.pyx"
