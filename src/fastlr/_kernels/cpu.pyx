"""What the processor can run. This module is built for the baseline only."""

cdef extern from "simd.h":
    int supported_tiers()


def tier_count():
    """How many of the tiers, counted from the baseline up, the CPU and the OS support."""
    return supported_tiers()
