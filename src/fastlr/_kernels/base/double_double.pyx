"""Numbers held as the unevaluated sum of two doubles, good for about 31 digits (Dekker 1971).

Arrays of them are two planes, `hi` and `lo`, so that element-wise loops vectorise.
"""

cdef struct dd:
    double hi
    double lo

cdef struct Planes:
    double* hi
    double* lo

cdef struct Vectors:
    vec hi
    vec lo

cdef struct Multiples:
    # Multiples of several vectors, which are added to `target` together so that it is read and written only once.
    Planes target
    Py_ssize_t length
    int count
    dd[8] factors
    Planes[8] sources


cdef inline dd get(Planes array, Py_ssize_t index) noexcept nogil:
    return dd(array.hi[index], array.lo[index])


cdef inline void put(Planes array, Py_ssize_t index, dd value) noexcept nogil:
    array.hi[index] = value.hi
    array.lo[index] = value.lo


cdef inline Planes advanced(Planes array, Py_ssize_t offset) noexcept nogil:
    return Planes(array.hi + offset, array.lo + offset)


cdef inline dd widen(double value) noexcept nogil:
    return dd(value, 0.0)


cdef inline dd negated(dd value) noexcept nogil:
    return dd(-value.hi, -value.lo)


cdef inline dd exact_sum(double a, double b) noexcept nogil:
    cdef double total = a + b
    cdef double b_part = total - a
    return dd(total, (a - (total - b_part)) + (b - b_part))


cdef inline double upper_half(double value) noexcept nogil:
    """The leading 26 bits."""
    cdef double stretched = 134217729.0 * value
    return stretched - (stretched - value)


cdef inline double product_error(double a, double b, double product) noexcept nogil:
    if HAS_FMA:
        return fma(a, b, -product)
    cdef double a1 = upper_half(a), b1 = upper_half(b)
    return ((a1 * b1 - product) + a1 * (b - b1) + (a - a1) * b1) + (a - a1) * (b - b1)


cdef inline dd normalised(double hi, double lo) noexcept nogil:
    cdef double total = hi + lo
    return dd(total, lo - (total - hi))


cdef inline dd add(dd a, dd b) noexcept nogil:
    cdef dd total = exact_sum(a.hi, b.hi)
    return normalised(total.hi, total.lo + (a.lo + b.lo))


cdef inline dd subtract(dd a, dd b) noexcept nogil:
    return add(a, negated(b))


cdef inline dd loose_product(dd a, dd b) noexcept nogil:
    """a·b, not normalised: fit for adding to something."""
    cdef double product = a.hi * b.hi
    return dd(product, product_error(a.hi, b.hi, product) + (a.hi * b.lo + a.lo * b.hi))


cdef inline dd multiply(dd a, dd b) noexcept nogil:
    cdef dd product = loose_product(a, b)
    return normalised(product.hi, product.lo)


cdef inline dd multiply_add(dd a, dd b, dd c) noexcept nogil:
    return add(loose_product(a, b), c)


cdef inline dd divide(dd a, dd b) noexcept nogil:
    cdef double quotient = a.hi / b.hi
    return normalised(quotient, multiply_add(widen(-quotient), b, a).hi / b.hi)


cdef inline void add_multiple(dd factor, Planes source, Planes target, Py_ssize_t count) noexcept nogil:
    """target += factor·source."""
    cdef Py_ssize_t i
    for i in range(count):
        put(target, i, multiply_add(factor, get(source, i), get(target, i)))


cdef inline vec sum_errors(vec a, vec b, vec total) noexcept nogil:
    """What rounding took from total = a + b, in each lane."""
    cdef vec b_part = total - a
    return (a - (total - b_part)) + (b - b_part)


cdef inline vec product_errors(vec a, vec b, vec product) noexcept nogil:
    """What rounding took from product = a·b, in each lane."""
    if HAS_FMA:
        return fmadd(a, b, -product)
    cdef double[8] errors
    cdef int i
    for i in range(LANES):
        errors[i] = product_error(lane(a, i), lane(b, i), lane(product, i))
    return load(errors)


