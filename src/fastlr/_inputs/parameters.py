"""Rules for parameters, written beside their types: ``alpha: NonNegative = 1.0``."""

import inspect
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from numbers import Integral, Real
from typing import Annotated, Any, TypeVar, get_type_hints

import numpy as np

Owner = TypeVar("Owner")

_LARGEST_COUNT = 2**62
_FALSE_INTEGERS = (bool, np.timedelta64)


class InvalidParameterError(ValueError, TypeError):
    """A parameter has the wrong value or the wrong type, and callers may catch it as either."""


@dataclass(frozen=True, slots=True)
class Rule:
    """`expected` completes the sentence "alpha must be ...". `convert` gives the form that the solvers take.

    `fault` may point at the entry that spoils a list, as in "[1] == -1, must be >= 0.0."
    """

    accepts: Callable[[Any], bool]
    expected: str
    convert: Callable[[Any], Any] = lambda value: value
    fault: Callable[[Any], str | None] = lambda value: None

    def check(self, name: str, value: Any) -> Any:
        """The converted value."""
        plain = value if type(value) in (float, int, bool, str) else as_plain(value)
        if not self.accepts(plain):
            entry = f" {name}{fault}" if (fault := self.fault(plain)) else ""
            raise InvalidParameterError(f"{name} must be {self.expected}; got {value!r}.{entry}")
        return self.convert(plain)

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            lambda v: self.accepts(v) or other.accepts(v),
            f"{self.expected}, or {other.expected}",
            lambda v: (self if self.accepts(v) else other).convert(v),
            lambda v: self.fault(v) or other.fault(v),
        )


def as_plain(value: Any) -> Any:
    """Any kind of number as Python's own, so that no float32 or int8 sets the precision of what it enters."""
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0 and value.dtype.kind in "biuf":
        value = value.item()
    if isinstance(value, np.timedelta64):
        return value
    if isinstance(value, Integral):
        return value if type(value) is bool else int(value)
    return float(value) if isinstance(value, Real | Decimal) else value


def is_number(value: Any) -> bool:
    kind = type(value)
    if kind is int:
        return bool(abs(value) <= sys.float_info.max)
    return (kind is float or (kind not in _FALSE_INTEGERS and isinstance(value, Real))) and math.isfinite(value)


def is_integer(value: Any) -> bool:
    return type(value) is int or (type(value) not in _FALSE_INTEGERS and isinstance(value, Integral))


def one_of(*choices: str | None) -> Rule:
    return Rule(lambda v: (v is None or isinstance(v, str)) and v in choices, " or ".join(map(repr, choices)))


NONE = Rule(lambda v: v is None, "None")
FLAG = Rule(lambda v: v is True or v is False, "True or False")
NON_NEGATIVE = Rule(lambda v: is_number(v) and v >= 0, "a finite number of at least 0", float)
POSITIVE = Rule(lambda v: is_number(v) and v > 0, "a finite number above 0", float)
FRACTION = Rule(lambda v: is_number(v) and 0 <= v <= 1, "a number from 0 to 1", float)
COUNT = Rule(lambda v: is_integer(v) and v >= 1, "an integer of at least 1", lambda v: min(v, _LARGEST_COUNT))
JOBS = Rule(lambda v: v is None or (is_integer(v) and v != 0), "a thread count, or None or -1 for every core")

Flag = Annotated[bool, FLAG]
NonNegative = Annotated[float, NON_NEGATIVE]
Fraction = Annotated[float, FRACTION]
Count = Annotated[int, COUNT]
Jobs = Annotated[int | None, JOBS]


@cache
def parameter_rules(estimator_class: type) -> list[tuple[str, Any, Rule]]:
    """Each parameter's name, a value that needs no check, and its rule."""
    rules, declared = [], inspect.signature(estimator_class).parameters
    for name, hint in get_type_hints(estimator_class, include_extras=True).items():
        default = declared[name].default if name in declared else None
        for rule in getattr(hint, "__metadata__", ()):
            is_ready = rule.accepts(default) and rule.convert(default) is default
            rules.append((name, default if is_ready else rule, rule))
    return rules


def checked(owner: Owner) -> Owner:
    """The owner of valid parameters: itself, or a copy if any of them has to be converted."""
    for name, valid, rule in parameter_rules(owner.__class__):  # type: ignore[arg-type]
        if (value := getattr(owner, name)) is not valid and (converted := rule.check(name, value)) is not value:
            owner = with_value(owner, name, converted)
    return owner


def with_value(owner: Owner, name: str, value: Any) -> Owner:
    """A copy, since scikit-learn requires that a fit leave the parameters as they were given."""
    return twin_of(owner, vars(owner) | {name: value})


def twin_of(owner: Owner, attributes: dict[str, Any]) -> Owner:
    twin = object.__new__(type(owner))
    twin.__dict__ = attributes
    return twin
