"""What a run measured, and how it stands against the targets."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from suite.cases import Budget, Case
from suite.measure import Result, Standing


@dataclass
class Log:
    """Plain values by case id. On file, a line of JSON per run; later lines override earlier ones."""

    results: dict[str, dict[str, dict]] = field(default_factory=dict)
    limits: dict[str, float] = field(default_factory=dict)
    memory: dict[str, tuple[int, int]] = field(default_factory=dict)

    def add_result(self, case: Case, result: Result) -> None:
        self.results.setdefault(case.id, {})[result.name] = asdict(result)

    def append_to(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            print(json.dumps(asdict(self)), file=file)

    @classmethod
    def read(cls, path: Path) -> "Log":
        log = cls()
        for run in map(json.loads, path.read_text().splitlines()):
            for case, results in run["results"].items():
                log.results.setdefault(case, {}).update(results)
            log.limits |= run["limits"]
            log.memory |= run["memory"]
        return log

    def standings(self, cases: list[Case]) -> Iterator[tuple[Case, Standing]]:
        """The cases in which fastlr ran."""
        for case in cases:
            if case.id in self.limits:
                results = {name: Result(**values) for name, values in self.results[case.id].items()}
                yield case, Standing(results, self.limits[case.id])

    def allocations(self, budgets: list[Budget]) -> Iterator[tuple[Budget, int, float]]:
        """Each measured budget, with the peak in bytes and as a share."""
        for budget in budgets:
            if budget.id in self.memory:
                peak, size = self.memory[budget.id]
                yield budget, peak, peak / size
