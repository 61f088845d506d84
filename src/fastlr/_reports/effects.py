"""Absorbed effects as tables."""

from fastlr._core.levels.encoding import Encoding
from fastlr._reports.table import Table


def effect_tables(encoding: Encoding, targets: list[str]) -> dict[str | int, Table]:
    """By the name of each absorbed column, or by its position if it has none."""
    assert encoding.absorbed
    coding, count, tables = encoding.coding, encoding.absorbed.effects.shape[1], {}
    labels = targets if len(set(targets)) == count else range(count)
    headings = [f"effect[{label}]" for label in labels] if count > 1 else ["effect"]
    for column in encoding.absorbed.columns:
        own = slice(coding.spans[column].start, coding.spans[column].stop)
        is_seen = encoding.weights[own] > 0
        effects = dict(zip(headings, encoding.absorbed.effects[own][is_seen].T, strict=True))
        table = Table({"level": coding.levels[column].labels[is_seen]} | effects, f"Effects of {coding.name(column)}")
        tables[coding.names[column] if coding.names else column] = table
    return tables
