"""How a run stands against its targets, as the terminal shows it."""

from typing import NamedTuple

from suite import text
from suite.cases import BUDGETS, CASES, Case
from suite.log import Log
from suite.measure import Standing

# A lead that would need more of the machine's limit than this is not asked for.
_NEAR_THE_LIMIT = 0.8


class Verdict(NamedTuple):
    work: str
    target: str
    measured: str
    met: bool | None  # None without the rival's time


def of_case(case: Case, standing: Standing) -> Verdict:
    share, lead = standing.share_of_limit or 0.0, standing.lead(case.rival)
    if case.baseline:
        met = lead and lead >= case.lead
        return Verdict(case.title, f"at most {1 / case.lead:g}× {case.rival}", text.times(lead and 1 / lead), met)
    target = f"{case.lead:,g}× {case.rival or 'the fastest'}"
    if lead and lead < case.lead and share >= _NEAR_THE_LIMIT:
        return Verdict(case.title, target, f"{text.times(lead)}, at {text.percent(share)} of the limit", True)
    return Verdict(case.title, target, text.times(lead), lead and lead >= case.lead)


def of_run(log: Log) -> list[Verdict]:
    speeds = [of_case(case, standing) for case, standing in log.standings(CASES) if case.lead]
    return speeds + [
        Verdict(
            f"Memory: {budget.title}", f"{budget.share:.0%} of {budget.of}", text.percent(used), used < budget.share
        )
        for budget, _, used in log.allocations(BUDGETS)
    ]


def summary(log: Log) -> str:
    """Every contender's time, every target, and last the targets that were missed."""
    contenders = [
        f"{case.title}, at {text.percent(standing.share_of_limit)} of the limit: "
        + "; ".join(map(text.named_outcome, [standing.ours, *standing.peers]))
        for case, standing in log.standings(CASES)
    ]
    verdicts = of_run(log)
    words = {True: "met", False: "MISSED", None: "not measured"}
    table = text.table(["Work", "Target", "Measured", ""], [[*row[:3], words[row.met]] for row in verdicts])
    missed = [f"Missed: {row.work}: {row.measured}, against {row.target}" for row in verdicts if row.met is False]
    met = sum(bool(row.met) for row in verdicts)
    return "\n".join([*contenders, "", table, "", f"{met} of {met + len(missed)} measured targets are met.", *missed])