cdef inline void accumulate(vec a, vec b, vec small, vec* hi, vec* lo) noexcept nogil:
    """(hi, lo) += a·b + small, in each lane."""
    cdef vec product = a * b
    cdef vec total = hi[0] + product
    lo[0] = lo[0] + ((product_errors(a, b, product) + small) + sum_errors(hi[0], product, total))
    hi[0] = total


cdef inline Vectors vectors_sum(Vectors a, Vectors b) noexcept nogil:
    cdef vec total = a.hi + b.hi
    cdef vec rest = sum_errors(a.hi, b.hi, total) + (a.lo + b.lo)
    cdef vec hi = total + rest
    return Vectors(hi, rest - (hi - total))


cdef inline Vectors vectors_product(Vectors a, Vectors b) noexcept nogil:
    """Not normalised: fit for adding to something."""
    cdef vec product = a.hi * b.hi
    return Vectors(product, fmadd(a.hi, b.lo, fmadd(a.lo, b.hi, product_errors(a.hi, b.hi, product))))


cdef inline Vectors times(dd factor, Vectors values) noexcept nogil:
    return vectors_product(Vectors(splat(factor.hi), splat(factor.lo)), values)


cdef inline void begin_multiples(Multiples* multiples, Planes target, Py_ssize_t length) noexcept nogil:
    multiples.target, multiples.length, multiples.count = target, length, 0


cdef inline void queue_multiple(Multiples* multiples, dd factor, Planes source) noexcept nogil:
    """`add_multiple`, by the time of the next `flush_multiples`."""
    multiples.factors[multiples.count], multiples.sources[multiples.count] = factor, source
    multiples.count += 1
    if multiples.count == 8:
        flush_multiples(multiples)


cdef void flush_multiples(Multiples* multiples) noexcept nogil:
    cdef Py_ssize_t place = 0, length = multiples.length if multiples.count else 0
    while place + LANES <= length:
        add_multiples_at(multiples, place, LANES)
        place += LANES
    if place < length:
        add_multiples_at(multiples, place, <int>(length - place))
    multiples.count = 0


cdef inline void add_multiples_at(const Multiples* multiples, Py_ssize_t place, int lanes) noexcept nogil:
    cdef Planes target = advanced(multiples.target, place)
    cdef vec hi = load_some(target.hi, lanes), lo = load_some(target.lo, lanes)
    cdef int k
    for k in range(multiples.count):
        accumulate_multiple(multiples.factors[k], advanced(multiples.sources[k], place), lanes, &hi, &lo)
    put_some(target, hi, lo, lanes)


cdef inline void accumulate_multiple(dd factor, Planes source, int lanes, vec* hi, vec* lo) noexcept nogil:
    cdef vec values = load_some(source.hi, lanes)
    cdef vec small = fmadd(splat(factor.hi), load_some(source.lo, lanes), splat(factor.lo) * values)
    accumulate(splat(factor.hi), values, small, hi, lo)


cdef inline void put_some(Planes target, vec hi, vec lo, int lanes) noexcept nogil:
    """Stores accumulated sums, normalised."""
    store_some(target.hi, hi + lo, lanes)
    store_some(target.lo, sum_errors(hi, lo, hi + lo), lanes)


cdef inline dd inner(Planes a, Planes b, Py_ssize_t count) noexcept nogil:
    """a @ b. Where b is only float64, its `lo` may be NULL."""
    cdef vec hi = splat(0.0), lo = splat(0.0), x, y, small
    cdef dd total = widen(0.0)
    cdef Py_ssize_t i = 0
    cdef int k
    while i + LANES <= count:
        x, y = load(a.hi + i), load(b.hi + i)
        small = load(a.lo + i) * y
        accumulate(x, y, fmadd(x, load(b.lo + i), small) if b.lo else small, &hi, &lo)
        i += LANES
    if i:
        for k in range(LANES):
            total = add(total, exact_sum(lane(hi, k), lane(lo, k)))
    while i < count:
        total = multiply_add(get(a, i), get(b, i) if b.lo else widen(b.hi[i]), total)
        i += 1
    return total
