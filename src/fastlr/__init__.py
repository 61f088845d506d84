"""Fast linear regression whose default answer is right."""

from fastlr._models.descent import GDRegressor, SGDRegressor
from fastlr._models.elastic_net import ElasticNet, Lasso
from fastlr._models.elastic_net_cv import ElasticNetCV, LassoCV
from fastlr._models.least_squares import LinearRegression, Ridge
from fastlr._models.paths import enet_path, lasso_path
from fastlr._reports.table import Table
from fastlr.exceptions import ConvergenceWarning, DivergenceError, NotFittedError

__version__ = "0.1.0"

__all__ = [
    "ConvergenceWarning",
    "DivergenceError",
    "ElasticNet",
    "ElasticNetCV",
    "GDRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "NotFittedError",
    "Ridge",
    "SGDRegressor",
    "Table",
    "enet_path",
    "lasso_path",
]
