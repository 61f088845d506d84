"""Rules for parameters, written beside their types: ``alpha: NonNegative = 1.0``."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from typing import Annotated, Any, get_type_hints

import numpy as np


class InvalidParameterError(ValueError, TypeError):
    """A parameter has the wrong value or the wrong type, and callers may catch it as either."""


@dataclass(frozen=True, slots=True)
class Rule:
    """`expected` completes the sentence "alpha must be ..."."""

    accepts: Callable[[Any], bool]
    expected: str

    def check(self, name: str, value: Any) -> None:
        if not self.accepts(value):
            raise InvalidParameterError(f"{name} must be {self.expected}; got {value!r}.")

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(lambda v: self.accepts(v) or other.accepts(v), f"{self.expected}, or {other.expected}")


def is_number(value: Any) -> bool:
    kind = type(value)
    if kind is int:
        return bool(abs(value) <= sys.float_info.max)
    return (kind is float or (kind is not bool and isinstance(value, Real))) and math.isfinite(value)


def is_integer(value: Any) -> bool:
    return type(value) is int or (type(value) is not bool and isinstance(value, Integral))


def one_of(*choices: str | None) -> Rule:
    return Rule(lambda v: (v is None or isinstance(v, str)) and v in choices, " or ".join(map(repr, choices)))


NONE = Rule(lambda v: v is None, "None")
FLAG = Rule(lambda v: v is True or v is False or isinstance(v, np.bool_), "True or False")
NON_NEGATIVE = Rule(lambda v: is_number(v) and v >= 0, "a finite number of at least 0")
POSITIVE = Rule(lambda v: is_number(v) and v > 0, "a finite number above 0")
FRACTION = Rule(lambda v: is_number(v) and 0 <= v <= 1, "a number from 0 to 1")
COUNT = Rule(lambda v: is_integer(v) and v >= 1, "an integer of at least 1")
JOBS = Rule(lambda v: v is None or (is_integer(v) and v != 0), "a thread count, or None or -1 for every core")

Flag = Annotated[bool, FLAG]
NonNegative = Annotated[float, NON_NEGATIVE]
Positive = Annotated[float, POSITIVE]
Fraction = Annotated[float, FRACTION]
Count = Annotated[int, COUNT]
Jobs = Annotated[int | None, JOBS]


@cache
def parameter_rules(estimator_class: type) -> list[tuple[str, Any, Rule]]:
    """Each parameter's name, a value that is known to be valid, and its rule."""
    rules = []
    for name, hint in get_type_hints(estimator_class, include_extras=True).items():
        default = getattr(estimator_class, name, None)
        rules += [(name, default if r.accepts(default) else r, r) for r in getattr(hint, "__metadata__", ())]
    return rules


def check_parameters(estimator: Any) -> None:
    for name, valid, rule in parameter_rules(estimator.__class__):
        if (value := getattr(estimator, name)) is not valid:
            rule.check(name, value)
