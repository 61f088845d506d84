"""Writes docs/api.md from the docstrings, which are in NumPy's style."""

import inspect
import re
import textwrap
from pathlib import Path
from typing import Any

import fastlr
from fastlr._models.keywords import ignored_keywords

PAGE = Path(__file__).resolve().parents[1] / "docs" / "api.md"
HEADER = """# API reference

Everything here is imported from `fastlr`. `make docs` writes this page from the docstrings."""
_ITEMISED = {"Parameters", "Attributes", "Returns", "Raises", "Warns"}


def sections(docstring: str) -> dict[str, str]:
    """A docstring's text by heading. The opening has the heading ""."""
    opening, *rest = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.MULTILINE)
    return {name: text.strip() for name, text in zip(["", *rest[::2]], [opening, *rest[1::2]], strict=True)}


def items(section: str) -> list[tuple[str, str, str]]:
    """The name, type and description of each entry in a section such as Parameters."""
    entries = re.findall(r"^(\S.*?)(?: : (.*))?$((?:\n+ .*)*)", section, flags=re.MULTILINE)
    return [(name, kind, " ".join(description.split())) for name, kind, description in entries]


def _section(name: str, text: str) -> str:
    if name in _ITEMISED:
        text = "\n".join(
            f"- `{item}`" + (f" ({kind})" if kind else "") + (f": {description}" if description else "")
            for item, kind, description in items(text)
        )
    text = re.sub(r"^>>> .*(\n.+)*", lambda session: f"```pycon\n{session[0]}\n```", text, flags=re.MULTILINE)
    return f"**{name}**\n\n{text}" if name else text


def _call(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return name + str(inspect.Signature(parameters))


def methods(cls: type) -> dict[str, Any]:
    """The public methods that fastlr defines, in alphabetical order."""
    members = inspect.getmembers(cls, lambda member: inspect.isfunction(member) or inspect.ismethod(member))
    own = {name: m for name, m in members if not name.startswith("_") and m.__module__.startswith("fastlr")}
    return {name: m for name, m in own.items() if "." in m.__qualname__}  # `path` is a function, described by itself.


def _description(owner: Any) -> list[str]:
    return [_section(name, text) for name, text in sections(inspect.getdoc(owner) or "").items() if text]


def _entry(name: str, owner: Any) -> list[str]:
    parts = [f"## {name}"]
    if inspect.isfunction(owner) or "Parameters" in sections(inspect.getdoc(owner)):
        parts.append(f"```text\n{textwrap.fill(_call(name, owner), 100, subsequent_indent='    ')}\n```")
    parts += _description(owner)
    if ignored := ignored_keywords(owner):
        parts.append(f"**Taken for scikit-learn's sake, with no effect:** {', '.join(f'`{k}`' for k in ignored)}")
    if inspect.isclass(owner) and methods(owner):
        links = (f"[`{method}`](#{_anchor(function)})" for method, function in methods(owner).items())
        parts.append(f"**Methods:** {', '.join(links)}")
    return parts


def _anchor(method: Any) -> str:
    return method.__qualname__.replace(".", "").lower()


def render() -> str:
    public = {name: getattr(fastlr, name) for name in sorted(fastlr.__all__, key=str.lower)}
    parts = [HEADER, ", ".join(f"[`{name}`](#{name.lower()})" for name in public)]
    for name, owner in public.items():
        parts += _entry(name, owner)
    # Most methods are inherited by several classes, so each is described once.
    classes = filter(inspect.isclass, public.values())
    shared = {method.__qualname__: method for cls in classes for method in methods(cls).values()}
    parts.append("## Methods")
    for name, method in sorted(shared.items()):
        parts += [f"### {name}", f"`{_call(method.__name__, method)}`", *_description(method)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
