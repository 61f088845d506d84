"""Restores the digits that float64 moments lose when a column is nearly a combination of others.

One more pass forms that column's residual r = [X, 1, Y]·v in double-double arithmetic, and its
cross-products with every column. These are small, so they carry the lost digits, and the column's moments
are rebuilt from them. The cost grows with the columns times the residuals, not with the columns squared.
"""

from libc.string cimport memset

from fastlr._kernels.double_double cimport (
    Planes,
    accumulate,
    add,
    add_multiple,
    dd,
    divide,
    get,
    inner,
    multiply_add,
    negated,
    product_errors,
    put,
    sum_errors,
    widen,
)
from fastlr._kernels.matrix cimport STRIP, Matrix, Panel, Rows, cache_aligned, cell, padded, part_of, select_rows
from fastlr._kernels.simd cimport LANES, fmadd, lane_sum, load, prefetch, splat, store, transpose, vabs, vec
from fastlr._kernels.table cimport Table, means, products, squares, view, weight

import numpy as np

cdef enum:
    BLOCK = 64

cdef struct Prefetcher:
    const char** lines
    Py_ssize_t remaining
    Py_ssize_t burst


cdef inline void prefetch_some(Prefetcher* ahead) noexcept nogil:
    cdef Py_ssize_t i, count = min(ahead.burst, ahead.remaining)
    for i in range(count):
        prefetch(ahead.lines[i])
    ahead.lines += count
    ahead.remaining -= count


cdef bint form_residuals(
    Panel panel, Py_ssize_t depth, const double* direction, Py_ssize_t width, const double* weights,
    Planes residuals, Prefetcher* ahead,
) noexcept nogil:
    """The weighted residuals of a block, LANES rows at a time. Says whether any is not zero."""
    cdef vec[8] hi, lo
    cdef vec coef, total, rest, size = splat(0.0)
    cdef Py_ssize_t column, row = 0
    cdef int k
    while row < depth:
        prefetch_some(ahead)
        for k in range(LANES):
            hi[k] = lo[k] = splat(0.0)
        column = 0
        while column < width:
            coef = load(direction + column)
            if lane_sum(vabs(coef)) != 0:
                for k in range(LANES):
                    accumulate(load(cell(panel, row + k, column)), coef, splat(-0.0), &hi[k], &lo[k])
            column += LANES
        transpose(hi)
        transpose(lo)
        for k in range(1, LANES):
            total = hi[0] + hi[k]
            lo[0] = lo[0] + (lo[k] + sum_errors(hi[0], hi[k], total))
            hi[0] = total
        total = hi[0] + lo[0]
        rest = sum_errors(hi[0], lo[0], total)
        coef = load(weights + row)
        store(residuals.hi + row, coef * total)
        store(residuals.lo + row, fmadd(coef, rest, product_errors(coef, total, coef * total)))
        size = size + vabs(coef * total)
        row += LANES
    return lane_sum(size) != 0


cdef void add_cross_products(
    Panel panel, Py_ssize_t depth, Py_ssize_t width, Planes residuals, Planes sums, Prefetcher* ahead
) noexcept nogil:
    cdef Py_ssize_t row, column = 0
    cdef vec hi, lo, values
    while column < width:
        prefetch_some(ahead)
        hi, lo = load(sums.hi + column), load(sums.lo + column)
        for row in range(depth):
            values = load(cell(panel, row, column))
            accumulate(values, splat(residuals.hi[row]), values * splat(residuals.lo[row]), &hi, &lo)
        store(sums.hi + column, hi + lo)
        store(sums.lo + column, sum_errors(hi, lo, hi + lo))
        column += LANES


