"""The kernels that gain nothing from vectors. They are built once, for any processor."""

from libc.math cimport fabs, frexp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

import numpy as np

include "base/lists.pyx"

include "scalar/cpu.pyx"
include "scalar/fitted_state.pyx"
include "scalar/lists.pyx"
include "scalar/orders.pyx"
include "scalar/codes.pyx"
include "scalar/one_hot.pyx"
include "scalar/incomplete_cholesky.pyx"
