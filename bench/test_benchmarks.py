"""One benchmark per case and contender. A wrong answer from fastlr fails; a missed target is reported."""

import os
import tracemalloc
from dataclasses import replace

import pytest

from suite.cases import BUDGETS, CASES, slug
from suite.measure import Referee, limit
from suite.workload import OURS

HELD_TO_AVX2 = os.environ.get("FASTLR_SIMD") == "avx2"
RACES = [
    pytest.param(case, name, id=f"{case.id}-{slug(name)}", marks=pytest.mark.benchmark(group=case.title))
    for case in CASES
    if HELD_TO_AVX2 or not case.avx2
    for name in case.contenders()
]


@pytest.fixture
def tiny(pytestconfig):
    return pytestconfig.getoption("tiny")


@pytest.mark.filterwarnings("ignore:Benchmark fixture was not used")
@pytest.mark.parametrize(("case", "name"), RACES)
def test_speed(benchmark, log, tiny, case, name):
    def stopwatch(entry, rounds, calls):
        benchmark.pedantic(entry.call, setup=entry.prepare, rounds=rounds, iterations=calls)
        return benchmark.stats["median"]

    workload, contender = case.contenders()[name]
    workload = workload.tiny() if tiny else workload
    referee = Referee(0, 0, stopwatch) if tiny else Referee(0.7, 0.2, stopwatch)
    result = referee.measure(workload, contender) if contender in workload.contenders() else None
    if result is None:
        pytest.skip(f"{name} is not meant for this input")
    benchmark.extra_info["error"] = result.error
    log.add_result(case, replace(result, name=name))
    if name == OURS:
        log.limits[case.id] = limit(workload)
    if contender == OURS:
        assert result.seconds, f"the answer is off by {result.error:.1e}"
    elif not result.seconds:
        pytest.skip(f"{name}: {result.status}")


@pytest.mark.parametrize("budget", BUDGETS, ids=lambda budget: budget.id)
def test_memory(log, tiny, budget):
    workload = budget.workload.tiny() if tiny else budget.workload
    entry = next(workload.contenders()[OURS]())
    assert workload.error(entry.read(entry.call())) <= workload.tolerance(OURS)
    tracemalloc.start()
    entry.call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    rows, columns = workload.data.values.shape
    sizes = {"X": workload.data.nbytes, "a p×p matrix": 8 * columns**2, "dense X": 8 * rows * columns, "1 GB": 10**9}
    sizes["coef_"] = 8 * columns * workload.problem.targets
    log.memory[budget.id] = peak, sizes[budget.of]
