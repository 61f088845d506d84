"""What the processor can run."""

cdef extern from "scalar/cpu.h":
    int count_tiers()


def tier_count():
    """How many of the tiers, counted from the baseline up, the CPU and the OS support."""
    return count_tiers()
