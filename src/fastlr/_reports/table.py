"""The one type of tabular result, and how it is laid out in a terminal and in a notebook."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_MOST_ROWS = 120
_END_ROWS = 10
_NOTE_WIDTH = 100
_MOST_NAMES = 8


class Table:
    """Named columns of equal length, with a title and notes that explain them.

    ``table["name"]`` is a column as an array, ``len(table)`` counts the rows, and iterating gives the column
    names. A long table prints its first and last rows; ``to_string()`` has them all.

    Parameters
    ----------
    columns : mapping of str to 1-D array-like
    title : str
        Shown above the table.
    notes : sequence of str
        Shown below the table, one paragraph each.
    index : pandas.Index, optional
        Labels of the rows, which are shown and which `to_pandas` keeps.

    Examples
    --------
    >>> from fastlr import Table
    >>> table = Table({"feature": ["age", "income"], "vif": [1.25, 12.5]})
    >>> table
    feature   vif
    age      1.25
    income   12.5
    >>> table["vif"]
    array([ 1.25, 12.5 ])
    """

    index: Any = None  # For pickles from before tables had one.

    def __init__(
        self, columns: Mapping[str, ArrayLike], title: str = "", notes: Sequence[str] = (), index: Any = None
    ) -> None:
        self._columns = {name: np.asarray(values) for name, values in columns.items()}
        distinct = {values.shape for values in self._columns.values()}
        if len(distinct) != 1 or len(distinct.pop()) != 1:
            shapes = {name: values.shape for name, values in self._columns.items()}
            raise ValueError(f"A Table needs 1-D columns of one length; got the shapes {shapes}.")
        if index is not None and len(index) != len(self):
            raise ValueError(f"A Table of {len(self)} rows needs as many labels in its index; got {len(index)}.")
        self.title, self.notes, self.index = title, list(notes), index

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return list(self._columns)

    def __getitem__(self, name: str) -> NDArray[Any]:
        if not isinstance(name, str) or name not in self._columns:
            raise KeyError(f"There is no column {name!r}. The columns are {self.columns}.")
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def to_pandas(self) -> Any:
        """A copy as a ``pandas.DataFrame``."""
        import pandas as pd

        return pd.DataFrame(self._columns, index=self.index)

    def to_string(self, max_rows: int | None = None) -> str:
        """Aligned text. With more than `max_rows` rows, only the two ends are shown."""
        columns = []
        for cells, is_numeric in self._cells(max_rows):
            width = max(map(len, cells))
            columns.append([cell.rjust(width) if is_numeric else cell.ljust(width) for cell in cells])
        rows = "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
        notes = "\n".join(textwrap.fill(note, _NOTE_WIDTH, subsequent_indent="  ") for note in self.notes)
        return "\n\n".join(part for part in (self.title, rows, notes) if part)

    def __repr__(self) -> str:
        return self.to_string(_MOST_ROWS)

    def __reduce__(self) -> tuple[Any, ...]:
        """The columns go to the constructor, so that a pickle holds no private name."""
        return type(self), (self._columns,), {name: value for name, value in vars(self).items() if name != "_columns"}

    def _repr_html_(self) -> str:
        from html import escape

        def paragraphs(lines: Sequence[str]) -> str:
            return "".join(f"<p>{escape(line)}</p>" for line in lines)

        columns = []
        for (header, *cells), is_numeric in self._cells(_MOST_ROWS):
            style = f' style="text-align:{"right" if is_numeric else "left"}"'
            columns.append([f"<th{style}>{escape(header)}</th>"])
            columns[-1] += [f"<td{style}>{escape(cell)}</td>" for cell in cells]
        header, *rows = (f"<tr>{''.join(row)}</tr>" for row in zip(*columns, strict=True))
        # The classes keep MathJax from typesetting whatever lies between two dollar signs.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            + paragraphs(self.title.splitlines())
            + f"<table><thead>{header}</thead><tbody>{''.join(rows)}</tbody></table>"
            + paragraphs(self.notes)
            + "</div>"
        )

    def _cells(self, max_rows: int | None) -> list[tuple[list[str], bool]]:
        """Each column as text, header first, and whether it holds numbers."""
        is_cut = max_rows is not None and len(self) > max_rows
        end = max(1, min(_END_ROWS, (max_rows or 0) // 2))
        shown = np.r_[:end, len(self) - end : len(self)] if is_cut else np.arange(len(self))
        columns = [
            ([name, *_texts(values[shown])], values.dtype.kind in "fiub") for name, values in self._columns.items()
        ]
        if is_cut or self.index is not None:
            columns.insert(0, (["row", *row_names(self.index, shown)], self.index is None))
        for cells, _ in columns if is_cut else ():
            cells.insert(1 + end, "...")
        return columns


def row_names(index: Any, positions: list[int] | NDArray[np.intp]) -> list[str]:
    """Rows as the user knows them: by their labels in a pandas index, or else by position."""
    if index is None:
        return list(map(str, positions))
    labels = index[positions]
    # pandas leaves the time out of dates that have none.
    return _texts(np.fromiter(labels.astype(str) if labels.dtype.kind == "M" else labels.tolist(), object))


def format_number(value: float) -> str:
    """Four significant digits, and no exponent for the magnitudes that people read without one."""
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e7 else f"{value + 0.0:.4g}"


def list_names(names: Sequence[Any] | NDArray[Any], most: int = _MOST_NAMES) -> str:
    """The first few names and a count of the rest, for a note."""
    listed = ", ".join(map(str, names[:most]))
    return listed if len(names) <= most else f"{listed} and {len(names) - most:,} more"


def _texts(values: NDArray[Any]) -> list[str]:
    if values.dtype.kind == "f":
        return [format_number(value) for value in values.tolist()]
    return [" ".join(str(value).splitlines()) for value in values]
