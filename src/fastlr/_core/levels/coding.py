"""Which columns of X are factors, the labels of their levels, and how all levels are numbered."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr._core.data import Indices
from fastlr._core.memory import ABSORB

RENDERED_DTYPES = "M8[us]", "m8[us]", "O"
MIDNIGHT = " 00:00:00"  # The labels of dates leave it out.
_QUICK_TO_FACTOR = 2_048  # levels


@dataclass(eq=False)
class Levels:
    """Distinct labels: numbers, or text.

    Text that stands for times, durations or other objects has `rendered_from`, their dtype among `RENDERED_DTYPES`.
    """

    labels: NDArray[Any]
    rendered_from: str | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def is_text(self) -> bool:
        return bool(self.labels.dtype == object)

    @cached_property
    def _places(self) -> dict[Any, int]:
        return dict(zip(self.labels.tolist(), range(len(self)), strict=True))

    def find(self, other: "Levels", column: object) -> Indices:
        """The place here of each of the other's labels, or −1."""
        if len(self) and len(other) and self.is_text != other.is_text:
            raise ValueError(
                f"The levels of column {column!r} were like {self.labels[:1].tolist()[0]!r}, and are now like "
                f"{other.labels[:1].tolist()[0]!r}. Text never matches a number, so give the column one type."
            )
        if np.array_equal(self.labels, other.labels):
            return np.arange(len(self))
        return np.fromiter((self._places.get(label, -1) for label in other.labels.tolist()), np.intp, len(other))

    def merged(self, other: "Levels", column: object) -> "Levels":
        """Sorted if both are. Otherwise in the order of the one that has them all, or with the new ones last."""
        new = other.labels[self.find(other, column) < 0]
        if not len(new) or len(self) + len(new) == len(other):
            return other if len(new) else self
        labels = np.concatenate([self.labels, new])
        if all((part.labels[1:] > part.labels[:-1]).all() for part in (self, other)):
            labels.sort(kind="stable")
        return Levels(labels, self.rendered_from or other.rendered_from)


def level_spans(sizes: Sequence[int]) -> list[range]:
    return [range(start, stop) for start, stop in pairwise([0, *accumulate(sizes)])]


@dataclass(eq=False)
class Coding:
    """`levels` holds the factors among X's `n_columns` by position. Some levels may occur in no row.

    Levels are numbered factor by factor, from the smallest factor to the largest. A *slot* is a numeric column, or
    after those a level. A *term* is a slot that has a coefficient.
    """

    n_columns: int
    levels: dict[int, Levels]
    names: list[str] | None = None

    @cached_property
    def spans(self) -> dict[int, range]:
        """The numbers of each factor's levels, in the order of those numbers."""
        order = sorted(self.levels, key=lambda column: (len(self.levels[column]), column))
        return dict(zip(order, level_spans([len(self.levels[column]) for column in order]), strict=True))

    @property
    def n_levels(self) -> int:
        return sum(map(len, self.levels.values()))

    @property
    def n_numeric(self) -> int:
        """A column of zeros stands in where there is none, since a table of moments needs one."""
        return max(self.n_columns - len(self.levels), 1)

    def name(self, column: int) -> str:
        return self.names[column] if self.names else f"x{column}"

    def terms(
        self, is_seen: NDArray[np.bool_], first_left_out: Collection[int] = (), absorbed: Collection[int] = ()
    ) -> Indices:
        """The slots in the order of X, with each factor expanded in place to the levels that were seen."""
        parts, numeric = [np.zeros(0, np.intp)], 0
        for column in range(self.n_columns):
            if (span := self.spans.get(column)) is None:
                parts.append(np.array([numeric]))
                numeric += 1
            elif column not in absorbed:
                seen = np.flatnonzero(is_seen[span.start : span.stop]) + (self.n_numeric + span.start)
                parts.append(seen[1:] if column in first_left_out else seen)
        return np.concatenate(parts)

    def columns_of(self, terms: Indices) -> Indices:
        """The column of X that each term comes from."""
        numeric = [column for column in range(self.n_columns) if column not in self.levels] or [-1]
        return np.append(numeric, np.repeat(list(self.spans), list(map(len, self.spans.values()))))[terms]

    def names_of(self, terms: Indices) -> list[str]:
        names = [self.name(column) for column in range(self.n_columns) if column not in self.levels] or [""]
        found = np.array(names, dtype=object)[np.minimum(terms, len(names) - 1)]
        for column, span in self.spans.items():
            levels, name = terms - (len(names) + span.start), self.name(column)
            is_own = (levels >= 0) & (levels < len(span))
            found[is_own] = [f"{name}[{label}]" for label in self.levels[column].labels[levels[is_own]].tolist()]
        return list(found)

    def find(self, other: "Coding") -> Indices:
        """The number here of each of the other's levels, or −1."""
        self._check_factors(other)
        found = {column: self.levels[column].find(other.levels[column], self.name(column)) for column in other.spans}
        return np.concatenate([np.where(at < 0, -1, at + self.spans[column].start) for column, at in found.items()])

    def merged(self, other: "Coding") -> "Coding":
        self._check_factors(other)
        levels = {column: own.merged(other.levels[column], self.name(column)) for column, own in self.levels.items()}
        return Coding(self.n_columns, levels, self.names or other.names)

    def _check_factors(self, other: "Coding") -> None:
        if differing := self.levels.keys() ^ other.levels.keys():
            raise mixed_kinds_error(self.name(min(differing)))


def mixed_kinds_error(column: str) -> ValueError:
    return ValueError(
        f"Column {column!r} is categorical in some of the data and numeric in the rest. Give it one dtype throughout, "
        "or list it in categorical_features."
    )


def refuse_identifiers(coding: Coding, is_seen: NDArray[np.bool_], n_rows: int, work: str) -> None:
    """For work on a dense matrix of all the levels, which takes minutes where a factor nearly numbers the rows."""
    for column, span in coding.spans.items():
        count = np.count_nonzero(is_seen[span.start : span.stop])
        if count > max(_QUICK_TO_FACTOR, n_rows / 2):
            raise ValueError(
                f"{work} needs a dense matrix of all the levels, and column {coding.name(column)!r} has {count:,} in "
                f"{n_rows:,} rows. Drop it if it only identifies them. Otherwise: {ABSORB}"
            )
