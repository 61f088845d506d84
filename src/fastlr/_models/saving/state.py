"""One versioned state for pickles and for files.

A state is a dict of the format's version, the public name of a class, and that class's sections, each a dict
of plain values. No private name enters it, so the package can be rearranged without orphaning saved models.
"""

import importlib
from collections.abc import Set
from typing import Any, Self

VERSION = 3

State = dict[str, Any]


class Unsaved:
    """Stands for a parameter that only code could rebuild, such as a splitter. `fit` asks for a new one."""

    def __init__(self, description: str) -> None:
        self.description = description

    def __repr__(self) -> str:
        return f"<not saved: {self.description}>"


class Stateful:
    """Pickled as its state. A subclass turns itself into sections and back."""

    __slots__: tuple[str, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        is_ours = public_class(type(self).__name__) is type(self)
        return restore, (state_of(self),) if is_ours else (state_of(self), type(self))

    def __getstate__(self) -> State:
        """For skops, which does not follow `__reduce__`."""
        return state_of(self)

    def __setstate__(self, state: State) -> None:
        restored = restore(state, type(self))
        if hasattr(restored, "__dict__"):
            vars(self).update(vars(restored))
        for name in self.__slots__:
            setattr(self, name, getattr(restored, name))

    def _sections(self) -> State:
        raise NotImplementedError

    @classmethod
    def _migrated(cls, sections: State, version: int) -> State:
        """Sections of that version, as the present one has them."""
        return sections

    @classmethod
    def _from_sections(cls, sections: State) -> Self:
        """Raises ValueError for sections that disagree with one another."""
        raise NotImplementedError


def restore(state: State, subclass: type[Stateful] | None = None) -> Any:
    """Rebuilds an object from its versioned state. Pickles call this; to read a file, use `load`."""
    check_version(state.get("version"))
    kind = subclass or public_class(state.get("class"))
    if kind is None:
        raise ValueError(f"It holds a {state.get('class')!r}, which this release of fastlr does not have.")
    sections = {name: part for name, part in state.items() if name not in ("version", "class")}
    return kind._from_sections(kind._migrated(sections, state["version"]))


def state_of(value: Stateful) -> State:
    return {"version": VERSION, "class": type(value).__name__, **value._sections()}


def check_version(version: object) -> None:
    if type(version) is not int or version < 1:
        raise ValueError(f"Its format version is {version!r}, which is not valid. It is damaged.")
    if version > VERSION:
        raise ValueError(
            f"It has format version {version}, which is newer than the version {VERSION} that this release "
            "reads. Upgrade fastlr."
        )


def check_keys(section: object, required: set[str], subject: str, optional: Set[str] = frozenset()) -> None:
    if not isinstance(section, dict):
        raise ValueError(f"{subject} must be a mapping; got {type(section).__name__}.")
    if missing := required - section.keys():
        raise ValueError(f"{subject} lack {', '.join(sorted(missing))}.")
    if unknown := section.keys() - required - optional:
        raise ValueError(f"{subject} have entries that this release does not know: {sorted(map(str, unknown))}.")


def public_class(name: object) -> type[Stateful] | None:
    package = importlib.import_module("fastlr")
    kind = getattr(package, name) if isinstance(name, str) and name in package.__all__ else None
    return kind if isinstance(kind, type) and issubclass(kind, Stateful) else None
