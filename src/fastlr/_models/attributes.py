"""How an estimator declares its fitted attributes, and the checks that hold a stored fit to them."""

from collections import defaultdict
from collections.abc import Mapping
from numbers import Real
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np

from fastlr._core.levels.encoding import Effects
from fastlr._inputs.parameters import COUNT

# A named axis has the same length wherever it recurs. "n_targets" exists only if `coef_` is 2-D. With factors, the
# features are the terms that X's columns expand to.
Shape = tuple[str | int, ...]
SCALAR: Shape = ()
PER_COLUMN: Shape = ("n_columns",)
PER_FEATURE: Shape = ("n_features",)
PER_TARGET: Shape = ("n_targets",)

# What all estimators together have declared under each name.
_DECLARED: defaultdict[str, list["Attribute"]] = defaultdict(list)


class _Absent:
    """Says why an estimator lacks an attribute. A `__getattr__` would slow the reading of every other."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, estimator: Any, owner: type) -> NoReturn:
        is_compact = estimator is not None and estimator.is_compact_
        reason = ": it is a compact() copy, which only predicts. Use the model that it came from" if is_compact else ""
        raise AttributeError(f"{owner.__name__!r} object has no attribute {self.name!r}{reason}")


class Attribute(NamedTuple):
    """What `fitted` declares."""

    kind: type
    shapes: tuple[Shape, ...]
    or_none: bool
    optional: bool
    exported: bool
    predicts: bool

    def __set_name__(self, owner: Any, name: str) -> None:
        """Moves from the class into its `_attributes`, since an estimator that is not fitted must lack it."""
        owner._attributes = owner._attributes | {name: self}
        _DECLARED[name].append(self)
        if self.is_kept:
            delattr(owner, name)
        else:
            setattr(owner, name, _Absent(name))

    @property
    def is_kept(self) -> bool:
        """By `compact`: what predictions need, and what takes no more than a number for each target."""
        is_small = self.kind in (bool, int, float, str) and set(self.shapes) <= {SCALAR, PER_TARGET}
        return self.predicts or is_small

    def has_shape(self, value: Any, lengths: dict[str, int]) -> bool:
        """Adds to `lengths` the axes that a match fixes."""
        if value is None:
            return self.or_none
        found = np.shape(value)
        for shape in self.shapes:
            if len(shape) == len(found):
                axes = list(zip(shape, found, strict=True))
                if all(n == (lengths.get(axis, n) if isinstance(axis, str) else axis) for axis, n in axes):
                    lengths.update((axis, n) for axis, n in axes if isinstance(axis, str))
                    return True
        return False

    def has_kind(self, value: Any) -> bool:
        if self.kind in (int, float) and isinstance(value, np.ndarray | Real):
            numbers = np.asarray(value)
            return numbers.dtype.kind in ("iu" if self.kind is int else "f" if numbers.ndim else "fiu")
        return value is None or all(isinstance(cell, self.kind) for cell in getattr(value, "flat", [value]))


def fitted(
    kind: type,
    *shapes: Shape,
    or_none: bool = False,
    optional: bool = False,
    exported: bool = False,
    predicts: bool = False,
    init: Literal[False] = False,
) -> Any:
    """Declares an attribute that holds values of type `kind`, in any one of these shapes.

    A stored fit may lack an `optional` one, `to_sklearn` copies the `exported` ones, and `compact` keeps each that
    `predicts`. `init` only tells type checkers that this is not a parameter.
    """
    return Attribute(kind, shapes, or_none, optional, exported, predicts)


def check_shapes(attributes: Mapping[str, Attribute], values: dict[str, Any]) -> None:
    """Those that are present must agree with one another. This holds for pickles and files alike."""
    has_target_axis = np.ndim(values.get("coef_", 0)) == 2
    n_targets = np.shape(values["coef_"])[0] if has_target_axis else 1
    lengths = {"n_targets": n_targets if has_target_axis else -1}
    encoding = values.get("encoding_")
    if "n_features_in_" in values:
        n_columns = COUNT.check("n_features_in_", values["n_features_in_"])
        n_features = len(encoding.terms) if encoding else n_columns
        lengths |= {"n_columns": n_columns, "n_features": n_features, "n_features + 1": n_features + 1}
    if encoding and encoding.coding.n_columns != lengths.get("n_columns"):
        raise ValueError("Its encoding_ does not match its columns.")
    if encoding and encoding.absorbed and encoding.absorbed.effects.shape[1] != n_targets:
        raise ValueError("Its absorbed effects do not match its targets.")
    if encoding and type(encoding.absorbed) is Effects and not values.get("is_compact_"):
        raise ValueError("Its absorbed effects lack what inference needs.")
    for name, choices in _declarations(attributes, values).items():
        is_valid = any(attribute.has_shape(values[name], lengths) for attribute in choices)
        if not is_valid or (name == "intercept_" and np.size(values[name]) != n_targets):
            raise ValueError(f"The shape of its {name}, {np.shape(values[name])}, disagrees with the rest.")
    if "moments_" in values:
        found = getattr(values["moments_"], "n_features", None), getattr(values["moments_"], "n_targets", None)
        coding = getattr(values["moments_"], "coding", None)
        is_alike = coding.spans == encoding.coding.spans if coding and encoding else not (coding or encoding)
        if found != (lengths.get("n_columns"), n_targets) or not is_alike:
            raise ValueError("Its moments_ do not match its coefficients.")


def check_whole_fit(attributes: Mapping[str, Attribute], values: dict[str, Any]) -> None:
    """What a file must hold besides: all of a fit, in the declared types."""
    is_whole = not values.get("is_compact_")
    required = {name for name, item in attributes.items() if not item.optional and (is_whole or item.is_kept)}
    if missing := required - values.keys():
        raise ValueError(f"Its fitted attributes lack {', '.join(sorted(missing))}.")
    check_shapes(attributes, values)
    for name, choices in _declarations(attributes, values).items():
        if not any(attribute.has_shape(values[name], {}) and attribute.has_kind(values[name]) for attribute in choices):
            raise ValueError(f"Its {name} holds values of a wrong type.")


def _declarations(attributes: Mapping[str, Attribute], values: dict[str, Any]) -> dict[str, list[Attribute]]:
    """The plots read an attribute from any model that has it, so other estimators' names keep their meaning too."""
    return {name: [attributes[name]] if name in attributes else _DECLARED[name] for name in _DECLARED if name in values}
