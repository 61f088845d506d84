"""Runs the installed scikit-learn's own tests of linear models and scalers, with our classes in place of its own.

A case counts if it builds or fits one of ours, or is handed one. Cases that scikit-learn itself skips, or expects to
fail, have no verdict. Any arguments go to pytest, as in ``-k ridge --tb=short``.
"""

import functools
import inspect
import os
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest
import sklearn
from sklearn import linear_model, preprocessing

import fastlr

LEAST_SHARE = 0.85
ROOT = Path(sklearn.__file__).parent
# Each name that both libraries export, and where scikit-learn does.
HOMES = {name: home for home in (linear_model, preprocessing) for name in fastlr.__all__ if name in home.__all__}


def test_files():
    """Those that name one of ours. No other can reach one."""
    names = re.compile(rf"\b({'|'.join(HOMES)})\b")
    files = (path for folder in ("linear_model", "preprocessing") for path in (ROOT / folder).glob("tests/test_*.py"))
    return sorted(str(path) for path in files if names.search(path.read_text(encoding="utf-8")))


class Tally:
    """A pytest plugin that makes the swap and keeps the verdicts."""

    def __init__(self):
        self.is_ours = False
        self.ours = {}
        self.passed, self.skipped, self.failures = [], [], {}

    def watched(self, function):
        @functools.wraps(function)
        def call(*arguments, **keywords):
            self.is_ours = True
            return function(*arguments, **keywords)

        return call

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self):
        """Tests import from private modules too. Those are put back, for scikit-learn's other classes."""
        with pytest.MonkeyPatch.context() as private:
            for name, home in HOMES.items():
                ours = getattr(fastlr, name)
                if inspect.isclass(ours):
                    for method in {"__init__", "fit", "partial_fit", "fit_transform"} & set(dir(ours)):
                        setattr(ours, method, self.watched(getattr(ours, method)))
                self.ours[name] = ours if inspect.isclass(ours) else self.watched(ours)
                private.setattr(sys.modules[getattr(home, name).__module__], name, self.ours[name])
                setattr(home, name, self.ours[name])
            return (yield)

    def pytest_runtest_protocol(self, item):
        given = item.callspec.params.values() if hasattr(item, "callspec") else ()
        self.is_ours = any(type(value) in self.ours.values() for value in given)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        if self.is_ours and report.failed:
            self.failures.setdefault(item.nodeid, kind_of(call.excinfo))
        elif self.is_ours and (report.skipped or report.when == "call"):
            (self.skipped if report.skipped else self.passed).append(item.nodeid)
        return report

    def pytest_report_teststatus(self):
        return "", "", ""  # The verdicts on scikit-learn's own classes are of no interest.


def kind_of(error):
    """The exception and the start of its message, without the figures that differ from case to case."""
    if error is None:
        return "Passed, where scikit-learn expects a failure"
    line = str(error.value).strip().partition("\n")[0]
    return f"{error.typename}: {re.sub(r'(?<![A-Za-z])-?[0-9][-+.e0-9]*', '#', line):.110}"


def print_failures(failures):
    kinds = defaultdict(Counter)
    for case, kind in failures.items():
        kinds[kind][case.partition("[")[0].rpartition("::")[2]] += 1
    for kind, tests in sorted(kinds.items(), key=lambda entry: -entry[1].total()):
        print(f"{tests.total():5}  {kind}")
        for test, count in tests.most_common():
            print(f"{count:11}  {test}")


def main(arguments):
    tally = Tally()
    options = ["-c", os.devnull, f"--rootdir={ROOT}", f"--confcutdir={ROOT}", "-pno:cacheprovider", "-qq", "-rN"]
    status = pytest.main(
        [*options, "--assert=plain", "--tb=no", "--disable-warnings", *test_files(), *arguments], [tally]
    )
    n_passed = len(set(tally.passed) - tally.failures.keys())
    n_cases = n_passed + len(tally.failures)
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) or not n_cases:
        sys.exit("The tests did not run to the end, or none used fastlr. Pass --tb=short to see why.")
    print_failures(tally.failures)
    print(f"In place of scikit-learn {sklearn.__version__}'s: {', '.join(HOMES)}.")
    print(f"{n_passed} of {n_cases} cases pass: {n_passed / n_cases:.1%}. It skips {len(tally.skipped)} more itself.")
    if n_passed < LEAST_SHARE * n_cases:
        sys.exit(f"At least {LEAST_SHARE:.0%} must pass.")


if __name__ == "__main__":
    main(sys.argv[1:])
