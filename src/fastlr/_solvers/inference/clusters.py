"""Divisions of the rows into clusters, and their intersections."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fastlr._core.data import Indices
from fastlr._core.levels.rows import Codes
from fastlr._kernels import order_by_code

_FIRST_LOOK = 4096  # rows


@dataclass(frozen=True, slots=True, eq=False)
class Clusters:
    """Each row's cluster, numbered from 0 without gaps, and the number of rows in each."""

    codes: Indices
    sizes: Indices

    @classmethod
    def of(cls, codes: Indices) -> "Clusters":
        """From non-negative codes, which may have gaps."""
        sizes = np.bincount(codes)
        if sizes.all():
            return cls(np.ascontiguousarray(codes, dtype=np.intp), sizes)
        return cls((np.cumsum(sizes > 0) - 1)[codes], sizes[sizes > 0])

    @property
    def count(self) -> int:
        return len(self.sizes)

    @property
    def starts(self) -> Indices:
        """Where each cluster starts in `order`, and where the last one ends."""
        return np.append(0, np.cumsum(self.sizes))

    def order(self) -> Indices:
        """The rows, cluster by cluster."""
        return order_by_code(self.codes, self.starts)

    def contains(self, levels: Codes, n_levels: int) -> bool:
        """Whether each level of a factor lies within one cluster. The first rows usually show that one does not."""
        homes = np.empty(n_levels, np.intp)
        for rows in slice(_FIRST_LOOK), slice(None):
            own = levels[rows].astype(np.intp)
            homes[own] = self.codes[rows]
            if not np.array_equal(homes[own], self.codes[rows]):
                return False
        return True

    def intersect(self, other: "Clusters") -> "Clusters":
        """Rows stay together if they are together in both."""
        if self.count * other.count <= 4 * len(self.codes):
            return Clusters.of(self.codes * other.count + other.codes)
        # Two stable counting sorts bring equal pairs together, with no table of pairs and no product to overflow.
        order = other.order()
        order = order[order_by_code(self.codes[order], self.starts)]
        is_new = (np.diff(self.codes[order]) != 0) | (np.diff(other.codes[order]) != 0)
        codes = np.empty_like(order)
        codes[order] = np.append(0, np.cumsum(is_new))
        return Clusters.of(codes)


def signed_intersections(ways: Sequence[Clusters]) -> Iterator[tuple[int, Clusters]]:
    """The terms of inclusion and exclusion: every set of ways intersected, with +1 if it is of odd size, else −1."""
    for position, way in enumerate(ways):
        yield 1, way
        for sign, earlier in signed_intersections(ways[:position]):
            yield -sign, way.intersect(earlier)
