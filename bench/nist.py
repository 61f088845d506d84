"""Prints the correct digits of each library's default fit on NIST's linear regression problems."""

import argparse
import sys
import warnings
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

import reference_data
from oracle import exact_fit
from reference_data import Nist
from suite import text
from suite.reference import with_ones


def exact(problem: Nist) -> np.ndarray:
    coef, intercept, _ = exact_fit(problem.X, problem.y, fit_intercept=problem.fit_intercept)
    return np.append(intercept, coef)


def linear_regression(module: str, problem: Nist) -> np.ndarray:
    model = import_module(module).LinearRegression(fit_intercept=problem.fit_intercept)
    model.fit(problem.X, problem.y)
    return np.append(model.intercept_, model.coef_)


def statsmodels(problem: Nist) -> np.ndarray:
    design = with_ones(problem.X) if problem.fit_intercept else problem.X
    return import_module("statsmodels.api").OLS(problem.y, design).fit().params


FITS = {
    "Limit": exact,
    "fastlr": partial(linear_regression, "fastlr"),
    "scikit-learn": partial(linear_regression, "sklearn.linear_model"),
    "statsmodels": statsmodels,
    "intelex": partial(linear_regression, "sklearnex.linear_model"),
}


def digits(library: str, problem: Nist) -> str:
    try:
        with warnings.catch_warnings(action="error" if library == "fastlr" else "ignore"):
            estimates = FITS[library](problem)[-len(problem.estimates) :]
    except ModuleNotFoundError:
        return "missing"
    return f"{abs(reference_data.correct_digits(estimates, problem.estimates)):.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path, nargs="?", help="a page to write the table into as well")
    page = parser.parse_args().page
    if not reference_data.FOLDER.is_dir():
        print(f"Skipped: NIST's files are not in {reference_data.FOLDER / 'nist'}.")
        sys.exit()
    problems = {name: reference_data.nist(name) for name in reference_data.NIST_SETS}
    rows = [[name, *(digits(library, problem) for library in FITS)] for name, problem in problems.items()]
    table = text.table(["Set", *FITS], rows)
    print(table)
    if page:
        text.fill_in(page, "nist", table)
