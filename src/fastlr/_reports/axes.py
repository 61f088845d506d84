"""Matplotlib, imported on first use, and the look that the plots share."""

from typing import Any

MAIN = "#2b7bba"
ACCENT = "#d1495b"
GUIDE: dict[str, Any] = {"color": "0.4", "linewidth": 0.9, "linestyle": "--"}

_LONGEST_LABEL = 36


def pyplot() -> Any:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Plots need Matplotlib. Install it with: pip install matplotlib") from error
    return plt


def axes_or_new(ax: Any, height: float = 4.2) -> Any:
    return pyplot().subplots(figsize=(7, height), layout="constrained")[1] if ax is None else ax


def plain_label(name: str) -> str:
    """A column's name as Matplotlib must get it to show it as it is, and not as a formula."""
    name = " ".join(name.splitlines())
    if len(name) > _LONGEST_LABEL:
        name = f"{name[: _LONGEST_LABEL // 2]}…{name[1 - _LONGEST_LABEL // 2 :]}"
    return name.replace("$", r"\$")


def add_legend(ax: Any, lines: list[Any], names: list[str]) -> None:
    """A legend beside the axes. The names go in afterwards, since one that starts with _ would be dropped."""
    legend = ax.legend(lines, ["name"] * len(lines), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=plain_label(name), fontsize="small")
