"""Every tolerance of the Python layers, with its reason. Those that kernels apply stand in the gate and the table."""

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import EPSILON, Floats
from fastlr._kernels import damping_factor, faded_size, noise_levels, worth_of_last_resort

# Range

# Sizes between this and its reciprocal leave room for products of two columns.
SAFE_SIZE = 1e60
# This already zeroes a coefficient, and leaves double-double room to multiply.
LARGEST_PENALTY = 1e250

# A weight that has decayed to this counts as zero, before underflow can take its digits.
FADED = faded_size()

# Offsets, in standard deviations, beyond which a column must be centred before it is multiplied

# by another column in float64, which loses the square of this,
FAR_FOR_PRODUCTS = 4.0
# and by coefficients or in double-double.
FAR = 100.0

# Conditions of a Gram matrix with a unit diagonal

# Beyond this, float64 moments leave the coefficients fewer than 13 digits.
WELL_CONDITIONED = 1e3
# Beyond this, a solve on the n×n side leaves fewer than 11, and is refined.
UNREFINED = 1e5
# Beyond this, a float64 inverse or factor leaves fewer than 10.
INVERTIBLE = 1e6
# Beyond this, a matrix that was formed in float64 is given up: refining against the rows gains too little a step.
FORMED_IN_FLOAT64 = 1e8
# Beyond this, refining against a double-double table no longer converges briskly.
REFINABLE = 1e12

# Shares of a sum of squares, below which a float64 difference keeps too few digits

# What the other features leave of one,
SMALLEST_PIVOT = 1e-4
# what the features leave of a target, for 11 digits of the RSS,
CLOSEST_FIT = 2e-5
# the same where the residuals themselves are formed in float64,
CLOSEST_FLOAT64_FIT = CLOSEST_FIT**2
# the same for the 8 digits of an error that is only compared with others,
CLOSEST_SCORED = 1e-8
# and what one row leaves to the others, as 1 − leverage does.
LEAST_SLACK = 1e-4

# Errors in standardised coefficients, at which iteration stops

FIT_ERROR = 1e-10
# The effects of levels, relative to the spread of their column. Only its square enters the coefficients.
LEVEL_ERROR = 1e-12
# Where columns nearly cancel, that square must be below the rounding of double-double.
FINEST_LEVEL_ERROR = 1e-21
# Points of a path whose held-out errors are all that is kept.
SCORED_ERROR = 1e-6
# Points of a sparse path are only scored or drawn. The chosen one is fitted again, in full.
SPARSE_PATH_ERROR = 1e-6

# Shares of a weight

# Levels that leave less than this of a column of ones span it.
SPANNED = 1e-18
# A penalty below this on a level is too small for iteration to find the directions that it alone decides.
NEGLIGIBLE_PENALTY = 1e-9

# Shares of y's variation

# A last resort gives up the least norm, so it replaces a sound answer only for this gain.
WORTH_LAST_RESORT = worth_of_last_resort()
# It may miss its own minimum by this much, at the very limit of float64.
LARGEST_LOSS = 1e-3

# Residuals below this share of the terms that form them are rounding.
RESIDUAL_ROUNDING = 4 * EPSILON


def is_constant(mean: Floats, deviation: Floats) -> NDArray[np.bool_]:
    """Whether columns vary by no more than float64's rounding, as 0.1 + 0.2 beside 0.3 does, whatever their dtype."""
    return deviation <= noise_levels(mean, deviation)


def predict_rounding(size: Floats) -> Floats:
    """By how much `predict` rounds the terms of columns of this size, for coefficients of 1."""
    return EPSILON / 2 * size


def damping_of(noise: Floats) -> Floats:
    """The root of the penalty that a last resort adds."""
    return noise * damping_factor(len(noise))
