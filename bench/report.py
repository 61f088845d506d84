"""Writes the results of the benchmarks into the performance page, and draws its chart beside it."""

import argparse
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from suite import machine, text
from suite.cases import BUDGETS, CASES, PYTHON, SECTIONS, Case
from suite.log import Log
from suite.measure import Standing

HEADLINES = {
    "ols-1000000x50",
    "ols-100x5",
    "ridgecv-5-folds-100000x100",
    "exact-path-peers-defaults-500x20000",
    "lassocv-100000x100",
    "gd-per-sample-200-epochs-2000x10",
    "fit-and-summary-100000x100",
    "rolling-windows-of-250-1000000x5",
}


def target(case: Case, standing: Standing) -> str:
    """The target, what was measured against the same rival, and the verdict."""
    if case.lead is None:
        return f"none; {text.times(lead)} {PYTHON}" if (lead := standing.lead(PYTHON)) else text.BLANK
    lead = standing.lead(case.rival)
    if lead is None:
        return "not measured"
    verdict = "met" if lead >= case.lead else "**missed**"
    if case.baseline:
        return f"at most {1 / case.lead:g}× the time: {text.times(1 / lead)}, {verdict}"
    return f"{case.lead:,g}× {case.rival or 'the fastest'}: {text.times(lead)}, {verdict}"


def speed_table(standings: list[tuple[Case, Standing]]) -> str:
    header = ["Work", "fastlr (error)", "Of limit", "Fastest rival (error)", "Lead", "Target"]
    rows = [
        [
            case.title,
            text.outcome(standing.ours),
            text.percent(standing.share_of_limit),
            text.named_outcome(standing.rival()),
            text.times(standing.lead()),
            target(case, standing),
        ]
        for case, standing in standings
    ]
    return text.table(header, rows)


def memory_table(log: Log) -> str:
    rows = [
        [
            budget.title,
            f"{text.figure(peak / 1e6)} MB",
            f"under {budget.share:.0%} of {budget.of}: {text.percent(share)}, "
            + ("met" if share < budget.share else "**missed**"),
        ]
        for budget, peak, share in log.allocations(BUDGETS)
    ]
    return text.table(["Work", "Peak allocation", "Target"], rows)


def every_contender(log: Log) -> str:
    return "\n".join(
        f"- **{case.title}.** " + "; ".join(map(text.named_outcome, [standing.ours, *standing.peers]))
        for case, standing in log.standings(CASES)
    )


def against_peers(log: Log) -> list[tuple[Case, Standing]]:
    """The cases whose fastest rival is not fastlr itself."""
    standings = log.standings(CASES)
    return [(case, standing) for case, standing in standings if standing.lead() and not case.against_itself]


def verdicts(log: Log) -> str:
    leads = [(case, standing.lead(case.rival)) for case, standing in log.standings(CASES) if case.lead]
    met = [lead >= case.lead for case, lead in leads if lead]
    met += [share < budget.share for budget, _, share in log.allocations(BUDGETS)]
    losses = [
        f"- {case.title}: {text.outcome(standing.ours)} against {text.named_outcome(standing.rival())}"
        for case, standing in against_peers(log)
        if standing.lead() < 1
    ]
    summary = f"{sum(met)} of the {len(met)} measured targets are met."
    if not losses:
        return f"{summary} No peer is faster in any case."
    return "\n".join([f"{summary} A peer is faster in these cases:\n", *losses])


def plain_text(log: Log) -> str:
    parts = [every_contender(log), speed_table(list(log.standings(CASES)))] if log.limits else []
    parts += [memory_table(log)] if log.memory else []
    return "\n\n".join([*parts, verdicts(log), ""]).replace("**", "")


def page_text(log: Log) -> str:
    parts = ["\n".join(f"- {name}: {value}" for name, value in machine.describe().items()), verdicts(log)]
    for section, cases in SECTIONS.items():
        parts += [f"### {section}", speed_table(list(log.standings(cases)))]
    return "\n\n".join([*parts, "### Memory", memory_table(log), "### Every contender", every_contender(log)])


def headline_table(log: Log) -> str:
    """Against the rival that each case's target names."""
    rows = [
        [case.title, text.duration(standing.ours.seconds), f"{text.times(standing.lead(case.rival))} {rival.name}"]
        for case, standing in log.standings([case for case in CASES if case.id in HEADLINES])
        if (rival := standing.rival(case.rival))
    ]
    return text.table(["Work", "fastlr", "Times as fast as"], rows)


def draw_chart(log: Log, path: Path) -> None:
    standings = against_peers(log)
    leads = [standing.lead() for _, standing in standings]
    figure = Figure(figsize=(10, 0.9 + 0.21 * len(leads)), layout="constrained")
    axes = figure.subplots()
    colours = ["#2a7ab0" if lead >= 1 else "#c8502e" for lead in leads]
    axes.barh([case.title for case, _ in standings], [lead - 1 for lead in leads], left=1, color=colours)
    for row, (lead, (_, standing)) in enumerate(zip(leads, standings, strict=True)):
        axes.text(1.07 * max(lead, 1), row, f"{text.times(lead)} {standing.rival().name}", va="center", size=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(0.9 * min(*leads, 1), 6 * max(leads)), ylim=(len(leads) - 0.4, -0.6))
    axes.set_xlabel("times as fast as the fastest correct peer")
    axes.xaxis.set_major_formatter("{x:,g}×")
    axes.tick_params(labelsize=8)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    with rc_context({"svg.hashsalt": "fastlr"}):
        figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the file given to pytest's --results")
    parser.add_argument("page", type=Path)
    parser.add_argument("readme", type=Path, help="a page for the headline figures")
    options = parser.parse_args()
    results = Log.read(options.results)
    text.fill_in(options.page, "results", page_text(results))
    text.fill_in(options.readme, "headlines", headline_table(results))
    draw_chart(results, options.page.with_suffix(".svg"))
