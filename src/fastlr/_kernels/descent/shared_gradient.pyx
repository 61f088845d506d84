"""A gradient whose parts several threads evaluate.

An epoch may take less time than waking a thread does, so between epochs the helpers spin for a moment before they
leave. The caller takes any part that nobody else has, and so never waits for a helper to arrive.
"""

cdef enum:
    IDLE_SPINS = 1 << 19  # polls before a helper leaves, which take about a fifth of a millisecond

cdef struct Part:
    void* gradient
    double* sums
    Atomic is_open
    Atomic is_finished
    Atomic has_helper  # whether the helper thread with this part's number is running


cdef class SharedGradient(Gradient):
    """The sum of `parts`, added in their order whoever evaluates them. Each part reads about `cells` cells.

    `start(function, argument)` must call the function on another thread, sooner or later.
    """

    cdef object owned, start
    cdef CancellationToken token
    cdef Part* parts
    cdef double* point
    cdef double cells
    cdef int n_parts, n_threads
    cdef Atomic turn

    def __init__(self, list parts, double cells, Py_ssize_t threads, start):
        self.size, self.n_parts, self.n_threads = (<Gradient?>parts[0]).size, len(parts), min(threads, len(parts))
        self.cells, self.start, self.token = cells, start, CancellationToken()
        arena = new_arena()
        self.owned, self.point = (tuple(parts), arena), arena.doubles(self.size)
        self.parts = <Part*>arena.zeros(self.n_parts, sizeof(Part))
        cdef int k
        for k in range(self.n_parts):
            self.parts[k].gradient = <void*><Gradient?>parts[k]
            # The spare strip keeps the parts' sums out of each other's cache lines.
            self.parts[k].sums = arena.doubles(padded(self.size) + <int>STRIP)

    cdef int evaluate(self, const double* point, double* sums) except -1 nogil:
        cdef int k
        memcpy(self.point, point, self.size * sizeof(double))
        for k in range(self.n_parts):
            atomic_store(&self.parts[k].is_finished, False)
            atomic_store(&self.parts[k].is_open, True)
        atomic_store(&self.turn, atomic_load(&self.turn) + 1)
        try:
            for k in range(1, self.n_threads):
                if not atomic_exchange(&self.parts[k].has_helper, True):
                    with gil:
                        self.start(self.assist, k)
            self.take_parts(0)
        finally:  # After Ctrl-C the helpers must find nothing left to do.
            for k in range(self.n_parts):
                atomic_store(&self.parts[k].is_open, False)
        memset(sums, 0, self.size * sizeof(double))
        for k in range(self.n_parts):
            wait_until(&self.parts[k].is_finished, True, 4 * IDLE_SPINS)
            axpy(1.0, <const double*>self.parts[k].sums, sums, self.size)
        return 0

    def assist(self, int thread):
        cdef long long seen = -1, idle = 0
        with nogil:
            while idle < IDLE_SPINS:
                idle += 1
                if atomic_load(&self.turn) != seen:
                    seen, idle = atomic_load(&self.turn), 0
                    self.take_parts(thread)
            atomic_store(&self.parts[thread].has_helper, False)

    cdef int take_parts(self, int thread) except -1 nogil:
        """Begins with the thread's own share, from the end that it read last, which is still in its cache."""
        cdef int step, backwards = atomic_load(&self.turn) % 2
        cdef int first = (thread + backwards) * self.n_parts // self.n_threads - backwards
        cdef Part* part
        for step in range(self.n_parts):
            part = self.parts + (first + (self.n_parts - step if backwards else step)) % self.n_parts
            if atomic_load(&part.is_open) and atomic_exchange(&part.is_open, False):
                (<Gradient>part.gradient).evaluate(self.point, part.sums)
                atomic_store(&part.is_finished, True)
                if thread == 0:
                    self.token.check(self.cells)
        return 0
