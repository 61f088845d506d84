"""Numbers labels in the order in which they first occur, by hashing their bytes where they lie."""

cdef enum:
    LABEL_STEP = 1 << 16  # rows between looks at Ctrl-C
    LABEL_BLOCK = 256  # rows whose texts are located at a time

cdef struct Label:
    # The first and the last bytes, which are all there is to a label of up to 16.
    uint64_t head, tail
    uint64_t hash
    Bytes text
    Py_ssize_t first_row

cdef uint64_t GOLDEN_RATIO = 0x9E3779B97F4A7C15ULL


@cython.final
cdef class Numbering:
    """A hash table with linear probing, at most a quarter full. A slot holds a label's number plus one."""

    cdef Py_ssize_t* slots
    cdef Label* labels
    cdef Py_ssize_t count
    cdef int bits

    def __cinit__(self, Py_ssize_t n_rows):
        # A collision is a mispredicted branch, so many rows repay a table that is nearly empty.
        self.resize(9 if n_rows < LABEL_STEP else 15)

    def __dealloc__(self):
        free(self.slots)
        free(self.labels)

    cdef int resize(self, int bits) except -1 nogil:
        cdef size_t place, size = <size_t>1 << bits
        cdef Py_ssize_t number
        cdef Label* labels = <Label*>realloc(self.labels, size // 4 * sizeof(Label))
        if labels:
            self.labels = labels
        free(self.slots)
        self.slots, self.bits = <Py_ssize_t*>calloc(size, sizeof(Py_ssize_t)), bits
        if not (labels and self.slots):
            raise MemoryError
        for number in range(self.count):
            place = labels[number].hash >> (64 - bits)
            while self.slots[place]:
                place = (place + 1) & (size - 1)
            self.slots[place] = number + 1
        return 0

    cdef int number(self, const Bytes* texts, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t* codes) except -1 nogil:
        """Fills codes[start:stop] from the texts of these rows."""
        cdef Py_ssize_t row, slot
        cdef uint64_t head, tail, hashed
        cdef size_t place
        cdef const Label* known
        for row in range(start, stop):
            read_ends(texts, &head, &tail)
            hashed = hash_of(texts, head, tail)
            place = hashed >> (64 - self.bits)
            while True:
                slot = self.slots[place]
                if not slot:
                    slot = self.add(Label(head, tail, hashed, texts[0], row), place)
                    break
                known = self.labels + slot - 1
                if known.head == head and known.tail == tail and has_same_middle(&known.text, texts):
                    break
                place = (place + 1) & ((<size_t>1 << self.bits) - 1)
            codes[row] = slot - 1
            texts += 1
        return 0

    cdef Py_ssize_t add(self, Label label, size_t place) except -1 nogil:
        self.labels[self.count] = label
        self.count += 1
        self.slots[place] = self.count
        if 4 * self.count == <Py_ssize_t>1 << self.bits:
            self.resize(self.bits + 1)
        return self.count


cdef inline uint64_t word_at(const char* data, size_t size) noexcept nogil:
    cdef uint64_t word = 0
    memcpy(&word, data, size)
    return word


cdef inline void read_ends(const Bytes* text, uint64_t* head, uint64_t* tail) noexcept nogil:
    """Overlapping reads cover a short label without a loop."""
    cdef const char* end = text.data + text.length
    if text.length >= 8:
        head[0], tail[0] = word_at(text.data, 8), word_at(end - 8, 8)
    elif text.length >= 4:
        head[0], tail[0] = word_at(text.data, 4), word_at(end - 4, 4)
    elif text.length >= 2:
        head[0], tail[0] = word_at(text.data, 2), word_at(end - 2, 2)
    else:
        head[0], tail[0] = word_at(text.data, 1) if text.length else 0, 0


cdef inline uint64_t mixed(uint64_t state, uint64_t word) noexcept nogil:
    state = (state ^ word) * GOLDEN_RATIO
    return state ^ (state >> 29)


cdef inline uint64_t hash_of(const Bytes* text, uint64_t head, uint64_t tail) noexcept nogil:
    """Its top bits are the best."""
    cdef uint64_t state = mixed(text.length, head)
    cdef Py_ssize_t place = 8
    while place + 8 < text.length:
        state = mixed(state, word_at(text.data + place, 8))
        place += 8
    return mixed(state, tail) * GOLDEN_RATIO


cdef inline bint has_same_middle(const Bytes* a, const Bytes* b) noexcept nogil:
    """And the same length."""
    cdef Py_ssize_t place = 8
    cdef uint64_t difference = 0
    if a.length != b.length:
        return False
    while place + 8 < a.length:
        difference |= word_at(a.data + place, 8) ^ word_at(b.data + place, 8)
        place += 8
    return not difference


def number_texts(column):
    """The distinct labels of an Arrow column of text without nulls, and each row's number among them."""
    cdef list chunks = text_chunks(column)
    cdef TextChunk chunk
    cdef Py_ssize_t i, start, stop, count, row = 0, n_rows = sum([chunk.array.length for chunk in chunks])
    cdef Numbering numbering = Numbering(n_rows)
    cdef Bytes[LABEL_BLOCK] block
    result = new_indices(n_rows)
    cdef Py_ssize_t* codes = indices_of(result)
    for chunk in chunks:
        start = 0
        while start < chunk.array.length:
            PyErr_CheckSignals()
            stop = min(start + LABEL_STEP, chunk.array.length)
            with nogil:
                while start < stop:
                    count = min(<Py_ssize_t>LABEL_BLOCK, stop - start)
                    for i in range(count):
                        block[i] = chunk.text_at(start + i)
                    numbering.number(block, row, row + count, codes)
                    start, row = start + count, row + count
    texts = np.empty(numbering.count, object)
    cdef object[::1] distinct = texts
    for i in range(numbering.count):
        PyErr_CheckSignals()
        distinct[i] = PyUnicode_DecodeUTF8(numbering.labels[i].text.data, numbering.labels[i].text.length, NULL)
    return texts, result


def number_items(cnp.ndarray values, Py_ssize_t most=PY_SSIZE_T_MAX):
    """Each item's number, and where each number first occurs; or None if there are over `most` of them.

    Items are equal if their bytes are.
    """
    cdef Py_ssize_t i, stop, count, start = 0, n_rows = cnp.PyArray_DIM(values, 0)
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(values), stride = cnp.PyArray_STRIDE(values, 0)
    cdef const char* data = cnp.PyArray_BYTES(values)
    cdef Numbering numbering = Numbering(n_rows)
    cdef Bytes[LABEL_BLOCK] block
    result = new_indices(n_rows)
    cdef Py_ssize_t* codes = indices_of(result)
    while start < n_rows:
        PyErr_CheckSignals()
        stop = min(start + LABEL_STEP, n_rows)
        with nogil:
            while start < stop:
                count = min(<Py_ssize_t>LABEL_BLOCK, stop - start)
                for i in range(count):
                    block[i] = Bytes(data + (start + i) * stride, size)
                numbering.number(block, start, start + count, codes)
                start += count
        if numbering.count > most:
            return None
    firsts = new_indices(numbering.count)
    for i in range(numbering.count):
        indices_of(firsts)[i] = numbering.labels[i].first_row
    return result, firsts


def renumber(Py_ssize_t[::1] codes, const Py_ssize_t[::1] places):
    """codes = places[codes], in place: fresh memory would cost more than the loop."""
    cdef Py_ssize_t row
    with nogil:
        for row in range(codes.shape[0]):
            codes[row] = places[codes[row]]
