"""Times every public call on a seeded random sample of shapes and interfaces, and ranks the worst cases.

A case depends only on the seed and its number, so `--case` repeats one of them for profiling.
"""

import argparse
import itertools
import math
import random
import re
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from suite import machine, text
from suite.measure import Referee, Result, Standing, limit
from suite.problems import DENSE_FORMS, SPARSE_FORMS, Problem
from suite.workload import OURS, Workload
from suite.workloads import descent, lasso, many_fits, pipelines, prediction, reports
from suite.workloads.least_squares import Fit, RidgeCV

MOST_ROWS, MOST_COLUMNS, MOST_LIST_CELLS = 10_000_000, 20_000, 200_000
FLOATS, WHOLE_NUMBERS = ["float64"] * 5 + ["float32"] * 2, ["int64", "int32", "bool"]


@dataclass(frozen=True)
class Call:
    """A workload, the inputs that it takes, and the sizes at which its peers finish in a few seconds.

    `takes` lists any of sparse, wide, weights and targets. `flops` bounds the work of a Gram matrix.
    """

    make: Callable[[Problem], Workload]
    takes: str = ""
    cells: float = 5e7
    flops: float = 3e10
    columns: int = MOST_COLUMNS
    without: tuple[str, ...] = ()


def _with_enough_rows(workload: type, problem: Problem) -> Workload:
    return workload(problem, size=min(problem.rows, 10 * problem.columns + 10))


def _steps(problem: Problem, solver: str) -> Workload:
    variance = 100 if problem.dtype.startswith("int") else 1
    return descent.FullBatch(problem, epochs=50, solver=solver, rate=0.1 / (variance * problem.columns))