def residual_products(
    Matrix data,
    Matrix weights,
    const double[:, ::1] directions,
    Py_ssize_t start,
    Py_ssize_t stop,
    const Py_ssize_t[::1] index,
):
    """dataᵀ·W·data·v for each row v of `directions`, which is padded to whole strips. The shape is (2, v, column)."""
    cdef Py_ssize_t v, i, offset = 0, width = padded(data.n_columns), count = directions.shape[0]
    cdef Rows block, rows = select_rows(start, stop, index)
    result = np.zeros((2, count, width))
    cdef double[:, :, ::1] sums = result
    cdef double[::1] memory = np.zeros((BLOCK + 2) * width + STRIP)
    cdef Py_ssize_t[::1] lines = np.empty(BLOCK * width // 4, dtype=np.intp)
    cdef const double* zeros = cache_aligned(&memory[0])
    cdef Panel panel = Panel(<double*>zeros + width, STRIP, (BLOCK + 1) * STRIP)
    cdef double[BLOCK] hi, lo, buffer, row_weights, present
    cdef const double* values
    cdef Prefetcher ahead
    cdef Planes residuals = Planes(&hi[0], &lo[0])
    with nogil:
        while offset < rows.count:
            block = part_of(rows, offset, BLOCK)
            memset(row_weights, 0, sizeof(row_weights))
            if weights is None:
                for i in range(block.count):
                    row_weights[i] = 1.0
                data.pack(block, panel, zeros, NULL)
            else:
                values = weights.read(0, block, buffer)
                for i in range(block.count):
                    row_weights[i], present[i] = values[i], values[i] != 0
                data.pack(block, panel, zeros, present)
            offset += BLOCK
            ahead.lines = <const char**>&lines[0]
            ahead.remaining = data.list_cache_lines(part_of(rows, offset, BLOCK), ahead.lines, lines.shape[0])
            ahead.burst = ahead.remaining // (count * BLOCK // LANES) + 1
            for v in range(count):
                if form_residuals(panel, block.count, &directions[v, 0], width, row_weights, residuals, &ahead):
                    add_cross_products(
                        panel, block.count, width, residuals, Planes(&sums[0, v, 0], &sums[1, v, 0]), &ahead
                    )
    return result


def rebuild(
    object array, const Py_ssize_t[::1] columns, const double[:, ::1] directions, const double[:, :, :, ::1] parts
):
    """Rewrites the moments of `columns` to agree with `parts`, the `residual_products` of all the rows.

    Each direction is 1 at its own column and 0 at the other repaired columns and targets.
    """
    cdef Table table = view(array)
    cdef Py_ssize_t u, j, part, column, p = table.features, width = directions.shape[1]
    cdef double[:, ::1] work = np.zeros((4, width))
    cdef double[:, :, ::1] centred = np.zeros((2, columns.shape[0], width))
    cdef Planes coef = Planes(&work[0, 0], &work[1, 0]), fresh = Planes(&work[2, 0], &work[3, 0]), sums
    cdef dd mean_residual, value
    with nogil:
        for u in range(columns.shape[0]):
            sums = Planes(&centred[0, u, 0], &centred[1, u, 0])
            for part in range(parts.shape[0]):
                for j in range(width):
                    put(sums, j, add(get(sums, j), dd(parts[part, 0, u, j], parts[part, 1, u, j])))
            load_coefficients(directions, u, columns[u], p, coef)
            mean_residual = divide(get(sums, p), weight(table))
            value = add(inner(coef, means(table), p), widen(-directions[u, p]))
            put(means(table), columns[u], add(value, mean_residual))

        for u in range(columns.shape[0]):
            column, sums = columns[u], Planes(&centred[0, u, 0], &centred[1, u, 0])
            load_coefficients(directions, u, column, p, coef)
            for j in range(table.columns):
                put(fresh, j, multiply_add(negated(get(sums, p)), get(means(table), j), get(sums, j + (j >= p))))
            value = get(fresh, column)
            for j in range(p):
                if coef.hi[j] != 0:
                    add_multiple(get(coef, j), products(table, j), fresh, table.columns)
            # Cells shared with a column that is repaired later are written again then.
            for j in range(p):
                put(products(table, j), column, get(fresh, j))
            if column < p:
                for j in range(table.columns):
                    put(products(table, column), j, get(fresh, j))
            value = add(value, inner(coef, fresh, p))
            put(squares(table), column, value if value.hi > 0 else widen(0.0))
            if column < p:
                put(products(table, column), column, get(squares(table), column))


cdef void load_coefficients(
    const double[:, ::1] directions, Py_ssize_t u, Py_ssize_t column, Py_ssize_t features, Planes coef
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(features):
        coef.hi[j] = 0.0 if j == column else -directions[u, j]
