"""Numbers labels in the order in which they first occur, by hashing their bytes where they lie."""

cdef enum:
    LABEL_STEP = 1 << 16  # rows between looks at Ctrl-C

cdef struct Label:
    # The first and the last bytes, which are all there is to a label of up to 16.
    uint64_t head, tail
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

    def __cinit__(self):
        self.resize(9)

    def __dealloc__(self):
        free(self.slots)
        free(self.labels)

    cdef int resize(self, int bits) except -1 nogil:
        cdef size_t size = <size_t>1 << bits
        cdef Py_ssize_t number
        cdef Label* labels = <Label*>realloc(self.labels, size // 4 * sizeof(Label))
        if labels:
            self.labels = labels
        free(self.slots)
        self.slots, self.bits = <Py_ssize_t*>calloc(size, sizeof(Py_ssize_t)), bits
        if not (labels and self.slots):
            raise MemoryError
        for number in range(self.count):
            self.slot_of(labels[number])[0] = number + 1
        return 0

    cdef inline Py_ssize_t* slot_of(self, Label label) noexcept nogil:
        """The one that holds the label, or else the empty one where it belongs."""
        cdef size_t place = hash_of(label) >> (64 - self.bits)
        while self.slots[place] and not is_same(&self.labels[self.slots[place] - 1], label):
            place = (place + 1) & ((<size_t>1 << self.bits) - 1)
        return self.slots + place

    cdef inline Py_ssize_t number(self, Bytes text, Py_ssize_t row) except -1 nogil:
        cdef Label label = label_of(text, row)
        cdef Py_ssize_t* slot = self.slot_of(label)
        if slot[0]:
            return slot[0] - 1
        self.labels[self.count] = label
        self.count += 1
        slot[0] = self.count
        if 4 * self.count == <Py_ssize_t>1 << self.bits:
            self.resize(self.bits + 1)
        return self.count - 1


cdef inline uint64_t word_at(const char* data, size_t size) noexcept nogil:
    cdef uint64_t word = 0
    memcpy(&word, data, size)
    return word


cdef inline Label label_of(Bytes text, Py_ssize_t row) noexcept nogil:
    """Overlapping reads cover a short label without a loop."""
    cdef const char* end = text.data + text.length
    if text.length >= 8:
        return Label(word_at(text.data, 8), word_at(end - 8, 8), text, row)
    if text.length >= 4:
        return Label(word_at(text.data, 4), word_at(end - 4, 4), text, row)
    if text.length >= 2:
        return Label(word_at(text.data, 2), word_at(end - 2, 2), text, row)
    return Label(word_at(text.data, 1) if text.length else 0, 0, text, row)


cdef inline uint64_t mixed(uint64_t state, uint64_t word) noexcept nogil:
    state = (state ^ word) * GOLDEN_RATIO
    return state ^ (state >> 29)


cdef inline uint64_t hash_of(Label label) noexcept nogil:
    """Its top bits are the best."""
    cdef uint64_t state = mixed(<uint64_t>label.text.length * GOLDEN_RATIO, label.head)
    cdef Py_ssize_t place = 8
    while place + 8 < label.text.length:
        state = mixed(state, word_at(label.text.data + place, 8))
        place += 8
    return mixed(state, label.tail) * GOLDEN_RATIO


cdef inline bint is_same(const Label* known, Label label) noexcept nogil:
    cdef Py_ssize_t place = 8
    cdef uint64_t difference = 0
    if (known.head ^ label.head) | (known.tail ^ label.tail) | <uint64_t>(known.text.length ^ label.text.length):
        return False
    while place + 8 < label.text.length:
        difference |= word_at(known.text.data + place, 8) ^ word_at(label.text.data + place, 8)
        place += 8
    return not difference


def number_texts(column):
    """The distinct labels of an Arrow column of text without nulls, and each row's number among them."""
    cdef list chunks = text_chunks(column)
    cdef TextChunk chunk
    cdef Numbering numbering = Numbering.__new__(Numbering)
    cdef Py_ssize_t i, start, row = 0
    result = np.empty(sum([chunk.array.length for chunk in chunks]), np.intp)
    cdef Py_ssize_t[::1] codes = result
    for chunk in chunks:
        for start in range(0, chunk.array.length, LABEL_STEP):
            PyErr_CheckSignals()
            with nogil:
                for i in range(start, min(start + LABEL_STEP, chunk.array.length)):
                    codes[row + i] = numbering.number(chunk.text_at(i), row + i)
        row += chunk.array.length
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
    cdef Numbering numbering = Numbering.__new__(Numbering)
    cdef Py_ssize_t i, start, count = cnp.PyArray_DIM(values, 0), stride = cnp.PyArray_STRIDE(values, 0)
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(values)
    cdef const char* data = cnp.PyArray_BYTES(values)
    result = new_indices(count)
    cdef Py_ssize_t* codes = indices_of(result)
    for start in range(0, count, LABEL_STEP):
        PyErr_CheckSignals()
        with nogil:
            for i in range(start, min(start + LABEL_STEP, count)):
                codes[i] = numbering.number(Bytes(data + i * stride, size), i)
        if numbering.count > most:
            return None
    firsts = new_indices(numbering.count)
    for i in range(numbering.count):
        indices_of(firsts)[i] = numbering.labels[i].first_row
    return result, firsts
