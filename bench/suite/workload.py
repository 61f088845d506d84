"""A piece of work, the ways in which fastlr and its peers do it, and how their answers are judged."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

from suite.problems import Data, Problem, load
from suite.reference import relative_error

OURS = "fastlr"


class Entry(NamedTuple):
    """`call` is timed. `read` turns its result into an answer, and `prepare` runs before each call."""

    call: Callable[[], Any]
    read: Callable[[Any], Any] = lambda result: result
    prepare: Callable[[], None] | None = None


Entries = Iterator[Entry]


def contender(name: str) -> Callable[[Callable], Callable]:
    """Marks a workload's method as one library's way to do the work.

    The method yields its settings, quickest first, and the first that gives a correct answer is timed. It
    yields nothing when the library cannot take the input.
    """

    def mark(method: Callable) -> Callable:
        method.contender = name
        return method

    return mark


class Cost(NamedTuple):
    """What the work cannot do without: so many passes over X, and so many floating-point operations."""

    passes: float = 1
    flops: float = 0


@dataclass
class Workload:
    problem: Problem

    # Whether a peer that never reaches the tolerance only needed longer, and so is not wrong.
    peers_may_fall_short: ClassVar[bool] = False

    @property
    def data(self) -> Data:
        return load(self.problem)

    def contenders(self) -> dict[str, Callable[[], Entries]]:
        members = (member for cls in type(self).__mro__[::-1] for member in vars(cls).values())
        methods = {member.contender: member.__get__(self) for member in members if hasattr(member, "contender")}
        return {OURS: methods[OURS]} | methods

    def error(self, answer: Any) -> float:
        raise NotImplementedError

    def tolerance(self, name: str) -> float:
        """The largest error that counts as correct. Peers may compute in the precision of the input."""
        if name == OURS:
            return 1e-8
        return 1e-3 if self.problem.dtype == "float32" else 1e-6

    def cost(self) -> Cost:
        return Cost()

    def gram_flops(self) -> float:
        """The operations in the smaller of XᵀX and XXᵀ."""
        rows, columns = self.problem.rows, self.problem.columns
        return rows * columns * min(rows, columns) * self.problem.density**2

    def tiny(self) -> Self:
        return replace(self, problem=self.problem.tiny())


@dataclass
class Formula(Workload):
    """Work whose answer is an array that a direct formula gives. The error is relative to that."""

    def formula(self) -> Any:
        raise NotImplementedError

    @cached_property
    def expected(self) -> Any:
        return self.formula()

    def error(self, answer: Any) -> float:
        return relative_error(answer, self.expected)
