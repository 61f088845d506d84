"""The one type of tabular result, and how it is laid out in a terminal and in a notebook."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from html import escape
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

    def __init__(self, columns: Mapping[str, ArrayLike], title: str = "", notes: Sequence[str] = ()) -> None:
        self._columns = {name: np.asarray(values) for name, values in columns.items()}
        shapes = {name: values.shape for name, values in self._columns.items()}
        if len(set(shapes.values())) != 1 or any(len(shape) != 1 for shape in shapes.values()):
            raise ValueError(f"A Table needs 1-D columns of one length; got the shapes {shapes}.")
        self.title = title
        self.notes = list(notes)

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

        return pd.DataFrame(self._columns)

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

    def _repr_html_(self) -> str:
        columns = []
        for (header, *cells), is_numeric in self._cells(_MOST_ROWS):
            style = f' style="text-align:{"right" if is_numeric else "left"}"'
            columns.append([f"<th{style}>{escape(header)}</th>"])
            columns[-1] += [f"<td{style}>{escape(cell)}</td>" for cell in cells]
        header, *rows = (f"<tr>{''.join(row)}</tr>" for row in zip(*columns, strict=True))
        # The classes keep MathJax from typesetting whatever lies between two dollar signs.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            + _paragraphs(self.title.splitlines())
            + f"<table><thead>{header}</thead><tbody>{''.join(rows)}</tbody></table>"
            + _paragraphs(self.notes)
            + "</div>"
        )

    def _cells(self, max_rows: int | None) -> list[tuple[list[str], bool]]:
        """Each column as text, header first, and whether it holds numbers."""
        columns = [(name, values, values.dtype.kind in "fiub") for name, values in self._columns.items()]
        if max_rows is None or len(self) <= max_rows:
            return [([name, *_texts(values)], is_numeric) for name, values, is_numeric in columns]
        end = max(1, min(_END_ROWS, max_rows // 2))
        columns.insert(0, ("row", np.arange(len(self)), True))
        return [
            ([name, *_texts(values[:end]), "...", *_texts(values[-end:])], is_numeric)
            for name, values, is_numeric in columns
        ]


def format_number(value: float) -> str:
    """Four significant digits, and no exponent for the magnitudes that people read without one."""
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e7 else f"{value + 0.0:.4g}"


def list_names(names: Sequence[Any] | NDArray[Any]) -> str:
    """The first few names and a count of the rest, for a note."""
    listed = ", ".join(map(str, names[:_MOST_NAMES]))
    return listed if len(names) <= _MOST_NAMES else f"{listed} and {len(names) - _MOST_NAMES:,} more"


def _texts(values: NDArray[Any]) -> list[str]:
    if values.dtype.kind == "f":
        return [format_number(value) for value in values.tolist()]
    return [" ".join(str(value).splitlines()) for value in values]


def _paragraphs(lines: Sequence[str]) -> str:
    return "".join(f"<p>{escape(line)}</p>" for line in lines)
