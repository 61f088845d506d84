"""Prints how a run stands against its targets, and writes its results into the performance page and the README."""

import argparse
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from suite import machine, text, verdicts
from suite.cases import CASES, SECTIONS, Case
from suite.log import Log
from suite.measure import Standing

# The chart's jobs, by case. The README's table has the first few.
JOBS = {
    "ols-1000000x50": "Least squares, 1,000,000 × 50",
    "ridgecv-5-folds-100000x100": "Ridge with 5-fold CV, 100,000 × 100",
    "lassocv-100000x100": "Lasso with 5-fold CV, 100,000 × 100",
    "exact-path-peers-defaults-500x20000": "Lasso path, 500 × 20,000",
    "ridge-500000x8-factors-of-12-50-300": "Ridge on a frame with categories, 500,000 rows",
    "ridge-3000x500-5000-targets": "Ridge with 5,000 targets, 3,000 × 500",
    "fit-and-summary-100000x100": "Fit and standard errors, 100,000 × 100",
    "absorb-three-against-r-1000000x1-simple": "Three fixed effects, 1,000,000 rows",
    "sgd-5-epochs-1000000x20": "Stochastic gradient descent, 1,000,000 × 20",
    "rolling-windows-of-250-1000000x5": "Rolling regression, 1,000,000 × 5",
    "groups-of-50-1000000x5": "A fit for each of 20,000 groups",
    "predict-1000000x50": "Prediction, 1,000,000 × 50",
}
_HEADLINES = 5


def against_peers(log: Log, cases: list[Case]) -> list[tuple[Case, Standing]]:
    """The cases whose fastest rival is not fastlr itself."""
    return [(case, standing) for case, standing in log.standings(cases) if standing.lead() and not case.against_itself]


def speed_table(standings: list[tuple[Case, Standing]]) -> str:
    rows = [
        [case.title, text.outcome(standing.ours), text.named_outcome(standing.rival()), text.times(standing.lead())]
        for case, standing in standings
    ]
    return text.table(["Work", "fastlr (error)", "Fastest peer (error)", "Lead"], rows)


def results(log: Log) -> str:
    """Each case stands once: with its subject, or under the losses."""
    parts = ["\n".join(f"- {name}: {value}" for name, value in machine.describe().items())]
    for section, cases in SECTIONS.items():
        if wins := [(case, standing) for case, standing in against_peers(log, cases) if standing.lead() >= 1]:
            parts += [f"### {section}", speed_table(wins)]
    losses = [(case, standing) for case, standing in against_peers(log, CASES) if standing.lead() < 1]
    return "\n\n".join([*parts, "## Where fastlr is slower", speed_table(losses) if losses else "In none of these."])


def jobs(log: Log) -> dict[str, Standing]:
    standings = {case.id: standing for case, standing in against_peers(log, CASES)}
    return {label: standings[case] for case, label in JOBS.items() if case in standings}


def headlines(log: Log) -> str:
    rows = [
        [label, text.duration(standing.ours.seconds), f"{text.times(standing.lead())} {standing.rival().name}"]
        for label, standing in jobs(log).items()
    ]
    return text.table(["Work", "fastlr", "Times as fast as the fastest peer"], rows[:_HEADLINES])


def draw_chart(standings: dict[str, Standing], path: Path) -> None:
    standings = dict(sorted(standings.items(), key=lambda item: -item[1].lead()))
    leads = [standing.lead() for standing in standings.values()]
    figure = Figure(figsize=(9, 0.9 + 0.3 * len(leads)), layout="constrained")
    axes = figure.subplots()
    colours = ["#2a7ab0" if lead >= 1 else "#c8502e" for lead in leads]
    axes.barh(list(standings), [lead - 1 for lead in leads], left=1, color=colours)
    for row, (lead, standing) in enumerate(zip(leads, standings.values(), strict=True)):
        axes.text(1.07 * max(lead, 1), row, f"{text.times(lead)} {standing.rival().name}", va="center")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(0.9 * min(*leads, 1), 10 * max(leads)), ylim=(len(leads) - 0.4, -0.6))
    axes.set_xlabel("times as fast as the fastest correct peer")
    axes.xaxis.set_major_formatter("{x:,g}×")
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
    run = Log.read(options.results)
    text.fill_in(options.page, "results", results(run))
    text.fill_in(options.readme, "headlines", headlines(run))
    draw_chart(jobs(run), options.page.with_suffix(".svg"))
    print(verdicts.summary(run))
