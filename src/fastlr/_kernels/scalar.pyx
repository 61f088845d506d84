"""The kernels that gain nothing from vectors. They are built once, for any processor."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.math cimport fabs, frexp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy, memset

import numpy as np

cnp.import_array()

include "base/lists.pyx"

include "scalar/cpu.pyx"
include "scalar/fitted_state.pyx"
include "scalar/lists.pyx"
include "scalar/orders.pyx"
include "scalar/arrow.pyx"
include "scalar/labels.pyx"
include "scalar/codes.pyx"
include "scalar/one_hot.pyx"
include "scalar/compressed.pyx"
include "scalar/incomplete_cholesky.pyx"
