"""Times fastlr on 1, 2, 4, ... threads, beside the fastest correct peer on every core."""

import argparse
import re

from threadpoolctl import threadpool_limits

from fastlr._core.cores import thread_count
from suite import machine, text
from suite.cases import CASES, Case
from suite.measure import Referee, Result, Standing
from suite.workload import OURS

USUAL_CASES = (
    r"^ols-(1000000x10|1000000x50|200000x100|20000x1000)$|^(ridgecv|lassocv)-.*100000x100$|^lasso-100000x100"
    r"|^exact-path-peers-defaults|^gd-per-sample-100-|^groups|^rolling|^predict-1000000"
)


def on_threads(case: Case, referee: Referee, threads: int) -> Result:
    with threadpool_limits(threads):
        return referee.measure(case.workload, OURS)


def row(case: Case, referee: Referee, counts: list[int]) -> list[str]:
    ours = [on_threads(case, referee, threads) for threads in counts]
    peers = {name: referee.measure(*entry) for name, entry in case.contenders().items() if name != OURS}
    standing = Standing({OURS: ours[-1]} | {name: result for name, result in peers.items() if result}, limit=0)
    durations = [text.duration(result.seconds) if result.seconds else result.status for result in ours]
    return [case.title, *durations, text.named_outcome(standing.rival()), text.times(standing.lead())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default=USUAL_CASES, help="a regular expression that a case's id must contain")
    parser.add_argument("--tiny", action="store_true", help="make each call once, at a tiny size")
    options = parser.parse_args()

    cases = [case for case in CASES if re.search(options.match, case.id)]
    referee = Referee(seconds=0.5, pause=0.3)
    if options.tiny:
        cases, referee = [Case(case.work, case.workload.tiny()) for case in cases[:1]], Referee(0, 0)
    cores = thread_count(None)
    counts = [*(2**power for power in range((cores - 1).bit_length())), cores]
    header = ["Work", *map(str, counts), "Fastest rival (error)", "Lead"]
    print(text.table(header, [row(case, referee, counts) for case in cases]))
    print(*(f"{name}: {value}" for name, value in machine.describe().items()), sep="\n")


if __name__ == "__main__":
    main()
