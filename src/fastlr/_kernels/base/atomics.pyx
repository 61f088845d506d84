"""Counters that threads share without the GIL."""

cdef extern from "<stdatomic.h>" nogil:
    ctypedef long long Atomic "atomic_llong"
    long long atomic_load(Atomic* place)
    void atomic_store(Atomic* place, long long value)
    long long atomic_exchange(Atomic* place, long long value)
    long long atomic_fetch_add(Atomic* place, long long value)
    enum: memory_order_relaxed
    long long atomic_load_explicit(Atomic* place, int order)
    void atomic_store_explicit(Atomic* place, long long value, int order)

cdef extern from "pythread.h" nogil:
    void* PyThread_allocate_lock()
    int PyThread_acquire_lock_timed(void* lock, long long microseconds, int is_interruptible)
    void PyThread_release_lock(void* lock)
    void PyThread_free_lock(void* lock)


cdef inline long long relaxed_load(Atomic* place) noexcept nogil:
    return atomic_load_explicit(place, memory_order_relaxed)


cdef inline void relaxed_store(Atomic* place, long long value) noexcept nogil:
    atomic_store_explicit(place, value, memory_order_relaxed)


cdef inline void wait_until(Atomic* counter, long long least, int spins) noexcept nogil:
    """After that many `spins` it sleeps between polls, since the thread to wait for may need this core."""
    while atomic_load(counter) < least:
        if spins:
            spins -= 1
        else:
            nap()


cdef inline void nap() noexcept nogil:
    """A wait for a held lock is the one sleep that is portable, needs no GIL and cannot raise."""
    cdef void* lock = PyThread_allocate_lock()
    if lock:
        PyThread_acquire_lock_timed(lock, 0, False)
        PyThread_acquire_lock_timed(lock, 10, False)
        PyThread_release_lock(lock)
        PyThread_free_lock(lock)