def _stream(problem: Problem) -> Workload:
    return pipelines.Stream(problem, chunk=problem.rows // 10)


ANYTHING = "sparse wide weights targets"
CALLS = {
    "LinearRegression": Call(Fit, ANYTHING, flops=1e10),
    "Ridge": Call(partial(Fit, alpha=1.0), ANYTHING),
    "RidgeCV(cv=5)": Call(partial(RidgeCV, cv=5), ANYTHING, 3e6, 3e8),
    "RidgeCV()": Call(RidgeCV, ANYTHING, 5e6, 3e9),
    "Lasso": Call(lasso.Lasso, ANYTHING),
    "ElasticNet": Call(partial(lasso.Lasso, l1_ratio=0.5), ANYTHING),
    "lasso_path": Call(lasso.Path, "sparse wide", 3e6, without=("skglm", "celer")),
    "enet_path": Call(partial(lasso.Path, l1_ratio=0.5), "sparse wide", 3e6, without=("skglm", "celer")),
    "LassoCV": Call(lasso.LassoCV, "sparse wide weights", 5e6, 1e8),
    "ElasticNetCV": Call(partial(lasso.LassoCV, l1_ratio=0.5), "sparse wide weights", 5e6, 1e8),
    "GDRegressor": Call(partial(_steps, solver="auto"), "sparse wide", 2e7),
    "GDRegressor(samples)": Call(partial(_steps, solver="samples"), "sparse wide", 2e7),
    "SGDRegressor": Call(descent.AnyStochastic, "sparse wide weights", 2e7),
    "partial_fit": Call(_stream, "sparse targets", columns=500, without=(pipelines.IN_MEMORY,)),
    "predict": Call(prediction.Predict, "sparse wide targets"),
    "predict_one": Call(prediction.PredictOne, "wide", 1e5),
    "score": Call(prediction.Score, ANYTHING),
    "r2_score": Call(prediction.Metric, "weights targets", columns=1),
    "mean_squared_error": Call(partial(prediction.Metric, name="mean_squared_error"), "weights targets", columns=1),
    "StandardScaler": Call(prediction.Scale, "wide"),
    "summary": Call(reports.Summary, "", 1e7, 2e9),
    "summary(HC3)": Call(partial(reports.Summary, cov_type="HC3"), "", 1e7, 2e9),
    "predict_interval": Call(reports.Interval, "", 1e7, 2e9),
    "vif": Call(reports.Vif, without=("statsmodels",)),
    "influence": Call(reports.Influence, "", 2e7, without=("statsmodels",)),
    "diagnose": Call(reports.Diagnose, "", 1e7, 2e9),
    "fit_grouped": Call(partial(_with_enough_rows, many_fits.Grouped), "", 2e7, columns=60),
    "fit_rolling": Call(partial(_with_enough_rows, many_fits.Rolling), "", 5e6, 3e7, columns=40),
}


def draw_problem(call: Call, rng: random.Random) -> Problem:
    """Rows and columns are log-uniform, among the shapes that the call allows."""

    def sometimes(feature: str) -> bool:
        return feature in call.takes and rng.random() < 0.2

    while True:
        rows = round(10 * (MOST_ROWS / 10) ** rng.random())
        columns = round(call.columns ** rng.random())
        is_sparse = sometimes("sparse") and rows * columns > 10_000
        form = rng.choice(list(SPARSE_FORMS) if is_sparse else ["C", "C", *DENSE_FORMS])
        density = max(0.3 * 0.003 ** rng.random(), 20 / min(rows, columns)) if is_sparse else 1.0
        fits = (
            rows * columns * density <= (MOST_LIST_CELLS if form == "list" else call.cells)
            and rows * columns * min(rows, columns) * density <= call.flops
            and ("wide" in call.takes or rows > 4 * columns)
            and (density < 0.5 or not is_sparse)
        )
        if fits:
            dtype = "float64" if form == "list" else rng.choice(FLOATS if rows < 1000 else FLOATS + WHOLE_NUMBERS)
            targets = rng.randint(2, 20) if sometimes("targets") and rows < 1e6 else 1
            return Problem(rows, columns, form, dtype, sometimes("weights"), targets, density=density)


def draw_cases(options: argparse.Namespace) -> Iterator[tuple[str, Call, Workload]]:
    names = list(CALLS)
    for number in options.case or range(len(names) if options.tiny else 100_000):
        name = names[number % len(names)]
        problem = draw_problem(CALLS[name], random.Random(f"{options.seed}:{number}"))
        title = f"#{number} {name}: {problem}"
        if re.search(options.match, title):
            yield title, CALLS[name], CALLS[name].make(problem.tiny() if options.tiny else problem)


def race(call: Call, workload: Workload, referee: Referee, without: list[str]) -> Standing:
    try:
        results = [referee.measure(workload, OURS)]
    except Exception as error:
        results = [Result(OURS, f"failed with {error!r}")]
    peers = [name for name in workload.contenders() if name not in (OURS, *call.without, *without)]
    results += [referee.measure(workload, name) for name in peers]
    return Standing({result.name: result for result in results if result}, limit(workload))


def row(title: str, standing: Standing) -> list[str]:
    ours, rival = text.outcome(standing.ours), text.named_outcome(standing.rival())
    return [title, ours, rival, text.times(standing.lead()), text.percent(standing.share_of_limit)]


def print_rankings(standings: dict[str, Standing], worst: int) -> None:
    def show(heading: str, titles: list[str]) -> None:
        header = ["Case", "fastlr (error)", "Fastest peer (error)", "Lead", "Of limit"]
        print(f"\n{heading}\n\n{text.table(header, [row(title, standings[title]) for title in titles])}")

    leads = {title: standing.lead() for title, standing in standings.items() if standing.lead()}
    show("Smallest leads", sorted(leads, key=leads.get)[:worst])
    # Below a millisecond, fixed costs hide the distance from the limit.
    shares = {t: s.share_of_limit for t, s in standings.items() if s.share_of_limit and s.ours.seconds > 1e-3}
    show(
        "Furthest from the limit, of the cases that take a millisecond",
        sorted(shares, key=shares.get)[:worst],
    )
    if failures := [title for title, standing in standings.items() if not standing.ours.seconds]:
        show("Wrong or failed", failures)
    short = [t for t, lead in leads.items() if lead < 2 and (standings[t].share_of_limit or 0) < 0.7]
    print(
        f"\nOf {len(standings)} cases, {sum(lead < 1 for lead in leads.values())} lose to a peer, and "
        f"{len(short)} are neither twice as fast nor within 70% of the limit."
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=300, help="start no case after this long")
    parser.add_argument("--match", default="", help="a regular expression that a case's title must contain")
    parser.add_argument("--case", type=int, nargs="+", help="only the cases with these numbers")
    parser.add_argument("--without", nargs="+", default=[], help="peers to leave out")
    parser.add_argument("--worst", type=int, default=20, help="the length of each ranking")
    parser.add_argument("--tiny", action="store_true", help="make each call once, at a tiny size")
    options = parser.parse_args()

    referee = Referee(0, 0) if options.tiny else Referee(seconds=0.05, pause=0.1)
    deadline = math.inf if options.tiny else time.monotonic() + options.seconds
    standings = {}
    for title, call, workload in itertools.takewhile(lambda _: time.monotonic() < deadline, draw_cases(options)):
        standings[title] = race(call, workload, referee, options.without)
        print(*row(title, standings[title]), sep=" | ", flush=True)
    print_rankings(standings, options.worst)
    print(*(f"{name}: {value}" for name, value in machine.describe().items()), sep="\n")
    return any(not standing.ours.seconds for standing in standings.values())


if __name__ == "__main__":
    sys.exit(main())
