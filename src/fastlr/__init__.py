"""Fast linear regression whose default answer is right."""

from fastlr._models.descent import GDRegressor, SGDRegressor
from fastlr._models.least_squares import LinearRegression, Ridge
from fastlr._reports.table import Table
from fastlr.exceptions import ConvergenceWarning, DivergenceError, NotFittedError

__version__ = "0.1.0"

__all__ = [
    "ConvergenceWarning",
    "DivergenceError",
    "GDRegressor",
    "LinearRegression",
    "NotFittedError",
    "Ridge",
    "SGDRegressor",
    "Table",
]
