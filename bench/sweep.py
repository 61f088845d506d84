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
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from suite import machine, text
from suite.calls import CALLS, GIVEN_OWN_LAYOUT, NOT_LIBRARIES, Call, slightly_larger
from suite.measure import Referee, Result, Standing, limit
from suite.workload import OURS, Workload

CLIFF = 3  # times the cost of a slightly larger case
# A peer that takes this many times as long, beyond the seconds that a first call may add, is timed only once.
FAR_BEHIND, FIRST_CALL = 5, 0.1


class Draw(NamedTuple):
    title: str
    call: Call
    workload: Workload
    larger: Workload


def draw_cases(options: argparse.Namespace) -> Iterator[Draw]:
    names = list(CALLS)
    for number in options.case or range(len(names) if options.tiny else 100_000):
        name, rng = names[number % len(names)], random.Random(f"{options.seed}:{number}")
        call = CALLS[name]
        problem, choices = call.draw(rng)
        title = ", ".join([f"#{number} {name}: {problem}", *(f"{key}={value}" for key, value in choices.items())])
        if re.search(options.match, title):
            problem = problem.tiny() if options.tiny else problem
            larger = slightly_larger(problem, call, rng)
            yield Draw(title, call, call.make(problem, **choices), call.make(larger, **choices))


def race(draw: Draw, referee: Referee, without: list[str]) -> Standing:
    try:
        results = [referee.measure(draw.workload, OURS)]
    except Exception as error:
        results = [Result(OURS, f"failed with {error!r}")]
    referee = replace(referee, patience=FAR_BEHIND * (results[0].seconds or 0) + FIRST_CALL)
    left_out = OURS, *NOT_LIBRARIES, *draw.call.without, *without
    left_out += GIVEN_OWN_LAYOUT if draw.workload.problem.form == "list" else ()
    results += [referee.measure(draw.workload, name) for name in draw.workload.contenders() if name not in left_out]
    return Standing({result.name: result for result in results if result}, limit(draw.workload))


def cliff(draw: Draw, seconds: float, referee: Referee) -> list[str] | None:
    """A row for the case if it costs far more than a slightly larger one, twice running."""
    larger = referee.time_unchecked(draw.larger)
    if seconds > CLIFF * larger and (seconds := referee.time_unchecked(draw.workload)) > CLIFF * larger:
        return [draw.title, text.duration(seconds), str(draw.larger.problem), text.duration(larger)]
    return None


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

    referee = Referee(0, 0) if options.tiny else Referee(seconds=0.03, pause=0.08)
    deadline = math.inf if options.tiny else time.monotonic() + options.seconds
    standings, cliffs = {}, []
    for draw in itertools.takewhile(lambda _: time.monotonic() < deadline, draw_cases(options)):
        standing = standings[draw.title] = race(draw, referee, options.without)
        print(*row(draw.title, standing), sep=" | ", flush=True)
        if standing.ours.seconds and (found := cliff(draw, standing.ours.seconds, referee)):
            cliffs.append(found)
    print_rankings(standings, options.worst)
    print(f"\nCliffs\n\n{text.table(['Case', 'fastlr', 'Larger case', 'fastlr'], cliffs)}\n" if cliffs else "No cliff.")
    print(*(f"{name}: {value}" for name, value in machine.describe().items()), sep="\n")
    return any(not standing.ours.seconds for standing in standings.values())


if __name__ == "__main__":
    sys.exit(main())
