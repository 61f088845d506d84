"""Lets a long loop without the GIL answer Ctrl-C."""

cdef double WORK_BETWEEN_CHECKS = 3e7


cdef class CancellationToken:
    """Only the main thread sees signals, so it stops the loops of other threads through `cancel`."""

    cdef Atomic cancelled, work

    def cancel(self):
        atomic_store(&self.cancelled, True)

    cdef int check(self, double work) except -1 nogil:
        """Reports about `work` memory reads. Now and then it takes the GIL, and raises if the loop must stop."""
        # Threads that share a token may lose each other's work, which only delays a check. An atomic sum is slower.
        cdef double total = relaxed_load(&self.work) + work + 1
        relaxed_store(&self.work, <long long>total if total <= WORK_BETWEEN_CHECKS else 0)
        if total > WORK_BETWEEN_CHECKS:
            with gil:
                PyErr_CheckSignals()
                if atomic_load(&self.cancelled):
                    raise InterruptedError("The fit was cancelled.")
        return 0
