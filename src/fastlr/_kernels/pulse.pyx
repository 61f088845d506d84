"""Lets a long loop without the GIL answer Ctrl-C."""

from cpython.exc cimport PyErr_CheckSignals

cdef double WORK_BETWEEN_CHECKS = 3e7


cdef class Pulse:
    """Only the main thread sees signals, so it stops the loops of other threads by setting `cancelled`."""

    cdef int beat(self, double work) except -1 nogil:
        """Counts about `work` memory reads, and raises now and then if the loop should stop."""
        self.work += work
        if self.work > WORK_BETWEEN_CHECKS:
            self.work = 0
            with gil:
                PyErr_CheckSignals()
                if self.cancelled:
                    raise InterruptedError("The fit was cancelled.")
        return 0
