"""Threads that share one accumulator, each adding to a patch of its sums at a time.

Batches of row blocks take the two halves of the slots by turns: each round multiplies one batch and, halfway
through, packs the next. Threads draw these steps in order, and a step waits only for those whose memory it needs.
Every sum receives the blocks in their order, so neither the threads nor the cut into patches changes a bit.
"""

cdef enum:
    BATCH_BLOCKS = 2  # blocks of rows in a batch
    PATCHES_PER_THREAD = 2
    STEP_SPINS = 1 << 18  # polls before a waiting thread sleeps, which take about as long as a step

SLOTS = 2 * BATCH_BLOCKS

cdef struct Patch:
    Region region
    Atomic batches_added


cdef class SharedSums:
    """Adds rows start to stop to an accumulator of SLOTS slots, once threads have taken all `n_steps` steps."""

    cdef readonly long long n_steps
    cdef Accumulator accumulator
    cdef Rows rows
    cdef Arena arena
    cdef Patch* patches
    cdef Py_ssize_t n_patches
    cdef Atomic next_step, any_underflow
    cdef Atomic[2 * BATCH_BLOCKS] batches_packed

    def __init__(self, Accumulator accumulator, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t threads):
        self.accumulator, self.rows = accumulator, Rows(start, stop - start, accumulator.index_start)
        regions = cut_into_patches(accumulator.height, accumulator.data.n_columns, threads)
        self.n_patches, n_batches = len(regions), len(range(start, stop, BATCH_BLOCKS * accumulator.block_rows))
        self.n_steps = (n_batches + 1) * (self.n_patches + BATCH_BLOCKS)
        self.arena = new_arena()
        self.patches = <Patch*>self.arena.zeros(self.n_patches, sizeof(Patch))
        cdef Py_ssize_t k
        for k, (top, bottom, left, right) in enumerate(regions):
            self.patches[k].region = Region(top, bottom, left, right, True)

    @property
    def underflowed(self):
        return atomic_load(&self.any_underflow) != 0

    def take_steps(self, long long count):
        """Takes this many, if they are left. Nothing interrupts a step, so none is waited for in vain."""
        cdef long long step, _
        cdef Py_ssize_t batch, place, middle = self.n_patches // 2
        with nogil:
            for _ in range(count):
                step = atomic_fetch_add(&self.next_step, 1)
                if step >= self.n_steps:
                    break
                batch, place = step // (self.n_patches + BATCH_BLOCKS), step % (self.n_patches + BATCH_BLOCKS)
                if middle <= place < middle + BATCH_BLOCKS:
                    self.pack(batch, place - middle)
                elif batch:
                    self.multiply(batch - 1, self.patches + (place if place < middle else place - BATCH_BLOCKS))

    cdef Rows block(self, Py_ssize_t batch, Py_ssize_t k) noexcept nogil:
        return part_of(self.rows, (batch * BATCH_BLOCKS + k) * self.accumulator.block_rows, self.accumulator.block_rows)

    cdef void pack(self, Py_ssize_t batch, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t reader, slot = batch % 2 * BATCH_BLOCKS + k
        if self.block(batch, k).count > 0:
            for reader in range(self.n_patches):
                wait_until(&self.patches[reader].batches_added, batch - 1, STEP_SPINS)
            self.accumulator.pack_block(self.block(batch, k), self.accumulator.slots + slot)
            atomic_store(&self.batches_packed[slot], batch + 1)

    cdef void multiply(self, Py_ssize_t batch, Patch* patch) noexcept nogil:
        cdef Py_ssize_t k, slot
        wait_until(&patch.batches_added, batch, STEP_SPINS)
        watch_underflow()
        for k in range(<int>BATCH_BLOCKS):
            slot = batch % 2 * BATCH_BLOCKS + k
            if self.block(batch, k).count > 0:
                wait_until(&self.batches_packed[slot], batch + 1, STEP_SPINS)
                self.accumulator.multiply_block(self.accumulator.slots + slot, patch.region, no_lookahead())
        if has_underflowed():
            atomic_store(&self.any_underflow, True)
        atomic_store(&patch.batches_added, batch + 1)


cdef list cut_into_patches(Py_ssize_t height, Py_ssize_t n_columns, Py_ssize_t threads):
    """The top, bottom, left and right of patches that cover the upper triangle, the longest columns first."""
    heights = {left: min(left + GROUP_COLUMNS, height) for left in reversed(range(0, n_columns, GROUP_COLUMNS))}
    band = GROUP_COLUMNS * max(1, sum(heights.values()) // (GROUP_COLUMNS * PATCHES_PER_THREAD * threads))
    return [
        (top, top + band, left, min(left + GROUP_COLUMNS, n_columns))
        for left, bottom in heights.items()
        for top in range(0, bottom, band)
    ]
