"""Which rows belong to which group."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from fastlr._core.data import Indices
from fastlr._kernels import order_by_code


@dataclass(slots=True, eq=False)
class Grouping:
    """Group g has the g-th of the sorted labels, and the rows order[starts[g]:starts[g + 1]].

    `codes` has each row's group. Both it and `order` are None if the rows are sorted already.
    """

    labels: NDArray[Any]
    starts: Indices
    codes: Indices | None = None
    _order: Indices | None = None

    @property
    def order(self) -> Indices | None:
        """Made when it is first read, since a sweep needs none."""
        if self._order is None and self.codes is not None:
            self._order = order_by_code(self.codes, self.starts)
        return self._order

    def rows_of(self, group: int) -> slice | Indices:
        positions = slice(self.starts[group], self.starts[group + 1])
        return positions if self.order is None else self.order[positions]
