"""The kernels that gain nothing from vectors. They are built once, for any processor."""

from libc.stdint cimport uint64_t

import numpy as np

include "base/lists.pyx"

include "scalar/cpu.pyx"
include "scalar/lists.pyx"
include "scalar/orders.pyx"
