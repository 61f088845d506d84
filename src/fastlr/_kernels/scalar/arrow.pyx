"""Reads a column through Arrow's C stream interface, which Polars offers without PyArrow."""

# The interface fixes the fields of these three, and their order.

cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags, n_children
    void* children
    void* dictionary
    void (*release)(ArrowSchema*) noexcept nogil
    void* private_data

cdef struct ArrowArray:
    int64_t length, null_count, offset, n_buffers, n_children
    const void** buffers
    void* children
    void* dictionary
    void (*release)(ArrowArray*) noexcept nogil
    void* private_data

cdef struct ArrowStream:
    int (*get_schema)(ArrowStream*, ArrowSchema*) noexcept nogil
    int (*get_next)(ArrowStream*, ArrowArray*) noexcept nogil
    void* get_last_error
    void* release
    void* private_data

cdef enum TextLayout:
    SHORT_OFFSETS
    LONG_OFFSETS
    VIEWS

cdef struct Bytes:
    const char* data
    Py_ssize_t length

_TEXT_LAYOUTS = {b"u": SHORT_OFFSETS, b"U": LONG_OFFSETS, b"vu": VIEWS}


@cython.final
cdef class TextChunk:
    """Keeps a chunk's buffers alive."""

    cdef ArrowArray array
    cdef TextLayout layout

    def __dealloc__(self):
        if self.array.release:
            self.array.release(&self.array)

    cdef inline Bytes text_at(self, Py_ssize_t row) noexcept nogil:
        cdef const void** buffers = self.array.buffers
        cdef const int32_t* small = <const int32_t*>buffers[1]
        cdef const int64_t* large = <const int64_t*>buffers[1]
        row += self.array.offset
        if self.layout == SHORT_OFFSETS:
            return Bytes(<const char*>buffers[2] + small[row], small[row + 1] - small[row])
        if self.layout == LONG_OFFSETS:
            return Bytes(<const char*>buffers[2] + large[row], large[row + 1] - large[row])
        # A view has a length, and then either up to 12 bytes, or a prefix, a buffer's number and a place in it.
        small += 4 * row
        if small[0] <= 12:
            return Bytes(<const char*>(small + 1), small[0])
        return Bytes(<const char*>buffers[2 + small[2]] + small[3], small[0])


cdef list text_chunks(object column):
    capsule = column.__arrow_c_stream__()
    cdef ArrowStream* stream = <ArrowStream*>PyCapsule_GetPointer(capsule, "arrow_array_stream")
    cdef ArrowSchema schema
    cdef TextChunk chunk
    if stream.get_schema(stream, &schema):
        raise OSError("The Arrow stream has no schema.")
    kind = <bytes>schema.format
    schema.release(&schema)
    chunks = []
    while True:
        chunk = TextChunk.__new__(TextChunk)
        chunk.layout = _TEXT_LAYOUTS[kind]
        if stream.get_next(stream, &chunk.array):
            raise OSError("The Arrow stream broke off.")
        if not chunk.array.release:
            return chunks
        chunks.append(chunk)
