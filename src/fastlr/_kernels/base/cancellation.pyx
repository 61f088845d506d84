"""Lets a long loop without the GIL answer Ctrl-C."""

cdef double WORK_BETWEEN_CHECKS = 3e7


cdef class CancellationToken:
    """Only the main thread sees signals, so it stops the loops of other threads by setting `cancelled`."""

    cdef public bint cancelled
    cdef double work

    cdef int check(self, double work) except -1 nogil:
        """Reports about `work` memory reads. Now and then it takes the GIL, and raises if the loop must stop."""
        self.work += work
        if self.work > WORK_BETWEEN_CHECKS:
            self.work = 0
            with gil:
                PyErr_CheckSignals()
                if self.cancelled:
                    raise InterruptedError("The fit was cancelled.")
        return 0
