"""Numbers and tables as the terminal and the docs show them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from suite.measure import Result

BLANK = "–"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.1f}" if value >= 2 else f"{value:.2f}"


def times(ratio: float | None) -> str:
    return f"{figure(ratio)}×" if ratio else BLANK


def percent(share: float | None) -> str:
    return BLANK if share is None else f"{share:.0%}" if share >= 0.0995 else f"{share:.1%}"


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{figure(seconds * scale)} {unit}"


def outcome(result: Result) -> str:
    """The time, or the reason that there is none, with the error in brackets."""
    text = duration(result.seconds) if result.seconds else result.status
    if result.status == "unfinished":
        text = f"over {text}"
    return text if result.error is None else f"{text} ({f'{result.error:.0e}' if result.error else 0})"


def named_outcome(result: Result | None) -> str:
    return f"{result.name} {outcome(result)}" if result else BLANK


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Markdown, aligned so that it reads in a terminal too."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def fill_in(page: Path, name: str, text: str) -> None:
    """Replaces what a page has between <!-- name:start --> and <!-- name:end -->."""
    start, end = f"<!-- {name}:start -->", f"<!-- {name}:end -->"
    old = page.read_text(encoding="utf-8")
    before, after = old[: old.index(start)], old[old.index(end) :]
    page.write_text(f"{before}{start}\n{text}\n{after}", encoding="utf-8")
