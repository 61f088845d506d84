from pathlib import Path

import pytest

from suite import machine, verdicts
from suite.log import Log

LOG = pytest.StashKey[Log]()


def pytest_addoption(parser):
    parser.addoption("--tiny", action="store_true", help="run each benchmark once, at a tiny size")
    parser.addoption("--results", type=Path, help="add the results to this file, for bench/report.py to print")


def pytest_configure(config):
    config.stash[LOG] = Log()
    # Our own summary has the errors and the targets beside the times.
    config.option.benchmark_quiet = True


@pytest.fixture
def log(pytestconfig):
    return pytestconfig.stash[LOG]


def pytest_terminal_summary(terminalreporter, config):
    log = config.stash[LOG]
    if path := config.getoption("results"):
        log.append_to(path)
        return
    terminalreporter.section("results")
    terminalreporter.line(verdicts.summary(log))
    for name, value in machine.describe().items():
        terminalreporter.line(f"{name}: {value}")
