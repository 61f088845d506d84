"""Cross-tabulations: the weight of each pair of levels that share a row."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastlr._core.data import Floats, Indices, ldexp
from fastlr._core.levels.rows import Codes
from fastlr._kernels import cross_tabulate


class Pairs(NamedTuple):
    """One factor's pairs with the `first` levels, which are those of the smaller factors, in unsorted CSR form.

    A row of `totals` is a count where the rows had no weights; otherwise a weight in double-double, and a count.
    """

    starts: Indices
    columns: Codes
    totals: Floats
    first: int

    @property
    def rows(self) -> Indices:
        """The level of each pair in this factor, numbered like the columns."""
        return np.repeat(np.arange(self.first, self.first + len(self.starts) - 1), np.diff(self.starts))

    def weighted(self, power: int = 0) -> Floats:
        """`totals` in its longer form, with the weights times 2**power."""
        totals = self.totals if self.totals.shape[1] == 3 else self.totals * [1.0, 0.0, 1.0]
        return ldexp(totals, [power, power, 0]) if power else totals

    def matrix(self, plane: int = 0) -> Any:
        """The weights in float64, or with a `plane` of −1 the counts, as a SciPy array."""
        from scipy import sparse

        parts = np.ascontiguousarray(self.totals[:, plane]), self.columns, self.starts.astype(np.int32)
        return sparse.csr_array(parts, shape=(len(self.starts) - 1, self.first))


def tabulate(codes: Sequence[Codes], spans: Sequence[range], weights: Floats | None) -> Pairs:
    """The pairs of the last of these factors."""
    own, planes = spans[-1], 1 if weights is None else 3
    if len(codes) == 1:
        return Pairs(np.zeros(len(own) + 1, np.intp), np.zeros(0, np.int32), np.zeros((0, planes)), 0)
    if len(codes[0]) * len(codes) >= 2**31:
        raise ValueError("These are too many rows to cross-tabulate at once. Pass them to partial_fit in chunks.")
    offsets, by_row = [span.start for span in spans[:-1]], None if weights is None else weights[:, None]
    return Pairs(*cross_tabulate(codes[-1], len(own), list(codes[:-1]), offsets, own.start, by_row, planes), own.start)


def regrouped(one: Indices, other: Indices, totals: Floats, spans: Sequence[range]) -> list[Pairs]:
    """Each factor's pairs, from a list in which a pair may stand several times and either way round."""
    rows, columns, n_levels = np.maximum(one, other).astype(np.int32), np.minimum(one, other), spans[-1].stop
    starts, merged, sums = cross_tabulate(
        rows, n_levels, [columns.astype(np.int32)], [0], n_levels, totals, totals.shape[1]
    )
    entries = [slice(starts[span.start], starts[span.stop]) for span in spans]
    return [
        Pairs(starts[span.start : span.stop + 1] - own.start, merged[own], sums[own], span.start)
        for span, own in zip(spans, entries, strict=True)
    ]


def lower_triangle(pairs: Sequence[Pairs]) -> Any:
    """The float64 weights of the first factors' pairs, as a square SciPy array."""
    from scipy import sparse

    starts = np.cumsum(np.concatenate([[0], *(np.diff(block.starts) for block in pairs)]), dtype=np.int32)
    values, columns = (
        np.concatenate([block.totals[:, 0] for block in pairs]),
        np.concatenate([b.columns for b in pairs]),
    )
    return sparse.csr_array((values, columns, starts), shape=(len(starts) - 1,) * 2)
